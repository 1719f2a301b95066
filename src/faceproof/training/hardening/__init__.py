"""A recogniser fine-tuned to give, for a degraded face, its own embedding of the clean one."""

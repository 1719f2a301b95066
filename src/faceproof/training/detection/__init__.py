"""MTCNN fine-tuned to give, for a degraded photo, its own output for the clean one."""

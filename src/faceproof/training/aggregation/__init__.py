"""Train PIFAN."""

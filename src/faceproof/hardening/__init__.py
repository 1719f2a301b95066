"""Fine-tune a recogniser on degraded faces, and judge the result."""

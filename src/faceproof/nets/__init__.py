"""PyTorch modules and losses, and nothing else."""

from faceproof.errors import require_extra

require_extra("train", "torch", "lightning_fabric", "safetensors", "tensorboard", "onnxscript")

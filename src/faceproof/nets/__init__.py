"""PyTorch modules and losses. Importing this package names the `train` extra if it is missing."""

from faceproof.errors import require_extra

require_extra("train", "torch", "lightning_fabric", "safetensors", "tensorboard", "onnxscript")

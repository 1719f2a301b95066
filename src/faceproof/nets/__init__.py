"""PyTorch modules and losses. Only `configs` can be imported without the `train` extra."""

"""The one training loop, its tasks and recipes, and export to ONNX."""

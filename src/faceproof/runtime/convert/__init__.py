"""Builds ONNX graphs from the weights that come inside other packages."""

"""The file formats of the Basel Face Model and of the original generator."""

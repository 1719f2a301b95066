"""The HTTP service and its pages. They hold no logic that the Python API lacks."""

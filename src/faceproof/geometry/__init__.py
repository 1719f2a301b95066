"""Faces as boxes and landmarks, landmark templates, and warps."""

"""Detect, embed, pool and decide; the gallery."""

"""Atomic files, text and settings files, and the cache."""

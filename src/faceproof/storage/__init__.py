"""Atomic files, text and settings files, and the one store behind the cache and the journals."""

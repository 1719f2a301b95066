"""Chunks of work on an executor, and their progress."""

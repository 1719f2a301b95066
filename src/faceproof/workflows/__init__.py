"""Whole jobs that end in files for a person to look at."""

"""Audits: a recogniser's error rates by condition, level and group."""

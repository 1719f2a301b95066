"""Readers that turn each layout into one sample table and one protocol type."""

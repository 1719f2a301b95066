"""Stored people: enrol, search and group them."""

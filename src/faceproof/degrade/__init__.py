"""Seeded image degradations, for audits and for training."""

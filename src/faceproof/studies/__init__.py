"""Experiments as files: what a bias in the training data costs, and what each part of a method is worth."""

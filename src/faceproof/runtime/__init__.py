"""Model specs, weights and inference engines."""

"""Load and run networks: model specs, weights, users' own models, and inference engines."""

"""Train the spotter, a small network that finds thin occlusions."""

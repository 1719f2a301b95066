"""Train a classifier of known people on whole pictures (Kortylewski et al., section 4.1)."""

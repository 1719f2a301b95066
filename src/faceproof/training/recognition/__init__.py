"""Train a recogniser from labelled faces."""

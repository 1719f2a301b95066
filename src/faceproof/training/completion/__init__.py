"""Train C2F-DAN to find and fill occlusions of a face."""

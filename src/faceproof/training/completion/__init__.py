"""C2F-DAN, trained to find and fill what was painted over a face."""

"""Find photos and videos, read them as RGB arrays, and write arrays back to files."""

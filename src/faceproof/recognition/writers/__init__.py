"""Jobs that write crops, completed photos and fused faces to files."""

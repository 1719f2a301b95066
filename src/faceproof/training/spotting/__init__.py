"""A small network learns where thin covers are."""

"""Face detectors, and the search that they share."""

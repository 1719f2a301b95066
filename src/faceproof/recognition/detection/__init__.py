"""The detection stage: the detectors, their registry, and the search that they share."""

"""Benchmark protocols and calibration, which measure a recogniser on a data set."""

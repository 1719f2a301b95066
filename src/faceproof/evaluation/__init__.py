"""Protocols and calibration: a recogniser and a data set in, results out."""

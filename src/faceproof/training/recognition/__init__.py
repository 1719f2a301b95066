"""Recognisers, learnt from labelled faces."""

"""Rows of a table, by their labels."""

import numpy as np


def rows_by_label(labels: np.ndarray) -> list[np.ndarray]:
    """In the order of the labels, and each label's in their own."""
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)

"""Group the rows of a table by their labels."""

import numpy as np


def rows_by_label(labels: np.ndarray) -> list[np.ndarray]:
    """Return the row numbers of each label in integer labels (N,). Labels and rows both come in rising order."""
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)

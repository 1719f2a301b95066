"""Pairs and searches for sets that bring identities, but no protocol."""

import numpy as np

from faceproof.datasets.tables import Pairs, Protocol, Samples, Search
from faceproof.errors import DatasetError
from faceproof.metrics.labels import rows_by_label

_MAX_PAIRS = 2_000_000  # of each kind


def check_pairs(genuine: np.ndarray, origin: object) -> None:
    if min(genuine.sum(), (~genuine).sum()) < 2:
        raise DatasetError(
            f"{origin} has {genuine.sum()} genuine and {(~genuine).sum()} impostor pairs. "
            "At least two of each are needed."
        )


def linked_people(genuine_pairs: np.ndarray, count: int) -> list[str]:
    """For a list that names nobody: photos that genuine pairs join are one person."""
    from scipy.sparse import coo_matrix, csgraph

    links = coo_matrix((np.ones(len(genuine_pairs)), tuple(genuine_pairs.T)), shape=(count, count))
    return [f"person {label}" for label in csgraph.connected_components(links, directed=False)[1]]


def labelled(protocol: Protocol) -> Samples:
    """The samples, if they hold at least two people and a genuine pair."""
    samples = protocol.samples
    if samples.identities is None:
        raise DatasetError(
            f"{protocol.name} has {len(samples)} photos and no identities. Expected a sub-folder for each person, "
            "a CSV file with `path` and `identity` columns, or a pair list (--pairs)."
        )
    people = len(set(samples.identities))
    if people < 2 or people == len(samples):
        raise DatasetError(
            f"{protocol.name} has {len(samples)} photos of {people} people, and so no "
            f"{'impostor' if people < 2 else 'genuine'} pair. Expected two or more people, some with several photos."
        )
    return samples


def all_pairs(protocol: Protocol, seed: int = 0) -> Pairs:
    """Every pair, or every reference with every probe, shuffled; beyond two million of a kind, a random sample."""
    samples, rng = labelled(protocol), np.random.default_rng(seed)
    people, everyone = samples.people(), np.arange(len(samples))

    def among(rows: np.ndarray, limit: int) -> np.ndarray:
        first = second = rows
        if samples.is_reference is not None:
            first, second = rows[samples.is_reference[rows]], rows[~samples.is_reference[rows]]
        cells = len(first) * len(second)
        limit *= 1 + (first is second)  # half of the cells are mirror images
        chosen = np.arange(cells) if cells <= limit else rng.choice(cells, limit, replace=False)
        pairs = np.column_stack([first[chosen // max(len(second), 1)], second[chosen % max(len(second), 1)]])
        return pairs[pairs[:, 0] < pairs[:, 1]] if first is second else pairs

    own_rows = rows_by_label(people)
    share = min(1.0, _MAX_PAIRS / sum(len(rows) ** 2 for rows in own_rows))
    genuine = [among(rows, max(1, round(share * len(rows) ** 2))) for rows in own_rows if len(rows) > 1]
    mixed = among(everyone, _MAX_PAIRS)
    indices = rng.permutation(np.concatenate([*genuine, mixed[people[mixed[:, 0]] != people[mixed[:, 1]]]]))
    is_genuine = people[indices[:, 0]] == people[indices[:, 1]]
    check_pairs(is_genuine, protocol.name)
    return Pairs.of(indices, is_genuine, balanced=True)


def reference_search(samples: Samples) -> Search:
    """The references, or else each person's first photo, as the gallery; the other photos as probes."""
    people, enrolled = samples.people(), samples.is_reference
    if enrolled is None:
        enrolled = np.isin(np.arange(len(samples)), np.unique(people, return_index=True)[1])
    return Search(np.flatnonzero(enrolled), people[enrolled], np.flatnonzero(~enrolled), people[~enrolled])

"""Derive pairs and searches for data sets that have identities but no protocol of their own."""

import numpy as np

from faceproof.datasets.protocols import Pairs, Protocol, Samples, Search
from faceproof.errors import DatasetError
from faceproof.metrics.labels import rows_by_label

_MAX_PAIRS = 2_000_000  # of each kind


def check_pairs(genuine: np.ndarray, origin: object) -> None:
    """Raise a `DatasetError` that names `origin`, unless there are at least two pairs of each kind."""
    if min(genuine.sum(), (~genuine).sum()) < 2:
        raise DatasetError(
            f"{origin} has {genuine.sum()} genuine and {(~genuine).sum()} impostor pairs. "
            "At least two of each are needed."
        )


def linked_people(genuine_pairs: np.ndarray, count: int) -> list[str]:
    """Invent identities for `count` photos, so that the photos which genuine pairs (P, 2) connect are one person."""
    from scipy.sparse import coo_matrix, csgraph

    links = coo_matrix((np.ones(len(genuine_pairs)), tuple(genuine_pairs.T)), shape=(count, count))
    return [f"person {label}" for label in csgraph.connected_components(links, directed=False)[1]]


def _labelled_samples(protocol: Protocol) -> Samples:
    """Return the samples, after checking that they give both genuine and impostor pairs."""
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
    """Pair every photo with every other, or every reference with every probe, in a random order.

    Beyond two million genuine or impostor pairs, a random sample of that kind is taken.
    """
    samples = _labelled_samples(protocol)
    people = samples.people()
    rng = np.random.default_rng(seed)

    def pairs_among(rows: np.ndarray, limit: int) -> np.ndarray:
        if samples.is_reference is not None:
            is_reference = samples.is_reference[rows]
            return _sample_product(rows[is_reference], rows[~is_reference], limit, rng)
        pairs = _sample_product(rows, rows, 2 * limit, rng)  # Half of these mirror the other half.
        return pairs[pairs[:, 0] < pairs[:, 1]]

    rows_by_person = rows_by_label(people)
    share = min(1.0, _MAX_PAIRS / sum(len(rows) ** 2 for rows in rows_by_person))
    genuine = [pairs_among(rows, max(1, round(share * len(rows) ** 2))) for rows in rows_by_person if len(rows) > 1]
    mixed = pairs_among(np.arange(len(samples)), _MAX_PAIRS)
    indices = rng.permutation(np.concatenate([*genuine, mixed[people[mixed[:, 0]] != people[mixed[:, 1]]]]))
    is_genuine = people[indices[:, 0]] == people[indices[:, 1]]
    check_pairs(is_genuine, protocol.name)
    return Pairs.of(indices, is_genuine, balanced=True)


def _sample_product(first: np.ndarray, second: np.ndarray, limit: int, rng: np.random.Generator) -> np.ndarray:
    """Return all pairs (P, 2) of a row from `first` and one from `second`, or a random `limit` of them."""
    count = len(first) * len(second)
    chosen = np.arange(count) if count <= limit else rng.choice(count, limit, replace=False)
    in_first, in_second = np.divmod(chosen, max(len(second), 1))
    return np.column_stack([first[in_first], second[in_second]])


def reference_search(samples: Samples) -> Search:
    """Enrol the references, or else each person's first photo, and use the other photos as probes."""
    people, enrolled = samples.people(), samples.is_reference
    if enrolled is None:
        enrolled = np.isin(np.arange(len(samples)), np.unique(people, return_index=True)[1])
    return Search(np.flatnonzero(enrolled), people[enrolled], np.flatnonzero(~enrolled), people[~enrolled])

"""Which photos an audit takes as references and as probes, and which groups they fall into."""

import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from faceproof.datasets.tables import Samples
from faceproof.errors import DatasetError
from faceproof.storage.text_tables import column_name, decimal_number

_MAX_GROUPS = 60
_MAX_AUTOMATIC_GROUPS = 12
_RANGES = 4
_MAX_REFERENCES = 4000


def choose_photos(samples: Samples, limit: int, seed: int, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Rows of references and of at most `limit` probes, from as many people as can be, whatever the rows' order.

    Without roles, one photo of each person is the reference. Without identities, each photo is its own.
    """

    def shuffled(text: str) -> bytes:
        return hashlib.sha256(f"{seed}/{text}".encode(errors="backslashreplace")).digest()

    rows = sorted(range(len(samples)), key=lambda row: shuffled(samples.key(row)))
    if samples.identities is None:
        if len(rows) < 3:
            raise DatasetError(f"{name} has {len(rows)} photos. An audit needs at least 3, and dozens to say much.")
        return np.array(rows[:limit]), np.array(rows[:limit])
    references: dict[str, list[int]] = defaultdict(list)
    probes: dict[str, list[int]] = defaultdict(list)
    for row in rows:
        person = samples.identities[row]
        is_reference = person not in references if samples.is_reference is None else samples.is_reference[row]
        (references if is_reference else probes)[person].append(row)

    turns = sorted(
        (turn, person not in references, shuffled(person), row)
        for person, own in probes.items()
        for turn, row in enumerate(own)
    )
    chosen = [row for *_, row in turns[:limit]]
    sought = {samples.identities[row] for row in chosen}
    # The probes' own people first; others only add impostor pairs.
    room = max(len(sought), min(limit * 3 // 2, _MAX_REFERENCES))
    enrolled = sorted(
        (turn > 0 or (person not in sought and len(sought) > 1), person not in sought, turn, shuffled(person), row)
        for person, own in references.items()
        for turn, row in enumerate(own)
    )
    genuine = sum(samples.identities[row] in references for row in chosen)
    if len(references) < 2 or genuine < 2:
        raise DatasetError(
            f"{name} has {len(samples)} photos of {len(set(samples.identities))} people: {len(references)} with a "
            f"reference, and {genuine} probes of those. Expected at least two of each. If its folders are not people, "
            "pass --unlabelled."
        )
    return np.array([row for *_, row in enrolled[:room]]), np.array(chosen)


def split_groups(samples: Samples, by: Sequence[str] | None) -> dict[str, np.ndarray]:
    """For each split (`column` or `column,column`), each sample's values. By default, columns of few values."""
    columns = {name: _groups(values) for name, values in samples.columns.items()}
    if by is None:
        by = [name for name, values in samples.columns.items() if 1 < len(set(values)) <= _MAX_AUTOMATIC_GROUPS]
    splits = {}
    for split in by:
        names = [column_name(name) for name in split.split(",")]
        for name in set(names) - set(columns):
            known = f"It has {', '.join(columns)}" if columns else "Pass a CSV file with --metadata"
            raise DatasetError(f"The data has no column `{name}` to split by. {known}.")
        groups = np.column_stack([columns[name] for name in names])
        if (count := len(np.unique(groups, axis=0))) > _MAX_GROUPS:
            raise DatasetError(f"`{split}` makes {count} groups, above the limit of {_MAX_GROUPS}. Merge some values.")
        splits[", ".join(names)] = groups
    return splits


def _groups(values: list[str]) -> list[str]:
    """Spellings that differ by case are one group. Numbers with many values become quartiles."""
    numbers = {
        value: decimal_number(value) for value in values if value and value.casefold() not in ("na", "n/a", "nan")
    }
    known = {value: number for value, number in numbers.items() if number is not None and math.isfinite(number)}
    if 2 * len(known) > len(numbers):  # a stray word among numbers stays a group of its own
        labels = {value: f"{number:.15g}" for value, number in known.items()}
        if len(set(known.values())) > _MAX_AUTOMATIC_GROUPS:
            present = np.array([known[value] for value in values if value in known])
            edges = np.quantile(present, np.arange(1, _RANGES) / _RANGES, method="lower")
            parts = np.searchsorted(edges, present)
            ranges = {
                part: f"{present[parts == part].min():.15g} to {present[parts == part].max():.15g}"
                for part in set(parts)
            }
            labels = {value: ranges[np.searchsorted(edges, number)] for value, number in known.items()}
        return [labels.get(value, value if value in numbers else "unknown") for value in values]
    spelling = {value.casefold(): value for value, _ in reversed(Counter(values).most_common())}
    return [spelling[value.casefold()] or "unknown" for value in values]

"""Choose the photos that an audit takes as references and as probes, and the groups that they fall into."""

import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from faceproof.auditing.options import AuditOptions
from faceproof.auditing.setup import stable_people
from faceproof.datasets.csv_tables import with_metadata
from faceproof.datasets.protocols import Pairs, Protocol, Samples
from faceproof.errors import DatasetError, UsageError
from faceproof.media.discovery import has_video_name
from faceproof.storage.text_tables import column_name, decimal_number

_MAX_GROUPS = 60
_MAX_AUTOMATIC_GROUPS = 12
_RANGES = 4
_MAX_REFERENCES = 4000
_PROBES, _QUICK_PROBES = 1000, 300
_OWN_COPIES = (
    "These photos have no identities, so a genuine pair is a photo and its own degraded copy. That flatters: "
    "another photo of the person would be missed far more often, as --predict shows."
)
_PREDICTED = (
    "These photos have no identities, so the genuine pairs are a prediction: each degraded photo is compared with "
    "simulated embeddings of other photos of its person."
)


@dataclass(frozen=True, eq=False)
class Design:
    """The comparisons of an audit: every probe against every reference. All models get the same ones."""

    samples: Samples
    references: np.ndarray  # These and the probes are rows of `samples`.
    probes: np.ndarray
    splits: dict[str, np.ndarray]  # This is the result of `split_groups`.
    seed: int
    available: int  # This many photos were there to choose from.
    notes: list[str]  # These say what limits the comparisons.

    @cached_property
    def people(self) -> np.ndarray:
        return stable_people(self.samples)

    @property
    def roles(self) -> list[tuple[str, str]]:
        sides = {"reference": self.references, "probe": self.probes}
        return [(role, self.samples.key(row)) for role, rows in sides.items() for row in rows]

    @cached_property
    def probe_people(self) -> np.ndarray:
        return self.people[self.probes]

    @cached_property
    def reference_people(self) -> np.ndarray:
        return self.people[self.references]

    @cached_property
    def same(self) -> np.ndarray:
        """Whether each pair is genuine, as booleans (probes, references)."""
        return self.probe_people[:, None] == self.reference_people

    @cached_property
    def balanced_pairs(self) -> Pairs:
        """Each genuine pair, and its probe with one stranger. Accuracy is measured on these, as on LFW."""
        genuine = np.argwhere(self.same)
        rng = np.random.default_rng(self.seed)
        strangers = [rng.choice(np.flatnonzero(~self.same[probe])) for probe in genuine[:, 0]]
        indices = np.vstack([genuine, np.column_stack([genuine[:, 0], strangers])])
        return Pairs.of(indices, np.arange(len(indices)) < len(genuine))


def design_audit(protocol: Protocol, options: AuditOptions) -> Design:
    samples = protocol.samples if protocol.probes is None else protocol.samples.take(protocol.probes)
    notes = []
    if options.metadata is not None:
        samples = with_metadata(samples, options.metadata)
    if videos := sum(map(has_video_name, samples.paths)):
        samples = samples.take([row for row, path in enumerate(samples.paths) if not has_video_name(path)])
        notes.append(f"{videos} videos are left out, as only photos are degraded.")
    if options.unlabelled:
        samples = replace(samples, identities=None, is_reference=None)
    if samples.identities is None:
        notes.append(f"{_PREDICTED if options.predict else _OWN_COPIES} Two photos of one person count as impostors.")
    elif options.predict:
        raise UsageError(f"{protocol.name} has real genuine pairs. Leave out --predict, or add --unlabelled.")
    elif samples.people_inferred:
        notes.append(
            "This list names nobody, so photos that no genuine pair joins count as different people. If a person is in "
            "several such pairs, false matches are overstated, and a threshold set on them is too strict."
        )
    limit = options.probes or (_QUICK_PROBES if options.quick else _PROBES)
    references, probes = choose_photos(samples, limit, options.seed, protocol.name)
    rows = np.union1d(references, probes)
    splits = {split: groups[rows] for split, groups in split_groups(samples, options.by).items()}
    references, probes = np.searchsorted(rows, references), np.searchsorted(rows, probes)
    return Design(samples.take(rows), references, probes, splits, options.seed, len(samples), notes)


def choose_photos(samples: Samples, limit: int, seed: int, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows of the references and of at most `limit` probes, from as many people as possible.

    The choice does not depend on the order of the rows. Without roles, one photo of each person is the reference.
    Without identities, each photo is its own reference. Errors call the data `name`.
    """

    def random_rank(text: str) -> bytes:
        return hashlib.sha256(f"{seed}/{text}".encode(errors="backslashreplace")).digest()

    rows = sorted(range(len(samples)), key=lambda row: random_rank(samples.key(row)))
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

    # Each person gives one probe before anyone gives a second.
    turns = sorted(
        (turn, person not in references, random_rank(person), row)
        for person, person_rows in probes.items()
        for turn, row in enumerate(person_rows)
    )
    chosen = [row for *_, row in turns[:limit]]
    probed = {samples.identities[row] for row in chosen}
    # The references of the probes' own people come first, as the others only add impostor pairs.
    reference_limit = max(len(probed), min(limit * 3 // 2, _MAX_REFERENCES))
    enrolled = sorted(
        (turn > 0 or (person not in probed and len(probed) > 1), person not in probed, turn, random_rank(person), row)
        for person, person_rows in references.items()
        for turn, row in enumerate(person_rows)
    )
    genuine = sum(samples.identities[row] in references for row in chosen)
    if len(references) < 2 or genuine < 2:
        raise DatasetError(
            f"{name} has {len(samples)} photos of {len(set(samples.identities))} people: {len(references)} with a "
            f"reference, and {genuine} probes of those. Expected at least two of each. If its folders are not people, "
            "pass --unlabelled."
        )
    return np.array([row for *_, row in enrolled[:reference_limit]]), np.array(chosen)


def split_groups(samples: Samples, by: Sequence[str] | None) -> dict[str, np.ndarray]:
    """Return the groups (samples, columns) of each split, such as "age,sex". None takes each column of few values."""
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
    """Return each value's group. Spellings that differ by case are one group, and many numbers become quartiles."""
    numbers = {value: decimal_number(value) for value in values if value.casefold() not in ("", "na", "n/a", "nan")}
    known = {value: number for value, number in numbers.items() if number is not None and math.isfinite(number)}
    if 2 * len(known) > len(numbers):  # A stray word among numbers stays a group of its own.
        labels = {value: f"{number:.15g}" for value, number in known.items()}
        if len(set(known.values())) > _MAX_AUTOMATIC_GROUPS:
            present = np.array([known[value] for value in values if value in known])
            edges = np.quantile(present, np.arange(1, _RANGES) / _RANGES, method="lower")
            parts = np.searchsorted(edges, present)
            members = {part: present[parts == part] for part in set(parts)}
            ranges = {part: f"{inside.min():.15g} to {inside.max():.15g}" for part, inside in members.items()}
            labels = {value: ranges[np.searchsorted(edges, number)] for value, number in known.items()}
        return [labels.get(value, value if value in numbers else "unknown") for value in values]
    spelling = {value.casefold(): value for value, _ in reversed(Counter(values).most_common())}
    return [spelling[value.casefold()] or "unknown" for value in values]

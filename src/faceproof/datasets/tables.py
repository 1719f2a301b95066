"""The one sample table and the one protocol type that every reader gives."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from faceproof.media.images import LazyImage

FOLDS = 10


@dataclass(frozen=True, eq=False)
class Samples:
    """Photos or videos, each listed once. All optional parts go row for row with `paths`."""

    paths: list[str]
    identities: list[str] | None = None
    root: str = ""  # randomness follows from a path below this, so a set may move
    columns: dict[str, list[str]] = field(default_factory=dict)
    is_reference: np.ndarray | None = None
    contents: list[str | bytes | np.ndarray | LazyImage] | None = None  # where `paths` are only names
    landmarks: np.ndarray | None = None  # (N, 5, 2), if the set brings its own
    detector_scores: np.ndarray | None = None
    embeddings: np.ndarray | None = None  # (N, D) from another system; zero where it failed
    people_inferred: bool = False  # from genuine pairs, so one person may go by several identities
    generated: bool = False  # so its labels are exact, and its contents can be staged anew
    template: str | None = None  # the images are crops in this template

    def __len__(self) -> int:
        return len(self.paths)

    def key(self, row: int) -> str:
        path = self.paths[row]
        if self.root and not path.startswith(self.root):
            with suppress(ValueError):  # on another drive
                path = os.path.relpath(path, self.root)
        return path.removeprefix(self.root).replace(os.sep, "/").lstrip("/")

    def people(self) -> np.ndarray:
        """A number for each row's person. Without identities, every photo is someone else."""
        if self.identities is None:
            return np.arange(len(self))
        codes: dict[str, int] = {}
        return np.array([codes.setdefault(identity, len(codes)) for identity in self.identities], int)

    def take(self, rows: Sequence[int] | np.ndarray) -> "Samples":
        def pick(values: Any) -> Any:
            return values[rows] if isinstance(values, np.ndarray) else [values[row] for row in rows]

        parts = {name: pick(value) for name, value in vars(self).items() if isinstance(value, list | np.ndarray)}
        return replace(self, columns={name: pick(values) for name, values in self.columns.items()}, **parts)


@dataclass(frozen=True, eq=False)
class Pairs:
    """Pairs (P, 2) of samples or of sets. With `balanced`, accuracy weighs both kinds of pair equally."""

    indices: np.ndarray
    genuine: np.ndarray
    folds: np.ndarray
    balanced: bool = False

    @classmethod
    def of(cls, indices: np.ndarray, genuine: np.ndarray, folds: int = FOLDS, *, balanced: bool = False) -> "Pairs":
        """Fold k is the k-th part of the genuine pairs and the k-th of the impostor pairs.

        For LFW those are its official folds, and it also suits lists that put all genuine pairs first.
        """
        count = min(folds, int(genuine.sum()), int((~genuine).sum()))
        numbers = np.empty(len(genuine), np.int16)
        for kind in (genuine, ~genuine):
            numbers[kind] = np.arange(kind.sum()) * count // max(kind.sum(), 1)
        return cls(indices, genuine, numbers, balanced)


@dataclass(frozen=True, eq=False)
class Sets:
    """Which set (a video, or IJB's template) and which medium each sample belongs to, numbered from 0."""

    of_sample: np.ndarray
    media: np.ndarray
    pooling: Literal["plain", "hierarchical"] = "plain"


@dataclass(frozen=True, eq=False)
class Search:
    """Probes against a gallery: rows of samples or of sets, and their people."""

    gallery: np.ndarray
    gallery_people: np.ndarray
    probes: np.ndarray
    probe_people: np.ndarray


@dataclass(frozen=True, eq=False)
class Protocol:
    """What to compare. With neither pairs nor distractors, comparisons follow from the samples' identities."""

    name: str
    layout: str
    samples: Samples
    pairs: Pairs | None = None
    sets: Sets | None = None
    searches: tuple[Search, ...] = ()
    probes: np.ndarray | None = None  # MegaFace: these rows are sought among
    distractors: np.ndarray | None = None  # these
    noisy_probes: np.ndarray | None = None  # rows that show someone else; each counts as its person's mean probe
    scores: np.ndarray | None = None  # of `pairs`, from another system
    variant: str = ""
    list_file: str = ""  # different copies of some lists circulate, so results name it with its hash

"""Every reader takes a `Request`, and returns a table of `Samples` in a `Protocol` that says what to compare."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from faceproof.media.inputs import LazyImage
from faceproof.storage.files import PathLike

FOLDS = 10


@dataclass(frozen=True)
class Request:
    """The arguments of `read_dataset`.

    Attributes:
        data: The file or folder as the user spelled it, so that results can name its photos in the same way.
        pair_list: The pair list that the user named, if any.
        own_pairs: False if the caller wants all photos with their people, and not the set's own pair list.
    """

    data: PathLike
    pair_list: PathLike | None = None
    own_pairs: bool = True

    @property
    def path(self) -> Path:
        return Path(self.data)


@dataclass(frozen=True, eq=False)
class Samples:
    """A table of N photos or videos, each listed once. Every list and array has a row for each path.

    Attributes:
        paths: The files, or only names if `contents` is given.
        identities: The person in each sample, if the set is labelled.
        root: The set's folder. Seeds depend on the paths below it, so moving the set changes no result.
        columns: Further values by column name, such as a group or a pose.
        is_reference: True (N,) for references and false for probes, if the set gives roles.
        contents: What to read for each sample, where `paths` are only names.
        landmarks: The landmarks (N, 5, 2) in pixels, if the set comes with its own.
        detector_scores: The confidence (N,) of the detector that found those landmarks.
        embeddings: Embeddings (N, D) from another system, with a zero vector where it failed.
        people_inferred: Whether the identities were inferred from genuine pairs, so one person may have several.
        generated: Whether the faces are generated, so the labels are exact and the contents can be rendered again.
        template: The name of the template that the images follow, if they are aligned crops.
    """

    paths: list[str]
    identities: list[str] | None = None
    root: str = ""
    columns: dict[str, list[str]] = field(default_factory=dict)
    is_reference: np.ndarray | None = None
    contents: list[str | bytes | np.ndarray | LazyImage] | None = None
    landmarks: np.ndarray | None = None
    detector_scores: np.ndarray | None = None
    embeddings: np.ndarray | None = None
    people_inferred: bool = False
    generated: bool = False
    template: str | None = None

    def __len__(self) -> int:
        return len(self.paths)

    def key(self, row: int) -> str:
        """Return the row's path relative to `root`, with forward slashes, which is the same on every machine."""
        path = self.paths[row]
        if self.root and not path.startswith(self.root):
            with suppress(ValueError):  # on another drive
                path = os.path.relpath(path, self.root)
        return path.removeprefix(self.root).replace(os.sep, "/").lstrip("/")

    def people(self) -> np.ndarray:
        """Return an integer code (N,) for each row's person. Without identities, every row is a different person."""
        if self.identities is None:
            return np.arange(len(self))
        codes: dict[str, int] = {}
        return np.array([codes.setdefault(identity, len(codes)) for identity in self.identities], int)

    def take(self, rows: Sequence[int] | np.ndarray) -> "Samples":
        """Return a table of these rows, in this order."""

        def pick(values: Any) -> Any:
            return values[rows] if isinstance(values, np.ndarray) else [values[row] for row in rows]

        parts = {name: pick(value) for name, value in vars(self).items() if isinstance(value, list | np.ndarray)}
        return replace(self, columns={name: pick(values) for name, values in self.columns.items()}, **parts)


@dataclass(frozen=True, eq=False)
class Pairs:
    """The pairs to compare.

    Attributes:
        indices: The two rows (P, 2) of each pair, among the samples or, if the protocol has sets, among those.
        genuine: Whether each pair (P,) shows one person.
        folds: Each pair's fold (P,) for cross-validation, from 0.
        balanced: Whether accuracy gives genuine and impostor pairs the same total weight.
    """

    indices: np.ndarray
    genuine: np.ndarray
    folds: np.ndarray
    balanced: bool = False

    @classmethod
    def of(cls, indices: np.ndarray, genuine: np.ndarray, folds: int = FOLDS, *, balanced: bool = False) -> "Pairs":
        """Assign folds: fold k is the k-th part of the genuine pairs and the k-th part of the impostor pairs.

        For LFW those are the official folds, and the rule also suits lists that put all genuine pairs first.
        """
        count = min(folds, int(genuine.sum()), int((~genuine).sum()))
        numbers = np.empty(len(genuine), np.int16)
        for kind in (genuine, ~genuine):
            numbers[kind] = np.arange(kind.sum()) * count // max(kind.sum(), 1)
        return cls(indices, genuine, numbers, balanced)


@dataclass(frozen=True, eq=False)
class Sets:
    """Groups of samples that are pooled into one embedding, such as the frames of a video or an IJB template.

    Attributes:
        of_sample: Each sample's set (N,), from 0.
        media: Each sample's photo or video (N,), from 0.
        pooling: "plain" averages all samples of a set. "hierarchical" first averages within each medium.
    """

    of_sample: np.ndarray
    media: np.ndarray
    pooling: Literal["plain", "hierarchical"] = "plain"


@dataclass(frozen=True, eq=False)
class Search:
    """A gallery search: the rows of the enrolled and of the probe samples or sets, and the people in each."""

    gallery: np.ndarray
    gallery_people: np.ndarray
    probes: np.ndarray
    probe_people: np.ndarray


@dataclass(frozen=True, eq=False)
class Protocol:
    """A data set and what to compare in it. Without pairs or distractors, comparisons follow from the identities.

    Attributes:
        name: The data set's name in results.
        layout: The name of the layout that was recognised.
        samples: The photos or videos.
        pairs: The pairs to verify.
        sets: The groups of samples to pool. Pairs and searches then refer to sets and not to samples.
        searches: The gallery searches to run.
        probes: For MegaFace, the rows that are searched for among the distractors.
        distractors: For MegaFace, the rows of the distractors.
        noisy_probes: For MegaFace, the mislabelled probes, each of which is replaced by its person's mean probe.
        scores: The scores (P,) of `pairs`, if another system computed them.
        variant: Tells the protocols of one data set apart, such as CFP's "FP" and "FF".
        list_file: The list that was read. Results give its hash, as different copies of some lists circulate.
    """

    name: str
    layout: str
    samples: Samples
    pairs: Pairs | None = None
    sets: Sets | None = None
    searches: tuple[Search, ...] = ()
    probes: np.ndarray | None = None
    distractors: np.ndarray | None = None
    noisy_probes: np.ndarray | None = None
    scores: np.ndarray | None = None
    variant: str = ""
    list_file: str = ""

"""Open the data that a user names, in whatever form, as crops to train on."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from faceproof.datasets.crops import Crops
from faceproof.datasets.generated import generated_samples
from faceproof.datasets.generated_crops import GENERATED, GeneratedCrops
from faceproof.datasets.layouts import read_dataset
from faceproof.datasets.pose_and_light import read_posed
from faceproof.datasets.protocols import Protocol, Samples
from faceproof.datasets.rec_packs import RecordCrops
from faceproof.errors import DatasetError, MediaError, UsageError
from faceproof.geometry.alignment import named_template
from faceproof.media.discovery import find_media, is_folder, labelled_media
from faceproof.media.opening import content_digest
from faceproof.parallel.progress import progress
from faceproof.parallel.workers import Workers
from faceproof.recognition.aligner import NO_DETECTOR, Aligner
from faceproof.recognition.detection.registry import DETECTORS
from faceproof.recognition.options import DetectionOptions
from faceproof.runtime.spec import ModelSpec
from faceproof.storage.files import PathLike
from faceproof.synth.dataset import GeneratedFaces
from faceproof.training.crop_cache import CachedCrops
from faceproof.training.recipe import Recipe
from faceproof.training.sampling import random_for

SYNTHETIC = "synthetic"
_CONFIG_SUFFIXES = (".toml", ".json")


@dataclass(frozen=True)
class Sources:
    """Opens the data sets of one recipe."""

    recipe: Recipe
    detection: DetectionOptions
    workers: Workers
    mean_crops: list[float] = field(default_factory=list)  # `aligned` adds to it, for a user's own detector.

    def open(
        self,
        data: PathLike,
        spec: ModelSpec,
        *,
        labelled: bool = True,
        limit: int | None = None,
        without: PathLike | None = None,
    ) -> Crops:
        """Return crops in the template of `spec`. At most `limit` photos are aligned, and none that is in `without`."""
        if faces := self._generated(data):
            return GeneratedCrops(faces, spec.alignment)
        if pack := _pack_of(Path(data)):
            template_name = self.detection.aligned if isinstance(self.detection.aligned, str) else "arcface"
            return RecordCrops(pack, named_template(template_name), spec.alignment)
        protocol = read_dataset(data, own_pairs=False)[0] if labelled else _any_photos(data)
        samples = protocol.samples
        has_files = samples.contents is None and samples.embeddings is None
        if labelled and (samples.identities is None or not has_files):
            raise DatasetError(
                f"{data} holds no photos with their people's names. Expected a sub-folder for each person, a CSV file "
                f'with `path` and `identity` columns, a .rec pack, or "{SYNTHETIC}".'
            )
        if not has_files:
            expected = f'a folder, a CSV file, a .rec pack, or "{SYNTHETIC}"'
            raise DatasetError(f"{data} holds no photo files. Expected {expected}.")
        if limit is not None and len(samples) > limit:
            samples = samples.take(np.sort(random_for("held out", 1).permutation(len(samples))[:limit]))
        if without is not None:
            samples = _without(samples, read_dataset(without, own_pairs=False)[0])
        return self.aligned(protocol.name, samples, spec)

    def labelled(self, data: PathLike) -> tuple[str, Samples]:
        """Return a set's name and its labelled samples, for a task that takes whole pictures."""
        if faces := self._generated(data):
            return GENERATED, generated_samples(faces)
        protocol = read_posed(data)
        return protocol.name, protocol.samples

    def _generated(self, data: PathLike) -> GeneratedFaces | None:
        if os.fspath(data) == SYNTHETIC:
            return GeneratedFaces(**self.recipe.generator_settings)
        return GeneratedFaces(data, **self.recipe.synthetic) if Path(data).suffix.lower() in _CONFIG_SUFFIXES else None

    def aligned(self, name: str, samples: Samples, spec: ModelSpec) -> Crops:
        """Align photos as the model of `spec` will see them: with its detector, unless the user has chosen one."""
        aligner = Aligner.from_options(self.detection.for_model(spec).for_training(), spec.alignment)
        crops = CachedCrops(name, samples, aligner, self.workers, self.recipe.filled_borders)
        if crops.detector not in (*DETECTORS, NO_DETECTOR):  # A user's detector may change under the same name.
            self.mean_crops.extend(crops.mean_crop())
        return crops


class TaskInputs(NamedTuple):
    """What every task is built from, beside its recipe. `data` and `validate` are the arguments of `train`."""

    sources: Sources
    data: PathLike
    validate: PathLike | None
    resuming: bool


def estimate_size(data: PathLike) -> int:
    """Estimate the number of faces or clips in a set, without aligning it."""
    if pack := _pack_of(Path(data)):
        return len(RecordCrops(pack, named_template("arcface"), named_template("arcface")))
    if Path(data).suffix.lower() in _CONFIG_SUFFIXES:
        return len(GeneratedFaces(data))
    return sum(1 for _ in find_media(data)) if is_folder(data) else len(read_dataset(data)[0].samples)


def _any_photos(data: PathLike) -> Protocol:
    """Sub-folders count as people, unless photos lie beside them too."""
    if is_folder(data) and all(labelled_media(data)):
        return Protocol(Path(data).resolve().name, "photos", Samples(list(find_media(data)), root=os.fspath(data)))
    return read_dataset(data, own_pairs=False)[0]


def _without(samples: Samples, others: Protocol) -> Samples:
    """Drop the samples that `others` holds too. Contents are compared, as one photo may lie in two places."""

    def digest(source: Any) -> bytes:
        try:
            return content_digest(source)
        except MediaError:
            return b""

    excluded = set(map(digest, others.samples.contents or others.samples.paths)) - {b""}
    paths = progress(samples.paths, "Comparing photos", total=len(samples))
    kept = [row for row, path in enumerate(paths) if digest(path) not in excluded]
    if not kept:
        raise UsageError(f"All photos to train on are also in {others.name}, to validate on. Name other ones.")
    return samples.take(kept)


def _pack_of(path: Path) -> Path | None:
    """Return the .rec file if `path` is that file, its index, or InsightFace's folder around it."""
    if path.suffix.lower() in (".rec", ".idx") and not path.is_dir():
        return path if path.suffix.lower() == ".rec" else path.with_suffix(".rec")
    return path / "train.rec" if (path / "train.rec").is_file() else None

"""From what a user names as data to crops."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from faceproof.datasets.crop_cache import CachedCrops
from faceproof.datasets.crops import Crops
from faceproof.datasets.generated_crops import GeneratedCrops
from faceproof.datasets.layouts import read_dataset
from faceproof.datasets.records import RecordCrops
from faceproof.errors import DatasetError
from faceproof.geometry.alignment import named_template
from faceproof.media.files import PathLike
from faceproof.recognition.pipeline import Pipeline
from faceproof.synth.faces import GeneratedFaces
from faceproof.training.recipe import Recipe

SYNTHETIC = "synthetic"


@dataclass(frozen=True)
class Sources:
    recipe: Recipe
    pipeline: Pipeline  # finds and aligns faces; its model is never run
    workers: int | None

    def open(self, data: PathLike) -> Crops:
        path, template = Path(data), self.recipe.spec.alignment
        if os.fspath(data) == SYNTHETIC:
            return GeneratedCrops(GeneratedFaces(**self.recipe.generator_settings), template)
        if path.suffix.lower() in (".toml", ".json"):
            return GeneratedCrops(GeneratedFaces(path, **self.recipe.synthetic), template)
        if pack := _pack_of(path):
            own = self.pipeline.aligned
            return RecordCrops(pack, named_template(own if isinstance(own, str) else "arcface"), template)
        protocol = read_dataset(data, own_pairs=False)[0]
        samples = protocol.samples
        if samples.identities is None or samples.contents is not None or samples.embeddings is not None:
            raise DatasetError(
                f"{data} holds no photos with their people's names. Expected a sub-folder for each person, a CSV file "
                f'with `path` and `identity` columns, a .rec pack, or "{SYNTHETIC}".'
            )
        pipeline = replace(self.pipeline, model=replace(self.pipeline.model, spec=self.recipe.spec))
        return CachedCrops(protocol.name, samples, pipeline, self.workers)


def _pack_of(path: Path) -> Path | None:
    """The pack itself, its index, or InsightFace's folder around it."""
    if path.suffix.lower() in (".rec", ".idx") and not path.is_dir():
        return path if path.suffix.lower() == ".rec" else path.with_suffix(".rec")
    return path / "train.rec" if (path / "train.rec").is_file() else None

"""What the tasks of both detectors share: the faces, the backgrounds and the held-out scenes."""

import hashlib
from dataclasses import replace
from typing import Any

from faceproof.errors import ConfigError, Failure, MediaError
from faceproof.media.discovery import find_media, is_folder
from faceproof.media.images import read_image
from faceproof.media.opening import content_digest
from faceproof.parallel.progress import progress
from faceproof.training.detection.recipe import DetectionRecipe
from faceproof.training.detection.scenes import SCENE_SPEC
from faceproof.training.sources import TaskInputs
from faceproof.training.task import AnyBatch, UnlabelledTask

_SCENES_PER_HELD_OUT_FACE = 3


class SceneTask(UnlabelledTask[DetectionRecipe, AnyBatch]):
    def __init__(self, recipe: DetectionRecipe, inputs: TaskInputs) -> None:
        backgrounds, unreadable = _read_backgrounds(recipe.backgrounds)
        crops = inputs.sources.open(inputs.data, SCENE_SPEC, labelled=False)
        super().__init__(recipe, crops)
        self.failed += unreadable
        digests = b"".join(map(content_digest, backgrounds))
        self.fingerprint = hashlib.sha256(self.crops.fingerprint.encode() + digests).hexdigest()
        self.backgrounds = [path for index, path in enumerate(backgrounds) if index % 10]
        self._held_out_backgrounds = backgrounds[::10]
        self.summary = f"{len(self.rows):,} faces and {len(self.backgrounds):,} backgrounds"

    def held_out_batch(self, step: int = 0) -> Any:
        job = replace(self.held_out_job(), backgrounds=self._held_out_backgrounds)
        return job.batch(step, list(enumerate(list(range(len(self.held_out_rows))) * _SCENES_PER_HELD_OUT_FACE)))


def _read_backgrounds(folder: str | None) -> tuple[list[str], list[Failure]]:
    """Try every picture before training, as a damaged one would otherwise end the run at the same step each time."""
    paths, failed = [], []
    for path in progress(list(find_media(folder)), "Checking backgrounds") if folder and is_folder(folder) else ():
        try:
            read_image(path)
            paths.append(path)
        except MediaError as error:
            failed.append(Failure(path, error))
    if len(paths) < 10:
        raise ConfigError(
            f"A detector needs negative examples too, but `backgrounds` names {len(paths)} pictures. "
            "Set it to a folder of at least ten pictures without people; hundreds are better."
        )
    return paths, failed

"""Embed a sample table row for row: as it is, and under any number of degradations."""

import hashlib
import time
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from faceproof.datasets.tables import Samples
from faceproof.errors import ITEM_ERRORS, DatasetError, FaceproofWarning, Failure, ModelError, NoFaceError, OutputError
from faceproof.evaluation.clips import PLAIN_MEAN, ClipJob, ClipView
from faceproof.evaluation.views import CLEAN, View, ViewJob, WholePhotoViewJob, item_of
from faceproof.geometry.alignment import align
from faceproof.media.sources import open_media
from faceproof.media.video import Video
from faceproof.recognition.pooling.methods import Pooling
from faceproof.recognition.recognizer import Recognizer, backend_of
from faceproof.storage.cache import cache_folder, cache_lock, is_leased
from faceproof.storage.journal import Journal, remove_journal

_ABANDONED_SECONDS = 7 * 24 * 3600


@dataclass(frozen=True, eq=False)
class Embedded:
    """`vectors` (views, N, D) are zero where no face was found. A video's is the mean of its faces, shorter than 1."""

    vectors: np.ndarray
    norms: np.ndarray  # (views, N): the features' length, or a clip's weight in its set
    failed: list[Failure]


@dataclass(frozen=True)
class Embedder:
    """What stays the same through one evaluation or audit of one model."""

    recognizer: Recognizer
    journal: Journal
    seed: int = 0
    mirror: bool = False  # add the mirrored image's features, as InsightFace does
    simulates: bool = True  # a clip from each still, for a `ClipView`

    def __call__(self, samples: Samples, views: Sequence[View] = (CLEAN,), label: str = "Embedding") -> Embedded:
        if samples.embeddings is not None:
            lacking = np.flatnonzero(~samples.embeddings.any(axis=1))
            failed = [
                Failure(samples.paths[at], NoFaceError(f"{samples.paths[at]} has no embedding.")) for at in lacking
            ]
            return Embedded(samples.embeddings[None], np.ones((1, len(samples))), failed)
        job, items = self._job(samples, views), [item_of(samples, row) for row in range(len(samples))]
        settings = job.pipeline.settings_key and repr(
            (job.pipeline.settings_key, views, self.seed, self.mirror, self.simulates)
        )
        workers = backend_of(self.recognizer).workers
        outcomes = self.journal.outcomes(settings, items, lambda left: job.run(left, label, workers))
        table, failed = None, []
        for row, outcome in enumerate(outcomes):
            if isinstance(outcome, Failure):
                failed.append(outcome)
                continue
            table = np.zeros((len(views), len(items), outcome.shape[1]), np.float32) if table is None else table
            if outcome.shape[1] != table.shape[2]:
                raise ModelError(f'"{self.recognizer.spec.name}" gave embeddings of different lengths.')
            table[:, row] = outcome
        if table is None:
            raise DatasetError(f"None of the {len(items)} photos gave a face. {failed[0].error}")
        return Embedded(table[:, :, 1:], table[:, :, 0], failed)

    def pictures(self, samples: Samples, row: int, views: Sequence[View], size: int) -> list[np.ndarray] | None:
        """The face as each view shows it, in the model's template; None if it cannot be read or found."""
        job, item = self._job(samples, views), item_of(samples, row)
        try:
            media = open_media(item)
            image = next(media.frames()).image if isinstance(media, Video) else media
            (face,) = job.locate([item], [image])
        except ITEM_ERRORS:
            return None
        if face is None:
            return None
        shown = self.recognizer.spec.alignment.resized(size)
        return [align(picture, landmarks, shown) for picture, landmarks, _ in job.render(item, face, views)]

    def _job(self, samples: Samples, views: Sequence[View]) -> ViewJob:
        backend = backend_of(self.recognizer)
        pipeline = backend.pipeline.with_aligned_inputs(samples.template) if samples.template else backend.pipeline
        if not (names := {view.pool for view in views if isinstance(view, ClipView)}):
            job_class = ViewJob if pipeline.takes_crops else WholePhotoViewJob
            return job_class(pipeline, tuple(views), self.seed, self.mirror)
        poolings = {name: backend.named_pooling(name) for name in names - {PLAIN_MEAN}} | {PLAIN_MEAN: Pooling("mean")}
        pipeline = pipeline.require_crops("pooling clips")
        return ClipJob(pipeline, tuple(views), self.seed, self.mirror, poolings, samples if self.simulates else None)


def cached_journal(*job: object) -> Journal:
    """A journal in the cache folder, for a job that has no output folder to keep it in."""
    name = hashlib.sha256(ascii((Path.cwd(), job)).encode()).hexdigest()[:16]
    path = cache_folder() / "interrupted" / f"{name}.sqlite"
    _remove_abandoned_journals(keep=path)
    try:
        return Journal(path)
    except (OSError, OutputError) as error:  # it is damaged or another user's, and the caller did not ask for it
        warnings.warn(f"An interrupted job would start again, as {path} cannot be used: {error}", FaceproofWarning, 2)
        return Journal(None)


def _remove_abandoned_journals(keep: Path) -> None:
    for path in keep.parent.glob(16 * "[0-9a-f]" + ".sqlite"):
        with suppress(OSError):
            if path != keep and time.time() - path.stat().st_mtime > _ABANDONED_SECONDS:
                with cache_lock("erasing"):
                    if not is_leased(path):
                        remove_journal(path)

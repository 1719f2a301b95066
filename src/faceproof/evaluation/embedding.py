"""Embed a sample table row for row: as it is, and under any number of degradations."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from faceproof.datasets.protocols import Samples
from faceproof.errors import ITEM_ERRORS, DatasetError, Failure, ModelError, NoFaceError
from faceproof.evaluation.clips import PLAIN_MEAN, ClipJob, ClipView
from faceproof.evaluation.views import CLEAN, View, ViewFeatures, ViewJob, WholePhotoViewJob, item_of
from faceproof.geometry.alignment import align
from faceproof.media.opening import change_key, open_media
from faceproof.media.video import Video
from faceproof.recognition.pooling.methods import Pooling
from faceproof.recognition.recognizer import Recognizer, backend_of
from faceproof.storage.journal import Journal


@dataclass(frozen=True, eq=False)
class Embedded:
    """The `ViewFeatures` of N samples. Both arrays are zero where no face was found."""

    vectors: np.ndarray  # (views, N, D)
    norms: np.ndarray  # (views, N)
    failed: list[Failure]


@dataclass(frozen=True)
class Embedder:
    """Embeds sample tables with one recogniser, and keeps finished samples in the journal."""

    recognizer: Recognizer
    journal: Journal
    seed: int = 0
    mirror: bool = False  # Whether the mirror image's features are added, as InsightFace does.
    simulates: bool = True  # Whether a `ClipView` makes a clip of each still.

    def __call__(self, samples: Samples, views: Sequence[View] = (CLEAN,), label: str = "Embedding") -> Embedded:
        """Embed each sample under each view, with `label` on the progress bar."""
        if samples.embeddings is not None:
            lacking = [samples.paths[row] for row in np.flatnonzero(~samples.embeddings.any(axis=1))]
            failed = [Failure(path, NoFaceError(f"{path} has no embedding.")) for path in lacking]
            return Embedded(samples.embeddings[None], np.ones((1, len(samples))), failed)
        vectors = None  # The first face tells their length.
        norms = np.zeros((len(views), len(samples)), np.float32)
        failed = []
        for row, result in enumerate(self._results(samples, views, label)):
            if isinstance(result, Failure):
                failed.append(result)
                continue
            if vectors is None:
                vectors = np.zeros((*norms.shape, result.vectors.shape[1]), np.float32)
            if result.vectors.shape[1] != vectors.shape[2]:
                raise ModelError(f'"{self.recognizer.spec.name}" gave embeddings of different lengths.')
            vectors[:, row] = result.vectors
            norms[:, row] = result.norms
        if vectors is None:
            raise DatasetError(f"None of the {len(samples)} photos gave a face. {failed[0].error}")
        return Embedded(vectors, norms, failed)

    def pictures(self, samples: Samples, row: int, views: Sequence[View], size: int) -> list[np.ndarray] | None:
        """Return the face as each view shows it, in the model's template at `size` px, or None if it has no face."""
        job = self._job(samples, views)
        item = item_of(samples, row)
        try:
            media = open_media(item)
            image = next(media.frames()).image if isinstance(media, Video) else media
            (face,) = job.locate([item], [image])
        except ITEM_ERRORS:
            return None
        if face is None:
            return None
        template = self.recognizer.spec.alignment.resized(size)
        return [align(picture.pixels, picture.landmarks, template) for picture in job.render(item, face, views)]

    def seconds_per_photo(self, samples: Samples, rows: Sequence[int]) -> float | None:
        """Time the detector and the model on these photos in this process. Return None if they cannot be used."""
        job, items = self._job(samples, [CLEAN]), [item_of(samples, row) for row in rows]
        times = []
        with suppress(*ITEM_ERRORS):
            photos = [photo for item in items if isinstance(photo := open_media(item), np.ndarray)]
            for _ in range(2 if items and len(photos) == len(items) else 0):  # The first turn loads the networks.
                started = time.perf_counter()
                job.photos(list(items), photos)
                times.append((time.perf_counter() - started) / len(items))
        return min(times, default=None)

    def _results(self, samples: Samples, views: Sequence[View], label: str) -> Iterator[ViewFeatures | Failure]:
        job = self._job(samples, views)
        items = [item_of(samples, row) for row in range(len(samples))]
        key = job.pipeline.settings_key
        settings = (key, views, self.seed, self.mirror, self.simulates) if key else None
        embed = partial(job.run, label=label, workers=backend_of(self.recognizer).workers)
        return self.journal.results(ViewFeatures, settings, items, map(change_key, items), embed)

    def _job(self, samples: Samples, views: Sequence[View]) -> ViewJob:
        backend = backend_of(self.recognizer)
        pipeline = backend.pipeline.with_aligned_inputs(samples.template) if samples.template else backend.pipeline
        pooling_names = {view.pool for view in views if isinstance(view, ClipView)}
        if not pooling_names:
            job_class = ViewJob if pipeline.takes_crops else WholePhotoViewJob
            return job_class(pipeline, tuple(views), self.seed, self.mirror)
        poolings = {name: backend.named_pooling(name) for name in pooling_names - {PLAIN_MEAN}}
        poolings[PLAIN_MEAN] = Pooling("mean")
        pipeline = pipeline.require_crops("pooling clips")
        return ClipJob(pipeline, tuple(views), self.seed, self.mirror, poolings, samples if self.simulates else None)

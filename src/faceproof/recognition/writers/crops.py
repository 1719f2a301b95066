"""Write aligned crops of photos and videos."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from faceproof.errors import Failure
from faceproof.geometry.alignment import Template
from faceproof.media.discovery import has_video_name
from faceproof.media.images import Source, describe, write_image
from faceproof.media.output_tree import OutputTree, writing_for_one_input
from faceproof.media.video import Video
from faceproof.recognition.jobs import PipelineJob, frame_batches, no_face
from faceproof.recognition.pipeline import Pipeline, Which
from faceproof.recognition.recognizer import Recognizer
from faceproof.storage.files import PathLike


@dataclass(frozen=True)
class Written:
    path: str
    crops: list[str]


def write_crops(
    recognizer: Recognizer,
    paths: PathLike | Iterable[PathLike],
    out: PathLike,
    *,
    template: str | None = None,
    size: int | None = None,
    all_faces: bool = False,
) -> Iterator[Written | Failure]:
    """Write `STEM.png` under `out` for each photo, in the input's folders, and yield what was written.

    Further faces are `STEM.2.png` and so on. A video gives a folder `STEM`, with crops named by the second.
    """
    tree = OutputTree(paths, out, numbered=all_faces, written=lambda path: [] if has_video_name(path) else [".png"])
    job = _CropJob(
        recognizer.pipeline, recognizer.pipeline.template(template, size), "all" if all_faces else "first", tree
    )
    return recognizer.run_job(job, tree.inputs, "Aligning")


@dataclass(frozen=True)
class _CropJob(PipelineJob[Written]):
    pipeline: Pipeline
    template: Template
    which: Which
    tree: OutputTree

    def photos(self, sources: list[Source], images: list[np.ndarray]) -> list[Written | Failure]:
        found = self.pipeline.crops(images, self.which, template=self.template)
        return [
            Written(path, self._write(path, "", [crop for crop, _ in crops])) if crops else no_face(path)
            for path, (crops, _) in zip(map(describe, sources), found, strict=True)
        ]

    def video(self, source: Source, video: Video) -> Written | Failure:
        written = []
        pipeline = self.pipeline.for_video()
        for frames in frame_batches(video, math.inf):
            found = pipeline.crops([frame.image for frame in frames], self.which, template=self.template)
            for frame, (crops, _) in zip(frames, found, strict=True):
                written += self._write(video.name, f"/{frame.time:09.3f}s", [crop for crop, _ in crops])
        return Written(video.name, written) if written else no_face(source)

    def _write(self, path: str, moment: str, crops: list[np.ndarray]) -> list[str]:
        files = []
        for number, crop in enumerate(crops, 1):
            files.append(self.tree.file(path, f"{moment}.png" if number == 1 else f"{moment}.{number}.png"))
            with writing_for_one_input(files[-1]):
                write_image(files[-1], crop)
        return [str(file) for file in files]

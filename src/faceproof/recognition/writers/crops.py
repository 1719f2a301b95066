"""Write aligned crops of photos and videos."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from faceproof.errors import Failure
from faceproof.geometry.alignment import Template, central_window
from faceproof.media.discovery import has_video_name
from faceproof.media.images import write_image
from faceproof.media.inputs import Source, describe
from faceproof.media.output_tree import OutputTree, writing_for_one_input
from faceproof.media.video import Video
from faceproof.recognition.aligner import AlignedFace, FaceSelection
from faceproof.recognition.jobs import AlignerJob, Paths, frame_batches, no_face
from faceproof.recognition.recognizer import Recognizer, backend_of
from faceproof.storage.files import PathLike


@dataclass(frozen=True)
class WrittenCrops:
    """What `write_crops` wrote for one input.

    Attributes:
        path: The photo or video.
        crops: The paths of its crops.
    """

    path: str
    crops: list[str]


def write_crops(
    recognizer: Recognizer,
    paths: Paths,
    out: PathLike,
    *,
    template: str | None = None,
    size: int | None = None,
    all_faces: bool = False,
) -> Iterator[WrittenCrops | Failure]:
    """Write aligned crops as PNG files, while the result is iterated.

    A photo gives `STEM.png`, and `STEM.2.png` and so on for further faces. A video gives a folder `STEM`, whose crops
    are named by their time in seconds.

    Args:
        recognizer: It gives the detector and the default template. Its model is not run.
        paths: Photos, videos, or folders of them.
        out: The folder for the crops, in which the inputs' sub-folders are repeated.
        template: "arcface", "custom" or "dlib". The default is the model's own.
        size: The longer side of the crops, from 16 to 2048 pixels. The default is the template's own.
        all_faces: Write every face, not only the most prominent one.

    Returns:
        For each input, in order, what was written, or a `Failure` if it cannot be read or shows no face.

    Raises:
        OutputError: `out` cannot be written, or a crop would replace a file that must be kept.
        UsageError: The template is unknown, or the size is out of range.
    """
    tree = OutputTree(paths, out, numbered=all_faces, written=lambda path: [] if has_video_name(path) else [".png"])
    backend = backend_of(recognizer)
    output_template = backend.aligner.output_template(template, size)
    job = _CropJob(backend.aligner, output_template, "all" if all_faces else "first", tree)
    return backend.run(job, tree.inputs, "Aligning")


@dataclass(frozen=True)
class _CropJob(AlignerJob[WrittenCrops]):
    template: Template
    selection: FaceSelection
    tree: OutputTree

    def photos(self, sources: list[Source], images: list[np.ndarray]) -> list[WrittenCrops | Failure]:
        found = self.aligner.align(images, self.selection, template=self.template)
        named = zip(map(describe, sources), found, strict=True)
        return [WrittenCrops(path, self._write(path, "", faces)) if faces else no_face(path) for path, faces in named]

    def video(self, source: Source, video: Video) -> WrittenCrops | Failure:
        files = []
        aligner = self.aligner.for_video()
        for frames in frame_batches(video, math.inf):
            found = aligner.align([frame.image for frame in frames], self.selection, template=self.template)
            for frame, faces in zip(frames, found, strict=True):
                files += self._write(video.name, f"/{frame.time:09.3f}s", faces)
        return WrittenCrops(video.name, files) if files else no_face(source)

    def _write(self, path: str, frame_name: str, faces: list[AlignedFace]) -> list[str]:
        files = []
        for number, face in enumerate(faces, 1):
            file = self.tree.file(path, f"{frame_name}.png" if number == 1 else f"{frame_name}.{number}.png")
            with writing_for_one_input(file):
                write_image(file, central_window(face.crop, self.template.shape))
            files.append(str(file))
        return files

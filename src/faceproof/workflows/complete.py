"""Write photos whose faces are completed, each with its mask."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, PngImagePlugin

from faceproof.errors import FaceproofWarning, Failure, MediaError, OutputError, UsageError
from faceproof.media.discovery import is_folder
from faceproof.media.files import PathLike, atomic_path
from faceproof.media.images import Source, describe, read_layers
from faceproof.media.video import Video
from faceproof.recognition.completion import Completion
from faceproof.recognition.jobs import MediaJob, no_face
from faceproof.recognition.pipeline import Pipeline
from faceproof.recognition.recognizer import Recognizer
from faceproof.workflows.outputs import OutputTree

NOTICE = "The filled pixels were invented by a neural network. They are no evidence of what was hidden."
_MASK = ".mask.png"
_STRIP_PANEL = 800


@dataclass(frozen=True)
class Completed:
    path: str
    image: str
    mask: str
    strip: str | None
    faces: int
    filled: int  # pixels


def write_completions(
    recognizer: Recognizer,
    paths: PathLike | Iterable[PathLike],
    out: PathLike,
    *,
    mask: PathLike | None = None,
    strip: bool = False,
) -> Iterator[Completed | Failure]:
    """Write `STEM.png` and `STEM.mask.png` under `out` for each photo, and yield what was written.

    `mask` is the picture of one photo's mask, or a folder with masks that are named as this function names them.
    """
    tree = OutputTree(paths, out, endings=(".mask", ".strip"))
    if mask is not None:
        if Path(mask).resolve().is_relative_to(Path(out).resolve()):
            raise OutputError(f"{out} holds {mask}, which could be overwritten. Choose another folder.")
        if not is_folder(mask) and len(tree.inputs) > 1:
            raise UsageError(f"One mask fits one photo. For {len(tree.inputs)}, name a folder with each STEM{_MASK}.")
    job = _CompleteJob(recognizer.completing, tree, mask, strip)
    return recognizer.run_job(job, tree.inputs, "Completing")


@dataclass(frozen=True)
class _CompleteJob(MediaJob[Completed]):
    pipeline: Pipeline
    tree: OutputTree
    mask: PathLike | None
    strip: bool

    def check(self, source: Source, image: np.ndarray) -> None:
        self.pipeline.check(image.shape[0], image.shape[1], describe(source))

    def photos(self, sources: list[Source], images: list[np.ndarray]) -> list[Completed | Failure]:
        return [self._one(describe(source), image) for source, image in zip(sources, images, strict=True)]

    def video(self, source: Source, video: Video) -> Failure:
        raise MediaError(f"{video.name} is a video, and only photos are completed.")

    def _one(self, path: str, image: np.ndarray) -> Completed | Failure:
        given = None
        if self.mask is not None:
            given = read_mask(Path(self.mask, f"{self.tree.stem(path)}{_MASK}") if is_folder(self.mask) else self.mask)
        if (done := self.pipeline.completion(image, given)) is None:
            return no_face(path)
        if given is not None and (left := np.count_nonzero(given & (done.mask == 0))):
            warnings.warn(f"{left:,} pixels of {path}'s mask lie beside its faces, and stay.", FaceproofWarning, 1)
        files = [self.tree.file(path, ending) for ending in (".png", _MASK, ".strip.png")]
        _write(files[1], Image.fromarray(done.mask))
        _write(files[0], _in_layers(read_layers(path), done))
        if self.strip:
            _write(files[2], _strip(image, done))
        names = [str(file) for file in files]
        filled = int(np.count_nonzero(done.mask))
        return Completed(path, names[0], names[1], names[2] if self.strip else None, len(done.faces) or 1, filled)


def read_mask(path: PathLike) -> np.ndarray:
    """What is light marks the pixels to fill; on a layer that is partly transparent, what is painted does."""
    layers = read_layers(path)
    is_layer = layers.mode.endswith("A") and np.asarray(layers.getchannel("A")).min() == 0
    levels = np.asarray(layers.getchannel("A") if is_layer else layers.convert("RGB"))
    levels = levels if is_layer else levels.max(axis=2)
    return levels > levels.max() / 2


def _in_layers(layers: Image.Image, done: Completion) -> Image.Image:
    """The input's own values and transparency, wherever nothing was filled."""
    filled = Image.fromarray(done.image).convert(layers.mode)
    if layers.mode.endswith("A"):
        filled.putalpha(layers.getchannel("A"))
    layers.paste(filled, mask=Image.fromarray(done.mask > 0))
    return layers


def _strip(before: np.ndarray, done: Completion) -> Image.Image:
    panels = [Image.fromarray(one).convert("RGB") for one in (before, done.mask, done.image)]
    for panel in panels:
        panel.thumbnail((_STRIP_PANEL, _STRIP_PANEL))
    return Image.fromarray(np.hstack([np.asarray(panel) for panel in panels]))


def _write(path: Path, picture: Image.Image) -> None:
    texts = PngImagePlugin.PngInfo()
    texts.add_text("Software", "faceproof")
    texts.add_text("Warning", NOTICE)
    with atomic_path(path) as temporary:
        picture.save(temporary, "PNG", compress_level=3, pnginfo=texts)

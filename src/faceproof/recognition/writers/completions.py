"""Write photos whose faces are completed, each with its mask."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, PngImagePlugin

from faceproof.errors import FaceproofWarning, Failure, MediaError, OutputError, UsageError
from faceproof.media.discovery import is_folder
from faceproof.media.images import Source, describe, read_layers
from faceproof.media.masks import read_mask
from faceproof.media.output_tree import OutputTree, writing_for_one_input
from faceproof.media.video import Video
from faceproof.recognition.completion import NOTICE, Completion
from faceproof.recognition.jobs import PipelineJob, no_face
from faceproof.recognition.pipeline import Pipeline
from faceproof.recognition.recognizer import Recognizer
from faceproof.storage.files import PathLike, atomic_path

_MASK = ".mask.png"
_ENDINGS = (".png", _MASK, ".strip.png")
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
    written = _ENDINGS if strip else _ENDINGS[:2]
    tree = OutputTree(paths, out, endings=(".mask", ".strip"), skip=partial(_is_mask, mask), written=lambda _: written)
    if mask is not None:
        if Path(mask).resolve().is_relative_to(Path(out).resolve()):
            raise OutputError(f"{out} holds {mask}, which could be overwritten. Choose another folder.")
        if not is_folder(mask) and len(tree.inputs) > 1:
            raise UsageError(f"One mask fits one photo. For {len(tree.inputs)}, name a folder with each STEM{_MASK}.")
    job = _CompleteJob(recognizer.completing, tree, mask, strip)
    return recognizer.run_job(job, tree.inputs, "Completing")


def _is_mask(masks: PathLike | None, path: Path) -> bool:
    """Masks may lie beside their photos."""
    if masks is None or not is_folder(masks):
        return masks is not None and path.resolve() == Path(masks).resolve()
    return path.name.endswith(_MASK) and path.resolve().is_relative_to(Path(masks).resolve())


@dataclass(frozen=True)
class _CompleteJob(PipelineJob[Completed]):
    pipeline: Pipeline
    tree: OutputTree
    mask: PathLike | None
    strip: bool

    def photos(self, sources: list[Source], images: list[np.ndarray]) -> list[Completed | Failure]:
        return [self._one(describe(source), image) for source, image in zip(sources, images, strict=True)]

    def video(self, source: Source, video: Video) -> Failure:
        raise MediaError(f"{video.name} is a video, and only photos are completed.")

    def _one(self, path: str, image: np.ndarray) -> Completed | Failure:
        given = None
        if self.mask is not None:
            given = read_mask(Path(self.mask, self.tree.name(path, _MASK)) if is_folder(self.mask) else self.mask)
        if (done := self.pipeline.completion(image, given, path)) is None:
            return no_face(path)
        files = [self.tree.file(path, ending) for ending in (_ENDINGS if self.strip else _ENDINGS[:2])]
        layers = read_layers(path)
        if lost := layers.info.get("converted_from"):
            warnings.warn(f"{path} is {lost}, and is written as 8-bit {layers.mode}.", FaceproofWarning, 1)
        _write(files[1], Image.fromarray(done.mask))
        _write(files[0], _in_layers(layers, done))
        if self.strip:
            _write(files[2], _strip(image, done))
        names = [str(file) for file in files]
        filled = int(np.count_nonzero(done.mask))
        return Completed(path, names[0], names[1], names[2] if self.strip else None, len(done.faces) or 1, filled)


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
    with writing_for_one_input(path), atomic_path(path) as temporary:
        picture.save(temporary, "PNG", compress_level=3, pnginfo=texts, dpi=picture.info.get("dpi"))

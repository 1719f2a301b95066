"""Write photos whose faces are completed, each with a mask of the invented pixels."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, PngImagePlugin

from faceproof.errors import Failure, MediaError, OutputError, UsageError, warn
from faceproof.media.discovery import is_folder
from faceproof.media.images import read_layers
from faceproof.media.inputs import Source, describe
from faceproof.media.masks import read_mask
from faceproof.media.output_tree import OutputTree, writing_for_one_input
from faceproof.media.video import Video
from faceproof.parallel.workers import Workers
from faceproof.recognition.aligner import Aligner
from faceproof.recognition.inpainting.completer import Completer, Completion
from faceproof.recognition.inpainting.interface import NOTICE
from faceproof.recognition.inpainting.photos import complete_photo
from faceproof.recognition.jobs import AlignerJob, Paths, expand_sources, no_face
from faceproof.recognition.recognizer import Recognizer, backend_of
from faceproof.storage.files import PathLike, atomic_path

_IMAGE, _MASK, _STRIP = ".png", ".mask.png", ".strip.png"
_MAX_PANEL_SIDE = 800


@dataclass(frozen=True)
class WrittenCompletion:
    """What `write_completions` wrote for one photo.

    Attributes:
        path: The input.
        image: The path of the completed photo.
        mask: The path of the mask, which is light where pixels were invented.
        strip: The path of the picture that shows input, mask and result side by side, or None.
        faces: The number of faces in the photo.
        filled: The number of pixels that were filled.
    """

    path: str
    image: str
    mask: str
    strip: str | None
    faces: int
    filled: int


def write_completions(
    recognizer: Recognizer, paths: Paths, out: PathLike, *, mask: PathLike | None = None, strip: bool = False
) -> Iterator[WrittenCompletion | Failure]:
    """Write `STEM.png` and `STEM.mask.png` for each photo, while the result is iterated.

    Args:
        recognizer: It gives the detector and the completion network. Its model is not run.
        paths: Photos, or folders of them.
        out: The folder for the results, in which the inputs' sub-folders are repeated.
        mask: What to fill, in place of the occlusions that the network would find. It is a picture for one photo, or
            a folder that holds a `STEM.mask.png` for each.
        strip: Also write `STEM.strip.png`, with the input, the mask and the result side by side.

    Returns:
        For each input, in order, what was written, or a `Failure` if it is no readable photo of a face.

    Raises:
        OutputError: `out` cannot be written, or holds `mask` or another file that must be kept.
        UsageError: One mask is given for several photos.
    """
    backend = backend_of(recognizer)
    return complete_files(backend.aligner, backend.completer, backend.workers, paths, out, mask=mask, strip=strip)


def complete_files(
    aligner: Aligner,
    completer: Completer,
    workers: Workers,
    paths: Paths,
    out: PathLike,
    *,
    mask: PathLike | None = None,
    strip: bool = False,
) -> Iterator[WrittenCompletion | Failure]:
    """Do what `write_completions` does, with the two stages that it needs in place of a recogniser."""
    endings = (_IMAGE, _MASK, _STRIP) if strip else (_IMAGE, _MASK)
    tree = OutputTree(paths, out, endings=(".mask", ".strip"), skip=partial(_is_mask, mask), written=lambda _: endings)
    if mask is not None:
        if Path(mask).resolve().is_relative_to(Path(out).resolve()):
            raise OutputError(f"{out} holds {mask}, which could be overwritten. Choose another folder.")
        if not is_folder(mask) and len(tree.inputs) > 1:
            raise UsageError(f"One mask fits one photo. For {len(tree.inputs)}, name a folder with each STEM{_MASK}.")
    return _CompleteJob(aligner, completer, tree, mask, strip).run(expand_sources(tree.inputs), "Completing", workers)


def _is_mask(masks: PathLike | None, path: Path) -> bool:
    """Masks may lie beside their photos, and must not be taken for inputs."""
    if masks is None:
        return False
    if is_folder(masks):
        return path.name.endswith(_MASK) and path.resolve().is_relative_to(Path(masks).resolve())
    return path.resolve() == Path(masks).resolve()


@dataclass(frozen=True)
class _CompleteJob(AlignerJob[WrittenCompletion]):
    completer: Completer
    tree: OutputTree
    mask: PathLike | None
    strip: bool

    def photos(self, sources: list[Source], images: list[np.ndarray]) -> list[WrittenCompletion | Failure]:
        return [self._complete(describe(source), image) for source, image in zip(sources, images, strict=True)]

    def video(self, source: Source, video: Video) -> Failure:
        raise MediaError(f"{video.name} is a video, and only photos are completed.")

    def _complete(self, path: str, image: np.ndarray) -> WrittenCompletion | Failure:
        to_fill = None
        if self.mask is not None:
            to_fill = read_mask(Path(self.mask, self.tree.name(path, _MASK)) if is_folder(self.mask) else self.mask)
        completion = complete_photo(self.aligner, self.completer, image, to_fill, path)
        if completion is None:
            return no_face(path)
        image_file, mask_file = self.tree.file(path, _IMAGE), self.tree.file(path, _MASK)
        strip_file = self.tree.file(path, _STRIP) if self.strip else None
        original = read_layers(path)
        if lost_mode := original.info.get("converted_from"):
            warn(f"{path} is {lost_mode}, and is written as 8-bit {original.mode}.")
        _write_with_notice(mask_file, Image.fromarray(completion.mask))
        _write_with_notice(image_file, _paste_into(original, completion))
        if strip_file:
            _write_with_notice(strip_file, _side_by_side(image, completion))
        faces = len(completion.faces) or 1  # An input that is a crop already has one face, which was not detected.
        filled = int(np.count_nonzero(completion.mask))
        strip = str(strip_file) if strip_file else None
        return WrittenCompletion(path, str(image_file), str(mask_file), strip, faces, filled)


def _paste_into(original: Image.Image, completion: Completion) -> Image.Image:
    """The input keeps its mode, its transparency and, wherever nothing was filled, its exact values."""
    filled = Image.fromarray(completion.image).convert(original.mode)
    if original.mode.endswith("A"):
        filled.putalpha(original.getchannel("A"))
    original.paste(filled, mask=Image.fromarray(completion.mask > 0))
    return original


def _side_by_side(image: np.ndarray, completion: Completion) -> Image.Image:
    panels = [Image.fromarray(pixels).convert("RGB") for pixels in (image, completion.mask, completion.image)]
    for panel in panels:
        panel.thumbnail((_MAX_PANEL_SIDE, _MAX_PANEL_SIDE))
    return Image.fromarray(np.hstack([np.asarray(panel) for panel in panels]))


def _write_with_notice(path: Path, picture: Image.Image) -> None:
    texts = PngImagePlugin.PngInfo()
    texts.add_text("Software", "faceproof")
    texts.add_text("Warning", NOTICE)
    with writing_for_one_input(path), atomic_path(path) as temporary:
        picture.save(temporary, "PNG", compress_level=3, pnginfo=texts, dpi=picture.info.get("dpi"))

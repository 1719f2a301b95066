"""Backgrounds, which a scene names as `plain`, `procedural:NUMBER` or `file:NAME`."""

from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from faceproof.errors import ConfigError, warn
from faceproof.media.discovery import find_media, has_video_name, is_folder
from faceproof.media.images import is_image_file, read_image
from faceproof.media.inputs import open_binary
from faceproof.media.opening import change_key
from faceproof.media.previews import raw_format
from faceproof.synth.config import Background

_PROCEDURAL_COUNT = 10**9
_SKETCH_SIDE = 64  # pixels; few are enough, as what lies behind a portrait is out of focus
_SHAPES = 12


class Backgrounds:
    def __init__(self, settings: Background, size: tuple[int, int]) -> None:
        self._settings, self._size = settings, size
        self.files = [] if settings.folder is None else _pictures_in(settings.folder, settings.suffix)
        self._file_set = frozenset(self.files)

    def __len__(self) -> int:
        return len(self.files) or _PROCEDURAL_COUNT

    def name(self, number: int) -> str:
        if self._settings.colour:
            return "plain"
        return f"file:{self.files[number]}" if self.files else f"procedural:{number}"

    def check(self, name: str) -> None:
        kind, _, key = name.partition(":")
        is_procedural = kind == "procedural" and key.isdecimal()
        is_file = kind == "file" and key in self._file_set
        if not (name == "plain" or is_procedural or is_file):
            raise ConfigError(
                f'The background "{name}" is neither "plain", "procedural:NUMBER" nor in `background.folder`.'
            )

    def picture(self, name: str) -> np.ndarray:
        """Return the background of this name as RGB uint8 (H, W, 3). It may be cached, so do not change it."""
        kind, _, key = name.partition(":")
        if kind == "procedural":
            return cv2.resize(_procedural_sketch(int(key)), self._size)
        if kind == "file":
            file = Path(self._settings.folder or "", key)
            return _cropped_to_size(file, change_key(file), self._size)
        return np.full((*self._size[::-1], 3), self._settings.colour or 0, np.uint8)

    @property
    def shared_paths(self) -> list[Path]:
        """The files that a cluster's workers must see."""
        return [Path(self._settings.folder or "", file) for file in self.files[:1]]


def _is_readable(path: str) -> bool:
    if not is_image_file(path):
        return False
    with open_binary(path) as file:
        return not raw_format(file)


def _pictures_in(folder: str, suffix: str) -> list[str]:
    if not is_folder(folder):
        raise ConfigError(f"The background folder {folder} does not exist.")
    paths = [path for path in find_media(folder) if path.lower().endswith(suffix.lower()) and not has_video_name(path)]
    usable = list(filter(_is_readable, paths))
    if not usable:
        wanted = f"pictures that end in {suffix}" if suffix else "pictures"
        raise ConfigError(f"The background folder {folder} holds no {wanted}.")
    if unreadable := sorted(set(paths) - set(usable)):
        warn(f"{len(unreadable)} backgrounds cannot be read and are left out, such as {unreadable[0]}.")
    return [Path(path).relative_to(folder).as_posix() for path in usable]


@lru_cache(maxsize=64)
def _cropped_to_size(file: Path, _version: bytes, size: tuple[int, int]) -> np.ndarray:
    return np.array(ImageOps.fit(Image.fromarray(read_image(file)), size))


def _procedural_sketch(number: int) -> np.ndarray:
    """Draw walls, frames, bars and discs in a few muted colours."""
    rng = np.random.default_rng([number, _SHAPES])
    greys = rng.uniform(45, 225) + rng.normal(0, 38, (4 + _SHAPES, 1))
    colours = (greys * (1 + rng.normal(0, 0.09, 3) + rng.normal(0, 0.09, (len(greys), 3)))).clip(0, 255)
    canvas = cv2.resize(colours[:4].reshape(2, 2, 3).astype(np.uint8), (_SKETCH_SIDE, _SKETCH_SIDE))
    shapes = (rng.random((_SHAPES, 4)) ** (1, 1, 2, 2) * _SKETCH_SIDE).astype(int).tolist()
    rectangle_share, lean = rng.random(), int(rng.normal(0, 10))
    for index, ((x, y, width, height), colour) in enumerate(zip(shapes, colours[4:].tolist(), strict=True)):
        if index % 4 == 3:
            cv2.line(canvas, (x, 0), (x + lean, _SKETCH_SIDE), colour, 1 + width // 12, cv2.LINE_AA)
        elif index / _SHAPES > rectangle_share:
            cv2.circle(canvas, (x, y), 2 + width // 4, colour, -1)
        else:
            cv2.rectangle(canvas, (x - width // 2, y - height // 2), (x + width // 2, y + height // 2), colour, -1)
    return cv2.GaussianBlur(canvas, (5, 5), rng.uniform(0.7, 1.6))

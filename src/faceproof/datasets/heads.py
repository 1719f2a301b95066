"""The generator's grid as pictures. Each head is rendered once, and laid over its backgrounds when it is read."""

import hashlib
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from faceproof.datasets.generated_crops import GENERATED
from faceproof.datasets.pictures import IDENTITY, Columns, Pictures, in_chunks, picture_store
from faceproof.errors import ConfigError
from faceproof.media.opening import change_key
from faceproof.parallel.workers import Workers
from faceproof.storage.records import numbered_keys
from faceproof.storage.settings import merged
from faceproof.synth.dataset import GeneratedFaces
from faceproof.synth.expressions import NEUTRAL
from faceproof.synth.generated_face import identity_name
from faceproof.synth.scene import Scene

MAX_HEADS = 10**6
_MAX_BACKGROUNDS = 1000  # Training has this many, and tests have as many others.
_COLUMNS = ("yaw", "pitch", "roll", "light", "expression", "sex", "age", "skin_tone")


@dataclass(frozen=True, eq=False)
class _HeadLayer:
    over_black: np.ndarray  # RGB uint8 (size, size, 3)
    transparency: np.ndarray  # uint8 (size, size, 1), which is 255 where only the background shows


class Heads(Pictures):
    """A row is a person in one cell of the grid. Its copies differ by background, and tests have other backgrounds.

    If the settings leave anything else to chance, the grid is drawn a second time, and tests get those rows.
    """

    def __init__(self, settings: Mapping[str, Any], size: int, most_copies: int) -> None:
        config = GeneratedFaces(**settings).config
        if config.grid is None or config.grid.background or config.degradations or config.background.colour:
            raise ConfigError(
                "A study's generator needs a `grid`. As the study lays each head over its backgrounds, "
                "`grid.background`, `background.colour` and `degradations` do not go with it."
            )
        self._cells = config.images_each
        self._rows_per_draw = config.identities * self._cells
        if self._rows_per_draw > MAX_HEADS:
            raise ConfigError(f"The grid has more than {MAX_HEADS:,} heads, the limit for a study.")
        self._faces = GeneratedFaces(**merged(settings, {"size": size, "grid": {"background": [0, 1]}}, 1))
        backgrounds = self._faces.sampler.backgrounds
        self._background_count = min(_MAX_BACKGROUNDS, len(backgrounds) // 2)
        if most_copies > self._background_count:
            raise ConfigError(
                f"{most_copies} backgrounds are asked for, and training and tests have {self._background_count} each."
            )
        folder = config.background.folder or ""
        self._background_keys = b"".join(change_key(Path(folder, file)) for file in backgrounds.files)

        scenes = [self._scene(row) for row in range(self._rows_per_draw)]
        if self._leaves_anything_to_chance(scenes):
            scenes += [self._scene(self._rows_per_draw + row) for row in range(self._rows_per_draw)]
            self.for_training = np.arange(len(scenes)) < self._rows_per_draw
            self.for_tests = ~self.for_training
        self.name = GENERATED
        self.readable = np.ones(len(scenes), bool)
        identities = np.array([identity_name(config, *scene.ids[:2]) for scene in scenes])
        self.columns = _scene_columns(scenes) | {IDENTITY: identities}
        self._store = picture_store(_HeadLayer, self._faces.fingerprint)

    def picture(self, row: int, copy: int, *, for_test: bool) -> np.ndarray:
        head = self._store[row] if len(self._store.rows) else self._render(row)
        number = 2 * ((zlib.crc32(b"%d" % row) + copy) % self._background_count)
        background = self._background(number + 1 if for_test else number)
        behind = (head.transparency.astype(np.uint16) * background + 127) // 255
        return np.minimum(head.over_black + behind, 255).astype(np.uint8)

    def digest(self, rows: np.ndarray) -> bytes:
        return hashlib.sha256(self._faces.fingerprint.encode() + self._background_keys + rows.tobytes()).digest()

    def keep(self, workers: Workers) -> None:
        layer_bytes = 4 * self._faces.config.size[0] ** 2
        self._store.fill(numbered_keys(len(self)), in_chunks(self._render, "Rendering", workers), layer_bytes)

    def _scene(self, row: int) -> Scene:
        draw, row_in_draw = divmod(row, self._rows_per_draw)
        person, cell = divmod(row_in_draw, self._cells)
        return self._faces.sampler.scene(person, draw * self._cells + cell)

    def _leaves_anything_to_chance(self, scenes: list[Scene]) -> bool:
        first = scenes[0]
        redrawn = self._scene(self._rows_per_draw)
        is_same = redrawn.model_copy(update={"scene": first.scene, "background": first.background}) == first
        return not is_same or any(scene.expression != NEUTRAL for scene in scenes)

    def _render(self, row: int) -> _HeadLayer:
        black = np.zeros((*self._faces.config.size, 3), np.uint8)
        face = self._faces.face_of(self._scene(row))
        over_black, over_white = face.over(black), face.over(~black)
        return _HeadLayer(over_black, (over_white - over_black)[..., 1:2])

    @cached_property
    def _background(self) -> Any:
        backgrounds = self._faces.sampler.backgrounds
        return lru_cache(2 * _MAX_BACKGROUNDS)(lambda number: backgrounds.picture(backgrounds.name(number)))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_background"}


def _scene_columns(scenes: list[Scene]) -> Columns:
    return {
        name: np.array([getattr(scene, name) for scene in scenes], str if name in ("expression", "sex") else float)
        for name in _COLUMNS
        if getattr(scenes[0], name) is not None
    }

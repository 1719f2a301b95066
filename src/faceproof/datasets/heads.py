"""The generator's grid as pictures. Each head is rendered once, and laid over its backgrounds when it is read."""

import hashlib
import zlib
from collections.abc import Mapping
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from faceproof.datasets.generated_crops import GENERATED
from faceproof.datasets.pictures import IDENTITY, Pictures
from faceproof.errors import ConfigError
from faceproof.media.sources import change_key
from faceproof.parallel.workers import Workers
from faceproof.storage.records import Store
from faceproof.storage.settings import merged
from faceproof.synth.dataset import GeneratedFaces
from faceproof.synth.expressions import NEUTRAL
from faceproof.synth.generated_face import identity_name
from faceproof.synth.scene import Scene

MAX_HEADS = 10**6
_POOL = 1000  # backgrounds for training, and as many others for tests
_COLUMNS = ("yaw", "pitch", "roll", "light", "expression", "sex", "age", "skin_tone")


class Heads(Pictures):
    """A row is a person in one cell of the grid, and its copies differ by background. Tests have their own.

    Where the settings leave anything else to chance, tests have their own rows too.
    """

    def __init__(self, settings: Mapping[str, Any], size: int, most_copies: int) -> None:
        config = GeneratedFaces(**settings).config
        if config.grid is None or config.grid.background or config.degradations or config.background.colour:
            raise ConfigError(
                "A study's generator needs a `grid`. As the study lays each head over its backgrounds, "
                "`grid.background`, `background.colour` and `degradations` do not go with it."
            )
        if config.identities * config.images_each > MAX_HEADS:
            raise ConfigError(f"The grid has more than {MAX_HEADS:,} heads, the limit for a study.")
        self._faces = faces = GeneratedFaces(**merged(settings, {"size": size, "grid": {"background": [0, 1]}}, 1))
        backgrounds = faces.director.backgrounds
        self._cells, self._pool = config.images_each, min(_POOL, len(backgrounds) // 2)
        if most_copies > self._pool:
            raise ConfigError(
                f"{most_copies} backgrounds are asked for, and training and tests have {self._pool} each."
            )
        scenes = [faces.director.scene(*divmod(row, self._cells)) for row in range(config.identities * self._cells)]
        again = faces.director.scene(0, self._cells).model_copy(update=scenes[0].model_dump(include={"scene"}))
        is_fixed = again.model_copy(update={"background": scenes[0].background}) == scenes[0]
        self._per_take = len(scenes)
        if not is_fixed or any(scene.expression != NEUTRAL for scene in scenes):
            scenes += [self._scene(self._per_take + row) for row in range(self._per_take)]
            self.for_training = np.arange(len(scenes)) < self._per_take
            self.for_tests = ~self.for_training
        self.name, self.readable = GENERATED, np.ones(len(scenes), bool)
        self.columns = {
            name: np.array([getattr(scene, name) for scene in scenes], str if name in ("expression", "sex") else float)
            for name in _COLUMNS
            if getattr(scenes[0], name) is not None
        } | {IDENTITY: np.array([identity_name(config, *scene.ids[:2]) for scene in scenes])}
        record = np.dtype([("over_black", np.uint8, (size, size, 3)), ("clear", np.uint8, (size, size, 1))])
        self._store = Store(faces.fingerprint, record, len(self))
        self._files = b"".join(change_key(Path(config.background.folder or "", one)) for one in backgrounds.files)

    def picture(self, row: int, copy: int, *, for_test: bool) -> np.ndarray:
        head, clear = self._store[row].item() if self._store.is_filled else self._render([row])[0]
        number = 2 * ((zlib.crc32(b"%d" % row) + copy) % self._pool) + for_test
        behind = (np.asarray(clear, np.uint16) * self._background(number) + 127) // 255
        return np.minimum(head + behind, 255).astype(np.uint8)

    def digest(self, rows: np.ndarray) -> bytes:
        return hashlib.sha256(self._faces.fingerprint.encode() + self._files + rows.tobytes()).digest()

    def keep(self, workers: Workers) -> None:
        self._store.fill(self._render, "Rendering", workers)

    def _scene(self, row: int) -> Scene:
        take, place = divmod(row, self._per_take)
        person, cell = divmod(place, self._cells)
        return self._faces.director.scene(person, take * self._cells + cell)

    def _render(self, rows: list[int]) -> list[tuple[np.ndarray, np.ndarray]]:
        """The head over black, and how much of the background shows."""
        faces, layers = self._faces, []
        black = np.zeros((*faces.config.size, 3), np.uint8)
        for face in map(faces.face_of, map(self._scene, rows)):
            dark, light = face.over(black), face.over(~black)
            layers.append((dark, (light - dark)[..., 1:2]))
        return layers

    @cached_property
    def _background(self) -> Any:
        backgrounds = self._faces.director.backgrounds
        return lru_cache(2 * _POOL)(lambda number: backgrounds.picture(backgrounds.name(number)))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_background"}

"""The generator's grid as pictures. Each head is rendered once, and laid over its backgrounds when it is read."""

import hashlib
import zlib
from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from faceproof.datasets.generated_crops import GENERATED
from faceproof.datasets.pictures import IDENTITY, Pictures
from faceproof.datasets.store import Store
from faceproof.errors import ConfigError
from faceproof.media.settings import merged
from faceproof.parallel.workers import Workers
from faceproof.synth.expressions import NEUTRAL
from faceproof.synth.face import identity_name
from faceproof.synth.faces import GeneratedFaces

MAX_HEADS = 10**6
_POOL = 1000  # backgrounds for training, and as many others for tests
_COLUMNS = ("yaw", "pitch", "roll", "light", "expression", "sex", "age", "skin_tone")


class Heads(Pictures):
    """A row is a person in one cell of the grid, and its copies differ by background. Tests have their own.

    Where the settings leave anything else to chance, tests have their own renders too.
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
        self._cells, self._pool = config.images_each, min(_POOL, len(faces.director.backgrounds) // 2)
        if most_copies > self._pool:
            raise ConfigError(
                f"{most_copies} backgrounds are asked for, and training and tests have {self._pool} each."
            )
        scenes = [faces.director.scene(*divmod(row, self._cells)) for row in range(config.identities * self._cells)]
        again = faces.director.scene(0, self._cells).model_copy(update=scenes[0].model_dump(include={"scene"}))
        is_fixed = again.model_copy(update={"background": scenes[0].background}) == scenes[0]
        self._takes = 1 if is_fixed and all(scene.expression == NEUTRAL for scene in scenes) else 2
        self.name, self.readable = GENERATED, np.ones(len(scenes), bool)
        self.columns = {
            name: np.array([getattr(scene, name) for scene in scenes], str if name in ("expression", "sex") else float)
            for name in _COLUMNS
            if getattr(scenes[0], name) is not None
        } | {IDENTITY: np.array([identity_name(config, *scene.ids[:2]) for scene in scenes])}
        record = np.dtype([("over_black", np.uint8, (size, size, 3)), ("clear", np.uint8, (size, size, 1))])
        self._store = Store(faces.fingerprint, record, self.renders)

    @property
    def renders(self) -> int:
        return len(self) * self._takes

    def picture(self, row: int, copy: int, *, for_test: bool) -> np.ndarray:
        render = row + len(self) * (for_test and self._takes == 2)
        head, clear = self._store[render].item() if self._store.is_filled else self._render([render])[0]
        number = 2 * ((zlib.crc32(b"%d" % row) + copy) % self._pool) + for_test
        return (head + (clear.astype(np.uint16) * self._background(number) + 127) // 255).clip(0, 255).astype(np.uint8)

    def digest(self, rows: np.ndarray) -> bytes:
        return hashlib.sha256(self._faces.fingerprint.encode() + rows.tobytes()).digest()

    def keep(self, workers: Workers) -> None:
        self._store.fill(self._render, "Rendering", workers)

    def _render(self, renders: list[int]) -> list[tuple[np.ndarray, np.ndarray]]:
        """The head over black, and how much of the background shows."""
        faces, layers = self._faces, []
        black = np.zeros((*faces.config.size, 3), np.uint8)
        for take, row in (divmod(render, len(self)) for render in renders):
            person, cell = divmod(row, self._cells)
            face = faces.face_of(faces.director.scene(person, take * self._cells + cell))
            dark, light = face.over(black), face.over(~black)
            layers.append((dark, (light - dark)[..., 1:2]))
        return layers

    @cached_property
    def _background(self) -> Any:
        backgrounds = self._faces.director.backgrounds
        return lru_cache(2 * _POOL)(lambda number: backgrounds.picture(backgrounds.name(number)))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_background"}

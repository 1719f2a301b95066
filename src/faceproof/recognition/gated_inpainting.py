"""Fill in thin covers alone. Behind a word or a scribble the face can be inferred; a filled block misleads a model."""

from collections.abc import Sequence

import cv2
import numpy as np

from faceproof.geometry.alignment import Template
from faceproof.recognition.completion import Completer
from faceproof.runtime.crop_networks import SPOTTERS
from faceproof.runtime.engines import Engine
from faceproof.storage.files import PathLike

SPOTTED = 0.65  # one cell with this chance makes the completer run
_LIKELY = 0.15


class GatedInpainter:
    """A spotter looks at every crop, so that the completer, which is far slower, sees few."""

    def __init__(self, spotter: PathLike, completer: Completer, engine: Engine) -> None:
        self._completer, self._spotter = completer, SPOTTERS.load(spotter, engine)
        self.name = f"{self._spotter.name} + {completer.name}"

    @property
    def settings(self) -> str:
        """All that its results depend on."""
        completer = self._completer.checksum + " in int8" * self._completer.in_int8
        return f"a spotter with SHA-256 {self._spotter.checksum} and a completer with {completer}"

    def crops(self, crops: Sequence[np.ndarray], template: Template) -> list[np.ndarray]:
        maps = (self._thin_covers(self._completer.view(crop, template)) for crop in crops)
        spotted = {at: wanted for at, wanted in enumerate(maps) if wanted is not None}
        filled = iter(self._completer.crops([crops[at] for at in spotted], template, list(spotted.values())))
        return [next(filled) if at in spotted else crop for at, crop in enumerate(crops)]

    def _thin_covers(self, view: np.ndarray) -> np.ndarray | None:
        size = (self._spotter.template.size,) * 2
        chances = self._spotter.run(cv2.resize(view, size, interpolation=cv2.INTER_AREA)[None])[0] / 255
        return cv2.resize(chances, view.shape[:2]) > _LIKELY if chances.max() > SPOTTED else None

"""Fill in only thin occlusions. The face behind a word can be inferred, whereas a block is left to a hardened model."""

from collections.abc import Sequence

import cv2
import numpy as np

from faceproof.geometry.alignment import Template
from faceproof.recognition.inpainting.completer import Completer
from faceproof.runtime.crop_networks import SPOTTERS
from faceproof.runtime.engines import Engine
from faceproof.storage.files import PathLike

GATE_PROBABILITY = 0.65  # The completer runs if the spotter gives any cell of a crop more than this.
_REGION_PROBABILITY = 0.15  # It may then fill the cells above this.


class GatedInpainter:
    """A small network, the spotter, looks at every crop, so that the far slower completer sees few of them."""

    is_gated = True

    def __init__(self, spotter: PathLike, completer: Completer, engine: Engine) -> None:
        self._spotter = SPOTTERS.load(spotter, engine)
        self._completer = completer
        self.name = f"{self._spotter.name} + {completer.name}"

    @property
    def description(self) -> str:
        return f"a spotter with SHA-256 {self._spotter.checksum} and a completer with {self._completer.settings_key}"

    settings_key = description

    def inpaint(self, crops: Sequence[np.ndarray], template: Template) -> list[np.ndarray]:
        masks = (self._thin_occlusions(self._completer.network_input(crop, template)) for crop in crops)
        regions = {index: mask for index, mask in enumerate(masks) if mask is not None}
        inpainted = self._completer.inpaint([crops[index] for index in regions], template, list(regions.values()))
        replacements = dict(zip(regions, inpainted, strict=True))
        return [replacements.get(index, crop) for index, crop in enumerate(crops)]

    def _thin_occlusions(self, crop: np.ndarray) -> np.ndarray | None:
        """Return a boolean mask of where they may be, or None if the spotter is not sure of any."""
        side = self._spotter.template.size
        small = cv2.resize(crop, (side, side), interpolation=cv2.INTER_AREA)
        probabilities = self._spotter.run(small[None])[0] / 255
        if probabilities.max() > GATE_PROBABILITY:
            return cv2.resize(probabilities, crop.shape[:2]) > _REGION_PROBABILITY
        return None

"""What a detector must offer. `FaceFinder` builds the search on top of it."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from faceproof.geometry.faces import Face


class Detector(Protocol):
    """A detector must be picklable and safe to share among threads. Its scores run from 0 to 1."""

    @property
    def min_score(self) -> float:
        """Detections below this score are left out, unless the user sets another limit."""

    @property
    def min_poor_score(self) -> float:
        """A face of very poor quality needs this score to be enrolled, or to match another such face."""

    @property
    def min_turned_score(self) -> float:
        """The score that a face needs in a turned image. It is higher, as three more searches err more often."""

    @property
    def sure_score(self) -> float | None:
        """A face below this score may be lying on its side, so turns are tried. With None, they never are."""

    def __call__(
        self, images: Sequence[np.ndarray], min_faces: Sequence[float], *, prominent_only: bool
    ) -> list[list[Face]]:
        """Return the faces of each RGB uint8 image (H, W, 3), doubtful ones included.

        `min_faces` gives the side of the smallest wanted face in each image, in pixels. `prominent_only` says that only
        the most prominent face is needed. A detector may ignore both, which only allow it to save work.
        """

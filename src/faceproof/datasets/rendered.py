"""The interface to a generated picture that can be rendered again in another pose, light or expression."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np

from faceproof.media.inputs import LazyImage


class RenderedImage(LazyImage):
    @abstractmethod
    def render_with(self, changes: Mapping[str, Any]) -> tuple[np.ndarray, np.ndarray]:
        """Render the scene again with some of its keys changed.

        Returns:
            The RGB picture, and five points (5, 2) that frame its face as the landmarks of a frontal face would.
        """

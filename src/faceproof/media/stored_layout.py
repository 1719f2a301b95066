"""How a photo's pixels are stored, which may differ from how it is shown."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class StoredLayout:
    """The size of the stored picture, and the EXIF orientation, from 1 to 8, that turns it upright."""

    width: int
    height: int
    orientation: int = 1
    xmp: bytes | None = None  # This is the XMP packet inside the file.

    @property
    def is_sideways(self) -> bool:
        return self.orientation >= 5

    @property
    def upright_size(self) -> tuple[int, int]:
        return (self.height, self.width) if self.is_sideways else (self.width, self.height)

    def to_upright(self, box: np.ndarray) -> np.ndarray:
        """Map a box (x1, y1, x2, y2) from fractions of the stored picture to pixels of the upright one."""
        corners = box.reshape(2, 2)
        corners = self._mirrored(corners[:, ::-1] if self.is_sideways else corners)
        return (np.sort(corners, axis=0) * self.upright_size).ravel()

    def to_stored(self, box: np.ndarray) -> np.ndarray:
        """Do the reverse."""
        corners = self._mirrored(box.reshape(2, 2) / self.upright_size)
        return np.sort(corners[:, ::-1] if self.is_sideways else corners, axis=0).ravel()

    def _mirrored(self, corners: np.ndarray) -> np.ndarray:
        is_mirrored = [self.orientation in (2, 3, 6, 7), self.orientation in (3, 4, 7, 8)]  # in x and in y
        return np.where(is_mirrored, 1 - corners, corners)

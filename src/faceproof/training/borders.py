"""Fill the black border that a crop has where it reaches beyond its photo."""

import cv2
import numpy as np


def without_border(pixels: np.ndarray) -> np.ndarray:
    """Give each pure black pixel that connects to the edge the nearest other colour. `pixels` is RGB uint8."""
    black = cv2.copyMakeBorder(
        cv2.inRange(pixels, np.zeros(3), np.zeros(3)), 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=255
    )
    regions = cv2.connectedComponents(black)[1]
    border = (regions[1:-1, 1:-1] == regions[0, 0]).astype(np.uint8)
    border = cv2.dilate(border, np.ones((3, 3), np.uint8))  # Interpolation has darkened the pixels beside it.
    if border.all() or not border.any():
        return pixels
    nearest = cv2.distanceTransformWithLabels(border, cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL)[1]
    return pixels.reshape(-1, 3).take(np.flatnonzero(border == 0).take(nearest.astype(int) - 1), axis=0)

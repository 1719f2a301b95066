"""Find what covers a face and fill it in, in a crop or at a photo's own resolution."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from faceproof.errors import MediaError
from faceproof.geometry.alignment import Template, alignment_matrix, source_box, warp
from faceproof.geometry.faces import Face
from faceproof.parallel.workers import chunked
from faceproof.runtime.completer_files import template_of
from faceproof.runtime.engines import Engine, Network
from faceproof.runtime.weights import file_sha256

_BATCH = 4
# A spot is filled only if the network is sure of some of it, and of enough in the whole face.
_LIKELY, _SURE = 0.35, 0.9
_LEAST_IN_SPOT, _LEAST_IN_FACE = 2e-4, 2e-3  # shares of the crop
_FULLY_FILLED = 0.55
_PLAINLY_A_COVER = (0, 255, 0)
# In a photo there is room for the brow and the cheeks, which dlib's template cuts off.
_WIDER, _LOWER = 0.82, 0.08


@dataclass(frozen=True, eq=False)
class Completion:
    """`mask` says from 0 to 255 how far each pixel of `image` is invented. Where it is 0, the pixel is the input's."""

    image: np.ndarray
    mask: np.ndarray
    faces: list[Face]


class Completer:
    def __init__(self, path: Path, engine: Engine) -> None:
        self.checksum, self._template = file_sha256(path), template_of(path)
        self._network = Network("The completion network", partial(Path, path), engine)

    def crops(self, crops: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Aligned crops of any template and size."""
        return [one.image for some in chunked(crops, _BATCH) for one in self._filled(some, [*map(self._whole, some)])]

    def photo(self, image: np.ndarray, faces: list[Face] | None, mask: np.ndarray | None = None) -> Completion:
        """Without `faces`, the image is a crop. A `mask` of bools replaces the network's."""
        if mask is not None and mask.shape != image.shape[:2]:
            sizes = ["×".join(map(str, one.shape[1::-1])) for one in (mask, image)]
            raise MediaError(f"The mask is {sizes[0]}, and the upright photo {sizes[1]}.")
        matrices = [alignment_matrix(face.landmarks, self._in_photos) for face in faces or ()]
        done = Completion(image, np.zeros(image.shape[:2], np.uint8), faces or [])
        for matrix in [self._whole(image)] if faces is None else matrices:
            (own,) = self._filled([done.image], [matrix], None if mask is None else mask & (done.mask < 255))
            done = replace(done, image=own.image, mask=np.maximum(done.mask, own.mask))
        return done

    @property
    def _in_photos(self) -> Template:
        template = self._template
        if template.landmarks[0, 1] > template.size / 3:
            return template
        points = (template.landmarks - template.size / 2) * _WIDER + template.size * np.array([0.5, 0.5 + _LOWER])
        return replace(template, points=tuple(map(tuple, points.tolist())))

    def _whole(self, crop: np.ndarray) -> np.ndarray:
        scale = self._template.size / max(crop.shape[:2])
        return np.c_[np.eye(2) * scale, (self._template.size - 1 - scale * (np.array(crop.shape[1::-1]) - 1)) / 2]

    def _filled(
        self, images: Sequence[np.ndarray], matrices: Sequence[np.ndarray], given: np.ndarray | None = None
    ) -> list[Completion]:
        size = self._template.size
        crops = np.stack([warp(image, matrix, size) for image, matrix in zip(images, matrices, strict=True)])
        if given is not None:
            crops[0, warp(given * np.uint8(255), matrices[0], size) > 0] = _PLAINLY_A_COVER
        results = []
        for image, matrix, output in zip(images, matrices, self._network(crops), strict=True):
            shares = np.ones((size, size), np.float32) if given is not None else _shares(output[..., 3] / 255)
            result = Completion(image, np.zeros(image.shape[:2], np.uint8), [])
            results.append(_pasted(result, output[..., :3], shares, matrix, given) if shares.any() else result)
        return results


def _shares(chances: np.ndarray) -> np.ndarray:
    """How far each pixel is to be replaced."""
    count, spots = cv2.connectedComponents((chances > _LIKELY).astype(np.uint8))
    sure = np.bincount(spots[chances > _SURE], minlength=count) / chances.size
    kept = (sure >= _LEAST_IN_SPOT) & (sure.sum() >= _LEAST_IN_FACE)
    return (kept[spots] * ((chances - _LIKELY) / (_FULLY_FILLED - _LIKELY)).clip(0, 1)).astype(np.float32)


def _pasted(
    into: Completion, filling: np.ndarray, shares: np.ndarray, matrix: np.ndarray, given: np.ndarray | None
) -> Completion:
    low, high = source_box(into.image.shape, matrix, len(shares), margin=2)
    box, (width, height), back = (
        np.s_[low[1] : high[1], low[0] : high[0]],
        high - low,
        cv2.invertAffineTransform(matrix),
    )
    back[:, 2] = back[:, 2] - low
    # Beyond the crop the filling must go on, or its edge would turn dark where the mask fades.
    edged = cv2.copyMakeBorder(filling.round().clip(0, 255).astype(np.uint8), *[4] * 4, cv2.BORDER_REPLICATE)
    filled = warp(edged, np.c_[back[:, :2], back @ [-4, -4, 1]], max(width, height))[:height, :width]
    mask = warp((shares * 255).round().astype(np.uint8), back, max(width, height))[:height, :width]
    into.mask[box] = mask if given is None else mask * given[box]
    image, weights = into.image.copy(), into.mask[box] / np.float32(255)
    image[box] = cv2.blendLinear(np.ascontiguousarray(filled), image[box], weights, 1 - weights)
    return replace(into, image=image)

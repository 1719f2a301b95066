"""Find what covers a face and fill it in, in a crop or at a photo's own resolution."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from faceproof.errors import MediaError
from faceproof.geometry.alignment import Template, alignment_matrix, centring, source_box, warp
from faceproof.geometry.faces import Face
from faceproof.parallel.workers import chunked
from faceproof.runtime.crop_networks import COMPLETERS
from faceproof.runtime.engines import Engine
from faceproof.storage.files import PathLike

_BATCH = 4
# A spot is filled only if the network is sure of some of it, and of enough in the whole face.
_LIKELY, _SURE = 0.25, 0.97
_LEAST_IN_SPOT, _LEAST_IN_FACE = 2e-4, 1e-3  # shares of the crop
_FULLY_FILLED = 0.7
_OVAL = (1.0, 1.35)  # a face's half width and half height, in distances of the eyes
_PLAINLY_A_COVER = np.array([0, 255, 0], np.uint8)
_MARGIN = 4
# In a photo there is room for the brow and the cheeks, which dlib's template cuts off.
_WIDER, _LOWER = 0.82, 0.08


NOTICE = "The filled pixels were invented by a neural network. They are no evidence of what was hidden."


def inpainting_notice(inpainter: str) -> str:
    return f"Occlusions of a face are filled with invented pixels by {inpainter}, which may decide a match."


@dataclass(frozen=True, eq=False)
class Completion:
    """`mask` says from 0 to 255 how far each pixel of `image` is invented. Where it is 0, the pixel is the input's."""

    image: np.ndarray
    mask: np.ndarray
    faces: list[Face]


class Completer:
    def __init__(self, source: PathLike, engine: Engine) -> None:
        loaded = COMPLETERS.load(source, engine)
        self.name, self.checksum = loaded.name, loaded.checksum
        self._template, self._network = loaded.template, loaded.run

    @property
    def in_int8(self) -> bool:
        return self._network.in_int8

    def crops(
        self, crops: Sequence[np.ndarray], template: Template, wanted: Sequence[np.ndarray] | None = None
    ) -> list[np.ndarray]:
        """Aligned crops of any size. With bools over each one's `view`, only covers that lie mostly there go."""
        done = [_untouched(crop, []) for crop in crops]
        for some in chunked(range(len(done)), _BATCH):
            matrices = [self._from_crop(crops[at], template) for at in some]
            seen = np.stack([self._seen(crops[at], matrix) for at, matrix in zip(some, matrices, strict=True)])
            for at, matrix, crop, output in zip(some, matrices, seen, self._network(seen), strict=True):
                _fill_found(done[at], matrix, crop, output, None if wanted is None else wanted[at])
        return [one.image for one in done]

    def view(self, crop: np.ndarray, template: Template) -> np.ndarray:
        """What the network sees of an aligned crop."""
        return self._seen(crop, self._from_crop(crop, template))

    def photo(self, image: np.ndarray, faces: list[Face] | Template, mask: np.ndarray | None = None) -> Completion:
        """With a template for `faces`, the image is a crop. A `mask` of bools replaces the network's."""
        if mask is not None and mask.shape != image.shape[:2]:
            sizes = ["×".join(map(str, one.shape[1::-1])) for one in (mask, image)]
            raise MediaError(f"The mask is {sizes[0]}, and the upright photo {sizes[1]}.")
        if isinstance(faces, Template):
            matrices = [self._from_crop(image, faces)]
            faces = []
        else:
            matrices = [alignment_matrix(face.landmarks, self._in_photos) for face in faces]
        done = _untouched(image, faces)
        levels = None if mask is None else mask * np.uint8(255)
        for number, matrix in enumerate(matrices):
            crop = self._seen(done.image, matrix)
            if levels is None:
                output = self._network(crop[None])[0]
                # In a photo, signs, flags and clothes beside a face look like covers too.
                if not faces or _is_covered(output, _oval(self._in_photos)):
                    _fill_found(done, matrix, crop, output)
            elif (marked := warp(levels, matrix, len(crop)) > 0).any():
                box = _box(image, matrix, len(crop))
                own = _of_face(levels[box], box, faces, number)
                _paste(done, self._painted_over(crop, marked), np.ones_like(marked), matrix, own)
        return done

    @property
    def _in_photos(self) -> Template:
        template = self._template
        if template.landmarks[0, 1] > template.size / 3:
            return template
        points = (template.landmarks - template.size / 2) * _WIDER + template.size * np.array([0.5, 0.5 + _LOWER])
        return replace(template, points=tuple(map(tuple, points.tolist())))

    def _from_crop(self, crop: np.ndarray, template: Template) -> np.ndarray:
        (height, width), size = crop.shape[:2], self._template.size
        if np.allclose(template.resized(size).landmarks, self._template.landmarks):
            return centring(crop, size)
        return alignment_matrix(
            template.resized(width).landmarks + np.array([0, (height - width) / 2]), self._in_photos
        )

    def _seen(self, image: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        return warp(image, matrix, self._template.size, border=self._template.border)

    def _painted_over(self, crop: np.ndarray, marked: np.ndarray) -> np.ndarray:
        """The network takes no mask, so it is shown a cover of that shape. What it misses of that is interpolated."""
        painted = np.where(marked[..., None], _PLAINLY_A_COVER, crop)
        output = self._network(painted[None])[0]
        missed = marked & (output[..., 3] < 255 * _FULLY_FILLED)
        return cv2.inpaint(_blended(painted, output[..., :3], marked), missed.astype(np.uint8), 3, cv2.INPAINT_TELEA)


def _untouched(image: np.ndarray, faces: list[Face]) -> Completion:
    return Completion(image.copy(), np.zeros(image.shape[:2], np.uint8), faces)


def _oval(template: Template) -> np.ndarray:
    points, (y, x) = template.landmarks, np.ogrid[: template.size, : template.size]
    (left, top), (across, down) = points.mean(axis=0), np.multiply(_OVAL, points[1, 0] - points[0, 0])
    return np.hypot((x - left) / across, (y - top) / down) < 1


def _is_covered(output: np.ndarray, within: np.ndarray | bool = True) -> bool:
    return bool(np.mean((output[..., 3] > 255 * _SURE) & within) >= _LEAST_IN_FACE)


def _fill_found(
    into: Completion, matrix: np.ndarray, crop: np.ndarray, output: np.ndarray, wanted: np.ndarray | None = None
) -> None:
    if not _is_covered(output):
        return
    chances = output[..., 3] / 255
    count, spots = cv2.connectedComponents((chances > _LIKELY).astype(np.uint8))
    kept = (np.bincount(spots[chances > _SURE], minlength=count) >= _LEAST_IN_SPOT * chances.size)[spots]
    if wanted is not None:
        kept &= (2 * np.bincount(spots[wanted], minlength=count) > np.bincount(spots.ravel()))[spots]
    shares = kept * ((chances - _LIKELY) / (_FULLY_FILLED - _LIKELY)).clip(0, 1)
    _paste(into, _blended(crop, output[..., :3], shares), kept, matrix)


def _blended(crop: np.ndarray, filling: np.ndarray, shares: np.ndarray) -> np.ndarray:
    return (crop + shares[..., None] * (filling - crop)).round().clip(0, 255).astype(np.uint8)


def _paste(
    into: Completion, crop: np.ndarray, changed: np.ndarray, matrix: np.ndarray, only: np.ndarray | None = None
) -> None:
    """In place, and at the picture's own resolution. `only` limits it to some pixels of the crop's box."""
    box, back = _box(into.image, matrix, len(crop)), cv2.invertAffineTransform(matrix)
    height, width = into.mask[box].shape
    back[:, 2] = back[:, 2] - (box[1].start, box[0].start)
    # Beyond the crop the filling must go on, or its edge would turn dark where the mask fades.
    edged = np.pad(crop, [(_MARGIN, _MARGIN)] * 2 + [(0, 0)], "edge")
    filled = warp(edged, np.c_[back[:, :2], back @ [-_MARGIN, -_MARGIN, 1]], max(width, height))[:height, :width]
    mask = warp(changed * np.uint8(255), back, max(width, height))[:height, :width]
    mask = cv2.add(mask, mask)  # in a larger photo a cover's sharp edge may lie anywhere in the crop's last pixel
    mask = mask if only is None else mask * only
    weights = mask / np.float32(255)
    into.image[box] = cv2.blendLinear(np.ascontiguousarray(filled), into.image[box], weights, 1 - weights)
    into.mask[box] = np.maximum(into.mask[box], mask)


def _box(image: np.ndarray, matrix: np.ndarray, size: int) -> tuple[slice, slice]:
    low, high = source_box(image.shape, matrix, size, margin=2)
    return np.s_[low[1] : high[1], low[0] : high[0]]


def _of_face(marks: np.ndarray, box: tuple[slice, slice], faces: list[Face], number: int) -> np.ndarray:
    """The marks in a face's box that lie in no other face, unless they lie in this one too."""
    own = marks > 0
    for is_this, face in sorted(((at == number, face) for at, face in enumerate(faces)), key=lambda one: one[0]):
        left, top, right, bottom = (face.box - (box[1].start, box[0].start) * 2).clip(0).astype(int)
        own[top:bottom, left:right] = is_this and marks[top:bottom, left:right] > 0
    return own

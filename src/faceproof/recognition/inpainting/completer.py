"""Find what occludes a face and fill it in, in an aligned crop or at a photo's own resolution."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from faceproof.errors import MediaError
from faceproof.geometry.alignment import Template, alignment_matrix, centring_matrix, source_box, warp
from faceproof.geometry.faces import Face
from faceproof.parallel.workers import chunked
from faceproof.runtime.catalog import COMPLETER
from faceproof.runtime.crop_networks import COMPLETERS
from faceproof.runtime.engines import Engine
from faceproof.storage.files import PathLike

_BATCH_SIZE = 4
# The network gives each pixel a probability of being occluded. Filling fades in from _LIKELY to _FULLY_FILLED.
_LIKELY, _FULLY_FILLED, _SURE = 0.25, 0.7, 0.97
# A connected region is filled only if these shares of the crop are _SURE, within the region and in the whole face.
_MIN_SURE_IN_REGION, _MIN_SURE_IN_FACE = 2e-4, 1e-3
_FACE_RADII = (1.0, 1.35)  # These are a face's half width and half height, in distances between the eyes.
_MARKER_COLOUR = np.array([0, 255, 0], np.uint8)  # No face is pure green, so the network takes it for an occlusion.
# The grid fades in between these distances from an occlusion's edge, and this blur removes it. All are in pixels.
_GRID_DEPTHS, _GRID_BLUR = (4, 8), 3
# A photo has room for the brow and the cheeks, which dlib's template cuts off, so the face is shrunk and lowered.
_PHOTO_SCALE, _PHOTO_SHIFT = 0.82, 0.08


@dataclass(frozen=True, eq=False)
class Completion:
    """A photo in which the occlusions of faces were filled with invented pixels.

    Attributes:
        image: The completed photo, an RGB uint8 array (H, W, 3) at the input's resolution.
        mask: A uint8 array (H, W) that says from 0 to 255 how far each pixel is invented. At 0, it is the input's.
        faces: The faces that were found, occluded or not. The list is empty if the input was a crop already.
    """

    image: np.ndarray
    mask: np.ndarray
    faces: list[Face]


class Completer:
    """The plain inpainter. Its network finds and fills every kind of occlusion, and runs on every face."""

    is_gated = False

    def __init__(self, source: PathLike, engine: Engine) -> None:
        network = COMPLETERS.load(source, engine)
        self.name = network.name
        self._checksum, self._template, self._network = network.checksum, network.template, network.run
        self.description = f"a completer with SHA-256 {network.checksum}"

    @property
    def settings_key(self) -> str:
        return f"{self._checksum} in int8" if self._network.in_int8 else self._checksum

    def inpaint(
        self, crops: Sequence[np.ndarray], template: Template, regions: Sequence[np.ndarray] | None = None
    ) -> list[np.ndarray]:
        """Return RGB uint8 crops of any size, which follow `template`, with their occlusions filled in.

        `regions` holds a boolean mask over each crop's `network_input`. Only occlusions that lie mostly inside it are
        filled.
        """
        completions = [_unchanged(crop, []) for crop in crops]
        for batch in chunked(range(len(crops)), _BATCH_SIZE):
            inputs = np.stack([self.network_input(crops[index], template) for index in batch])
            for index, network_input, output in zip(batch, inputs, self._network(inputs), strict=True):
                matrix = self._matrix_from_crop(crops[index], template)
                region = None if regions is None else regions[index]
                _fill_occlusions(completions[index], matrix, network_input, output, region)
        return [completion.image for completion in completions]

    def network_input(self, crop: np.ndarray, template: Template) -> np.ndarray:
        """Return an aligned crop in the network's own template and size."""
        return self._warp(crop, self._matrix_from_crop(crop, template))

    def complete(self, image: np.ndarray, faces: list[Face] | Template, mask: np.ndarray | None = None) -> Completion:
        """Complete these faces of an RGB uint8 image (H, W, 3). If `faces` is a template, the image is a crop in it.

        A boolean `mask` (H, W) says what to fill, in place of the occlusions that the network would find.
        """
        if mask is not None and mask.shape != image.shape[:2]:
            mask_size, photo_size = ("×".join(map(str, array.shape[1::-1])) for array in (mask, image))
            raise MediaError(f"The mask is {mask_size}, and the upright photo {photo_size}. Make them the same size.")
        if isinstance(faces, Template):
            matrices = [self._matrix_from_crop(image, faces)]
            faces = []
        else:
            matrices = [alignment_matrix(face.landmarks, self._photo_template) for face in faces]
        completion = _unchanged(image, faces)
        mask_levels = None if mask is None else mask * np.uint8(255)
        for number, matrix in enumerate(matrices):
            crop = self._warp(completion.image, matrix)
            if mask_levels is None:
                output = self._output_to_show(crop)
                # In a photo, the signs, flags and clothes beside a face look like occlusions too.
                if not faces or _is_occluded(output, _face_oval(self._photo_template)):
                    _fill_occlusions(completion, matrix, crop, output)
            elif (marked := warp(mask_levels, matrix, len(crop)) > 0).any():
                box = _crop_box(image, matrix, len(crop))
                allowed = _marks_of_face(mask_levels[box] > 0, box, faces, number)
                _paste(completion, self._fill_marked(crop, marked), np.ones_like(marked), matrix, allowed)
        return completion

    @property
    def _photo_template(self) -> Template:
        template, size = self._template, self._template.size
        if template.landmarks[0, 1] > size / 3:  # The eyes lie low enough for the brow to show.
            return template
        points = (template.landmarks - size / 2) * _PHOTO_SCALE + size * np.array([0.5, 0.5 + _PHOTO_SHIFT])
        return replace(template, points=tuple(map(tuple, points.tolist())))

    def _matrix_from_crop(self, crop: np.ndarray, template: Template) -> np.ndarray:
        height, width = crop.shape[:2]
        if np.allclose(template.resized(self._template.size).landmarks, self._template.landmarks):
            return centring_matrix(crop, self._template.size)
        landmarks = template.resized(width).landmarks + np.array([0, (height - width) / 2])
        return alignment_matrix(landmarks, self._photo_template)

    def _warp(self, image: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        """A black border would bleed into the filling of an occlusion that touches the image's edge."""
        return warp(image, matrix, self._template.size, border=None)

    def _output_to_show(self, crop: np.ndarray) -> np.ndarray:
        """Deep within a block, the shipped network draws a grid, which helps recognisers and would disturb people."""
        output = self._network(crop[None])[0]
        if self.name != COMPLETER:
            return output
        depth = cv2.distanceTransform((output[..., 3] > 255 * _FULLY_FILLED).astype(np.uint8), cv2.DIST_L2, 5)
        weights = np.interp(depth, _GRID_DEPTHS, (0, 1))[..., None]
        filling = output[..., :3]
        smooth = cv2.GaussianBlur(filling, (0, 0), _GRID_BLUR)
        return np.dstack([filling + weights * (smooth - filling), output[..., 3]])

    def _fill_marked(self, crop: np.ndarray, marked: np.ndarray) -> np.ndarray:
        """The network takes no mask, so it is shown an occlusion of that shape. What it misses is interpolated."""
        painted = np.where(marked[..., None], _MARKER_COLOUR, crop)
        output = self._output_to_show(painted)
        missed = marked & (output[..., 3] < 255 * _FULLY_FILLED)
        return cv2.inpaint(_blend(painted, output[..., :3], marked), missed.astype(np.uint8), 3, cv2.INPAINT_TELEA)


def _unchanged(image: np.ndarray, faces: list[Face]) -> Completion:
    return Completion(image.copy(), np.zeros(image.shape[:2], np.uint8), faces)


def _face_oval(template: Template) -> np.ndarray:
    landmarks = template.landmarks
    centre_x, centre_y = landmarks.mean(axis=0)
    radius_x, radius_y = np.multiply(_FACE_RADII, landmarks[1, 0] - landmarks[0, 0])
    y, x = np.ogrid[: template.size, : template.size]
    return np.hypot((x - centre_x) / radius_x, (y - centre_y) / radius_y) < 1


def _is_occluded(output: np.ndarray, within: np.ndarray | bool = True) -> bool:
    return bool(np.mean((output[..., 3] > 255 * _SURE) & within) >= _MIN_SURE_IN_FACE)


def _fill_occlusions(
    completion: Completion, matrix: np.ndarray, crop: np.ndarray, output: np.ndarray, region: np.ndarray | None = None
) -> None:
    """Paste the network's `output` for `crop`, which is RGB and a mask, wherever it is sure enough of an occlusion."""
    if not _is_occluded(output):
        return
    probabilities = output[..., 3] / 255
    count, labels = cv2.connectedComponents((probabilities > _LIKELY).astype(np.uint8))
    is_kept = np.bincount(labels[probabilities > _SURE], minlength=count) >= _MIN_SURE_IN_REGION * probabilities.size
    if region is not None:
        is_kept &= 2 * np.bincount(labels[region], minlength=count) > np.bincount(labels.ravel())
    to_fill = is_kept[labels]
    weights = to_fill * ((probabilities - _LIKELY) / (_FULLY_FILLED - _LIKELY)).clip(0, 1)
    _paste(completion, _blend(crop, output[..., :3], weights), to_fill, matrix)


def _blend(crop: np.ndarray, filling: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return (crop + weights[..., None] * (filling - crop)).round().clip(0, 255).astype(np.uint8)


def _paste(
    completion: Completion, crop: np.ndarray, changed: np.ndarray, matrix: np.ndarray, allowed: np.ndarray | None = None
) -> None:
    """Warp the `changed` pixels of a crop back into the completion. `allowed` is a mask over the crop's box there."""
    box = _crop_box(completion.image, matrix, len(crop))
    height, width = completion.mask[box].shape
    to_box = cv2.invertAffineTransform(matrix)
    to_box[:, 2] = to_box[:, 2] - (box[1].start, box[0].start)
    # The filling must go on beyond the crop, or its edge would turn dark where the mask fades.
    filled = warp(crop, to_box, max(width, height), border=None)[:height, :width]
    mask = warp(changed * np.uint8(255), to_box, max(width, height))[:height, :width]
    # In a larger photo, an occlusion's sharp edge may lie anywhere in the crop's last pixel, so the mask is doubled.
    mask = cv2.add(mask, mask)
    if allowed is not None:
        mask = mask * allowed
    weights = mask / np.float32(255)
    completion.image[box] = cv2.blendLinear(np.ascontiguousarray(filled), completion.image[box], weights, 1 - weights)
    completion.mask[box] = np.maximum(completion.mask[box], mask)


def _crop_box(image: np.ndarray, matrix: np.ndarray, size: int) -> tuple[slice, slice]:
    """Return the rows and columns of the image that a crop reads."""
    low, high = source_box(image.shape, matrix, size, margin=2)
    return np.s_[low[1] : high[1], low[0] : high[0]]


def _marks_of_face(marks: np.ndarray, box: tuple[slice, slice], faces: list[Face], number: int) -> np.ndarray:
    """Of the marked pixels in `box`, return those that lie in the face with this number, or in no other face."""
    in_this_face, in_any_face = np.zeros_like(marks), np.zeros_like(marks)
    origin = (box[1].start, box[0].start) * 2
    for index, face in enumerate(faces):
        left, top, right, bottom = (face.box - origin).clip(0).astype(int)
        in_any_face[top:bottom, left:right] = True
        if index == number:
            in_this_face[top:bottom, left:right] = True
    return marks & (in_this_face | ~in_any_face)

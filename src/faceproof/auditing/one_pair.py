"""Audit a single pair of photos: how far one can be degraded, and which parts of the face the match rests on."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from faceproof.degrade.conditions import KINDS, Degradation
from faceproof.degrade.occlusions import GRID
from faceproof.errors import NoFaceError, UsageError
from faceproof.geometry.alignment import TEMPLATES, align
from faceproof.geometry.faces import Face
from faceproof.media.images import read_image
from faceproof.media.inputs import Source, describe
from faceproof.recognition.backend import Backend
from faceproof.recognition.decisions import DEFAULT_FMR
from faceproof.recognition.face_templates import FaceTemplate
from faceproof.recognition.jobs import no_face
from faceproof.recognition.recognizer import Recognizer, backend_of

# These conditions can be applied to a photo, and are written as KIND or KIND/REGION.
STRESS_CONDITIONS = [
    "/".join(filter(None, [name, region]))
    for name, kind in KINDS.items()
    if kind.levels and not kind.needs_crop
    for region in kind.regions
]

_STEPS = 14
_BEYOND_AUDIT = 2  # The levels go this many times past an audit's hardest, so that good models break too.
_SURROUNDINGS = 1.0  # The photo is cut to this many box lengths around the face's centre,
_MAX_SIDE = 448  # and is reduced to at most this many pixels.
_SQUARE_SIDE = 0.25
_MAP_PICTURE = TEMPLATES["custom"].resized(280)


@dataclass(frozen=True, eq=False)
class StressStep:
    """The verdict on a pair at one level of a condition.

    Attributes:
        level: The condition's strength in its own unit, or None for the unaltered photo.
        words: The same as a phrase, such as "motion blur of 13 px".
        image: The face's surroundings in the degraded photo, as RGB uint8 (H, W, 3).
        similarity: The cosine similarity. It is None if the face was no longer found.
        threshold: The similarity that this pair needs, or None with the face.
        match: Whether it has that.
    """

    level: float | None
    words: str
    image: np.ndarray
    similarity: float | None
    threshold: float | None
    match: bool


@dataclass(frozen=True, eq=False)
class Stressed:
    """The result of `stress`.

    Attributes:
        unit: What the levels measure.
        steps: The unaltered pair, and then ever harder levels.
    """

    unit: str
    steps: list[StressStep]

    @property
    def breaking_step(self) -> int | None:
        """The index of the first step that is no match, or None if all match."""
        return next((index for index, step in enumerate(self.steps) if not step.match), None)


@dataclass(frozen=True, eq=False)
class MatchMap:
    """The result of `match_map`.

    Attributes:
        image: The second photo's aligned face, as a square RGB uint8 array.
        losses: For each cell of a 7 by 7 grid over it, by rows, the similarity that is lost if it is hidden.
    """

    image: np.ndarray
    losses: np.ndarray


def stress(
    recognizer: Recognizer,
    a: Source,
    b: Source,
    condition: str,
    *,
    fmr: float = DEFAULT_FMR,
    threshold: float | None = None,
) -> Stressed:
    """Degrade the second photo of a pair step by step, and decide at each step as `verify` would.

    Args:
        recognizer: Its model must take aligned crops.
        a: The photo that stays as it is.
        b: The photo that is degraded. Its face is searched for again at each step.
        condition: A kind, such as "motion_blur", with its region if it has any, such as "rectangle/eyes".
        fmr: The false match rate.
        threshold: A cosine similarity, which replaces `fmr`.

    Returns:
        The verdict and the picture at each step.

    Raises:
        NoFaceError: A photo shows no face.
        UsageError: There is no such condition for photos.

    Example:
        >>> stressed = faceproof.stress(faceproof.Recognizer(), "ada1.jpg", "ada2.jpg", "underexposure")
        >>> stressed.steps[stressed.breaking_step].words
        'underexposure by 6 stops'
    """
    if condition not in STRESS_CONDITIONS:
        raise UsageError(f'There is no condition "{condition:.60}". Choose from {", ".join(STRESS_CONDITIONS)}.')
    backend = backend_of(recognizer)
    point = backend.operating_point(fmr, threshold)
    reference, probe, image, face = _read_pair(backend, a, b)
    kind, _, region = condition.partition("/")

    def step(level: float | None, words: str, shown: np.ndarray, found: FaceTemplate | None) -> StressStep:
        if found is None:
            return StressStep(level, words, shown, None, None, False)
        similarity = float(np.clip(reference.embedding @ found.embedding, -1, 1))
        needed = point.thresholds(reference.mean[None], found.mean[None]).item()
        return StressStep(level, words, shown, similarity, needed, similarity >= needed)

    degradations = [Degradation(kind, level, region) for level in _levels(kind)]
    images = [degradation(image, face.landmarks) for degradation in degradations]
    steps = [step(None, "the unaltered photo", image, probe)]
    for degradation, shown, found in zip(degradations, images, backend.pipeline.embed_images(images), strict=True):
        steps.append(step(degradation.level, str(degradation), shown, found[0] if found else None))
    return Stressed(KINDS[kind].level, steps)


def match_map(recognizer: Recognizer, a: Source, b: Source) -> MatchMap:
    """Hide each part of the second photo's face in turn, and measure what the pair's similarity loses.

    Args:
        recognizer: Its model must take aligned crops.
        a: The photo that stays as it is.
        b: The photo on whose face a grey square is moved. The landmarks stay as they were found without it.

    Returns:
        The face, and the loss in each cell.

    Raises:
        NoFaceError: A photo shows no face.
    """
    backend = backend_of(recognizer)
    reference, _, image, face = _read_pair(backend, a, b)
    squares = (Degradation("square", _SQUARE_SIDE, cell) for cell in KINDS["square"].regions)
    images = [image, *(square(image, face.landmarks) for square in squares)]
    found = backend.pipeline.embed_images(images, with_quality=False, known_faces=[face] * len(images))
    whole, *hidden = (float(templates[0].embedding @ reference.embedding) for templates in found)
    return MatchMap(align(image, face.landmarks, _MAP_PICTURE), whole - np.reshape(hidden, (GRID, GRID)))


def _read_pair(backend: Backend, a: Source, b: Source) -> tuple[FaceTemplate, FaceTemplate, np.ndarray, Face]:
    """Return both templates, and the surroundings of the second face with its place in them."""
    pipeline = backend.require_crops("degrading a face")
    if pipeline.aligner.aligned:
        raise UsageError("A face is degraded within its photo. Leave out --aligned.")
    templates = []
    for source in (a, b):
        image = read_image(source)
        (found,) = pipeline.embed_images([image], "counted")
        if not found:
            raise no_face(source).error
        templates.append(found[0])
    if all(map(backend.may_be_no_face, templates)):
        raise NoFaceError(f"What was found in {describe(a)} and in {describe(b)} may be no faces.")
    assert templates[1].face
    return templates[0], templates[1], *_surroundings(image, templates[1].face)


def _surroundings(image: np.ndarray, face: Face) -> tuple[np.ndarray, Face]:
    centre, reach = (face.box[:2] + face.box[2:]) / 2, _SURROUNDINGS * max(face.box[2:] - face.box[:2])
    left, top = corner = np.maximum(centre - reach, 0).astype(int)
    right, bottom = (centre + reach).astype(int)
    part = np.ascontiguousarray(image[top:bottom, left:right])
    scale = min(1, _MAX_SIDE / max(part.shape[:2]))
    part = cv2.resize(part, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return part, replace(face, box=(face.box - np.tile(corner, 2)) * scale, landmarks=(face.landmarks - corner) * scale)


def _levels(name: str) -> list[float]:
    """Return round levels, from a very mild one to one beyond an audit's."""
    kind = KINDS[name]
    mildest, hardest, (lowest, highest) = kind.levels[0], kind.levels[-1], kind.limits
    if mildest < hardest:
        levels = np.linspace(0, min(highest, _BEYOND_AUDIT * hardest), _STEPS + 1)[1:]
    else:
        levels = np.geomspace(min(highest, 2.5 * mildest), max(lowest, hardest / _BEYOND_AUDIT), _STEPS)
    digits = 0 if levels.max() >= 20 else 1 if levels.max() >= 2 else 2
    return list(dict.fromkeys(levels.round(digits).tolist()))

"""The registry of all kinds of degradation, and `Degradation`, which is one kind at one level."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from faceproof.degrade import accessories, camera_faults, captions, occlusions, random_occluders
from faceproof.degrade.face_frame import CENTRES, FaceFrame
from faceproof.errors import UsageError

# It takes the image, the face's frame, the level, the region and a random generator, and returns a degraded copy.
DegradeFunction = Callable[[np.ndarray, FaceFrame, float, str, np.random.Generator], np.ndarray]


@dataclass(frozen=True)
class Kind:
    """A kind of condition, with all that audits, reports and training need to know about it.

    Attributes:
        apply: The function that degrades an image. It is None for conditions that are produced elsewhere, such as a
            rendered pose.
        level: What the level measures, as the label of an axis.
        phrase: A template with `{level}` and `{region}` that describes the condition within a sentence.
        limits: The lowest and the highest valid level.
        levels: The levels of the default audit, mildest first; three are usual, and at least two are needed. A kind
            without any is audited only when it is named. Training draws from their range.
        regions: The regions of the default audit. A kind that has no regions lists the empty string.
        needs_crop: Whether it applies to the aligned crop and not to the photo.
        other_regions: Further regions, which are used only when they are named.
        span: The range of levels to train on, for a kind without `levels`.
    """

    apply: DegradeFunction | None
    level: str
    phrase: str
    limits: tuple[float, float]
    levels: tuple[float, ...] = ()
    regions: tuple[str, ...] = ("",)
    needs_crop: bool = False
    other_regions: tuple[str, ...] = ()
    span: tuple[float, float] | None = None

    @property
    def all_regions(self) -> tuple[str, ...]:
        return self.regions + self.other_regions

    def check(self, name: str, level: float, region: str) -> None:
        """Raise a `UsageError` unless this kind, called `name`, has the level and the region."""
        low, high = self.limits
        if not low <= level <= high:
            raise UsageError(f"The level of {name} ({self.level}) is from {low} to {high}, not {level:g}.")
        if region not in self.all_regions:
            choice = f"one of the regions {', '.join(self.all_regions)}" if self.regions[0] else "no region"
            raise UsageError(f'{name} takes {choice}, not "{region}".')

    def words(self, level: float, region: str) -> str:
        """Describe the condition for use within a sentence, such as "motion blur of 13 px"."""
        return self.phrase.format(level=level, region=region.replace("_", " ")).replace(" 1 stops", " 1 stop")


_REGIONS = occlusions.OCCLUSION_REGIONS
_CELLS = tuple(f"r{row}c{column}" for row in range(occlusions.GRID) for column in range(occlusions.GRID))

# fmt: off
KINDS = {
    "rectangle": Kind(occlusions.rectangle, "share of the crop's area",
                      "a rectangle of {level:.0%} of the crop ({region})",
                      limits=(0, 1), levels=(0.05, 0.1, 0.15), regions=_REGIONS, other_regions=(occlusions.ANYWHERE,)),
    "word": Kind(occlusions.word, "share of the crop's height", "a word {level:.0%} as high as the crop ({region})",
                 limits=(0, 1), levels=(0.1, 0.3, 0.5), regions=_REGIONS, other_regions=(occlusions.ANYWHERE,)),
    "patch": Kind(occlusions.patch, "PartialLFW's size of what stays visible",
                  "only a patch of size {level:g} visible ({region})",
                  limits=(0, 1), levels=(0.4, 0.3, 0.2), regions=tuple(CENTRES)),
    "mask": Kind(accessories.medical_mask, "height, from mouth (0) to eyes (1)",
                 "a medical mask reaching {level:.0%} of the way from mouth to eyes",
                 limits=(0, 1), levels=(0.25, 0.55, 0.8)),
    "sunglasses": Kind(accessories.sunglasses, "opacity", "sunglasses that are {level:.0%} opaque",
                       limits=(0, 1), levels=(0.5, 0.8, 1)),
    "sticker": Kind(accessories.sticker, "share of the crop's area", "a sticker of {level:.0%} of the crop",
                    limits=(0, 0.5), levels=(0.02, 0.05, 0.1)),
    "motion_blur": Kind(camera_faults.motion_blur, "length, in pixels of a 112 px crop", "motion blur of {level:g} px",
                        limits=(0, 56), levels=(7, 13, 19)),
    "defocus": Kind(camera_faults.defocus, "radius, in pixels of a 112 px crop", "defocus of {level:g} px",
                    limits=(0, 28), levels=(2, 4, 6)),
    "low_resolution": Kind(camera_faults.low_resolution, "pixels across the crop", "a face crop of {level:g} px",
                           limits=(1, 1000), levels=(40, 24, 16)),
    "jpeg": Kind(camera_faults.jpeg, "quality", "JPEG at quality {level:g}", limits=(1, 100), levels=(20, 10, 5)),
    "noise": Kind(camera_faults.noise, "deviation, in grey levels", "noise of {level:g} grey levels",
                  limits=(0, 255), levels=(10, 25, 50)),
    "underexposure": Kind(camera_faults.underexposure, "stops", "underexposure by {level:g} stops",
                          limits=(0, 16), levels=(3, 5, 7)),
    "overexposure": Kind(camera_faults.overexposure, "stops", "overexposure by {level:g} stops",
                         limits=(0, 16), levels=(1, 2, 3)),
    "misalignment": Kind(camera_faults.misalignment, "shift, as a share of the crop",
                         "a crop misaligned by {level:.0%}",
                         limits=(0, 0.5), levels=(0.04, 0.08, 0.12), needs_crop=True),
    "centred_patch": Kind(occlusions.centred_patch, "PartialLFW's size of what stays visible",
                          "only a centred patch of size {level:g} ({region})",
                          limits=(0, 1), span=(0.1, 0.5), regions=tuple(CENTRES), needs_crop=True),
    "fragment": Kind(occlusions.fragment, "share of the crop that is hidden",
                     "all but a fragment hidden ({level:.0%}, {region})",
                     limits=(0, 1), span=(0, 0.9), regions=("in_place",), other_regions=("centred",), needs_crop=True),
    "cloth": Kind(random_occluders.cloth, "height, from mouth (0) to eyes (1)",
                  "a cloth reaching {level:.0%} of the way from mouth to eyes", limits=(0, 1), span=(0.25, 0.9)),
    "blob": Kind(random_occluders.blob, "share of the crop's area", "shapes over {level:.0%} of the crop",
                 limits=(0, 1), span=(0.02, 0.25)),
    "scribble": Kind(random_occluders.scribble, "share of the crop's width", "strokes {level:.0%} as wide as the crop",
                     limits=(0.005, 0.5), span=(0.01, 0.12)),
    "caption": Kind(captions.caption, "font size, as a share of the crop", "a caption in a font of {level:.0%}",
                    limits=(0.02, 1), span=(0.06, 0.35), other_regions=(captions.OTHER_FONTS,)),
    "fence": Kind(random_occluders.fence, "share that is hidden", "a fence that hides {level:.0%}",
                  limits=(0, 1), span=(0.1, 0.3)),
    "confetti": Kind(random_occluders.confetti, "share that is hidden", "confetti that hides {level:.0%}",
                     limits=(0, 0.9), span=(0.05, 0.25)),
    "square": Kind(occlusions.square, "share of the crop's width", "a grey square on {region}",
                   limits=(0, 1), regions=_CELLS, needs_crop=True),
}
# fmt: on


@dataclass(frozen=True)
class Degradation:
    """One kind of degradation at one level. Call it on an image to get a degraded copy.

    It is placed and scaled by the face's landmarks, so it hides the same part of the face in a photo and in a crop.
    `str` gives a description, such as "motion blur of 13 px".

    Args:
        kind: The name of a condition, such as "mask", "motion_blur" or "rectangle". docs/conditions.md lists them all.
        level: Its strength, in the kind's own unit, such as pixels of blur or a share of the crop.
        region: The part of the face, such as "eyes". A kind with regions needs one, and the others take none.

    Raises:
        UsageError: The kind is unknown, the level is outside its limits, or the kind has no such region.

    Example:
        >>> face = faceproof.GeneratedFaces()[0]
        >>> occluded = Degradation("rectangle", 0.1, "eyes")(face.image, face.landmarks, seed=1)
    """

    kind: str
    level: float
    region: str = ""

    def __post_init__(self) -> None:
        kind_named(self.kind).check(self.kind, self.level, self.region)

    def __call__(self, image: np.ndarray, landmarks: np.ndarray, *, seed: int = 0, item: str | int = 0) -> np.ndarray:
        """Return a degraded copy of an image.

        All randomness follows from `seed`, `item` and the kind, and not from the level, the region or earlier calls.

        Args:
            image: A photo or an aligned crop, as RGB uint8 (H, W, 3). It is not changed.
            landmarks: The face's eyes, nose tip and mouth corners (5, 2), as (x, y) in the image's pixels and in a
                detector's order.
            seed: The seed of the whole run.
            item: A name or number for this image, so that each image of a run is degraded differently.

        Returns:
            An RGB uint8 image of the same shape.
        """
        return self.with_occlusion_masks(image, landmarks, seed, item)[0]

    def with_occlusion_masks(
        self, image: np.ndarray, landmarks: np.ndarray, seed: int, item: str | int = 0
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """Return the degraded copy, and the opacity (H, W), from 0 to 1, of each occluder that was painted on it."""
        entropy = hashlib.sha256(f"{seed}/{item}/{self.kind}".encode(errors="backslashreplace")).digest()
        rng = np.random.default_rng(int.from_bytes(entropy))
        frame = FaceFrame.of(np.asarray(landmarks, float))
        apply = KINDS[self.kind].apply
        assert apply
        return apply(np.ascontiguousarray(image), frame, self.level, self.region, rng), frame.occlusion_masks

    def __str__(self) -> str:
        return KINDS[self.kind].words(self.level, self.region)


def selector_of(condition: Degradation) -> str:
    """Return the condition as users write it: KIND[/REGION]/LEVEL."""
    return "/".join(filter(None, [condition.kind, condition.region, f"{condition.level:g}"]))


def kind_named(name: str) -> Kind:
    if name not in KINDS:
        raise UsageError(f'There is no condition "{name}". Choose from {", ".join(KINDS)}.')
    return KINDS[name]

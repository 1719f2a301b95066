"""Every degradation by name, and one of them at one level: a condition."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from faceproof.degrade import accessories, captions, capture, marks, occlusions
from faceproof.degrade.frame import CENTRES, FaceFrame
from faceproof.errors import UsageError


@dataclass(frozen=True)
class Kind:
    """What an audit and its report need to know of a condition."""

    apply: (
        Callable[[np.ndarray, FaceFrame, float, str, np.random.Generator], np.ndarray] | None
    )  # None: rendered
    level: str  # what the level means
    phrase: str  # for a sentence, with the level and region filled in
    limits: tuple[float, float]
    levels: tuple[float, ...]  # of the default audit, mildest first; none if it is not part of it
    regions: tuple[str, ...] = ("",)
    needs_crop: bool = False  # it makes sense only after alignment
    other_regions: tuple[str, ...] = ()  # used only when they are named
    span: tuple[float, float] | None = None  # the levels to train on, for a kind without default ones

    @property
    def all_regions(self) -> tuple[str, ...]:
        return self.regions + self.other_regions

    def check(self, name: str, level: float, region: str) -> None:
        if not self.limits[0] <= level <= self.limits[1]:
            low, high = self.limits
            raise UsageError(f"The level of {name} ({self.level}) is from {low} to {high}, not {level:g}.")
        if region not in self.all_regions:
            choice = f"one of the regions {', '.join(self.all_regions)}" if self.regions[0] else "no region"
            raise UsageError(f'{name} takes {choice}, not "{region}".')

    def words(self, level: float, region: str) -> str:
        return self.phrase.format(level=level, region=region.replace("_", " "))


_REGIONS = occlusions.OCCLUSION_REGIONS
_CELLS = tuple(f"r{row}c{column}" for row in range(occlusions.GRID) for column in range(occlusions.GRID))

# fmt: off
KINDS = {
    "rectangle": Kind(occlusions.rectangle, "share of the crop's area",
                      "a rectangle of {level:.0%} of the crop ({region})", (0, 1), (0.05, 0.1, 0.15), _REGIONS,
                      other_regions=(occlusions.ANYWHERE,)),
    "word": Kind(occlusions.word, "share of the crop's height",
                 "a word {level:.0%} as high as the crop ({region})", (0, 1), (0.1, 0.3, 0.5), _REGIONS,
                 other_regions=(occlusions.ANYWHERE,)),
    "patch": Kind(occlusions.patch, "PartialLFW's size of what stays visible",
                  "only a patch of size {level:g} visible ({region})", (0, 1), (0.4, 0.3, 0.2), tuple(CENTRES)),
    "mask": Kind(accessories.medical_mask, "height, from mouth (0) to eyes (1)",
                 "a medical mask reaching {level:.0%} of the way from mouth to eyes", (0, 1), (0.25, 0.55, 0.8)),
    "sunglasses": Kind(accessories.sunglasses, "opacity",
                       "sunglasses that are {level:.0%} opaque", (0, 1), (0.5, 0.8, 1)),
    "sticker": Kind(accessories.sticker, "share of the crop's area",
                    "a sticker of {level:.0%} of the crop", (0, 0.5), (0.02, 0.05, 0.1)),
    "motion_blur": Kind(capture.motion_blur, "length, in pixels of a 112 px crop",
                        "motion blur of {level:g} px", (0, 56), (7, 13, 19)),
    "defocus": Kind(capture.defocus, "radius, in pixels of a 112 px crop",
                    "defocus of {level:g} px", (0, 28), (2, 4, 6)),
    "low_resolution": Kind(capture.low_resolution, "pixels across the crop",
                           "a face crop of {level:g} px", (1, 1000), (40, 24, 16)),
    "jpeg": Kind(capture.jpeg, "quality", "JPEG at quality {level:g}", (1, 100), (20, 10, 5)),
    "noise": Kind(capture.noise, "deviation, in grey levels", "noise of {level:g} grey levels", (0, 255), (10, 25, 50)),
    "underexposure": Kind(capture.underexposure, "stops", "underexposure by {level:g} stops", (0, 16), (3, 5, 7)),
    "overexposure": Kind(capture.overexposure, "stops", "overexposure by {level:g} stops", (0, 16), (1, 2, 3)),
    "misalignment": Kind(capture.misalignment, "shift, as a share of the crop",
                         "a crop misaligned by {level:.0%}", (0, 0.5), (0.04, 0.08, 0.12), needs_crop=True),
    "centred_patch": Kind(occlusions.centred_patch, "PartialLFW's size of what stays visible",
                          "only a centred patch of size {level:g} ({region})", (0, 1), (), tuple(CENTRES), True,
                          span=(0.1, 0.5)),
    "fragment": Kind(occlusions.fragment, "share of the crop that is hidden",
                     "all but a fragment hidden ({level:.0%}, {region})", (0, 1), (), ("in_place",), True, ("centred",),
                     span=(0, 0.9)),
    "cloth": Kind(marks.cloth, "height, from mouth (0) to eyes (1)",
                  "a cloth reaching {level:.0%} of the way from mouth to eyes", (0, 1), (), span=(0.25, 0.9)),
    "blob": Kind(marks.blob, "share of the crop's area", "shapes over {level:.0%} of the crop", (0, 1), (),
                 span=(0.02, 0.25)),
    "scribble": Kind(marks.scribble, "share of the crop's width", "strokes {level:.0%} as wide as the crop",
                     (0.005, 0.5), (), span=(0.01, 0.12)),
    "caption": Kind(captions.caption, "font size, as a share of the crop", "a caption in a font of {level:.0%}",
                    (0.02, 1), (), other_regions=(captions.OTHER_FONTS,), span=(0.06, 0.35)),
    "fence": Kind(marks.fence, "share that is hidden", "a fence that hides {level:.0%}", (0, 1), (), span=(0.1, 0.3)),
    "confetti": Kind(marks.confetti, "share that is hidden", "confetti that hides {level:.0%}", (0, 0.9), (),
                     span=(0.05, 0.25)),
    "square": Kind(occlusions.square, "share of the crop's width",
                   "a grey square on {region}", (0, 1), (), _CELLS, True),
}
# fmt: on


@dataclass(frozen=True)
class Degradation:
    """One kind of degradation at one level, and for some kinds in one region."""

    kind: str
    level: float
    region: str = ""

    def __post_init__(self) -> None:
        kind_named(self.kind).check(self.kind, self.level, self.region)

    def __call__(self, image: np.ndarray, landmarks: np.ndarray, *, seed: int = 0, item: str | int = 0) -> np.ndarray:
        """A degraded copy of an RGB uint8 photo or crop, whose face has these landmarks (5, 2).

        What is random follows from `seed`, `item` and the kind alone: not from the level, the region or any order.
        """
        return self.with_covers(image, landmarks, seed, item)[0]

    def with_covers(
        self, image: np.ndarray, landmarks: np.ndarray, seed: int, item: str | int = 0
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """The degraded copy, and for all that was painted on it, how far that hides each pixel."""
        entropy = hashlib.sha256(f"{seed}/{item}/{self.kind}".encode(errors="backslashreplace")).digest()
        rng, frame = np.random.default_rng(int.from_bytes(entropy)), FaceFrame.of(np.asarray(landmarks, float))
        apply = KINDS[self.kind].apply
        assert apply
        return apply(np.ascontiguousarray(image), frame, self.level, self.region, rng), frame.covers

    def __str__(self) -> str:
        return KINDS[self.kind].words(self.level, self.region)


def selector_of(condition: Degradation) -> str:
    """As users write it: KIND[/REGION]/LEVEL."""
    return "/".join(filter(None, [condition.kind, condition.region, f"{condition.level:g}"]))


def kind_named(name: str) -> Kind:
    if name not in KINDS:
        raise UsageError(f'There is no condition "{name}". Choose from {", ".join(KINDS)}.')
    return KINDS[name]

"""The generator's settings. docs/generate.md explains each key.

The `repr` of a `Config` goes into stored fingerprints, so the names of these classes and the names and order of their
fields must not change.
"""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, StrictInt, field_validator, model_validator

from faceproof.degrade.conditions import Degradation, kind_named
from faceproof.errors import check_format
from faceproof.storage.settings import Section, merged
from faceproof.synth.distributions import Distribution, axis_values

CONFIG_FORMAT = 1
BUILT_IN = "open-head"
MAX_IMAGES = 10**8
MAX_SIDE = 2048

MapName = Literal["depth", "normals", "albedo", "illumination", "correspondence", "mask", "landmarks"]
Centre = Literal["none", "landmark", "facebox"]
Triple = tuple[float, float, float]


def _limits(low: float, high: float) -> AfterValidator:
    return AfterValidator(lambda distribution: distribution.limited(low, high))


def _default(value: Any) -> Any:
    """Give a field a default in the form that a file would use, which pydantic then validates."""
    return Field(default=value)


def _normal(mean: float, deviation: float, cutoff: float) -> Any:
    return _default({"normal": (mean, deviation), "within": (mean - cutoff, mean + cutoff)})


def _uniform(low: float, high: float) -> Any:
    return _default({"uniform": (low, high)})


def _pair(value: Any) -> Any:
    return (value, value) if isinstance(value, int | float) else value


Angle = Annotated[Distribution, _limits(-360, 360)]
Share = Annotated[Distribution, _limits(0, 1)]
Coefficient = Annotated[Distribution, _limits(-100, 100)]
Count = Annotated[StrictInt, Field(ge=1, le=MAX_IMAGES)]
Dimensions = Annotated[StrictInt, Field(ge=0)] | None
Side = Annotated[StrictInt, Field(ge=16, le=MAX_SIDE)]
Length = Annotated[float, Field(ge=0.1, le=10_000)]
Byte = Annotated[StrictInt, Field(ge=0, le=255)]
Axis = BeforeValidator(axis_values)
Angles = Annotated[tuple[Annotated[float, Field(ge=-360, le=360)], ...], Field(min_length=1), Axis]


class People(Section):
    sex: Literal["any", "female", "male"] = "any"
    age: Annotated[Distribution, _limits(18, 90)] = _default({"normal": (30, 15), "within": (18, 75)})
    skin_tone: Share = _default({"normal": (0.05, 0.5), "within": (0, 1)})
    spread: float = Field(default=1, ge=0, le=3)
    hair: bool = True
    shape: Coefficient = _normal(0, 1, 2.5)
    colour: Coefficient = _normal(0, 1, 2.5)
    shape_dimensions: Dimensions = None
    colour_dimensions: Dimensions = None


class Pose(Section):
    yaw: Angle = _normal(0, 18, 60)
    pitch: Angle = _normal(0, 7, 25)
    roll: Angle = _normal(0, 5, 20)
    translation: Triple = (0, 0, -1000)
    scale: float = Field(default=1, ge=1e-4, le=1e4)

    @field_validator("translation")
    @classmethod
    def _check_in_front_of_camera(cls, translation: Triple) -> Triple:
        if not -1e6 <= translation[2] <= -100 or max(map(abs, translation[:2])) > 1e6:
            raise ValueError("the camera looks along -z, so the last value is from -100 to -1,000,000 mm")
        return translation


class Camera(Section):
    focal_length: Annotated[Distribution, _limits(1, 10_000)] = _uniform(44, 52)
    sensor: Annotated[tuple[Length, Length], BeforeValidator(_pair)] | None = None
    x: Annotated[Distribution, _limits(-10_000, 10_000)] = _default(0)
    y: Annotated[Distribution, _limits(-10_000, 10_000)] = _default(0)
    centre: Centre = "none"
    gain: Triple = (1, 1, 1)
    offset: Triple = (0, 0, 0)
    saturation: float = 1


class AddedLight(Section):
    ambient: Triple = (0, 0, 0)
    diffuse: Triple = (0, 0, 0)
    direction: Triple = (0, 0, 1)


class Light(Section):
    kind: Literal["lamp", "gradient", "arc"] = "lamp"
    azimuth: Angle = _normal(0, 35, 90)
    elevation: Annotated[Distribution, _limits(-90, 90)] = _normal(20, 15, 40)
    contrast: Share = _uniform(0.25, 0.6)
    brightness: Annotated[Distribution, _limits(0, 10)] = _uniform(1, 1.25)
    variety: float = Field(default=1, ge=0, le=3)
    shadows: bool = False
    folder: str | None = None
    fitted: bool = False
    grey: bool = False
    energy: float | None = Field(default=None, gt=0, le=1e4)
    added: AddedLight | None = None


class Expression(Section):
    names: Annotated[tuple[str, ...], Field(min_length=1), Axis] = ("random",)
    strength: Annotated[Distribution, _limits(0, 3)] = _uniform(0.2, 0.8)
    gaze: Annotated[Distribution, _limits(-30, 30)] = _normal(0, 5, 15)
    coefficients: Coefficient = _normal(0, 1, 2.5)
    dimensions: Dimensions = None


class Background(Section):
    folder: str | None = None
    suffix: str = ""
    colour: tuple[Byte, Byte, Byte] | None = None

    @model_validator(mode="after")
    def _check_one_source(self) -> Self:
        if self.folder is not None and self.colour:
            raise ValueError("give a folder or a colour, not both")
        return self


class Condition(Section):
    """A degradation whose level is drawn at random, as is its region if none is given."""

    kind: str
    level: Distribution
    region: str = ""

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        kind = kind_named(self.kind)
        kind.check(self.kind, kind.limits[0], self.region or kind.regions[0])
        self.level.limited(*kind.limits)
        return self

    def at(self, level_draw: float, region_draw: float) -> Degradation:
        """Return the degradation that two uniform draws from [0, 1) select."""
        kind = kind_named(self.kind)
        region = self.region or kind.regions[int(region_draw * len(kind.regions))]
        return Degradation(self.kind, round(self.level.limited(*kind.limits).at(level_draw), 4), region)


class Degrade(Condition):
    """A condition that is applied to a share of the images."""

    share: float = Field(default=1, ge=0, le=1)


class Grid(Section):
    """The controlled mode: every person is rendered at every combination of these axes. The last varies fastest."""

    background: Annotated[tuple[Annotated[int, Field(ge=0)], ...], Field(min_length=1), Axis] | None = None
    yaw: Angles | None = None
    pitch: Angles | None = None
    roll: Angles | None = None
    light: Angles | None = None
    expression: Annotated[tuple[str, ...], Field(min_length=1), Axis] | None = None

    @property
    def axes(self) -> dict[str, tuple[Any, ...]]:
        return {name: values for name, values in self if values}


# What the grid does not vary is fixed, unless the configuration gives it a distribution. The light is the paper's.
_GRID_DEFAULTS = {
    "pose": {"yaw": 0, "pitch": 0, "roll": 0},
    "camera": {"focal_length": 50},
    "light": {"azimuth": 0, "elevation": 35, "contrast": 0.5, "brightness": 1.1, "variety": 0},
    "expression": {"names": ["neutral"], "strength": 1, "gaze": 0},
}


class Config(Section):
    format: Annotated[StrictInt, Field(ge=1)] = CONFIG_FORMAT
    made_with: str | None = None  # a run records the digest of its input files here
    seed: Annotated[StrictInt, Field(ge=0, lt=2**63)] = 0
    identities: Count = 30
    per_identity: Count | None = None
    model: str = BUILT_IN
    size: Annotated[tuple[Side, Side], BeforeValidator(_pair)] = (227, 227)
    layout: Literal["folders", "basel"] = "folders"
    image_format: Literal["png", "jpg"] = "png"
    maps: tuple[MapName, ...] = ()
    landmarks: tuple[str, ...] | None = None
    people: People = People()
    pose: Pose = Pose()
    camera: Camera = Camera()
    light: Light = Light()
    expression: Expression = Expression()
    background: Background = Background()
    degradations: tuple[Degrade, ...] = ()
    grid: Grid | None = None

    @model_validator(mode="before")
    @classmethod
    def _with_defaults_of_mode(cls, settings: dict[str, Any]) -> dict[str, Any]:
        check_format("it", settings.get("format"), CONFIG_FORMAT, ValueError)
        defaults = {"per_identity": 10} if settings.get("grid") is None else _GRID_DEFAULTS
        return merged(defaults, settings, 1)

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.grid is not None and self.per_identity is not None:
            raise ValueError(f"the grid sets the images per identity to {self.images_each:,}. Leave out `per_identity`")
        if self.grid and self.grid.light and self.light.folder is not None:
            raise ValueError("`grid.light` turns a lamp, and `light.folder` replaces it. Keep one of them")
        if self.identities * self.images_each > MAX_IMAGES:
            raise ValueError(f"{self.identities * self.images_each:,} images are above the limit of {MAX_IMAGES:,}")
        return self

    @property
    def images_each(self) -> int:
        """The number of images of each person."""
        return math.prod(map(len, self.grid.axes.values())) if self.grid else self.per_identity or 1

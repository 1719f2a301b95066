"""The keys that every recipe has, which docs/recipes.md explains. Nothing here needs PyTorch."""

import math
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import Field, StrictInt, field_validator, model_validator

from faceproof.auditing.selectors import Selector
from faceproof.degrade.conditions import kind_named
from faceproof.errors import UsageError, check_format
from faceproof.runtime.user_code import is_reference
from faceproof.storage.settings import Section, merged, validated
from faceproof.synth.config import Condition, Config, Degrade

RECIPE_FORMAT = 1
MAX_STEPS = 10**9
MIN_FACES = 40  # A task without labels needs at least this many.
LABELS = {"name", "description", "licence"}  # These keys do not change the weights.
_STAGE_KEYS = ("epochs", "batch", "accumulate", "per_person", "freeze", "optimiser", "schedule", "augment", "loss")
# Nobody picks this seed by chance, so the people that a user generates for a test are new to the network.
_SYNTHETIC = {"seed": 7_654_321, "identities": 200, "per_identity": 30}

Share = Annotated[float, Field(ge=0, le=1)]
Below1 = Annotated[float, Field(ge=0, lt=1)]
Weight = Annotated[float, Field(ge=0)]
Count = Annotated[StrictInt, Field(ge=1, le=MAX_STEPS)]
FaceCount = Annotated[StrictInt, Field(ge=MIN_FACES)]
TemplateName = Literal["arcface", "custom", "dlib"]


class Optimiser(Section):
    kind: Literal["adam", "adamw", "muon", "sgd"] = "adam"
    rate: float = Field(default=1e-3, gt=0)
    weight_decay: Weight = 5e-5
    momentum: Below1 = 0.9
    clip: Weight = 0


class Schedule(Section):
    kind: Literal["steps", "cosine"] = "steps"
    warmup: Below1 = 0
    hold: Below1 = 0
    drops: tuple[Share, ...] = ()
    factor: float = Field(default=4, ge=1, le=1000)

    def at(self, step: int, steps: int) -> float:
        """Return the share of the full learning rate at `step`, counted from 0, in a stage of `steps` steps."""
        warmup_steps = math.ceil(self.warmup * steps)
        if step < warmup_steps:
            return (step + 1) / (warmup_steps + 1)
        if self.kind == "cosine":
            start = max(warmup_steps, math.floor(self.hold * steps))
            return (1 + math.cos(math.pi * max(0, step - start) / (steps - start))) / 2
        return float((1 / self.factor) ** sum(step >= round(drop * steps) for drop in self.drops))


class DegradationChoice(Condition):
    """A degradation that is drawn by its `weight`. It is given as a table, or as a name such as "word/eyes/0.3"."""

    weight: float = Field(default=1, gt=0, le=1e6)

    @model_validator(mode="before")
    @classmethod
    def _default_to_audit_levels(cls, value: Any) -> Any:
        if isinstance(value, str):
            named = Selector.parse(value)
            value = {"kind": named.condition, "region": named.region or ""}
            if named.level is not None:
                value["level"] = named.level
        if isinstance(value, dict) and isinstance(value.get("kind"), str) and "level" not in value:
            kind = kind_named(value["kind"])
            if levels := kind.levels or kind.span:
                return value | {"level": {"uniform": (min(levels), max(levels))}}
        return value


class Augment(Section):
    """How crops are varied. The defaults are those of Hörmann's thesis, section 3.5.1."""

    flip: Share = 0.5
    colour: Share = 0.5
    brightness: Share = 0.1
    contrast: tuple[Weight, Weight] = (0.8, 1.2)
    saturation: tuple[Weight, Weight] = (0.7, 1.1)
    degradations: tuple[DegradationChoice, ...] = ()
    degraded: Share = 0.5
    afterwards: tuple[Degrade, ...] = ()

    @field_validator("degradations", mode="before")
    @classmethod
    def _as_list(cls, value: Any) -> Any:
        return [name for name in value.split(",") if name.strip()] if isinstance(value, str) else value

    @field_validator("contrast", "saturation")
    @classmethod
    def _is_a_range(cls, value: tuple[float, float]) -> tuple[float, float]:
        if value[0] > value[1]:
            raise ValueError(f"the range from {value[0]:g} to {value[1]:g} is empty")
        return value


class CustomBackbone(Section):
    """The keys by which a user's PyTorch module replaces a built-in network."""

    backbone: str | None = None
    arguments: dict[str, Any] = Field(default={})

    @model_validator(mode="after")
    def _names_a_class(self) -> Self:
        if self.backbone is not None and not is_reference(self.backbone):
            raise ValueError(f'the backbone "{self.backbone}" is not of the form module:Class')
        if self.arguments and self.backbone is None:
            raise ValueError("`arguments` are for a `backbone` of your own")
        return self


class Validation(Section):
    people: StrictInt = Field(default=200, ge=2, le=2000)
    times: Count = 10


class Recipe(Section):
    format: Annotated[StrictInt, Field(ge=1)] = RECIPE_FORMAT
    base: None = None  # `load_recipe` resolves this key. It is declared so that errors can suggest it.
    task: str = "recognition"  # This is a key of `registry.TASKS`.
    name: str = ""
    description: str = ""
    licence: str = "unknown"
    seed: Annotated[StrictInt, Field(ge=0, lt=2**63)] = 0
    epochs: float = Field(default=20, gt=0, le=1e6)
    steps: Count | None = None
    minutes: float | None = Field(default=None, gt=0, le=1e6)
    batch: StrictInt = Field(default=100, ge=2, le=2**16)
    accumulate: Count = 1
    per_person: Count = 1
    init: str | None = None
    freeze: tuple[str, ...] = ()
    filled_borders: Share = 0
    optimiser: Optimiser = Optimiser()
    schedule: Schedule = Schedule()
    augment: Augment = Augment()
    validation: Validation = Validation()
    synthetic: dict[str, Any] = Field(default={})
    stages: tuple[dict[str, Any], ...] = Field(default=(), max_length=100)

    @model_validator(mode="before")
    @classmethod
    def _has_known_format(cls, settings: dict[str, Any]) -> dict[str, Any]:
        check_format("it", settings.get("format"), RECIPE_FORMAT, ValueError)
        return settings

    @field_validator("synthetic")
    @classmethod
    def _suits_generator(cls, settings: dict[str, Any]) -> dict[str, Any]:
        validated(Config, settings, "among the generator's settings", UsageError)
        return settings

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.batch % self.per_person:
            raise ValueError(f"a `batch` of {self.batch} is no multiple of `per_person`, which is {self.per_person}")
        self.check_batch(1)
        if len(self.staged) > (self.steps or MAX_STEPS):  # Reading `staged` also validates each stage.
            raise ValueError(f"{len(self.staged)} stages do not fit into {self.steps} `steps`")
        return self

    @property
    def min_pass_size(self) -> int:
        """The fewest faces that a forward pass can have. Batch normalisation needs two."""
        return max(self.per_person, 2)

    def check_batch(self, processes: int) -> None:
        passes = self.accumulate * processes
        if self.batch < passes * self.min_pass_size:
            raise UsageError(
                f"A `batch` of {self.batch} cannot be split into {passes} passes of at least {self.min_pass_size} "
                "faces. Raise it, or lower `accumulate` or the number of processes."
            )

    @property
    def staged(self) -> list[Self]:
        """One recipe for each stage, with that stage's changes applied."""
        stages = []
        for number, changes in enumerate(self.stages, 1):
            settings = merged(self.model_dump(exclude={"stages"}), changes, 1)
            stages.append(validated(type(self), settings, f"in stage {number}", UsageError))
            for key in changes.keys() - _STAGE_KEYS:
                raise UsageError(f"stage {number} cannot change `{key}`, only {', '.join(_STAGE_KEYS)}")
        return stages or [self]

    def stage_steps(self, images: int) -> list[int]:
        """Return each stage's steps. They follow from its epochs, scaled to add up to `steps` if that is set."""
        lengths = [stage.epochs * images / stage.batch for stage in self.staged]
        if self.steps is None:
            return [max(1, round(length)) for length in lengths]
        spare = self.steps - len(lengths)
        ends = [round(spare * sum(lengths[:count]) / sum(lengths)) + count for count in range(len(lengths) + 1)]
        return [end - start for start, end in pairwise(ends)]

    @property
    def generator_settings(self) -> dict[str, Any]:
        """The face generator's settings for `--data synthetic`."""
        defaults = dict(_SYNTHETIC)
        if "grid" in self.synthetic:  # A grid sets the number of faces by itself.
            del defaults["per_identity"]
        return defaults | self.synthetic

"""The keys of a study's file. docs/studies.md explains each of them."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, StrictInt, model_validator

from faceproof.auditing.suites import SUITES
from faceproof.errors import check_format
from faceproof.storage.settings import Section
from faceproof.studies.rules import Rules

STUDY_FORMAT = 1
MAX_RUNS = 1000

_ONE_OR_MANY = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)


def _expand_count(seeds: Any) -> Any:
    if isinstance(seeds, str | float | bool):
        raise ValueError(f"expected a number of seeds, such as 3, or a list of seeds, not {seeds!r}")
    return list(range(min(seeds, MAX_RUNS + 1))) if isinstance(seeds, int) else seeds


Names = Annotated[tuple[str, ...], _ONE_OR_MANY]
Seed = Annotated[StrictInt, Field(ge=0, lt=2**63)]
Settings = dict[str, Any]
Backgrounds = Annotated[StrictInt, Field(ge=1, le=1000)] | None
Percent = Annotated[float, Field(ge=0, le=100)]


class Study(Section):
    format: Annotated[StrictInt, Field(ge=1)] = STUDY_FORMAT
    kind: Literal["bias", "ablation"] = "bias"
    title: str = ""
    description: str = ""
    note: str = ""  # shown in a box at the top of the report
    seeds: Annotated[tuple[Seed, ...], Field(min_length=1, max_length=MAX_RUNS), BeforeValidator(_expand_count)] = (0,)
    training: Settings = Field(default={})  # changes to the recipe of every run
    cases: dict[str, Any]

    @model_validator(mode="before")
    @classmethod
    def _check_format(cls, settings: Settings) -> Settings:
        check_format("it", settings.get("format"), STUDY_FORMAT, ValueError)
        return settings

    @model_validator(mode="after")
    def _check_seeds(self) -> Self:
        if len(set(self.seeds)) < len(self.seeds):
            raise ValueError("`seeds` names a seed twice")
        return self


class BiasData(Section):
    generator: Settings | None = None
    backgrounds: Backgrounds = None
    test_backgrounds: Backgrounds = None
    photos: str | None = None
    layout: Literal["Multi-PIE", "London Set", "Extended Yale B"] | None = None
    only: Rules = ()
    identities: Annotated[StrictInt, Field(ge=2)] | None = None
    crop: float = Field(default=1, ge=0.05, le=1)
    test_share: float = Field(default=0.25, ge=0.01, le=0.9)

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if (self.generator is None) == (self.photos is None):
            raise ValueError("give either `generator` or `photos`")
        kind = "photos" if self.generator is None else "generator"
        generator_keys = {"generator", "backgrounds", "test_backgrounds"}
        misplaced = self.model_fields_set & generator_keys if self.photos else self.model_fields_set - generator_keys
        if misplaced:
            raise ValueError(f"`{min(misplaced)}` does not go with `{kind}`")
        return self


class BiasCase(Section):
    train: Rules = ()
    generator: Settings = Field(default={})
    training: Settings = Field(default={})
    baselines: Names = ()
    paper: dict[str, Percent] = Field(default={})


class BiasStudy(Study):
    data: BiasData
    axes: Annotated[Names, Field(min_length=1, max_length=4)]
    architectures: Annotated[Names, Field(min_length=1)] = ("alexnet", "vgg16")
    groups: dict[str, Annotated[float, Field(gt=0, le=1)] | tuple[str | StrictInt, ...]] = Field(default={})
    test: Rules = ()
    stand_in: str | None = None
    cases: dict[str, BiasCase] = Field(min_length=1)

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        for name, case in self.cases.items():
            if unknown := set(case.baselines) - self.cases.keys():
                raise ValueError(f'"{name}" has the baseline "{min(unknown)}", which is not a case of the study')
            if case.generator and self.data.generator is None:
                raise ValueError(f'"{name}" changes the `generator`, and the data are photos')
        return self


class AblationTest(Section):
    data: str | None = None
    generator: Settings | None = None
    suite: str | None = None
    quick: bool = False
    condition: str = "mean"
    figure: Literal["accuracy", "rank1"] = "accuracy"

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if (self.generator is None) == (self.data is None):
            raise ValueError("give either `generator` or `data`")
        if self.suite not in (None, *SUITES):
            raise ValueError(f'there is no suite "{self.suite}". Choose from {", ".join(SUITES)}')
        if self.suite is None and self.model_fields_set & {"quick", "condition"}:
            raise ValueError("`quick` and `condition` go with a `suite`")
        return self


class AblationCase(Section):
    trains: bool = True
    recipe: str | None = None
    training: Settings = Field(default={})
    last_stage: Settings = Field(default={})
    data: str | None = None
    test_template: Literal["arcface", "custom", "dlib"] | None = None
    paper: tuple[Percent, ...] = ()


class Ablation(Study):
    recipe: str
    changes: Settings = Field(default={})  # apply to `recipe`, and not to a recipe that a case names
    data: str = "synthetic"
    model: str = "dlib"
    tests: dict[str, AblationTest] = Field(min_length=1)
    published: Names = ()
    cases: dict[str, AblationCase] = Field(min_length=1)

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        for name, case in self.cases.items():
            if case.paper and len(case.paper) != len(self.published):
                raise ValueError(f'"{name}" needs a `paper` figure for each of the {len(self.published)} `published`')
        return self


Design = BiasStudy | Ablation

"""`Scene` holds everything that varies between two pictures of one run, and is a row of `metadata.csv`."""

import json
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field, field_validator

from faceproof.degrade.conditions import Degradation
from faceproof.errors import ConfigError
from faceproof.storage.settings import Section, validated

_SCENE_ID = r"^s([0-9]{1,19})p([0-9]{1,9})n([0-9]{1,9})$"
_EMPTY_AS_NONE = BeforeValidator(lambda cell: None if cell == "" else cell)

Angle = Annotated[float, Field(ge=-360, le=360)]
Amount = Annotated[float, Field(ge=-10_000, le=10_000)]


def _parse_json_list(cell: Any) -> Any:
    """Parse a cell that holds a flat JSON list. The limits keep a huge or deeply nested cell from the parser."""
    return json.loads(cell[:2000]) if isinstance(cell, str) and cell.count("[") < 2 else cell


def stream(seed: int, person: int, number: int, purpose: str) -> np.random.Generator:
    """Return a random generator that depends on these arguments alone, and so not on the order of the work.

    Only the first four letters of `purpose` count.
    """
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(person, number, *purpose.encode()[:4])))


class Scene(Section):
    """The parameters of one picture. docs/formats.md explains each column.

    The `repr` goes into the digest that a run stores, so the class's name and its fields must not change.
    """

    yaw: Angle
    pitch: Angle
    roll: Angle
    light: Angle
    light_elevation: Angle
    expression: str
    expression_strength: float = Field(ge=0, le=3)
    gaze: float = Field(ge=-30, le=30)
    sex: Annotated[Literal["female", "male"] | None, _EMPTY_AS_NONE]
    age: Annotated[Annotated[float, Field(ge=18, le=90)] | None, _EMPTY_AS_NONE]
    skin_tone: Annotated[Annotated[float, Field(ge=0, le=1)] | None, _EMPTY_AS_NONE]
    focal_length: float = Field(ge=1, le=10_000)
    x: Amount
    y: Amount
    background: str
    degradations: str
    shadows: bool
    scene: str = Field(pattern=_SCENE_ID)  # seed, person and number, from which all else that is random follows
    lamp: Annotated[tuple[Amount, Amount, Amount], BeforeValidator(_parse_json_list)]
    harmonics: Annotated[tuple[Amount, ...], Field(min_length=27, max_length=27), BeforeValidator(_parse_json_list)]

    @field_validator("degradations")
    @classmethod
    def _check_degradations(cls, text: str) -> str:
        _parse_degradations(text)
        return text

    @classmethod
    def from_row(cls, row: Mapping[str, Any], origin: str = "The row") -> "Scene":
        """Validate a row, whose cells may be text. Columns that are not fields are ignored."""
        cells = {name: row[name] for name in cls.model_fields if name in row}
        return validated(cls, cells, f"{origin} describes no scene", ConfigError)

    def to_row(self) -> dict[str, Any]:
        return {name: compact_json(value) if isinstance(value, tuple) else value for name, value in self}

    @property
    def ids(self) -> tuple[int, int, int]:
        """The seed, the person's number and the number of the picture among that person's."""
        seed, person, number = map(int, re.findall("[0-9]+", self.scene))
        return seed, person, number

    @property
    def conditions(self) -> list[Degradation]:
        return _parse_degradations(self.degradations)


def compact_json(values: Any) -> str:
    return json.dumps(values, separators=(",", ":"))


def _parse_degradations(text: str) -> list[Degradation]:
    parts = [re.fullmatch(r"(\w+)/(?:(\w+)/)?([0-9.e+-]+)", word) for word in text.split()]
    if not all(parts):
        raise ValueError(f'"{text}" is not a list of KIND[/REGION]/LEVEL, with spaces between')
    return [Degradation(part[1], float(part[3]), part[2] or "") for part in parts if part]

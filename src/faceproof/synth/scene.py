"""Everything that varies between two pictures of one run: a row of `metadata.csv`."""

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
_FROM_JSON = BeforeValidator(
    lambda cell: json.loads(cell[:2000]) if isinstance(cell, str) and cell.count("[") < 2 else cell
)
_UNKNOWN = BeforeValidator(lambda cell: None if cell == "" else cell)

Angle = Annotated[float, Field(ge=-360, le=360)]
Amount = Annotated[float, Field(ge=-10_000, le=10_000)]


def scene_id(seed: int, person: int, number: int) -> str:
    return f"s{seed}p{person}n{number}"


def stream(seed: int, person: int, number: int, purpose: str) -> np.random.Generator:
    """Random numbers that depend on nothing else: not on the order, the workers or other purposes."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(person, number, *purpose.encode()[:4])))


class Scene(Section):
    yaw: Angle
    pitch: Angle
    roll: Angle
    light: Angle
    light_elevation: Angle
    expression: str
    expression_strength: float = Field(ge=0, le=3)
    gaze: float = Field(ge=-30, le=30)
    sex: Annotated[Literal["female", "male"] | None, _UNKNOWN]
    age: Annotated[Annotated[float, Field(ge=18, le=90)] | None, _UNKNOWN]
    skin_tone: Annotated[Annotated[float, Field(ge=0, le=1)] | None, _UNKNOWN]
    focal_length: float = Field(ge=1, le=10_000)
    x: Amount
    y: Amount
    background: str
    degradations: str
    shadows: bool
    scene: str = Field(pattern=_SCENE_ID)  # seed, person and number, from which all else that is random follows
    lamp: Annotated[tuple[Amount, Amount, Amount], _FROM_JSON]
    harmonics: Annotated[tuple[Amount, ...], Field(min_length=27, max_length=27), _FROM_JSON]

    @field_validator("degradations")
    @classmethod
    def _are_known(cls, text: str) -> str:
        _parse_degradations(text)
        return text

    @classmethod
    def of_row(cls, row: Mapping[str, Any], origin: str = "The row") -> "Scene":
        """Cells may be text. Other columns are passed over."""
        known = {name: row[name] for name in cls.model_fields if name in row}
        return validated(cls, known, f"{origin} describes no scene", ConfigError)

    def to_row(self) -> dict[str, Any]:
        return {name: compact(value) if isinstance(value, tuple) else value for name, value in self}

    @property
    def ids(self) -> tuple[int, int, int]:
        seed, person, number = map(int, re.findall("[0-9]+", self.scene))
        return seed, person, number

    @property
    def conditions(self) -> list[Degradation]:
        return _parse_degradations(self.degradations)


def compact(values: Any) -> str:
    return json.dumps(values, separators=(",", ":"))


def _parse_degradations(text: str) -> list[Degradation]:
    parts = [re.fullmatch(r"(\w+)/(?:(\w+)/)?([0-9.e+-]+)", word) for word in text.split()]
    if not all(parts):
        raise ValueError(f'"{text}" is not a list of KIND[/REGION]/LEVEL, with spaces between')
    return [Degradation(part[1], float(part[3]), part[2] or "") for part in parts if part]

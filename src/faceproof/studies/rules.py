"""Rules that choose rows of a table by their columns, and say how often each is shown."""

import difflib
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, StrictBool, model_validator

from faceproof.datasets.pictures import IDENTITY, Columns
from faceproof.errors import ConfigError
from faceproof.metrics.labels import rows_by_label
from faceproof.storage.settings import Section
from faceproof.storage.text_tables import column_name
from faceproof.synth.distributions import Distribution

_NEAR = 1e-3  # 5.625 may be written 5.6251 in a table, or rounded by the generator
_QUANTILES = 20_000


class Values(Section):
    """A value, a list of them, `{from, to}` with both ends, or a distribution."""

    listed: tuple[StrictBool | float | str, ...] | None = Field(default=None, min_length=1)
    low: float | None = Field(default=None, alias="from")
    high: float | None = Field(default=None, alias="to")
    distribution: Distribution | None = None

    @model_validator(mode="before")
    @classmethod
    def _as_written(cls, value: Any) -> Any:
        if not isinstance(value, Mapping):
            return {"listed": value if isinstance(value, list | tuple) else [value]}
        return {"distribution": value} if value.keys() & Distribution.model_fields.keys() else value

    @model_validator(mode="after")
    def _is_something(self) -> Self:
        if self.low is not None and self.high is not None and self.low > self.high:
            raise ValueError(f"the range from {self.low:g} to {self.high:g} is empty")
        if all(value is None for _, value in self):
            raise ValueError("expected a value, a list, {from = ..., to = ...}, or a distribution")
        return self

    def __str__(self) -> str:
        if self.listed:
            return ", ".join(map(text_of, self.listed))
        if self.distribution:
            return "drawn from " + str(self.distribution.model_dump()).translate(str.maketrans("", "", "{}':"))
        ends = (("from", self.low), ("to" if self.low is not None else "up to", self.high))
        return " ".join(f"{word} {end:g}" for word, end in ends if end is not None)


Rule = dict[str, Values]
Rules = Annotated[tuple[Rule, ...], BeforeValidator(lambda value: [value] if isinstance(value, Mapping) else value)]


def text_of(value: object) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def in_words(rules: Sequence[Rule]) -> str:
    """To follow "pictures"."""
    words = "; or ".join(" and ".join(f"{name} {values}" for name, values in rule.items()) for rule in rules)
    return words and f" ({words})"


def axis_named(name: str, columns: Columns) -> str:
    if (axis := column_name(name)) not in columns:
        near = difflib.get_close_matches(axis, columns, n=1)
        remedy = f"Did you mean `{near[0]}`?" if near else f"It has: {', '.join(columns)}."
        raise ConfigError(f"The data has no axis `{name}`. {remedy}")
    return axis


def matching(rules: Sequence[Rule], columns: Columns) -> np.ndarray:
    """A mask of the rows that meet all of some rule. No rules leave none out."""
    for name in (name for rule in rules for name, values in rule.items() if values.distribution):
        raise ConfigError(f"Only `train` takes a distribution. Give `{name}` values or a range.")
    return copies_by(rules, columns, np.ones(len(columns[IDENTITY]), bool), 1) > 0


def copies_by(rules: Sequence[Rule], columns: Columns, allowed: np.ndarray, copies: int) -> np.ndarray:
    """How often each row is shown. A distribution moves a person's copies between rows, and keeps their number."""
    counts, people = np.zeros(len(allowed), int), np.unique(columns[IDENTITY], return_inverse=True)[1]
    for rule in rules or [{}]:
        parts = [(name, columns[axis_named(name, columns)], values) for name, values in rule.items()]
        rows = np.flatnonzero(np.logical_and.reduce([allowed, *(_within(*part) for part in parts)]))
        drawn = [(name, column[rows], values.distribution) for name, column, values in parts if values.distribution]
        own = np.full(len(rows), copies)
        if drawn and len(rows):
            weights = np.prod([_weights(name, column, people[rows], law) for name, column, law in drawn], axis=0)
            for some in rows_by_label(people[rows]):
                ends = np.cumsum(weights[some]) / (weights[some].sum() or 1) * copies * len(some)
                own[some] = np.diff(ends.round(), prepend=0)
        counts[rows] = np.maximum(counts[rows], own)
    return counts


def _within(name: str, column: np.ndarray, values: Values) -> np.ndarray:
    is_text = column.dtype.kind == "U"
    if values.listed:
        return np.logical_or.reduce([_equal(name, column, value) for value in values.listed])
    if is_text:
        word = next((cell for cell in column.tolist() if cell and not cell.lstrip("+-")[:1].isdigit()), column[0])
        raise ConfigError(f'`{name}` holds text, such as "{word}", so it takes no range or distribution. List values.')
    low, high = -np.inf if values.low is None else values.low, np.inf if values.high is None else values.high
    return (column >= low - _NEAR) & (column <= high + _NEAR)


def _equal(name: str, column: np.ndarray, value: bool | float | str) -> np.ndarray:
    known = np.unique(column)
    if column.dtype.kind == "U":
        spellings = [one for one in known.tolist() if one.casefold() == text_of(value).strip().casefold()]
        mask = np.isin(column, spellings)
    elif isinstance(value, str):
        raise ConfigError(f'`{name}` holds numbers, and "{value}" is text. Write it without quotes.')
    else:
        mask, known = np.abs(column - value) <= _NEAR, np.sort(known[np.argsort(np.abs(known - value))[:4]])
    if not mask.any():
        shown = ", ".join(map(text_of, known[:8].tolist()))
        raise ConfigError(f"No picture has `{name}` {text_of(value)}. Among its values are {shown}.")
    return mask


def _weights(name: str, column: np.ndarray, people: np.ndarray, distribution: Distribution) -> np.ndarray:
    """Each value takes the draws that are nearest to it, and a person's rows with that value share them."""
    values, place = np.unique(column, return_inverse=True)
    margins = np.diff(values)[[0, -1]] / 2 if len(values) > 1 else (0, 0)
    try:
        cut = distribution.limited(values[0] - margins[0], values[-1] + margins[1])
    except ValueError as error:
        raise ConfigError(f"The distribution of `{name}` does not suit the data: {error}.") from error
    draws = [cut.at((step + 0.5) / _QUANTILES) for step in range(_QUANTILES)]
    shares = np.bincount(((values[1:] + values[:-1]) / 2).searchsorted(draws), minlength=len(values))
    _, cell, sharers = np.unique(people * len(values) + place, return_inverse=True, return_counts=True)
    return shares[place] / sharers[cell]

"""Rules that choose a table's rows by their columns, and say how often each row is shown in training."""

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

_TOLERANCE = 1e-3  # 5.625 may be written 5.6251 in a table, or rounded by the generator
_QUANTILES = 20_000


class Values(Section):
    """What a rule asks of one column: a value, a list, an inclusive range `{from, to}`, or a distribution."""

    listed: tuple[StrictBool | float | str, ...] | None = Field(default=None, min_length=1)
    low: float | None = Field(default=None, alias="from")
    high: float | None = Field(default=None, alias="to")
    distribution: Distribution | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_shorthand(cls, value: Any) -> Any:
        if not isinstance(value, Mapping):
            return {"listed": value if isinstance(value, list | tuple) else [value]}
        return {"distribution": value} if value.keys() & Distribution.model_fields.keys() else value

    @model_validator(mode="after")
    def _check_not_empty(self) -> Self:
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


def describe_rules(rules: Sequence[Rule]) -> str:
    """Return the rules as a bracketed phrase to follow the word "pictures", or nothing if there are none."""
    words = "; or ".join(" and ".join(f"{name} {values}" for name, values in rule.items()) for rule in rules)
    return f" ({words})" if words else ""


def find_axis(name: str, columns: Columns) -> str:
    if (axis := column_name(name)) not in columns:
        similar = difflib.get_close_matches(axis, columns, n=1)
        remedy = f"Did you mean `{similar[0]}`?" if similar else f"It has: {', '.join(columns)}."
        raise ConfigError(f"The data has no axis `{name}`. {remedy}")
    return axis


def matching(rules: Sequence[Rule], columns: Columns) -> np.ndarray:
    """Return a mask of the rows that meet every condition of at least one rule. Without rules, all rows match."""
    if drawn := [name for rule in rules for name, values in rule.items() if values.distribution]:
        raise ConfigError(f"Only `train` takes a distribution. Give `{drawn[0]}` values or a range.")
    return copies_per_row(rules, columns, np.ones(len(columns[IDENTITY]), bool), 1) > 0


def copies_per_row(rules: Sequence[Rule], columns: Columns, allowed: np.ndarray, copies: int) -> np.ndarray:
    """Return how often each row is shown: `copies` times if it is allowed and meets a rule, and otherwise never.

    A distribution moves a person's copies between their rows, and keeps the total.
    """
    counts = np.zeros(len(allowed), int)
    _, people = np.unique(columns[IDENTITY], return_inverse=True)
    for rule in rules or [{}]:
        parts = [(name, columns[find_axis(name, columns)], values) for name, values in rule.items()]
        rows = np.flatnonzero(np.logical_and.reduce([allowed, *(_rows_within(*part) for part in parts)]))
        drawn = [(name, column[rows], values.distribution) for name, column, values in parts if values.distribution]
        rule_counts = np.full(len(rows), copies)
        if drawn and len(rows):
            weights = np.prod([_row_weights(*part, people[rows]) for part in drawn], axis=0)
            for person_rows in rows_by_label(people[rows]):
                # Rounding the running sum, and not each row's share, keeps the person's total.
                ends = np.cumsum(weights[person_rows]) / (weights[person_rows].sum() or 1) * copies * len(person_rows)
                rule_counts[person_rows] = np.diff(ends.round(), prepend=0)
        counts[rows] = np.maximum(counts[rows], rule_counts)
    return counts


def _rows_within(name: str, column: np.ndarray, values: Values) -> np.ndarray:
    if values.listed:
        return np.logical_or.reduce([_rows_equal(name, column, value) for value in values.listed])
    if column.dtype.kind == "U":
        word = next((cell for cell in column.tolist() if cell and not cell.lstrip("+-")[:1].isdigit()), column[0])
        raise ConfigError(f'`{name}` holds text, such as "{word}", so it takes no range or distribution. List values.')
    low = -np.inf if values.low is None else values.low
    high = np.inf if values.high is None else values.high
    return (column >= low - _TOLERANCE) & (column <= high + _TOLERANCE)


def _rows_equal(name: str, column: np.ndarray, value: bool | float | str) -> np.ndarray:
    known = np.unique(column)
    if column.dtype.kind == "U":
        spellings = [text for text in known.tolist() if text.casefold() == text_of(value).strip().casefold()]
        mask = np.isin(column, spellings)
    elif isinstance(value, str):
        raise ConfigError(f'`{name}` holds numbers, and "{value}" is text. Write it without quotes.')
    else:
        mask = np.abs(column - value) <= _TOLERANCE
        known = np.sort(known[np.argsort(np.abs(known - value))[:4]])  # the nearest, for the message
    if not mask.any():
        shown = ", ".join(map(text_of, known[:8].tolist()))
        raise ConfigError(f"No picture has `{name}` {text_of(value)}. Among its values are {shown}.")
    return mask


def _row_weights(name: str, column: np.ndarray, distribution: Distribution, people: np.ndarray) -> np.ndarray:
    """Weigh the rows: each value takes the draws that are nearest to it, and a person's rows with it share them."""
    values, value_of_row = np.unique(column, return_inverse=True)
    margins = np.diff(values)[[0, -1]] / 2 if len(values) > 1 else (0, 0)
    try:
        limited = distribution.limited(values[0] - margins[0], values[-1] + margins[1])
    except ValueError as error:
        raise ConfigError(f"The distribution of `{name}` does not suit the data: {error}.") from error
    draws = [limited.at((step + 0.5) / _QUANTILES) for step in range(_QUANTILES)]
    shares = np.bincount(((values[1:] + values[:-1]) / 2).searchsorted(draws), minlength=len(values))
    _, cell, rows_in_cell = np.unique(people * len(values) + value_of_row, return_inverse=True, return_counts=True)
    return shares[value_of_row] / rows_in_cell[cell]

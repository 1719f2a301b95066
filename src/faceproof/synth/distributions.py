"""Distributions and grid axes, as a configuration writes them."""

import math
from functools import lru_cache
from statistics import NormalDist
from typing import Any, Self

import numpy as np
from pydantic import Field, model_serializer, model_validator

from faceproof.storage.settings import Section

_KINDS = ("constant", "uniform", "normal", "choice", "mixture")
_MAX_STEPS = 100_000
_STANDARD = NormalDist()


class Distribution(Section):
    """A distribution over numbers, written as a constant or as a table with exactly one of the kinds below."""

    constant: float | None = None
    uniform: tuple[float, float] | None = None
    normal: tuple[float, float] | None = None  # mean and standard deviation
    within: tuple[float, float] | None = None  # where a normal distribution is cut off
    choice: tuple[float, ...] | None = Field(None, min_length=1)
    mixture: tuple["Distribution", ...] | None = Field(None, min_length=1)
    weight: float = Field(1, ge=0)  # in a mixture

    @model_validator(mode="before")
    @classmethod
    def _from_number(cls, value: Any) -> Any:
        if isinstance(value, list | tuple):
            raise ValueError("a list may mean a range or a choice. Write {uniform = [low, high]} or {choice = [...]}")
        if isinstance(value, str | bool):
            raise ValueError(f"expected a number or a table such as {{uniform = [low, high]}}, not {value!r}")
        return value if isinstance(value, dict | Distribution) else {"constant": value}

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        if sum(getattr(self, kind) is not None for kind in _KINDS) != 1:
            raise ValueError(f"expected exactly one of {', '.join(_KINDS)}")
        for low, high in filter(None, (self.uniform, self.within)):
            if low > high:
                raise ValueError(f"the range from {low:g} to {high:g} is empty")
        if self.within and not self.normal:
            raise ValueError("`within` applies only to `normal`")
        if self.normal and self.normal[1] < 0:
            raise ValueError(f"the standard deviation {self.normal[1]:g} is negative")
        if self.mixture and not sum(part.weight for part in self.mixture):
            raise ValueError("the mixture's weights are all zero")
        return self

    @model_serializer
    def _as_written(self) -> Any:
        table = {key: value for key, value in self if value is not None and (key, value) != ("weight", 1)}
        return table["constant"] if list(table) == ["constant"] else table

    def limited(self, low: float, high: float) -> "Distribution":
        """Return the distribution with any normal's tails cut off at these limits.

        Raises:
            ValueError: A value that the settings spell out lies outside the limits.
        """
        values = [self.constant, *(self.uniform or ()), *(self.choice or ()), *(self.within or ())]
        update: dict[str, Any] = {}
        if self.normal and not self.within:
            values.append(self.normal[0])
            update["within"] = (float(low), float(high))
        for value in values:
            if value is not None and not low <= value <= high:
                raise ValueError(f"{value:g} is outside the limits of {low:g} to {high:g}")
        if self.mixture:
            update["mixture"] = tuple(part.limited(low, high) for part in self.mixture)
        return self.model_copy(update=update) if update else self

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return np.array([self.at(quantile) for quantile in rng.random(count).tolist()])

    def at(self, quantile: float) -> float:
        """Turn one uniform draw from [0, 1) into a value of this distribution.

        Every kind uses exactly one draw, so changing one setting leaves the values of all others as they were.
        """
        if self.uniform:
            return self.uniform[0] + quantile * (self.uniform[1] - self.uniform[0])
        if self.choice:
            return self.choice[int(quantile * len(self.choice))]
        if self.normal:
            (mean, deviation), (low, high) = self.normal, self.within or (-math.inf, math.inf)
            start, end = _cdf_at_limits(low, high, mean, deviation or 1)
            draw = _STANDARD.inv_cdf(min(max(start + quantile * (end - start), 1e-12), 1 - 1e-12))
            return min(max(mean + deviation * draw, low), high)
        if self.mixture:
            parts = [part for part in self.mixture if part.weight]
            quantile *= sum(part.weight for part in parts)
            while len(parts) > 1 and quantile >= parts[0].weight:
                quantile -= parts.pop(0).weight
            return parts[0].at(min(quantile / parts[0].weight, 1 - 1e-12))
        assert self.constant is not None
        return self.constant


@lru_cache
def _cdf_at_limits(low: float, high: float, mean: float, deviation: float) -> tuple[float, float]:
    return _STANDARD.cdf((low - mean) / deviation), _STANDARD.cdf((high - mean) / deviation)


def axis_values(value: Any) -> Any:
    """Return a grid axis as a list. It is written as one value, a list, or `{from, to, step}` with both ends."""
    if isinstance(value, int | float | str):
        return [value]
    if not isinstance(value, dict):
        return list(value) if isinstance(value, range) else value
    if unknown := set(value) - {"from", "to", "step"}:
        raise ValueError(f"unknown key `{min(unknown)}`: a range has `from`, `to` and `step`")
    start, end, step = value.get("from", ""), value.get("to", ""), value.get("step", 1)
    if not all(type(number) in (int, float) and abs(number) < 1e15 for number in (start, end, step)):
        raise ValueError("a range needs numbers for `from`, `to` and `step`")
    if not step or (end - start) / step < 0:
        raise ValueError(f"the range from {start:g} to {end:g} in steps of {step:g} is empty")
    if (end - start) / step > _MAX_STEPS:
        raise ValueError(f"the range has more than {_MAX_STEPS:,} steps")
    return [round(start + index * step, 9) for index in range(math.floor((end - start) / step + 1e-9) + 1)]

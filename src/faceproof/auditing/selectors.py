"""Conditions as users write them: `KIND[/REGION][/LEVEL]`, or several of those with `+` between them."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

from faceproof.auditing.keys import CLEAN_KEY, Key, parts_of
from faceproof.auditing.render_conditions import CONDITIONS, MAPS, RENDER_KINDS, Combination, Condition, RenderCondition
from faceproof.degrade.conditions import KINDS, Degradation, Kind
from faceproof.errors import UsageError

NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_PLUS = re.compile(r"\+(?![\d.])")  # One before a digit belongs to a number.
_MAX_PARTS, _MAX_COMBINATIONS = 4, 100
# These are audited only on request. The first does little harm, and the second mirrors the left eye.
_LEFT_OUT_REGIONS = ("outside", "right_eye")


@dataclass(frozen=True)
class Selector:
    """A pattern such as `word/eyes/0.3`. A part that is None matches anything."""

    condition: str | None = None
    region: str | None = None
    level: float | None = None

    @classmethod
    def parse(cls, text: str) -> "Selector":
        condition, *rest = text.strip().lower().split("/")
        levels = [float(part) for part in rest if re.fullmatch(NUMBER, part)]
        regions = [part for part in rest if not re.fullmatch(NUMBER, part)]
        if len(levels) > 1 or len(regions) > 1:
            raise UsageError(f'"{text}" is not a condition. Write KIND[/REGION][/LEVEL], such as rectangle/eyes/0.1.')
        name = CLEAN_KEY[0] if condition == "unaltered" else condition.replace("-", "_")
        return cls(name, regions[0] if regions else None, levels[0] if levels else None)

    def selects(self, key: Key) -> bool:
        condition, region, level = key
        if self.condition is None:
            return condition not in MAPS and level is not None
        if level is None:  # This is a suite's mean, which must be asked for by name.
            return (condition, region) == (self.condition, self.region or "") and self.level is None and "mean" in key
        same_level = self.level is None or math.isclose(level, self.level)
        return condition == self.condition and self.region in (None, region) and same_level


def selectors_of(text: str) -> tuple[Selector, ...]:
    """Return a selector for each part of a combination, or a single one."""
    parts = _PLUS.split(text)
    if len(parts) > _MAX_PARTS:
        raise UsageError(f'"{text}" combines {len(parts)} conditions, above the limit of {_MAX_PARTS}.')
    return tuple(map(Selector.parse, parts))


def selects(selectors: Sequence[Selector], key: Key) -> bool:
    if len(selectors) == 1:
        return selectors[0].selects(key)
    parts = parts_of(key)
    return len(parts) == len(selectors) and all(map(Selector.selects, selectors, parts))


def plan_conditions(asked: Sequence[str | Degradation] | None, *, quick: bool, generated: bool) -> list[Condition]:
    """Return the conditions that were asked for, or those of every kind. They are sorted by kind, region and harm."""
    kinds = CONDITIONS if generated else KINDS
    if asked is None:
        asked = [name for name, kind in kinds.items() if kind.levels]
    planned: set[Condition] = set()
    for request in asked:
        if isinstance(request, Degradation):
            planned.add(request)
        elif (selectors := selectors_of(request)) != (Selector(CLEAN_KEY[0]),):  # That one is always audited.
            choices = [_selected(selector, kinds, quick=quick) for selector in selectors]
            planned.update(choices[0] if len(choices) == 1 else _combinations(request, choices))

    def order(condition: Condition) -> tuple[float, ...]:
        if isinstance(condition, Combination):
            return len(kinds), *(place for part in (condition.first, *condition.afterwards) for place in order(part))
        kind = kinds[condition.kind]
        harm = -condition.level if lower_is_harsher(kind) else condition.level
        return list(kinds).index(condition.kind), kind.all_regions.index(condition.region), harm

    return sorted(planned, key=order)


def _selected(selector: Selector, kinds: dict[str, Kind], *, quick: bool) -> list[Degradation | RenderCondition]:
    name = selector.condition or ""
    is_rendered = name in RENDER_KINDS
    if is_rendered and name not in kinds:
        raise UsageError(
            f"Only generated people can be given another {name}. Leave out DATA, or split a column with --by."
        )
    if name == CLEAN_KEY[0]:
        raise UsageError("clean stands for the unaltered photos. It has no region or level, and joins no combination.")
    if name not in kinds:
        raise UsageError(f'There is no condition "{name}". Choose from {CLEAN_KEY[0]}, {", ".join(kinds)}.')
    regions = [region for region in kinds[name].regions if region not in _LEFT_OUT_REGIONS]
    if selector.region:
        regions = [selector.region]
    elif quick and not is_rendered:
        regions = regions[:1]
    levels = kinds[name].levels[:: 2 if quick else 1] if selector.level is None else (selector.level,)
    if not levels:
        raise UsageError(f"{name} has no default levels. Name one, as in {name}/0.2.")
    condition_class = RenderCondition if is_rendered else Degradation
    return [condition_class(name, level, region) for region in regions for level in levels]


def _combinations(text: str, choices: list[list[Degradation | RenderCondition]]) -> list[Combination]:
    """Combine every level and region of each part with those of the others."""
    if (count := math.prod(map(len, choices))) > _MAX_COMBINATIONS:
        raise UsageError(f'"{text}" makes {count} combinations, above the limit of {_MAX_COMBINATIONS}. Name levels.')
    first, *others = choices
    later = [[part for part in parts if isinstance(part, Degradation)] for parts in others]
    if not all(later):
        raise UsageError(f'In "{text}", only the first condition can be a pose, a light or an expression.')
    if isinstance(first[0], RenderCondition) and any(KINDS[parts[0].kind].needs_crop for parts in later):
        raise UsageError(f'In "{text}", a rendered photo is combined with a condition that needs an aligned crop.')
    return [Combination(part, afterwards) for part in first for afterwards in product(*later)]


def lower_is_harsher(kind: Kind) -> bool:
    """Tell whether the kind's default levels fall, as JPEG's quality does. They are listed mildest first."""
    return kind.levels[:1] > kind.levels[-1:]

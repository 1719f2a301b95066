"""Conditions as users write them, `KIND[/REGION][/LEVEL]`, and requirements on their figures."""

import difflib
import math
import operator
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from faceproof.auditing.render_conditions import CONDITIONS, RENDER_KINDS, RenderCondition
from faceproof.auditing.results import FIGURES, MAPS, Key, Row, key_of
from faceproof.degrade.conditions import KINDS, Degradation
from faceproof.errors import UsageError

_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_REQUIREMENT = re.compile(
    rf"(?:(?P<where>[^:]+):)?(?P<figure>\w+)(?P<sign><=|>=|<|>)(?P<bound>{_NUMBER})(?P<percent>%?)"
)
_SIGNS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}
_LEFT_OUT_REGIONS = ("outside", "right_eye")  # of the default audit: one does little, the other mirrors the left eye


@dataclass(frozen=True)
class Selector:
    condition: str | None = None
    region: str | None = None
    level: float | None = None

    @classmethod
    def parse(cls, text: str) -> "Selector":
        condition, *rest = text.strip().lower().replace("-", "_", text.partition("/")[0].count("-")).split("/")
        levels = [float(part) for part in rest if re.fullmatch(_NUMBER, part)]
        regions = [part for part in rest if not re.fullmatch(_NUMBER, part)]
        if len(levels) > 1 or len(regions) > 1:
            raise UsageError(f'"{text}" is not a condition. Write KIND[/REGION][/LEVEL], such as rectangle/eyes/0.1.')
        return cls(condition, regions[0] if regions else None, levels[0] if levels else None)

    def selects(self, key: Key) -> bool:
        if self.condition is None:
            return key[0] not in MAPS and key[2] is not None
        if key[2] is None:  # a suite's mean, which must be asked for by name
            return key[:2] == (self.condition, self.region or "") and self.level is None and "mean" in key
        same_level = self.level is None or math.isclose(key[2], self.level)
        return key[0] == self.condition and self.region in (None, key[1]) and same_level


def plan_conditions(
    asked: Sequence[str | Degradation] | None, *, quick: bool, generated: bool
) -> list[Degradation | RenderCondition]:
    """What was asked for, or every kind; by kind and region, and mildest first. A quick audit takes fewer of each."""
    kinds, planned = CONDITIONS if generated else KINDS, list[Degradation | RenderCondition]()
    for one in [name for name, kind in kinds.items() if kind.levels] if asked is None else asked:
        if isinstance(one, Degradation):
            planned.append(one)
            continue
        selector = Selector.parse(one)
        name = selector.condition or ""
        if name in RENDER_KINDS and not generated:
            raise UsageError(
                f"Only generated people can be given another {name}. Leave out DATA, or split a column with --by."
            )
        if name not in kinds:
            raise UsageError(f'There is no condition "{name}". Choose from {", ".join(kinds)}.')
        kind, staged = kinds[name], name in RENDER_KINDS
        regions = [region for region in kind.regions if region not in _LEFT_OUT_REGIONS]
        regions = regions[:1] if quick and not staged else regions
        levels = kind.levels[:: 2 if quick else 1] if selector.level is None else (selector.level,)
        if not levels:
            raise UsageError(f"{name} has no default levels. Name one, as in {name}/0.2.")
        planned += [
            (RenderCondition if staged else Degradation)(name, level, at)
            for at in ([selector.region] if selector.region else regions)
            for level in levels
        ]

    def order(one: Degradation | RenderCondition) -> tuple[int, int, float]:
        kind = kinds[one.kind]
        harsher = -1 if kind.levels[:1] > kind.levels[-1:] else 1
        return list(kinds).index(one.kind), kind.all_regions.index(one.region), harsher * one.level

    return sorted(set(planned), key=order)


@dataclass(frozen=True)
class Requirement:
    """`[CONDITION:]FIGURE<=BOUND`. Without a condition it holds for each one."""

    text: str
    selector: Selector
    figure: str
    sign: str
    bound: float

    @classmethod
    def parse(cls, text: str) -> "Requirement":
        if not (match := _REQUIREMENT.fullmatch("".join(text.split()))):
            raise UsageError(f'"{text}" is not a requirement. Write, in quotes, "fnmr<=0.05" or "mask:accuracy>=90%".')
        if (figure := match["figure"].lower()) not in FIGURES:
            near = difflib.get_close_matches(figure, FIGURES, n=1, cutoff=0)[0]
            raise UsageError(f'"{text}" names no column of the results. Did you mean `{near}`?')
        bound = float(match["bound"]) / (100 if match["percent"] else 1)
        if bound > 1 and not figure.endswith(("_count", "_total", "_ratio", "_drop")):
            raise UsageError(f'In "{text}", {figure} is a fraction. Write {bound / 100:g} or {bound:g}%.')
        return cls(text, Selector.parse(match["where"]) if match["where"] else Selector(), figure, match["sign"], bound)

    def check_applies(self, keys: Collection[Key]) -> None:
        if not any(map(self.selector.selects, keys)):
            names = ", ".join(dict.fromkeys(key[0] for key in keys))
            raise UsageError(f'"{self.text}" names no condition, region and level of this audit, which has {names}.')

    def unmet(self, rows: Sequence[Row]) -> list[str]:
        """A sentence for each row that fails. A figure that could not be measured fails too."""
        of_groups = self.figure.endswith("_ratio")
        chosen = {
            (row["model"], key_of(row), row["split"]): row.get(self.figure)
            for row in rows
            if self.selector.selects(key_of(row)) and bool(row["split"]) == of_groups
        }
        if not chosen:
            return [f"{self.text}: no row has this figure."]
        return [
            f"{self.text}: {model} has {'no such figure' if value is None else format(value, '.4g')} for "
            f"{'/'.join(f'{part:g}' if isinstance(part, float) else str(part) for part in key if part)}"
            f"{split and f' by {split}'}."
            for (model, key, split), value in chosen.items()
            if value is None or not _SIGNS[self.sign](value, self.bound)
        ]

"""Conditions as users write them, `KIND[/REGION][/LEVEL]`, and requirements on their figures."""

import difflib
import math
import operator
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from faceproof.auditing.render_conditions import CONDITIONS, RENDER_KINDS, Condition, RenderCondition
from faceproof.auditing.results import FIGURES, MAPS, Key, Row, key_of
from faceproof.degrade.conditions import KINDS, Degradation, Kind
from faceproof.errors import UsageError

_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_REQUIREMENT = re.compile(
    rf"(?:(?P<where>[^:]+):)?(?P<figure>\w+)(?P<sign><=|>=|<|>)(?P<bound>{_NUMBER})(?P<percent>%?)"
)
_SIGNS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}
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
        levels = [float(part) for part in rest if re.fullmatch(_NUMBER, part)]
        regions = [part for part in rest if not re.fullmatch(_NUMBER, part)]
        if len(levels) > 1 or len(regions) > 1:
            raise UsageError(f'"{text}" is not a condition. Write KIND[/REGION][/LEVEL], such as rectangle/eyes/0.1.')
        return cls(condition.replace("-", "_"), regions[0] if regions else None, levels[0] if levels else None)

    def selects(self, key: Key) -> bool:
        condition, region, level = key
        if self.condition is None:
            return condition not in MAPS and level is not None
        if level is None:  # This is a suite's mean, which must be asked for by name.
            return (condition, region) == (self.condition, self.region or "") and self.level is None and "mean" in key
        same_level = self.level is None or math.isclose(level, self.level)
        return condition == self.condition and self.region in (None, region) and same_level


def plan_conditions(asked: Sequence[str | Degradation] | None, *, quick: bool, generated: bool) -> list[Condition]:
    """Return the conditions that were asked for, or those of every kind. They are sorted by kind, region and harm."""
    kinds = CONDITIONS if generated else KINDS
    if asked is None:
        asked = [name for name, kind in kinds.items() if kind.levels]
    planned: set[Condition] = set()
    for request in asked:
        if isinstance(request, Degradation):
            planned.add(request)
            continue
        selector = Selector.parse(request)
        name = selector.condition or ""
        is_rendered = name in RENDER_KINDS
        if is_rendered and not generated:
            raise UsageError(
                f"Only generated people can be given another {name}. Leave out DATA, or split a column with --by."
            )
        if name not in kinds:
            raise UsageError(f'There is no condition "{name}". Choose from {", ".join(kinds)}.')
        regions = [region for region in kinds[name].regions if region not in _LEFT_OUT_REGIONS]
        if selector.region:
            regions = [selector.region]
        elif quick and not is_rendered:
            regions = regions[:1]
        levels = kinds[name].levels[:: 2 if quick else 1] if selector.level is None else (selector.level,)
        if not levels:
            raise UsageError(f"{name} has no default levels. Name one, as in {name}/0.2.")
        condition_class = RenderCondition if is_rendered else Degradation
        planned.update([condition_class(name, level, region) for region in regions for level in levels])

    def order(condition: Condition) -> tuple[int, int, float]:
        kind = kinds[condition.kind]
        harm = -condition.level if lower_is_harsher(kind) else condition.level
        return list(kinds).index(condition.kind), kind.all_regions.index(condition.region), harm

    return sorted(planned, key=order)


def lower_is_harsher(kind: Kind) -> bool:
    """Tell whether the kind's default levels fall, as JPEG's quality does. They are listed mildest first."""
    return kind.levels[:1] > kind.levels[-1:]


@dataclass(frozen=True)
class Requirement:
    """A rule of the form `[CONDITION:]FIGURE<=BOUND`. Without a condition, it must hold under each of them."""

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
        """Return a sentence for each row that fails. A figure that could not be measured fails too."""
        of_groups = self.figure.endswith("_ratio")
        chosen = {
            (row["model"], key_of(row), row["split"]): row.get(self.figure)
            for row in rows
            if self.selector.selects(key_of(row)) and bool(row["split"]) == of_groups
        }
        if not chosen:
            return [f"{self.text}: no row has this figure."]
        sentences = []
        for (model, key, split), value in chosen.items():
            if value is None or not _SIGNS[self.sign](value, self.bound):
                shown = "no such figure" if value is None else f"{value:.4g}"
                condition = "/".join(f"{part:g}" if isinstance(part, float) else str(part) for part in key if part)
                by_split = f" by {split}" if split else ""
                sentences.append(f"{self.text}: {model} has {shown} for {condition}{by_split}.")
        return sentences

"""The rules of `--require`, which put a bound on a figure of the results."""

import difflib
import operator
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from faceproof.auditing.columns import FIGURES, RATES, Row, key_of
from faceproof.auditing.keys import Key, key_text
from faceproof.auditing.selectors import NUMBER, Selector, selectors_of, selects
from faceproof.errors import UsageError

_BOUND = re.compile(rf"(?:(?P<where>[^:]+):)?(?P<figure>\w+)(?P<sign><=|>=|<|>)(?P<bound>{NUMBER})(?P<percent>%?)")
_EACH_GROUP = re.compile(r"\s(?:in|for)\s+(?:each|every)\s+group\b", re.IGNORECASE)
_FOR_MODEL = re.compile(r"\sfor\s", re.IGNORECASE)
_SIGNS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}


@dataclass(frozen=True)
class Requirement:
    """A rule of the form `[CONDITION:]FIGURE<=BOUND [in each group] [for MODEL]`.

    Without a condition, it must hold under each of them, and without a model, for each of them.
    """

    text: str
    condition: tuple[Selector, ...]
    figure: str
    sign: str
    bound: float
    each_group: bool
    model: str | None

    @classmethod
    def parse(cls, text: str) -> "Requirement":
        rest, each_group = _EACH_GROUP.subn("", text)
        rule, *model = _FOR_MODEL.split(rest, maxsplit=1)
        if not (match := _BOUND.fullmatch("".join(rule.split()))):
            raise UsageError(
                f'"{text}" is not a requirement. Write, in quotes, "fnmr<=0.05", "mask:accuracy>=90%", '
                '"clean:fnmr<=0.05 in each group" or "fnmr<=0.2 for MODEL".'
            )
        if (figure := match["figure"].lower()) not in FIGURES:
            near = difflib.get_close_matches(figure, FIGURES, n=1, cutoff=0)[0]
            raise UsageError(f'"{text}" names no column of the results. Did you mean `{near}`?')
        bound = float(match["bound"]) / (100 if match["percent"] else 1)
        if bound > 1 and not figure.endswith(("_count", "_total", "_ratio", "_drop")):
            raise UsageError(f'In "{text}", {figure} is a fraction. Write {bound / 100:g} or {bound:g}%.')
        condition = selectors_of(match["where"]) if match["where"] else (Selector(),)
        return cls(text, condition, figure, match["sign"], bound, bool(each_group), model[0].strip() if model else None)

    def checked(self, keys: Collection[Key], models: dict[str, str]) -> "Requirement":
        """Refuse a rule that binds nothing. `models` has the name in the results for each way to call a model."""
        if not any(selects(self.condition, key) for key in keys):
            names = ", ".join(dict.fromkeys(key[0] for key in keys))
            raise UsageError(f'"{self.text}" names no condition, region and level of this audit, which has {names}.')
        if self.model is None:
            return self
        if self.model not in models:
            names = ", ".join(dict.fromkeys(models.values()))
            raise UsageError(f'"{self.text}" names no model of this audit, which has {names}.')
        return replace(self, model=models[self.model])

    def unmet(self, rows: Sequence[Row]) -> list[str]:
        """Return a sentence for each row that fails. A figure that could not be measured fails too."""
        is_ratio = self.figure.endswith("_ratio")  # Each group of a split has the same one.
        chosen = {
            (row["model"], key_of(row), row["split"], "" if is_ratio else row["group"]): row.get(self.figure)
            for row in rows
            if selects(self.condition, key_of(row)) and bool(row["split"]) == (is_ratio or self.each_group)
        }
        if not chosen:
            return [f"{self.text}: no row has this figure."]
        sentences = []
        for (model, key, split, group), value in chosen.items():
            if value is None or not _SIGNS[self.sign](value, self.bound):
                shown = "no such figure" if value is None else f"{value:.4g}"
                where = f" by {split}" if split else ""
                where += f", in the group “{group}”" if group else ""
                sentences.append(f"{self.text}: {model} has {shown} for {key_text(key)}{where}.")
        return sentences

    def unbound_groups(self, rows: Sequence[Row]) -> list[str]:
        """Name the groups whose rate is beyond the bound of a rule that binds only the rate of all people."""
        rate = self.figure.removesuffix("_high").removesuffix("_low")
        if self.each_group or rate not in (*RATES, "fmr_both"):
            return []
        measured = (row for row in rows if row["split"] and row.get(rate) is not None)
        beyond = (row for row in measured if not _SIGNS[self.sign](row[rate], self.bound))
        names = (f"{row['split']} “{row['group']}”" for row in beyond if selects(self.condition, key_of(row)))
        return list(dict.fromkeys(names))

"""How harsh each kind of condition may be before a model rejects too many genuine pairs."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from faceproof.auditing.columns import Row, key_of
from faceproof.auditing.keys import Key, is_combination, parts_of
from faceproof.auditing.render_conditions import CONDITIONS
from faceproof.auditing.results import ModelAudit
from faceproof.auditing.selectors import lower_is_harsher


@dataclass(frozen=True)
class Limit:
    """Where the rejections under one kind of condition pass the highest acceptable rate, in its worst region.

    Attributes:
        rows: That region's rows, mildest first.
        harmful: The first of them whose rate is too high, if there is one.
        holds_to: The condition up to which the rate is acceptable. It is None if the mildest one is harmful, and lies
            between two audited levels if another is.
    """

    rows: list[Row]
    harmful: Row | None
    holds_to: Key | None

    @property
    def kind(self) -> str:
        return self.rows[0]["condition"]

    @property
    def shown(self) -> Key:
        """The condition at the limit, or the mildest if that is beyond it already."""
        return self.holds_to or key_of(self.rows[0])

    @property
    def urgency(self) -> tuple[float, float]:
        """This sorts limits by how mild a condition does harm, and then by how much."""
        if self.harmful is None:
            return np.inf, -self.rows[-1]["fnmr"]
        return harshness(key_of(self.harmful)), -self.harmful["fnmr"]


def harm_bound(model: ModelAudit, max_fnmr: float) -> float:
    """Return the rate above which a condition does harm. If unaltered photos pass `max_fnmr`, it is added to theirs."""
    unaltered = model.rows[0]["fnmr"]
    return max_fnmr if unaltered <= max_fnmr else unaltered + max_fnmr


def limits_of(model: ModelAudit, max_fnmr: float) -> list[Limit]:
    """Return the limit of each kind of condition, starting with the kind that does harm at the mildest level."""
    by_region: dict[tuple[str, str], list[Row]] = {}
    for row in model.overall_rows[1:]:
        by_region.setdefault(key_of(row)[:2], []).append(row)
    limits = [_limit(rows, harm_bound(model, max_fnmr)) for rows in by_region.values()]
    worst: dict[str, Limit] = {}
    for limit in sorted(limits, key=lambda limit: limit.urgency):
        worst.setdefault(limit.kind, limit)
    return list(worst.values())


def harshness(key: Key) -> float:
    """Place a condition among the default levels of its kind, from 0 for the mildest to 1 for the harshest."""
    if is_combination(key):
        return max(map(harshness, parts_of(key)))
    kind = CONDITIONS[key[0]]
    mildest, *_, harshest = kind.levels or kind.span or kind.limits
    return round(((key[2] or 0) - mildest) / (harshest - mildest), 1)


def _limit(rows: list[Row], bound: float) -> Limit:
    if rows[0]["fnmr"] > bound:
        return Limit(rows, rows[0], None)
    for milder, harsher in pairwise(rows):
        if harsher["fnmr"] > bound:
            return Limit(rows, harsher, (*key_of(milder)[:2], _level_at(bound, milder, harsher)))
    return Limit(rows, None, key_of(rows[-1]))


def _level_at(bound: float, milder: Row, harsher: Row) -> float:
    """Interpolate the log odds, as rates rise along an S-shaped curve, and round towards the milder level."""
    half_a_pair = 0.5 / milder["fnmr_total"]
    rates = np.clip([bound, milder["fnmr"], harsher["fnmr"]], half_a_pair, 1 - half_a_pair)
    wanted, *known = np.log(rates / (1 - rates))
    levels = milder["level"], harsher["level"]
    level = float(np.interp(wanted, known, levels))
    step = 10 ** (np.floor(np.log10(max(map(abs, levels)))) - 1)
    rounded = np.ceil if lower_is_harsher(CONDITIONS[milder["condition"]]) else np.floor
    return float(f"{np.clip(rounded(round(level / step, 6)) * step, *sorted(levels)):.6g}")

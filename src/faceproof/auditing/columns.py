"""The columns of an audit's results."""

from typing import Any

from faceproof.auditing.keys import Key

Row = dict[str, Any]  # The keys are among `COLUMNS`.

RATES = ("fnmr", "fmr", "no_face", "fnmr_with_face", "accuracy", "fnir", "fpir", "rank1")
_PARTS = ("low", "high", "count", "total")
_FIRST_FIGURES = (
    *RATES,
    *("eer", "similarity_drop", "fnmr_ratio", "fmr_ratio"),
    *(f"{rate}_{part}" for rate in RATES for part in _PARTS),
)
# New columns go last, as programs may read the others by their position.
_LAST_FIGURES = ("fmr_both", *(f"fmr_both_{part}" for part in _PARTS), "fmr_both_ratio")
FIGURES = (*_FIRST_FIGURES, *_LAST_FIGURES)
COLUMNS = (
    *("model", "condition", "region", "level", "split", "group"),
    *_FIRST_FIGURES,
    *("threshold", "search_threshold", "note"),
    *_LAST_FIGURES,
)


def key_of(row: Row) -> Key:
    return row["condition"], row["region"], row["level"]

"""Which conditions to train on: those that the user names, or the worst of an audit."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from faceproof.auditing.results import MAPS, Row
from faceproof.degrade.conditions import KINDS
from faceproof.errors import DatasetError, UsageError
from faceproof.storage.files import PathLike
from faceproof.storage.header_tables import read_table
from faceproof.storage.text_tables import column_name, decimal_number
from faceproof.training.recipe import Choice

_MOST_KINDS = 6
_SLIGHT = 0.02  # more genuine pairs rejected than on clean photos
# A drawn mask stands for real ones, which come in all cuts and fabrics.
_STAND_INS = {"mask": "cloth"}


def named_aims(names: Iterable[str]) -> list[Any]:
    """As a recipe's `augment.degradations`."""
    try:
        choices = [Choice.model_validate(name.strip()) for names in names for name in names.split(",") if name.strip()]
    except ValueError as error:
        cause = error.errors()[0]["msg"].removeprefix("Value error, ")  # type: ignore[attr-defined]
        raise UsageError(f"--against takes conditions, or the results of an audit. {cause}") from error
    return _with_stand_ins([choice.model_dump(mode="json", exclude_none=True) for choice in choices])


def worst_of(rows: Sequence[Row], origin: object) -> list[Any]:
    """The first model's worst kinds of condition, each weighted by the genuine pairs that it loses at worst."""
    model = next((row.get("model") for row in rows if row["condition"] != "clean"), None)
    rows = [row for row in rows if row.get("model") == model and not row.get("split")]
    clean = next((row["fnmr"] or 0 for row in rows if row["condition"] == "clean"), 0)
    harm: dict[str, float] = {}
    levels: dict[str, list[float]] = {}
    for row in rows:
        kind = row["condition"]
        if kind.startswith("partial_"):  # the suite's protocols
            kind = "centred_patch" if row.get("region") == "centred" else "patch"
        if kind in KINDS.keys() - MAPS and row["level"] is not None and row["fnmr"] is not None:
            harm[kind] = max(harm.get(kind, 0), row["fnmr"] - clean)
            levels.setdefault(kind, []).append(row["level"])
    worst = sorted((kind for kind in harm if harm[kind] > _SLIGHT), key=lambda kind: -harm[kind])[:_MOST_KINDS]
    if not worst:
        raise DatasetError(f"{origin} shows no harm from any condition that can be trained on. Name some instead.")
    spans = {kind: {"uniform": (min(own), max(own))} if len(set(own)) > 1 else own[0] for kind, own in levels.items()}
    return _with_stand_ins([{"kind": kind, "level": spans[kind], "weight": round(harm[kind], 3)} for kind in worst])


def read_results(path: PathLike) -> list[Row]:
    """An audit's folder, or its `results.csv`."""
    file = Path(path, "results.csv") if Path(path).is_dir() else Path(path)
    expected = "the results of an audit, with the columns `condition`, `level` and `fnmr`"
    header, body = read_table(file, lambda names: {"condition", "level", "fnmr"} <= set(names), expected)
    rows = []
    for line, cells in body:
        row: Row = dict(zip(header, cells, strict=True))
        row["condition"] = column_name(row["condition"])
        for name in ("level", "fnmr"):
            text = row[name]
            value = decimal_number(text.removesuffix("%"))
            if text and (value is None or not math.isfinite(value)):
                raise DatasetError(f'{file}, line {line}: `{name}` is "{text}", and not a number.')
            row[name] = value and value / (100 if text.endswith("%") else 1)
        rows.append(row)
    if not rows:
        raise DatasetError(f"{file} has a header, but no results.")
    return rows


def _with_stand_ins(choices: list[dict[str, Any]]) -> list[Any]:
    return choices + [one | {"kind": _STAND_INS[one["kind"]]} for one in choices if one["kind"] in _STAND_INS]

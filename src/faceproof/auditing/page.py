"""The audit's report."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from faceproof.auditing.face_map import face_map
from faceproof.auditing.findings import baseline, comparison, findings, overall_rows, worst_of_each_kind
from faceproof.auditing.render_conditions import MAP_LIGHTS, MAP_YAWS, YAW_BY_LIGHT
from faceproof.auditing.results import (
    CLEAN_KEY,
    MAP_CONDITION,
    AuditResults,
    Key,
    ModelAudit,
    NotablePair,
    Row,
    key_of,
)
from faceproof.auditing.video_suite import BLURRED, SHARP, SIZES, STRANGERS
from faceproof.auditing.wording import KNOWN_KINDS, label
from faceproof.degrade.occlusions import GRID
from faceproof.evaluation.views import CLEAN
from faceproof.report import plots
from faceproof.report.pages import photo_uri, write_page
from faceproof.report.wording import title

_THUMBNAIL = 112
_EXAMPLES_PER_KIND = 3
_WORST_IN_PLOTS = 4


def write_audit_page(
    path: Path,
    results: AuditResults,
    provenance: Mapping[str, str],
    unmet: Sequence[str] | None,
    verdict: tuple[list[str], bool] | None,
    *,
    faces: bool,
) -> None:
    """`unmet` is None where nothing was required. A `verdict` is its sentences, and whether they are bad news."""
    by_accuracy = bool(results.suite)
    kinds = [row["condition"] for row in worst_of_each_kind(results.models[0], by_accuracy=by_accuracy)]
    kinds = list(BLURRED) if results.suite == "video" else kinds
    examples = _examples(results) if faces else {}
    write_page(
        path,
        Path(__file__).with_suffix(".html"),
        private=faces,
        results=results,
        unmet=unmet,
        verdict=verdict,
        comparison=comparison(results),
        models=[_model_section(results, model, faces) for model in results.models],
        kinds=[_kind_card(results, kind, examples) for kind in kinds],
        provenance=provenance,
    )


def _examples(results: AuditResults) -> dict[Key, str]:
    """Every condition on one face."""
    for row in results.example_rows:
        if pictures := results.models[0].embedder.pictures(
            results.samples, row, list(results.views.values()), _THUMBNAIL
        ):
            return dict(zip(results.views, map(photo_uri, pictures), strict=True))
    return {}


def _kind_card(results: AuditResults, kind: str, examples: dict[Key, str]) -> dict[str, Any]:
    figure = "accuracy" if results.suite else "fnmr"
    rows = [[row for row in overall_rows(model) if row["condition"] == kind] for model in results.models]
    regions = list(dict.fromkeys(row["region"] for row in rows[0]))
    falling = kind not in KNOWN_KINDS or KNOWN_KINDS[kind].levels[:1] > KNOWN_KINDS[kind].levels[-1:]
    levels = sorted({row["level"] for row in rows[0]}, reverse=falling)
    several, series = len(results.models) > 1, []
    for number, (model, own) in enumerate(zip(results.models, rows, strict=True)):
        for index, region in enumerate(regions):
            start = next((row for row in model.rows if key_of(row) == (SHARP, region, 0)), model.rows[0])
            line = [start, *(row for row in own if row["region"] == region)]
            series.append(
                plots.Series(
                    ", ".join(filter(None, [model.name * several, region.replace("_", " ")])),
                    x=[0, *(1 + levels.index(row["level"]) for row in line[1:])],
                    values=[row[figure] for row in line],
                    colour=number if several else index,
                    marker=index,
                    band=[(row[f"{figure}_low"], row[f"{figure}_high"]) for row in line],
                    dotted=[] if results.suite else [row["no_face"] for row in line],
                )
            )
    ticks = ["clean", *(f"{level:g}" for level in levels)]
    meaning = KNOWN_KINDS[kind if kind in KNOWN_KINDS else "patch"].level
    y_label, floor = ("Accuracy", 0.45) if results.suite else ("Genuine pairs rejected", 0)
    # One example for each level, going through the regions in turn.
    shown = [levels[at] for at in np.unique(np.linspace(0, len(levels) - 1, _EXAMPLES_PER_KIND).astype(int))]
    keys = [(kind, regions[index % len(regions)], level) for index, level in enumerate(shown)]
    if results.suite == "video":  # the last frame, and what the aggregator makes of the ten
        keys = [(kind, region, levels[-1]) for region in (regions[0], regions[-1])]
        floor = np.floor(20 * min(low for one in series for low, _ in one.band)) / 20 - 0.01
    return {
        "title": title(kind),
        "plot": plots.rates_plot(series, ticks, meaning[0].upper() + meaning[1:], y_label, floor=floor),
        "examples": [
            (label(key).partition(", ")[2] or "clean", examples[key]) for key in (CLEAN_KEY, *keys) if key in examples
        ],
    }


def _model_section(results: AuditResults, model: ModelAudit, faces: bool) -> dict[str, Any]:
    worst = worst_of_each_kind(model, by_accuracy=bool(results.suite))
    keys = [CLEAN_KEY, *map(key_of, worst[:_WORST_IN_PLOTS])]
    shown = [(key, model.distributions[key]) for key in keys[:3]]
    low = min(model.threshold, *(one.edges[0] for _, one in shown))
    span = (low - 0.02 * (1 - low), 1 + 0.02 * (1 - low))
    groups = [row for row in model.rows if row["split"] and key_of(row) == CLEAN_KEY]
    means = [row for row in model.rows if row["level"] is None]

    def labelled(rows: list[Row]) -> list[tuple[str, Row]]:
        return [(label(key_of(row)), row) for row in rows]

    def pairs(notable: list[NotablePair]) -> list[dict[str, Any]]:
        return [vars(pair) | {"sides": [side(pair.first), side(pair.second)]} for pair in notable]

    def side(row: int) -> dict[str, str]:
        pictures = model.embedder.pictures(results.samples, row, [CLEAN], _THUMBNAIL) if faces else None
        person = results.samples.identities[row] if results.samples.identities else ""
        file = results.samples.key(row)
        named = file if person.casefold() in file.casefold() else f"{file} ({person})"
        return {"name": named, "photo": photo_uri(pictures[0]) if pictures else ""}

    return {
        "audit": model,
        "baseline": baseline(results, model),
        "findings": findings(results, model),
        "summary": labelled([model.rows[0], *(means or worst)]),
        "all_rows": labelled(overall_rows(model)),
        "splits": {
            split: [(row["group"], row) for row in groups if row["split"] == split]
            for split in dict.fromkeys(row["split"] for row in groups)
        },
        "by_method": _by_method(model),
        "map": _map(model),
        "yaw_by_light": _yaw_by_light(model),
        "det": plots.det_plot({label(key): model.distributions[key].curve for key in keys}),
        "scores": [
            (label(key), plots.scores_plot(one.edges, one.genuine, one.impostor, model.threshold, span))
            for key, one in shown
        ],
        "worst_genuine": pairs(model.worst_genuine),
        "worst_impostor": pairs(model.worst_impostor),
        "label_errors": pairs(model.label_errors),
    }


def _by_method(model: ModelAudit) -> list[dict[str, Any]]:
    """Table 6.3, for the video suite."""
    accuracy = {key_of(row): row["accuracy"] for row in overall_rows(model)}
    pools = [pool for condition, pool, _ in accuracy if condition == SHARP]
    return [
        {
            "title": title(name),
            "columns": ["Sharp", *(f"{size} px" for size in SIZES), "2 strangers"],
            "rows": {
                pool.replace("_", " "): [
                    accuracy[key]
                    for key in ((SHARP, pool, 0), *((name, pool, size) for size in SIZES), (STRANGERS, pool, 2))
                ]
                for pool in pools
            },
        }
        for name in (BLURRED if pools else ())
    ]


def _yaw_by_light(model: ModelAudit) -> dict[str, Any] | None:
    cells = [row for row in model.rows if row["condition"] == YAW_BY_LIGHT]
    if not cells:
        return None
    rates = np.reshape([row["fnmr"] for row in cells], (len(MAP_LIGHTS), len(MAP_YAWS)))
    plot = plots.heat_map(
        rates, MAP_YAWS, MAP_LIGHTS, "Yaw, in degrees", "Light direction, in degrees", "Genuine pairs rejected"
    )
    return {"plot": plot, "pairs": cells[0]["fnmr_total"]}


def _map(model: ModelAudit) -> str | None:
    drops = [row["similarity_drop"] for row in model.rows if row["condition"] == MAP_CONDITION][-(GRID**2) :]
    if len(drops) < GRID**2 or all(drop is None for drop in drops):
        return None
    return face_map(np.array(drops, float).reshape(GRID, GRID))

"""The audit's own plots: its results by the level of a condition, and where on a face an occlusion harms most."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from faceproof.auditing.columns import key_of
from faceproof.auditing.keys import CLEAN_KEY, Key
from faceproof.auditing.results import AuditResults
from faceproof.auditing.selectors import lower_is_harsher
from faceproof.auditing.video_suite import SHARP
from faceproof.auditing.wording import KNOWN_KINDS, label
from faceproof.degrade.face_frame import CENTRES, SIDE
from faceproof.report import plots
from faceproof.report.chart import Chart, Margins, Style
from faceproof.report.wording import title

_EXAMPLES_PER_KIND = 3
_LEVELS_BESIDE_LONG_TICK = 6  # With more, the first two labels would touch.


def level_card(results: AuditResults, kind: str, examples: dict[Key, str]) -> dict[str, Any]:
    """Return the kind's title, its plot, and a few of the `examples` with their captions."""
    rows = [row for row in results.models[0].overall_rows if row["condition"] == kind]
    regions = list(dict.fromkeys(row["region"] for row in rows))
    described = KNOWN_KINDS.get(kind, KNOWN_KINDS["patch"])  # The protocols of the partial suite are all patches.
    levels = sorted({row["level"] for row in rows}, reverse=lower_is_harsher(described))
    series = _series(results, kind, regions, levels)
    y_label, floor = ("Accuracy", 0.45) if results.suite else ("Genuine pairs rejected", 0)
    if results.suite == "video":  # The examples are the last frame, and what the aggregator makes of all ten.
        keys = [(kind, region, levels[-1]) for region in (regions[0], regions[-1])]
        floor = np.floor(20 * min(low for line in series for low, _ in line.band)) / 20 - 0.01
    else:  # Each example has another level, and they go through the regions in turn.
        shown = np.unique(np.linspace(0, len(levels) - 1, _EXAMPLES_PER_KIND).astype(int))
        keys = [(kind, regions[turn % len(regions)], levels[index]) for turn, index in enumerate(shown)]
    ticks = ["unaltered" if len(levels) <= _LEVELS_BESIDE_LONG_TICK else "as is", *(f"{level:g}" for level in levels)]
    plot = plots.rates_plot(series, ticks, described.level[0].upper() + described.level[1:], y_label, floor=floor)
    photos = [
        (label(key).partition(", ")[2] or "unaltered", examples[key]) for key in (CLEAN_KEY, *keys) if key in examples
    ]
    return {"title": title(kind), "plot": plot, "examples": photos}


def _series(results: AuditResults, kind: str, regions: list[str], levels: list[float]) -> list[plots.Series]:
    """Return a line for each model and region. It starts at the clean result."""
    figure = "accuracy" if results.suite else "fnmr"
    has_several_models = len(results.models) > 1
    series = []
    for model_index, model in enumerate(results.models):
        for region_index, region in enumerate(regions):
            start = next((row for row in model.rows if key_of(row) == (SHARP, region, 0)), model.rows[0])
            rows = [start, *(row for row in model.overall_rows if key_of(row)[:2] == (kind, region))]
            names = [model.name if has_several_models else "", region.replace("_", " ")]
            line = plots.Series(
                ", ".join(filter(None, names)),
                x=[0, *(1 + levels.index(row["level"]) for row in rows[1:])],
                values=[row[figure] for row in rows],
                colour=model_index if has_several_models else region_index,
                marker=region_index,
                band=[(row[f"{figure}_low"], row[f"{figure}_high"]) for row in rows],
                dotted=[] if results.suite else [row["no_face"] for row in rows],
            )
            series.append(line)
    return series


def face_map(drops: np.ndarray) -> str:
    """Draw a square grid of drops in similarity over the outline of a face, and return the plot as a data URI."""
    count, largest = len(drops), max(float(np.nanmax(drops)), 1e-6)
    chart = Chart(274, 206, (-0.5, count - 0.5), (count - 0.5, -0.5), Margins(14, 9, plots.COLOUR_BAR_MARGIN, 9))
    ticks = {drop / largest: f"{drop:g}" for drop in plots.round_ticks(0, largest)}
    plots.draw_cells(chart, drops / largest, "YlOrRd", ticks, "Drop in similarity")
    head, mouth = _arc((80, 76), 61, 84), _arc((80, 117), 20, 8, np.pi)
    eyes = [_arc(CENTRES[eye], 11, 4.5) for eye in ("left_eye", "right_eye")]
    nose = np.array([(78, 70), (70, 98), (80, 103), (90, 98)])
    for points in (head, *eyes, nose, mouth):
        x, y = points.T * count / SIDE - 0.5
        chart.line(x, y, Style("#222222", width=1.2))
    return chart.finish()


def _arc(centre: ArrayLike, half_width: float, half_height: float, angle: float = 2 * np.pi) -> np.ndarray:
    """Return points (N, 2) on an ellipse, which begin at its right and go on below its centre."""
    angles = np.linspace(0, angle, 60)
    return np.add(centre, np.c_[half_width * np.cos(angles), half_height * np.sin(angles)])

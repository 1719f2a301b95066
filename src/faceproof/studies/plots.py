"""A bias study's recognition rates along its axes, as Kortylewski et al. plot them."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations, pairwise
from statistics import fmean
from typing import Any

import numpy as np

from faceproof.report.plots import Series, heat_map, rates_plot, round_ticks
from faceproof.report.wording import title
from faceproof.studies.results import Row, StudyResults, grouped, rates_by_seed

Plot = tuple[str, str]  # a caption, and the plot as a data URI

_RATE = "Recognition rate"
_ANGLES = ("yaw", "pitch", "roll", "light", "elevation")
_NETWORKS = {"alexnet": "AlexNet", "vgg16": "VGG-16"}
_MAX_PANELS = 12


def network_name(name: str) -> str:
    return _NETWORKS.get(name) or (f"ResNet-{name[6:]}" if name.startswith("resnet") and name[6:].isdigit() else name)


def case_plots(results: StudyResults, case: str) -> Iterator[Plot]:
    """Yield a line plot along each axis, and a heat map for each pair of numeric axes.

    The first text axis with few values gets no plot of its own: the others are plotted once for each of its values.
    """
    rows = grouped(results.rows, "case").get(case, [])
    numeric = [axis for axis in results.axes if not any(isinstance(row[axis], str) for row in rows)]
    text = [axis for axis in results.axes if axis not in numeric]
    panel_axes = [axis for axis in text if numeric and len(grouped(rows, axis)) <= _MAX_PANELS][:1]
    panels = [{axis: value} for axis in panel_axes for value in grouped(rows, axis)]
    for panel in panels or [{}]:
        where = "".join(f", {axis} {value}" for axis, value in panel.items())
        for axis in numeric + [axis for axis in text if axis not in panel_axes]:
            if any(row[axis] is not None for row in _rows_matching(rows, panel)):
                yield f"By {axis}{where}", _line_plot(results, case, axis, panel)
    for x, y in combinations(numeric, 2):
        for name, cells in grouped([row for row in rows if None not in (row[x], row[y])], "architecture").items():
            yield f"{network_name(name)}, by {x} and {y}", _rate_map(cells, results.cases[case].training_cells, x, y)


def _rows_matching(rows: Sequence[Row], cell: Row) -> list[Row]:
    return [row for row in rows if all(row[axis] == value for axis, value in cell.items())]


def _label(axis: str) -> str:
    return f"{title(axis)}, in degrees" if axis in _ANGLES else title(axis)


def _line_plot(results: StudyResults, case: str, axis: str, panel: Row) -> str:
    """Plot each network's rate along an axis, with its baseline dotted and the values of training shaded."""

    def training_counts(name: str) -> dict[float | str, int]:
        groups = grouped(_rows_matching(results.cases[name].training_cells, panel), axis)
        return {value: sum(cell["images"] for cell in cells) for value, cells in groups.items() if value is not None}

    def seed_rates(name: str, network: str) -> dict[float | str, list[float]]:
        groups = grouped(_rows_matching(results.rows, panel | {"case": name, "architecture": network}), axis)
        return {value: rates_by_seed(groups[value]) for value in sorted(groups.keys() - {None})}

    counts = training_counts(case)
    tested = {row[axis] for row in _rows_matching(results.rows, panel | {"case": case})} - {None}
    values = sorted(tested | counts.keys())
    positions = np.arange(len(values), dtype=float) if isinstance(values[0], str) else np.array(values, float)
    # The baseline is the first that was trained on the same values, or else the first of all.
    baselines = results.cases[case].baselines
    baseline = min(baselines, key=lambda name: training_counts(name).keys() != counts.keys(), default="")
    series = []
    for index, network in enumerate(grouped(results.rows, "architecture")):
        if rates := seed_rates(case, network):
            x = [positions[values.index(value)] for value in rates]
            means = [fmean(seeds) for seeds in rates.values()]
            band = [(min(seeds), max(seeds)) for seeds in rates.values()]
            baseline_rates = seed_rates(baseline, network)
            dotted = [fmean(baseline_rates.get(value, [np.nan])) for value in rates] if baseline_rates else ()
            series.append(Series(network_name(network), x, means, colour=index, marker=index, band=band, dotted=dotted))
    midpoints = (positions[1:] + positions[:-1]) / 2
    edges = np.r_[positions[0], midpoints, positions[-1]] if len(values) > 1 else positions + np.array([-0.5, 0.5])
    spans = dict(zip(values, pairwise(edges), strict=True))
    shaded = [(*spans[value], counts[value] / max(counts.values())) for value in sorted(counts)]
    return rates_plot(series, _ticks(values, axis), _label(axis), _RATE, shaded=shaded)


def _ticks(values: list[Any], axis: str) -> dict[float, str]:
    """Return labels by their position: up to five names of a text axis, or about seven round numbers."""
    if isinstance(values[0], str):
        return {index: values[index][:12] for index in range(0, len(values), math.ceil(len(values) / 5))}
    if len(values) > 7:
        values = round_ticks(values[0], values[-1], (1, 1.5, 3, 4.5) if axis in _ANGLES else (1, 2, 5))
    return {value: f"{value:g}" for value in values}


def _rate_map(rows: list[Row], trained: Sequence[Row], x: str, y: str) -> str:
    """Draw a heat map of the rates over two axes, with the cells of training outlined."""
    cells, seen = grouped(rows, x, y), grouped(trained, x, y)
    across, up = (sorted({cell[side] for cell in (*cells, *seen)} - {None}) for side in (0, 1))
    grid = [[(column, row) for column in across] for row in up]
    rates = [[fmean(rates_by_seed(cells[cell])) if cell in cells else np.nan for cell in line] for line in grid]
    outlined = np.array([[cell in seen for cell in line] for line in grid])
    return heat_map(np.array(rates), across, up, _label(x), _label(y), _RATE, colours="YlGnBu", outlined=outlined)

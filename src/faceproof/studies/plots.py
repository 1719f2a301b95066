"""A bias study's recognition rates along its axes, as Kortylewski et al. plot them."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from statistics import fmean
from typing import Any

import numpy as np

from faceproof.report.plots import Series, heat_map, rates_plot
from faceproof.report.wording import title
from faceproof.studies.results import Row, StudyResults, grouped, rates_by_seed

RATE = "Recognition rate"
_ANGLES = ("yaw", "pitch", "roll", "light", "elevation")
_NETWORKS = {"alexnet": "AlexNet", "vgg16": "VGG-16"}
_MOST_PANELS = 12


def network_name(name: str) -> str:
    return _NETWORKS.get(name) or (f"ResNet-{name[6:]}" if name.startswith("resnet") and name[6:].isdigit() else name)


def case_plots(results: StudyResults, case: str) -> Iterator[tuple[str, str]]:
    """Captions and plots. An axis of text splits those of numbers into panels, or has a plot of its own."""
    rows = grouped(results.rows, "case").get(case, [])
    numeric = [axis for axis in results.axes if not any(isinstance(row[axis], str) for row in rows)]
    text = [axis for axis in results.axes if axis not in numeric]
    panels = [axis for axis in text if numeric and len(grouped(rows, axis)) <= _MOST_PANELS][:1]
    for panel in ({axis: value} for axis in panels for value in grouped(rows, axis)) if panels else [{}]:
        where = "".join(f", {axis} {value}" for axis, value in panel.items())
        for axis in numeric + [axis for axis in text if axis not in panels]:
            if any(row[axis] is not None for row in _within(rows, panel)):
                yield f"By {axis}{where}", _lines(results, case, axis, panel)
    for x, y in combinations(numeric, 2):
        for name, own in grouped([row for row in rows if None not in (row[x], row[y])], "architecture").items():
            yield f"{network_name(name)}, by {x} and {y}", _map(own, results.cases[case].trained, x, y)


def _within(rows: Sequence[Row], cell: Row) -> list[Row]:
    return [row for row in rows if all(row[axis] == value for axis, value in cell.items())]


def _label(axis: str) -> str:
    return title(axis) + ", in degrees" * (axis in _ANGLES)


def _lines(results: StudyResults, case: str, axis: str, panel: Row) -> str:
    def trained(name: str) -> dict[float | str, int]:
        cells = grouped(_within(results.cases[name].trained, panel), axis)
        return {value: sum(cell["images"] for cell in own) for value, own in cells.items() if value is not None}

    def rates(name: str, network: str) -> dict[float | str, list[float]]:
        own = grouped(_within(results.rows, panel | {"case": name, "architecture": network}), axis)
        return {value: rates_by_seed(own[value]) for value in sorted(own.keys() - {None})}

    seen, networks = trained(case), list(grouped(results.rows, "architecture"))
    values = sorted({row[axis] for row in _within(results.rows, panel | {"case": case})} - {None} | seen.keys())
    is_text = isinstance(values[0], str)
    places: dict[Any, Any] = {value: at if is_text else value for at, value in enumerate(values)}
    baselines = [name for name in results.cases[case].baselines if name in results.cases]
    baseline = next((name for name in baselines if trained(name).keys() == seen.keys()), next(iter(baselines), ""))
    series = []
    for index, network in enumerate(networks):
        if own := rates(case, network):
            other = rates(baseline, network)
            series.append(
                Series(
                    network_name(network),
                    [places[value] for value in own],
                    [fmean(seeds) for seeds in own.values()],
                    colour=index,
                    marker=index,
                    band=[(min(seeds), max(seeds)) for seeds in own.values()],
                    dotted=[fmean(other.get(value, [np.nan])) for value in own] if other else (),
                )
            )
    x = np.array(list(places.values()), float)
    edges = np.r_[x[0], (x[1:] + x[:-1]) / 2, x[-1]] if len(x) > 1 else x + np.array([-0.5, 0.5])
    shaded = [
        (edges[at], edges[at + 1], seen[one] / max(seen.values())) for at, one in enumerate(values) if one in seen
    ]
    if is_text:
        ticks = {place: str(value)[:12] for value, place in list(places.items())[:: -(-len(values) // 5)]}
    else:
        ticks = {place: f"{place:g}" for place in _round_places(x, axis in _ANGLES)}
    return rates_plot(series, ticks, _label(axis), RATE, shaded=shaded)


def _round_places(x: np.ndarray, are_degrees: bool) -> list[float]:
    from matplotlib.ticker import MaxNLocator

    if len(x) <= 7:
        return x.tolist()
    locator = MaxNLocator(7, steps=[1, 1.5, 3, 4.5, 10] if are_degrees else None)
    return [place for place in locator.tick_values(x[0], x[-1]) if x[0] <= place <= x[-1]]


def _map(rows: list[Row], trained: Sequence[Row], x: str, y: str) -> str:
    cells, seen = grouped(rows, x, y), grouped(trained, x, y)
    across, up = (sorted({cell[side] for cell in (*cells, *seen)} - {None}) for side in (0, 1))
    grid = [[(column, row) for column in across] for row in up]
    rates = [[fmean(rates_by_seed(cells[cell])) if cell in cells else np.nan for cell in line] for line in grid]
    outlined = np.array([[cell in seen for cell in line] for line in grid])
    return heat_map(np.array(rates), across, up, _label(x), _label(y), RATE, colours="YlGnBu", outlined=outlined)

"""Draw plots. Each `*_plot` function and `heat_map` returns an SVG data URI, for the `src` of an `<img>`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from faceproof.metrics.verification import ErrorCurve
from faceproof.report.chart import DASHED, DOTTED, MARKERS, SOLID, Chart, Margins, Style, Ticks, text_width

# Okabe and Ito's colours, which colour-blind readers tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
SHADE = "#f0c84a"
COLOUR_BAR_MARGIN = 72
_FMR_TICKS = (1e-6, 1e-4, 1e-3, 1e-2, 0.1, 0.5)
_FNMR_TICKS = (1e-3, 1e-2, 0.05, 0.2, 0.5, 0.8, 0.95)
_MAX_ROW_NAME = 60


@dataclass(frozen=True)
class Series:
    """One line of a `rates_plot`.

    Attributes:
        name: The line's name in the legend. An empty name leaves it out.
        x: The position of each point on the horizontal axis.
        values: The rate at each point, from 0 to 1.
        colour: An index into `COLOURS`.
        marker: The number of the marker's shape.
        band: The lower and upper bound at each point, drawn as a shaded band.
        dotted: A second rate at each point, drawn as a dotted line.
    """

    name: str
    x: Sequence[float]
    values: Sequence[float]
    colour: int = 0
    marker: int = 0
    band: Sequence[tuple[float, float]] = ()
    dotted: Sequence[float] = ()


def rates_plot(
    series: Sequence[Series],
    ticks: Sequence[str] | Ticks,
    x_label: str,
    y_label: str,
    *,
    floor: float = 0,
    shaded: Sequence[tuple[float, float, float]] = (),
) -> str:
    """Plot rates as lines, on a vertical axis from `floor` to 1.

    `ticks` holds the labels at 0, 1, 2 and so on, or maps positions to labels. Each entry of `shaded` is the start
    and end of a span to highlight, and a strength from 0 to 1.
    """
    places: Ticks = ticks if isinstance(ticks, Mapping) else dict(enumerate(ticks))
    positions = [*places, *(x for line in series for x in line.x), *(x for span in shaded for x in span[:2])]
    chart = Chart(288, 209, _padded(positions), (floor, 1))
    chart.x_axis(places, x_label)
    chart.y_axis(_per_cent(round_ticks(floor, 1)), y_label)
    for start, end, strength in shaded:
        chart.box((start, end), (floor, 1), SHADE, 0.1 + 0.25 * strength)
    for line in series:
        colour, marker = COLOURS[line.colour % len(COLOURS)], MARKERS[line.marker % len(MARKERS)]
        style = Style(colour, marker=marker, radius=2.5 if len(line.x) < 20 else 1.7)
        if line.band:
            low, high = zip(*line.band, strict=True)
            chart.area(line.x, low, high, colour, 0.13)
        if line.dotted:
            chart.line(line.x, line.dotted, Style(colour, dashes=DOTTED))
        chart.line(line.x, line.values, style)
        if line.name:
            chart.legend.append((line.name, style))
    return chart.finish()


def det_plot(curves: Mapping[str, ErrorCurve]) -> str:
    """Plot named error curves on normal-deviate axes, where two Gaussian score distributions give a straight line."""
    deviates = np.vectorize(lambda rate: NormalDist().inv_cdf(min(max(rate, 1e-9), 1 - 1e-9)))
    lowest = max(min(1 / curve.impostors for curve in curves.values()), 1e-7)
    chart = Chart(317, 259, deviates([min(lowest, 0.05), 0.6]), deviates([5e-4, 0.985]))
    fmr_ticks, fnmr_ticks = (
        {float(deviates(rate)): label for rate, label in _per_cent(rates).items()}
        for rates in (_FMR_TICKS, _FNMR_TICKS)
    )
    chart.x_axis(fmr_ticks, "False match rate")
    chart.y_axis(fnmr_ticks, "False non-match rate")
    for index, (name, curve) in enumerate(curves.items()):
        # A long curve is thinned, except at its strict end, which the axis stretches.
        count = len(curve.fmr)
        kept = np.union1d(np.linspace(0, count - 1, 1500).astype(int), np.arange(min(300, count)))
        style = Style(COLOURS[index % len(COLOURS)], dashes=(SOLID, DASHED, DOTTED)[index // len(COLOURS) % 3])
        chart.line(deviates(curve.fmr[kept]), deviates(curve.fnmr[kept]), style)
        chart.legend.append((name, style))
    return chart.finish()


def scores_plot(
    edges: np.ndarray, genuine: np.ndarray, impostor: np.ndarray, threshold: float, span: Sequence[float], colour: int
) -> str:
    """Plot the histograms of genuine and impostor scores, whose bins have these `edges`, over the range `span`."""
    top = 1.05
    chart = Chart(288, 166, span, (0, top), Margins(left=14))
    chart.x_axis({tick: f"{tick:g}" for tick in round_ticks(span[0], span[1])}, "Similarity")
    for counts, name, fill in ((impostor, "impostor", "grey"), (genuine, "genuine", COLOURS[colour % len(COLOURS)])):
        style = Style(fill, width=7, opacity=0.55)
        chart.area(edges.repeat(2)[1:-1], 0, counts.repeat(2) / max(counts.max(), 1), fill, style.opacity)
        chart.legend.append((name, style))
    style = Style("black", width=1, dashes=DASHED)
    chart.line([threshold, threshold], [0, top], style)
    chart.legend.append(("threshold", style))
    return chart.finish()


def heat_map(
    rates: np.ndarray,
    x: Sequence[float],
    y: Sequence[float],
    x_label: str,
    y_label: str,
    meaning: str,
    *,
    colours: str = "YlOrRd",
    outlined: np.ndarray | None = None,
) -> str:
    """Plot rates (len(y), len(x)) as coloured cells, with their values if there is room. NaN leaves a cell blank.

    `meaning` labels the colour bar. `outlined` is a boolean mask of cells to draw a line around.
    """
    rates = np.asarray(rates, float)
    chart = Chart(346, 266, (-0.5, len(x) - 0.5), (-0.5, len(y) - 0.5), Margins(right=COLOUR_BAR_MARGIN))
    draw_cells(chart, rates, colours, _per_cent(round_ticks(0, 1)), meaning)
    if max(rates.shape) < 20:
        size = min(9.5, 100 / max(rates.shape))
        for row, column in np.argwhere(~np.isnan(rates)):
            rate = rates[row, column]
            chart.text(column, row, f"{100 * rate:.0f}", size, "white" if rate > 0.6 else "black")
    if outlined is not None:
        inside, style = np.pad(outlined, 1), Style(COLOURS[1], width=2)
        for row, column in np.argwhere(np.diff(inside[1:-1], axis=1)) - 0.5:
            chart.line([column, column], [row, row + 1], style)
        for row, column in np.argwhere(np.diff(inside[:, 1:-1], axis=0)) - 0.5:
            chart.line([column, column + 1], [row, row], style)
    for draw_axis, values, label in ((chart.x_axis, x, x_label), (chart.y_axis, y, y_label)):
        shown = range(0, len(values), math.ceil(len(values) / 9))
        draw_axis({index: f"{values[index]:g}" for index in shown}, label, grid=False)
    return chart.finish()


def draw_cells(chart: Chart, shares: np.ndarray, colours: str, ticks: Ticks, meaning: str) -> None:
    """Colour the square around each (column, row) by its share from 0 to 1, with Matplotlib's colour map `colours`."""
    from matplotlib import colormaps
    from matplotlib.colors import to_hex

    colour_of = colormaps[colours]
    for row, column in np.argwhere(~np.isnan(shares)):
        chart.box((column - 0.5, column + 0.5), (row - 0.5, row + 0.5), to_hex(colour_of(shares[row, column])))
    chart.colour_bar([to_hex(colour_of(share)) for share in np.linspace(0, 1, 9)], ticks, meaning)


def totals_plot(names: Sequence[str], rates: Sequence[Sequence[float]], published: Sequence[float | None]) -> str:
    """Plot a row for each name, with a dot for the rate of each seed and a diamond for the published rate."""
    labels = [name[:_MAX_ROW_NAME] for name in names]
    in_paper = [rate for rate in published if rate is not None]
    low, high = _padded([*in_paper, *(rate for seeds in rates for rate in seeds)], alone=0.05)
    margins = Margins(left=12 + max(map(text_width, labels)), bottom=22)
    width, height = max(460, margins.left + 200), 34 + 20 * len(names)
    chart = Chart(width, height, (low, min(1, high)), (len(names) - 0.5, -0.5), margins)
    chart.x_axis(_per_cent(round_ticks(max(0, low), min(1, high))))
    chart.y_axis(dict(enumerate(labels)))
    seed = Style(COLOURS[0], width=0, marker=MARKERS[0], radius=3.3, opacity=0.7)
    paper = Style(COLOURS[1], width=0, marker=MARKERS[3], radius=3.3, opacity=0.7)
    for row, seeds in enumerate(rates):
        chart.line([min(seeds), max(seeds)], [row, row], Style(COLOURS[0], width=1))
        chart.line(seeds, [row] * len(seeds), seed)
    chart.legend.append(("One seed here", seed))
    if in_paper:
        chart.line(np.array(published, float), range(len(names)), paper)
        chart.legend.append(("The paper", paper))
    return chart.finish()


def round_ticks(low: float, high: float, steps: Sequence[float] = (1, 2, 5), intervals: int = 7) -> list[float]:
    """Return round numbers that cut a range into at most so many `intervals`, of a step times a power of ten."""
    shortest = (high - low) / intervals
    power = 10.0 ** math.floor(math.log10(shortest))
    step = next(step * power for step in (*steps, 10) if step * power >= shortest)
    return [index * step for index in range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)]


def _per_cent(rates: Sequence[float]) -> Ticks:
    return {rate: f"{100 * rate:g}%" for rate in rates}


def _padded(values: Sequence[float], alone: float = 0.5) -> tuple[float, float]:
    """Return a range that is a little wider than the values. If they are all equal, it extends by `alone`."""
    low, high = min(values), max(values)
    padding = 0.05 * (high - low) or alone
    return low - padding, high + padding

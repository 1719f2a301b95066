"""Draw plots. Each `*_plot` function and `heat_map` returns an SVG data URI, for the `src` of an `<img>`."""

import base64
import io
import math
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import TYPE_CHECKING, Any

import numpy as np

from faceproof.metrics.verification import ErrorCurve

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which colour-blind readers tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
SHADE = "#f0c84a"
_MARKERS = "os^Dv"
_MARGINS = (0.68, 0.5, 0.16, 0.12)  # The left, bottom, right and top margin in inches, which fit short labels.
_FMR_TICKS = (1e-6, 1e-4, 1e-3, 1e-2, 0.1, 0.5)
_FNMR_TICKS = (1e-3, 1e-2, 0.05, 0.2, 0.5, 0.8, 0.95)
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a name with dollar signs stays text
    "svg.fonttype": "none",
    "svg.hashsalt": "faceproof",
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "legend.fontsize": 8.5,
}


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


@dataclass
class _Plot:
    axes: "Axes"
    uri: str = ""
    legend: list = field(default_factory=list)  # of (artist, name)


@contextmanager
def styled_figure(width: float, height: float) -> Iterator["Figure"]:
    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text, with its own fonts
        yield Figure((width, height), layout="constrained")


@contextmanager
def svg_plot(
    width: float = 4.0, height: float = 2.9, margins: tuple[float, float, float, float] | None = None
) -> Iterator[_Plot]:
    """Yield a plot of this size in inches. Draw on its `axes` inside the block, and read its `uri` after it.

    Without `margins`, they are fitted to the labels, which doubles the time.
    """
    with styled_figure(width, height) as figure:
        plot = _Plot(figure.add_subplot())
        yield plot
        if plot.legend:
            artists = [artist for artist, _ in plot.legend]
            names = [_printable(name, 44) for _, name in plot.legend]
            columns = max(1, min(4, 44 // (max(map(len, names)) + 5)))
            figure.set_figheight(height + 0.19 * math.ceil(len(names) / columns))
            place: Any = "lower center" if margins else "outside lower center"
            figure.legend(artists, names, loc=place, ncols=columns, columnspacing=1, borderaxespad=0.2)
        if margins:
            left, bottom, right, top = margins
            total = figure.get_figheight()
            figure.set_layout_engine(None)
            figure.subplots_adjust(left / width, 1 - (height - bottom) / total, 1 - right / width, 1 - top / total)
        file = io.BytesIO()
        figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})
    plot.uri = "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()


def rates_plot(
    series: Sequence[Series],
    ticks: Sequence[str] | Mapping[float, str],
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
    places = ticks if isinstance(ticks, Mapping) else dict(enumerate(ticks))
    with svg_plot(margins=_MARGINS) as plot:
        axes = plot.axes
        for start, end, strength in shaded:
            axes.axvspan(start, end, color=SHADE, alpha=0.1 + 0.25 * strength, linewidth=0, antialiased=False)
        for line in series:
            colour = COLOURS[line.colour % len(COLOURS)]
            marker = _MARKERS[line.marker % len(_MARKERS)]
            size = 4 if len(line.x) < 20 else 2.5
            (artist,) = axes.plot(line.x, line.values, color=colour, marker=marker, markersize=size, clip_on=False)
            if line.name:
                plot.legend.append((artist, line.name))
            if line.band:
                axes.fill_between(line.x, *np.array(line.band).T, color=colour, alpha=0.13, linewidth=0)
            if line.dotted:
                axes.plot(line.x, line.dotted, ":", color=colour)
        axes.set(xlabel=x_label, ylabel=y_label, ylim=(floor, 1))
        axes.set_xticks(list(places), list(places.values()), fontsize=8.5)
        axes.yaxis.set_major_formatter(lambda value, _: f"{100 * value:g}%")
    return plot.uri


def det_plot(curves: Mapping[str, ErrorCurve]) -> str:
    """Plot named error curves on normal-deviate axes, where two Gaussian score distributions give a straight line."""
    deviates = np.vectorize(lambda rate: NormalDist().inv_cdf(min(max(rate, 1e-9), 1 - 1e-9)))
    lowest = max(min(1 / curve.impostors for curve in curves.values()), 1e-7)
    with svg_plot(4.4, 3.6, _MARGINS) as plot:
        axes = plot.axes
        for index, (name, curve) in enumerate(curves.items()):
            # A long curve is thinned, except at its strict end, which the axis stretches.
            count = len(curve.fmr)
            kept = np.union1d(np.linspace(0, count - 1, 1500).astype(int), np.arange(min(300, count)))
            colour = COLOURS[index % len(COLOURS)]
            dashes = ("-", "--", ":")[index // len(COLOURS) % 3]
            (line,) = axes.plot(deviates(curve.fmr[kept]), deviates(curve.fnmr[kept]), color=colour, linestyle=dashes)
            plot.legend.append((line, name))
        for axis, rates in ((axes.xaxis, _FMR_TICKS), (axes.yaxis, _FNMR_TICKS)):
            axis.set_ticks(deviates(rates), [f"{100 * rate:g}%" for rate in rates], fontsize=8.5)
        axes.set(xlabel="False match rate", ylabel="False non-match rate")
        axes.set(xlim=deviates([min(lowest, 0.05), 0.6]), ylim=deviates([5e-4, 0.985]))
    return plot.uri


def scores_plot(
    edges: np.ndarray, genuine: np.ndarray, impostor: np.ndarray, threshold: float, span: Sequence[float], colour: int
) -> str:
    """Plot the histograms of genuine and impostor scores, whose bins have these `edges`, over the range `span`."""
    with svg_plot(4.0, 2.3, (0.16, *_MARGINS[1:])) as plot:
        for counts, name, fill in (
            (impostor, "impostor", "grey"),
            (genuine, "genuine", COLOURS[colour % len(COLOURS)]),
        ):
            shape = plot.axes.stairs(counts / max(counts.max(), 1), edges, fill=True, color=fill, alpha=0.55)
            plot.legend.append((shape, name))
        plot.legend.append((plot.axes.axvline(threshold, color="black", linestyle="--", linewidth=1), "threshold"))
        plot.axes.set(xlabel="Similarity", yticks=[], xlim=span)
        plot.axes.spines["left"].set_visible(False)
    return plot.uri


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
    with svg_plot(4.8, 3.7) as plot:
        axes = plot.axes
        image = axes.imshow(rates, colours, vmin=0, vmax=1, origin="lower", aspect="auto", interpolation="none")
        font: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": min(9.5, 100 / max(rates.shape))}
        if max(rates.shape) < 20:
            for row, column in np.argwhere(~np.isnan(rates)):
                rate = rates[row, column]
                axes.text(column, row, f"{100 * rate:.0f}", color="white" if rate > 0.6 else "black", **font)
        if outlined is not None:
            inside = np.pad(outlined, 1)
            style: dict[str, Any] = {"color": COLOURS[1], "linewidth": 2, "clip_on": False}
            rows, columns = np.nonzero(np.diff(inside[1:-1], axis=1))
            axes.vlines(columns - 0.5, rows - 0.5, rows + 0.5, **style)
            rows, columns = np.nonzero(np.diff(inside[:, 1:-1], axis=0))
            axes.hlines(rows - 0.5, columns - 0.5, columns + 0.5, **style)
        for axis, values in ((axes.xaxis, x), (axes.yaxis, y)):
            every = math.ceil(len(values) / 9)
            axis.set_ticks(range(0, len(values), every), [f"{value:g}" for value in values[::every]])
        axes.set(xlabel=x_label, ylabel=y_label)
        axes.grid(False)
        axes.figure.colorbar(image, label=meaning, format=lambda value, _: f"{value:.0%}")
    return plot.uri


def totals_plot(names: Sequence[str], rates: Sequence[Sequence[float]], published: Sequence[float | None]) -> str:
    """Plot a row for each name, with a dot for the rate of each seed and a diamond for the published rate."""
    with svg_plot(6.4, 0.75 + 0.27 * len(names)) as plot:
        axes = plot.axes
        marks = {}
        for row, (seeds, paper) in enumerate(zip(rates, published, strict=True)):
            style: dict[str, Any] = {"color": COLOURS[0], "clip_on": False}
            axes.plot([min(seeds), max(seeds)], [row, row], linewidth=1, **style)
            marks["One seed here"] = axes.plot(seeds, [row] * len(seeds), "o", alpha=0.7, **style)
            if paper is not None:
                marks["The paper"] = axes.plot(paper, row, "D", color=COLOURS[1], fillstyle="none", clip_on=False)
        plot.legend += [(lines[0], name) for name, lines in marks.items()]
        axes.set_yticks(range(len(names)), [_printable(name, 60) for name in names], fontsize=8.5)
        axes.set(ylim=(len(names) - 0.5, -0.5), xlim=(None, min(1, axes.get_xlim()[1])))
        axes.xaxis.set_major_formatter(lambda value, _: f"{round(100 * value, 3):g}%")
    return plot.uri


def svg_of(uri: str) -> bytes:
    """Return the SVG file that a plot's data URI holds."""
    return base64.b64decode(uri.partition(",")[2])


def _printable(name: str, length: int) -> str:
    return re.sub(r"[\x00-\x1f\ud800-\udfff]", "?", name)[:length]

"""Plots as SVG, ready to stand in a page."""

import base64
import io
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
    """Rates at the levels `x`, which are positions on the axis."""

    name: str
    x: Sequence[float]
    values: Sequence[float]
    colour: int = 0
    marker: int = 0
    band: Sequence[tuple[float, float]] = ()
    dotted: Sequence[float] = ()


@dataclass
class _Drawn:
    axes: "Axes"
    uri: str = ""
    legend: list = field(default_factory=list)


@contextmanager
def styled_figure(width: float, height: float) -> Iterator["Figure"]:
    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text, with its own fonts
        yield Figure((width, height), layout="constrained")


@contextmanager
def svg_plot(width: float = 4.0, height: float = 2.9) -> Iterator[_Drawn]:
    with styled_figure(width, height) as figure:
        drawn = _Drawn(figure.add_subplot())
        yield drawn
        if drawn.legend:
            names = [_printable(name, 44) for _, name in drawn.legend]
            columns = max(1, min(4, 44 // (max(map(len, names)) + 5)))
            figure.set_figheight(height + 0.19 * -(-len(names) // columns))
            figure.legend(
                [line for line, _ in drawn.legend], names, loc="outside lower center", ncols=columns, columnspacing=1
            )
        file = io.BytesIO()
        figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})
    drawn.uri = "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()


def rates_plot(
    series: Sequence[Series],
    ticks: Sequence[str] | Mapping[float, str],
    x_label: str,
    y_label: str,
    *,
    floor: float = 0,
    shaded: Sequence[tuple[float, float, float]] = (),
) -> str:
    """`ticks` stand at 0, 1, ... unless they have places. A `shaded` span has its ends, and a strength up to 1."""
    places = ticks if isinstance(ticks, Mapping) else dict(enumerate(ticks))
    with svg_plot() as drawn:
        axes = drawn.axes
        for start, end, strength in shaded:
            axes.axvspan(start, end, color=SHADE, alpha=0.1 + 0.25 * strength, linewidth=0, antialiased=False)
        for one in series:
            colour, marker = COLOURS[one.colour % len(COLOURS)], _MARKERS[one.marker % len(_MARKERS)]
            size = 4 if len(one.x) < 20 else 2.5
            (line,) = axes.plot(one.x, one.values, color=colour, marker=marker, markersize=size, clip_on=False)
            drawn.legend += [(line, one.name)] if one.name else []
            if one.band:
                axes.fill_between(one.x, *np.array(one.band).T, color=colour, alpha=0.13, linewidth=0)
            if one.dotted:
                axes.plot(one.x, one.dotted, ":", color=colour)
        axes.set(xlabel=x_label, ylabel=y_label, ylim=(floor, 1))
        axes.set_xticks(list(places), list(places.values()), fontsize=8.5)
        axes.yaxis.set_major_formatter(lambda value, _: f"{100 * value:g}%")
    return drawn.uri


def det_plot(curves: Mapping[str, ErrorCurve]) -> str:
    """On normal-deviate axes, where two Gaussian score distributions give a straight line."""
    deviates = np.vectorize(lambda rate: NormalDist().inv_cdf(min(max(rate, 1e-9), 1 - 1e-9)))
    lowest = max(min(1 / curve.impostors for curve in curves.values()), 1e-7)
    with svg_plot(4.4, 3.6) as drawn:
        for index, (name, curve) in enumerate(curves.items()):
            kept = np.unique(
                np.r_[np.linspace(0, len(curve.fmr) - 1, 1500), np.arange(min(300, len(curve.fmr)))].astype(int)
            )
            style: dict[str, Any] = {
                "color": COLOURS[index % len(COLOURS)],
                "linestyle": ("-", "--", ":")[index // len(COLOURS) % 3],
            }
            drawn.legend.append(
                (drawn.axes.plot(deviates(curve.fmr[kept]), deviates(curve.fnmr[kept]), **style)[0], name)
            )
        for axis, rates in (
            (drawn.axes.xaxis, [1e-6, 1e-4, 1e-3, 1e-2, 0.1, 0.5]),
            (drawn.axes.yaxis, [1e-3, 1e-2, 0.05, 0.2, 0.5, 0.8, 0.95]),
        ):
            axis.set_ticks(deviates(rates), [f"{100 * rate:g}%" for rate in rates], fontsize=8.5)
        drawn.axes.set(xlabel="False match rate", ylabel="False non-match rate")
        drawn.axes.set(xlim=deviates([min(lowest, 0.05), 0.6]), ylim=deviates([5e-4, 0.985]))
    return drawn.uri


def scores_plot(
    edges: np.ndarray, genuine: np.ndarray, impostor: np.ndarray, threshold: float, span: Sequence[float]
) -> str:
    with svg_plot(4.0, 2.3) as drawn:
        for counts, name, colour in ((impostor, "impostor", COLOURS[1]), (genuine, "genuine", COLOURS[0])):
            shape = drawn.axes.stairs(counts / max(counts.max(), 1), edges, fill=True, color=colour, alpha=0.55)
            drawn.legend.append((shape, name))
        drawn.legend.append((drawn.axes.axvline(threshold, color="black", linestyle="--", linewidth=1), "threshold"))
        drawn.axes.set(xlabel="Similarity", yticks=[], xlim=span)
        drawn.axes.spines["left"].set_visible(False)
    return drawn.uri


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
    """Rates (y, x), each written in its cell if there is room. NaN is a cell without one."""
    with svg_plot(4.8, 3.7) as drawn:
        axes = drawn.axes
        image = axes.imshow(rates, colours, vmin=0, vmax=1, origin="lower", aspect="auto", interpolation="none")
        font: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": min(9.5, 100 / max(rates.shape))}
        for row, column in np.argwhere(~np.isnan(rates)) if max(rates.shape) < 20 else ():
            rate = rates[row, column]
            axes.text(column, row, f"{100 * rate:.0f}", color="white" if rate > 0.6 else "black", **font)
        if outlined is not None:
            inside, style = np.pad(outlined, 1), dict[str, Any](color=COLOURS[1], linewidth=2, clip_on=False)
            rows, columns = np.nonzero(np.diff(inside[1:-1], axis=1))
            axes.vlines(columns - 0.5, rows - 0.5, rows + 0.5, **style)
            rows, columns = np.nonzero(np.diff(inside[:, 1:-1], axis=0))
            axes.hlines(rows - 0.5, columns - 0.5, columns + 0.5, **style)
        for axis, values in ((axes.xaxis, x), (axes.yaxis, y)):
            every = -(-len(values) // 9)
            axis.set_ticks(range(0, len(values), every), [f"{value:g}" for value in values[::every]])
        axes.set(xlabel=x_label, ylabel=y_label)
        axes.grid(False)
        axes.figure.colorbar(image, label=meaning, format=lambda value, _: f"{value:.0%}")
    return drawn.uri


def totals_plot(names: Sequence[str], rates: Sequence[Sequence[float]], published: Sequence[float | None]) -> str:
    """A line for each name, with a dot for each seed and a mark for the published figure."""
    with svg_plot(6.4, 0.75 + 0.27 * len(names)) as drawn:
        axes, marks = drawn.axes, {}
        for place, (own, theirs) in enumerate(zip(rates, published, strict=True)):
            axes.plot([min(own), max(own)], [place, place], color=COLOURS[0], linewidth=1, clip_on=False)
            marks["One seed here"] = axes.plot(own, [place] * len(own), "o", color=COLOURS[0], alpha=0.7, clip_on=False)
            if theirs is not None:
                marks["The paper"] = axes.plot(theirs, place, "D", color=COLOURS[1], fillstyle="none", clip_on=False)
        drawn.legend += [(lines[0], name) for name, lines in marks.items()]
        axes.set_yticks(range(len(names)), [_printable(name, 60) for name in names], fontsize=8.5)
        axes.set(ylim=(len(names) - 0.5, -0.5), xlim=(None, min(1, axes.get_xlim()[1])))
        axes.xaxis.set_major_formatter(lambda value, _: f"{round(100 * value, 3):g}%")
    return drawn.uri


def svg_of(uri: str) -> bytes:
    return base64.b64decode(uri.partition(",")[2])


def _printable(name: str, length: int) -> str:
    return re.sub(r"[\x00-\x1f\ud800-\udfff]", "?", name)[:length]

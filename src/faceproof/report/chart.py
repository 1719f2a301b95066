"""A pair of axes that is drawn straight into SVG. Loading and running Matplotlib would slow every short audit."""

import base64
import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Literal, NamedTuple
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np
from numpy.typing import ArrayLike

Anchor = Literal["start", "middle", "end"]
Ticks = Mapping[float, str]  # It holds the labels by their position.

# All lengths are in points.
TITLE_SIZE, TICK_SIZE = 10.0, 9.0
SOLID, DASHED, DOTTED = "none", "5 2.5", "1.5 2.5"
# These are the outlines of a circle, a square, a triangle, a diamond and a triangle on its tip, of radius about 1.
MARKERS = (
    "M-1 0a1 1 0 0 0 2 0a1 1 0 0 0-2 0",
    "M-.9-.9h1.8v1.8h-1.8z",
    "M0-1.2l1.2 2.1h-2.4z",
    "M0-1.3l1.3 1.3-1.3 1.3-1.3-1.3z",
    "M0 1.2l1.2-2.1h-2.4z",
)
_GRID = "#e6e6e6"
_TICK_LENGTH = 3.5
_LEGEND_ROW, _LEGEND_SYMBOL, _LEGEND_GAP, _MAX_LEGEND_NAME = 13.5, 17, 6, 44
_NOT_IN_XML = re.compile(r"[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


class Margins(NamedTuple):
    left: float = 49
    bottom: float = 36
    right: float = 14
    top: float = 9


_MARGINS = Margins()


@dataclass(frozen=True)
class Style:
    """How a series is drawn, in the chart and in its legend. A `width` of 0 draws no line."""

    colour: str
    width: float = 1.5
    dashes: str = SOLID
    marker: str = ""
    radius: float = 2.5
    opacity: float = 1


def text_width(text: str, size: float = TICK_SIZE) -> float:
    """Estimate a text's width generously, as the browser draws it with a font of its own."""
    return size * sum(1 if unicodedata.east_asian_width(letter) in "WF" else 0.58 for letter in text)


class Chart:
    """Coordinates are the data's. `x_range` runs from left to right, and `y_range` from the bottom to the top.

    Attributes:
        legend: The names and styles that are listed below the axes.
    """

    def __init__(
        self, width: float, height: float, x_range: ArrayLike, y_range: ArrayLike, margins: Margins = _MARGINS
    ) -> None:
        self.legend: list[tuple[str, Style]] = []
        self._width, self._height = width, height
        self._left, self._right = margins.left, width - margins.right
        self._top, self._bottom = margins.top, height - margins.bottom
        self._x_range, self._y_range = np.asarray(x_range, float), np.asarray(y_range, float)
        self._svg = Element("svg", {"xmlns": "http://www.w3.org/2000/svg", "font-family": "system-ui, sans-serif"})
        _add(self._svg, "rect", width="100%", height="100%", fill="white")
        # The clip is a little larger than the axes, so that a line along an edge keeps its width.
        clip = _path([self._left - 1, self._right + 1], [self._top - 1] * 2) + f"V{self._bottom + 1}H{self._left - 1}z"
        _add(_add(self._svg, "clipPath", id="axes"), "path", d=clip)
        self._behind = _add(self._svg, "g")
        self._clipped = _add(self._svg, "g", clip_path="url(#axes)")
        self._in_front = _add(self._svg, "g")

    def x_axis(self, ticks: Ticks, title: str = "", *, grid: bool = True) -> None:
        self._rule([self._left, self._right], [self._bottom] * 2)
        for x, label in _shown_ticks(self._x(list(ticks)), ticks, self._left, self._right):
            if grid:
                self._rule([x, x], [self._top, self._bottom], _GRID)
            self._rule([x, x], [self._bottom, self._bottom + _TICK_LENGTH])
            self._text(x, self._bottom + 11, label)
        self._text((self._left + self._right) / 2, self._bottom + 25, title, TITLE_SIZE)

    def y_axis(self, ticks: Ticks, title: str = "", *, grid: bool = True) -> None:
        self._rule([self._left] * 2, [self._top, self._bottom])
        for y, label in _shown_ticks(self._y(list(ticks)), ticks, self._top, self._bottom):
            if grid:
                self._rule([self._left, self._right], [y, y], _GRID)
            self._rule([self._left - _TICK_LENGTH, self._left], [y, y])
            self._text(self._left - 6, y, label, anchor="end")
        self._upright_title(9, title)

    def colour_bar(self, colours: Sequence[str], ticks: Ticks, title: str) -> None:
        """Draw a scale in the right margin. It and the positions of `ticks` run from 0 at the bottom to 1."""
        gradient = _add(self._svg, "linearGradient", id="scale", x2=0, y1=1, y2=0)
        for offset, colour in zip(np.linspace(0, 1, len(colours)), colours, strict=True):
            _add(gradient, "stop", offset=offset, stop_color=colour)
        left, width, height = self._right + 10, 10, self._bottom - self._top
        _add(self._in_front, "rect", x=left, y=self._top, width=width, height=height, fill="url(#scale)")
        for share, label in ticks.items():
            y = self._bottom - share * height
            self._rule([left + width, left + width + _TICK_LENGTH], [y, y])
            self._text(left + width + 6, y, label, anchor="start")
        self._upright_title(self._width - 9, title)

    def line(self, x: ArrayLike, y: ArrayLike, style: Style) -> None:
        """Join the points and mark them. A point that is NaN leaves a gap."""
        across, down = self._x(x), self._y(y)
        _stroke(self._clipped, across, down, style)
        if style.marker:
            is_shown = _is_between(across, self._left, self._right) & _is_between(down, self._top, self._bottom)
            for point in np.column_stack([across, down])[is_shown].tolist():
                self._mark(point[0], point[1], style)

    def area(self, x: ArrayLike, low: ArrayLike, high: ArrayLike, colour: str, opacity: float = 1) -> None:
        """Fill the space between two lines, each of which may be one number. Points that are NaN are left out."""
        points = np.array(np.broadcast_arrays(self._x(x), self._y(low), self._y(high)))
        across, lower, upper = points[:, np.isfinite(points).all(axis=0)]
        outline = _path(np.r_[across, across[::-1]], np.r_[lower, upper[::-1]])
        _add(self._clipped, "path", d=outline, fill=colour, opacity=opacity)

    def box(self, x: Sequence[float], y: Sequence[float], colour: str, opacity: float = 1) -> None:
        """Fill the rectangle between two values on each axis. Boxes that touch show no seam."""
        self.area(x, y[0], y[1], colour, opacity)
        self._clipped[-1].set("shape-rendering", "crispEdges")

    def text(self, x: float, y: float, text: str, size: float, colour: str) -> None:
        self._text(float(self._x(x)), float(self._y(y)), text, size).set("fill", colour)

    def finish(self) -> str:
        """Add the legend, and return the chart as a data URI, for the `src` of an `<img>`."""
        height = self._height + self._draw_legend()
        size = {"width": f"{self._width:g}pt", "height": f"{height:g}pt", "viewBox": f"0 0 {self._width:g} {height:g}"}
        self._svg.attrib.update(size)
        return "data:image/svg+xml;base64," + base64.b64encode(tostring(self._svg)).decode()

    def _draw_legend(self) -> float:
        """Fill as many columns as fit, each from the top, and return their height."""
        if not self.legend:
            return 0
        names = [name[:_MAX_LEGEND_NAME] for name, _ in self.legend]
        column_width = _LEGEND_SYMBOL + 2 * _LEGEND_GAP + max(map(text_width, names))
        rows = math.ceil(len(names) / max(1, self._width // column_width))
        left = max(0, (self._width - math.ceil(len(names) / rows) * column_width) / 2) + _LEGEND_GAP
        for index, (name, (_, style)) in enumerate(zip(names, self.legend, strict=True)):
            x, y = left + index // rows * column_width, self._height + (index % rows + 0.4) * _LEGEND_ROW
            _stroke(self._in_front, [x, x + _LEGEND_SYMBOL], [y, y], style)
            self._mark(x + _LEGEND_SYMBOL / 2, y, style)
            self._text(x + _LEGEND_SYMBOL + _LEGEND_GAP, y, name, anchor="start")
        return rows * _LEGEND_ROW

    def _x(self, values: ArrayLike) -> np.ndarray:
        return _scaled(values, self._x_range, self._left, self._right)

    def _y(self, values: ArrayLike) -> np.ndarray:
        return _scaled(values, self._y_range, self._bottom, self._top)

    def _mark(self, x: float, y: float, style: Style) -> None:
        if style.marker:
            place = f"translate({x:.1f} {y:.1f}) scale({style.radius})"
            _add(self._in_front, "path", d=style.marker, transform=place, fill=style.colour, opacity=style.opacity)

    def _rule(self, x: ArrayLike, y: ArrayLike, colour: str = "black") -> None:
        _stroke(self._behind if colour == _GRID else self._in_front, x, y, Style(colour, 0.8))

    def _text(self, x: float, y: float, text: str, size: float = TICK_SIZE, anchor: Anchor = "middle") -> Element:
        element = _add(self._in_front, "text", x=x, y=y, dy=".35em", font_size=size, text_anchor=anchor)
        element.text = _NOT_IN_XML.sub("?", text)
        return element

    def _upright_title(self, x: float, title: str) -> None:
        y = (self._top + self._bottom) / 2
        self._text(x, y, title, TITLE_SIZE).set("transform", f"rotate(-90 {x:g} {y:g})")


def svg_of(uri: str) -> bytes:
    """Return the SVG file that a chart's data URI holds."""
    return base64.b64decode(uri.partition(",")[2])


def _scaled(values: ArrayLike, limits: np.ndarray, start: float, end: float) -> np.ndarray:
    return start + (np.asarray(values, float) - limits[0]) * (end - start) / (limits[1] - limits[0])


def _is_between(positions: np.ndarray, start: float, end: float) -> np.ndarray:
    return (start - 0.1 <= positions) & (positions <= end + 0.1)  # The tolerance allows for rounding.


def _shown_ticks(positions: np.ndarray, ticks: Ticks, start: float, end: float) -> list[tuple[float, str]]:
    labelled = zip(positions.tolist(), ticks.values(), strict=True)
    return list(compress(labelled, _is_between(positions, start, end)))


def _stroke(parent: Element, x: ArrayLike, y: ArrayLike, style: Style) -> None:
    pen = {"stroke": style.colour, "stroke_dasharray": style.dashes, "stroke_linejoin": "round"}
    _add(parent, "path", d=_path(x, y), fill="none", stroke_width=style.width, opacity=style.opacity, **pen)


def _path(x: ArrayLike, y: ArrayLike) -> str:
    commands, command = [], "M"
    for across, down in np.column_stack([x, y]).tolist():
        if math.isfinite(across + down):
            commands.append(f"{command}{across:.1f} {down:.1f}")
        command = "L" if math.isfinite(across + down) else "M"
    return "".join(commands)


def _add(parent: Element, tag: str, **attributes: str | float) -> Element:
    """Append an element. An underscore in an attribute's name stands for a hyphen."""
    texts = {name: value if isinstance(value, str) else f"{value:.4g}" for name, value in attributes.items()}
    return SubElement(parent, tag, {name.replace("_", "-"): text for name, text in texts.items()})

"""Each plot is read back as a person would read it: by the labels on its axes."""

import re
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import colormaps
from matplotlib.colors import to_hex
from scipy.stats import norm

from faceproof.auditing.plots import face_map
from faceproof.metrics.verification import error_curve
from faceproof.report import plots
from faceproof.report.chart import DASHED, DOTTED, svg_of


def parsed(uri):
    return ElementTree.fromstring(svg_of(uri))


def points_of(path):
    return np.array(re.findall(r"-?[\d.]+", path.get("d")), float).reshape(-1, 2)


def paths(svg, **attributes):
    found = svg.iterfind(".//{*}path")
    return [one for one in found if all(one.get(name.replace("_", "-")) == value for name, value in attributes.items())]


def marks(svg, colour):
    places = [one.get("transform") for one in paths(svg, fill=colour) if one.get("transform")]
    return np.array([re.findall(r"-?[\d.]+", place)[:2] for place in places], float)


def read(svg, axis, positions, scale=lambda value: value):
    """Return the values at these positions, by the numbers beside the axis, which must lie on one straight line."""
    anchor = "middle" if axis == "x" else "end"
    labels = [one for one in svg.iterfind(".//{*}text") if re.fullmatch(r"-?[\d.]+%?", one.text or "")]
    labels = [one for one in labels if one.get("text-anchor") == anchor and not one.get("fill")]
    values = [scale(float(one.text.rstrip("%")) / (100 if "%" in one.text else 1)) for one in labels]
    places = [float(one.get(axis)) for one in labels]
    line = np.polyfit(places, values, 1)
    assert np.polyval(line, places) == pytest.approx(values, abs=0.002 * np.ptp(values))
    return np.polyval(line, positions)


def test_rates_lie_where_the_axes_say_and_none_is_drawn_outside_them():
    band = [(0.7, 0.85), (0.5, 0.7), (0.1, 0.3)]
    line = plots.Series("", [-90, 0, 45], [0.8, 0.6, 0.2], band=band, dotted=[0.9, np.nan, 0.5])
    svg = parsed(plots.rates_plot([line], {-90: "-90", 0: "0", 90: "90"}, "Yaw", "Rate", floor=0.45))
    x, y = marks(svg, plots.COLOURS[0]).T
    assert read(svg, "x", x) == pytest.approx([-90, 0], abs=0.1)
    assert read(svg, "y", y) == pytest.approx([0.8, 0.6], abs=0.001)
    (area,) = paths(svg, opacity="0.13")
    assert read(svg, "y", points_of(area)[:, 1]) == pytest.approx([0.7, 0.5, 0.1, 0.3, 0.7, 0.85], abs=0.001)
    (dotted,) = paths(svg, stroke_dasharray=DOTTED)
    assert "L" not in dotted.get("d")


def test_two_gaussians_give_the_straight_line_of_their_distance():
    scores = norm.ppf(np.linspace(0, 1, 20_002)[1:-1])
    svg = parsed(plots.det_plot({"a": error_curve(np.r_[scores + 2, scores], np.arange(40_000) < 20_000)}))
    x, y = points_of(paths(svg, stroke=plots.COLOURS[0])[0]).T
    fmr, fnmr = read(svg, "x", x, norm.ppf), read(svg, "y", y, norm.ppf)
    shown = (np.abs(fmr) < 3) & (np.abs(fnmr) < 3)
    assert shown.sum() > 100
    assert (fmr + fnmr)[shown] == pytest.approx(-2, abs=0.02)


def test_histograms_and_the_threshold_lie_at_their_scores():
    edges, genuine, impostor = np.array([0, 0.2, 0.5, 0.9]), np.array([0, 1, 4]), np.array([9, 0, 0])
    svg = parsed(plots.scores_plot(edges, genuine, impostor, 0.32, (-0.1, 1), 0))
    for fill, fullest in ((plots.COLOURS[0], [0.5, 0.9]), ("grey", [0, 0.2])):
        x, y = points_of(paths(svg, fill=fill)[0]).T
        assert sorted(read(svg, "x", x[y == y.min()])) == pytest.approx(fullest, abs=0.002)
    threshold = points_of(paths(svg, stroke_dasharray=DASHED)[0])
    assert read(svg, "x", threshold[:, 0]) == pytest.approx(0.32, abs=0.002)


def test_a_heat_map_puts_each_rate_and_its_colour_in_its_cell():
    rates = np.array([[0.11, 0.22, np.nan], [0.44, 0.55, 0.99]])
    svg = parsed(plots.heat_map(rates, [-30, 0, 30], [10, 20], "Yaw", "Light", "Rejected"))
    cells = [one for one in svg.iterfind(".//{*}text") if one.get("fill")]
    x, y = (read(svg, axis, [float(cell.get(axis)) for cell in cells]).round() for axis in "xy")
    found = dict(zip((cell.text for cell in cells), zip(x, y, strict=True), strict=True))
    assert found == {"11": (-30, 10), "22": (0, 10), "44": (-30, 20), "55": (0, 20), "99": (30, 20)}
    (darkest,) = paths(svg, fill=to_hex(colormaps["YlOrRd"](0.99)))
    x, y = points_of(darkest).mean(axis=0)
    assert (read(svg, "x", x), read(svg, "y", y)) == pytest.approx((30, 20), abs=0.1)


def test_the_face_map_has_its_first_row_at_the_top():
    drops = np.zeros((7, 7))
    drops[0, 6] = 0.3
    svg = parsed(face_map(drops))
    darkest, others = (
        np.array([points_of(cell).mean(axis=0) for cell in paths(svg, fill=to_hex(colormaps["YlOrRd"](share)))])
        for share in (1.0, 0.0)
    )
    assert darkest[0] == pytest.approx([others[:, 0].max(), others[:, 1].min()])


def test_totals_show_each_seed_and_only_the_rates_that_were_published():
    svg = parsed(plots.totals_plot(["first", "second"], [[0.5, 0.55], [0.7]], [None, 0.859]))
    # The last mark of each colour is the legend's.
    seeds, paper = (marks(svg, colour)[:-1] for colour in plots.COLOURS[:2])
    assert read(svg, "x", np.r_[seeds[:, 0], paper[:, 0]]) == pytest.approx([0.5, 0.55, 0.7, 0.859], abs=0.001)
    rows = {one.text: float(one.get("y")) for one in svg.iterfind(".//{*}text")}
    assert [*seeds[:, 1], *paper[:, 1]] == pytest.approx([rows["first"]] * 2 + [rows["second"]] * 2, abs=0.1)


@pytest.mark.parametrize(
    ("name", "shown"),
    [("</text><script>&amp;", "</text><script>&amp;"), ("$x_1$ 模型", "$x_1$ 模型"), ("a\0\udc80\uffff", "a???")],
)
def test_a_name_stays_text_wherever_it_stands(name, shown):
    svg = parsed(plots.rates_plot([plots.Series(name, [0], [0.5])], [name], name, name))
    assert [one.text for one in svg.iterfind(".//{*}text")].count(shown) == 4


@given(st.floats(-1e3, 1e3), st.floats(1e-3, 1e3))
def test_round_ticks_are_few_evenly_spaced_and_inside_the_range(low, span):
    ticks = np.array(plots.round_ticks(low, low + span))
    assert 2 <= len(ticks) <= 8
    assert low - 1e-6 * span <= ticks[0] < ticks[-1] <= low + span * (1 + 1e-6)
    assert len({f"{step:.3e}" for step in np.diff(ticks)}) == 1
    assert f"{ticks[1] - ticks[0]:.3e}"[:5] in ("1.000", "2.000", "5.000")

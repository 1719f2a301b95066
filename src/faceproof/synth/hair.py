"""Procedural hair for the built-in model: paint on the scalp, and over it a shell whose columns are strands.

Places on the scalp are angles in degrees around its centre: azimuth from the front, and the polar angle from the top.
"""

from dataclasses import dataclass, replace
from functools import cache, lru_cache

import cv2
import numpy as np

from faceproof.synth.model import HeadModel
from faceproof.synth.renderer import Mesh

SCALP_CENTRE = np.array([0, 35, -8])
SCALP_GRID = (49, 21)
_LOWEST = 150
_STRANDS, _ALONG, _FALLING = 200, 13, 6
# The hairline's polar angle, by azimuth: forehead, temple, sideburn, around the ear, nape.
_AZIMUTHS = np.array([0, 14, 28, 42, 52, 62, 70, 75, 80, 85, 95, 107, 116, 130, 180])
_HAIRLINE = np.array([61, 61, 63, 71, 85, 98, 107, 119, 118, 103, 98, 104, 124, 141, 146])
_CORNERS = np.array([0.35, 0.6, 1, 1, 0.5, 0.1, 0, 0, 0, 0, 0, 0, 0, 0, 0])  # where men's hair recedes
_NATURAL = np.array([(0.075, 0.065, 0.065), (0.17, 0.12, 0.095), (0.33, 0.23, 0.16), (0.62, 0.49, 0.33)])
_RED, _GREY = np.array([0.46, 0.22, 0.11]), np.array([0.68, 0.67, 0.66])
_GLOSS = (0.16, 24)

# Shares among women and men.
_STYLES = {"bald": (0, 0.05), "shaved": (0.01, 0.13), "short": (0.09, 0.62), "curly": (0.12, 0.13)}
_STYLES |= {"tied": (0.28, 0.02), "long": (0.5, 0.05)}


@dataclass(frozen=True)
class _Cut:
    style: str
    hairline: np.ndarray  # at _AZIMUTHS
    colour: np.ndarray
    top: float  # thickness, in mm
    sides: float
    fringe: float  # degrees below the hairline


def scalp_directions() -> np.ndarray:
    """(azimuths, polar angles, 3), for the grid that the model carries."""
    azimuths, polars = np.linspace(-180, 180, SCALP_GRID[0]), np.linspace(0, _LOWEST, SCALP_GRID[1])
    return _direction(azimuths[:, None], polars)


def with_hair(head: Mesh, model: HeadModel, rng: np.random.Generator, *, male: bool, age: float) -> Mesh:
    assert model.scalp is not None
    brows = head.albedo[_brow_vertices(model)].mean()
    cut = _choose(rng, male, age, brows)
    head = _painted(head, model, cut, rng)
    return head if cut.style in ("bald", "shaved") else head.joined(_shell(head.vertices[model.scalp], cut, rng))


def _choose(rng: np.random.Generator, male: bool, age: float, brows: float) -> _Cut:
    style = str(rng.choice(list(_STYLES), p=[shares[male] for shares in _STYLES.values()]))
    old = np.clip((age - 25) / 50, 0, 1)
    style = "bald" if rng.random() < 0.3 * old * male else style
    lightness = np.clip(10 * (brows - 0.25) + rng.normal(0, 0.6), rng.uniform(0, 0.7), 3)
    colour = np.array([np.interp(lightness, range(4), channel) for channel in _NATURAL.T])
    colour += (_RED - colour) * rng.random() ** 5 * min(lightness / 2, 1)
    colour += (_GREY - colour) * np.clip((age - rng.uniform(38, 60)) / 30, 0, 1)
    receded = rng.uniform(0, 5 + 14 * old) * male
    hairline = _HAIRLINE + rng.normal(0, 2.2) * (_AZIMUTHS < 60) - receded * _CORNERS
    hairline += (not male) * (4 * _CORNERS * (_AZIMUTHS > 20) - 7 * ((_AZIMUTHS > 72) & (_AZIMUTHS < 82)))
    ranges = {"short": ((11, 24), (3, 9)), "curly": ((16, 34), (10, 24)), "long": ((8, 13), (11, 19))}
    top, sides = (rng.uniform(*bounds) for bounds in ranges.get(style, ((6, 10), (4, 7))))
    fringe = rng.uniform(8, 20) if style in ("short", "long") and receded < 4 and rng.random() < 0.3 else 0
    return _Cut(style, hairline, colour, top, sides, fringe)


def _painted(head: Mesh, model: HeadModel, cut: _Cut, rng: np.random.Generator) -> Mesh:
    rows, azimuth, polar = _scalp_vertices(model)
    grain = rng.normal(size=len(rows))
    cover = _step(np.interp(azimuth, _AZIMUTHS, cut.hairline) - polar + 0.5 * grain, -5, 3)
    if cut.style == "bald":
        cover *= 0.45 * _step(polar + 0.08 * azimuth, 72, 90) * _step(azimuth, 45, 62)
    cover = (cover * (0.72 if cut.style == "shaved" else 0.95))[:, None]
    albedo, gloss = head.albedo.copy(), head.gloss.copy()
    albedo[rows] += cover * (cut.colour * (0.9 + 0.05 * grain[:, None]) - albedo[rows])
    gloss[rows, :1] *= 1 - 0.7 * cover
    return replace(head, albedo=albedo, gloss=gloss)


def _shell(scalp: np.ndarray, cut: _Cut, rng: np.random.Generator) -> Mesh:
    long, curly = cut.style == "long", cut.style == "curly"
    parted = cut.style in ("long", "tied", "short") and not cut.fringe and rng.random() < (0.9 if long else 0.5)
    parting = rng.choice([-22, 22, 0 if cut.style != "short" else 24]) if parted else 0
    turn = np.linspace(0, 360, _STRANDS)
    ends = (parting + turn + 180) % 360 - 180
    side, clumps = np.abs(ends), _noise(rng, 45, 1)[:, 0]
    hangs = _step(side, 56, 70) * long
    fringe = cut.fringe * _step(side, 62, 25) * (1 + 0.14 * clumps + 0.08 * rng.normal(size=_STRANDS))
    lowest = np.interp(side, _AZIMUTHS, cut.hairline) - 2.5 + fringe + 0.7 * clumps * (1 - hangs)
    swept = long * 12 * _step(np.abs(ends - parting), 3, 35) * (not cut.fringe)  # across the temples
    lowest += swept + hangs * (92 - lowest - swept)

    # Each strand runs from the crown, or from the parting before it, to its end.
    from_parting = np.minimum(turn, 360 - turn)
    roots = _direction(parting, parted * lowest[0] * _step(from_parting, 125, -8))
    along = np.linspace(0, 1, _ALONG)[:, None]
    outward = _between(roots[:, None], _direction(ends, lowest)[:, None], np.sin(along * np.pi / 2) * 0.6 + 0.4 * along)
    azimuth, polar = _angles(outward)
    columns, rows = polar * ((SCALP_GRID[1] - 1) / _LOWEST), (azimuth + 180) * ((SCALP_GRID[0] - 1) / 360)
    points = cv2.remap(
        scalp, columns.astype(np.float32), rows.astype(np.float32), cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE
    )

    loose = np.maximum(hangs, _step(fringe + swept, 0, 6) * 0.4)
    order = np.argsort(ends)
    above_edge = np.interp(azimuth, ends[order], lowest[order]) - polar
    taper = 1 - np.exp(-np.maximum(above_edge, 0) / 9) * (1 - np.interp(azimuth, ends[order], loose[order]))
    thickness = cut.top + (cut.sides - cut.top) * _step(polar, 35, 95)
    lumps = _lumps(rng, outward, 26 if curly else 7)
    thickness *= 1 + lumps * (0.1 if curly else 0.06 if cut.style == "short" else 0.02)
    locks = _noise(rng, 70, 3) * _step(along.T, 0, 0.3)
    height = (thickness + 1 + locks * (1.2 if cut.style == "short" else 0.4)) * taper - 1
    height[:, 0] -= parted * 3 * _step(from_parting, 120, 90)
    points = points + outward * height[..., None]
    points[-1] = points[0]

    streaks = 0.17 * _noise(rng, _STRANDS, 4) + 0.1 * locks
    shade = 1 + (0.16 * lumps + 0.09 * rng.normal(size=lumps.shape) if curly else streaks)
    shade[:, 0] *= 1 - 0.35 * parted * _step(from_parting, 120, 90)
    if long:
        points, shade = _with_lengths(points, shade, hangs, rng)
    shell = _sheet(points, cut.colour * shade[..., None])
    if long or cut.fringe:  # its inner side shows beside the forehead and behind the neck
        inner = np.s_[::-2, _ALONG // 2 :]
        shell = shell.joined(_sheet(points[inner], 0.5 * cut.colour * shade[inner][..., None], gloss=0))
    return shell.joined(_bun(scalp, shade, cut, rng)) if cut.style == "tied" else shell


def _bun(scalp: np.ndarray, shade: np.ndarray, cut: _Cut, rng: np.random.Generator) -> Mesh:
    base, radius = scalp[0, rng.integers(8, 16)], rng.uniform(27, 38)
    centre = base + (base - SCALP_CENTRE) / np.linalg.norm(base - SCALP_CENTRE) * 0.65 * radius
    ball = _direction(np.linspace(0, 360, 20)[:, None], np.linspace(0, 180, _ALONG))
    ball = ball * (1 + 0.04 * _lumps(rng, ball, 5))[..., None]
    return _sheet(centre + radius * ball[..., [1, 2, 0]], 0.9 * cut.colour * shade[::10, :, None])


def _with_lengths(
    points: np.ndarray, shade: np.ndarray, hangs: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Let the strands of sides and back fall."""
    fall, last = np.linspace(0, 1, _FALLING + 1)[1:], points[:, -1:]
    length = (
        rng.uniform(85, 185) * hangs**0.6 * (1 + 0.035 * _noise(rng, 60, 1)[:, 0] + 0.015 * rng.normal(size=_STRANDS))
    )
    drop = length[:, None] * fall
    away = (last - SCALP_CENTRE) * (1, 0, 1)
    away /= np.linalg.norm(away, axis=2, keepdims=True)
    # Out over the ears, in again at the tips, and in waves.
    waves = rng.uniform(0, 2.5) * np.sin(drop / 17 + _noise(rng, 14, 1)[:, :1])
    flare = 7 * _step(drop, 0, 40) * away[..., 0] ** 2 - rng.uniform(2, 20) * fall**3 * hangs[:, None] + waves * fall
    fallen = last + away * flare[..., None] - drop[..., None] * (0, 1, 0)
    lower = shade[:, -1:] + (0.1 * _noise(rng, _STRANDS, 2)[:, : 2 * _FALLING : 2] - 0.1) * fall
    return np.hstack([points, fallen]), np.hstack([shade, lower])


def _sheet(points: np.ndarray, colours: np.ndarray, gloss: float = _GLOSS[0]) -> Mesh:
    vertices, albedo = (values.reshape(-1, 3).astype(np.float32) for values in (points, colours.clip(0.02, 1)))
    return Mesh(
        vertices,
        _grid_triangles(*points.shape[:2]),
        albedo,
        np.full((len(vertices), 2), (gloss, _GLOSS[1]), np.float32),
    )


@cache
def _grid_triangles(rows: int, columns: int) -> np.ndarray:
    index = np.arange(rows * columns, dtype=np.uint32).reshape(rows, columns)
    a, b, c, d = index[:-1, :-1], index[:-1, 1:], index[1:, 1:], index[1:, :-1]
    return np.stack([a, b, c, a, c, d], axis=2).reshape(-1, 3)


def _noise(rng: np.random.Generator, across: int, along: int) -> np.ndarray:
    """(strands, points along), of about unit variance, with this many independent values each way."""
    return cv2.resize(rng.normal(size=(across, along)), (_ALONG, _STRANDS), interpolation=cv2.INTER_CUBIC)


def _lumps(rng: np.random.Generator, directions: np.ndarray, frequency: float) -> np.ndarray:
    """Noise of unit variance that does not follow the strands."""
    phases = np.einsum("sad,dw->saw", directions, rng.normal(0, frequency / 1.7, (3, 8))) + rng.uniform(0, 7, 8)
    return np.sin(phases.astype(np.float32)).sum(axis=2) / 2


@lru_cache(maxsize=1)
def _scalp_vertices(model: HeadModel) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The vertices that hair may cover, with their azimuth to either side and their polar angle."""
    offsets = model.reference - SCALP_CENTRE
    distance = np.linalg.norm(offsets, axis=1)
    azimuth, polar = _angles(offsets / distance[:, None])
    near = (polar < np.interp(np.abs(azimuth), _AZIMUTHS, _HAIRLINE) + 12) & (distance > 60) & (distance < 135)
    ears = (np.abs(offsets[:, 0]) > 62) & (np.hypot((offsets[:, 1] + 44) / 29, (offsets[:, 2] + 5) / 19) < 1)
    rows = np.flatnonzero(near & ~ears)
    return rows, np.abs(azimuth[rows]), polar[rows]


@lru_cache(maxsize=1)
def _brow_vertices(model: HeadModel) -> np.ndarray:
    inner, bend = (model.reference[model.landmarks[f"left.eyebrow.{name}"]] for name in ("inner_lower", "bend.lower"))
    return np.argsort(np.linalg.norm(np.abs(model.reference) - (inner + bend) / 2 - (0, 4, 2), axis=1))[:24]


def _direction(azimuth: np.ndarray | float, polar: np.ndarray | float) -> np.ndarray:
    across, down = np.broadcast_arrays(np.radians(azimuth), np.radians(polar))
    return np.stack([np.sin(down) * np.sin(across), np.cos(down), np.sin(down) * np.cos(across)], axis=-1)


def _angles(directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    x, y, z = np.moveaxis(directions, -1, 0)
    return np.degrees(np.arctan2(x, z)), np.degrees(np.arccos(y.clip(-1, 1)))


def _between(start: np.ndarray, end: np.ndarray, share: np.ndarray) -> np.ndarray:
    """Along the great circle."""
    angle = np.arccos(np.sum(start * end, axis=-1, keepdims=True).clip(-1, 1)) + 1e-6
    return (np.sin((1 - share) * angle) * start + np.sin(share * angle) * end) / np.sin(angle)


def _step(values: np.ndarray, start: float, end: float) -> np.ndarray:
    share = np.clip((values - start) / (end - start), 0, 1)
    return share * share * (3 - 2 * share)

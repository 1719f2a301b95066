"""Procedural hair for the built-in model: paint on the scalp, and over it a shell whose columns are strands.

Places on the scalp are angles in degrees around its centre: azimuth from the front, and the polar angle from the top.
"""

from dataclasses import dataclass, replace
from functools import cache, lru_cache

import cv2
import numpy as np

from faceproof.synth.head_model import HeadModel
from faceproof.synth.renderer import Mesh

SCALP_CENTRE = np.array([0, 35, -8])
SCALP_GRID = (49, 21)
_MAX_POLAR = 150
_STRANDS, _STRAND_POINTS, _HANGING_POINTS = 200, 13, 6
# The hairline's polar angle, by azimuth: forehead, temple, sideburn, around the ear, nape.
_AZIMUTHS = np.array([0, 14, 28, 42, 52, 62, 70, 75, 80, 85, 95, 107, 116, 130, 180])
_HAIRLINE = np.array([61, 61, 63, 71, 85, 98, 107, 119, 118, 103, 98, 104, 124, 141, 146])
_RECESSION = np.array([0.35, 0.6, 1, 1, 0.5, 0.1, 0, 0, 0, 0, 0, 0, 0, 0, 0])  # where men's hair recedes
_DARK_TO_BLOND = np.array([(0.075, 0.065, 0.065), (0.17, 0.12, 0.095), (0.33, 0.23, 0.16), (0.62, 0.49, 0.33)])
_RED, _GREY = np.array([0.46, 0.22, 0.11]), np.array([0.68, 0.67, 0.66])
_GLOSS = (0.16, 24)

_STYLES = ("bald", "shaved", "short", "curly", "tied", "long")
_SHARES_OF_WOMEN = (0, 0.01, 0.09, 0.12, 0.28, 0.5)
_SHARES_OF_MEN = (0.05, 0.13, 0.62, 0.13, 0.02, 0.05)


@dataclass(frozen=True)
class _Haircut:
    style: str
    hairline: np.ndarray  # at _AZIMUTHS
    colour: np.ndarray
    top: float  # thickness, in mm
    sides: float
    fringe: float  # degrees below the hairline


def scalp_directions() -> np.ndarray:
    """Return the unit vectors (azimuths, polar angles, 3) from the scalp's centre to the model's scalp grid."""
    azimuths, polars = np.linspace(-180, 180, SCALP_GRID[0]), np.linspace(0, _MAX_POLAR, SCALP_GRID[1])
    return _direction(azimuths[:, None], polars)


def with_hair(head: Mesh, model: HeadModel, rng: np.random.Generator, *, male: bool, age: float) -> Mesh:
    """Return the head with a random haircut, whose colour follows that of the eyebrows."""
    assert model.scalp is not None
    brow_brightness = head.albedo[_brow_vertices(model)].mean()
    haircut = _draw_haircut(rng, male, age, brow_brightness)
    head = _paint_scalp(head, model, haircut, rng)
    if haircut.style in ("bald", "shaved"):
        return head
    return head.joined(_shell(head.vertices[model.scalp], haircut, rng))


def _draw_haircut(rng: np.random.Generator, male: bool, age: float, brow_brightness: float) -> _Haircut:
    style = str(rng.choice(_STYLES, p=_SHARES_OF_MEN if male else _SHARES_OF_WOMEN))
    ageing = np.clip((age - 25) / 50, 0, 1)
    # Women take the same draws as men, which keeps the later draws in step.
    if rng.random() < 0.3 * ageing and male:
        style = "bald"
    lightness = np.clip(10 * (brow_brightness - 0.25) + rng.normal(0, 0.6), rng.uniform(0, 0.7), 3)
    colour = np.array([np.interp(lightness, range(4), channel) for channel in _DARK_TO_BLOND.T])
    colour += (_RED - colour) * rng.random() ** 5 * min(lightness / 2, 1)
    colour += (_GREY - colour) * np.clip((age - rng.uniform(38, 60)) / 30, 0, 1)
    receded = rng.uniform(0, 5 + 14 * ageing if male else 0)
    hairline = _HAIRLINE + rng.normal(0, 2.2) * (_AZIMUTHS < 60) - receded * _RECESSION
    if not male:  # a rounder hairline, without sideburns
        hairline += 4 * _RECESSION * (_AZIMUTHS > 20) - 7 * ((_AZIMUTHS > 72) & (_AZIMUTHS < 82))
    ranges = {"short": ((11, 24), (3, 9)), "curly": ((16, 34), (10, 24)), "long": ((8, 13), (11, 19))}
    top, sides = (rng.uniform(*bounds) for bounds in ranges.get(style, ((6, 10), (4, 7))))
    fringe = rng.uniform(8, 20) if style in ("short", "long") and receded < 4 and rng.random() < 0.3 else 0
    return _Haircut(style, hairline, colour, top, sides, fringe)


def _paint_scalp(head: Mesh, model: HeadModel, haircut: _Haircut, rng: np.random.Generator) -> Mesh:
    rows, azimuth, polar = _scalp_vertices(model)
    grain = rng.normal(size=len(rows))
    density = smoothstep(np.interp(azimuth, _AZIMUTHS, haircut.hairline) - polar + 0.5 * grain, -5, 3)
    if haircut.style == "bald":
        density *= 0.45 * smoothstep(polar + 0.08 * azimuth, 72, 90) * smoothstep(azimuth, 45, 62)
    density = (density * (0.72 if haircut.style == "shaved" else 0.95))[:, None]
    albedo, gloss = head.albedo.copy(), head.gloss.copy()
    albedo[rows] += density * (haircut.colour * (0.9 + 0.05 * grain[:, None]) - albedo[rows])
    gloss[rows, :1] *= 1 - 0.7 * density
    return replace(head, albedo=albedo, gloss=gloss)


def _shell(scalp: np.ndarray, haircut: _Haircut, rng: np.random.Generator) -> Mesh:
    """Build the hair's outer surface over the scalp grid, as one column of points for each strand."""
    long, curly = haircut.style == "long", haircut.style == "curly"
    parted = haircut.style in ("long", "tied", "short") and not haircut.fringe and rng.random() < (0.9 if long else 0.5)
    parting = rng.choice([-22, 22, 0 if haircut.style != "short" else 24]) if parted else 0
    turn = np.linspace(0, 360, _STRANDS)
    end_azimuths = (parting + turn + 180) % 360 - 180
    side, clumps = np.abs(end_azimuths), _noise(rng, 45, 1)[:, 0]
    hanging = smoothstep(side, 56, 70) if long else np.zeros(_STRANDS)
    fringe = haircut.fringe * smoothstep(side, 62, 25) * (1 + 0.14 * clumps + 0.08 * rng.normal(size=_STRANDS))
    end_polars = np.interp(side, _AZIMUTHS, haircut.hairline) - 2.5 + fringe + 0.7 * clumps * (1 - hanging)
    # Long hair without a fringe is swept across the temples.
    swept = 12 * smoothstep(np.abs(end_azimuths - parting), 3, 35) if long and not haircut.fringe else 0
    end_polars += swept + hanging * (92 - end_polars - swept)

    # Each strand runs from the crown, or from the parting before it, to its end.
    from_parting = np.minimum(turn, 360 - turn)
    roots = _direction(parting, (end_polars[0] if parted else 0) * smoothstep(from_parting, 125, -8))
    along = np.linspace(0, 1, _STRAND_POINTS)[:, None]
    tips = _direction(end_azimuths, end_polars)
    outward = _slerp(roots[:, None], tips[:, None], np.sin(along * np.pi / 2) * 0.6 + 0.4 * along)
    azimuth, polar = _angles(outward)
    columns = (polar * ((SCALP_GRID[1] - 1) / _MAX_POLAR)).astype(np.float32)
    rows = ((azimuth + 180) * ((SCALP_GRID[0] - 1) / 360)).astype(np.float32)
    points = cv2.remap(scalp, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

    loose = np.maximum(hanging, smoothstep(fringe + swept, 0, 6) * 0.4)
    order = np.argsort(end_azimuths)
    above_edge = np.interp(azimuth, end_azimuths[order], end_polars[order]) - polar
    taper = 1 - np.exp(-np.maximum(above_edge, 0) / 9) * (1 - np.interp(azimuth, end_azimuths[order], loose[order]))
    thickness = haircut.top + (haircut.sides - haircut.top) * smoothstep(polar, 35, 95)
    lumps = _lumps(rng, outward, 26 if curly else 7)
    thickness *= 1 + lumps * {"curly": 0.1, "short": 0.06}.get(haircut.style, 0.02)
    locks = _noise(rng, 70, 3) * smoothstep(along.T, 0, 0.3)
    height = (thickness + 1 + locks * (1.2 if haircut.style == "short" else 0.4)) * taper - 1
    groove = smoothstep(from_parting, 120, 90) if parted else 0
    height[:, 0] -= 3 * groove
    points = points + outward * height[..., None]
    points[-1] = points[0]

    streaks = 0.17 * _noise(rng, _STRANDS, 4) + 0.1 * locks
    shade = 1 + (0.16 * lumps + 0.09 * rng.normal(size=lumps.shape) if curly else streaks)
    shade[:, 0] *= 1 - 0.35 * groove
    if long:
        points, shade = _with_hanging_strands(points, shade, hanging, rng)
    shell = _grid_mesh(points, haircut.colour * shade[..., None])
    if long or haircut.fringe:  # its inner side shows beside the forehead and behind the neck
        inner = np.s_[::-2, _STRAND_POINTS // 2 :]
        shell = shell.joined(_grid_mesh(points[inner], 0.5 * haircut.colour * shade[inner][..., None], gloss=0))
    return shell.joined(_bun(scalp, shade, haircut, rng)) if haircut.style == "tied" else shell


def _bun(scalp: np.ndarray, shade: np.ndarray, haircut: _Haircut, rng: np.random.Generator) -> Mesh:
    base, radius = scalp[0, rng.integers(8, 16)], rng.uniform(27, 38)
    centre = base + (base - SCALP_CENTRE) / np.linalg.norm(base - SCALP_CENTRE) * 0.65 * radius
    ball = _direction(np.linspace(0, 360, 20)[:, None], np.linspace(0, 180, _STRAND_POINTS))
    ball = ball * (1 + 0.04 * _lumps(rng, ball, 5))[..., None]
    return _grid_mesh(centre + radius * ball[..., [1, 2, 0]], 0.9 * haircut.colour * shade[::10, :, None])


def _with_hanging_strands(
    points: np.ndarray, shade: np.ndarray, hanging: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Extend the strands of the sides and the back downwards, and return their points and shades."""
    fall, last = np.linspace(0, 1, _HANGING_POINTS + 1)[1:], points[:, -1:]
    length = rng.uniform(85, 185) * hanging**0.6
    length *= 1 + 0.035 * _noise(rng, 60, 1)[:, 0] + 0.015 * rng.normal(size=_STRANDS)
    drop = length[:, None] * fall
    away = (last - SCALP_CENTRE) * (1, 0, 1)
    away /= np.linalg.norm(away, axis=2, keepdims=True)
    # The strands flare out over the ears, curve in at the tips, and are wavy.
    waves = rng.uniform(0, 2.5) * np.sin(drop / 17 + _noise(rng, 14, 1)[:, :1])
    over_ears = 7 * smoothstep(drop, 0, 40) * away[..., 0] ** 2
    flare = over_ears - rng.uniform(2, 20) * fall**3 * hanging[:, None] + waves * fall
    fallen = last + away * flare[..., None] - drop[..., None] * (0, 1, 0)
    lower = shade[:, -1:] + (0.1 * _noise(rng, _STRANDS, 2)[:, : 2 * _HANGING_POINTS : 2] - 0.1) * fall
    return np.hstack([points, fallen]), np.hstack([shade, lower])


def _grid_mesh(points: np.ndarray, colours: np.ndarray, gloss: float = _GLOSS[0]) -> Mesh:
    vertices, albedo = (values.reshape(-1, 3).astype(np.float32) for values in (points, colours.clip(0.02, 1)))
    glosses = np.full((len(vertices), 2), (gloss, _GLOSS[1]), np.float32)
    return Mesh(vertices, _grid_triangles(*points.shape[:2]), albedo, glosses)


@cache
def _grid_triangles(rows: int, columns: int) -> np.ndarray:
    index = np.arange(rows * columns, dtype=np.uint32).reshape(rows, columns)
    a, b, c, d = index[:-1, :-1], index[:-1, 1:], index[1:, 1:], index[1:, :-1]
    return np.stack([a, b, c, a, c, d], axis=2).reshape(-1, 3)


def _noise(rng: np.random.Generator, across: int, along: int) -> np.ndarray:
    """Return smooth noise (strands, points) of about unit variance, from `across` × `along` independent values."""
    return cv2.resize(rng.normal(size=(across, along)), (_STRAND_POINTS, _STRANDS), interpolation=cv2.INTER_CUBIC)


def _lumps(rng: np.random.Generator, directions: np.ndarray, frequency: float) -> np.ndarray:
    """Return noise of unit variance that depends on the direction, and so does not follow the strands."""
    phases = np.einsum("sad,dw->saw", directions, rng.normal(0, frequency / 1.7, (3, 8))) + rng.uniform(0, 7, 8)
    return np.sin(phases.astype(np.float32)).sum(axis=2) / 2


@lru_cache(maxsize=1)
def _scalp_vertices(model: HeadModel) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the vertices that hair may cover, with their absolute azimuths and their polar angles."""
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


def _slerp(start: np.ndarray, end: np.ndarray, share: np.ndarray) -> np.ndarray:
    """Interpolate between unit vectors along their great circle."""
    angle = np.arccos(np.sum(start * end, axis=-1, keepdims=True).clip(-1, 1)) + 1e-6
    return (np.sin((1 - share) * angle) * start + np.sin(share * angle) * end) / np.sin(angle)


def smoothstep(values: np.ndarray, start: float, end: float) -> np.ndarray:
    """Rise smoothly from 0 at `start` to 1 at `end`, which may be the smaller of the two."""
    share = np.clip((values - start) / (end - start), 0, 1)
    return share * share * (3 - 2 * share)

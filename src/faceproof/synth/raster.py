"""The renderer's compiled loops. They share one file, as numba's cache does not notice a change in another.

A vertex on the screen is (x, y, nearness): 1 / depth for a pinhole camera, and 0 for what is behind it. Nearness is
linear across a triangle on the screen, and a larger one hides a smaller.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from faceproof.parallel.compiled import compiled, inlined

_NEAREST = 10.0  # mm; a triangle that comes closer to the camera is left out
_ZERO, _HALF, _ONE, _THREE, _TINY, _BYTE = (np.float32(value) for value in (0, 0.5, 1, 3, 1e-20, 255))
_SEAM = 2**-13  # of a triangle's area: rounding must not open cracks between neighbours
_SLIVER = np.float32(1e-7)  # square pixels
# A pixel's samples: its centre, and three around it in different rows and columns.
_SAMPLES = np.array([(0, 0), (0.39, 0.13), (-0.3, 0.27), (-0.09, -0.4)], np.float32)
_SAMPLE_RADIUS = np.abs(_SAMPLES).max()
_LANES = np.vstack([_SAMPLES + np.array([pixel, 0], np.float32) for pixel in range(4)])


@compiled
def project(vertices: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Return the screen vertices (N, 3) for the model's vertices (N, 3) and a projection matrix (3, 4)."""
    screen = np.zeros_like(vertices)
    for i in range(len(vertices)):
        x, y, z = vertices[i, 0], vertices[i, 1], vertices[i, 2]
        depth = matrix[2, 0] * x + matrix[2, 1] * y + matrix[2, 2] * z + matrix[2, 3]
        if depth > _NEAREST:
            screen[i, 2] = nearness = 1 / depth
            screen[i, 0] = (matrix[0, 0] * x + matrix[0, 1] * y + matrix[0, 2] * z + matrix[0, 3]) * nearness
            screen[i, 1] = (matrix[1, 0] * x + matrix[1, 1] * y + matrix[1, 2] * z + matrix[1, 3]) * nearness
    return screen


@compiled
def vertex_normals(vertices: np.ndarray, triangles: np.ndarray, rotation: np.ndarray) -> np.ndarray:
    """Return rotated unit normals (N, 3), each the mean of its triangles' normals weighted by area."""
    normals = np.zeros_like(vertices)
    for i in range(len(triangles)):
        a, b, c = triangles[i, 0], triangles[i, 1], triangles[i, 2]
        ux, uy, uz = vertices[b, 0] - vertices[a, 0], vertices[b, 1] - vertices[a, 1], vertices[b, 2] - vertices[a, 2]
        vx, vy, vz = vertices[c, 0] - vertices[a, 0], vertices[c, 1] - vertices[a, 1], vertices[c, 2] - vertices[a, 2]
        x, y, z = uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx
        normals[a, 0], normals[a, 1], normals[a, 2] = normals[a, 0] + x, normals[a, 1] + y, normals[a, 2] + z
        normals[b, 0], normals[b, 1], normals[b, 2] = normals[b, 0] + x, normals[b, 1] + y, normals[b, 2] + z
        normals[c, 0], normals[c, 1], normals[c, 2] = normals[c, 0] + x, normals[c, 1] + y, normals[c, 2] + z
    for i in range(len(normals)):
        x, y, z = normals[i, 0], normals[i, 1], normals[i, 2]
        scale = _ONE / np.sqrt(x * x + y * y + z * z + _TINY)
        for axis in range(3):
            normals[i, axis] = (rotation[axis, 0] * x + rotation[axis, 1] * y + rotation[axis, 2] * z) * scale
    return normals


@compiled
def front_facing(screen: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """Return the triangles that lie in front of the camera and show it their front, which runs anticlockwise."""
    kept, count = np.empty_like(triangles), 0
    for i in range(len(triangles)):
        a, b, c = triangles[i, 0], triangles[i, 1], triangles[i, 2]
        x, y = screen[a, 0], screen[a, 1]
        area = (screen[b, 0] - x) * (screen[c, 1] - y) - (screen[c, 0] - x) * (screen[b, 1] - y)
        kept[count, 0], kept[count, 1], kept[count, 2] = a, b, c
        # Every triangle is written, and only counted if it is kept, which avoids an unpredictable branch.
        count += (area < 0) & (min(screen[a, 2], screen[b, 2], screen[c, 2]) > 0)
    return kept[:count]


@intrinsic
def _draw_four_pixels(_typing: Any, keys: Any, start: Any, u: Any, v: Any, z: Any, index: Any, depth_bits: Any) -> Any:
    """Draw a triangle into the 16 samples of four pixels at once: numba's own loops would take them one by one.

    The weights u and v and the key z are planes: a value at the first pixel's centre, and its change with x and y.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        keys, start, u, v, z, index, depth_bits = arguments
        floats, integers = (ir.VectorType(kind, len(_LANES)) for kind in (ir.FloatType(), ir.IntType(32)))
        xs, ys = (ir.Constant(floats, offsets) for offsets in _LANES.T.tolist())

        def broadcast(value: Any) -> Any:
            empty = ir.Constant(ir.VectorType(value.type, len(_LANES)), None)
            first = builder.insert_element(empty, value, ir.IntType(32)(0))
            return builder.shuffle_vector(first, empty, ir.Constant(integers, None))

        def sampled(plane: Any) -> Any:
            value, by_x, by_y = (broadcast(builder.extract_value(plane, part)) for part in range(3))
            return builder.fadd(value, builder.fadd(builder.fmul(by_x, xs), builder.fmul(by_y, ys)))

        u, v = sampled(u), sampled(v)
        inside = builder.fcmp_ordered("<=", builder.fadd(u, v), ir.Constant(floats, 1 + _SEAM))
        for weight in (u, v):
            inside = builder.and_(inside, builder.fcmp_ordered(">=", weight, ir.Constant(floats, -_SEAM)))
        key = builder.or_(builder.and_(builder.fptosi(sampled(z), integers), broadcast(depth_bits)), broadcast(index))
        key = builder.select(inside, key, ir.Constant(integers, None))
        data = context.make_array(signature.args[0])(context, builder, keys).data
        address = builder.bitcast(builder.gep(data, [start]), integers.as_pointer())
        old_key = builder.load(address, align=4, typ=integers)
        builder.store(builder.select(builder.icmp_signed(">", key, old_key), key, old_key), address, align=4)

    plane = types.UniTuple(types.float32, 3)
    return types.void(keys, types.intp, plane, plane, plane, types.int32, types.int32), emit


@inlined
def _pixel_span(a: float, b: float, c: float, size: int) -> tuple:
    """Return the range of pixels that have a sample between the smallest and the largest of three coordinates."""
    low, high, last = min(a, b, c) - _SAMPLE_RADIUS, max(a, b, c) + _SAMPLE_RADIUS, np.float32(size)
    return int(min(max(low + _ONE, _ZERO), last)), int(min(max(high + _ONE, _ZERO), last))


@compiled
def rasterise(
    screen: np.ndarray, triangles: np.ndarray, height: int, width: int, origin: float, gain: float, index_mask: int
) -> np.ndarray:
    """Return the key of the nearest triangle at each sample, or 0, as (H, W rounded up to a multiple of 4, 4).

    A key is (nearness - origin) × gain, with the triangle's index in the low bits that `index_mask` selects.
    """
    stride = (width + 3) // 4 * 4
    keys = np.zeros(height * stride * 4 + 16, np.int32)
    # Align the keys to 64 bytes, so that four pixels fill one cache line.
    keys = keys[-np.int64(keys.ctypes.data) % 64 // 4 :][: height * stride * 4]
    for i in range(len(triangles)):
        a, b, c = triangles[i, 0], triangles[i, 1], triangles[i, 2]
        ax, ay, bx, by, cx, cy = screen[a, 0], screen[a, 1], screen[b, 0], screen[b, 1], screen[c, 0], screen[c, 1]
        (left, right), (top, bottom) = _pixel_span(ax, bx, cx, width), _pixel_span(ay, by, cy, height)
        bx, by, cx, cy = bx - ax, by - ay, cx - ax, cy - ay
        area = bx * cy - cx * by
        if abs(area) < _SLIVER:
            continue
        scale, z = _ONE / area, (screen[a, 2] - origin) * gain
        ux, uy, vx, vy = cy * scale, -cx * scale, -by * scale, bx * scale
        along_u, along_v = (screen[b, 2] - screen[a, 2]) * gain, (screen[c, 2] - screen[a, 2]) * gain
        zx, zy = ux * along_u + vx * along_v, uy * along_u + vy * along_v
        # One loop runs over rows and columns, and wraps by arithmetic, because a branch here cannot be predicted.
        column, row = left & -4, top
        for _ in range((bottom - top) * (((right + 3) >> 2) - (left >> 2))):
            x, y = np.float32(column) - ax, np.float32(row) - ay
            u, v, nearness = (ux * x + uy * y, ux, uy), (vx * x + vy * y, vx, vy), (z + zx * x + zy * y, zx, zy)
            _draw_four_pixels(keys, (row * stride + column) * 4, u, v, nearness, np.int32(i), np.int32(~index_mask))
            wraps = np.int64(column + 4 >= right)
            column, row = column + 4 + (-wraps & ((left & -4) - column - 4)), row + wraps
    return keys.reshape(height, stride, 4)


@inlined
def _barycentric(screen: np.ndarray, a: int, b: int, c: int, x: float, y: float) -> tuple:
    """Return the perspective-correct weights of a triangle's corners at the screen position (x, y)."""
    ax, ay, bx, by = screen[a, 0] - x, screen[a, 1] - y, screen[b, 0] - x, screen[b, 1] - y
    cx, cy = screen[c, 0] - x, screen[c, 1] - y
    u, v = (bx * cy - cx * by) * screen[a, 2], (cx * ay - ax * cy) * screen[b, 2]
    w = (ax * by - bx * ay) * screen[c, 2]
    scale = _ONE / (u + v + w - _TINY)
    return u * scale, v * scale, w * scale


@inlined
def _interpolate(values: np.ndarray, a: int, b: int, c: int, u: float, v: float, w: float) -> tuple:
    return (
        u * values[a, 0] + v * values[b, 0] + w * values[c, 0],
        u * values[a, 1] + v * values[b, 1] + w * values[c, 1],
        u * values[a, 2] + v * values[b, 2] + w * values[c, 2],
    )


@compiled
def list_samples(keys: np.ndarray, width: int, index_mask: int, jump: int) -> tuple:
    """List the samples to be shaded: their triangles, their pixels' flat indices, and their (x, y, coverage).

    A pixel is shaded once, at its centre, unless its keys differ by more than `jump`, as they do at an edge.
    """
    capacity, count = keys.size + 1, np.uint64(0)
    triangles, pixels = np.empty(capacity, np.uint32), np.empty(capacity, np.uint32)
    points = np.empty((capacity, 3), np.float32)
    for row in range(len(keys)):
        for column in range(width):
            a, b, c, d = keys[row, column, 0], keys[row, column, 1], keys[row, column, 2], keys[row, column, 3]
            nearest, farthest = max(a, b, c, d), min(a, b, c, d)
            if farthest and nearest - farthest <= jump:
                triangles[count], pixels[count] = a & index_mask, row * width + column
                points[count, 0], points[count, 1], points[count, 2] = column, row, 1
                count += np.uint64(1)
            elif nearest:
                for sample in range(4):
                    triangles[count], pixels[count] = keys[row, column, sample] & index_mask, row * width + column
                    points[count, 0], points[count, 1] = column + _SAMPLES[sample, 0], row + _SAMPLES[sample, 1]
                    points[count, 2] = 0.25
                    count += np.uint64(keys[row, column, sample] > 0)
    return triangles[:count], pixels[:count], points[:count]


@compiled
def lamp_visibility(positions: np.ndarray, shadow_map: np.ndarray) -> np.ndarray:
    """Return the lit share of each position (N, 3) on the lamp's screen, by a tent filter over the shadow map."""
    visibility, last = np.empty(len(positions), np.float32), len(shadow_map) - 4
    for i in range(len(positions)):
        x, y, nearness, total = positions[i, 0], positions[i, 1], positions[i, 2], _ZERO
        left, top = min(max(math.floor(x) - 1, 0), last), min(max(math.floor(y) - 1, 0), last)
        for row in range(top, top + 4):
            for column in range(left, left + 4):
                weight = max(0, 2 - abs(row - y)) * max(0, 2 - abs(column - x))
                total += weight * (shadow_map[row, column] > nearness)
        visibility[i] = 1 - total / 16
    return visibility


@compiled
def sample_values(
    screen: np.ndarray, triangles: np.ndarray, hits: np.ndarray, points: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """Interpolate the vertices' values (N, 3) at each sample, where `hits` holds the samples' triangles."""
    sampled_values = np.empty((len(hits), 3), np.float32)
    for i in range(len(hits)):
        a, b, c = triangles[hits[i], 0], triangles[hits[i], 1], triangles[hits[i], 2]
        u, v, w = _barycentric(screen, a, b, c, points[i, 0], points[i, 1])
        sampled_values[i, 0], sampled_values[i, 1], sampled_values[i, 2] = _interpolate(values, a, b, c, u, v, w)
    return sampled_values


@compiled
def sample_surface(
    screen: np.ndarray,
    triangles: np.ndarray,
    hits: np.ndarray,
    points: np.ndarray,
    normals: np.ndarray,
    albedo: np.ndarray,
    gloss: np.ndarray,
) -> np.ndarray:
    """Return normal, albedo and gloss at each sample, as rows (8, S) so that `shade` can be vectorised."""
    surface = np.empty((8, len(hits)), np.float32)
    for i in range(len(hits)):
        a, b, c = triangles[hits[i], 0], triangles[hits[i], 1], triangles[hits[i], 2]
        u, v, w = _barycentric(screen, a, b, c, points[i, 0], points[i, 1])
        surface[0, i], surface[1, i], surface[2, i] = _interpolate(normals, a, b, c, u, v, w)
        surface[3, i], surface[4, i], surface[5, i] = _interpolate(albedo, a, b, c, u, v, w)
        surface[6, i], surface[7, i] = u * gloss[a, 0] + v * gloss[b, 0] + w * gloss[c, 0], gloss[a, 1]
    return surface


@compiled
def shade(
    surface: np.ndarray, visibility: np.ndarray, irradiance: np.ndarray, lamp: np.ndarray, direction: np.ndarray
) -> np.ndarray:
    """Return colours (3, S): Lambertian under the harmonics (9, 3) and the lamp, plus a Blinn-Phong highlight."""
    colours = np.empty((3, surface.shape[1]), np.float32)
    lx, ly, lz = direction[0], direction[1], direction[2]
    halfway = _ONE / np.sqrt(lx * lx + ly * ly + (lz + _ONE) * (lz + _ONE) + _TINY)
    xs, ys, zs, strengths, exponents = surface[0], surface[1], surface[2], surface[6], surface[7]
    for channel in range(3):
        c0, c1, c2, c3, c4, c5, c6, c7, c8 = irradiance[:, channel]
        albedo, colour, power = surface[3 + channel], colours[channel], lamp[channel]
        for i in range(len(colour)):
            scale = _ONE / np.sqrt(xs[i] * xs[i] + ys[i] * ys[i] + zs[i] * zs[i] + _TINY)
            x, y, z = xs[i] * scale, ys[i] * scale, zs[i] * scale
            environment = c0 + y * (c1 + c4 * x + c5 * z - c8 * y) + x * (c3 + c7 * z + c8 * x) + c2 * z
            environment = max(_ZERO, environment + c6 * (_THREE * z * z - _ONE))
            cosine = x * lx + y * ly + z * lz
            # (1 - n (1 - c) / 8) ** 8 is close to c ** n, and much cheaper.
            highlight = max(_ZERO, _ONE - exponents[i] * np.float32(0.125) * (_ONE - (cosine + z) * halfway))
            highlight = (highlight * highlight) * (highlight * highlight)
            lit = power * visibility[i] * max(_ZERO, cosine)
            colour[i] = min(_ONE, albedo[i] * (environment + lit) + strengths[i] * highlight * highlight * lit)
    return colours


@compiled
def composite(colours: np.ndarray, pixels: np.ndarray, points: np.ndarray, picture: np.ndarray) -> None:
    """Draw the samples into an RGB uint8 picture (H, W, 3), which shows through where they cover a pixel in part."""
    flat, i = picture.reshape(-1, 3), 0
    while i < len(pixels):
        pixel, red, green, blue, uncovered = pixels[i], _ZERO, _ZERO, _ZERO, _ONE
        while i < len(pixels) and pixels[i] == pixel:
            share = points[i, 2]
            red += share * colours[0, i]
            green += share * colours[1, i]
            blue += share * colours[2, i]
            uncovered -= share
            i += 1
        flat[pixel, 0] = np.int32(red * _BYTE + uncovered * np.float32(flat[pixel, 0]) + _HALF)
        flat[pixel, 1] = np.int32(green * _BYTE + uncovered * np.float32(flat[pixel, 1]) + _HALF)
        flat[pixel, 2] = np.int32(blue * _BYTE + uncovered * np.float32(flat[pixel, 2]) + _HALF)

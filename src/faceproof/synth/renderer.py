"""Render a mesh, in a pose and under a light, to a picture and its ground-truth maps."""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from faceproof.synth import raster
from faceproof.synth.camera import Camera, Pose
from faceproof.synth.light import IRRADIANCE, Light

_EDGE_JUMP = 1.5  # in pixel widths: a larger step in depth within a pixel is an edge
_COARSE_PIXEL = 2.0  # mm; wider pixels would miss parts of eyes and brows, so the picture is drawn larger and shrunk
_MAX_ENLARGED = 1024  # pixels a side
_SHADOW_MAP_SIDE = 400
_VISIBLE_WITHIN = 3.0  # mm; a vertex that lies no further behind the surface counts as visible


@dataclass(frozen=True, eq=False)
class Mesh:
    vertices: np.ndarray  # (N, 3) float32, in mm
    triangles: np.ndarray  # (T, 3) uint32, anticlockwise from outside
    albedo: np.ndarray  # (N, 3) float32, from 0 to 1
    gloss: np.ndarray  # (N, 2) float32: the strength of a highlight, and its exponent

    def joined(self, other: "Mesh") -> "Mesh":
        return Mesh(
            np.vstack([self.vertices, other.vertices]),
            np.vstack([self.triangles, other.triangles + np.uint32(len(self.vertices))]),
            np.vstack([self.albedo, other.albedo]),
            np.vstack([self.gloss, other.gloss]),
        )


class ZBuffer:
    """The nearest triangle at each sample of a screen.

    Each sample holds an int32 key, whose high bits are the nearness and whose low bits are the triangle's index.
    """

    def __init__(self, screen: np.ndarray, triangles: np.ndarray, width: int, height: int) -> None:
        self.screen, self.triangles, self.width = screen, triangles, width
        self.index_mask = 2 ** len(triangles).bit_length() - 1
        # Keys keep clear of both ends of their range, as weights may pass 0 and 1 by a little.
        nearness = screen[:, 2].copy()
        low, high = nearness.min(), nearness.max()
        self.gain = np.float32(2**30 / max(high - low, 1e-3 * high, 1e-12))
        self.origin = np.float32(low - 2**29 / self.gain)
        self.keys = raster.rasterise(screen, triangles, height, width, self.origin, self.gain, self.index_mask)

    @property
    def centres(self) -> np.ndarray:
        """The keys (H, W) at the pixels' centres, which are 0 where there is no triangle."""
        return self.keys[:, : self.width, 0]

    def key_of(self, nearness: np.ndarray) -> np.ndarray:
        return (nearness - self.origin) * self.gain


class Rendering:
    """One view of a mesh, whose parts are computed when they are asked for.

    Maps are sampled at the pixels' centres, and are 0 off the mesh.
    """

    def __init__(self, mesh: Mesh, pose: Pose, camera: Camera, light: Light, *, shadows: bool = False) -> None:
        self.mesh, self.pose, self.camera, self._shadows = mesh, pose, camera, shadows
        self._light = light.with_lamp() if shadows else light
        self._pixel_width = abs(pose.translation[2]) / camera.focal_pixels.min()  # in mm, at the head
        wanted = math.ceil(self._pixel_width / pose.scale / _COARSE_PIXEL)
        self._supersampling = max(1, min(wanted, _MAX_ENLARGED // max(camera.size)))

    def over(self, background: np.ndarray) -> np.ndarray:
        """Return the RGB uint8 picture (H, W, 3), with anti-aliased edges, over a background of the same shape."""
        return self._picture(self.mesh.albedo, self.mesh.gloss, background)

    def illumination(self, albedo: float) -> np.ndarray:
        """Return the picture of the mesh in a matt grey, over black."""
        grey, black = np.full_like(self.mesh.albedo, albedo), np.zeros((*self.camera.size[::-1], 3), np.uint8)
        return self._picture(grey, np.zeros_like(self.mesh.gloss), black)

    @property
    def mask(self) -> np.ndarray:
        return self._zbuffer.centres > 0

    @property
    def depth(self) -> np.ndarray:
        """The distance (H, W) along the camera's axis, in mm."""
        return self.map_of(1 / np.maximum(self._zbuffer.screen[:, [2, 2, 2]], 1e-12))[..., 0].copy()

    @property
    def normals(self) -> np.ndarray:
        """The unit normals (H, W, 3) in the camera's space."""
        normals = self.map_of(self._normals)
        return normals / np.maximum(np.linalg.norm(normals, axis=2, keepdims=True), 1e-12)

    def map_of(self, values: np.ndarray) -> np.ndarray:
        """Interpolate three values for each vertex (N, 3) to a map (H, W, 3)."""
        zbuffer, mask = self._zbuffer, self.mask
        values = np.ascontiguousarray(values, np.float32)
        hits = (zbuffer.centres[mask] & zbuffer.index_mask).astype(np.uint32)
        points = np.ascontiguousarray(np.argwhere(mask)[:, ::-1], np.float32)
        picture = np.zeros((*mask.shape, 3), np.float32)
        picture[mask] = raster.sample_values(zbuffer.screen, zbuffer.triangles, hits, points, values)
        return picture

    def positions(self, vertices: np.ndarray) -> np.ndarray:
        """Return the pixel positions (N, 2) of the vertices with these indices."""
        return self.camera.project(self.mesh.vertices[vertices], self.pose)

    def visible(self, vertices: np.ndarray) -> np.ndarray:
        """Tell for each vertex whether it lies in the picture and is unhidden at one of the four pixels around it."""
        zbuffer = self._enlarged_zbuffer
        x, y, nearness = zbuffer.screen[vertices].T
        height, width = zbuffer.centres.shape
        inside = (nearness > 0) & (x >= -0.5) & (x < width - 0.5) & (y >= -0.5) & (y < height - 0.5)
        rows = (np.floor(y)[:, None] + (0, 0, 1, 1)).clip(0, height - 1).astype(int)
        columns = (np.floor(x)[:, None] + (0, 1, 0, 1)).clip(0, width - 1).astype(int)
        limit = zbuffer.key_of(nearness * (1 + _VISIBLE_WITHIN * self.pose.scale * nearness))
        return inside & (zbuffer.centres[rows, columns].min(axis=1) <= limit)

    @cached_property
    def _zbuffer(self) -> ZBuffer:
        return self._rasterise(self.camera)

    @cached_property
    def _enlarged_zbuffer(self) -> ZBuffer:
        if self._supersampling == 1:
            return self._zbuffer
        return self._rasterise(self.camera.enlarged(self._supersampling))

    def _rasterise(self, camera: Camera) -> ZBuffer:
        screen = raster.project(self.mesh.vertices, camera.projection(self.pose).astype(np.float32))
        return ZBuffer(screen, raster.front_facing(screen, self.mesh.triangles), *camera.size)

    @cached_property
    def _normals(self) -> np.ndarray:
        return raster.vertex_normals(self.mesh.vertices, self.mesh.triangles, self.pose.rotation.astype(np.float32))

    @cached_property
    def _samples(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The triangle that each sample hits, its pixel, and its (x, y, coverage)."""
        zbuffer = self._enlarged_zbuffer
        step = _EDGE_JUMP * self._pixel_width / self._supersampling / self.pose.translation[2] ** 2
        jump = int(step * zbuffer.gain) + zbuffer.index_mask
        return raster.list_samples(zbuffer.keys, zbuffer.width, zbuffer.index_mask, jump)

    @cached_property
    def _lamp_visibility(self) -> np.ndarray:
        """The share of the lamp's light that reaches each sample."""
        hits, _, points = self._samples
        if not self._shadows or not self._light.lamp.any():
            return np.ones(len(hits), np.float32)
        along = self._light.direction
        across = np.cross(np.eye(3)[np.argmin(np.abs(along))], along)
        across /= np.linalg.norm(across)
        axes = np.array([across, np.cross(across, along), along])
        lamp_view = ((axes @ self.pose.rotation).astype(np.float32) @ self.mesh.vertices.T).copy()
        lamp_view -= lamp_view.min(axis=1, keepdims=True)
        pixels_per_mm = np.float32((_SHADOW_MAP_SIDE - 9) / max(lamp_view[:2].max(), 1e-6))
        screen = np.ascontiguousarray(lamp_view.T * pixels_per_mm + 4)
        shadow_map = ZBuffer(screen, self.mesh.triangles, _SHADOW_MAP_SIDE, _SHADOW_MAP_SIDE)
        # Points are lifted off the surface by the filter's radius, so that a slope does not shadow itself.
        lifted = screen + self._normals @ (2.5 * axes.T).astype(np.float32)
        lifted[:, 2] = shadow_map.key_of(lifted[:, 2])
        zbuffer = self._enlarged_zbuffer
        positions = raster.sample_values(zbuffer.screen, zbuffer.triangles, hits, points, lifted)
        return raster.lamp_visibility(positions, shadow_map.centres)

    def _picture(self, albedo: np.ndarray, gloss: np.ndarray, background: np.ndarray) -> np.ndarray:
        hits, pixels, points = self._samples
        light, zbuffer = self._light, self._enlarged_zbuffer
        surface = raster.sample_surface(zbuffer.screen, zbuffer.triangles, hits, points, self._normals, albedo, gloss)
        terms = (light.harmonics * IRRADIANCE[:, None], light.lamp, light.direction)
        irradiance, lamp, direction = (np.ascontiguousarray(term, np.float32) for term in terms)
        colours = raster.shade(surface, self._lamp_visibility, irradiance, lamp, direction)
        picture = cv2.resize(background, zbuffer.centres.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        raster.composite(colours, pixels, points, picture)
        if self._supersampling == 1:
            return picture
        return cv2.resize(picture, self.camera.size, interpolation=cv2.INTER_AREA)

"""A mesh, a pose, a camera and a light give a picture and its ground truth."""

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
_SHADOW_MAP = 400
_VISIBLE_WITHIN = 3.0  # mm behind the surface that a pixel shows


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
    """Which triangle is nearest at each sample of a screen."""

    def __init__(self, screen: np.ndarray, triangles: np.ndarray, width: int, height: int) -> None:
        self.screen, self.triangles, self.width = screen, triangles, width
        self.numbers = 2 ** len(triangles).bit_length() - 1
        # Keys keep clear of both ends of their range, as weights may pass 0 and 1 by a little.
        nearness = screen[:, 2].copy()
        low, high = nearness.min(), nearness.max()
        self.gain = np.float32(2**30 / max(high - low, 1e-3 * high, 1e-12))
        self.origin = np.float32(low - 2**29 / self.gain)
        self.keys = raster.rasterise(screen, triangles, height, width, self.origin, self.gain, self.numbers)

    @property
    def centres(self) -> np.ndarray:
        return self.keys[:, : self.width, 0]

    def key_of(self, nearness: np.ndarray) -> np.ndarray:
        return (nearness - self.origin) * self.gain


class Rendering:
    """Each part is computed when it is asked for. Maps are sampled at the pixels' centres, and are 0 off the mesh."""

    def __init__(self, mesh: Mesh, pose: Pose, camera: Camera, light: Light, *, shadows: bool = False) -> None:
        self.mesh, self.pose, self.camera, self._shadows = mesh, pose, camera, shadows
        self._light = light.with_lamp() if shadows else light
        self._pixel = abs(pose.translation[2]) / camera.focal_pixels.min()  # in mm, at the head
        wanted = math.ceil(self._pixel / pose.scale / _COARSE_PIXEL)
        self._zoom = max(1, min(wanted, _MAX_ENLARGED // max(camera.size)))

    def over(self, background: np.ndarray) -> np.ndarray:
        """The picture (H, W, 3) in bytes, with anti-aliased edges, over a background of that kind."""
        return self._picture(self.mesh.albedo, self.mesh.gloss, background)

    def illumination(self, albedo: float) -> np.ndarray:
        """The picture of a matt, grey mesh over black."""
        grey, black = np.full_like(self.mesh.albedo, albedo), np.zeros((*self.camera.size[::-1], 3), np.uint8)
        return self._picture(grey, np.zeros_like(self.mesh.gloss), black)

    @property
    def mask(self) -> np.ndarray:
        return self._plain.centres > 0

    @property
    def depth(self) -> np.ndarray:
        """In mm along the camera's axis."""
        return self.map_of(1 / np.maximum(self._plain.screen[:, [2, 2, 2]], 1e-12))[..., 0].copy()

    @property
    def normals(self) -> np.ndarray:
        """Unit vectors in the camera's space."""
        normals = self.map_of(self._normals)
        return normals / np.maximum(np.linalg.norm(normals, axis=2, keepdims=True), 1e-12)

    def map_of(self, values: np.ndarray) -> np.ndarray:
        """Three values for each vertex, as a map (H, W, 3)."""
        seen, mask, values = self._plain, self.mask, np.ascontiguousarray(values, np.float32)
        hit, picture = (seen.centres[mask] & seen.numbers).astype(np.uint32), np.zeros((*mask.shape, 3), np.float32)
        points = np.ascontiguousarray(np.argwhere(mask)[:, ::-1], np.float32)
        picture[mask] = raster.sample_values(seen.screen, seen.triangles, hit, points, values)
        return picture

    def positions(self, vertices: np.ndarray) -> np.ndarray:
        return self.camera.project(self.mesh.vertices[vertices], self.pose)

    def visible(self, vertices: np.ndarray) -> np.ndarray:
        """Whether each vertex lies in the picture and, at one of the four pixels around it, behind nothing."""
        seen = self._enlarged
        (x, y, nearness), (height, width) = seen.screen[vertices].T, seen.centres.shape
        inside = (nearness > 0) & (x >= -0.5) & (x < width - 0.5) & (y >= -0.5) & (y < height - 0.5)
        rows = (np.floor(y)[:, None] + (0, 0, 1, 1)).clip(0, height - 1).astype(int)
        columns = (np.floor(x)[:, None] + (0, 1, 0, 1)).clip(0, width - 1).astype(int)
        limit = seen.key_of(nearness * (1 + _VISIBLE_WITHIN * self.pose.scale * nearness))
        return inside & (seen.centres[rows, columns].min(axis=1) <= limit)

    @cached_property
    def _plain(self) -> ZBuffer:
        return self._seen_by(self.camera)

    @cached_property
    def _enlarged(self) -> ZBuffer:
        return self._plain if self._zoom == 1 else self._seen_by(self.camera.enlarged(self._zoom))

    def _seen_by(self, camera: Camera) -> ZBuffer:
        screen = raster.project(self.mesh.vertices, camera.projection(self.pose).astype(np.float32))
        return ZBuffer(screen, raster.facing(screen, self.mesh.triangles), *camera.size)

    @cached_property
    def _normals(self) -> np.ndarray:
        return raster.vertex_normals(self.mesh.vertices, self.mesh.triangles, self.pose.rotation.astype(np.float32))

    @cached_property
    def _samples(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        seen, step = self._enlarged, _EDGE_JUMP * self._pixel / self._zoom / self.pose.translation[2] ** 2
        return raster.list_samples(seen.keys, seen.width, seen.numbers, int(step * seen.gain) + seen.numbers)

    @cached_property
    def _reached(self) -> np.ndarray:
        """The share of the lamp's light that reaches each sample."""
        (hit, _, points), seen = self._samples, self._enlarged
        if not self._shadows or not self._light.lamp.any():
            return np.ones(len(hit), np.float32)
        along = self._light.direction
        across = np.cross(np.eye(3)[np.argmin(np.abs(along))], along)
        across /= np.linalg.norm(across)
        axes = np.array([across, np.cross(across, along), along])
        turned = ((axes @ self.pose.rotation).astype(np.float32) @ self.mesh.vertices.T).copy()
        turned -= turned.min(axis=1, keepdims=True)
        screen = np.ascontiguousarray(turned.T * np.float32((_SHADOW_MAP - 9) / max(turned[:2].max(), 1e-6)) + 4)
        lamp = ZBuffer(screen, self.mesh.triangles, _SHADOW_MAP, _SHADOW_MAP)
        # Lifted off the surface by the filter's reach, so that a slope does not shadow itself.
        lifted = screen + self._normals @ (2.5 * axes.T).astype(np.float32)
        lifted[:, 2] = lamp.key_of(lifted[:, 2])
        return raster.unshadowed(raster.sample_values(seen.screen, seen.triangles, hit, points, lifted), lamp.centres)

    def _picture(self, albedo: np.ndarray, gloss: np.ndarray, background: np.ndarray) -> np.ndarray:
        (hit, pixels, points), light, seen = self._samples, self._light, self._enlarged
        surface = raster.sample_surface(seen.screen, seen.triangles, hit, points, self._normals, albedo, gloss)
        terms = (light.harmonics * IRRADIANCE[:, None], light.lamp, light.direction)
        colours = raster.shade(surface, self._reached, *(np.ascontiguousarray(term, np.float32) for term in terms))
        picture = cv2.resize(background, seen.centres.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        raster.composite(colours, pixels, points, picture)
        return picture if self._zoom == 1 else cv2.resize(picture, self.camera.size, interpolation=cv2.INTER_AREA)

"""Fit one London Set person's shape to the landmarks of their front photo and the outlines of their two profiles."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial import KDTree

from faceproof.media.images import read_image
from faceproof.synth.camera import Camera, Pose

PHOTO_SIDE = 1350
BROWS = range(71, 87)
_PIXELS_PER_MM, _DISTANCE = 3.5, 1800
_CAMERA = Camera((PHOTO_SIDE, PHOTO_SIDE), _PIXELS_PER_MM * _DISTANCE, (PHOTO_SIDE, PHOTO_SIDE))
# Yaw, pitch, roll, shift and log scale of the front photo; then tilt, shift and further log scale of each profile.
_POSE_DEVIATIONS = np.array([6, 6, 10, 500, 500, 0.04, *2 * [20, 2000, 2000, 0.012]])
_PROFILE_TOLERANCE = 1.3  # mm
_RESIDUAL_RADIUS = 13  # mm


@dataclass(frozen=True)
class Anchors:
    """Points of the London Set's delineation, each as a vertex and its small offset to the point's true place."""

    indices: np.ndarray
    vertices: np.ndarray
    offsets: np.ndarray
    tolerances: np.ndarray  # mm

    @classmethod
    def of(cls, anatomy):
        table = np.loadtxt(Path(__file__).with_name("landmarks.csv"), delimiter=",", skiprows=1)
        places = {int(row[side]): (sign * row[2], row[3]) for row in table for side, sign in ((0, 1), (1, -1))}
        vertices = [anatomy.vertex_at(*place) for place in places.values()]
        offsets = np.c_[np.array(list(places.values())) - anatomy.points[vertices, :2], np.zeros(len(places))]
        tolerances = [0.7 if point < 109 else 1.5 if point < 115 or 125 <= point < 134 else 4 for point in places]
        pupils = [anatomy.rows[eye][0] for eye in ("r-eye", "l-eye")]
        return cls(
            indices=np.array([0, 1, *places]),
            vertices=np.array(pupils + vertices),
            offsets=np.vstack([np.zeros((2, 3)), offsets]),
            tolerances=np.array([0.7, 0.7, *tolerances]),
        )

    def with_points(self, indices, fits, anatomy, tolerance):
        """Return these anchors and further points, each at its mean place on the fitted people's skin."""
        found = []
        for fit in fits:
            visible = np.flatnonzero(anatomy.visible_from_front)
            tree = KDTree(fit.project((anatomy.refine @ fit.shape)[visible]))
            found.append(anatomy.points[visible[tree.query(fit.delineation[list(indices)])[1]]])
        vertices = [anatomy.vertex_at(x, y) for x, y, _ in np.mean(found, axis=0)]
        added = (list(indices), vertices, np.zeros((len(vertices), 3)), [tolerance] * len(vertices))
        return Anchors(*(np.concatenate(parts) for parts in zip(vars(self).values(), added, strict=True)))


@dataclass(frozen=True)
class Fit:
    shape: np.ndarray  # coarse vertices
    pose: np.ndarray
    posterior: np.ndarray  # the covariance of the prior's weights
    delineation: np.ndarray  # the photo's 189 landmarks, in pixels
    residual: float  # mm

    @property
    def rotation(self):
        return Pose(*self.pose[:3]).rotation

    def project(self, points):
        return _project_front(points, self.pose)


def _project_front(points, pose):
    return _CAMERA.project(points, Pose(*pose[:3], (pose[3], pose[4], -_DISTANCE), np.exp(pose[5])))


def _project_side(points, pose):
    """Return positions in mm in the profile view of a face that looks left."""
    turned = (-points[:, 2] - 1j * points[:, 1]) * np.exp(pose[3] + 1j * np.radians(pose[0])) + pose[1] + 1j * pose[2]
    return np.c_[turned.real, turned.imag]


class _Profile:
    def __init__(self, file, mirrored):
        photo = cv2.GaussianBlur(read_image(file)[:, :: -1 if mirrored else 1].astype(np.float32), (0, 0), 0.7)
        person = (photo[..., 0] - photo[..., 2] > 12) | (photo.mean(axis=2) < 105)  # the backdrop is a light grey
        person = cv2.morphologyEx(person.astype(np.uint8), cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
        self._mm = PHOTO_SIDE / len(photo) / _PIXELS_PER_MM
        self._leftmost = np.where(person.any(axis=1), person.argmax(axis=1), len(photo)) * self._mm
        outline = max(cv2.findContours(person, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0], key=len)[:, 0] * self._mm
        self._outline = np.mean([np.roll(outline, shift, axis=0) for shift in range(-2, 3)], axis=0)
        along = np.roll(self._outline, 2, axis=0) - np.roll(self._outline, -2, axis=0)
        self._normals = along[:, ::-1] * (1, -1) / (np.linalg.norm(along, axis=1, keepdims=True) + 1e-9)
        self._tree = KDTree(self._outline)

    def initial_pose(self, midline):
        candidates = []
        for tilt in range(-21, 22, 3):
            x, y = _project_side(midline, (tilt, 0, 0, 0)).T
            for down in np.arange(120, 250, 1.5):
                gaps = np.interp((y + down) / self._mm, np.arange(len(self._leftmost)), self._leftmost) - x
                shift = np.median(gaps)
                candidates.append((np.minimum(np.abs(gaps - shift), 6).mean(), tilt, shift, down, 0))
        return min(candidates)[1:]

    def nearest(self, points):
        """Return the outline's nearest points and normals, and weights that discount strands of hair."""
        distances, indices = self._tree.query(points)
        return self._outline[indices], self._normals[indices], 1 / np.sqrt(1 + (distances / 2.5) ** 2)


class ShapeFitter:
    def __init__(self, anatomy, makehuman, anchors):
        self._anatomy, self._anchors = anatomy, anchors
        self.prior, self._sexes = makehuman.prior()[:, anatomy.used], makehuman.sexes[:, anatomy.used]
        # From the brow to the chin's underside, without the cleft between the lips.
        heights = [y for y in np.arange(24, -106, -2.5) if abs(y + 67) > 2.6]
        skin = anatomy.points[anatomy.rows["skin"]]
        underside = [np.linalg.norm((skin - (0, -115, z)) * (3, 0.3, 1), axis=1).argmin() for z in range(-12, 14, 4)]
        self._midline = np.unique([anatomy.vertex_at(0, y) for y in heights] + underside)
        self._rows = anatomy.refine[np.r_[anchors.vertices, self._midline]]
        self._displacements = np.array([self._rows @ component for component in self.prior])  # (K, points, 3)

    def __call__(self, london, person, sex):
        (file,) = (london / "neutral_front").glob(f"{person}_*.tem")
        delineation = np.loadtxt(file, skiprows=1, max_rows=189)
        profiles = [
            _Profile(*(london / f"neutral_{side}_profile").glob(f"{person}_*.jpg"), side == "right")
            for side in ("left", "right")
        ]
        anchors, count, mean = self._anchors, len(self._anchors.indices), self._anatomy.coarse + self._sexes[sex]
        start = self._rows @ mean
        start[:count] += anchors.offsets
        weights, pose = np.zeros(len(self.prior)), np.zeros(len(_POSE_DEVIATIONS))
        for _ in range(3):
            weights, pose, _ = self._gauss_newton_step(start, weights, pose, delineation, [])
        # Only now are the face's size and proportions known well enough to find it in the outlines.
        midline = (start + np.tensordot(weights, self._displacements, 1))[count:] * np.exp(pose[5])
        pose[6:] = np.concatenate([profile.initial_pose(midline) for profile in profiles])
        for _ in range(8):
            weights, pose, hessian = self._gauss_newton_step(start, weights, pose, delineation, profiles)

        shape = mean + np.tensordot(weights, self.prior, 1)
        points = (self._rows @ shape)[:count] + anchors.offsets
        missed_pixels = delineation[anchors.indices] - _project_front(points, pose)
        residuals = missed_pixels * (1, -1) / _PIXELS_PER_MM / np.exp(pose[5])
        shape = shape + self._residual_displacement(np.c_[residuals, np.zeros(count)] @ Pose(*pose[:3]).rotation)
        posterior = np.linalg.inv(hessian)[: len(weights), : len(weights)]
        return Fit(shape, pose, posterior, delineation, np.linalg.norm(residuals, axis=1).mean())

    def _gauss_newton_step(self, start, weights, pose, delineation, profiles):
        """Return the improved weights and pose, and the Hessian."""
        anchors, count = self._anchors, len(self._anchors.indices)
        points = start + np.tensordot(weights, self._displacements, 1)

        def outlines(points, pose):
            views = pose[6:].reshape(2, 4)[: len(profiles)]
            return [_project_side(points[count:] * np.exp(pose[5]), view) for view in views]

        matches = [profile.nearest(outline) for profile, outline in zip(profiles, outlines(points, pose), strict=True)]

        def errors(points, pose):
            front = (_project_front(points[:count], pose) - delineation[anchors.indices]) / _PIXELS_PER_MM
            sides = [
                np.sum((outline - target) * normals, axis=1) * confidence / _PROFILE_TOLERANCE
                for outline, (target, normals, confidence) in zip(outlines(points, pose), matches, strict=True)
            ]
            return np.concatenate([(front / anchors.tolerances[:, None]).ravel(), *sides])

        point_of_error = np.r_[np.repeat(np.arange(count), 2), np.tile(np.arange(count, len(start)), len(profiles))]
        residuals, step = errors(points, pose), 1e-4
        by_axis = np.array([errors(points + step * axis, pose) - residuals for axis in np.eye(3)]) / step
        by_pose = np.array([errors(points, pose + step * axis) - residuals for axis in np.eye(len(pose))]) / step
        jacobian = np.vstack([np.einsum("kea,ae->ke", self._displacements[:, point_of_error], by_axis), by_pose])
        precisions = np.r_[np.ones(len(weights)), _POSE_DEVIATIONS**-2]
        hessian = jacobian @ jacobian.T + np.diag(precisions)
        change = np.linalg.solve(hessian, jacobian @ residuals + precisions * np.r_[weights, pose])
        return weights - change[: len(weights)], pose - change[len(weights) :], hessian

    def _residual_displacement(self, errors):
        """Spread the errors that MakeHuman's targets cannot express into a smooth displacement of all vertices."""
        known = self._anatomy.points[self._anchors.vertices]

        def kernel(points):
            return np.exp(-np.sum((points[:, None] - known) ** 2, axis=2) / (2 * _RESIDUAL_RADIUS**2))

        noise = np.diag((self._anchors.tolerances / 1.5) ** 2)
        return kernel(self._anatomy.coarse) @ np.linalg.solve(kernel(known) + noise, errors)

"""Estimate each person's albedo on the mesh from the bare skin in their front photo, and extrapolate the rest."""

import cv2
import numpy as np
from scipy import ndimage, sparse
from scipy.interpolate import RBFInterpolator
from scipy.sparse.linalg import splu

from faceproof.synth.hair import smoothstep
from faceproof.synth.head_model import SKIN_GLOSS
from tools.head_model.anatomy import EYE_RINGS, IRIS_RADIUS, above_collar, ear_share
from tools.head_model.meshing import laplacian, normals_of

LUMA = np.array([0.3, 0.55, 0.15])
_FACE_OUTLINE = [109, 110, 111, *range(125, 134), 114, 113, 112, *range(144, 133, -1)]
_IRISES = {"r-eye": range(2, 10), "l-eye": range(10, 18)}
_IRIS_BOOST = 1.2  # added saturation, because the cornea's sheen and the statistics both dull the iris
_SHIRT, _THROAT, _TONGUE, _SCLERA = (0.3, 0.33, 0.38), (0.42, 0.15, 0.15), (0.66, 0.32, 0.33), (0.8, 0.76, 0.73)


class AlbedoEstimator:
    def __init__(self, anatomy, anchors):
        self._anatomy, self._anchors = anatomy, anchors
        self._points = points = anatomy.points[anatomy.rows["skin"]]
        self._laplacian, self.areas = laplacian(points, anatomy.skin.triangles)
        self._blurs = {}
        x, y, z = np.abs(points[:, 0]), points[:, 1], points[:, 2]
        self._openness = anatomy.openness[anatomy.rows["skin"]]
        coarse, fine = self.blurred(self._openness, 7), self.blurred(self._openness, 2)
        self._ambient_light = coarse + ear_share(points) * (fine - coarse)
        self._eyes = smoothstep(np.hypot((x - 31) / 31, (y - 9) / 23), 1.1, 0.85) * (z > -5)  # with the brows
        self._muzzle = smoothstep(np.hypot(x / 36, (y + 58) / 34), 1.1, 0.85) * (z > -5)
        self._features = np.maximum(self._eyes, self._muzzle)
        self._cheeks = anatomy.visible_from_front & (x < 50) & (y < -14) & (y > -42) & (z > 0) & (self._features < 0.2)
        enclosed = smoothstep(self._openness, 0.06, 0) > 0
        self._in_mouth = (np.hypot(x / 50, (y + 68) / 42) < 1) & (z > -75) & enclosed

    def blurred(self, values, mm):
        if mm not in self._blurs:
            self._blurs[mm] = splu((sparse.diags_array(self.areas) + mm**2 / 2 * self._laplacian).tocsc())
        return self._blurs[mm].solve((self.areas * values.T).T.astype(float))

    def albedos(self, fits, photos):
        """Return the albedos (people, vertices, 3) and each person's skin colour."""
        per_person = map(self._sample_photo, fits, photos)
        samples, photo_weights, normals, irises = map(np.array, zip(*per_person, strict=True))
        tones = np.median(samples[:, self._cheeks], axis=1)
        logs = np.log(np.maximum(samples / tones[:, None], 0.03))
        # All photos share the studio's light, so remove the shading that the mean face's normals explain.
        bare = (photo_weights.mean(axis=0) > 0.3) * (1 - self._features) * self.areas
        mean_log = np.sum(logs * photo_weights[..., None], axis=0) / (photo_weights.sum(axis=0)[:, None] + 1e-6)
        logs -= self._fitted_shading(mean_log, normals.mean(axis=0), bare)
        albedos = []
        for log, weight, normal, tone, iris in zip(logs, photo_weights, normals, tones, irises, strict=True):
            weight = weight * self._without_hair(log, weight)
            upper = weight * bare * (self._points[:, 1] > -50)  # a beard must not count as shadow
            log = log - self._fitted_shading(log @ LUMA[:, None], normal, upper)
            # Highlights are the studio's, not the skin's; the renderer adds its own.
            bright = np.maximum(log @ LUMA - 0.04, 0)[:, None]
            log = log * np.where(bright > 0, (0.04 + 0.16 * np.tanh(bright / 0.35)) / (0.04 + bright), 1)
            # Shine and the shade of hair make foreheads grey and blotchy, so they are blended with the cheeks' colour.
            log = self._extrapolated(log, weight) * (1 - 0.7 * smoothstep(self._points[:, 1:2], 24, 40))
            albedos.append(self._whole_head(0.96 * tone * np.exp(log), iris))
        return np.array(albedos), tones

    def gloss(self):
        rows, gloss = self._anatomy.rows, np.tile(SKIN_GLOSS, (len(self._anatomy.points), 1)).astype(float)
        gloss[rows["skin"], 0] *= smoothstep(self._openness, 0.3, 0.9) * (above_collar(self._points) > -0.5)
        gloss[np.r_[rows["r-eye"], rows["l-eye"]]] = 2.2, 300
        return gloss

    def ageing(self, mean):
        """Return the change of colour from 25 to 85 years. It is painted, as the London people are young."""
        x, y, z = np.abs(self._points[:, 0]), self._points[:, 1], self._points[:, 2]

        def crease(width, *path):
            along = np.linspace(0, len(path) - 1, 60)
            line = np.array([np.interp(along, np.arange(len(path)), axis) for axis in zip(*path, strict=True)])
            distance = np.hypot(x[:, None] - line[0], y[:, None] - line[1]) / width
            return np.max(np.exp(-(distance**2)) * np.sin(np.linspace(0.5, 2.9, 60)), axis=1) * (z > -15)

        lines = 1.3 * crease(2.6, (17, -34), (27, -48), (32, -64)) + crease(2.6, (26, -69), (29, -80), (29, -94))
        lines += crease(2.2, (16, -8), (27, -16), (39, -16), (47, -10)) + 0.7 * crease(1.6, (5, 8), (5, 26))
        lines += sum(0.7 * crease(1.4, (44, end / 6 - 1), (57, end)) for end in (-11, -3, 5))
        lines += sum(0.55 * crease(1.8, (-8, top - 1), (24, top + 2), (46, top - 3)) for top in (33, 42, 51))
        mottle = self.blurred(np.random.default_rng(0).normal(size=len(x)) / np.sqrt(self.areas), 3)
        skin, change = mean[: len(x)], np.zeros_like(mean)
        darker = 0.24 * lines + 0.025 * mottle / mottle.std() + 0.05 * self._eyes * (y < 8)
        faded = 0.45 * np.maximum(self._eyes * smoothstep(y, 8, 13), self._muzzle * smoothstep(y, -52, -57))
        change[: len(x)] = faded[:, None] * (self.blurred(skin, 9) - skin) - darker[:, None] * skin * (0.9, 1, 1)
        change[: len(x)] *= ((above_collar(self._points) > -0.5) & ~self._in_mouth)[:, None]
        return change

    def _sample_photo(self, fit, photo):
        anatomy, anchors = self._anatomy, self._anchors
        points = anatomy.refine @ fit.shape
        skin, placed = points[anatomy.rows["skin"]], fit.project(points[anchors.vertices] + anchors.offsets)
        on_face = (anchors.indices > 1) & (anchors.tolerances < 3)
        missed = (fit.delineation[anchors.indices] - placed)[on_face]
        pixels = fit.project(skin)
        pixels += RBFInterpolator(placed[on_face], missed, smoothing=300)(pixels)
        smooth = cv2.GaussianBlur(photo.astype(np.float32) / 255, (0, 0), 1.7)
        face = cv2.fillPoly(np.zeros(photo.shape[:2], np.uint8), [fit.delineation[_FACE_OUTLINE].astype(np.int32)], 1)
        inside = _sample_image(cv2.distanceTransform(face, cv2.DIST_L2, 5)[..., None], pixels)[:, 0]
        normals = self.blurred(normals_of(skin, anatomy.skin.triangles) @ fit.rotation.T, 10)
        weight = anatomy.visible_from_front * smoothstep(inside, 8, 36) * (self._points[:, 2] > -40)
        weight *= np.maximum(smoothstep(normals[:, 2], 0.25, 0.5), self._features > 0.5)

        # Sample the iris by radius in its lower half, as the upper holds the lid and the studio's reflection.
        rings, arc = [], np.exp(1j * np.linspace(0.15, np.pi - 0.15, 24))
        for delineation in (fit.delineation[list(indices)] for indices in _IRISES.values()):
            radius = np.ptp(delineation[:, 0]) / 2
            for share in np.minimum(EYE_RINGS / IRIS_RADIUS, 0.85):
                around = delineation.mean(axis=0) + radius * share * np.c_[arc.real, arc.imag]
                rings.append(np.quantile(_sample_image(smooth, around), 0.4, axis=0))
        iris = np.reshape(rings, (2, -1, 3)).mean(axis=0)
        iris = iris + _IRIS_BOOST * (iris - iris.mean(axis=1, keepdims=True))
        return _sample_image(smooth, pixels), weight, normals, iris

    def _fitted_shading(self, log, normals, weights):
        """Return the part of a log colour that a smooth light accounts for."""
        terms = np.c_[np.ones(len(normals)), normals, normals[:, 0] ** 2]
        root = np.sqrt(weights)[:, None]
        return terms @ np.linalg.lstsq(terms * root, log * root, rcond=None)[0]

    def _without_hair(self, log, weight):
        """Return weights that exclude hair on forehead and temples: whatever is darker or rougher than skin."""
        luma, (x, y, _) = log @ LUMA, self._points.T
        zone = np.maximum(smoothstep(y, 20, 27), smoothstep(np.abs(x), 50, 57) * smoothstep(y, -50, -30))
        local = self.blurred(luma * weight, 4) / (self.blurred(weight, 4) + 1e-6)
        unlike_skin = ((luma < -0.16) | (np.abs(luma - local) > 0.09)) * zone * (1 - self._eyes) * (weight > 0)
        return 1 - smoothstep(self.blurred(unlike_skin, 6), 0.03, 0.2) * zone * (1 - self._eyes)

    def _extrapolated(self, log, weight):
        """Extend the colour smoothly to where the photo has no weight, fading to the plain skin colour."""
        hold, fade = self.areas * 40 * weight**4, self.areas / 28**2
        return splu((sparse.diags_array(hold + fade) + self._laplacian).tocsc()).solve(hold[:, None] * log)

    def _whole_head(self, skin, iris):
        anatomy, points = self._anatomy, self._points
        unseen = 1 - smoothstep(points[:, 2], -35, -10) * smoothstep(points[:, 1], -118, -100)
        shade = 1 - unseen[:, None] * (1 - self._ambient_light[:, None]) * (0.5, 0.62, 0.62)
        skin = skin * shade * (1 - ear_share(points)[:, None] * (0, 0.04, 0.03))
        skin[above_collar(points) < -0.5] = _SHIRT
        depth = np.exp(np.minimum(points[:, 2:] + points[:, :1] ** 2 / 60 - 27, 0) / 9)
        inner = (self._in_mouth * smoothstep(self._openness, 0.06, 0.01))[:, None]
        albedo = np.zeros((len(anatomy.points), 3))
        albedo[anatomy.rows["skin"]] = skin * (1 - inner) + inner * np.multiply(_THROAT, 0.2 + 0.8 * depth)
        for name, colours in anatomy.painted.items():
            albedo[anatomy.rows[name]] = colours
        forward = anatomy.points[anatomy.rows["tongue"], 2:]
        albedo[anatomy.rows["tongue"]] = 0.85 * np.exp((forward - forward.max()) / 28) * _TONGUE
        for name in _IRISES:
            offsets = anatomy.points[anatomy.rows[name]] - anatomy.points[anatomy.rows[name][0]]
            ring = np.abs(np.hypot(offsets[:, :1], offsets[:, 1:2]) - EYE_RINGS).argmin(axis=1)
            radius = EYE_RINGS[ring, None]
            white = 0.72 * np.array(_SCLERA) + 0.22 * np.median(skin[self._cheeks], axis=0)
            white = white * (1 - smoothstep(radius, 7, 14) * (0.2, 0.36, 0.35))
            pupil_iris_rim = [radius < 2, radius < IRIS_RADIUS, radius == IRIS_RADIUS]
            colours = np.select(pupil_iris_rim, [0.04, 1.2 * iris[ring], 0.8 * iris[ring]], white)
            lid_shadow = 0.55 * smoothstep(offsets[:, 1:2], -1.5, 4.5)
            albedo[anatomy.rows[name]] = colours * (1 - lid_shadow)
        return albedo


def _sample_image(picture, pixels):
    planes = picture.transpose(2, 0, 1)
    return np.stack([ndimage.map_coordinates(plane, pixels.T[::-1], order=1) for plane in planes], 1)

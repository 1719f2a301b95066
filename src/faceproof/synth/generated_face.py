"""One rendered face, with its ground truth."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from faceproof.synth import expressions
from faceproof.synth.camera import Camera, Pose
from faceproof.synth.config import Config
from faceproof.synth.light import Light, towards
from faceproof.synth.model import FIVE_LANDMARKS
from faceproof.synth.people import Person, draws
from faceproof.synth.renderer import Rendering
from faceproof.synth.scene import Scene, compact, stream
from faceproof.synth.scene_sampler import SceneSampler

_SENSOR = 15  # mm, across the picture's shorter side
_EARS = ("left.ear.helix.outer", "right.ear.helix.outer")
_FACE_BOX = (*FIVE_LANDMARKS, *_EARS, "center.front.trichion", "center.chin.tip")
_GREY = 0.5


@dataclass(frozen=True, eq=False)
class Setup:
    """A scene in the renderer's terms."""

    person: Person
    expression: np.ndarray
    light: Light
    rendering: Rendering


def identity_name(config: Config, seed: int, person: int) -> str:
    """With the seed, so that two runs can be merged without merging their people."""
    return str(person) if config.layout == "basel" else f"s{seed}p{person:05d}"


class GeneratedFace:
    """Each part is computed when it is asked for. Maps are 0 off the head, and know nothing of degradations."""

    def __init__(self, director: SceneSampler, scene: Scene, person: Person) -> None:
        self._director, self._config, self._model = director, director.config, director.model
        self._scene, self._person = scene, person

    def __repr__(self) -> str:
        return f"<GeneratedFace {self._scene.scene}>"

    @property
    def person(self) -> int:
        """The identity as a class index."""
        return self._scene.ids[1]

    @property
    def identity(self) -> str:
        return identity_name(self._config, *self._scene.ids[:2])

    @property
    def row(self) -> dict[str, Any]:
        """Its row of `metadata.csv`, but for the file's name."""
        points = zip(self.landmarks.round(2).tolist(), self.visible.tolist(), strict=True)
        landmarks = compact([[x, y, int(seen)] for (x, y), seen in points]) if len(self.landmarks) else ""
        return {"identity": self.identity, **self._scene.to_row(), "landmarks": landmarks}

    @cached_property
    def image(self) -> np.ndarray:
        """RGB uint8 (H, W, 3)."""
        return self.over(self._director.backgrounds.picture(self._scene.background))

    def over(self, background: np.ndarray) -> np.ndarray:
        """The image, with another background of the same size."""
        image, camera = self._rendering.over(background), self._config.camera
        if (camera.gain, camera.offset, camera.saturation) != ((1, 1, 1), (0, 0, 0), 1):
            mixing = camera.saturation * np.eye(3) + (1 - camera.saturation) * np.array([0.3, 0.59, 0.11])
            image = cv2.transform(image, np.c_[np.diag(camera.gain) @ mixing, 255 * np.array(camera.offset)])
        for degradation in self._scene.conditions:
            image = degradation(image, self.landmarks, item=self._scene.scene)
        return image

    @property
    def landmarks(self) -> np.ndarray:
        """(5, 2), as a detector gives them: eyes, nose tip and mouth corners, from the image's left."""
        return self._rendering.positions(self._five)

    @property
    def visible(self) -> np.ndarray:
        return self._rendering.visible(self._five)

    @property
    def named_landmarks(self) -> dict[str, tuple[float, float, bool]]:
        """x, y and visibility, under the Basel Face Model's names."""
        names = self._config.landmarks or tuple(self._model.landmarks)
        vertices = np.array([self._model.landmarks[name] for name in names], int)
        found = zip(
            self._rendering.positions(vertices).tolist(), self._rendering.visible(vertices).tolist(), strict=True
        )
        return {name: (x, y, seen) for name, ((x, y), seen) in zip(names, found, strict=True)}

    @property
    def mask(self) -> np.ndarray:
        return self._rendering.mask

    @property
    def depth(self) -> np.ndarray:
        """(H, W), in mm along the camera's axis."""
        return self._rendering.depth

    @property
    def normals(self) -> np.ndarray:
        """Unit vectors (H, W, 3): x right, y up, z towards the camera."""
        return self._rendering.normals

    @property
    def albedo(self) -> np.ndarray:
        """(H, W, 3), from 0 to 1."""
        return self._rendering.map_of(self._rendering.mesh.albedo)

    @property
    def illumination(self) -> np.ndarray:
        """RGB uint8 (H, W, 3): the picture of the same head in a matt grey of 0.5."""
        return self._rendering.illumination(_GREY)

    @property
    def correspondence(self) -> np.ndarray:
        """(H, W, 3): where each pixel's point lies on the mean head, in mm. Hair keeps its own place."""
        reference = self._model.reference
        return self._rendering.map_of(np.vstack([reference, self._person.mesh.vertices[len(reference) :]]))

    @property
    def _five(self) -> np.ndarray:
        known = self._model.landmarks
        return np.array([known[name] for name in FIVE_LANDMARKS] if known.keys() >= set(FIVE_LANDMARKS) else [], int)

    @property
    def _rendering(self) -> Rendering:
        return self.setup.rendering

    @cached_property
    def setup(self) -> Setup:
        scene, config, model, mesh = self._scene, self._config, self._model, self._person.mesh
        weights = self._expression()
        if model.expression and (weights.any() or not model.expression_units):
            moved = model.expression.instance(weights)
            mesh = replace(mesh, vertices=mesh.vertices.copy())
            mesh.vertices[: len(moved)] += moved
        pose = Pose(scene.yaw, scene.pitch, scene.roll, config.pose.translation, config.pose.scale)
        light = Light(
            np.reshape(scene.harmonics, (9, 3)), np.array(scene.lamp), towards(scene.light, scene.light_elevation)
        )
        rendering = Rendering(mesh, pose, self._camera(mesh.vertices, pose), light, shadows=scene.shadows)
        return Setup(self._person, weights, light, rendering)

    def _expression(self) -> np.ndarray:
        scene, model, settings = self._scene, self._model, self._config.expression
        rng = stream(*scene.ids, "expression")
        if model.expression_units:
            name = expressions.chosen(model, scene.expression, rng.random())
            return expressions.unit_weights(model, name, scene.expression_strength, scene.gaze, rng)
        weights = draws(settings.coefficients, model.expression.rank if model.expression else 0, rng)
        weights[len(weights) if settings.dimensions is None else settings.dimensions :] = 0
        return weights * scene.expression_strength * (scene.expression == expressions.RANDOM)

    def _camera(self, vertices: np.ndarray, pose: Pose) -> Camera:
        scene, (width, height), centre = self._scene, self._config.size, self._config.camera.centre
        sensor = self._config.camera.sensor or (
            _SENSOR * width / min(width, height),
            _SENSOR * height / min(width, height),
        )
        camera, middle = Camera((width, height), scene.focal_length, sensor), np.array([width - 1, height - 1]) / 2
        target, zoom = middle, 1.0
        if centre != "none":
            names = [name for name in _FACE_BOX if name in self._model.landmarks]
            points = camera.project(vertices[[self._model.landmarks[name] for name in names]], pose)
            target = points[:3].mean(axis=0)
        if centre == "facebox":
            # As the original does: the box fills the picture, and moves a fifth of the way from the ear to the nose.
            to_ear = max(
                (points[names.index(ear)] - points[2] for ear in _EARS if ear in names), key=np.linalg.norm, default=0
            )
            target = (points.min(axis=0) + points.max(axis=0)) / 2 - 0.2 * to_ear * abs(np.sin(np.radians(scene.yaw)))
            zoom = min(width, height) / max(np.ptp(points, axis=0).max(), 1e-6)
        x, y = (middle - target) * zoom + (scene.x, scene.y)
        return replace(camera, sensor=(sensor[0] / zoom, sensor[1] / zoom), shift=(x, y))

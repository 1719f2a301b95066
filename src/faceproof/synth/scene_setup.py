"""Turn a scene and its person into the mesh, pose, camera and light that the renderer takes."""

from dataclasses import dataclass, replace

import numpy as np

from faceproof.synth import expressions
from faceproof.synth.camera import Camera, Pose
from faceproof.synth.config import Config, Expression
from faceproof.synth.head_model import FIVE_LANDMARKS, HeadModel
from faceproof.synth.light import Light, towards
from faceproof.synth.people import Person
from faceproof.synth.renderer import Rendering
from faceproof.synth.scene import Scene, stream

_SENSOR = 15  # mm, across the picture's shorter side
_EARS = ("left.ear.helix.outer", "right.ear.helix.outer")
_FACE_BOX = (*FIVE_LANDMARKS, *_EARS, "center.front.trichion", "center.chin.tip")


@dataclass(frozen=True, eq=False)
class SceneSetup:
    """A scene that is ready to be rendered, with the coefficients that it was made from."""

    person: Person
    expression: np.ndarray  # coefficients
    light: Light
    rendering: Rendering


def set_up_scene(scene: Scene, person: Person, model: HeadModel, config: Config) -> SceneSetup:
    mesh, weights = person.mesh, _expression_weights(scene, model, config.expression)
    # The expression space of a Basel model has a mean, which applies even if all weights are 0.
    if model.expression and (weights.any() or not model.expression_units):
        offsets = model.expression.instance(weights)
        mesh = replace(mesh, vertices=mesh.vertices.copy())
        mesh.vertices[: len(offsets)] += offsets
    pose = Pose(scene.yaw, scene.pitch, scene.roll, config.pose.translation, config.pose.scale)
    camera = _framed_camera(scene, mesh.vertices, pose, model, config)
    lamp_direction = towards(scene.light, scene.light_elevation)
    light = Light(np.reshape(scene.harmonics, (9, 3)), np.array(scene.lamp), lamp_direction)
    return SceneSetup(person, weights, light, Rendering(mesh, pose, camera, light, shadows=scene.shadows))


def _expression_weights(scene: Scene, model: HeadModel, settings: Expression) -> np.ndarray:
    rng = stream(*scene.ids, "expression")
    if model.expression_units:
        name = expressions.resolve_random(model, scene.expression, rng.random())
        return expressions.unit_weights(model, name, scene.expression_strength, scene.gaze, rng)
    weights = settings.coefficients.sample(model.expression.rank if model.expression else 0, rng)
    if settings.dimensions is not None:
        weights[settings.dimensions :] = 0
    return weights * (scene.expression_strength if scene.expression == expressions.RANDOM else 0)


def _framed_camera(scene: Scene, vertices: np.ndarray, pose: Pose, model: HeadModel, config: Config) -> Camera:
    """Return the scene's camera, shifted and zoomed as `camera.centre` asks."""
    width, height = config.size
    shorter_side = min(width, height)
    sensor = config.camera.sensor or (_SENSOR * width / shorter_side, _SENSOR * height / shorter_side)
    camera = Camera(config.size, scene.focal_length, sensor)
    target = middle = np.array([width - 1, height - 1]) / 2
    zoom = 1.0
    if config.camera.centre != "none":
        names = [name for name in _FACE_BOX if name in model.landmarks]
        points = camera.project(vertices[[model.landmarks[name] for name in names]], pose)
        target = points[:3].mean(axis=0)  # the eyes and the nose
    if config.camera.centre == "facebox":
        # As in the original, the box fills the picture and moves up to a fifth of the way from the ear to the nose.
        nose_to_ears = [points[names.index(ear)] - points[2] for ear in _EARS if ear in names]
        to_ear = max(nose_to_ears, key=np.linalg.norm, default=0)
        target = (points.min(axis=0) + points.max(axis=0)) / 2 - 0.2 * to_ear * abs(np.sin(np.radians(scene.yaw)))
        zoom = shorter_side / max(np.ptp(points, axis=0).max(), 1e-6)
    x, y = (middle - target) * zoom + (scene.x, scene.y)
    return replace(camera, sensor=(sensor[0] / zoom, sensor[1] / zoom), shift=(x, y))

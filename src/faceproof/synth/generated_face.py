"""One rendered face, with its ground truth."""

from functools import cached_property
from typing import Any

import cv2
import numpy as np

from faceproof.synth.config import Config
from faceproof.synth.head_model import FIVE_LANDMARKS
from faceproof.synth.people import Person
from faceproof.synth.scene import Scene, compact_json
from faceproof.synth.scene_sampler import SceneSampler
from faceproof.synth.scene_setup import SceneSetup, set_up_scene

_GREY = 0.5


def identity_name(config: Config, seed: int, person: int) -> str:
    """Return a person's name. It holds the seed, except in the Basel layout, so that runs can be merged."""
    return str(person) if config.layout == "basel" else f"s{seed}p{person:05d}"


class GeneratedFace:
    """One face of `GeneratedFaces`: its picture and its ground truth, each computed when it is asked for.

    Positions are (x, y) in pixels, where (0, 0) is the centre of the top left pixel. The maps (`mask`, `depth`,
    `normals`, `albedo`, `illumination` and `correspondence`) have the picture's height H and width W and are 0 off the
    head. Degradations change `image` alone, and neither the maps nor the landmarks' visibility.

    Example:
        >>> face = GeneratedFaces()[0]
        >>> face.identity, face.landmarks.shape, face.depth.shape
        ('s0p00000', (5, 2), (227, 227))
    """

    def __init__(self, sampler: SceneSampler, scene: Scene, person: Person) -> None:
        self._config, self._model, self._backgrounds = sampler.config, sampler.model, sampler.backgrounds
        self._scene, self._person = scene, person

    def __repr__(self) -> str:
        return f"<GeneratedFace {self._scene.scene}>"

    @property
    def person(self) -> int:
        """The person's number, counted from 0, which serves as a class index."""
        return self._scene.ids[1]

    @property
    def identity(self) -> str:
        """The person's name, such as "s0p00012", which is also the name of their folder in a run."""
        return identity_name(self._config, *self._scene.ids[:2])

    @property
    def row(self) -> dict[str, Any]:
        """The face's row of `metadata.csv` by column, without `file_name`. `GeneratedFaces.render` takes it."""
        points = zip(self.landmarks.round(2).tolist(), self.visible.tolist(), strict=True)
        landmarks = compact_json([[x, y, int(visible)] for (x, y), visible in points]) if len(self.landmarks) else ""
        return {"identity": self.identity, **self._scene.to_row(), "landmarks": landmarks}

    @cached_property
    def image(self) -> np.ndarray:
        """The picture as RGB uint8 (H, W, 3), with its background and degradations."""
        return self.over(self._backgrounds.picture(self._scene.background))

    def over(self, background: np.ndarray) -> np.ndarray:
        """Return the picture over another background.

        Args:
            background: An RGB uint8 image (H, W, 3) of the picture's size. It is not changed.

        Returns:
            An RGB uint8 image (H, W, 3), with the same colour transform and degradations as `image`.
        """
        image, camera = self.setup.rendering.over(background), self._config.camera
        if (camera.gain, camera.offset, camera.saturation) != ((1, 1, 1), (0, 0, 0), 1):
            mixing = camera.saturation * np.eye(3) + (1 - camera.saturation) * np.array([0.3, 0.59, 0.11])
            image = cv2.transform(image, np.c_[np.diag(camera.gain) @ mixing, 255 * np.array(camera.offset)])
        for degradation in self._scene.conditions:
            image = degradation(image, self.landmarks, item=self._scene.scene)
        return image

    @property
    def landmarks(self) -> np.ndarray:
        """The positions (5, 2) of the eyes, the nose tip and the mouth corners, in a detector's order.

        In each pair, the point on the left of a frontal picture comes first. Hidden points are included. The array is
        empty if the head model lacks one of the five.
        """
        return self.setup.rendering.positions(self._five_vertices)

    @property
    def visible(self) -> np.ndarray:
        """A boolean (5,) for each of `landmarks`: whether it lies in the picture and is not hidden by the head."""
        return self.setup.rendering.visible(self._five_vertices)

    @property
    def named_landmarks(self) -> dict[str, tuple[float, float, bool]]:
        """The (x, y, visible) of each landmark that the settings ask for, under the Basel Face Model's names."""
        names = self._config.landmarks or tuple(self._model.landmarks)
        vertices = np.array([self._model.landmarks[name] for name in names], int)
        positions = self.setup.rendering.positions(vertices).tolist()
        visible = self.setup.rendering.visible(vertices).tolist()
        return {name: (x, y, is_visible) for name, (x, y), is_visible in zip(names, positions, visible, strict=True)}

    @property
    def mask(self) -> np.ndarray:
        """A boolean map (H, W) that is true on the head, with its hair and shoulders."""
        return self.setup.rendering.mask

    @property
    def depth(self) -> np.ndarray:
        """The distance (H, W) from the camera along its axis, in mm."""
        return self.setup.rendering.depth

    @property
    def normals(self) -> np.ndarray:
        """The surface's unit normals (H, W, 3), with x to the right, y up and z towards the camera."""
        return self.setup.rendering.normals

    @property
    def albedo(self) -> np.ndarray:
        """The surface's RGB colour (H, W, 3) without lighting, from 0 to 1."""
        return self.setup.rendering.map_of(self.setup.rendering.mesh.albedo)

    @property
    def illumination(self) -> np.ndarray:
        """The light alone, as RGB uint8 (H, W, 3): a picture of the same head in a matt grey of 0.5."""
        return self.setup.rendering.illumination(_GREY)

    @property
    def correspondence(self) -> np.ndarray:
        """The position (H, W, 3) of each pixel's point on the mean head, in mm. Hair keeps its own position."""
        reference = self._model.reference
        return self.setup.rendering.map_of(np.vstack([reference, self._person.mesh.vertices[len(reference) :]]))

    @property
    def _five_vertices(self) -> np.ndarray:
        names = FIVE_LANDMARKS if self._model.landmarks.keys() >= set(FIVE_LANDMARKS) else ()
        return np.array([self._model.landmarks[name] for name in names], int)

    @cached_property
    def setup(self) -> SceneSetup:
        """The mesh, camera, light and model coefficients behind the picture."""
        return set_up_scene(self._scene, self._person, self._model, self._config)

"""`GeneratedFaces`, a data set that is rendered on demand and needs no files."""

import hashlib
import operator
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache, partial
from typing import Any, overload

from faceproof.errors import UsageError
from faceproof.media.opening import content_digest
from faceproof.storage.files import PathLike
from faceproof.synth.config import BUILT_IN
from faceproof.synth.config_files import load_config
from faceproof.synth.expressions import NEUTRAL
from faceproof.synth.generated_face import GeneratedFace
from faceproof.synth.model_loading import BUILT_IN_FILE
from faceproof.synth.people import make_person
from faceproof.synth.scene import Scene
from faceproof.synth.scene_sampler import SceneSampler

_PEOPLE_IN_MEMORY = 8


class GeneratedFaces(Sequence[GeneratedFace]):
    """A sequence of synthetic faces, person by person, each rendered when it is asked for.

    A face depends only on the settings and on its index, so any order of access gives the same pixels. Reading one
    person's faces in a row is fastest. A slice gives a list. The object can be pickled.

    Args:
        config: A TOML file, a JSON file of the original Basel generator, or the folder of an earlier run. Without it,
            the defaults hold.
        **settings: Keys of the configuration, which override those of the file. A TOML table is given as a dictionary.
            docs/generate.md lists every key.

    Attributes:
        config: The complete, validated settings.

    Raises:
        ConfigError: The file cannot be read or is not valid, or the settings name a background, light, expression or
            landmark that does not exist.
        UsageError: One of `settings` is unknown or has a wrong value.
        ModelError: The head model cannot be read.

    Example:
        >>> faces = GeneratedFaces(identities=100, per_identity=5, pose={"yaw": {"uniform": (-60, 60)}})
        >>> len(faces), faces[12].person, faces[12].image.shape
        (500, 2, (227, 227, 3))
    """

    def __init__(self, config: PathLike | None = None, **settings: Any) -> None:
        self.config = load_config(config, settings)
        self.sampler = SceneSampler(self.config)

    def __len__(self) -> int:
        return self.config.identities * self.config.images_each

    @overload
    def __getitem__(self, index: int) -> GeneratedFace: ...

    @overload
    def __getitem__(self, index: slice) -> list[GeneratedFace]: ...

    def __getitem__(self, index: int | slice) -> GeneratedFace | list[GeneratedFace]:
        if isinstance(index, slice):
            return [self[position] for position in range(len(self))[index]]
        return self.face_of(self.scene(range(len(self))[operator.index(index)]))

    def render(self, row: Mapping[str, Any], **changes: Any) -> GeneratedFace:
        """Render the face that a row describes, with optional changes.

        Args:
            row: A face's `row`, or a row of a run's `metadata.csv`. Its cells may be text.
            **changes: New values for its columns, such as `yaw=45` (in degrees). A neutral face takes another
                `expression` at strength 1, unless `expression_strength` is given too.

        Returns:
            The same person in the changed scene.

        Raises:
            UsageError: A change names a column that does not describe the scene.
            ConfigError: A cell is missing or out of range, or names an unknown background or expression.

        Example:
            >>> faces = GeneratedFaces()
            >>> profile = faces.render(faces[0].row, yaw=90)
        """
        if unknown := changes.keys() - Scene.model_fields.keys():
            raise UsageError(f"`{min(unknown)}` cannot be changed. Choose from {', '.join(Scene.model_fields)}.")
        scene = Scene.from_row({**row, **changes})
        gains_expression = row.get("expression") == NEUTRAL and scene.expression != NEUTRAL
        if gains_expression and "expression_strength" not in changes:
            # A neutral row has a strength of 0, which would undo the change.
            scene = scene.model_copy(update={"expression_strength": 1.0})
        self.sampler.check_scene(scene)
        return self.face_of(scene)

    def scene(self, index: int) -> Scene:
        """Return the pose, light and other parameters of the face at `index`, without rendering it."""
        return self.sampler.scene(*divmod(index, self.config.images_each))

    def face_of(self, scene: Scene) -> GeneratedFace:
        """Return the face of a scene that is known to be valid. `render` checks one that is not."""
        seed, number, _ = scene.ids
        person = self._cached_person(seed, number, scene.sex, scene.age, scene.skin_tone)
        return GeneratedFace(self.sampler, scene, person)

    @cached_property
    def inputs_digest(self) -> str:
        """A hash of the inputs beside the settings: the head model, the lights and the backgrounds' file names."""
        digest = hashlib.sha256(content_digest(BUILT_IN_FILE if self.config.model == BUILT_IN else self.config.model))
        digest.update(ascii(self.sampler.backgrounds.files).encode())
        if (lights := self.sampler.lighting.examples) is not None:
            digest.update(lights.tobytes())
        return digest.hexdigest()[:16]

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the settings and the inputs, which identifies this data set in caches and checkpoints."""
        return hashlib.sha256(f"{self.inputs_digest} {self.config!a}".encode()).hexdigest()

    @cached_property
    def _cached_person(self) -> Any:
        return lru_cache(_PEOPLE_IN_MEMORY)(partial(make_person, self.sampler.model, self.config.people))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_cached_person"}

"""A data set of generated faces that lives in no file."""

import hashlib
import operator
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache, partial
from typing import Any, overload

from faceproof.errors import UsageError
from faceproof.media.sources import content_digest
from faceproof.storage.files import PathLike
from faceproof.synth.config import BUILT_IN
from faceproof.synth.config_files import load_config
from faceproof.synth.expressions import NEUTRAL
from faceproof.synth.generated_face import GeneratedFace
from faceproof.synth.model_files import BUILT_IN_FILE
from faceproof.synth.people import make_person
from faceproof.synth.scene import Scene
from faceproof.synth.scene_sampler import SceneSampler

_PEOPLE_IN_MEMORY = 8


class GeneratedFaces(Sequence[GeneratedFace]):
    """The faces of a configuration, person by person, each rendered when it is asked for.

    `config` is a TOML file, a JSON file of the original generator, or a run's folder. `settings` are its keys, with
    dictionaries for its tables, and are laid over it.
    """

    def __init__(self, config: PathLike | None = None, **settings: Any) -> None:
        self.config = load_config(config, settings)
        self.director = SceneSampler(self.config)

    def __len__(self) -> int:
        return self.config.identities * self.config.images_each

    @overload
    def __getitem__(self, index: int) -> GeneratedFace: ...

    @overload
    def __getitem__(self, index: slice) -> list[GeneratedFace]: ...

    def __getitem__(self, index: int | slice) -> GeneratedFace | list[GeneratedFace]:
        if isinstance(index, slice):
            return [self[at] for at in range(len(self))[index]]
        return self.face_of(self.scene(range(len(self))[operator.index(index)]))

    def render(self, row: Mapping[str, Any], **changes: Any) -> GeneratedFace:
        """The face of a row of `metadata.csv`, whose cells may be text; with `changes` to it, such as `yaw=45`."""
        for name in changes.keys() - Scene.model_fields.keys():
            raise UsageError(f"`{name}` cannot be changed. Choose from {', '.join(Scene.model_fields)}.")
        scene = Scene.of_row({**row, **changes})
        if "expression_strength" not in changes and row.get("expression") == NEUTRAL != scene.expression:
            scene = scene.model_copy(update={"expression_strength": 1.0})  # the row's is 0, and would undo the change
        self.director.check_scene(scene)
        return self.face_of(scene)

    def scene(self, index: int) -> Scene:
        return self.director.scene(*divmod(index, self.config.images_each))

    def face_of(self, scene: Scene) -> GeneratedFace:
        return GeneratedFace(self.director, scene, self._people(*scene.ids[:2], scene.sex, scene.age, scene.skin_tone))

    @cached_property
    def inputs_digest(self) -> str:
        """Of what the pictures depend on beside the settings: the model, the lights and the backgrounds' names."""
        digest = hashlib.sha256(content_digest(BUILT_IN_FILE if self.config.model == BUILT_IN else self.config.model))
        lights = self.director.lighting.examples
        digest.update(ascii(self.director.backgrounds.files).encode() + (b"" if lights is None else lights.tobytes()))
        return digest.hexdigest()[:16]

    @cached_property
    def fingerprint(self) -> str:
        return hashlib.sha256(f"{self.inputs_digest} {self.config!a}".encode()).hexdigest()

    @cached_property
    def _people(self) -> Any:
        return lru_cache(_PEOPLE_IN_MEMORY)(partial(make_person, self.director.model, self.config.people))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_people"}

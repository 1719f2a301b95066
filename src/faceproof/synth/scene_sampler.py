"""Draw the scenes that a configuration asks for."""

from typing import Any

import numpy as np

from faceproof.degrade.conditions import selector_of
from faceproof.errors import ConfigError
from faceproof.synth import expressions
from faceproof.synth.backgrounds import Backgrounds
from faceproof.synth.config import Config, People
from faceproof.synth.illumination_priors import Lighting
from faceproof.synth.model import FIVE_LANDMARKS, SEXES, HeadModel
from faceproof.synth.model_files import load_model
from faceproof.synth.scene import Scene, scene_id, stream


class SceneSampler:
    """Opens all that the configuration names, so that any fault is raised before a picture is made."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.backgrounds = Backgrounds(config.background, config.size)
        self.lighting = Lighting(config.light)
        self._check(self.model)

    @property
    def model(self) -> HeadModel:
        return load_model(self.config.model)

    def scene(self, person: int, number: int) -> Scene:
        """Values are rounded as they are drawn, so that the row holds exactly what was rendered."""
        config, model, cell = self.config, self.model, self._cell(number)
        rng, pose, camera, face = (
            stream(config.seed, person, number, "scene"),
            config.pose,
            config.camera,
            config.expression,
        )
        parts = {"yaw": pose.yaw, "pitch": pose.pitch, "roll": pose.roll, "x": camera.x, "y": camera.y}
        parts |= {"focal_length": camera.focal_length, "expression_strength": face.strength, "gaze": face.gaze}
        values: dict[str, Any] = {name: round(part.at(rng.random()), 3) + 0.0 for name, part in parts.items()}
        values |= {name: cell[name] for name in ("yaw", "pitch", "roll") if name in cell}
        name = cell.get("expression", face.names[int(rng.random() * len(face.names))])
        values["expression"] = expressions.chosen(model, name, rng.random())
        values["expression_strength"] *= values["expression"] != expressions.NEUTRAL
        values["gaze"] = values["gaze"] if model.expression_units else 0
        background = cell.get("background", int(rng.random() * len(self.backgrounds)))
        degradations = self._degradations(person, number)
        azimuth, elevation, lamp, harmonics = self.lighting.draw(cell.get("light"), rng)
        return Scene(
            **values,
            **self._traits(model, person),
            light=round(azimuth, 4) + 0.0,
            light_elevation=round(elevation, 3) + 0.0,
            background=self.backgrounds.name(background),
            degradations=degradations,
            shadows=config.light.shadows,
            scene=scene_id(config.seed, person, number),
            lamp=tuple(lamp.round(4).tolist()),
            harmonics=tuple((harmonics.round(4) + 0.0).ravel().tolist()),
        )

    def check_scene(self, scene: Scene) -> None:
        """For one that was not drawn here."""
        model = self.model
        self.backgrounds.check(scene.background)
        self._check_expressions(model, [scene.expression])
        if any((trait is None) == bool(model.population) for trait in (scene.sex, scene.age, scene.skin_tone)):
            raise ConfigError(
                "`sex`, `age` and `skin_tone` are filled for the built-in model, and empty for any other."
            )
        if scene.degradations:
            _check_landmarks(model, FIVE_LANDMARKS, "a degradation")

    def _cell(self, number: int) -> dict[str, Any]:
        axes = self.config.grid.axes if self.config.grid else {}
        places = np.unravel_index(number, [len(values) for values in axes.values()]) if axes else ()
        return {name: values[at] for (name, values), at in zip(axes.items(), places, strict=True)}

    def _traits(self, model: HeadModel, person: int) -> dict[str, Any]:
        if not model.population:
            return dict.fromkeys(("sex", "age", "skin_tone"))
        people, (age, tone) = self.config.people, stream(self.config.seed, person, 0, "traits").random(2).tolist()
        sex = SEXES[person % 2] if people.sex == "any" else people.sex
        return {"sex": sex, "age": round(people.age.at(age)), "skin_tone": round(people.skin_tone.at(tone), 2)}

    def _degradations(self, person: int, number: int) -> str:
        if not self.config.degradations:
            return ""
        rng, applied = stream(self.config.seed, person, number, "degradations"), []
        for one in self.config.degradations:
            whether, level, where = rng.random(3).tolist()
            if whether < one.share:
                applied.append(one.at(level, where))
        return " ".join(map(selector_of, applied))

    def _check(self, model: HeadModel) -> None:
        config, grid = self.config, self.config.grid.axes if self.config.grid else {}
        self._check_expressions(model, [*config.expression.names, *grid.get("expression", ())])
        if not config.background.colour and (last := max(grid.get("background", [0]))) >= len(self.backgrounds):
            raise ConfigError(
                f"The grid asks for background {last}, counted from 0, and there are {len(self.backgrounds)}."
            )
        for key in () if model.population else ("sex", "age", "skin_tone"):
            if getattr(config.people, key) != getattr(People(), key):
                raise ConfigError(f"`people.{key}` steers the built-in model alone: {model.name} has no such labels.")
        if config.degradations or config.camera.centre != "none":
            _check_landmarks(model, FIVE_LANDMARKS, "a degradation" if config.degradations else "`camera.centre`")
        _check_landmarks(model, config.landmarks or (), "`landmarks`")

    def _check_expressions(self, model: HeadModel, names: list[str]) -> None:
        for name in set(names) - set(known := expressions.names_for(model)):
            raise ConfigError(f'{model.name} has no expression "{name}". Choose from {", ".join(known)}.')


def _check_landmarks(model: HeadModel, names: tuple[str, ...], asker: str) -> None:
    if missing := [name for name in names if name not in model.landmarks]:
        known = ", ".join(model.landmarks) or "none"
        raise ConfigError(f'{model.name} has no landmark "{missing[0]}", which {asker} needs. It has: {known}.')

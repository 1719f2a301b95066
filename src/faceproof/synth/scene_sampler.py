"""Draw the scenes that a configuration asks for."""

from typing import Any

import numpy as np

from faceproof.degrade.conditions import selector_of
from faceproof.errors import ConfigError
from faceproof.synth import expressions
from faceproof.synth.backgrounds import Backgrounds
from faceproof.synth.config import Config, People
from faceproof.synth.head_model import FIVE_LANDMARKS, SEXES, HeadModel
from faceproof.synth.illumination_priors import Lighting
from faceproof.synth.model_loading import load_model
from faceproof.synth.scene import Scene, stream


class SceneSampler:
    """Draws scenes. It opens all that the configuration names at once, so that errors come before any picture."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.backgrounds = Backgrounds(config.background, config.size)
        self.lighting = Lighting(config.light)
        self._check_config(self.model)

    @property
    def model(self) -> HeadModel:
        return load_model(self.config.model)

    def scene(self, person: int, number: int) -> Scene:
        """Draw picture `number` of a person. Values are rounded here, so that the row holds what was rendered."""
        config, model = self.config, self.model
        cell = self._grid_cell(number)
        rng = stream(config.seed, person, number, "scene")
        distributions = {
            "yaw": config.pose.yaw,
            "pitch": config.pose.pitch,
            "roll": config.pose.roll,
            "x": config.camera.x,
            "y": config.camera.y,
            "focal_length": config.camera.focal_length,
            "expression_strength": config.expression.strength,
            "gaze": config.expression.gaze,
        }
        # Each value is drawn even where the grid replaces it, so that the grid leaves the other draws as they are.
        # Adding 0.0 turns -0.0 into 0.0.
        values: dict[str, Any] = {key: round(value.at(rng.random()), 3) + 0.0 for key, value in distributions.items()}
        values |= {key: cell[key] for key in ("yaw", "pitch", "roll") if key in cell}
        names = config.expression.names
        expression = cell.get("expression", names[int(rng.random() * len(names))])
        values["expression"] = expressions.resolve_random(model, expression, rng.random())
        if values["expression"] == expressions.NEUTRAL:
            values["expression_strength"] = 0
        if not model.expression_units:
            values["gaze"] = 0
        background = cell.get("background", int(rng.random() * len(self.backgrounds)))
        azimuth, elevation, lamp, harmonics = self.lighting.draw(cell.get("light"), rng)
        return Scene(
            **values,
            **self._traits(model, person),
            light=round(azimuth, 4) + 0.0,
            light_elevation=round(elevation, 3) + 0.0,
            background=self.backgrounds.name(background),
            degradations=self._degradations(person, number),
            shadows=config.light.shadows,
            scene=f"s{config.seed}p{person}n{number}",
            lamp=tuple(lamp.round(4).tolist()),
            harmonics=tuple((harmonics.round(4) + 0.0).ravel().tolist()),
        )

    def check_scene(self, scene: Scene) -> None:
        """Raise a `ConfigError` if a scene from elsewhere, such as an edited row, cannot be rendered."""
        model = self.model
        self.backgrounds.check(scene.background)
        _check_expressions(model, [scene.expression])
        traits = (scene.sex, scene.age, scene.skin_tone)
        if model.population and None in traits:
            raise ConfigError("The built-in model needs a value for each of `sex`, `age` and `skin_tone`.")
        if not model.population and traits != (None, None, None):
            raise ConfigError(f"{model.name} has no `sex`, `age` or `skin_tone`. Leave those cells empty.")
        if scene.degradations:
            _check_landmarks(model, FIVE_LANDMARKS, "a degradation")

    def _grid_cell(self, number: int) -> dict[str, Any]:
        axes = self.config.grid.axes if self.config.grid else {}
        indices = np.unravel_index(number, [len(values) for values in axes.values()]) if axes else ()
        return {name: values[index] for (name, values), index in zip(axes.items(), indices, strict=True)}

    def _traits(self, model: HeadModel, person: int) -> dict[str, Any]:
        if not model.population:
            return dict.fromkeys(("sex", "age", "skin_tone"))
        people = self.config.people
        age, tone = stream(self.config.seed, person, 0, "traits").random(2).tolist()
        sex = SEXES[person % 2] if people.sex == "any" else people.sex
        return {"sex": sex, "age": round(people.age.at(age)), "skin_tone": round(people.skin_tone.at(tone), 2)}

    def _degradations(self, person: int, number: int) -> str:
        if not self.config.degradations:
            return ""
        rng = stream(self.config.seed, person, number, "degradations")
        applied = []
        for condition in self.config.degradations:
            share_draw, level_draw, region_draw = rng.random(3).tolist()
            if share_draw < condition.share:
                applied.append(condition.at(level_draw, region_draw))
        return " ".join(map(selector_of, applied))

    def _check_config(self, model: HeadModel) -> None:
        config = self.config
        grid = config.grid.axes if config.grid else {}
        _check_expressions(model, [*config.expression.names, *grid.get("expression", ())])
        last, count = max(grid.get("background", [0])), len(self.backgrounds)
        if not config.background.colour and last >= count:
            raise ConfigError(f"The grid asks for background {last}, counted from 0, and there are {count}.")
        for key in ("sex", "age", "skin_tone"):
            if not model.population and getattr(config.people, key) != getattr(People(), key):
                raise ConfigError(f"`people.{key}` applies only to the built-in model, not {model.name}. Leave it out.")
        if config.degradations or config.camera.centre != "none":
            _check_landmarks(model, FIVE_LANDMARKS, "a degradation" if config.degradations else "`camera.centre`")
        _check_landmarks(model, config.landmarks or (), "`landmarks`")


def _check_expressions(model: HeadModel, names: list[str]) -> None:
    known = expressions.names_for(model)
    if unknown := set(names) - set(known):
        raise ConfigError(f'{model.name} has no expression "{min(unknown)}". Choose from {", ".join(known)}.')


def _check_landmarks(model: HeadModel, names: tuple[str, ...], needed_by: str) -> None:
    if missing := [name for name in names if name not in model.landmarks]:
        known = ", ".join(model.landmarks) or "none"
        raise ConfigError(f'{model.name} has no landmark "{missing[0]}", which {needed_by} needs. It has: {known}.')

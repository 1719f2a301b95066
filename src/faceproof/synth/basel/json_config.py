"""Translate the original generator's JSON configuration into our settings."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from faceproof.errors import ConfigError, warn
from faceproof.storage.settings import Section, validated
from faceproof.synth.config import Centre, Count, Side, Triple
from faceproof.synth.distributions import axis_values

Dimensions = Annotated[int, Field(ge=0)]
_ANGLES = ("yaw", "pitch", "roll")
_MAPS = ("depth", "correspondence", "normals", "albedo", "illumination")


class _Table(Section):
    model_config = ConfigDict(alias_generator=lambda name: name.replace("_", "-"))


class _Distribution(_Table):
    type: Literal["constant", "uniform", "gaussian", "mixture"] = "gaussian"
    value: float | None = None
    lower: float | None = None
    higher: float | None = None
    mean: float | None = None
    variance: float | None = None
    components: list[tuple[float, "_Distribution"]] | None = None

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        needs = {"constant": ["value"], "uniform": ["lower", "higher"], "gaussian": ["mean", "variance"]}
        for key in needs.get(self.type, ["components"]):
            if getattr(self, key) is None:
                raise ValueError(f"a {self.type} distribution needs `{key}`")
        if self.type == "uniform" and self.lower > self.higher:  # type: ignore[operator]
            raise ValueError(f"the range from {self.lower:g} to {self.higher:g} is empty")
        return self

    def to_settings(self, factor: float = 1, shift: float = 0) -> dict[str, Any]:
        """Return the distribution of factor × value + shift, in our form.

        The original uses `variance` as the standard deviation, and so do we.
        """
        given = (self.value, self.lower, self.higher, self.mean)
        value, lower, higher, mean = (factor * (number or 0) + shift for number in given)
        if self.type == "mixture":
            parts = [part.to_settings(factor, shift) | {"weight": weight} for weight, part in self.components or ()]
            return {"mixture": parts}
        if self.type == "gaussian":
            return {"normal": [mean, abs(factor) * (self.variance or 0)]}
        return {"constant": value} if self.type == "constant" else {"uniform": sorted([lower, higher])}


class _Range(_Table):
    start: float
    end: float
    step: float
    type: Literal["inclusive", "not-inclusive", "exclusive"] = "inclusive"

    @model_validator(mode="after")
    def _check_not_empty(self) -> Self:
        if not self.values():
            raise ValueError(f"the {self.type} range from {self.start:g} to {self.end:g} is empty")
        return self

    def values(self) -> list[float]:
        values = axis_values({"from": self.start, "to": self.end, "step": self.step})
        return [value for value in values if self.type == "inclusive" or value != self.end]


_STANDARD = _Distribution.model_validate({"mean": 0, "variance": 1})


class _General(_Table):
    random_seed: int = 1986


class _Backgrounds(_Table):
    insert_background_image: bool
    background_images_directory: str = ""
    background_image_extension: str = ""


class _Methods(_Table):
    render: bool = True
    render_depth: bool = False
    render_correspondence: bool = Field(default=False, alias="render-color-correspondence-image")
    render_normals: bool = False
    render_albedo: bool = False
    render_illumination: bool = False
    render_region_maps: bool = False


class _Model(_Table):
    number_of_ids_to_create: Count
    number_of_samples_per_id: Count = 1
    model_filename: str
    dimension_of_shape_space: Dimensions
    dimension_of_color_space: Dimensions
    dimension_of_expression_space: Dimensions
    color_distribution: _Distribution = _STANDARD
    shape_distribution: _Distribution = _STANDARD
    expression_distribution: _Distribution = _STANDARD
    add_expressions: bool
    model_config = ConfigDict(protected_namespaces=())


class _Lamp(_Table):
    kind: str = Field(default="", alias="@type")
    direction: Triple = (0, 0, 1)
    ambient: Triple = (0, 0, 0)
    diffuse: Triple = (0, 0, 0)
    specular: Triple = (0, 0, 0)
    shininess: float = 10


class _Illumination(_Table):
    illumination_type: Literal["empirical", "multiVariateNormal", "staticFrontal"]
    illumination_prior_directory: str = ""
    illumination_prior_no_color: bool = False
    illumination_prior_fix_energy: bool = False
    illumination_prior_fix_energy_value: float = 6.33
    directional_light: _Lamp = _Lamp()


class _PoseVariation(_Table):
    yaw_distribution: _Distribution
    roll_distribution: _Distribution
    pitch_distribution: _Distribution
    x_translation_distribution: _Distribution
    y_translation_distribution: _Distribution
    scaling_distribution: _Distribution
    center_faces: Centre = "none"


class _PoseRange(_Table):
    yaw_range: _Range
    roll_range: _Range
    pitch_range: _Range
    center_faces: Centre = "none"


class _BackgroundRange(_Table):
    back_range: _Range


class _LightRange(_Table):
    illu_range: _Range


class _Size(_Table):
    image_width: Side
    image_height: Side


class _Colour(_Table):
    gain: Triple = (1, 1, 1)
    colorContrast: float = 1
    offset: Triple = (0, 0, 0)


class _View(_Table):
    translation: Triple = (0, 0, 0)
    roll: float = 0
    pitch: float = 0
    yaw: float = 0


class _Pose(_View):
    """Its angles are ignored, as in the original."""

    scaling: float = 1
    translation: Triple = (0, 0, -1000)


class _Camera(_Table):
    principalPoint: tuple[float, float] = (0, 0)
    sensorSize: tuple[float, float] = (15, 15)
    focalLength: float = 50
    near: float = 10
    far: float = 1e6
    orthographic: bool = False


class _Defaults(_Table):
    color_transform: _Colour = _Colour()
    pose_transform: _Pose = _Pose()
    view_transform: _View = _View()
    camera: _Camera = _Camera()

    @model_validator(mode="after")
    def _check_supported(self) -> Self:
        if self.camera.orthographic:
            raise ValueError("an `orthographic` camera is not supported. Use a long focal length from far away")
        if any((self.view_transform.roll, self.view_transform.pitch, self.view_transform.yaw)):
            raise ValueError("a turned `view-transform` is not supported. Turn the head instead")
        return self


class _File(_Table):
    format_version: Literal["V1.0"] = "V1.0"
    general: _General = _General()
    output_location: dict[str, str] | None = None
    backgrounds: _Backgrounds
    rendering_methods: _Methods = _Methods()
    morphable_model_parameters: _Model
    image_dimensions: _Size
    default_parameters: _Defaults = _Defaults()
    landmark_tags: list[str] | None = None
    region_maps: list[Any] | None = None
    occlusionMode: str = "none"  # a key from a branch of the original
    illumination_parameters: _Illumination | None = None
    pose_variation: _PoseVariation | None = None
    background_variation: _BackgroundRange | None = None
    illumination_angle: _LightRange | None = None
    pose_range: _PoseRange | None = None

    @model_validator(mode="after")
    def _check_one_mode(self) -> Self:
        random = (self.illumination_parameters, self.pose_variation)
        controlled = (self.background_variation, self.illumination_angle, self.pose_range)
        if not ((all(random) and not any(controlled)) or (all(controlled) and not any(random))):
            raise ValueError(
                "expected either `illumination-parameters` and `pose-variation`, or `background-variation`, "
                "`illumination-angle` and `pose-range`"
            )
        return self


def settings_from_basel(content: dict[str, Any], file: Path) -> dict[str, Any]:
    """Return our settings for the parsed content of `file`.

    A model, backgrounds or illuminations that the file names and this machine lacks are replaced, with a warning.
    """
    basel = validated(_File, content, f"{file} is not a valid configuration of the Basel generator", ConfigError)
    _warn_of_unsupported(basel)
    settings = _common_settings(basel)
    if path := _find(basel.morphable_model_parameters.model_filename, file, "the built-in head model is used"):
        settings["model"] = path
    if basel.backgrounds.insert_background_image:
        folder = _find(basel.backgrounds.background_images_directory, file, "backgrounds are procedural")
        settings["background"] = {"folder": folder, "suffix": basel.backgrounds.background_image_extension}
    camera, size = basel.default_parameters.camera, basel.image_dimensions
    x, y = camera.principalPoint[0] * size.image_width / 2, -camera.principalPoint[1] * size.image_height / 2

    if (ranges := basel.pose_range) and basel.background_variation and basel.illumination_angle:
        settings["grid"] = {
            "background": basel.background_variation.back_range.values(),
            "light": basel.illumination_angle.illu_range.values(),
            **{name: getattr(ranges, f"{name}_range").values() for name in _ANGLES},
        }
        settings["camera"] |= {"focal_length": camera.focalLength, "x": x, "y": y, "centre": ranges.center_faces}
        return settings | {"light": {"kind": "arc", "contrast": 0.5, "brightness": 1}}

    assert basel.pose_variation
    assert basel.illumination_parameters
    pose = basel.pose_variation
    settings["pose"] |= {name: getattr(pose, f"{name}_distribution").to_settings() for name in _ANGLES}
    settings["camera"] |= {
        "focal_length": pose.scaling_distribution.to_settings(camera.focalLength),
        "x": pose.x_translation_distribution.to_settings(1, x),
        "y": pose.y_translation_distribution.to_settings(-1, y),
        "centre": pose.center_faces,
    }
    settings["light"] = _light_settings(basel.illumination_parameters, file)
    return settings | {"per_identity": basel.morphable_model_parameters.number_of_samples_per_id}


def _common_settings(basel: _File) -> dict[str, Any]:
    """Return the settings that the random and the controlled mode share."""
    model, defaults = basel.morphable_model_parameters, basel.default_parameters
    translations = zip(defaults.pose_transform.translation, defaults.view_transform.translation, strict=True)
    return {
        "seed": basel.general.random_seed % 2**63,
        "identities": model.number_of_ids_to_create,
        "size": (basel.image_dimensions.image_width, basel.image_dimensions.image_height),
        "maps": [name for name in _MAPS if getattr(basel.rendering_methods, f"render_{name}")],
        "landmarks": basel.landmark_tags,
        "people": {
            "shape": model.shape_distribution.to_settings(),
            "colour": model.color_distribution.to_settings(),
            "shape_dimensions": model.dimension_of_shape_space,
            "colour_dimensions": model.dimension_of_color_space,
        },
        "pose": {"scale": defaults.pose_transform.scaling, "translation": [head - view for head, view in translations]},
        "camera": {
            "sensor": defaults.camera.sensorSize,
            "gain": defaults.color_transform.gain,
            "offset": defaults.color_transform.offset,
            "saturation": defaults.color_transform.colorContrast,
        },
        "expression": {
            "names": ["random" if model.add_expressions and model.dimension_of_expression_space else "neutral"],
            "strength": 1,
            "gaze": 0,
            "coefficients": model.expression_distribution.to_settings(),
            "dimensions": model.dimension_of_expression_space,
        },
        "background": {"colour": (0, 0, 0)},
    }


def _light_settings(light: _Illumination, file: Path) -> dict[str, Any]:
    settings: dict[str, Any] = {"grey": light.illumination_prior_no_color}
    if light.illumination_type == "staticFrontal":
        settings |= {"kind": "gradient", "azimuth": 0, "elevation": 0, "contrast": 0.2, "brightness": 1}
    elif folder := _find(light.illumination_prior_directory, file, "our own illumination prior is used"):
        energy = light.illumination_prior_fix_energy_value if light.illumination_prior_fix_energy else None
        settings |= {"folder": folder, "fitted": light.illumination_type != "empirical", "energy": energy}
    lamp = light.directional_light
    if any(lamp.ambient + lamp.diffuse):
        settings["added"] = {"ambient": lamp.ambient, "diffuse": lamp.diffuse, "direction": lamp.direction}
    if any(lamp.specular):
        _warn("The directional light's `specular` is ignored.")
    return settings


def _find(path: str, file: Path, fallback: str) -> str | None:
    """Return the absolute form of a path that `file` names, or warn of the fallback and return None."""
    if path:
        # The original runs from its own folder, which holds the configuration in data/config_files.
        for folder in (Path(), *file.absolute().parents[:3]):
            if (folder / path).exists():
                return str((folder / path).absolute())
    _warn(f'{file.name} names "{path}", which was not found, so {fallback}.')
    return None


def _warn_of_unsupported(basel: _File) -> None:
    if basel.rendering_methods.render_region_maps:
        _warn("Region maps are not rendered. The correspondence map gives each pixel's place on the head.")
    if basel.occlusionMode != "none":
        _warn("`occlusionMode` is ignored. Occlusions are set as `degradations` in a TOML configuration.")
    if not basel.rendering_methods.render:
        _warn("The pictures themselves are always rendered, though `render` is false.")


def _warn(message: str) -> None:
    warn(message)

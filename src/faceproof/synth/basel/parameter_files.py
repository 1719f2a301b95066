"""Read and write the original generator's parameter files for one picture: `.rps`, `.csv` and `.tlms`."""

import json
import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from faceproof.errors import ConfigError
from faceproof.media.discovery import is_folder, list_folder
from faceproof.storage.settings import MAX_SETTINGS_BYTES, parse_text
from faceproof.storage.text import read_text
from faceproof.synth.config import BUILT_IN, Config
from faceproof.synth.scene_setup import SceneSetup

_ZEROS = [0.0, 0.0, 0.0]


def read_illuminations(folder: str) -> np.ndarray:
    """Return the harmonics (N, 9, 3) of a folder's `.rps` files."""
    if not is_folder(folder):
        raise ConfigError(f"The illumination folder {folder} does not exist.")
    files = [entry.path for entry in list_folder(folder) if entry.name.lower().endswith(".rps")]
    if not files:
        raise ConfigError(f"The illumination folder {folder} holds no .rps files.")
    harmonics = np.zeros((len(files), 9, 3))
    for light, file in zip(harmonics, files, strict=True):
        parameters = parse_text(read_text(file, limit=MAX_SETTINGS_BYTES, error=ConfigError), file, "JSON", ConfigError)
        try:
            coefficients = np.array(parameters["environmentMap"]["coefficients"], float)[:9]
            if coefficients.shape[1:] != (3,) or not (np.abs(coefficients) < 1e3).all():
                raise ValueError
        except (KeyError, TypeError, ValueError, IndexError, OverflowError) as error:
            raise ConfigError(f"{file} has no `environmentMap.coefficients` of RGB triples.") from error
        light[: len(coefficients)] = coefficients
    return harmonics


def parameter_texts(setup: SceneSetup, config: Config) -> dict[str, str]:
    """Return the text of the `rps` and the `csv` file. The lamp joins the harmonics, as the `csv` has no lamp."""
    pose, camera = setup.rendering.pose, setup.rendering.camera
    harmonics = setup.light.as_harmonics()
    angles = {name: math.radians(getattr(pose, name)) for name in ("yaw", "pitch", "roll")}
    principal_point = (np.array(camera.shift) * (2, -2) / camera.size + 0.0).tolist()
    coefficients = {"shape": setup.person.shape, "color": setup.person.colour, "expression": setup.expression}
    momo = {name: values.tolist() for name, values in coefficients.items()}
    colours = config.camera
    rps = {
        "version": "V4.0",
        "pose": {"scaling": pose.scale, "translation": pose.translation, **angles},
        "view": {"translation": _ZEROS, **dict.fromkeys(angles, 0.0)},
        "camera": {
            "focalLength": camera.focal_length,
            "principalPoint": principal_point,
            "sensorSize": camera.sensor,
            "near": 10.0,
            "far": 1e6,
            "orthographic": False,
        },
        "environmentMap": {"coefficients": harmonics.tolist()},
        "directionalLight": {"@type": "DirectionalLight", "direction": [0.0, 0.0, 1.0], "shininess": 10.0}
        | dict.fromkeys(("ambient", "diffuse", "specular"), _ZEROS),
        "momo": momo | {"modelURI": "" if config.model == BUILT_IN else Path(config.model).as_uri()},
        "imageSize": {"width": camera.size[0], "height": camera.size[1]},
        "colorTransform": {"gain": colours.gain, "colorContrast": colours.saturation, "offset": colours.offset},
    }
    row = [*angles.values(), *pose.translation, *principal_point, camera.focal_length, *camera.sensor]
    row += [*momo["shape"], *momo["color"], *momo["expression"], *harmonics.ravel().tolist()]
    return {"rps": json.dumps(rps, indent=2) + "\n", "csv": ",".join(repr(float(value)) for value in row) + "\n"}


def landmark_text(landmarks: Mapping[str, tuple[float, float, bool]]) -> str:
    """Return the text of a `.tlms` file, in which the centre of the top left pixel is (0.5, 0.5)."""
    lines = [f"{name} {int(visible)} {x + 0.5:.3f} {y + 0.5:.3f}\n" for name, (x, y, visible) in landmarks.items()]
    return "".join(lines)

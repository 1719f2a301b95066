"""Write a built-in model's thresholds and figures into its spec: python tools/calibrate_builtin.py DATA [dlib-robust]

DATA is the folder that holds `lfw`. Run it after any change to detection or alignment.
"""

import sys
from pathlib import Path

import tomlkit

import faceproof as fp
from faceproof.runtime.catalog import ROBUST_MODELS, spec_file
from faceproof.storage.files import atomic_path


def main(data: Path, name: str = "dlib") -> None:
    recognizer = fp.Recognizer(name, robust=name in ROBUST_MODELS.values(), precision="float32", workers=None)
    calibration = fp.calibrate(recognizer, data / "lfw").calibration
    assert calibration is not None
    document = tomlkit.parse(spec_file(name).read_text())
    document["figures"] = {"lfw_accuracy": round(fp.evaluate(recognizer, data / "lfw").accuracy, 4)}
    document["calibration"] = calibration.model_dump(mode="json", exclude_none=True)
    with atomic_path(spec_file(name)) as temporary:
        temporary.write_text(tomlkit.dumps(document))


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])

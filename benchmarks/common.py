"""What every benchmark shares: the data folder, and the file of results."""

import json
import os
import platform
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from faceproof.media.discovery import find_media
from faceproof.parallel.workers import usable_cores
from faceproof.storage.files import atomic_path

RESULTS = Path(__file__).with_name("results")
ENGINES = ("openvino", "onnxruntime")
SETTINGS = {
    "openvino": {"engine": "openvino"},
    "openvino float32": {"engine": "openvino", "precision": "float32"},
    "onnxruntime": {"engine": "onnxruntime"},
}
FACEPROOF = [sys.executable, "-m", "faceproof"]

# Commands must measure the model that they name, and not a default that the user has stored.
_NO_CONFIG = tempfile.TemporaryDirectory()
os.environ["XDG_CONFIG_HOME"] = _NO_CONFIG.name


def data_folder():
    if not os.environ.get("FACEPROOF_DATA"):
        sys.exit("Set FACEPROOF_DATA to the folder that holds lfw, mfr2, london, utkface, textures and grid.")
    return Path(os.environ["FACEPROOF_DATA"])


def lfw_photos(count):
    """Return this many photos, spread evenly over LFW."""
    photos = list(find_media(data_folder() / "lfw"))
    return [photos[index * len(photos) // count] for index in range(count)]


def resident_megabytes(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def publish(name, results):
    """Write and print results/NAME.json, with a description of this machine."""
    machine = {"processor": _processor(), "cores": usable_cores(), "python": platform.python_version()}
    machine |= {package: version(package) for package in ("numpy", *ENGINES)}
    text = json.dumps(_rounded({"machine": machine} | results), indent=2)
    with atomic_path(RESULTS / f"{name}.json", private=False) as temporary:
        temporary.write_text(text + "\n")
    print(text)


def publish_parts(name, *parts):
    """Run the parts that the command line names, or all. The others keep their last results."""
    for part in parts:
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            publish(name, published(name) | {part.__name__: part(data_folder())})


def published(name):
    file = RESULTS / f"{name}.json"
    return (
        {key: value for key, value in json.loads(file.read_text()).items() if key != "machine"} if file.exists() else {}
    )


def _processor():
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    name = next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), platform.machine())
    flags = next((line.split() for line in lines if line.startswith("flags")), [])
    return " ".join([name, *(flag for flag in ("avx2", "avx512f", "avx512_vnni") if flag in flags)])


def _rounded(value):
    if isinstance(value, dict):
        return {key: _rounded(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_rounded(item) for item in value]
    return float(f"{value:.4g}") if isinstance(value, float) else value

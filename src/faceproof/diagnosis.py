"""What `faceproof doctor` finds out about an installation. It downloads nothing."""

import platform
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from importlib.metadata import PackageNotFoundError, requires, version

from faceproof.errors import FaceproofWarning
from faceproof.media.matplotlib_files import sample_portrait
from faceproof.parallel.workers import usable_cores
from faceproof.recognition.default_model import default_model
from faceproof.recognition.model_list import models
from faceproof.recognition.recognizer import Recognizer
from faceproof.storage.cache import cache_folder
from faceproof.storage.files import check_writable

# Each of these sets installs one module, so its members overwrite each other's files.
_RIVALS = (
    ("opencv-python-headless", "opencv-python", "opencv-contrib-python", "opencv-contrib-python-headless"),
    ("onnxruntime", "onnxruntime-gpu", "onnxruntime-openvino", "onnxruntime-directml"),
)
_SAME_EMBEDDING = 0.99


@dataclass(frozen=True)
class Diagnosis:
    """The result of `doctor`.

    Attributes:
        system: The operating system, the processor and the version of Python.
        versions: The version of faceproof and of each dependency that is installed.
        engines: For each installed engine that works, the device on which it ran the built-in model.
        models: For each named network, whether its files are on this machine.
        default_model: The command line's default.
        cache: The cache's folder.
        problems: What is wrong, in sentences.
    """

    system: str
    versions: dict[str, str]
    cache: str
    default_model: str | None
    engines: dict[str, str] = field(default_factory=dict)
    models: dict[str, bool] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)


def doctor() -> Diagnosis:
    """Describe this installation, and try each engine on a photo.

    Returns:
        The facts for a bug report, and the problems that were found.
    """
    system = f"{platform.platform()}, {usable_cores()} cores, Python {platform.python_version()}"
    problems: list[str] = []
    default = None
    with _noting(problems, "The default model cannot be read"):
        default = default_model()
    found = Diagnosis(system, _versions(), str(cache_folder()), default, problems=problems)
    for rivals in _RIVALS:
        if len(installed := [name for name in rivals if name in found.versions]) > 1:
            problems.append(f"{' and '.join(installed)} overwrite each other. Uninstall all, and install one again.")
    with _noting(problems, "The cache cannot be used, so set FACEPROOF_CACHE to another folder"):
        check_writable(cache_folder() / "test")
    with _noting(problems, "The models cannot be listed"):
        found.models.update((row["name"], row["present"]) for row in models())
    if found.models.get(default or "") is False:
        problems.append(
            f'The default model "{default}" is not on this machine. Run: faceproof models {default} --download'
        )
    embeddings = []
    for engine in ["onnxruntime", *(["openvino"] if "openvino" in found.versions else [])]:
        with _noting(problems, f"{engine} cannot run the built-in model"):
            recognizer = Recognizer(engine=engine)
            embeddings.append(recognizer.embed(sample_portrait()))
            found.engines[engine] = recognizer.device
    if len(embeddings) == 2 and embeddings[0] @ embeddings[1] < _SAME_EMBEDDING:
        problems.append("The two engines give different embeddings. Pass --engine onnxruntime, and report this.")
    return found


def _versions() -> dict[str, str]:
    needed = [line for line in requires("faceproof") or [] if "dev" not in line.partition("extra ==")[2]]
    names = {re.split(r"[^\w-]", line)[0] for line in needed}.union(*_RIVALS)
    versions = {}
    for name in ["faceproof", *sorted(names)]:
        with suppress(PackageNotFoundError):
            versions[name] = version(name)
    return versions


@contextmanager
def _noting(problems: list[str], failure: str) -> Iterator[None]:
    """Turn the block's warnings and any error into problems. A broken installation may raise any type."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", FaceproofWarning)
        try:
            yield
        except Exception as error:
            problems.append(f"{failure}: {error}")
    notes = (str(warning.message) for warning in caught if issubclass(warning.category, FaceproofWarning))
    problems.extend(note for note in dict.fromkeys(notes) if note not in problems)

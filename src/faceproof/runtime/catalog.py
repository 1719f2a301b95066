"""The networks that have a name, except for the detectors, which are in `recognition/detection/registry.py`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from faceproof.runtime.spec import read_settings

SHIPPED = Path(__file__).with_name("shipped")


@dataclass(frozen=True)
class Weights:
    """Where a named network's weights are.

    For "built-in" ones, `location` is "package/path" in an installed package. For those on the Hugging Face "hub", it
    is "owner/repository/file", and on "github" it is "owner/repository/path". For both, `revision` is the commit that
    holds the file with this checksum. A built-in file with a `base` holds only its difference from those weights.
    """

    origin: Literal["built-in", "hub", "github"]
    location: str
    sha256: str
    licence: str
    revision: str = ""
    base: "Weights | None" = None

    @property
    def file_name(self) -> str:
        """The name that the makers gave the file."""
        return self.location.rpartition("/")[2]

    @property
    def download(self) -> "Weights | None":
        """The file that must be downloaded for this network, or None if it needs nothing beyond the package."""
        return self.base if self.origin == "built-in" else self


def shipped(name: str, sha256: str, licence: str = "CC-BY-4.0", base: Weights | None = None) -> Weights:
    """Describe a network in faceproof's own wheel. The default licence is that of FairFace and the London Set."""
    return Weights("built-in", f"faceproof/runtime/shipped/{name}.onnx", sha256, licence, base=base)


def _espressif(file: str, sha256: str) -> Weights:
    location = f"espressif/esp-dl/models/human_face_recognition/models/p4/{file}"
    return Weights("github", location, sha256, "MIT", revision="12c0616de145b704e1149c474b9a1e852e631d67")


_MOBILEFACE = _espressif(
    "human_face_feat_mbf_s8_v1.espdl", "0cd2629f7111b821f419531d0d3ff33d81018391fa57039acd1022a4531cfd48"
)
DEFAULT_MODEL = "dlib"
RECOGNIZERS = {
    "dlib": Weights(
        "built-in",
        "face_recognition_models/models/dlib_face_recognition_resnet_model_v1.dat",
        "55533b28a95800a551ba546ba62fe69625c7e95a7061c338adffead08719da30",
        "CC0-1.0",
    ),
    "dlib-robust": shipped("dlib-robust", "52460c7f1ed40e13768c703b8d41ecc2a06387d7b3dd6c16904fa1246477bf97"),
    "mobileface": _MOBILEFACE,
    "mobileface-robust": shipped(
        "mobileface-robust",
        "41bc76fd35b65e6e6d753c48d588b774caa9431a930af9530d62d93dfc9e4dc9",
        "MIT AND CC-BY-4.0",
        base=_MOBILEFACE,
    ),
    "mobileface-small": _espressif(
        "human_face_feat_mfn_s8_v1.espdl", "a90cbb14ddc731921931751581df9e5dfa32354435e5daf7cfb4a5dd47058945"
    ),
    "sface": Weights(
        "hub",
        "opencv/face_recognition_sface/face_recognition_sface_2021dec.onnx",
        "0ba9fbfa01b5270c96627c4ef784da859931e02f04419c829e83484087c34e79",
        "Apache-2.0",
        revision="3d7082438a6e4551e840c9b2bb60b71e8da4b524",
    ),
    "auraface": Weights(
        "hub",
        "fal/AuraFace-v1/glintr100.onnx",
        "a7933ea5330113b01c9b60351d8f4c33003f145d8470ac5f0e52ee2effe25c60",
        "Apache-2.0",
        revision="af6d057c9b0ec4071d4c49c80e3539258798b609",
    ),
}
# --robust replaces each key by its value.
ROBUST_MODELS = {"dlib": "dlib-robust", "mobileface": "mobileface-robust"}

COMPLETER = "c2f-dan-cpu"
COMPLETERS = {COMPLETER: shipped(COMPLETER, "689ab7509611a687aff9169b0f9fe80751355e32a23f519926dfe56e0cfc87ae")}

SPOTTER = "spotter"
SPOTTERS = {SPOTTER: shipped(SPOTTER, "d6f6bdc9f3383d31c0c56c131a62cf79e8031c6612d82cc75e2701640c6d45cc")}

AGGREGATOR = "pifan-cpu"
AGGREGATORS = {AGGREGATOR: shipped(AGGREGATOR, "b1588d73a8c5606d54620ffb9774998eb3c9552fb5e5845218eb7557871e685c")}


def spec_file(name: str) -> Path:
    return Path(__file__).with_name("specs") / f"{name}.toml"


def named_settings(name: str) -> dict[str, Any]:
    """Return the keys of a named recogniser's spec, without loading its weights."""
    weights = RECOGNIZERS[name]
    identity = {"name": name, "source": name, "sha256": weights.sha256, "licence": weights.licence}
    return read_settings(spec_file(name)) | identity

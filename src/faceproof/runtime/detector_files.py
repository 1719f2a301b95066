"""A fine-tuned MTCNN as one ONNX file, in which its three networks lie side by side."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from faceproof.errors import ModelError

NETWORKS = ("pnet", "rnet", "onet")
DETECTOR_FORMAT = 1
_METADATA_KEY = "faceproof.detector"
_MAX_BYTES = 2**26
_PARTS = ("node", "input", "output", "initializer")


def joined(networks: Mapping[str, Any]) -> Any:
    import onnx

    first, *others = (onnx.compose.add_prefix(networks[name], f"{name}/") for name in NETWORKS)
    for other in others:
        for part in _PARTS:
            getattr(first.graph, part).extend(getattr(other.graph, part))
    onnx.helper.set_model_props(first, {_METADATA_KEY: str(DETECTOR_FORMAT)})
    return first


def network_of(path: Path, name: str) -> bytes:
    import onnx

    try:
        if path.stat().st_size > _MAX_BYTES:
            raise ValueError("it is too large")
        model = onnx.load(path, format="protobuf", load_external_data=False)
        version = int({entry.key: entry.value for entry in model.metadata_props}[_METADATA_KEY])
    except Exception as error:
        raise ModelError(f"{path} is not a detector that `faceproof train` made ({error!r}).") from error
    if version > DETECTOR_FORMAT:
        raise ModelError(
            f"{path} has detector format {version}, and this faceproof reads {DETECTOR_FORMAT}. Upgrade it."
        )
    for part in (getattr(model.graph, part) for part in _PARTS):
        kept = [one for one in part if getattr(one, "output", [one.name])[0].startswith(f"{name}/")]
        del part[:]
        part.extend(kept)
    return bytes(model.SerializeToString())

"""A fine-tuned MTCNN as one ONNX file, in which its three networks lie side by side."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from faceproof.errors import ModelError, check_format
from faceproof.runtime.onnx_files import trained_file

MTCNN_NETWORKS = ("pnet", "rnet", "onet")
DETECTOR_FORMAT = 1
_METADATA_KEY = "faceproof.detector"
_PARTS = ("node", "input", "output", "initializer")


def merge_networks(networks: Mapping[str, Any]) -> Any:
    """Join the three ONNX models into one, in which each tensor's name starts with that of its network."""
    import onnx

    first, *others = (onnx.compose.add_prefix(networks[name], f"{name}/") for name in MTCNN_NETWORKS)
    for other in others:
        for part in _PARTS:
            getattr(first.graph, part).extend(getattr(other.graph, part))
    onnx.helper.set_model_props(first, {_METADATA_KEY: str(DETECTOR_FORMAT)})
    return first


def extract_network(path: Path, name: str) -> bytes:
    """Return the serialised graph of one of `MTCNN_NETWORKS`, from a file that holds all three."""
    with trained_file(path, "a detector") as (model, metadata):
        check_format(path, int(metadata[_METADATA_KEY]), DETECTOR_FORMAT, ModelError)
    for part in (getattr(model.graph, part) for part in _PARTS):
        # A node may have no name of its own, so it is known by that of its first output.
        kept = [entry for entry in part if getattr(entry, "output", [entry.name])[0].startswith(f"{name}/")]
        del part[:]
        part.extend(kept)
    return bytes(model.SerializeToString())

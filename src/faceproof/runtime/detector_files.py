"""The ONNX files of detectors: which family one belongs to, and the graphs that our engines run.

A fine-tuned MTCNN is one file in which its three networks lie side by side. YuNet and SCRFD come as their makers export
them, and are known by their outputs.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from faceproof.errors import ModelError, check_format
from faceproof.runtime.onnx_files import trained_file

MTCNN_NETWORKS = ("pnet", "rnet", "onet")
DETECTOR_FORMAT = 1
_METADATA_KEY = "faceproof.detector"
_PARTS = ("node", "input", "output", "initializer")

STRIDES = (8, 16, 32)  # YuNet and SCRFD give a map of cells for each.
_YUNET_OUTPUTS = {f"{head}_{stride}" for head in ("cls", "obj", "bbox", "kps") for stride in STRIDES}
_SCRFD_WIDTHS = [width for width in (1, 4, 10) for _ in STRIDES]  # These are scores, boxes and landmarks.

Family = Literal["mtcnn", "yunet", "scrfd"]


def detector_family(model: Any) -> Family | None:
    """Return which kind of detector an ONNX model is, or None if it is none that faceproof can run."""
    if any(entry.key == _METADATA_KEY for entry in model.metadata_props):
        return "mtcnn"
    if {output.name for output in model.graph.output} == _YUNET_OUTPUTS:
        return "yunet"
    return "scrfd" if _output_widths(model) == _SCRFD_WIDTHS else None


def _output_widths(model: Any) -> list[int]:
    shapes = (output.type.tensor_type.shape.dim for output in model.graph.output)
    return [shape[-1].dim_value if shape else 0 for shape in shapes]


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

"""Measure what the 8-bit form of a model must cover: python tools/measure_dlib_ranges.py DATA [NAME]

DATA is the folder that holds `london`. After a change, raise the converter version in `runtime/weights.py`.
"""

import json
import sys
from pathlib import Path

import numpy as np
import onnx

import faceproof as fp
from faceproof.datasets.validation import validation_files
from faceproof.media.discovery import find_media
from faceproof.media.files import atomic_path
from faceproof.runtime.catalog import RECOGNIZERS
from faceproof.runtime.convert.graph import is_head
from faceproof.runtime.convert.integers import ranges_file
from faceproof.runtime.engines import Engine, Network
from faceproof.runtime.weights import dlib_graph

HEADROOM = 1.1


def harsh(crop: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Studio portraits are mild. More contrast and a block of colour reach the activations of real photos."""
    crop = np.clip((crop - crop.mean()) * rng.uniform(1, 2) + rng.uniform(80, 170), 0, 255).astype(np.uint8)
    x, y, width, height = rng.integers(10, 100, 4)
    crop[y : y + height, x : x + width] = rng.integers(0, 2, 3) * 255
    return crop


def main(data: Path, name: str = "dlib") -> None:
    recognizer, rng = fp.Recognizer(precision="float32"), np.random.default_rng(0)
    held_out = set(map(str, validation_files(data, "london")))
    photos = [path for path in find_media(data / "london") if path not in held_out and "profile" not in path]
    crops = [recognizer.align(path) for path in photos]
    batches = np.array_split(recognizer.pipeline.model.preprocess(crops + [harsh(crop, rng) for crop in crops]), 50)

    weights = RECOGNIZERS[name]
    model = onnx.load_from_string(dlib_graph(weights.location, weights.sha256))
    inputs = [node.input[0] for node in model.graph.node if node.op_type == "Conv" and not is_head(node)][1:]
    model.graph.node.extend(onnx.helper.make_node("ReduceMax", [name], [f"top_{name}"]) for name in inputs)
    model.graph.node.append(onnx.helper.make_node("Concat", [f"top_{name}" for name in inputs], ["tops"], axis=0))
    model.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("tops", onnx.TensorProto.FLOAT, None))
    network = Network("dlib", model.SerializeToString, Engine("onnxruntime"))
    tops = np.max([network(batch).ravel() for batch in batches], axis=0) * HEADROOM
    with atomic_path(ranges_file(name)) as temporary:
        temporary.write_text(json.dumps([float(f"{top:.3g}") for top in tops]) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])

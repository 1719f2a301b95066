"""Measure what the 8-bit form of a built-in network must cover: python tools/measure_ranges.py DATA [NAME]

DATA is the folder that holds `london`. After a change, raise the converter version in `runtime/weights.py`.
"""

import json
import sys
from pathlib import Path

import numpy as np
import onnx

import faceproof as fp
from faceproof.datasets.validation_split import validation_files
from faceproof.media.discovery import find_media
from faceproof.recognition.recognizer import backend_of
from faceproof.runtime.catalog import COMPLETERS, RECOGNIZERS, Weights
from faceproof.runtime.convert.graph import is_head
from faceproof.runtime.convert.quantization import ranges_file
from faceproof.runtime.engines import Engine, Network
from faceproof.runtime.weights import built_in_graph
from faceproof.storage.files import atomic_path

HEADROOM = 1.1
WHOLE_PIXELS = [0, 255 / 256]
OCCLUSIONS = [
    fp.Degradation(*kind) for kind in [("rectangle", 0.1, "anywhere"), ("word", 0.4, "eyes"), ("caption", 0.2)]
]

Ranges = list[list[float] | None]


def harsh(crop: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Studio portraits are mild. More contrast and a block of colour reach the activations of real photos."""
    crop = np.clip((crop - crop.mean()) * rng.uniform(1, 2) + rng.uniform(80, 170), 0, 255).astype(np.uint8)
    x, y, width, height = rng.integers(10, 100, 4)
    crop[y : y + height, x : x + width] = rng.integers(0, 2, 3) * 255
    return crop


def measure_ranges(weights: Weights, inputs: np.ndarray) -> Ranges:
    model = onnx.load_from_string(built_in_graph(weights.location, weights.sha256))
    tensors = [node.input[0] for node in model.graph.node if node.op_type == "Conv" and not is_head(node)]
    ends = [
        onnx.helper.make_node(operator, [tensor], [f"{operator}_of_{index}"])
        for index, tensor in enumerate(tensors)
        for operator in ("ReduceMin", "ReduceMax")
    ]
    model.graph.node.extend([*ends, onnx.helper.make_node("Concat", [end.output[0] for end in ends], ["ends"], axis=0)])
    model.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("ends", onnx.TensorProto.FLOAT, None))
    network = Network(weights.location, model.SerializeToString, Engine("onnxruntime"))
    extremes = np.array([network(batch).reshape(-1, 2) for batch in np.array_split(inputs, 50)])
    limits = np.c_[extremes[..., 0].min(axis=0).clip(max=0), extremes[..., 1].max(axis=0)] * HEADROOM
    return [[float(f"{end:.3g}") for end in pair] for pair in limits]


def main(data: Path, name: str = "dlib") -> None:
    recognizer, rng = fp.Recognizer(precision="float32"), np.random.default_rng(0)
    held_out = set(map(str, validation_files(data, "london")))
    photos = [path for path in find_media(data / "london") if path not in held_out and "profile" not in path]
    clean = [recognizer.align(path) for path in photos]
    crops = clean + [harsh(crop, rng) for crop in clean]
    if name in COMPLETERS:
        landmarks = recognizer.spec.alignment.landmarks
        crops += [OCCLUSIONS[index % len(OCCLUSIONS)](crop, landmarks, item=index) for index, crop in enumerate(clean)]
        # The first convolution stays in floats: it measures the picture's roughness, which lies in its last bits.
        ranges = [None, *measure_ranges(COMPLETERS[name], np.array(crops))[1:]]
    else:
        inner = measure_ranges(RECOGNIZERS[name], backend_of(recognizer).model.preprocess(crops))[1:-2]
        # The last two stay in floats: they cost nothing, and their rounding would shift all similarities.
        ranges = [WHOLE_PIXELS, *inner, None, None]
    with atomic_path(ranges_file(name)) as temporary:
        temporary.write_text(json.dumps(ranges) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])

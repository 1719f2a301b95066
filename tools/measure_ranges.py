"""Measure what the 8-bit form of a named network must cover: python tools/measure_ranges.py DATA [NAME]

DATA is the folder that holds `london` and `fairface`. After a change, raise the converter version in
`runtime/graph_cache.py`.
"""

import json
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

import faceproof as fp
from faceproof.datasets.validation_split import validation_files
from faceproof.media.discovery import find_media
from faceproof.recognition.recognizer import backend_of
from faceproof.runtime.catalog import COMPLETERS, RECOGNIZERS, ROBUST_MODELS, Weights
from faceproof.runtime.convert.graph import is_head
from faceproof.runtime.convert.quantization import ranges_file
from faceproof.runtime.weights import built_in_graph
from faceproof.storage.files import atomic_path

HEADROOM = 1.1
WHOLE_PIXELS = [0, 255 / 256]
OCCLUSIONS = [
    fp.Degradation(*kind) for kind in [("rectangle", 0.1, "anywhere"), ("word", 0.4, "eyes"), ("caption", 0.2)]
]

FAIRFACE_PHOTOS = 150
MASKS = [fp.Degradation("mask", 0.7), fp.Degradation("sunglasses", 1)]
PATCHES = [fp.Degradation("patch", size, region) for size in (0.1, 0.3) for region in ("left_eye", "nose", "mouth")]

Ranges = list[list[float] | list[list[float]] | None]


def harsh(crop: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Studio portraits are mild. More contrast and a block of colour reach the activations of real photos."""
    crop = np.clip((crop - crop.mean()) * rng.uniform(1, 2) + rng.uniform(80, 170), 0, 255).astype(np.uint8)
    x, y, width, height = rng.integers(10, 100, 4)
    crop[y : y + height, x : x + width] = rng.integers(0, 2, 3) * 255
    return crop


def extremes(graph: bytes, inputs: np.ndarray) -> list[np.ndarray]:
    """Return the least and the largest value (2, channels) in the input of each convolution, with some headroom."""
    model = onnx.load_from_string(graph)
    tensors = [node.input[0] for node in model.graph.node if node.op_type == "Conv" and not is_head(node)]
    unique = list(dict.fromkeys(tensors))
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, unique))
    session = onnxruntime.InferenceSession(model.SerializeToString())
    seen = {name: [] for name in unique}
    for batch in np.array_split(inputs, len(inputs) // 4):
        for name, values in zip(unique, session.run(unique, {model.graph.input[0].name: batch}), strict=True):
            seen[name] += [values.min(axis=(0, 2, 3)), values.max(axis=(0, 2, 3))]
    return [HEADROOM * np.array([np.min(seen[name], 0).clip(max=0), np.max(seen[name], 0)]) for name in tensors]


def rounded(values: np.ndarray) -> list[float]:
    return [float(f"{value:.3g}") for value in values]


def tensor_ranges(weights: Weights, inputs: np.ndarray) -> Ranges:
    graph = built_in_graph(weights.location, weights.sha256)
    return [rounded(np.array([low.min(), high.max()])) for low, high in extremes(graph, inputs)]


def mobileface_ranges(data: Path, name: str, rng: np.random.Generator) -> Ranges:
    """The depthwise convolutions are not quantised, as they gain little speed from it."""
    recognizer = fp.Recognizer(name, precision="float32")
    photos = list(find_media(data / "fairface/train"))[:FAIRFACE_PHOTOS]
    crops = [recognizer.align(path) for path in photos if recognizer.detect(path)]
    landmarks = recognizer.spec.alignment.landmarks
    crops += [harsh(crop, rng) for crop in crops[:20]]
    crops += [MASKS[index % len(MASKS)](crop, landmarks, item=index) for index, crop in enumerate(crops[20:60])]
    if name in ROBUST_MODELS.values():
        crops += [PATCHES[index % len(PATCHES)](crop, landmarks) for index, crop in enumerate(crops[60:100])]
    model = backend_of(recognizer).model
    graph = model.network.graph()
    nodes = [node for node in onnx.load_from_string(graph).graph.node if not is_head(node)]
    # OpenVINO fails on a step for each channel after a Concat.
    joined = {node.output[0] for node in nodes if node.op_type == "Concat"}
    shapes = {tensor.name: tensor.dims for tensor in onnx.load_from_string(graph).graph.initializer}
    chosen = [shapes[node.input[1]][2] == 1 and node.input[0] not in joined for node in nodes if node.op_type == "Conv"]
    chosen[-1] = False  # The last one costs little, and its rounding moves the embedding most.
    limits = zip(extremes(graph, model.preprocess(crops)), chosen, strict=True)
    ranges = [[rounded(low), rounded(high.clip(min=0))] if is_chosen else None for (low, high), is_chosen in limits]
    return [[-1, 1], *ranges[1:]]


def built_in_ranges(data: Path, name: str, rng: np.random.Generator) -> Ranges:
    recognizer = fp.Recognizer(precision="float32")
    held_out = set(map(str, validation_files(data, "london")))
    photos = [path for path in find_media(data / "london") if path not in held_out and "profile" not in path]
    clean = [recognizer.align(path) for path in photos]
    crops = clean + [harsh(crop, rng) for crop in clean]
    if name in COMPLETERS:
        landmarks = recognizer.spec.alignment.landmarks
        crops += [OCCLUSIONS[index % len(OCCLUSIONS)](crop, landmarks, item=index) for index, crop in enumerate(clean)]
        # The first convolution stays in floats: it measures the picture's roughness, which lies in its last bits.
        ranges = [None, *tensor_ranges(COMPLETERS[name], np.array(crops))[1:]]
    else:
        inner = tensor_ranges(RECOGNIZERS[name], backend_of(recognizer).model.preprocess(crops))[1:-2]
        # The last two stay in floats: they cost nothing, and their rounding would shift all similarities.
        ranges = [WHOLE_PIXELS, *inner, None, None]
    return ranges


def main(data: Path, name: str = "dlib") -> None:
    measure = mobileface_ranges if name.startswith("mobileface") else built_in_ranges
    ranges = measure(data, name, np.random.default_rng(0))
    with atomic_path(ranges_file(name), private=False) as temporary:
        temporary.write_text(json.dumps(ranges, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])

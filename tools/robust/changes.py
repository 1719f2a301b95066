"""Reduce a fine-tuned network to the file that ships: its difference from the makers' weights."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

import faceproof as fp
from faceproof.datasets.crops import Crop
from faceproof.parallel.workers import chunked
from faceproof.recognition.recognizer import backend_of
from faceproof.runtime.convert.weight_changes import weights_of, without_original
from faceproof.training.augment import augmented
from faceproof.training.recipe_files import load_recipe

RANK = 144  # In full, the last layer's change would be nearly half of the file.
PHOTOS = 2500


def mobileface_graph() -> bytes:
    return backend_of(fp.Recognizer("mobileface", precision="float32")).model.network.graph()


def keep_share(tuned: onnx.ModelProto, start: bytes, share: float) -> None:
    """Move the weights of `tuned` back towards those of the graph `start`, until this share of their change is left."""
    before = weights_of(onnx.load_from_string(start))
    for tensor in tuned.graph.initializer:
        if tensor.name in before and tensor.data_type == onnx.TensorProto.FLOAT:
            blend = before[tensor.name] + share * (numpy_helper.to_array(tensor) - before[tensor.name])
            tensor.CopyFrom(numpy_helper.from_array(np.asarray(blend, np.float32), tensor.name))


def mobileface_change(tuned: onnx.ModelProto, photos: list[Path]) -> bytes:
    """Of the last layer's change, keep only the directions that move embeddings most."""
    recognizer = fp.Recognizer("mobileface", precision="float32")
    model, augment = backend_of(recognizer).model, load_recipe("mobileface-robust", {}).augment
    original = model.network.graph()
    before = weights_of(onnx.load_from_string(original))
    (last,) = (node for node in tuned.graph.node if node.op_type == "Gemm")
    features, matrix = last.input[:2]
    change = weights_of(tuned)[matrix] - before[matrix]

    probe = onnx.load_from_string(tuned.SerializeToString())
    probe.graph.output.append(onnx.helper.make_empty_tensor_value_info(features))
    session, rng = onnxruntime.InferenceSession(probe.SerializeToString()), np.random.default_rng(0)
    aligned = backend_of(recognizer).aligner.align([fp.read_image(path) for path in photos[:: len(photos) // PHOTOS]])
    landmarks = recognizer.spec.alignment.landmarks
    crops = [augmented(Crop(faces[0].crop, landmarks), augment, rng) for faces in aligned if faces]
    inputs = np.concatenate([session.run([features], {"input": model.preprocess(few)})[0] for few in chunked(crops, 4)])
    directions = np.linalg.svd(inputs @ change.T, full_matrices=False)[2][:RANK]
    return without_original(tuned, original, {matrix: (directions.T, directions @ change)})

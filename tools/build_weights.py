"""Rebuild the shipped networks: python -m tools.build_weights DATA WORK [NAME...]

DATA is the folder that holds `utkface`, `london`, `textures` and, for the thresholds, `lfw`. An interrupted build
resumes from WORK. Afterwards, put the checksums that it prints into `runtime/catalog.py`, and a recogniser's
earlier one into the `lineage` of its spec.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from faceproof.parallel.workers import usable_cores
from faceproof.runtime.catalog import AGGREGATOR, COMPLETER, SHIPPED, SPOTTER
from faceproof.storage.files import file_sha256, write_bytes
from tools.robust.data import write_data

NAMES = ["mtcnn-robust", "dlib-robust", COMPLETER, SPOTTER, AGGREGATOR]


def train(recipe: str, work: Path, out: str, *options: str) -> onnx.ModelProto:
    """A process on each core is faster than threads, as drawing the occluders then runs in parallel too."""
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
    command = ["-m", "faceproof", "train", recipe, "--data", work / "faces", "--out", work / out, *options]
    subprocess.run([*torchrun, "--nproc-per-node", str(usable_cores()), *command], check=True)
    return onnx.load(work / out / "model.onnx")


def with_float16_weights(model: onnx.ModelProto) -> onnx.ModelProto:
    """Store the weights in float16, and cast them back so that the graph still computes in float32."""
    casts = []
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT and tensor.dims:
            name, values = tensor.name, numpy_helper.to_array(tensor).astype(np.float16)
            tensor.CopyFrom(numpy_helper.from_array(values, f"{name}/half"))
            casts.append(helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT))
    nodes = [*casts, *model.graph.node]
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    return model


def main(data: Path, work: Path, names: list[str]) -> None:
    write_data(data, work)
    for name in names:
        if name == "mtcnn-robust":
            model = train("detector", work, name, "--set", f"backgrounds={work / 'textures'}")
        elif name in (COMPLETER, SPOTTER, AGGREGATOR):
            model = train(name, work, name)
        else:
            train("robust", work, "first-round")
            model = train("robust-again", work, name, "--set", f"model={work / 'first-round' / 'model.onnx'}")
            del model.metadata_props[:]  # Its spec lies in `runtime/specs`.
        write_bytes(SHIPPED / f"{name}.onnx", with_float16_weights(model).SerializeToString())
        print(name, file_sha256(SHIPPED / f"{name}.onnx"))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:] or NAMES)

"""Rebuild the shipped networks: python -m tools.build_weights DATA WORK [NAME...]

DATA is the folder that holds `fairface` and `london`. An interrupted build resumes from WORK.
Afterwards, put the checksums that it prints into `runtime/catalog.py` or the detectors' registry, and a recogniser's
earlier one into the `lineage` of its spec.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from faceproof.parallel.workers import usable_cores
from faceproof.recognition.detection.registry import DETECTORS
from faceproof.runtime.catalog import AGGREGATOR, COMPLETER, SHIPPED, SPOTTER
from faceproof.runtime.convert.weight_changes import with_original, without_original
from faceproof.runtime.downloads import downloaded_file
from faceproof.storage.files import file_sha256, write_bytes
from tools.robust.changes import keep_share, mobileface_change, mobileface_graph
from tools.robust.data import write_data

# These networks start from random weights. Each has its recipe, and the settings that it changes there.
FROM_SCRATCH = {
    COMPLETER: ["c2f-dan-mobileface"],
    SPOTTER: ["spotter", "filled_borders=0.75", "faces=30000", "steps=2200"],
    AGGREGATOR: ["pifan-mobileface"],
}
NAMES = ["yunet-robust", "mtcnn-robust", "mobileface-robust", "dlib-robust", *FROM_SCRATCH]
ALIGNMENT = "--detector=yunet-large"  # It finds more of FairFace's tight crops than MTCNN does.
# On the validation split, these shares of each round's change keep most of its gain, and cost less on clean faces.
FIRST_ROUND_SHARE, SECOND_ROUND_SHARE = 0.7, 0.4


def train(recipe: str, work: Path, out: str, *options: str, photos: str = "photos") -> onnx.ModelProto:
    """A process on each core is faster than threads, as drawing the occluders then runs in parallel too."""
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
    command = ["-m", "faceproof", "train", recipe, "--data", work / photos, "--out", work / out, *options]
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


def mobileface_robust(work: Path) -> bytes:
    """Train two rounds. The second starts from the first as that would ship."""
    photos, original = sorted((work / "photos").iterdir()), mobileface_graph()
    first = train("mobileface-robust", work, "mobileface-robust")
    keep_share(first, original, FIRST_ROUND_SHARE)
    start = onnx.load_from_string(with_original(mobileface_change(first, photos), original))
    start.metadata_props.extend(first.metadata_props)  # They hold its spec.
    write_bytes(file := work / "mobileface-first-round.onnx", start.SerializeToString())
    second = train("mobileface-robust-again", work, "mobileface-robust-again", ALIGNMENT, f"--set=model={file}")
    keep_share(second, file.read_bytes(), SECOND_ROUND_SHARE)
    return mobileface_change(second, photos)


def weights_of(name: str, work: Path) -> bytes:
    backgrounds = f"--set=backgrounds={work / 'backgrounds'}"
    if name == "mobileface-robust":
        return mobileface_robust(work)
    if name == "yunet-robust":
        original = downloaded_file(DETECTORS["yunet-large"].weights).read_bytes()
        return without_original(train(name, work, name, ALIGNMENT, backgrounds), original, {})
    if name == "mtcnn-robust":
        train(name, work, name, ALIGNMENT, backgrounds)
        again = f"{name}-again"
        model = train(again, work, again, ALIGNMENT, backgrounds, f"--set=init={work / name}", photos="more-profiles")
    elif name == "dlib-robust":
        model = train(name, work, name, ALIGNMENT)
        del model.metadata_props[:]  # Its spec lies in `runtime/specs`.
    else:
        recipe, *settings = FROM_SCRATCH[name]
        model = train(recipe, work, name, ALIGNMENT, *(f"--set={setting}" for setting in settings))
    return with_float16_weights(model).SerializeToString()


def main(data: Path, work: Path, names: list[str]) -> None:
    write_data(data, work)
    for name in names:
        write_bytes(SHIPPED / f"{name}.onnx", weights_of(name, work), private=False)
        print(name, file_sha256(SHIPPED / f"{name}.onnx"))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:] or NAMES)

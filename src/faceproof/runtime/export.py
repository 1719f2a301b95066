"""Write a recogniser as one ONNX file that holds its own spec."""

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import Any

from faceproof.errors import ModelError, OutputError, warn
from faceproof.runtime.engines import Engine, Network
from faceproof.runtime.loading import ModelArgument, SpecArgument, load_model
from faceproof.runtime.models import Model
from faceproof.runtime.onnx_files import METADATA_KEY, graph_sha256
from faceproof.runtime.spec import Ancestor, ModelSpec, spec_beside
from faceproof.storage.files import PathLike, check_writable, file_sha256, write_bytes

_ENGINE = Engine("onnxruntime", threads=1)


def export_model(model: ModelArgument, out: PathLike, *, spec: SpecArgument = None) -> Path:
    """Write a recogniser's unquantised graph and its spec as one ONNX file, for other programs or machines.

    As a model, the file has the original's embeddings, detector and thresholds, and opens the original's galleries.

    Args:
        model: A name from `models()`, an ONNX file, or a spec of either.
        out: A new file whose name ends in .onnx. Another model is never replaced, as galleries may depend on it.
        spec: Keys that override the model's spec, as for `Recognizer`.

    Returns:
        The file.

    Raises:
        ModelError: The model cannot be loaded, or is code.
        OutputError: `out` cannot be written, or holds anything but the very same export.

    Example:
        >>> recognizer = faceproof.Recognizer(faceproof.export_model("mobileface", "mobileface.onnx"))
    """
    import onnx

    out = Path(out)
    if out.suffix.lower() != ".onnx":
        raise OutputError(f"{out} must end in .onnx. Name another file.")
    check_writable(out)
    loaded = load_model(model, spec, _ENGINE)
    original = loaded.spec
    if not isinstance(loaded.network, Network):
        raise ModelError(f'"{original.name}" is code, which has no graph to export. Use your framework\'s ONNX export.')
    source = loaded.network.graph()
    graph = onnx.load_from_string(source) if isinstance(source, bytes) else onnx.load(source, format="protobuf")
    if loaded.fixed_batch:
        graph = _for_any_batch(graph, loaded)
    lineage = (*original.lineage, Ancestor(name=original.name, sha256=original.sha256))
    content = serialized_with_spec(graph, original.model_copy(update={"lineage": lineage}))
    if out.exists() and out.stat().st_size and file_sha256(out) != hashlib.sha256(content).hexdigest():
        raise OutputError(f"{out} exists, and galleries may depend on what it holds. Name another file, or delete it.")
    write_bytes(out, content, private=False)
    if spec_beside(out).is_file():
        warn(f"{spec_beside(out)} overrides the spec that {out} holds. Move it away, unless that is what you want.")
    return out


def serialized_with_spec(graph: Any, spec: ModelSpec) -> bytes:
    """Put the spec into an ONNX model's metadata, with its calibration marked as valid for this graph."""
    import onnx

    spec = spec.model_copy(update={"source": "", "sha256": ""})
    if spec.calibration:
        fingerprint = spec.model_copy(update={"sha256": graph_sha256(graph)}).fingerprint
        spec = spec.model_copy(update={"calibration": spec.calibration.model_copy(update={"fingerprint": fingerprint})})
    others = {entry.key: entry.value for entry in graph.metadata_props}
    onnx.helper.set_model_props(graph, others | {METADATA_KEY: spec.to_toml()})
    return bytes(graph.SerializeToString())


def _for_any_batch(graph: Any, model: Model) -> Any:
    """Some graphs, such as SFace's, declare one batch size. Return a copy that takes any, if that works."""
    free = type(graph)()
    free.CopyFrom(graph)
    constants = {tensor.name for tensor in free.graph.initializer}
    for value in (*free.graph.input, *free.graph.output):
        if value.name not in constants and value.type.tensor_type.shape.dim:
            value.type.tensor_type.shape.dim[0].dim_param = "batch"
    del free.graph.value_info[:]
    if replace(model, network=Network(model.spec.name, free.SerializeToString, _ENGINE))._takes_any_batch:
        return free
    warn(f'"{model.spec.name}" works only on batches of {model.fixed_batch}, and so does its export.')
    return graph

"""Open a user's ONNX file, and read what it says about itself."""

import codecs
import hashlib
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from faceproof.errors import ModelError
from faceproof.runtime.spec import parse_settings
from faceproof.storage.files import file_sha256

METADATA_KEY = "faceproof.spec"
_MAX_FILE_BYTES = 2**31  # This is protobuf's own limit.
_MAX_TRAINED_BYTES = 2**30
_SNIFFED_BYTES = 256


@dataclass(frozen=True)
class OnnxFile:
    sha256: str  # With external weights, this is a hash of the hashes of all the files.
    input_type: np.dtype
    fixed_batch: int | None
    traced_batch: int  # The graph may be tied to this batch size, whatever its input declares.
    shape_settings: dict[str, Any]  # These are the spec's `layout` and `size`, as far as the input's shape fixes them.
    scales_input: bool  # Whether the graph seems to normalise pixels of 0 to 255 by itself.
    metadata: dict[str, Any] | None  # These are the keys of the spec that the file holds, if it holds one.
    graph_sha256: str  # It is empty unless the file holds a spec.


def read_onnx(path: Path) -> Any:
    """Return the model in an ONNX file, without external weights. The error for another file says what that is."""
    import onnx

    try:
        if path.stat().st_size >= _MAX_FILE_BYTES:
            raise ValueError("it is larger than 2 GB")
        model = onnx.load(path, format="protobuf", load_external_data=False)
        if not model.graph.node:
            raise ValueError("it holds no graph")
        if model.ir_version >= 3 and not model.opset_import:  # This follows the graph, so a cut can lie between them.
            raise ValueError("it ends after its graph")
    except OSError as error:
        raise ModelError(f"{path} cannot be read ({error.strerror}).") from error
    except Exception as error:
        raise ModelError(f"{path} is not an ONNX model{_what_else(path, error)}") from error
    return model


def _what_else(path: Path, error: Exception) -> str:
    with path.open("rb") as file:
        start = file.read(_SNIFFED_BYTES)
    if not start:
        return ": it is empty. Download or export it again."
    if start.startswith(b"version https://git-lfs"):
        return ", but a Git LFS pointer to one. Run `git lfs pull`, or download the file itself."
    if start.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"<"):
        return ", but a web page. Download the file itself, and not the page that shows it."
    if start.startswith(b"PK"):
        try:
            with zipfile.ZipFile(path) as archive:
                holds_onnx = any(name.lower().endswith(".onnx") for name in archive.namelist())
        except (zipfile.BadZipFile, ValueError, NotImplementedError):
            return ", but a zip archive or a PyTorch file that is cut off. Download it again."
        if holds_onnx:
            return ", but a zip archive. Unpack it, and name the folder."
        return ", and looks like a PyTorch file. Export it to ONNX, or load it in a module:function."
    return f", or it is cut off ({error}). Download or export it again."


def graph_inputs(graph: Any) -> list[Any]:
    """Return a graph's inputs without its weights, which old exporters list among them."""
    constants = {tensor.name for tensor in graph.initializer}
    return [value for value in graph.input if value.name not in constants]


def declared_shape(value: Any) -> list[int | None]:
    """Return the shape of a graph's input or output, with None for each side that is not fixed."""
    return [side.dim_value if side.dim_value > 0 else None for side in value.type.tensor_type.shape.dim]


def inspect_onnx(path: Path, model: Any = None) -> OnnxFile:
    """Describe a recogniser's file. If it has been read already, `model` is its content."""
    import onnx

    model = read_onnx(path) if model is None else model
    inputs = graph_inputs(model.graph)
    if len(inputs) != 1 or not inputs[0].type.tensor_type.elem_type:
        raise ModelError(f"{path} has {len(inputs)} inputs. A recogniser has one: a batch of face crops.")
    tensor = inputs[0].type.tensor_type
    shape = declared_shape(inputs[0])
    input_type = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type))
    first_operators = [node.op_type for node in model.graph.node if node.op_type not in ("Identity", "Constant")][:2]
    text = next((entry.value for entry in model.metadata_props if entry.key == METADATA_KEY), None)
    return OnnxFile(
        sha256=_checksum(path, model.graph.initializer),
        input_type=input_type,
        fixed_batch=shape[0] if shape else None,
        traced_batch=traced_batch(model.graph),
        shape_settings=_shape_settings(path, shape),
        scales_input=input_type == np.uint8 or first_operators in (["Sub", "Mul"], ["Sub", "Div"]),
        metadata=None if text is None else parse_settings(text, f"The metadata of {path}"),
        graph_sha256="" if text is None else graph_sha256(model),
    )


@contextmanager
def trained_file(path: Path, title: str) -> Iterator[tuple[Any, dict[str, str]]]:
    """Yield the model and metadata of a file that `train` made. Any error in the block means that it is not `title`."""
    import onnx

    try:
        if path.stat().st_size > _MAX_TRAINED_BYTES:
            raise ValueError("it is too large")
        model = onnx.load(path, format="protobuf", load_external_data=False)
        yield model, {entry.key: entry.value for entry in model.metadata_props}
    except ModelError:
        raise
    except Exception as error:
        raise ModelError(f"{path} is not {title} that `faceproof train` made ({error!r}).") from error


def traced_batch(graph: Any) -> int:
    """Return the batch size that a graph was probably exported with.

    Scripts such as InsightFace's torch2onnx.py trace one crop, and then relabel only the input as dynamic.
    """
    ends = graph_inputs(graph)[:1] + graph.output[:1]
    shapes = [value.type.tensor_type.shape.dim for value in ends]
    return next((int(shape[0].dim_value) for shape in shapes if len(shape) > 1 and shape[0].dim_value > 0), 1)


def graph_sha256(model: Any) -> str:
    """Hash the weights and operators without the metadata, as a file cannot hold its own checksum."""
    return hashlib.sha256(model.graph.SerializeToString()).hexdigest()


def _shape_settings(path: Path, shape: list[int | None]) -> dict[str, Any]:
    if not shape:  # The file does not declare one.
        return {}
    if len(shape) == 4:
        if shape[3] == 3:
            layout, (_, height, width, channels) = "nhwc", shape
        else:
            layout, (_, channels, height, width) = "nchw", shape
        if channels in (3, None):
            size = height if height == width else (height, width)
            return {"layout": layout, "size": size} if height and width else {"layout": layout}
    shown = ", ".join(str(side or "?") for side in shape)
    raise ModelError(f"{path} takes input of shape ({shown}). A recogniser takes colour crops (batch, 3, H, W).")


def _checksum(path: Path, tensors: Any) -> str:
    external: dict[str, int] = {}  # This holds the number of bytes that each file must have.
    for tensor in tensors:
        place = {entry.key: entry.value for entry in tensor.external_data}
        if name := place.get("location"):
            end = sum(int(place[key]) for key in ("offset", "length") if place.get(key, "").isdecimal())
            external[name] = max(external.get(name, 0), end)
    hashes = [file_sha256(path)]
    for name in sorted(external):
        if not (path.parent / name).is_file():
            raise ModelError(f"{path} keeps its weights in {name}, which is not beside it. Copy that file too.")
        if (path.parent / name).stat().st_size < external[name]:
            raise ModelError(f"{path} keeps its weights in {name}, which is cut off. Copy that file again.")
        hashes.append(file_sha256(path.parent / name))
    return hashlib.sha256("".join(hashes).encode()).hexdigest() if external else hashes[0]

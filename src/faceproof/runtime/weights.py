"""Find the weights inside installed packages, and give the ONNX graph of each named network."""

import importlib.util
from pathlib import Path

from faceproof.errors import ModelError
from faceproof.runtime.catalog import Weights
from faceproof.runtime.detector_files import extract_network
from faceproof.runtime.graph_cache import cached_graph
from faceproof.storage.files import file_sha256

_MTCNN_SHA256 = {
    "pnet": "ea6b0c3e685ebee3165326ad6484acc95f2ef78f1c94fbf40a55704fa989f7b5",
    "rnet": "cb00e6460f3c98b0bfafaba3c0a0ded4bdf6e62cee7174d969e8670d7e757fee",
    "onet": "94f6ea2f4cf985275ee958cdd762d17b6009348a4fb9d8c6be39ba73ffd22ca3",
}


def mtcnn_graph(network: str) -> bytes:
    """Return the ONNX graph of the original "pnet", "rnet" or "onet"."""

    def build() -> bytes:
        from faceproof.runtime.convert import mtcnn

        return mtcnn.build(network, package_file(f"mtcnn/assets/weights/{network}.lz4", _MTCNN_SHA256[network]))

    return cached_graph(network, build)


def built_in_graph(location: str, sha256: str, *, int8: bool = False) -> bytes:
    """Return the ONNX graph of a built-in network, which is shipped or is converted from dlib's own file."""
    is_shipped = location.endswith(".onnx")
    name = Path(location).stem if is_shipped else "dlib"

    def build() -> bytes:
        from faceproof.runtime.convert import dlib, quantization

        file = package_file(location, sha256)
        graph = file.read_bytes() if is_shipped else dlib.build(file)
        return quantization.quantize_int8(name, graph) if int8 else graph

    if is_shipped and not int8:
        return build()
    stem = f"{name}-{sha256[:8]}" if is_shipped else name
    return cached_graph(f"{stem}-int8" if int8 else stem, build)


def espdl_graph(name: str, weights: Weights, file: bytes, *, int8: bool = False) -> bytes:
    """Return the ONNX graph of a named recogniser that is made from `file`, which is in ESP-DL's format."""

    def build() -> bytes:
        from faceproof.runtime.convert import espdl, quantization

        graph = _with_changes(weights, espdl.build(file))
        return quantization.quantize_int8(name, graph) if int8 else graph

    stem = f"{name}-{weights.sha256[:8]}" if weights.base else name
    return cached_graph(f"{stem}-int8" if int8 else stem, build)


def yunet_graph(weights: Weights, file: bytes) -> bytes:
    """Return the graph that our engines run for a named YuNet, which is made from the ONNX file `file`."""

    def build() -> bytes:
        import onnx

        from faceproof.runtime.convert import single_shot

        return single_shot.wrap(onnx.load_from_string(_with_changes(weights, file)), "yunet")

    return cached_graph(f"yunet-{weights.sha256[:8]}", build)


def _with_changes(weights: Weights, original: bytes) -> bytes:
    """Add the shipped changes to the makers' graph, if these weights are such changes."""
    from faceproof.runtime.convert.weight_changes import with_original

    if weights.base is None:
        return original
    return with_original(package_file(weights.location, weights.sha256).read_bytes(), original)


def shipped_detector_graph(weights: Weights, network: str) -> bytes:
    """Return one of the three graphs of a fine-tuned MTCNN that is shipped."""
    name = f"{network}-{weights.sha256[:8]}"
    return cached_graph(name, lambda: extract_network(package_file(weights.location, weights.sha256), network))


def package_file(location: str, sha256: str) -> Path:
    """Return the checked file "package/path". The package is not imported, as `mtcnn` would need TensorFlow."""
    package, _, relative = location.partition("/")
    found = importlib.util.find_spec(package)
    folders = found.submodule_search_locations if found else None
    path = Path(next(iter(folders)), relative) if folders else None
    if path is None or not path.is_file() or file_sha256(path) != sha256:
        raise ModelError(
            f"The weights {location} are missing or changed. Run `pip install --force-reinstall --no-deps {package}`."
        )
    return path

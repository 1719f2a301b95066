"""Load a recogniser from whatever a user calls it: a name, a file, a spec or code.

Its spec is built from these layers, of which later ones override earlier ones: the InsightFace convention or the named
model's spec, the ONNX file's metadata, a TOML file beside the ONNX file, the spec file that names the model, and the
`spec` argument.
"""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from faceproof.errors import ModelError, warn
from faceproof.runtime.catalog import RECOGNIZERS, named_settings
from faceproof.runtime.downloads import downloaded_file
from faceproof.runtime.engines import Engine, Network
from faceproof.runtime.models import Model
from faceproof.runtime.onnx_files import OnnxFile, inspect_onnx
from faceproof.runtime.spec import ModelSpec, build_spec, read_settings, spec_beside
from faceproof.runtime.user_code import UserCode, is_reference
from faceproof.runtime.weights import built_in_graph, espdl_graph
from faceproof.storage.files import PathLike

ModelArgument = PathLike | ModelSpec | Callable[..., Any]
SpecArgument = PathLike | ModelSpec | Mapping[str, Any] | None
Settings = dict[str, Any]


def load_model(model: ModelArgument, spec: SpecArgument, engine: Engine) -> Model:
    """Load a model, given as to `Recognizer`. Its graph is not compiled before it first runs."""
    overrides = None if spec is None else _settings(spec)
    folder = None
    if isinstance(model, ModelSpec) or (not callable(model) and str(model).lower().endswith(".toml")):
        named = _settings(model)
        if not named.get("source"):
            raise ModelError(
                f"{'The spec' if isinstance(model, ModelSpec) else model} has no `source`. Add the model's name, "
                "file or module:function to it, or pass it as --spec beside --model."
            )
        folder = None if isinstance(model, ModelSpec) else Path(model).absolute().parent
        model, overrides = named["source"], named | (overrides or {})

    if callable(model) or is_reference(model):
        loaded = _load_code(UserCode(model, folder), overrides)  # type: ignore[arg-type]
    elif not isinstance(model, str | os.PathLike):
        raise ModelError(f"A {type(model).__name__} is not a model. Pass a name, a path, a function or a module.")
    elif isinstance(model, str) and model in RECOGNIZERS:
        loaded = _load_named(model, overrides or {}, engine)
    else:
        loaded = _load_onnx(Path(folder or "", model), overrides, engine)
    return _without_stale_calibration(loaded)


def _settings(spec: PathLike | ModelSpec | Mapping[str, Any]) -> Settings:
    if isinstance(spec, ModelSpec):
        return spec.model_dump(exclude_unset=True)
    return dict(spec) if isinstance(spec, Mapping) else read_settings(spec)


def _load_named(name: str, overrides: Settings, engine: Engine) -> Model:
    weights, defaults = RECOGNIZERS[name], named_settings(name)
    shipped = build_spec(defaults, name)
    earlier_checksums = [ancestor.sha256 for ancestor in shipped.lineage if ancestor.name == name]
    if overrides.get("sha256") in earlier_checksums:
        spec = _carried_over(_for_weights(defaults | overrides, name, overrides["sha256"]), shipped)
    else:
        spec = _for_weights(defaults | overrides, name, weights.sha256)
    if weights.origin == "built-in":
        graph = partial(built_in_graph, weights.location, weights.sha256)
    elif weights.location.endswith(".espdl"):  # The file is small, so it travels with a job and workers need no copy.
        graph = partial(espdl_graph, name, downloaded_file(weights).read_bytes())
    else:
        return _graph_model(downloaded_file(weights), spec, engine)
    _check_shape(spec, {"size": shipped.size, "layout": "nchw"})
    # The 8-bit ranges were measured with the shipped pre-processing, and hold for no other.
    int8_graph = partial(graph, int8=True) if shipped.fingerprint in spec.space else None
    return Model(spec, Network(f'"{name}"', graph, engine, int8_graph))


def _carried_over(stored: ModelSpec, today: ModelSpec) -> ModelSpec:
    """Update a spec of a named model's earlier weights. Both share one embedding space, so its thresholds are kept."""
    warn(f'The spec was written for earlier weights of "{today.name}". Its thresholds are kept; calibrate again.')
    spec = stored.model_copy(update={"sha256": today.sha256, "lineage": today.lineage, "figures": {}})
    return _with_calibration_of(stored.fingerprint, spec)


def _with_calibration_of(fingerprint: str, spec: ModelSpec) -> ModelSpec:
    """If the spec's calibration has this fingerprint, give it the spec's own, so that it counts as valid."""
    calibration = spec.calibration
    if calibration is None or calibration.fingerprint != fingerprint:
        return spec
    return spec.model_copy(update={"calibration": calibration.model_copy(update={"fingerprint": spec.fingerprint})})


def _load_onnx(path: Path, overrides: Settings | None, engine: Engine) -> Model:
    if not path.is_file():
        raise ModelError(
            f'There is no model "{path}". Name one of {", ".join(RECOGNIZERS)}, an ONNX file, a spec file, '
            "or module:function."
        )
    file = inspect_onnx(path)
    beside = spec_beside(path)
    settings = {"name": path.stem} | file.shape_settings
    if file.scales_input:
        settings |= {"mean": 0, "std": 1}
    settings |= (file.metadata or {}) | {"sha256": ""}  # A file cannot hold its own checksum.
    if beside.is_file():
        settings |= read_settings(beside)
    settings |= overrides or {}
    spec = _for_weights(settings, str(path.absolute()), file.sha256)
    if file.graph_sha256:
        spec = _with_calibration_of(spec.model_copy(update={"sha256": file.graph_sha256}).fingerprint, spec)
    if file.metadata is None and not beside.is_file() and overrides is None:
        _warn_of_convention(spec, f"Write {beside} if that is wrong; `faceproof models {path}` prints a start.")
    return _graph_model(path.absolute(), spec, engine, file)


def _graph_model(path: Path, spec: ModelSpec, engine: Engine, file: OnnxFile | None = None) -> Model:
    file = file or inspect_onnx(path)
    _check_shape(spec, file.shape_settings)
    network = Network(f'"{spec.name}"', partial(Path, path), engine)
    return Model(spec, network, file.input_type, file.fixed_batch, file.traced_batch)


def _load_code(code: UserCode, overrides: Settings | None) -> Model:
    """A function without a spec takes whole photos. A function with one, or a PyTorch module, takes crops."""
    takes = "crop" if overrides is not None or code.is_torch_module else "photo"
    settings = {"name": code.name, "input": takes} | (overrides or {}) | {"source": code.name}
    spec = build_spec(settings, f"The spec of {code.name}")
    if overrides is None and code.is_torch_module:
        _warn_of_convention(spec, "Pass a spec if that is wrong.")
    return Model(spec, code)


def _for_weights(settings: Settings, source: str, sha256: str) -> ModelSpec:
    spec = build_spec(settings | {"source": source}, f"The spec of {source}")
    if spec.sha256 not in ("", sha256):
        raise ModelError(
            f"The spec of {source} was written for other weights (SHA-256 {spec.sha256[:12]}, not {sha256[:12]}). "
            "Remove its `sha256` and `calibration`, and calibrate again."
        )
    return spec.model_copy(update={"sha256": sha256})


def _check_shape(spec: ModelSpec, demanded: Settings) -> None:
    for key, value in (demanded | {"input": "crop"}).items():
        if (given := getattr(spec, key)) != value:
            raise ModelError(f'The spec of "{spec.name}" has {key} = {given}, but its graph needs {value}.')


def _warn_of_convention(spec: ModelSpec, remedy: str) -> None:
    warn(f'"{spec.name}" has no spec, so the InsightFace convention is assumed: {spec.preprocessing}. {remedy}')


def _without_stale_calibration(model: Model) -> Model:
    """Thresholds and figures hold only for the weights and pre-processing that they were measured with."""
    calibration = model.spec.calibration
    if calibration is None or model.is_model(calibration.fingerprint, calibration.witness):
        return model
    return replace(model, spec=model.spec.model_copy(update={"calibration": None, "figures": {}}))

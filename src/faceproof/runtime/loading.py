"""Load a recogniser from whatever a user calls it: a name, a file, a pack, a spec or code.

Its spec is built from these layers, of which later ones override earlier ones: the InsightFace convention or the named
model's spec, what a pack holds, the ONNX file's metadata, a TOML file beside the ONNX file, the spec file that names
the model, and the `spec` argument.
"""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from faceproof.errors import ModelError, warn
from faceproof.runtime.catalog import RECOGNIZERS, named_settings
from faceproof.runtime.detector_files import detector_family
from faceproof.runtime.downloads import downloaded_file
from faceproof.runtime.engines import Engine, Network
from faceproof.runtime.models import Model
from faceproof.runtime.onnx_files import OnnxFile, inspect_onnx, read_onnx
from faceproof.runtime.packs import Pack, read_pack
from faceproof.runtime.spec import ModelSpec, build_spec, is_file_name, read_settings, spec_beside
from faceproof.runtime.user_code import UserCode, is_reference
from faceproof.runtime.weights import built_in_graph, espdl_graph
from faceproof.storage.files import PathLike, file_sha256

ModelArgument = PathLike | ModelSpec | Callable[..., Any]
SpecArgument = PathLike | ModelSpec | Mapping[str, Any] | None
Settings = dict[str, Any]

# A MobileFaceNet's layers are wide, and with more crops than this they outgrow a processor's cache.
_WIDE_BATCH = 4


def load_model(model: ModelArgument, spec: SpecArgument, engine: Engine) -> Model:
    """Load a model, given as to `Recognizer`. Its graph is not compiled before it first runs."""
    overrides = None if spec is None else settings_of(spec)
    folder = None
    if isinstance(model, ModelSpec) or (not callable(model) and str(model).lower().endswith(".toml")):
        named = settings_of(model)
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
        loaded = _load_path(Path(folder or "", model), overrides, engine)
    return _without_stale_calibration(loaded)


def settings_of(spec: PathLike | ModelSpec | Mapping[str, Any]) -> Settings:
    if isinstance(spec, ModelSpec):
        return spec.model_dump(exclude_unset=True)
    return dict(spec) if isinstance(spec, Mapping) else _found_in(Path(spec).parent, read_settings(spec))


def _found_in(folder: Path, settings: Settings) -> Settings:
    """Return stored settings with the path of their detector made absolute. A relative one starts at their folder."""
    if not is_file_name(detector := settings.get("detector", "")):
        return settings
    return settings | {"detector": str((folder / detector).absolute())}


def _settings_beside(path: Path) -> Settings:
    return settings_of(spec_beside(path)) if spec_beside(path).is_file() else {}


def _load_named(name: str, overrides: Settings, engine: Engine, file: Path | None = None) -> Model:
    """`file` is the user's own copy of the makers' .espdl file, if they gave its path."""
    weights, defaults = RECOGNIZERS[name], named_settings(name)
    shipped = build_spec(defaults, name)
    earlier_checksums = [ancestor.sha256 for ancestor in shipped.lineage if ancestor.name == name]
    if overrides.get("sha256") in earlier_checksums:
        spec = _carried_over(_for_weights(defaults | overrides, name, overrides["sha256"]), shipped)
    else:
        spec = _for_weights(defaults | overrides, str(file or name), weights.sha256)
    download = weights.download
    if download is None:
        graph = partial(built_in_graph, weights.location, weights.sha256)
    elif download.location.endswith(".espdl"):  # The file is small, so it travels with a job and workers need no copy.
        graph = partial(espdl_graph, name, weights, (file or downloaded_file(download)).read_bytes())
    else:
        path = downloaded_file(download)
        return _graph_model(path, _inspect(path), spec, engine)
    _check_shape(spec, {"size": shipped.size, "layout": "nchw"})
    # The 8-bit ranges were measured with the shipped pre-processing, and hold for no other.
    int8_graph = partial(graph, int8=True) if shipped.fingerprint in spec.space else None
    model = Model(spec, Network(f'"{name}"', graph, engine, int8_graph))
    is_wide = download is not None and not engine.uses_cuda
    return replace(model, batch_size=_WIDE_BATCH) if is_wide else model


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


def _load_path(path: Path, overrides: Settings | None, engine: Engine) -> Model:
    if path.is_dir():
        pack = read_pack(path)
        return _load_onnx(pack.recognizer, pack.file, overrides, engine, pack)
    if not path.is_file():
        raise ModelError(
            f'There is no model "{path}". Name one of {", ".join(RECOGNIZERS)}, an ONNX file, an InsightFace pack, '
            "a spec file, or module:function."
        )
    if path.suffix.lower() == ".espdl":
        return _load_named(_name_of_espdl(path), _settings_beside(path) | (overrides or {}), engine, path.absolute())
    return _load_onnx(path, _inspect(path), overrides, engine)


def _name_of_espdl(path: Path) -> str:
    names = {weights.sha256: name for name, weights in RECOGNIZERS.items() if weights.location.endswith(".espdl")}
    try:
        return names[file_sha256(path)]
    except OSError as error:
        raise ModelError(f"{path} cannot be read ({error.strerror}).") from error
    except KeyError:
        raise ModelError(
            f"{path} is cut off, or is not the file of {' or '.join(names.values())}, which are the only ESP-DL models "
            "that can be read. Name one of them, and it is downloaded or taken from the folder in FACEPROOF_MODELS."
        ) from None


def _inspect(path: Path) -> OnnxFile:
    model = read_onnx(path)
    if detector_family(model):
        raise ModelError(f"{path} is a face detector, and not a recogniser. Pass it as --detector.")
    return inspect_onnx(path, model)


def _load_onnx(
    path: Path, file: OnnxFile, overrides: Settings | None, engine: Engine, pack: Pack | None = None
) -> Model:
    beside = spec_beside(path)
    settings = {"name": path.stem} | file.shape_settings
    if file.scales_input:
        settings |= {"mean": 0, "std": 1}
    settings |= pack.settings if pack else {}
    settings |= _found_in(path.parent, file.metadata or {}) | {"sha256": ""}  # A file cannot hold its own checksum.
    settings |= _settings_beside(path) | (overrides or {})
    spec = _for_weights(settings, str(path.absolute()), file.sha256)
    if file.graph_sha256:
        spec = _with_calibration_of(spec.model_copy(update={"sha256": file.graph_sha256}).fingerprint, spec)
    has_spec = file.metadata is not None or beside.is_file() or overrides is not None
    if pack and not spec.detector and len(pack.detectors) > 1:
        raise ModelError(
            f"{path.parent} holds {len(pack.detectors)} detectors: {', '.join(one.name for one in pack.detectors)}. "
            f"Keep one, or name the files: --model {path} --detector {pack.detectors[0]}"
        )
    if pack and not spec.detector and not has_spec:
        warn(
            f"{path.parent} holds no detector that faceproof can run, so MTCNN is used unless --detector names another."
        )
    elif not pack and not has_spec:
        _warn_of_convention(spec, f"Write {beside} if that is wrong; `faceproof models {path}` prints a start.")
    return _graph_model(path.absolute(), file, spec, engine)


def _graph_model(path: Path, file: OnnxFile, spec: ModelSpec, engine: Engine) -> Model:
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
            has, needs = (list(one) if isinstance(one, tuple) else one for one in (given, value))  # As TOML has them.
            raise ModelError(f'The spec of "{spec.name}" has {key} = {has}, but its graph needs {needs}.')


def _warn_of_convention(spec: ModelSpec, remedy: str) -> None:
    warn(f'"{spec.name}" has no spec, so the InsightFace convention is assumed: {spec.preprocessing}. {remedy}')


def _without_stale_calibration(model: Model) -> Model:
    """Thresholds and figures hold only for the weights and pre-processing that they were measured with."""
    calibration = model.spec.calibration
    if calibration and calibration.normalisation and calibration.normalisation.curve != calibration.curve_digest:
        calibration = calibration.model_copy(update={"normalisation": None})  # Whoever edits thresholds wants those.
        model = replace(model, spec=model.spec.model_copy(update={"calibration": calibration}))
    if calibration is None or model.is_model(calibration.fingerprint, calibration.witness):
        return model
    return replace(model, spec=model.spec.model_copy(update={"calibration": None, "figures": {}}))

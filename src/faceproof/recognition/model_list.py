"""List, describe and download the networks that have a name. It lives here because the detectors' registry does."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from faceproof.errors import DownloadError, ModelError, warn
from faceproof.recognition.detection.registry import DETECTORS
from faceproof.recognition.options import RecognizerOptions
from faceproof.runtime.catalog import AGGREGATORS, COMPLETERS, RECOGNIZERS, SPOTTERS, Weights, named_settings
from faceproof.runtime.downloads import download_url, downloaded_file, local_file
from faceproof.runtime.engines import Engine, Network
from faceproof.runtime.loading import ModelArgument, SpecArgument, load_model
from faceproof.runtime.spec import ModelSpec, build_spec


def models() -> list[dict[str, Any]]:
    """List the named networks, without loading or downloading any.

    Returns:
        A dictionary for each network, with its `name`; its `kind` ("recognizer", "detector", "completer", "aggregator"
        or "spotter"); the `origin` ("built-in", "hub" or "github"), `location`, `sha256` and `licence` of its weights;
        the `url` of the makers' file that it needs, or None; whether all is `present` on this machine; whether it comes
        `calibrated`; and the `figures` that were measured for it, as fractions. Built-in weights with a `url` are only
        a change to that file's.
    """
    rows = []
    for name, (kind, weights) in named_networks().items():
        settings = named_settings(name) if kind == "recognizer" else {}
        source = {key: getattr(weights, key) for key in ("origin", "location", "sha256", "licence")}
        url = download_url(weights.download) if weights.download else None
        measured = {"calibrated": "calibration" in settings, "figures": settings.get("figures", {})}
        rows.append({"name": name, "kind": kind} | source | {"url": url, "present": _is_present(weights)} | measured)
    return rows


def model_spec(model: ModelArgument) -> ModelSpec:
    """Return a recogniser's spec. For a name from `models()`, nothing is downloaded.

    Args:
        model: A model, as for `Recognizer`.

    Raises:
        ModelError: The model cannot be found or loaded.

    Example:
        >>> faceproof.model_spec("mobileface").detector
        'yunet-large'
    """
    return spec_and_device(model, None, Engine())[0]


def download_model(model: ModelArgument) -> list[Path]:
    """Download ahead of time what a network needs: its weights, and those of the detector that its spec names.

    Files that are on this machine already, in FACEPROOF_MODELS or in the cache, are only checked.

    Args:
        model: Any name from `models()`, or another model as for `Recognizer`.

    Returns:
        The files. The list is empty if all that the model needs is built in or is your own.

    Raises:
        DownloadError: A file cannot be downloaded. The message gives its address.
        ModelError: There is no such model, or a file in FACEPROOF_MODELS is wrong.

    Example:
        >>> recognizer_file, detector_file = faceproof.download_model("mobileface")
    """
    networks = named_networks()
    if isinstance(model, str) and model in networks and model not in RECOGNIZERS:
        names = [model]
    else:
        spec = model_spec(model)
        names = [spec.source, spec.detector]
    needed = [networks[name][1].download for name in names if name in networks]
    with naming_missing_detector(RecognizerOptions(model)):
        return [downloaded_file(weights) for weights in needed if weights]


def named_networks() -> dict[str, tuple[str, Weights]]:
    """Return the kind and the weights of every network that has a name."""
    tables = {
        "recognizer": RECOGNIZERS,
        "detector": {name: entry.weights for name, entry in DETECTORS.items()},
        "completer": COMPLETERS,
        "aggregator": AGGREGATORS,
        "spotter": SPOTTERS,
    }
    return {name: (kind, weights) for kind, table in tables.items() for name, weights in table.items()}


def spec_and_device(model: ModelArgument, spec: SpecArgument, engine: Engine) -> tuple[ModelSpec, str]:
    """Return a recogniser's spec and what would run it. A named one is loaded only to apply `spec` to it."""
    if spec is None and isinstance(model, str) and model in RECOGNIZERS:
        weights = RECOGNIZERS[model]
        has_int8 = weights.origin == "built-in" or not weights.location.endswith(".onnx")
        never_run = Network(model, bytes, engine, bytes if has_int8 else None)
        return build_spec(named_settings(model), model), never_run.device
    loaded = load_model(model, spec, engine)
    return loaded.spec, loaded.device


@contextmanager
def naming_missing_detector(options: RecognizerOptions) -> Iterator[None]:
    """If a recogniser cannot be downloaded, name its detector's file too, so that the user can fetch both at once."""
    try:
        yield
    except DownloadError as error:
        detector = options.detection.detector
        if detector is None and isinstance(options.model, str) and options.model in RECOGNIZERS:
            detector = named_settings(options.model).get("detector")
        if isinstance(detector, str) and detector in DETECTORS:
            weights = DETECTORS[detector].weights.download
            if weights and weights.file_name not in str(error) and not _is_present(weights):
                also = f"The detector's file, {weights.file_name}, belongs there too. Its address is"
                raise DownloadError(f"{error}\n{also}\n  {download_url(weights)}") from error.__cause__
        raise


def _is_present(weights: Weights) -> bool:
    try:
        return weights.download is None or local_file(weights.download) is not None
    except ModelError as error:
        warn(str(error))
        return False

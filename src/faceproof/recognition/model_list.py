"""The list of all networks that have a name. It lives here because the detectors' registry does."""

from typing import Any

from faceproof.recognition.detection.registry import DETECTORS
from faceproof.runtime.catalog import AGGREGATORS, COMPLETERS, RECOGNIZERS, SPOTTERS, named_settings


def models() -> list[dict[str, Any]]:
    """List the named networks, without loading or downloading any.

    Returns:
        A dictionary for each network, with its `name`; its `kind` ("recognizer", "detector", "completer", "aggregator"
        or "spotter"); the `origin` ("built-in" or "hub"), `location`, `sha256` and `licence` of its weights; whether
        it comes `calibrated`; and the `figures` that were measured for it, as fractions.
    """
    tables = {
        "recognizer": RECOGNIZERS,
        "detector": {name: entry.weights for name, entry in DETECTORS.items()},
        "completer": COMPLETERS,
        "aggregator": AGGREGATORS,
        "spotter": SPOTTERS,
    }
    rows = []
    for kind, table in tables.items():
        for name, weights in table.items():
            settings = named_settings(name) if kind == "recognizer" else {}
            source = {key: getattr(weights, key) for key in ("origin", "location", "sha256", "licence")}
            measured = {"calibrated": "calibration" in settings, "figures": settings.get("figures", {})}
            rows.append({"name": name, "kind": kind} | source | measured)
    return rows

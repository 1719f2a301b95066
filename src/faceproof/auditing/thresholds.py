"""Set the thresholds by which an audit decides: on its own impostor pairs, or as `verify` and `identify` do."""

from contextlib import suppress

import numpy as np

from faceproof.auditing.results import ModelAudit
from faceproof.auditing.tallies import Ledger, Trials
from faceproof.errors import CalibrationError
from faceproof.metrics.paired import ThresholdNoise
from faceproof.metrics.verification import is_supported, threshold_at
from faceproof.recognition.decisions import operating_point


def set_thresholds(model: ModelAudit, impostor: Trials, fmr: float, people: int, *, labels_are_sure: bool) -> None:
    """Open the model's ledgers from its unaltered impostor pairs, and settle which of them decides its rows."""
    compared = impostor.scores > -np.inf
    scores, first, second = (values[compared] for values in (impostor.scores, *impostor.people))
    is_measurable = is_supported(fmr, len(scores))
    rate = fmr if is_measurable else 0
    noise = ThresholdNoise.of(scores, first, second, rate, people)
    model.ledgers["sample"] = Ledger(threshold_at(scores, rate) if len(scores) else 1.0, noise)
    if (deployed := deployed_threshold(model, fmr)) is not None:
        model.ledgers["deployed"] = Ledger(deployed, ThresholdNoise(0, np.zeros(people)))

    calibration = model.backend.model.spec.calibration
    too_few = f"{len(scores):,} impostor pairs are too few to measure a false match rate of {fmr:g}"
    is_calibrated = calibration is not None and not calibration.is_extrapolated(fmr)
    falls_back = model.rule is None and is_calibrated and not (labels_are_sure and is_measurable)
    if falls_back:
        model.backend.operating_point(fmr, None)  # This warns if the calibration had another detector.
    model.rule = "deployed" if falls_back else model.rule or "sample"
    if model.given_threshold is not None:
        model.threshold_origin = "the deployed one, as given"
    elif falls_back and labels_are_sure:
        model.threshold_origin = f"from the model's calibration, as {too_few}"
    elif model.rule == "deployed":
        model.threshold_origin = f"from the model's calibration for a false match rate of {fmr:g}"
    elif is_measurable:
        model.threshold_origin = f"set for a false match rate of {fmr:g} on {len(scores):,} unaltered impostor pairs"
    else:
        model.threshold_origin = f"just above the highest unaltered impostor score, as {too_few}"


def deployed_threshold(model: ModelAudit, rate: float, comparisons: int = 1) -> float | None:
    """Return the threshold of `verify`, or of `identify` among so many faces, or None if they would refuse."""
    if model.given_threshold is not None:
        return model.given_threshold
    with suppress(CalibrationError):
        point = operating_point(model.backend.model.spec, rate, None, comparisons)
        return model.adjustment.threshold_of(point) if model.adjustment else point.threshold
    return None

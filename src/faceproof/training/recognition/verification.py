"""Validate a recogniser by verifying pairs of people whom it never trains on."""

import hashlib
from collections.abc import Callable
from typing import Any

import numpy as np

from faceproof.datasets.crops import Crops
from faceproof.datasets.derived_pairs import all_pairs
from faceproof.datasets.protocols import Protocol, Samples
from faceproof.errors import DatasetError, Failure, warn
from faceproof.evaluation.calibration import measure_calibration
from faceproof.evaluation.figures import verification_figures
from faceproof.metrics.pair_scores import pair_scores
from faceproof.recognition.recognizer import Recognizer
from faceproof.runtime.calibration import Calibration
from faceproof.runtime.models import Model
from faceproof.runtime.spec import ModelSpec
from faceproof.runtime.user_code import UserCode


class HeldOut:
    """The held-out people's crops, which are kept in memory, and all their pairs."""

    def __init__(self, crops: Crops, rows: np.ndarray) -> None:
        self.name, self.detector = crops.name, crops.detector
        self.fingerprint = hashlib.sha256(crops.fingerprint.encode() + rows.astype("<i8").tobytes()).hexdigest()
        read = [crops.read(row) for row in rows.tolist()]
        self.failures = [crop for crop in read if isinstance(crop, Failure)]
        self.pixels = [crop.pixels for crop in read if not isinstance(crop, Failure)]
        self.people = crops.people[rows[[not isinstance(crop, Failure) for crop in read]]]
        if not self.pixels:
            raise DatasetError(f"None of the images to validate on can be read. {self.failures[0].error}")
        samples = Samples([""] * len(self.pixels), list(map(str, self.people)))
        self._pairs = all_pairs(Protocol(f"The held-out part of {crops.name}", "", samples))

    def embeddings(self, network: Callable[..., Any], spec: ModelSpec) -> np.ndarray:
        """Return the unit embeddings (N, D) that `Recognizer(network, spec=spec)` would give."""
        return Model(spec, UserCode(network)).embed_crops(self.pixels)

    def figures(self, embeddings: np.ndarray) -> dict[str, float]:
        figures = verification_figures(pair_scores(embeddings, self._pairs.indices), self._pairs, on_grid=False)
        return {"accuracy": figures["accuracy"], "eer": figures["eer"]}

    def calibration(self, recognizer: Recognizer, embeddings: np.ndarray) -> Calibration | None:
        """Measure the recogniser's thresholds, or warn and return None if these people are too few."""
        try:
            calibration = measure_calibration(recognizer, embeddings, self.people, self.name)
        except DatasetError as error:
            warn(f"The model has no thresholds; `faceproof calibrate` can add them. In the held-out part: {error}")
            return None
        return calibration.model_copy(update={"detector": self.detector})

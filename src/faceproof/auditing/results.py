"""The rows of an audit's results, and the figures that every kind of audit computes."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from faceproof.auditing.render_conditions import YAW_BY_LIGHT
from faceproof.datasets.tables import Samples
from faceproof.errors import Failure
from faceproof.evaluation.embedding import Embedder
from faceproof.evaluation.views import View
from faceproof.metrics.intervals import Rate, people_rate
from faceproof.metrics.verification import ErrorCurve, error_curve, is_supported, threshold_at
from faceproof.recognition.recognizer import Recognizer

Row = dict[str, Any]
Key = tuple[str, str, float | None]  # condition, region, level

CLEAN_KEY: Key = ("clean", "", 0)
MAP_CONDITION = "square"
MAPS = (MAP_CONDITION, YAW_BY_LIGHT)  # conditions whose rows are cells of a picture, measured on fewer probes
RATES = ("fnmr", "fmr", "no_face", "fnmr_with_face", "accuracy", "fnir", "fpir", "rank1")
FIGURES = (
    *RATES,
    *("eer", "similarity_drop", "fnmr_ratio", "fmr_ratio"),
    *(f"{rate}_{part}" for rate in RATES for part in ("low", "high", "count", "total")),
)
COLUMNS = ("model", "condition", "region", "level", "split", "group", *FIGURES, "threshold", "search_threshold", "note")
_WORST_PAIRS = 6
_HISTOGRAM_BINS = 60


@dataclass(frozen=True, eq=False)
class Distribution:
    """One condition's scores, in a size that does not grow with the pairs."""

    curve: ErrorCurve
    edges: np.ndarray
    genuine: np.ndarray
    impostor: np.ndarray


@dataclass(frozen=True)
class NotablePair:
    """Two clean photos, as rows of the audit's samples."""

    first: int
    second: int
    score: float
    remark: str = ""


@dataclass(eq=False)
class ModelAudit:
    name: str
    embedder: Embedder
    enroller: Embedder | None = None  # of the references, if that is another model
    threshold: float = 0.0
    threshold_origin: str = ""
    rows: list[Row] = field(default_factory=list)
    distributions: dict[Key, Distribution] = field(default_factory=dict)
    worst_genuine: list[NotablePair] = field(default_factory=list)
    worst_impostor: list[NotablePair] = field(default_factory=list)
    label_errors: list[NotablePair] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)

    def add(self, key: Key, figures: Row) -> None:
        names = dict(zip(("condition", "region", "level"), key, strict=True))
        self.rows.append({"model": self.name, **names, "split": "", "group": "", "threshold": self.threshold} | figures)

    def choose_threshold(
        self, impostors: np.ndarray, fmr: float, deployed: float | None, *, trusted: bool = True
    ) -> None:
        """The one threshold of the whole audit, from the clean impostor scores unless it is given."""
        scores, recognizer = impostors[impostors > -np.inf], self.embedder.recognizer
        too_few = f"{len(scores):,} impostor pairs are too few to measure a false match rate of {fmr:g}"
        if deployed is not None:
            self.threshold, self.threshold_origin = deployed, "the deployed one, as given"
        elif not trusted and _can_decide(recognizer, fmr):
            self.threshold = recognizer.threshold(fmr)
            self.threshold_origin = f"from the model's calibration for a false match rate of {fmr:g}"
        elif is_supported(fmr, len(scores)):
            self.threshold = threshold_at(scores, fmr)
            self.threshold_origin = f"set for a false match rate of {fmr:g} on {len(scores):,} clean impostor pairs"
        elif _can_decide(recognizer, fmr):
            self.threshold, self.threshold_origin = (
                recognizer.threshold(fmr),
                f"from the model's calibration, as {too_few}",
            )
        else:
            self.threshold = threshold_at(scores, 0) if len(scores) else 1.0
            self.threshold_origin = f"just above the highest clean impostor score, as {too_few}"

    def keep_distribution(self, key: Key, scores: np.ndarray, genuine: np.ndarray) -> float:
        """Keep what the report draws of these scores, and return their equal error rate."""
        finite = scores > -np.inf
        low, high = (float(scores[finite].min()), float(scores[finite].max())) if finite.any() else (0, 1)
        bounds = (low, max(high, low + 1e-3))
        counts = (np.histogram(scores[finite & kind], _HISTOGRAM_BINS, bounds)[0] for kind in (genuine, ~genuine))
        curve = error_curve(scores, genuine)
        self.distributions[key] = Distribution(curve, np.linspace(*bounds, _HISTOGRAM_BINS + 1), *counts)
        return curve.equal_error_rate()

    def keep_worst(self, scores: np.ndarray, genuine: np.ndarray, pairs: np.ndarray) -> None:
        for kept, kind, sign in ((self.worst_genuine, genuine, 1), (self.worst_impostor, ~genuine, -1)):
            rows = np.flatnonzero(kind & (scores > -np.inf))
            for at in rows[np.argsort(sign * scores[rows])[:_WORST_PAIRS]]:
                kept.append(NotablePair(int(pairs[at, 0]), int(pairs[at, 1]), float(scores[at])))


@dataclass(frozen=True, eq=False)
class AuditResults:
    data: str
    suite: str | None
    samples: Samples
    summary: str  # what was compared, in a sentence
    models: list[ModelAudit]
    views: dict[Key, View]  # how a condition looks, for example faces
    example_rows: list[int]
    notes: list[str]
    caveat: str = ""  # what a reader must know before any figure


def key_of(row: Row) -> Key:
    return row["condition"], row["region"], row["level"]


def rate_columns(name: str, rate: Rate) -> Row:
    if not rate.total:
        return {f"{name}_count": 0, f"{name}_total": 0}
    return {name: rate.value} | {f"{name}_{part}": value for part, value in vars(rate).items()}


def rate_in(row: Row, name: str) -> Rate:
    return Rate(row[f"{name}_count"], row[f"{name}_total"], row.get(f"{name}_low", 0), row.get(f"{name}_high", 1))


def miss_rates(scores: np.ndarray, people: np.ndarray, threshold: float) -> Row:
    """Of genuine pairs. `fnmr` counts a pair without a face as rejected, as its owner would."""
    rejected, compared = scores < np.float64(threshold), scores > -np.inf
    with_face = people_rate(rejected[compared], people[compared])
    return rate_columns("fnmr", people_rate(rejected, people)) | rate_columns("fnmr_with_face", with_face)


def false_match_rate(scores: np.ndarray, first: np.ndarray, second: np.ndarray, threshold: float) -> Row:
    """Of the impostor pairs that were compared: missed faces must not make a model look safer."""
    compared = scores > -np.inf
    return rate_columns(
        "fmr", people_rate(scores[compared] >= np.float64(threshold), first[compared], second[compared])
    )


def _can_decide(recognizer: Recognizer, fmr: float) -> bool:
    return recognizer.spec.calibration is not None and not recognizer.spec.calibration.is_extrapolated(fmr)

"""What each model's run keeps for the comparisons and the report."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from faceproof.auditing.adjustment import Adjustment
from faceproof.auditing.columns import COLUMNS, Row, key_of
from faceproof.auditing.comparison import Comparison, compare_all
from faceproof.auditing.keys import CLEAN_KEY, Key
from faceproof.auditing.options import AuditOptions
from faceproof.auditing.render_conditions import MAPS
from faceproof.auditing.requirements import Requirement
from faceproof.auditing.setup import Setup
from faceproof.auditing.tallies import Contender, Ledger, Measure, Rule, Trials
from faceproof.datasets.protocols import Samples
from faceproof.errors import Failure
from faceproof.evaluation.embedding import Embedder
from faceproof.evaluation.views import View
from faceproof.metrics.verification import ErrorCurve, error_curve
from faceproof.recognition.backend import Backend
from faceproof.recognition.recognizer import backend_of

_WORST_PAIRS = 6
_HISTOGRAM_BINS = 60


@dataclass(frozen=True, eq=False)
class Distribution:
    """One condition's error curve and score histograms, whose size does not grow with the number of pairs."""

    curve: ErrorCurve
    edges: np.ndarray
    genuine: np.ndarray
    impostor: np.ndarray


@dataclass(frozen=True)
class NotablePair:
    """Two clean photos that the report shows. `first` and `second` are rows of the audit's samples."""

    first: int
    second: int
    score: float
    remark: str = ""


@dataclass(eq=False)
class ModelAudit:
    """One model's results, which the run fills in. The first row is that of the unaltered photos."""

    name: str
    embedder: Embedder
    given_threshold: float | None
    adjustment: Adjustment | None  # It is None if one flat threshold holds for all pairs.
    reference_embedder: Embedder | None = None  # It is set if another model embeds the references.
    rule: Rule | None = None  # The rows are decided by this one. If it is None, `set_thresholds` chooses.
    ledgers: dict[Rule, Ledger] = field(default_factory=dict)  # A later audit may need the other rule.
    threshold_origin: str = ""  # These words follow "The threshold is 0.9, ".
    seconds_per_photo: float | None = None
    graph_bytes: int | None = None
    rows: list[Row] = field(default_factory=list)
    distributions: dict[Key, Distribution] = field(default_factory=dict)
    worst_genuine: list[NotablePair] = field(default_factory=list)
    worst_impostor: list[NotablePair] = field(default_factory=list)
    label_errors: list[NotablePair] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)

    @property
    def backend(self) -> Backend:
        return backend_of(self.embedder.recognizer)

    @property
    def ledger(self) -> Ledger:
        assert self.rule
        return self.ledgers[self.rule]

    @property
    def threshold(self) -> float:
        return self.ledger.threshold

    @property
    def contender(self) -> Contender:
        licence = self.backend.model.spec.licence
        return Contender(self.name, self.ledger, licence, self.seconds_per_photo, self.graph_bytes)

    @property
    def overall_rows(self) -> list[Row]:
        """One row for each condition, region and level. Groups, cells of a map and means are left out."""
        rows = (row for row in self.rows if not row["split"] and row["level"] is not None)
        return [row for row in rows if row["condition"] not in MAPS]

    @property
    def mean_rows(self) -> list[Row]:
        """The means that a suite reports. The last is that of the whole suite."""
        return [row for row in self.rows if row["level"] is None]

    @property
    def clean_rows_by_split(self) -> dict[str, list[Row]]:
        """For each split, such as "sex", the row of each of its groups on clean photos."""
        splits: dict[str, list[Row]] = {}
        for row in self.rows:
            if row["split"] and key_of(row) == CLEAN_KEY:
                splits.setdefault(row["split"], []).append(row)
        return splits

    def adjusted(self, scores: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Return what `threshold` is applied to, for the similarities (N, M) of the faces (N, D) and (M, D)."""
        return self.adjustment.matrix(scores, first, second) if self.adjustment else scores

    def add(self, key: Key, figures: Row) -> None:
        names = dict(zip(("condition", "region", "level"), key, strict=True))
        self.rows.append({"model": self.name, **names, "split": "", "group": "", "threshold": self.threshold} | figures)

    def tally(self, key: Key, genuine: Trials, impostor: Trials, split: str = "", group: str = "") -> None:
        for ledger in self.ledgers.values():
            ledger.add(key, genuine, impostor, split, group)

    def keep_distribution(self, key: Key, scores: np.ndarray, adjusted: np.ndarray, genuine: np.ndarray) -> float:
        """Keep the curve of the similarities and histograms of the adjusted ones, and return the equal error rate."""
        finite = scores > -np.inf
        low, high = (float(adjusted[finite].min()), float(adjusted[finite].max())) if finite.any() else (0, 1)
        bounds = (low, max(high, low + 1e-3))
        counts = (np.histogram(adjusted[finite & kind], _HISTOGRAM_BINS, bounds)[0] for kind in (genuine, ~genuine))
        curve = error_curve(scores, genuine)
        self.distributions[key] = Distribution(curve, np.linspace(*bounds, _HISTOGRAM_BINS + 1), *counts)
        return curve.equal_error_rate()

    def keep_worst_pairs(self, scores: np.ndarray, genuine: np.ndarray, pairs: np.ndarray) -> None:
        """Keep the least alike genuine pairs and the most alike impostor pairs. `pairs` (N, 2) are rows of samples."""

        def worst(mask: np.ndarray, ranking: np.ndarray) -> list[NotablePair]:
            rows = np.flatnonzero(mask & (scores > -np.inf))
            rows = rows[np.argsort(ranking[rows])[:_WORST_PAIRS]]
            return [NotablePair(int(pairs[row, 0]), int(pairs[row, 1]), float(scores[row])) for row in rows]

        self.worst_genuine = worst(genuine, scores)
        self.worst_impostor = worst(~genuine, -scores)


@dataclass(frozen=True, eq=False)
class AuditResults:
    """All that the findings and the report are made from."""

    options: AuditOptions
    setup: Setup
    samples: Samples
    summary: str  # This sentence says what was compared.
    models: list[ModelAudit]
    views: dict[Key, View]  # The report applies them to an example face.
    example_rows: Sequence[int]  # The example is the first of these samples that shows a face.
    notes: list[str]
    caveat: str = ""  # A reader must know this before any figure.
    data_path: str | None = None  # It is None for generated people.
    requirements: Sequence[Requirement] = ()
    baseline: Contender | None = None

    @property
    def data_name(self) -> str:
        return self.setup.data_name

    @property
    def rows(self) -> list[Row]:
        """The rows of all models, each with every column."""
        return [{column: row.get(column) for column in COLUMNS} for model in self.models for row in model.rows]

    @property
    def contenders(self) -> list[Contender]:
        """The models, and then the baseline, so that a model has the same colour with and without one."""
        return [model.contender for model in self.models] + ([self.baseline] if self.baseline else [])

    @cached_property
    def by_condition(self) -> dict[tuple[str, str], Comparison]:
        """For any two names of `contenders`, the differences in rejections, and in unaltered false matches."""
        measures = [one for one in self.models[0].ledger.counts if one.figure == "fnmr" and not one.split]
        return compare_all(self.contenders, [*measures, Measure("fmr", CLEAN_KEY)])

    @property
    def suite(self) -> str | None:
        return self.options.suite

"""What an evaluation gives."""

from dataclasses import dataclass, field

import numpy as np

from faceproof.errors import Failure
from faceproof.metrics.verification import ErrorCurve


@dataclass(frozen=True, eq=False)
class Evaluation:
    """A protocol's figures, as fractions. None is a figure that the data cannot support.

    A comparison with one of the `failures` counts as rejected. Where a set has several protocols, this is the usual
    one, and the others are its `variants`.
    """

    data: str
    layout: str
    model: str
    protocol: str
    variant: str = ""
    list_file: str = ""
    list_sha256: str = ""
    accuracy: float | None = None
    accuracy_kind: str = ""  # "ten-fold", "balanced ten-fold" or "rank-1"
    accuracy_std: float | None = None
    eer: float | None = None
    threshold: float | None = None  # of the best accuracy on all pairs
    tar_at_far: dict[str, float | None] = field(default_factory=dict)
    rank: dict[str, float] = field(default_factory=dict)
    tpir_at_fpir: dict[str, float | None] = field(default_factory=dict)
    rank1_by_distractors: dict[str, float] = field(default_factory=dict)
    pairs: int = 0
    genuine_pairs: int = 0
    folds: int = 0
    searches: int = 0
    images: int = 0
    failed_images: int = 0
    failed_pairs: int = 0
    failures: list[Failure] = field(default_factory=list, repr=False)
    variants: list["Evaluation"] = field(default_factory=list, repr=False)
    curve: ErrorCurve | None = field(default=None, repr=False)
    cmc: np.ndarray | None = field(default=None, repr=False)
    inpainter: str | None = None  # The network that filled occlusions with invented pixels, if one did.

    @property
    def label(self) -> str:
        return f"{self.data} ({self.variant})" if self.variant else self.data

    def to_dict(self) -> dict[str, object]:
        lists = {name: [one.to_dict() for one in getattr(self, name)] for name in ("failures", "variants")}
        return {name: value for name, value in vars(self).items() if name not in ("curve", "cmc")} | lists

    def to_row(self) -> dict[str, object]:
        """Every figure in a flat row."""
        row: dict[str, object] = {}
        for name, value in self.to_dict().items():
            if isinstance(value, dict):
                row |= {f"{name}_{key}": figure for key, figure in value.items()}
            elif not isinstance(value, list):
                row[name] = value
        return row


def titles(runs: list[Evaluation]) -> list[str]:
    """What to call each run in a table or plot: its set and, if the runs have several, its model."""
    if len({run.model for run in runs}) == 1:
        return [run.label for run in runs]
    return [f"{run.label}, {run.model}" for run in runs]


def with_variants(results: list[Evaluation]) -> list[Evaluation]:
    return [one for result in results for one in (result, *result.variants)]

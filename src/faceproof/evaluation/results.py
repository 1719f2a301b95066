"""The result of an evaluation."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from faceproof.errors import Failure
from faceproof.metrics.verification import ErrorCurve


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The figures of one benchmark protocol. Rates are fractions, and None is a figure that the data cannot support.

    Attributes:
        data: The name of the data set.
        layout: The layout in which it was recognised, such as "IJB".
        model: The recogniser's label, or "another system" if embeddings or scores were read from a file.
        protocol: The conventions that were followed: "thesis" or "insightface".
        variant: Which of the set's protocols this is, if it has several.
        list_file: The path of the list of pairs, if there is one.
        list_sha256: The checksum of that list.
        accuracy: The figure that `accuracy_kind` names.
        accuracy_kind: "ten-fold", "balanced ten-fold", or "rank-1" for a set without pairs.
        accuracy_std: The standard deviation of the accuracy over the folds.
        eer: The equal error rate.
        threshold: The similarity that gives the best accuracy on all pairs.
        tar_at_far: The true accept rate by false accept rate, with keys such as "0.001".
        rank: The share of searches that find the right person by rank "1", "5" and "10".
        tpir_at_fpir: For open-set searches, the true positive identification rate by the false positive one.
        rank1_by_distractors: For MegaFace, the rate at rank 1 by the number of distractors.
        pairs: The number of pairs.
        genuine_pairs: How many of the pairs show one person.
        folds: The number of folds.
        searches: The number of searches.
        images: The number of samples.
        failed_images: How many of the samples were unreadable or had no face.
        failed_pairs: The number of pairs with such a sample. They count as rejected.
        failures: Those samples, each with its `path` and `error`.
        variants: The figures of the set's other protocols. This object holds those of the usual one.
        curve: The false match and non-match rates at each threshold.
        cmc: The share of searches that find the right person by each rank, from rank 1.
        inpainter: The network that filled occlusions with invented pixels, if one did.
    """

    data: str
    layout: str
    model: str
    protocol: str
    variant: str = ""
    list_file: str = ""
    list_sha256: str = ""
    accuracy: float | None = None
    accuracy_kind: str = ""
    accuracy_std: float | None = None
    eer: float | None = None
    threshold: float | None = None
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
    inpainter: str | None = None

    @property
    def label(self) -> str:
        """The name of the data set, with the variant in brackets."""
        return f"{self.data} ({self.variant})" if self.variant else self.data

    @property
    def rate_tables(self) -> dict[str, Mapping[str, float | None]]:
        """The rates that come as tables, by the words that stand before each of their keys."""
        return {
            "TAR at FAR": self.tar_at_far,
            "found by rank": self.rank,
            "TPIR at FPIR": self.tpir_at_fpir,
            "rank-1 by distractors": self.rank1_by_distractors,
        }

    def to_dict(self) -> dict[str, object]:
        """Return all attributes except the curves, ready for JSON."""
        lists = {name: [item.to_dict() for item in getattr(self, name)] for name in ("failures", "variants")}
        return {name: value for name, value in vars(self).items() if name not in ("curve", "cmc")} | lists

    def to_row(self) -> dict[str, object]:
        """Return every figure in a flat row of `results.csv`, with keys such as "tar_at_far_0.001"."""
        row: dict[str, object] = {}
        for name, value in self.to_dict().items():
            if isinstance(value, dict):
                row |= {f"{name}_{key}": figure for key, figure in value.items()}
            elif not isinstance(value, list):
                row[name] = value
        return row


def titles(runs: list[Evaluation]) -> list[str]:
    """Name each run for a table or plot by its set, and also by its model if the runs have several."""
    if len({run.model for run in runs}) == 1:
        return [run.label for run in runs]
    return [f"{run.label}, {run.model}" for run in runs]


def models_side_by_side(runs: list[Evaluation]) -> tuple[list[str], list[list[str]]]:
    """Return the header and the rows of a table with a column for each model, and a row for each set and figure."""
    models = list(dict.fromkeys(run.model for run in runs))
    cells: dict[tuple[int, str, str], dict[str, str]] = {}
    for model in models:
        for position, run in enumerate(run for run in runs if run.model == model):
            rates = {f"Accuracy ({run.accuracy_kind})": run.accuracy, "EER": run.eer}
            for name, by_key in run.rate_tables.items():
                rates |= {f"{name[0].upper()}{name[1:]} {key}": rate for key, rate in by_key.items()}
            texts = {name: f"{rate:.2%}" for name, rate in rates.items() if rate is not None}
            for name, text in (texts | {"Failed images": f"{run.failed_images:,} of {run.images:,}"}).items():
                cells.setdefault((position, run.label, name), {})[model] = text
    in_order = sorted(cells, key=lambda row: row[0])
    return ["Data", "Figure", *models], [
        [*row[1:], *(cells[row].get(name, "n/a") for name in models)] for row in in_order
    ]


def with_variants(results: list[Evaluation]) -> list[Evaluation]:
    return [run for result in results for run in (result, *result.variants)]

"""Run a pair protocol (Hörmann, section 3.5.2.1)."""

from dataclasses import dataclass, field

import numpy as np

from faceproof.datasets.lfw import read_lfw
from faceproof.datasets.tables import Pairs
from faceproof.errors import Failure
from faceproof.evaluation.embedding import Embedded, embed_samples
from faceproof.media.files import PathLike
from faceproof.metrics.verification import best_threshold, equal_error_rate, fold_accuracies
from faceproof.recognition.recognizer import Recognizer

_PAIRS_PER_BLOCK = 4096


@dataclass(frozen=True, eq=False)
class Evaluation:
    """A protocol's figures, as fractions. A pair with one of the `failures` counts as rejected."""

    data: str
    model: str
    accuracy: float  # the mean over folds, each at the threshold that is best on the others
    accuracy_std: float
    eer: float
    threshold: float  # of the best accuracy on all pairs
    pairs: int
    folds: int
    images: int
    failed_images: int
    failed_pairs: int
    failures: list[Failure] = field(repr=False)

    def to_dict(self) -> dict[str, object]:
        threshold = self.threshold if np.isfinite(self.threshold) else None
        return vars(self) | {"threshold": threshold, "failures": [failure.to_dict() for failure in self.failures]}


def evaluate(recognizer: Recognizer, data: PathLike, *, pairs: PathLike | None = None) -> Evaluation:
    """Ten-fold accuracy and EER on a folder of unaligned photos with an LFW-style pair list."""
    protocol = read_lfw(data, pairs)
    embedded = embed_samples(recognizer, protocol.samples.paths)
    scores = pair_scores(embedded, protocol)
    accuracies = fold_accuracies(scores, protocol.genuine, protocol.folds)
    return Evaluation(
        data=protocol.samples.name,
        model=recognizer.spec.name,
        accuracy=float(accuracies.mean()),
        accuracy_std=float(accuracies.std()),
        eer=equal_error_rate(scores, protocol.genuine),
        threshold=best_threshold(scores, protocol.genuine),
        pairs=len(scores),
        folds=len(accuracies),
        images=len(embedded.found),
        failed_images=len(embedded.failed),
        failed_pairs=int(np.isneginf(scores).sum()),
        failures=embedded.failed,
    )


def pair_scores(embedded: Embedded, protocol: Pairs) -> np.ndarray:
    """The similarity of each pair, or -inf where a side gave no face."""
    scores = np.empty(len(protocol.indices))
    for start in range(0, len(scores), _PAIRS_PER_BLOCK):
        first, second = embedded.vectors[protocol.indices[start : start + _PAIRS_PER_BLOCK].T]
        scores[start : start + len(first)] = np.einsum("ij,ij->i", first, second)
    return np.where(embedded.found[protocol.indices].all(axis=1), scores, -np.inf)

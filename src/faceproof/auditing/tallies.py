"""Count each model's errors by person, so that it can be compared with another model, now or in a later audit."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from faceproof.auditing.keys import CLEAN_KEY, MEAN_KEY, Key
from faceproof.metrics.paired import Tally, ThresholdNoise

# A threshold is either set on the audit's own impostor pairs, or is the one that `verify` would use.
Rule = Literal["sample", "deployed"]


class Measure(NamedTuple):
    """A rate that models are compared by: "fnmr" or "fmr" under one condition, for everyone or for one group."""

    figure: str
    key: Key
    split: str = ""
    group: str = ""


class Trials(NamedTuple):
    """The adjusted scores (N,) of some pairs, and the codes (N,) of their people. A genuine pair has one person."""

    scores: np.ndarray
    people: tuple[np.ndarray, ...]


@dataclass(eq=False)
class Ledger:
    """One model's tallies at one threshold. `MEAN_KEY` has the sum over all conditions but the unaltered one."""

    threshold: float
    noise: ThresholdNoise
    counts: dict[Measure, Tally] = field(default_factory=dict)
    noise_errors: dict[Measure, float] = field(default_factory=dict)  # See `ThresholdNoise.errors`.

    def __getitem__(self, measure: Measure) -> Tally:
        tally, moved = self.counts[measure], self.noise_errors.get(measure, 0) * self.noise.shares
        return Tally(tally.errors, tally.trials, tally.sides, moved)

    def add(self, key: Key, genuine: Trials, impostor: Trials, split: str = "", group: str = "") -> None:
        """Count the pairs of one condition. A group is kept only unaltered and in the mean, which bounds the size."""
        threshold = np.float64(self.threshold)
        keys = [key] if key == CLEAN_KEY or not split else []
        for kept in keys:
            compared, accepted = impostor.scores > -np.inf, impostor.scores >= threshold
            self.counts[Measure("fmr", kept, split, group)] = self._tally(accepted, compared, impostor.people)
        rejections = self._tally(genuine.scores < threshold, np.ones(len(genuine.scores), bool), genuine.people)
        for kept in keys if key == CLEAN_KEY else [*keys, MEAN_KEY]:
            measure = Measure("fnmr", kept, split, group)
            self.counts[measure] = self.counts[measure] + rejections if measure in self.counts else rejections
            moved = self.noise.errors(genuine.scores, self.threshold)
            self.noise_errors[measure] = self.noise_errors.get(measure, 0) + moved

    def _tally(self, errors: np.ndarray, counted: np.ndarray, people: tuple[np.ndarray, ...]) -> Tally:
        def by_person(mask: np.ndarray) -> np.ndarray:
            return np.sum([np.bincount(side[mask], minlength=len(self.noise.shares)) for side in people], axis=0)

        return Tally(by_person(errors), by_person(counted), sides=len(people))

    @property
    def conditions(self) -> list[Key]:
        """The keys of all conditions, with the unaltered one first."""
        measures = (measure for measure in self.counts if measure.figure == "fnmr" and not measure.split)
        return [measure.key for measure in measures if measure.key != MEAN_KEY]


@dataclass(frozen=True, eq=False)
class Contender:
    """What comparisons need of a model, whether it was audited now or is read from a baseline."""

    name: str
    ledger: Ledger
    licence: str
    seconds_per_photo: float | None
    graph_bytes: int | None

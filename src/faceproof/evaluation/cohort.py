"""Build a calibration's normalisation: embed a cohort of strangers, summarise it, and measure the scores to ask for."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from faceproof.datasets.protocols import Samples
from faceproof.degrade.conditions import KINDS, Degradation
from faceproof.errors import DatasetError
from faceproof.evaluation.embedding import Embedder
from faceproof.evaluation.mixture import MIN_FACES, fit_mixture, looks
from faceproof.evaluation.views import OneOf, View
from faceproof.media.discovery import has_video_name
from faceproof.metrics.all_pairs import all_scores_curve
from faceproof.metrics.labels import rows_by_label
from faceproof.runtime.calibration import Calibration
from faceproof.runtime.normalisation import Mixture, Normalisation

MIN_COHORT = 300  # With fewer people, a summary would describe them and not their kinds.

# Each photo joins the cohort once more, in one of the conditions that the default audit's kinds and levels give.
CONDITIONS = [
    Degradation(name, level, region)
    for name, kind in KINDS.items()
    for region in kind.regions
    for level in kind.levels
    if region != "outside"
]
DEGRADED = OneOf(views=tuple(View(condition, KINDS[condition.kind].needs_crop) for condition in CONDITIONS))
UNALTERED = -1  # This is the condition of a face that was not degraded.

# At the hardest level of a kind, strangers' scores have a heavier tail than a Gaussian's, so its component is widened.
# The last entry is that of unaltered faces.
_WIDTHS = np.array([1.06 if one.level == KINDS[one.kind].levels[-1] else 1 for one in CONDITIONS] + [1])
_FACES_PER_CONDITION = 2 * MIN_FACES
_HELD_OUT = 4  # One in this many people is left out of a second summary, to see how it scores faces that it never saw.
_MAX_LOOK_ALIKES = 1000  # This many faces of each look are compared.
_ANCHOR_RATE = 0.01  # Even a small cohort measures this rate, and a few repeated people do not move it.
_REPEATED = 5  # A pair is taken for one person if it lies this many times as far above the median as one in ten do.
# A margin multiplies the scores of the cohort's look-alikes. For the worst groups by race and sex of the validation
# data to keep the rate, `mobileface` needs the first of these, and the far weaker `dlib` only the last.
_MARGINS = (1.15, 1.1, 1.05, 1.0, 0.95, 0.9)
# The largest is taken that, at this rate, rejects at most twice the flat threshold's share of genuine pairs plus this.
_USUAL_RATE, _AFFORDABLE_FNMR = 1e-3, 0.01
_STUDIO_LOG_PRIOR = -8  # A studio's components stand for few people, so they take only faces that surely belong there.
_SCORE_LIMIT = 64
_BLOCK = 512  # This many faces are compared with all earlier ones at a time.


@dataclass(frozen=True, eq=False)
class Cohort:
    """The embeddings of a cohort's photos, and of a degraded copy of each."""

    name: str
    vectors: np.ndarray  # (N, D)
    conditions: np.ndarray  # (N,): the index among the views of `DEGRADED`, or `UNALTERED`.
    people: np.ndarray  # (N,): a number for each person. Each unlabelled photo counts as one.
    studio: "Cohort | None" = None  # Photos of one studio share so much that they get components of their own.

    @classmethod
    def embed(cls, name: str, embedder: Embedder, samples: Samples, unaltered: np.ndarray) -> "Cohort":
        """Add the degraded copies to the samples' own vectors (N, D), which are zero where no face was found."""
        is_video = np.array([has_video_name(path) for path in samples.paths], bool)
        rows = np.flatnonzero(unaltered.any(axis=1) & ~is_video)
        photos = samples.take(rows)
        degraded = np.zeros_like(unaltered[rows])
        with suppress(DatasetError):  # Of a handful of degraded photos, none may show a face.
            degraded = embedder(photos, [DEGRADED], f"Degrading {name}").vectors[0]
        conditions = np.r_[
            np.full(len(samples), UNALTERED), [DEGRADED.index(photos.key(row)) for row in range(len(rows))]
        ]
        vectors, people = np.vstack([unaltered, degraded]), np.r_[samples.people(), samples.people()[rows]]
        has_face = vectors.any(axis=1)
        return cls(name, vectors[has_face], conditions[has_face].astype(int), people[has_face])

    def classes(self) -> np.ndarray:
        """Return a name for each face's component: its look if it is unaltered, and else its condition.

        A condition with few faces joins the others of its kind, and a kind with few faces joins the other rare kinds.
        """
        is_unaltered = self.conditions == UNALTERED
        names = np.empty(len(self.vectors), object)
        if is_unaltered.any():
            names[is_unaltered] = [f"look {look}" for look in looks(self.vectors[is_unaltered])]
        degradations = [CONDITIONS[index] for index in self.conditions[~is_unaltered]]
        chosen = [repr(degradation) for degradation in degradations]
        for coarser in ([degradation.kind for degradation in degradations], ["other"] * len(chosen)):
            sizes = Counter(chosen)
            chosen = [
                name if sizes[name] >= _FACES_PER_CONDITION else other
                for name, other in zip(chosen, coarser, strict=True)
            ]
        names[~is_unaltered] = chosen
        return names.astype(str)

    def without(self, people: np.ndarray) -> "Cohort":
        kept = ~np.isin(self.people, people)
        return Cohort(self.name, self.vectors[kept], self.conditions[kept], self.people[kept])

    def __add__(self, other: "Cohort") -> "Cohort":
        return Cohort(
            f"{self.name} and {other.name}",
            np.vstack([self.vectors, other.vectors]),
            np.r_[self.conditions, other.conditions],
            np.r_[self.people, other.people + self.people.max() + 1],
        )


def one_face_each(labelled: np.ndarray, people: np.ndarray, unlabelled: np.ndarray | None = None) -> list[np.ndarray]:
    """Keep one face of each person. Return the labelled and any unlabelled vectors (N, D), with the rest set to zero.

    A cohort with many photos of one person would learn that such faces are common among strangers, and so reject that
    person's genuine pairs. An unlabelled face counts as a repeat if it is as similar to an earlier face as the median
    genuine pair is.
    """
    rows = np.flatnonzero(labelled.any(axis=1))
    persons = [rows[own] for own in rows_by_label(people[rows])]
    is_first = np.isin(np.arange(len(labelled)), [own[0] for own in persons])
    if unlabelled is None:
        return [labelled * is_first[:, None]]
    genuine = np.concatenate([(labelled[own] @ labelled[own].T)[np.triu_indices(len(own), 1)] for own in persons])
    limit = np.median(genuine) if genuine.size else np.inf
    faces, is_new = np.vstack([labelled, unlabelled]), []
    for start in range(len(labelled), len(faces), _BLOCK):
        scores = faces[start : start + _BLOCK] @ faces[: start + _BLOCK].T
        is_new.append(~np.tril(scores >= limit, start - 1).any(axis=1))
    return [labelled * is_first[:, None], unlabelled * np.concatenate(is_new)[:, None]]


def normalised(
    calibration: Calibration, cohort: Cohort, embeddings: np.ndarray, people: np.ndarray, margin: float | None = None
) -> Calibration:
    """Add a normalisation to a calibration that was measured on these embeddings (N, D) of these people (N,).

    The labelled pairs give the shape of the curve, as only they reach low rates. The cohort gives its scale: the
    rate must hold among strangers who look alike, and not only among strangers at large.
    """
    classes = cohort.classes()
    whole, all_classes = cohort, classes
    if cohort.studio:
        whole, all_classes = cohort + cohort.studio, np.r_[classes, np.char.add("studio ", cohort.studio.classes())]
    log_priors = _STUDIO_LOG_PRIOR * (np.arange(len(all_classes)) >= len(classes))
    mixture = fit_mixture(whole.vectors, all_classes, _WIDTHS[whole.conditions], log_priors)
    components = len(mixture.residuals)
    table = Normalisation(
        curve=calibration.curve_digest,
        cohort=whole.name,
        faces=len(whole.vectors),
        components=components,
        axes=(len(mixture.weights) - 1) // components - 2,
        dimensions=embeddings.shape[1],
        score=(),
        summary=mixture.encode(),
    )
    statistics = table.mixture.statistics(embeddings)

    def scores(rows: slice, columns: slice) -> np.ndarray:
        mean, deviation = statistics[rows].expected(statistics[columns])
        return np.asarray((embeddings[rows] @ embeddings[columns].T - mean) / deviation)

    curve = all_scores_curve(scores, people, _SCORE_LIMIT)
    reached = curve.thresholds[(np.searchsorted(curve.fmr, [_ANCHOR_RATE, *calibration.fmr], side="right") - 1).clip(1)]
    anchor, median = reached[0], curve.thresholds[np.searchsorted(curve.fmr, 0.5)]
    look_alike, usual = (
        _look_alike_score(cohort, classes),
        int(np.argmin(np.abs(np.array(calibration.fmr) - _USUAL_RATE))),
    )
    for factor in [margin] if margin else _MARGINS:
        stretch = max(1, (factor * look_alike - median) / max(anchor - median, 1e-3))
        needed = np.maximum(reached[1:], median + stretch * (reached[1:] - median))
        needed = (needed + 1e-3 * np.arange(len(needed))).round(4)  # Two rates may share a bin, and scores must rise.
        fnmr = np.interp(needed, curve.thresholds[:0:-1], curve.fnmr[:0:-1]).round(5).tolist() if curve.genuines else []
        if not (fnmr and calibration.fnmr) or fnmr[usual] <= 2 * calibration.fnmr[usual] + _AFFORDABLE_FNMR:
            break
    table = table.model_copy(update={"score": tuple(needed.tolist()), "fnmr": tuple(fnmr)})
    return calibration.model_copy(update={"normalisation": table})


def _look_alike_score(cohort: Cohort, classes: np.ndarray) -> float:
    """Return the score that `_ANCHOR_RATE` of the pairs of unseen strangers reach, if both have the same broad look."""
    is_held_out = np.unique(cohort.people, return_inverse=True)[1] % _HELD_OUT == 0
    mixture = fit_mixture(cohort.vectors[~is_held_out], classes[~is_held_out], _WIDTHS[cohort.conditions[~is_held_out]])
    unseen = np.flatnonzero(is_held_out & (cohort.conditions == UNALTERED))
    groups = (unseen[classes[unseen] == look][:_MAX_LOOK_ALIKES] for look in np.unique(classes[unseen]))
    scores = np.concatenate([_impostor_scores(mixture, cohort.vectors[rows], cohort.people[rows]) for rows in groups])
    # Unlabelled photos may show one person many times.
    median, high = np.quantile(scores, [0.5, 0.9])
    strangers = scores[scores <= median + _REPEATED * (high - median)]
    return float(np.quantile(strangers, 1 - _ANCHOR_RATE))


def _impostor_scores(mixture: Mixture, vectors: np.ndarray, people: np.ndarray) -> np.ndarray:
    statistics = mixture.statistics(vectors)
    mean, deviation = statistics.expected(statistics)
    return np.asarray(((vectors @ vectors.T - mean) / deviation)[people[:, None] < people])

"""The thesis's benchmarks on aligned crops: occlusions (section 4.6.2), PartialLFW (5.4.2), video (6.5.2)."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from faceproof.auditing.columns import Row
from faceproof.auditing.keys import CLEAN_KEY, MEAN, MEAN_KEY, Key
from faceproof.auditing.options import AuditOptions
from faceproof.auditing.rates import false_match_rate, miss_rates, rate_columns
from faceproof.auditing.results import AuditResults, ModelAudit
from faceproof.auditing.setup import Setup, stable_people
from faceproof.auditing.tallies import Trials
from faceproof.auditing.thresholds import set_thresholds
from faceproof.auditing.video_suite import STRANGERS_NOTE, pooling_methods, simulation_caveat, video_views
from faceproof.datasets.derived_pairs import all_pairs
from faceproof.datasets.protocols import Pairs, Protocol, Samples
from faceproof.degrade.conditions import KINDS, Degradation
from faceproof.evaluation.views import CLEAN, View
from faceproof.metrics.distractors import search_distractors
from faceproof.metrics.pair_scores import pair_scores
from faceproof.metrics.verification import cross_validated
from faceproof.parallel.progress import progress

SUITES = ("occlusion", "partial", "video")

_DRAWN_PAIRS = 3000  # A set without a pair list gets this many genuine pairs and impostor pairs, as LFW has.
_QUICK_PAIRS = 150
_QUICK_PROBES, _QUICK_DISTRACTORS = 300, 1000
_PATCH_SIZES = tuple(round(0.5 - 0.05 * step, 2) for step in range(9))
_PARTIAL_PROTOCOLS: dict[str, list[tuple[str, str | None]]] = {
    "partial_holistic": [("left_eye", None), ("nose", None), ("mouth", None)],
    "partial_same": [("left_eye", "left_eye"), ("nose", "nose"), ("mouth", "mouth")],
    "partial_cross": [("left_eye", "right_eye"), ("left_eye", "nose"), ("left_eye", "mouth"), ("nose", "mouth")],
}

Variations = list[tuple[View, View]]  # Each item is what the two sides of a pair show.


def suite_conditions(suite: str, pools: Sequence[str] = ()) -> dict[Key, Variations]:
    """Return the conditions of a suite, with the clean one first. `pools` names the video suite's pooling methods."""
    if suite == "video":
        return {key: [(view, view)] for key, view in video_views(pools).items()}
    conditions: dict[Key, Variations] = {CLEAN_KEY: [(CLEAN, CLEAN)]}
    if suite == "occlusion":
        for name in ("rectangle", "word"):
            for region in KINDS[name].regions:
                for level in KINDS[name].levels:
                    view = View(Degradation(name, level, region), on_crop=True)
                    conditions[name, region, level] = [(view, view)]
        return conditions
    for name, variations in _PARTIAL_PROTOCOLS.items():
        for placement, kind in (("in_place", "patch"), ("centred", "centred_patch")):
            for size in _PATCH_SIZES:
                views = {part: View(Degradation(kind, size, part), on_crop=True) for part in KINDS[kind].regions}
                sides = [(views[a], CLEAN if b is None else views[b]) for a, b in variations]
                conditions[name, placement, size] = sides + [(b, a) for a, b in sides if a != b]
    return conditions


def summary_keys(suite: str, conditions: Iterable[Key]) -> dict[Key, list[Key]]:
    """Return the key of each mean that the thesis reports, with the conditions that it is the mean of."""
    keys = [key for key in conditions if key != CLEAN_KEY]
    if suite == "video":
        pools = dict.fromkeys(key[1] for key in keys)
        return {(MEAN, pool, None): [key for key in keys if key[1] == pool] for pool in pools}
    means: dict[Key, list[Key]] = {}
    for name, region, level in keys:
        means.setdefault((name, MEAN if suite == "occlusion" else region, None), []).append((name, region, level))
    return means | {MEAN_KEY: keys}


def suite_keys(suite: str, pools: Sequence[str]) -> list[Key]:
    """Return the keys of all rows of a suite: its conditions, and then its means."""
    conditions = suite_conditions(suite, pools)
    return [*conditions, *summary_keys(suite, conditions)]


@dataclass(frozen=True, eq=False)
class SuiteDesign:
    """The samples that a suite degrades, and the pairs of them that it compares."""

    samples: Samples
    pairs: Pairs
    distractors: Samples | None  # Without MegaFace's, the people who have only one photo serve.
    summary: str

    @property
    def roles(self) -> list[tuple[str, str, bool]]:
        pairs = zip(self.pairs.indices.tolist(), self.pairs.genuine.tolist(), strict=True)
        return [(self.samples.key(first), self.samples.key(second), genuine) for (first, second), genuine in pairs]


def design_suite(protocol: Protocol, stride: int, seed: int, *, quick: bool, noun: str = "photos") -> SuiteDesign:
    """Take one in `stride` pairs of the data set's list, or of pairs drawn from its people if it has no list."""
    samples, distractors = protocol.samples, None
    if protocol.probes is not None and protocol.distractors is not None:
        distractors = samples.take(protocol.distractors[: _QUICK_DISTRACTORS if quick else None])
        samples = samples.take(protocol.probes[: _QUICK_PROBES if quick else None])
    sets = protocol.sets  # A list that pairs sets is of use only if each set is a single sample.
    if protocol.pairs and (sets is None or np.array_equal(sets.of_sample, np.arange(len(samples)))):
        pairs, origin = protocol.pairs, "of its list"
        limit = len(pairs.genuine)
    else:
        pairs, origin = all_pairs(Protocol(protocol.name, protocol.layout, samples), seed), "drawn from its people"
        limit = min(_DRAWN_PAIRS, int(pairs.genuine.sum()), int((~pairs.genuine).sum()))
    genuine, impostor = np.flatnonzero(pairs.genuine)[:limit], np.flatnonzero(~pairs.genuine)[:limit]
    stride = max(stride, len(genuine) // _QUICK_PAIRS) if quick else stride
    stride = max(1, min(stride, len(genuine) // 2, len(impostor) // 2))  # At least two pairs of each kind remain.
    kept = np.union1d(genuine[::stride], impostor[::stride])
    rows = np.arange(len(samples)) if distractors else np.unique(pairs.indices[kept])
    chosen = Pairs.of(np.searchsorted(rows, pairs.indices[kept]), pairs.genuine[kept])
    if pairs is protocol.pairs and len(np.unique(pairs.folds[kept])) > 1:
        chosen = Pairs(chosen.indices, chosen.genuine, pairs.folds[kept])
    share = f" (one in {stride})" if stride > 1 else ""
    summary = f"{len(kept):,} pairs {origin}{share}, over {len(rows):,} {noun}. Crops are degraded after alignment."
    return SuiteDesign(samples.take(rows), chosen, distractors, summary)


def audit_suite(
    suite: str, models: list[ModelAudit], design: SuiteDesign, setup: Setup, options: AuditOptions
) -> AuditResults:
    """Give each model a row for each condition of the suite, and for each of its means."""
    for model in models:
        model.backend.require_crops("--suite")
    conditions = suite_conditions(suite, pooling_methods([model.embedder.recognizer for model in models]))
    for model in models:
        _audit_model(model, design, suite, conditions, options.fmr)
    views = {key: variations[0][0] for key, variations in conditions.items()}
    notes, caveat = ([STRANGERS_NOTE], simulation_caveat(design.samples)) if suite == "video" else ([], "")
    examples = range(len(design.samples))
    return AuditResults(options, setup, design.samples, design.summary, models, views, examples, notes, caveat)


def _audit_model(
    model: ModelAudit, design: SuiteDesign, suite: str, conditions: dict[Key, Variations], fmr: float
) -> None:
    clean_view = conditions[CLEAN_KEY][0][0]
    views = list(dict.fromkeys(view for variations in conditions.values() for sides in variations for view in sides))
    embedded = model.embedder(design.samples, views, f"{model.name}: {len(views)} views each")
    vectors = dict(zip(views, embedded.vectors, strict=True))
    model.failures = embedded.failed
    pairs, people = design.pairs, stable_people(design.samples)

    def scores_of(first: View, second: View) -> tuple[np.ndarray, np.ndarray]:
        """Return the similarities, on which the thesis measures accuracy, and the adjusted ones."""
        faces, rows = np.vstack([vectors[first], vectors[second]]), pairs.indices + np.array([0, len(people)])
        scores = pair_scores(faces, rows)
        return scores, model.adjustment.pairs(scores, faces, rows) if model.adjustment else scores

    clean, clean_adjusted = scores_of(clean_view, clean_view)
    set_thresholds(model, _trials(clean_adjusted, pairs, people)[1], fmr, people.max() + 1, labels_are_sure=True)
    model.keep_worst_pairs(clean, pairs.genuine, pairs.indices)
    no_face = rate_columns("no_face", ~vectors[clean_view].any(axis=1), people)
    is_probe = np.bincount(people)[people] > 1  # A search needs another photo of the same person.
    distractors = None
    if suite == "occlusion" and design.distractors:
        others = model.embedder(design.distractors, label=f"{model.name}: distractors")
        model.failures = model.failures + others.failed
        distractors = others.vectors[0]
    elif suite == "occlusion" and is_probe.any() and not is_probe.all():
        distractors = vectors[CLEAN][~is_probe]

    outcomes: dict[Key, _Outcome] = {}
    for key, variations in progress(conditions.items(), "Scoring", total=len(conditions), unit="condition"):
        scores, adjusted = np.stack([scores_of(*sides) for sides in variations], axis=1)
        correct = np.array([cross_validated(variation, pairs.genuine, pairs.folds) for variation in scores])
        searched = None
        if distractors is not None:
            probes = vectors[variations[0][0]][is_probe]
            result = search_distractors(probes, people[is_probe], distractors, [len(distractors)])
            searched = result.ranks[len(distractors)] == 1, people[is_probe][result.trials[:, 0]]
        outcomes[key] = _Outcome(adjusted, correct, searched)
        model.tally(key, *_trials(adjusted.ravel(), pairs, people))
        eer = model.keep_distribution(key, scores.ravel(), adjusted.ravel(), np.tile(pairs.genuine, len(scores)))
        note = "" if distractors is None else f"rank1 among {len(distractors)} unaltered distractors"
        model.add(key, _figures([outcomes[key]], pairs, people, model.threshold) | no_face | {"eer": eer, "note": note})
    for key, members in summary_keys(suite, conditions).items():
        parts = [outcomes[member] for member in members]
        # Each protocol counts once, though some have more variations than others.
        accuracy = {"accuracy": float(np.mean([part.correct.mean() for part in parts]))}
        figures = _figures(parts, pairs, people, model.threshold)
        shift = accuracy["accuracy"] - figures["accuracy"]
        accuracy |= {name: float(np.clip(figures[name] + shift, 0, 1)) for name in ("accuracy_low", "accuracy_high")}
        model.add(key, figures | accuracy | no_face)


@dataclass(frozen=True, eq=False)
class _Outcome:
    """The comparisons under one condition. `adjusted` and `correct` are (variations, pairs)."""

    adjusted: np.ndarray
    correct: np.ndarray
    searched: tuple[np.ndarray, np.ndarray] | None  # These say whether each search succeeded, and whose it was.


def _trials(scores: np.ndarray, pairs: Pairs, people: np.ndarray) -> tuple[Trials, Trials]:
    """Split the scores of the pairs, which may be listed several times over, into genuine and impostor ones."""
    repeats = len(scores) // len(pairs.genuine)
    genuine, (first, second) = np.tile(pairs.genuine, repeats), np.tile(people[pairs.indices].T, repeats)
    return Trials(scores[genuine], (first[genuine],)), Trials(scores[~genuine], (first[~genuine], second[~genuine]))


def _figures(outcomes: Sequence[_Outcome], pairs: Pairs, people: np.ndarray, threshold: float) -> Row:
    scores = np.concatenate([outcome.adjusted.ravel() for outcome in outcomes])
    correct = np.concatenate([outcome.correct.ravel() for outcome in outcomes])
    genuine, impostor = _trials(scores, pairs, people)
    row = miss_rates(genuine, threshold) | false_match_rate(impostor, threshold)
    row |= rate_columns("accuracy", correct, *np.tile(people[pairs.indices].T, len(scores) // len(pairs.genuine)))
    if searches := [outcome.searched for outcome in outcomes if outcome.searched]:
        successes, searchers = zip(*searches, strict=True)
        row |= rate_columns("rank1", np.concatenate(successes), np.concatenate(searchers))
    return row

"""The audit as in service: clean references, probes degraded before detection, and one fixed threshold."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist

import numpy as np

from faceproof.auditing.render_conditions import CONDITIONS, MAP_YAWS, YAW_BY_LIGHT, RenderCondition
from faceproof.auditing.results import (
    CLEAN_KEY,
    MAP_CONDITION,
    Key,
    ModelAudit,
    NotablePair,
    Row,
    false_match_rate,
    miss_rates,
    rate_columns,
    rate_in,
)
from faceproof.datasets.tables import Pairs, Samples
from faceproof.degrade.conditions import Degradation
from faceproof.errors import DatasetError
from faceproof.evaluation.views import CLEAN, View
from faceproof.metrics.identification import Searches, search
from faceproof.metrics.intervals import people_rate, worst_to_geometric_mean
from faceproof.metrics.pair_scores import score_matrix
from faceproof.metrics.verification import cross_validated, is_supported, threshold_at
from faceproof.parallel.progress import progress

_MAP_SQUARE = 0.25
_LEAST_PEOPLE_IN_RATIO = 3
_MAX_LABEL_ERRORS = 12
_TOO_HARD = 0.25  # of clean genuine pairs, rejected at a false match rate of 0.01
_RARE = 0.05  # of the number of genuine pairs


def service_views(conditions: Sequence[Degradation | RenderCondition]) -> dict[Key, View]:
    changed = {
        (one.kind, one.region, float(one.level)): View(one, CONDITIONS[one.kind].needs_crop) for one in conditions
    }
    return {CLEAN_KEY: CLEAN} | changed


def _map_views(audited: dict[Key, View]) -> dict[Key, View]:
    cells: list[Degradation | RenderCondition] = []
    if {"yaw", "light"} <= {kind for kind, _, _ in audited}:
        cells += [
            RenderCondition(YAW_BY_LIGHT, yaw, light) for light in CONDITIONS[YAW_BY_LIGHT].regions for yaw in MAP_YAWS
        ]
    cells += [Degradation(MAP_CONDITION, _MAP_SQUARE, cell) for cell in CONDITIONS[MAP_CONDITION].regions]
    return {key: view for key, view in service_views(cells).items() if key != CLEAN_KEY}


@dataclass(frozen=True, eq=False)
class Design:
    """Every probe against every reference. All models get the same one."""

    samples: Samples
    references: np.ndarray
    probes: np.ndarray
    splits: dict[str, np.ndarray]
    seed: int

    @cached_property
    def people(self) -> tuple[np.ndarray, np.ndarray]:
        """Of the probes, and of the references."""
        people = self.samples.people()
        return people[self.probes], people[self.references]

    @cached_property
    def same(self) -> np.ndarray:
        return self.people[0][:, None] == self.people[1]

    @cached_property
    def balanced(self) -> Pairs:
        """For accuracy, as on LFW: each genuine pair, and its probe with one stranger."""
        genuine, rng = np.argwhere(self.same), np.random.default_rng(self.seed)
        strangers = [rng.choice(np.flatnonzero(~self.same[probe])) for probe in genuine[:, 0]]
        indices = np.vstack([genuine, np.column_stack([genuine[:, 0], strangers])])
        return Pairs.of(indices, np.arange(len(indices)) < len(genuine))


@dataclass(frozen=True, eq=False)
class _Scored:
    """One condition's comparisons."""

    design: Design
    scores: np.ndarray  # (probes, references)
    clean_scores: np.ndarray
    found: np.ndarray
    threshold: float
    search_threshold: float | None

    @cached_property
    def correct(self) -> np.ndarray:
        pairs = self.design.balanced
        return cross_validated(self.scores[tuple(pairs.indices.T)], pairs.genuine, pairs.folds)

    @cached_property
    def searches(self) -> Searches:
        return search(self.scores, *self.design.people)

    def figures(self, probes: np.ndarray, references: np.ndarray) -> Row:
        """For the probes of this mask. False matches are counted against the references of that one."""
        design, searches, (probe_people, reference_people) = self.design, self.searches, self.design.people
        genuine = np.nonzero(design.same & probes[:, None])
        impostor = np.nonzero(~design.same & probes[:, None] & references)
        row = miss_rates(self.scores[genuine], probe_people[genuine[0]], self.threshold)
        row |= false_match_rate(
            self.scores[impostor], probe_people[impostor[0]], reference_people[impostor[1]], self.threshold
        )

        first, second = design.balanced.indices.T
        own = probes[first]
        rates = {
            "no_face": people_rate(~self.found[probes], probe_people[probes]),
            "accuracy": people_rate(self.correct[own], probe_people[first[own]], reference_people[second[own]]),
        }
        mated, seen = probes & searches.mated, probes & self.found
        rates["rank1"] = people_rate(searches.rank[mated] == 1, probe_people[mated])
        if self.search_threshold is not None:
            missed = (searches.rank > 1) | (searches.own < np.float64(self.search_threshold))
            rates["fnir"] = people_rate(missed[mated], probe_people[mated])
            # Each probe also plays a stranger, against the gallery without its own person.
            rates["fpir"] = people_rate(searches.other[seen] >= np.float64(self.search_threshold), probe_people[seen])
        for name, rate in rates.items():
            row |= rate_columns(name, rate)
        now, before = self.scores[genuine], self.clean_scores[genuine]
        both = np.isfinite(now) & np.isfinite(before)
        drop = float(np.mean(before[both] - now[both])) if both.any() else None
        return row | {"similarity_drop": drop, "search_threshold": self.search_threshold}

    def overall(self) -> Row:
        return self.figures(np.ones(len(self.design.probes), bool), np.ones(len(self.design.references), bool))

    def by_group(self, split: str) -> list[Row]:
        design, groups, rows, counted = self.design, self.design.splits[split], [], []
        for values in sorted(
            np.unique(groups[design.probes], axis=0).tolist(), key=lambda own: [*map(_natural_order, own)]
        ):
            probes, references = (groups[design.probes] == values).all(axis=1), np.ones(len(design.references), bool)
            unshared = []
            for name, column, value in zip(split.split(", "), groups[design.references].T, values, strict=True):
                if len(set(design.people[1][references & (column == value)])) >= 2:
                    references = references & (column == value)
                else:  # as for a pose that no reference has
                    unshared.append(name)
            note = f"false matches against references of any {' and '.join(unshared)}" if unshared else ""
            rows.append(self.figures(probes, references) | {"split": split, "group": ", ".join(values), "note": note})
            if len(set(design.people[0][probes])) >= _LEAST_PEOPLE_IN_RATIO:
                counted.append(rows[-1])
        ratios = {
            f"{name}_ratio": worst_to_geometric_mean([rate_in(row, name) for row in counted])
            for name in ("fnmr", "fmr")
        }
        return [row | ratios for row in rows]


def audit_in_service(
    model: ModelAudit,
    design: Design,
    views: dict[Key, View],
    *,
    fmr: float,
    fpir: float,
    threshold: float | None,
    map_probes: int,
) -> None:
    """Fill `model` with a row for each condition and group, and for each cell of the map."""
    samples, embed = design.samples, model.embedder
    enrolled = (model.enroller or embed)(samples.take(design.references), label=f"{model.name}: references")
    probes = embed(samples.take(design.probes), list(views.values()), f"{model.name}: {len(views)} conditions")
    model.failures = list({failure.path: failure for failure in enrolled.failed + probes.failed}.values())
    references, same = enrolled.vectors[0], design.same
    clean = score_matrix(probes.vectors[0], references)
    if not np.isfinite(clean[same]).any() or not np.isfinite(clean[~same]).any():
        raise DatasetError(f"Too few faces were found to compare any. {model.failures[0].error}")
    model.choose_threshold(clean[~same], fmr, threshold, trusted=not samples.people_inferred)
    alarms = search(clean, *design.people).other
    alarms = alarms[alarms > -np.inf]
    search_threshold = threshold_at(alarms, fpir if is_supported(fpir, len(alarms)) else 0)

    conditions = progress(zip(views, probes.vectors, strict=True), "Scoring", total=len(views), unit="condition")
    for key, vectors in conditions:
        scores = score_matrix(vectors, references)
        scored = _Scored(design, scores, clean, vectors.any(axis=1), model.threshold, search_threshold)
        model.add(key, scored.overall() | {"eer": model.keep_distribution(key, scores.ravel(), same.ravel())})
        for row in (row for split in design.splits for row in scored.by_group(split)):
            model.add(key, row)

    probe_rows, reference_rows = np.meshgrid(design.probes, design.references, indexing="ij")
    model.keep_worst(clean.ravel(), same.ravel(), np.column_stack([probe_rows.ravel(), reference_rows.ravel()]))
    if samples.identities is None:
        model.worst_genuine.clear()
    elif not samples.generated:
        model.label_errors = _label_errors(design, clean)

    usable = np.flatnonzero(np.isfinite(np.where(same, clean, -np.inf).max(axis=1)))[:map_probes]
    if len(usable) >= 2:
        few, cells = replace(design, probes=design.probes[usable]), _map_views(views)
        covered = embed(samples.take(few.probes), list(cells.values()), f"{model.name}: map")
        for key, vectors in zip(cells, covered.vectors, strict=True):
            scores = score_matrix(vectors, references)
            model.add(key, _Scored(few, scores, clean[usable], vectors.any(axis=1), model.threshold, None).overall())


def _label_errors(design: Design, clean: np.ndarray) -> list[NotablePair]:
    """Strangers who are as alike as most genuine pairs, and genuine pairs as far apart as most strangers.

    Where such pairs are common, they show a weak model or hard photos, and say nothing of the labels.
    """
    same, finite = design.same, np.isfinite(clean)
    strangers = clean[~same & finite]
    # Not at the audit's threshold: in a small set, a wrong label is what sets it.
    if np.mean(clean[same & finite] < np.quantile(strangers, 0.99, method="lower")) > _TOO_HARD:
        return []
    # Among a million impostor pairs, some look-alikes are to be expected.
    by_chance = strangers.mean() + strangers.std() * NormalDist().inv_cdf(1 - 0.1 / len(strangers))
    alike = max(np.median(clean[same & finite]), by_chance)
    unlike = np.quantile(strangers, 0.95)
    suspects = []
    for mask, sign, remark in (
        (~same & (clean >= alike), -1, "Two names, but as alike as one person's photos"),
        (same & finite & (clean < unlike), 1, "One name, but as unlike as strangers"),
    ):
        if mask.sum() > max(3, _RARE * same.sum()):
            continue
        cells = np.argwhere(mask)[np.argsort(sign * clean[mask])][: _MAX_LABEL_ERRORS // 2]
        suspects += [
            NotablePair(int(design.probes[probe]), int(design.references[at]), float(clean[probe, at]), remark)
            for probe, at in cells
        ]
    return suspects


def _natural_order(group: str) -> tuple[float, str]:
    number = re.match(r"-?\d+(\.\d+)?", group)
    return float(number[0]) if number else np.inf, group

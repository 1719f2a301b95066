"""Audit models as they work in service: references stay unaltered, and probes are degraded before detection."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from faceproof.auditing.columns import Row
from faceproof.auditing.keys import CLEAN_KEY, Key
from faceproof.auditing.label_errors import label_errors
from faceproof.auditing.options import AuditOptions
from faceproof.auditing.rates import false_match_rate, miss_rates, rate_columns, rate_in
from faceproof.auditing.references import ProbeScores, References
from faceproof.auditing.render_conditions import (
    CONDITIONS,
    MAP_CONDITION,
    MAP_YAWS,
    YAW_BY_LIGHT,
    Condition,
    RenderCondition,
    key_and_view,
)
from faceproof.auditing.results import AuditResults, ModelAudit
from faceproof.auditing.sampling import Design
from faceproof.auditing.setup import Setup
from faceproof.auditing.tallies import Trials
from faceproof.auditing.thresholds import deployed_threshold, set_thresholds
from faceproof.degrade.conditions import Degradation
from faceproof.errors import DatasetError
from faceproof.evaluation.views import CLEAN, View
from faceproof.metrics.identification import Searches, search
from faceproof.metrics.intervals import worst_to_geometric_mean
from faceproof.metrics.pair_scores import score_matrix
from faceproof.metrics.verification import cross_validated, is_supported, threshold_at
from faceproof.parallel.progress import progress
from faceproof.recognition.decisions import HIGHEST_THRESHOLD

_MAP_SQUARE = 0.25
_MAP_PROBES, _QUICK_MAP_PROBES = 100, 30
_MIN_PEOPLE_IN_RATIO = 3


def service_views(conditions: Sequence[Condition]) -> dict[Key, View]:
    """Return the clean view, and then the view of each condition."""
    return {CLEAN_KEY: CLEAN} | dict(map(key_and_view, conditions))


def audit_in_service(
    views: dict[Key, View], models: list[ModelAudit], design: Design, setup: Setup, options: AuditOptions
) -> AuditResults:
    """Give each model a row for each condition and group, and for each cell of the maps."""
    notes = list(design.notes)
    if options.same_references:
        notes.append(f"All references are those of {models[0].name}, as in a gallery that is not enrolled again.")
    for model in models:
        if not model.backend.takes_crops and any(view.on_crop for view in views.values()):
            notes.append(f"{model.name} aligns faces by itself, so misalignment moves its whole photo instead.")
        references = References.embed(model, design, predict=options.predict)
        if references.note and references.note not in notes:
            notes.append(references.note)
        _audit_model(model, references, design, views, options)
        if model.rows[0]["search_threshold"] is None:
            notes.append(
                f"Searches are not measured for {model.name}, as `identify` would refuse a false alarm rate of "
                f"{options.fpir:g} among so many references. Raise --fpir, or calibrate it on more people."
            )
    probes = design.probes
    if len(probes) * options.fpir < 3 and not options.deployed:
        notes.append(
            f"{len(probes)} probes are too few to measure a false alarm rate of {options.fpir:g}, so the gallery "
            "search's threshold lies just above the highest unaltered false alarm."
        )
    are_crops = design.samples.template or any(model.backend.aligner.aligned for model in models)
    genuine = f"{models[0].rows[0]['fnmr_total']:,} {'predicted ' if options.predict else ''}genuine"
    summary = (
        f"{len(probes):,} probes against {len(design.references):,} unaltered references, from {design.available:,} "
        f"photos: {genuine} and {(~design.same).sum():,} impostor pairs. Only the probe is degraded"
        f"{', and as it is a crop already, no detector is tested' if are_crops else ', before detection'}."
    )
    return AuditResults(options, setup, design.samples, summary, models, views, probes.tolist(), notes)


def _audit_model(
    model: ModelAudit, references: References, design: Design, views: dict[Key, View], options: AuditOptions
) -> None:
    samples, same = design.samples, design.same
    probes = model.embedder(samples.take(design.probes), list(views.values()), f"{model.name}: {len(views)} conditions")
    model.failures = list({failure.path: failure for failure in references.failed + probes.failed}.values())
    clean, adjusted, *_ = references.compare(probes.vectors[0], same)
    if not np.isfinite(clean[same]).any() or not np.isfinite(clean[~same]).any():
        raise DatasetError(f"Too few faces were found to compare any. {model.failures[0].error}")
    rows, columns = np.nonzero(~same)
    impostor = Trials(adjusted[rows, columns], (design.probe_people[rows], design.reference_people[columns]))
    set_thresholds(model, impostor, options.fmr, design.people.max() + 1, labels_are_sure=not samples.people_inferred)
    if options.deployed:
        search_threshold = deployed_threshold(model, options.fpir, int(references.vectors.any(axis=1).sum()))
    else:
        alarms = search(adjusted, design.probe_people, design.reference_people).other
        alarms = alarms[alarms > -np.inf]
        search_threshold = threshold_at(alarms, options.fpir if is_supported(options.fpir, len(alarms)) else 0)
    strangers = _stranger_pairs(design.probe_people, probes.vectors[0])

    conditions = progress(zip(views, probes.vectors, strict=True), "Scoring", total=len(views), unit="condition")
    for key, vectors in conditions:
        compared, has_face = references.compare(vectors, same), vectors.any(axis=1)
        probe_matches = model.adjusted(score_matrix(vectors, vectors), vectors, vectors) >= np.float64(model.threshold)
        both = _ProbePairs(strangers & has_face[:, None] & has_face, probe_matches)
        tally = partial(model.tally, key)
        scored = _Scored(design, compared, clean, has_face, model.threshold, search_threshold, both, tally)
        eer = model.keep_distribution(key, compared.scores.ravel(), compared.adjusted.ravel(), same.ravel())
        model.add(key, scored.overall() | {"eer": eer})
        for split in design.splits:
            for row in scored.by_group(split):
                model.add(key, row)

    probe_rows, reference_rows = np.meshgrid(design.probes, design.references, indexing="ij")
    model.keep_worst_pairs(clean.ravel(), same.ravel(), np.column_stack([probe_rows.ravel(), reference_rows.ravel()]))
    if samples.identities is None:
        model.worst_genuine.clear()
    elif not samples.generated:
        model.label_errors = label_errors(design, clean)

    has_genuine_score = np.isfinite(np.where(same, clean, -np.inf).max(axis=1))
    usable = np.flatnonzero(has_genuine_score)[: _QUICK_MAP_PROBES if options.quick else _MAP_PROBES]
    if len(usable) >= 2 and (cells := _map_views(views, options)):
        map_design = replace(design, probes=design.probes[usable])
        embedded = model.embedder(samples.take(map_design.probes), list(cells.values()), f"{model.name}: map")
        for key, vectors in zip(cells, embedded.vectors, strict=True):
            compared = references.compare(vectors, map_design.same)
            scored = _Scored(map_design, compared, clean[usable], vectors.any(axis=1), model.threshold)
            model.add(key, scored.overall())


def _stranger_pairs(people: np.ndarray, clean: np.ndarray) -> np.ndarray:
    """Mark each pair of probes (N, N) of different people once. Two copies of one photo show no strangers."""
    return np.triu((people[:, None] != people) & (clean @ clean.T < HIGHEST_THRESHOLD))


def _map_views(audited: dict[Key, View], options: AuditOptions) -> dict[Key, View]:
    cells: list[Condition] = []
    if {"yaw", "light"} <= {kind for kind, _, _ in audited}:
        lights = CONDITIONS[YAW_BY_LIGHT].regions
        cells += [RenderCondition(YAW_BY_LIGHT, yaw, light) for light in lights for yaw in MAP_YAWS]
    if options.maps_face:
        cells += [Degradation(MAP_CONDITION, _MAP_SQUARE, cell) for cell in CONDITIONS[MAP_CONDITION].regions]
    return dict(map(key_and_view, cells))


@dataclass(frozen=True, eq=False)
class _ProbePairs:
    """The probes under one condition, compared with each other. Both arrays are booleans (probes, probes)."""

    counted: np.ndarray  # These are the pairs of strangers in which both faces were found.
    matches: np.ndarray

    def false_matches(self, probes: np.ndarray, people: np.ndarray) -> Row:
        first, second = np.nonzero(self.counted & probes[:, None] & probes)
        return rate_columns("fmr_both", self.matches[first, second], people[first], people[second])


@dataclass(frozen=True, eq=False)
class _Scored:
    """The comparisons under one condition."""

    design: Design
    compared: ProbeScores
    clean_scores: np.ndarray
    has_face: np.ndarray  # This holds a boolean for each probe.
    threshold: float
    search_threshold: float | None = None
    probe_pairs: _ProbePairs | None = None
    tally: Callable[[Trials, Trials, str, str], None] | None = None  # It gets the pairs of each row, and its group.

    @cached_property
    def correct(self) -> np.ndarray:
        pairs = self.design.balanced_pairs
        return cross_validated(self.compared.scores[tuple(pairs.indices.T)], pairs.genuine, pairs.folds)

    @cached_property
    def searches(self) -> Searches:
        return search(self.compared.adjusted, self.design.probe_people, self.design.reference_people)

    @cached_property
    def ranks(self) -> np.ndarray:
        return search(self.compared.scores, self.design.probe_people, self.design.reference_people).rank

    def figures(self, probes: np.ndarray, references: np.ndarray, split: str = "", group: str = "") -> Row:
        """Return the figures of the probes in one mask. False matches count against the references in the other."""
        design, searches = self.design, self.searches
        scores, adjusted, genuine_scores, genuine_probes = self.compared
        people, reference_people = design.probe_people, design.reference_people
        genuine = np.nonzero(design.same & probes[:, None])
        row = self.probe_pairs.false_matches(probes, people) if self.probe_pairs else {}
        rows, columns = np.nonzero(~design.same & probes[:, None] & references)
        counted = probes[genuine_probes]
        mates = Trials(genuine_scores[counted], (people[genuine_probes[counted]],))
        strangers = Trials(adjusted[rows, columns], (people[rows], reference_people[columns]))
        row |= miss_rates(mates, self.threshold) | false_match_rate(strangers, self.threshold)
        if self.tally:
            self.tally(mates, strangers, split, group)
        row |= rate_columns("no_face", ~self.has_face[probes], people[probes])

        first, second = design.balanced_pairs.indices.T
        kept = probes[first]
        row |= rate_columns("accuracy", self.correct[kept], people[first[kept]], reference_people[second[kept]])
        mated = probes & searches.mated
        row |= rate_columns("rank1", self.ranks[mated] == 1, people[mated])
        if self.search_threshold is not None:
            missed = (searches.rank > 1) | (searches.own < np.float64(self.search_threshold))
            row |= rate_columns("fnir", missed[mated], people[mated])
            # Each probe also plays a stranger, against the gallery without its own person.
            searched = probes & self.has_face
            row |= rate_columns("fpir", searches.other[searched] >= np.float64(self.search_threshold), people[searched])
        degraded, clean = scores[genuine], self.clean_scores[genuine]
        both = np.isfinite(degraded) & np.isfinite(clean)
        drop = float(np.mean(clean[both] - degraded[both])) if both.any() else None
        return row | {
            "split": split,
            "group": group,
            "similarity_drop": drop,
            "search_threshold": self.search_threshold,
        }

    def overall(self) -> Row:
        return self.figures(np.ones(len(self.design.probes), bool), np.ones(len(self.design.references), bool))

    def by_group(self, split: str) -> list[Row]:
        design, groups = self.design, self.design.splits[split]
        rows, rows_in_ratio = [], []
        distinct = np.unique(groups[design.probes], axis=0).tolist()
        for values in sorted(distinct, key=lambda values: [_natural_order(value) for value in values]):
            probes = (groups[design.probes] == values).all(axis=1)
            references = np.ones(len(design.references), bool)
            unshared = []  # These are the columns whose value too few references share, such as a pose.
            for name, column, value in zip(split.split(", "), groups[design.references].T, values, strict=True):
                if len(set(design.reference_people[references & (column == value)])) >= 2:
                    references &= column == value
                else:
                    unshared.append(name)
            note = f"false matches against references of any {' and '.join(unshared)}" if unshared else ""
            rows.append(self.figures(probes, references, split, ", ".join(values)) | {"note": note})
            if len(set(design.probe_people[probes])) >= _MIN_PEOPLE_IN_RATIO:
                rows_in_ratio.append(rows[-1])
        for name in ("fnmr", "fmr", "fmr_both"):
            ratio = worst_to_geometric_mean([rate_in(row, name) for row in rows_in_ratio])
            rows = [row | {f"{name}_ratio": ratio} for row in rows]
        return rows


def _natural_order(group: str) -> tuple[float, str]:
    number = re.match(r"-?\d+(\.\d+)?", group)
    return float(number[0]) if number else np.inf, group

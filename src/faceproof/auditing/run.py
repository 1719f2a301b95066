"""Plan an audit, refuse what cannot work, and run it for each model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from faceproof.auditing.in_service import Design, audit_in_service, service_views
from faceproof.auditing.render_conditions import RenderCondition
from faceproof.auditing.results import AuditResults, Key, ModelAudit
from faceproof.auditing.sampling import choose_photos, split_groups
from faceproof.auditing.selectors import Requirement, plan_conditions
from faceproof.auditing.suites import SUITES, audit_suite, design_suite, suite_conditions, summary_keys
from faceproof.auditing.video_suite import methods, simulation_caveat
from faceproof.datasets.clips import as_clips
from faceproof.datasets.layouts import read_dataset
from faceproof.datasets.metadata import with_metadata
from faceproof.datasets.tables import Protocol
from faceproof.degrade.conditions import Degradation
from faceproof.errors import DatasetError, ModelError, UsageError
from faceproof.evaluation.embedding import Embedder
from faceproof.media.discovery import has_video_name
from faceproof.recognition.decisions import DEFAULT_FMR, DEFAULT_FPIR, check_rate, check_threshold
from faceproof.recognition.inpainting.interface import inpainting_notice
from faceproof.recognition.recognizer import Recognizer, backend_of, distinct_labels
from faceproof.storage.files import PathLike
from faceproof.storage.journal import Journal

_PROBES, _QUICK_PROBES, _MAX_PROBES = 1000, 300, 4000
_MAP_PROBES, _QUICK_MAP_PROBES = 100, 30
_PEOPLE, _QUICK_PEOPLE = 400, 120  # generated ones, each with one probe
_EXAMPLES = 8
_RESEARCH = "The weights of pifan are for non-commercial research only. All methods but the plain mean drop strangers."
_SYNTHETIC = (
    "These are synthetic faces. They show which conditions hurt, and in what order. Thresholds and error rates do not "
    "carry over to real faces: two renders of one person are more alike than two photos, and so are two generated "
    "strangers. For figures to act on, audit photos of your own."
)


@dataclass(frozen=True)
class AuditSettings:
    """The options of `audit`; the manual explains each."""

    suite: str | None = None
    quick: bool = False
    conditions: Sequence[str | Degradation] | None = None
    fmr: float = DEFAULT_FMR
    fpir: float = DEFAULT_FPIR
    threshold: Sequence[float] | None = None  # one for each model
    metadata: PathLike | None = None
    by: Sequence[str] | None = None
    unlabelled: bool = False
    same_references: bool = False
    pairs: PathLike | None = None
    stride: int = 1
    probes: int | None = None
    seed: int = 0
    require: Sequence[str] = ()

    def check(self, models: int) -> None:
        for rate in (self.fmr, self.fpir):
            check_rate(rate)
        for threshold in self.threshold or ():
            check_threshold(threshold)
        if self.threshold and len(self.threshold) != models:
            raise UsageError(f"{models} models need {models} thresholds, in their order, not {len(self.threshold)}.")
        if self.suite not in (None, *SUITES):
            raise UsageError(f'There is no suite "{self.suite}". Choose from {", ".join(SUITES)}.')
        if self.suite and (self.conditions or self.by or self.metadata or self.unlabelled or self.probes):
            raise UsageError(
                "A suite fixes its conditions and pairs: leave out --condition, --by, "
                "--metadata, --probes and --unlabelled."
            )
        if self.same_references and (self.suite or models < 2):
            raise UsageError("--same-references needs two models or more, and no --suite.")
        if not self.suite and self.stride != 1:
            raise UsageError("--stride thins the pairs of a suite. Bound any other audit with --probes.")
        if (
            self.stride < 1
            or self.seed < 0
            or not 3 <= (_PROBES if self.probes is None else self.probes) <= _MAX_PROBES
        ):
            raise UsageError(f"The stride is at least 1, the seed at least 0, and the probes from 3 to {_MAX_PROBES}.")


def run_audit(
    recognizers: Sequence[Recognizer], data: PathLike | None, settings: AuditSettings, journal: Journal
) -> AuditResults:
    if not recognizers:
        raise UsageError("An audit needs at least one recogniser.")
    settings.check(len(recognizers))
    requirements = [Requirement.parse(text) for text in settings.require]
    conditions = plan_conditions(settings.conditions, quick=settings.quick, generated=data is None)
    keys: list[Key] = list(service_views(conditions))
    if settings.suite:
        keys = list(suite_conditions(settings.suite, methods(recognizers)))
        keys += summary_keys(settings.suite, keys)
    for requirement in requirements:
        requirement.check_applies(keys)

    if data is None:
        protocol = _generated(recognizers, settings)
    else:
        protocol = read_dataset(data, settings.pairs, own_pairs=bool(settings.suite))[0]
    if protocol.samples.embeddings is not None or protocol.scores is not None:
        raise DatasetError(f"{data} holds {protocol.layout}, and an audit needs photos to degrade. Use `evaluate`.")
    names = distinct_labels(recognizers)
    models = [
        ModelAudit(name, Embedder(one, journal, settings.seed)) for name, one in zip(names, recognizers, strict=True)
    ]
    for model in models[1:] if settings.same_references else ():
        first, model.enroller = backend_of(recognizers[0]).model, models[0].embedder
        if not backend_of(model.embedder.recognizer).model.shares_space(first.spec.fingerprint, first.witness):
            raise ModelError(f'"{model.name}" was not hardened from "{names[0]}", so it cannot use its references.')
    with journal:
        if settings.suite:
            results = _run_suite(models, protocol, settings, settings.suite)
        else:
            results = _run_in_service(models, protocol, settings, conditions)
    inpainters = dict.fromkeys(backend_of(recognizer).inpainter_name for recognizer in recognizers)
    results = replace(results, notes=[*results.notes, *(inpainting_notice(name) for name in inpainters if name)])
    return replace(results, caveat=f"{_SYNTHETIC} {results.caveat}".strip()) if data is None else results


def _generated(recognizers: Sequence[Recognizer], settings: AuditSettings) -> Protocol:
    from faceproof.datasets.generated import portrait_pairs  # loads numba

    if settings.metadata or settings.by or settings.pairs or settings.unlabelled:
        raise UsageError(
            "--metadata, --by, --pairs and --unlabelled describe your own data. Name it, or leave them out."
        )
    if any(backend_of(recognizer).aligner.aligned for recognizer in recognizers):
        raise UsageError("Generated people are whole photos, not crops. Leave out --aligned, or name your data.")
    return portrait_pairs(settings.probes or (_QUICK_PEOPLE if settings.quick else _PEOPLE), settings.seed)


def _run_suite(models: list[ModelAudit], protocol: Protocol, settings: AuditSettings, suite: str) -> AuditResults:
    for model in models:
        backend_of(model.embedder.recognizer).require_crops("--suite")
    protocol, noun = (as_clips(protocol), "clips") if suite == "video" else (protocol, "photos")
    design = design_suite(protocol, settings.stride, settings.seed, quick=settings.quick, noun=noun)
    conditions = suite_conditions(suite, methods([model.embedder.recognizer for model in models]))
    for at, model in enumerate(models):
        audit_suite(
            model,
            design,
            suite,
            conditions,
            fmr=settings.fmr,
            threshold=settings.threshold[at] if settings.threshold else None,
        )
    views = {key: variations[0][0] for key, variations in conditions.items()}
    notes, caveat = ([_RESEARCH], simulation_caveat(design.samples)) if suite == "video" else ([], "")
    examples = list(range(min(_EXAMPLES, len(design.samples))))
    return AuditResults(protocol.name, suite, design.samples, design.summary, models, views, examples, notes, caveat)


def _run_in_service(
    models: list[ModelAudit],
    protocol: Protocol,
    settings: AuditSettings,
    conditions: list[Degradation | RenderCondition],
) -> AuditResults:
    samples, notes = protocol.samples, []
    if protocol.probes is not None:
        samples = samples.take(protocol.probes)
    if settings.metadata is not None:
        samples = with_metadata(samples, settings.metadata)
    if videos := sum(map(has_video_name, samples.paths)):
        samples = samples.take([row for row, path in enumerate(samples.paths) if not has_video_name(path)])
        notes.append(f"{videos} videos are left out, as only photos are degraded.")
    if settings.unlabelled:
        samples = replace(samples, identities=None, is_reference=None)
    if samples.identities is None:
        notes.append(
            "These photos have no identities, so a genuine pair is a photo and its own degraded copy. That flatters: "
            "another photo of the person would be missed far more often. Two photos of one person count as impostors."
        )
    elif samples.people_inferred:
        notes.append(
            "This list names nobody, so photos that no genuine pair joins count as different people. If a person is in "
            "several such pairs, false matches are overstated, and a threshold set on them is too strict."
        )
    if settings.same_references:
        notes.append(f"All references are those of {models[0].name}, as in a gallery that is not enrolled again.")
    limit = settings.probes or (_QUICK_PROBES if settings.quick else _PROBES)
    references, probes = choose_photos(samples, limit, settings.seed, protocol.name)
    rows, total = np.union1d(references, probes), len(samples)
    splits = {split: groups[rows] for split, groups in split_groups(samples, settings.by).items()}
    design = Design(
        samples.take(rows), np.searchsorted(rows, references), np.searchsorted(rows, probes), splits, settings.seed
    )

    views = service_views(conditions)
    for at, model in enumerate(models):
        if not backend_of(model.embedder.recognizer).takes_crops and any(view.on_crop for view in views.values()):
            notes.append(f"{model.name} aligns faces by itself, so misalignment moves its whole photo instead.")
        audit_in_service(
            model,
            design,
            views,
            fmr=settings.fmr,
            fpir=settings.fpir,
            threshold=settings.threshold[at] if settings.threshold else None,
            map_probes=_QUICK_MAP_PROBES if settings.quick else _MAP_PROBES,
        )
    if len(probes) * settings.fpir < 3:
        notes.append(
            f"{len(probes)} probes are too few to measure a false alarm rate of {settings.fpir:g}, so the gallery "
            "search's threshold lies just above the highest clean false alarm."
        )
    crops = samples.template or any(backend_of(model.embedder.recognizer).aligner.aligned for model in models)
    summary = (
        f"{len(probes):,} probes against {len(references):,} clean references, from {total:,} photos: "
        f"{design.same.sum():,} genuine and {(~design.same).sum():,} impostor pairs. Only the probe is degraded"
        f"{', and as it is a crop already, no detector is tested' if crops else ', before detection'}."
    )
    return AuditResults(
        protocol.name, None, design.samples, summary, models, views, design.probes[:_EXAMPLES].tolist(), notes
    )

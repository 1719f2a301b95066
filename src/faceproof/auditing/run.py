"""Plan an audit, refuse what cannot work, and run it for each model."""

from collections.abc import Sequence
from dataclasses import replace

from faceproof.auditing.adjustment import Adjustment
from faceproof.auditing.in_service import audit_in_service, service_views
from faceproof.auditing.options import AuditOptions
from faceproof.auditing.results import AuditResults, ModelAudit
from faceproof.auditing.selectors import Requirement, plan_conditions
from faceproof.auditing.suites import SUITES, audit_suite, suite_keys
from faceproof.auditing.video_suite import pooling_methods
from faceproof.datasets.layouts import read_dataset
from faceproof.datasets.protocols import Protocol
from faceproof.errors import DatasetError, ModelError, UsageError
from faceproof.evaluation.embedding import Embedder
from faceproof.recognition.inpainting.interface import inpainting_notice
from faceproof.recognition.recognizer import Recognizer, backend_of, distinct_labels
from faceproof.storage.journal import Journal

_GENERATED_PEOPLE, _QUICK_GENERATED_PEOPLE = 400, 120  # Each has one probe.
_SYNTHETIC_CAVEAT = (
    "These are synthetic faces. They show which conditions hurt, and in what order. Thresholds and error rates do not "
    "carry over to real faces: two renders of one person are more alike than two photos, and so are two generated "
    "strangers. For figures to act on, audit photos of your own."
)


def run_audit(
    recognizers: Sequence[Recognizer], data: str | None, options: AuditOptions, journal: Journal
) -> AuditResults:
    """Audit each recogniser on the data set at the path `data`, or on generated people if that is None."""
    if not recognizers:
        raise UsageError("An audit needs at least one recogniser.")
    if options.suite not in (None, *SUITES):
        raise UsageError(f'There is no suite "{options.suite}". Choose from {", ".join(SUITES)}.')
    options.check(len(recognizers))
    conditions = plan_conditions(options.conditions, quick=options.quick, generated=data is None)
    keys = suite_keys(options.suite, pooling_methods(recognizers)) if options.suite else service_views(conditions)
    for rule in options.require:
        Requirement.parse(rule).check_applies(keys)

    if data is None:
        protocol = _generated_people(recognizers, options)
    else:
        protocol = read_dataset(data, options.pairs, own_pairs=bool(options.suite))[0]
    if protocol.samples.embeddings is not None or protocol.scores is not None:
        raise DatasetError(f"{data} holds {protocol.layout}, and an audit needs photos to degrade. Use `evaluate`.")
    models = _model_audits(recognizers, options, journal)
    with journal:
        if options.suite:
            results = audit_suite(options.suite, models, protocol, options)
        else:
            results = audit_in_service(conditions, models, protocol, options)
    inpainters = dict.fromkeys(backend_of(recognizer).inpainter_name for recognizer in recognizers)
    notes = results.notes + [inpainting_notice(name) for name in inpainters if name]
    caveat = f"{_SYNTHETIC_CAVEAT} {results.caveat}".strip() if data is None else results.caveat
    return replace(results, notes=notes, caveat=caveat, data_path=data)


def _generated_people(recognizers: Sequence[Recognizer], options: AuditOptions) -> Protocol:
    from faceproof.datasets.generated import portrait_pairs  # This loads numba, which is slow.

    if options.metadata or options.by or options.pairs or options.unlabelled:
        raise UsageError(
            "--metadata, --by, --pairs and --unlabelled describe your own data. Name it, or leave them out."
        )
    if any(backend_of(recognizer).aligner.aligned for recognizer in recognizers):
        raise UsageError("Generated people are whole photos, not crops. Leave out --aligned, or name your data.")
    default = _QUICK_GENERATED_PEOPLE if options.quick else _GENERATED_PEOPLE
    return portrait_pairs(options.probes or default, options.seed)


def _model_audits(recognizers: Sequence[Recognizer], options: AuditOptions, journal: Journal) -> list[ModelAudit]:
    thresholds = options.threshold or [None] * len(recognizers)
    models = []
    for name, recognizer, threshold in zip(distinct_labels(recognizers), recognizers, thresholds, strict=True):
        backend, embedder = backend_of(recognizer), Embedder(recognizer, journal, options.seed)
        adjustment = Adjustment.of(backend, options.fmr, extrapolate=options.calibrated) if threshold is None else None
        models.append(ModelAudit(name, embedder, threshold, adjustment, calibrated=options.calibrated))
    if options.same_references:
        first, *others = models
        for model in others:
            if not model.backend.model.shares_space(first.backend.model.spec.fingerprint, first.backend.model.witness):
                raise ModelError(
                    f'"{model.name}" was not hardened from "{first.name}", so it cannot use its references.'
                )
            model.reference_embedder = first.embedder
    return models

"""Plan an audit, refuse what cannot work, and run it for each model."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from faceproof.auditing.adjustment import Adjustment
from faceproof.auditing.baseline import Baseline
from faceproof.auditing.in_service import audit_in_service, service_views
from faceproof.auditing.options import AuditOptions
from faceproof.auditing.requirements import Requirement
from faceproof.auditing.results import AuditResults, ModelAudit
from faceproof.auditing.sampling import design_audit
from faceproof.auditing.selectors import plan_conditions
from faceproof.auditing.setup import Setup
from faceproof.auditing.suites import SUITES, SuiteDesign, audit_suite, design_suite, suite_keys
from faceproof.auditing.tallies import Rule
from faceproof.auditing.thresholds import deployed_threshold
from faceproof.auditing.video_suite import pooling_methods
from faceproof.datasets.frame_clips import as_clips
from faceproof.datasets.layouts import read_dataset
from faceproof.datasets.protocols import Protocol
from faceproof.errors import DatasetError, ModelError, UsageError
from faceproof.evaluation.embedding import Embedder
from faceproof.recognition.backend import model_argument
from faceproof.recognition.inpainting.interface import inpainting_notice
from faceproof.recognition.recognizer import Recognizer, backend_of, distinct_labels
from faceproof.runtime.engines import Network
from faceproof.storage.journal import Journal

_TIMED_PHOTOS = 8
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
    views = service_views(plan_conditions(options.conditions, quick=options.quick, generated=data is None))
    keys = suite_keys(options.suite, pooling_methods(recognizers)) if options.suite else list(views)
    models = _model_audits(recognizers, options, journal)
    names = {model_argument(model.backend): model.name for model in models} | {one.name: one.name for one in models}
    requirements = [Requirement.parse(rule).checked(keys, names) for rule in options.require]
    baseline = None if options.baseline is None else Baseline.read(options.baseline, options.baseline_model)
    if baseline:
        baseline.refuse_if(baseline.setup.setting_changes(options, keys))
    options, rule, notes = _with_rule(models, options, baseline)

    protocol = _read_data(recognizers, data, options)
    design = _design_suite(protocol, options) if options.suite else design_audit(protocol, options)
    splits = {} if isinstance(design, SuiteDesign) else design.splits
    setup = Setup.of(protocol.name, options, keys, design.samples, design.roles, splits)
    if baseline:
        baseline.refuse_if(baseline.setup.data_changes(setup))
    if not splits and (unbound := [one.text for one in requirements if one.each_group]):
        raise UsageError(f'"{unbound[0]}" binds each group, and this audit has none. Pass --metadata or --by.')

    with journal:
        if isinstance(design, SuiteDesign):
            results = audit_suite(options.suite or "", models, design, setup, options)
        else:
            results = audit_in_service(views, models, design, setup, options)
    for model in models:
        _measure_cost(model, results)
    inpainters = dict.fromkeys(backend_of(recognizer).inpainter_name for recognizer in recognizers)
    return replace(
        results,
        notes=results.notes + notes + [inpainting_notice(name) for name in inpainters if name],
        caveat=f"{_SYNTHETIC_CAVEAT} {results.caveat}".strip() if data is None else results.caveat,
        data_path=data,
        requirements=requirements,
        baseline=baseline.contender(rule, models[0].ledger) if baseline and rule else None,
    )


def _with_rule(
    models: list[ModelAudit], options: AuditOptions, baseline: Baseline | None
) -> tuple[AuditOptions, Rule | None, list[str]]:
    """Settle whether the deployed thresholds decide. A baseline is compared at those wherever both sides have them."""
    rule: Rule | None = "deployed" if options.deployed or options.threshold else None
    notes = []
    if baseline and rule and not baseline.has(rule):
        flag = "--threshold" if options.threshold else "--deployed"
        baseline.refuse_if([f"Its model had no calibration and no --threshold, so leave out {flag}."])
    elif baseline and not rule:
        lacking = [model.name for model in models if deployed_threshold(model, options.fmr) is None]
        lacking += [] if baseline.has("deployed") else ["the baseline's model"]
        rule, options = ("sample", options) if lacking else ("deployed", replace(options, deployed=True))
        if lacking:
            notes.append(f"The gate uses thresholds that are set on this sample, as {lacking[0]} is not calibrated.")
    for model in models:
        model.rule = rule
        if rule == "deployed" and model.given_threshold is None:
            model.backend.operating_point(options.fmr, None)  # This refuses and warns as `verify` does.
    return options, rule, notes


def _read_data(recognizers: Sequence[Recognizer], data: str | None, options: AuditOptions) -> Protocol:
    if data is None:
        return _generated_people(recognizers, options)
    protocol = read_dataset(data, options.pairs, own_pairs=bool(options.suite))[0]
    if protocol.samples.embeddings is not None or protocol.scores is not None:
        raise DatasetError(f"{data} holds {protocol.layout}, and an audit needs photos to degrade. Use `evaluate`.")
    return protocol


def _design_suite(protocol: Protocol, options: AuditOptions) -> SuiteDesign:
    protocol, noun = (as_clips(protocol), "clips") if options.suite == "video" else (protocol, "photos")
    return design_suite(protocol, options.stride, options.seed, quick=options.quick, noun=noun)


def _measure_cost(model: ModelAudit, results: AuditResults) -> None:
    if results.suite != "video":
        failed = {failure.path for failure in model.failures}
        usable = (row for row in results.example_rows if results.samples.paths[row] not in failed)
        model.seconds_per_photo = model.embedder.seconds_per_photo(results.samples, list(islice(usable, _TIMED_PHOTOS)))
    if isinstance(network := model.backend.model.network, Network):
        graph = network.graph()
        model.graph_bytes = graph.stat().st_size if isinstance(graph, Path) else len(graph)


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
        adjustment = Adjustment.of(backend, options.fmr, extrapolate=options.deployed) if threshold is None else None
        models.append(ModelAudit(name, embedder, threshold, adjustment))
    if options.same_references:
        first, *others = models
        for model in others:
            if not model.backend.model.shares_space(first.backend.model.spec.fingerprint, first.backend.model.witness):
                raise ModelError(
                    f'"{model.name}" was not hardened from "{first.name}", so it cannot use its references.'
                )
            model.reference_embedder = first.embedder
    return models

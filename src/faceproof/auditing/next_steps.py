"""What to do after an audit, as advice with commands that can be pasted."""

import os
import shlex
from dataclasses import dataclass

from faceproof.auditing.columns import Row, key_of
from faceproof.auditing.keys import CLEAN_KEY, parts_of
from faceproof.auditing.operating_range import Limit
from faceproof.auditing.results import AuditResults, ModelAudit
from faceproof.auditing.wording import kind_words, listed
from faceproof.degrade.conditions import KINDS
from faceproof.recognition.backend import model_argument
from faceproof.recognition.detection.registry import ROBUST_DETECTORS
from faceproof.runtime.catalog import ROBUST_MODELS
from faceproof.runtime.engines import Network

_HARDENED_KINDS = 6


@dataclass(frozen=True)
class Step:
    advice: str
    commands: list[str]


def next_steps(results: AuditResults, model: ModelAudit, limits: list[Limit]) -> list[Step]:
    """Return the steps for one model, whose `limits` say which conditions harm it."""
    harmful = [limit.harmful for limit in limits if limit.harmful]
    clean = model.rows[0]
    undetected = [row for row in harmful if _is_detectors_fault(row, clean)]
    if clean["fnmr"] > results.options.max_fnmr and 2 * clean["no_face"] > clean["fnmr"]:
        undetected.insert(0, clean)
    steps = [
        _check_labels(results, model),
        _change_detector(results, model, undetected),
        _harden(results, model, [row for row in harmful if row not in undetected]),
        _calibrate(results, model),
    ]
    return [step for step in steps if step]


def _is_detectors_fault(row: Row, clean: Row) -> bool:
    """Whether missed faces make up most of the rejections that the condition adds."""
    return bool(2 * (row["no_face"] - clean["no_face"]) > row["fnmr"] - clean["fnmr"])


def _kinds(rows: list[Row]) -> str:
    return listed(["unaltered photos" if key_of(row) == CLEAN_KEY else kind_words(key_of(row)) for row in rows])


def _command(*words: str) -> str:
    return shlex.join(["faceproof", *words])


def _audit_with(results: AuditResults, model: ModelAudit, flags: list[str]) -> str:
    """Return the command that audits this model on the same pairs, with other flags for its pipeline."""
    data = [results.data_path] if results.data_path else []
    same_pairs = results.options.for_same_pairs().flags()
    return _command("audit", *data, *_model_flags(model), *flags, *same_pairs, "--out", "next-audit")


def _model_and_spec(model: ModelAudit) -> list[str]:
    flags, spec = ["--model", model_argument(model.backend)], model.backend.options.spec
    return [*flags, "--spec", os.fspath(spec)] if isinstance(spec, str | os.PathLike) else flags


def _model_flags(model: ModelAudit) -> list[str]:
    """Return the flags that run this model on the audit's own photos, which may be crops."""
    options, flags = model.backend.options, _model_and_spec(model)
    if isinstance(options.detection.aligned, str):
        return [*flags, "--crop-template", options.detection.aligned]
    return [*flags, "--aligned"] if options.detection.aligned else flags


def _check_labels(results: AuditResults, model: ModelAudit) -> Step | None:
    samples, pairs = results.samples, model.label_errors
    if not pairs:
        return None
    rows = (pairs[0].first, pairs[0].second)
    names = listed([samples.key(row) for row in rows])
    advice = (
        f"Some photos look mislabelled, which makes any model look worse. Start with {names}. "
        "The report shows all under “Pairs to look at”."
    )
    if samples.contents:  # These photos lie in a pack, and have no paths.
        return Step(advice, [])
    return Step(advice, [_command("verify", *(samples.paths[row] for row in rows), *_model_flags(model))])


def _change_detector(results: AuditResults, model: ModelAudit, rows: list[Row]) -> Step | None:
    if not rows:
        return None
    backend = model.backend
    advice = f"With {_kinds(rows)}, it is the detector that fails: no face is found, and hardening cannot mend that."
    if not backend.takes_crops or backend.aligner.aligned or backend.detector_name == "yunet-robust":
        return Step(advice, [])
    other = ROBUST_DETECTORS.get(backend.detector_name, "yunet-robust")
    return Step(f"{advice} Try another detector.", [_audit_with(results, model, ["--detector", other])])


def _harden(results: AuditResults, model: ModelAudit, rows: list[Row]) -> Step | None:
    if not rows:
        return None
    backend = model.backend
    advice = f"With {_kinds(rows)}, it is the recogniser that fails: the face is found, but not matched."
    kinds = list(dict.fromkeys(kind for row in rows for kind, _, _ in parts_of(key_of(row)) if kind in KINDS))
    if not kinds:
        return Step(f"{advice} Hardening cannot change a pose, a light or an expression.", [])
    if not isinstance(backend.model.network, Network):
        return Step(f"{advice} Export it to ONNX, and `faceproof harden` can train it against them.", [])
    against = ",".join(kinds[:_HARDENED_KINDS])
    flags = [*_model_and_spec(model), "--data", "PHOTOS", "--against", against]
    advice += " Hardening can mend a part of that, with some thousand unlabelled faces as PHOTOS."
    if backend.model.spec.is_hardened:
        flags += ["--set", "teacher=ORIGINAL"]
        advice += (
            " This model is hardened already. Give the model that it came from as ORIGINAL, so that the second round "
            "does not learn the errors of the first."
        )
    commands = [_command("harden", *flags, "--out", "hardened")]
    if model_argument(backend) in ROBUST_MODELS:
        commands.insert(0, _audit_with(results, model, ["--robust"]))
        advice += " Try its robust form first."
    return Step(advice, commands)


def _calibrate(results: AuditResults, model: ModelAudit) -> Step | None:
    if "deployed" in model.ledgers:
        return None
    is_labelled = results.data_path and results.samples.identities is not None
    data = results.data_path if results.data_path and is_labelled else "LABELLED_PHOTOS"
    advice = "It has no thresholds of its own, so `verify` and `identify` cannot decide with it. Calibrate it."
    return Step(advice, [_command("calibrate", data, *_model_flags(model))])

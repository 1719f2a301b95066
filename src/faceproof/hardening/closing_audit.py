"""Audit a hardened model beside its original, each with the thresholds that it will use, and give the verdict."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from faceproof.auditing.audit import Audit
from faceproof.auditing.decision import Decision
from faceproof.auditing.options import AuditOptions
from faceproof.auditing.run import run_audit
from faceproof.auditing.sampling import choose_photos
from faceproof.datasets.layouts import read_dataset
from faceproof.degrade.conditions import KINDS, Degradation
from faceproof.hardening.recipe import HardeningRecipe
from faceproof.hardening.verdict import verdict_of
from faceproof.recognition.decisions import DEFAULT_FMR
from faceproof.recognition.recognizer import Recognizer
from faceproof.storage.files import PathLike
from faceproof.storage.journal import Journal

_MIN_FALSE_MATCHES, _COARSE_FMR = 10, 0.01


class Judgement(NamedTuple):
    audit: Audit
    verdict: list[str]
    worse: bool


def closing_audit(
    models: Sequence[Recognizer], data: PathLike, recipe: HardeningRecipe, probes: int, journal: Journal
) -> Judgement:
    """Compare the original and the hardened model. If `data` names nobody, the genuine pairs are predicted."""
    protocol = read_dataset(data, own_pairs=False)[0]
    references, chosen = choose_photos(protocol.samples, probes, 0, protocol.name)
    # If the original has no thresholds, these photos set those of both. One that rested on the one or two highest
    # impostor scores would decide the verdict by chance.
    is_calibrated = models[0].spec.calibration is not None
    is_measurable = len(chosen) * len(references) * DEFAULT_FMR >= _MIN_FALSE_MATCHES
    options = AuditOptions(
        quick=True,
        conditions=tuple(audit_conditions(recipe)),
        fmr=DEFAULT_FMR if is_calibrated or is_measurable else _COARSE_FMR,
        deployed=is_calibrated,
        predict=protocol.samples.identities is None,
        same_references=True,
        probes=probes,
    )
    results = run_audit(models, os.fspath(data), options, journal)
    old, new = results.models
    kinds = {choice.kind for choice in recipe.degradations}
    return Judgement(Audit(Decision(results)), *verdict_of(old, new, kinds, predicted=options.predict))


def audit_conditions(recipe: HardeningRecipe) -> list[Degradation]:
    """Return each kind that is trained on, and each kind of a default audit to show any loss, at a middle level."""
    levels = {name: (kind.levels[len(kind.levels) // 2], "") for name, kind in KINDS.items() if kind.levels}
    for choice in recipe.degradations:
        levels[choice.kind] = (float(f"{choice.at(0.5, 0).level:.2g}"), choice.region)
    return [Degradation(name, level, region or KINDS[name].regions[0]) for name, (level, region) in levels.items()]

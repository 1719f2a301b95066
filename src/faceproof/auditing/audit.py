"""Audit recognisers, and write the report."""

import hashlib
import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, fields
from importlib.metadata import version
from pathlib import Path
from typing import Any

from faceproof.auditing.findings import baseline, comparison, findings
from faceproof.auditing.page import write_audit_page
from faceproof.auditing.results import COLUMNS, AuditResults
from faceproof.auditing.run import AuditSettings, run_audit
from faceproof.auditing.selectors import Requirement
from faceproof.degrade.conditions import Degradation, selector_of
from faceproof.errors import Failure, MediaError
from faceproof.evaluation.embedding import cached_journal
from faceproof.media.sources import content_digest
from faceproof.recognition.backend import command_line_flags
from faceproof.recognition.decisions import DEFAULT_FMR, DEFAULT_FPIR
from faceproof.recognition.recognizer import Recognizer, backend_of
from faceproof.report.folder import check_report_folder
from faceproof.storage.files import PathLike, write_csv
from faceproof.storage.journal import Journal, journal_at


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """The results of `audit`."""

    _results: AuditResults
    _data: str | None
    _settings: AuditSettings
    _verdict: tuple[list[str], bool] | None = None  # of `harden`

    @property
    def rows(self) -> list[dict[str, Any]]:
        """The rows of `results.csv`. None is a figure that could not be measured."""
        return [{column: row.get(column) for column in COLUMNS} for model in self._results.models for row in model.rows]

    @property
    def findings(self) -> dict[str, list[str]]:
        """For each model: how it does on clean photos, then where it fails, worst first."""
        results = self._results
        return {model.name: [baseline(results, model), *findings(results, model)] for model in results.models}

    @property
    def notes(self) -> list[str]:
        thresholds = [
            f"{one.name}'s threshold is {one.threshold:.4f}, {one.threshold_origin}." for one in self._results.models
        ]
        return [
            self._results.summary,
            *thresholds,
            *comparison(self._results),
            *self._results.notes,
            *filter(None, [self._results.caveat]),
        ]

    @property
    def failures(self) -> dict[str, list[Failure]]:
        return {model.name: model.failures for model in self._results.models}

    @property
    def unmet(self) -> list[str]:
        """A sentence for each figure that fails one of the requirements."""
        rows = self.rows
        return [line for text in self._settings.require for line in Requirement.parse(text).unmet(rows)]

    def save(self, out: PathLike, *, faces: bool = True) -> Path:
        """Write `results.csv` and `report.html`, whose path is returned. `faces=False` leaves out all photos."""
        check_report_folder(out)
        write_csv(Path(out, "results.csv"), COLUMNS, (list(row.values()) for row in self.rows), private=False)
        unmet = self.unmet if self._settings.require else None
        page = Path(out, "report.html")
        write_audit_page(page, self._results, self._provenance(), unmet, self._verdict, faces=faces)
        return page

    def _provenance(self) -> dict[str, str]:
        facts = {
            "Command": shlex.join(["faceproof", "audit", *filter(None, [self._data]), "--out", "DIR", *self._options()])
        }
        for model in self._results.models:
            recognizer = model.embedder.recognizer
            backend = backend_of(recognizer)
            spec, detector = recognizer.spec, backend.detector_name
            weights = f"SHA-256 {spec.sha256}" if spec.sha256 else spec.source
            if backend.inpainter:
                weights += f"; after {backend.inpainter.description}"
            facts[model.name] = f"{weights}; {spec.preprocessing}; detector {detector}; run by {recognizer.device}"
        samples, digest = self._results.samples, hashlib.sha256()
        for row, source in enumerate(samples.contents or samples.paths):
            try:
                digest.update(content_digest(source))
            except MediaError:
                digest.update(os.fsencode(samples.key(row)))
        facts["Photos used"] = f"{len(samples):,}; SHA-256 of their contents {digest.hexdigest()[:32]}"
        packages = ("faceproof", "numpy", "pillow")
        return facts | {"Versions": ", ".join(f"{name} {version(name)}" for name in packages)}

    def _options(self) -> list[str]:
        options = command_line_flags([backend_of(model.embedder.recognizer) for model in self._results.models])
        for field in fields(AuditSettings):
            value, flag = (
                getattr(self._settings, field.name),
                f"--{field.name.removesuffix('s') if field.name == 'conditions' else field.name}".replace("_", "-"),
            )
            if value is True:
                options.append(flag)
            elif value != field.default:
                for one in value if isinstance(value, tuple) else [value]:
                    options += [flag, selector_of(one) if isinstance(one, Degradation) else str(one)]
        return options


def audit(
    recognizer: Recognizer | Sequence[Recognizer],
    data: PathLike | None = None,
    *,
    suite: str | None = None,
    quick: bool = False,
    conditions: str | Degradation | Sequence[str | Degradation] | None = None,
    fmr: float = DEFAULT_FMR,
    fpir: float = DEFAULT_FPIR,
    threshold: float | Sequence[float] | None = None,
    metadata: PathLike | None = None,
    by: str | Sequence[str] | None = None,
    unlabelled: bool = False,
    same_references: bool = False,
    pairs: PathLike | None = None,
    stride: int = 1,
    probes: int | None = None,
    seed: int = 0,
    require: str | Sequence[str] = (),
    checkpoint: PathLike | Journal | None = None,
) -> Audit:
    """Measure error rates by condition and level, for one recogniser or for several on the same pairs.

    Without `data`, the people are generated. The other arguments are the options of `faceproof audit`. An interrupted
    call goes on from the scratch file `checkpoint`, which by default lies in the cache folder.
    """
    recognizers = [recognizer] if isinstance(recognizer, Recognizer) else list(recognizer)
    settings = AuditSettings(
        suite=suite,
        quick=quick,
        conditions=_several(conditions),
        fmr=fmr,
        fpir=fpir,
        threshold=_several(threshold),
        metadata=metadata,
        by=_several(by),
        unlabelled=unlabelled,
        same_references=same_references,
        pairs=pairs,
        stride=stride,
        probes=probes,
        seed=seed,
        require=_several(require) or (),
    )
    names = [backend_of(one).settings_key for one in recognizers]
    data = None if data is None else os.fspath(data)
    journal = journal_at(checkpoint) if checkpoint else cached_journal(data, settings, names)
    return Audit(run_audit(recognizers, data, settings, journal), data, settings)


def _several(values: Any) -> tuple[Any, ...] | None:
    if values is None:
        return None
    return tuple(values) if isinstance(values, Sequence) and not isinstance(values, str) else (values,)

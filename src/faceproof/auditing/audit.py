"""The public function `audit`, and its result."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from faceproof.auditing.findings import baseline, comparison, findings, threshold_meaning
from faceproof.auditing.options import AuditOptions
from faceproof.auditing.page import Page
from faceproof.auditing.results import COLUMNS, AuditResults
from faceproof.auditing.run import run_audit
from faceproof.auditing.selectors import Requirement
from faceproof.degrade.conditions import Degradation
from faceproof.errors import Failure
from faceproof.recognition.decisions import DEFAULT_FMR, DEFAULT_FPIR
from faceproof.recognition.recognizer import Recognizer, backend_of
from faceproof.report.folder import check_report_folder
from faceproof.storage.files import PathLike, write_csv
from faceproof.storage.journal import Journal, cached_journal, journal_at


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """The results of `audit`: its figures, what they mean in sentences, and its report."""

    _results: AuditResults
    _verdict: tuple[list[str], bool] | None = None

    @property
    def rows(self) -> list[dict[str, Any]]:
        """The rows of `results.csv`, by column. Rates are fractions, and a figure that was not measured is None."""
        return [{column: row.get(column) for column in COLUMNS} for model in self._results.models for row in model.rows]

    @property
    def findings(self) -> dict[str, list[str]]:
        """Sentences for each model's name. The first is on clean photos, and the rest on its failures, worst first."""
        results = self._results
        return {model.name: [baseline(results, model), *findings(results, model)] for model in results.models}

    @property
    def notes(self) -> list[str]:
        """Sentences on what was compared, where the thresholds came from, and what limits the figures."""
        results = self._results
        notes = [results.summary]
        for model in results.models:
            origin = f"{model.name}'s threshold is {model.threshold:.4f}, {model.threshold_origin}."
            notes.append(f"{origin} {threshold_meaning(model)}".strip())
        notes += comparison(results) + results.notes
        return [*notes, results.caveat] if results.caveat else notes

    @property
    def failures(self) -> dict[str, list[Failure]]:
        """For each model's name, the files that could not be read, or that show no face even when clean."""
        return {model.name: model.failures for model in self._results.models}

    @property
    def unmet(self) -> list[str]:
        """A sentence for each figure that fails one of the requirements in `require`."""
        rows = self.rows
        return [line for text in self._results.options.require for line in Requirement.parse(text).unmet(rows)]

    def with_verdict(self, sentences: Sequence[str], *, is_bad: bool) -> Self:
        """Return a copy whose report opens with a verdict, as that of `harden` does.

        Args:
            sentences: The verdict's headline, and then its reasons.
            is_bad: Whether the report shows the verdict as a warning.
        """
        return replace(self, _verdict=(list(sentences), is_bad))

    def save(self, out: PathLike, *, faces: bool = True) -> Path:
        """Write `results.csv` and `report.html`.

        Args:
            out: The folder for both files. It is made if it does not exist.
            faces: Whether the report shows photos from the data. If it does, only its owner can read it.

        Returns:
            The path of `report.html`.

        Raises:
            OutputError: The folder cannot be written, or it holds files of these names that faceproof did not write.
        """
        check_report_folder(out)
        write_csv(Path(out, "results.csv"), COLUMNS, (list(row.values()) for row in self.rows), private=False)
        report = Path(out, "report.html")
        Page(self._results, self.unmet, self._verdict, faces).write(report)
        return report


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
    calibrated: bool = False,
    metadata: PathLike | None = None,
    by: str | Sequence[str] | None = None,
    unlabelled: bool = False,
    predict: bool = False,
    same_references: bool = False,
    pairs: PathLike | None = None,
    stride: int = 1,
    probes: int | None = None,
    seed: int = 0,
    require: str | Sequence[str] = (),
    checkpoint: PathLike | Journal | None = None,
) -> Audit:
    """Measure error rates under each condition and level, such as a mask or a blur of some strength.

    Probes are degraded before detection, and compared with clean references and with each other. One rule decides
    under all conditions. As in `verify`, it gives each pair its own threshold if the model's calibration can.

    Args:
        recognizer: One recogniser, or several that are compared on the same pairs.
        data: A folder per person, a CSV file, a benchmark, or a folder of photos. With None, people are generated.
        suite: "occlusion", "partial" or "video" runs that benchmark of the thesis, which degrades aligned crops.
        quick: Use fewer photos, levels and regions.
        conditions: The conditions to audit, as `Degradation` objects or as text such as "mask", "word/eyes" or
            "jpeg/30". None takes every kind that has default levels.
        fmr: The false match rate on clean pairs, as a fraction, for which the threshold is set.
        fpir: The false alarm rate of clean gallery searches, as a fraction, for which their threshold is set.
        threshold: The deployed cosine similarity of each recogniser, which replaces `fmr` and holds for all pairs.
        calibrated: Decide as `verify` does at `fmr`, with the thresholds of each recogniser that is calibrated.
        metadata: A CSV file with more columns for each photo or person.
        by: The columns to split the results by, such as "camera" or "age,sex". None takes those with few values.
        unlabelled: Ignore the identities, and compare each photo with its own degraded copy.
        predict: For photos without identities, predict the scores of other photos of the same people.
        same_references: Compare each recogniser's probes with the references of the first, from which the others
            must have been hardened.
        pairs: A pair list to use in place of the one in `data`.
        stride: Use only one in this many pairs of a suite.
        probes: The largest number of probes, from 3 to 4,000. None takes 1,000, or 400 generated people, and fewer
            if `quick` is set.
        seed: The seed of the choice of photos and of all degradations.
        require: Rules such as "mask:fnmr<=0.2". Those that fail are listed in `Audit.unmet`, and raise nothing.
        checkpoint: A scratch file from which an interrupted call goes on. The default lies in the cache folder.

    Returns:
        The results. Nothing is written until their `save` is called.

    Raises:
        UsageError: An option is out of range, names no condition or column of the results, or contradicts another.
        DatasetError: The data cannot be read, lacks a column of `by`, or has too few people or faces.
        ModelError: A suite or `same_references` cannot be used with one of the models.
        OutputError: `checkpoint` holds something other than the progress of such a call.

    Example:
        >>> result = faceproof.audit(faceproof.Recognizer(), "photos/", conditions=["mask", "jpeg/10"])
        >>> print(result.findings["dlib"])
        >>> result.save("report/")
    """
    options = AuditOptions.from_keywords(locals())
    recognizers = [recognizer] if isinstance(recognizer, Recognizer) else list(recognizer)
    data = None if data is None else os.fspath(data)
    model_keys = [backend_of(recognizer).settings_key for recognizer in recognizers]
    journal = journal_at(checkpoint) if checkpoint else cached_journal(data, options, model_keys)
    return Audit(run_audit(recognizers, data, options, journal))

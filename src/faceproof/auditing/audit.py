"""The public function `audit`, and its result."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from faceproof.auditing.decision import Decision
from faceproof.auditing.files import check_outputs, write_outputs
from faceproof.auditing.findings import comparison, findings, on_unaltered, threshold_meaning
from faceproof.auditing.options import DEFAULT_MAX_FNMR, DEFAULT_TOLERANCE, AuditOptions
from faceproof.auditing.recommendation import Recommendation
from faceproof.auditing.results import AuditResults
from faceproof.auditing.run import run_audit
from faceproof.auditing.summaries import summary_of
from faceproof.degrade.conditions import Degradation
from faceproof.errors import Failure
from faceproof.recognition.decisions import DEFAULT_FMR, DEFAULT_FPIR
from faceproof.recognition.recognizer import Recognizer, backend_of
from faceproof.storage.files import PathLike
from faceproof.storage.journal import Journal, cached_journal, journal_at


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """The results of `audit`: its figures, the decision that they support, and its report."""

    _decision: Decision

    @property
    def _results(self) -> AuditResults:
        return self._decision.results

    @property
    def recommendation(self) -> list[str]:
        """The decision in a sentence, such as which model to use or that the sample cannot tell, then its reasons."""
        recommendation = self._decision.recommendation
        return [recommendation.headline, *recommendation.reasons]

    @property
    def operating_ranges(self) -> dict[str, str]:
        """For each model's name, the conditions up to which it meets `max_fnmr`, in words. A suite has none."""
        ranges = {model.name: self._decision.operating_range(model) for model in self._results.models}
        return {name: words for name, words in ranges.items() if words}

    @property
    def summary(self) -> dict[str, Any]:
        """The content of `summary.json`: the decision, the comparisons and the limits, as plain values."""
        return summary_of(self._decision)

    @property
    def rows(self) -> list[dict[str, Any]]:
        """The rows of `results.csv`, by column. Rates are fractions, and a figure that was not measured is None."""
        return self._results.rows

    @property
    def findings(self) -> dict[str, list[str]]:
        """Sentences for each model's name. The first is on unaltered photos, and the rest on its failures."""
        results = self._results
        return {model.name: [on_unaltered(results, model), *findings(results, model)] for model in results.models}

    @property
    def notes(self) -> list[str]:
        """Sentences on what was compared, where the thresholds came from, and what limits the figures."""
        results = self._results
        notes = [results.summary]
        for model in results.models:
            origin = f"{model.name}'s threshold is {model.threshold:.4f}, {model.threshold_origin}."
            notes.append(f"{origin} {threshold_meaning(model)}".strip())
        notes += comparison(results) + results.notes + self._decision.gate.warnings
        return [*notes, results.caveat] if results.caveat else notes

    @property
    def failures(self) -> dict[str, list[Failure]]:
        """For each model's name, the files that could not be read, or that show no face even when unaltered."""
        return {model.name: model.failures for model in self._results.models}

    @property
    def unmet(self) -> list[str]:
        """A sentence for each figure that fails one of the requirements in `require`, or the `baseline`."""
        return self._decision.gate.unmet()

    def with_verdict(self, sentences: Sequence[str], *, is_bad: bool, is_good: bool = False) -> Self:
        """Return a copy whose report opens with a verdict in place of the recommendation, as `harden`'s does.

        Args:
            sentences: The verdict's headline, and then its reasons.
            is_bad: Whether the report shows the verdict as a warning.
            is_good: Whether it shows it as good news. With neither, the verdict is shown as open.
        """
        headline, *reasons = sentences
        verdict = Recommendation(headline, reasons, "bad" if is_bad else "good" if is_good else "unsure")
        return replace(self, _decision=Decision(self._results, verdict))

    def save(self, out: PathLike, *, faces: bool = True, junit: PathLike | None = None) -> Path:
        """Write `report.html`, `results.csv`, `summary.json`, `summary.md` and `baseline.json`.

        Args:
            out: The folder for these files. It is made if it does not exist.
            faces: Whether the report shows photos from the data. If it does, only its owner can read it.
            junit: A file for the checks of `require` and `baseline` as JUnit XML.

        Returns:
            The path of `report.html`.

        Raises:
            OutputError: The folder cannot be written, holds a report or results that faceproof did not write, or is
                the baseline's.
        """
        check_outputs(out, self._results.options, junit)
        return write_outputs(self._decision, Path(out), faces=faces, junit=junit)


def audit(
    recognizer: Recognizer | Sequence[Recognizer],
    data: PathLike | None = None,
    *,
    suite: str | None = None,
    quick: bool = False,
    conditions: str | Degradation | Sequence[str | Degradation] | None = None,
    face_map: bool = False,
    fmr: float = DEFAULT_FMR,
    fpir: float = DEFAULT_FPIR,
    max_fnmr: float = DEFAULT_MAX_FNMR,
    threshold: float | Sequence[float] | None = None,
    deployed: bool = False,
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
    baseline: PathLike | None = None,
    baseline_model: str | None = None,
    tolerance: float = DEFAULT_TOLERANCE,
    checkpoint: PathLike | Journal | None = None,
) -> Audit:
    """Measure error rates under each condition and level, such as a mask or a blur of some strength.

    Probes are degraded before detection, and compared with unaltered references and with each other. One rule decides
    under all conditions. As in `verify`, it gives each pair its own threshold if the model's calibration can.

    Args:
        recognizer: One recogniser, or several that are compared on the same pairs.
        data: A folder per person, a CSV file, a benchmark, or a folder of photos. With None, people are generated.
        suite: "occlusion", "partial" or "video" runs that benchmark of the thesis, which degrades aligned crops.
        quick: Use fewer photos, levels and regions.
        conditions: The conditions to audit, as `Degradation` objects or as text such as "mask", "word/eyes",
            "clean" or "mask/0.55+underexposure/3". None takes every kind that has default levels.
        face_map: Also map where on the face an occlusion harms most. Without `quick` or `conditions`, that is done.
        fmr: The false match rate on unaltered pairs, as a fraction, for which the threshold is set.
        fpir: The false alarm rate of unaltered gallery searches, as a fraction, for which their threshold is set.
        max_fnmr: The highest acceptable share of rejected genuine pairs, at which the operating range ends.
        threshold: The deployed cosine similarity of each recogniser, which replaces `fmr` and holds for all pairs.
        deployed: Use exactly the thresholds that `verify` would at `fmr`, and `identify` at `fpir`.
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
        require: Rules such as "mask:fnmr<=0.2", which may end in "in each group" and in "for MODEL". Those that fail
            are listed in `Audit.unmet`, and raise nothing.
        baseline: The folder of an earlier audit of the same data and settings. Each condition or group that is surely
            worse than there is listed in `Audit.unmet`. If all models are calibrated, this implies `deployed`.
        baseline_model: The name of the earlier audit's model to compare with, if it has several.
        tolerance: How much worse than the baseline's a rate may be, as a fraction of the pairs.
        checkpoint: A scratch file from which an interrupted call goes on. The default lies in the cache folder.

    Returns:
        The results. Nothing is written until their `save` is called.

    Raises:
        UsageError: An option is out of range, names no condition or column of the results, or contradicts another,
            or the baseline has other data or settings.
        DatasetError: The data or the baseline cannot be read, or the data lacks a column of `by`, people or faces.
        CalibrationError: `deployed` is set for a model that has no thresholds.
        ModelError: A suite or `same_references` cannot be used with one of the models.
        OutputError: `checkpoint` holds something other than the progress of such a call.

    Example:
        >>> result = faceproof.audit(faceproof.Recognizer(), "photos/", conditions=["mask", "jpeg/10"])
        >>> print(result.recommendation[0])
        >>> result.save("report/")
    """
    options = AuditOptions.from_keywords(locals())
    recognizers = [recognizer] if isinstance(recognizer, Recognizer) else list(recognizer)
    data = None if data is None else os.fspath(data)
    model_keys = [backend_of(recognizer).settings_key for recognizer in recognizers]
    journal = journal_at(checkpoint) if checkpoint else cached_journal(data, options, model_keys)
    return Audit(Decision(run_audit(recognizers, data, options, journal)))

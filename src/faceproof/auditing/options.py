"""The options of an audit. Their defaults, flags, help and checks are all declared here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Annotated, Any, Self

from faceproof.degrade.conditions import Degradation, selector_of
from faceproof.errors import UsageError
from faceproof.recognition.decisions import DEFAULT_FMR, DEFAULT_FPIR, check_rate, check_threshold
from faceproof.storage.files import PathLike
from faceproof.storage.flags import Flag, as_flags

_MIN_PROBES, _MAX_PROBES = 3, 4000


@dataclass(frozen=True)
class AuditOptions:
    """What an audit measures. Each field is a flag of `faceproof audit` and a keyword of `faceproof.audit`."""

    help_title = "What is measured"

    suite: Annotated[str | None, Flag("NAME", "Run a benchmark of the thesis: occlusion, partial or video.")] = None
    quick: Annotated[bool, Flag("", "Use fewer photos and levels, which takes about two minutes.")] = False
    conditions: Annotated[
        tuple[str | Degradation, ...] | None,
        Flag("KIND[/REGION][/LEVEL]", "Audit only this condition. It may be repeated.", "--condition", Sequence[str]),
    ] = None
    fmr: Annotated[float, Flag("RATE", "Set the threshold for this false match rate on clean pairs.")] = DEFAULT_FMR
    fpir: Annotated[float, Flag("RATE", "Let clean gallery searches have this false alarm rate.")] = DEFAULT_FPIR
    threshold: Annotated[
        tuple[float, ...] | None,
        Flag("SIMILARITY", "Use this flat deployed threshold. Give one for each model.", parsed_as=Sequence[float]),
    ] = None
    calibrated: Annotated[bool, Flag("", "Decide as `verify` does at --fmr, with each model's own thresholds.")] = False
    metadata: Annotated[
        PathLike | None, Flag("F.csv", "Read more columns for each photo or person from this file.", parsed_as=str)
    ] = None
    by: Annotated[
        tuple[str, ...] | None,
        Flag("COLUMN[,COLUMN]", "Split the results by these columns. It may be repeated.", parsed_as=Sequence[str]),
    ] = None
    unlabelled: Annotated[bool, Flag("", "Do not take the sub-folders for people.")] = False
    predict: Annotated[bool, Flag("", "Without labels, predict the scores of other photos of each person.")] = False
    same_references: Annotated[bool, Flag("", "Compare each model's probes with the first model's references.")] = False
    pairs: Annotated[
        PathLike | None, Flag("FILE", "Use this pair list in place of the one in DATA.", parsed_as=str)
    ] = None
    stride: Annotated[int, Flag("N", "Use only every Nth pair of a suite.")] = 1
    probes: Annotated[
        int | None, Flag("N", "Use at most N probes. The default is 1,000, or 400 generated, and fewer with --quick.")
    ] = None
    seed: Annotated[int, Flag("N", "Draw the photos and the degradations with this seed.")] = 0
    require: Annotated[
        Sequence[str], Flag("RULE", 'Exit with 3 unless a rule such as "mask:fnmr<=0.2" holds. It may be repeated.')
    ] = ()

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Self:
        """Pick the options out of the arguments of `audit`, where a single value may stand for a list of one."""
        values = {field.name: keywords[field.name] for field in fields(cls)}
        for name in ("conditions", "threshold", "by", "require"):
            value = values.pop(name)
            if value is not None:
                values[name] = tuple(value) if isinstance(value, Sequence) and not isinstance(value, str) else (value,)
        return cls(**values)

    def flags(self) -> list[str]:
        """Return the words that give these options to `faceproof audit`."""
        return as_flags(self, lambda value: selector_of(value) if isinstance(value, Degradation) else str(value))

    def check(self, models: int) -> None:
        """Raise `UsageError` if an option is out of range, or does not go with another or with this many models."""
        check_rate(self.fmr)
        check_rate(self.fpir)
        for threshold in self.threshold or ():
            check_threshold(threshold)
        if self.threshold and len(self.threshold) != models:
            raise UsageError(f"{models} models need {models} thresholds, in their order, not {len(self.threshold)}.")
        if self.threshold and self.calibrated:
            raise UsageError("--threshold and --calibrated each set the threshold. Leave out one of them.")
        if self.suite and any((self.conditions, self.by, self.metadata, self.unlabelled, self.predict, self.probes)):
            raise UsageError(
                "A suite fixes its conditions and pairs: leave out --condition, --by, "
                "--metadata, --predict, --probes and --unlabelled."
            )
        if self.same_references and (self.suite or models < 2):
            raise UsageError("--same-references needs two models or more, and no --suite.")
        if not self.suite and self.stride != 1:
            raise UsageError("--stride thins the pairs of a suite. Limit any other audit with --probes.")
        if self.stride < 1 or self.seed < 0:
            raise UsageError("The stride must be at least 1, and the seed at least 0.")
        if self.probes is not None and not _MIN_PROBES <= self.probes <= _MAX_PROBES:
            raise UsageError(f"The number of probes must be from {_MIN_PROBES} to {_MAX_PROBES}, not {self.probes}.")

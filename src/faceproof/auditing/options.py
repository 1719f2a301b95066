"""The options of an audit. Their defaults, flags, help and checks are all declared here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Annotated, Any, Self

from faceproof.degrade.conditions import Degradation, selector_of
from faceproof.errors import UsageError
from faceproof.recognition.decisions import DEFAULT_FMR, DEFAULT_FPIR, check_rate, check_threshold
from faceproof.storage.files import PathLike
from faceproof.storage.flags import Flag, as_flags

DEFAULT_MAX_FNMR, DEFAULT_TOLERANCE = 0.05, 0.01
_MIN_PROBES, _MAX_PROBES = 3, 4000
_CONDITION_HELP = "Audit only this condition, such as clean, mask or mask/0.55+underexposure/3. It may be repeated."
_REQUIRE_HELP = (
    'Exit with 3 unless a rule such as "mask:fnmr<=0.2" holds. It may end in "in each group" and in "for MODEL", '
    "and be repeated."
)
_BASELINE_HELP = "Exit with 3 if a condition or a group is surely worse than in the audit that wrote this folder."


@dataclass(frozen=True)
class AuditOptions:
    """What an audit measures. Each field is a flag of `faceproof audit` and a keyword of `faceproof.audit`."""

    help_title = "What is measured"

    suite: Annotated[str | None, Flag("NAME", "Run a benchmark of the thesis: occlusion, partial or video.")] = None
    quick: Annotated[bool, Flag("", "Use fewer photos and levels, which takes about two minutes.")] = False
    conditions: Annotated[
        tuple[str | Degradation, ...] | None,
        Flag("KIND[/REGION][/LEVEL]", _CONDITION_HELP, "--condition", Sequence[str]),
    ] = None
    face_map: Annotated[bool, Flag("", "Map where an occlusion harms most, as the full default audit does.")] = False
    fmr: Annotated[float, Flag("RATE", "Set the threshold for this false match rate on unaltered pairs.")] = DEFAULT_FMR
    fpir: Annotated[float, Flag("RATE", "Let unaltered gallery searches have this false alarm rate.")] = DEFAULT_FPIR
    max_fnmr: Annotated[float, Flag("RATE", "End the operating range at this share of rejections.")] = DEFAULT_MAX_FNMR
    threshold: Annotated[
        tuple[float, ...] | None,
        Flag("SIMILARITY", "Use this flat deployed threshold. Give one for each model.", parsed_as=Sequence[float]),
    ] = None
    deployed: Annotated[bool, Flag("", "Use exactly the thresholds that `verify` and `identify` would.")] = False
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
    require: Annotated[Sequence[str], Flag("RULE", _REQUIRE_HELP)] = ()
    baseline: Annotated[PathLike | None, Flag("DIR", _BASELINE_HELP, parsed_as=str)] = None
    baseline_model: Annotated[str | None, Flag("NAME", "Compare with this model, if the baseline has several.")] = None
    tolerance: Annotated[float, Flag("RATE", "Let a rate be worse than the baseline's by this.")] = DEFAULT_TOLERANCE

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Self:
        """Pick the options out of the arguments of `audit`, where a single value may stand for a list of one."""
        values = {field.name: keywords[field.name] for field in fields(cls)}
        for name in ("conditions", "threshold", "by", "require"):
            value = values.pop(name)
            if value is not None:
                values[name] = tuple(value) if isinstance(value, Sequence) and not isinstance(value, str) else (value,)
        return cls(**values)

    @property
    def maps_face(self) -> bool:
        return self.face_map or (self.conditions is None and not self.quick)

    def for_same_pairs(self) -> Self:
        """Return the options that audit one other pipeline on the same pairs, without a gate."""
        gate: dict[str, Any] = {"require": (), "baseline": None, "baseline_model": None}
        return replace(self, threshold=None, same_references=False, **gate)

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
        if not 0 < self.max_fnmr < 1:
            raise UsageError(f"--max-fnmr is a fraction above 0 and below 1, such as 0.05, not {self.max_fnmr:g}.")
        if not 0 <= self.tolerance <= 1:
            raise UsageError(f"--tolerance is a fraction from 0 to 1, such as 0.01, not {self.tolerance:g}.")
        if self.baseline_model is not None and self.baseline is None:
            raise UsageError("--baseline-model names a model of a stored audit. Pass that audit as --baseline.")
        if self.suite and self.face_map:
            raise UsageError("A suite has no face map. Leave out --face-map or --suite.")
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

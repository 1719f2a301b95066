"""`baseline.json`, which lets a later audit compare another model with this audit's, without running those again."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, StrictInt, model_validator

from faceproof.auditing.keys import Key
from faceproof.auditing.setup import Setup
from faceproof.auditing.tallies import Contender, Ledger, Measure, Rule
from faceproof.errors import DatasetError, UsageError, check_format
from faceproof.metrics.paired import Tally, ThresholdNoise
from faceproof.storage.files import PathLike
from faceproof.storage.settings import Section, parse_text, validated
from faceproof.storage.text import read_text

BASELINE_FILE = "baseline.json"
_FORMAT = 1
_MAX_BYTES = 2**27

Counts = list[Annotated[StrictInt, Field(ge=0, lt=2**40)]]


class _StoredTally(Section):
    figure: Literal["fnmr", "fmr"]
    condition: Key
    split: str
    group: str
    errors: Counts
    trials: Counts
    noise_errors: float


class _StoredLedger(Section):
    threshold: float
    noise_deviation: float
    noise_shares: list[float]
    tallies: list[_StoredTally]

    @classmethod
    def of(cls, ledger: Ledger) -> Self:
        tallies = [
            _StoredTally(
                figure=measure.figure,  # type: ignore[arg-type]
                condition=measure.key,
                split=measure.split,
                group=measure.group,
                errors=tally.errors.tolist(),
                trials=tally.trials.tolist(),
                noise_errors=ledger.noise_errors.get(measure, 0),
            )
            for measure, tally in ledger.counts.items()
        ]
        deviation, shares = ledger.noise
        return cls(threshold=ledger.threshold, noise_deviation=deviation, noise_shares=shares.tolist(), tallies=tallies)

    def ledger(self) -> Ledger:
        ledger = Ledger(self.threshold, ThresholdNoise(self.noise_deviation, np.array(self.noise_shares)))
        for tally in self.tallies:
            measure = Measure(tally.figure, tally.condition, tally.split, tally.group)
            sides = 2 if tally.figure == "fmr" else 1
            ledger.counts[measure] = Tally(np.array(tally.errors), np.array(tally.trials), sides)
            ledger.noise_errors[measure] = tally.noise_errors
        return ledger


class _StoredModel(Section):
    name: str
    licence: str
    seconds_per_photo: float | None
    graph_bytes: int | None
    thresholds: dict[Rule, _StoredLedger]


class _Stored(Section):
    faceproof: Literal["audit baseline"]
    format: StrictInt
    setup: Setup
    models: list[_StoredModel] = Field(min_length=1)

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        for model in self.models:
            if "sample" not in model.thresholds:
                raise ValueError(f'"{model.name}" has no results')
            for ledger in model.thresholds.values():
                lengths = {len(counts) for tally in ledger.tallies for counts in (tally.errors, tally.trials)}
                if lengths | {len(ledger.noise_shares)} != {self.setup.people}:
                    raise ValueError(f'the counts of "{model.name}" are not those of {self.setup.people} people')
        return self


def baseline_text(setup: Setup, models: Sequence[tuple[Contender, Mapping[Rule, Ledger]]]) -> str:
    """Return the content of `baseline.json` for these models, each with its ledgers."""
    stored = [
        _StoredModel(
            name=model.name,
            licence=model.licence,
            seconds_per_photo=model.seconds_per_photo,
            graph_bytes=model.graph_bytes,
            thresholds={rule: _StoredLedger.of(ledger) for rule, ledger in ledgers.items()},
        )
        for model, ledgers in models
    ]
    return json.dumps(_Stored(faceproof="audit baseline", format=_FORMAT, setup=setup, models=stored).model_dump())


@dataclass(frozen=True, eq=False)
class Baseline:
    """One model of a stored audit."""

    file: Path
    setup: Setup
    _model: _StoredModel

    @classmethod
    def read(cls, path: PathLike, model: str | None) -> "Baseline":
        """Read an audit's folder, or a file in it. `model` names one of its models, and is needed if it has several."""
        file = baseline_file(path)
        if not file.exists():
            cause = f"{file.parent} holds no {BASELINE_FILE}" if file.parent.is_dir() else f"{path} does not exist"
            raise DatasetError(f"{cause}. Audit the earlier model, and pass that audit's --out as --baseline.")
        content = parse_text(read_text(file, limit=_MAX_BYTES, error=DatasetError), str(file), "JSON", DatasetError)
        check_format(file, content.get("format"), _FORMAT, DatasetError)
        stored = validated(_Stored, content, f"{file} is not the baseline of an audit", DatasetError)
        chosen = [one for one in stored.models if model in (None, one.name)]
        if len(chosen) != 1:
            names = ", ".join(f'"{one.name}"' for one in stored.models)
            raise UsageError(f"{file} holds the models {names}. Choose one of them with --baseline-model.")
        return cls(file, stored.setup, chosen[0])

    def has(self, rule: Rule) -> bool:
        return rule in self._model.thresholds

    def contender(self, rule: Rule, later: Ledger) -> Contender:
        """Return the stored model at this rule's threshold. It must have the same measures as the `later` one."""
        model, ledger = self._model, self._model.thresholds[rule].ledger()
        if ledger.counts.keys() != later.counts.keys():
            raise DatasetError(f"{self.file} has results missing. Audit the earlier model again.")
        facts = (model.licence, model.seconds_per_photo, model.graph_bytes)
        return Contender(f"{model.name} (baseline)", ledger, *facts)

    def refuse_if(self, changes: Sequence[str]) -> None:
        if changes:
            raise UsageError(f"The baseline {self.file} cannot be compared with this audit. {' '.join(changes)}")


def baseline_file(path: PathLike) -> Path:
    """Users name the folder, or any file of the report, or a copy of the baseline under another name."""
    path = Path(path)
    if path.name in ("report.html", "results.csv", "summary.json", "summary.md"):
        return path.with_name(BASELINE_FILE)
    return path if path.is_file() else path / BASELINE_FILE

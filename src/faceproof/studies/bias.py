"""A bias study: classifiers trained on a part of the data, and their recognition rates cell by cell."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import numpy as np

from faceproof.datasets.heads import Heads
from faceproof.datasets.pictures import IDENTITY, Chosen
from faceproof.errors import ConfigError
from faceproof.parallel.workers import Workers
from faceproof.runtime.user_code import is_reference
from faceproof.storage.settings import merged
from faceproof.studies.files import DataLocations
from faceproof.studies.results import Case, Row, StudyResults
from faceproof.studies.rules import in_words
from faceproof.studies.settings import BiasStudy
from faceproof.studies.splits import Split, Splitter
from faceproof.studies.training_jobs import Job, Result, RunConfig, files_digest
from faceproof.training.classification.recipe import ClassificationRecipe, Kind
from faceproof.training.recipe_files import load_recipe

if TYPE_CHECKING:
    from faceproof.training.classification.task import ClassificationTask

_ANGLES = ("yaw", "light")  # always in the table
_EXAMPLES = 12


@dataclass(eq=False)
class _Classifier(Job):
    """While it trains, it is checked on its own training pictures, so the test steers nothing."""

    recipe: ClassificationRecipe
    training: Chosen
    test: Chosen

    def __post_init__(self) -> None:
        self.trained_on, self.tested_on = self.training.fingerprint + files_digest(self.recipe), self.test.fingerprint
        self.faces_trained, self.faces_tested = len(self.training), len(self.test)

    def task(self, *, resuming: bool) -> "ClassificationTask":
        from faceproof.training.classification.task import ClassificationTask

        return ClassificationTask(self.recipe, self.training, self.training, resuming=resuming)

    def keep(self, workers: Workers) -> None:
        self.training.pictures.keep(workers)

    def work(self, workshop: RunConfig, folder: Path) -> Result:
        task: Any
        task, figures = self.train(workshop, folder, export=False)
        recognised = task.recognises(self.test, np.arange(len(self.test)))
        correct = np.bincount(self.test.rows, recognised, len(self.test.pictures)).astype(int)
        return {"training_rate": figures["recognition_rate"], "correct": correct[np.unique(self.test.rows)].tolist()}


class BiasPlan:
    """Whatever is wrong with the study is raised here, before anything trains."""

    def __init__(self, study: BiasStudy, preset: str, places: DataLocations, workers: Workers) -> None:
        self._study, splitter = study, Splitter(study, preset, places, workers)
        self.jobs: dict[tuple[str, str, int], Job] = {}
        self._splits: dict[tuple[str, str], Split] = {}
        for name, case in study.cases.items():
            by_size: dict[int, Split] = {}
            for architecture in study.architectures:
                for seed in study.seeds:
                    changes = merged(study.training, case.training, 1) | {"seed": seed}
                    recipe = _recipe(architecture, preset, changes, places.beside)
                    split = by_size[recipe.size] = by_size.get(recipe.size) or splitter.split(name, recipe.size)
                    self._splits[name, architecture] = split
                    self.jobs[name, architecture, seed] = _Classifier(recipe, split.training, split.test)
        self._pictures = list({split.test.pictures: None for split in self._splits.values()})

    @property
    def summary(self) -> str:
        first = self._pictures[0]
        people = len(np.unique(first.columns[IDENTITY]))
        if isinstance(first, Heads):
            return f"{sum(map(len, self._pictures)):,} renders of {people} generated people"
        return f"{len(first):,} photos of {people} people of {first.name}"

    def results(self, outcomes: Mapping[tuple[str, str, int], Result]) -> StudyResults:
        rows, runs = [], []
        for (name, architecture, seed), outcome in outcomes.items():
            labels = {"case": name, "architecture": architecture, "seed": seed}
            cells = _cells(self._splits[name, architecture], outcome["correct"])
            rows += [labels | cell for cell in cells]
            runs.append(labels | {"training_rate": outcome["training_rate"]})
        cases = {}
        for (name, _), split in self._splits.items():
            case, is_generated = self._study.cases[name], isinstance(split.test.pictures, Heads)
            cases[name] = Case(
                paper={architecture: rate / 100 for architecture, rate in case.paper.items()},
                summary=f"Trained on {len(split.training):,} pictures{in_words(case.train)}, and tested on "
                f"{len(split.test) + len(split.unreadable_tests):,} others{in_words(self._study.test)}.",
                baselines=case.baselines,
                trained=_training_cells(split),
                examples=_examples(split.training) if is_generated else [],
            )
        axes = next(iter(self._splits.values())).axes
        return StudyResults(rows, cases, axes, runs, list(self._pictures[0].failures))


def _recipe(architecture: str, preset: str, changes: Mapping[str, Any], folder: Path) -> ClassificationRecipe:
    suffix, kind = "-cpu" * (preset == "cpu"), architecture.casefold().replace("-", "")
    if kind in get_args(Kind):
        base, own = f"{'resnet-classifier' if kind.startswith('resnet') else kind}{suffix}", {"kind": kind}
    elif is_reference(architecture):
        base, own = f"alexnet{suffix}", {"backbone": architecture}
    elif architecture.lower().endswith(".toml"):
        base, own = architecture, {}
    else:
        raise ConfigError(
            f'There is no architecture "{architecture}". Choose from {", ".join(get_args(Kind))}, or name a module '
            "of your own as file.py:Class, or a recipe's file."
        )
    recipe = load_recipe(base, merged({"network": own}, changes, 1), folder)
    if not isinstance(recipe, ClassificationRecipe):
        raise ConfigError(f'{architecture} trains no classifier. Start it with base = "alexnet-cpu".')
    return recipe


def _grouped(split: Split, rows: np.ndarray) -> tuple[list[Row], np.ndarray]:
    """The cells that these rows lie in, and each row's."""
    codes = np.array([np.unique(split.columns[axis], return_inverse=True)[1][rows] for axis in split.axes])
    _, firsts, of_row = np.unique(codes, axis=1, return_index=True, return_inverse=True)
    return [{axis: _cell(split.columns[axis][row]) for axis in split.axes} for row in rows[firsts]], of_row


def _cell(value: Any) -> float | str | None:
    plain = value.item()
    return None if isinstance(plain, float) and math.isnan(plain) else plain


def _training_cells(split: Split) -> list[Row]:
    cells, of_row = _grouped(split, split.training.rows)
    return [cell | {"images": count} for cell, count in zip(cells, np.bincount(of_row).tolist(), strict=True)]


def _cells(split: Split, correct: list[int]) -> list[Row]:
    readable, copies = np.unique(split.test.rows, return_counts=True)
    rows, missed = np.r_[readable, split.unreadable_tests], np.ones(len(split.unreadable_tests))
    cells, of_row = _grouped(split, rows)
    totals = np.bincount(of_row, np.r_[copies, missed]).astype(int).tolist()
    hits = np.bincount(of_row, np.r_[correct, 0 * missed]).astype(int).tolist()
    trained = {tuple(cell[axis] for axis in split.axes): cell["images"] for cell in _training_cells(split)}
    angles: Row = dict.fromkeys(_ANGLES)
    for angle in angles.keys() & split.columns.keys():
        values = np.unique(split.columns[angle][rows])
        angles[angle] = _cell(values[0]) if len(values) == 1 else None
    return [
        angles
        | cell
        | {"training_images": trained.get(tuple(cell.values()), 0), "images": total, "correct": hit}
        | {"accuracy": hit / total}
        for cell, total, hit in zip(cells, totals, hits, strict=True)
    ]


def _examples(pictures: Chosen) -> list[np.ndarray]:
    rows = np.random.default_rng(0).permutation(len(pictures))[:_EXAMPLES]
    return [pictures.read(row).pixels for row in sorted(rows.tolist())]

"""A bias study: classifiers trained on a part of the data, and their recognition rates cell by cell."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import numpy as np

from faceproof.datasets.heads import Heads
from faceproof.datasets.pictures import IDENTITY, SplitPictures
from faceproof.errors import ConfigError
from faceproof.parallel.workers import Workers
from faceproof.runtime.user_code import is_reference
from faceproof.storage.settings import merged
from faceproof.studies.options import RunConfig, StudyOptions
from faceproof.studies.results import CaseSummary, Row, StudyResults
from faceproof.studies.rules import describe_rules
from faceproof.studies.settings import BiasStudy
from faceproof.studies.splits import Split, Splitter
from faceproof.studies.training_jobs import Job, Result, RunKey, files_digest
from faceproof.training.classification.recipe import ClassificationRecipe, Kind
from faceproof.training.recipe_files import load_recipe

if TYPE_CHECKING:
    from faceproof.training.classification.task import ClassificationTask

_ANGLES = ("yaw", "light")  # results.csv has these columns even if they are not axes
_EXAMPLE_COUNT = 12


@dataclass(eq=False)
class _ClassifierJob(Job):
    """A classifier's run. It is validated on its own training pictures, so the test set influences nothing."""

    recipe: ClassificationRecipe
    training: SplitPictures
    test: SplitPictures

    def __post_init__(self) -> None:
        self.trained_on, self.tested_on = self.training.fingerprint + files_digest(self.recipe), self.test.fingerprint
        self.faces_trained, self.faces_tested = len(self.training), len(self.test)

    def task(self, *, resuming: bool) -> "ClassificationTask":
        from faceproof.training.classification.task import ClassificationTask

        return ClassificationTask(self.recipe, self.training, self.training, resuming=resuming)

    def prepare_data(self, workers: Workers) -> None:
        self.training.pictures.keep(workers)

    def train_and_test(self, runs: RunConfig, folder: Path) -> Result:
        task: Any
        task, figures = self.train(runs, folder, export=False)
        recognised = task.recognises(self.test, np.arange(len(self.test)))
        correct = np.bincount(self.test.rows, recognised, len(self.test.pictures)).astype(int)
        return {"training_rate": figures["recognition_rate"], "correct": correct[np.unique(self.test.rows)].tolist()}


class BiasPlan:
    """The jobs of a bias study. Making the plan raises whatever is wrong with the study, before anything trains."""

    def __init__(self, study: BiasStudy, options: StudyOptions) -> None:
        self._study = study
        split_of = cache(Splitter(study, options).split)
        self.jobs: dict[RunKey, Job] = {}
        self._splits: dict[tuple[str, str], Split] = {}
        for name, architecture, seed in product(study.cases, study.architectures, study.seeds):
            changes = merged(study.training, study.cases[name].training, 1) | {"seed": seed}
            recipe = _recipe(architecture, changes, options)
            split = self._splits[name, architecture] = split_of(name, recipe.size)
            self.jobs[name, architecture, seed] = _ClassifierJob(recipe, split.training, split.test)
        self._pictures = list(dict.fromkeys(split.test.pictures for split in self._splits.values()))

    @property
    def summary(self) -> str:
        first = self._pictures[0]
        people = len(np.unique(first.columns[IDENTITY]))
        if isinstance(first, Heads):
            return f"{sum(map(len, self._pictures)):,} renders of {people} generated people"
        return f"{len(first):,} photos of {people} people of {first.name}"

    def results(self, outcomes: Mapping[RunKey, Result]) -> StudyResults:
        rows, runs = [], []
        for (name, architecture, seed), outcome in outcomes.items():
            labels = {"case": name, "architecture": architecture, "seed": seed}
            rows += [labels | cell for cell in _test_cells(self._splits[name, architecture], outcome["correct"])]
            runs.append(labels | {"training_rate": outcome["training_rate"]})
        cases = {}
        for (name, _), split in self._splits.items():
            case = self._study.cases[name]
            cases[name] = CaseSummary(
                paper={architecture: rate / 100 for architecture, rate in case.paper.items()},
                summary=f"Trained on {len(split.training):,} pictures{describe_rules(case.train)}, and tested on "
                f"{len(split.test) + len(split.unreadable_tests):,} others{describe_rules(self._study.test)}.",
                baselines=[baseline for baseline in case.baselines if baseline in self._study.cases],
                training_cells=_training_cells(split),
                # A report never shows real people.
                examples=_examples(split.training) if isinstance(split.test.pictures, Heads) else [],
            )
        axes = next(iter(self._splits.values())).axes
        return StudyResults(rows, cases, axes, runs, list(self._pictures[0].failures))


def _recipe(architecture: str, changes: Mapping[str, Any], options: StudyOptions) -> ClassificationRecipe:
    suffix = "" if options.preset == "paper" else f"-{options.preset}"
    kind = architecture.casefold().replace("-", "")
    if kind in get_args(Kind):
        base, network = f"{'resnet-classifier' if kind.startswith('resnet') else kind}{suffix}", {"kind": kind}
    elif is_reference(architecture):
        base, network = f"alexnet{suffix}", {"backbone": architecture}
    elif architecture.lower().endswith(".toml"):
        base, network = architecture, {}
    else:
        raise ConfigError(
            f'There is no architecture "{architecture}". Choose from {", ".join(get_args(Kind))}, or name a module '
            "of your network as file.py:Class, or a recipe's file."
        )
    recipe = load_recipe(base, merged({"network": network}, changes, 1), options.study_folder)
    if not isinstance(recipe, ClassificationRecipe):
        raise ConfigError(f'{architecture} trains no classifier. Start it with base = "alexnet-cpu".')
    return recipe


def _cells_of(split: Split, rows: np.ndarray) -> tuple[list[Row], np.ndarray]:
    """Return the distinct cells that these rows lie in, and the index of each row's cell."""
    codes = np.array([np.unique(split.columns[axis], return_inverse=True)[1][rows] for axis in split.axes])
    _, firsts, cell_of_row = np.unique(codes, axis=1, return_index=True, return_inverse=True)
    return [{axis: _plain_value(split.columns[axis][row]) for axis in split.axes} for row in rows[firsts]], cell_of_row


def _plain_value(value: Any) -> float | str | None:
    plain = value.item()
    return None if isinstance(plain, float) and math.isnan(plain) else plain


def _training_cells(split: Split) -> list[Row]:
    cells, cell_of_row = _cells_of(split, split.training.rows)
    return [cell | {"images": count} for cell, count in zip(cells, np.bincount(cell_of_row).tolist(), strict=True)]


def _test_cells(split: Split, correct: list[int]) -> list[Row]:
    """Return a run's rows of results.csv. `correct` counts the recognised copies of each readable test picture."""
    readable, copies = np.unique(split.test.rows, return_counts=True)
    rows = np.r_[readable, split.unreadable_tests]
    cells, cell_of_row = _cells_of(split, rows)
    padding = (0, len(split.unreadable_tests))  # Each of these counts as one picture that was not recognised.
    totals = np.bincount(cell_of_row, np.pad(copies, padding, constant_values=1)).astype(int).tolist()
    correct_counts = np.bincount(cell_of_row, np.pad(correct, padding)).astype(int).tolist()
    trained = {tuple(cell[axis] for axis in split.axes): cell["images"] for cell in _training_cells(split)}
    angles: Row = dict.fromkeys(_ANGLES)
    for angle in angles.keys() & split.columns.keys():
        values = np.unique(split.columns[angle][rows])
        angles[angle] = _plain_value(values[0]) if len(values) == 1 else None
    for cell, total, count in zip(cells, totals, correct_counts, strict=True):
        training_images = trained.get(tuple(cell.values()), 0)
        cell.update(training_images=training_images, images=total, correct=count, accuracy=count / total)
    return [angles | cell for cell in cells]


def _examples(pictures: SplitPictures) -> list[np.ndarray]:
    rows = np.random.default_rng(0).permutation(len(pictures))[:_EXAMPLE_COUNT]
    return [pictures.read(row).pixels for row in sorted(rows.tolist())]

"""An ablation: a grid of recipes, each trained and put through the same tests."""

import hashlib
import os
import secrets
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from faceproof.auditing.audit import audit
from faceproof.auditing.columns import key_of
from faceproof.auditing.keys import Key
from faceproof.auditing.selectors import Selector
from faceproof.auditing.suites import suite_keys
from faceproof.datasets.generated_crops import GENERATED, GeneratedCrops
from faceproof.datasets.layouts import read_dataset
from faceproof.errors import ConfigError, FaceproofWarning
from faceproof.evaluation.clips import PLAIN_MEAN
from faceproof.evaluation.protocols import evaluate
from faceproof.media.opening import change_key
from faceproof.parallel.cluster import Cluster
from faceproof.parallel.workers import Workers
from faceproof.recognition.options import DetectionOptions
from faceproof.recognition.recognizer import Recognizer, backend_of
from faceproof.storage.files import files_under
from faceproof.storage.settings import merged
from faceproof.studies.options import RunConfig, StudyOptions
from faceproof.studies.results import CaseSummary, StudyResults
from faceproof.studies.settings import Ablation, AblationCase, AblationTest
from faceproof.studies.training_jobs import Job, Result, RunKey, files_digest
from faceproof.synth.config_files import with_paths_from
from faceproof.synth.dataset import GeneratedFaces
from faceproof.synth.generate import generate
from faceproof.training.recipe import Recipe
from faceproof.training.recipe_files import load_recipe
from faceproof.training.sources import SYNTHETIC, Sources, estimate_size
from faceproof.training.train import prepare

if TYPE_CHECKING:
    from faceproof.training.task import Task

# The argument of `Recognizer` that takes what each task trains.
_RECOGNIZER_ARGUMENTS = {
    "recognition": "model",
    "hardening": "model",
    "detection": "detector",
    "completion": "complete",
    "aggregation": "pool",
}


@dataclass(frozen=True, eq=False)
class _OpenTest:
    """A test whose data has been found, or will be generated into `data`."""

    settings: AblationTest
    data: Path
    fingerprint: str

    def row_key(self, pool: str) -> Key:
        """Return the key of the suite's row that the test names. In the video suite, it is the row of `pool`."""
        suite, wanted = str(self.settings.suite), Selector.parse(self.settings.condition)
        keys = suite_keys(suite, [pool])
        if suite == "video" and wanted.condition != "clean":
            wanted = replace(wanted, region=pool)
        exact = [key for key in keys if key == (wanted.condition, wanted.region or "", wanted.level)]
        found = exact or [key for key in keys if wanted.selects(key)]
        if len(found) != 1:
            names = ", ".join(dict.fromkeys(key[0] for key in keys))
            raise ConfigError(f'"{self.settings.condition}" is not one row of the {suite} suite, which has {names}.')
        return found[0]


@dataclass(eq=False)
class _AblationJob(Job):
    """One case with one seed. What it trains takes its place in a recogniser, which is put through every test."""

    recipe: Recipe | None
    data: str
    model: str
    template: str | None
    tests: dict[str, _OpenTest]
    trained_on: str = ""

    def __post_init__(self) -> None:
        tests = [(name, test.settings.model_dump(), test.fingerprint) for name, test in self.tests.items()]
        spec = Recognizer(self.model).spec
        # Only a user's code has no checksum. Nothing tells whether it has changed, so it is tested in every call.
        model = spec.fingerprint if spec.sha256 else secrets.token_hex(16)
        self.tested_on = ascii((model, self.template, tests))

    def task(self, *, resuming: bool, workers: Workers = 1) -> "Task":
        assert self.recipe
        return prepare(Sources(self.recipe, DetectionOptions(), workers), self.data, None, resuming=resuming)

    def trial_task(self) -> "Task":
        return replace(self, data=SYNTHETIC).task(resuming=False)

    def prepare_data(self, workers: Workers) -> None:
        where: dict[str, Any] = {"cluster" if isinstance(workers, Cluster) else "workers": workers}
        for test in self.tests.values():
            if test.settings.generator is not None:
                generate(out=test.data, **where, **test.settings.generator)
        if self.recipe and isinstance(crops := self.task(resuming=True, workers=workers).crops, GeneratedCrops):
            crops.keep(workers)

    def train_and_test(self, runs: RunConfig, folder: Path) -> Result:
        spec = {"template": self.template} if self.template else None
        arguments: dict[str, Any] = {"model": self.model, "spec": spec}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*thresholds", FaceproofWarning)  # No test here uses thresholds.
            if self.recipe:
                self.train(runs, folder, export=True)
                arguments[_RECOGNIZER_ARGUMENTS[self.recipe.task]] = folder / "model.onnx"
            recognizer = Recognizer(**arguments)
            pool = backend_of(recognizer).pooling.name if "pool" in arguments else PLAIN_MEAN
            return {"figures": self._test(recognizer, pool)}

    def _test(self, recognizer: Recognizer, pool: str) -> dict[str, float | None]:
        # Several tests may read different figures of one audit or evaluation.
        audit_once, evaluate_once = cache(partial(audit, recognizer)), cache(partial(evaluate, recognizer))
        figures = {}
        for name, test in self.tests.items():
            if test.settings.suite:
                rows = audit_once(test.data, suite=test.settings.suite, quick=test.settings.quick).rows
                wanted = test.row_key(pool)
                figures[name] = next(row[test.settings.figure] for row in rows if key_of(row) == wanted)
            else:
                result = evaluate_once(test.data)
                is_accuracy = test.settings.figure == "accuracy" or result.accuracy_kind == "rank-1"
                figures[name] = result.accuracy if is_accuracy else result.rank.get("1")
        return figures

    @property
    def shared_paths(self) -> list[str]:
        """The files that a cluster's workers must see."""
        return [self.data, self.model]


class AblationPlan:
    """The jobs of an ablation. Making the plan raises whatever is wrong with the study, before anything trains."""

    def __init__(self, study: Ablation, options: StudyOptions) -> None:
        self._study = study
        self.jobs: dict[RunKey, Job] = {}
        self._tests = _open_tests(study, options)
        if (file := options.study_folder / study.model).is_file():
            study = study.model_copy(update={"model": os.fspath(file.absolute())})
        sets = sorted({case.data or study.data for case in study.cases.values() if case.trains})
        # The path without a name is the training set only if there is just one, and the tests do not lie in it.
        holds_tests = any(test.data.parent == options.data.get("", Path()).absolute() for test in self._tests.values())
        is_main = len(sets) == 1 and not holds_tests
        paths = {name: options.require_data(name, is_main=is_main) for name in sets if name != SYNTHETIC}
        # The files are only listed here, as aligning them takes hours.
        fingerprints = {name: _fingerprint(path) for name, path in paths.items()}
        sizes = {name: estimate_size(path) for name, path in paths.items()}
        for name, case in study.cases.items():
            data = case.data or study.data
            for seed in study.seeds if case.trains else study.seeds[:1]:
                job = _AblationJob(None, SYNTHETIC, study.model, case.test_template, self._tests)
                if case.trains:
                    job.recipe = recipe_of(study, case, seed, options.study_folder)
                    if data in paths:
                        job.data = os.fspath(paths[data].absolute())
                        fingerprint, job.faces_trained = fingerprints[data], sizes[data]
                    else:
                        faces = GeneratedFaces(**job.recipe.generator_settings)
                        fingerprint, job.faces_trained = faces.fingerprint, len(faces)
                    job.trained_on = fingerprint + files_digest(job.recipe)
                self.jobs[name, "", seed] = job
        phrases = [f"{sizes[name]:,} faces of {name}" if name in paths else GENERATED for name in sets]
        self.summary = f"{' and '.join(phrases) or 'no data'}, tested in {len(self._tests)} ways"

    def results(self, outcomes: Mapping[RunKey, Result]) -> StudyResults:
        rows, notes = [], []
        if untested := {name: str(test.data) for name, test in self._study.tests.items() if name not in self._tests}:
            sets = ", ".join(dict.fromkeys(untested.values()))
            notes.append(f"Not tested, for lack of the data ({sets}): {'; '.join(untested)}.")
        for (name, _, seed), outcome in outcomes.items():
            for test, figure in outcome["figures"].items():
                if figure is None:
                    notes.append(f'The data of the test "{test}" cannot support its figure.')
                else:
                    rows.append({"case": name, "seed": seed, "test": test, "accuracy": figure})
        cases = {}
        for name, case in self._study.cases.items():
            published = zip(self._study.published, case.paper, strict=False)
            cases[name] = CaseSummary({column: percentage / 100 for column, percentage in published})
        return StudyResults(rows, cases, notes=list(dict.fromkeys(notes)))


def recipe_of(study: Ablation, case: AblationCase, seed: int, folder: Path) -> Recipe:
    """Return a case's recipe, with the study's `changes`, the case's `training` and the study's merged in turn."""
    source = case.recipe or study.recipe
    changes = {} if case.recipe else study.changes
    recipe = load_recipe(source, {}, folder)
    if recipe.task not in _RECOGNIZER_ARGUMENTS:
        raise ConfigError(f'"{source}" trains a classifier, which an ablation cannot test. Use a bias study.')
    if _RECOGNIZER_ARGUMENTS[recipe.task] in ("complete", "pool"):
        changes = {"model": study.model} | changes
    changes = merged(merged(changes, case.training, 1), study.training, 1) | {"seed": seed}
    recipe = load_recipe(source, changes, folder)
    if not case.last_stage:
        return recipe
    *earlier, last = recipe.stages or [{}]
    return load_recipe(source, changes | {"stages": [*earlier, merged(last, case.last_stage, 1)]}, folder)


def _open_tests(study: Ablation, options: StudyOptions) -> dict[str, _OpenTest]:
    """Find each test's data. A test whose data the user lacks is left out, unless that leaves none."""
    tests, fingerprints = {}, dict[Path, str]()
    for name, test in study.tests.items():
        if test.generator is not None:
            test = test.model_copy(update={"generator": with_paths_from(options.study_folder, test.generator)})
            fingerprint = GeneratedFaces(**test.generator or {}).fingerprint
            tests[name] = _OpenTest(test, options.runs.folder / f"people-{fingerprint[:16]}", fingerprint)
        elif path := options.find_data(str(test.data)):
            if path not in fingerprints:
                read_dataset(path)  # refuses what is not a data set
                fingerprints[path] = _fingerprint(path)
            tests[name] = _OpenTest(test, path.absolute(), fingerprints[path])
        if name in tests and test.suite:
            tests[name].row_key(PLAIN_MEAN)  # refuses a wrong condition
    if not tests:
        options.require_data(str(next(iter(study.tests.values())).data))  # raises, and says where to put the data
    return tests


def _fingerprint(data: Path) -> str:
    return hashlib.sha256(b"".join(map(change_key, sorted(files_under(data)) or [os.fspath(data)]))).hexdigest()

"""An ablation: a grid of recipes, each trained and put through the same tests."""

import hashlib
import os
import secrets
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from faceproof.auditing.audit import audit
from faceproof.auditing.results import Key, key_of
from faceproof.auditing.selectors import Selector
from faceproof.auditing.suites import suite_conditions, summary_keys
from faceproof.datasets.generated_crops import GENERATED, GeneratedCrops
from faceproof.datasets.layouts import read_dataset
from faceproof.errors import ConfigError, FaceproofWarning
from faceproof.evaluation.clips import PLAIN_MEAN
from faceproof.evaluation.protocols import evaluate
from faceproof.media.sources import change_key
from faceproof.parallel.cluster import Cluster
from faceproof.parallel.workers import Workers
from faceproof.recognition.aligner import Aligner
from faceproof.recognition.options import DetectionOptions
from faceproof.recognition.recognizer import Recognizer, backend_of
from faceproof.storage.files import files_under
from faceproof.storage.settings import merged
from faceproof.studies.files import DataLocations
from faceproof.studies.results import Case, StudyResults
from faceproof.studies.settings import Ablation, Test, Variant
from faceproof.studies.training_jobs import Job, Result, RunConfig, files_digest
from faceproof.synth.config_files import with_paths_from
from faceproof.synth.dataset import GeneratedFaces
from faceproof.synth.generate import generate
from faceproof.training.recipe import Recipe
from faceproof.training.recipe_files import load_recipe
from faceproof.training.sources import SYNTHETIC, Sources, size_of
from faceproof.training.train import prepare

if TYPE_CHECKING:
    from faceproof.training.task import Task

# The argument of `Recognizer` that takes what each task trains.
_ROLES = {
    "recognition": "model",
    "hardening": "model",
    "detection": "detector",
    "completion": "complete",
    "aggregation": "pool",
}


@dataclass(frozen=True, eq=False)
class _Test:
    settings: Test
    data: Path
    fingerprint: str

    def keep(self, workers: Workers) -> None:
        if self.settings.generator is not None:
            helpers: dict[str, Any] = {"cluster" if isinstance(workers, Cluster) else "workers": workers}
            generate(out=self.data, **helpers, **self.settings.generator)

    def row(self, pool: str) -> Key:
        """The suite's row that the test names. In the video suite, that of the network's own pooling."""
        suite, wanted = str(self.settings.suite), Selector.parse(self.settings.condition)
        keys = list(suite_conditions(suite, [pool]))
        keys += summary_keys(suite, keys)
        if suite == "video" and wanted.condition != "clean":
            wanted = replace(wanted, region=pool)
        exact = [key for key in keys if key == (wanted.condition, wanted.region or "", wanted.level)]
        if len(found := exact or [key for key in keys if wanted.selects(key)]) != 1:
            names = ", ".join(dict.fromkeys(key[0] for key in keys))
            raise ConfigError(f'"{self.settings.condition}" is not one row of the {suite} suite, which has {names}.')
        return found[0]


@dataclass(eq=False)
class _Variant(Job):
    recipe: Recipe | None
    data: str
    model: str
    template: str | None
    tests: dict[str, _Test]
    trained_on: str = ""

    def __post_init__(self) -> None:
        tests = [(name, test.settings.model_dump(), test.fingerprint) for name, test in self.tests.items()]
        spec = Recognizer(self.model).spec
        # Only a user's code has no checksum. Nothing tells whether it has changed, so it is tested in every call.
        model = spec.fingerprint if spec.sha256 else secrets.token_hex(16)
        self.tested_on = ascii((model, self.template, tests))

    def task(self, *, resuming: bool, workers: Workers = 1) -> "Task":
        assert self.recipe
        aligner = Aligner.from_options(DetectionOptions().for_training())
        return prepare(Sources(self.recipe, aligner, workers), self.data, None, resuming=resuming)

    def trial_task(self) -> "Task":
        return replace(self, data=SYNTHETIC).task(resuming=False)

    def keep(self, workers: Workers) -> None:
        for test in self.tests.values():
            test.keep(workers)
        if self.recipe and isinstance(crops := self.task(resuming=True, workers=workers).crops, GeneratedCrops):
            crops.keep(workers)

    def work(self, workshop: RunConfig, folder: Path) -> Result:
        arguments: dict[str, Any] = {"model": self.model, "spec": self.template and {"template": self.template}}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*thresholds", FaceproofWarning)  # no test here uses them
            if self.recipe:
                self.train(workshop, folder, export=True)
                arguments[_ROLES[self.recipe.task]] = folder / "model.onnx"
            recognizer, measured, figures = Recognizer(**arguments), dict[object, Any](), {}
            for name, test in self.tests.items():
                suite, quick, figure = test.settings.suite, test.settings.quick, test.settings.figure
                if (key := (test.data, suite, quick)) not in measured:
                    measured[key] = (
                        audit(recognizer, test.data, suite=suite, quick=quick)
                        if suite
                        else evaluate(recognizer, test.data)
                    )
                if suite:
                    wanted = test.row(backend_of(recognizer).pooling.name if "pool" in arguments else PLAIN_MEAN)
                    figures[name] = next(row[figure] for row in measured[key].rows if key_of(row) == wanted)
                else:
                    result = measured[key]
                    is_asked = figure == "accuracy" or result.accuracy_kind == "rank-1"
                    figures[name] = result.accuracy if is_asked else result.rank.get("1")
        return {"figures": figures}


class AblationPlan:
    """Whatever is wrong with the study is raised here, before anything trains."""

    def __init__(self, study: Ablation, places: DataLocations, workshop: RunConfig) -> None:
        self._study, self.jobs = study, dict[tuple[str, str, int], Job]()
        self._tests, self._notes = _open_tests(study, places, workshop)
        if (file := places.beside / study.model).is_file():
            study = study.model_copy(update={"model": os.fspath(file.absolute())})
        sets = sorted({case.data or study.data for case in study.cases.values() if case.trains})
        holds_tests = any(test.data.parent == (places.given or Path()).absolute() for test in self._tests.values())
        paths = {name: places.need(name, is_main=len(sets) == 1 and not holds_tests) for name in {*sets} - {SYNTHETIC}}
        surveys = {name: (_fingerprint(path), size_of(path)) for name, path in paths.items()}  # aligning takes hours
        for name, case in study.cases.items():
            data = case.data or study.data
            for seed in study.seeds if case.trains else study.seeds[:1]:
                job = _Variant(None, SYNTHETIC, study.model, case.test_template, self._tests)
                if case.trains:
                    job.recipe = recipe_of(study, case, seed, places.beside)
                    if data in paths:
                        job.data, (fingerprint, job.faces_trained) = os.fspath(paths[data].absolute()), surveys[data]
                    else:
                        faces = GeneratedFaces(**job.recipe.generator_settings)
                        fingerprint, job.faces_trained = faces.fingerprint, len(faces)
                    job.trained_on = fingerprint + files_digest(job.recipe)
                self.jobs[name, "", seed] = job
        sizes = [f"{surveys[name][1]:,} faces of {name}" if name in paths else GENERATED for name in sets]
        self.summary = f"{' and '.join(sizes) or 'no data'}, tested in {len(self._tests)} ways"

    def results(self, outcomes: Mapping[tuple[str, str, int], Result]) -> StudyResults:
        rows, notes = [], list(self._notes)
        for (name, _, seed), outcome in outcomes.items():
            for test, figure in outcome["figures"].items():
                if figure is None:
                    notes.append(f'The data of the test "{test}" cannot support its figure.')
                else:
                    rows.append({"case": name, "seed": seed, "test": test, "accuracy": figure})
        cases = {
            name: Case({title: rate / 100 for title, rate in zip(self._study.published, case.paper, strict=False)})
            for name, case in self._study.cases.items()
        }
        return StudyResults(rows, cases, notes=list(dict.fromkeys(notes)))


def recipe_of(study: Ablation, case: Variant, seed: int, folder: Path) -> Recipe:
    source, changes = case.recipe or study.recipe, {} if case.recipe else study.changes
    recipe = load_recipe(source, {}, folder)
    if recipe.task not in _ROLES:
        raise ConfigError(f'"{source}" trains a classifier, which a bias study tests, and an ablation cannot.')
    if _ROLES[recipe.task] in ("complete", "pool"):
        changes = {"model": study.model} | changes
    changes = merged(merged(changes, case.training, 1), study.training, 1) | {"seed": seed}
    recipe = load_recipe(source, changes, folder)
    if not case.last_stage:
        return recipe
    *earlier, last = recipe.stages or [{}]
    return load_recipe(source, changes | {"stages": [*earlier, merged(last, case.last_stage, 1)]}, folder)


def _open_tests(study: Ablation, places: DataLocations, workshop: RunConfig) -> tuple[dict[str, _Test], list[str]]:
    """A test whose data the user lacks is left out, with a note."""
    tests, lacking, fingerprints = {}, [], dict[Path, str]()
    for name, test in study.tests.items():
        if test.generator is not None:
            test = test.model_copy(update={"generator": with_paths_from(places.beside, test.generator)})
            fingerprint = GeneratedFaces(**test.generator or {}).fingerprint
            tests[name] = _Test(test, workshop.folder / f"people-{fingerprint[:16]}", fingerprint)
        elif path := places.find(str(test.data)):
            if path not in fingerprints:
                read_dataset(path)
                fingerprints[path] = _fingerprint(path)
            tests[name] = _Test(test, path.absolute(), fingerprints[path])
        else:
            lacking.append(name)
        if name in tests and test.suite:
            tests[name].row(PLAIN_MEAN)
    if not tests:
        places.need(str(study.tests[lacking[0]].data))
    sets = ", ".join(dict.fromkeys(str(study.tests[name].data) for name in lacking))
    return tests, [f"Not tested, for lack of the data ({sets}): {'; '.join(lacking)}."] * bool(lacking)


def _fingerprint(data: Path) -> str:
    return hashlib.sha256(b"".join(map(change_key, sorted(files_under(data)) or [os.fspath(data)]))).hexdigest()

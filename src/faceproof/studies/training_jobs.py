"""A study's training runs: the folder that keeps each, what they cost, and running those that are unfinished."""

import hashlib
import json
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from filelock import FileLock

from faceproof.errors import DatasetError, FaceproofError, InferenceError, OutputError, TrainingError, check_format
from faceproof.parallel.cluster import Cluster
from faceproof.parallel.progress import progress
from faceproof.parallel.workers import Workers, map_chunks, usable_cores
from faceproof.report.wording import duration
from faceproof.runtime.spec import read_settings, spec_beside
from faceproof.storage.cache import lease
from faceproof.storage.files import file_sha256, write_bytes
from faceproof.studies.options import RunConfig
from faceproof.training.recipe import LABELS, Recipe
from faceproof.training.train import Run, RunOptions

if TYPE_CHECKING:
    from faceproof.training.machine import Machine
    from faceproof.training.task import Task

RESULT_FORMAT = 1
_FILE_KEYS = ("init", "model", "spec", "teacher")  # the keys of a recipe that may name files
_SECONDS_AROUND_A_RUN = 15  # to start, to validate and to write checkpoints

Result = dict[str, Any]
RunKey = tuple[str, str, int]  # the case, the architecture (empty in an ablation) and the seed


class Schedule(NamedTuple):
    jobs: list["Job"]  # the longest first
    at_once: int
    seconds: float
    summary: str


class Job(ABC):
    """One network to train and test. Its folder follows from its recipe and data, whichever study asks for it.

    Attributes:
        recipe: What to train, or None if a given model is only tested.
        trained_on: A fingerprint of the training data, and of the files that the recipe names.
        tested_on: A fingerprint of the tests.
    """

    recipe: Recipe | None
    trained_on: str
    tested_on: str
    faces_trained: int
    faces_tested = 0

    @abstractmethod
    def task(self, *, resuming: bool) -> "Task": ...

    @abstractmethod
    def train_and_test(self, runs: RunConfig, folder: Path) -> Result:
        """Train the network or resume its training, test it, and return figures that JSON can hold."""

    def trial_task(self) -> "Task":
        """Return a task for timing: it takes as long for each face as `task`, and is quick to set up."""
        return self.task(resuming=False)

    @abstractmethod
    def prepare_data(self, workers: Workers) -> None:
        """Render or cache the pictures that several jobs share, before any of them starts."""

    def folder(self, runs: RunConfig) -> Path:
        # Defaults are left out, so that a release that adds a key to recipes still finds earlier runs.
        recipe = self.recipe.model_dump(mode="json", exclude=LABELS, exclude_defaults=True) if self.recipe else None
        return runs.folder / _digest(recipe, self.trained_on)

    def result_file(self, runs: RunConfig) -> Path:
        return self.folder(runs) / f"test-{_digest(self.tested_on)}.json"

    def train(self, runs: RunConfig, folder: Path, *, export: bool) -> tuple["Task", dict[str, float]]:
        assert self.recipe
        run = Run(self.recipe, folder, RunOptions(runs.device, runs.precision))
        task = self.task(resuming=run.resuming)
        trained = run.train(task, 60 * (self.recipe.minutes or math.inf), None, export=export)
        assert trained
        return task, trained.figures


def files_digest(recipe: Recipe) -> str:
    """Hash the code and the weights that a recipe names, as they may change under the same name."""
    from faceproof.training.checkpoints import CHECKPOINT
    from faceproof.training.outputs import backbone_digest

    paths = [Path(name) for key in _FILE_KEYS if isinstance(name := getattr(recipe, key, None), str)]
    for key in ("model", "teacher"):  # A model is two files: its spec and its weights.
        if (model := Path(getattr(recipe, key, None) or "")).is_file():
            is_spec = model.suffix.lower() == ".toml"
            paths.append(model.parent / read_settings(model).get("source", "") if is_spec else spec_beside(model))
    files = filter(Path.is_file, (path / CHECKPOINT if path.is_dir() else path for path in paths))
    return "".join(map(file_sha256, files)) + backbone_digest(recipe)


def schedule_jobs(jobs: Sequence[Job], machine: "Machine", executor: Workers, limit: int | None) -> Schedule:
    """Decide how many jobs run at a time, unless the user gave a `limit`, and estimate how long they take."""
    on_cluster = isinstance(executor, Cluster)
    cores = executor.workers() if isinstance(executor, Cluster) else usable_cores()
    at_once = max(1, min(len(jobs), limit or (cores if on_cluster or machine.device == "cpu" else 1)))
    seconds = _estimate_seconds(jobs, machine, threads=1 if on_cluster else max(1, cores // at_once))
    total_seconds = max([sum(seconds.values()) / min(at_once, cores), *seconds.values()])
    steps = sum(sum(job.recipe.stage_steps(job.faces_trained)) for job in jobs if job.recipe)
    where = f"the cluster, if each worker is like one core or GPU here ({machine})" if on_cluster else machine
    cost = f"{steps:,} steps to train: about {duration(total_seconds)} on {where}, {at_once} at a time."
    longest_first = sorted(jobs, key=lambda job: -seconds[job])
    return Schedule(longest_first, at_once, total_seconds, cost if jobs else "Nothing is left to train.")


def _estimate_seconds(jobs: Sequence[Job], machine: "Machine", threads: int) -> dict[Job, float]:
    """Time a few trial steps of each job. Jobs that differ only in their seed or their data are timed once."""
    from faceproof.training.pace import seconds_per_face

    face_seconds: dict[str, float] = {}  # by recipe
    seconds: dict[Job, float] = dict.fromkeys(jobs, _SECONDS_AROUND_A_RUN)
    for job in progress(jobs, "Timing", total=len(jobs), unit="run"):
        if recipe := job.recipe:
            key = recipe.model_dump_json(exclude={"seed", "optimiser"})
            if key not in face_seconds:
                face_seconds[key] = seconds_per_face(job.trial_task(), machine, threads)
            steps = recipe.stage_steps(job.faces_trained)
            faces = sum(count * stage.batch for count, stage in zip(steps, recipe.staged, strict=True))
            seconds[job] += min(face_seconds[key] * faces, 60 * (recipe.minutes or math.inf))
            seconds[job] += face_seconds[key] * job.faces_tested / 3  # A test has no backward pass.
    return seconds


def run_jobs(jobs: Sequence[Job], runs: RunConfig, workers: Workers) -> dict[Path, FaceproofError]:
    """Run the jobs, and return the errors of those that failed, by their result files. A failure ends no other job."""
    for job in jobs:  # The folders are made here, so that a worker that does not share them is noticed.
        job.folder(runs).mkdir(parents=True, exist_ok=True)
    outcomes = map_chunks(partial(_run_job, runs), ([job] for job in jobs), workers=workers)
    errors = list(progress(outcomes, "Runs", total=len(jobs), unit="run"))
    return {job.result_file(runs): error for job, error in zip(jobs, errors, strict=True) if error}


def read_result(file: Path) -> Result:
    try:
        stored = json.loads(file.read_bytes())
        check_format(file, stored["format"], RESULT_FORMAT, OutputError)
    except (ValueError, KeyError, TypeError) as error:
        raise OutputError(f"{file} is damaged. Delete it, and the run is tested again.") from error
    return stored


def _run_job(runs: RunConfig, chunk: list[Job]) -> list[FaceproofError | None]:
    from faceproof.training.machine import Machine

    (job,) = chunk
    folder, file = job.folder(runs), job.result_file(runs)
    _lease = lease(folder)  # held until this function returns
    with FileLock(folder.with_suffix(".lock")):  # Another study may be working on the same run.
        try:
            if not file.exists():
                versions = " and ".join(f"{package} {version(package)}" for package in ("faceproof", "torch"))
                machine = f"{Machine(runs.device, runs.precision, None)}, by {versions}"
                result = {"format": RESULT_FORMAT, "machine": machine} | job.train_and_test(runs, folder)
                write_bytes(file, json.dumps(result).encode(), private=False)
        except (TrainingError, InferenceError, DatasetError) as error:
            return [error]
    return [None]


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]

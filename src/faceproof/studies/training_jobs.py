"""A study's training runs: where each is kept, what they cost, and doing those that are not done."""

import hashlib
import json
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock

from faceproof.errors import DatasetError, FaceproofError, InferenceError, OutputError, TrainingError, check_format
from faceproof.parallel.progress import progress
from faceproof.parallel.workers import Workers, map_chunks
from faceproof.runtime.spec import read_settings, spec_beside
from faceproof.storage.cache import lease
from faceproof.storage.files import file_sha256, write_bytes
from faceproof.training.recipe import LABELS, Recipe
from faceproof.training.train import Run

if TYPE_CHECKING:
    from faceproof.training.machine import Machine
    from faceproof.training.task import Task

RESULT_FORMAT = 1
_SECONDS_AROUND_A_RUN = 15  # to start, to validate and to write checkpoints

Result = dict[str, Any]


@dataclass(frozen=True)
class RunConfig:
    folder: Path
    device: str
    precision: str

    def machine(self) -> str:
        from faceproof.training.machine import Machine

        versions = " and ".join(f"{package} {version(package)}" for package in ("faceproof", "torch"))
        return f"{Machine(self.device, self.precision, None)}, by {versions}"

    def run(self, recipe: Recipe, folder: Path) -> Run:
        return Run(recipe, folder, device=self.device, precision=self.precision, workers=None, checkpoint_seconds=60)


class Job(ABC):
    """One network, trained and tested. Its folder follows from its recipe and data, whichever study asks for it."""

    recipe: Recipe | None  # None: nothing is trained
    trained_on: str  # fingerprints
    tested_on: str
    faces_trained: int
    faces_tested = 0

    @abstractmethod
    def task(self, *, resuming: bool) -> "Task": ...

    @abstractmethod
    def work(self, workshop: RunConfig, folder: Path) -> Result:
        """Train, or go on, and test."""

    def trial_task(self) -> "Task":
        """One that takes as long for a face, and is quick to set up."""
        return self.task(resuming=False)

    def keep(self, workers: Workers) -> None:  # noqa: B027 (only some have work to do)
        """Prepare what several jobs share, before they start."""

    def folder(self, workshop: RunConfig) -> Path:
        # Without the defaults, so that a run outlives the release that adds a key.
        recipe = self.recipe and self.recipe.model_dump(mode="json", exclude=LABELS, exclude_defaults=True)
        return workshop.folder / _digest(recipe, self.trained_on)

    def result_file(self, workshop: RunConfig) -> Path:
        return self.folder(workshop) / f"test-{_digest(self.tested_on)}.json"

    def train(self, workshop: RunConfig, folder: Path, *, export: bool) -> tuple["Task", dict[str, float]]:
        assert self.recipe
        run = workshop.run(self.recipe, folder)
        task = self.task(resuming=run.resuming)
        trained = run.train(task, 60 * (self.recipe.minutes or math.inf), None, export=export)
        assert trained
        return task, trained.figures


def files_digest(recipe: Recipe) -> str:
    """Of the code and the weights that a recipe names, as they may change under the same name."""
    from faceproof.training.checkpoints import CHECKPOINT
    from faceproof.training.outputs import backbone_digest

    named = {key: getattr(recipe, key, None) for key in ("init", "model", "spec", "teacher")}
    paths = [Path(name) for name in named.values() if isinstance(name, str)]
    for model in (Path(name) for key in ("model", "teacher") if (name := named[key]) and Path(name).is_file()):
        is_spec = model.suffix.lower() == ".toml"
        paths.append(model.parent / read_settings(model).get("source", "") if is_spec else spec_beside(model))
    files = [file for path in paths if (file := path / CHECKPOINT if path.is_dir() else path).is_file()]
    return "".join(map(file_sha256, files)) + backbone_digest(recipe)


def unfinished(jobs: Sequence[Job], workshop: RunConfig) -> list[Job]:
    return list({file: job for job in jobs if not (file := job.result_file(workshop)).exists()}.values())


def estimate(jobs: Sequence[Job], machine: "Machine", threads: int) -> list[tuple[int, float]]:
    """Each job's steps and seconds. Jobs that differ only in their seed or their data are timed once."""
    from faceproof.training.pace import seconds_per_face

    paces, costs = dict[str, float](), list[tuple[int, float]]()
    for job in progress(jobs, "Timing", total=len(jobs), unit="run"):
        if (recipe := job.recipe) is None:
            costs.append((0, _SECONDS_AROUND_A_RUN))
            continue
        kind = recipe.model_dump_json(exclude={"seed", "optimiser"})
        if kind not in paces:
            paces[kind] = seconds_per_face(job.trial_task(), machine, threads)
        steps = recipe.stage_steps(job.faces_trained)
        faces = sum(count * stage.batch for count, stage in zip(steps, recipe.staged, strict=True))
        seconds = min(paces[kind] * faces, 60 * (recipe.minutes or math.inf))
        costs.append((sum(steps), seconds + paces[kind] * job.faces_tested / 3 + _SECONDS_AROUND_A_RUN))
    return costs


def finish(jobs: Sequence[Job], workshop: RunConfig, workers: Workers) -> dict[Path, FaceproofError]:
    """Returns the runs that failed, by their result files. They end no other."""
    for job in jobs:  # so that a worker that does not share the folder is noticed
        job.folder(workshop).mkdir(parents=True, exist_ok=True)
    outcomes = map_chunks(_Worker(workshop), ([job] for job in jobs), workers=workers)
    errors = list(progress(outcomes, "Runs", total=len(jobs), unit="run"))
    return {job.result_file(workshop): error for job, error in zip(jobs, errors, strict=True) if error}


def read_result(file: Path) -> Result:
    try:
        stored = json.loads(file.read_bytes())
        check_format(file, stored["format"], RESULT_FORMAT, OutputError)
    except (ValueError, KeyError, TypeError) as error:
        raise OutputError(f"{file} is damaged. Delete it, and the run is tested again.") from error
    return stored


@dataclass(frozen=True)
class _Worker:
    workshop: RunConfig

    def __call__(self, jobs: list[Job]) -> list[FaceproofError | None]:
        return [self._finish(job) for job in jobs]

    def _finish(self, job: Job) -> FaceproofError | None:
        folder, file = job.folder(self.workshop), job.result_file(self.workshop)
        _lease = lease(folder)  # held until this method returns
        with FileLock(folder.with_suffix(".lock")):  # another study may be at the same run
            try:
                if not file.exists():
                    facts = {"format": RESULT_FORMAT, "machine": self.workshop.machine()}
                    write_bytes(file, json.dumps(facts | job.work(self.workshop, folder)).encode(), private=False)
            except (TrainingError, InferenceError, DatasetError) as error:
                return error
        return None


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]

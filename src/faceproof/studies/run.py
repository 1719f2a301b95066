"""Run a study, from its file to its report."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from faceproof.datasets.pose_and_light import MULTI_PIE, is_multi_pie
from faceproof.errors import ConfigError, Failure, UsageError
from faceproof.parallel.workers import chosen_workers
from faceproof.report.folder import check_report_folder
from faceproof.storage.cache import cache_folder
from faceproof.storage.files import PathLike, check_writable
from faceproof.studies.ablation import AblationPlan
from faceproof.studies.bias import BiasPlan
from faceproof.studies.files import find_study, load_study, study_folder
from faceproof.studies.options import RunConfig, StudyOptions
from faceproof.studies.page import write_study
from faceproof.studies.settings import MAX_RUNS, Ablation, BiasStudy, Design
from faceproof.studies.training_jobs import read_result, run_jobs, schedule_jobs
from faceproof.training.sources import SYNTHETIC
from faceproof.training.train import Announce


@dataclass(frozen=True)
class Studied:
    """What `study` found. After a dry run, only `title`, `runs` and `estimated_seconds` say anything.

    Attributes:
        title: The study's title.
        runs: The number of distinct runs that the study needs.
        trained: The number of those that this call had to run. The others were kept from earlier calls.
        estimated_seconds: The time that was stated for them beforehand.
        report: The path of `report.html`, or None after a dry run.
        totals: The rows of `totals.csv`: one for each case and architecture, or case and test. Rates are fractions.
        rows: The rows of `results.csv`: one for each run and cell, or run and test.
        notes: What a reader of the figures must know, such as runs that failed or learnt little.
        failed: The photos that could not be read.
    """

    title: str
    runs: int
    trained: int
    estimated_seconds: float
    report: Path | None = None
    totals: list[dict[str, Any]] = field(default_factory=list)
    rows: list[dict[str, Any]] = field(default_factory=list, repr=False)
    notes: list[str] = field(default_factory=list)
    failed: list[Failure] = field(default_factory=list)


def study(
    name: PathLike,
    /,
    *,
    out: PathLike,
    preset: str = "cpu",
    data: PathLike | Mapping[str, PathLike] | None = None,
    only: str | Sequence[str] = (),
    runs: PathLike | None = None,
    dry_run: bool = False,
    device: str = "auto",
    precision: str = "auto",
    workers: int | None = None,
    cluster: Any = None,
    announce: Announce = None,
    settings: Mapping[str, Any] | None = None,
) -> Studied:
    """Run a bias study or an ablation, and write its report. This needs the `train` extra.

    Finished runs are kept and shared among studies, so repeating an interrupted call resumes it.

    Args:
        name: A name from `shipped_studies`, or the path of a TOML file.
        out: The folder for `report.html`, `results.csv`, `totals.csv` and the plots.
        preset: "cpu" for small networks, "converged" for a bias study's small networks trained until they stop
            improving, or "paper" for the published sizes, which need a GPU.
        data: The study's photos, a folder that holds its data sets by name, or a path for each data set's name.
            What is not given is looked for beside the study, and in the folder that FACEPROOF_DATA names.
        only: The names of the cases to run. By default all are run.
        runs: The folder that keeps the training runs. By default it is `studies` in the cache folder.
        dry_run: Whether to stop after checking the study and estimating its cost.
        device: The device to train on, as in `train`.
        precision: The precision to train in, as in `train`.
        workers: The number of runs at a time. By default there is one for each core, or one on a GPU.
        cluster: A Dask scheduler's address or a Dask client, whose workers do the runs. They must share `runs`.
        announce: A function that is given a sentence about the study's cost, before anything trains.
        settings: Keys that replace those of the study's file, such as `{"seeds": 3}`.

    Returns:
        The totals, the rows and the report's path. A run that failed is named in `notes`; if every run fails, the
        first one's error is raised.

    Raises:
        ConfigError: The study or one of its recipes is not valid, or its data is not found.
        UsageError: The preset, a case in `only`, a name in `data` or a key in `settings` is wrong.
        DatasetError: The data cannot be read, or has another layout than the study needs.
        OutputError: `out` or `runs` cannot be written to.

    Example:
        >>> studied = faceproof.study("exp-1", out="exp-1", settings={"seeds": 3})
        >>> studied.totals[0]["unseen"]
    """
    from faceproof.training.machine import Machine

    executor = chosen_workers(workers, cluster)
    # On a cluster, this machine only times the runs, and need not have the workers' GPUs.
    machine = Machine(device, precision, workers) if cluster is None else Machine("auto", "auto", None)
    run_options = RunConfig(Path(runs or cache_folder() / "studies").absolute(), device, precision)
    check_report_folder(out, "totals.csv")
    check_writable(run_options.folder / "run")
    options = StudyOptions(preset, _data_paths(data), run_options, executor)
    file, design, options = _load_for_data(find_study(name), settings or {}, options)
    if preset == "converged" and isinstance(design, Ablation):
        raise UsageError('The preset "converged" is for bias studies. Give an ablation more steps with --steps.')
    design = _select_cases(design, [only] if isinstance(only, str) else only)
    plan = BiasPlan(design, options) if isinstance(design, BiasStudy) else AblationPlan(design, options)

    distinct_jobs = {job.result_file(run_options): job for job in plan.jobs.values()}
    jobs = [job for result_file, job in distinct_jobs.items() if not result_file.exists()]
    total = len(distinct_jobs)
    schedule = schedule_jobs(jobs, machine, executor, workers)
    if announce:
        runs_phrase = "1 run" if total == 1 else f"{total} runs"
        kept = f"{total - len(jobs)} kept from earlier. " if len(jobs) < total else ""
        announce(f"{design.title} ({preset} preset): {runs_phrase} on {plan.summary}. {kept}{schedule.summary}")
    if dry_run:
        return Studied(design.title, total, 0, schedule.seconds)

    for job in jobs:
        job.prepare_data(executor)
    errors = run_jobs(schedule.jobs, run_options, schedule.at_once if cluster is None else executor)
    if len(errors) == total:
        raise next(iter(errors.values()))
    files = {key: job.result_file(run_options) for key, job in plan.jobs.items()}
    outcomes = {key: read_result(path) for key, path in files.items() if path not in errors}
    results = plan.results(outcomes)
    for (case, network, seed), path in files.items():
        if path in errors:
            results.notes.append(f'{network or "The run"} failed in "{case}" with seed {seed}. {errors[path]}')

    facts = {"Study": f"{file.name}, at the {preset} preset", "Data": plan.summary}
    if changes := {key: value for key, value in (settings or {}).items() if key != "seeds"}:
        facts["Changes"] = str(changes)
    facts["Seeds"] = ", ".join(map(str, design.seeds))
    facts["Trained on"] = "; ".join(sorted({outcome["machine"] for outcome in outcomes.values()}))
    notes = write_study(Path(out), design, results, facts)
    findings = (results.totals(), results.rows, notes, list(results.failures))
    return Studied(design.title, total, len(jobs), schedule.seconds, Path(out, "report.html"), *findings)


def _data_paths(data: PathLike | Mapping[str, PathLike] | None) -> dict[str, Path]:
    named = data if isinstance(data, Mapping) else {"": data}
    paths = {name: Path(path) for name, path in named.items() if path is not None}
    for path in paths.values():
        if not os.path.exists(path):  # noqa: PTH110 (never raises)
            raise ConfigError(f"{path} does not exist.")
    return paths


def _load_for_data(file: Path, changes: Mapping[str, Any], options: StudyOptions) -> tuple[Path, Design, StudyOptions]:
    """Load the study or, if the user lacks its photos, its stand-in. Refuse data that it would not use."""
    design = load_study(file, options.preset, changes)
    options = replace(options, study_folder=study_folder(file))
    if isinstance(design, BiasStudy) and design.stand_in and _lacks_photos(design, options):
        file = find_study(design.stand_in, options.study_folder)
        stand_in = load_study(file, options.preset, changes)
        if not isinstance(stand_in, BiasStudy) or stand_in.stand_in:
            raise ConfigError(f"The stand-in {design.stand_in} must be a bias study with no stand-in of its own.")
        if not options.find_data(str(stand_in.data.photos), is_main=True):
            raise ConfigError(
                f"{design.title} needs {design.data.layout or design.data.photos} or, for a reduced stand-in, "
                f"{stand_in.data.layout or stand_in.data.photos}. Name its folder with --data."
            )
        return _load_for_data(file, changes, options)
    if isinstance(design, Ablation):
        names = {case.data for case in design.cases.values()} | {test.data for test in design.tests.values()}
        names = (names | {design.data}) - {SYNTHETIC}
    else:
        names = {design.data.photos}
    sets = sorted(name for name in names if name is not None)
    if options.data and not sets:
        raise UsageError(f"At the {options.preset} preset, this study generates its people. Leave out --data.")
    if unknown := options.data.keys() - {"", *sets}:
        raise UsageError(f'The study names no data "{min(unknown)}", only {", ".join(sets)}.')
    return file, design, options


def _lacks_photos(design: BiasStudy, options: StudyOptions) -> bool:
    if design.data.photos is None or design.data.photos in options.data:
        return False
    found = options.find_data(design.data.photos, is_main=True)
    return found is None or (design.data.layout == MULTI_PIE and not is_multi_pie(found))


def _select_cases(design: Design, only: Sequence[str]) -> Design:
    """Keep the cases that `only` names, in any letter case, or all. Refuse a study with too many runs."""
    names = {name.casefold(): name for name in design.cases}
    for name in only:
        if name.strip().casefold() not in names:
            raise UsageError(f'The study has no case "{name}". Choose from: {"; ".join(design.cases)}.')
    wanted = {names[name.strip().casefold()] for name in only} or design.cases.keys()
    networks = len(design.architectures) if isinstance(design, BiasStudy) else 1
    if len(wanted) * len(design.seeds) * networks > MAX_RUNS:
        raise ConfigError(f"The study has more than {MAX_RUNS:,} runs, the limit for one. Use fewer cases or seeds.")
    return design.model_copy(update={"cases": {name: case for name, case in design.cases.items() if name in wanted}})

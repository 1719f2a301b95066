"""Run a study, from its file to its report."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path
from typing import Any

from faceproof.datasets.posed import MULTI_PIE, is_multi_pie
from faceproof.errors import ConfigError, Failure, UsageError
from faceproof.parallel.cluster import Cluster
from faceproof.parallel.workers import chosen_workers, usable_cores
from faceproof.report.folder import check_report_folder
from faceproof.report.wording import duration
from faceproof.storage.cache import cache_folder
from faceproof.storage.files import PathLike, check_writable
from faceproof.studies.ablation import AblationPlan
from faceproof.studies.bias import BiasPlan
from faceproof.studies.files import DataLocations, StudyFile, find_study, load_study
from faceproof.studies.page import write_study
from faceproof.studies.settings import MAX_RUNS, Ablation, BiasStudy
from faceproof.studies.training_jobs import RunConfig, estimate, finish, read_result, unfinished
from faceproof.training.sources import SYNTHETIC
from faceproof.training.train import Announce


@dataclass(frozen=True)
class Studied:
    """What `study` found. `totals` and `rows` are those of `totals.csv` and `results.csv`."""

    title: str
    runs: int
    trained: int  # now; the others were kept from earlier
    estimated_seconds: float
    report: Path | None = None  # None after a dry run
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
    """Run a shipped study or a TOML file, with `settings` laid over it. Finished runs are kept in the folder `runs`.

    `data` is where its photos lie, or a path for each name of a data set. `only` names the cases to run.
    `announce` is told the cost, and a `dry_run` stops there.
    """
    import_module("faceproof.nets")  # names the extra, if it is missing
    from faceproof.training.machine import Machine

    helpers, tell = chosen_workers(workers, cluster), announce or (lambda _: None)
    # On a cluster, this machine only times the runs, and need not have the workers' GPUs.
    machine = Machine(device, precision, workers) if cluster is None else Machine("auto", "auto", None)
    workshop = RunConfig(Path(runs or cache_folder() / "studies").absolute(), device, precision)
    check_report_folder(out, "totals.csv")
    check_writable(workshop.folder / "run")
    chosen, places = _with_data(load_study(find_study(name), preset, settings or {}), data, settings or {})
    design = _narrowed(chosen.study, [only] if isinstance(only, str) else only)
    if len(design.cases) * len(design.seeds) * len(getattr(design, "architectures", [0])) > MAX_RUNS:
        raise ConfigError(f"The study has more than {MAX_RUNS:,} runs, the limit for one.")
    plan = (
        BiasPlan(design, preset, places, helpers)
        if isinstance(design, BiasStudy)
        else AblationPlan(design, places, workshop)
    )
    jobs = unfinished(list(plan.jobs.values()), workshop)
    cores = helpers.workers() if isinstance(helpers, Cluster) else usable_cores()
    at_once = max(1, min(len(jobs), workers or (cores if cluster is not None or machine.device == "cpu" else 1)))
    costs = estimate(jobs, machine, 1 if cluster is not None else max(1, cores // at_once))
    seconds = max([sum(cost for _, cost in costs) / min(at_once, cores), *(cost for _, cost in costs)])
    where = str(machine) if cluster is None else f"the cluster, if each worker is like one core or GPU here ({machine})"
    total = len({job.result_file(workshop) for job in plan.jobs.values()})
    tell(
        f"{design.title} ({preset} preset): {total} run{'s' * (total != 1)} on {plan.summary}. "
        + (f"{total - len(jobs)} kept from earlier. " if len(jobs) < total else "")
        + (
            f"{sum(steps for steps, _ in costs):,} steps to train: about {duration(seconds)} on {where}, "
            f"{at_once} at a time."
            if jobs
            else "Nothing is left to train."
        )
    )
    done = Studied(design.title, total, len(jobs), seconds)
    if dry_run:
        return replace(done, trained=0)

    for job in jobs:
        job.keep(helpers)
    longest_first = [job for _, job in sorted(zip(costs, jobs, strict=True), key=lambda pair: -pair[0][1])]
    errors = finish(longest_first, workshop, at_once if cluster is None else helpers)
    files = {key: job.result_file(workshop) for key, job in plan.jobs.items()}
    if len(errors) == total:
        raise next(iter(errors.values()))
    outcomes = {key: read_result(file) for key, file in files.items() if file not in errors}
    results = plan.results(outcomes)
    for (case, network, seed), file in files.items():
        if file in errors:
            results.notes.append(f'{network or "The run"} failed in "{case}" with seed {seed}. {errors[file]}')
    facts = {"Study": f"{chosen.path.name}, at the {preset} preset", "Data": plan.summary}
    if changes := {key: value for key, value in (settings or {}).items() if key != "seeds"}:
        facts["Changes"] = str(changes)
    facts |= {
        "Seeds": ", ".join(map(str, design.seeds)),
        "Trained on": "; ".join(sorted({one["machine"] for one in outcomes.values()})),
    }
    notes = write_study(Path(out), results, design.title, design.description, design.note, facts)
    return replace(
        done,
        report=Path(out, "report.html"),
        totals=results.totals(),
        rows=results.rows,
        notes=notes,
        failed=list(results.failures),
    )


def _with_data(
    chosen: StudyFile, data: PathLike | Mapping[str, PathLike] | None, settings: Mapping[str, Any]
) -> tuple[StudyFile, DataLocations]:
    """The study itself or, where the user lacks its data, its stand-in."""
    named = {name: Path(path) for name, path in data.items()} if isinstance(data, Mapping) else {}
    given = named.pop("", None) if isinstance(data, Mapping) or data is None else Path(data)
    for path in filter(None, (given, *named.values())):
        if not os.path.exists(path):  # noqa: PTH110 (never raises)
            raise ConfigError(f"{path} does not exist.")
    design, places = chosen.study, DataLocations(named, given, chosen.folder)
    if isinstance(design, Ablation):
        sets = {design.data, *(one.data for one in design.cases.values()), *(one.data for one in design.tests.values())}
        sets -= {None, SYNTHETIC}
    elif (photos := design.data.photos) is None:
        sets = set()
    else:
        found, sets = places.find(photos, is_main=True), {photos}
        is_at_hand = photos in named or (found and (design.data.layout != MULTI_PIE or is_multi_pie(found)))
        if design.stand_in and not is_at_hand:
            other = load_study(find_study(design.stand_in, chosen.folder), chosen.preset, settings)
            if not isinstance(other.study, BiasStudy) or other.study.stand_in:
                raise ConfigError(f"The stand-in {design.stand_in} must be a bias study with no stand-in of its own.")
            if not places.find(str(other.study.data.photos), is_main=True):
                raise ConfigError(
                    f"{design.title} needs {design.data.layout or photos} or, for a reduced stand-in, "
                    f"{other.study.data.layout or other.study.data.photos}. Name its folder with --data."
                )
            return _with_data(other, data, settings)
    if not sets and (given or named):
        raise UsageError(f"At the {chosen.preset} preset, this study generates its people. Leave out --data.")
    for name in named.keys() - sets:
        raise UsageError(f'The study names no data "{name}", only {", ".join(sorted(filter(None, sets)))}.')
    return chosen, places


def _narrowed(design: BiasStudy | Ablation, only: Sequence[str]) -> BiasStudy | Ablation:
    names = {name.casefold(): name for name in design.cases}
    for name in only:
        if name.strip().casefold() not in names:
            raise UsageError(f'The study has no case "{name}". Choose from: {"; ".join(design.cases)}.')
    wanted = {names[name.strip().casefold()] for name in only} or design.cases.keys()
    return design.model_copy(update={"cases": {name: case for name, case in design.cases.items() if name in wanted}})

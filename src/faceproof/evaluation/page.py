"""Benchmark results as a report, a table and curves."""

from collections.abc import Sequence
from pathlib import Path

from faceproof.evaluation.results import Evaluation, titles, with_variants
from faceproof.report import plots
from faceproof.report.folder import check_report_folder
from faceproof.report.pages import write_page
from faceproof.storage.files import PathLike, write_csv


def save_evaluations(results: Evaluation | Sequence[Evaluation], out: PathLike) -> Path:
    """Write `results.csv`, the curves as `roc.csv` and `cmc.csv`, and `report.html`, whose path is returned."""
    folder, runs = Path(out), with_variants([results] if isinstance(results, Evaluation) else list(results))
    check_report_folder(out, "roc.csv", "cmc.csv")
    title = dict(zip(runs, titles(runs), strict=True))
    rows = [run.to_row() for run in runs]
    columns = list(dict.fromkeys(column for row in rows for column in row))
    write_csv(folder / "results.csv", columns, ([row.get(column) for column in columns] for row in rows), private=False)
    roc = (
        [run.data, run.variant, *point, run.model]
        for run in runs
        if run.curve
        for point in zip(run.curve.thresholds.tolist(), run.curve.fmr.tolist(), run.curve.fnmr.tolist(), strict=True)
    )
    write_csv(folder / "roc.csv", ["data", "variant", "threshold", "fmr", "fnmr", "model"], roc, private=False)
    searched = [(run, run.cmc.tolist()) for run in runs if run.cmc is not None]
    cmc = (
        [run.data, run.variant, rank, rate, run.model] for run, rates in searched for rank, rate in enumerate(rates, 1)
    )
    write_csv(folder / "cmc.csv", ["data", "variant", "rank", "tpir", "model"], cmc, private=False)

    figures = []
    if curves := {f"{number}. {title[run]}": run.curve for number, run in enumerate(runs, 1) if run.curve}:
        figures.append(("Verification (DET)", plots.det_plot(curves)))
    if searched:
        series = [plots.Series(title[run], range(len(rates)), rates, at) for at, (run, rates) in enumerate(searched)]
        ticks = [str(rank) if rank == 1 or rank % 5 == 0 else "" for rank in range(1, len(searched[0][1]) + 1)]
        figures.append(("Identification (CMC)", plots.rates_plot(series, ticks, "Rank", "Found by this rank")))
    for run in runs:
        if rates := run.rank1_by_distractors:
            series = [plots.Series("", range(len(rates)), list(rates.values()))]
            figures.append((title[run], plots.rates_plot(series, list(rates), "Distractors", "Found at rank 1")))
    write_page(
        folder / "report.html",
        Path(__file__).with_suffix(".html"),
        private=False,
        runs=runs,
        titles=title,
        figures=figures,
    )
    return folder / "report.html"

"""Write benchmark results as a page, a table and curves."""

from collections.abc import Sequence
from pathlib import Path

from faceproof.evaluation.results import Evaluation, models_side_by_side, titles, with_variants
from faceproof.report import plots
from faceproof.report.folder import check_report_folder
from faceproof.report.pages import write_page
from faceproof.storage.files import PathLike, write_csv


def save_evaluations(results: Evaluation | Sequence[Evaluation], out: PathLike) -> Path:
    """Write `report.html`, the figures as `results.csv`, and the curves as `roc.csv` and `cmc.csv`.

    Args:
        results: What `evaluate` or `evaluate_many` returned. Variants get rows of their own.
        out: The folder. An earlier report in it is replaced.

    Returns:
        The path of `report.html`.

    Raises:
        OutputError: The folder cannot be written, or a file of one of those names is not an earlier report's.
    """
    runs = with_variants([results] if isinstance(results, Evaluation) else list(results))
    check_report_folder(out, "roc.csv", "cmc.csv")
    _write_tables(runs, Path(out))
    title_of = dict(zip(runs, titles(runs), strict=True))
    page = Path(out, "report.html")
    template = Path(__file__).with_suffix(".html")
    table = models_side_by_side(runs) if len({run.model for run in runs}) > 1 else None
    write_page(page, template, private=False, runs=runs, titles=title_of, table=table, figures=_plots(runs, title_of))
    return page


def _write_tables(runs: list[Evaluation], folder: Path) -> None:
    rows = [run.to_row() for run in runs]
    columns = list(dict.fromkeys(column for row in rows for column in row))
    write_csv(folder / "results.csv", columns, ([row.get(column) for column in columns] for row in rows), private=False)
    roc, cmc = [], []
    for run in runs:
        if curve := run.curve:
            points = zip(curve.thresholds.tolist(), curve.fmr.tolist(), curve.fnmr.tolist(), strict=True)
            roc += [[run.data, run.variant, *point, run.model] for point in points]
        if run.cmc is not None:
            cmc += [[run.data, run.variant, rank, rate, run.model] for rank, rate in enumerate(run.cmc.tolist(), 1)]
    write_csv(folder / "roc.csv", ["data", "variant", "threshold", "fmr", "fnmr", "model"], roc, private=False)
    write_csv(folder / "cmc.csv", ["data", "variant", "rank", "tpir", "model"], cmc, private=False)


def _plots(runs: list[Evaluation], title_of: dict[Evaluation, str]) -> list[tuple[str, str]]:
    figures = []
    if curves := {f"{number}. {title_of[run]}": run.curve for number, run in enumerate(runs, 1) if run.curve}:
        figures.append(("Verification (DET)", plots.det_plot(curves)))
    if cmcs := [(title_of[run], run.cmc.tolist()) for run in runs if run.cmc is not None]:
        series = [plots.Series(title, range(len(rates)), rates, index) for index, (title, rates) in enumerate(cmcs)]
        ticks = [str(rank) if rank == 1 or rank % 5 == 0 else "" for rank in range(1, len(cmcs[0][1]) + 1)]
        figures.append(("Identification (CMC)", plots.rates_plot(series, ticks, "Rank", "Found by this rank")))
    for run in runs:
        if by_size := run.rank1_by_distractors:
            series = [plots.Series("", range(len(by_size)), list(by_size.values()))]
            figures.append((title_of[run], plots.rates_plot(series, list(by_size), "Distractors", "Found at rank 1")))
    return figures

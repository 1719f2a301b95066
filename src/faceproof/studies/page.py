"""Write a study's report folder: its page, its tables, and its plots as files."""

import re
from collections.abc import Mapping
from pathlib import Path

from faceproof.report.chart import svg_of
from faceproof.report.pages import photo_uri, write_page
from faceproof.report.plots import totals_plot
from faceproof.report.wording import percent
from faceproof.storage.files import write_bytes, write_csv
from faceproof.studies.plots import Plot, case_plots, network_name
from faceproof.studies.results import StudyResults, grouped
from faceproof.studies.settings import Study

_MIN_TRAINING_RATE = 0.9


def write_study(out: Path, study: Study, results: StudyResults, facts: Mapping[str, str]) -> list[str]:
    """Write the folder, and return the notes that a reader of its figures must know."""
    for name, rows in (("results.csv", results.rows), ("totals.csv", results.totals())):
        header = list(rows[0]) if rows else []
        write_csv(out / name, header, ([_rounded(row[column]) for column in header] for row in rows), private=False)
    notes = [note for note in (study.note, *results.notes) if note]
    notes += [
        f"{network_name(run['architecture'])} learnt only {percent(run['training_rate'])} of its training pictures in "
        f'"{run["case"]}" with seed {run["seed"]}, so its rates say little about the bias.'
        for run in results.runs
        if run["training_rate"] < _MIN_TRAINING_RATE
    ]
    overview = _overview_plots(results)
    plots = {case: list(case_plots(results, case)) for case in results.cases if results.axes}
    _write_plots(out / "plots", [("", overview), *plots.items()])
    examples = {name: [photo_uri(picture) for picture in case.examples] for name, case in results.cases.items()}
    content = {"study": study, "notes": notes, "results": results, "facts": facts, "network_name": network_name}
    pictures = {"overview": overview, "plots": plots, "examples": examples}
    template = Path(__file__).with_suffix(".html")
    write_page(out / "report.html", template, private=any(examples.values()), **content, **pictures)
    return notes


def _overview_plots(results: StudyResults) -> list[Plot]:
    """A bias study has one plot of its totals, and an ablation has one for each test."""
    totals, seed_totals = results.totals(), results.seed_totals()
    if results.axes:
        names = [f"{total['case']}: {network_name(total['architecture'])}" for total in totals]
        return [("Total rates", totals_plot(names, list(seed_totals.values()), [total["paper"] for total in totals]))]
    plots = []
    for test, rows in grouped(totals, "test").items():
        names = [row["case"] for row in rows]
        plots.append((test, totals_plot(names, [seed_totals[name, test] for name in names], [None] * len(names))))
    return plots


def _write_plots(folder: Path, plots_by_case: list[tuple[str, list[Plot]]]) -> None:
    """Name each file after its case and caption, with a number where that is not unique."""
    names: set[str] = set()
    for case, plots in plots_by_case:
        for caption, plot in plots:
            words = re.findall(r"\w+", re.sub(r"(?<!\w)-(?=\d)", "minus ", f"{case} {caption}").lower())
            name = "-".join(words)[:50]
            if name in names or not name:
                name = f"{name}-{len(names)}"
            names.add(name)
            write_bytes(folder / f"{name}.svg", svg_of(plot), private=False)


def _rounded(cell: object) -> object:
    return round(cell, 6) if isinstance(cell, float) else cell

"""A study's folder: its page, its tables, and its plots as files."""

import re
from collections.abc import Mapping
from pathlib import Path

from faceproof.report.pages import photo_uri, write_page
from faceproof.report.plots import svg_of, totals_plot
from faceproof.report.wording import percent
from faceproof.storage.files import write_bytes, write_csv
from faceproof.studies.plots import case_plots, network_name
from faceproof.studies.results import StudyResults, grouped

_LEARNT = 0.9


def write_study(
    out: Path, results: StudyResults, title: str, description: str, note: str, facts: Mapping[str, str]
) -> list[str]:
    """Returns what a reader of the figures must know."""
    totals, seeds = results.totals(), results.seeds()
    for name, rows in (("results.csv", results.rows), ("totals.csv", totals)):
        header = list(rows[0]) if rows else []
        write_csv(out / name, header, ([_rounded(row[column]) for column in header] for row in rows), private=False)
    notes = [note] * bool(note) + results.notes
    notes += [
        f"{network_name(run['architecture'])} learnt only {percent(run['training_rate'])} of its training pictures in "
        f'"{run["case"]}" with seed {run["seed"]}, so its rates say little about the bias.'
        for run in results.runs
        if run["training_rate"] < _LEARNT
    ]
    if results.axes:
        names = [f"{total['case']}: {network_name(total['architecture'])}" for total in totals]
        overview = [("Total rates", totals_plot(names, list(seeds.values()), [total["paper"] for total in totals]))]
    else:
        overview = []
        for test, own in grouped(totals, "test").items():
            names = [total["case"] for total in own]
            overview.append((test, totals_plot(names, [seeds[name, test] for name in names], [None] * len(own))))
    plots = {case: list(case_plots(results, case)) for case in results.cases if results.axes}
    files: dict[str, str] = {}
    for case, figures in (("", overview), *plots.items()):
        for caption, plot in figures:
            words = re.findall(r"\w+", re.sub(r"(?<!\w)-(?=\d)", "minus ", f"{case} {caption}").lower())
            name = "-".join(words)[:50]
            files[f"{name}-{len(files)}" if name in files or not name else name] = plot
    for name, plot in files.items():
        write_bytes(out / "plots" / f"{name}.svg", svg_of(plot), private=False)
    write_page(
        out / "report.html",
        Path(__file__).with_suffix(".html"),
        private=any(len(case.examples) for case in results.cases.values()),
        title=title,
        description=description,
        notes=notes,
        results=results,
        totals=totals,
        overview=overview,
        plots=plots,
        examples={name: [photo_uri(picture) for picture in case.examples] for name, case in results.cases.items()},
        network_name=network_name,
        facts=facts,
    )
    return notes


def _rounded(cell: object) -> object:
    return round(cell, 6) if isinstance(cell, float) else cell

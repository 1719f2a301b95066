"""The audit's report.

To add a section, write its template as `sections/NAME.html`, and include it at its place in `page.html`. A template
sees `results` (an `AuditResults`) and `page`. Whatever it must compute or plot is a method of `Page`.
"""

import hashlib
import os
import shlex
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from faceproof.auditing import findings
from faceproof.auditing.plots import face_map, level_card
from faceproof.auditing.render_conditions import MAP_LIGHTS, MAP_YAWS, YAW_BY_LIGHT
from faceproof.auditing.results import CLEAN_KEY, MAP_CONDITION, AuditResults, Key, ModelAudit, NotablePair, Row, key_of
from faceproof.auditing.video_suite import BLURRED, SHARP, SIZES, STRANGERS
from faceproof.auditing.wording import label
from faceproof.degrade.occlusions import GRID
from faceproof.errors import MediaError
from faceproof.evaluation.views import CLEAN
from faceproof.media.opening import content_digest
from faceproof.recognition.backend import command_line_flags
from faceproof.report import plots
from faceproof.report.pages import photo_uri, write_page
from faceproof.report.wording import title

_THUMBNAIL = 112
_EXAMPLE_CANDIDATES = 8
_DET_CURVES, _HISTOGRAMS = 5, 3


@dataclass(frozen=True)
class Page:
    """What the templates of the sections ask for, in the order of the page. Plots and photos are data URIs."""

    results: AuditResults
    unmet: list[str]
    verdict: tuple[list[str], bool] | None  # These are the arguments of `Audit.with_verdict`.
    shows_faces: bool

    def write(self, path: Path) -> None:
        template = Path(__file__).with_suffix(".html")
        write_page(path, template, private=self.shows_faces, page=self, results=self.results, findings=findings)

    def pooling_tables(self, model: ModelAudit) -> dict[str, dict[str, dict[str, float]]]:
        """Return the video suite's table 6.3 for each share of blurred frames: accuracies by pooling and column."""
        accuracy = {key_of(row): row["accuracy"] for row in model.overall_rows}
        pools = [pool for condition, pool, _ in accuracy if condition == SHARP]

        def table_row(blurred: str, pool: str) -> dict[str, float]:
            by_size = {f"{size} px": accuracy[blurred, pool, size] for size in SIZES}
            return {"Sharp": accuracy[SHARP, pool, 0], **by_size, "2 strangers": accuracy[STRANGERS, pool, 2]}

        return {title(blurred): {pool: table_row(blurred, pool) for pool in pools} for blurred in BLURRED}

    def labelled(self, rows: list[Row]) -> list[tuple[str, Row]]:
        """Give each row the name of its group or its condition, as the macro `parts.rates` takes them."""
        return [(row["group"] or label(key_of(row)), row) for row in rows]

    def level_cards(self) -> list[dict[str, Any]]:
        """Return a plot and example faces for each kind of condition, worst first."""
        results = self.results
        kinds = [row["condition"] for row in findings.worst_of_each_kind(results, results.models[0])]
        examples = self._example_faces() if self.shows_faces else {}
        return [level_card(results, kind, examples) for kind in (BLURRED if results.suite == "video" else kinds)]

    def _example_faces(self) -> dict[Key, str]:
        """Show one face under every condition."""
        results = self.results
        for row in results.example_rows[:_EXAMPLE_CANDIDATES]:
            pictures = results.models[0].embedder.pictures(results.samples, row, [*results.views.values()], _THUMBNAIL)
            if pictures:
                return dict(zip(results.views, map(photo_uri, pictures), strict=True))
        return {}

    def yaw_by_light(self, model: ModelAudit) -> dict[str, Any] | None:
        cells = [row for row in model.rows if row["condition"] == YAW_BY_LIGHT]
        if not cells:
            return None
        rates = np.reshape([row["fnmr"] for row in cells], (len(MAP_LIGHTS), len(MAP_YAWS)))
        labels = ("Yaw, in degrees", "Light direction, in degrees", "Genuine pairs rejected")
        return {"plot": plots.heat_map(rates, MAP_YAWS, MAP_LIGHTS, *labels), "pairs": cells[0]["fnmr_total"]}

    def face_map(self, model: ModelAudit) -> str | None:
        # The map's cells come last. Any earlier squares are conditions that the user asked for.
        drops = [row["similarity_drop"] for row in model.rows if row["condition"] == MAP_CONDITION][-(GRID**2) :]
        if len(drops) < GRID**2 or all(drop is None for drop in drops):
            return None
        return face_map(np.array(drops, float).reshape(GRID, GRID))

    def score_plots(self, model: ModelAudit) -> tuple[str, dict[str, str]]:
        """Return the DET plot, and histograms by their titles, for the clean photos and the worst conditions."""
        keys = [CLEAN_KEY, *map(key_of, findings.worst_of_each_kind(self.results, model))]
        det = plots.det_plot({label(key): model.distributions[key].curve for key in keys[:_DET_CURVES]})
        shown = {label(key): model.distributions[key] for key in keys[:_HISTOGRAMS]}
        low = min(model.threshold, *(scores.edges[0] for scores in shown.values()))
        high = max(1, *(scores.edges[-1] for scores in shown.values())) if model.adjustment else 1
        span = (low - 0.02 * (high - low), high + 0.02 * (high - low))
        return det, {
            name: plots.scores_plot(scores.edges, scores.genuine, scores.impostor, model.threshold, span)
            for name, scores in shown.items()
        }

    def pairs(self, model: ModelAudit, pairs: list[NotablePair]) -> list[dict[str, Any]]:
        """Return pairs with their names and photos, as the macro `parts.pairs` takes them."""
        samples = self.results.samples

        def side(row: int) -> dict[str, str]:
            pictures = model.embedder.pictures(samples, row, [CLEAN], _THUMBNAIL) if self.shows_faces else None
            person = samples.identities[row] if samples.identities else ""
            file = samples.key(row)
            name = file if person.casefold() in file.casefold() else f"{file} ({person})"
            return {"name": name, "photo": photo_uri(pictures[0]) if pictures else ""}

        return [vars(pair) | {"sides": [side(pair.first), side(pair.second)]} for pair in pairs]

    def provenance(self) -> dict[str, str]:
        """Return the command, weights, data and versions that repeat the audit, by their headings."""
        results, samples = self.results, self.results.samples
        data = [results.data_path] if results.data_path else []
        flags = command_line_flags([model.backend for model in results.models]) + results.options.flags()
        facts = {"Command": shlex.join(["faceproof", "audit", *data, "--out", "DIR", *flags])}
        for model in results.models:
            backend, spec = model.backend, model.backend.model.spec
            weights = f"SHA-256 {spec.sha256}" if spec.sha256 else spec.source
            if backend.inpainter:
                weights += f"; after {backend.inpainter.description}"
            device = backend.model.device
            facts[model.name] = f"{weights}; {spec.preprocessing}; detector {backend.detector_name}; run by {device}"
        digest = hashlib.sha256()
        for row, source in enumerate(samples.contents or samples.paths):
            try:
                digest.update(content_digest(source))
            except MediaError:
                digest.update(os.fsencode(samples.key(row)))
        facts["Photos used"] = f"{len(samples):,}; SHA-256 of their contents {digest.hexdigest()[:32]}"
        facts["Versions"] = ", ".join(f"{name} {version(name)}" for name in ("faceproof", "numpy", "pillow"))
        return facts

"""The audit's report.

To add a section, write its template as `sections/NAME.html`, and include it at its place in `page.html`. A template
sees `results` (an `AuditResults`), `decision` and `page`. Whatever it must plot is a method of `Page`.
"""

import shlex
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from faceproof.auditing import findings
from faceproof.auditing.columns import Row, key_of
from faceproof.auditing.decision import Decision
from faceproof.auditing.keys import CLEAN_KEY, Key, is_combination
from faceproof.auditing.plots import face_map, level_card
from faceproof.auditing.render_conditions import MAP_CONDITION, MAP_LIGHTS, MAP_YAWS, YAW_BY_LIGHT
from faceproof.auditing.results import AuditResults, ModelAudit, NotablePair
from faceproof.auditing.video_suite import BLURRED, SHARP, SIZES, STRANGERS
from faceproof.auditing.wording import everyday_phrase, label
from faceproof.degrade.occlusions import GRID
from faceproof.evaluation.views import CLEAN, View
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

    decision: Decision
    shows_faces: bool

    @property
    def results(self) -> AuditResults:
        return self.decision.results

    def write(self, path: Path) -> None:
        values = {"page": self, "decision": self.decision, "results": self.results, "findings": findings}
        write_page(path, Path(__file__).with_suffix(".html"), private=self.shows_faces, colours=plots.COLOURS, **values)

    def limit_faces(self, model: ModelAudit) -> list[dict[str, Any]]:
        """Return an example face at each limit of the model's operating range, with a caption."""
        limits = self.decision.limits[model.name] if self.shows_faces else []
        views = {limit.shown: self.results.views[key_of(limit.rows[0])] for limit in limits}
        photos = self._example_faces({key: _at_level(view, key) for key, view in views.items()})
        return [
            {"photo": photos[limit.shown], "caption": everyday_phrase(limit.shown), "holds": bool(limit.holds_to)}
            for limit in limits
            if photos
        ]

    def rows_in_order(self, model: ModelAudit) -> list[Row]:
        """Return the unaltered row, and then those of the first table, which are the same for each model."""
        rows = {key_of(row): row for row in model.overall_rows}
        return [rows[key] for key in (CLEAN_KEY, *self.decision.telling_conditions)]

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
        """Return a plot and example faces for each kind of condition, in the order of the tables."""
        results = self.results
        kinds = [key[0] for key in self.decision.telling_conditions if not is_combination(key)]
        examples = self._example_faces(results.views) if self.shows_faces else {}
        return [level_card(results, kind, examples) for kind in (BLURRED if results.suite == "video" else kinds)]

    def _example_faces(self, views: dict[Key, View]) -> dict[Key, str]:
        """Show one face in each of these views."""
        results = self.results
        for row in results.example_rows[: _EXAMPLE_CANDIDATES if views else 0]:
            if pictures := results.models[0].embedder.pictures(results.samples, row, [*views.values()], _THUMBNAIL):
                return dict(zip(views, map(photo_uri, pictures), strict=True))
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

    def det_plots(self) -> dict[str, str]:
        """Return DET plots by their titles: one of the first conditions or, for several models, one for each."""
        models, keys = self.results.models, [CLEAN_KEY, *self.decision.telling_conditions]
        if len(models) == 1:
            curves = {label(key): models[0].distributions[key].curve for key in keys[:_DET_CURVES]}
            return {"Trade-off (DET)": plots.det_plot(curves)}
        return {
            f"Trade-off (DET): {label(key)}": plots.det_plot({one.name: one.distributions[key].curve for one in models})
            for key in keys[:_HISTOGRAMS]
        }

    def histograms(self, model: ModelAudit) -> dict[str, str]:
        """Return plots of the scores by their titles, for the unaltered photos and the first conditions."""
        keys, colour = [CLEAN_KEY, *self.decision.telling_conditions], self.results.models.index(model)
        shown = {label(key): model.distributions[key] for key in keys[:_HISTOGRAMS]}
        low = min(model.threshold, *(scores.edges[0] for scores in shown.values()))
        high = max(1, *(scores.edges[-1] for scores in shown.values())) if model.adjustment else 1
        span = (low - 0.02 * (high - low), high + 0.02 * (high - low))
        return {
            name: plots.scores_plot(scores.edges, scores.genuine, scores.impostor, model.threshold, span, colour)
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
        results = self.results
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
        setup = results.setup
        facts["Photos used"] = f"{setup.photos:,}; SHA-256 of their names and contents {setup.photos_sha256[:32]}"
        facts["Versions"] = ", ".join(f"{name} {version(name)}" for name in ("faceproof", "numpy", "pillow"))
        return facts


def _at_level(view: View, key: Key) -> View:
    """Return the view at the key's level, which may lie between those that were audited."""
    condition: Any = view.degradation
    return view if is_combination(key) else replace(view, degradation=replace(condition, level=key[2]))

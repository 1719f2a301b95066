"""An audit's decision for other programs: as JSON, as Markdown for a pull request, and as JUnit XML for a CI system."""

import re
from dataclasses import asdict
from typing import Any
from xml.etree import ElementTree

from faceproof.auditing.columns import Row, key_of
from faceproof.auditing.comparison import Comparison
from faceproof.auditing.decision import Decision
from faceproof.auditing.groups import worst_group
from faceproof.auditing.keys import CLEAN_KEY, MEAN_KEY, key_text
from faceproof.auditing.operating_range import Limit
from faceproof.auditing.results import ModelAudit
from faceproof.auditing.side_by_side import Cell
from faceproof.auditing.tallies import Measure

_FORMAT = 1
_MARKDOWN_SIGNS = re.compile(r"[\\`*_\[\]<>|~&$#@!]")
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_MARKDOWN_FAILURES = 20


def summary_of(decision: Decision) -> dict[str, Any]:
    """Return the content of `summary.json`, which docs/formats.md describes."""
    results, gate = decision.results, decision.gate
    names = [model.name for model in results.models]
    between_models = [results.by_condition[a, b] for index, a in enumerate(names) for b in names[index + 1 :]]
    return {
        "faceproof": "audit summary",
        "format": _FORMAT,
        "data": results.data_name,
        "people": results.models[0].ledger[Measure("fnmr", CLEAN_KEY)].people,
        **{name: getattr(results.options, name) for name in ("fmr", "max_fnmr", "tolerance")},
        "passed": not gate.unmet(),
        "unmet": gate.unmet(),
        "warnings": gate.warnings,
        "recommendation": asdict(decision.recommendation),
        "models": [_model_facts(decision, model) for model in results.models],
        "comparisons": [row for comparison in between_models for row in _differences(comparison)],
        "baseline": [row for comparison in gate.against_baseline for row in _differences(comparison)],
        "next_steps": [asdict(step) for step in decision.next_steps],
    }


def _model_facts(decision: Decision, model: ModelAudit) -> dict[str, Any]:
    mean, max_fnmr = Measure("fnmr", MEAN_KEY), decision.results.options.max_fnmr
    worst = {split: worst_group(model, rows, max_fnmr) for split, rows in model.clean_rows_by_split.items()}
    return {
        "name": model.name,
        "licence": model.contender.licence,
        "seconds_per_photo": model.seconds_per_photo,
        "graph_bytes": model.graph_bytes,
        "threshold": model.threshold,
        "deployed": model.rule == "deployed",
        **_rate(model.rows[0], "fnmr"),
        **_rate(model.rows[0], "fmr"),
        "mean_fnmr": model.ledger[mean].rate if mean in model.ledger.counts else None,
        "operating_range": list(map(_limit_facts, decision.limits[model.name])) if decision.has_range(model) else [],
        "worst_groups": {split: row and {"group": row["group"], **_rate(row, "fnmr")} for split, row in worst.items()},
    }


def _rate(row: Row, name: str) -> dict[str, float | None]:
    return {column: row.get(column) for column in (name, f"{name}_low", f"{name}_high")}


def _limit_facts(limit: Limit) -> dict[str, Any]:
    holds_to = limit.holds_to and key_text(limit.holds_to)
    return {"kind": limit.kind, "holds_to": holds_to, "fails_at": limit.harmful and key_text(key_of(limit.harmful))}


def _differences(comparison: Comparison) -> list[dict[str, Any]]:
    return [
        {"first": comparison.first.name, "second": comparison.second.name, "figure": measure.figure}
        | {"condition": key_text(measure.key), "split": measure.split, "group": measure.group}
        | {"first_rate": one.before, "second_rate": one.after, "low": one.low, "high": one.high}
        for measure, one in comparison.differences.items()
    ]


def markdown_of(decision: Decision) -> str:
    """Return `summary.md`. It names no file and no person, as it is meant to be posted."""
    results, gate, recommendation = decision.results, decision.gate, decision.recommendation
    table, unmet = decision.table(decision.telling_conditions), gate.unmet()
    more = [f"And {len(unmet) - _MARKDOWN_FAILURES} more."] if len(unmet) > _MARKDOWN_FAILURES else []
    prefix = "{}: " if len(results.models) > 1 else ""
    groups = [prefix.format(model.name) + line for model in results.models for line in decision.groups(model)]
    lines = [
        "<!-- faceproof audit summary -->",
        f"## {_escaped(recommendation.headline)}",
        *_bullets("", [reason for reason in recommendation.reasons if reason not in unmet] + gate.warnings),
        *_bullets("Checks that fail", unmet[:_MARKDOWN_FAILURES] + more),
        "",
        _table_row(table.heading, [Cell(name) for name in table.models]),
        "|---|" + "--:|" * len(table.models),
        *(_table_row(heading, cells) for heading, cells in table.rows),
        _table_row("", [Cell("") for _ in table.models]),
        *(_table_row(heading, cells) for heading, cells in table.other_rows),
        "",
        _escaped(" ".join(filter(None, [table.legend, results.summary, results.caveat]))),
        *_bullets("Operating range", list(filter(None, map(decision.operating_range, results.models)))),
        *_bullets("Groups", groups),
    ]
    return "\n".join(lines) + "\n"


def _bullets(heading: str, sentences: list[str]) -> list[str]:
    if not sentences:
        return []
    return [*(["", f"### {heading}"] if heading else []), "", *(f"- {_escaped(line)}" for line in sentences)]


def _table_row(heading: str, cells: list[Cell]) -> str:
    return f"| {' | '.join([_escaped(heading), *(_escaped(cell.marked_text) for cell in cells)])} |"


def _escaped(text: str) -> str:
    return _MARKDOWN_SIGNS.sub(r"\\\g<0>", " ".join(text.split()))


def junit_of(decision: Decision) -> str:
    """Return a JUnit file with a test case for each check of each model."""
    checks = decision.gate.checks
    counts = {"tests": str(len(checks)), "failures": str(sum(bool(check.failures) for check in checks)), "errors": "0"}
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(root, "testsuite", {"name": "faceproof audit", **counts})
    for check in checks:
        case = ElementTree.SubElement(suite, "testcase", classname=check.model, name=check.name)
        if check.failures:
            ElementTree.SubElement(case, "failure", message=check.failures[0]).text = "\n".join(check.failures)
    ElementTree.indent(root)
    return _NOT_IN_XML.sub("?", '<?xml version="1.0" encoding="utf-8"?>\n' + ElementTree.tostring(root, "unicode"))

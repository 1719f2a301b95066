"""Render the pages that are made from the code and from benchmarks/results, so that they cannot go stale."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

import faceproof as fp
from faceproof.degrade.conditions import KINDS
from tools.manual import figures, reference

DOCS = Path(__file__).parents[2] / "docs"
TEMPLATES = Path(__file__).with_name("templates")


def generated_pages() -> dict[Path, str]:
    """Return the text of each page by its path, which mirrors that of its template."""
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES), undefined=StrictUndefined, lstrip_blocks=True, trim_blocks=True
    )
    environment.filters |= {"percent": figures.percent, "figure": figures.figure, "markdown": reference.markdown}
    environment.globals |= {
        "results": figures.results(),
        "rows": figures.rows,
        "reference": reference,
        "conditions": KINDS,
        "recipes": fp.recipes(),
    }
    pages = {}
    for name in environment.list_templates():
        notice = f"<!-- Do not edit this page. `make docs` writes it from tools/manual/templates/{name}. -->"
        pages[DOCS / name.removesuffix(".jinja")] = f"{notice}\n\n{environment.get_template(name).render().strip()}\n"
    return pages

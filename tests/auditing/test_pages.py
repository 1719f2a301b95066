"""The reports as a browser shows them."""

import csv
import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

import faceproof as fp
from tests.support.models import features
from tests.support.people import write_people

HOSTILE = '=<img src=x onerror="document.title=1">$a_$ 李' + "long" * 20


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    write_people(folder / "people", 12, spread=90)
    with (folder / "<b>set.csv").open("w", newline="", encoding="utf-8") as file:
        rows = [
            [f"people/{p}/{n}.png", f"<script>{p}</script>", HOSTILE if p % 2 else "plain"]
            for p in range(12)
            for n in range(3)
        ]
        csv.writer(file).writerows([["path", "identity", "<i>site"], *rows])
    models = [fp.Recognizer(features, spec={"name": name}, aligned=True) for name in (HOSTILE, "other")]
    audit = fp.audit(
        models, folder / "<b>set.csv", conditions=["mask", "word", "rectangle/nose/1", "patch/nose/0"], require="fnmr<0"
    )
    return {
        "audit": audit.save(folder / "audit"),
        "faceless": audit.save(folder / "faceless", faces=False),
        "suite": fp.audit(models[0], folder / "people", suite="partial", stride=6).save(folder / "suite"),
        "evaluation": fp.save_evaluations(fp.evaluate(models[0], folder / "<b>set.csv"), folder / "evaluation"),
    }


@pytest.fixture(scope="module")
def browser():
    path = os.environ.get("FACEPROOF_CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    if not path:
        pytest.skip("needs Chromium on PATH, or in FACEPROOF_CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.mark.slow
@pytest.mark.parametrize("width", [1280, 375])
@pytest.mark.parametrize("name", ["audit", "faceless", "suite", "evaluation"])
def test_a_report_is_self_contained_fits_the_screen_and_shows_names_as_text(name, width, reports, browser):
    page, requests, errors = browser.new_page(viewport={"width": width, "height": 800}), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: errors.append(message.text))
    page.goto(reports[name].as_uri())
    page.evaluate("document.querySelectorAll('details').forEach(one => one.open = true)")
    assert ([url for url in requests if not url.startswith("data:")], errors) == ([reports[name].as_uri()], [])
    assert HOSTILE in page.inner_text("h1")
    assert page.locator("script, i, img[src=x]").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate("document.images.length > 1 && [...document.images].every(one => one.naturalWidth && one.alt)")
    assert (page.locator("img[src^='data:image/jpeg']").count() > 0) == (name in ("audit", "suite"))
    page.close()


def test_findings_come_first_and_the_worst_leads(reports):
    before, _, after = reports["audit"].read_text(encoding="utf-8").partition("<h2>Findings</h2>")
    assert "<h2>" not in before
    assert "Requirements not met" in before
    shares = [
        float(part.rpartition(", ")[2].partition("%")[0])
        for part in after.partition("</ol>")[0].split(" of genuine pairs are")[:-1]
    ]
    assert len(shares) >= 2
    assert shares == sorted(shares, reverse=True)


@pytest.mark.parametrize("name", ["audit", "evaluation"])
def test_names_stay_text_in_the_csv(name, reports):
    with Path(reports[name].with_name("results.csv")).open(newline="", encoding="utf-8") as file:
        cells = {cell for row in csv.reader(file) for cell in row}
    assert "'" + HOSTILE in cells
    assert HOSTILE not in cells

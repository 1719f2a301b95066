"""The reports as a browser shows them."""

import csv
from pathlib import Path

import pytest

import faceproof as fp
from tests.support.models import features, write_onnx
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
        "evaluations": fp.save_evaluations(fp.evaluate_many(models, [folder / "<b>set.csv"]), folder / "evaluations"),
    }


@pytest.mark.slow
@pytest.mark.parametrize("width", [1280, 375])
@pytest.mark.parametrize("name", ["audit", "faceless", "suite", "evaluation", "evaluations"])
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


def test_the_decision_comes_first(reports):
    before = reports["audit"].read_text(encoding="utf-8").partition("<h2>")[0]
    assert '<div class="box bad"><b>Do not release any of these models.</b>' in before


@pytest.mark.slow
def test_the_first_screen_of_three_models_under_every_kind_prints_to_one_page(model, browser):
    others = [
        fp.Recognizer(write_onnx(Path(f"model-{seed}.onnx"), seed=seed), spec={}, aligned=True) for seed in (1, 2)
    ]
    report = fp.audit([model, *others], "people.csv", quick=True, fmr=0.2, max_fnmr=0.2, by="sex", probes=30).save(
        "out"
    )
    page = browser.new_page(viewport={"width": 703, "height": 1032})  # This is an A4 sheet within its margins.
    page.emulate_media(media="print")
    page.goto(report.absolute().as_uri())
    screen = page.locator(".first-screen")
    assert screen.locator(".limits img:visible").count() == 14
    assert screen.bounding_box()["y"] + screen.bounding_box()["height"] <= 1032
    assert page.evaluate("document.documentElement.scrollWidth") <= 703
    assert "clean" not in page.inner_text("body").lower()
    page.close()


@pytest.mark.parametrize("name", ["audit", "evaluation"])
def test_names_stay_text_in_the_csv(name, reports):
    with Path(reports[name].with_name("results.csv")).open(newline="", encoding="utf-8") as file:
        cells = {cell for row in csv.reader(file) for cell in row}
    assert "'" + HOSTILE in cells
    assert HOSTILE not in cells

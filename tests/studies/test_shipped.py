import itertools
from pathlib import Path

import numpy as np
import pytest

import faceproof as fp
from faceproof.media.images import write_image
from faceproof.studies import ablation
from faceproof.studies.files import find_study, load_study
from faceproof.training.classification.recipe import ClassificationRecipe
from faceproof.training.recipe_files import load_recipe

pytestmark = pytest.mark.usefixtures("here")

TINY = {"steps": 2, "batch": 4, "validation": {"times": 1}}
TABLES = [name for name in fp.shipped_studies() if name.startswith("table")]


def study(name, settings, **options):
    return fp.study(name, out="out", runs="runs", workers=1, settings=settings, **options)


def test_all_are_listed_and_can_be_printed(cli):
    names = [one["name"] for one in cli("study", "--list", "--json").json["studies"]]
    assert {*(f"exp-{n}" for n in range(1, 10)), "table-3-5", "table-3-6", "table-4-2", "table-5-2"} < set(names)
    assert "train.yaw = [-45, 45]" in cli("study", "exp-3", "--list").out
    assert 'Did you mean "exp-1"' in cli("study", "exp1", "--out", "o", status=1).err


def test_the_paper_preset_has_the_papers_optimiser():
    for name in ("alexnet", "vgg16"):
        recipe = load_recipe(name, {})
        assert isinstance(recipe, ClassificationRecipe)
        assert (recipe.size, recipe.epochs, recipe.optimiser.kind) == (227, 30, "sgd")
        rates = [recipe.optimiser.rate * recipe.schedule.at(epoch, 30) for epoch in (0, 9, 10, 19, 20, 29)]
        assert rates == pytest.approx([1e-3, 1e-3, 1e-4, 1e-4, 1e-5, 1e-5])


@pytest.mark.parametrize(("number", "runs"), [(1, 6), (2, 3), (3, 4), (4, 4), (5, 1), (7, 3)])
def test_an_experiment_plans_its_runs(number, runs):
    settings = {"training": TINY, "data": {"generator": {"identities": 2}}}
    assert study(f"exp-{number}", settings, dry_run=True).runs == runs


def test_an_experiment_runs_with_all_three_networks_and_plots_the_halves_apart():
    data = {"generator": {"identities": 2, "grid": {"yaw": {"step": 45}}}, "backgrounds": 2, "test_backgrounds": 1}
    done = study("exp-6", {"training": TINY, "data": data}, only="each half its side")
    assert [total["architecture"] for total in done.totals] == ["alexnet", "vgg16", "resnet18"]
    assert len(done.rows) == 3 * 5 * 2
    plots = sorted(path.stem for path in Path("out/plots").iterdir())
    assert plots == ["each-half-its-side-by-yaw-group-left", "each-half-its-side-by-yaw-group-right", "total-rates"]


def test_multi_pie_is_read_where_the_user_has_it():
    rng = np.random.default_rng(0)
    for person, session, camera, flash in itertools.product((1, 2), (1, 2), ("080", "051", "190", "081"), range(20)):
        name = f"pie/session0{session}/multiview/00{person}/00{person}_0{session}_01_{camera}_{flash:02}.png"
        write_image(name, rng.integers(0, 255, (12, 16, 3), np.uint8))
    sparse, lit = (study(f"exp-{n}", {"training": TINY, "architectures": "alexnet"}, data="pie") for n in (8, 9))
    assert [(row["yaw"], row["images"], row["training_images"]) for row in sparse.rows] == [
        (yaw, 2, 2) for yaw in (-45, 0, 45)
    ]
    assert {row["light"] for row in lit.rows} == set(range(0, 91, 15))
    assert {row["training_images"] for row in lit.rows} == {0}
    assert "stand-in" not in sparse.title + lit.title


def test_without_multi_pie_a_stand_in_runs_and_says_so(data, monkeypatch):
    done = study("exp-8", {"training": TINY, "architectures": "alexnet", "data": {"identities": 2}})
    assert "reduced stand-in" in done.title
    assert "reduced stand-in" in done.notes[0]
    assert "data:image/jpeg" not in done.report.read_text()
    monkeypatch.delenv("FACEPROOF_DATA")
    with pytest.raises(fp.ConfigError, match="Multi-PIE or, for a reduced stand-in, Extended Yale B"):
        study("exp-9", {})


@pytest.mark.parametrize(("name", "preset"), list(itertools.product(TABLES, ("cpu", "paper"))))
def test_every_case_of_a_table_has_a_recipe_of_its_own(name, preset):
    table = load_study(find_study(name), preset, {}).study
    cases = [case for case in table.cases.values() if case.trains]
    recipes = [ablation.recipe_of(table, case, 0, Path()) for case in cases]
    distinct = {
        (repr(recipe.staged), case.data, case.test_template) for recipe, case in zip(recipes, cases, strict=True)
    }
    assert len(distinct) == len(cases)


@pytest.mark.parametrize(
    ("name", "cases"),
    [
        ("table-3-5", ["Custom policy", "Custom policy, tested on ArcFace"]),
        ("table-3-6", ["Pooled, ArcFace"]),
        ("table-4-2", ["No completion", "Perceptual and style"]),
        ("table-5-2", ["5 maps, sigmoid, aggregated, weighted"]),
        ("table-6-1", ["Adversarial and average"]),
    ],
)
def test_a_table_runs_end_to_end(name, cases):
    people = {"generator": {"identities": 2, "per_identity": 3, "size": 96}}
    tests = dict.fromkeys(load_study(find_study(name), "cpu", {}).study.tests, people)
    training = TINY | {"synthetic": {"identities": 10, "per_identity": 4, "size": 64}}
    done = study(name, {"training": training, "tests": tests}, only=cases)
    assert [(row["case"], row["test"]) for row in done.rows] == list(itertools.product(cases, tests))
    assert all(0 <= row["accuracy"] <= 1 for row in done.rows)
    assert len(list(Path("runs").glob("*/model.onnx"))) == 1
    assert ("As published" in done.report.read_text()) == (name != "table-3-6")

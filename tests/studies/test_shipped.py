import itertools
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch

import faceproof as fp
from faceproof.media.images import write_image
from faceproof.recognition.recognizer import backend_of
from faceproof.studies import ablation
from faceproof.studies.files import find_study, load_study
from faceproof.training.classification.recipe import ClassificationRecipe
from faceproof.training.classification.task import _backbone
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


def test_the_converged_preset_has_the_papers_ratio_of_sizes_and_builds_on_the_cpu_one():
    def parameters(name):
        with torch.device("meta"):
            return sum(weights.numel() for weights in _backbone(load_recipe(name, {})).parameters())

    papers = parameters("vgg16") / parameters("alexnet")
    assert parameters("vgg16-converged") / parameters("alexnet-converged") == pytest.approx(papers, rel=0.05)
    cpu, converged, paper = (load_study(find_study("exp-5"), preset, {}) for preset in ("cpu", "converged", "paper"))
    assert converged.data == cpu.data != paper.data
    assert converged.training != cpu.training
    with pytest.raises(fp.UsageError, match="--steps"):
        study("table-3-6", {}, preset="converged")


@pytest.mark.slow
@pytest.mark.parametrize(("number", "runs"), [(1, 6), (2, 3), (3, 4), (4, 4), (5, 1), (7, 3)])
def test_an_experiment_plans_its_runs(number, runs):
    settings = {"training": TINY, "data": {"generator": {"identities": 2}}}
    assert study(f"exp-{number}", settings, dry_run=True).runs == runs


@pytest.mark.slow
def test_an_experiment_runs_with_all_three_networks_and_plots_the_halves_apart():
    data = {"generator": {"identities": 2, "grid": {"yaw": {"step": 45}}}, "backgrounds": 2, "test_backgrounds": 1}
    done = study("exp-6", {"training": TINY, "data": data}, only="each half its side")
    assert [total["architecture"] for total in done.totals] == ["alexnet", "vgg16", "resnet18"]
    assert len(done.rows) == 3 * 5 * 2
    plots = sorted(path.stem for path in Path("out/plots").iterdir())
    assert plots == ["each-half-its-side-by-yaw-group-left", "each-half-its-side-by-yaw-group-right", "total-rates"]


@pytest.mark.slow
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


@pytest.mark.slow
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
    table = load_study(find_study(name), preset, {})
    cases = [case for case in table.cases.values() if case.trains]
    recipes = [ablation.recipe_of(table, case, 0, Path()) for case in cases]
    distinct = {
        (repr(recipe.staged), case.data, case.test_template) for recipe, case in zip(recipes, cases, strict=True)
    }
    assert len(distinct) == len(cases)


# The arguments of each case's recogniser, by table. TRAINED stands for the network that the study exports.
TRAINED = object()
RECOGNIZERS = {
    "table-3-5": {
        "Custom policy": {"model": TRAINED},
        "Custom policy, tested on ArcFace": {"model": TRAINED, "spec": {"template": "arcface"}},
    },
    "table-3-6": {"Pooled, ArcFace": {"model": TRAINED}},
    "table-4-2": {"No completion": {}, "Perceptual and style": {"complete": TRAINED}},
    "table-5-2": {"5 maps, sigmoid, aggregated, weighted": {"model": TRAINED}},
    "table-6-1": {"Adversarial and average": {"pool": TRAINED}},
}
# The condition, region and level of the audit's row that each test must report. Video rows have a pooling as region.
AUDIT_ROWS = {
    "Rectangles": ("rectangle", "mean", None),
    "Words": ("word", "mean", None),
    "Whole faces": ("clean", "", 0),
    "Patches": ("mean", "", None),
    "Different patches": ("partial_cross", "centred", None),
    "Sharp": ("sharp", TRAINED, 0),
    "Blurred": ("9_of_10_blurred", TRAINED, 19),
}


@pytest.fixture
def measured(monkeypatch):
    """The recogniser and the result of each audit and evaluation that a study runs."""
    calls = []

    def recorded(measure, recognizer, data, **options):
        result = measure(recognizer, data, **options)
        if measure is fp.audit:  # So few people give many rows the same accuracy, which would hide a wrong row.
            for index, row in enumerate(result.rows):
                row["accuracy"] -= index * 1e-6
        calls.append((recognizer, result))
        return result

    monkeypatch.setattr(ablation, "audit", partial(recorded, fp.audit))
    monkeypatch.setattr(ablation, "evaluate", partial(recorded, fp.evaluate))
    return calls


@pytest.mark.slow
@pytest.mark.parametrize("name", RECOGNIZERS)
def test_a_table_tests_the_network_that_it_trained_and_reports_the_named_figures(name, measured):
    people = {"generator": {"identities": 2, "per_identity": 3, "size": 96}}
    tests = dict.fromkeys(load_study(find_study(name), "cpu", {}).tests, people)
    training = TINY | {"synthetic": {"identities": 10, "per_identity": 4, "size": 64}}
    cases = RECOGNIZERS[name]
    done = study(name, {"training": training, "tests": tests}, only=list(cases))
    assert [(row["case"], row["test"]) for row in done.rows] == list(itertools.product(cases, tests))
    assert ("As published" in done.report.read_text()) == (name != "table-3-6")

    (network,) = Path("runs").absolute().glob("*/model.onnx")
    results = {backend_of(recognizer).settings_key: result for recognizer, result in measured}
    assert len(results) == len(measured) == len(cases)
    for row in done.rows:
        arguments = {key: network if value is TRAINED else value for key, value in cases[row["case"]].items()}
        with warnings.catch_warnings(action="ignore", category=fp.FaceproofWarning):  # about thresholds
            backend = backend_of(fp.Recognizer(**arguments))
        result = results[backend.settings_key]
        if row["test"] in AUDIT_ROWS:
            key = tuple(backend.pooling.name if part is TRAINED else part for part in AUDIT_ROWS[row["test"]])
            accuracies = {(line["condition"], line["region"], line["level"]): line["accuracy"] for line in result.rows}
            assert row["accuracy"] == accuracies[key]
        else:
            assert row["accuracy"] == {"Verification": result.accuracy, "Rank 1": result.rank["1"]}[row["test"]]

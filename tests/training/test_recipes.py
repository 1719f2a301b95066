from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import faceproof as fp
from faceproof.training.recipe_files import load_recipe
from faceproof.training.registry import TASKS
from tests.support.processes import run_python


def test_the_thesis_recipes_hold_its_settings():
    vgg, large, arc, occluded = (load_recipe(name, {}) for name in ("VGG-112", "vgg-160", "ms-112-arc", "vgg-112-o"))
    assert (vgg.epochs, vgg.batch, vgg.network.depth, vgg.network.features, vgg.loss.head) == (
        20,
        100,
        50,
        256,
        "softmax",
    )
    rates = [vgg.optimiser.rate * vgg.schedule.at(epoch, 20) for epoch in range(20)]
    assert rates == pytest.approx([0.05 / 4 ** (epoch // 4) for epoch in range(20)])
    assert (large.input.size, large.input.template, large.name) == (160, "custom", "vgg-160")
    assert (arc.network.features, arc.loss.margins) == (512, {"scale": 64, "m2": 0.5})
    assert [choice.kind for choice in occluded.augment.degradations] == ["rectangle", "word"]


@pytest.mark.parametrize(
    ("hold", "shares"),
    [(0, [0.5, 1, 0.854, 0.5, 0.146]), (0.6, [0.5, 1, 1, 1, 0.5]), (0.99, [0.5, 1, 1, 1, 1])],
)
def test_a_cosine_schedule_falls_after_its_warmup_and_its_hold(hold, shares):
    schedule = load_recipe("harden", {"schedule": {"warmup": 0.2, "hold": hold}}).schedule
    assert [schedule.at(step, 5) for step in range(5)] == pytest.approx(shares, abs=1e-3)


def test_the_list_and_a_whole_recipe_are_shown_and_read_back(cli, here):
    assert [one["name"] for one in cli("train", "--list", "--json").json["recipes"]] == list(fp.recipes())
    assert "two cores" in cli("train", "--list").out
    stages = 'stages=[{epochs=1, freeze=["stem"], augment={degradations=["mask"]}}, {loss={head="arcface"}}]'
    Path("whole.toml").write_text(cli("train", "vgg-112-o", "--list", "--set", stages).out)
    assert load_recipe("whole.toml", {}).staged[0].augment.degradations[0].kind == "mask"
    assert (
        cli("train", "whole.toml", "--list", "--json").json
        == cli("train", "vgg-112-o", "--list", "--set", stages, "--json").json
    )


def test_a_recipe_lists_only_what_differs_and_its_paths_start_at_its_folder(here):
    Path("sub").mkdir()
    Path("sub/first.toml").write_text('base = "resnet18-cpu"\nsteps = 50\ninit = "old"\nnetwork.depth = 34')
    Path("second.toml").write_text('base = "sub/first.toml"\nepochs = 3\nloss.head = "sphereface"')
    recipe = load_recipe("second.toml", {"optimiser": {"rate": 1}, "batch": np.int64(32)})
    assert (recipe.network.depth, recipe.network.width, recipe.optimiser.kind, recipe.batch) == (34, 0.375, "adamw", 32)
    assert (recipe.init, recipe.name, recipe.steps) == (str(here / "sub/old"), "second", None)
    assert recipe.loss.margins["m1"] == 1.35


@given(st.lists(st.floats(0.01, 50), min_size=1, max_size=5), st.integers(5, 10**6))
def test_steps_rescale_all_stages(epochs, steps):
    lengths = load_recipe("vgg-112", {"stages": [{"epochs": one} for one in epochs], "steps": steps}).stage_steps(999)
    assert sum(lengths) == steps
    assert min(lengths) >= 1
    assert lengths == pytest.approx([steps * one / sum(epochs) for one in epochs], abs=len(epochs) + 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[optimiser]\nrat = 1", "`optimiser.rat` (did you mean `rate`?)"),
        ("[optimizer]\nrate = 1", "did you mean `optimiser`"),
        ("depth = 18", "did you mean `network.depth`"),
        ("[[stages]]\nepoch = 1", "did you mean `epochs`"),
        ("[[stages]]\nseed = 1", "stage 1 cannot change `seed`"),
        ("synthetic.identitys = 3", "did you mean `identities`"),
        ('augment.degradations = ["masks"]', "mask"),
        ('base = "bad.toml"', "its own base"),
        ('base = "vgg112"', 'Did you mean "vgg-112"'),
        ("loss.triplet = 1", "`per_person`"),
        ('loss = { head = "arcface", margin = 30 }', "from 0 to 1.5"),
        ("batch = 4\naccumulate = 4", "cannot be split"),
        ("format = 2", "Upgrade"),
        ("", "holds no keys"),
        ("batch = ", "not valid TOML"),
    ],
)
def test_a_fault_in_a_recipe_is_named_before_the_data_are_read(cli, here, text, message):
    Path("bad.toml").write_text(text)
    assert message in cli("train", "bad.toml", "--data", "absent", "--out", "run", status=1).err
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("change", "message"), [("epoch=1", "`epochs`"), ("out=x", "unknown key `out`"), ("batch=0", "`batch`")]
)
def test_a_fault_in_a_change_is_a_wrong_call(cli, here, change, message):
    assert message in cli("train", "vgg-112", "--data", "absent", "--out", "run", "--set", change, status=2).err


@pytest.mark.parametrize("task", TASKS)
def test_each_task_in_the_registry_has_a_shipped_recipe_of_its_type(task):
    types = {type(recipe) for name in fp.recipes() if (recipe := load_recipe(name, {})).task == task}
    assert [kind.__name__ for kind in types] == [TASKS[task].recipe_class]


@pytest.mark.slow
def test_without_the_extra_one_line_names_it_and_recipes_are_still_shown(here):
    script = """
        import sys
        sys.modules["torch"] = None
        import faceproof as fp
        print(len(fp.recipes()) > 4)
        try:
            fp.train("vgg-112", data="synthetic", out="run")
        except fp.MissingExtraError as error:
            print(error)
    """
    assert run_python(script) == 'True\nThis needs torch. Install the extra: pip install "faceproof[train]"\n'

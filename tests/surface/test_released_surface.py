"""Everything that the release offered to programs is still offered. Additions pass; removals and new defaults fail.

tests/stored/released-surface.json was written by `record.py` from the released code. When a test here fails, mend the
product and leave the record alone. These tests use public routes only, so that modules are free to move.
"""

import builtins
import json
from pathlib import Path

import pytest
from PIL import Image

import faceproof as fp
from tests.surface import interface, settings
from tests.surface.runs import SCENARIOS, SMALL_MODEL, Observer

RELEASED = json.loads(interface.RECORD.read_text(encoding="utf-8"))
SETTINGS = RELEASED["settings"]
# These defaults are now chosen later, as a spec may name its detector and a gallery its model. The scenarios and
# `test_the_default_stack_is_the_released_one` show that they still come to the same.
CHECKED_BY_A_RUN = {
    "--model has the default None instead of 'dlib'",
    "--detector has the default None instead of 'mtcnn'",
    "`detector` has lost its default 'mtcnn'",
}

pytestmark = pytest.mark.filterwarnings("ignore::faceproof.FaceproofWarning")


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def missing(released, today):
    """What the lists of `released` hold and those of `today` do not, by their label."""
    lacking = {label: sorted(set(names) - set(today.get(label, ()))) for label, names in released.items()}
    return {label: names for label, names in lacking.items() if names}


def changed(released, today):
    """The released and today's value of each key whose value differs."""
    return {key: (value, today.get(key)) for key, value in released.items() if today.get(key, ...) != value}


@pytest.mark.parametrize("name", RELEASED["commands"])
def test_a_command_keeps_its_arguments_and_flags(name):
    breaks = interface.command_breaks(RELEASED["commands"][name], interface.commands()[name])
    assert set(breaks) <= CHECKED_BY_A_RUN


@pytest.mark.parametrize(
    ("options", "stack"),
    [({}, "'dlib', detector='mtcnn'"), ({"robust": True}, "'dlib-robust', detector='mtcnn-robust'")],
)
def test_the_default_stack_is_the_released_one(options, stack):
    assert repr(fp.Recognizer(**options)) == f"Recognizer({stack})"


def test_every_name_is_still_exported():
    assert [name for name in RELEASED["exports"] if name not in fp.__all__ or not hasattr(fp, name)] == []


# A method of a result, such as `audit().save`, needs a real run.
@pytest.mark.parametrize("name", [name for name in RELEASED["signatures"] if "()" not in name])
def test_a_function_accepts_the_same_calls(name):
    today = interface.parameters(interface.public(name))
    assert set(interface.signature_breaks(RELEASED["signatures"][name], today)) <= CHECKED_BY_A_RUN


@pytest.mark.parametrize("name", RELEASED["errors"])
def test_an_error_keeps_its_base_classes(name):
    for base in RELEASED["errors"][name]:
        assert issubclass(getattr(fp, name), getattr(builtins, base, None) or getattr(fp, base))


def test_the_shipped_models_recipes_and_studies_keep_their_names():
    assert missing(RELEASED["shipped"], interface.shipped_names()) == {}


@pytest.mark.parametrize("name", RELEASED["conditions"]["degradations"])
def test_a_degradation_keeps_its_regions_and_its_range_of_levels(name):
    kind = RELEASED["conditions"]["degradations"][name]
    for region in kind["regions"]:
        for level in kind["levels"]:
            assert fp.Degradation(name, level, region).kind == name


@pytest.mark.slow
def test_the_rendered_conditions_keep_their_names_and_regions():
    kinds = RELEASED["conditions"]["rendered"]
    asked = [f"{name}/{region}/1" for name, kind in kinds.items() for region in kind["regions"]]
    rows = fp.audit(fp.Recognizer(SMALL_MODEL), conditions=asked, probes=3).rows
    assert set(asked) <= {f"{row['condition']}/{row['region']}/1" for row in rows if row["level"] == 1}


@pytest.mark.parametrize("task", SETTINGS["recipes"])
def test_a_recipe_keeps_its_keys_and_their_defaults(task):
    defaults = SETTINGS["recipes"][task]["defaults"]
    assert changed(defaults, settings.recipe_defaults(task)) == {}
    example = settings.laid_over(defaults, settings.RECIPES[task])
    assert settings.flattened(example).keys() <= settings.flattened(settings.read_recipe(example)).keys()


def test_a_model_spec_keeps_its_keys_and_their_defaults():
    defaults = SETTINGS["spec"]["defaults"]
    assert changed(defaults, settings.spec_defaults(defaults)) == {}
    assert fp.ModelSpec(**defaults | settings.SPEC).calibration.people == 10


@pytest.mark.slow
def test_the_generator_keeps_its_keys_and_their_defaults():
    defaults = SETTINGS["generator"]["defaults"]
    assert changed(defaults, settings.generator_defaults()) == {}
    for folder in ("walls", "lights"):
        Path(folder).mkdir()
    Image.new("RGB", (32, 32)).save("walls/black.png")
    Path("lights/even.rps").write_text(json.dumps({"environmentMap": {"coefficients": [[1, 1, 1]]}}))
    defaults = {key: value for key, value in defaults.items() if key != "per_identity"}  # a grid excludes it
    files = [
        settings.write_toml(f"{number}.toml", settings.laid_over(defaults, example))
        for number, example in enumerate(settings.GENERATORS)
    ]
    assert [len(fp.GeneratedFaces(file)) for file in files] == [60, 90, 300]


@pytest.mark.slow
@pytest.mark.parametrize("kind", SETTINGS["studies"])
def test_a_study_keeps_its_keys(kind):
    Path("walls").mkdir()
    for example in settings.STUDIES[kind]:
        settings.read_study(example)
        with pytest.raises(fp.ConfigError, match="misspelt"):  # so the keys above were really checked
            settings.read_study(example | {"misspelt": 1})


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [name for name in RELEASED["runs"] if name != "demo"]
)  # test_install.py runs the demo.
def test_a_real_run_keeps_its_json_keys_columns_and_members(name):
    released, see = RELEASED["runs"][name], Observer(RELEASED["signatures"])
    SCENARIOS[name](see)
    members = {
        label: [member for member in names if hasattr(see.objects[label], member)]
        for label, names in released["members"].items()
    }
    assert missing(released["json"], see.json) == {}
    assert missing(released["csv"], see.csv) == {}
    assert missing(released["members"], members) == {}
    for call in released["calls"]:
        assert (
            set(interface.signature_breaks(RELEASED["signatures"][call], see.parameters[call])) <= CHECKED_BY_A_RUN
        ), call


@pytest.mark.parametrize(
    ("today", "is_compatible"),
    [
        (lambda a, b=1, *, c=2, added=3: None, True),
        (lambda a, b=1, c=2: None, True),
        (lambda a, b=1, **options: None, True),
        (lambda a, b=1: None, False),
        (lambda a, b=1, *, c=3: None, False),
        (lambda a, b=1, *, c: None, False),
        (lambda a, *, b=1, c=2: None, False),
        (lambda a, c=2, b=1: None, False),
        (lambda renamed, b=1, *, c=2: None, False),
        (lambda a, /, b=1, *, c=2: None, False),
        (lambda a, b=1, *, c=2, added: None, False),
    ],
)
def test_signatures_are_compared_by_the_calls_that_they_accept(today, is_compatible):
    released = interface.parameters(lambda a, b=1, *, c=2: None)
    assert (interface.signature_breaks(released, interface.parameters(today)) == []) == is_compatible

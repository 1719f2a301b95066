"""Settings files that together use every released key, and the public routes that read them.

The recorder checks against the released code that no key is missing from these examples.
"""

from pathlib import Path

import pytest
import tomlkit

import faceproof as fp
from tests.surface.interface import as_json, run_json

SHA256 = "0" * 64
DISTRIBUTION = {
    "mixture": [
        {"constant": 0.2, "weight": 2},
        {"uniform": [0.1, 0.3]},
        {"normal": [0.2, 0.1], "within": [0.1, 0.3]},
        {"choice": [0.1, 0.2]},
    ]
}
CONDITION = {"kind": "rectangle", "region": "eyes", "level": DISTRIBUTION}
RULE = {"yaw": {"from": -10, "to": 10}, "light": [0, 15]}

# Each example is laid over the recorded defaults, so recipes, generators and specs list only keys without a default.
_ANY_RECIPE = {"steps": 4, "minutes": 1, "init": "earlier", "stages": [{"epochs": 1}], "synthetic": {"identities": 9}}
_AUGMENT = {"augment": {"degradations": [CONDITION | {"weight": 2}], "afterwards": [CONDITION | {"share": 0.5}]}}
_BACKBONE = {"backbone": "module:Class", "arguments": {"width": 2}}
RECIPES = {
    "aggregation": _ANY_RECIPE | _AUGMENT | {"spec": "spec.toml"},
    "classification": _ANY_RECIPE | {"network": _BACKBONE},
    "completion": _ANY_RECIPE | _AUGMENT | {"spec": "spec.toml"},
    "detection": _ANY_RECIPE | _AUGMENT | {"backgrounds": "walls"},
    "hardening": _ANY_RECIPE | _AUGMENT | {"spec": "spec.toml", "teacher": "dlib", "faces": 100},
    "recognition": _ANY_RECIPE | _AUGMENT | {"network": _BACKBONE, "loss": {"head": "arcface", "margin": 0.4}},
    "spotting": _ANY_RECIPE | _AUGMENT | {"faces": 100},
}
GENERATORS = [
    {
        "made_with": "0123456789abcdef",
        "per_identity": 2,
        "landmarks": ["center.nose.tip"],
        "people": {"shape_dimensions": 2, "colour_dimensions": 2},
        "camera": {"sensor": [15, 15]},
        "light": {"energy": 1, "added": {"ambient": [0, 0, 0], "diffuse": [0, 0, 0], "direction": [0, 0, 1]}},
        "expression": {"dimensions": 2},
        "background": {"colour": [0, 0, 0]},
        "degradations": [CONDITION | {"share": 0.5}],
    },
    {
        "background": {"folder": "walls"},
        "grid": {
            "background": [0],
            "yaw": {"from": -30, "to": 30, "step": 30},
            "pitch": [0],
            "roll": [0],
            "light": [0],
            "expression": ["neutral"],
        },
    },
    {"light": {"folder": "lights"}},
]
SPEC = {
    "lineage": [{"name": "original", "sha256": SHA256}],
    "published_threshold": 0.5,
    "calibration": {
        "fingerprint": "0" * 32,
        "data": "people",
        "detector": "mtcnn",
        "people": 10,
        "photos": 20,
        "impostor_pairs": 180,
        "genuine_pairs": 10,
        "fmr": [0.1, 0.01],
        "threshold": [0.3, 0.4],
        "fnmr": [0, 0.1],
        "witness": [0.5],
    },
}

_ANY_STUDY = {
    "format": 1,
    "title": "A title",
    "description": "A description",
    "note": "A note",
    "seeds": 2,
    "training": {"steps": 2},
    "presets": {"cpu": {"seeds": 1}, "paper": {"seeds": 3}},
}
_BIAS = _ANY_STUDY | {"kind": "bias", "axes": ["yaw"], "architectures": ["alexnet"], "groups": {"half": 0.5}}
_PHOTOS = {"photos": "walls", "layout": "London Set", "only": [RULE], "identities": 2, "crop": 0.9, "test_share": 0.5}
_CASE = {"train": [RULE], "generator": {"seed": 1}, "training": {"batch": 4}, "baselines": ["A"], "paper": {"vgg16": 9}}
STUDIES = {
    "bias": [
        _BIAS
        | {
            "data": {"generator": {"identities": 2}, "backgrounds": 2, "test_backgrounds": 1},
            "test": [RULE],
            "cases": {"A": {"train": {"yaw": DISTRIBUTION}}, "B": _CASE},
        },
        _BIAS | {"data": _PHOTOS, "stand_in": "exp-8-london", "cases": {"A": {}}},
    ],
    "ablation": [
        _ANY_STUDY
        | {
            "kind": "ablation",
            "recipe": "resnet18-cpu",
            "changes": {"batch": 4},
            "data": "synthetic",
            "model": "dlib",
            "published": ["LFW"],
            "tests": {
                "Generated": {"generator": {"identities": 2}},
                "Own": {"data": "walls", "suite": "occlusion", "quick": True, "condition": "mean", "figure": "rank1"},
            },
            "cases": {
                "A": {
                    "trains": True,
                    "recipe": "resnet18-cpu",
                    "training": {"batch": 4},
                    "last_stage": {"batch": 8},
                    "data": "synthetic",
                    "test_template": "arcface",
                    "paper": [99],
                }
            },
        }
    ],
}


def write_toml(name, settings):
    Path(name).write_text(tomlkit.dumps(settings), encoding="utf-8")
    return name


def flattened(settings, prefix=""):
    """A value for each dotted key. A list or an empty table is one value."""
    flat = {}
    for key, value in settings.items():
        if isinstance(value, dict) and value:
            flat |= flattened(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = value
    return flat


def laid_over(defaults, example):
    """The settings that `example` gives, with the dotted keys of `defaults` for all else."""
    settings = {}
    for key, value in (defaults | flattened(example)).items():
        *sections, name = key.split(".")
        table = settings
        for section in sections:
            table[section] = dict(table.get(section) or {})
            table = table[section]
        table[name] = value
    return settings


def read_recipe(settings):
    (recipe,) = run_json("train", write_toml("recipe.toml", settings), "--list")
    return recipe


def recipe_defaults(task):
    return flattened(read_recipe({"task": task}))


def generator_defaults():
    """A run's `generator.toml` holds all settings. The two runs leave each key to its default at least once."""
    defaults = {}
    for key, other in (("identities", "per_identity"), ("per_identity", "identities")):
        fp.generate(out=key, workers=1, **{key: 1})
        written = flattened(tomlkit.parse(Path(key, "generator.toml").read_text(encoding="utf-8")).unwrap())
        defaults = written | defaults | {other: written[other]}
    return {key: value for key, value in defaults.items() if key != "made_with"}


def spec_defaults(keys):
    spec = fp.ModelSpec()
    return {key: as_json(getattr(spec, key)) for key in keys}


def read_study(settings):
    """Have a study checked without running it. A fault of the file is a ConfigError, and is raised first."""
    with pytest.raises(fp.UsageError, match="Absent"):
        fp.study(write_toml("study.toml", settings), out="out", only="Absent", dry_run=True, workers=1)

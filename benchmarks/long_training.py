"""Train for about an hour on generated people alone, and test on new generated people and on LFW.

The settings were fixed before either test was run. Pass a folder as the argument to resume an interrupted run.
"""

import sys
import tempfile
from pathlib import Path

import faceproof as fp
from benchmarks.common import data_folder, publish
from benchmarks.training import NEW_PEOPLE, figures, untrained
from faceproof.training.recipe_files import load_recipe

SETTINGS = {
    "steps": 8000,
    "synthetic": {"identities": 5000, "per_identity": 16},
    # Renders are sharper and cleaner than photos.
    "augment": {
        "degradations": [
            {"kind": "defocus", "level": {"uniform": (0.5, 2)}},
            {"kind": "low_resolution", "level": {"uniform": (32, 80)}},
            {"kind": "jpeg", "level": {"uniform": (20, 80)}},
            {"kind": "noise", "level": {"uniform": (2, 12)}},
        ]
    },
}


def main(folder):
    trained = fp.train("resnet18-cpu", data="synthetic", out=folder / "run", announce=print, **SETTINGS)
    fp.generate(out=folder / "new", **NEW_PEOPLE)
    models = {
        "untrained": untrained(load_recipe("resnet18-cpu", SETTINGS)),
        "trained": fp.Recognizer(trained.model, workers=None),
        "dlib": fp.Recognizer(workers=None),
    }
    results = {
        "steps": trained.steps,
        "people": trained.people,
        "images": trained.images,
        "held_out_accuracy": trained.accuracy,
    }
    for name, data in (("new people", folder / "new"), ("lfw", data_folder() / "lfw")):
        results[name] = {model: figures(recognizer, data) for model, recognizer in models.items()}
    publish("long_training", results)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch))

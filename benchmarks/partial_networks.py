"""Compare PFRN with the plain network on generated people, at equal training time, and draw its attention maps.

Pass a folder as the argument to resume an interrupted run.
"""

import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
import torch

import faceproof as fp
from benchmarks.common import RESULTS, publish
from faceproof.media.images import write_image
from faceproof.nets.attention import recalibrate
from faceproof.training.recipe_files import load_recipe
from faceproof.training.recognition.task import build_network

SETTINGS = {"minutes": 3, "synthetic": {"identities": 600, "per_identity": 16}}
RECIPES = {"partial-resnet18-cpu": "plain", "pfrn-cpu": "PFRN"}
NEW_PEOPLE = {"seed": 200, "identities": 100, "per_identity": 4}


def draw_attention(run):
    """Draw a row for each crop: the crop, and then each attention map, scaled by its relevance on the row's scale."""
    recipe = load_recipe("pfrn-cpu", {"init": run})
    network, template = build_network(recipe, resuming=False).eval(), recipe.spec.alignment
    faces, finder = fp.GeneratedFaces(seed=200, identities=2, grid={}), fp.Recognizer()
    whole = [finder.align(face.image, template="custom", size=template.size) for face in faces]
    patches = [("patch", "left_eye"), ("centred_patch", "left_eye"), ("patch", "mouth")]
    crops = whole + [fp.Degradation(kind, 0.2, region)(whole[0], template.landmarks) for kind, region in patches]
    with torch.no_grad():
        raw = network.attend(torch.from_numpy(np.stack(crops)).permute(0, 3, 1, 2) / 127.5 - 1)[2]
    rows = []
    for crop, maps in zip(crops, recalibrate(raw)[0].numpy(), strict=True):
        heat = [cv2.resize((255 * plane / maps.max()).astype(np.uint8), crop.shape[:2]) for plane in maps]
        coloured = [cv2.applyColorMap(plane, cv2.COLORMAP_INFERNO)[..., ::-1] for plane in heat]
        rows.append(np.hstack([crop, *(0.3 * crop + 0.7 * overlay for overlay in coloured)]).astype(np.uint8))
    write_image(RESULTS / "attention.jpg", np.vstack(rows))


def main(folder):
    fp.generate(out=folder / "new", **NEW_PEOPLE)
    results = {}
    for recipe, name in RECIPES.items():
        # There are so many epochs that the clock alone ends the run.
        stages = [stage | {"epochs": 1000 * stage["epochs"]} for stage in load_recipe(recipe, {}).stages]
        trained = fp.train(recipe, data="synthetic", out=folder / recipe, stages=stages, **SETTINGS)
        rows = fp.audit(fp.Recognizer(trained.model, workers=None), folder / "new", suite="partial").rows
        means = [row for row in rows if row["level"] is None or row["condition"] == "clean"]
        results[name] = {"steps": trained.steps} | {
            f"{row['condition']} {row['region']}".strip(): row["accuracy"] for row in means
        }
    draw_attention(folder / "pfrn-cpu")
    publish("partial_networks", results)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch))

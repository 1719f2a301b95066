"""Designs for hardening dlib, on the validation split: python -m benchmarks.robust_design [PART...]

A part that is not named keeps its last result.
"""

import tempfile
from pathlib import Path

import faceproof as fp
from benchmarks.common import publish_parts
from tools.build_weights import ALIGNMENT, train
from tools.robust.data import write_data
from tools.robust.validation import recogniser_figures

STEPS = 250
AS_ROBUST = ("batch=64", "frozen_layers=7", "validation.people=400", "schedule.warmup=0.01")
MAPS = {"plain": 0, "attention": 5}


def short_runs(data):
    """Harden briefly, without and with PFRN's attention and aggregation."""
    with tempfile.TemporaryDirectory() as scratch:
        write_data(data, work := Path(scratch))
        for name, maps in MAPS.items():
            settings = (f"steps={STEPS}", f"attention_maps={maps}", "validation.times=1", *AS_ROBUST)
            train("harden", work, name, ALIGNMENT, *(f"--set={setting}" for setting in settings))
        models = {name: fp.Recognizer(work / name / "model.onnx", workers=None) for name in MAPS}
        return {"steps": STEPS} | recogniser_figures(models, data, data / "fairface/validation")


def shipped(data):
    models = {name: fp.Recognizer(name, workers=None) for name in ("dlib", "dlib-robust")}
    models["with the spotter"] = fp.Recognizer("dlib-robust", spotter="spotter", workers=None)
    return recogniser_figures(models, data, data / "fairface/validation")


if __name__ == "__main__":
    publish_parts("robust_design", short_runs, shipped)

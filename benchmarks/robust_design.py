"""Short runs on dlib, plain and with PFRN's attend and aggregate, beside the shipped model, on the validation split.

Name the work folder of `tools.build_weights` as the argument, to spare its set-up.
"""

import sys
import tempfile
from pathlib import Path

import faceproof as fp
from benchmarks.common import data_folder, publish
from tools.build_weights import train
from tools.robust.data import write_data
from tools.robust.validation import recogniser_figures

STEPS = 250
AS_ROBUST = ("batch=64", "frozen_layers=7", "validation.people=400", "schedule.warmup=0.01")
MAPS = {"plain": 0, "attention": 5}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(sys.argv[1] if sys.argv[1:] else scratch)
        write_data(data_folder(), work)
        models = {name: fp.Recognizer(name, workers=None) for name in ("dlib", "dlib-robust")}
        for name, maps in MAPS.items():
            if not (work / name / "model.onnx").exists():
                settings = (f"steps={STEPS}", f"attention_maps={maps}", "validation.times=1", *AS_ROBUST)
                train("harden", work, name, *(f"--set={one}" for one in settings))
            models[name] = fp.Recognizer(work / name / "model.onnx", workers=None)
        publish("robust_design", {"steps": STEPS} | recogniser_figures(models, data_folder(), work / "validation"))

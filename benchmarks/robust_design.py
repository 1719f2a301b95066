"""Plain hardening against PFRN's attend and aggregate modules on dlib's trunk, in short runs, on the validation split.

Name the work folder of `tools.build_robust` as the argument, to spare its set-up.
"""

import sys
import tempfile
from pathlib import Path

import faceproof as fp
from benchmarks.common import data_folder, publish
from tools.build_robust import train
from tools.robust.data import write_data
from tools.robust.validation import recogniser_figures

STEPS = 250
MAPS = {"plain": 0, "attend and aggregate": 5}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(sys.argv[1] if sys.argv[1:] else scratch)
        write_data(data_folder(), work)
        models = {"dlib": fp.Recognizer()}
        for name, maps in MAPS.items():
            train("robust", work, f"maps-{maps}", "--set", f"steps={STEPS}", "--set", f"attention_maps={maps}")
            models[name] = fp.Recognizer(work / f"maps-{maps}" / "model.onnx")
        publish("robust_design", {"steps": STEPS} | recogniser_figures(models, data_folder(), work / "validation"))

"""Compare mtcnn-robust with MTCNN on the validation split, and then evaluate it with `dlib` on the test sets.

Pass the work folder of `tools.build_weights` as the argument to reuse the data in it.
"""

import sys
import tempfile
from pathlib import Path

import faceproof as fp
from benchmarks.common import data_folder, publish
from tools.robust.data import write_data
from tools.robust.validation import detector_figures

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(sys.argv[1] if sys.argv[1:] else scratch)
        write_data(data_folder(), work)
        detectors = {name: fp.Recognizer(detector=name) for name in ("mtcnn", "mtcnn-robust")}
        results = detector_figures(detectors, data_folder(), work / "validation")
    recognizer = fp.Recognizer(detector="mtcnn-robust", workers=None)
    tests = {name: fp.evaluate(recognizer, data_folder() / name) for name in ("lfw", "mfr2")}
    with_dlib = {name: {"accuracy": test.accuracy, "failed_images": test.failed_images} for name, test in tests.items()}
    publish("robust_detector", results | {"mtcnn-robust with dlib": with_dlib})

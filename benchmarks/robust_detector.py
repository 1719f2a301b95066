"""Each robust detector beside its original, on the validation split: python -m benchmarks.robust_detector [PART...]

A part that is not named keeps its last result.
"""

import faceproof as fp
from benchmarks.common import publish_parts
from tools.robust.validation import ON_PHOTOS, PARTIAL_PHOTOS, UNSEEN_MARKS, detector_figures


def on_test_sets(data, model, detector):
    recognizer = fp.Recognizer(model, detector=detector, workers=None)
    tests = {name: fp.evaluate(recognizer, data / name) for name in ("lfw", "mfr2")}
    figures = {name: {"accuracy": test.accuracy, "failed_images": test.failed_images} for name, test in tests.items()}
    return {f"{detector} with {model}": figures}


def mtcnn(data):
    detectors = {name: fp.Recognizer(detector=name) for name in ("mtcnn", "mtcnn-robust")}
    results = detector_figures(detectors, data, data / "fairface/validation")
    return results | on_test_sets(data, "dlib", "mtcnn-robust")


def yunet(data):
    detectors = {name: fp.Recognizer(detector=name) for name in ("yunet-large", "yunet-robust")}
    results = detector_figures(detectors, data, data / "fairface/validation", ON_PHOTOS | PARTIAL_PHOTOS | UNSEEN_MARKS)
    return results | on_test_sets(data, "mobileface", "yunet-robust")


if __name__ == "__main__":
    publish_parts("robust_detector", mtcnn, yunet)

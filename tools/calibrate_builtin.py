"""Write a named model's thresholds and figures into its spec: python tools/calibrate_builtin.py DATA [NAME]

DATA is the folder that holds `lfw` and `fairface`. Run it after any change to detection or alignment. The cohort is
made from FairFace's training faces alone. LFW gives only the thresholds, and the scores that pairs need.
"""

import sys
from pathlib import Path

import numpy as np

import faceproof as fp
from faceproof.datasets.protocols import Samples
from faceproof.evaluation.calibration import faces_and_people, measure_calibration, read_cohort, read_people
from faceproof.evaluation.cohort import Cohort, normalised
from faceproof.evaluation.embedding import Embedder
from faceproof.recognition.recognizer import Recognizer
from faceproof.runtime.catalog import ROBUST_MODELS, spec_file
from faceproof.storage.files import atomic_path
from faceproof.storage.journal import Journal

# Each model has its number of cohort photos, and its margin, which was chosen on FairFace's validation faces.
RECIPES = {
    "dlib": (14_000, 0.88),
    "dlib-robust": (8000, 0.88),
    "mobileface": (14_000, 1.15),
    "mobileface-small": (12_000, 1.0),
}
REPEATED = 0.5  # Two photos are taken for one person if `mobileface` finds them this alike.


def repeated_people(strangers: Samples) -> np.ndarray:
    """Return the rows of everyone who is shown more than once, so that no component can be mostly one person."""
    vectors = Embedder(fp.Recognizer("mobileface", workers=None), Journal(None))(strangers).vectors[0]
    blocks = np.array_split(vectors, len(vectors) // 1000 + 1)
    return np.flatnonzero(np.concatenate([(block @ vectors.T > REPEATED).sum(axis=1) > 1 for block in blocks]))


def embedded_cohort(recognizer: Recognizer, data: Path, count: int) -> Cohort:
    embedder, strangers = Embedder(recognizer, Journal(None)), read_cohort(data / "fairface/train", limit=10**6)
    strangers = strangers.take(range(count))
    cohort = Cohort.embed("FairFace's training faces", embedder, strangers, embedder(strangers).vectors[0])
    return cohort.without(repeated_people(strangers))


def write_spec(name: str, calibration: fp.Calibration, figures: dict[str, float]) -> None:
    """The file keeps its comments, and holds only the keys that it had."""
    spec = fp.model_spec(name).model_copy(update={"calibration": calibration, "figures": figures})
    text = spec.to_toml(spec_file(name).read_text(), keys=("figures", "calibration"))
    with atomic_path(spec_file(name), private=False) as temporary:
        temporary.write_text(text)


def main(data: Path, name: str = "dlib") -> None:
    recognizer = fp.Recognizer(name, robust=name in ROBUST_MODELS.values(), workers=None)
    title, samples = read_people(data / "lfw")
    vectors, people = faces_and_people(samples, Embedder(recognizer, Journal(None))(samples).vectors[0])
    # A release's flat thresholds stay as they are, because --flat-threshold promises its decisions.
    is_released = name.startswith("dlib")
    flat = recognizer.spec.calibration if is_released else measure_calibration(recognizer, vectors, people, title)
    count, margin = RECIPES[name]
    calibration = normalised(flat, embedded_cohort(recognizer, data, count), vectors, people, margin)
    write_spec(name, calibration, {"lfw_accuracy": round(fp.evaluate(recognizer, data / "lfw").accuracy, 4)})


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])

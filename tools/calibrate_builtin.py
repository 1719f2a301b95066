"""Write a named model's thresholds and figures into its spec: python tools/calibrate_builtin.py DATA [NAME]

DATA is the folder that holds `lfw`, `fairface` and `london`. Run it after any change to detection or alignment.
The cohort is made from training data alone. LFW gives only the thresholds, and the scores that pairs need.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

import faceproof as fp
from faceproof.datasets.protocols import Samples
from faceproof.datasets.validation_split import validation_files
from faceproof.degrade.conditions import KINDS
from faceproof.evaluation.calibration import capped, faces_and_people, measure_calibration, read_cohort, read_people
from faceproof.evaluation.cohort import CONDITIONS, DEGRADED, Cohort, normalised
from faceproof.evaluation.embedding import Embedder
from faceproof.media.discovery import find_media
from faceproof.recognition.recognizer import Recognizer
from faceproof.runtime.catalog import ROBUST_MODELS, spec_file
from faceproof.storage.files import atomic_path
from faceproof.storage.journal import Journal

# Each model has its number of cohort photos, and its margin, which was chosen on FairFace's validation faces.
RECIPES = {
    "dlib": (14_000, 0.88),
    "dlib-robust": (8000, 0.88),
    "mobileface": (14_000, 1.15),
    "mobileface-robust": (14_000, 1.15),
    "mobileface-small": (12_000, 1.0),
}
STUDIO_PHOTOS = 48  # This many London photos are degraded in each of the two harder levels of a condition.
# Components for milder kinds would also take unaltered portraits, and reject many of their genuine pairs.
STUDIO_KINDS = ("patch", "mask", "sunglasses", "motion_blur", "defocus", "low_resolution", "underexposure")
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
    return replace(cohort.without(repeated_people(strangers)), studio=studio_cohort(recognizer, data))


def studio_cohort(recognizer: Recognizer, data: Path) -> Cohort:
    """FairFace has few whole portraits. Blurred or masked, those are alike in ways that its crops do not show."""
    embedder, rng = Embedder(recognizer, Journal(None)), np.random.default_rng(0)
    held_out = set(map(str, validation_files(data, "london")))
    photos = [
        path for path in find_media(data / "london") if path not in held_out and "profile" not in Path(path).parent.name
    ]
    samples = Samples(photos, [Path(path).name[:3] for path in photos], root=str(data / "london"))
    odds = np.array([2.0 if "front" in Path(path).parent.name else 1.0 for path in photos])
    parts = []
    for index, condition in enumerate(CONDITIONS):
        if condition.level != KINDS[condition.kind].levels[0]:
            rows = np.sort(rng.choice(len(photos), STUDIO_PHOTOS, replace=False, p=odds / odds.sum()))
            if condition.kind not in STUDIO_KINDS:
                continue
            parts.append(
                (embedder(samples.take(rows), [DEGRADED.views[index]]).vectors[0], index, samples.people()[rows])
            )
    vectors, people = (np.concatenate([part[column] for part in parts]) for column in (0, 2))
    conditions, has_face = np.concatenate([np.full(len(rows), index) for _, index, rows in parts]), vectors.any(axis=1)
    return Cohort("the London Set's training people", vectors[has_face], conditions[has_face], people[has_face])


def write_spec(name: str, calibration: fp.Calibration, figures: dict[str, float]) -> None:
    """The file keeps its comments, and holds only the keys that it had."""
    spec = fp.model_spec(name).model_copy(update={"calibration": calibration, "figures": figures})
    text = spec.to_toml(spec_file(name).read_text(), keys=("figures", "calibration"))
    with atomic_path(spec_file(name), private=False) as temporary:
        temporary.write_text(text)


def main(data: Path, name: str = "dlib") -> None:
    recognizer = fp.Recognizer(name, robust=name in ROBUST_MODELS.values(), workers=None)
    title, samples = read_people(data / "lfw")
    samples = capped(samples)
    vectors, people = faces_and_people(samples, Embedder(recognizer, Journal(None))(samples).vectors[0])
    # The flat thresholds of dlib stay as they are, because --flat-threshold promises the first release's decisions.
    is_released = name == "dlib"
    flat = recognizer.spec.calibration if is_released else measure_calibration(recognizer, vectors, people, title)
    count, margin = RECIPES[name]
    calibration = normalised(flat, embedded_cohort(recognizer, data, count), vectors, people, margin)
    write_spec(name, calibration, {"lfw_accuracy": round(fp.evaluate(recognizer, data / "lfw").accuracy, 4)})


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])

"""Fit the quality score: python -m tools.fit_quality DATA. Put what it prints into `recognition/quality.py`.

Only the training parts of the London Set and FairFace are used, with models that are free for any use, so the score
is too. FairFace's labels serve only to take equally many faces of each group.
"""

import csv
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares

import faceproof as fp
from faceproof.degrade.conditions import KINDS
from faceproof.recognition import quality
from faceproof.recognition.recognizer import backend_of
from tools.batches import on_each
from tools.robust.data import training_files

# The loss of similarity at which the score is 0.5. Equal degradations cost the two models about this much.
LOSS_AT_HALF_SCORE = {"dlib": 0.03, "mobileface": 0.25}
MODELS = list(LOSS_AT_HALF_SCORE)
FAULTS = ["motion_blur", "motion_blur", "defocus", "low_resolution", "noise", "jpeg", "underexposure", "overexposure"]
FAULTS += ["rectangle", "mask", "sunglasses", "blob"]
PROFILE_SCORE = 0.4  # No profile scores higher.
FAIRFACE_WEIGHT = 0.2  # It has no identities, so only the London Set shows what an unaltered face loses.


@dataclass(frozen=True)
class Views:
    """One face as each of `MODELS` and its detector see it: first unaltered, and then degraded."""

    path: Path
    measures: np.ndarray  # (models, views, faults)
    embeddings: list[np.ndarray]  # For each model, (views, features). It is empty if nothing was degraded.

    def losses(self, reference=None):
        """Return the similarity (models, views) that is lost to an unaltered face, by default this one."""
        pairs = zip(self.embeddings, (reference or self).embeddings, strict=True)
        return np.array([1 - own @ other[0] for own, other in pairs])


@dataclass(frozen=True)
class DegradeJob:
    """Gives a photo's `Views` under this many random faults, or None unless every detector finds its face."""

    recognizers: list[fp.Recognizer]
    fault_count: int

    def __call__(self, path):
        photo, rng = fp.read_image(path), np.random.default_rng(list(path.name.encode()))
        faults = [random_fault(str(name), rng) for name in rng.choice(FAULTS, self.fault_count, replace=False)]
        measures, embeddings = [], []
        for recognizer in self.recognizers:
            backend, template = backend_of(recognizer), recognizer.spec.alignment
            (found,) = backend.aligner.align([photo])
            if not found:
                return None
            crop, face = found[0].crop, found[0].face
            crops = [crop, *(fault(crop, template.landmarks, item=path.name) for fault in faults)]
            measures.append([quality.fault_measures(view, template, face) for view in crops])
            if faults:
                embeddings.append(backend.model.embed_crops(crops))
        return Views(path, np.array(measures), embeddings)


def random_fault(name, rng):
    kind = KINDS[name]
    levels = kind.levels or kind.span
    mildest = 2 * levels[0] if levels[0] > levels[-1] else levels[0] / 3
    return fp.Degradation(name, rng.uniform(*sorted((mildest, levels[-1]))), str(rng.choice(kind.regions)))


def views_of(paths, fault_count):
    return on_each(DegradeJob([fp.Recognizer(model, threads=1) for model in MODELS], fault_count), paths, "Measuring")


def fairface_groups(data, part):
    """Return the photos of "train" or "validation" under each of the data set's own race labels."""
    groups = defaultdict(list)
    with (data / "fairface/labels.csv").open() as file:
        for row in csv.DictReader(file):
            if row["path"].startswith(part):
                groups[row["race"]].append(data / "fairface" / row["path"])
    return dict(sorted(groups.items()))


def is_front(path):
    return path.parent.name.endswith("_front")


def london_losses(faces):
    """Return the similarity (faces, models, views) to the person's other front view that is lost, beyond the usual."""
    fronts = [face for face in faces if is_front(face.path)]

    def losses(face):
        same_person = (front for front in fronts if front.path.name[:3] == face.path.name[:3])
        return face.losses(next(front for front in same_person if front is not face))

    usual = np.median([losses(front)[:, :1] for front in fronts], axis=0)
    return (np.array([losses(face) for face in faces]) - usual).clip(min=0)


def harms(parameters, faces):
    """Return the summed harms (faces, models, views), given all knees and then all weights."""
    knees, weights = np.reshape(parameters, (2, -1))
    return (np.array([face.measures for face in faces]) - knees).clip(min=0) ** 2 @ weights


def fit(london, fairface):
    """Return the knee and the weight of each fault.

    On the London Set the score follows dlib alone, since it must keep that model from trusting turned faces.
    """
    london_targets = 1 / (1 + london_losses(london)[:, 0] / LOSS_AT_HALF_SCORE["dlib"])
    london_weights = np.array([[3**-0.5 if is_front(face.path) else 1] for face in london])
    half_losses = np.array(list(LOSS_AT_HALF_SCORE.values()))[:, None]
    added_harms = np.array([(face.losses() / half_losses).mean(axis=0, keepdims=True) for face in fairface])

    def residuals(parameters):
        on_london = london_weights * (1 / (1 + harms(parameters, london)[:, 0]) - london_targets)
        harm = harms(parameters, fairface)
        on_fairface = FAIRFACE_WEIGHT * (1 / (1 + harm) - 1 / (1 + harm[..., :1] + added_harms))[..., 1:]
        return np.r_[on_london.ravel(), on_fairface.ravel()]

    # Clean fronts differ by their skin, their shape and the detector, so a knee must lie beyond most of them. That of
    # blur may lie lower, as pooling has to rank frames that are nearly sharp.
    clean = np.array([face.measures[0, 0] for face in london if is_front(face.path)])
    shares = [0.3 if fault == "blurred" else 0.8 for fault in quality.FAULTS]
    lowest = np.quantile(clean, shares, axis=0).diagonal()
    lower = np.array([lowest, 0 * lowest])
    upper = np.full_like(lower, np.inf)
    # To dlib all profiles look alike, so one must score too low to link two groups.
    turned = list(quality.FAULTS).index("turned")
    upper[0, turned] = lowest[turned] + 0.002
    lower[1, turned] = (1 / PROFILE_SCORE - 1) / (quality.PROFILE_DEVIATION - upper[0, turned]) ** 2
    start = lower + np.array([[0.001], [1]])
    fitted = least_squares(residuals, start.ravel(), bounds=(lower.ravel(), upper.ravel()), ftol=1e-5).x
    return dict(zip(quality.FAULTS, map(tuple, fitted.reshape(2, -1).T.round(2).tolist()), strict=True))


if __name__ == "__main__":
    data = Path(sys.argv[1])
    # All fronts are needed as references, and they weigh less for it. A third of the other views is enough.
    london = [path for index, path in enumerate(training_files(data, "london")) if is_front(path) or index % 3 == 0]
    fairface = [path for paths in fairface_groups(data, "train").values() for path in paths[:100]]
    print(fit(views_of(london, 4), views_of(fairface, 3)))

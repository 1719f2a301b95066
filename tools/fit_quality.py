"""Fit the quality score: python -m tools.fit_quality DATA. Put what it prints into `recognition/quality.py`.

Only the London Set's training people and the built-in model are used, so the score is free for any use.
"""

import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares
from scipy.stats import spearmanr

import faceproof as fp
from faceproof.degrade.conditions import KINDS
from faceproof.recognition import quality
from faceproof.recognition.recognizer import backend_of
from tools.batches import on_each
from tools.robust.data import training_files

LOSS_AT_HALF_SCORE = 0.03  # the loss of similarity at which the score is 0.5
FAULTS = ["motion_blur", "motion_blur", "defocus", "low_resolution", "noise", "jpeg", "underexposure", "overexposure"]
FAULTS += ["rectangle", "mask", "sunglasses", "blob"]


@dataclass(frozen=True)
class DegradeJob:
    """Gives the measures, scores and embeddings of a photo's face, clean and under each fault at a random level."""

    recognizer: fp.Recognizer

    def __call__(self, path):
        backend, rng = backend_of(self.recognizer), np.random.default_rng(list(path.name.encode()))
        photo, template = fp.read_image(path), self.recognizer.spec.alignment
        (found,) = backend.aligner.align([photo])
        if not found:
            return None
        crop, face = found[0].crop, found[0].face
        crops = [crop]
        for name in FAULTS:
            kind = KINDS[name]
            levels = kind.levels or kind.span
            mildest = 2 * levels[0] if levels[0] > levels[-1] else levels[0] / 3
            fault = fp.Degradation(name, rng.uniform(*sorted((mildest, levels[-1]))), str(rng.choice(kind.regions)))
            crops.append(fault(crop, template.landmarks, item=path.name))
        measures = [quality.fault_measures(view, template, face) for view in crops]
        scores = [quality.assess_quality(view, template, face).score for view in crops]
        return path, np.array(measures), np.array(scores), backend.model.embed_crops(crops)


def losses(paths):
    """Return the measures and scores of London Set photos, and the similarity to the other front view that is lost."""
    rows = on_each(DegradeJob(fp.Recognizer()), paths, "Degrading")
    fronts = {path: vectors[0] for path, *_, vectors in rows if "_front" in str(path)}
    lost = []
    for path, *_, vectors in rows:
        reference = next(front for other, front in fronts.items() if other != path and other.name[:3] == path.name[:3])
        lost.append(1 - vectors @ reference)
    least = np.median([loss[0] for loss, (path, *_) in zip(lost, rows, strict=True) if path in fronts])
    _, measures, scores, _ = zip(*rows, strict=True)
    return np.concatenate(measures), np.concatenate(scores), (np.concatenate(lost) - least).clip(min=0)


def scores_of(parameters, measures):
    knees, weights = parameters.reshape(2, -1)
    return 1 / (1 + (measures - knees).clip(min=0) ** 2 @ weights)


if __name__ == "__main__":
    measures, _, lost = losses(training_files(Path(sys.argv[1]), "london"))
    # A knee may not lie below most clean fronts, or all faces would be blamed for that fault.
    clean = slice(None, None, len(FAULTS) + 1)
    lowest = np.quantile(measures[clean][lost[clean] < LOSS_AT_HALF_SCORE / 3], 0.3, axis=0)
    start, bounds = np.r_[lowest + 0.01, np.ones(len(lowest))], (np.r_[lowest, 0 * lowest], np.inf)
    targets = 1 / (1 + lost / LOSS_AT_HALF_SCORE)
    fit = least_squares(lambda parameters: scores_of(parameters, measures) - targets, start, bounds=bounds).x
    print(dict(zip(quality.FAULTS, map(tuple, fit.reshape(2, -1).T.round(2).tolist()), strict=True)))
    print("Rank correlation:", -spearmanr(scores_of(fit, measures), lost).statistic)

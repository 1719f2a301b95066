"""Measure how well the quality score predicts, and whether it treats groups alike: python -m benchmarks.quality

Groups are the data sets' own race labels. A plain share of poor faces also reflects how each group's photos were taken.
So faces are degraded too, and the groups are compared among faces that have lost equally much similarity.
"""

from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

from benchmarks.common import data_folder, lfw_photos, publish
from faceproof.datasets.validation_split import validation_files
from faceproof.recognition.quality import FAULTS, POOR_QUALITY
from tools.fit_quality import MODELS, fairface_groups, harms, london_losses, views_of

UTKFACE_RACES = {"0": "white", "1": "black", "2": "Asian", "3": "Indian"}
DEGRADED_FACES = 80  # This many faces of each group are degraded, in three ways each.
UNALTERED_FACES = {"fairface": 150, "utkface": 500}  # For each group. They include those that are degraded.
LOSS_BINS = 6
RESAMPLES = 300


def scores_of(faces):
    return 1 / (1 + harms(np.transpose(list(FAULTS.values())), faces))


def compared(groups, share_of):
    """Return each group's share and the highest over the lowest, with 95% intervals from resampling its faces.

    Chance alone makes that ratio exceed 1, so it is also given for faces that are dealt to the groups at random.
    """
    rng, sizes = np.random.default_rng(0), [len(faces) for faces in groups.values()]
    everyone = np.concatenate(list(groups.values()))
    shares = np.array([share_of(faces) for faces in groups.values()])
    resampled = np.array(
        [[share_of(rng.choice(faces, len(faces))) for faces in groups.values()] for _ in range(RESAMPLES)]
    )
    shuffled = np.array([[share_of(rng.choice(everyone, size)) for size in sizes] for _ in range(RESAMPLES)])

    def ratio(values):
        return values.max(axis=-1) / values.min(axis=-1).clip(min=1 / max(sizes))

    def interval(values):
        return np.quantile(values, [0.025, 0.975]).tolist()

    by_group = zip(groups, sizes, shares, resampled.T, strict=True)
    return {
        "groups": {
            name: {"faces": n, "poor": share, "interval": interval(draws)} for name, n, share, draws in by_group
        },
        "worst_ratio": ratio(shares),
        "interval": interval(ratio(resampled)),
        "median_ratio_by_chance": np.median(ratio(shuffled)),
    }


def at_equal_loss(scores, losses):
    """Compare groups by the mean, over equally full bins of lost similarity, of the share that is called poor."""
    edges = np.quantile(np.concatenate(list(losses.values())), np.arange(1, LOSS_BINS) / LOSS_BINS)

    def share_of(faces):
        is_poor, bins = faces[:, 0].ravel(), faces[:, 1].ravel()
        counts = np.bincount(bins)
        return np.mean(np.bincount(bins, is_poor)[counts > 0] / counts[counts > 0])

    groups = {
        name: np.stack([scores[name] < POOR_QUALITY, edges.searchsorted(losses[name])], axis=1) for name in scores
    }
    return compared(groups, share_of)


def by_group(photos):
    degraded = {name: views_of(paths[:DEGRADED_FACES], 3) for name, paths in photos.items()}
    others = {name: views_of(paths[DEGRADED_FACES:], 0) for name, paths in photos.items()}
    results = {}
    for index, model in enumerate(MODELS):
        scores = {name: scores_of(faces)[:, index] for name, faces in degraded.items()}
        unaltered = {name: np.r_[scores[name][:, 0], scores_of(others[name])[:, index, 0]] for name in photos}
        scores = {name: values[:, 1:] for name, values in scores.items()}
        losses = {name: np.array([face.losses()[index, 1:] for face in faces]) for name, faces in degraded.items()}
        results[model] = {
            "unaltered": compared({name: values < POOR_QUALITY for name, values in unaltered.items()}, np.mean),
            "at_equal_loss": at_equal_loss(scores, losses),
            "rank_correlation": rank_correlation(*(np.concatenate(list(part.values())) for part in (scores, losses))),
        }
    return results


def rank_correlation(scores, losses):
    return -spearmanr(scores.ravel(), losses.ravel()).statistic


def fairface(data):
    """The first photos of each group served to choose the measures, so the last are taken."""
    groups = fairface_groups(data, "validation")
    return by_group({name: paths[::-1][: UNALTERED_FACES["fairface"]] for name, paths in groups.items()})


def utkface(data):
    photos = sorted((data / "utkface").glob("*_*_*_*"))
    photos = [photos[index] for index in np.random.default_rng(0).permutation(len(photos))]
    groups = {
        name: [path for path in photos if path.name.split("_")[2] == code] for code, name in UTKFACE_RACES.items()
    }
    return by_group({name: paths[: UNALTERED_FACES["utkface"]] for name, paths in groups.items()})


def london(data):
    faces = views_of(validation_files(data, "london"), 4)
    scores, losses = scores_of(faces), london_losses(faces)
    return {
        model: {"rank_correlation": rank_correlation(scores[:, index], losses[:, index])}
        for index, model in enumerate(MODELS)
    }


def lfw(_):
    scores = scores_of(views_of([Path(path) for path in lfw_photos(200)], 0))[..., 0]
    return {
        model: {"poor": np.mean(own < POOR_QUALITY), "median": np.median(own)}
        for model, own in zip(MODELS, scores.T, strict=True)
    }


if __name__ == "__main__":
    publish("quality", {part.__name__: part(data_folder()) for part in (london, fairface, utkface, lfw)})

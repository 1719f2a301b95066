"""Measure how far an audit on generated people carries over: to the London Set for yaw, and Yale B for light."""

import cv2
import numpy as np
from matplotlib.figure import Figure
from scipy.stats import spearmanr

import faceproof as fp
from benchmarks.common import RESULTS, data_folder, publish
from faceproof.auditing.render_conditions import hard_light
from faceproof.datasets.layouts import read_dataset
from faceproof.geometry.alignment import align, similarity_transform
from faceproof.metrics.verification import threshold_at
from faceproof.recognition.recognizer import backend_of
from faceproof.report.plots import COLOURS

FMR = 1e-3
LONDON_YAWS = {"front": 0, "3quarter": 45, "profile": 90}  # nominal: the set gives no angles
FIGURES = ("fnmr", "no_face", "similarity_drop")


def yaw(recognizer):
    audit = fp.audit(recognizer, conditions="yaw", seed=100)
    rows = [row for row in audit.rows if row["condition"] in ("clean", "yaw")]
    generated = {
        level: {name: np.mean([row[name] for row in rows if row["level"] == level]) for name in FIGURES}
        for level in sorted({int(row["level"]) for row in rows})
    }
    samples = read_dataset(data_folder() / "london")[0].samples
    table = recognizer.embed_many(samples.paths)
    by_path = dict(zip(table.paths, table.embeddings, strict=True))
    vectors, people = np.array([by_path.get(path, np.zeros(128)) for path in samples.paths]), samples.people()
    views = np.array([view.rpartition("_")[2] for view in samples.columns["view"]])
    references, scores = people[samples.is_reference], vectors @ vectors[samples.is_reference].T
    same, front = people[:, None] == references, (views == "front") & ~samples.is_reference
    threshold, real = threshold_at(scores[front][~same[front]], FMR), {}
    for view, angle in LONDON_YAWS.items():
        genuine = scores[same & ((views == view) & ~samples.is_reference)[:, None]]
        drop = scores[front][same[front]].mean() - genuine[genuine != 0].mean()
        real[angle] = dict(zip(FIGURES, (np.mean(genuine < threshold), np.mean(genuine == 0), drop), strict=True))
    thresholds = {"generated": rows[0]["threshold"], "london": threshold}
    return {"generated": generated, "london": real, "thresholds": thresholds}


def light(recognizer):
    """Use grey crops with known landmarks on both sides, as the detector's failures on Yale B would hide the rest."""
    samples = read_dataset(data_folder() / "yaleb")[0].samples
    crops, people = [fp.read_image(path) for path in samples.paths], samples.people()
    directions = np.array([samples.columns["azimuth"], samples.columns["elevation"]], int).T
    padded = [np.pad(crops[row], ((60, 60), (60, 60), (0, 0))) for row in np.flatnonzero(samples.is_reference)]
    landmarks = np.median([found[0].landmarks - 60 for found in map(recognizer.detect, padded) if found], axis=0)
    lit = np.mean([crop for crop, (azimuth, _) in zip(crops, directions, strict=True) if azimuth > 30], axis=(0, 1, 3))
    to_right = np.sign(lit[len(lit) // 2 :].sum() - lit[: len(lit) // 2].sum())

    faces, distinct = fp.GeneratedFaces(seed=100, identities=people.max() + 1, grid={}), np.unique(directions, axis=0)
    rendered = []
    for face in faces:
        matrix = similarity_transform(face.landmarks, landmarks)
        for azimuth, elevation in distinct.tolist():
            image = faces.render(face.row, **hard_light(to_right * azimuth, elevation)).image
            grey = cv2.warpAffine(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), matrix, crops[0].shape[1::-1])
            rendered.append(fp.read_image(grey))

    subset_of = dict(zip(map(tuple, directions), samples.columns["light"], strict=True))

    def curve(crops, people, directions):
        model = backend_of(recognizer).model  # the recogniser itself refuses the blackest crops
        vectors = model.embed_crops([align(crop, landmarks, model.spec.alignment) for crop in crops])
        front, subsets = ~directions.any(axis=1), np.array([subset_of[tuple(angles)] for angles in directions])
        scores, same = vectors @ vectors[front].T, people[:, None] == people[front]
        mild = (subsets == subset_of[0, 0]) & ~front
        threshold, genuine = threshold_at(scores[mild][~same[mild]], FMR), scores[same]
        rejected = {name: np.mean(genuine[(subsets == name) & ~front] < threshold) for name in sorted(set(subsets))}
        return rejected, [genuine[(directions == angles).all(axis=1)].mean() for angles in distinct if angles.any()]

    real, real_scores = curve(crops, people, directions)
    generated_rates, generated_scores = curve(
        rendered, np.repeat(np.arange(len(faces)), len(distinct)), np.tile(distinct, (len(faces), 1))
    )
    ranks = {"directions": len(real_scores), "rank_correlation": spearmanr(real_scores, generated_scores).statistic}
    return {"generated": generated_rates, "yaleb": real} | ranks


def plot(results):
    figure = Figure((8.4, 3), layout="constrained")
    by_yaw, by_light = figure.subplots(1, 2, sharey=True)
    yaws = [("generated", "Generated", "o-"), ("london", "London Set", "s")]
    for colour, (name, title, line) in zip(COLOURS, yaws, strict=False):
        rows = results["yaw"][name]
        by_yaw.plot(list(rows), [row["fnmr"] for row in rows.values()], line, color=colour, label=title)
    lights = [("generated", "Generated", "o-"), ("yaleb", "Yale B", "s-")]
    for colour, (name, title, line) in zip(COLOURS, lights, strict=False):
        rates = results["light"][name]
        by_light.plot(list(rates), list(rates.values()), line, color=colour, label=title)
    by_yaw.set(xlabel="Yaw, in degrees", ylabel="Genuine pairs rejected", xticks=range(0, 91, 15))
    by_yaw.yaxis.set_major_formatter(lambda value, _: f"{value:.0%}")
    by_light.set(xlabel="Light, from the camera's axis")
    for axes in (by_yaw, by_light):
        axes.legend(frameon=False)
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(RESULTS / "transfer.png", dpi=100)


if __name__ == "__main__":
    built_in = fp.Recognizer(flat_threshold=True, workers=None)
    measured = {"light": light(built_in), "yaw": yaw(built_in)}
    plot(measured)
    publish("transfer", measured)

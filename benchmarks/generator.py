"""The generator's speed, memory and repeatability, and how well the built-in stack finds and tells apart its people."""

import hashlib
import statistics
import tempfile
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression, RidgeCV

import faceproof as fp
from benchmarks.common import FACEPROOF, data_folder, publish
from benchmarks.memory import cost
from benchmarks.speed import one_core, run, seconds
from faceproof.datasets.validation_split import validation_files
from faceproof.metrics.verification import error_curve

SEEDS = range(100, 105)  # None of these was looked at while the model and the defaults were made.
WITHIN_30 = {"uniform": (-30, 30)}
FLAT_LIGHT = {"contrast": 0, "brightness": 1, "variety": 0}  # no shading at all
FRONTAL_LIGHT = {"kind": "gradient", "azimuth": 0, "elevation": 0, "contrast": 0.2, "brightness": 1}  # "staticFrontal"


def speed():
    """Return pictures per second, including the making of each person. The jobs take turns, to share any noise."""
    recognizer = fp.Recognizer(engine="onnxruntime", threads=1)
    crops = [recognizer.align(face.image) for face in fp.GeneratedFaces(identities=10, pose={"yaw": 0})]
    sets = {
        "default": {},
        "one person's grid": {"identities": 1, "grid": {"yaw": {"from": -90, "to": 90, "step": 1.81}}},
        "cast shadows": {"light": {"shadows": True}},
        "112 px": {"size": 112},
        "64 px": {"size": 64},
    }

    def render(faces):
        for face in faces:
            assert len(face.image) + len(face.landmarks)

    turns = [
        {
            name: seconds(render, fp.GeneratedFaces(**{"identities": 10, "seed": seed} | changes))
            for name, changes in sets.items()
        }
        | {"embedding crops on onnxruntime": seconds(recognizer.embed_crops, crops)}
        for seed in range(10)
    ][1:]
    return {name: 100 / statistics.median(turn[name] for turn in turns) for name in turns[0]}


def embedded(recognizer, faces):
    """Return a unit vector for each face, or zeros where the head was not found."""
    vectors = np.zeros((len(faces), 128))
    for row, face in enumerate(faces):
        found = recognizer.detect(face.image)
        if found and face.mask[tuple(found[0].landmarks.mean(axis=0).astype(int)[::-1])]:
            vectors[row] = recognizer.embed(face.image)
    return vectors


def separation(recognizer, **settings):
    """Score all pairs of the pictures within 30° of yaw. A picture without a face loses all its genuine pairs."""
    rates, found, impostors = [], [], []
    for seed in SEEDS:
        faces = [face for face in fp.GeneratedFaces(seed=seed, **settings) if abs(face.row["yaw"]) <= 30]
        vectors, people = embedded(recognizer, faces), np.array([face.person for face in faces])
        first, second = np.triu_indices(len(faces), 1)
        scores, genuine = np.sum(vectors[first] * vectors[second], axis=1), people[first] == people[second]
        rates.append(error_curve(np.where(scores == 0, -np.inf, scores), genuine).equal_error_rate())
        found += vectors.any(axis=1).tolist()
        impostors.append(scores[~genuine & (scores != 0)].mean())
    return {
        "eer": np.mean(rates),
        "worst_eer": max(rates),
        "found": np.mean(found),
        "impostor_mean": np.mean(impostors),
    }


def steering(recognizer):
    """Check that generated people have the sex and age asked for, by linear probes fitted to UTKFace."""
    table = recognizer.embed_many(validation_files(data_folder(), "utkface"))
    ages, sexes = np.array([Path(path).name.split("_")[:2] for path in table.paths], int).T
    age_of, sex_of = RidgeCV([1e-3, 1e-2, 0.1]).fit(table.embeddings, ages), LogisticRegression(C=1e3, max_iter=1000)
    sex_of.fit(table.embeddings, sexes == 0)

    def people(**settings):
        vectors = embedded(
            recognizer, fp.GeneratedFaces(seed=SEEDS[0], identities=100, per_identity=1, people=settings)
        )
        return vectors[vectors.any(axis=1)]

    return {
        "judged male": {sex: sex_of.predict(people(sex=sex)).mean() for sex in ("female", "male")},
        "judged age": {age: age_of.predict(people(age=age)).mean() for age in (20, 40, 60, 80)},
    }


def files(scratch):
    digests, times = {}, {}
    for workers in (1, 2, 3):
        out = scratch / f"by-{workers}"
        times[workers] = seconds(
            run, [*FACEPROOF, "generate", "--out", out, "--identities", "200", "--workers", str(workers)]
        )
        digests[workers] = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(out.rglob("*.*")))).hexdigest()
    peaks = {
        10 * count: cost("generate", "--out", scratch / str(count), "--identities", count)["peak_mb"]
        for count in (100, 1000)
    }
    rates = {workers: 2000 / times[workers] for workers in (1, 2)}
    return {"same_bytes": len(set(digests.values())) == 1, "png_files_per_second": rates, "peak_mb": peaks}


if __name__ == "__main__":
    with one_core():
        results = {"per_second_on_one_core": speed()}
    with tempfile.TemporaryDirectory() as folder:
        results |= files(Path(folder))
    built_in = fp.Recognizer()
    results["30 people"] = {
        "flat light": separation(built_in, pose={"yaw": WITHIN_30}, light=FLAT_LIGHT),
        "frontal light": separation(built_in, pose={"yaw": WITHIN_30}, light=FRONTAL_LIGHT),
        "default": separation(built_in),
        "default, spread 0.5": separation(built_in, people={"spread": 0.5}),
        "yaw and pitch anywhere within 30°": separation(built_in, pose={"yaw": WITHIN_30, "pitch": WITHIN_30}),
    }
    publish("generator", results | steering(built_in))

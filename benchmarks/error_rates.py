"""The error rates that people outside the calibration get, with each pair's own threshold and with a flat one."""

import csv
import sys
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

import faceproof as fp
from benchmarks.common import data_folder, publish, published
from faceproof.auditing.selectors import plan_conditions
from faceproof.datasets.protocols import Samples
from faceproof.evaluation.embedding import Embedder
from faceproof.evaluation.views import CLEAN, View
from faceproof.media.discovery import find_media
from faceproof.recognition.decisions import operating_point
from faceproof.recognition.recognizer import backend_of
from faceproof.storage.journal import Journal

MODELS = {
    "mobileface": {"model": "mobileface"},
    "mobileface-robust": {"model": "mobileface", "robust": True},
    "dlib": {},
    "mobileface-small": {"model": "mobileface-small"},
    "dlib-robust": {"robust": True},
}
FMR, FPIR = 1e-3, 0.01
REPEATED = 0.55  # Two unlabelled photos are taken for one person if `mobileface` finds them this alike.
UTKFACE_RACES = ("White", "Black", "Asian", "Indian")
UTKFACE_PER_GROUP, DEGRADED_FACES = 1000, 200


@cache
def recognizer_of(name):
    return fp.Recognizer(workers=None, **MODELS[name])


@cache
def embedded(name, paths, views=(CLEAN,)):
    """Return the vectors (views, N, D), which are zero where no face was found."""
    return Embedder(recognizer_of(name), Journal(None))(Samples(list(paths), root=str(data_folder())), views).vectors


def distinct(paths):
    """Return whether each photo is the first of its person."""
    vectors = embedded("mobileface", paths)[0]
    return ~np.triu(vectors @ vectors.T > REPEATED, 1).any(axis=0)


def fairface():
    with (data_folder() / "fairface/labels.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["path"].startswith("validation")]
    rows.sort(key=lambda row: row["path"])
    return tuple(str(data_folder() / "fairface" / row["path"]) for row in rows), np.array([row["race"] for row in rows])


def utkface():
    paths, races = [], []
    for code, race in enumerate(UTKFACE_RACES):
        members = [path for path in find_media(data_folder() / "utkface") if Path(path).name.split("_")[2] == str(code)]
        count = min(UTKFACE_PER_GROUP, len(members))
        paths += [members[index * len(members) // count] for index in range(count)]
        races += [race] * count
    return tuple(paths), np.array(races)


def rules(name):
    return {rule: operating_point(recognizer_of(name).spec, FMR, None, flat=rule == "flat") for rule in ("own", "flat")}


def times_asked(name, vectors, people=None):
    """Return the false match rate among all pairs of different people, as a multiple of the asked one."""
    people = np.arange(len(vectors)) if people is None else people
    vectors, people = vectors[vectors.any(axis=1)], people[vectors.any(axis=1)]
    pairs, similarities = people[:, None] < people, vectors @ vectors.T
    matches = {rule: (similarities >= point.thresholds(vectors, vectors))[pairs] for rule, point in rules(name).items()}
    return {"pairs": int(pairs.sum())} | {rule: float(matched.mean() / FMR) for rule, matched in matches.items()}


def rejected(name, first, second):
    """Return the share of these genuine pairs that is rejected. A pair that lacks a face counts as rejected."""
    similarities, has_faces = (first * second).sum(axis=1), first.any(axis=1) & second.any(axis=1)
    return {"pairs": len(first)} | {
        rule: float(1 - np.mean(has_faces & (similarities >= point.thresholds(first, second, paired=True))))
        for rule, point in rules(name).items()
    }


def false_alarms(name, vectors):
    """Enrol half of a group and search with the other half, ten times over."""
    vectors, rng, shares = vectors[vectors.any(axis=1)], np.random.default_rng(0), {"own": [], "flat": []}
    flat = fp.Recognizer(flat_threshold=True, **MODELS[name])
    for _ in range(10):
        enrolled, strangers = np.array_split(rng.permutation(vectors), 2)
        with tempfile.TemporaryDirectory() as scratch:
            with fp.Gallery(Path(scratch, "g.db"), flat) as gallery:
                gallery.add_embeddings([str(number) for number in range(len(enrolled))], enrolled)
            for rule, recognizer in (("own", recognizer_of(name)), ("flat", flat)):
                with fp.Gallery(Path(scratch, "g.db"), recognizer) as gallery:
                    shares[rule].append(np.mean([hit.name is not None for hit in gallery.search(strangers, fpir=FPIR)]))
    return {rule: float(np.mean(values)) for rule, values in shares.items()}


def by_group(name, paths, groups):
    vectors, kept = embedded(name, paths)[0], distinct(paths)
    members = {str(group): vectors[kept & (groups == group)] for group in np.unique(groups)}
    return {group: times_asked(name, faces) | {"fpir": false_alarms(name, faces)} for group, faces in members.items()}


def labelled(name, folder):
    paths = tuple(find_media(data_folder() / folder))
    vectors, people = embedded(name, paths)[0], np.array([Path(path).parent.name for path in paths])
    first, second = np.nonzero(np.triu(people[:, None] == people, 1))
    return times_asked(name, vectors, people) | {"rejected": rejected(name, vectors[first], vectors[second])}


def london(name):
    """Return what each group loses: its other views against its neutral front. The labels are the London Set's."""
    with (data_folder() / "london/london_faces_info.csv").open() as file:
        ethnicity = {row["face_id"]: row["face_eth"] for row in csv.DictReader(file)}
    paths = tuple(find_media(data_folder() / "london"))
    vectors, people = embedded(name, paths)[0], np.array([Path(path).name[:3] for path in paths])
    is_front = np.array([Path(path).parent.name == "neutral_front" for path in paths])
    fronts = dict(zip(people[is_front], vectors[is_front], strict=True))
    references, groups = (
        np.array([fronts[person] for person in people]),
        np.array([ethnicity.get(one, "") for one in people]),
    )
    chosen = {str(group): ~is_front & (groups == group) for group in np.unique(groups)}
    return {
        group: rejected(name, references[rows], vectors[rows])
        for group, rows in chosen.items()
        if group and rows.sum() > 40
    }


def both_degraded(name):
    """Put both faces into the hardest level of each kind of the default audit."""
    hardest = {condition.kind: condition for condition in plan_conditions(None, quick=True, generated=False)}
    views = tuple(View(condition, kind == "misalignment") for kind, condition in hardest.items())
    paths, _ = fairface()
    one_each = list({Path(path).parent.name: path for path in find_media(data_folder() / "lfw")}.values())
    sets = {
        "fairface": np.array(paths)[distinct(paths)][-DEGRADED_FACES:].tolist(),
        "lfw": one_each[:: len(one_each) // DEGRADED_FACES][:DEGRADED_FACES],
    }
    return {
        title: {
            kind: times_asked(name, vectors)
            for kind, vectors in zip(hardest, embedded(name, tuple(photos), views), strict=True)
        }
        for title, photos in sets.items()
    }


def measure(name):
    results = {"fairface": by_group(name, *fairface()), "utkface": by_group(name, *utkface())}
    results["mfr2"] = labelled(name, "mfr2")
    if name in ("mobileface", "dlib"):
        results |= {"london": london(name), "both_degraded": both_degraded(name)}
    return results | {"device": backend_of(recognizer_of(name)).model.device}


if __name__ == "__main__":
    for model in sys.argv[1:] or MODELS:
        publish("error_rates", published("error_rates") | {model: measure(model)})

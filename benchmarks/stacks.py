"""Each calibrated model with its own detector, side by side: on LFW, in a gallery, under masks and in profile."""

import sys
import tempfile
from pathlib import Path

import numpy as np

import faceproof as fp
from benchmarks.common import data_folder, publish
from faceproof.datasets.layouts import read_dataset
from faceproof.evaluation.figures import verification_figures
from faceproof.media.discovery import find_media
from faceproof.metrics.pair_scores import pair_scores

STACKS = {
    "dlib": {},
    "mobileface": {"model": "mobileface"},
    "mobileface float32": {"model": "mobileface", "precision": "float32"},
    "mobileface-small": {"model": "mobileface-small"},
}
FMR, FPIR, GALLERY = 1e-3, 0.01, 1000


def embedded(recognizer, paths):
    """Return a row for each path, which is zero where no face was found."""
    table = recognizer.embed_many(list(paths))
    vectors, rows = np.zeros((len(paths), table.embeddings.shape[1]), np.float32), dict(map(reversed, enumerate(paths)))
    vectors[[rows[path] for path in table.paths]] = table.embeddings
    return vectors


def pair_list(recognizer, folder):
    protocol = read_dataset(folder)[0]
    paths = list(protocol.samples.paths)
    vectors = embedded(recognizer, paths)
    figures = verification_figures(pair_scores(vectors, protocol.pairs.indices), protocol.pairs, on_grid=False)
    results = {key: figures[key] for key in ("accuracy", "accuracy_std", "eer")}
    results["photos_without_a_face"] = int((~vectors.any(axis=1)).sum())
    return results, vectors, np.array([Path(path).parent.name for path in paths])


def rejected(recognizer, vectors, people):
    """Return the share of all genuine pairs that fall below the flat threshold."""
    first, second = np.nonzero(np.triu(people[:, None] == people, 1))
    return float(np.mean((vectors[first] * vectors[second]).sum(axis=1) < recognizer.threshold(FMR)))


def gallery_search(recognizer, vectors, people):
    """Enrol one photo each of 1,000 people who have two. Search with their second photo, and with all strangers."""
    vectors, people = vectors[vectors.any(axis=1)], people[vectors.any(axis=1)]
    names, counts = np.unique(people, return_counts=True)
    enrolled = np.random.default_rng(0).permutation(names[counts > 1])[:GALLERY]
    first, second = np.array([np.flatnonzero(people == name)[:2] for name in enrolled]).T
    with tempfile.TemporaryDirectory() as scratch, fp.Gallery(Path(scratch, "g.db"), recognizer) as gallery:
        gallery.add_embeddings(enrolled.tolist(), vectors[first])
        named = [found.name for found in gallery.search(vectors[second], fpir=FPIR)]
        alarms = [found.name is not None for found in gallery.search(vectors[~np.isin(people, enrolled)], fpir=FPIR)]
    return {"named": float(np.mean(np.array(named) == enrolled)), "false_alarms": float(np.mean(alarms))}


def profiles_rejected(recognizer, london):
    """Compare each of the 408 profiles with that person's neutral front, as `verify` decides."""
    fronts = {Path(path).name[:3]: path for path in find_media(london / "neutral_front")}
    profiles = [path for path in find_media(london) if "profile" in Path(path).parent.name]

    def is_rejected(path):
        try:
            return not recognizer.verify(fronts[Path(path).name[:3]], path, fmr=FMR)
        except fp.NoFaceError:
            return True

    return float(np.mean([is_rejected(path) for path in profiles]))


def measure(data, settings):
    recognizer = fp.Recognizer(workers=None, **settings)
    lfw, vectors, people = pair_list(recognizer, data / "lfw")
    return {
        "device": recognizer.device,
        "lfw": lfw | {"genuine_pairs_rejected": rejected(recognizer, vectors, people)},
        "gallery": gallery_search(recognizer, vectors, people),
        "mfr2": pair_list(recognizer, data / "mfr2")[0],
        "london_profiles_rejected": profiles_rejected(recognizer, data / "london"),
    }


if __name__ == "__main__":
    publish("stacks", {name: measure(data_folder(), STACKS[name]) for name in sys.argv[1:] or STACKS})

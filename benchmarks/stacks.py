"""Each calibrated model with its own detector, side by side: on LFW, in a gallery, under masks and in profile."""

import sys
import tempfile
from pathlib import Path

import numpy as np

import faceproof as fp
from benchmarks.common import data_folder, publish, published
from faceproof.datasets.layouts import read_dataset
from faceproof.evaluation.figures import verification_figures
from faceproof.media.discovery import find_media
from faceproof.metrics.pair_scores import pair_scores
from faceproof.recognition.recognizer import backend_of

STACKS = {
    "dlib": {},
    "mobileface": {"model": "mobileface"},
    "mobileface float32": {"model": "mobileface", "precision": "float32"},
    "mobileface-small": {"model": "mobileface-small"},
    "mobileface robust": {"model": "mobileface", "robust": True},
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


def matches(recognizer, first, second, **options):
    """Decide all pairs, or with `paired` each row's, as `verify` does."""
    thresholds = backend_of(recognizer).operating_point(FMR, None).thresholds(first, second, **options)
    return ((first * second).sum(axis=1) if options else first @ second.T) >= thresholds


def rejected(recognizer, first, second):
    has_faces = first.any(axis=1) & second.any(axis=1)
    return float(1 - np.mean(has_faces & matches(recognizer, first, second, paired=True)))


def false_matches_of_sets(recognizer, vectors, people):
    """Pool three photos of everyone who has as many, and compare all those people."""
    names, counts = np.unique(people, return_counts=True)
    means = np.array([vectors[people == name][:3].mean(axis=0) for name in names[counts >= 3]])
    return float(matches(recognizer, means, means)[np.triu_indices(len(means), 1)].mean())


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


def london_pairs(recognizer, london):
    """Return the vectors of the 408 profiles, and those of the same people's neutral fronts."""
    fronts = {Path(path).name[:3]: path for path in find_media(london / "neutral_front")}
    profiles = [path for path in find_media(london) if "profile" in Path(path).parent.name]
    front_vectors = dict(zip(fronts, embedded(recognizer, list(fronts.values())), strict=True))
    return embedded(recognizer, profiles), np.array([front_vectors[Path(path).name[:3]] for path in profiles])


def measure(data, settings):
    recognizer = fp.Recognizer(workers=None, **settings)
    lfw, vectors, people = pair_list(recognizer, data / "lfw")
    results = {"device": recognizer.device, "lfw": lfw, "mfr2": pair_list(recognizer, data / "mfr2")[0]}
    first, second = np.nonzero(np.triu(people[:, None] == people, 1))
    profiles = london_pairs(recognizer, data / "london")
    for rule, deciding in (("own", recognizer), ("flat", fp.Recognizer(flat_threshold=True, **settings))):
        results[rule] = {
            "lfw_genuine_pairs_rejected": rejected(deciding, vectors[first], vectors[second]),
            "london_profiles_rejected": rejected(deciding, *profiles),
            "false_matches_of_sets": false_matches_of_sets(deciding, vectors, people),
            "gallery": gallery_search(deciding, vectors, people),
        }
    return results


if __name__ == "__main__":
    for stack in sys.argv[1:] or STACKS:
        publish("stacks", published("stacks") | {stack: measure(data_folder(), STACKS[stack])})

"""Measure face_recognition with its default settings, on the pairs and folds of `benchmarks.accuracy`."""

from types import SimpleNamespace

import numpy as np

import faceproof as fp
from benchmarks.common import data_folder, publish
from faceproof.datasets.layouts import read_dataset
from faceproof.geometry.faces import prominence
from faceproof.metrics.verification import cross_validated
from tools.batches import on_each

# face_recognition_models imports pkg_resources, which setuptools no longer has. This stand-in imports faster.
IMPORT_PEER = """
import os, sys, types
sys.modules["pkg_resources"] = types.SimpleNamespace(
    resource_filename=lambda package, name: os.path.join(os.path.dirname(sys.modules[package].__file__), name))
import face_recognition
def encode(path):
    return face_recognition.face_encodings(face_recognition.load_image_file(path))
"""


def imported_peer():
    exec(IMPORT_PEER, names := {})
    return SimpleNamespace(**names)


def encoding(path):
    """Encode the face that faceproof would choose among those that the peer finds. Without a face, return NaNs."""
    peer = imported_peer().face_recognition
    photo = peer.load_image_file(path)

    def rank(location):
        top, right, bottom, left = location
        return prominence(fp.Face(np.array([left, top, right, bottom], float), np.zeros((5, 2)), 1), photo.shape)

    chosen = sorted(peer.face_locations(photo), key=rank)[-1:]
    return peer.face_encodings(photo, chosen)[0] if chosen else np.full(128, np.nan)


def accuracy(name):
    """Score by the peer's Euclidean distance. As in `evaluate`, a pair with a faceless photo counts as rejected."""
    protocol = read_dataset(data_folder() / name)[0]
    vectors, pairs = np.array(on_each(encoding, protocol.samples.paths, name)), protocol.pairs
    distances = np.linalg.norm(vectors[pairs.indices[:, 0]] - vectors[pairs.indices[:, 1]], axis=1)
    found = ~np.isnan(distances)
    correct = cross_validated(np.where(found, -distances, -np.inf), pairs.genuine, pairs.folds)
    return {
        "accuracy": correct.mean(),
        "accuracy_where_it_finds_both_faces": correct[found].mean(),
        "pairs": len(correct),
        "photos": len(vectors),
        "photos_without_a_face": int(np.isnan(vectors[:, 0]).sum()),
    }


if __name__ == "__main__":
    publish("peer", {name: accuracy(name) for name in ("mfr2", "lfw")})

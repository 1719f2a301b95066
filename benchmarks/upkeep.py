"""Measure how well enrolment and `gallery check` find photos that were put under the wrong name."""

import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

import faceproof as fp
from benchmarks.common import data_folder, publish
from faceproof.media.discovery import labelled_media

PEOPLE, PHOTOS, WRONG = 250, 3, 100


def measure(model, people):
    """Enrol three LFW photos of each person, then 50 photos of strangers and 50 of each other under wrong names."""
    names = [name for name, photos in people.items() if len(photos) > PHOTOS][:PEOPLE]
    strangers = [photos[0] for photos in people.values() if len(photos) == 1][: WRONG // 2]
    misplaced = strangers + [people[name][PHOTOS] for name in names[-WRONG // 2 :]]
    with tempfile.TemporaryDirectory() as folder, fp.Gallery(Path(folder, "g.db"), fp.Recognizer(model)) as gallery:
        right = [face for name in names for face in gallery.add(name, people[name][:PHOTOS]).added]
        wrong = [face for name, photo in zip(names, misplaced, strict=False) for face in gallery.add(name, photo).added]
        doubted = {doubt.face.id for doubt in gallery.check()}
    return {
        kind: {
            "faces": len(faces),
            "warned_at_enrolment": float(np.mean([face.doubted for face in faces])),
            "doubted_by_check": float(np.mean([face.id in doubted for face in faces])),
        }
        for kind, faces in (("right", right), ("wrong", wrong))
    }


if __name__ == "__main__":
    photos_by_name = defaultdict(list)
    for person, path in labelled_media(data_folder() / "lfw")[0]:
        photos_by_name[person].append(path)
    publish("upkeep", {model: measure(model, photos_by_name) for model in ("dlib", "mobileface")})

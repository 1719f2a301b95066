"""The named detectors side by side, on validation data alone. This is how `mobileface` got its detector."""

import sys
import time

import cv2
import numpy as np

import faceproof as fp
from benchmarks.common import data_folder, publish
from faceproof.datasets.validation_split import validation_files
from faceproof.media.discovery import find_media

DETECTORS = ("yunet-large", "yunet", "mtcnn")
SIDE = 450
SMALL_FACE = 32  # This is the default --min-face.


def tilted(photo):
    matrix = cv2.getRotationMatrix2D((SIDE / 2, SIDE / 2), 35, 1)
    return cv2.warpAffine(photo, matrix, (SIDE, SIDE), borderMode=cv2.BORDER_REPLICATE)


def in_scene(photo, face, scene):
    """Shrink a portrait until its face is as small as may be wanted, and put it into a large picture."""
    side = round(SIDE * SMALL_FACE / min(face.box[2:] - face.box[:2]))
    scene = cv2.resize(scene, (640, 480))
    scene[101 : 101 + side, 203 : 203 + side] = cv2.resize(photo, (side, side), interpolation=cv2.INTER_AREA)
    return scene


def london_probes(data):
    """Return each person's neutral front, and the (person, photo) pairs of each condition."""
    scenes = [fp.read_image(path) for path in validation_files(data, "textures")]
    judge, references, probes = fp.Recognizer("mobileface"), {}, {}
    for number, path in enumerate(validation_files(data, "london")):
        person, view = path.stem.partition("_")[0], path.parent.name
        photo = cv2.resize(fp.read_image(path), (SIDE, SIDE), interpolation=cv2.INTER_AREA)
        if view == "neutral_front":
            references[person], versions = photo, {}
        elif view.endswith("profile"):
            versions = {"profile": photo}
        elif view in ("smiling_front", "neutral_left_3quarter"):
            face = judge.detect(photo)[0]
            masked = fp.Degradation("mask", 0.8)(photo, face.landmarks, item=number)
            versions = {
                "unaltered": photo,
                "masked": masked,
                "tilted by 35 degrees": tilted(photo),
                "turned by quarters": np.rot90(photo, 1 + number % 3),
                "masked and turned": np.rot90(masked, 1 + number % 3),
                "small": in_scene(photo, face, scenes[number % len(scenes)]),
                "small and masked": in_scene(masked, face, scenes[number % len(scenes)]),
            }
        else:
            continue
        for condition, version in versions.items():
            probes.setdefault(condition, []).append((person, version))
    return references, probes


def similarity(recognizer, reference, photo):
    try:
        return float(reference @ recognizer.embed(photo))
    except fp.NoFaceError:
        return None


def measure(detector, data, references, probes):
    recognizer = fp.Recognizer("mobileface", detector=detector, threads=1)
    references = {person: recognizer.embed(photo) for person, photo in references.items()}
    results = {}
    for condition, pairs in probes.items():
        scores = [similarity(recognizer, references[person], photo) for person, photo in pairs]
        found = [score for score in scores if score is not None]
        results[condition] = {"found": len(found) / len(scores), "mean_similarity": sum(found) / len(found)}
    fairface = list(find_media(data / "fairface/validation"))[-1000:]
    started = time.process_time()
    found = sum(bool(result.faces) for result in recognizer.detect_many(fairface))
    results["fairface"] = {"found": found / len(fairface), "ms": time.process_time() - started}
    textures = recognizer.detect_many(validation_files(data, "textures"))
    return results | {"textures_with_a_face": sum(bool(result.faces) for result in textures)}


if __name__ == "__main__":
    data = data_folder()
    london = london_probes(data)
    publish("detectors", {name: measure(name, data, *london) for name in sys.argv[1:] or DETECTORS})

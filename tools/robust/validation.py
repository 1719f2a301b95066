"""The figures by which the robust weights are chosen, on the validation split alone."""

from pathlib import Path

import numpy as np

import faceproof as fp
from faceproof.datasets.protocols import Samples
from faceproof.datasets.validation_split import validation_files
from faceproof.evaluation.embedding import Embedder
from faceproof.evaluation.views import CLEAN, View
from faceproof.media.discovery import find_media
from faceproof.metrics.verification import error_curve
from faceproof.recognition.recognizer import backend_of
from faceproof.storage.journal import Journal

ON_PHOTOS = {
    "rectangle": fp.Degradation("rectangle", 0.15, "nose"),
    "word": fp.Degradation("word", 0.5, "eyes"),
    "cloth": fp.Degradation("cloth", 0.65),
    "blob": fp.Degradation("blob", 0.2),
    "sunglasses": fp.Degradation("sunglasses", 1),
}
PARTIAL_PHOTOS = {
    "patch": fp.Degradation("patch", 0.3, "left_eye"),
    "left half": lambda photo, landmarks, item: np.ascontiguousarray(photo[:, : int(landmarks[2, 0])]),
    "upper half": lambda photo, landmarks, item: photo[: int(landmarks[2, 1])],
}
UNSEEN_MARKS = {kind: fp.Degradation(kind, level) for kind, level in (("fence", 0.3), ("confetti", 0.25))}
TO_SPOT = {
    "small word": fp.Degradation("word", 0.1, "nose"),
    "large word": ON_PHOTOS["word"],
    "caption": fp.Degradation("caption", 0.2, "other_fonts"),
    "small rectangle": fp.Degradation("rectangle", 0.05, "eyes"),
    "large rectangle": ON_PHOTOS["rectangle"],
} | {name: ON_PHOTOS[name] for name in ("cloth", "sunglasses")}


def london(data: Path) -> Samples:
    paths = [path for path in validation_files(data, "london") if "profile" not in str(path)]
    return Samples(list(map(str, paths)), [path.name.partition("_")[0] for path in paths], root=str(data))


def recogniser_figures(models: dict[str, fp.Recognizer], data: Path, folder: Path, conditions: dict) -> dict:
    """Measure each model under each condition, against dlib's embeddings of the clean photos.

    The figures are the rank-1 rate of 400 of the folder's faces among 1,000, and the London people's equal error rate.
    """
    views = {"clean": CLEAN} | {name: View(condition) for name, condition in conditions.items()}
    faces, people = Samples(list(find_media(folder))[:1000], root=str(folder)), london(data)
    gallery, references = (Embedder(fp.Recognizer(), Journal(None))(part).vectors[0] for part in (faces, people))
    same, apart = people.people()[:, None] == people.people(), ~np.eye(len(people), dtype=bool)
    results = {}
    for model, recognizer in models.items():
        embed = Embedder(recognizer, Journal(None))
        probes, photos = (embed(part, list(views.values())).vectors for part in (faces.take(range(400)), people))
        results[model] = {
            name: {
                "rank1": np.mean((probes[index] @ gallery.T).argmax(axis=1) == np.arange(400)),
                "eer": error_curve((photos[index] @ references.T)[apart], same[apart]).equal_error_rate(),
            }
            for index, name in enumerate(views)
        }
    return results


def filled_shares(recognizer: fp.Recognizer, paths: list) -> dict:
    """Return, for each occlusion, the share of crops that the recogniser changes before it embeds them."""
    pipeline = backend_of(recognizer).pipeline
    found = [faces[0].crop for faces in pipeline.aligner.align([fp.read_image(path) for path in paths]) if faces]
    results = {}
    for name, occlude in ({"clean": None} | TO_SPOT).items():
        landmarks = recognizer.spec.alignment.landmarks
        crops = [occlude(crop, landmarks, item=index) if occlude else crop for index, crop in enumerate(found)]
        results[name] = np.mean([(a != b).any() for a, b in zip(crops, pipeline.inpaint(crops), strict=True)])
    return results


def detector_figures(
    detectors: dict[str, fp.Recognizer], data: Path, folder: Path, conditions: dict = ON_PHOTOS
) -> dict:
    """Measure the share of faces that each detector finds, and the share of textures in which it sees a face.

    The error is the landmarks' median distance from the first detector's on the clean photo, as a share of the box.
    Textures are tried as they are, and in seven mirrored, turned and recoloured forms.
    """
    paths = [*list(find_media(folder))[:150], *validation_files(data, "london")[::3]]
    photos = [fp.read_image(path) for path in paths]
    references = backend_of(next(iter(detectors.values()))).aligner.finder.find(photos, prominent_only=True)
    known = [(photo, faces[0]) for photo, faces in zip(photos, references, strict=True) if faces]
    textures = [fp.read_image(path) for path in validation_files(data, "textures")]
    varied = [
        np.ascontiguousarray(np.rot90(texture[:, ::side], turns)[..., ::order])
        for texture in textures
        for side in (1, -1)
        for turns in (0, 1)
        for order in (1, -1)
    ]
    results: dict = {name: {} for name in detectors}
    for condition, degrade in ({"clean": lambda photo, *_, **__: photo} | conditions).items():
        shown = [degrade(photo, face.landmarks, item=index) for index, (photo, face) in enumerate(known)]
        for name, recognizer in detectors.items():
            found = backend_of(recognizer).aligner.finder.find(shown, prominent_only=True)
            errors = np.array([_landmark_error(faces, face) for faces, (_, face) in zip(found, known, strict=True)])
            results[name][condition] = {"found": np.mean(errors < 0.25), "error": np.median(errors[errors < 0.25])}
    for name, recognizer in detectors.items():
        found = backend_of(recognizer).aligner.finder.find(varied)
        has_face = np.reshape([bool(faces) for faces in found], (len(textures), -1))
        results[name]["textures"] = {"with a face": has_face[:, 0].mean(), "with a face, varied": has_face.mean()}
    return results


def _landmark_error(found: list[fp.Face], reference: fp.Face) -> float:
    if not found:
        return np.inf
    return np.linalg.norm(found[0].landmarks - reference.landmarks, axis=1).mean() / reference.area**0.5

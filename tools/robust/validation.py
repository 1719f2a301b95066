"""The figures by which the robust weights are chosen, on the validation split alone."""

from pathlib import Path

import numpy as np

import faceproof as fp
from faceproof.datasets.tables import Samples
from faceproof.datasets.validation import validation_files
from faceproof.evaluation.embedding import Embedder
from faceproof.evaluation.views import CLEAN, View
from faceproof.media.discovery import find_media
from faceproof.metrics.verification import error_curve
from faceproof.recognition.recognizer import backend_of
from faceproof.storage.journal import Journal

ON_CROPS = {
    "rectangle": fp.Degradation("rectangle", 0.15, "nose"),
    "word": fp.Degradation("word", 0.5, "eyes"),
    "cloth": fp.Degradation("cloth", 0.65),
    "patch": fp.Degradation("patch", 0.2, "left_eye"),
    "centred patch": fp.Degradation("centred_patch", 0.25, "mouth"),
}
ON_PHOTOS = {name: ON_CROPS[name] for name in ("rectangle", "word", "cloth")} | {
    "blob": fp.Degradation("blob", 0.2),
    "sunglasses": fp.Degradation("sunglasses", 1),
}
TO_SPOT = {
    "small word": fp.Degradation("word", 0.1, "nose"),
    "large word": ON_CROPS["word"],
    "caption": fp.Degradation("caption", 0.2, "other_fonts"),
    "small rectangle": fp.Degradation("rectangle", 0.05, "eyes"),
    "large rectangle": ON_CROPS["rectangle"],
} | {name: ON_PHOTOS[name] for name in ("cloth", "sunglasses")}


def london(data: Path) -> Samples:
    paths = [path for path in validation_files(data, "london") if "profile" not in str(path)]
    return Samples(list(map(str, paths)), [path.name.partition("_")[0] for path in paths], root=str(data))


def recogniser_figures(
    models: dict[str, fp.Recognizer], data: Path, portraits: Path, conditions: dict = ON_CROPS, *, on_crops: bool = True
) -> dict:
    """For each model and condition: rank-1 of 400 UTKFace faces among dlib's embeddings of all 1,000 clean ones, and
    the London people's equal error rate against dlib's clean photos."""
    views = {"clean": CLEAN} | {name: View(one, on_crops) for name, one in conditions.items()}
    faces, people = Samples(list(find_media(portraits)), root=str(portraits)), london(data)
    gallery, references = (Embedder(fp.Recognizer(), Journal(None))(one).vectors[0] for one in (faces, people))
    same, apart = people.people()[:, None] == people.people(), ~np.eye(len(people), dtype=bool)
    results = {}
    for model, recognizer in models.items():
        embed = Embedder(recognizer, Journal(None))
        probes, photos = (embed(one, list(views.values())).vectors for one in (faces.take(range(400)), people))
        results[model] = {
            name: {
                "rank1": np.mean((probes[at] @ gallery.T).argmax(axis=1) == np.arange(400)),
                "eer": error_curve((photos[at] @ references.T)[apart], same[apart]).equal_error_rate(),
            }
            for at, name in enumerate(views)
        }
    return results


def filled_shares(recognizer: fp.Recognizer, paths: list) -> dict:
    """For each cover, the share of crops that the recogniser changes before it embeds them."""
    pipeline = backend_of(recognizer).pipeline
    found = [faces[0].crop for faces in pipeline.aligner.align([fp.read_image(path) for path in paths]) if faces]
    results = {}
    for name, cover in ({"clean": None} | TO_SPOT).items():
        landmarks = recognizer.spec.alignment.landmarks
        crops = [cover(crop, landmarks, item=at) if cover else crop for at, crop in enumerate(found)]
        results[name] = np.mean([(a != b).any() for a, b in zip(crops, pipeline.inpaint(crops), strict=True)])
    return results


def detector_figures(detectors: dict[str, fp.Recognizer], data: Path, portraits: Path) -> dict:
    """The share of faces that are found, and their landmarks' median distance from those of plain MTCNN on the clean
    photo, as a share of the box. Then the share of textures with a face, as they are and in seven other ways."""
    paths = [*list(find_media(portraits))[:150], *validation_files(data, "london")[::3]]
    photos, plain = [fp.read_image(path) for path in paths], backend_of(fp.Recognizer()).aligner.finder
    known = [(photo, own[0]) for photo, own in zip(photos, plain.find(photos, prominent_only=True), strict=True) if own]
    textures = [fp.read_image(path) for path in validation_files(data, "textures")]
    varied = [
        np.ascontiguousarray(np.rot90(one[:, ::side], turns)[..., ::order])
        for one in textures
        for side in (1, -1)
        for turns in (0, 1)
        for order in (1, -1)
    ]
    results: dict = {name: {} for name in detectors}
    for condition, degrade in ({"clean": lambda photo, *_, **__: photo} | ON_PHOTOS).items():
        shown = [degrade(photo, face.landmarks, item=at) for at, (photo, face) in enumerate(known)]
        for name, recognizer in detectors.items():
            errors = np.array(
                [
                    np.linalg.norm(own[0].landmarks - face.landmarks, axis=1).mean() / face.area**0.5 if own else np.inf
                    for own, (_, face) in zip(
                        backend_of(recognizer).aligner.finder.find(shown, prominent_only=True), known, strict=True
                    )
                ]
            )
            results[name][condition] = {"found": np.mean(errors < 0.25), "error": np.median(errors[errors < 0.25])}
    for name, recognizer in detectors.items():
        seen = np.array([bool(own) for own in backend_of(recognizer).aligner.finder.find(varied)]).reshape(
            len(textures), -1
        )
        results[name]["textures"] = {"with a face": seen[:, 0].mean(), "with a face, varied": seen.mean()}
    return results

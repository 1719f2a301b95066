"""Completion with the shipped weights: python -m benchmarks.completion [PART...]

A part that is not named keeps its last result.
"""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import faceproof as fp
from benchmarks.common import SETTINGS, lfw_photos, publish_parts
from benchmarks.speed import one_core, seconds
from faceproof.auditing.suites import design_suite, suite_conditions
from faceproof.datasets.layouts import read_dataset
from faceproof.datasets.validation import validation_files
from faceproof.evaluation.views import Item, ViewJob
from faceproof.metrics.pair_scores import pair_scores
from faceproof.metrics.verification import cross_validated
from faceproof.recognition.detection.pyramid import Pyramid
from faceproof.recognition.recognizer import backend_of
from faceproof.runtime.engines import Engine, Network
from faceproof.runtime.weights import mtcnn_graph
from tools.batches import on_each
from tools.completion import figures
from tools.completion.graphs import FILE, write_coarse
from tools.robust.data import write_data
from tools.robust.validation import recogniser_figures

STRIDE = 6
PICTURED = 4  # SSIM and landmarks are measured on one photo in so many
REMEDIES = ("none", "coarse", "coarse and fine")
CONDITIONS = suite_conditions("occlusion")  # clean first
KINDS = {kind: np.array([key[0] == kind for key in CONDITIONS]) for kind in ("rectangle", "word")}


def covered_crops(recognizer, row):
    """The crops of `audit --suite occlusion`; None without a face."""
    _, path, key = row
    job = ViewJob(backend_of(recognizer).pipeline, tuple(own[0][0] for own in CONDITIONS.values()), 0, False)
    (face,) = job.locate([item := Item(path, path, b"", key, None)], [fp.read_image(path)])
    return face and [crop for crop, _, _ in job.render(item, face, job.views)]


@dataclass(frozen=True)
class Remedies:
    plain: fp.Recognizer
    completers: list
    landmarker: Network

    def __call__(self, row):
        quality = np.full((3, len(CONDITIONS), 3), np.nan)
        if not (covered := covered_crops(self.plain, row)):
            return np.zeros((len(REMEDIES), len(CONDITIONS), 128)), quality
        clean, shown = (
            covered[0],
            [covered, *(one.inpaint(covered, self.plain.spec.alignment) for one in self.completers)],
        )
        quality[:, 1:, 0] = [[fp.psnr(clean, crop) for crop in crops[1:]] for crops in shown]
        if row[0] % PICTURED == 0:
            quality[..., 1] = [[fp.ssim(clean, crop) for crop in crops] for crops in shown]
            points = np.array([self.landmarks(crops) for crops in shown])
            errors = np.linalg.norm(points - points[0, 0], axis=-1).mean(axis=-1)
            quality[..., 2] = errors / np.linalg.norm(points[0, 0, 0] - points[0, 0, 1])
        return np.array([backend_of(self.plain).model.embed_crops(crops) for crops in shown]), quality

    def landmarks(self, crops):
        """O-Net's five, on the whole crop: no search, so no face is missed."""
        whole = np.array([[0.0, 0, *crops[0].shape[:2]]])
        patches = np.concatenate([Pyramid(crop).patches(whole, 48) for crop in crops])
        return self.landmarker(patches)[:, 5:].reshape(-1, 2, 5).transpose(0, 2, 1)


def suite(data):
    design = design_suite(read_dataset(data / "lfw", own_pairs=True)[0], STRIDE, 0, quick=False)
    return design, [(at, path, design.samples.key(at)) for at, path in enumerate(design.samples.paths)]


def accuracies(names, vectors, pairs):
    """From vectors (remedy, condition, photo, D). The first remedy is none."""
    accuracy = np.array(
        [
            [cross_validated(pair_scores(one, pairs.indices), pairs.genuine, pairs.folds).mean() for one in own]
            for own in vectors
        ]
    )
    results = {"clean": dict(zip(names, accuracy[:, 0], strict=True))}
    for kind, own in KINDS.items():
        means = accuracy[:, own].mean(axis=1)
        results[kind] = {
            name: {"accuracy": mean, "regained": (mean - means[0]) / (accuracy[0, 0] - means[0])}
            for name, mean in zip(names, means, strict=True)
        }
    return results


def occlusion(data):
    """Tables 4.2 and 4.3."""
    design, rows = suite(data)
    with tempfile.TemporaryDirectory() as scratch:
        sources = write_coarse(FILE, Path(scratch, "coarse.onnx")), True
        completers = [backend_of(fp.Recognizer(complete=source)).completer for source in sources]
        job = Remedies(fp.Recognizer(), completers, Network("O-Net", lambda: mtcnn_graph("onet"), Engine()))
        vectors, quality = (np.stack(one, axis=2) for one in zip(*on_each(job, rows, "Photos"), strict=True))
    quality[np.isinf(quality)] = np.nan  # a cover that lies outside the crop
    results = {"design": design.summary} | accuracies(REMEDIES, vectors, design.pairs)
    for kind, own in KINDS.items():
        for name, picture in zip(REMEDIES, np.nanmean(quality[:, own], axis=(1, 2)), strict=True):
            results[kind][name] |= dict(zip(("psnr", "ssim", "landmark_error"), picture, strict=True))
    return results


def hardened(data):
    """Those tables' network that was trained on occlusions, on the same crops."""
    design, rows = suite(data)
    models = [fp.Recognizer(name) for name in ("dlib", "dlib-robust")]

    def embedded(row):
        crops = covered_crops(models[0], row)
        return (
            np.array([backend_of(one).model.embed_crops(crops) for one in models])
            if crops
            else np.zeros((2, len(CONDITIONS), 128))
        )

    return accuracies(("none", "hardened"), np.stack(on_each(embedded, rows, "Photos"), axis=2), design.pairs)


def completing():
    """As the command sets it up."""
    return fp.Recognizer(detector="mtcnn-robust", complete=True)


def captions(_):
    return figures.captions(completing(), lfw_photos(600))


def clean(data):
    sets = {"lfw": lfw_photos(1000), "london": validation_files(data, "london")}
    return {name: figures.unchanged(completing(), paths) for name, paths in sets.items()}


def with_robust(data):
    """Would --robust gain by completing all covers? On the validation split, with covers drawn before detection."""
    models = {
        f"{name}{' complete' * complete}": fp.Recognizer(robust=name == "robust", complete=complete, workers=None)
        for name in ("built-in", "robust")
        for complete in (False, True)
    }
    with tempfile.TemporaryDirectory() as scratch:
        conditions = {
            "rectangle": ("rectangle", 0.15, "nose"),
            "word": ("word", 0.5, "eyes"),
            "caption": ("caption", 0.2),
        }
        conditions = {name: fp.Degradation(*one) for name, one in conditions.items()}
        write_data(data, Path(scratch), validation_only=True)
        return recogniser_figures(models, data, Path(scratch, "validation"), conditions, on_crops=False)


def speed(_):
    """Milliseconds on one core, in turns: for a face in a batch, and for a clean photo."""
    results, photos = {}, lfw_photos(48)
    with one_core():
        crops = [*map(fp.Recognizer().align, photos)]
        for name, settings in SETTINGS.items():
            plain, both = fp.Recognizer(**settings), fp.Recognizer(robust=True, complete=True, **settings)
            jobs = [(backend_of(plain).model.embed_crops, crops), (backend_of(both).pipeline.inpaint, crops)]
            jobs += [(plain.embed_many, photos), (both.embed_many, photos)]
            embedding, completion, *whole = np.median([[seconds(*job) for job in jobs] for _ in range(4)][1:], axis=0)
            results[name] = {
                "embedding": 1000 * embedding / len(crops),
                "completion": 1000 * completion / len(crops),
                "embeddings_worth": completion / embedding,
                "robust_and_complete_to_built_in": whole[1] / whole[0],
            }
    return results


if __name__ == "__main__":
    publish_parts("completion", occlusion, hardened, captions, clean, with_robust, speed)

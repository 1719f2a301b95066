"""Measure face completion with the shipped weights: python -m benchmarks.completion [PART...]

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
from faceproof.datasets.validation_split import validation_files
from faceproof.evaluation.views import Item, ViewJob
from faceproof.metrics.pair_scores import pair_scores
from faceproof.metrics.verification import cross_validated
from faceproof.recognition.detection.pyramid import Pyramid
from faceproof.recognition.recognizer import backend_of
from faceproof.runtime.engines import Engine, Network
from faceproof.runtime.weights import mtcnn_graph
from tools.aggregation import no_vector
from tools.batches import on_each
from tools.completion import figures
from tools.completion.graphs import FILE, write_coarse
from tools.robust.validation import ON_PHOTOS, recogniser_figures

STRIDE = 6
SSIM_STRIDE = 4  # SSIM and landmarks are measured on one photo in this many
REMEDIES = ("none", "coarse", "coarse and fine")
CONDITIONS = suite_conditions("occlusion")  # clean first
KINDS = {kind: np.array([key[0] == kind for key in CONDITIONS]) for kind in ("rectangle", "word")}


def occluded_crops(recognizer, row):
    """Return a photo's crops as in `audit --suite occlusion`, or None if it shows no face."""
    _, path, key = row
    job = ViewJob(backend_of(recognizer).pipeline, tuple(views[0][0] for views in CONDITIONS.values()), 0, False)
    (face,) = job.locate([item := Item(path, path, b"", key, None)], [fp.read_image(path)])
    return [picture.pixels for picture in job.render(item, face, job.views)] if face else None


@dataclass(frozen=True)
class Remedies:
    """For a photo, gives the embeddings and the PSNR, SSIM and landmark error of each remedy and condition."""

    plain: fp.Recognizer
    completers: list
    landmarker: Network

    def __call__(self, row):
        quality = np.full((3, len(CONDITIONS), 3), np.nan)
        if not (occluded := occluded_crops(self.plain, row)):
            return np.zeros((len(REMEDIES), len(CONDITIONS), 128)), quality
        clean = occluded[0]
        by_remedy = [occluded] + [remedy.inpaint(occluded, self.plain.spec.alignment) for remedy in self.completers]
        quality[:, 1:, 0] = [[fp.psnr(clean, crop) for crop in crops[1:]] for crops in by_remedy]
        if row[0] % SSIM_STRIDE == 0:
            quality[..., 1] = [[fp.ssim(clean, crop) for crop in crops] for crops in by_remedy]
            points = np.array([self.landmarks(crops) for crops in by_remedy])
            errors = np.linalg.norm(points - points[0, 0], axis=-1).mean(axis=-1)
            quality[..., 2] = errors / np.linalg.norm(points[0, 0, 0] - points[0, 0, 1])
        return np.array([backend_of(self.plain).model.embed_crops(crops) for crops in by_remedy]), quality

    def landmarks(self, crops):
        """Return O-Net's five landmarks for each whole crop. There is no search, so no face is missed."""
        whole = np.array([[0.0, 0, *crops[0].shape[:2]]])
        patches = np.concatenate([Pyramid(crop).patches(whole, 48) for crop in crops])
        return self.landmarker(patches)[:, 5:].reshape(-1, 2, 5).transpose(0, 2, 1)


def suite(data):
    design = design_suite(read_dataset(data / "lfw", own_pairs=True)[0], STRIDE, 0, quick=False)
    return design, [(index, path, design.samples.key(index)) for index, path in enumerate(design.samples.paths)]


def accuracies(names, vectors, pairs):
    """Score embeddings (remedy, condition, photo, D). The first remedy is the baseline, which changes nothing."""

    def accuracy_of(embeddings):
        return cross_validated(pair_scores(embeddings, pairs.indices), pairs.genuine, pairs.folds).mean()

    accuracy = np.array([list(map(accuracy_of, by_condition)) for by_condition in vectors])
    results = {"clean": dict(zip(names, accuracy[:, 0], strict=True))}
    for kind, is_kind in KINDS.items():
        means = accuracy[:, is_kind].mean(axis=1)
        results[kind] = {
            name: {"accuracy": mean, "regained": (mean - means[0]) / (accuracy[0, 0] - means[0])}
            for name, mean in zip(names, means, strict=True)
        }
    return results


def occlusion(data):
    """Reproduce tables 4.2 and 4.3 of Hörmann's thesis."""
    design, rows = suite(data)
    with tempfile.TemporaryDirectory() as scratch:
        sources = write_coarse(FILE, Path(scratch, "coarse.onnx")), True
        completers = [backend_of(fp.Recognizer(complete=source)).completer for source in sources]
        job = Remedies(fp.Recognizer(), completers, Network("O-Net", lambda: mtcnn_graph("onet"), Engine()))
        vectors, quality = (np.stack(part, axis=2) for part in zip(*on_each(job, rows, "Photos"), strict=True))
    quality[np.isinf(quality)] = np.nan  # an occlusion that lies outside the crop
    results = {"design": design.summary} | accuracies(REMEDIES, vectors, design.pairs)
    for kind, is_kind in KINDS.items():
        for name, picture in zip(REMEDIES, np.nanmean(quality[:, is_kind], axis=(1, 2)), strict=True):
            results[kind][name] |= dict(zip(("psnr", "ssim", "landmark_error"), picture, strict=True))
    return results


def compared(data, models):
    """Score named recognisers on the same occluded crops. The first is the baseline, and finds the faces."""
    design, rows = suite(data)
    plain = next(iter(models.values()))
    pipelines = [backend_of(model).pipeline for model in models.values()]
    no_face = np.tile(no_vector(plain), (len(models), len(CONDITIONS), 1))

    def embedded(row):
        if not (crops := occluded_crops(plain, row)):
            return no_face
        return np.array([pipeline.model.embed_crops(pipeline.inpaint(crops)) for pipeline in pipelines])

    return accuracies(list(models), np.stack(on_each(embedded, rows, "Photos"), axis=2), design.pairs)


def hardened(data):
    """Measure the network that was trained on occlusions, on the same crops as `occlusion`."""
    return compared(data, {"none": fp.Recognizer("dlib"), "hardened": fp.Recognizer("dlib-robust")})


def mobileface(data):
    """Judge the completer with the recogniser whose identity losses it learnt from."""
    remedies = {"none": False, "coarse and fine": True}
    return compared(data, {name: fp.Recognizer("mobileface", complete=fills) for name, fills in remedies.items()})


def completing_recognizer():
    """Return the recogniser that `faceproof complete` uses."""
    return fp.Recognizer(detector="mtcnn-robust", complete=True)


def captions(_):
    return figures.captions(completing_recognizer(), lfw_photos(600))


def clean(data):
    sets = {"lfw": lfw_photos(1000), "london": validation_files(data, "london")}
    return {name: figures.unchanged(completing_recognizer(), paths) for name, paths in sets.items()}


def with_robust(data):
    """Measure whether --robust gains by completing all occlusions, which are drawn before detection."""
    models = {
        name + suffix: fp.Recognizer(robust=name == "robust", complete=complete, workers=None)
        for name in ("built-in", "robust")
        for suffix, complete in (("", False), (" complete", True))
    }
    conditions = {name: ON_PHOTOS[name] for name in ("rectangle", "word")} | {"caption": fp.Degradation("caption", 0.2)}
    return recogniser_figures(models, data, data / "fairface/validation", conditions)


def speed(_):
    """Time a face in a batch, and a clean photo, in milliseconds on one core. The jobs take turns."""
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
    publish_parts("completion", occlusion, hardened, mobileface, captions, clean, with_robust, speed)

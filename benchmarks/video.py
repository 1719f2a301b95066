"""Measure pooling and the shipped PIFAN: python -m benchmarks.video [PART...]

A part that is not named keeps its last result.
"""

import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

import faceproof as fp
from benchmarks.common import SETTINGS, lfw_photos, publish_parts
from benchmarks.speed import one_core
from faceproof.auditing.suites import design_suite
from faceproof.auditing.video_suite import video_views
from faceproof.datasets.layouts import read_dataset
from faceproof.datasets.validation_split import validation_files
from faceproof.degrade.jitter import jittered_crop
from faceproof.evaluation.embedding import Embedder
from faceproof.media.discovery import find_media
from faceproof.media.video import Video
from faceproof.metrics.pair_scores import pair_scores
from faceproof.metrics.verification import cross_validated, error_curve
from faceproof.recognition.aligner import AlignedFace
from faceproof.recognition.recognizer import backend_of
from faceproof.storage.journal import Journal
from tools.aggregation import BLUR, CLIPS, StillAndVideoJob, distances, mean_vector, write_blurred
from tools.batches import on_each

STRIDE = 6
HARDEST_LEVELS = (0, 2, 19)  # These are a sharp clip, two strangers, and the longest blur.
VALIDATION_FACES = 125
POOLS = ["mean", "norm", "quality", "pifan"]  # within one clip, hierarchical is the mean


def clip_of(recognizer, path, number):
    crop, rng = recognizer.align(path), np.random.default_rng(number)
    return crop, [jittered_crop(crop, np.eye(2, 3), len(crop), rng) for _ in range(10)]


def against_best_frame(recognizer, item):
    """Compare PIFAN with the best degraded frame, chosen by the still, which no frame selection could beat."""
    number, path = item
    backend, rows = backend_of(recognizer), []
    if not recognizer.detect(path):
        return None
    still, frames = clip_of(recognizer, path, number)
    for fault in (clip["degradation"] for name, clip in CLIPS.items() if name.startswith("10 ")):
        landmarks = recognizer.spec.alignment.landmarks
        bad = [fault(frame, landmarks, item=f"{number}/{index}") for index, frame in enumerate(frames)]
        clean, fused, *each = backend.model.embed_crops([still, backend.pooling.aggregator(bad), *bad])
        rows.append([1000 * (1 - fused @ clean), 1000 * (1 - max(each @ clean))])
    return rows


def validation(data):
    """Distances are in thousandths. The sets are a London person's five neutral views, against the smiling ones."""
    faces = list(map(Path, find_media(data / "fairface/validation")))[:VALIDATION_FACES]
    results = {"clips": distances(fp.Recognizer(workers=None), faces, ["plain_mean", *POOLS])}
    fused = partial(against_best_frame, fp.Recognizer(pool="pifan"))
    table = np.array(on_each(fused, list(enumerate(faces)), "Best frames"), float).transpose(1, 2, 0)
    results["best_frame"] = {
        name: {"pifan": pifan.mean(), "best_frame": best.mean(), "pifan_is_better": np.mean(pifan < best)}
        for name, (pifan, best) in zip([name for name in CLIPS if name.startswith("10 ")], table, strict=True)
    }
    models = {
        f"{pool}{', robust' if robust else ''}": fp.Recognizer(robust=robust, pool=pool)
        for robust in (False, True)
        for pool in ("mean", "quality", "pifan")
    }
    vectors = np.array(on_each(StillAndVideoJob(list(models.values())), list(enumerate(faces)), "Files"))
    units = vectors / np.linalg.norm(vectors, axis=3, keepdims=True).clip(min=1e-9)
    similarity = units.prod(axis=2).sum(axis=2)[vectors.any(axis=3).all(axis=(1, 2))]
    results["files"] = dict(zip(models, 1000 * (1 - similarity.mean(axis=0, dtype=float)), strict=True))
    sets = {}
    for path in validation_files(data, "london"):
        sets.setdefault((path.name[:3], "smiling" in str(path)), []).append(path)
    people, results["sets"] = sorted({person for person, _ in sets}), {}
    for pool in POOLS:
        recognizer = fp.Recognizer(pool=pool)
        neutral = np.array([recognizer.embed(sets[person, False]) for person in people])
        scores = neutral @ np.array([recognizer.embed(sets[person, True]) for person in people]).T
        same = np.eye(len(people), dtype=bool)
        results["sets"][pool] = {
            "eer": error_curve(scores.ravel(), same.ravel()).equal_error_rate(),
            "margin": 1000 * float(np.mean(scores[same] - np.where(same, -1, scores).max(axis=1))),
        }
    return results


def hardest_cells(recognizer, data, pools, stride):
    """Return each pooling's accuracy on the video suite's sharp clips, and at the highest level of each fault."""
    design = design_suite(read_dataset(data / "lfw")[0], stride, 0, quick=False)
    views = {key: view for key, view in video_views(pools).items() if key[1] and key[2] in HARDEST_LEVELS}
    embedded, pairs = Embedder(recognizer, Journal(None))(design.samples, list(views.values())), design.pairs
    results = {pool: {} for pool in pools}
    for (name, pool, _), vectors in zip(views, embedded.vectors, strict=True):
        results[pool][name] = cross_validated(pair_scores(vectors, pairs.indices), pairs.genuine, pairs.folds).mean()
    return results


def suite(data):
    """Reproduce the ends of table 6.3 of Hörmann's thesis, on clips that are simulated from LFW's stills."""
    results = hardest_cells(fp.Recognizer(workers=None), data, ["plain_mean", *POOLS], STRIDE)
    clean, blurred = (results["plain_mean"][name] for name in ("sharp", "9_of_10_blurred"))
    return {
        pool: row | {"regained": (row["9_of_10_blurred"] - blurred) / (clean - blurred)}
        for pool, row in results.items()
    }


def files(data, model_name="dlib"):
    """Verify the suite's pairs from end to end with --robust, with video files on both sides."""
    design = design_suite(read_dataset(data / "lfw")[0], STRIDE, 0, quick=False)
    job, pairs = StillAndVideoJob([fp.Recognizer(model_name, robust=True)]), design.pairs
    stills, clips = np.array(on_each(job, list(enumerate(design.samples.paths)), "Files"))[:, 0].transpose(1, 0, 2)
    return {
        name: cross_validated(pair_scores(vectors, pairs.indices), pairs.genuine, pairs.folds).mean()
        for name, vectors in (("stills", stills), ("videos", clips))
    } | {"videos_without_a_face": int((~clips.any(axis=1)).sum())}


def grid(data):
    """Each real clip gives six files of ten frames. They are verified against every talker's sharp first frame."""
    recognizers, results = {pool: fp.Recognizer(pool=pool) for pool in POOLS}, {}
    clips = [[frame.image for frame in Video(path).frames()] for path in sorted((data / "grid").glob("*.mpg"))]
    plain = recognizers["mean"]
    references = np.array([plain.embed(frames[0]) for frames in clips])
    genuine = np.eye(len(clips), dtype=bool).repeat(6, 0)
    with tempfile.TemporaryDirectory() as scratch:
        for blurred in (0, 9, 10):
            parts = [frames[start : start + 10] for frames in clips for start in range(15, 75, 10)]
            written = [
                write_blurred(Path(scratch, f"{index}.mp4"), part, plain.detect(part[0])[0].landmarks, blurred, index)
                for index, part in enumerate(parts)
            ]
            for pool, recognizer in recognizers.items():
                scores = np.array([mean_vector(recognizer, file) for file in written]) @ references.T
                results.setdefault(pool, {})[f"{blurred} blurred"] = {
                    "similarity": float(scores[genuine].mean()),
                    "matched": np.mean(scores[genuine] >= plain.threshold()),
                    "strangers_matched": np.mean(scores[~genuine] >= plain.threshold()),
                }
    return results


def speed(_):
    """Time the way from ten crops, nine of them blurred, to their embedding, in CPU milliseconds on one core."""
    results, plain = {}, fp.Recognizer()
    clips = [clip_of(plain, path, index)[1] for index, path in enumerate(lfw_photos(30))]
    clips = [
        [clip[0], *(BLUR(crop, plain.spec.alignment.landmarks, item=index) for index, crop in enumerate(clip[1:]))]
        for clip in clips
    ]

    def cost(job):
        started = time.process_time()
        for clip in clips:
            job(clip)
        return 1000 * (time.process_time() - started) / len(clips)

    def pooled(recognizer, clip):
        return backend_of(recognizer).pipeline.embed_aligned([[AlignedFace(crop, None)] for crop in clip], as_clip=True)

    with one_core():
        for name, settings in (SETTINGS | {"robust": {"robust": True}}).items():
            jobs = {"ten_embeddings": backend_of(fp.Recognizer(**settings)).model.embed_crops}
            jobs |= {pool: partial(pooled, fp.Recognizer(pool=pool, **settings)) for pool in ("quality", "pifan")}
            times = np.median([list(map(cost, jobs.values())) for _ in range(4)][1:], axis=0)
            results[name] = dict(zip(jobs, times, strict=True))
    return results


if __name__ == "__main__":
    publish_parts("video", validation, suite, files, grid, speed)

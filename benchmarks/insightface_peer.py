"""faceproof beside InsightFace's FaceAnalysis, given the same recogniser: CPU time on one core, and agreement."""

import shutil
import tempfile
import time
import warnings
from pathlib import Path

import cv2
import numpy as np
import onnx
import onnxruntime
from insightface.app import FaceAnalysis

import faceproof as fp
from benchmarks.common import SETTINGS, data_folder, lfw_photos, publish
from benchmarks.speed import one_core
from faceproof.geometry.faces import overlap
from faceproof.parallel.workers import chunked

TUNED_SIZE = (128, 128)  # The peer's own size for large faces. It finds the person in each of these photos.


def write_pack(folder):
    """A pack with no landmark or age networks, which would only slow the peer."""
    shutil.copy(data_folder() / "models/scrfd_2.5g_bnkps.onnx", folder)
    fp.export_model("mobileface", folder / "mobileface.onnx")
    model = onnx.load(folder / "mobileface.onnx")
    del model.metadata_props[:]
    onnx.save(model, folder / "mobileface.onnx")


def peer(pack, size=None):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # More threads would spin on the one core, and count as its time.
    analysis = FaceAnalysis(str(pack), providers=["CPUExecutionProvider"], sess_options=options)
    analysis.prepare(ctx_id=-1, det_size=size)
    return analysis


def cpu_times(pack):
    """The contestants take turns on the same photos, so that other load on the machine slows them alike."""
    default, tuned = peer(pack), peer(pack, TUNED_SIZE)
    jobs = {
        "peer": lambda photos: [default.get(cv2.imread(photo)) for photo in photos],
        "tuned peer": lambda photos: [tuned.get(cv2.imread(photo)) for photo in photos],
        "tuned peer, one face": lambda photos: [tuned.get(cv2.imread(photo), max_num=1) for photo in photos],
    }
    for name, settings in {"default": {}, **SETTINGS}.items():
        jobs[name] = fp.Recognizer("mobileface", threads=1, **settings).embed_many
    default_stack = fp.Recognizer("mobileface", threads=1)
    jobs["default, all faces"] = lambda photos: default_stack.embed_many(photos, all_faces=True)
    jobs["default, a call per photo"] = lambda photos: [default_stack.embed(photo) for photo in photos]
    jobs["mobileface-small"] = fp.Recognizer("mobileface-small", threads=1).embed_many
    totals = dict.fromkeys(jobs, 0.0)
    warm_up, *rounds = chunked(lfw_photos(288), 32)
    for photos in [warm_up, *rounds]:
        for name, job in jobs.items():
            started = time.process_time()
            job(photos)
            totals[name] += 0 if photos is warm_up else time.process_time() - started
    count = sum(map(len, rounds))
    return {
        name: {"ms": 1000 * total / count} | {f"times_less_than_{one}": totals[one] / total for one in list(jobs)[:2]}
        for name, total in totals.items()
    }


def agreement(pack):
    """Give both the same pack, and compare the most prominent face of each photo."""
    ours, theirs, gaps, cosines = fp.Recognizer(pack), peer(pack), [], []
    for path in lfw_photos(50):
        photo = fp.read_image(path)
        face = ours.detect(photo)[0]
        other = max(theirs.get(photo[:, :, ::-1].copy()), key=lambda one: overlap(face.box, one.bbox[None])[0])
        gaps.append(float(np.linalg.norm(face.landmarks - other.kps, axis=1).max()))
        cosines.append(float(ours.embed(photo) @ other.normed_embedding))
    return {"photos": len(gaps), "largest_landmark_gap": max(gaps), "largest_cosine_distance": 1 - min(cosines)}


if __name__ == "__main__":
    warnings.simplefilter("ignore", FutureWarning)  # The peer calls a deprecated function of scikit-image.
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory() as folder:
        write_pack(Path(folder))
        with one_core():
            times = cpu_times(Path(folder))
        publish("insightface_peer", {"cpu_time_per_photo": times, "agreement": agreement(Path(folder))})

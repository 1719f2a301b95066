"""Time per photo against face_recognition, two workers against one, and `verify` as a whole process."""

import compileall
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import faceproof as fp
from benchmarks.common import FACEPROOF, SETTINGS, lfw_photos, publish_parts
from benchmarks.peer import IMPORT_PEER, imported_peer
from faceproof.parallel.workers import chunked

PEER_VERIFY = IMPORT_PEER + "print(face_recognition.compare_faces(encode(sys.argv[1])[:1], encode(sys.argv[2])[0]))"


def seconds(job, *arguments, **options):
    started = time.perf_counter()
    job(*arguments, **options)
    return time.perf_counter() - started


def run(command):
    subprocess.run(command, check=True, capture_output=True)


@contextmanager
def one_core():
    cores = os.sched_getaffinity(0)
    for thread in Path("/proc/self/task").iterdir():
        os.sched_setaffinity(int(thread.name), {min(cores)})
    yield
    for thread in Path("/proc/self/task").iterdir():
        os.sched_setaffinity(int(thread.name), cores)


@one_core()
def per_photo_on_one_core(_):
    """The contestants take turns on the same photos, so that other load on the machine slows them alike."""
    peer = imported_peer()
    jobs = {"face_recognition": lambda photos: [peer.encode(photo) for photo in photos]}
    for name, settings in SETTINGS.items():
        recognizer = fp.Recognizer(**settings)
        jobs[name] = recognizer.embed_many
        jobs[f"{name}, a call per photo"] = lambda photos, r=recognizer: [r.embed(photo) for photo in photos]
    warm_up, *rounds = chunked(lfw_photos(704), 64)
    for job in jobs.values():
        job(warm_up)
    totals = dict.fromkeys(jobs, 0.0)
    for photos in rounds:
        for name, job in jobs.items():
            totals[name] += seconds(job, photos)
    count = sum(map(len, rounds))
    return {
        name: {"ms": total / count * 1000, "times_faster": totals["face_recognition"] / total}
        for name, total in totals.items()
    }


def workers(_):
    """Time the whole `embed` command, with its start-up, on all of LFW. Each figure is the mean of two runs."""
    photos, times = lfw_photos(7701), {1: [], 2: []}
    with tempfile.TemporaryDirectory() as scratch:
        for count in (1, 2, 2, 1):
            options = ["--out", f"{scratch}/out.npz", "--workers", str(count), "--threads", "1"]
            times[count].append(seconds(run, [*FACEPROOF, "embed", *photos, *options]))
    one_worker, two_workers = (len(photos) / statistics.mean(times[count]) for count in (1, 2))
    return {"photos_per_second": {"1": one_worker, "2": two_workers}, "ratio": two_workers / one_worker}


def verify_process_seconds(_):
    photos = lfw_photos(2)
    # pip compiles a package that it installs, but not an editable one.
    compileall.compile_dir(Path(fp.__file__).parent, quiet=1)
    commands = {
        f"{model} on {engine}": [*FACEPROOF, "verify", *photos, "--model", model, "--engine", engine]
        for model in ("dlib", "mobileface")
        for engine in ("auto", "onnxruntime")
    }
    commands["face_recognition"] = [sys.executable, "-c", PEER_VERIFY, *photos]
    turns = [{name: seconds(run, command) for name, command in commands.items()} for _ in range(10)][1:]
    return {name: statistics.median(turn[name] for turn in turns) for name in commands}


if __name__ == "__main__":
    publish_parts("speed", per_photo_on_one_core, workers, verify_process_seconds)

"""Compare two Dask workers on loopback with two local ones, and measure a task's cost and the client's memory."""

import os
import statistics
import sys
import tempfile
import time
from collections import deque
from pathlib import Path

import numpy as np
import psutil

import faceproof as fp
from benchmarks.common import lfw_photos, publish
from benchmarks.memory import cost
from faceproof.media.images import write_image
from faceproof.parallel.cluster import Cluster
from faceproof.parallel.workers import map_chunks
from faceproof.recognition.jobs import ScanJob
from faceproof.recognition.recognizer import backend_of
from tests.support.cluster import dask_cluster
from tests.support.models import write_onnx

TASKS, PHOTOS_PER_TASK, FACES_PER_TASK = 2000, 16, 20


def steady_rate(finish_times):
    """Return items per second. The first fifth is left out, as only local workers have to start in it."""
    finish_times = sorted(finish_times)[len(finish_times) // 5 :]
    return (len(finish_times) - 1) / (finish_times[-1] - finish_times[0])


def embedding(scratch, **where):
    recognizer = fp.Recognizer(**where)
    backend = backend_of(recognizer)
    scans = backend.run(ScanJob(backend.pipeline, "first", with_quality=False), lfw_photos(6400), "Embedding")
    return steady_rate([time.perf_counter() for _ in scans])


def generating(scratch, **where):
    out = Path(tempfile.mkdtemp(dir=scratch))
    fp.generate(out=out, identities=120, per_identity=20, **where)
    return steady_rate([file.stat().st_mtime for file in out.glob("*/*.png")])


def throughput(job, scratch, dask):
    places = {"local": {"workers": 2}, "dask": {"cluster": dask.client}}
    rates = {name: [] for name in places}
    for name in ("local", "dask", "dask", "local"):
        rates[name].append(job(scratch, **places[name]))
    local, on_dask = map(statistics.mean, rates.values())
    return {"local_per_second": local, "dask_per_second": on_dask, "share": on_dask / local}


def task_cost(dask):
    """Return the scheduler's and the client's CPU seconds for an empty task with 16 paths and 16 embeddings."""
    processes = {"scheduler": psutil.Process(dask.scheduler.pid), "client": psutil.Process()}
    before = {name: sum(process.cpu_times()[:2]) for name, process in processes.items()}
    chunks = [lfw_photos(PHOTOS_PER_TASK)] * TASKS
    answers = map_chunks(lambda chunk: [np.ones(133, np.float32) for _ in chunk], chunks, workers=Cluster(dask.client))
    deque(answers, maxlen=0)
    return {name: (sum(process.cpu_times()[:2]) - before[name]) / TASKS for name, process in processes.items()}


def embeddings_mb(file):
    """Return the memory that the table of `embed_many` takes."""
    table = fp.Embeddings.load(file)
    arrays = sum(array.nbytes for array in (table.embeddings, table.boxes, table.coherence))
    return {"arrays": arrays / 2**20, "paths": sum(map(sys.getsizeof, [table.paths, *table.paths])) / 2**20}


def client_memory(scratch, dask):
    """Embed crops with a small model, so that 100,000 take minutes. The client's work is the same for any model."""
    model, results = write_onnx(scratch / "small.onnx", metadata="size = 112"), {}
    for person in range(100):
        noise = np.random.default_rng(person).integers(0, 256, (112, 112, 3), np.uint8)
        write_image(first := scratch / f"crops/{person // 10}/{person}/0.png", noise)
        for number in range(1, 1000):
            os.link(first, first.with_name(f"{number}.png"))
    for count, folder in ((10_000, "crops/0"), (100_000, "crops")):
        arguments = ("embed", scratch / folder, "--model", model, "--aligned", "--out", scratch / "e.npz")
        peak = cost(*arguments, where=("--cluster", dask.address))["peak_mb"]
        results[str(count)] = {"peak_mb": peak, "embeddings_mb": embeddings_mb(scratch / "e.npz")}
    return results


def main(scratch):
    with dask_cluster(scratch, 2) as dask:
        results = {job.__name__: throughput(job, scratch, dask) for job in (embedding, generating)}
        seconds = task_cost(dask)
        results["ms_per_task"] = {name: 1000 * cpu_seconds for name, cpu_seconds in seconds.items()}
        for name, items in (("embedding", PHOTOS_PER_TASK), ("generating", FACES_PER_TASK)):
            task = 2 * items / results[name]["local_per_second"]
            results[name] |= {
                f"workers_that_saturate_the_{who}": task / cpu_seconds for who, cpu_seconds in seconds.items()
            }
        publish("cluster", results | {"client_memory": client_memory(scratch, dask)})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))

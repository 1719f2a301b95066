"""Time `serve` on loopback with eight clients, which share the server's cores: python -m benchmarks.serve [PART...]"""

import json
import os
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from itertools import islice
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np

import faceproof as fp
from benchmarks.common import FACEPROOF, lfw_photos, publish_parts, resident_megabytes
from benchmarks.speed import seconds

CLIENTS, ENROLLED, PHOTOS = 8, 1000, 2000
_HEADERS = {"Authorization": "Bearer benchmark", "Content-Type": "multipart/form-data; boundary=part"}


@contextmanager
def server(model):
    """Yield a gallery's file, and the process and address that serve it."""
    with tempfile.TemporaryDirectory() as folder:
        database, recognizer = Path(folder, "g.db"), fp.Recognizer(model)
        table = recognizer.embed_many(lfw_photos(ENROLLED))
        with fp.Gallery(database, recognizer) as gallery:
            gallery.add_embeddings(table.paths, table.embeddings)
        command = [*FACEPROOF, "serve", database, "--port", "0", "--json"]
        environment = os.environ | {"FACEPROOF_TOKEN": "benchmark"}
        with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as process:
            try:
                yield database, process, urlsplit(json.loads(process.stdout.readline())["url"])
            finally:
                process.terminate()


def identify_all(address, photos):
    """Return the seconds that each request took, and the seconds for all."""

    def client(share):
        times = []
        with closing(HTTPConnection(address.hostname, address.port)) as connection:
            for photo in share:
                head = b'--part\r\nContent-Disposition: form-data; name="file"; filename="photo.jpg"\r\n\r\n'
                started = time.perf_counter()
                connection.request("POST", "/v1/identify", head + photo + b"\r\n--part--\r\n", _HEADERS)
                answer = connection.getresponse()
                if b"candidates" not in (text := answer.read()) and b"No face" not in text:
                    raise SystemExit(text)
                times.append(time.perf_counter() - started)
        return times

    started = time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as pool:
        times = np.concatenate(list(pool.map(client, [photos[start::CLIENTS] for start in range(CLIENTS)])))
    return times, time.perf_counter() - started


def speed(_):
    results, photos = {}, [Path(path).read_bytes() for path in lfw_photos(PHOTOS)]
    for model in ("mobileface", "dlib"):
        with server(model) as (database, _, address):
            identify_all(address, photos[:200])
            times, total = identify_all(address, photos)
            rates = {"server": PHOTOS / total}
            for name, workers in (("library", 1), ("library_with_workers", len(os.sched_getaffinity(0)))):
                with fp.Gallery(database, fp.Recognizer(model, workers=workers)) as gallery:
                    results_in_turn = gallery.identify_many(photos[:200] + photos)
                    list(islice(results_in_turn, 200))  # This leaves out the start of the workers.
                    rates[name] = PHOTOS / seconds(list, results_in_turn)
        milliseconds = dict(zip(("median", "99th_percentile"), 1000 * np.percentile(times, [50, 99]), strict=True))
        results[model] = {"photos_per_second": rates, "milliseconds": milliseconds}
    return results


def children_of(pid):
    return subprocess.check_output(["pgrep", "-P", str(pid)], text=True).split()


def memory(_):
    megabytes, photos = {}, [Path(path).read_bytes() for path in lfw_photos(4000)]
    with server("mobileface") as (_, process, address):
        for turn in range(1, 6):
            identify_all(address, photos)
            megabytes[turn * len(photos)] = sum(map(resident_megabytes, [process.pid, *children_of(process.pid)]))
    return {"megabytes_by_requests": megabytes}


if __name__ == "__main__":
    publish_parts("serve", speed, memory)

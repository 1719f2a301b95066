"""A real Dask scheduler and worker processes on loopback, started as the manual says."""

import json
import subprocess
import sys
from contextlib import contextmanager

from distributed import Client

from tests.support.processes import wait_until

_DASK = [sys.executable, "-m", "dask"]
_LOCAL = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Dask:
    """The processes run in a folder of their own, so that a client's relative paths mean nothing to them."""

    def __init__(self, folder):
        self.folder, self.processes, file = folder, [], folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", file)
        wait_until(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        self.file, self.address = file, json.loads(file.read_text())["address"]
        self.client = Client(self.address, set_as_default=False)

    def add_workers(self, count):
        wanted = len(self.client.nthreads()) + count
        for _ in range(count):
            self._start("worker", self.address, "--nthreads", "1")
        self.client.wait_for_workers(wanted, timeout=90)

    def _start(self, *arguments):
        with (self.folder / "log").open("a") as log:
            command = [*_DASK, *map(str, arguments), *_LOCAL]
            self.processes.append(subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log))
        return self.processes[-1]


@contextmanager
def dask_cluster(folder, workers):
    cluster = Dask(folder)
    try:
        if workers:
            cluster.add_workers(workers)
        yield cluster
    finally:
        cluster.client.close()
        for process in cluster.processes[::-1]:
            process.terminate()
        for process in cluster.processes:
            process.wait(60)

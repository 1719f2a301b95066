"""A cluster whose client, scheduler and workers each have their own network stack, joined by a bridge."""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

import faceproof as fp
from tests.support.models import write_onnx
from tests.support.people import write_people
from tests.support.processes import FACEPROOF, wait_until

# These addresses exist only inside the test's namespaces, which have no route to anywhere else.
ADDRESSES = {name: f"10.0.0.{number}" for number, name in enumerate(["client", "scheduler", "a", "b", "blind"], 1)}
SCHEDULER = f"tcp://{ADDRESSES['scheduler']}:8786"
HIDING = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs tmpfs "$0" && exec "$@"']

NETWORKS_THAT_WORK = f"""
import os, time
from faceproof.parallel.workers import chosen_workers, map_chunks

def job(chunk):
    time.sleep(0.05)
    return [os.readlink("/proc/self/ns/net")]

print(len(set(map_chunks(job, [[0]] * 20, workers=chosen_workers(None, "{SCHEDULER}")))))
"""


def namespace(host):
    return f"faceproof-test-{os.getpid()}-{host}"


def on(host, *command):
    return ["ip", "netns", "exec", namespace(host), *map(str, command)]


def ip(arguments):
    subprocess.run(["ip", *arguments.split()], check=True, capture_output=True)


def connect_hosts(cleanup):
    for host in ["switch", *ADDRESSES]:
        ip(f"netns add {namespace(host)}")
        cleanup.callback(ip, f"netns delete {namespace(host)}")
    switch = f"-netns {namespace('switch')}"
    ip(f"{switch} link add bridge0 up type bridge")
    for host, address in ADDRESSES.items():
        ip(f"{switch} link add to-{host} up master bridge0 type veth peer name eth0 netns {namespace(host)}")
        for setting in (f"address add {address}/24 dev eth0", "link set eth0 up", "link set lo up"):
            ip(f"-netns {namespace(host)} {setting}")


@pytest.fixture
def start_dask(tmp_path_factory):
    """Starts a scheduler or a worker on a host, and waits until its log says that it is ready."""
    if not (shutil.which("ip") and shutil.which("unshare")):
        pytest.skip("needs ip and unshare")
    folder = tmp_path_factory.mktemp("hosts")
    with ExitStack() as cleanup:
        try:
            connect_hosts(cleanup)
            subprocess.run([*HIDING, folder, "true"], check=True, capture_output=True)
        except subprocess.CalledProcessError as error:
            pytest.skip(f"cannot make namespaces: {error.stderr.decode().strip()}")

        def start(host, *arguments, ready, prefix=()):
            address, log = ADDRESSES[host], folder / f"{host}.log"
            options = ["--host", address, "--no-dashboard", "--dashboard-address", f"{address}:0"]
            with log.open("w") as file:
                command = on(host, *prefix, sys.executable, "-m", "dask", *arguments, *options)
                process = subprocess.Popen(command, cwd=folder, stdout=file, stderr=file)
            cleanup.callback(process.wait, 60)
            cleanup.callback(process.terminate)
            wait_until(lambda: ready in log.read_text())

        yield start


@pytest.mark.slow
def test_workers_on_other_hosts_give_the_local_result_and_one_without_the_data_is_named(start_dask, here):
    def as_client(*command):
        return subprocess.run(on("client", *command), capture_output=True, text=True, timeout=120)

    def embed(out):
        options = ["--model", "mine.onnx", "--aligned", "--out", out, "--cluster", SCHEDULER]
        return as_client(*FACEPROOF, "embed", "people", *options)

    write_people("people", 25, 4)
    write_onnx("mine.onnx", metadata="size = 112")
    worker = ["worker", SCHEDULER, "--nthreads", 1]
    start_dask("scheduler", "scheduler", ready="Scheduler at")
    start_dask("a", *worker, ready="Registered to")
    start_dask("b", *worker, ready="Registered to")
    assert as_client(sys.executable, "-c", NETWORKS_THAT_WORK).stdout == "2\n"

    done = embed("cluster.npz")
    assert done.returncode == 0, done.stderr
    remote = fp.Embeddings.load("cluster.npz")
    local = fp.Recognizer("mine.onnx", aligned=True, workers=1, threads=1).embed_many("people")
    assert (len(remote.paths), remote.paths) == (100, local.paths)
    np.testing.assert_array_equal(remote.embeddings, local.embeddings)

    start_dask("blind", *worker, ready="Registered to", prefix=[*HIDING, here / "people"])
    refused = embed("refused.npz")
    assert refused.returncode == 1
    assert f"The worker tcp://{ADDRESSES['blind']}:" in refused.stderr
    assert f"cannot see {here / 'people'}" in refused.stderr
    assert not Path("refused.npz").exists()

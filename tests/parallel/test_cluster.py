import os
import platform
import signal
import socket
import sqlite3
import subprocess
import sys
import time
import warnings
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import faceproof as fp
from faceproof.parallel.cluster import Cluster
from faceproof.parallel.workers import chunked, map_chunks
from tests.support.cluster import dask_cluster
from tests.support.models import write_onnx
from tests.support.people import write_people
from tests.support.processes import FACEPROOF, wait_until

pytestmark = [pytest.mark.xdist_group("cluster"), pytest.mark.usefixtures("here")]

MODEL = """
import os

class Model:
    def __init__(self):
        with open("loads.txt", "a") as file:
            print(os.getpid(), file=file)

    def __call__(self, crops):
        return crops[:, :, ::16, ::16].reshape(len(crops), -1)[:, :{width}]
"""


@pytest.fixture(scope="module")
def dask(tmp_path_factory, own_cache):
    with dask_cluster(tmp_path_factory.mktemp("dask"), 2) as cluster:
        yield cluster


def jobs_on_workers(dask):
    plugins = dask.client.run(lambda dask_worker: list(dask_worker.plugins))
    return [name for names in plugins.values() for name in names if name.startswith("faceproof")]


@pytest.mark.slow
def test_embed_evaluate_and_audit_give_the_local_results_with_a_users_model_file(dask, cli):
    write_people("people", 12, 4, spread=120)
    Path("people/3/broken.png").write_bytes(b"no photo")
    write_onnx("mine.onnx", metadata="size = 112")
    answers = []
    for name, where in (("local", ["--workers", 1]), ("dask", ["--cluster", dask.address])):
        options = ["--model", "mine.onnx", "--aligned", "--json", *where]
        cli("embed", "people", "--out", f"{name}.npz", *options)
        cli("audit", "people", "--condition", "noise", "--fmr", 0.1, "--out", name, *options)
        table = {key: np.load(f"{name}.npz")[key].tolist() for key in ("paths", "embeddings", "failed")}
        answers.append((table, cli("evaluate", "people", *options).json, Path(name, "results.csv").read_text()))
    assert answers[0] == answers[1]
    assert (len(table["paths"]), len(table["failed"])) == (48, 1)


@pytest.mark.slow
def test_the_built_in_stack_runs_through_a_client(dask, recognizer):
    photos = ["grace.png", "blank.png", "eileen.png"]
    there, local = fp.Recognizer(cluster=dask.client).embed_many(photos), recognizer.embed_many(photos)
    assert there.embeddings == pytest.approx(local.embeddings, abs=1e-5)
    assert isinstance(there.failed[0].error, fp.NoFaceError)


@pytest.mark.slow
def test_generate_writes_the_same_bytes(dask):
    for out, where in (("local", {"workers": 1}), ("dask", {"cluster": dask.file})):
        fp.generate(out=out, identities=2, per_identity=12, size=32, **where)
    local, there = ({str(f)[len(at) :]: f.read_bytes() for f in Path(at).rglob("*.*")} for at in ("local", "dask"))
    assert local == there
    assert len(local) > 24


@pytest.mark.slow
def test_a_study_gives_the_same_rates(dask, request):
    import torch

    # As on the workers. Threads change the order of sums, and so the guesses of so young a network.
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(1)
    data = {"generator": {"identities": 2, "grid": {"yaw": {"step": 45}}}, "backgrounds": 2}
    settings = {"architectures": "alexnet", "training": {"steps": 3, "batch": 4}, "data": data}
    there = fp.study("exp-3", out="dask", runs="runs-dask", cluster=dask.client, settings=settings)
    assert there.trained == 2
    assert there.rows == fp.study("exp-3", out="local", runs="runs-local", workers=1, settings=settings).rows


@pytest.mark.slow
def test_a_model_loads_once_per_worker_and_again_when_its_code_changes(dask):
    write_people("people", 20, 5)
    Path("my_model.py").write_text(MODEL.format(width=20))
    recognizer = fp.Recognizer("my_model:Model", spec={}, aligned=True, cluster=dask.client)
    for _ in range(2):
        assert recognizer.embed_many("people").embeddings.shape == (100, 20)
    assert sorted(map(int, Path("loads.txt").read_text().split())) == sorted(
        [os.getpid(), *dask.client.run(os.getpid).values()]
    )
    Path("my_model.py").write_text(MODEL.format(width=9))
    changed = fp.Recognizer("my_model:Model", spec={}, aligned=True, cluster=dask.client)
    assert changed.embed_many("people").embeddings.shape == (100, 9)


def test_tasks_in_flight_are_bounded_and_none_is_left_behind(dask):
    taken = []
    results = map_chunks(list, ([taken.append(n) or n] for n in range(10_000)), workers=Cluster(dask.client))
    assert [next(results) for _ in range(20)] == list(range(20))
    assert len(jobs_on_workers(dask)) == 2
    results.close()
    assert not jobs_on_workers(dask)
    assert len(taken) <= 26
    wait_until(lambda: not dask.client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)))


@pytest.mark.slow
def test_a_killed_worker_loses_and_repeats_nothing_and_its_successor_joins(dask):
    before, seen = set(dask.client.run(os.getpid).values()), []

    def job(chunk):
        time.sleep(0.02)
        return [(item, os.getpid()) for item in chunk]

    def chunks():
        while {pid for _, pid in seen} <= before:
            assert len(seen) < 5000
            sent.append(len(sent))
            yield sent[-1:]

    sent = []
    for result in map_chunks(job, chunks(), workers=Cluster(dask.client)):
        seen.append(result)
        if len(seen) == 10:
            os.kill(result[1], signal.SIGKILL)
    assert [item for item, _ in seen] == sent


@pytest.mark.slow
def test_a_killed_client_goes_on(dask, cli):
    def kept():
        with closing(sqlite3.connect("e.npz.partial")) as journal:
            tables = journal.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]
            return tables and journal.execute("SELECT count(*) FROM records").fetchone()[0]

    for number in range(400):
        os.link("grace.png", f"{number}.png")
    arguments = ["embed", *(f"{n}.png" for n in range(400)), "--out", "e.npz", "--cluster", dask.address]
    process = subprocess.Popen([*FACEPROOF, *arguments], stderr=subprocess.DEVNULL)
    wait_until(lambda: Path("e.npz.partial").exists() and kept())
    process.kill()
    process.wait()
    assert 0 < kept() < 400
    wait_until(lambda: not jobs_on_workers(dask))
    with closing(sqlite3.connect("e.npz.partial")) as journal, journal:  # a mark that only the journal can bring back
        journal.execute("UPDATE records SET value = zeroblob(length(value)) WHERE rowid = 1")
    cli(*arguments)
    table = fp.Embeddings.load("e.npz")
    assert table.paths == arguments[1:401]
    assert np.linalg.norm(table.embeddings, axis=1) == pytest.approx([0] + 399 * [1], abs=1e-4)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a path that means something else to each process")
def test_a_worker_that_cannot_see_the_data_is_named_at_the_start(dask, cli):
    error = cli("embed", "/proc/self/cwd/grace.png", "--out", "e.npz", "--cluster", dask.address, status=1).err
    assert f"The worker {min(dask.client.nthreads())} cannot see /proc/self/cwd/grace.png" in error


@pytest.mark.skipif(sys.platform != "linux", reason="needs a path that means something else to each process")
@pytest.mark.parametrize("is_declared", [False, True])
def test_a_worker_must_see_a_jobs_path_objects_and_the_paths_that_it_declares(dask, is_declared):
    class Photo:
        path = "/proc/self/cwd/grace.png"

        @property
        def shared_paths(self):
            return [self.path, "not-here-either.png"]

    held = Photo() if is_declared else Path(Photo.path)
    with pytest.raises(fp.ClusterError, match=f"cannot see {Photo.path}"):
        list(map_chunks(lambda chunk: [held], [[1]], workers=Cluster(dask.client)))


@pytest.mark.skipif(sys.platform != "linux", reason="needs a path that means something else to each process")
def test_another_file_or_an_empty_folder_of_the_same_name_is_noticed(dask):
    Path("out/first").mkdir(parents=True)
    Path("model.bin").write_text("new weights")
    (dask.folder / "out").mkdir()
    (dask.folder / "model.bin").write_text("old")
    for name, message in (("out", "cannot see .*/out/first"), ("model.bin", "sees another file at .*/model.bin")):
        with pytest.raises(fp.ClusterError, match=message):
            list(map_chunks(list, [[Path("/proc/self/cwd", name)]], workers=Cluster(dask.client)))


@pytest.mark.skipif(sys.platform != "linux", reason="needs a path that means something else to each process")
def test_a_worker_with_an_output_folder_of_its_own_is_refused(dask):
    class Writer:
        def __init__(self, folder):
            self._folder = folder

        @property
        def output_folder(self):
            return self._folder

        def __call__(self, names):
            return [Path(self._folder, name).write_text("done") for name in names]

    (dask.folder / "new").mkdir()
    with pytest.raises(fp.ClusterError, match="cannot see /proc/self/cwd/new"):
        list(map_chunks(Writer("/proc/self/cwd/new"), [["a"]], workers=Cluster(dask.client)))
    list(map_chunks(Writer("shared"), [["a"]], workers=Cluster(dask.client)))
    assert (os.listdir("new"), os.listdir("shared")) == ([], ["a"])  # noqa: PTH208


@pytest.mark.slow
def test_a_worker_that_joins_late_is_checked_too(dask):
    Path("model.bin").touch()

    def job(chunk, model=Path("model.bin")):
        time.sleep(0.02)
        return [os.getpid()]

    results = map_chunks(job, [[0]] * 5000, workers=Cluster(dask.client))
    pid = [next(results) for _ in range(20)][-1]
    Path("model.bin").unlink()
    os.kill(pid, signal.SIGKILL)
    with pytest.raises(fp.ClusterError, match=r"The worker tcp://.* cannot see .*model\.bin"):
        list(results)


def test_another_version_is_refused(dask, monkeypatch):
    monkeypatch.setattr("faceproof.parallel.requirements.version", lambda _: "0.0.1")
    with pytest.raises(fp.ClusterError, match=f"has faceproof {fp.__version__}, and this is 0.0.1"):
        list(map_chunks(list, [[1]], workers=Cluster(dask.client)))


def test_a_workers_warning_reaches_the_client(dask):
    def job(chunk):
        warnings.warn("mind this", fp.FaceproofWarning, stacklevel=1)
        return chunk

    with pytest.warns(fp.FaceproofWarning, match="mind this"):
        assert list(map_chunks(job, [[1]], workers=Cluster(dask.client))) == [1]


def test_a_fault_of_the_job_arrives_as_itself(dask):
    def job(chunk):
        raise fp.OutputError("The disk is full.")

    with pytest.raises(fp.OutputError, match="disk is full"):
        list(map_chunks(job, [[1]], workers=Cluster(dask.client)))


@pytest.mark.slow
def test_a_scheduler_that_is_not_there_has_no_workers_or_dies_is_named(tmp_path, cli, monkeypatch, caplog):
    monkeypatch.setattr("faceproof.parallel.cluster._SECONDS_TO_CONNECT", 1)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        error = cli("embed", "grace.png", "--out", "e.npz", "--cluster", address, status=1).err
    assert f"No Dask scheduler answers at {address}" in error
    assert "such as tcp://" in cli("generate", "--out", "g", "--cluster", "", status=2).err
    with dask_cluster(tmp_path, 0) as own:
        assert "has no workers" in cli("embed", "grace.png", "--out", "e.npz", "--cluster", own.address, status=1).err
        own.add_workers(1)
        results = map_chunks(list, ([n] for n in range(1000)), workers=Cluster(own.address))
        next(results)
        own.scheduler.kill()
        with pytest.raises(fp.ClusterError, match="is gone"):
            list(results)
    assert not [
        record for record in caplog.records if record.exc_info and record.name.startswith(("tornado", "asyncio"))
    ]


@pytest.mark.slow
def test_a_job_waits_with_a_warning_while_the_cluster_has_no_workers(tmp_path, monkeypatch):
    monkeypatch.setattr("faceproof.parallel.ordered._SECONDS_BETWEEN_COUNTS", 0.05)
    with dask_cluster(tmp_path, 1) as own:
        results = map_chunks(
            lambda chunk: [(chunk[0], os.getpid())], chunked(range(30), 1), workers=Cluster(own.client)
        )
        os.kill(next(results)[1], signal.SIGKILL)  # Dask starts another worker, which takes a while.
        with pytest.warns(fp.FaceproofWarning, match="lost all its workers"):
            assert [number for number, _ in results] == list(range(1, 30))


@pytest.mark.slow
@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc reads Dask's malloc setting")
def test_a_task_reuses_freed_memory_and_leaves_the_workers_setting_as_it_was(tmp_path):
    def page_faults(_):
        import resource

        before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
        for _ in range(100):
            bytearray(2**24)
        return [resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before]

    # The worker is new, as what glibc can keep also depends on what earlier tasks left in its heap.
    with dask_cluster(tmp_path, 1) as own:
        (ours,) = map_chunks(page_faults, [[0]], workers=Cluster(own.client))
        assert 10 * ours < own.client.submit(page_faults, 0).result()[0]

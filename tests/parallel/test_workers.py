import os
import threading
import time
import warnings

import pytest

from faceproof.errors import FaceproofError, FaceproofWarning
from faceproof.parallel import workers
from faceproof.parallel.workers import chunked, map_chunks


def test_chunks_end_at_their_weight():
    assert list(chunked([1, 1, 5, 1, 2, 1], 3, weight=lambda item: item)) == [[1, 1, 5], [1, 2], [1]]


@pytest.mark.slow
def test_a_closure_runs_in_other_processes_and_keeps_the_order():
    offset = 7
    results = list(
        map_chunks(lambda chunk: [(n + offset, os.getpid()) for n in chunk], chunked(range(40), 3), workers=2)
    )
    assert [value for value, _ in results] == list(range(7, 47))
    assert os.getpid() not in {pid for _, pid in results}


@pytest.mark.slow
def test_input_is_read_only_a_little_ahead():
    taken = []
    results = map_chunks(list, ([taken.append(n) or n] for n in range(10_000)), workers=2)
    assert next(results) == 0
    results.close()
    assert len(taken) <= 8


@pytest.mark.slow
def test_by_default_workers_join_only_a_long_job(monkeypatch):
    monkeypatch.setattr(workers, "usable_cores", lambda: 2)

    def pids(seconds, total=None):
        chunks = chunked(range(9), 1)
        return list(map_chunks(lambda _: [time.sleep(seconds) or os.getpid()], chunks, workers=None, total=total))

    assert set(pids(0)) == {os.getpid()}
    monkeypatch.setattr(workers, "_SECONDS_BEFORE_WORKERS", 0.05)
    first, *_, last = pids(0.04)
    assert first == os.getpid() != last
    assert set(pids(0.04, total=9)) == {os.getpid()}  # What is left would not repay their start.
    monkeypatch.setattr(workers, "_SECONDS_LEFT_FOR_WORKERS", 0.1)
    assert pids(0.04, total=9)[-1] != os.getpid()


def test_a_job_that_cannot_be_pickled_runs_here():
    lock = threading.Lock()
    with pytest.warns(FaceproofWarning, match="one worker"):
        assert list(map_chunks(lambda chunk: [lock.locked()], [[1], [2]], workers=2)) == [False, False]


@pytest.mark.slow
def test_a_workers_warning_reaches_the_caller():
    def job(chunk):
        warnings.warn("mind this", FaceproofWarning, stacklevel=1)
        return chunk

    with pytest.warns(FaceproofWarning, match="mind this"):
        assert list(map_chunks(job, [[1], [2]], workers=2)) == [1, 2]


@pytest.mark.slow
def test_a_dead_worker_is_named():
    with pytest.raises(FaceproofError, match="worker process died"):
        list(map_chunks(lambda _: os._exit(9), [[1], [2]], workers=2))


@pytest.mark.parametrize(
    ("asked", "threads"),
    [("3", 3), ("1000", 64), ("9" * 20, 2), ("9" * 5000, 2), ("0", 2), ("-4", 2), ("4,2", 2), ("", 2)],
    ids=lambda value: str(value)[:8],
)
def test_omp_num_threads_is_followed_within_reason(asked, threads, monkeypatch):
    monkeypatch.setattr(workers, "usable_cores", lambda: 2)
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    assert workers.default_threads() == threads


def test_far_more_workers_than_cores_are_not_started(monkeypatch):
    monkeypatch.setattr(workers, "usable_cores", lambda: 2)
    monkeypatch.setattr(workers, "map_in_processes", lambda job, chunks, count, threads: [count])
    assert list(map_chunks(list, chunked(range(2000), 1), workers=1000)) == [64]

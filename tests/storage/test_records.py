"""The store of records: what it gives back, and what a kill, a fork or a second writer does to it."""

import multiprocessing
import pickle
import subprocess
import sys
from collections import namedtuple
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import faceproof as fp
from faceproof.errors import Failure
from faceproof.storage.cache import CachedStore, cache_path
from faceproof.storage.records import RecordStore, fingerprint, key_array, numbered_keys, rollback_file

Block = namedtuple("Block", "values")

ADD_FOR_EVER = """
from pathlib import Path
from types import SimpleNamespace
import itertools, numpy as np
from faceproof.storage.records import RecordStore
store = RecordStore(Path("store"))
for row in itertools.count(len(store.entries()) + 1):
    store.add(b"%d" % row, SimpleNamespace(values=np.full(5000, row)))
    if row % 20 == 0:
        store.commit()
        print(row, flush=True)
"""


@dataclass
class Mixed:
    digest: bytes
    pixels: np.ndarray
    vectors: np.ndarray
    score: float


@pytest.fixture(autouse=True)
def cache(here, monkeypatch):
    monkeypatch.setenv("FACEPROOF_CACHE", str(here / "cache"))


def blocks(rows):
    return (SimpleNamespace(values=np.full(5000, row)) for row in rows)


def test_records_come_back_with_their_types_and_shapes_and_are_found_by_key():
    store, keys = RecordStore(Path("store")), [b"ends in zero\0\0\0\0", fingerprint("b")]
    written = [Mixed(b"d%d" % n, np.arange(3, dtype=np.uint8), np.ones((n, 4), np.float32) / 3, 0.1) for n in (0, 2)]
    for key, record in zip(keys, written, strict=True):
        store.add(key, record)
    store.commit()
    found = store.find(key_array([keys[1], b"absent", keys[0]]))
    assert found[["row", "digest"]].tolist() == [(2, b"d2"), (0, b""), (1, b"d0")]
    for row, record in enumerate(written, 1):
        read = pickle.loads(pickle.dumps(store)).read(row, Mixed)
        for name, value in vars(record).items():
            np.testing.assert_array_equal(getattr(read, name), value, strict=True)


def test_every_part_and_its_place_change_a_fingerprint():
    parts = [("a", "b"), ("b", "a"), ("ab",), (b"a", b"b"), (b"ab",), (1,), ("1",), (1, None)]
    assert len({fingerprint(*own) for own in parts}) == len(parts)


def read_all(store, count):
    for row in 5 * list(range(1, count + 1)):
        assert (store.read(row, Block).values == row).all()


@pytest.mark.slow
def test_forked_readers_go_on_while_another_process_adds_and_its_kill_loses_no_commit():
    store = RecordStore(Path("store"))
    with subprocess.Popen([sys.executable, "-c", ADD_FOR_EVER], stdout=subprocess.PIPE) as writer:
        try:
            committed = int(writer.stdout.readline())
            read_all(store, committed)  # The children inherit an open connection.
            fork = multiprocessing.get_context("fork")
            readers = [fork.Process(target=read_all, args=(store, committed)) for _ in range(2)]
            for reader in readers:
                reader.start()
            for reader in readers:
                reader.join()
            committed = int(writer.stdout.readline())
        finally:
            writer.kill()
    assert [reader.exitcode for reader in readers] == [0, 0]
    count = len(store.entries())
    assert count >= committed
    assert (store.read(count, Block).values == count).all()
    store.remove()
    assert not store.path.exists()
    assert not rollback_file(store.path).exists()


def test_a_fill_computes_only_what_an_interruption_or_a_failure_left_out():
    store, asked = CachedStore(cache_path("pictures/", "test"), Block), []

    def interrupted(rows):
        yield from blocks([0])
        yield Failure("1", fp.MediaError("unreadable"))
        yield from blocks([2])
        raise KeyboardInterrupt

    def compute(rows):
        asked.append(rows)
        return blocks(rows)

    with pytest.raises(KeyboardInterrupt):
        store.fill(numbered_keys(4), interrupted, 1)
    for _ in range(2):
        store = CachedStore(store.path, Block)
        store.fill(numbered_keys(4), compute, 1)
    assert asked == [[1, 3]]
    assert [store[position].values[0] for position in range(4)] == [0, 1, 2, 3]


def test_records_that_the_disk_cannot_hold_are_refused_before_any_work():
    with pytest.raises(fp.OutputError, match=r"needs 2000000\.0 GB.*FACEPROOF_CACHE"):
        CachedStore(cache_path("pictures/", "test"), Block).fill(numbered_keys(2), pytest.fail, 10**15)

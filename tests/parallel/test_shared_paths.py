"""Each command that runs on a cluster refuses a worker that cannot see its input or its output."""

import shutil
import sys
from pathlib import Path

import pytest

from tests.support.cluster import dask_cluster
from tests.support.models import write_onnx
from tests.support.people import write_people

HIDDEN = "/proc/self/cwd"  # A worker's current folder is not the client's.
MODEL = "--model mine.onnx --aligned"

pytestmark = [
    pytest.mark.slow,
    pytest.mark.xdist_group("shared paths"),
    pytest.mark.skipif(sys.platform != "linux", reason="needs a path that means something else to each process"),
]


@pytest.fixture(scope="module")
def dask(tmp_path_factory, own_cache):
    with dask_cluster(tmp_path_factory.mktemp("dask"), 1) as cluster:
        (cluster.folder / "faces").mkdir()  # as an empty mount point would be
        yield cluster


@pytest.mark.parametrize(
    ("command", "unseen"),
    [
        (f"evaluate {HIDDEN}/people {MODEL}", "people"),
        (f"audit {HIDDEN}/people {MODEL} --condition noise --fmr 0.1 --out report", "people"),
        (f"embed people --model {HIDDEN}/mine.onnx --aligned --out e.npz", "mine.onnx"),
        (f"generate --out {HIDDEN}/faces --identities 1 --per-identity 1 --set size=32", "faces"),
        (f"generate --out g --identities 1 --per-identity 1 --set background.folder={HIDDEN}/photos", "photos"),
        (f"align photos --out {HIDDEN}/crops", "crops"),
    ],
)
def test_the_worker_is_named(dask, here, cli, command, unseen):
    write_people("people", 12, 4, spread=120)
    write_onnx("mine.onnx", metadata="size = 112")
    Path("photos").mkdir()
    shutil.copy("grace.png", "photos")
    assert f"cannot see {HIDDEN}/{unseen}" in cli(*command.split(), "--cluster", dask.address, status=1).err

import csv
import json
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

import faceproof as fp
from tests.support.processes import FACEPROOF, wait_until

SMALL = ["--identities", "12", "--per-identity", "10", "--size", "64"]


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def rows_of(folder):
    with Path(folder, "metadata.csv").open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    out = tmp_path_factory.mktemp("whole")
    fp.generate(out=out, identities=12, per_identity=10, size=64, workers=1)
    return out


@pytest.mark.slow
def test_any_number_of_workers_gives_the_same_bytes(whole, cli, here):
    run = cli("generate", *SMALL, "--out", "two", "--workers", 2)
    assert run.err.startswith("120 images of 12 people, 64×64 px, about ")
    assert contents("two") == contents(whole)


@pytest.mark.slow
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_goes_on_to_the_same_bytes(how, whole, cli, here):
    process = subprocess.Popen([*FACEPROOF, "generate", *SMALL, "--out", "run", "--workers", "1"])
    wait_until(Path("run/s0p00002/0005.png").exists)
    process.send_signal(how)
    assert process.wait() != 0
    Path("run/s0p00000/0003.png").unlink()
    assert 1 < cli("generate", *SMALL, "--out", "run", "--json").json["rendered"] <= 101
    assert contents("run") == contents(whole)


@pytest.mark.slow
def test_a_run_that_version_0_1_0_left_unfinished_is_finished(whole, cli, here):
    shutil.copytree(whole, "run", ignore=shutil.ignore_patterns("metadata.csv", "s0p0001*"))
    lines = [json.dumps(row) for row in rows_of(whole)[:100]]
    Path("run/metadata.partial").write_text("\n".join(lines)[:-50])
    cli("generate", *SMALL, "--out", "run", "--workers", 1)
    assert contents("run") == contents(whole)


def test_other_runs_and_other_files_are_never_overwritten(whole, cli, here):
    before = contents(whole)
    assert "other settings (`seed`)" in cli("generate", *SMALL, "--seed", 1, "--out", whole, status=1).err
    assert "holds other files" in cli("generate", "--out", ".", status=1).err
    assert contents(whole) == before


def test_every_picture_comes_again_from_its_row(cli, here):
    degraded = 'degradations=[{kind="word", level={uniform=[0.1, 0.4]}}, {kind="noise", level=9, share=0.5}]'
    cli(
        "generate",
        "--identities",
        2,
        "--per-identity",
        3,
        "--set",
        degraded,
        "--set",
        "light.shadows=true",
        "--out",
        "a",
    )
    rows, faces = rows_of("a"), fp.GeneratedFaces("a")
    for row in rows:
        assert (faces.render(row).image == fp.read_image(f"a/{row['file_name']}")).all()
    with Path("a/some.csv").open("w", newline="", encoding="utf-8-sig") as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter=";")
        writer.writeheader()
        writer.writerows([rows[4], rows[4] | {"yaw": "60,5"}])
    cli("generate", "--rows", "a/some.csv", "--out", "b")
    same, turned = rows_of("b")
    assert Path("b", same["file_name"]).read_bytes() == Path("a", rows[4]["file_name"]).read_bytes()
    assert (same, turned["yaw"], turned["file_name"]) == (rows[4], "60.5", "s0p00001/0001~2.png")


def test_maps_keep_their_units_and_a_run_is_a_data_set(recognizer, tmp_path):
    fp.generate(out=tmp_path, identities=4, per_identity=3, maps=["depth", "mask", "landmarks"])
    maps = np.load(tmp_path / "s0p00001/0002.npz")
    assert 800 < maps["depth"][maps["mask"]].min() < 1000
    assert maps["landmarks"].shape == (len(maps["landmark_names"]), 3)
    result = fp.evaluate(recognizer, tmp_path)
    assert (result.images, result.genuine_pairs) == (12, 12)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--identities -3", "`identities`"),
        ("--layout flat", "`layout`"),
        ("--set out=x", "unknown key `out`"),
        ("--set pose", "not KEY=VALUE"),
        ("--workers 0", "at least 1"),
    ],
)
def test_a_wrong_call_is_named(options, cause, cli, here):
    assert cause in cli("generate", "--out", "out", *options.split(), status=2).err
    assert not Path("out").exists()


@pytest.mark.slow
def test_a_run_that_the_disk_cannot_hold_is_refused(cli, here):
    assert "free" in cli("generate", "--out", "out", "--identities", 10**7, "--size", 1500, status=1).err

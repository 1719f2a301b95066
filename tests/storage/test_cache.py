"""What the cache keeps of people: who can read it, when it is out of date, and how it is erased."""

import os
import shutil
import stat
import sys
from pathlib import Path

import numpy as np
import pytest

import faceproof as fp
from faceproof.datasets.crops import Crop
from faceproof.datasets.pictures import picture_store
from faceproof.hardening.targets import teacher_targets
from faceproof.media.images import write_image
from faceproof.recognition.options import DetectionOptions
from faceproof.recognition.recognizer import backend_of
from faceproof.runtime.user_code import UserCode, source_digest
from faceproof.storage.journal import cached_journal
from faceproof.storage.records import numbered_keys
from faceproof.training.recipe_files import load_recipe
from faceproof.training.sources import Sources
from tests.support.people import write_people
from tests.support.photos import grace
from tests.support.processes import run_python

STORED = Path(__file__).parents[1] / "stored"
RUN = "studies/0123456789abcdef"


@pytest.fixture(autouse=True)
def cache(here, monkeypatch):
    monkeypatch.setenv("FACEPROOF_CACHE", str(here / "home"))
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    write_people("people", 2, 2)
    before = os.umask(0)
    yield here / "home"
    os.umask(before)


def crops_of(data="people", **options):
    recipe = load_recipe("resnet18-cpu", {})
    return Sources(recipe, DetectionOptions(**(options or {"aligned": True})), 1).open(data, recipe.spec)


def interrupt(*job):
    def stop():
        with cached_journal(*job) as journal:
            list(journal.results(Crop, "settings", ["a"], [b"a"], lambda _: iter([Crop(np.ones((1, 3)), np.zeros(2))])))
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        stop()


def cached_pictures():
    pictures = picture_store(Crop)
    pictures.fill(numbered_keys(3), lambda rows: [Crop(row, np.zeros(2)) for row in rows], 1)
    return pictures


def fill():
    crops = crops_of()
    teacher = backend_of(fp.Recognizer(spec={"template": "arcface"})).model
    recipe = load_recipe("resnet18-cpu", {})
    large = Sources(recipe, DetectionOptions(aligned="arcface"), 1).open("people", teacher.spec)
    teacher_targets(teacher, large, np.arange(len(crops)), 1)
    cached_pictures()
    interrupt("job")


def plant(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)
    return {folder / name for name in names}


def files(cache):
    return {
        path for path in cache.rglob("*") if path.is_file() and path.stat().st_size and path.parent.name != "graphs"
    }


@pytest.mark.slow
def test_all_that_the_cache_holds_of_people_is_private_listed_and_erased(cache, cli):
    fill()
    assert {stat.S_IMODE(path.stat().st_mode) for path in files(cache)} == {0o600}
    plant(cache, f"{RUN}/checkpoint.safetensors", f"{RUN}/failures.csv", "crops/.0123456789abcdef.tmp")
    held = sum(path.stat().st_size for path in files(cache))
    kept = plant(cache, f"{RUN}/test-0123456789abcdef.json")
    entries = cli("cache", "--json").json["entries"]
    assert sum(entry["bytes"] for entry in entries) == held
    assert {entry["kind"]: entry["readable_by_others"] for entry in entries} == {
        **dict.fromkeys(["crops", "targets", "pictures", "journal"], False),
        **dict.fromkeys(["study run", "temporary file"], True),
    }
    assert "--clear" in cli("cache").out
    assert cli("cache", "--clear", "--json").json["erased"] == entries
    assert files(cache) == kept
    assert "Nothing" in cli("cache").out


def test_what_version_0_1_0_left_is_listed_and_erased_but_not_a_photo_beside_it(cache):
    name, other = "0123456789abcdef", "fedcba9876543210"
    plant(cache, f"crops/{name}/index", f"crops/{name}/pixels", f"crops/targets-{name}.npy", f"pictures/{name}")
    (cache / "interrupted").mkdir()
    shutil.copy(STORED / "journal-1.partial", cache / f"interrupted/{name}.sqlite")
    write_image(cache / "pictures" / other, grace())
    assert [entry.kind for entry in fp.clear_cache().erased] == ["crops", "targets", "pictures", "journal"]
    assert files(cache) == {cache / "pictures" / other}


def test_clearing_leaves_foreign_files_and_follows_no_link(cache, here):
    name = "fedcba9876543210"
    own, released = crops_of().store.path, cache / "crops/0123456789abcdef"
    plant(released, "index", "pixels")
    kept = plant(cache, "notes.txt", "crops/wheat.csv", f"interrupted/{name}.sqlite", f"studies/{name}/model.onnx")
    kept |= plant(cache, f"crops/{name}.sqlite", f"crops/single-use-{name}.sqlite")
    crops_of()  # This clears the crops of killed runs.
    kept |= plant(released, "mine.txt") | plant(here, "outside/index", "outside/pixels", f"outside/{name}")
    (cache / "crops" / name).symlink_to(here / "outside")
    (cache / "pictures").symlink_to(here / "outside")
    cleared = fp.clear_cache()
    assert ({entry.path for entry in cleared.erased}, cleared.links) == ({own, released}, [cache / "pictures"])
    assert all(path.read_text() for path in kept)


@pytest.mark.slow
def test_what_a_running_job_uses_is_left_until_it_ends():
    crops, code = crops_of(), "import faceproof as fp; left = fp.clear_cache(); print(len(left.entries))"
    store = cached_pictures()
    pixels = crops.read(3).pixels
    assert run_python(code).strip() == "2"
    assert np.array_equal(crops.read(3).pixels, pixels)
    assert store[2].pixels == 2
    del crops, store
    assert len(fp.clear_cache().erased) == 2


def test_a_journal_that_nobody_resumed_for_a_week_is_cleared(cache):
    interrupt("old")
    (old,) = cache.glob("interrupted/*")
    interrupt("recent")
    (recent,) = set(cache.glob("interrupted/*")) - {old}
    os.utime(old, (0, 0))
    cached_journal("another")
    assert list(cache.glob("interrupted/*")) == [recent]


def test_an_edited_detector_gives_new_crops_and_leaves_none_behind(cache, recognizer):
    write_image("one/a/grace.png", grace())
    face, shift = recognizer.detect(grace())[0], [0]

    def detector(image):
        return [{"box": face.box, "landmarks": face.landmarks + shift[0]}]

    first = crops_of("one", detector=detector)
    shift[0] = 9
    second = crops_of("one", detector=detector)
    np.testing.assert_array_equal(first.read(0).pixels, recognizer.align(grace(), template="arcface", size=112))
    assert fp.psnr(first.read(0).pixels, second.read(0).pixels) < 20
    del first, second
    assert not list(cache.glob("crops/*"))


def test_the_single_use_crops_of_a_killed_run_go_with_the_next_run(cache):
    shutil.copy(kept := crops_of().store.path, cache / "crops/single-use-0123456789abcdef.sqlite")
    crops_of()
    assert list(cache.glob("crops/*")) == [kept]


def test_an_edited_helper_changes_a_users_code():
    Path("parts").mkdir()
    Path("own_net.py").write_text("import numpy\nfrom parts.sizes import SIZE\ndef net(_): return SIZE\n")
    Path("parts/sizes.py").write_text("from .deep_base import SIZE\n")
    Path("parts/deep_base.py").write_text("SIZE = 1\n")
    before = source_digest("own_net:net")
    assert (UserCode("own_net:net")(np.zeros(1)), source_digest("own_net:net")) == (1, before)
    Path("parts/deep_base.py").write_text("SIZE = 22\n")
    assert source_digest("own_net:net") != before
    assert UserCode("own_net:net")(np.zeros(1)) == 22

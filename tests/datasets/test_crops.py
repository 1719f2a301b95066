import hashlib
import io
import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import faceproof as fp
from faceproof.errors import Failure
from faceproof.media.images import write_image
from faceproof.recognition.options import DetectionOptions
from faceproof.training import crop_cache
from faceproof.training.recipe_files import load_recipe
from faceproof.training.sources import Sources
from tests.support import photos
from tests.support.packs import MAGIC, write_pack
from tests.support.people import write_people


def opened(data, *, aligned=False, **settings):
    recipe = load_recipe("resnet18-cpu", settings)
    return Sources(recipe, DetectionOptions(aligned=aligned), 1).open(data, recipe.spec)


def encoded(pixels, kind="PNG"):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, kind)
    return file.getvalue()


def plain(colour, side=112):
    return np.full((side, side, 3), colour, np.uint8)


@pytest.mark.parametrize("listed", [True, False])
@pytest.mark.parametrize("name", ["train.rec", "train.idx", "."])
def test_a_pack_gives_its_images_in_rgb_and_their_people(tmp_path, listed, name):
    colours = [[(200, 0, 0), (0, 200, 0)], [(0, 0, 200)], [(9, 9, 9), (1, 2, 3)]]
    write_pack(tmp_path / "train.rec", [[encoded(plain(one)) for one in own] for own in colours], listed=listed)
    crops = pickle.loads(pickle.dumps(opened(tmp_path / name)))
    assert crops.people.tolist() == [0, 0, 1, 2, 2]
    assert [tuple(crops.read(row).pixels[50, 50]) for row in range(5)] == [one for own in colours for one in own]


def test_a_record_that_was_split_at_the_magic_is_joined(tmp_path):
    pixels = plain(7)
    pixels.reshape(-1)[1000:1100] = np.frombuffer((MAGIC + b"x") * 20, np.uint8)
    pack = write_pack(tmp_path / "a.rec", [[encoded(pixels, "PPM")]])
    assert pack.read_bytes().count(MAGIC + (2 << 29 | 16).to_bytes(4, "little")) == 4
    assert np.array_equal(opened(pack).read(0).pixels, pixels)


def test_a_pack_is_carried_into_the_recipes_template(tmp_path, recognizer):
    pack = write_pack(tmp_path / "a.rec", [[encoded(recognizer.align(photos.grace(), template="arcface", size=112))]])
    crop = opened(pack, input={"template": "custom", "size": 160}).read(0)
    direct = recognizer.align(photos.grace(), template="custom", size=160)
    assert fp.psnr(direct[50:120, 50:110], crop.pixels[50:120, 50:110]) > 22


def test_damage_in_a_pack_is_named_and_spares_the_rest(tmp_path):
    good = encoded(plain(9))
    pack = write_pack(tmp_path / "a.rec", [[good, b"no image"], [encoded(plain(9)[:50]), good, good]], listed=False)
    data = pack.read_bytes()
    last = data.rindex(MAGIC)
    pack.write_bytes(data[:last] + b"????" + data[last + 4 :])
    crops = opened(pack)
    assert [failure.path for failure in crops.failures] == ["a.rec#4"]
    assert [isinstance(crops.read(row), Failure) for row in range(4)] == [False, True, True, False]
    assert "not square" in str(crops.read(2).error)


@pytest.mark.parametrize(
    ("index", "message"),
    [(None, "a.idx does not exist"), ("", "not a pack's index"), ("a\tb", "not a pack's"), ("0\t99999", "cut off")],
)
def test_a_bad_index_is_named(tmp_path, index, message):
    pack = write_pack(tmp_path / "a.rec", [[encoded(plain(9))]])
    (tmp_path / "a.idx").unlink()
    if index is not None:
        (tmp_path / "a.idx").write_text(index)
    with pytest.raises(fp.DatasetError, match=message):
        opened(pack)


@pytest.fixture
def aligned_photos(monkeypatch):
    """The names of the photos that were aligned, and not taken from the cache."""
    seen, align = [], crop_cache._AlignJob.photos

    def noting(job, sources, images):
        seen.extend(Path(source).name for source in sources)
        return align(job, sources, images)

    monkeypatch.setattr(crop_cache._AlignJob, "photos", noting)
    return seen


def test_photos_are_aligned_once_and_only_changes_again(here, recognizer, aligned_photos):
    for person, name in (("a", "grace"), ("b", "eileen"), ("b", "blank")):
        write_image(f"people/{person}/{name}.png", getattr(photos, name)())
    Path("people/b/broken.jpg").write_bytes(b"\xff\xd8\xff")
    first, again = opened("people"), opened("people")
    assert sorted(aligned_photos) == ["blank.png", "eileen.png", "grace.png"]
    for crops in (first, again):
        assert sorted(Path(failure.path).name for failure in crops.failures) == ["blank.png", "broken.jpg"]
        assert np.array_equal(crops.read(0).pixels, recognizer.align(photos.grace(), template="arcface", size=112))
    assert np.abs(first.read(0).landmarks - load_recipe("resnet18-cpu", {}).spec.alignment.landmarks).max() < 6

    write_image("people/a/grace.png", photos.grace()[:, ::-1])
    changed = opened("people")
    assert aligned_photos[3:] == ["grace.png"]
    assert first.fingerprint == again.fingerprint != changed.fingerprint
    assert not np.array_equal(changed.read(0).pixels, first.read(0).pixels)


def test_moved_photos_are_the_same_data_and_so_is_their_csv(here):
    write_people("people", 3, 2)
    before = opened("people", aligned=True).fingerprint
    shutil.move("people", "elsewhere")
    Path("list.csv").write_text(
        "path,identity\n" + "".join(f"elsewhere/{n // 2}/{n % 2}.png,{n // 2}\n" for n in range(6))
    )
    assert opened("elsewhere", aligned=True).fingerprint == opened("list.csv", aligned=True).fingerprint == before


@pytest.mark.slow
@pytest.mark.parametrize("lost", [5, 100, 16_384, 50_000])
def test_a_cache_that_was_cut_short_is_mended(here, lost):
    write_people("people", 3, 2)
    crops = opened("people", aligned=True)
    expected, cut = [crops.read(row).pixels for row in range(6)], crops.store.path
    os.truncate(cut, cut.stat().st_size - lost)
    crops = opened("people", aligned=True)
    assert np.array_equal([crops.read(row).pixels for row in range(6)], expected)


def test_the_crops_of_version_0_1_0_are_taken_over_so_that_its_runs_resume(here, monkeypatch, aligned_photos):
    """The names, keys and fingerprint are spelt out as that version made them. It saw no face in the second photo."""
    monkeypatch.setenv("FACEPROOF_CACHE", str(here / "cache"))
    index = np.zeros(3, [("key", "S16"), ("content", "S8"), ("slot", "<i8"), ("landmarks", "<f4", (5, 2))])
    for row, (name, slot) in enumerate([("a/1", 0), ("a/2", -1), ("b/cut-off", 1)]):
        write_image(photo := here / f"people/{name}.png", photos.grace())
        status = photo.stat()
        key = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {photo}"
        index[row] = hashlib.sha256(key.encode()).digest()[:16], b"content", slot, 7
    template = load_recipe("resnet18-cpu", {}).spec.alignment
    name = ascii((1, (here / "people").resolve(), template, False, "mtcnn", 32))
    (folder := here / "cache/crops" / hashlib.sha256(name.encode()).hexdigest()[:16]).mkdir(parents=True)
    (folder / "index").write_bytes(index.tobytes() + b"half a row")
    (folder / "pixels").write_bytes(plain(9).tobytes() + b"half a crop")

    contents = b"content\0" + hashlib.sha256(photo.read_bytes()).digest()[:8]
    expected = hashlib.sha256(b"('mtcnn', False)" + contents + np.array([0, 1]).tobytes()).hexdigest()
    for _ in range(2):
        crops = opened("people")
        assert (crops.fingerprint, [Path(failure.path).name for failure in crops.failures]) == (expected, ["2.png"])
        assert np.array_equal(crops.read(0).pixels, plain(9))
        assert (crops.read(0).landmarks == 7).all()
    assert (aligned_photos, folder.exists()) == (["cut-off.png"], False)


def test_generated_crops_are_the_same_whether_kept_or_not_and_lie_where_a_detector_puts_them(recognizer):
    crops = opened("synthetic", synthetic={"identities": 2, "per_identity": 3, "pose": {"yaw": 0}})
    lazy = [crops.read(row) for row in range(6)]
    crops.keep(1)
    assert crops.people.tolist() == [0, 0, 0, 1, 1, 1]
    assert np.array_equal([crops.read(row).pixels for row in range(6)], [crop.pixels for crop in lazy])
    found = recognizer.detect(np.pad(lazy[0].pixels, ((40, 40), (40, 40), (0, 0))))[0]
    assert np.abs(found.landmarks - 40 - lazy[0].landmarks).mean() < 3

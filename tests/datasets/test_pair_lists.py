from pathlib import Path

import numpy as np
import pytest

import faceproof as fp
from faceproof.datasets.file_index import FileIndex
from faceproof.datasets.layouts import read_dataset
from faceproof.datasets.pair_lists import read_pair_list
from faceproof.datasets.validation import validation_files

CLEAN = "2\t1\nZoë\t1\t2\nZoë\t1\tBob\t1\nBob\t1\t2\nBob\t2\tZoë\t2\n"


@pytest.fixture
def folder(tmp_path):
    for name in ("Zoë/Zoë_0001.jpg", "Zoë/Zoë_0002.PNG", "Bob/Bob_0001.jpg", "Bob/Bob_0002.jpg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    return tmp_path


def read(folder, text, encoding="utf-8"):
    (folder / "pairs.txt").write_bytes(text.encode(encoding))
    (protocol,) = read_dataset(folder)
    pairs, names = protocol.pairs, np.array([Path(path).stem for path in protocol.samples.paths])
    return names[pairs.indices].tolist(), pairs.genuine.tolist(), pairs.folds.tolist()


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\t", "  "),
        "\ufeff" + CLEAN.replace("\n", "\r\n\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\t", ";").replace("\n", ";;\n") + ";;;\n",
        CLEAN.replace("\t", ", ").replace("Bob", '"bob"'),
        CLEAN.replace("\t2", "\t2.0").replace("\t1", "\t0001"),
        CLEAN.replace("ë", "e\u0308"),
        CLEAN.replace("2\t1\n", "name,imagenum1,imagenum2,\n", 1).replace("\t", ","),
        "My pairs\nname\ta\tb\n" + CLEAN.partition("\n")[2],
        "# a comment\n" + CLEAN.partition("\n")[2],
    ],
)
def test_a_list_reads_the_same_however_it_was_saved(text, folder):
    pairs = [["Zoë_0001", "Zoë_0002"], ["Zoë_0001", "Bob_0001"], ["Bob_0001", "Bob_0002"], ["Bob_0002", "Zoë_0002"]]
    assert read(folder, text) == (pairs, [True, False, True, False], [0, 0, 1, 1])


@pytest.mark.parametrize(
    ("text", "encoding", "cause"),
    [
        (CLEAN + "Bob\tone\t2\n", "utf-8", "line 6: found 'Bob one 2'. Expected"),
        (CLEAN, "utf-16", "not UTF-8"),
        ("", "utf-8", "0 genuine and 0 impostor"),
        ("Bob 1 2\nZoë 1 2\n", "utf-8", "2 genuine and 0 impostor"),
        (CLEAN.replace("Bob", "Al").replace("Zoë", "Jo"), "utf-8", "4 of the 4 files .* are not in"),
    ],
)
def test_a_bad_list_is_named(text, encoding, cause, folder):
    with pytest.raises(fp.DatasetError, match=cause):
        read(folder, text, encoding)


def test_a_short_list_and_a_missing_photo_are_pointed_out(folder):
    with pytest.warns(fp.FaceproofWarning, match="promises 6000 pairs, but it holds 4"):
        read(folder, CLEAN.replace("2\t1\n", "10\t300\n", 1))
    (folder / "Bob/Bob_0002.jpg").unlink()
    with pytest.warns(fp.FaceproofWarning, match="1 of the 4 files .*Bob_0002.jpg"):
        read(folder, CLEAN)


def test_the_real_lists_have_their_published_shape(data):
    (lfw,), (mfr2,) = read_dataset(data / "lfw"), read_dataset(data / "mfr2")
    assert (len(lfw.samples), len(set(lfw.samples.identities))) == (7701, 4281)
    assert lfw.pairs.folds.tolist() == np.repeat(range(10), 600).tolist()
    assert lfw.pairs.genuine.tolist() == ([True] * 300 + [False] * 300) * 10
    assert (len(mfr2.pairs.genuine), mfr2.pairs.genuine.sum()) == (848, 424)


@pytest.mark.parametrize(("name", "images", "people"), [("CALFW", 7156, 2996), ("CPLFW", 5984, 2296)])
def test_the_cross_age_and_cross_pose_lists_have_the_thesis_counts(name, images, people, data):
    listing = data / f"pairlists/pairs_{name}.txt"
    files = {f"images/{word}" for word in listing.read_text().split() if word.endswith(".jpg")}
    protocol = read_pair_list(listing, FileIndex(files, "images"), name)
    assert len(protocol.samples) == images
    assert len(set(protocol.samples.identities)) == pytest.approx(people, abs=5)
    assert protocol.pairs.genuine.tolist() == [True] * 3000 + [False] * 3000
    assert protocol.pairs.folds.tolist() == np.repeat(range(10), 300).tolist() * 2


def test_the_ytf_list_has_the_thesis_counts(data):
    listing = data / "pairlists/ytf_splits.txt"
    videos = {word.strip(",") for word in listing.read_text().split() if "/" in word}
    protocol = read_pair_list(listing, FileIndex([f"db/{v}/{n}.jpg" for v in videos for n in (1, 2)], "db"), "ytf")
    assert (len(protocol.samples), len(set(protocol.samples.identities))) == (2 * 3226, 1447)
    assert np.bincount(protocol.pairs.folds).tolist() == [500] * 10


def test_the_validation_split_is_fixed(data):
    london = validation_files(data, "london")
    people = sorted({path.name[:3] for path in london})
    assert (len(london), len(people), people[:4]) == (300, 30, ["010", "026", "029", "031"])
    assert [len(validation_files(data, name)) for name in ("utkface", "textures")] == [1000, 40]

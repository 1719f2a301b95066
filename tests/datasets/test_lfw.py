from pathlib import Path

import numpy as np
import pytest

import faceproof as fp
from faceproof.datasets.lfw import read_lfw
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
    pairs = read_lfw(folder)
    names = np.array([Path(path).stem for path in pairs.samples.paths])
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
        (CLEAN.replace("Bob", "Al").replace("Zoë", "Jo"), "utf-8", "4 of the 4 photos .* are not in"),
    ],
)
def test_a_bad_list_is_named(text, encoding, cause, folder):
    with pytest.raises(fp.DatasetError, match=cause):
        read(folder, text, encoding)


def test_a_short_list_and_a_missing_photo_are_pointed_out(folder):
    with pytest.warns(fp.FaceproofWarning, match="promises 6000 pairs, but it holds 4"):
        read(folder, CLEAN.replace("2\t1\n", "10\t300\n", 1))
    (folder / "Bob/Bob_0002.jpg").unlink()
    with pytest.warns(fp.FaceproofWarning, match="1 of the 4 photos .*Bob_0002.jpg"):
        read(folder, CLEAN)


def test_the_real_lists_have_their_published_shape(data):
    lfw, mfr2 = read_lfw(data / "lfw"), read_lfw(data / "mfr2")
    assert len(lfw.samples.paths) == 7701
    assert lfw.folds.tolist() == np.repeat(range(10), 600).tolist()
    assert lfw.genuine.tolist() == ([True] * 300 + [False] * 300) * 10
    assert (len(mfr2.genuine), mfr2.genuine.sum()) == (848, 424)


def test_the_validation_split_is_fixed(data):
    london = validation_files(data, "london")
    people = sorted({path.name[:3] for path in london})
    assert (len(london), len(people), people[:4]) == (300, 30, ["010", "026", "029", "031"])
    assert [len(validation_files(data, name)) for name in ("utkface", "textures")] == [1000, 40]

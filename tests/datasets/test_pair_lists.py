from pathlib import Path

import numpy as np
import pytest

import faceproof as fp
from faceproof.datasets.file_index import FileIndex
from faceproof.datasets.layouts import read_dataset
from faceproof.datasets.pair_lists import read_pair_list
from faceproof.datasets.validation_split import validation_files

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
        '# a "comment\n' + CLEAN.replace("\t", " "),
        "Exported\t2024\nname\ta\tb\n" + CLEAN.partition("\n")[2],
        "Zoë 1 2 1\nZoë 1 Bob 1 0\nBob 1 2 1\nBob 2 Zoë 2 0\n",
        "Zoë,1,2,,dark\nZoë,1,Bob,1,\nBob,1,2,,\nBob,2,Zoë,2,blurry\n",
    ],
)
def test_a_list_reads_the_same_however_it_was_saved(text, folder):
    pairs = [["Zoë_0001", "Zoë_0002"], ["Zoë_0001", "Bob_0001"], ["Bob_0001", "Bob_0002"], ["Bob_0002", "Zoë_0002"]]
    assert read(folder, text) == (pairs, [True, False, True, False], [0, 0, 1, 1])


@pytest.mark.parametrize(
    ("text", "encoding", "cause"),
    [
        (CLEAN + "Bob\tone\t2\n", "utf-8", "line 6: found 'Bob one 2'. Expected"),
        (CLEAN + "\x81", "latin-1", "not UTF-8, UTF-16 or Windows-1252"),
        (CLEAN + "Bob\t1", "utf-8", "line 6: found 'Bob 1'"),
        (CLEAN.replace("2\t1\n", "Bob\t1\t\n", 1), "utf-8", "line 1: found 'Bob 1'"),
        (CLEAN.replace("2\t1\n", "Bob\n", 1), "utf-8", "line 1: found 'Bob'"),
        (CLEAN.replace("2\nBob", "2\tBob"), "utf-8", "line 4: found"),
        ("", "utf-8", "0 genuine and 0 impostor"),
        ("Bob 1 2\nZoë 1 2\n", "utf-8", "2 genuine and 0 impostor"),
        (CLEAN.replace("Bob", "Al").replace("Zoë", "Jo"), "utf-8", "4 of the 4 files .* are not in"),
    ],
)
def test_a_bad_list_is_named(text, encoding, cause, folder):
    with pytest.raises(fp.DatasetError, match=cause):
        read(folder, text, encoding)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_list_from_excel_is_read(encoding, folder):
    assert read(folder, CLEAN.replace("\n", "\r\n"), encoding) == read(folder, CLEAN)


FILES = [("Zoë_0001", "Zoë_0002"), ("Zoë_0001", "Bob_0001"), ("Bob_0001", "Bob_0002"), ("Bob_0002", "Zoë_0002")]


def listed(row="{a}.jpg,{b}.jpg,{label}", header="", labels=("1", "0")):
    rows = [row.format(a=a, b=b, label=labels[at % 2], at=at, half=at // 2) for at, (a, b) in enumerate(FILES)]
    return header + "".join(f"{row}\n" for row in rows)


@pytest.mark.parametrize(
    "text",
    [
        listed(),
        listed(labels=("TRUE", "FALSE")),
        listed(labels=("Yes", "no"), header="file1,file2,same\n"),
        listed(labels=("same", "different")),
        listed(labels=("+1", "-1")).replace(",", " "),
        listed(labels=("1.0", "-1.0")),
        listed("{label} {a}.jpg {b}.jpg"),
        listed("{label},{a},{b}", labels=("True", "False")),
        listed("{a}.jpg,{b}.jpg,{label},a note"),
        listed("{a}.jpg,{b}.jpg,{label},{at}"),
        listed("{a}.jpg,{b}.jpg,{label},", "a,b,label,note\n").replace("0,\n", '0,"dark,\nblurry"\n'),
        listed("{at},{a}.jpg,{b}.jpg,{label}", ",first,second,label\n"),
        listed("{at},{half},{a}.jpg,{b}.jpg,{label}", "id,fold,first,second,Is Same\n"),
        listed("{a}.jpg;{label};{b}.jpg;0,75", "Left;Match;Right;Score\n"),
        listed(header="Exported,2024\nfile1,file2,label\n"),
        listed(header="Staff pairs 2024\n"),
        listed(header="Test set 1\nfile1,file2,label\n", labels=("1.0e+00", "0.0e+00")),
        "".join(f"{name}.jpg {at % 2 == 0}\n" for at, pair in enumerate(FILES) for name in pair),
    ],
)
def test_files_and_labels_are_found_in_any_columns(text, folder):
    assert read(folder, text)[:2] == ([list(pair) for pair in FILES], [True, False, True, False])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (listed().replace(",1\n", ",\n", 1), "line 1: .*a label such as"),
        (listed("{a},{b},{label}", "a,b,label\n").replace(",1\n", ",\n", 1), "line 2: .*a label such as"),
        (listed("{label},{a}.jpg,{b}.jpg")[1:], "line 1: .*a label such as"),
        (listed().replace(",1\n", ",maybe\n", 1), "line 1: .*a label such as"),
        (listed().replace("Bob_0001.jpg,Bob", "#N/A,Bob"), "1 of the 5 files"),
        (listed()[:-3], "line 4: .*a label such as"),
        (listed("{label},{a}.jpg,{b}.jpg")[:-7], "line 4: .*cut off"),
        (listed().replace(",1\n", ",1,", 1), "line 1: "),
        (listed().replace(",0\n", ",-1\n", 1), "label 0 on line 4 and -1 on line 2"),
        (listed("{a}.jpg,{b}.jpg,{label},{half}"), "columns 3 and 4 could each say"),
        (listed(header="a,b,is_different\n"), "seems to mark impostor pairs"),
        (listed().replace("0\nBob", '0\n"Bob'), "line 3, opens a quote"),
        ("1, 1, A/1, A/2, 1, 1\n1, 2, A/1, B/2, 0, 0\n1, 3, A/1, B/1, 0\n", "line 3: .*6 cells"),
        ("1, 1, A/1, A/2,\n1, 2, A/1, B/2, 0\n1, 3, A/1, B/1, 0\n", "line 1: .*5 cells"),
    ],
)
@pytest.mark.filterwarnings("error::faceproof.FaceproofWarning")
def test_no_pair_is_lost_or_guessed(text, cause, folder):
    with pytest.raises((fp.DatasetError, fp.FaceproofWarning), match=cause):
        read(folder, text)


def test_a_short_list_and_a_missing_photo_are_pointed_out(folder):
    with pytest.warns(fp.FaceproofWarning, match="promises 6000 pairs, but it holds 4"):
        read(folder, CLEAN.replace("2\t1\n", "10\t300\n", 1))
    (folder / "Bob/Bob_0002.jpg").unlink()
    with pytest.warns(fp.FaceproofWarning, match="1 of the 4 files .*Bob_0002.jpg"):
        read(folder, CLEAN)


@pytest.mark.slow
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


def test_a_row_number_with_a_hash_sign_is_no_comment(folder):
    rows = ["#1,Bob/Bob_0001.jpg,Bob/Bob_0002.jpg,1", "#2 redo,Bob/Bob_0001.jpg,Zoë/Zoë_0001.jpg,0"]
    assert read(folder, "\n".join(["# My pairs", "note,a,b,label", *rows, *rows]))[1] == [True, False] * 2

import os
import pickle
from pathlib import Path

import numpy as np
import pytest

import faceproof as fp
from faceproof.datasets import derived_pairs
from faceproof.datasets.csv_tables import with_metadata
from faceproof.datasets.file_index import FileIndex
from faceproof.datasets.layouts import read_dataset
from faceproof.datasets.protocols import Protocol, Samples

CLEAN = "path,identity,role,Camera Type\na/1.jpg,Zoë,reference,x\na/2.jpg,Zoë,probe,\nb/my 1.jpg,007,reference,y\n"


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("set/a/1.jpg", "set/a/2.jpg", "set/b/my 1.jpg"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()


def read(name, content):
    Path("set", name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_dataset(f"set/{name}")[0]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace(",", ";").replace("\n", "\r\n;;;\r\n"),
        CLEAN.replace(",", "\t").replace("/", "\\"),
        CLEAN.replace("path,identity,role", "File Name, IDENTITY ,Role").replace("reference", "Reference"),
        CLEAN.replace(".jpg", ".JPG").replace("a/", "./A/"),
        CLEAN.replace("\na/", "\nC:\\Users\\old\\a\\").replace("\nb/", "\n/old/b/"),
        "Staff photos\n\n" + CLEAN,
        "Name,Staff photos\nFile,staff.xlsx\n" + CLEAN,
        CLEAN + CLEAN,
        "\ufeff" + CLEAN + "\ufeff" + CLEAN,
        CLEAN.encode("cp1252"),
        CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        CLEAN.replace("\n", ",,\n"),
    ],
)
def test_a_csv_reads_the_same_however_it_was_saved(text):
    samples = read("list.csv", text).samples
    assert [samples.key(row) for row in range(len(samples))] == ["a/1.jpg", "a/2.jpg", "b/my 1.jpg"]
    assert all(map(os.path.isfile, samples.paths))
    assert (samples.identities, samples.columns) == (["Zoë", "Zoë", "007"], {"camera_type": ["x", "", "y"]})
    assert samples.is_reference.tolist() == [True, False, True]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("l.csv", "", "is empty"),
        ("l.csv", "a/1.jpg,Zoë\n", "Expected a header with a `path` column"),
        ("l.csv", "path,identity\n", "no rows"),
        ("l.csv", "path,identity,path\na,b,c\n", "two columns called `path`"),
        ("l.csv", CLEAN + "c.jpg,,probe,x\n", "line 5.*a value for `identity`"),
        ("l.csv", CLEAN + "a/1.jpg,Bo,reference,x\n", "lines 2 and 5, say different things"),
        ("l.csv", CLEAN.replace("Zoë,p", "ZOË,p"), 'both "Zoë" and "ZOË"'),
        ("l.csv", CLEAN.replace("probe", "selfie"), "line 3: found 'selfie'. Expected `reference` or `probe`"),
        ("l.csv", CLEAN.replace("probe", "reference"), "3 references and 0 probes"),
        ("l.csv", CLEAN.replace("007", "Bond, J"), "line 4.*at most 4 cells"),
        ("l.csv", CLEAN.replace(".jpg", "x.jpg"), "3 of the 3 files .* are not in"),
        ("scores", "a a p 0.9\na b p high\n", "line 2.*a finite score"),
        ("scores", "a a p 0.9\na a p 0.8\n", "2 genuine and 0 impostor"),
        ("scores", "a m a 1 0.9\na m b 2\n", "line 2.*5 cells"),
        ("scores", "a a p\na b p 0.1\n", "line 1.*claimed_id"),
        ("s.csv", "bio_ref_subject_id,probe_subject_id,score,sex\na,a,0.9,f\na,b,0.", "line 3, has 3 of the .* 4"),
        ("scores", "ann Ann p 0.9\n", 'both "ann" and "Ann"'),
        ("e.npz", "text", "not an .npz file with `paths`"),
        ("p.bin", "text", "not a pack"),
        ("p.bin", pickle.dumps(([b"x"] * 3, [True])), "3 images and 1 flags"),
        ("p.bin", pickle.dumps(([b"x"] * 80, [True] * 40))[:50], "cut off"),
        ("pairs.txt", "A 1 2", "looks like a pair list"),
    ],
    ids=lambda value: repr(value)[-20:],
)
def test_a_bad_file_says_what_was_found_and_expected(name, content, cause):
    with pytest.raises(fp.DatasetError, match=cause):
        read(name, content)


@pytest.mark.parametrize("name", ["list.csv", "list.txt"])
def test_a_long_note_of_many_lines_is_one_cell(name):
    note = "Taken twice\n" * 9 + "#2 is better"
    assert read(name, CLEAN.replace(",x", f',"{note}"')).samples.columns == {"camera_type": [note, "", "y"]}


def test_a_pack_cannot_run_code():
    class Touch:
        def __reduce__(self):
            return open, ("ran", "w")

    with pytest.raises(fp.DatasetError, match=r"asks to run _?io\.open"):
        read("p.bin", pickle.dumps(([Touch()], [True])))
    assert not Path("ran").exists()


def test_a_pack_from_python_2_is_read():
    images = b"".join(b"U\x02\xff" + bytes([200 + n]) for n in range(8))  # byte strings, which are not text
    protocol = read("p.bin", b"\x80\x02](" + images + b"e](\x88\x89\x88\x89e\x86.")
    assert (protocol.samples.contents[1], protocol.pairs.genuine.tolist()) == (b"\xff\xc9", [True, False] * 2)


def test_metadata_joins_by_path_or_by_person():
    samples = Samples(["set/a/1.jpg", "set/a/2.jpg", "set/b/1.jpg"], ["001", "001", "002"])
    Path("people.csv").write_text("face_id,sex\n2,m\n1,f\n")
    assert with_metadata(samples, "people.csv").columns == {"sex": ["f", "f", "m"]}
    Path("photos.csv").write_text("file,pose\nb\\1.jpg,left\n2.jpg,right\n")
    with pytest.warns(fp.FaceproofWarning, match="no row for 1 of the 3 photos"):
        assert with_metadata(samples, "photos.csv").columns == {"pose": ["right", "left"]}
    Path("photos.csv").write_text("file,label\na/1.jpg,indoor\na/2.jpg,outdoor\nb/1.jpg,indoor\n")
    assert with_metadata(samples, "photos.csv").identities == samples.identities
    Path("photos.csv").write_text("file,pose\n1.jpg,left\n")
    with pytest.raises(fp.DatasetError, match=r"could be set/a/1\.jpg or set/b/1\.jpg"):
        with_metadata(samples, "photos.csv")


def test_a_missing_file_is_not_replaced_by_another_persons():
    index = FileIndex(["set/0/selfie/2.png"], "set")
    assert [index.named(name) for name in ("4/selfie/2.png", "/old/0/selfie/2.png")] == [None, "set/0/selfie/2.png"]


def test_embeddings_of_nested_folders_belong_to_the_top_one():
    np.savez("e.npz", paths=["n/Al/id/1.png", "n/Al/selfie/1.png", "n/Bo/id/1.png"], embeddings=np.eye(3))
    assert read_dataset("e.npz")[0].samples.identities == ["Al", "Al", "Bo"]


def test_a_large_set_gets_a_bounded_sample_of_distinct_pairs(monkeypatch):
    monkeypatch.setattr(derived_pairs, "_MAX_PAIRS", 500)
    pairs = derived_pairs.all_pairs(Protocol("many", "", Samples([""] * 300, [str(n % 10) for n in range(300)])))
    assert 350 < pairs.genuine.sum() < 650 > (~pairs.genuine).sum() > 350
    assert len(np.unique(np.sort(pairs.indices), axis=0)) == len(pairs.indices)
    assert (pairs.genuine == (pairs.indices[:, 0] % 10 == pairs.indices[:, 1] % 10)).all()


def test_yale_b_and_the_london_set_bring_their_labels(data):
    yale, london = (read_dataset(data / name)[0].samples for name in ("yaleb", "london"))
    assert (len(yale), yale.is_reference.sum(), len(london), london.is_reference.sum()) == (2414, 38, 1020, 102)
    one_person = [
        light for light, name in zip(yale.columns["light"], yale.identities, strict=True) if name == "yaleB01"
    ]
    assert np.unique(one_person, return_counts=True)[1].tolist() == [7, 12, 12, 14, 19]  # the published subsets
    assert len(set(london.identities)) == 102
    assert len(set(london.columns["view"])) == 5


def test_a_pack_whose_error_has_no_text_still_gives_a_cause(tmp_path):
    (tmp_path / "a.bin").write_bytes(b"\x80\x04\x8e" + (2**62).to_bytes(8, "little"))  # bytes of an absurd length
    with pytest.raises(fp.DatasetError, match=r"cut off \(\w.*\)"):
        read_dataset(tmp_path / "a.bin")

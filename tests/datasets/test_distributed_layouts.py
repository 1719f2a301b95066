"""Benchmarks in the folders that their archives unpack to. The photos are empty files, as none is opened."""

from pathlib import Path

import pytest

import faceproof as fp
from faceproof.datasets.layouts import read_dataset

GROUPS = ("African", "Asian", "Caucasian", "Indian")


def build(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def rfw(folder):
    for group in GROUPS:
        a, b = f"m.{group}1", f"m.{group}2"
        build(folder, {f"data/{group}/{name}/{name}_000{n}.jpg": "" for name in (a, b) for n in (1, 2, 3)})
        build(folder, {f"txts/{group}/{group}_pairs.txt": f"{a}\t1\t2\n{b}\t1\t2\n{a}\t1\t{b}\t1\n{a}\t2\t{b}\t2\n"})


@pytest.mark.parametrize("place", [".", "RFW", "RFW/test", "RFW/test/data"])
def test_rfw_is_found_from_any_of_its_folders(place, tmp_path):
    rfw(tmp_path / "RFW/test")
    build(tmp_path, {"RFW/train/data/Asian/1.jpg": ""})
    protocols = read_dataset(tmp_path / place)
    assert {one.variant: len(one.pairs.genuine) for one in protocols} == {"all groups": 16} | dict.fromkeys(GROUPS, 4)
    (people,) = read_dataset(tmp_path / place, own_pairs=False)
    assert (len(people.samples), len(set(people.samples.identities))) == (24, 8)
    assert people.samples.columns["group"] == [group for group in GROUPS for _ in range(6)]


def test_rfws_groups_are_no_people_without_its_lists_either(tmp_path):
    rfw(tmp_path)
    (tmp_path / "data").rename(tmp_path / "photos")
    assert len(set(read_dataset(tmp_path / "photos")[0].samples.identities)) == 8
    build(tmp_path, {f"train/{group}/{n}.jpg": "" for group in GROUPS for n in (1, 2)})
    assert read_dataset(tmp_path / "train")[0].samples.identities is None


def test_calfw_is_read_from_its_aligned_copy(tmp_path):
    names = ["A_0001", "A_0002", "B_0001", "B_0002", "A_0001", "B_0001", "A_0002", "B_0002"]
    build(tmp_path, {"calfw/pairs_CALFW.txt": "".join(f"{name}.jpg {int(at < 4)}\n" for at, name in enumerate(names))})
    for copy in ("aligned images", "images&landmarks/images"):
        build(tmp_path, {f"calfw/{copy}/{name}.jpg": "" for name in names})
    assert {Path(path).parent.name for path in read_dataset(tmp_path)[0].samples.paths} == {"aligned images"}


def test_ytfs_two_copies_are_never_pooled(tmp_path):
    videos = ("A/0", "A/1", "B/0", "B/1")
    build(tmp_path, {"splits.txt": "1, 1, A/0, A/1, 1\n1, 2, B/0, B/1, 1\n1, 3, A/0, B/0, 0\n1, 4, A/1, B/1, 0\n"})
    for copy in ("aligned_images_DB", "frame_images_DB"):
        build(tmp_path, {f"{copy}/{video}/1.jpg": "" for video in videos})
    paths = read_dataset(tmp_path)[0].samples.paths
    assert paths == [str(tmp_path / "aligned_images_DB" / video / "1.jpg") for video in videos]
    (tmp_path / "aligned_images_DB").rename(tmp_path / "crops")
    with pytest.raises(fp.DatasetError, match='"A/0" could be'):
        read_dataset(tmp_path)


IJB = {f"loose_crop/{n}.jpg": "" for n in range(4)} | {
    "meta/ijbc_face_tid_mid.txt": "".join(f"{n}.jpg {n} {n}\n" for n in range(4)),
    "meta/ijbc_name_5pts_score.txt": "".join(f"{n}.jpg{' 1' * 11}\n" for n in range(4)),
    "meta/ijbc_template_pair_label.txt": "0 1 1\n2 3 1\n0 2 0\n1 3 0\n",
    "meta/ijbc_1N_gallery_G1.csv": "TEMPLATE_ID,SUBJECT_ID,FILENAME\n0,10,x\n2,11,x\n",
    "meta/ijbc_1N_probe_mixed.csv": "TEMPLATE_ID,SUBJECT_ID,FILENAME\n1,10,x\n3,11,x\n",
}
MEGAFACE = {"facescrub_images/A/A_1.png": "", "facescrub_images/A/A_2.png": "", "megaface_images/1/2/3.jpg": ""} | {
    "facescrub_lst": "A/A_1.png\nA/A_2.png\n",
    "megaface_lst": "1/2/3.jpg\n",
}
CFP = {f"Data/Images/{p}/{view}/01.jpg": "" for p in (1, 2) for view in "FP"} | {
    **{f"Protocol/Pair_list_{v}.txt": f"1 ../Data/Images/1/{v}/01.jpg\n12 ../Data/Images/2/{v}/01.jpg\n" for v in "FP"},
    "Protocol/Split/FP/01/same.txt": "1,1\n12,12\n",
    "Protocol/Split/FP/01/diff.txt": "1,12\n12,1\n",
}


def test_the_folder_of_two_benchmarks_is_not_read_as_two_people(tmp_path):
    for name in ("IJBB", "IJBC"):
        build(tmp_path / name, IJB)
    with pytest.raises(fp.DatasetError, match=r"holds the benchmark .*IJBB"):
        read_dataset(tmp_path)


@pytest.mark.parametrize(
    ("files", "name", "text", "line"),
    [
        (IJB, "meta/ijbc_template_pair_label.txt", "0 1\n2 3 1\n0 1 1\n0 2 0\n1 3 0\n", 1),
        (IJB, "meta/ijbc_template_pair_label.txt", ("0" + " " * 2**12 + "1 1\n") * 2**12 + "\n1 3", 2**12 + 2),
        (IJB, "meta/ijbc_face_tid_mid.txt", "0.jpg\n1.jpg 1 1\n", 1),
        (IJB, "meta/ijbc_1N_probe_mixed.csv", "TEMPLATE_ID,SUBJECT_ID,FILENAME\n1,10,x\n3,1", 3),
        (MEGAFACE, "megaface_lst", "1/2/3.jpg\n1/2/", 2),
        (CFP, "Protocol/Split/FP/01/same.txt", "1,1\n12,1", 2),
        (CFP, "Protocol/Pair_list_P.txt", "1 ../Data/Images/1/P/01.jpg\n12 ../Data/Ima", 2),
    ],
    ids=range(7),
)
def test_a_benchmarks_list_that_is_cut_short_names_the_line(files, name, text, line, tmp_path):
    build(tmp_path, files)
    assert read_dataset(tmp_path)
    build(tmp_path, {name: text})
    with pytest.raises(fp.DatasetError, match=f"{Path(name).name}, line {line}:"):
        read_dataset(tmp_path)

import shutil
from pathlib import Path

import pytest

import faceproof as fp
from faceproof.media.images import write_image
from faceproof.recognition.jobs import ScanJob
from tests.support.photos import eileen, grace, variant


@pytest.fixture
def staff(gallery):
    """Besides Grace's face from elsewhere, the gallery has two photos each of `people/Grace` and `people/Eileen`."""
    for name, person in (("Grace", grace), ("Eileen", eileen)):
        for number in (1, 2):
            write_image(f"people/{name}/{number}.png", variant(person(), number))
    gallery.add_folders("people")
    return gallery


def held(gallery):
    return {
        one.name: sorted(
            "/".join(Path(face.path).parts[-2:])
            for face in gallery.faces(one.name)
            if "people" in Path(face.path).parts
        )
        for one in gallery.people()
    }


def actions(synced):
    return sorted(change.action for change in synced.changes)


def test_renamed_folders_and_moved_photos_are_followed_without_embedding(staff, monkeypatch):
    monkeypatch.setattr(ScanJob, "photos", None)
    assert not staff.sync("people").changes
    Path("people/Grace").rename("people/Grace Hopper")
    Path("people/Eileen/2.png").rename("people/Grace Hopper/e.png")
    assert actions(staff.sync("people", dry_run=True)) == ["move", "relocate", "relocate", "rename"]
    staff.sync("people")
    assert held(staff) == {
        "Eileen": ["Eileen/1.png"],
        "Grace Hopper": ["Grace Hopper/1.png", "Grace Hopper/2.png", "Grace Hopper/e.png"],
    }
    assert not staff.sync("people").changes


def test_swapped_folders_swap_only_their_own_faces(staff):
    for old, new in (("Grace", "x"), ("Eileen", "Grace"), ("x", "Eileen")):
        Path("people", old).rename(Path("people", new))
    assert actions(staff.sync("people")) == ["move"] * 4
    assert [face.id for face in staff.faces("Grace")] == [1, 2, 3]


def test_only_yes_erases_and_only_what_came_from_the_folder(staff, cli):
    write_image("people/Grace/1.png", variant(grace(), 3))
    shutil.rmtree("people/Eileen")
    Path("grace.png").unlink()
    plan = cli("gallery", "sync", "staff.db", "people").out
    assert (plan.count("erase  "), plan.count("add  "), "--yes" in plan) == (3, 1, True)
    assert staff.people() == [fp.Person("Eileen", 2), fp.Person("Grace", 4)]
    assert cli("gallery", "sync", "staff.db", "people", "--yes", "--json").json["erased"] == 3
    assert staff.people() == [fp.Person("Grace", 3)]


def test_corrections_in_the_gallery_are_not_undone(staff):
    staff.rename("Eileen", "E. Collins")
    write_image("people/Eileen/3.png", variant(eileen(), 3))
    assert [(change.action, change.name) for change in staff.sync("people", erase=True).changes] == [
        ("add", "E. Collins")
    ]


def test_a_folder_that_moved_whole_is_found_again(staff):
    Path("disk").mkdir()
    Path("people").rename("disk/people")
    assert actions(staff.sync("disk/people", erase=True)) == ["relocate"] * 4
    assert staff.picture(2) is not None


def test_what_cannot_be_read_is_never_erased(staff, cli):
    before = staff.people()
    Path("people/Grace/1.png").write_bytes(b"")
    synced = staff.sync("people", erase=True)
    assert (synced.changes, len(synced.enrolment.failed)) == ([], 1)
    shutil.rmtree("people")
    assert "does not exist" in cli("gallery", "sync", "staff.db", "people", "--yes", status=1).err
    Path("people/Grace").mkdir(parents=True)
    assert "no sub-folders with photos" in cli("gallery", "sync", "staff.db", "people", "--yes", status=1).err
    assert staff.people() == before

from pathlib import Path

import numpy as np
import pytest

import faceproof as fp
from tests.support.photos import grace, scene, write_clip


def raising(photo, face):
    raise RuntimeError("no GPU")


@pytest.mark.parametrize(
    ("check", "reason"),
    [
        (lambda photo, face: None, None),
        (lambda photo, face: np.True_, None),
        (lambda photo, face: "a screen", "a screen"),
        (lambda photo, face: False, "returned False"),
        (lambda photo, face: 0.9, "returned a float"),
        (raising, "no GPU"),
    ],
)
def test_only_a_clear_yes_lets_a_face_pass(check, reason, here, recognizer):
    verdict = recognizer.verify("grace.png", "grace.png", check=check)
    assert verdict.match == (reason is None)
    assert verdict.veto is None if reason is None else reason in verdict.to_dict()["veto"]


def test_the_check_sees_the_whole_photo_and_each_face(gallery, recognizer):
    gallery.add("Eileen", "eileen.png")
    with fp.Gallery(
        "staff.db", recognizer, check=lambda photo, face: photo.shape == (360, 640, 3) and face.box[0] < 200
    ) as checked:
        first, second = checked.identify("both.png")
    assert (first.name, first.candidates, second.name, second.veto) == (None, [], "Eileen", None)


def test_one_vetoed_frame_vetoes_the_video_and_the_track(gallery, recognizer):
    frames = [scene((grace(), x, 20)) for x in (100, 104, 120, 104, 100)]
    write_clip("clip.mp4", frames)
    left = recognizer.detect(frames[0])[0].box[0]

    def check(photo, face):
        return "it jumped" if face.box[0] > left + 12 else None

    assert recognizer.verify("grace.png", "clip.mp4", check=check).b.veto == "it jumped"
    assert recognizer.verify("grace.png", frames, check=check).b.veto == "it jumped"
    with fp.Gallery("staff.db", recognizer, check=check) as checked:
        assert [(person.name, person.veto) for person in checked.identify("clip.mp4")] == [(None, "it jumped")]
        events = [(event.event, event.name, event.veto) for event in checked.watch(frames[2:])]
    assert events == [("enter", None, "it jumped"), ("leave", None, "it jumped")]


def test_all_four_commands_take_a_check(gallery, cli):
    Path("liveness.py").write_text("def check(photo, face):\n    print('looking')\n    return 'a print'\n")
    write_clip("clip.mp4", [scene((grace(), 100, 20))] * 2)
    flags = ["--check", "liveness:check"]
    assert cli("verify", "grace.png", "grace.png", *flags, "--json").json["match"] is False
    assert "vetoed: a print" in cli("identify", "staff.db", "grace.png", *flags).out
    assert [line["veto"] for line in cli("watch", "staff.db", "clip.mp4", *flags, "--json").lines] == ["a print"] * 2
    assert "a print" in cli("gallery", "add", "staff.db", "eileen.png", "--name", "E", *flags, status=1).err
    assert "cannot be loaded" in cli("identify", "staff.db", "grace.png", "--check", "liveness:missing", status=1).err
    assert [person.name for person in gallery.people()] == ["Grace"]

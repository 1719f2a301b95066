import itertools

import numpy as np
import pytest

import faceproof as fp
from faceproof.media.video import Video
from tests.support.photos import eileen, grace, resized, scene, write_clip

pytestmark = pytest.mark.slow

SIZE = (480, 300)


def alone(person):
    return scene((person(), 110, 0), size=SIZE)


def test_one_person_is_followed_past_a_bystander_who_briefly_leads(recognizer, tmp_path):
    frames = [scene((resized(eileen(), 0.5), 0, 60), (grace(), 140 + 3 * n, 0), size=SIZE) for n in range(20)]
    frames[8:13] = [alone(eileen)] * 5
    clip = write_clip(tmp_path / "clip.mp4", frames)
    verdict = recognizer.verify(clip, grace())
    assert (verdict.match, verdict.a.faces_pooled, verdict.a.faces_seen) == (True, 15, 2)
    assert verdict.similarity == pytest.approx(recognizer.embed(clip) @ recognizer.embed(grace()), abs=1e-6)
    assert not recognizer.verify(clip, eileen())
    assert len(recognizer.embed_many(clip, all_faces=True)) == 2


def test_each_person_comes_with_their_times_at_a_variable_rate(gallery):
    empty = scene(size=SIZE)
    shots = [
        (0, alone(grace)),
        (0.1, alone(grace)),
        (2, alone(eileen)),
        (2.5, alone(eileen)),
        (3, empty),
        (9, alone(grace)),
    ]
    clip = write_clip("clip.mkv", [image for _, image in shots], [time for time, _ in shots])
    found = {person.name: person.times for person in gallery.identify(clip)}
    assert found == {"Grace": ((0, 2), (9, 9)), None: ((2, 3),)}


def test_a_short_visit_between_the_samples_of_a_long_recording_is_found(recognizer, tmp_path):
    empty, visit = scene(size=(128, 150)), resized(grace(), 0.5)
    clip = write_clip(tmp_path / "door.mp4", [empty] * 204 + [visit] * 3 + [empty] * 783, [n / 2 for n in range(990)])
    assert recognizer.verify(clip, grace()).a.faces_pooled == 3


def test_a_model_without_calibration_follows_by_place(tmp_path):
    frames = [scene((resized(eileen(), 0.5), 0, 60), (grace(), 140 + 3 * n, 0), size=SIZE) for n in range(6)]
    uncalibrated = fp.Recognizer(spec={"calibration": None})
    with pytest.warns(fp.FaceproofWarning, match="by place alone"):
        vectors = uncalibrated.embed_many(write_clip(tmp_path / "clip.mp4", frames), all_faces=True).embeddings
    assert (vectors @ uncalibrated.embed(grace()) > 0.98).tolist() == [True, False]


def test_without_calibration_the_users_threshold_tells_people_in_one_place_apart(tmp_path):
    clip = write_clip(tmp_path / "clip.mp4", [alone(grace)] * 5 + [alone(eileen)] * 3)
    assert fp.Recognizer(spec={"calibration": None}).verify(clip, grace(), threshold=0.93).a.faces_pooled == 5


def test_a_clip_without_a_face_is_named(recognizer, tmp_path):
    with pytest.raises(fp.NoFaceError, match=r"wall\.mp4"):
        recognizer.verify(write_clip(tmp_path / "wall.mp4", [scene(size=SIZE)] * 3), grace())


def test_real_talkers_are_told_apart_and_timed_across_cuts(data, recognizer, tmp_path):
    clips = sorted((data / "grid").glob("*.mpg"))[:4]
    with fp.Gallery(tmp_path / "g.db", recognizer) as gallery:
        for clip in clips[:3]:
            assert len(gallery.add(clip.stem, clip).added) == 1
        frames = [frame.image for clip in clips for frame in itertools.islice(Video(clip).frames(), 0, 60, 2)]
        people = sorted(gallery.identify(write_clip(tmp_path / "cuts.mp4", frames)), key=lambda person: person.times)
    assert [person.name for person in people] == [clip.stem for clip in clips[:3]] + [None]
    np.testing.assert_allclose(
        [person.times for person in people], [[(3 * n, 3 * n + 2.9)] for n in range(4)], atol=0.3
    )


def test_a_frame_that_is_held_for_seconds_is_seen_for_that_time(gallery, recognizer):
    times = [n / 25 for n in range(51)] + [7 + n / 25 for n in range(50)]
    frames = [resized(alone(person), 0.5) for person in [grace] * 50 + [eileen] + [grace] * 50]
    clip = write_clip("held.mp4", frames, times)
    found = {person.name: person.times for person in gallery.identify(clip)}
    np.testing.assert_allclose(found["Grace"], [(0, 2), (7, 9)], atol=0.2)
    np.testing.assert_allclose(found[None], [(2, 7)], atol=0.05)
    assert recognizer.verify(clip, eileen())  # She is on screen for the longest.

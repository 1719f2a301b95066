"""Faces that lie on their side, and things that are no faces: each is recognised rightly, or left out."""

import itertools

import numpy as np
import pytest

import faceproof as fp
from faceproof.media.images import write_image
from faceproof.media.video import Video
from faceproof.recognition.recognizer import backend_of
from tests.support.photos import blank, eileen, grace, resized, scene, variant, write_clip

DETECTORS = ["mtcnn", "mtcnn-robust"]


@pytest.mark.slow
@pytest.mark.parametrize("turns", [1, 2, 3])
@pytest.mark.parametrize("detector", DETECTORS)
def test_a_turned_face_beside_an_upright_one_is_recognised_or_left_out(detector, turns):
    recognizer, recognised = fp.Recognizer(detector=detector), 0
    for number in range(6):
        person = variant((grace, eileen)[number % 2](), number)
        photo = scene((resized(eileen(), 1.1), 0, 20), (np.rot90(person, turns), 320, 20))
        table = recognizer.embed_many([photo], all_faces=True)
        similarities = table.embeddings[table.boxes[:, 0] > 300] @ recognizer.embed(person)
        assert (similarities > 0.98).all()
        recognised += len(similarities)
    assert recognised >= (detector == "mtcnn")


@pytest.mark.slow
@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_sideways_video_is_recognised_in_every_frame(turns, recognizer, tmp_path):
    clip = write_clip(tmp_path / "clip.mp4", [np.rot90(variant(grace(), 2 * n), turns) for n in range(20)])
    verdict = recognizer.verify(clip, grace())
    assert (verdict.match, verdict.a.faces_pooled) == (True, 20)
    assert not recognizer.verify(clip, eileen())
    (found,) = recognizer.detect_many(clip)
    assert len(found.faces) == 20


def test_a_camera_that_is_turned_while_it_records_keeps_its_person(recognizer, tmp_path):
    frames = [np.rot90(variant(eileen(), 2 * n), n // 12) for n in range(24)]
    assert recognizer.verify(write_clip(tmp_path / "clip.mp4", frames), eileen()).a.faces_pooled == 24


@pytest.mark.slow
def test_sideways_talkers_match_their_own_photo_and_no_stranger(data, recognizer, tmp_path):
    clips, photos = [], []
    for path in sorted((data / "grid").glob("*.mpg")):
        frames = [frame.image for frame in itertools.islice(Video(path).frames(), 12)]
        clips.append(write_clip(tmp_path / f"{path.stem}.mp4", [np.rot90(frame) for frame in frames]))
        photos.append(frames[0])
    turned, upright = recognizer.embed_many(clips).embeddings, recognizer.embed_many(photos).embeddings
    assert np.diag(turned @ upright.T).min() > 0.99
    np.testing.assert_allclose(turned @ turned.T, upright @ upright.T, atol=0.02)


@pytest.mark.slow
def test_textures_neither_match_nor_enrol_unless_the_lowest_score_is_lowered(data, here, cli):
    textures = [data / "textures" / name for name in ("bumpy_0114.jpg", "cracked_0004.jpg")]
    assert "No face was found" in cli("verify", *textures, status=1).err
    assert cli("gallery", "add", "g.db", *textures, "--name", "X", "--json", status=1).json["added"] == []
    scores = [
        face["score"] for line in cli("detect", *textures, "--min-score", 0, "--json").lines for face in line["faces"]
    ]
    assert scores
    assert max(scores) < 0.93


def test_the_lowest_score_applies_to_any_detector_and_tells_stored_results_apart(recognizer):
    (face,) = recognizer.detect(grace())

    def unsure(photo):
        return [fp.Face(face.box, face.landmarks, 0.55)]

    found = [len(fp.Recognizer(detector=unsure, min_score=limit).detect(grace())) for limit in (None, 0.5, 0.6)]
    assert found == [1, 1, 0]
    assert fp.Recognizer(min_score=1).detect(grace()) == []
    assert backend_of(fp.Recognizer(min_score=0.5)).settings_key != backend_of(recognizer).settings_key


@pytest.mark.parametrize("limit", ["90", "-0.1", "nan"])
def test_a_lowest_score_outside_0_to_1_is_refused(limit, here, cli):
    assert "runs from 0 to 1" in cli("detect", "grace.png", "--min-score", limit, status=2).err


def test_an_array_without_a_face_is_named_by_its_side(recognizer):
    with pytest.raises(fp.NoFaceError, match="first argument"):
        recognizer.verify(blank(), grace())
    with pytest.raises(fp.NoFaceError, match="second argument"):
        recognizer.verify(grace(), blank())


def test_a_crop_of_group_enrols_its_own_face_though_the_detector_would_miss_it(here, recognizer):
    write_image("pair.png", scene((grace(), 0, 0), (eileen(), 300, 0)))
    groups = fp.group(recognizer, "pair.png", "sorted")
    blind = fp.Recognizer(min_score=1)
    with fp.Gallery("g.db", blind) as gallery:
        assert len(gallery.add_folders("sorted").added) == 2
        names = [gallery.search(recognizer.embed(person()))[0].name for person in (grace, eileen)]
    assert names == [face.group for face in sorted(groups.faces, key=lambda face: face.x1)]
    edited = here / "sorted" / groups.faces[0].crop
    edited.write_bytes(edited.read_bytes() + b"\0")
    with pytest.raises(fp.NoFaceError):
        blind.embed(edited)


@pytest.mark.slow
def test_a_texture_that_the_detector_nearly_trusts_neither_enrols_nor_matches_its_mirror_image(data, here, recognizer):
    texture = fp.read_image(data / "textures/bumpy_0156.jpg")
    assert recognizer.detect(texture)
    with pytest.raises(fp.NoFaceError, match="may be no faces"):
        recognizer.verify(texture, texture[:, ::-1])
    assert not recognizer.verify(texture, grace())
    for min_score, added in ((None, 0), (0.93, 1)):
        with fp.Gallery("g.db", fp.Recognizer(min_score=min_score)) as gallery:
            assert len(gallery.add("Texture", texture).added) == added

import tracemalloc
from pathlib import Path

import cv2
import numpy as np
import pytest

import faceproof as fp
from faceproof.degrade.jitter import jittered_crop
from faceproof.geometry.registration import registration, resampled
from faceproof.media.images import write_image
from faceproof.recognition.pooling.methods import POOLS
from faceproof.recognition.pooling.near_duplicates import near_duplicate_groups
from faceproof.recognition.quality import assess_quality
from faceproof.recognition.recognizer import backend_of
from faceproof.runtime.models import Model
from tests.support.photos import eileen, grace, resized, scene, write_clip
from tests.test_stored_formats import STORED

BLUR = fp.Degradation("motion_blur", 19)


@pytest.fixture(scope="module")
def pifan(own_cache):
    return fp.Recognizer(pool="pifan")


def filmed(recognizer, photo, sharp=(4,), count=10):
    landmarks, rng = recognizer.detect(photo)[0].landmarks, np.random.default_rng(0)
    frames = [jittered_crop(photo, np.eye(2, 3), 256, rng, 0.5) for _ in range(count)]
    return [frame if at in sharp else BLUR(frame, landmarks, item=at) for at, frame in enumerate(frames)]


def unit(vector):
    return vector / np.linalg.norm(vector)


@pytest.mark.slow
def test_each_pooling_weighs_a_photo_and_a_video_as_it_says(recognizer, here):
    crop, recognizer = recognizer.align(grace()), fp.Recognizer(aligned=True)
    frames = [cv2.GaussianBlur(crop, (0, 0), deviation) for deviation in (0.5, 1, 1.5)]
    sources = [write_clip("clip.mkv", frames, codec="ffv1"), crop]
    decoded = [frame.image for frame in fp.media.video.Video(sources[0]).frames()] + [crop]
    features = backend_of(recognizer).model.features(decoded)
    norms, scores = (
        np.linalg.norm(features, axis=1),
        np.array([assess_quality(one, recognizer.spec.alignment, None).score for one in decoded]),
    )
    within = scores[:3] ** 6 / np.sum(scores[:3] ** 6)
    by_quality = np.r_[within * (within @ scores[:3]) ** 6, scores[3] ** 6]
    for pool, weights in {"mean": 4 * [1], "norm": norms, "hierarchical": [1, 1, 1, 3], "quality": by_quality}.items():
        expected = unit(weights @ (features / norms[:, None]))
        np.testing.assert_allclose(fp.Recognizer(pool=pool, aligned=True).embed(sources), expected, atol=2e-5)


@pytest.mark.slow
def test_one_sharp_frame_outvotes_nine_blurred_ones(recognizer, pifan, tmp_path):
    clip, still = write_clip(tmp_path / "a.mp4", filmed(recognizer, grace())), recognizer.embed(grace())
    by_mean, by_default, by_pifan = (
        1 - one.embed(clip) @ still for one in (fp.Recognizer(pool="mean"), recognizer, pifan)
    )
    assert max(by_default, by_pifan) < by_mean / 2


def test_pifan_embeds_once_for_ten_frames_and_beats_each_when_all_are_blurred(recognizer, pifan, monkeypatch):
    frames, still, counts = filmed(recognizer, eileen(), sharp=()), recognizer.embed(eileen()), []
    each = recognizer.embed_many(frames).embeddings
    features = Model.features
    monkeypatch.setattr(Model, "features", lambda model, crops: counts.append(len(crops)) or features(model, crops))
    assert pifan.embed(frames) @ still > max(each @ still)
    assert counts == [1]


@pytest.mark.slow
@pytest.mark.parametrize("pool", POOLS)
def test_frames_of_someone_else_are_dropped(pool, recognizer, tmp_path):
    frames, pooling = filmed(recognizer, grace(), sharp=range(8), count=8), fp.Recognizer(pool=pool)
    mixed = [*frames[:3], eileen(), eileen(), *frames[3:]]
    for source in (mixed, write_clip(tmp_path / "a.mp4", mixed)):
        verdict = pooling.verify(source, frames)
        assert (verdict.a.faces_pooled, verdict.similarity > 0.998) == (8, True)


@pytest.mark.slow
@pytest.mark.parametrize("pool", ["quality", "pifan"])
def test_a_sharp_stranger_does_not_take_over_a_blurred_clip(pool, recognizer, tmp_path):
    frames, pooling = [*filmed(recognizer, grace(), sharp=(), count=9), eileen()], fp.Recognizer(pool=pool)
    for source in (frames, write_clip(tmp_path / "a.mp4", frames)):
        assert not pooling.verify(source, eileen())


@pytest.mark.slow
def test_a_long_video_is_fused_in_runs_of_frames(recognizer, pifan, tmp_path):
    clip = write_clip(tmp_path / "a.mp4", [recognizer.align(grace(), size=64)] * 600)
    made = fp.Recognizer(aligned=True).aggregate(clip)
    assert [len(frames) for _, frames in made.groups] == [10] * 10
    times = [frame.time for frame in fp.media.video.Video(clip).frames(25, 3)]
    assert times == [0, 0.1, 0.2, 25, 25.1, 25.2, 50, 50.1, 50.2]


def test_the_shipped_aggregator_takes_any_number_of_frames_in_any_order(recognizer, pifan):
    crops = np.array([recognizer.align(one) for one in filmed(recognizer, grace(), count=12)])
    aggregator, rng = backend_of(pifan).pooling.aggregator, np.random.default_rng(0)
    for count in (1, 2, 5, 12):
        first, second = (aggregator(crops[rng.permutation(count)]) for _ in range(2))
        assert np.abs(first.astype(int) - second).max() <= 1


def test_registration_undoes_known_shifts_and_turns(recognizer):
    crop = recognizer.align(grace())
    moves = [
        cv2.getRotationMatrix2D((75, 75), turn, 1) + np.array([[0, 0, turn], [0, 0, -turn]]) for turn in (-3, 0, 3)
    ]
    frames = [cv2.warpAffine(crop, move, (150, 150), borderMode=cv2.BORDER_REPLICATE) for move in moves]
    matrices = registration(frames)
    np.testing.assert_allclose(matrices @ [75, 75, 1], np.array(moves) @ [75, 75, 1], atol=0.4)
    assert fp.psnr(resampled(frames[0], matrices[0])[15:-15, 15:-15], crop[15:-15, 15:-15]) > 28


def test_groups_keep_people_and_faces_of_one_frame_apart(recognizer):
    a, b = recognizer.align(grace()), recognizer.align(eileen())
    assert near_duplicate_groups([a, b, BLUR(a, recognizer.spec.alignment.landmarks), b]) == [[0, 2], [1, 3]]
    assert near_duplicate_groups([a, a, a], frame_numbers=[0, 0, 1]) == [[0, 2], [1]]


def test_an_unusable_pooling_is_named():
    with pytest.raises(fp.UsageError, match='no pooling "best"'):
        fp.Recognizer(pool="best")
    with pytest.raises(fp.ModelError, match="not an aggregation network"):
        fp.Recognizer(pool=STORED / "completer-1.onnx")
    with pytest.raises(fp.ModelError, match="takes whole photos"):
        fp.Recognizer(lambda photo: photo.mean(axis=(0, 1)), pool="pifan")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "word"),
    [(("defocus", 6), "blurred"), (("noise", 70), "noisy"), (("rectangle", 0.2, "nose"), "covered")],
)
def test_detect_scores_quality_and_enrolment_warns_of_a_poor_face(fault, word, recognizer, here, cli):
    crop = recognizer.align(eileen())
    write_image("good.png", crop)
    write_image("poor.png", fp.Degradation(*fault)(crop, recognizer.spec.alignment.landmarks))
    run = cli("gallery", "add", "g.db", "good.png", "poor.png", "--name", "E", "--aligned", "--json")
    good, poor = run.json["added"]
    assert good["quality"] > 0.5 > poor["quality"]
    assert good["warning"] is None
    assert f"note: The face in poor.png looks {word}" in run.err
    assert cli("detect", "eileen.png", "--json").json["faces"][0]["quality"] == pytest.approx(good["quality"], abs=0.2)


@pytest.mark.slow
def test_aggregate_writes_a_sharp_face_and_a_sheet(recognizer, here, cli):
    write_clip("clip.mp4", filmed(recognizer, grace(), sharp=(13,), count=23))
    done = cli("aggregate", "clip.mp4", "--out", "face.png", "--sheet", "sheet.png", "--json").json
    assert 23 / 2 < done["faces_used"] <= done["faces"] <= 23
    assert done["faces"] >= 20
    assert recognizer.embed_crops("face.png")[0] @ recognizer.embed(grace()) > 0.98
    assert recognizer.verify("face.png", grace())
    assert fp.read_image("sheet.png").shape[1] > 10 * 112


def test_aggregate_takes_one_frame_and_names_bad_input(recognizer, here, cli):
    assert np.array_equal(recognizer.aggregate("grace.png").image, recognizer.align("grace.png"))
    assert recognizer.aggregate(write_clip("one.mp4", [grace()])).faces == 1
    write_clip("wall.mp4", [scene()] * 3)
    whole = Path(write_clip("cut.mp4", filmed(recognizer, grace()), options={"movflags": "faststart"})).read_bytes()
    Path("cut.mp4").write_bytes(whole[: len(whole) // 2])
    for source, cause in (("wall.mp4", "No face"), ("cut.mp4", "cut off"), ("grace.png", "among the inputs")):
        assert cause in cli("aggregate", source, "--out", "grace.png", status=1).err
    assert np.array_equal(fp.read_image("grace.png"), grace())


@pytest.mark.slow
def test_the_memory_of_aggregate_does_not_grow_with_the_frames(recognizer):
    aligned, crop, peaks = fp.Recognizer(aligned=True), recognizer.align(resized(grace(), 0.8)), []
    for count in (10, 250, 600):
        tracemalloc.start()
        assert aligned.aggregate(crop.copy() for _ in range(count)).faces == count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 350 * crop.nbytes / 10

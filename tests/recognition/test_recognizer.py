import io
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import stats

import faceproof as fp
from faceproof.evaluation.calibration import measure_calibration
from faceproof.media.images import write_image
from faceproof.recognition import jobs
from tests.support.photos import blank, both, eileen, encoded, grace, resized, variant


def test_the_same_person_matches_and_another_does_not(recognizer):
    same, other = recognizer.verify(grace(), variant(grace(), 9)), recognizer.verify(grace(), eileen())
    assert same.match is bool(same) is True
    assert other.match is bool(other) is False
    assert other.similarity == pytest.approx(recognizer.embed(grace()) @ recognizer.embed(eileen()), abs=1e-6)
    assert (other.fmr, other.extrapolated) == (1e-3, False)
    assert same.evidence < other.fmr < other.evidence


def test_paths_bytes_pil_images_and_arrays_give_one_vector(recognizer, here):
    forms = ["grace.png", Path("grace.png"), encoded(grace()), Image.open(io.BytesIO(encoded(grace()))), grace() / 255]
    np.testing.assert_allclose([recognizer.embed(form) for form in forms], [recognizer.embed(grace())] * 5, atol=1e-6)


def test_a_verdict_says_which_of_several_faces_was_taken(recognizer):
    verdict = recognizer.verify(both(), grace())
    assert (verdict.match, verdict.a.faces_seen, verdict.b.faces_seen) == (True, 2, 1)
    assert verdict.a.face.box.tolist() == recognizer.detect(both())[0].box.tolist()


@pytest.mark.parametrize("aligned", [False, True])
def test_no_face_never_matches(aligned):
    with pytest.raises(fp.NoFaceError):
        fp.Recognizer(aligned=aligned).verify(blank()[:, :200], blank()[:, :200])


def test_the_shipped_thresholds_are_those_measured_by_an_independent_prototype(recognizer):
    assert [recognizer.threshold(rate) for rate in (1e-2, 1e-3, 1e-4)] == pytest.approx(
        [0.907, 0.926, 0.941], abs=0.002
    )


@pytest.mark.slow
def test_rates_are_doubted_for_whole_photos_taken_as_crops_and_for_another_detector(recognizer):
    with pytest.warns(fp.FaceproofWarning, match="look like whole photos"):
        fp.Recognizer(aligned=True).embed(eileen())
    with pytest.warns(fp.FaceproofWarning, match="calibrated with the detector mtcnn"):
        fp.Recognizer(detector=recognizer.detect).verify(grace(), eileen())


def test_a_rate_beyond_the_data_is_marked_and_then_refused(recognizer):
    assert [recognizer.verify(grace(), grace(), fmr=rate).extrapolated for rate in (1e-6, 1e-7)] == [False, True]
    with pytest.raises(fp.CalibrationError, match="beyond the calibration"):
        recognizer.verify(grace(), grace(), fmr=1e-12)


def test_a_threshold_of_ones_own_gets_its_rate(recognizer):
    assert recognizer.verify(grace(), eileen(), threshold=recognizer.threshold(3e-4)).fmr == pytest.approx(3e-4)


@pytest.mark.parametrize("dimensions", [16, 512])
def test_calibration_finds_the_known_rates_of_a_sphere_and_extrapolates_to_the_strict_side(dimensions, recognizer):
    vectors = np.random.default_rng(0).normal(size=(2000, dimensions))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    calibration = measure_calibration(recognizer, vectors, np.arange(2000), "sphere")
    truth = stats.beta((dimensions - 1) / 2, (dimensions - 1) / 2, loc=-1, scale=2)
    for rate in (0.03, 1e-3, 3e-4):
        assert truth.sf(calibration.threshold_at(rate)) == pytest.approx(rate, rel=0.15)
    assert 1e-10 < truth.sf(calibration.threshold_at(1e-7)) < 1.5e-7


def test_a_folder_is_pooled_without_its_strays_and_its_threshold_rises(recognizer, here):
    for number in range(4):
        write_image(f"set/{number}.png", variant(grace(), number))
    mean = recognizer.embed_many("set").embeddings.mean(axis=0)
    write_image("set/stranger.png", eileen())
    write_image("set/wall.png", blank())
    verdict = recognizer.verify("set", "grace.png")
    assert verdict.similarity == pytest.approx(mean @ recognizer.embed("grace.png") / np.linalg.norm(mean), abs=1e-4)
    flat = fp.Recognizer(flat_threshold=True).verify("set", "grace.png")
    assert flat.threshold == pytest.approx(recognizer.threshold() / np.linalg.norm(mean), abs=1e-4)
    assert {Path(failure.path).name for failure in verdict.a.left_out} == {"stranger.png", "wall.png"}


def test_a_batch_keeps_its_order_and_reports_each_bad_file(recognizer, here):
    Path("cut.jpg").write_bytes(encoded(grace(), "JPEG")[:4000])
    Path("empty").mkdir()
    table = recognizer.embed_many(
        ["eileen.png", "cut.jpg", "blank.png", "gone.jpg", "empty", "both.png"], all_faces=True
    )
    assert table.paths == ["eileen.png", "both.png", "both.png"]
    assert (table.embeddings @ recognizer.embed(eileen()) > 0.98).tolist() == [True, False, True]
    assert [failure.path for failure in table.failed] == ["cut.jpg", "blank.png", "gone.jpg", "empty"]

    table.save("table.npz")
    loaded = fp.Embeddings.load("table.npz")
    assert (loaded.paths, loaded.model) == (table.paths, "dlib")
    assert [failure.to_dict() for failure in loaded.failed] == [failure.to_dict() for failure in table.failed]
    np.testing.assert_array_equal(loaded.embeddings, table.embeddings)


@pytest.mark.slow
def test_workers_give_the_same_vectors(recognizer):
    photos = [variant(person, number) for person in (grace(), eileen()) for number in range(20)]
    alone, shared = (fp.Recognizer(workers=count).embed_many(photos).embeddings for count in (1, 2))
    np.testing.assert_allclose(shared, alone, atol=1e-6)


@pytest.mark.slow
def test_a_stream_of_photos_is_never_held_whole(recognizer):
    def peak(count):
        tracemalloc.start()
        recognizer.embed_many(grace().copy() for _ in range(count))
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(160) < 1.2 * peak(48)


@pytest.mark.slow
def test_an_interrupted_batch_goes_on_but_not_after_a_change(recognizer, here, monkeypatch):
    paths = [f"many/{number:02}.png" for number in range(40)]
    for number, path in enumerate(paths):
        write_image(path, variant(grace(), number))
    real_open, opened = jobs.open_media, []

    def interrupt_once(source):
        opened.append(source)
        if source == paths[35] and opened.count(source) == 1:
            raise KeyboardInterrupt
        return real_open(source)

    def files_read_again(by):
        opened.clear()
        with pytest.raises(KeyboardInterrupt):
            recognizer.embed_many("many", checkpoint="work")
        write_image(paths[3], eileen())
        table = by.embed_many("many", checkpoint="work")
        assert not Path("work").exists()
        return table, opened[36:]

    monkeypatch.setattr(jobs, "open_media", interrupt_once)
    table, again = files_read_again(recognizer)
    assert again == [paths[3], *paths[32:]]
    np.testing.assert_allclose(table.embeddings, recognizer.embed_many(paths).embeddings, atol=1e-6)
    assert files_read_again(fp.Recognizer(min_face=60))[1] == paths


@pytest.mark.slow
def test_aligned_crops_give_the_photos_vector_in_any_template(recognizer):
    vector = recognizer.embed(grace())
    np.testing.assert_allclose(fp.Recognizer(aligned=True).embed(recognizer.align(grace())), vector, atol=1e-6)
    assert fp.Recognizer(aligned=True).embed(resized(recognizer.align(grace()), 2)) @ vector > 0.998
    assert fp.Recognizer(aligned="custom").embed(recognizer.align(grace(), template="custom")) @ vector > 0.99
    with pytest.warns(fp.FaceproofWarning, match="ArcFace"):
        assert fp.Recognizer(aligned=True).embed(recognizer.align(grace(), template="arcface")) @ vector > 0.99
    with pytest.raises(fp.MediaError, match="aligned crop is square"):
        fp.Recognizer(aligned=True).embed(both())


@pytest.mark.parametrize("count", [0, 1, 2500])
def test_a_saved_table_is_what_numpy_would_write(count, tmp_path):
    rows = np.random.default_rng(0).random((count, 9), np.float32)
    paths, names = [f"Zoë 😀/{number}.jpg" for number in range(count)], [""] * count
    fp.Embeddings(paths, rows[:, 5:], rows[:, :4], rows[:, 4], "m", "", names=names).save(tmp_path / "t.npz")
    expected = {"paths": np.array(paths, str), "names": np.array(names, str), "embeddings": rows[:, 5:], "model": "m"}
    with np.load(tmp_path / "t.npz") as file:
        for name, array in expected.items():
            np.testing.assert_array_equal(file[name], array, strict=True)

"""`--robust` fills in thin occlusions, and nothing else."""

import pickle

import numpy as np
import pytest

import faceproof as fp
from faceproof.media.images import write_image
from faceproof.recognition.inpainting.completer import Completer
from faceproof.recognition.recognizer import backend_of
from tests.support.photos import eileen, grace
from tests.test_stored_formats import STORED

pytestmark = pytest.mark.slow

WORD, BLOCK = fp.Degradation("word", 0.3, "eyes"), fp.Degradation("rectangle", 0.1, "mouth")


@pytest.fixture(scope="module")
def robust(own_cache):
    return fp.Recognizer(robust=True)


@pytest.fixture(scope="module")
def crops(recognizer):
    return [recognizer.align(photo) for photo in (grace(), eileen())]


def occluded(crops, occlusion, recognizer):
    return [occlusion(crop, recognizer.spec.alignment.landmarks, seed=seed) for crop in crops for seed in range(3)]


@pytest.mark.parametrize("occlusion", [WORD, fp.Degradation("caption", 0.2)], ids=lambda occlusion: occlusion.kind)
def test_thin_occlusions_are_filled_in(occlusion, robust, crops):
    before, clean = occluded(crops, occlusion, robust), np.repeat(crops, 3, axis=0)
    after = backend_of(robust).pipeline.inpaint(before)
    assert np.median([fp.psnr(*one) for one in zip(clean, after, strict=True)]) > 6 + np.median(
        [fp.psnr(*one) for one in zip(clean, before, strict=True)]
    )


@pytest.mark.parametrize("photo", [grace, eileen], ids=["grace", "eileen"])
def test_clean_faces_blocks_and_masks_stay_even_after_a_false_alarm(photo, robust, recognizer, monkeypatch):
    """A false alarm of the spotter costs time, and must change no pixel."""
    clean = [recognizer.align(photo())]
    without_thin = [*clean, *occluded(clean, BLOCK, robust), *occluded(clean, fp.Degradation("mask", 0.55), robust)]
    words = occluded(clean, WORD, robust)
    inpainter, template = backend_of(robust).inpainter, robust.spec.alignment
    completed, inpaint = [], Completer.inpaint

    def recording_inpaint(self, crops, *arguments):
        completed.extend(crops)
        return inpaint(self, crops, *arguments)

    monkeypatch.setattr(Completer, "inpaint", recording_inpaint)
    np.testing.assert_array_equal(inpainter.inpaint(without_thin, template), without_thin)
    assert not completed
    with monkeypatch.context() as patch:
        patch.setattr("faceproof.recognition.inpainting.gated.GATE_PROBABILITY", -1)
        np.testing.assert_array_equal(inpainter.inpaint(without_thin, template), without_thin)
    assert len(completed) == len(without_thin)

    completed.clear()
    results = inpainter.inpaint(words, template)
    np.testing.assert_array_equal(completed, words)
    assert all((after != before).any() for before, after in zip(words, results, strict=True))


def test_beside_a_word_a_block_stays(robust, crops):
    both = occluded(crops, fp.Degradation("word", 0.2, "eyes"), robust)[0]
    both[105:140, 50:100] = 200, 30, 160
    only_thin, everything = (
        backend_of(one).pipeline.inpaint([both])[0] for one in (robust, fp.Recognizer(complete=True))
    )
    np.testing.assert_array_equal(only_thin[100:], both[100:])
    assert fp.psnr(crops[0][:100], only_thin[:100]) > fp.psnr(crops[0][:100], both[:100]) + 4
    assert (everything[100:] != both[100:]).any()


def test_it_serves_a_model_of_another_template(robust, recognizer):
    with pytest.warns(fp.FaceproofWarning, match="leaves"):
        other = fp.Recognizer(lambda batch: batch.mean(axis=(1, 2)), spec={}, robust=True)
    clean = other.align(grace())
    before = WORD(clean, other.spec.alignment.landmarks)
    assert fp.psnr(clean, backend_of(other).pipeline.inpaint([before])[0]) > fp.psnr(clean, before) + 4


def test_the_flag_alone_brings_a_captioned_photo_nearer_and_changes_no_clean_one(here, cli, recognizer):
    write_image("word.png", WORD(grace(), recognizer.detect(grace())[0].landmarks))
    plain, spotted = (
        [cli("verify", "grace.png", photo, *flags, "--json").json["similarity"] for photo in ("word.png", "both.png")]
        for flags in ((), ("--spotter", "spotter"))
    )
    assert 1 - spotted[0] < 0.6 * (1 - plain[0])
    assert spotted[1] == plain[1]


def test_complete_takes_its_place_and_stored_results_tell_them_apart(robust, crops):
    full, bare = (
        fp.Recognizer(robust=True, complete=True),
        fp.Recognizer("dlib-robust", detector="mtcnn-robust", pool="pifan"),
    )
    assert (backend_of(full).inpainter.is_gated, backend_of(robust).inpainter.is_gated) == (False, True)
    assert len({backend_of(one).settings_key for one in (robust, full, bare)}) == 3
    words = occluded(crops, WORD, robust)[:2]
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(robust)).embed_crops(words), robust.embed_crops(words))


def test_what_cannot_spot_or_be_spotted_is_named():
    with pytest.raises(fp.ModelError, match="spotter of thin occlusions"):
        fp.Recognizer(spotter=STORED / "completer-1.onnx")
    with pytest.raises(fp.ModelError, match="takes whole photos"):
        fp.Recognizer(lambda photo: photo[0, 0], spotter="spotter")


@pytest.mark.parametrize("flags", [["--robust"], ["--spotter", "spotter"], ["--complete"]])
def test_results_say_where_pixels_were_invented(flags, here, cli, recognizer):
    write_image("word.png", WORD(grace(), recognizer.detect(grace())[0].landmarks))
    run = cli("verify", "eileen.png", "word.png", *flags, "--json")
    assert (run.json["inpainted"], run.json["b"]["inpainted"]) == (True, True)
    assert "c2f-dan-cpu" in run.json["inpainter"]
    assert "invented pixels" in run.err
    assert "word.png: part of the face was filled" in cli("verify", "grace.png", "word.png", *flags).out
    assert cli("gallery", "add", "g.db", "word.png", "--name", "G", *flags, "--json").json["added"][0]["inpainted"]
    faces = [line["faces"][0] for line in cli("identify", "g.db", "word.png", "grace.png", *flags, "--json").lines]
    assert [face["inpainted"] for face in faces] == [True, False]
    plain = cli("verify", "grace.png", "word.png", "--json").json
    assert (plain["inpainted"], plain["inpainter"]) == (False, None)

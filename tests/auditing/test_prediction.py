"""Audits that predict genuine pairs from photos without labels."""

from pathlib import Path

import numpy as np
import pytest

import faceproof as fp
from faceproof.evaluation.second_photos import GenuineScores, predicted_rejections, second_photos
from faceproof.media.images import write_image
from faceproof.runtime.models import unit_vectors


@pytest.mark.parametrize("damage", [0, 1, 2])
def test_the_prediction_matches_real_second_photos_where_a_copy_would_flatter(damage):
    rng = np.random.default_rng(0)
    people, noise = rng.standard_normal((2, 600, 256))
    first, second = (unit_vectors(people + rng.uniform(0.5, 1.5, (600, 1)) * rng.normal(size=(600, 256))) for _ in "ab")
    real = (first * second).sum(axis=1)
    genuine = GenuineScores(np.median(real), real.std() * 3**0.5 / np.pi, "made-up people")
    probes = unit_vectors(first + damage * unit_vectors(noise))
    predicted, true, own = (
        predicted_rejections(probes, first, others)
        for others in (second_photos(first, first, genuine), second[:, None], first[:, None])
    )
    assert predicted == pytest.approx(true, abs=0.04)
    assert own == 0
    assert true > 0.3 or damage < 2


def test_the_genuine_scores_follow_the_calibration_or_say_that_they_are_assumed():
    calibration, strangers = (
        fp.Recognizer().spec.calibration,
        unit_vectors(np.random.default_rng(0).normal(size=(99, 64))),
    )
    fitted = GenuineScores.of(calibration, strangers)
    assert fitted.quantiles(np.array(calibration.fnmr[-3:])) == pytest.approx(calibration.threshold[-3:], abs=0.005)
    assert "calibration on lfw" in fitted.description("dlib")
    assert "so it is assumed" in GenuineScores.of(None, strangers).description("mine")


@pytest.mark.slow
def test_real_photos_without_labels_predict_the_labelled_audit(data, model_files, here):
    aligner = fp.Recognizer("mobileface-small")
    folders = (folder for folder in sorted((data / "lfw").iterdir()) if len(list(folder.iterdir())) > 1)
    for person, folder in zip(range(80), folders, strict=False):
        for number, photo in enumerate(sorted(folder.iterdir())[:2]):
            write_image(Path("people", str(person), f"{number}.png"), crop := aligner.align(photo))
        write_image(Path("faces", f"{person}.png"), crop)
    model = fp.Recognizer("mobileface-small", aligned=True)
    options = {"conditions": "low_resolution/16", "deployed": True}
    audits = (
        fp.audit(model, "people", **options),
        fp.audit(model, "faces", predict=True, **options),
        fp.audit(model, "faces", **options),
    )
    real, predicted, own = (one.rows[1]["fnmr"] for one in audits)
    assert predicted == pytest.approx(real, abs=0.15)  # The real rate of so few people is unsure by 0.1.
    assert own < real / 2
    assert {one.rows[0]["threshold"] for one in audits} == {model.threshold()}
    assert "8,000 predicted genuine" in audits[1].notes[0]
    with pytest.raises(fp.UsageError, match="has real genuine pairs"):
        fp.audit(model, "people", predict=True)

"""The thresholds that a hardened model gets, and the verdict on it."""

from types import SimpleNamespace

import numpy as np
import pytest

import faceproof as fp
from faceproof.auditing.tallies import Ledger, Trials
from faceproof.hardening.thresholds import Embeddings, carried_over
from faceproof.hardening.verdict import verdict_of
from faceproof.metrics.paired import ThresholdNoise
from faceproof.recognition.decisions import OperatingPoint
from faceproof.runtime.models import unit_vectors

RATES = (0.1, 0.01, 1e-3, 1e-4)


def faces(rng, count, spread):
    return unit_vectors(np.ones(32) + spread * rng.standard_normal((count, 32)))


def calibrated(rng):
    thresholds = np.quantile(faces(rng, 1500, 0.5) @ faces(rng, 1500, 0.5).T, 1 - np.array(RATES))
    curve = {"fmr": RATES, "threshold": tuple(thresholds.tolist()), "normalisation": None}
    return fp.Recognizer().spec.calibration.model_copy(update=curve)


def test_thresholds_that_are_carried_over_hold_on_other_faces():
    rng = np.random.default_rng(0)
    calibration, old, new = calibrated(rng), faces(rng, 300, 0.5), faces(rng, 300, 0.4)
    carried = carried_over(calibration, Embeddings(old, old), Embeddings(new, new))
    later = faces(rng, 1500, 0.4) @ faces(rng, 1500, 0.4).T
    assert np.log2([np.mean(later >= one) for one in carried.threshold]) == pytest.approx(np.log2(RATES), abs=1)
    assert np.mean(later >= calibration.threshold[2]) > 20 * RATES[2]


def test_an_unchanged_model_keeps_its_thresholds_even_if_its_degraded_faces_look_alike():
    rng, calibration = np.random.default_rng(0), fp.Recognizer().spec.calibration
    centre = calibration.normalisation.mixture.weights[0]
    same = Embeddings(*(unit_vectors(centre + spread * rng.standard_normal((200, 128))) for spread in (0.04, 0.02)))
    carried = carried_over(calibration, same, same)
    assert carried.threshold == pytest.approx(calibration.threshold, abs=1e-6)
    assert carried.normalisation.score == pytest.approx(calibration.normalisation.score, abs=0.01)


def test_the_normalisation_is_carried_over_and_lets_no_more_strangers_pass():
    rng, calibration = np.random.default_rng(0), fp.Recognizer().spec.calibration
    centre, habit = calibration.normalisation.mixture.weights[0], 0.01 * rng.standard_normal(128)
    old = unit_vectors(centre + 0.04 * rng.standard_normal((1300, 128)))
    new = unit_vectors(old + habit)  # The new model finds everybody more alike.
    carried = carried_over(calibration, Embeddings(old[:300], old[:300]), Embeddings(new[:300], new[:300]))
    assert carried.normalisation.curve == carried.curve_digest

    def passing(vectors, rule):
        point = OperatingPoint(rule.threshold_at(0.01), 0.01, False, rule, rule.score_at(0.01))
        first, second = vectors[300:800], vectors[800:]
        return np.mean(first @ second.T >= point.thresholds(first, second))

    assert passing(new, calibration) > 2 * passing(old, calibration) > 0
    assert passing(new, carried) == pytest.approx(passing(old, calibration), rel=0.35)


def audited(rates, people=1000):
    """A model that rejects the first so many people under each condition."""
    rows = [{"condition": name, "region": "", "level": 1, "fmr_low": 0, "fmr_high": 0.003} for name in rates]
    ledger, everyone = Ledger(0, ThresholdNoise(0, np.zeros(people))), np.arange(people)
    for name, rate in rates.items():
        genuine = Trials(np.where(everyone < rate * people, -1, 1), (everyone,))
        ledger.add((name, "", 0 if name == "clean" else 1), genuine, Trials(np.zeros(0), (everyone[:0],) * 2))
    return SimpleNamespace(ledger=ledger, overall_rows=rows)


def three(rates, people=1000):
    return audited(dict(zip(("clean", "mask", "jpeg"), rates, strict=True)), people)


@pytest.mark.parametrize(
    ("after", "opening", "worse"),
    [
        ((0.1, 0.2, 0.5), "is better", False),
        ((0.1, 0.5, 0.4), "is no better", False),
        ((0.1, 0.6, 0.4), "is WORSE.", True),
        ((0.12, 0, 0), "WORSE on unaltered", True),
    ],
)
def test_the_verdict_follows_the_figures(after, opening, worse):
    sentences, is_worse = verdict_of(three((0.1, 0.5, 0.4)), three(after))
    assert (opening in sentences[0], is_worse) == (True, worse)
    text = " ".join(sentences)
    assert ("Rejections fell under these conditions: Mask" in text) == (after[1] < 0.5)
    assert ("Rejections rose under these conditions: JPEG" in text) == (after[2] > 0.4)


@pytest.mark.parametrize(
    ("after", "doubt"), [((0.1, 0.1, 0.1), "has lost on unaltered"), ((0.1, 0.45, 0.4), "is better")]
)
def test_a_small_audit_says_that_it_cannot_tell(after, doubt):
    sentences, worse = verdict_of(three((0.1, 0.5, 0.4), 30), three(after, 30))
    assert sentences[0].startswith(f"This audit of 30 people cannot tell whether the hardened model {doubt}")
    assert not worse


def test_conditions_that_were_not_trained_on_do_not_dilute_a_gain():
    before = dict.fromkeys(("clean", "mask", *map(str, range(20))), 0.3)
    old, new = audited(before), audited(before | {"mask": 0.25})
    assert "is no better" in verdict_of(old, new)[0][0]
    opening, _, trained, _ = verdict_of(old, new, {"mask"})[0]
    assert opening == "The hardened model is better."
    assert trained.startswith("Over the 1 that it was trained on, they went from 30.0% to 25.0% (a change of -6.4 to")


def test_a_gain_that_lets_strangers_in_is_none():
    old, new = audited({"clean": 0.1, "mask": 0.5}), audited({"clean": 0.1, "mask": 0.1})
    new.overall_rows[1] |= {"fmr_both": 0.05, "fmr_both_low": 0.04}
    assert verdict_of(old, new)[0][-1].startswith("False matches of two equally degraded faces rose under these")
    new.overall_rows[1] |= {"fmr": 0.05, "fmr_low": 0.04}
    sentences, worse = verdict_of(old, new)
    assert (worse, sentences[-2].startswith("False matches rose under these conditions: Mask")) == (True, True)

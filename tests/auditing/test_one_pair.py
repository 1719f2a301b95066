import numpy as np
import pytest

import faceproof as fp
from faceproof.auditing.one_pair import STRESS_CONDITIONS
from tests.support.photos import eileen, grace, variant


def test_each_step_is_what_verify_says_of_its_picture(recognizer):
    stressed = fp.stress(recognizer, grace(), variant(grace(), 1), "defocus")
    assert stressed.steps[0].similarity == pytest.approx(recognizer.verify(grace(), variant(grace(), 1)).similarity)
    assert 1 < stressed.breaking_step < len(stressed.steps)
    for step in stressed.steps[1 : stressed.breaking_step]:
        verdict = recognizer.verify(grace(), step.image)
        assert (step.similarity, step.threshold) == pytest.approx((verdict.similarity, verdict.threshold), abs=1e-3)
    assert fp.stress(recognizer, grace(), eileen(), "noise").breaking_step == 0


@pytest.mark.slow
@pytest.mark.parametrize("condition", [name for name in STRESS_CONDITIONS if "/" not in name or name.endswith("/nose")])
def test_every_condition_gets_harder(condition, recognizer):
    steps = fp.stress(recognizer, grace(), grace(), condition).steps
    assert len(steps) == 15
    assert (steps[-1].similarity or 0) < steps[1].similarity


def test_the_match_rests_on_the_middle_of_the_face(recognizer):
    losses = fp.match_map(recognizer, grace(), grace()).losses
    assert losses[2:5, 2:5].mean() > 3 * np.abs(losses[[0, 0, 6, 6], [0, 6, 0, 6]]).mean()


def test_what_cannot_be_degraded_is_named(here, recognizer):
    with pytest.raises(fp.UsageError, match="rectangle/eyes"):
        fp.stress(recognizer, grace(), grace(), "rectangle")
    with pytest.raises(fp.NoFaceError, match=r"blank\.png"):
        fp.match_map(recognizer, grace(), "blank.png")

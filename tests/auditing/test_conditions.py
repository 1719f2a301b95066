"""Which conditions an audit runs: the unaltered photos alone, combinations, and the face map."""

import pytest

import faceproof as fp
from faceproof.auditing.in_service import service_views
from faceproof.auditing.options import AuditOptions
from faceproof.auditing.selectors import plan_conditions
from tests.auditing.test_audit import direct_scores


def names(*asked, generated=False):
    return [key[0] for key in service_views(plan_conditions(asked, quick=True, generated=generated))]


def test_clean_alone_audits_nothing_else_and_only_the_full_audit_maps_the_face_unasked(model):
    assert [row["condition"] for row in fp.audit(model, "people", conditions="clean").rows] == ["clean"]
    assert names("Unaltered", "jpeg/5") == ["clean", "jpeg"]
    asked = ({}, {"quick": True}, {"conditions": ("mask",)}, {"quick": True, "face_map": True})
    assert [AuditOptions(**options).maps_face for options in asked] == [True, False, False, True]


def test_a_combination_applies_its_parts_in_their_order_and_can_be_required(model):
    mask, dark = fp.Degradation("mask", 0.55), fp.Degradation("underexposure", 3)
    rule = "mask+underexposure/3.0:fnmr<0"
    audit = fp.audit(model, "people.csv", conditions=["Mask/0.55 + underexposure/3", "mask/0.55"], by=[], require=rule)
    clean, same = direct_scores(model)
    scores, _ = direct_scores(model, lambda crop, marks, item: dark(mask(crop, marks, item=item), marks, item=item))
    assert audit.rows[2]["condition"] == "mask/0.55+underexposure/3"
    assert audit.rows[2]["similarity_drop"] == pytest.approx((clean - scores)[same].mean(), abs=1e-5)
    assert [line.rpartition(" for ")[2] for line in audit.unmet] == ["mask/0.55+underexposure/3."]
    assert "a mask up to the nose together with 3 stops of underexposure" in audit.save("out").read_text().lower()


def test_parts_without_a_level_take_each_default():
    assert names("word/nose+noise/1e+1") == ["clean", "word/nose/0.1+noise/10", "word/nose/0.5+noise/10"]
    assert names("yaw/left/30+mask/0.5", generated=True)[1] == "yaw/left/30+mask/0.5"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("mask+", 'no condition ""'),
        ("mask+clean", "joins no combination"),
        ("mask/0.5+noise/999", "is from 0 to 255"),
        ("+".join(["noise"] * 5), "combines 5 conditions"),
        ("word+rectangle+noise", "makes 243 combinations"),
        ("mask+yaw", "only the first condition"),
        ("yaw+misalignment", "needs an aligned crop"),
    ],
)
def test_a_faulty_combination_is_named(text, cause):
    with pytest.raises(fp.UsageError, match=cause):
        plan_conditions([text], quick=False, generated=True)

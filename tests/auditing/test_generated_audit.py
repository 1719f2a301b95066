import pytest

import faceproof as fp


@pytest.mark.slow
def test_an_audit_without_data_turns_and_lights_generated_people(tmp_path):
    recognizer = fp.Recognizer(min_score=0)  # A face turned away from the lamp scores below the default limit.
    conditions = ["yaw/left/15", "yaw/left/75", "pitch/up/45", "light/left/90", "expression/laugh/1", "mask/0.8"]
    audit = fp.audit(recognizer, conditions=conditions, probes=6, fmr=0.1)
    drops = {(row["condition"], row["region"], row["level"]): row["similarity_drop"] for row in audit.rows}
    assert drops["yaw", "left", 75] > drops["yaw", "left", 15] + 0.04
    assert min(drops["pitch", "up", 45], drops["light", "left", 90], drops["expression", "laugh", 1]) > 0.005
    assert sum(condition == "yaw_by_light" for condition, _, _ in drops) == 49
    facing, averted = (drops["yaw_by_light", f"light_{angle}", 50] for angle in (30, -90))
    assert averted > facing + 0.02
    page = audit.save(tmp_path).read_text(encoding="utf-8")
    assert page.index("do not carry over to real faces") < page.index("<h2>Findings")
    assert "<h2>Yaw by light" in page


def test_real_photos_cannot_be_turned_and_generated_ones_have_no_metadata(recognizer, here):
    with pytest.raises(fp.UsageError, match="Only generated people"):
        fp.audit(recognizer, ".", conditions="yaw")
    with pytest.raises(fp.UsageError, match="describe your own data"):
        fp.audit(recognizer, by="age")

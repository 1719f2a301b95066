"""The first screen of a report: the recommendation, the operating range, the groups and the next steps."""

import shlex
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import faceproof as fp
from faceproof.auditing.keys import key_text
from faceproof.auditing.operating_range import limits_of
from faceproof.auditing.wording import everyday_phrase
from faceproof.media.images import write_image
from tests.support.people import write_people
from tests.support.photos import eileen, grace, variant


def limits(rates, max_fnmr=0.05):
    keys = [(text.split("/")[0], "".join(text.split("/")[1:-1]), float(text.split("/")[-1])) for text in rates]
    rows = [
        {"condition": kind, "region": region, "level": level, "fnmr": rate, "fnmr_total": 1000}
        for (kind, region, level), rate in zip(keys, rates.values(), strict=True)
    ]
    return limits_of(SimpleNamespace(rows=rows, overall_rows=rows), max_fnmr)


def test_a_limit_is_where_the_rate_passes_the_bound_and_the_mildest_harm_leads():
    def logistic(pixels):  # It is 0.05 at 27.5 px.
        return 1 / (1 + 19 * np.exp((pixels - 27.5) / 6))

    rates = {"clean/0": 0.01, "motion_blur/7": 0.02, "motion_blur/13": 0.04, "motion_blur/19": 0.9}
    rates |= {f"low_resolution/{pixels}": logistic(pixels) for pixels in (40, 24, 16)}
    rates |= {"word/eyes/0.1": 0.02, "word/nose/0.1": 0.06, "mask/0.55": 0.05, "underexposure/4": 0.01}
    found = limits(rates)
    assert [limit.holds_to and key_text(limit.holds_to) for limit in found] == [
        *(None, "low_resolution/28", "motion_blur/13", "mask/0.55", "underexposure/4")
    ]
    assert [everyday_phrase(limit.shown) for limit in found] == [
        "letters 10% as high as the face (nose)",
        "faces of 28 px",
        "motion blur of 13 px",
        "a mask up to the nose",
        "4 stops of underexposure",
    ]


def test_where_unaltered_photos_fail_too_harm_is_counted_from_their_rate():
    harmless, harmful = (limits({"clean/0": 0.2, "noise/10": rate})[0] for rate in (0.24, 0.26))
    assert (harmless.harmful, harmful.harmful["fnmr"]) == (None, 0.26)


def cells(rows, columns=7, name="model"):
    """A model that sees these rows of the made-up people's 7×7 cells."""
    return fp.Recognizer(
        lambda batch: batch[:, :, 8::16, 8::16][:, :, rows, :columns].reshape(len(batch), -1),
        spec={"name": name},
        aligned=True,
    )


@pytest.mark.slow
def test_the_recommendation_names_a_winner_a_trade_off_a_tie_or_the_people_that_it_would_take(here):
    write_people("people", 100, photos=2, spread=90)

    def headline(*models, **options):
        audit = fp.audit(models, "people", **{"conditions": "mask/0.55", "fmr": 0.01} | options)
        return audit.recommendation[0], audit.summary["recommendation"]["model"]

    upper, tiny = cells([0, 1, 2], name="upper"), cells([0], 2, "tiny")
    assert headline(tiny, upper) == headline(upper, tiny) == ("Use upper.", "upper")
    twin = cells([0, 1, 2], name="twin")
    assert headline(upper, twin) == (
        "This sample cannot tell upper and twin apart; it would take about 300 people.",
        None,
    )
    assert "are equal to within 5 points" in headline(upper, twin, tolerance=0.05)[0]
    lower = cells([5, 6], name="lower")
    assert headline(cells([0], 6, "top"), lower, conditions="mask/1")[0].startswith("It depends on your photos")
    lax = headline(upper, twin, threshold=[0.8, 0])[0]
    assert lax == "twin rejects least, but its threshold is laxer."


@pytest.mark.slow
def test_one_model_is_judged_by_max_fnmr_and_by_its_groups(here):
    write_people("people", 100, photos=2, spread=20)
    model = cells(slice(None))

    def audit(**options):
        return fp.audit(model, "people", conditions="clean", **{"threshold": 0.5} | options)

    assert audit().recommendation[0] == "model is good enough within its operating range."
    assert audit(probes=20).recommendation[0].endswith("is good enough; it would take about 60 people.")
    assert "rejects too many" in audit(threshold=0.9999).recommendation[0]
    assert "accepts too many" in audit(threshold=0).recommendation[0]
    assert "cannot tell" in audit(unlabelled=True).recommendation[0]
    for person in range(4):
        write_image(f"people/{person}/1.png", fp.read_image(f"people/{person}/1.png")[::-1, ::-1])
    Path("sites.csv").write_text(
        "identity,site\n" + "".join(f"{p},{'yard' if p < 5 else 'hall'}\n" for p in range(100))
    )
    split = audit(metadata="sites.csv", max_fnmr=0.15)
    assert split.recommendation[0] == "model is good enough on average, but not for every group."
    assert "By site, the worst group is “yard”: 80.0% (" in split.findings["model"][-1]
    assert split.summary["models"][0]["worst_groups"]["site"]["fnmr"] == 0.8
    assert (
        "too small to name a worst group" in audit(metadata="sites.csv", probes=6, max_fnmr=0.9).findings["model"][-1]
    )


@pytest.mark.slow
def test_the_next_steps_tell_the_detector_from_the_recogniser_and_their_commands_run(here, cli):
    for name, person in (("Grace", grace()), ("Eileen", eileen())):
        for number in range(3):
            write_image(f"my people/{name}/{number}.png", variant(person, number))
    conditions = ["underexposure/16", "misalignment/0.4"]
    summary = fp.audit(fp.Recognizer(), "my people", conditions=conditions).summary
    detector, recogniser = summary["next_steps"]
    assert detector["advice"].startswith("With underexposure, it is the detector that fails")
    assert recogniser["advice"].startswith("With misalignment, it is the recogniser that fails")
    assert "harden --model dlib --data PHOTOS --against misalignment" in recogniser["commands"][1]
    cli(*shlex.split(detector["commands"][0])[1:])
    assert "detector mtcnn-robust" in Path("next-audit/report.html").read_text()
    (facts,) = summary["models"]
    assert (facts["licence"], 0 < facts["seconds_per_photo"] < 5, facts["graph_bytes"] // 10**6) == (
        "CC0-1.0",
        True,
        22,
    )

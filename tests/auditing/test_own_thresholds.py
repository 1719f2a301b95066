"""Audits of a model that gives each pair its own threshold."""

import re
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest

import faceproof as fp
from faceproof.media.images import write_image
from faceproof.recognition.recognizer import backend_of

pytestmark = pytest.mark.slow

PEOPLE = 14
BLUR = fp.Degradation("defocus", 6)


def mobileface(**options):
    return fp.Recognizer("mobileface", aligned=True, threads=1, **options)


@pytest.fixture
def crops(data, model_files, here):
    """Two photos each of some people in faces.csv. They are cut roughly, which makes for errors of both kinds."""
    folders = (folder for folder in sorted((data / "lfw").iterdir()) if len(list(folder.iterdir())) > 1)
    rows = ["path,identity,role"]
    for person, folder in zip(range(PEOPLE), folders, strict=False):
        for role, photo in zip(("reference", "probe"), sorted(folder.iterdir()), strict=False):
            write_image(f"{person}-{role}.png", fp.read_image(photo)[69:181, 69:181])
            rows.append(f"{person}-{role}.png,{person},{role}")
    Path("faces.csv").write_text("\n".join(rows))


def embedded(model, role, degradation=None):
    paths = [f"{person}-{role}.png" for person in range(PEOPLE)]
    crops = [fp.read_image(path) for path in paths]
    if degradation:
        landmarks = model.spec.alignment.landmarks
        crops = [degradation(crop, landmarks, item=path) for crop, path in zip(crops, paths, strict=True)]
    return model.embed_crops(crops)


def errors(model, fmr, first, second):
    matches = first @ second.T >= backend_of(model).operating_point(fmr, None).thresholds(first, second)
    return len(first) - matches.trace(), matches.sum() - matches.trace()


@pytest.mark.parametrize("flat", [False, True])
def test_an_audit_that_falls_back_on_the_calibration_decides_as_verify_does(flat, crops):
    model = mobileface(flat_threshold=flat)
    audit = fp.audit(model, "faces.csv", conditions=BLUR, fmr=0.01)
    clean, blurred = audit.rows[:2]
    assert "from the model's calibration" in audit.notes[1]
    assert ("Each pair has its own threshold" in audit.notes[1]) != flat
    assert clean["threshold"] == model.threshold(0.01)
    verdicts = [model.verify(f"{person}-probe.png", f"{person}-reference.png", fmr=0.01) for person in range(PEOPLE)]
    assert clean["fnmr_count"] == sum(not verdict for verdict in verdicts)
    probes = embedded(model, "probe", BLUR)
    assert (blurred["fnmr_count"], blurred["fmr_count"]) == errors(model, 0.01, probes, embedded(model, "reference"))
    assert 2 * blurred["fmr_both_count"] == errors(model, 0.01, probes, probes)[1]
    assert blurred["fmr_both_total"] == len(list(combinations(probes, 2)))


def test_a_level_that_is_set_on_the_data_is_that_of_verify_at_the_rate_that_the_audit_names(crops):
    model = mobileface()
    audit = fp.audit(model, "faces.csv", conditions=BLUR, fmr=0.1)
    clean, blurred = audit.rows[:2]
    assert clean["fmr_count"] == 18  # A tenth of 182.
    rate = float(re.search(r"--fmr (\S+)\.$", audit.notes[1])[1])
    probes, references = embedded(model, "probe", BLUR), embedded(model, "reference")
    # The rate is rounded to two digits.
    assert errors(model, 0.95 * rate, probes, references)[1] <= blurred["fmr_count"]
    assert errors(model, 1.05 * rate, probes, references)[1] >= blurred["fmr_count"] > 0
    assert "Each pair has its own threshold" in audit.save("out", faces=False).read_text()


@pytest.mark.parametrize("options", [{"conditions": BLUR}, {"suite": "occlusion", "stride": 4}])
def test_figures_without_a_fixed_threshold_stay_on_plain_cosines_at_any_rate(options, crops):
    own, flat = (fp.audit(mobileface(flat_threshold=flat), "faces.csv", fmr=1e-12, **options) for flat in (False, True))
    for name in ("accuracy", "eer", "rank1", "similarity_drop"):
        assert [row[name] for row in own.rows] == [row[name] for row in flat.rows]
    assert own.rows[0]["threshold"] != flat.rows[0]["threshold"]
    assert own.rows[0]["fmr_count"] == 0


def test_a_given_threshold_is_flat(crops):
    model = mobileface()
    row = fp.audit(model, "faces.csv", conditions=[], threshold=0.1).rows[0]
    matches = embedded(model, "probe") @ embedded(model, "reference").T >= 0.1
    assert row["fmr_count"] == np.sum(matches) - matches.trace() > 0


@pytest.mark.parametrize("flat", [False, True])
def test_a_deployed_audit_decides_as_verify_and_identify_do(flat, crops):
    model = mobileface(flat_threshold=flat)
    clean, blurred = fp.audit(model, "faces.csv", conditions=BLUR, fmr=0.1, fpir=0.3, deployed=True).rows
    probes, references = embedded(model, "probe", BLUR), embedded(model, "reference")
    assert (blurred["fnmr_count"], blurred["fmr_count"]) == errors(model, 0.1, probes, references)
    with fp.Gallery("g.db", model) as gallery:
        for person in range(PEOPLE):
            gallery.add(str(person), f"{person}-reference.png")
        names = [found.name for found in gallery.search(probes, fpir=0.3)]
    assert blurred["fnir_count"] == sum(name != str(person) for person, name in enumerate(names)) > 0
    if flat:
        assert clean["search_threshold"] == pytest.approx(model.threshold(1 - 0.7 ** (1 / PEOPLE)))

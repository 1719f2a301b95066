"""Each pair's own threshold, on made-up people whose true error rates can be counted, and on real faces."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest

import faceproof as fp
from faceproof.evaluation.aliases import without_aliases
from faceproof.evaluation.calibration import measure_calibration
from faceproof.evaluation.cohort import UNALTERED, Cohort, normalised, one_face_each
from faceproof.evaluation.levels import levels
from faceproof.recognition.decisions import operating_point
from faceproof.runtime.catalog import RECOGNIZERS, named_settings, spec_file
from tests.support import photos

DIMENSIONS = 128
KINDS = np.linalg.qr(np.random.default_rng(0).standard_normal((DIMENSIONS, 3)))[0].T
COMMON, CROWDED, MASKED = 0, 1, 2


def unit(vectors):
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)


def faces(kind, people, seed, photos_each=1):
    """People of the crowded kinds share much of their embedding, so strangers among them score high."""
    rng = np.random.default_rng([kind, seed])
    identities = unit(rng.standard_normal((people, DIMENSIONS))).repeat(photos_each, axis=0)
    noise = unit(rng.standard_normal(identities.shape))
    return unit(identities + 0.6 * noise + (0.1, 0.6, 0.8)[kind] * KINDS[kind])


@pytest.fixture(scope="module")
def labelled():
    return faces(COMMON, 700, seed=1, photos_each=3), np.arange(700).repeat(3)


@pytest.fixture(scope="module")
def spec(recognizer, labelled):
    vectors = np.vstack([faces(kind, 1000, seed=2) for kind in (COMMON, CROWDED, MASKED)])
    cohort = Cohort("made up", vectors, np.repeat([UNALTERED, UNALTERED, 0], 1000), np.arange(3000))
    calibration = normalised(measure_calibration(recognizer, *labelled, "made up"), cohort, *labelled)
    return fp.ModelSpec.model_validate(recognizer.spec.model_dump() | {"calibration": calibration})


def false_match_rate(point, vectors):
    return np.mean((vectors @ vectors.T >= point.thresholds(vectors, vectors))[np.triu_indices(len(vectors), 1)])


@pytest.mark.parametrize("kind", [COMMON, CROWDED, MASKED])
@pytest.mark.parametrize("rate", [1e-2, 1e-3])
def test_the_asked_rate_holds_within_each_kind_of_face(kind, rate, spec):
    strangers = faces(kind, 1000, seed=3)
    assert rate / 20 < false_match_rate(operating_point(spec, rate, None), strangers) < rate
    flat = false_match_rate(operating_point(spec, rate, None, flat=True), strangers) / rate
    assert 0.7 < flat < 1.4 if kind == COMMON else flat > 20


@pytest.mark.parametrize("kind", [COMMON, CROWDED, MASKED])
def test_the_rate_is_not_bought_by_rejecting_genuine_pairs(kind, spec):
    first, second = faces(kind, 500, seed=4, photos_each=2).reshape(500, 2, -1).transpose(1, 0, 2)
    assert (
        (first * second).sum(axis=1) >= operating_point(spec, 1e-3, None).thresholds(first, second, paired=True)
    ).all()


@pytest.mark.parametrize("are_labelled", [True, False])
def test_people_whom_the_cohort_shows_often_need_no_more_similarity_than_others(are_labelled, recognizer, labelled):
    regulars = faces(COMMON, 4, seed=10, photos_each=41).reshape(4, 41, -1)
    seen, new = regulars[:, 1:].reshape(160, -1), regulars[:, 0]
    vectors, people = labelled[0][:900], labelled[1][:900]
    flat = measure_calibration(recognizer, vectors, people, "made up")

    def times_the_usual_threshold(members):
        members = members[members.any(axis=1)]
        cohort = Cohort("made up", members, np.full(len(members), UNALTERED), np.arange(len(members)))
        spec = recognizer.spec.model_copy(update={"calibration": normalised(flat, cohort, *labelled)})
        point, others = operating_point(spec, 1e-3, None), faces(COMMON, 200, seed=11, photos_each=2)
        usual = point.thresholds(others[::2], others[1::2], paired=True).mean()
        return point.thresholds(new, seen[::40], paired=True).mean() / usual

    if are_labelled:
        members = one_face_each(np.vstack([vectors, seen]), np.r_[people, 1000 + np.arange(4).repeat(40)])
    else:
        members = one_face_each(vectors, people, seen)
    assert times_the_usual_threshold(np.vstack([vectors, seen])) > 1.5
    assert times_the_usual_threshold(np.vstack(members)) < 1.3  # A few unlabelled photos of each remain.


def test_a_cohort_keeps_every_stranger_and_passes_over_photos_without_a_face(labelled):
    vectors, strangers = labelled[0].copy(), faces(CROWDED, 1200, seed=12)
    vectors[0] = 0
    own, others = one_face_each(vectors, labelled[1], np.vstack([strangers, strangers[:1], vectors[5:6]]))
    assert np.flatnonzero(own.any(axis=1)).tolist() == [1, *range(3, 2100, 3)]
    np.testing.assert_array_equal(others, np.vstack([strangers, np.zeros((2, DIMENSIONS))]))


def test_thresholds_are_symmetric_and_agree_with_the_evidence(spec):
    vectors = np.vstack([faces(kind, 12, seed=5) for kind in (COMMON, CROWDED, MASKED)])
    point = operating_point(spec, 0.1, None)
    thresholds = point.thresholds(vectors, vectors)
    np.testing.assert_allclose(thresholds, thresholds.T, atol=1e-5)
    evidence = np.array([[point.evidence(first, second) for second in vectors] for first in vectors])
    np.testing.assert_array_equal(evidence <= 0.1, vectors @ vectors.T >= thresholds)
    assert 0.3 < np.median(evidence) < 0.7
    assert evidence.min() > 0


def test_a_gallery_of_one_kind_names_few_strangers_of_that_kind(spec, tmp_path):
    enrolled, again = faces(CROWDED, 200, seed=6, photos_each=2).reshape(200, 2, -1).transpose(1, 0, 2)
    names, alarms = [str(number) for number in range(200)], {}
    for flat in (False, True):
        with fp.Gallery(tmp_path / "g.db", fp.Recognizer(spec, flat_threshold=flat)) as gallery:
            gallery.add_embeddings(names, enrolled)
            assert [found.name for found in gallery.search(again)] == names
            alarms[flat] = np.mean([found.name is not None for found in gallery.search(faces(CROWDED, 1000, seed=7))])
    assert alarms[False] <= 0.01 < 0.5 < alarms[True]


def test_a_gallery_names_the_person_who_matches_though_another_is_more_similar(spec, tmp_path):
    own, own_again = faces(COMMON, 1, seed=8, photos_each=2)
    with fp.Gallery(tmp_path / "g.db", fp.Recognizer(spec)) as gallery:
        gallery.add_embeddings(["Ada", "Masked"], [own, KINDS[MASKED]])
        probes = [
            unit(share * own_again[None] + 0.9 * KINDS[MASKED] + faces(COMMON, 1, 9)) for share in (0.9, 1.0, 1.1)
        ]
        for probe in probes:
            (found,), (alone,) = gallery.search(probe), gallery.search(probe, top=1)
            assert found.name == alone.name == "Ada"
        (found,) = gallery.search(probes[0])
        assert found.candidates[0].similarity < found.candidates[1].similarity


def test_vectors_that_are_unlike_any_face_do_not_match_each_other(recognizer, tmp_path):
    enrolled, strangers = np.random.default_rng(0).standard_normal((2, 100, 128))
    with fp.Gallery(tmp_path / "g.db", recognizer) as gallery:
        gallery.add_embeddings([str(number) for number in range(100)], enrolled)
        assert {found.name for found in gallery.search(strangers)} == {None}
        assert gallery.search(enrolled[7])[0].name == "7"


def test_vectors_of_another_model_are_searched_at_the_flat_threshold(tmp_path):
    with fp.Gallery(tmp_path / "g.db") as gallery:
        gallery.add_embeddings(["a", "b"], np.eye(2, 512))
        assert gallery.search(np.eye(1, 512))[0].name == "a"
    assert (tmp_path / "g.db").stat().st_size < 100_000


def test_a_saved_spec_decides_alike_and_a_damaged_one_is_refused(spec, tmp_path):
    spec.save(file := tmp_path / "site.toml")
    assert fp.Recognizer(file).spec.calibration == spec.calibration
    text, summary = file.read_text(), spec.calibration.normalisation.summary
    for old, new, cause in [
        (summary, summary[:-400], "cut off"),
        ("normalisation]\nformat = 1", "normalisation]\nformat = 2", "Upgrade"),
    ]:
        file.write_text(text.replace(old, new))
        with pytest.raises(fp.ModelError, match=cause):
            fp.Recognizer(file)


def test_thresholds_that_a_user_has_edited_decide_in_place_of_the_normalisation(recognizer, here):
    shipped = recognizer.spec.calibration
    edited = shipped.model_copy(update={"threshold": tuple(value - 0.01 for value in shipped.threshold)})
    verdict = fp.Recognizer(spec={"calibration": edited}).verify("grace.png", "eileen.png")
    assert verdict.threshold == pytest.approx(recognizer.threshold() - 0.01)


def test_levels_say_what_is_measured_and_how_many_people_would_measure_the_rest(spec, labelled):
    rows = levels(spec, *labelled)
    assert [row.extrapolated for row in rows] == [False, False, False, True, True]
    assert all(row.fnmr == row.normalised_fnmr == 0 for row in rows[:3])
    for row in rows:  # With three photos each, two people give nine pairs, and thirty false matches are needed.
        pairs = [9 * people * (people - 1) / 2 for people in (row.people_needed - 1, row.people_needed)]
        assert pairs[0] * row.fmr < 30 <= pairs[1] * row.fmr


def test_a_person_under_two_names_is_counted_once(labelled):
    vectors, people = labelled
    np.testing.assert_array_equal(without_aliases(vectors, people), people)
    merged = without_aliases(vectors, np.where(np.arange(len(people)) == 4, 9999, people))
    assert len(set(merged)) == 700
    assert merged[3] == merged[4] == merged[5]


@pytest.mark.parametrize("name", [name for name in RECOGNIZERS if "calibration" in named_settings(name)])
def test_a_named_model_ships_a_small_summary_in_which_each_component_stands_for_many(name):
    normalisation = fp.model_spec(name).calibration.normalisation
    assert spec_file(name).stat().st_size < 500_000
    assert normalisation.faces / normalisation.components > 100


def test_verify_gives_the_pairs_own_threshold_unless_a_flat_one_is_asked_for(recognizer, here, cli):
    own = recognizer.verify("grace.png", "eileen.png")
    flat = fp.Recognizer(flat_threshold=True).verify("grace.png", "eileen.png")
    given = recognizer.verify("grace.png", "eileen.png", threshold=0.9)
    assert own.similarity == flat.similarity == given.similarity
    assert own.threshold != flat.threshold == recognizer.threshold()
    assert (given.threshold, given.evidence) == (0.9, flat.evidence)
    assert flat.evidence == pytest.approx(recognizer.spec.calibration.fmr_at(flat.similarity), rel=1e-3)
    assert own.evidence > 0.01 > 1e-6 > recognizer.verify("grace.png", photos.grace()).evidence
    assert cli("verify", "grace.png", "eileen.png", "--flat-threshold", "--json").json["threshold"] == flat.threshold
    assert "Fewer than 1 stranger in 1,000,000 scores this high." in cli("verify", "grace.png", "both.png").out


@pytest.mark.slow
def test_east_asian_strangers_match_no_more_often_than_asked(recognizer, data):
    with (data / "fairface/labels.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["race"] == "East Asian" and row["path"].startswith("val")]
    vectors = recognizer.embed_many([data / "fairface" / row["path"] for row in rows[:150]]).embeddings
    own, flat = (false_match_rate(operating_point(recognizer.spec, 1e-2, None, flat=one), vectors) for one in (0, 1))
    assert own < 0.015 < 0.15 < flat


@pytest.mark.slow
def test_calibrate_builds_a_normalisation_once_the_cohort_is_large_enough(model_files, data, here, cli):
    for path in sorted((data / "london").glob("*_front/0[0-2]*.jpg")):
        Path("people", path.name[:3]).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, Path("people", path.name[:3]))
    Path("strangers").mkdir()
    for path in sorted((data / "fairface/train").iterdir())[:300]:
        shutil.copy(path, "strangers")
    command = ["calibrate", "people", "--model", "mobileface-small", "--workers", 1, "--out", "site.toml"]
    small = cli(*command)
    assert "too few for a cohort" in small.err
    assert "out of reach; 3,874 people would measure it" in small.out
    assert fp.Recognizer("site.toml").spec.calibration.normalisation is None
    assert "only the labelled photos" in cli(*command, "--cohort", "people", status=1).err
    assert "is not a folder" in cli(*command, "--cohort", "nowhere", status=1).err

    large = cli(*command, "--cohort", "strangers", "--json").json
    assert large["normalisation"]["cohort"] == "people and strangers"
    assert [level["fmr"] for level in large["levels"]] == [1e-2, 1e-3, 1e-4, 1e-5, 1e-6]
    site, (first, second, *_) = fp.Recognizer("site.toml"), sorted(Path("people").glob("*/*.jpg"))
    verdict = site.verify(first, second, fmr=0.01)
    assert verdict.match
    assert verdict.threshold != site.threshold(0.01)

import csv
import html
import inspect
import shlex
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest

import faceproof as fp
from faceproof.auditing.options import AuditOptions
from faceproof.auditing.selectors import plan_conditions
from faceproof.media.images import write_image
from faceproof.recognition import jobs
from tests.support.models import write_onnx
from tests.support.people import PEOPLE, write_people
from tests.support.photos import blank, eileen, grace, resized, variant

pytestmark = pytest.mark.slow


def by_key(audit):
    return {(row["condition"], row["region"], row["level"], row["split"], row["group"]): row for row in audit.rows}


def direct_scores(model, degradation=None, photos=(1, 2)):
    paths = [f"people/{person}/{photo}.png" for person in range(PEOPLE) for photo in photos]
    crops = [fp.read_image(path) for path in paths]
    if degradation:
        crops = [
            degradation(crop, model.spec.alignment.landmarks, item=path)
            for crop, path in zip(crops, paths, strict=True)
        ]
    scores = model.embed_crops(crops) @ model.embed_crops([f"people/{person}/0.png" for person in range(PEOPLE)]).T
    return scores, np.arange(len(paths))[:, None] // len(photos) == np.arange(PEOPLE)


def test_every_rate_equals_a_direct_computation_at_the_clean_threshold(model):
    rows = by_key(fp.audit(model, "people.csv", conditions="rectangle/nose/0.3", fmr=0.01, fpir=0.1))
    clean, same = direct_scores(model)
    threshold = np.sort(clean[~same])[-32] + 1e-6  # 31 of 3,120 may pass
    alarm = np.sort(np.where(same, -1, clean).max(axis=1))[-9] + 1e-6
    for key, degradation in (
        (("clean", "", 0), None),
        (("rectangle", "nose", 0.3), fp.Degradation("rectangle", 0.3, "nose")),
    ):
        row, (scores, _) = rows[*key, "", ""], direct_scores(model, degradation)
        best_impostor = np.where(same, -1, scores).max(axis=1)
        assert row["threshold"] == pytest.approx(threshold, abs=1e-5)
        assert (row["fnmr_count"], row["fnmr_total"]) == ((scores[same] < threshold).sum(), 80)
        assert (row["fmr_count"], row["fmr_total"]) == ((scores[~same] >= threshold).sum(), 3120)
        assert row["fnir"] == np.mean((scores[same] < alarm) | (scores[same] <= best_impostor))
        assert row["fpir"] == np.mean(best_impostor >= alarm)
        assert row["similarity_drop"] == pytest.approx(np.mean(clean[same] - scores[same]), abs=1e-5)
        assert 0 < row["fnmr_low"] < row["fnmr"] < row["fnmr_high"] < 1


def test_groups_count_false_matches_within_themselves(model):
    rows = by_key(
        fp.audit(model, "people.csv", conditions=[], threshold=0.4, by=["Sex", "camera", "sex,camera", "age"])
    )
    scores, same = direct_scores(model)
    rates = []
    for parity, sex in enumerate("MF"):
        within = (np.arange(80)[:, None] // 2 % 2 == parity) & (np.arange(PEOPLE) % 2 == parity)
        row = rows["clean", "", 0, "sex", sex]
        assert (row["fmr_count"], row["fmr_total"]) == ((scores[within & ~same] >= 0.4).sum(), 40 * 19)
        rates.append(np.mean(scores[within & same] < 0.4))
        assert row["fnmr"] == rates[-1]
    assert row["fnmr_ratio"] == pytest.approx(max(rates) / np.sqrt(np.prod(rates)))
    assert rows["clean", "", 0, "camera", "cam2"]["note"] == "false matches against references of any camera"
    assert [rows["clean", "", 0, "sex, camera", "F, cam1"][f"{name}_total"] for name in ("fnmr", "fmr")] == [
        20,
        20 * 19,
    ]
    assert [key[4] for key in rows if key[3] == "age"] == ["20 to 29", "30 to 39", "40 to 49", "50 to 59"]


def test_strangers_who_are_both_degraded_are_counted_by_group_reported_and_gated(model):
    occlusion = fp.Degradation("patch", 0.1, "nose")
    rules = ["patch:fmr_both<=0.03", "clean:fmr_both<=0.03"]
    audit = fp.audit(model, "people.csv", conditions=occlusion, fmr=0.01, by="sex", require=rules)
    rows, people = by_key(audit), np.arange(2 * PEOPLE) // 2
    paths = [f"people/{person}/{photo}.png" for person in range(PEOPLE) for photo in (1, 2)]
    landmarks = model.spec.alignment.landmarks
    probes = model.embed_crops([occlusion(fp.read_image(path), landmarks, item=path) for path in paths])
    matches = probes @ probes.T >= audit.rows[0]["threshold"]
    strangers = people[:, None] < people
    women = strangers & (people[:, None] % 2 == 1) & (people % 2 == 1)
    for group, pairs in ((("", ""), strangers), (("sex", "F"), women)):
        row = rows["patch", "nose", 0.1, *group]
        assert (row["fmr_both_count"], row["fmr_both_total"]) == (matches[pairs].sum(), pairs.sum())
        assert 0.03 < row["fmr_both_low"] < row["fmr_both"] <= row["fmr_both_high"]
    assert "surely more than 3 times the asked rate of 1.0% under 1 of 1" in audit.findings["toy"][1]
    assert [line.partition(":")[0] for line in audit.unmet] == ["patch"]
    harmless = fp.audit(model, "people.csv", conditions="noise/1", fmr=0.01)
    assert not any("surely" in sentence for sentence in harmless.findings["toy"])
    assert list(audit.rows[0]).index("note") == 52  # This is where the last of the released columns has always been.


def test_copies_of_one_photo_are_no_strangers_under_the_same_condition(model):
    for number in range(6):
        write_image(f"loose/{number}.png", fp.read_image(f"people/{number % 5}/0.png"))
    rows = fp.audit(model, "loose", conditions="noise/10", threshold=0.95).rows[:2]
    assert [(row["fmr_both_count"], row["fmr_both_total"]) for row in rows] == [(0, 14)] * 2


def test_the_map_shows_the_part_that_a_model_looks_at(model):
    def left_eye_only(batch):
        return batch[:, :, 44:60, 30:46].reshape(len(batch), -1)

    audit = fp.audit(fp.Recognizer(left_eye_only, spec={}, aligned=True), "people", conditions=[], face_map=True)
    cells = {row["region"]: row["similarity_drop"] for row in audit.rows if row["condition"] == "square"}
    assert max(cells, key=cells.get) == "r2c2"
    assert cells["r5c5"] == pytest.approx(0, abs=1e-6)


def test_photos_are_degraded_before_detection_and_missed_faces_are_shown_apart(here, recognizer):
    for name, person in (("Grace", grace()), ("Eileen", resized(eileen(), 5))):
        for number in range(3):
            write_image(f"real/{name}/{number}.png", variant(person, number))
    write_image("real/Grace/wall.png", blank())
    roles = [f"{path},{'reference' if path.stem == '0' else 'probe'}" for path in Path("real").rglob("*.png")]
    Path("roles.csv").write_text("\n".join(["path,role", *roles]))
    audit = fp.audit(
        recognizer, "real", metadata="roles.csv", conditions=["underexposure/16", "jpeg/60", "misalignment/0.02"]
    )
    counts = {
        row["condition"]: [row[f"{name}_count"] for name in ("no_face", "fnmr", "fnmr_with_face")] + [row["fmr_total"]]
        for row in audit.rows
    }
    assert counts["clean"] == counts["jpeg"] == counts["misalignment"] == [1, 1, 0, 4]
    assert counts["underexposure"] == [5, 5, 0, 0]
    assert [Path(failure.path).name for failure in audit.failures["dlib"]] == ["wall.png"]
    assert any("from the model's calibration" in note for note in audit.notes)
    assert audit.save("out").exists()


def test_a_whole_pipeline_is_audited_and_its_exceptions_are_misses(model):
    def pipeline(photo):
        assert photo.mean() > 20, "too dark"
        return photo[::16, ::16].ravel() - 127.5

    rows = by_key(fp.audit(fp.Recognizer(pipeline), "people", conditions=["underexposure/12"], probes=10))
    assert [rows[*key, "", ""]["no_face"] for key in (("clean", "", 0), ("underexposure", "", 12))] == [0, 1]
    with pytest.raises(fp.ModelError, match="takes whole photos"):
        fp.audit(fp.Recognizer(pipeline), "people", suite="partial")


def test_a_condition_that_changes_nothing_costs_a_whole_pipeline_nothing(here):
    for name, person in (("G", grace()), ("E", eileen())):
        for number in range(3):
            write_image(f"wide/{name}/{number}.png", np.pad(variant(person, number), ((0, 600), (0, 600), (0, 0))))
    framed = fp.Recognizer(lambda photo: [photo.mean(), photo.shape[0] / 100])
    assert fp.audit(framed, "wide", conditions="noise/0").rows[1]["similarity_drop"] == 0


def test_a_list_that_names_nobody_gets_its_people_from_its_genuine_pairs(model):
    for person in range(9):
        for folder, photo in (("id", 0), ("selfie", 1)):
            write_image(f"kyc/{folder}/{person}.png", fp.read_image(f"people/{person}/{photo}.png"))
    Path("l.csv").write_text(
        "".join(f"id/{p}.png,selfie/{p}.png,1\nid/{p}.png,selfie/{(p + 1) % 9}.png,0\n" for p in range(9))
    )
    audit = fp.audit(model, "kyc", pairs="l.csv", conditions=[])
    assert (audit.rows[0]["fnmr_total"], audit.rows[0]["fmr_total"]) == (9, 72)
    assert any("names nobody" in note for note in audit.notes)


def test_without_labels_a_photo_is_compared_with_its_copy_and_the_report_says_so(model):
    audit = fp.audit(model, "people", unlabelled=True, conditions="noise/50", probes=30)
    assert [audit.rows[0][name] for name in ("fnmr_count", "fnmr_total", "fmr_total")] == [0, 30, 30 * 29]
    assert audit.rows[0]["fnmr_high"] == pytest.approx(0.095, abs=0.001)
    assert "That flatters" in audit.save("out").read_text()


def test_wrong_labels_are_pointed_out(here, model):
    write_people("clear", 10, spread=5)
    Path("clear/0/2.png").rename("clear/1/stray.png")
    page = fp.audit(model, "clear", conditions=[]).save("out", faces=False).read_text()
    assert "1/stray.png" in page.partition("Likely label errors")[2]
    assert "image/jpeg" not in page


def test_too_few_people_or_no_genuine_pair_is_named(here, model):
    write_people("singles", 9, photos=1)
    write_people("one", 1, photos=5)
    for folder, found in (("singles", "9 photos of 9 people"), ("one", "5 photos of 1 people")):
        for run in (fp.audit, fp.evaluate):
            with pytest.raises(fp.DatasetError, match=f"{found}.*Expected"):
                run(model, folder)


def test_results_depend_neither_on_workers_nor_on_the_order_of_rows(model):
    options = {"conditions": ["word", "noise"], "probes": 30, "by": []}
    expected = fp.audit(model, "people.csv", **options).rows
    header, *lines = Path("people.csv").read_text().splitlines()
    Path("people.csv").write_text("\n".join([header, *reversed(lines)]))
    rows = fp.audit(fp.Recognizer("toy.onnx", aligned=True, workers=2), "people.csv", **options).rows
    for name in ("fnmr", "fmr", "accuracy", "fnir"):
        assert [row[name] for row in rows] == [row[name] for row in expected]
    assert [row["fnmr"] for row in fp.audit(model, "people.csv", seed=1, **options).rows] != [
        row["fnmr"] for row in rows
    ]


@pytest.mark.parametrize("change", [None, "model", "photo", "seed", "level"])
def test_an_interrupted_audit_goes_on_but_reuses_nothing_that_changed(change, model, monkeypatch):
    real_open, opened = jobs.open_media, []

    def interrupt_once(source):
        opened.append(source.name)
        if len(opened) == 100:
            raise KeyboardInterrupt
        return real_open(source)

    def run(**options):
        options = {"conditions": "noise/50"} | options
        return fp.audit(fp.Recognizer("toy.onnx", aligned=True), "people.csv", by=[], checkpoint="work", **options).rows

    monkeypatch.setattr(jobs, "open_media", interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        run()
    if change == "model":
        write_onnx(Path("toy.onnx"), seed=1)
    if change == "photo":
        write_image(opened[45], resized(grace()[:256], 112 / 256)[::-1])
    options = {"seed": {"seed": 1}, "level": {"conditions": "noise/90"}}.get(change, {})
    resumed, reread = run(**options), len(opened) - 100
    assert not Path("work").exists()
    assert resumed == run(**options)
    saved = len(opened) - 100 - 2 * reread
    assert saved == {None: 88, "photo": 87, "level": 40}.get(change, 0)


def test_models_are_compared_on_the_same_pairs_and_requirements_gate_the_run(model, cli):
    write_onnx(Path("other.onnx"), seed=1)
    call = ["audit", "people", "--out", "out", "--aligned", "--condition", "rectangle/nose/0.6", "--probes", 30]
    call += ["--model", "toy.onnx", "--model", "other.onnx", "--model", "toy.onnx", "--fmr", 0.05]
    assert cli(*call, "--require", "clean:accuracy>=60%", "--json").json["unmet"] == []
    with Path("out/results.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    rates = {name: [row["fmr"] for row in rows if row["model"] == name] for name in ("toy (1)", "other", "toy (3)")}
    assert rates["toy (1)"] == rates["toy (3)"] != rates["other"]
    run = cli(*call, "--require", "fnmr <= 0.5", "--require", "fmr_ratio<2", status=3)
    assert "other has 0." in run.err
    assert "for rectangle/nose/0.6" in run.err
    assert "no row has this figure" in run.err
    assert {path.name for path in Path("out").iterdir()} == {
        *("report.html", "results.csv", "summary.json", "summary.md", "baseline.json")
    }


REPEATED_RUNS = [
    {"conditions": [fp.Degradation("word", 0.4, "eyes")], "by": "sex", "seed": 4, "threshold": 0.3},
    {"conditions": ["jpeg", "noise"], "quick": True, "fmr": 0.05, "fpir": 0.2, "probes": 20, "unlabelled": True},
    {"conditions": "noise/50", "metadata": "sites.csv", "require": ["fnmr<=1", "clean:fmr<1"], "same_references": True},
    {"conditions": "noise/50", "unlabelled": True, "predict": True, "deployed": True, "threshold": 0.3},
    {"conditions": "clean", "face_map": True, "max_fnmr": 0.2, "probes": 9},
    {"conditions": "mask/0.5+noise/9", "baseline": "old", "baseline_model": "toy", "tolerance": 0.1},
    {"suite": "occlusion", "pairs": "pairs.csv", "stride": 2},
]


@pytest.mark.parametrize("options", REPEATED_RUNS)
def test_the_reports_command_repeats_the_run(options, model, cli):
    Path("sites.csv").write_text("identity,site\n" + "".join(f"{p},site {p % 3}\n" for p in range(PEOPLE)))
    Path("pairs.csv").write_text("".join(f"{p}/0.png,{p}/1.png,1\n{p}/0.png,{p + 1}/1.png,0\n" for p in range(12)))
    if "baseline" in options:
        fp.audit(model, "people.csv", conditions=options["conditions"]).save("old")
    models = [model, model] if "same_references" in options else model
    audit = fp.audit(models, "people" if "pairs" in options else "people.csv", **options)
    command = command_of(audit.save("first"))
    cli(*shlex.split(command)[1:])
    assert Path("DIR/results.csv").read_text() == Path("first/results.csv").read_text()
    assert command_of(Path("DIR/report.html")) == command
    for name in options:
        assert f" --{name.replace('_', '-').replace('conditions', 'condition')} " in f"{command} "


def command_of(report):
    return html.unescape(report.read_text().partition("<dt>Command</dt><dd><code>")[2].partition("</code>")[0])


def test_each_option_is_a_documented_keyword_of_audit_with_the_same_default():
    keywords = {name: value for name, value in fp.audit.__kwdefaults__.items() if name != "checkpoint"}
    assert keywords == asdict(AuditOptions())
    assert [name for name in keywords if f"\n    {name}: " not in inspect.getdoc(fp.audit)] == []
    assert {name for options in REPEATED_RUNS for name in options} == set(keywords)


def test_a_verdict_opens_the_report_of_the_copy_that_carries_it(model):
    audit = fp.audit(model, "people", conditions=[], probes=5)
    page = audit.with_verdict(["It is worse.", "It <fails>."], is_bad=True).save("judged", faces=False).read_text()
    assert '<div class="box bad"><b>It is worse.</b><ul><li>It &lt;fails&gt;.</li>' in page.partition("<h2>")[0]
    assert "It is worse." not in audit.save("plain", faces=False).read_text()
    assert audit.with_verdict(["It is better."], is_bad=False, is_good=True).summary["recommendation"]["tone"] == "good"


def test_the_advice_to_harden_does_not_take_other_photos_for_crops_as_the_audited_ones_were(here):
    for face in fp.GeneratedFaces(identities=6, per_identity=2):
        write_image(f"crops/{face.identity}/{face.row['scene']}.png", fp.Recognizer().align(face.image))
    audit = fp.audit(fp.Recognizer(aligned=True), "crops", conditions="low_resolution/6", max_fnmr=0.5)
    commands = {line.split()[1]: line for step in audit.summary["next_steps"] for line in step["commands"]}
    assert "--aligned" in commands["audit"]
    assert "--aligned" not in commands["harden"]


def test_a_quick_audit_takes_the_mildest_and_the_harshest_level_of_each_kind_in_the_manual():
    planned = {}
    for condition in plan_conditions(None, quick=True, generated=False):
        planned.setdefault(f"{condition.kind}/{condition.region}".rstrip("/"), []).append(condition.level)
    assert planned == {
        "rectangle/eyes": [0.05, 0.15],
        "word/eyes": [0.1, 0.5],
        "patch/left_eye": [0.4, 0.2],
        "mask": [0.25, 0.8],
        "sunglasses": [0.5, 1],
        "sticker": [0.02, 0.1],
        "motion_blur": [7, 19],
        "defocus": [2, 6],
        "low_resolution": [40, 16],
        "jpeg": [20, 5],
        "noise": [10, 50],
        "underexposure": [3, 7],
        "overexposure": [1, 3],
        "misalignment": [0.04, 0.12],
    }


def test_the_suites_have_the_thesis_conditions_and_a_direct_computation_agrees(model):
    lines = [f"{p} 1 2\n{p} 1 {(p + 1) % PEOPLE} 2" for p in range(PEOPLE)]
    Path("people/pairs.txt").write_text("\n".join(lines))
    occlusion, partial = (fp.audit(model, "people", suite=suite, threshold=0.4) for suite in ("occlusion", "partial"))
    assert fp.audit(model, "people", suite="occlusion", stride=4, require=["eer<=1", "mean:accuracy>0"]).unmet == []
    assert sum(row["level"] is not None for row in occlusion.rows) == 1 + 24
    assert sum(row["level"] is not None for row in partial.rows) == 1 + 6 * 9

    def vectors(photo, degradation):
        crops = [fp.read_image(f"people/{p}/{photo}.png") for p in range(PEOPLE)]
        landmarks = model.spec.alignment.landmarks
        return model.embed_crops(
            [
                degradation(crop, landmarks, item=f"{p}/{photo}.png") if degradation else crop
                for p, crop in enumerate(crops)
            ]
        )

    def misses(first, second):
        return int(((vectors(1, first) * vectors(2, second)).sum(axis=1) < 0.4).sum())

    word = fp.Degradation("word", 0.5, "mouth")
    assert by_key(occlusion)["word", "mouth", 0.5, "", ""]["fnmr_count"] == misses(word, word)
    patches = [fp.Degradation("patch", 0.4, region) for region in ("left_eye", "nose", "mouth")]
    row = by_key(partial)["partial_holistic", "in_place", 0.4, "", ""]
    assert (row["fnmr_count"], row["fnmr_total"]) == (
        sum(misses(one, None) + misses(None, one) for one in patches),
        240,
    )
    means = [row["accuracy"] for row in partial.rows if row["level"] is None]
    assert (len(means), means[-1]) == (7, pytest.approx(np.mean(means[:-1])))
    assert "40 pairs of its list (one in 2)" in fp.audit(model, "people", suite="occlusion", stride=2).notes[0]

"""Each benchmark in its own layout, built small from LFW photos, against a direct computation."""

import json
import pickle
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import roc_curve

import faceproof as fp
from tests.support.models import features
from tests.support.photos import encoded

PEOPLE, EACH = 12, 4


@dataclass
class Faces:
    files: list
    crops: list
    landmarks: list
    of_photos: np.ndarray
    of_crops: np.ndarray


@pytest.fixture(scope="module")
def model():
    """A weak model, whose many errors tell a right computation from a wrong one."""
    return fp.Recognizer(features, spec={})


@pytest.fixture(scope="module")
def faces(data, model):
    """Photo 4p + k is the k-th of person p."""
    folders = [sorted(path.glob("*.jpg")) for path in sorted((data / "lfw").iterdir())]
    files = [file for own in [own for own in folders if len(own) >= EACH][:PEOPLE] for file in own[:EACH]]
    crops = [model.align(file) for file in files]
    landmarks = [model.detect(file)[0].landmarks for file in files]
    return Faces(files, crops, landmarks, model.embed_many(files).embeddings, model.embed_crops(crops))


def put(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(encoded(source)) if isinstance(source, np.ndarray) else shutil.copyfile(source, target)


def write(target, lines):
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_text("".join(f"{line}\n" for line in lines))


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


GENUINE = [(4 * p + a, 4 * p + a + 1) for p in range(10) for a in (0, 2)]
IMPOSTOR = [(4 * p + a, 4 * (p + 1) + a + 1) for p in range(10) for a in (0, 2)]
LISTED, SAME, FOLDS = np.array(GENUINE + IMPOSTOR), np.arange(40) < 20, np.tile(np.arange(20) // 2, 2)


def ten_fold(scores, same=SAME, folds=FOLDS):
    accuracies = []
    for fold in set(folds):
        known = np.unique(scores[folds != fold])[::-1]
        candidates = np.r_[np.inf, (known[1:] + known[:-1]) / 2, known[-1]]
        best = candidates[np.argmax([np.mean(((scores >= t) == same)[folds != fold]) for t in candidates])]
        accuracies.append(np.mean(((scores >= best) == same)[folds == fold]))
    return np.mean(accuracies)


def tar(scores, same, far):
    fpr, tpr, _ = roc_curve(same, scores, drop_intermediate=False)
    return tpr[fpr <= far].max()


def listed_scores(vectors):
    return (vectors[LISTED[:, 0]] * vectors[LISTED[:, 1]]).sum(axis=1)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "header"), [("pairs_CALFW.txt", []), ("pairs_CPLFW.txt", ["name same_person"])])
def test_calfw_and_cplfw(name, header, faces, model, tmp_path):
    for file in faces.files:
        put(file, tmp_path / "images" / file.name)
    labels = np.where(SAME, FOLDS + 1, 0)
    write(
        tmp_path / name,
        header + [f"{faces.files[at].name} {label}" for pair, label in zip(LISTED, labels, strict=True) for at in pair],
    )
    result = fp.evaluate(model, tmp_path)
    assert (result.layout, result.pairs) == ("CALFW", 40)
    assert 0.4 < result.accuracy == pytest.approx(ten_fold(listed_scores(faces.of_photos)))


@pytest.mark.slow
def test_rfw_is_one_evaluation_with_a_variant_for_each_group(faces, model, tmp_path):
    # Both groups use the same names, as some of RFW's people are in two groups. The second has other photos.
    orders = {"African": np.arange(48), "Asian": np.roll(np.arange(48), 8)}
    for group, order in orders.items():
        for at, photo in enumerate(order):
            put(faces.files[photo], tmp_path / f"test/data/{group}/m.0{at // 4}/m.0{at // 4}_{at % 4 + 1:04}.jpg")
        rows = [
            f"m.0{a // 4}\t{a % 4 + 1}\t" + ("" if same else f"m.0{b // 4}\t") + str(b % 4 + 1)
            for (a, b), same in zip(LISTED, SAME, strict=True)
        ]
        write(tmp_path / f"test/txts/{group}/{group}_pairs.txt", rows)
    scores = {group: listed_scores(faces.of_photos[order]) for group, order in orders.items()}

    result = fp.evaluate(model, tmp_path)
    assert (result.layout, result.variant, result.pairs) == ("RFW", "all groups", 80)
    together = ten_fold(np.concatenate(list(scores.values())), np.tile(SAME, 2), np.tile(FOLDS, 2))
    assert result.accuracy == pytest.approx(together)
    expected = {group: ten_fold(own) for group, own in scores.items()}
    assert {one.variant: one.accuracy for one in result.variants} == pytest.approx(expected)
    named = fp.evaluate(model, tmp_path, pairs=tmp_path / "test/txts/Asian/Asian_pairs.txt")
    assert named.eer == pytest.approx(result.variants[1].eer)


def test_cfp(faces, model, tmp_path):
    names = [
        f"Data/Images/{at // 4 + 1:03}/{('frontal', 'profile')[at % 2]}/{at % 4 // 2 + 1:02}.jpg" for at in range(48)
    ]
    for file, name in zip(faces.files, names, strict=True):
        put(file, tmp_path / name)
    for view, first in (("F", 0), ("P", 1)):
        write(
            tmp_path / f"Protocol/Pair_list_{view}.txt", [f"{n} ../{name}" for n, name in enumerate(names[first::2], 1)]
        )
    frontal = np.array([(4 * p, 4 * p + 2) for p in range(10)] + [(4 * p, 4 * p + 6) for p in range(10)])
    for variant, pairs, folds in (("FP", LISTED, FOLDS), ("FF", frontal, np.tile(range(10), 2))):
        for fold in range(10):
            for kind, own in (
                ("same", pairs[:, 0] // 4 == pairs[:, 1] // 4),
                ("diff", pairs[:, 0] // 4 != pairs[:, 1] // 4),
            ):
                rows = [f"{a // 2 + 1},{b // 2 + 1}" for a, b in pairs[own & (folds == fold)]]
                write(tmp_path / f"Protocol/Split/{variant}/{fold + 1:02}/{kind}.txt", rows)
    result = fp.evaluate(model, tmp_path)
    assert (result.variant, result.accuracy) == ("FP", pytest.approx(ten_fold(listed_scores(faces.of_photos))))
    scores = (faces.of_photos[frontal[:, 0]] * faces.of_photos[frontal[:, 1]]).sum(axis=1)
    assert result.variants[0].accuracy == pytest.approx(ten_fold(scores, np.arange(20) < 10, np.tile(range(10), 2)))


@pytest.mark.slow
@pytest.mark.parametrize(("version", "arrays"), [(2, False), (2, True), (4, False), (5, True)])
def test_insightface_packs(version, arrays, faces, model, tmp_path):
    order = np.argsort(FOLDS, kind="stable")
    images, flags = [encoded(faces.crops[at]) for at in LISTED[order].ravel()], list(SAME[order])
    if arrays:
        images, flags = [np.frombuffer(image, np.uint8)[:, None].copy() for image in images], np.array(flags)
    (tmp_path / "agedb_30.bin").write_bytes(pickle.dumps((images, flags), version))
    result = fp.evaluate(model, tmp_path / "agedb_30.bin")
    assert result.accuracy == pytest.approx(ten_fold(listed_scores(faces.of_crops)))
    assert len(result.list_sha256) == 64

    batch = (np.array(faces.crops).transpose(0, 3, 1, 2) - 127.5) / 127.5
    distances, grid = 2 - 2 * listed_scores(unit(features(batch) + features(batch[..., ::-1]))), np.arange(0, 4, 0.01)
    right = (distances < grid[:, None]) == SAME
    expected = np.mean(
        [right[right[:, fold != FOLDS].sum(axis=1).argmax(), fold == FOLDS].mean() for fold in range(10)]
    )
    assert fp.evaluate(model, tmp_path / "agedb_30.bin", protocol="insightface").accuracy == pytest.approx(expected)


def test_ytf(faces, model, tmp_path):
    videos = [f"P{at // 2}/{at % 2}" for at in range(24)]
    for at, file in enumerate(faces.files):
        put(file, tmp_path / "frame_images_DB" / videos[at // 2] / f"{at % 2}.{at}.jpg")
    pairs = np.array([pair for p in range(10) for pair in ((2 * p, 2 * p + 1), (2 * p, 2 * p + 3))])
    rows = [f"{n // 2 + 1}, {n % 2 + 1}, {videos[a]}, {videos[b]}, {1 - n % 2}" for n, (a, b) in enumerate(pairs)]
    write(tmp_path / "splits.txt", ["split number, pair number in split, first name, second name, is same:", *rows])
    vectors = unit(faces.of_photos.reshape(24, 2, -1).mean(axis=1))
    scores = (vectors[pairs[:, 0]] * vectors[pairs[:, 1]]).sum(axis=1)
    result = fp.evaluate(model, tmp_path)
    assert result.accuracy == pytest.approx(ten_fold(scores, np.arange(20) % 2 == 0, np.arange(20) // 2))
    assert result.list_file.endswith("splits.txt")


@pytest.mark.parametrize(("name", "galleries"), [("ijbb", ("S1", "S2")), ("ijbc", ("G1", "G2"))])
def test_ijb(name, galleries, faces, model, tmp_path):
    # Each person has a template of one still, and one of a still and two frames of a video.
    template, media, quality = (
        100 + np.arange(48) // 4 * 2 + (np.arange(48) % 4 > 0),
        np.arange(48) - (np.arange(48) % 4 == 3),
        np.linspace(0.5, 1, 48),
    )
    for at, file in enumerate(faces.files):
        put(file, tmp_path / f"loose_crop/{at}.jpg")
    meta = tmp_path / "meta"
    write(meta / f"{name}_face_tid_mid.txt", [f"{at}.jpg {template[at]} {media[at]}" for at in range(48)])
    write(
        meta / f"{name}_name_5pts_score.txt",
        [f"{at}.jpg {' '.join(map(str, faces.landmarks[at].ravel()))} {quality[at]}" for at in range(48)],
    )
    write(
        meta / f"{name}_template_pair_label.txt",
        [f"{100 + 2 * a} {101 + 2 * b} {int(a == b)}" for a in range(12) for b in range(12)],
    )
    for gallery, people in zip(galleries, (range(6), range(6, 12)), strict=True):
        write(
            meta / f"{name}_1N_gallery_{gallery}.csv",
            ["TEMPLATE_ID,SUBJECT_ID,FILENAME", *(f"{100 + 2 * p},{p},x" for p in people)],
        )
    write(
        meta / f"{name}_1N_probe_mixed.csv",
        ["TEMPLATE_ID,SUBJECT_ID,FILENAME", *(f"{101 + 2 * p},{p},x" for p in [*range(12)] * 3)],
    )

    asked = fp.evaluate(fp.Recognizer(features, spec={}, pool="hierarchical"), tmp_path)
    assert asked.eer == pytest.approx(fp.evaluate(model, tmp_path).variants[0].eer)

    def check(result, vectors, weights):
        own = vectors.reshape(12, 4, -1)
        scores = unit(np.tensordot(weights, own[:, 1:], (0, 1))) @ unit(own[:, 0]).T
        assert result.tar_at_far["0.1"] == pytest.approx(tar(scores.ravel(), np.eye(12).ravel(), 0.1))
        assert result.tar_at_far["0.01"] is None
        assert np.isin(np.round(scores.diagonal(), 3), np.round(result.curve.thresholds.astype(float), 3)).mean() > 0.9
        hits = [scores[part, part].argmax(axis=1) == range(6) for part in (slice(6), slice(6, 12))]
        assert result.rank["1"] == pytest.approx(np.mean(hits))

    result = fp.evaluate(model, tmp_path)
    check(result, faces.of_crops, [1, 1, 1])
    check(result.variants[0], faces.of_crops, [1, 0.5, 0.5])
    batch = (np.array(faces.crops).transpose(0, 3, 1, 2) - 127.5) / 127.5
    weighted = (features(batch) + features(batch[..., ::-1])) * quality[:, None]
    check(fp.evaluate(model, tmp_path, protocol="insightface"), weighted, [1, 0.5, 0.5])


def build_megaface(folder, faces, kit):
    names = [f"P{at // 4}/P{at // 4}_{at}.png" if at < 16 else f"1/2/{at}.png" for at in range(48)]
    for at, name in enumerate(names):
        put(faces.crops[at], folder / ("facescrub_images" if at < 16 else "megaface_images") / name)
    if kit:
        write(
            folder / "templatelists/facescrub_features_list.json",
            [json.dumps({"path": names[:16], "id": [n[:2] for n in names[:16]]})],
        )
        for size in (10, 32):
            write(
                folder / f"templatelists/megaface_features_list.json_{size}_1",
                [json.dumps({"path": names[16:][:size]})],
            )
    else:
        for file, lines in {
            "facescrub_lst": names[:16],
            "facescrub_lst_all": names[:16] + [f"Other/Other_{at}.png" for at in range(9)],
            "megaface_lst": names[16:],
            "facescrub_noises.txt": ["# note", "P0_1.jpg"],
            "megaface_noises.txt": [f"0.71\t{names[20]}"],
        }.items():
            write(folder / file, lines)


@pytest.mark.parametrize("kit", [True, False])
def test_megaface(kit, faces, model, tmp_path):
    def direct(probes, others, vectors=faces.of_crops):
        scores = vectors @ vectors.T
        return np.mean(
            [scores[a, b] > scores[a, others].max() for a in probes for b in probes if a != b and a // 4 == b // 4]
        )

    build_megaface(tmp_path, faces, kit)
    result = fp.evaluate(model, tmp_path)
    original = result if kit else result.variants[0]
    assert original.rank1_by_distractors == pytest.approx(
        {"10": direct(range(16), slice(16, 26)), "32": direct(range(16), slice(16, 48))}
    )
    scores = faces.of_crops[:16] @ faces.of_crops.T
    genuine = [scores[a, b] for a in range(16) for b in range(a) if a // 4 == b // 4]
    assert original.tar_at_far["0.01"] == pytest.approx(
        tar(np.r_[genuine, scores[:, 16:].ravel()], np.arange(24 + 512) < 24, 0.01)
    )
    if not kit:
        replaced = faces.of_crops.copy()
        replaced[1] = unit(replaced[[0, 2, 3]].sum(axis=0))
        assert result.accuracy == pytest.approx(direct(range(16), [*range(16, 20), *range(21, 48)], replaced))
        assert (result.searches, Path(result.list_file).name) == (48, "facescrub_lst")


def test_the_occlusion_suite_searches_among_megafaces_clean_distractors(faces, model, tmp_path):
    build_megaface(tmp_path, faces, kit=True)
    rows = {
        (row["condition"], row["region"], row["level"]): row
        for row in fp.audit(model, tmp_path, suite="occlusion").rows
    }
    occlude, landmarks = fp.Degradation("rectangle", 0.15, "nose"), model.spec.alignment.landmarks
    keys = [f"facescrub_images/P{at // 4}/P{at // 4}_{at}.png" for at in range(16)]
    probes = model.embed_crops(
        [occlude(crop, landmarks, item=key) for crop, key in zip(faces.crops, keys, strict=False)]
    )
    rivals = (probes @ faces.of_crops[16:].T).max(axis=1)
    hits = [probes[a] @ probes[b] > rivals[a] for a in range(16) for b in range(16) if a != b and a // 4 == b // 4]
    assert (rows["rectangle", "nose", 0.15]["rank1_count"], rows["rectangle", "nose", 0.15]["rank1_total"]) == (
        sum(hits),
        48,
    )
    assert rows["clean", "", 0]["rank1"] == fp.evaluate(model, tmp_path).accuracy


@pytest.mark.slow
def test_a_folder_a_csv_embeddings_and_scores_give_one_table_of_the_same_figures(faces, model, tmp_path, cli):
    names = [f"people/P{at // 4:02}/{at % 4}.jpg" for at in range(48)]
    for file, name in zip(faces.files, names, strict=True):
        put(file, tmp_path / name)
    write(tmp_path / "list.csv", ["Path;Identity", *(f"{name.replace('/', chr(92))};{name[7:10]}" for name in names)])
    np.savez(tmp_path / "other.npz", paths=names, embeddings=faces.of_photos * 7)
    first, second = np.triu_indices(48, 1)
    scores, same = (faces.of_photos @ faces.of_photos.T)[first, second], first // 4 == second // 4
    rows = list(zip(first // 4, second // 4, scores, strict=True))
    write(tmp_path / "scores-dev", [f"{a} {b} probe {score}" for a, b, score in rows])
    write(tmp_path / "scores-5col", [f"{a} model {b} probe {score}" for a, b, score in rows])
    write(
        tmp_path / "scores.csv",
        ["score,probe_subject_id,sex,bio_ref_subject_id", *(f"{s},{b},f,{a}" for a, b, s in rows)],
    )

    sets = [tmp_path / name for name in ("people", "list.csv", "other.npz", "scores-dev", "scores-5col", "scores.csv")]
    results = fp.evaluate_many(model, sets)
    for result in results:
        assert (result.pairs, result.genuine_pairs) == (1128, 72)
        assert result.eer == pytest.approx(results[0].eer)
        assert [result.tar_at_far[far] for far in ("0.1", "0.01")] == pytest.approx(
            [tar(scores, same, far) for far in (0.1, 0.01)]
        )
    nearest = (np.delete(faces.of_photos, np.s_[::4], axis=0) @ faces.of_photos[::4].T).argmax(axis=1)
    assert [result.rank["1"] for result in results[:3]] == pytest.approx([np.mean(nearest == np.arange(36) // 3)] * 3)

    table = cli("evaluate", *sets[2:], "--out", tmp_path / "out").out.splitlines()
    assert [line.split()[0] for line in table[:5]] == ["Data", "other", "scores-dev", "scores-5col", "scores"]
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"report.html", "results.csv", "roc.csv", "cmc.csv"}


def test_embeddings_take_a_pair_list_and_their_failures_count(faces, model, tmp_path):
    for at, file in enumerate(faces.files):
        put(file, tmp_path / f"P{at // 4}/P{at // 4}_{at % 4 + 1:04}.jpg")
    Image.new("RGB", (99, 99)).save(tmp_path / "P0/P0_0001.jpg")
    write(tmp_path / "pairs.txt", [f"P{a // 4} {a % 4 + 1} P{b // 4} {b % 4 + 1}" for a, b in LISTED])
    model.embed_many(tmp_path).save(tmp_path / "e.npz")
    direct, stored = (
        fp.evaluate(model, tmp_path),
        fp.evaluate(model, tmp_path / "e.npz", pairs=Path(tmp_path, "pairs.txt")),
    )
    assert (stored.accuracy, stored.failed_images, stored.failed_pairs) == (direct.accuracy, 1, 2)

from pathlib import Path

import numpy as np
import pytest

import faceproof as fp
from faceproof.auditing import video_suite as video
from faceproof.evaluation.clips import PLAIN_MEAN
from faceproof.media.images import write_image
from faceproof.recognition.pooling.methods import POOLS
from tests.support.photos import write_clip

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def crops(recognizer):
    """Six generated people, twice each."""
    still = {"pose": {"yaw": {"uniform": (-8, 8)}, "pitch": 0}, "expression": {"names": ["neutral"]}}
    faces = fp.GeneratedFaces(identities=6, per_identity=2, seed=3, **still)
    return [recognizer.align(face.image) for face in faces]


@pytest.fixture
def ytf(crops, here):
    """Each video has one sharp frame and four that are far too blurred."""
    blur, points = fp.Degradation("defocus", 12), fp.Recognizer().spec.alignment.landmarks
    for at, crop in enumerate(crops):
        for frame in range(5):
            write_image(f"ytf/P{at // 2}/{at % 2}/{frame}.png", blur(crop, points) if frame else crop)
    rows = [f"{p + 1}, 1, P{p}/0, P{(p + other) % 6}/1, {1 - other}" for p in range(6) for other in (0, 1)]
    Path("ytf/splits.txt").write_text("\n".join(rows))
    return "ytf"


def test_the_suite_gives_table_6_3_for_every_method_and_says_what_is_simulated(crops, here, cli):
    for at, crop in enumerate(crops[:6]):
        write_image(f"stills/{at // 2}/{at}.png", crop)
    cli("audit", "stills", "--suite", "video", "--aligned", "--out", "report", "--require", "sharp/pifan:accuracy>0.5")
    page, table = (Path("report", name).read_text() for name in ("report.html", "results.csv"))
    assert "These clips are simulated" in page
    assert "9 of 10 blurred: accuracy" in page
    for pool in (PLAIN_MEAN, *POOLS):
        assert all(f"{count}_of_10_blurred,{pool},{size}," in table for count in (9, 10) for size in range(3, 20, 2))


def test_the_suite_takes_real_frames_and_video_files_as_they_are(crops, ytf, monkeypatch):
    monkeypatch.setattr(video, "SIZES", [19])
    for at, crop in enumerate(crops[:6]):
        Path(f"files/{at // 2}").mkdir(parents=True, exist_ok=True)
        write_clip(f"files/{at // 2}/{at}.mp4", [crop] * 10)
    frames, files = (
        fp.audit(fp.Recognizer(aligned=True), one, suite="video", threshold=0.95) for one in (ytf, "files")
    )
    assert "12 pairs of its list, over 12 clips" in frames.notes[0]
    assert not any("simulated" in note for note in frames.notes + files.notes)
    missed = {(row["condition"], row["region"]): row["fnmr"] for row in files.rows}
    assert missed["strangers", "mean"] == missed["sharp", "mean"]
    assert missed["9_of_10_blurred", "pifan"] < missed["9_of_10_blurred", PLAIN_MEAN]


def test_evaluate_pools_as_asked_and_otherwise_as_the_benchmark_does(crops, ytf, cli):
    model = {"aligned": True, "spec": {"calibration": None}}  # so that no frame is dropped
    own, mean, quality = (fp.evaluate(fp.Recognizer(pool=pool, **model), ytf) for pool in (None, "mean", "quality"))
    assert (mean.threshold, mean.variant, own.variant) == (pytest.approx(own.threshold, abs=1e-5), "mean", "")
    sharp = fp.Recognizer().embed_crops(crops)
    scores = sharp[::2] @ sharp[1::2].T
    between = (scores.diagonal().min() + np.roll(scores, -1, axis=1).diagonal().max()) / 2
    assert abs(quality.threshold - between) < abs(mean.threshold - between) / 3
    assert cli("evaluate", ytf, "--aligned", "--pool", "pifan", "--json").json["variant"] == "pifan"

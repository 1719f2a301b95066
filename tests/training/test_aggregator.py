from pathlib import Path

import numpy as np
import pytest

import faceproof as fp
from faceproof.datasets.training_videos import Clips, read_videos
from faceproof.media.images import write_image
from faceproof.recognition.options import DetectionOptions
from faceproof.recognition.recognizer import backend_of
from faceproof.runtime.spec import ModelSpec
from faceproof.training.aggregation.task import AggregationTask
from faceproof.training.recipe_files import load_recipe
from faceproof.training.sources import Sources
from tests.support.photos import grace, write_clip
from tests.support.training import tensors
from tests.test_stored_formats import STORED

pytestmark = pytest.mark.slow

SMALL = {
    "aligned": "arcface",
    "size": 32,
    "model": str(STORED / "trained-1.onnx"),
    "batch": 4,
    "discriminator_width": 4,
    "validation": {"people": 8, "times": 1},
}
NARROW = {"widths": [8, 8], "head_width": 8, "fold": 1}


@pytest.fixture
def videos(lab):
    """As VoxCeleb2: each of 14 people has two videos of two utterances, and one of frames."""
    for person in range(14):
        look = fp.read_image(f"people/{person}/0.png")
        for video, utterance in np.ndindex(2, 2):
            Path(f"vox/id{person}/v{video}").mkdir(parents=True, exist_ok=True)
            write_clip(f"vox/id{person}/v{video}/{utterance}.mp4", [look // (1 + utterance)] * 10)
        for frame in range(3):
            write_image(f"vox/id{person}/stills/{frame}.png", look + frame)
    return "vox"


def test_voxceleb_gives_five_frames_an_utterance_and_clips_of_different_utterances(videos):
    samples, detection = read_videos(videos), DetectionOptions(aligned="arcface")
    frames = Sources(load_recipe("pifan", {}), detection, 1).aligned("vox", samples, ModelSpec())
    clips = Clips(frames, samples.identities)
    assert (len(frames), np.bincount(clips.people).tolist()) == (14 * (4 * 5 + 3), [3] * 14)
    for seed in range(5):
        dim, bright = sorted(crop.pixels.mean() for crop in clips.draw(1, 2, np.random.default_rng(seed)))
        assert bright / dim == pytest.approx(2, abs=0.1)
    with pytest.raises(fp.DatasetError, match="holds no videos"):
        read_videos("people")
    write_image("vox/cover.png", grace())
    with pytest.warns(fp.FaceproofWarning, match="cover"):
        assert len(read_videos(videos)) == len(samples)


@pytest.mark.parametrize(
    ("recipe", "loss", "logged"),
    [
        ("pifan", {}, {"aggregator/centre", "aggregator/discriminative", "discriminator/loss"}),
        ("pifan", {"adversarial": 0, "centre": 0, "average": 0.5, "total_variation": 0}, {"average"}),
        ("dan", {}, {"aggregator/average", "aggregator/adversarial"}),
    ],
)
def test_the_published_recipes_train_on_videos(recipe, loss, logged, videos, train, monkeypatch):
    monkeypatch.setattr(AggregationTask, "export", lambda task, path: None)
    made = train(recipe, **SMALL, data=videos, steps=4, network=NARROW, loss=loss, clips={"frames": [3]})
    assert logged <= set(made.log.read_text().splitlines()[0].split(","))
    centres = next(value for name, value in tensors("run").items() if name.endswith("centres.centres"))
    assert centres.any() == ("aggregator/centre" in logged)
    assert made.figures != made.figures_before


def test_a_small_network_learns_to_ignore_occlusions_and_its_export_does_so(train):
    blocks = {"degradations": [{"kind": "rectangle", "region": "anywhere", "level": 0.2}], "afterwards": []}
    settings = {"network": NARROW, "augment": blocks, "clips": {"frames": [5], "generated": 0.01}, "stages": []}
    made = train("pifan-cpu", **SMALL, **settings, steps=120, optimiser={"rate": 0.02})
    assert made.figures["pixel_error"] < 0.8 * made.figures_before["pixel_error"]
    assert_ignores_an_occlusion(made.model)


def assert_ignores_an_occlusion(file):
    clean = fp.Recognizer().align(grace(), size=32)
    frames = np.array([clean] * 4)
    frames[0, 10:20, 10:20] = 0, 255, 0
    fused = backend_of(fp.Recognizer(pool=file)).pooling.aggregator(frames)
    assert np.abs(fused[12:18, 12:18, 1] - clean[12:18, 12:18, 1].astype(int)).mean() < 0.7 * np.mean(
        frames.mean(axis=0)[12:18, 12:18, 1] - clean[12:18, 12:18, 1]
    )


def test_an_aggregator_of_version_1_still_works():
    assert_ignores_an_occlusion(STORED / "aggregator-1.onnx")


def test_what_aggregation_cannot_train_on_is_named(train):
    with pytest.raises(fp.UsageError, match="no multiple of"):
        train("pifan-cpu", size=64)
    with pytest.raises(fp.UsageError, match="Leave out --validate"):
        train("pifan-cpu", validate="people")

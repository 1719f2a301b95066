"""Which faces the batches of hardening show, and their pairs of patches."""

import csv
from pathlib import Path

import numpy as np
import pytest

import faceproof as fp
from faceproof.datasets.crops import Crop
from faceproof.hardening.batches import DistillationJob
from faceproof.hardening.good_faces import GoodFaces
from faceproof.training.recipe import Augment

LEVELS = [12, 25, 50, 90, 200, 1, 2, 3, 4, 5]


class FlatCrops:
    """Each crop has one grey level, which tells its row."""

    landmarks = fp.model_spec("mobileface").alignment.landmarks

    def read(self, row):
        return Crop(np.full((112, 112, 3), LEVELS[row], np.uint8), self.landmarks)


def drawn(kind, bias, degraded=1):
    """Return a batch of 1,000 faces, of which each row was asked for equally often. Row 0 has the longest target."""
    targets = np.diag(np.arange(10, 0, -1, dtype=np.float32))
    settings = Augment(colour=0, flip=0, degraded=degraded, degradations=[kind])
    job = DistillationJob(FlatCrops(), np.arange(10), settings, 0, None, targets, 0, 0, GoodFaces(targets, bias))
    batch = job.batch(0, [(position, position % 10) for position in range(1000)])
    assert np.array_equal(batch.targets, targets[batch.samples])
    return batch


def test_camera_faults_go_to_the_faces_with_long_features():
    batch = drawn("defocus", bias=3)
    # The ranks have the density 4q³, so the share q⁴ of the draws lies below the rank q.
    assert np.mean(batch.samples >= 5) == pytest.approx(0.5**4, abs=0.025)
    assert np.mean(batch.samples == 0) == pytest.approx(1 - 0.9**4, abs=0.045)
    assert batch.pixels[:, 56, 56, 0].tolist() == [LEVELS[sample] for sample in batch.samples]


@pytest.mark.parametrize(("kind", "bias", "degraded"), [("rectangle", 3, 1), ("defocus", 0, 1), ("defocus", 3, 0)])
def test_other_faces_are_those_that_were_asked_for(kind, bias, degraded):
    assert drawn(kind, bias, degraded).samples.tolist() == list(range(10)) * 100


def test_the_share_of_degraded_faces_does_not_depend_on_the_bias():
    pixels = drawn("rectangle", bias=3, degraded=0.6).pixels.reshape(1000, -1)
    assert np.mean(np.ptp(pixels, axis=1) > 0) == pytest.approx(0.6, abs=0.05)


def test_a_batch_keeps_its_size_and_begins_with_patches_of_one_face_and_its_target():
    targets, plain = np.eye(10, dtype=np.float32), Augment(colour=0, flip=0)
    settings = {"invented": 0, "patch_pairs": 0.65, "good_faces": GoodFaces(targets, bias=0)}
    job = DistillationJob(FlatCrops(), np.arange(10), plain, 0, None, targets, **settings)
    batch = job.batch_of(range(10))
    assert (batch.pairs, batch.samples.tolist()) == (3, [0, 0, 1, 1, 2, 2, 3, 4, 5, 6])
    assert np.array_equal(batch.targets, targets[batch.samples])
    visible = (batch.pixels != 128).any(axis=-1)
    assert all(0.05 < mask.mean() < 0.4 for mask in visible[:6])
    assert visible[6:].all()
    for pixels, mask, sample in zip(batch.pixels, visible, batch.samples, strict=True):
        assert np.median(pixels[mask]) == pytest.approx(LEVELS[sample], rel=0.15)
    assert not any(np.array_equal(visible[index], visible[index + 1]) for index in (0, 2, 4))


@pytest.mark.slow
def test_the_loss_makes_the_patches_of_a_face_agree(mine):
    def last_consistency(weight):
        settings = {"patch_pairs": 1, "loss": {"consistency": weight}, "optimiser": {"rate": 0.05}, "keep_best": False}
        common = {"data": "faces", "aligned": True, "precision": "float32", "steps": 50}
        fp.train("harden", model="mine.onnx", out=f"run-{weight}", **common, **settings)
        rows = csv.DictReader(Path(f"run-{weight}/log.csv").read_text(encoding="utf-8-sig").splitlines())
        return np.mean([float(row["consistency"]) for row in rows if row["consistency"]][-3:])

    # Both runs see the same batches, so they differ by this loss alone.
    assert last_consistency(2) < last_consistency(0)


def test_too_few_pairs_to_tell_apart_are_refused(mine):
    with pytest.raises(fp.FaceproofError, match="fewer than two pairs"):
        fp.train("harden", model="mine.onnx", data="faces", out="never", patch_pairs=0.1)

"""Everything that was first built for dlib and MTCNN, run with the MobileFaceNets and their detector."""

import html
import re
import shlex
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import faceproof as fp
from faceproof.datasets.validation_split import validation_files
from faceproof.errors import FaceproofWarning
from faceproof.media.images import write_image
from faceproof.recognition.backend import command_line_flags
from faceproof.recognition.pooling.methods import POOLS
from faceproof.recognition.recognizer import backend_of
from tests.support.cluster import dask_cluster
from tests.support.photos import eileen, grace, scene, variant, write_clip

pytestmark = [pytest.mark.usefixtures("model_files", "here"), pytest.mark.xdist_group("modern")]


@pytest.fixture(scope="module")
def london(data, tmp_path_factory):
    """A folder for each of six people, with ten photos from the front to both profiles."""
    folder = tmp_path_factory.mktemp("london")
    for path in sorted(validation_files(data, "london"), key=lambda path: path.name)[:60]:
        write_image(folder / path.name[:3] / f"{path.parent.name}.jpg", fp.read_image(path))
    return folder


@pytest.mark.slow
@pytest.mark.parametrize(("model", "least"), [("mobileface", 57), ("mobileface-small", 48)])
def test_profiles_are_grouped_with_their_fronts(model, least, london):
    groups = fp.group(fp.Recognizer(model), london, "sorted")
    sizes = Counter((face.group, Path(face.path).parent.name) for face in groups.faces)
    assert len(sizes) == len(groups.sizes)  # No group holds two people.
    assert sum(size for _, size in sizes.most_common(6)) >= least  # Without the profiles, it would be 36.


@pytest.mark.slow
@pytest.mark.parametrize("pool", POOLS)
def test_a_clip_and_a_set_are_pooled_without_their_stranger(pool):
    recognizer, frames = fp.Recognizer("mobileface", pool=pool), [variant(grace(), number) for number in range(4)]
    write_clip("clip.mp4", [scene((photo, 100, 20)) for photo in (*frames, eileen())])
    for side in ("clip.mp4", [*frames, "eileen.png"]):
        verdict = recognizer.verify("grace.png", side)
        assert (verdict.match, verdict.b.faces_pooled) == (True, 4)
    assert not recognizer.verify("eileen.png", "clip.mp4")


@pytest.mark.slow
@pytest.mark.parametrize("option", [{"spotter": "spotter"}, {"complete": True}], ids=["spotter", "complete"])
def test_inpainting_leaves_a_clean_face_as_it_is(option, london):
    photos = sorted(london.glob("*/neutral_front.jpg"))
    plain, inpainted = (fp.Recognizer("mobileface", **options).embed_many(photos) for options in ({}, option))
    assert np.sum(plain.embeddings * inpainted.embeddings, axis=1).min() > 0.99


def test_a_whole_photo_is_not_taken_for_a_crop_in_silence():
    with pytest.warns(FaceproofWarning, match="look like whole photos"):
        fp.Recognizer("mobileface", aligned=True).embed(scene((grace(), 60, 60), size=(400, 400)))


@pytest.mark.slow
def test_an_audit_of_two_stacks_is_repeated_by_the_command_in_its_report(london, cli):
    for person in sorted(london.iterdir())[:2]:
        shutil.copytree(person, Path("people", person.name), ignore=shutil.ignore_patterns("*left*", "*right*"))
    models = ["--model", "dlib", "--model", "mobileface"]
    cli("audit", "people", "--out", "first", *models, "--condition", "jpeg/10", "--quick", "--workers", 1)
    page = html.unescape(Path("first/report.html").read_text("utf-8"))
    assert re.findall(r"; detector ([\w-]+);", page) == ["mtcnn", "yunet-large"]
    cli(*shlex.split(re.search(r"faceproof (audit [^<]*)", page)[1]), "--workers", 1)
    assert Path("DIR/results.csv").read_text() == Path("first/results.csv").read_text()


def test_the_flags_of_two_robust_stacks_leave_each_its_detector():
    backends = [backend_of(fp.Recognizer(model, robust=True)) for model in ("dlib", "mobileface")]
    assert " ".join(command_line_flags(backends)) == (
        "--model dlib-robust --model mobileface-robust --spotter spotter --min-face 32 --robust"
    )


@pytest.mark.slow
def test_workers_of_a_cluster_need_no_weights_of_their_own(tmp_path_factory, monkeypatch):
    photos, folder = ["grace.png", "eileen.png"], tmp_path_factory.mktemp("dask")
    with monkeypatch.context() as bare:
        bare.delenv("FACEPROOF_MODELS")
        bare.setenv("FACEPROOF_CACHE", str(folder / "cache"))
        with dask_cluster(folder, 1) as dask:
            bare.undo()
            there = fp.Recognizer("mobileface", cluster=dask.address).embed_many(photos)
    np.testing.assert_allclose(there.embeddings, fp.Recognizer("mobileface").embed_many(photos).embeddings, atol=1e-5)

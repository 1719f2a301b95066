"""Files that version 1 of each format wrote, from Matplotlib's sample portrait. They must open in every release."""

import shutil
from pathlib import Path

import faceproof as fp
from tests.support.photos import eileen, grace

STORED = Path(__file__).with_name("stored")


def test_a_gallery_of_version_1_opens_and_still_knows_its_person(recognizer, tmp_path):
    with fp.Gallery(shutil.copy(STORED / "gallery-1.db", tmp_path), recognizer) as gallery:
        assert [(person.name, person.faces) for person in gallery.people()] == [("Grace Hopper", 1)]
        assert [gallery.identify(photo)[0].name for photo in (grace(), eileen())] == ["Grace Hopper", None]
        assert gallery.identify(grace())[0].candidates[0].similarity > 0.995


def test_embeddings_of_version_1_open_and_lie_in_todays_space(recognizer):
    table = fp.Embeddings.load(STORED / "embeddings-1.npz")
    assert (table.paths, [failure.path for failure in table.failed]) == (["grace.png"], ["blank.png"])
    assert table.fingerprint == recognizer.spec.fingerprint
    assert table.embeddings[0] @ recognizer.embed(grace()) > 0.995


def test_a_spec_of_version_1_keeps_its_calibration():
    assert round(fp.Recognizer(STORED / "spec-1.toml").threshold(1e-3), 4) == 0.9261

import csv
import os
from pathlib import Path

import pytest

from faceproof import OutputError
from faceproof.media.discovery import find_media, labelled_media
from faceproof.storage.files import atomic_path, write_csv
from tests.support.photos import blank, encoded


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path):
    def write_half():
        with atomic_path(tmp_path / "kept") as temporary:
            temporary.write_text("half")
            raise KeyboardInterrupt

    (tmp_path / "kept").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_half()
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"kept": "old"}


def test_a_place_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OutputError, match=r"out\.csv cannot be written"):
        write_csv(tmp_path / "file" / "out.csv", [], [])


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    write_csv(tmp_path / "t.csv", ["name"], [["=cmd()", "+1", "@a", " -x", 'a,"b"', "<script>", -0.5]])
    with (tmp_path / "t.csv").open(newline="") as file:
        assert list(csv.reader(file))[1] == ["'=cmd()", "'+1", "'@a", "' -x", 'a,"b"', "<script>", "-0.5"]


def test_clutter_is_passed_over_and_loops_end(tmp_path):
    root = tmp_path / "people"
    wanted = ["Zoë 李/B.JPG", "Zoë 李/a clip.MOV", "Zoë 李/no_extension", "Zoë 李/sub/c.heic"]
    clutter = ["Zoë 李/.DS_Store", "Zoë 李/._B.JPG", "Zoë 李/Thumbs.db", "notes.txt", "__MACOSX/d.jpg", ".git/e.png"]
    for name in [*wanted, *clutter, "../outside.jpg"]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(encoded(blank()) if name.endswith("extension") else b"BMW is a car")
    (root / "Zoë 李/sub/up").symlink_to(root)
    (root / "above").symlink_to(tmp_path)
    (root / "itself").symlink_to(root / "itself")
    os.mkfifo(root / "pipe")
    assert [Path(path).relative_to(root).as_posix() for path in find_media(root)] == wanted
    assert labelled_media(root) == ([("Zoë 李", str(root / name)) for name in wanted], [])

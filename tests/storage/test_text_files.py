"""Text and settings files as Notepad and Excel save them."""

import pytest

import faceproof as fp
from faceproof.storage.settings import parse_assignments, parse_text, read_settings
from faceproof.storage.text import read_text

WESTERN = ["Zoë", "É", "ÄÖÜ", "O\u2019Neil", "5€", "# coding: utf-8 é"]
OTHERS = ["李明", "Łukasz", "😀", "a\u200bb", "Ã©", "# coding: cp1252 é", ""]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("template", ["{}", "path,identity\na.jpg,{}\n", "a.jpg,Bob\n" * 999 + "{}\n"], ids=range(3))
def test_one_name_comes_back_unchanged(encoding, template, tmp_path):
    for name in WESTERN if encoding == "cp1252" else WESTERN + OTHERS:
        (tmp_path / "f").write_text(template.format(name), encoding=encoding, newline="\r\n")
        assert read_text(tmp_path / "f", limit=2**20, error=fp.DatasetError) == template.format(name)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_settings_are_read_in_notepads_encodings(encoding, tmp_path):
    (tmp_path / "s.toml").write_text('name = "Zoë"\n', encoding=encoding)
    assert read_settings(tmp_path / "s.toml") == {"name": "Zoë"}


@pytest.mark.parametrize("path", [r"C:\Users", r"D:\data", r"C:\new\table", r"C:\new folder", r"models\best.onnx"])
@pytest.mark.parametrize(("language", "text"), [("TOML", 'a.folder = "%s"'), ("JSON", '{"a": [{"folder": "%s"}]}')])
def test_a_backslash_in_double_quotes_is_named_as_the_cause(path, language, text):
    with pytest.raises(fp.ConfigError, match="a backslash starts an escape"):
        parse_text(text % path, "file", language, fp.ConfigError)


def test_well_written_backslashes_are_kept():
    text = "a = 'C:\\new'\n" + r'b = "C:\\new"' + "\n" + r'note = "Two lines\nof prose"'
    settings = {"a": r"C:\new", "b": r"C:\new", "note": "Two lines\nof prose"}
    assert parse_text(text, "file", "TOML", fp.ConfigError) == settings
    assert parse_assignments([r'a="C:\new"', r"b=C:\Users"]) == {"a": r"C:\new", "b": r"C:\Users"}


def test_an_invisible_character_is_shown():
    with pytest.raises(fp.ConfigError, match=r"The line is 'b =\\xa02'"):
        parse_text("a = 1\nb =\xa02\n", "file", "TOML", fp.ConfigError)

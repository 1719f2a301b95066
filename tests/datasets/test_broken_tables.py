"""A table that breaks half-way is an error that names the line; an unusual but whole one is read."""

import csv

import pytest

import faceproof as fp
from faceproof.storage.header_tables import read_table

HEADERS = {"photos": "path,identity,note", "people": "age,identity,note"}


def table(kind, notes, count=120):
    """`notes` holds the last cell by the number of its line."""
    first = "p{}.jpg" if kind == "photos" else "{}"
    rows = [f"{first.format(line)},Ann,{notes.get(line, 'fine')}" for line in range(2, count + 2)]
    return "\n".join([HEADERS[kind], *rows]) + "\n"


@pytest.fixture
def read(tmp_path):
    def rows_of(text):
        (tmp_path / "t.csv").write_text(text)
        return [cells for _, cells in read_table(tmp_path / "t.csv", lambda names: "identity" in names, "a header")[1]]

    return rows_of


@pytest.mark.parametrize("kind", HEADERS)
@pytest.mark.parametrize("delimiter", [",", ";", "\t", ", "])
@pytest.mark.parametrize(
    "notes",
    [
        {25: '"blurry'},
        {121: '"blurry'},
        {25: '"blurry', 60: '"dark"'},
        {25: '"blurry', 60: '"dark'},
        {25: '"blurry', 60: '5"'},
        {25: '"blurry', 26: 'dark"'},
    ],
)
def test_an_open_quote_is_named_by_its_line(kind, delimiter, notes, read):
    with pytest.raises(fp.DatasetError, match=f"line {min(notes)}, opens a quote"):
        read(table(kind, notes).replace(",", delimiter))


def test_an_open_quote_in_a_long_table_or_at_its_very_end_is_named(read):
    for text in (table("photos", {25: '"blurry'}, 20_000), table("photos", {25: '"blurry'}, 24).rstrip()):
        with pytest.raises(fp.DatasetError, match="line 25, opens a quote"):
            read(text)


@pytest.mark.parametrize("kind", HEADERS)
@pytest.mark.parametrize("column", range(3))
@pytest.mark.parametrize("note", ["one\ntwo", "1 Main St,\nSalem, OR, USA", 'a 5" print,\n\n"retake"'])
def test_a_cell_with_line_breaks_is_read_whole(kind, column, note, read, tmp_path):
    rows = [line.split(",") for line in table(kind, {}, 5).splitlines()]
    for at, row in enumerate(rows):
        row.insert(column, note if at else "remark")
    with (tmp_path / "written.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    assert read((tmp_path / "written.csv").read_text()) == rows[1:]


def test_quotes_inside_a_cell_are_harmless(read):
    rows = read(table("photos", {3: '5"', 9: 'a 7" print', 12: '"so" so'}))
    assert (len(rows), rows[1][2], rows[7][2]) == (120, '5"', 'a 7" print')


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (table("photos", {})[:-8], "line 121, has 2 of the header's 3 cells"),
        (table("photos", {}).replace("p25.jpg,Ann,fine", "p25.j"), "line 25, has 1 of"),
        (table("photos", {})[:-3] + "\0" * 50, "line 121, holds zero bytes"),
        ("p1.jpg,Ann,fine\n" + table("photos", {}), "line 1: .*the header of line 2 above all rows"),
    ],
    ids=range(4),
)
def test_a_damaged_or_misplaced_row_is_named(text, cause, read):
    with pytest.raises(fp.DatasetError, match=cause):
        read(text)


def test_what_is_assumed_is_said(read):
    with pytest.warns(fp.FaceproofWarning, match="line 25, has 2 of"):
        assert read(table("photos", {}).replace("p25.jpg,Ann,fine", "p25.jpg,Ann"))[23] == ["p25.jpg", "Ann", ""]
    with pytest.warns(fp.FaceproofWarning, match="read as empty"):
        assert [row[2] for row in read(table("photos", {3: "dark"}, 3).replace(",fine", ""))] == ["", "dark", ""]
    with pytest.warns(fp.FaceproofWarning, match="line 1, stands above the header"):
        assert len(read("40,Bo,fine\n" + table("people", {}))) == 120


def test_a_note_of_several_lines_may_name_a_photo(read):
    rows = read(table("photos", {25: '"a copy of\np3.jpg, please check"'}))
    assert (len(rows), rows[23][2]) == (120, "a copy of\np3.jpg, please check")

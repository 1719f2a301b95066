"""Open files, buffers and strings that are no paths, wherever a source is taken."""

import base64
import io
import tempfile

import numpy as np
import pytest
from PIL import Image

import faceproof as fp
from faceproof import MediaError, read_image
from faceproof.media.masks import read_mask
from tests.support.photos import eileen, encoded, grace, write_clip


class Pipe(io.RawIOBase):
    """Cannot seek, and gives a few bytes at a time."""

    def __init__(self, data):
        self._data = io.BytesIO(data)

    def readinto(self, buffer):
        return self._data.readinto(memoryview(buffer)[:999])


def just_written(make):
    def written(data):
        file = make()
        file.write(data)
        return file

    return written


FORMS = {
    "BytesIO": io.BytesIO,
    "BytesIO at its end": just_written(io.BytesIO),
    "spooled": just_written(tempfile.SpooledTemporaryFile),
    "on disk": just_written(tempfile.NamedTemporaryFile),
    "pipe": Pipe,
    "memoryview": memoryview,
    "bytearray": bytearray,
}


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_open_files_work_wherever_bytes_do(form, recognizer, tmp_path):
    photo, clip = encoded(grace()), write_clip(tmp_path / "clip.mp4", [grace()] * 2).read_bytes()
    assert np.array_equal(read_image(file := form(photo)), grace())
    assert not getattr(file, "closed", False)
    assert recognizer.verify(form(photo), form(clip)).similarity == recognizer.verify(photo, clip).similarity
    with fp.Gallery(tmp_path / "people.db", recognizer) as gallery:
        assert not gallery.add("Grace", form(photo)).failed
        assert [match.name for match in gallery.identify(form(photo))] == ["Grace"]
    assert read_mask(form(encoded(np.eye(9, dtype=np.uint8) * 255))).sum() == 9


@pytest.mark.slow
def test_an_open_file_keeps_its_name_and_position_and_reaches_workers(tmp_path):
    (path := tmp_path / "grace.png").write_bytes(encoded(grace()))
    with path.open("rb") as file, path.open() as text:
        file.seek(5)
        others = [form(encoded(eileen())) for form in FORMS.values()] + [encoded(eileen())] * 16
        table = fp.Recognizer(workers=2).embed_many([file, text, *others])
        assert file.tell() == 5
    assert (table.paths[0], len(table.paths)) == (str(path), 1 + len(others))
    assert np.allclose(table.embeddings[1:], table.embeddings[-1], atol=0.02)
    assert [str(failure.error) for failure in table.failed] == [f'{path} is open in text mode. Open it with "rb".']


def closed():
    with io.BytesIO(b"x") as file:
        return file


class Upload:
    async def read(self, size=-1):
        return b""


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: io.StringIO("x"), "text mode"),
        (lambda: just_written(lambda: tempfile.SpooledTemporaryFile(mode="w+"))("x"), "text mode"),  # noqa: SIM115
        (io.BytesIO, "is empty"),
        (closed, "is closed"),
        (lambda: io.BufferedWriter(io.BytesIO()), "not open for reading"),
        (Upload, "await"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused_by_name(make, cause, recognizer):
    with pytest.raises(MediaError, match=cause):
        recognizer.embed(make())


def test_an_open_file_has_a_limit(monkeypatch):
    monkeypatch.setattr("faceproof.media.inputs.MAX_OPEN_FILE_BYTES", 1000)
    with pytest.raises(MediaError, match="limit for an open file"):
        read_image(Pipe(encoded(grace())))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "BMP"])
@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda data: base64.b64encode(data).decode(), "base64"),
        (lambda data: base64.urlsafe_b64encode(data).decode(), "base64"),
        (lambda data: base64.encodebytes(data).decode(), "base64"),
        (lambda data: f"data:image/jpeg;base64,{base64.b64encode(data).decode()}", "data URI"),
        (base64.b64encode, "base64"),
        (str, "too many for a path"),
        (lambda data: data.decode("latin-1"), "too many for a path"),
    ],
)
def test_a_photo_in_a_string_gives_a_short_error(write, cause, kind, recognizer, tmp_path):
    text = write(encoded(grace(), kind))
    with pytest.raises(MediaError, match=cause) as raised:
        recognizer.verify(text, grace())
    assert len(str(raised.value)) < 500
    with fp.Gallery(tmp_path / "people.db", recognizer) as gallery:
        for report in (recognizer.embed_many([text, grace()]), gallery.add("Grace", [text, grace()])):
            (failure,) = report.failed
            assert cause in str(failure.error)
            assert len(failure.path + str(failure.error)) < 900


@pytest.mark.parametrize("path", ["folder/" * 50 + "a.jpg", "/".join(["a" * 100] * 3) + ".jpg"])
def test_a_long_path_is_still_named(path):
    with pytest.raises(MediaError) as raised:
        read_image(path)
    assert str(raised.value) == f"{path} does not exist."


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_a_mask_painted_on_a_transparent_layer_is_the_same_as_a_pil_image_and_as_a_file(mode):
    painted = np.zeros((20, 20), bool)
    painted[5:10, 5:15] = True
    layer = Image.new("RGBA", (20, 20), (255, 255, 255, 0))
    layer.paste((0, 0, 0, 255), (5, 5, 15, 10))
    layer.convert(mode).save(file := io.BytesIO(), "PNG")
    assert np.array_equal(read_mask(file), painted)
    assert np.array_equal(read_mask(Image.open(file)), painted)

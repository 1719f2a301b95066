"""InsightFace's `.bin` packs. They are pickles, so they are read by a reader that can call none of their code."""

import hashlib
import os
import pickle
from pathlib import Path
from typing import Any

import numpy as np

from faceproof.datasets.pairing import check_pairs, linked_people
from faceproof.datasets.tables import FOLDS, Pairs, Protocol, Samples
from faceproof.errors import DatasetError
from faceproof.storage.files import PathLike

_MAX_BYTES = 2**31


def read_pack(file: PathLike) -> Protocol:
    """2N aligned images and N flags. Pair i is images 2i and 2i + 1, in ten contiguous folds."""
    if Path(file).stat().st_size > _MAX_BYTES:
        raise DatasetError(f"{file} is larger than 2 GB, the limit for a pack.")
    try:
        with Path(file).open("rb") as stream:
            images, flags = (_plain(part) for part in _Reader(stream, encoding="bytes").load())
        contents = [_image(_plain(image)) for image in images]
        genuine = np.array([_flag(_plain(flag)) for flag in flags], bool)
    except Exception as error:  # a damaged pickle raises almost any type
        raise DatasetError(
            f"{file} is not a pack of images and flags, or it is cut off ({error or type(error).__name__})."
        ) from error
    if len(contents) != 2 * len(genuine):
        raise DatasetError(f"{file} has {len(contents)} images and {len(genuine)} flags. Expected two images a flag.")
    check_pairs(genuine, file)

    # A pack repeats a photo in each of its pairs.
    rows: dict[bytes, int] = {}
    row_of = np.array([rows.setdefault(hashlib.sha256(content).digest(), len(rows)) for content in contents])  # type: ignore[arg-type]
    firsts, indices = np.unique(row_of, return_index=True)[1], row_of.reshape(-1, 2)
    names = [f"{file}#{index}" for index in firsts]
    people = linked_people(indices[genuine], len(names))
    samples = Samples(
        names,
        people,
        os.fspath(file),
        contents=[contents[at] for at in firsts],
        template="arcface",
        people_inferred=True,
    )
    count = min(FOLDS, len(genuine))
    folds = np.repeat(np.arange(count), [len(part) for part in np.array_split(genuine, count)])
    return Protocol(Path(file).stem, "InsightFace pack", samples, Pairs(indices, genuine, folds), list_file=str(file))


class _Recorded:
    """Stands in for a NumPy constructor: it keeps what it is given, and does nothing."""

    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


def _as_bytes(value: str | bytes = b"", _: object = None) -> bytes:
    if not isinstance(value, str | bytes):
        raise pickle.UnpicklingError("it builds bytes from something else than text")
    return value.encode("latin-1") if isinstance(value, str) else value


class _Reader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy" and name in (
            "_reconstruct",
            "_frombuffer",
            "ndarray",
            "dtype",
            "scalar",
        ):
            return type(name, (_Recorded,), {})
        if (module, name) == ("_codecs", "encode") or (module in ("builtins", "__builtin__") and name in _BYTES):
            return _as_bytes
        raise pickle.UnpicklingError(f"it asks to run {module}.{name}, which no pack needs")


_BYTES = ("bytes", "bytearray")


def _plain(value: Any) -> Any:
    """The array or number that a recorded NumPy call stands for. Only plain number types are built."""
    if not isinstance(value, _Recorded):
        return value
    kind = type(value).__name__
    if kind == "scalar":
        (dtype, data), shape, fortran = value.arguments, (), False
    elif kind == "_frombuffer":
        data, dtype, shape, order = value.arguments[:4]
        fortran = order == "F"
    else:
        _, shape, dtype, fortran, data = value.state
    if isinstance(data, list):  # an array of objects
        return data
    code = _as_bytes(dtype.arguments[0]).decode()
    if code[0] not in "biuf" or not code[1:].isdecimal():
        raise pickle.UnpicklingError(f"it holds an array of type {code}")
    return np.frombuffer(data, code).reshape(shape, order="F" if fortran else "C")


def _image(value: Any) -> bytes | np.ndarray:
    if isinstance(value, np.ndarray) and value.dtype == np.uint8:
        return np.ascontiguousarray(value) if value.ndim == 3 else value.tobytes()
    if not isinstance(value, bytes | bytearray):
        raise TypeError(f"an image is a {type(value).__name__}")
    return value if isinstance(value, bytes) else bytes(value)


def _flag(value: Any) -> bool:
    if not isinstance(value, int | float | np.ndarray | np.generic):
        raise TypeError(f"a flag is a {type(value).__name__}")
    return bool(value)

"""Read InsightFace's `.bin` benchmark packs. They are pickles, so a restricted reader runs none of their code."""

import hashlib
import pickle
from typing import Any

import numpy as np

from faceproof.datasets.derived_pairs import check_pairs, linked_people
from faceproof.datasets.protocols import FOLDS, Pairs, Protocol, Request, Samples
from faceproof.errors import DatasetError

_MAX_BYTES = 2**31
_NUMPY_CONSTRUCTORS = ("_reconstruct", "_frombuffer", "ndarray", "dtype", "scalar")


def read_pack(request: Request) -> list[Protocol]:
    """A pack holds 2N aligned images and N flags. Pair i is images 2i and 2i + 1, and the ten folds are contiguous."""
    file = request.path
    if file.stat().st_size > _MAX_BYTES:
        raise DatasetError(f"{file} is larger than 2 GB, the limit for a pack.")
    try:
        with file.open("rb") as stream:
            images, flags = (_plain(part) for part in _Reader(stream, encoding="bytes").load())
        contents: list[Any] = [_image(_plain(image)) for image in images]
        genuine = np.array([_flag(_plain(flag)) for flag in flags], bool)
    except Exception as error:  # A damaged pickle raises almost any type.
        cause = str(error) or type(error).__name__
        raise DatasetError(f"{file} is not a pack of images and flags, or it is cut off ({cause}).") from error
    if len(contents) != 2 * len(genuine):
        raise DatasetError(f"{file} has {len(contents)} images and {len(genuine)} flags. Expected two images a flag.")
    check_pairs(genuine, file)

    # A pack repeats a photo in each of its pairs, so equal images become one sample.
    rows: dict[bytes, int] = {}
    row_of_image = np.array([rows.setdefault(hashlib.sha256(content).digest(), len(rows)) for content in contents])
    firsts = np.unique(row_of_image, return_index=True)[1]
    indices = row_of_image.reshape(-1, 2)
    names = [f"{file}#{index}" for index in firsts]
    people = linked_people(indices[genuine], len(names))
    distinct = [contents[index] for index in firsts]
    samples = Samples(names, people, str(file), contents=distinct, template="arcface", people_inferred=True)
    count = min(FOLDS, len(genuine))
    folds = np.repeat(np.arange(count), [len(part) for part in np.array_split(genuine, count)])
    return [Protocol(file.stem, "InsightFace pack", samples, Pairs(indices, genuine, folds), list_file=str(file))]


class _Recorded:
    """A stand-in for a NumPy constructor, which only records its arguments and state."""

    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


def _as_bytes(value: str | bytes = b"", _: object = None) -> bytes:
    if not isinstance(value, str | bytes):
        raise pickle.UnpicklingError("it builds bytes from something other than text")
    return value.encode("latin-1") if isinstance(value, str) else value


class _Reader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy" and name in _NUMPY_CONSTRUCTORS:
            return type(name, (_Recorded,), {})
        is_bytes_type = module in ("builtins", "__builtin__") and name in ("bytes", "bytearray")
        if is_bytes_type or (module, name) == ("_codecs", "encode"):
            return _as_bytes
        raise pickle.UnpicklingError(f"it asks to run {module}.{name}, which no pack needs")


def _plain(value: Any) -> Any:
    """Build the array or number that a recorded NumPy call stands for. Only plain number types are allowed."""
    if not isinstance(value, _Recorded):
        return value
    kind = type(value).__name__
    if kind == "scalar":
        dtype, data = value.arguments
        shape, fortran = (), False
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
    return bytes(value)


def _flag(value: Any) -> bool:
    if not isinstance(value, int | float | np.ndarray | np.generic):
        raise TypeError(f"a flag is a {type(value).__name__}")
    return bool(value)

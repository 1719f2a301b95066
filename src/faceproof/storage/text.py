"""Read the text files that users give."""

import math
from pathlib import Path

from charset_normalizer import from_bytes

from faceproof.errors import FaceproofError
from faceproof.storage.files import PathLike

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def read_text(path: PathLike, *, limit: int, error: type[FaceproofError]) -> str:
    """Read a file of at most `limit` bytes, with every line ending as a newline. Any fault raises `error`."""
    try:
        if Path(path).stat().st_size > limit:
            raise error(f"{path} is larger than {limit // 2**20} MB, the limit for such a file.")
        content = Path(path).read_bytes()
    except OSError as cause:
        raise error(f"{path} cannot be read: {cause.strerror}.") from cause
    # Paths and names are not prose, and the library misjudges them by their look. With a sample of one character and
    # no threshold, it takes the first encoding that decodes the whole file, so valid UTF-8 is always read as UTF-8.
    match = from_bytes(
        content, cp_isolation=_ENCODINGS, steps=1, chunk_size=1, threshold=math.inf, preemptive_behaviour=False
    ).best()
    if match is None:
        raise error(f"{path} is not UTF-8, UTF-16 or Windows-1252 text. Save it as text or CSV, in UTF-8.")
    return str(match).replace("\r\n", "\n").replace("\r", "\n")

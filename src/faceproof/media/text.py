"""Read the text files that users give."""

from pathlib import Path

from faceproof.errors import FaceproofError
from faceproof.media.files import PathLike


def read_text(path: PathLike, *, limit: int, error: type[FaceproofError]) -> str:
    """The text of a UTF-8 file of at most `limit` bytes. Any fault is raised as `error`."""
    try:
        if Path(path).stat().st_size > limit:
            raise error(f"{path} is larger than {limit // 2**20} MB, the limit for such a file.")
        return Path(path).read_text(encoding="utf-8-sig")
    except OSError as cause:
        raise error(f"{path} cannot be read: {cause.strerror}.") from cause
    except UnicodeDecodeError as cause:
        raise error(f"{path} is not UTF-8 text. Save it as UTF-8.") from cause

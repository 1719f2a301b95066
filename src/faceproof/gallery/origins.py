"""Where a stored face came from, so that it can be shown, followed when its photo moves, and embedded again."""

import hashlib
import json
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from faceproof.errors import MediaError
from faceproof.geometry.faces import Face
from faceproof.media.inputs import NamedSource, Source, describe
from faceproof.media.opening import content_digest
from faceproof.recognition.boxes import BoxedPhoto
from faceproof.storage.files import absolute_path

_DIGEST_BYTES = 32
EMBEDDING_SOURCE = "<embedding>"


@dataclass(frozen=True, eq=False)
class Origin:
    """Format 1 recorded only the digest and the source."""

    digest: bytes  # This is the SHA-256 of the content, followed by the box if a user chose the face by one.
    source: str  # This is the path as it was given, or a description.
    file: str | None = None  # This is the absolute path.
    face: Face | None = None
    time: float | None = None  # In a video, this is the time of `face`.

    @classmethod
    def of_source(cls, source: Source) -> "Origin":
        """Read the source to find its digest. Raises MediaError if it cannot be read."""
        content = source.source if isinstance(source, NamedSource) else source
        box = source.box.astype("<f4").tobytes() if isinstance(source, BoxedPhoto) else b""
        file = absolute_path(content) if isinstance(content, str | os.PathLike) else None
        return cls(content_digest(content if box else source) + box, describe(source), file)

    @classmethod
    def of_embedding(cls, vector: np.ndarray, source: str = EMBEDDING_SOURCE) -> "Origin":
        return cls(hashlib.sha256(vector.data).digest(), source)

    @classmethod
    def of_row(cls, digest: bytes, source: str, file: bytes | None, detection: str | None) -> "Origin":
        found = json.loads(detection) if detection else {}
        face = Face(np.array(found["box"]), np.array(found["landmarks"]), found["score"]) if "box" in found else None
        return cls(digest, source, os.fsdecode(file) if file else None, face, found.get("time"))

    def to_row(self) -> tuple[bytes, str, bytes | None, str | None]:
        found = (self.face.to_dict() if self.face else {}) | ({} if self.time is None else {"time": self.time})
        file = os.fsencode(self.file) if self.file else None
        return self.digest, storable(self.source), file, json.dumps(found) if found else None

    @property
    def content(self) -> bytes:
        return self.digest[:_DIGEST_BYTES]

    @property
    def was_boxed(self) -> bool:
        return len(self.digest) > _DIGEST_BYTES

    @property
    def path(self) -> str:
        """The best record of the file. A path of format 1 may be relative to a folder that is not known."""
        return self.file or self.source

    def is_at(self, path: str) -> bool:
        """Whether this file holds the content that was enrolled."""
        try:
            return Path(path).is_file() and content_digest(path) == self.content
        except (MediaError, OSError):
            return False


def storable(path: str) -> str:
    """Escape what is not valid UTF-8, which a file name may hold and SQLite's text may not."""
    return path.encode(errors="backslashreplace").decode()

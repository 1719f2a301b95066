"""The result of `group`."""

from collections import Counter
from dataclasses import dataclass, field

from faceproof.errors import Failure


@dataclass(frozen=True)
class GroupedFace:
    """A row of `groups.csv`. A person in a video counts as one face, which is their best view.

    Attributes:
        group: The name of the person's folder, such as "person-001".
        crop: The path of the crop, relative to the output folder.
        path: The photo or video.
        time: In a video, the time of the face in seconds. For a photo it is None.
        x1: The left edge of the face's box in pixels. All four edges are None if the input was a crop already.
        y1: The top edge.
        x2: The right edge.
        y2: The bottom edge.
        quality: From 0 to 1.
    """

    group: str
    crop: str
    path: str
    time: float | None
    x1: float | None
    y1: float | None
    x2: float | None
    y2: float | None
    quality: float


@dataclass(frozen=True)
class Groups:
    """The result of `group`.

    Attributes:
        faces: The rows of `groups.csv`.
        failed: The files that gave no face, or whose sidecar could not be written, each with its `path` and `error`.
        added: The number of faces that this call added.
        sidecars: The XMP files that this call wrote.
    """

    faces: list[GroupedFace]
    failed: list[Failure]
    added: int = 0
    sidecars: list[str] = field(default_factory=list)

    @property
    def sizes(self) -> dict[str, int]:
        """The number of faces in each group's folder, the largest group first."""
        return dict(Counter(face.group for face in self.faces))

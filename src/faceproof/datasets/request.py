"""What `read_dataset` was asked to read. Each layout's recogniser and reader takes this."""

from dataclasses import dataclass
from pathlib import Path

from faceproof.storage.files import PathLike


@dataclass(frozen=True)
class Request:
    """The arguments of `read_dataset`.

    Attributes:
        data: The file or folder as the user spelled it, so that results can name its photos in the same way.
        pair_list: The pair list that the user named, if any.
        own_pairs: False if the caller wants all photos with their people, and not the set's own pair list.
    """

    data: PathLike
    pair_list: PathLike | None = None
    own_pairs: bool = True

    @property
    def path(self) -> Path:
        return Path(self.data)

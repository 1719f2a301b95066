"""Everything that faceproof raises or warns about. Each message names the thing, the cause and the way out."""

from dataclasses import dataclass
from importlib.util import find_spec


class FaceproofError(Exception):
    """Base of all errors that come from the input and not from a bug."""


class UsageError(FaceproofError, ValueError):
    """An argument is out of range, or does not go with another."""


class MediaError(FaceproofError):
    """A photo, video or array cannot be read."""


class NoFaceError(FaceproofError):
    """The input was read, but shows no face."""


class ModelError(FaceproofError):
    """A model or its spec cannot be found, loaded or run."""


class InferenceError(ModelError):
    """A model or detector failed on one input. It may well work on the next."""


class CalibrationError(FaceproofError):
    """No threshold is known for the error rate that was asked for."""


class GalleryError(FaceproofError):
    """A gallery cannot be opened or changed."""


class DatasetError(FaceproofError):
    """A data set or pair list is not what the job needs."""


class ConfigError(FaceproofError):
    """A configuration, or a file that it names, cannot be used."""


class OutputError(FaceproofError):
    """A result cannot be written."""


class TrainingError(FaceproofError):
    """A training run cannot start, go on, or be exported."""


class ClusterError(FaceproofError):
    """A Dask cluster cannot be reached, or one of its workers cannot do the job."""


class MissingExtraError(FaceproofError, ImportError):
    """The job needs packages that a plain install leaves out."""


def require_extra(extra: str, *modules: str) -> None:
    if missing := [name for name in modules if find_spec(name) is None]:
        raise MissingExtraError(f'This needs {missing[0]}. Install the extra: pip install "faceproof[{extra}]"')


def check_format(thing: object, version: object, known: int, error: type[Exception]) -> None:
    """Every stored format has a version, and a newer one is refused by name."""
    if isinstance(version, int) and version > known:
        raise error(f"{thing} has format {version}, and this faceproof reads {known}. Upgrade it.")


class FaceproofWarning(UserWarning):
    """The job goes on, under an assumption or with a loss that the user should know of."""


@dataclass(frozen=True)
class Failure:
    """One item of a batch that gave no result."""

    path: str
    error: FaceproofError

    def to_dict(self) -> dict[str, object]:
        return {"path": self.path, "error": str(self.error)}


# The faults of one item, which never end a batch. A model that cannot load, or a full disk, does.
ITEM_ERRORS = (MediaError, NoFaceError, InferenceError)

"""Everything that faceproof raises or warns about. Each message names the thing, the cause and the way out."""

import warnings
from dataclasses import dataclass
from importlib.util import find_spec


class FaceproofError(Exception):
    """The base class of every error that comes from the input and not from a bug.

    Its message is written for the user, so a program can show it without a traceback.

    Example:
        >>> try:
        ...     faceproof.read_image("missing.jpg")
        ... except faceproof.FaceproofError as error:
        ...     print(error)
        missing.jpg does not exist.
    """


class UsageError(FaceproofError, ValueError):
    """An argument is out of range, or conflicts with another. This is also a `ValueError`."""


class MediaError(FaceproofError):
    """A photo, video or array is missing, damaged, too large or in an unknown format."""


class NoFaceError(FaceproofError):
    """The input was read, but no face was found in it."""


class ModelError(FaceproofError):
    """A model or its spec cannot be found, loaded or run."""


class DownloadError(ModelError):
    """A named model's file is not on this machine, and cannot be downloaded. The message gives its address."""


class InferenceError(ModelError):
    """A model or detector failed on one input, and may still work on the next."""


class CalibrationError(FaceproofError):
    """The model has no threshold for the error rate that was asked for."""


class GalleryError(FaceproofError):
    """A gallery cannot be opened, searched or changed as asked."""


class DatasetError(FaceproofError):
    """A data set or pair list cannot be read, or lacks what the job needs."""


class ConfigError(FaceproofError):
    """A settings file or recipe, or a file that it names, cannot be used."""


class OutputError(FaceproofError):
    """A result cannot be written, or writing it would overwrite a file of the user's."""


class TrainingError(FaceproofError):
    """A training run cannot be started, continued or exported."""


class ClusterError(FaceproofError):
    """A Dask cluster cannot be reached, or one of its workers cannot do the job."""


class MissingExtraError(FaceproofError, ImportError):
    """The job needs an optional extra, which the message names. This is also an `ImportError`."""


def require_extra(extra: str, *modules: str) -> None:
    """Raise a `MissingExtraError` that names `extra`, unless all the modules are installed."""
    if missing := [name for name in modules if find_spec(name) is None]:
        raise MissingExtraError(f'This needs {missing[0]}. Install the extra: pip install "faceproof[{extra}]"')


def check_format(thing: object, version: object, known: int, error: type[Exception]) -> None:
    """Raise `error` if the stored `thing` has a format version above `known`, the newest that can be read."""
    if isinstance(version, int) and version > known:
        raise error(f"{thing} has format {version}, and this faceproof reads {known}. Upgrade it.")


class FaceproofWarning(UserWarning):
    """The job continues, but under an assumption or with a loss that the user should know of."""


def warn(message: str) -> None:
    """Tell the user of an assumption or a loss, and let the job go on."""
    warnings.warn(message, FaceproofWarning, stacklevel=3)


@dataclass(frozen=True)
class Failure:
    """An item of a batch that gave no result. The rest of the batch is still processed.

    Attributes:
        path: The item's path, or a description such as `<bytes>` if it has none.
        error: The cause, usually a `MediaError`, a `NoFaceError` or an `InferenceError`.
    """

    path: str
    error: FaceproofError

    def to_dict(self) -> dict[str, object]:
        """Return `path` and the message of `error`, ready for JSON."""
        return {"path": self.path, "error": str(self.error)}


# These errors concern one item, and never end a batch. A model that cannot load, or a full disk, does end it.
ITEM_ERRORS = (MediaError, NoFaceError, InferenceError)

"""The model that the command line uses unless it is given one. `Recognizer()` never reads it."""

import os
from contextlib import suppress
from pathlib import Path

import tomlkit

from faceproof.errors import ConfigError, NoFaceError, UsageError, check_format
from faceproof.media.matplotlib_files import sample_portrait
from faceproof.recognition.recognizer import Recognizer
from faceproof.runtime.catalog import DEFAULT_MODEL, RECOGNIZERS
from faceproof.runtime.user_code import is_reference
from faceproof.storage.files import PathLike, write_bytes
from faceproof.storage.settings import Section, read_settings, validated

_FORMAT = 1
_WAY_OUT = "Pass --model, or store another default, as in `faceproof models dlib --set-default`."


class _Stored(Section):
    format: int = _FORMAT
    model: str


def default_model_file() -> Path:
    from platformdirs import user_config_path

    chosen = Path(os.environ.get("XDG_CONFIG_HOME", ""))  # It is followed on every system, if it is absolute.
    return (chosen / "faceproof" if chosen.is_absolute() else user_config_path("faceproof")) / "default-model.toml"


def default_model() -> str:
    """Return the model that commands use without --model: the one that `set_default_model` stored, or "dlib".

    Returns:
        A name from `models()`, or an absolute path.

    Raises:
        ConfigError: The stored file is damaged or of a newer format, or its model no longer exists.

    Example:
        >>> recognizer = faceproof.Recognizer(faceproof.default_model())
    """
    file = default_model_file()
    if not os.path.lexists(file):
        return DEFAULT_MODEL
    try:
        settings = read_settings(file)
        check_format(file, settings.get("format"), _FORMAT, ConfigError)
        stored = validated(_Stored, settings, f"{file} is not valid", ConfigError).model.strip()
    except ConfigError as error:
        raise ConfigError(f"{error} That file holds the default model. {_WAY_OUT}") from error
    if stored in RECOGNIZERS:
        return stored
    model = os.path.expanduser(stored)  # noqa: PTH111 (never raises)
    path = model.rpartition(":")[0] if is_reference(model) else model
    if not Path(path).is_absolute():
        problem = "is neither a recogniser from `faceproof models` nor an absolute path"
    elif not os.path.exists(path):  # noqa: PTH110 (never raises)
        problem = "does not exist"
    else:
        return model
    raise ConfigError(f'The default model "{stored}", which {file} names, {problem}. {_WAY_OUT}')


def set_default_model(model: PathLike) -> Path:
    """Store the model that this user's commands use without --model. `Recognizer()` still takes dlib.

    The model is first downloaded if need be, and tried on a photo.

    Args:
        model: A name from `models()`, a model's file or spec, or "file.py:function". A path is stored as absolute.

    Returns:
        The file in the user's configuration folder that holds the choice.

    Raises:
        UsageError: The model is "module:function", whose meaning depends on the current folder.
        ModelError: The model cannot be loaded or run.
        OutputError: The choice cannot be written.

    Example:
        >>> faceproof.set_default_model("mobileface")
    """
    if not isinstance(model, str | os.PathLike):
        raise UsageError(f"A {type(model).__name__} cannot be stored as the default. Pass a name or a path.")
    if is_reference(model) and not str(model).rpartition(":")[0].endswith(".py"):
        raise UsageError(
            f"{model} cannot be the default, as each command would look for that module in its own current folder. "
            "Name its file, as in my_system.py:embed."
        )
    with suppress(NoFaceError):
        Recognizer(model).embed(sample_portrait())
    stored = model if isinstance(model, str) and model in RECOGNIZERS else str(Path(model).absolute())
    file = default_model_file()
    write_bytes(file, tomlkit.dumps(_Stored(model=stored).model_dump()).encode(), private=False)
    return file

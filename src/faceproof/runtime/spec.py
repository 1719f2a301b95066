"""The spec that travels with a recogniser's weights, and its TOML form."""

import hashlib
import json
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import tomlkit
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from faceproof.errors import ModelError, OutputError, check_format
from faceproof.geometry.alignment import TEMPLATES, Point, Shape, Template
from faceproof.runtime.calibration import Calibration
from faceproof.runtime.user_code import is_reference
from faceproof.storage.files import PathLike, atomic_path
from faceproof.storage.settings import MAX_SETTINGS_BYTES, Section, parse_text, validated
from faceproof.storage.text import read_text

SPEC_FORMAT = 1
_PREPROCESSING_KEYS = ("input", "template", "size", "layout", "channel_order", "mean", "std")

Positive = Annotated[float, Field(gt=0)]
_MIN_SIDE, _MAX_SIDE = 16, 2048


class Ancestor(Section):
    """A model that another was hardened from, and whose embedding space that one shares."""

    name: str
    sha256: str = Field(pattern="^[0-9a-f]{64}$")


class ModelSpec(BaseModel):
    """Everything about a recogniser but its weights. The defaults are the InsightFace convention.

    Attributes:
        format: The version of the spec's format.
        name: What results call the model.
        source: A model's name, an ONNX file or "module:function".
        sha256: The checksum of the weights. It is empty for code.
        licence: The licence of the weights.
        input: "crop" for aligned crops, or "photo" for a function that takes whole photos and finds the face itself.
        template: "arcface", "custom", "dlib", or five (x, y) points in pixels of the crop: the image-left eye, the
            image-right eye, the nose tip, and the left and right corners of the mouth.
        size: The side of a square crop in pixels, or the (height, width) of another. A named template is then scaled to
            the longer side, and cut equally at both ends of the shorter one.
        layout: The order of a batch's axes: "nchw" or "nhwc".
        channel_order: "rgb" or "bgr".
        mean: What is subtracted from pixels of 0 to 255, in the model's channel order. One number stands for three.
        std: What they are then divided by, in the same form.
        mirror: Whether the features are the mean of those of a crop and of its mirror image.
        detector: The name or ONNX file of the detector to use unless the user names one. If it is empty, MTCNN is used.
            In a spec file or a model's metadata, a relative path starts at that file's folder.
        lineage: The models that this one was hardened from, the oldest first.
        published_threshold: The cosine similarity that the model's makers recommend. It is shown, and never applied.
        figures: Accuracies and error rates that were measured, as fractions.
        calibration: The measured thresholds, or None.

    Example:
        >>> spec = faceproof.ModelSpec(size=160, mean=127.5, std=128)
        >>> recognizer = faceproof.Recognizer("facenet.onnx", spec=spec)
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    format: int = SPEC_FORMAT
    name: str = ""
    source: str = ""
    sha256: str = ""
    licence: str = "unknown"
    input: Literal["crop", "photo"] = "crop"
    template: str | tuple[Point, Point, Point, Point, Point] = "arcface"
    size: int | Shape = 112
    layout: Literal["nchw", "nhwc"] = "nchw"
    channel_order: Literal["rgb", "bgr"] = "rgb"
    mean: tuple[float, float, float] = (127.5, 127.5, 127.5)
    std: tuple[Positive, Positive, Positive] = (127.5, 127.5, 127.5)
    mirror: bool = False
    detector: str = ""
    lineage: tuple[Ancestor, ...] = ()
    published_threshold: float | None = None
    figures: dict[str, float] = {}
    calibration: Calibration | None = None

    @field_validator("mean", "std", mode="before")
    @classmethod
    def _for_each_channel(cls, value: Any) -> Any:
        return (value,) * 3 if isinstance(value, int | float | str) else value

    @field_validator("input", "template", "layout", "channel_order", "sha256", mode="before")
    @classmethod
    def _in_any_case(cls, value: Any) -> Any:
        return value.strip().lower() if isinstance(value, str) else value

    @field_validator("size", mode="wrap")
    @classmethod
    def _is_a_size(cls, value: Any, parse: Any) -> int | Shape:
        with suppress(ValidationError):
            size = parse(value)
            height, width = (size, size) if isinstance(size, int) else size
            if min(height, width) >= _MIN_SIDE and max(height, width) <= _MAX_SIDE:
                return height if height == width else (height, width)  # A square has one form, and one fingerprint.
        raise ValueError(f"must be a number of pixels from {_MIN_SIDE} to {_MAX_SIDE}, or [height, width]")

    @field_validator("template")
    @classmethod
    def _is_a_template(cls, value: Any) -> Any:
        is_valid = value in TEMPLATES if isinstance(value, str) else len(set(value)) == 5
        if not is_valid:
            raise ValueError(f"must be one of {', '.join(TEMPLATES)}, or five different [x, y] points")
        return value

    @property
    def shape(self) -> Shape:
        """The (height, width) of the crops that the model takes."""
        return (self.size, self.size) if isinstance(self.size, int) else self.size

    @property
    def alignment(self) -> Template:
        """The template of the smallest square crop that has the model's own at its centre."""
        side, window = max(self.shape), None if isinstance(self.size, int) else self.size
        if isinstance(self.template, str):
            return replace(TEMPLATES[self.template].resized(side), window=window)
        top, left = ((side - length) // 2 for length in self.shape)
        return Template(side, tuple((x + left, y + top) for x, y in self.template), window=window)

    @property
    def fingerprint(self) -> str:
        """A hash of the weights and the pre-processing, which together define the embedding space.

        Galleries and calibrations store it, so its recipe can never change.
        """
        parts = [self.sha256, *(getattr(self, key) for key in _PREPROCESSING_KEYS)]
        if self.mirror:
            parts.append("mirror")
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]

    @property
    def space(self) -> set[str]:
        """The fingerprints of all models whose embeddings may be compared with this one's."""
        checksums = (self.sha256, *(ancestor.sha256 for ancestor in self.lineage))
        changes = ({"sha256": sha256, "mirror": mirror} for sha256 in checksums for mirror in (False, True))
        return {self.model_copy(update=change).fingerprint for change in changes}

    @property
    def is_hardened(self) -> bool:
        """Whether the model was hardened from another one."""
        # An export lists its original, of the same name, in its lineage. Only hardening gives a model a new name.
        return any(ancestor.name != self.name for ancestor in self.lineage)

    @property
    def preprocessing(self) -> str:
        """The pre-processing, as one line of text."""
        if self.input == "photo":
            return "whole photos"
        mean, std = (
            f"{values[0]:g}" if len(set(values)) == 1 else str(list(values)) for values in (self.mean, self.std)
        )
        template = self.template if isinstance(self.template, str) else "own"
        size = f"{self.size} px" if isinstance(self.size, int) else "{} px high, {} px wide".format(*self.size)
        text = f"{size}, {template} template, {self.channel_order.upper()}, (x - {mean}) / {std}"
        return f"{text}, mirrored too" if self.mirror else text

    @property
    def default_file(self) -> Path:
        """Where the spec is saved by default: beside an ONNX file, where it is found, or in the current folder."""
        if Path(self.source).is_absolute() and Path(self.source).is_file():
            return spec_beside(Path(self.source))
        return Path(re.sub(r"[^\w.-]+", "-", self.name) + ".toml")

    def to_toml(self, existing: str = "", *, keys: Collection[str] | None = None) -> str:
        """Return the spec as a TOML document.

        Args:
            existing: The text of an earlier document, whose comments and layout are kept.
            keys: The only keys to write. By default, all are.
        """
        document = tomlkit.parse(existing)
        for key, value in self.model_dump(
            mode="json", exclude_none=True, include=set(keys or type(self).model_fields)
        ).items():
            if value in ("", {}, []) or value is False:
                document.pop(key, None)
            elif document.get(key) != value:
                document[key] = value
        if self.calibration and self.calibration.normalisation:  # A literal string is read far faster.
            summary = tomlkit.string(self.calibration.normalisation.summary, literal=True)
            document["calibration"]["normalisation"]["summary"] = summary
        return tomlkit.dumps(document)

    def save(self, path: PathLike) -> None:
        """Write a spec file that `--model` and `Recognizer` accept.

        Args:
            path: A file whose name ends in .toml. If it holds an earlier spec of this model, that one is updated.

        Raises:
            OutputError: The file cannot be written, holds something else, or sets another pre-processing.
        """
        path = Path(path)
        spec = self.stored_in(path.parent)
        existing = self.check_may_replace(path)
        with atomic_path(path, private=False) as temporary:
            temporary.write_text(spec.to_toml(existing), encoding="utf-8")

    def stored_in(self, folder: Path) -> "ModelSpec":
        """Return the spec with the files under `folder` named relative to it, so that all can move together."""
        detector = _relative_to(folder, self.detector)
        if is_file_name(self.detector) and not is_file_name(detector):
            detector = f"./{detector}"
        return self.model_copy(update={"source": _relative_to(folder, self.source), "detector": detector})

    def check_may_replace(self, path: Path) -> str:
        """Raise `OutputError` unless `save` may write to `path`. Return the text that is there, which may be empty."""
        if path.suffix.lower() != ".toml":
            raise OutputError(f"{path} must end in .toml, or it would not be taken for a spec.")
        if not path.exists():
            return ""
        source = _relative_to(path.parent, self.source)
        try:
            old = build_spec(read_settings(path), str(path))
        except ModelError:
            old = None
        packs = Path(self.source).parents[:2] if Path(self.source).is_absolute() else ()  # A pack may be nested.
        if old is None or not (old.source in ("", source) or (path.parent / old.source).absolute() in packs):
            raise OutputError(f'{path} exists and is not a spec of "{self.name}". Choose another file with --out.')
        for key in old.model_fields_set.intersection(_PREPROCESSING_KEYS):
            if getattr(old, key) != getattr(self, key):
                raise OutputError(f"{path} sets another `{key}`, which would be lost. Choose another file with --out.")
        return read_text(path, limit=MAX_SETTINGS_BYTES, error=ModelError)


def spec_beside(model_file: Path) -> Path:
    """Return `model.toml` for `model.onnx`, unless only `model.onnx.toml` exists."""
    usual, other = model_file.with_suffix(".toml"), Path(f"{model_file}.toml")
    return other if other.is_file() and not usual.is_file() else usual


def is_file_name(detector: str) -> bool:
    """Whether a spec's `detector` is a path. No named detector has a dot or a slash in its name."""
    return re.search(r"[./\\]", detector) is not None and not is_reference(detector)


def _relative_to(folder: Path, source: str) -> str:
    file, folder = Path(source), folder.absolute()
    return file.relative_to(folder).as_posix() if file.is_absolute() and file.is_relative_to(folder) else source


def read_settings(path: PathLike) -> dict[str, Any]:
    """Return the checked keys that a spec file sets."""
    return parse_settings(read_text(path, limit=MAX_SETTINGS_BYTES, error=ModelError), str(path))


def parse_settings(text: str, origin: str) -> dict[str, Any]:
    """Return the checked keys of a spec in TOML, which need not be complete. Errors call the text `origin`."""
    settings = parse_text(text, origin, "TOML", ModelError)
    build_spec(settings, origin)
    return settings


def build_spec(settings: Mapping[str, Any], origin: str) -> ModelSpec:
    check_format(origin, settings.get("format"), SPEC_FORMAT, ModelError)
    return validated(ModelSpec, settings, f"{origin} is not a valid model spec", ModelError)

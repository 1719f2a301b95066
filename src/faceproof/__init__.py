"""Find where a face recogniser fails, and make it fail less."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from faceproof.degrade.conditions import Degradation
from faceproof.errors import (
    CalibrationError,
    ClusterError,
    ConfigError,
    DatasetError,
    FaceproofError,
    FaceproofWarning,
    Failure,
    GalleryError,
    MediaError,
    MissingExtraError,
    ModelError,
    NoFaceError,
    OutputError,
    TrainingError,
    UsageError,
)
from faceproof.evaluation.calibration import calibrate
from faceproof.evaluation.protocols import evaluate, evaluate_many
from faceproof.geometry.faces import Face
from faceproof.media.images import read_image
from faceproof.metrics.image_quality import psnr, ssim
from faceproof.recognition.aggregates import Aggregate
from faceproof.recognition.completion import Completion
from faceproof.recognition.decisions import Verdict
from faceproof.recognition.embeddings import Embeddings
from faceproof.recognition.gallery.gallery import Gallery
from faceproof.recognition.recognizer import Recognizer
from faceproof.report.evaluation_page import save_evaluations
from faceproof.runtime.catalog import models
from faceproof.runtime.spec import ModelSpec
from faceproof.workflows.aggregate import write_aggregate
from faceproof.workflows.audit import audit
from faceproof.workflows.cache import cache_contents, clear_cache
from faceproof.workflows.complete import write_completions
from faceproof.workflows.crops import write_crops
from faceproof.workflows.group import group

if TYPE_CHECKING:
    from faceproof.studies.files import shipped_studies
    from faceproof.studies.run import study
    from faceproof.synth.faces import GeneratedFaces
    from faceproof.training.recipe_files import recipes
    from faceproof.workflows.generate import generate
    from faceproof.workflows.harden import harden
    from faceproof.workflows.train import train

__version__ = "0.1.0"

# Imported when first used, as they would slow the start of every program.
_LATE = {
    "GeneratedFaces": "synth.faces",
    "generate": "workflows.generate",
    "harden": "workflows.harden",
    "recipes": "training.recipe_files",
    "shipped_studies": "studies.files",
    "study": "studies.run",
    "train": "workflows.train",
}


def __getattr__(name: str) -> Any:
    if name not in _LATE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LATE[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_LATE})


__all__ = [
    "Aggregate",
    "CalibrationError",
    "ClusterError",
    "Completion",
    "ConfigError",
    "DatasetError",
    "Degradation",
    "Embeddings",
    "Face",
    "FaceproofError",
    "FaceproofWarning",
    "Failure",
    "Gallery",
    "GalleryError",
    "GeneratedFaces",
    "MediaError",
    "MissingExtraError",
    "ModelError",
    "ModelSpec",
    "NoFaceError",
    "OutputError",
    "Recognizer",
    "TrainingError",
    "UsageError",
    "Verdict",
    "audit",
    "cache_contents",
    "calibrate",
    "clear_cache",
    "evaluate",
    "evaluate_many",
    "generate",
    "group",
    "harden",
    "models",
    "psnr",
    "read_image",
    "recipes",
    "save_evaluations",
    "shipped_studies",
    "ssim",
    "study",
    "train",
    "write_aggregate",
    "write_completions",
    "write_crops",
]

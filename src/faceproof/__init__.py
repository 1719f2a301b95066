"""Find where a face recogniser fails, and make it fail less."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from faceproof.auditing.audit import audit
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
from faceproof.evaluation.page import save_evaluations
from faceproof.evaluation.protocols import evaluate, evaluate_many
from faceproof.gallery.gallery import Gallery
from faceproof.gallery.grouping import group
from faceproof.geometry.faces import Face
from faceproof.media.images import read_image
from faceproof.metrics.image_quality import psnr, ssim
from faceproof.recognition.decisions import Verdict
from faceproof.recognition.embeddings import Embeddings
from faceproof.recognition.inpainting.completer import Completion
from faceproof.recognition.model_list import models
from faceproof.recognition.pooling.fused_face import Aggregate
from faceproof.recognition.recognizer import Recognizer
from faceproof.recognition.writers.aggregates import write_aggregate
from faceproof.recognition.writers.completions import write_completions
from faceproof.recognition.writers.crops import write_crops
from faceproof.runtime.spec import ModelSpec
from faceproof.storage.cache_contents import cache_contents, clear_cache

if TYPE_CHECKING:
    from faceproof.hardening.harden import harden
    from faceproof.studies.files import shipped_studies
    from faceproof.studies.run import study
    from faceproof.synth.dataset import GeneratedFaces
    from faceproof.synth.generate import generate
    from faceproof.training.recipe_files import recipes
    from faceproof.training.train import train

__version__ = "0.1.0"

# Imported when first used, as they would slow the start of every program.
_LATE = {
    "GeneratedFaces": "synth.dataset",
    "generate": "synth.generate",
    "harden": "hardening.harden",
    "recipes": "training.recipe_files",
    "shipped_studies": "studies.files",
    "study": "studies.run",
    "train": "training.train",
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

"""Find where a face recogniser fails, and make it fail less."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from faceproof.auditing.audit import Audit, audit
from faceproof.auditing.one_pair import MatchMap, Stressed, StressStep, match_map, stress
from faceproof.degrade.conditions import Degradation
from faceproof.diagnosis import Diagnosis, doctor
from faceproof.errors import (
    CalibrationError,
    ClusterError,
    ConfigError,
    DatasetError,
    DownloadError,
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
from faceproof.evaluation.results import Evaluation
from faceproof.gallery.gallery import Gallery
from faceproof.gallery.grouping.editing import SortedFolder
from faceproof.gallery.grouping.results import GroupedFace, Groups
from faceproof.gallery.grouping.sorting import group
from faceproof.gallery.migration import Migrated
from faceproof.gallery.results import (
    Candidate,
    Doubt,
    Enrolled,
    Enrolment,
    Identification,
    Identified,
    Person,
    StoredFace,
)
from faceproof.gallery.syncing import SyncChange, Synced
from faceproof.gallery.watching import WatchEvent
from faceproof.geometry.faces import Face
from faceproof.media.images import read_image
from faceproof.metrics.image_quality import psnr, ssim
from faceproof.recognition.decisions import Side, Verdict
from faceproof.recognition.default_model import default_model, set_default_model
from faceproof.recognition.embeddings import Embeddings
from faceproof.recognition.inpainting.completer import Completion
from faceproof.recognition.jobs import Detections
from faceproof.recognition.model_list import download_model, model_spec, models
from faceproof.recognition.pooling.aggregator import Aggregate
from faceproof.recognition.recognizer import Recognizer
from faceproof.recognition.writers.aggregates import write_aggregate
from faceproof.recognition.writers.completions import WrittenCompletion, write_completions
from faceproof.recognition.writers.crops import WrittenCrops, write_crops
from faceproof.runtime.calibration import Calibration
from faceproof.runtime.export import export_model
from faceproof.runtime.normalisation import Normalisation
from faceproof.runtime.spec import Ancestor, ModelSpec
from faceproof.storage.cache_contents import CacheContents, CacheEntry, cache_contents, clear_cache

if TYPE_CHECKING:
    from faceproof.hardening.harden import Hardened, harden
    from faceproof.studies.files import shipped_studies
    from faceproof.studies.run import Studied, study
    from faceproof.synth.dataset import GeneratedFaces
    from faceproof.synth.generate import Generated, generate
    from faceproof.synth.generated_face import GeneratedFace
    from faceproof.training.recipe_files import recipes
    from faceproof.training.train import Trained, train

__version__ = "0.1.0"

# These are imported when they are first used, as they would slow the start of every program.
_LAZY_MODULES = {
    "hardening.harden": ("Hardened", "harden"),
    "studies.files": ("shipped_studies",),
    "studies.run": ("Studied", "study"),
    "synth.dataset": ("GeneratedFaces",),
    "synth.generate": ("Generated", "generate"),
    "synth.generated_face": ("GeneratedFace",),
    "training.recipe_files": ("recipes",),
    "training.train": ("Trained", "train"),
}


def __getattr__(name: str) -> Any:
    for module, names in _LAZY_MODULES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


__all__ = [
    "Aggregate",
    "Ancestor",
    "Audit",
    "CacheContents",
    "CacheEntry",
    "Calibration",
    "CalibrationError",
    "Candidate",
    "ClusterError",
    "Completion",
    "ConfigError",
    "DatasetError",
    "Degradation",
    "Detections",
    "Diagnosis",
    "Doubt",
    "DownloadError",
    "Embeddings",
    "Enrolled",
    "Enrolment",
    "Evaluation",
    "Face",
    "FaceproofError",
    "FaceproofWarning",
    "Failure",
    "Gallery",
    "GalleryError",
    "Generated",
    "GeneratedFace",
    "GeneratedFaces",
    "GroupedFace",
    "Groups",
    "Hardened",
    "Identification",
    "Identified",
    "MatchMap",
    "MediaError",
    "Migrated",
    "MissingExtraError",
    "ModelError",
    "ModelSpec",
    "NoFaceError",
    "Normalisation",
    "OutputError",
    "Person",
    "Recognizer",
    "Side",
    "SortedFolder",
    "StoredFace",
    "StressStep",
    "Stressed",
    "Studied",
    "SyncChange",
    "Synced",
    "Trained",
    "TrainingError",
    "UsageError",
    "Verdict",
    "WatchEvent",
    "WrittenCompletion",
    "WrittenCrops",
    "audit",
    "cache_contents",
    "calibrate",
    "clear_cache",
    "default_model",
    "doctor",
    "download_model",
    "evaluate",
    "evaluate_many",
    "export_model",
    "generate",
    "group",
    "harden",
    "match_map",
    "model_spec",
    "models",
    "psnr",
    "read_image",
    "recipes",
    "save_evaluations",
    "set_default_model",
    "shipped_studies",
    "ssim",
    "stress",
    "study",
    "train",
    "write_aggregate",
    "write_completions",
    "write_crops",
]

"""Find where a face recogniser fails, and make it fail less."""

from faceproof.degrade.conditions import Degradation
from faceproof.errors import (
    CalibrationError,
    DatasetError,
    FaceproofError,
    FaceproofWarning,
    Failure,
    GalleryError,
    MediaError,
    ModelError,
    NoFaceError,
    OutputError,
    UsageError,
)
from faceproof.evaluation.calibration import calibrate
from faceproof.evaluation.protocols import evaluate, evaluate_many
from faceproof.geometry.faces import Face
from faceproof.media.images import read_image
from faceproof.metrics.image_quality import psnr, ssim
from faceproof.recognition.decisions import Verdict
from faceproof.recognition.embeddings import Embeddings
from faceproof.recognition.gallery.gallery import Gallery
from faceproof.recognition.recognizer import Recognizer
from faceproof.report.evaluation_page import save_evaluations
from faceproof.runtime.catalog import models
from faceproof.runtime.spec import ModelSpec
from faceproof.workflows.audit import audit
from faceproof.workflows.crops import write_crops

__version__ = "0.1.0"

__all__ = [
    "CalibrationError",
    "DatasetError",
    "Degradation",
    "Embeddings",
    "Face",
    "FaceproofError",
    "FaceproofWarning",
    "Failure",
    "Gallery",
    "GalleryError",
    "MediaError",
    "ModelError",
    "ModelSpec",
    "NoFaceError",
    "OutputError",
    "Recognizer",
    "UsageError",
    "Verdict",
    "audit",
    "calibrate",
    "evaluate",
    "evaluate_many",
    "models",
    "psnr",
    "read_image",
    "save_evaluations",
    "ssim",
    "write_crops",
]

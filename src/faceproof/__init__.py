"""Find where a face recogniser fails, and make it fail less."""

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
from faceproof.evaluation.verification import evaluate
from faceproof.geometry.faces import Face
from faceproof.media.images import read_image
from faceproof.recognition.decisions import Verdict
from faceproof.recognition.embeddings import Embeddings
from faceproof.recognition.gallery.gallery import Gallery
from faceproof.recognition.recognizer import Recognizer
from faceproof.runtime.catalog import models
from faceproof.runtime.spec import ModelSpec
from faceproof.workflows.crops import write_crops

__version__ = "0.1.0"

__all__ = [
    "CalibrationError",
    "DatasetError",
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
    "calibrate",
    "evaluate",
    "models",
    "read_image",
    "write_crops",
]

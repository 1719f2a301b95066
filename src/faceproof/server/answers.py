"""Answer the requests that recognise. This runs in a worker process or a thread, and knows nothing of HTTP."""

import base64
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from faceproof.auditing.one_pair import match_map, stress
from faceproof.errors import Failure, UsageError
from faceproof.gallery.gallery import Gallery
from faceproof.media.images import encode_image
from faceproof.media.inputs import NamedSource
from faceproof.recognition.checks import CheckArgument
from faceproof.recognition.decisions import evidence_text
from faceproof.recognition.jobs import no_face
from faceproof.recognition.model_list import models
from faceproof.recognition.options import RecognizerOptions
from faceproof.recognition.recognizer import Recognizer, backend_of, build_recognizer, model_facts
from faceproof.runtime.catalog import ROBUST_MODELS

Answer = dict[str, Any]


class Answers:
    """Each worker gets a copy, and so holds the networks and the gallery's faces once."""

    def __init__(self, recognizer: Recognizer, database: Path, check: CheckArgument | None) -> None:
        self.recognizer, self._database, self._check = recognizer, database, check
        self._recognizers = {backend_of(recognizer).label: recognizer}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Answers, (self.recognizer, self._database, self._check)

    def __call__(self, requests: list[Callable[["Answers"], Any]]) -> list[Any]:
        return [request(self) for request in requests]

    @cached_property
    def gallery(self) -> Gallery:
        return Gallery(self._database, self.recognizer, check=self._check)

    def warm_up(self) -> None:
        backend_of(self.recognizer).warm_up()

    def model_names(self) -> list[str]:
        """Return the gallery's model, and the named ones whose files are here. A client never starts a download."""
        present = [row["name"] for row in models() if row["kind"] == "recognizer" and row["present"]]
        own = backend_of(self.recognizer).label
        return [own, *(name for name in present if name != own)]

    def detect(self, source: NamedSource) -> Answer:
        (found,) = self.recognizer.detect_many([source])
        if isinstance(found, Failure) or not found.faces:
            raise found.error if isinstance(found, Failure) else no_face(source).error
        return found.to_dict()

    def embed(self, source: NamedSource, *, all_faces: bool) -> Answer:
        table = self.recognizer.embed_many([source], all_faces=all_faces)
        if table.failed:
            raise table.failed[0].error
        boxes = [None if np.isnan(box).any() else box.astype(float).round(2).tolist() for box in table.boxes]
        rows = {"embeddings": table.embeddings.tolist(), "boxes": boxes, "coherence": table.coherence.tolist()}
        return (
            {"path": source.name, "fingerprint": table.fingerprint, "failed": []} | rows | model_facts(self.recognizer)
        )

    def identify(self, source: NamedSource, **options: Any) -> Answer:
        (found,) = self.gallery.identify_many([source], **options)
        if isinstance(found, Failure):
            raise found.error
        faces = [
            face.to_dict() | ({"picture": _data_url(face.portrait)} if face.portrait else {}) for face in found.faces
        ]
        return {"path": found.path, "faces": faces}

    def enrol(self, source: NamedSource, *, name: str, **options: Any) -> Answer:
        upload = replace(source, name=f"<upload: {source.name}>")  # A recorded name must never pass for a path.
        report = self.gallery.add(name, upload, **options)
        if report.failed:
            raise report.failed[0].error
        return report.to_dict() | model_facts(self.recognizer)

    def verify(self, a: NamedSource, b: NamedSource, *, model: str | None, **options: Any) -> Answer:
        recognizer = self._named(model)
        verdict, calibration = recognizer.verify(a, b, check=self._check, **options), recognizer.spec.calibration
        sentence = evidence_text(verdict.evidence, calibration) if calibration and verdict.evidence else None
        return verdict.to_dict() | {"evidence_text": sentence} | model_facts(recognizer)

    def stress(self, a: NamedSource, b: NamedSource, *, model: str | None, **options: Any) -> Answer:
        result = stress(self._named(model), a, b, **options)
        steps = [vars(step) | {"image": None, "picture": _data_url(step.image)} for step in result.steps]
        return {"unit": result.unit, "breaking_step": result.breaking_step, "steps": steps}

    def match_map(self, a: NamedSource, b: NamedSource, *, model: str | None) -> Answer:
        result = match_map(self._named(model), a, b)
        return {"picture": _data_url(result.image), "losses": result.losses.round(4).tolist()}

    def _named(self, model: str | None) -> Recognizer:
        if model is None:
            return self.recognizer
        with self._lock:
            if model not in self._recognizers:
                if model not in self.model_names():
                    raise UsageError(f"This server has no such model. Choose from {', '.join(self.model_names())}.")
                # A hardened model comes with all that --robust brings, such as its detector.
                plain = {robust: name for name, robust in ROBUST_MODELS.items()}.get(model)
                engine = backend_of(self.recognizer).options.engine
                options = RecognizerOptions(plain or model, robust=bool(plain), engine=engine)
                self._recognizers[model] = build_recognizer(options)
            return self._recognizers[model]


def _data_url(picture: np.ndarray | bytes) -> str:
    jpeg = picture if isinstance(picture, bytes) else encode_image(picture, ".jpg", 88)
    return "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()

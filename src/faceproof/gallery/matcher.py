"""A gallery's file together with the recogniser that belongs to it, and the search that decides on a name."""

from dataclasses import replace

import numpy as np

from faceproof.errors import UsageError
from faceproof.gallery.contents import StoredFaces, StoredModel
from faceproof.gallery.enrolled_recognizer import check_model, enrolled_recognizer, warn_of_other_detector
from faceproof.gallery.record import describe_model
from faceproof.gallery.results import Candidate, Identification
from faceproof.gallery.search import nearest_people, thresholds_of
from faceproof.gallery.store import Store
from faceproof.recognition.backend import Backend
from faceproof.recognition.checks import FaceCheck
from faceproof.recognition.decisions import OperatingPoint
from faceproof.recognition.face_templates import FaceTemplate
from faceproof.recognition.recognizer import Recognizer, backend_of

OWN_THRESHOLD_DEPTH = 5  # A less similar person may match where a more similar one does not, so this many are tried.


class Matcher:
    """Without a given recogniser, the gallery's own is loaded when it is first needed."""

    def __init__(self, store: Store, given: Backend | None, check: FaceCheck | None = None) -> None:
        self.store, self.given, self.check = store, given, check
        self._loaded: tuple[object, Backend] | None = None  # The first is the `_identity` that it was loaded for.
        if given is not None:
            self.backend()

    def backend(self) -> Backend:
        """Return the given recogniser, or else the gallery's own, which changes if the file is replaced."""
        return self._backend_for(self.store.model())

    def detecting_backend(self) -> Backend:
        """Do the same, and warn if its detector is not the gallery's. The faces are read too, as a search follows."""
        stored = self.store.contents.get().model
        backend = self._backend_for(stored)
        warn_of_other_detector(self.store.path, stored, backend)
        return backend

    def bind_model(self, backend: Backend, dimensions: int) -> None:
        """Tie a new gallery to this recogniser, inside the transaction of its first face."""
        if self.store.model() is None:
            self.store.set_model(describe_model(backend, dimensions))
            self._loaded = _identity(self.store.model()), backend
        check_model(self.store.path, self.store.model(), backend, dimensions)

    def search(
        self,
        queries: list[FaceTemplate],
        top: int,
        fpir: float,
        threshold: float | None,
        backend: Backend | None = None,  # This is the one that embedded the queries, if they were embedded here.
    ) -> list[Identification]:
        if top < 1:
            raise UsageError(f"The number of candidates must be at least 1, not {top}.")
        contents = self.store.contents.get()
        backend = backend or self._backend_for(contents.model)
        check_model(self.store.path, contents.model, backend, *{len(query.embedding) for query in queries})
        faces = contents.faces
        point = fitted_point(backend.operating_point(fpir, threshold, len(faces.people)), faces)
        depth = max(top, OWN_THRESHOLD_DEPTH) if point.mixture else top
        nearest = nearest_people(faces, np.array([query.embedding for query in queries]), depth)
        results = []
        for query, rows in zip(queries, nearest, strict=True):
            candidates = [] if query.veto else ranked_candidates(point, faces, contents.names, query, rows)[:top]
            name = candidates[0].name if candidates and candidates[0].match else None
            details = (query.face, query.time, query.times, query.track, query.inpainted, query.veto, query.portrait)
            results.append(Identification(name, candidates, point.rate, point.extrapolated, *details))
        return results

    def _backend_for(self, stored: StoredModel | None) -> Backend:
        backend, loaded = self.given, self._loaded
        if backend is None:
            if loaded is None or loaded[0] != _identity(stored):
                recognizer = Recognizer() if stored is None else enrolled_recognizer(self.store.path, stored)
                loaded = self._loaded = _identity(stored), backend_of(recognizer)
            backend = loaded[1]
        check_model(self.store.path, stored, backend)
        return backend


def fitted_point(point: OperatingPoint, faces: StoredFaces) -> OperatingPoint:
    """`add_embeddings` takes any vectors, but a cohort fits only its model's. For others the flat threshold holds."""
    is_foreign = point.mixture and point.mixture.weights.shape[1] != faces.embeddings.shape[1]
    return replace(point, score=None) if is_foreign else point


def ranked_candidates(
    point: OperatingPoint, faces: StoredFaces, names: dict[int, str], query: FaceTemplate, rows: np.ndarray
) -> list[Candidate]:
    """Compare a query with the faces in these rows. Those that match come first, and otherwise the order is kept."""
    candidates = [
        Candidate(
            names[int(faces.people[row])],
            min(float(faces.embeddings[row] @ query.embedding), 1.0),
            needed / (query.coherence * float(faces.coherence[row])),
        )
        for row, needed in zip(rows, thresholds_of(point, faces, query, rows).tolist(), strict=True)
    ]
    return sorted(candidates, key=lambda candidate: not candidate.match)


def _identity(stored: StoredModel | None) -> object:
    return stored and (stored.source, stored.fingerprint, stored.record)

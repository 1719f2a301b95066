"""Find faces that may be stored under the wrong name: one at a time as they are enrolled, or in a whole gallery."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cache

import numpy as np

from faceproof.gallery.contents import StoredFaces
from faceproof.gallery.matcher import OWN_THRESHOLD_DEPTH, Matcher, fitted_point, ranked_candidates
from faceproof.gallery.neighbours import nearest_neighbours
from faceproof.gallery.results import Candidate, Doubt, StoredFace
from faceproof.gallery.search import nearest_people
from faceproof.parallel.progress import progress
from faceproof.recognition.backend import Backend
from faceproof.recognition.decisions import DEFAULT_FPIR, OperatingPoint, lowest_rate, operating_point
from faceproof.recognition.face_templates import FaceTemplate

_OWN_NEIGHBOURS = 16
_NEIGHBOURS = 32  # Someone else is looked for among this many of a face's nearest.


def doubt_about_new_face(matcher: Matcher, backend: Backend, name: str, face: FaceTemplate, path: str) -> str | None:
    """Return a sentence if the face matches someone else, or none of the person's faces. That needs a calibration."""
    person = matcher.store.person(name)
    contents = matcher.store.contents.get()
    faces = contents.faces
    if backend.model.spec.calibration is None or faces.embeddings.shape[1] != len(face.embedding):
        return None
    own_rows = np.flatnonzero(faces.people == person)
    own_rows = own_rows[np.argsort(-(faces.embeddings[own_rows] @ face.embedding))]
    (nearest,) = nearest_people(faces, face.embedding[None], OWN_THRESHOLD_DEPTH + 1)

    def best(rows: np.ndarray, comparisons: int) -> Candidate | None:
        point = fitted_point(_point(backend, None, comparisons), faces)
        return next(iter(ranked_candidates(point, faces, contents.names, face, rows)), None)

    own = best(own_rows[:_OWN_NEIGHBOURS], len(own_rows))
    other = best(nearest[faces.people[nearest] != person], len(faces.people) - len(own_rows))
    reason = _reason(name, own if own and not own.match else None, other if other and other.match else None)
    return reason and f"The face in {path} {reason}."


def find_doubts(matcher: Matcher, threshold: float | None) -> list[Doubt]:
    """Return the doubtful faces of a gallery. Those with both kinds of doubt come first, and then the clearer."""
    backend = matcher.backend()
    backend.operating_point(DEFAULT_FPIR, threshold)  # This refuses a model that has no thresholds.
    faces, stored, names = matcher.store.all_faces()
    if not stored:
        return []
    check = _GalleryCheck(backend, threshold, faces, names)
    strays = check.strays()
    others = check.matches_with_others(strays)
    doubts = [_doubt(stored[row], strays.get(row), others.get(row)) for row in sorted({*strays, *others})]
    return sorted(doubts, key=_rank)


@dataclass(frozen=True, eq=False)
class _GalleryCheck:
    backend: Backend
    threshold: float | None
    faces: StoredFaces
    names: dict[int, str]

    def strays(self) -> dict[int, Candidate]:
        """Return the rows that no chain of matches links to their person's largest group, each with its best try.

        Two wrong photos of one stranger match each other, so a single match does not clear a face.
        """
        rows_by_person = defaultdict(list)
        for row, person in enumerate(self.faces.people.tolist()):
            rows_by_person[person].append(row)
        point_for = cache(lambda count: fitted_point(_point(self.backend, self.threshold, count), self.faces))
        strays = {}
        for rows in progress([np.array(rows) for rows in rows_by_person.values() if len(rows) > 1], "Checking people"):
            point = point_for(len(rows) - 1)
            groups = self._linked_groups(rows, point)
            sizes = np.bincount(groups)
            has_core = (sizes == sizes.max()).sum() == 1
            for row, group in zip(rows.tolist(), groups, strict=True):
                if not (has_core and group == sizes.argmax()):
                    rest = rows[groups == sizes.argmax()] if has_core else rows[groups != group]
                    nearest = rest[np.argmax(self.faces.embeddings[rest] @ self.faces.embeddings[row])]
                    strays[row] = self._candidates(point, row, np.array([nearest]))[0]
        return strays

    def matches_with_others(self, strays: dict[int, Candidate]) -> dict[int, Candidate]:
        """Return the rows that match someone else. A face is not doubted just because a stray copy of it exists."""
        faces, is_stray = self.faces, np.isin(np.arange(len(self.faces.people)), list(strays))
        point = fitted_point(_point(self.backend, self.threshold, len(faces.people) - 1), faces)
        rows = np.arange(len(faces.people))
        matches = {}
        for block, nearest in nearest_neighbours(faces.embeddings, rows, rows, _NEIGHBOURS, people=faces.people):
            for row, near in zip(block.tolist(), nearest, strict=True):
                counts = (faces.people[near] != faces.people[row]) & (is_stray[row] | ~is_stray[near])
                candidates = self._candidates(point, row, near[counts][:OWN_THRESHOLD_DEPTH])
                if candidates and candidates[0].match:
                    matches[row] = candidates[0]
        return matches

    def _linked_groups(self, rows: np.ndarray, point: OperatingPoint) -> np.ndarray:
        """Return a group's number for each of one person's faces."""
        means = self.faces.embeddings[rows] * self.faces.coherence[rows, None]
        links = []
        for start in range(0, len(rows), 256):
            block = means[start : start + 256]
            in_block, partners = np.nonzero(block @ means.T >= point.thresholds(block, means))
            links.append(_spanning_links(in_block + start, partners, len(rows)))
        first, second = np.concatenate(links, axis=1)
        return _groups(first, second, len(rows))

    def _candidates(self, point: OperatingPoint, row: int, others: np.ndarray) -> list[Candidate]:
        face = FaceTemplate(self.faces.embeddings[row], coherence=float(self.faces.coherence[row]))
        return ranked_candidates(point, self.faces, self.names, face, others)


def _groups(first: np.ndarray, second: np.ndarray, count: int) -> np.ndarray:
    from scipy.sparse import coo_array, csgraph  # At the top, this would slow the start of every command.

    graph = coo_array((np.ones(len(first), bool), (first, second)), shape=(count, count))
    groups: np.ndarray = csgraph.connected_components(graph, directed=False)[1]
    return groups


def _spanning_links(first: np.ndarray, second: np.ndarray, count: int) -> np.ndarray:
    """Return links (2, N) that give the same groups as these, but whose number is at most that of the faces."""
    groups = _groups(first, second, count)
    links = np.stack([np.arange(count), np.unique(groups, return_index=True)[1][groups]])
    return links[:, links[0] != links[1]]


def _point(backend: Backend, threshold: float | None, comparisons: int) -> OperatingPoint:
    """Return the point at which one stranger in a hundred matches any of this many faces."""
    spec = backend.model.spec
    rate = max(DEFAULT_FPIR, lowest_rate(spec.calibration, comparisons)) if spec.calibration else DEFAULT_FPIR
    return operating_point(spec, rate, threshold, comparisons, flat=backend.options.flat_threshold)


def _reason(name: str, own: Candidate | None, other: Candidate | None) -> str | None:
    def figures(candidate: Candidate) -> str:
        return f"(similarity {candidate.similarity:.3f}, threshold {candidate.threshold:.3f})"

    reasons = [f'does not match the other faces of "{name}" {figures(own)}'] if own else []
    reasons += [f'matches "{other.name}" {figures(other)}'] if other else []
    return ", and ".join(reasons) or None


def _doubt(face: StoredFace, own: Candidate | None, other: Candidate | None) -> Doubt:
    return Doubt(face, own, other, f'Face {face.id} of "{face.name}" {_reason(face.name, own, other)}.')


def _rank(doubt: Doubt) -> tuple[int, float]:
    candidates = [candidate for candidate in (doubt.own, doubt.other) if candidate]
    return -len(candidates), -sum(abs(candidate.similarity - candidate.threshold) for candidate in candidates)

"""Read a photo, a video or a set of files that show one person, and pool them into one template."""

import heapq
from collections.abc import Iterable
from dataclasses import replace

from faceproof.errors import Failure, NoFaceError
from faceproof.media.discovery import Sources
from faceproof.media.inputs import describe
from faceproof.parallel.workers import Workers
from faceproof.recognition.aligner import FaceSelection
from faceproof.recognition.decisions import Side
from faceproof.recognition.face_templates import FaceTemplate
from faceproof.recognition.jobs import FusingScanJob, Scan, ScanJob, expand_sources
from faceproof.recognition.pipeline import Pipeline
from faceproof.recognition.pooling.methods import find_strangers

_MAX_FILES_WITH_CROPS = 200


def read_person(
    pipeline: Pipeline, sources: Sources, workers: Workers, selection: FaceSelection, threshold: float | None = None
) -> tuple[FaceTemplate, Side]:
    """Return the pooled template and an account of what went into it. Files that show a stranger are left out."""
    name = describe(sources)
    job_class = FusingScanJob if pipeline.pooling.aggregator and pipeline.takes_crops else ScanJob
    job = job_class(pipeline, selection, threshold=threshold)
    scans, left_out = _collect(job.run(expand_sources(sources), "Reading", workers))
    if not scans:
        if len(left_out) == 1:
            raise left_out[0].error
        example = f" {left_out[0].error}" if left_out else ""
        raise NoFaceError(f"None of the {len(left_out)} files of {name} gave a face.{example}")
    strangers = find_strangers([scan.people[0] for scan in scans], pipeline.model.spec.calibration)
    kept = []
    for scan, is_stranger in zip(scans, strangers, strict=True):
        if is_stranger:
            error = NoFaceError(f"{scan.path} seems to show someone else than the rest of {name}.")
            left_out.append(Failure(scan.path, error))
        else:
            kept.append(scan.people[0])
    person = pipeline.pooling(kept)
    return person, Side(name, person.face, person.faces_seen, person.count, left_out, person.inpainted, person.veto)


def _collect(results: Iterable[Scan | Failure]) -> tuple[list[Scan], list[Failure]]:
    """Only the best files keep their crops, so that memory does not grow with a set beyond its embeddings."""
    scans: list[Scan] = []
    failures: list[Failure] = []
    with_crops: list[tuple[float, int]] = []  # This is a heap of qualities and indices into `scans`.
    for result in results:
        if isinstance(result, Failure):
            failures.append(result)
            continue
        if result.people[0].groups:
            heapq.heappush(with_crops, (result.people[0].quality, len(scans)))
        scans.append(result)
        if len(with_crops) > _MAX_FILES_WITH_CROPS:
            _, worst = heapq.heappop(with_crops)
            scans[worst] = Scan(scans[worst].path, [replace(scans[worst].people[0], groups=())])
    return scans, failures

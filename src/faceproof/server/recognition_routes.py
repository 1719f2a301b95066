"""The routes that detect, embed, verify and identify, and those that examine one pair."""

from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Depends, File, Form, Request, UploadFile

from faceproof.auditing.one_pair import match_map, stress
from faceproof.errors import Failure, UsageError
from faceproof.media.inputs import NamedSource
from faceproof.recognition.decisions import DEFAULT_FMR, DEFAULT_FPIR, evidence_text
from faceproof.recognition.jobs import no_face
from faceproof.recognition.recognizer import model_facts
from faceproof.server import schemas
from faceproof.server.service import Served, data_url


async def refuse_query(request: Request) -> None:
    """A rate in the address would otherwise be ignored, and the default one used without a word."""
    if request.query_params:
        raise UsageError(f"Send {', '.join(request.query_params):.80} as a field of the form, and not in the address.")


router = APIRouter(prefix="/v1", tags=["Recognition"], dependencies=[Depends(refuse_query)])

Media = Annotated[UploadFile, File(description="A photo or a video.")]
Photo = Annotated[UploadFile, File(description="A photo.")]
Fmr = Annotated[float, Form(gt=0, lt=1, description="The share of pairs of strangers that may match.")]
Threshold = Annotated[float | None, Form(ge=-1, le=1, description="A cosine similarity, which replaces the rate.")]
Model = Annotated[str | None, Form(description="One of the `models` of /v1/setup. The default is the gallery's.")]


@router.post("/detect", response_model=schemas.Detected, response_model_exclude_unset=True)
async def detect(service: Served, file: Media) -> Any:
    """Find the faces in a photo, or in a video's frames."""

    def work(source: NamedSource) -> Any:
        (found,) = service.recognizer.detect_many([source])
        if isinstance(found, Failure) or not found.faces:
            raise found.error if isinstance(found, Failure) else no_face(source).error
        return found.to_dict()

    return await service.run_on(work, file)


@router.post("/embed", response_model=schemas.Embedded)
async def embed(
    service: Served, file: Media, all_faces: Annotated[bool, Form(description="Embed every face.")] = False
) -> Any:
    """Embed the most prominent face of a photo, or the main person of a video."""

    def work(source: NamedSource) -> Any:
        table = service.recognizer.embed_many([source], all_faces=all_faces)
        if table.failed:
            raise table.failed[0].error
        boxes = [None if np.isnan(box).any() else box.astype(float).round(2).tolist() for box in table.boxes]
        rows = {"embeddings": table.embeddings.tolist(), "boxes": boxes, "coherence": table.coherence.tolist()}
        return {"path": source.name, "fingerprint": table.fingerprint, "failed": []} | rows

    return await service.run_on(work, file) | model_facts(service.recognizer)


@router.post("/identify", response_model=schemas.Identified, response_model_exclude_unset=True)
async def identify(
    service: Served,
    file: Media,
    fpir: Annotated[float, Form(gt=0, lt=1, description="The share of strangers who may get a name.")] = DEFAULT_FPIR,
    threshold: Threshold = None,
    top: Annotated[int, Form(ge=1, le=100, description="The number of candidates for each face.")] = 3,
    pictures: Annotated[bool, Form(description="Add a `picture` of each face, cut from the upload.")] = False,
) -> Any:
    """Name the people in a photo or a video."""

    def work(source: NamedSource) -> Any:
        (found,) = service.gallery.identify_many([source], top=top, fpir=fpir, threshold=threshold, portraits=pictures)
        if isinstance(found, Failure):
            raise found.error
        faces = [
            face.to_dict() | ({"picture": data_url(face.portrait)} if face.portrait else {}) for face in found.faces
        ]
        return {"path": found.path, "faces": faces}

    return await service.run_on(work, file)


@router.post("/verify", response_model=schemas.Verdict)
async def verify(
    service: Served, a: Media, b: Media, fmr: Fmr = DEFAULT_FMR, threshold: Threshold = None, model: Model = None
) -> Any:
    """Decide whether two photos or videos show the same person."""

    def work(first: NamedSource, second: NamedSource) -> Any:
        recognizer = service.recognizer_named(model)
        verdict = recognizer.verify(first, second, fmr=fmr, threshold=threshold, check=service.settings.check)
        calibration = recognizer.spec.calibration
        sentence = evidence_text(verdict.evidence, calibration) if calibration and verdict.evidence else None
        return verdict.to_dict() | {"evidence_text": sentence} | model_facts(recognizer)

    return await service.run_on(work, a, b)


@router.post("/stress", response_model=schemas.Stressed)
async def stress_pair(
    service: Served,
    a: Photo,
    b: Photo,
    condition: Annotated[str, Form(description="One of the `conditions` of /v1/setup.")],
    fmr: Fmr = DEFAULT_FMR,
    threshold: Threshold = None,
    model: Model = None,
) -> Any:
    """Degrade the second photo step by step, and decide at each step."""

    def work(first: NamedSource, second: NamedSource) -> Any:
        result = stress(service.recognizer_named(model), first, second, condition, fmr=fmr, threshold=threshold)
        steps = [vars(step) | {"picture": data_url(step.image)} for step in result.steps]
        return {"unit": result.unit, "breaking_step": result.breaking_step, "steps": steps}

    return await service.run_on(work, a, b, is_slow=True)


@router.post("/map", response_model=schemas.MatchMap)
async def map_pair(service: Served, a: Photo, b: Photo, model: Model = None) -> Any:
    """Measure which parts of the second face the similarity rests on."""

    def work(first: NamedSource, second: NamedSource) -> Any:
        result = match_map(service.recognizer_named(model), first, second)
        return {"picture": data_url(result.image), "losses": result.losses.round(4).tolist()}

    return await service.run_on(work, a, b, is_slow=True)

"""The routes that detect, embed, verify and identify, and those that examine one pair."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, File, Form, Request, UploadFile

from faceproof.errors import UsageError
from faceproof.recognition.decisions import DEFAULT_FMR, DEFAULT_FPIR
from faceproof.server import schemas
from faceproof.server.answers import Answers
from faceproof.server.service import Served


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
    return await service.answer(Answers.detect, file)


@router.post("/embed", response_model=schemas.Embedded)
async def embed(
    service: Served, file: Media, all_faces: Annotated[bool, Form(description="Embed every face.")] = False
) -> Any:
    """Embed the most prominent face of a photo, or the main person of a video."""
    return await service.answer(Answers.embed, file, all_faces=all_faces)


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
    return await service.answer(Answers.identify, file, top=top, fpir=fpir, threshold=threshold, portraits=pictures)


@router.post("/verify", response_model=schemas.Verdict)
async def verify(
    service: Served, a: Media, b: Media, fmr: Fmr = DEFAULT_FMR, threshold: Threshold = None, model: Model = None
) -> Any:
    """Decide whether two photos or videos show the same person."""
    return await service.answer(Answers.verify, a, b, model=model, fmr=fmr, threshold=threshold)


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
    return await service.answer(
        Answers.stress, a, b, is_slow=True, model=model, condition=condition, fmr=fmr, threshold=threshold
    )


@router.post("/map", response_model=schemas.MatchMap)
async def map_pair(service: Served, a: Photo, b: Photo, model: Model = None) -> Any:
    """Measure which parts of the second face the similarity rests on."""
    return await service.answer(Answers.match_map, a, b, is_slow=True, model=model)

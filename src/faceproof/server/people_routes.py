"""The routes that enrol, list, correct and erase."""

from typing import Annotated, Any

from fastapi import APIRouter, Form, HTTPException, Query, Response

from faceproof.media.images import encode_image
from faceproof.recognition.boxes import box_from_text
from faceproof.server import schemas
from faceproof.server.answers import Answers
from faceproof.server.recognition_routes import Media
from faceproof.server.service import Served

router = APIRouter(prefix="/v1", tags=["People"])

JPEG: dict[int | str, dict[str, Any]] = {
    200: {"content": {"image/jpeg": {"schema": {"type": "string", "format": "binary"}}}}
}
_ALREADY_STORED: dict[int | str, dict[str, Any]] = {
    200: {"model": schemas.Enrolment, "description": "It was stored already."}
}


@router.post("/faces", status_code=201, response_model=schemas.Enrolment, responses=_ALREADY_STORED)
async def enrol(
    service: Served,
    response: Response,
    name: Annotated[schemas.Name, Form()],
    file: Media,
    box: Annotated[str | None, Form(description="The face to enrol, as X1,Y1,X2,Y2.")] = None,
    strict: Annotated[bool, Form(description="Refuse a face that seems to be someone else's.")] = False,
) -> Any:
    """Enrol the most prominent face of a photo, or the main person of a video. It is on the disk when this answers."""
    edges = None if box is None else box_from_text(box)
    options: dict[str, Any] = {"name": name, "box": edges, "strict": strict, "keep_crops": service.settings.keep_crops}
    report = await service.answer(Answers.enrol, file, **options)
    response.status_code = 201 if report["added"] else 200
    return report


@router.get("/people", response_model=schemas.People)
def list_people(
    service: Served,
    search: Annotated[str, Query(max_length=1000, description="A part of the name, in any case.")] = "",
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> Any:
    """List people by name, a page at a time."""
    gallery = service.gallery
    page = {
        "people": list(map(vars, gallery.people(search, offset=offset, limit=limit))),
        "offset": offset,
        "limit": limit,
    }
    return page | {"total": gallery.count_people(search), "model": gallery.model, "detector": gallery.detector}


@router.get("/people/{person}", response_model=schemas.PersonFaces)
def show_person(service: Served, person: int) -> Any:
    """List a person's faces."""
    name = service.gallery.person(person).name
    return {"id": person, "name": name, "faces": list(map(vars, service.gallery.faces(name)))}


@router.patch("/people/{person}", response_model=schemas.Person)
def rename_person(service: Served, person: int, body: schemas.Naming) -> Any:
    """Give a person another name."""
    service.gallery.rename(service.gallery.person(person).name, body.name)
    return vars(service.gallery.person(person))


@router.post("/people/{person}/merge", response_model=schemas.Person)
def merge_person(service: Served, person: int, body: schemas.Merging) -> Any:
    """Give all of a person's faces to another, who is returned."""
    gallery = service.gallery
    gallery.merge(gallery.person(person).name, gallery.person(body.into).name)
    return vars(gallery.person(body.into))


@router.delete("/people/{person}", response_model=schemas.Erased)
def erase_person(service: Served, person: int) -> Any:
    """Erase a person and all their data."""
    name = service.gallery.person(person).name
    return {"removed": [name], "faces": service.gallery.remove(name)}


@router.patch("/faces/{face}", response_model=schemas.StoredFace)
def move_face(service: Served, face: int, body: schemas.Naming) -> Any:
    """Put a face under another name, which may be new."""
    service.gallery.move(face, body.name)
    return vars(next(stored for stored in service.gallery.faces(body.name) if stored.id == face))


@router.delete("/faces/{face}", response_model=schemas.Erased)
def erase_face(service: Served, face: int) -> Any:
    """Erase one face. A person who has no other is erased too."""
    return {"removed": [], "faces": service.gallery.remove_faces(face)}


@router.get("/faces/{face}/picture", response_class=Response, responses=JPEG)
async def show_face(service: Served, face: int) -> Response:
    """Return a face's picture, if its crop was kept or its photo is still there."""
    picture = await service.photos.run(lambda: service.gallery.picture(face))
    if picture is None:
        raise HTTPException(404, "No crop of this face was kept, and its photo is gone or has changed.")
    return Response(encode_image(picture, ".jpg"), media_type="image/jpeg")


@router.get("/doubts", response_model=schemas.Doubts)
async def list_doubts(service: Served) -> Any:
    """Find the faces that may be under the wrong name, as `gallery check` does."""
    return {"doubts": [doubt.to_dict() for doubt in await service.slow.run(service.gallery.check)]}

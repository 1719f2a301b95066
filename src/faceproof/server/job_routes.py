"""The routes that sort and audit the folders which were named when the server started."""

import json
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query
from fastapi.responses import FileResponse, HTMLResponse, Response

from faceproof.gallery.grouping.editing import SortedFolder
from faceproof.media.images import encode_image, read_image
from faceproof.recognition.recognizer import model_facts
from faceproof.server import schemas
from faceproof.server.people_routes import JPEG
from faceproof.server.service import Served, Service

router = APIRouter(prefix="/v1", tags=["Sorting and audits"])

_PREVIEW_CROPS = 8
# A report brings its own styles and pictures. It runs no script, and is kept apart from the pages' origin.
_REPORT_POLICY = "sandbox allow-modals; default-src 'none'; style-src 'unsafe-inline'; img-src data:"


@router.get("/groups", response_model=schemas.Groups)
def list_groups(
    service: Served, offset: Annotated[int, Query(ge=0)] = 0, limit: Annotated[int, Query(ge=1, le=1000)] = 100
) -> Any:
    """Tell how the sorting is going, and list a page of groups, the largest first, each with a few crops."""
    job, groups = service.job_state("group"), list(_sorted(service).groups().items())
    page = [_group(name, crops, _PREVIEW_CROPS) for name, crops in groups[offset : offset + limit]]
    return {"job": job, "groups": page, "total": len(groups)}


@router.post("/groups", status_code=202)
def start_sorting(service: Served) -> schemas.JobState:
    """Sort the photos that are new, as `group --update --gallery` does."""
    photos, settings = _named(service.settings.photos, "--photos"), service.settings
    arguments = [str(photos), "--update", "--out", str(_groups_folder(service))]
    return service.start_job("group", [*arguments, "--gallery", str(settings.database.absolute())])


@router.delete("/groups/job")
def cancel_sorting(service: Served) -> schemas.JobState:
    """Stop sorting. The next run goes on from there."""
    return service.cancel_job("group")


@router.get("/group", response_model=schemas.Group)
def show_group(service: Served, group: str) -> Any:
    """List all crops of a group."""
    return _group(group, _sorted(service).crops(group))


@router.patch("/group", response_model=schemas.Group)
def regroup(service: Served, group: str, body: schemas.Regrouping) -> Any:
    """Name a group, merge it into the one that has this name, or split some of its crops off."""
    folder = _sorted(service)
    name = folder.rename(group, body.name) if body.crops is None else folder.move(group, body.crops, body.name)
    return _group(name, folder.crops(name))


@router.get("/group/crop", response_class=Response, responses=JPEG)
def show_crop(service: Served, group: str, crop: str) -> Response:
    """Return one crop of a group."""
    for file in _sorted(service).crops(group):
        if file.name == crop:
            return Response(encode_image(read_image(file), ".jpg"), media_type="image/jpeg")
    raise HTTPException(404, "This group has no such crop.")


@router.post("/group/enrol", response_model=schemas.Enrolment)
async def enrol_group(service: Served, group: str) -> Any:
    """Enrol a group's crops under its name."""

    def work() -> Any:
        return service.gallery.add(group, _sorted(service).crops(group), keep_crops=service.settings.keep_crops)

    return (await service.slow.run(work)).to_dict() | model_facts(service.recognizer)


@router.get("/audits", response_model=schemas.Audits)
def list_audits(service: Served) -> Any:
    """Tell how the running audit is going, and list the reports, the newest first."""
    job, reports = service.job_state("audit"), []
    for name, report in _reports(service).items():
        with suppress(OSError, ValueError, KeyError):  # It is still being written.
            decision = json.loads(report.with_name("summary.json").read_bytes())["recommendation"]
            recommendation = [decision["headline"], *decision["reasons"]]
            reports.append({"id": name, "finished": report.stat().st_mtime, "recommendation": recommendation})
    return {"job": job, "reports": reports}


@router.post("/audits", status_code=202)
def start_audit(service: Served, body: schemas.AuditRequest) -> schemas.JobState:
    """Audit this server's model."""
    data, folder = _named(service.settings.data, "--data"), _audits_folder(service)
    # An audit that was cancelled has left its progress in its folder, and the next one goes on from there.
    unfinished = (out for out in folder.glob("????-??-??-??????") if out.name not in _reports(service))
    out = next(unfinished, folder / time.strftime("%Y-%m-%d-%H%M%S"))
    return service.start_job("audit", [str(data), "--out", str(out), *(["--quick"] if body.quick else [])])


@router.delete("/audits/job")
def cancel_audit(service: Served) -> schemas.JobState:
    """Stop the running audit."""
    return service.cancel_job("audit")


@router.get("/audits/{audit}/report", response_class=HTMLResponse)
def show_report(service: Served, audit: str) -> FileResponse:
    """Return an audit's page."""
    if (report := _reports(service).get(audit)) is None:
        raise HTTPException(404, "There is no such audit.")
    return FileResponse(report, headers={"Content-Security-Policy": _REPORT_POLICY})


def _named(folder: Path | None, flag: str) -> Path:
    if folder is None:
        raise HTTPException(409, f"This server was started without {flag}. Start it again with {flag} FOLDER.")
    return folder.absolute()


def _groups_folder(service: Service) -> Path:
    return service.settings.out.absolute() / "groups"


def _audits_folder(service: Service) -> Path:
    return service.settings.out.absolute() / "audits"


def _sorted(service: Service) -> SortedFolder:
    return SortedFolder(_groups_folder(service))


def _group(name: str, crops: list[Path], most: int | None = None) -> dict[str, object]:
    return {"name": name, "faces": len(crops), "crops": [crop.name for crop in crops[:most]]}


def _reports(service: Service) -> dict[str, Path]:
    return {file.parent.name: file for file in sorted(_audits_folder(service).glob("*/report.html"), reverse=True)}

"""Put the routes, the pages and the guards together, and turn errors into answers."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import APIRouter, Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, PlainTextResponse, RedirectResponse, Response
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from starlette.exceptions import HTTPException

from faceproof.auditing.one_pair import STRESS_CONDITIONS
from faceproof.errors import ITEM_ERRORS, CalibrationError, FaceproofError, GalleryError, OutputError, UsageError
from faceproof.gallery.database import UnusableGalleryError
from faceproof.gallery.store import NotEnrolledError
from faceproof.recognition.recognizer import Recognizer, model_facts
from faceproof.server import job_routes, people_routes, recognition_routes, schemas
from faceproof.server.guard import Guard, error_response, is_token, set_cookie
from faceproof.server.metrics import Metrics
from faceproof.server.service import Served, Service
from faceproof.server.settings import ServerSettings

_STATIC = Path(__file__).with_name("static")
_ERRORS = {
    401: "The token is missing or wrong.",
    403: "This token may not do that, or the request comes from another site.",
    404: "There is no such person, face or report.",
    409: "That conflicts with what the gallery holds, or with a running job.",
    413: "The request is too large.",
    422: "There is no face, the file cannot be read, or a value is not valid.",
    503: "Too many requests are waiting. `Retry-After` says when to try again.",
}

_open = APIRouter(tags=["Server"])
_protected = APIRouter(tags=["Server"])


@_open.get("/healthz")
async def health() -> schemas.Health:
    """Tell that the server is up."""
    return schemas.Health(status="ok")


@_open.get("/", include_in_schema=False)
async def page(service: Served, request: Request, token: str = "") -> Response:
    """Serve the pages. A token in the link becomes a cookie, and is taken out of the address."""
    if not token:
        return FileResponse(_STATIC / "index.html")
    response = RedirectResponse("./", 303)
    if is_token(token, service.settings.token):
        set_cookie(response, request, token)
    return response


@_protected.post("/v1/session", status_code=204)
async def sign_in(service: Served, request: Request, response: Response) -> None:
    """Exchange the token for the pages' cookie."""
    set_cookie(response, request, service.settings.token)


@_protected.get("/v1/setup", response_model=schemas.Setup)
def setup(service: Served) -> Any:
    """Tell what this server was started with, and what it offers."""
    settings = service.settings
    return model_facts(service.recognizer) | {
        "models": service.answers.model_names(),
        "conditions": STRESS_CONDITIONS,
        "samples": list(settings.samples),
        "photos": settings.photos and settings.photos.resolve().name,
        "data": settings.data and settings.data.resolve().name,
        "keeps_crops": settings.keep_crops,
        "max_upload_bytes": settings.max_upload_bytes,
    }


@_protected.get("/v1/samples/{sample}", response_class=Response, responses=people_routes.JPEG)
def show_sample(service: Served, sample: str) -> Response:
    """Return one of the demo's photos."""
    if sample not in service.settings.samples:
        raise HTTPException(404, "There is no such sample.")
    return FileResponse(service.settings.samples[sample])


@_protected.get("/metrics", response_class=PlainTextResponse)
def metrics(request: Request) -> Response:
    """Return the requests' counts and times, and the process's memory, for Prometheus."""
    return Response(generate_latest(request.app.state.registry), media_type=CONTENT_TYPE_LATEST)


def create_app(recognizer: Recognizer, settings: ServerSettings) -> FastAPI:
    service, registry = Service(recognizer, settings), CollectorRegistry()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        service.close()

    # FastAPI's own pages for the schema would load scripts from elsewhere.
    app = FastAPI(title="faceproof", version=version("faceproof"), docs_url=None, redoc_url=None, lifespan=lifespan)
    app.state.service, app.state.registry = service, registry
    errors: dict[int | str, dict[str, Any]] = {
        status: {"model": schemas.Error, "description": text} for status, text in _ERRORS.items()
    }
    bearer = Depends(HTTPBearer(auto_error=False))  # This only describes in the schema what `Guard` enforces.
    for router in (recognition_routes.router, people_routes.router, job_routes.router, _protected):
        app.include_router(router, dependencies=[bearer], responses=errors)
    app.include_router(_open)
    app.mount("/static", StaticFiles(directory=_STATIC))
    for kind in (FaceproofError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _answer_error)
    app.add_middleware(Guard, settings=settings)
    app.add_middleware(Metrics, registry=registry)
    return app


async def _answer_error(_: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):  # FastAPI's own answer would repeat the input.
        causes = (f"{problem['loc'][-1]}: {problem['msg'].removeprefix('Value error, ')}" for problem in error.errors())
        error = HTTPException(422, "; ".join(causes))
    return error_response(error if isinstance(error, HTTPException) else HTTPException(_status(error), str(error)))


def _status(error: Exception) -> int:
    if isinstance(error, (*ITEM_ERRORS, UsageError, CalibrationError)):
        return 422
    if isinstance(error, NotEnrolledError):
        return 404
    is_conflict = isinstance(error, GalleryError | OutputError) and not isinstance(error, UnusableGalleryError)
    return 409 if is_conflict else 500

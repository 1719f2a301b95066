"""Decide from a request's headers alone whether it is served, before any of its body is read."""

import hashlib
import hmac

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from faceproof.server.settings import ServerSettings

MAX_WAITING = 32  # This many uploads may be under way or wait for their turn.
MAX_JSON_BYTES = 10**6

_OPEN_PATHS = ("/", "/healthz")
_VERIFY_PATHS = ("/v1/verify", "/v1/identify")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data: blob:; media-src blob:; base-uri 'none'; "
    "form-action 'self'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def error_response(error: HTTPException) -> Response:
    return JSONResponse({"error": error.detail}, error.status_code, error.headers)


def too_busy() -> HTTPException:
    return HTTPException(503, "Too many requests are waiting. Try again in a moment.", {"Retry-After": "1"})


def is_token(given: str, token: str | None) -> bool:
    return token is not None and hmac.compare_digest(given.encode(errors="replace"), token.encode())


def set_cookie(response: Response, request: Request, token: str) -> None:
    is_secure = request.url.scheme == "https"
    response.set_cookie(_cookie_name(token), _cookie(token), httponly=True, samesite="strict", secure=is_secure)


def _cookie(token: str) -> str:
    """Browsers send a cookie to every port of a host, so it must not give away the token."""
    return hmac.new(token.encode(), b"cookie", hashlib.sha256).hexdigest()


def _cookie_name(token: str) -> str:
    """Two servers on one host must not replace each other's cookie."""
    return "faceproof-" + hmac.new(token.encode(), b"name", hashlib.sha256).hexdigest()[:8]


class Guard:
    """Middleware that checks the token, the origin, the size and the load, and adds the protective headers."""

    def __init__(self, app: ASGIApp, settings: ServerSettings) -> None:
        self._app, self._settings = app, settings
        self._uploads = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        request, received = Request(scope), 0
        is_upload = request.headers.get("content-type", "").lower().startswith("multipart/")
        limit = self._settings.max_upload_bytes if is_upload else MAX_JSON_BYTES

        async def receive_within_limit() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > limit:  # A body in chunks does not state its length.
                raise _too_large(limit)
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        try:
            self._authorise(request)
            if int(request.headers.get("content-length", 0)) > limit:
                raise _too_large(limit)
            if is_upload and self._uploads >= MAX_WAITING:
                raise too_busy()
        except HTTPException as error:
            await error_response(error)(scope, receive, send_with_headers)
            return
        self._uploads += is_upload
        try:
            await self._app(scope, receive_within_limit, send_with_headers)
        finally:
            self._uploads -= is_upload

    def _authorise(self, request: Request) -> None:
        path, settings = request.scope["path"], self._settings
        if request.method in ("GET", "HEAD") and (path in _OPEN_PATHS or path.startswith("/static/")):
            return
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            if is_token(given.strip(), settings.token):
                return
            if is_token(given.strip(), settings.verify_token):
                if path not in _VERIFY_PATHS:
                    raise HTTPException(403, "This token may only verify and identify.")
                return
        elif is_token(request.cookies.get(_cookie_name(settings.token), ""), _cookie(settings.token)):
            if not _is_from_own_page(request):
                raise HTTPException(403, "This request comes from another site, which may not use your session.")
            return
        raise HTTPException(
            401,
            "The token is missing or wrong. Send it as `Authorization: Bearer TOKEN`.",
            {"WWW-Authenticate": "Bearer"},
        )


def _is_from_own_page(request: Request) -> bool:
    """To a cookie, another port of the same host is the same site. So the origin itself is checked."""
    site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
    if site is not None:
        return site in ("same-origin", "none")
    return origin is None or origin.partition("://")[2] == request.headers.get("host")


def _too_large(limit: int) -> HTTPException:
    return HTTPException(413, f"The request is larger than {limit / 1e6:g} MB, which is this server's limit.")

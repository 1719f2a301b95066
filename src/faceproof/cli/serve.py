"""The command `serve`."""

import os
import secrets
import tempfile
from contextlib import ExitStack
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated

from typer import Argument

from faceproof.cli.gallery import gallery_recognizer
from faceproof.cli.options import Check, Json, RecognizerFlags
from faceproof.cli.output import note, note_model, say_result
from faceproof.errors import UsageError, require_extra
from faceproof.server.settings import DEFAULT_MAX_UPLOAD_MB, TOKEN_VARIABLE, VERIFY_TOKEN_VARIABLE, ServerSettings
from faceproof.storage.flags import Flag

_OUT_HELP = "Keep groups and reports in this folder. The default lies beside the gallery, and ends in -files."


def serve(
    flags: RecognizerFlags,
    database: Annotated[str | None, Argument(metavar="DB", help="Use this gallery file, which may be new.")] = None,
    host: Annotated[
        str, Flag("ADDRESS", "Listen on this address. With 0.0.0.0, other machines can connect.")
    ] = "127.0.0.1",
    port: Annotated[int, Flag("N", "Listen on this port, or with 0 on any free one.")] = 8000,
    demo: Annotated[bool, Flag("", "Start with generated people, in a folder that is deleted at the end.")] = False,
    photos: Annotated[str | None, Flag("DIR", "Let the pages sort this folder by person.")] = None,
    data: Annotated[str | None, Flag("DIR", "Let the pages audit the model on this folder of people.")] = None,
    out: Annotated[str | None, Flag("DIR", _OUT_HELP)] = None,
    keep_crops: Annotated[bool, Flag("", "Store a picture of each face that is enrolled, to show it later.")] = False,
    check: Check = None,
    max_upload: Annotated[float, Flag("MB", "Refuse larger requests.")] = DEFAULT_MAX_UPLOAD_MB,
    as_json: Json = False,
) -> None:
    """Serve a gallery as a web app and an HTTP API.

    Requests need the token in FACEPROOF_TOKEN. Without that, one is made and printed as a link. A second token in
    FACEPROOF_VERIFY_TOKEN may only verify and identify.
    """
    if demo == (database is not None):
        raise UsageError("Name a gallery, or try it with --demo alone, which makes its own.")
    require_extra("server", "fastapi", "uvicorn", "python_multipart", "prometheus_client")
    from faceproof.server import demo_files, launch

    with ExitStack() as stack:
        gallery = Path(database or Path(stack.enter_context(tempfile.TemporaryDirectory()), "demo.db"))
        given_token = os.environ.get(TOKEN_VARIABLE, "").strip()
        settings = ServerSettings(
            gallery,
            given_token or secrets.token_urlsafe(24),
            os.environ.get(VERIFY_TOKEN_VARIABLE, "").strip() or None,
            photos=Path(photos) if photos else None,
            data=Path(data) if data else None,
            out=Path(out) if out else gallery.with_name(f"{gallery.stem}-files"),
            check=check,
            keep_crops=keep_crops,
            max_upload_bytes=int(min(max_upload, 2000) * 10**6) if max_upload > 0 else 0,
        )
        listener = stack.enter_context(launch.listen(host, port))
        recognizer = gallery_recognizer(flags, str(gallery), may_be_new=True)
        note_model(recognizer, as_json)
        if demo:
            note("Generating people who do not exist. The first run also compiles the renderer.")
            settings = demo_files.with_demo_files(settings, recognizer)
        elif not gallery.exists():
            note(f"note: {gallery} does not exist, so it starts as a new, empty gallery.")
        if not ip_address(listener.getsockname()[0]).is_loopback:
            note(
                "note: Other machines can connect, and plain HTTP shows the token and the faces. Use a proxy with TLS."
            )
        link = launch.address_of(listener) + ("" if given_token else f"?token={settings.token}")
        sign_in = f" and sign in with {TOKEN_VARIABLE}" if given_token else ""
        text = f"Open {link}{sign_in}\nCtrl-C stops the server."
        launch.serve(listener, recognizer, settings, lambda: say_result({"url": link}, text, as_json))

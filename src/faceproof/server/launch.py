"""Listen on a port, and serve until Ctrl-C."""

import signal
import socket
import sys
from collections.abc import Callable

import uvicorn

from faceproof.errors import OutputError, UsageError
from faceproof.recognition.recognizer import Recognizer
from faceproof.server.app import create_app
from faceproof.server.settings import ServerSettings


def listen(host: str, port: int) -> socket.socket:
    """Take the port before anything slow is done, so that a taken one is reported at once."""
    if not 0 <= port <= 65535:
        raise UsageError(f"A port is from 0 to 65535, not {port}.")
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise OutputError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another --port or --host."
        ) from error


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"


def serve(
    listener: socket.socket, recognizer: Recognizer, settings: ServerSettings, announce: Callable[[], None]
) -> None:
    app = create_app(recognizer, settings)
    app.state.service.warm_up()
    listener.setsockopt(
        socket.IPPROTO_TCP, socket.TCP_NODELAY, 1
    )  # Otherwise each answer waits 40 ms for its last part.
    signal.signal(
        signal.SIGTERM, lambda *_: sys.exit(0)
    )  # uvicorn passes the signal on, and files are then cleaned up.
    announce()
    # There is no access log, as addresses hold the token and people's names.
    config = uvicorn.Config(app, access_log=False, log_level="warning", ws="none", timeout_graceful_shutdown=5)
    uvicorn.Server(config).run([listener])

"""A real server on loopback: in a thread of this process, or as the command."""

import json
import os
import subprocess
import threading
from contextlib import contextmanager
from pathlib import Path

import requests
import uvicorn

from faceproof.server.app import create_app
from faceproof.server.launch import address_of, listen
from faceproof.server.settings import ServerSettings
from tests.support.processes import FACEPROOF, wait_until

TOKEN, VERIFY_TOKEN = "full-token", "verify-token"


class Client(requests.Session):
    def __init__(self, address, token=TOKEN):
        super().__init__()
        self.address, self.trust_env = address, False
        if token:
            self.headers["Authorization"] = f"Bearer {token}"

    def request(self, method, url, **options):
        return super().request(method, self.address + url.lstrip("/"), timeout=120, **options)

    def upload(self, route, fields=None, **files):
        parts = {field: (Path(file).name, Path(file).read_bytes()) for field, file in files.items()}
        return self.post(f"v1/{route}", data=fields, files=parts)


@contextmanager
def serving(recognizer, **settings):
    app = create_app(recognizer, ServerSettings(Path("staff.db").absolute(), TOKEN, VERIFY_TOKEN, **settings))
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, ws="none"))
    with listen("127.0.0.1", 0) as listener, Client(address_of(listener)) as client:
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        try:
            wait_until(lambda: server.started)
            client.service = app.state.service
            yield client
        finally:
            server.should_exit = True
            thread.join(30)


@contextmanager
def serve_command(*arguments, token=None):
    """Yield the process, whose standard error goes to serve.log, and the link that it printed."""
    command = [*FACEPROOF, "serve", *map(str, arguments), "--port", "0", "--json"]
    environment = os.environ | {"FACEPROOF_TOKEN": token or ""}
    with (
        Path("serve.log").open("w") as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, env=environment) as process,
    ):
        try:
            line = process.stdout.readline()
            assert line, Path("serve.log").read_text()
            yield process, json.loads(line)["url"]
        finally:
            process.kill()

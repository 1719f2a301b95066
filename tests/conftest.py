import json
import os
import shutil
import signal
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings
from playwright.sync_api import sync_playwright

import faceproof as fp
from faceproof.cli import main
from faceproof.media.images import write_image
from faceproof.recognition.default_model import default_model_file
from tests.support import photos

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FACEPROOF_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
        patch.setenv("HF_HUB_CACHE", str(tmp_path_factory.mktemp("hub")))
        patch.setenv("HF_HUB_OFFLINE", "1")  # This stops every download, also from GitHub.
        patch.delenv("FACEPROOF_MODELS", raising=False)
        yield


@pytest.fixture(scope="session", autouse=True)
def ctrl_c_is_heard():
    """A shell makes its background jobs, and so their children, ignore it."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("FACEPROOF_DATA"):
        pytest.skip("needs real faces: set FACEPROOF_DATA")
    return Path(os.environ["FACEPROOF_DATA"])


@pytest.fixture
def model_files(data, monkeypatch):
    """The folder of the makers' own files, in which downloadable models are then found."""
    monkeypatch.setenv("FACEPROOF_MODELS", str(data / "models"))
    return data / "models"


@pytest.fixture(scope="session")
def recognizer(own_cache):
    return fp.Recognizer()


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty current folder, but for grace.png, eileen.png, both.png and blank.png."""
    monkeypatch.chdir(tmp_path)
    for name in ("grace", "eileen", "both", "blank"):
        write_image(f"{name}.png", getattr(photos, name)())
    return tmp_path


@pytest.fixture
def gallery(here, recognizer):
    with fp.Gallery("staff.db", recognizer) as opened:
        opened.add("Grace", "grace.png")
        yield opened


@pytest.fixture(scope="module")
def browser():
    """Chromium, with a camera that shows Eileen."""
    path = os.environ.get("FACEPROOF_CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    if not path:
        pytest.skip("needs Chromium on PATH, or in FACEPROOF_CHROMIUM")
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as folder:
        camera = Path(folder, "camera.mjpeg")
        camera.write_bytes(photos.encoded(photos.scene((photos.eileen(), 100, 20)), "JPEG", quality=92) * 5)
        flags = ["--use-fake-device-for-media-stream", f"--use-file-for-fake-video-capture={camera}"]
        yield playwright.chromium.launch(executable_path=path, args=[*flags, "--disable-background-networking"])


@dataclass
class Run:
    status: int
    out: str
    err: str

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.splitlines()]

    @property
    def json(self):
        (only,) = self.lines
        return only


@pytest.fixture
def cli(capsys):
    """Runs the command line in this process. An error that would show a traceback fails the test."""

    def run(*arguments, status=0):
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        result = Run(ended.value.code, *capsys.readouterr())
        assert result.status == status, result
        return result

    yield run
    default_model_file().unlink(missing_ok=True)  # A default that one test stored must not reach the next.

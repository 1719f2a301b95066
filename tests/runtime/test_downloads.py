"""Downloads of named models, from a server on loopback that holds stand-ins for their files."""

import hashlib
import http.server
import itertools
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import faceproof as fp
from faceproof.recognition.detection.registry import DETECTORS
from faceproof.runtime import downloads
from faceproof.runtime.catalog import RECOGNIZERS
from tests.support.models import expected, write_onnx
from tests.support.photos import grace

CONTENT = bytes(range(256)) * 40


class Makers(http.server.BaseHTTPRequestHandler):
    """Serves files by their names. The server's `manner` makes it misbehave."""

    def do_HEAD(self):
        self.server.requests.append(self.path)
        self.server.tokens.append(self.headers["Authorization"])
        content = self.server.files.get(self.path.rpartition("/")[2])
        if self.server.manner == "redirect" and "/moved/" not in self.path:
            self.send_response(302)
            self.send_header("Location", f"/moved{self.path}")
            content = None
        else:
            self.send_response(404 if content is None else 200)
        self.send_header("X-Repo-Commit", "0" * 40)  # The hub's own client needs this and the next.
        self.send_header("ETag", '"1234"')
        if self.server.manner != "no length":
            self.send_header("Content-Length", str(len(content or b"")))
        self.end_headers()
        return content

    def do_GET(self):
        content = self.do_HEAD() or b""
        self.wfile.write(content[:5000])
        if self.server.manner == "stall":
            self.server.may_go_on.wait(20)
        if self.server.manner != "cut":
            with suppress(ConnectionError):
                self.wfile.write(content[5000:])

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(monkeypatch, tmp_path):
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Makers)
    server.files, server.requests, server.tokens, server.manner = {}, [], [], ""
    server.may_go_on, server.address = threading.Event(), f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setattr(downloads, "_GITHUB", server.address)
    monkeypatch.setenv("HF_ENDPOINT", server.address)
    monkeypatch.setenv("FACEPROOF_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("HF_TOKEN", raising=False)
    monkeypatch.delenv("HF_HUB_OFFLINE")

    def publish(table, name, file=None):
        weights = getattr(table[name], "weights", table[name])  # A detector's entry holds more than its weights.
        content = server.files[weights.file_name] = file.read_bytes() if file else CONTENT + name.encode()
        weights = replace(weights, sha256=hashlib.sha256(content).hexdigest())
        monkeypatch.setitem(table, name, replace(table[name], weights=weights) if table is DETECTORS else weights)
        return weights

    server.publish = publish
    yield server
    server.may_go_on.set()
    server.shutdown()
    server.server_close()


@pytest.fixture
def closed_port():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unused.getsockname()[1]}"


def cached_files(tmp_path):
    return [path for path in (tmp_path / "cache" / "weights").rglob("*") if path.is_file()]


def wait_for(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "signature"), [("sface", {"batch": 1, "scales": True}), ("auraface", {})])
def test_a_named_model_is_downloaded_once_and_fed_as_its_makers_do(name, signature, hub, tmp_path):
    hub.publish(RECOGNIZERS, name, write_onnx(tmp_path / "m.onnx", **signature))
    recognizer = fp.Recognizer(name)
    np.testing.assert_allclose(recognizer.embed(grace()), expected(recognizer.align(grace())), atol=1e-4)
    hub.requests.clear()
    assert fp.Recognizer(name).spec.licence == "Apache-2.0"
    assert not hub.requests


def test_a_model_without_calibration_borrows_no_threshold(hub, tmp_path):
    hub.publish(RECOGNIZERS, "sface", write_onnx(tmp_path / "m.onnx", batch=1, scales=True))
    with pytest.raises(fp.CalibrationError, match=r"calibrate.*makers use 0\.363"):
        fp.Recognizer("sface").verify(grace(), grace())
    verdict = fp.Recognizer("sface").verify(grace(), grace(), threshold=0.363)
    assert (verdict.match, verdict.threshold, verdict.fmr) == (True, 0.363, None)


def test_the_addresses_name_the_makers_and_a_commit(monkeypatch):
    monkeypatch.delenv("HF_ENDPOINT", raising=False)
    urls = {row["name"]: row["url"] for row in fp.models()}
    assert urls["dlib"] is None
    assert urls["auraface"] == (
        "https://huggingface.co/fal/AuraFace-v1/resolve/af6d057c9b0ec4071d4c49c80e3539258798b609/glintr100.onnx"
    )
    assert urls["mobileface"] == (
        "https://raw.githubusercontent.com/espressif/esp-dl/12c0616de145b704e1149c474b9a1e852e631d67/"
        "models/human_face_recognition/models/p4/human_face_feat_mbf_s8_v1.espdl"
    )


def test_download_fetches_a_recogniser_and_its_detector_and_nothing_else_does(hub, cli):
    detector = fp.model_spec("mobileface").detector
    published = [hub.publish(RECOGNIZERS, "mobileface"), hub.publish(DETECTORS, detector)]

    def present():
        return {row["name"] for row in cli("models", "--json").json["models"] if row["url"] and row["present"]}

    assert f'detector = "{detector}"' in cli("models", "mobileface").out
    assert "nothing to fetch" in cli("models", "dlib", "--download").out
    assert (present(), hub.requests) == (set(), [])

    files = cli("models", "mobileface", "--download", "--json").json["files"]
    assert [Path(file).read_bytes() for file in files] == [CONTENT + b"mobileface", CONTENT + detector.encode()]
    assert all(weights.revision in path for weights, path in zip(published, hub.requests, strict=True))
    assert present() == {"mobileface", detector}
    cli("cache", "--clear")
    assert files[1] in cli("models", detector, "--download").out
    assert len(hub.requests) == 2


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("cut", "cut after 5,000 of 10,248 bytes"),
        ("stall", "timed out"),
        ("wrong bytes", "wrong SHA-256"),
        ("missing", "404"),
        ("too large", "far more"),
        ("no length", "far more"),
        ("refused", "refused"),
        ("offline", "HF_HUB_OFFLINE"),
    ],
)
def test_a_failed_download_gives_its_cause_and_address_and_leaves_nothing(
    fault, cause, hub, closed_port, tmp_path, monkeypatch
):
    weights = hub.publish(RECOGNIZERS, "auraface")
    with monkeypatch.context() as patch:
        hub.manner = fault
        if fault == "stall":
            patch.setattr(downloads, "_TIMEOUT_SECONDS", 0.2)
        elif fault == "wrong bytes":
            patch.setitem(hub.files, weights.file_name, b"<html>Please log in</html>")
        elif fault == "missing":
            patch.delitem(hub.files, weights.file_name)
        elif fault in ("too large", "no length"):
            patch.setattr(downloads, "_MAX_BYTES", 3000)
        elif fault == "refused":
            patch.setenv("HF_ENDPOINT", closed_port)
        elif fault == "offline":
            patch.setenv("HF_HUB_OFFLINE", "1")
        address = f"{os.environ['HF_ENDPOINT']}/fal/AuraFace-v1/resolve/{weights.revision}/glintr100.onnx"
        with pytest.raises(fp.DownloadError, match=rf"(?s)^glintr100\.onnx.*{cause}.*FACEPROOF_MODELS.*{address}$"):
            fp.download_model("auraface")
    assert cached_files(tmp_path) == []
    assert bool(hub.requests) == (fault not in ("refused", "offline"))
    hub.manner = ""
    assert fp.download_model("auraface")[0].read_bytes() == CONTENT + b"auraface"


def test_offline_one_error_names_both_files_of_a_stack(hub, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    detector = DETECTORS[fp.model_spec("mobileface").detector].weights.file_name
    for call, model in itertools.product((fp.Recognizer, fp.download_model), ("mobileface", "mobileface-robust")):
        with pytest.raises(fp.DownloadError, match=rf"(?s)http://\S+mbf_s8_v1\.espdl.*http://\S+{detector}"):
            call(model)
    with pytest.raises(fp.DownloadError, match=r"espdl$"):
        fp.Recognizer("mobileface", detector="mtcnn")
    assert not hub.requests


def test_a_damaged_copy_in_the_cache_is_replaced_but_not_what_it_links_to(hub, tmp_path):
    hub.publish(RECOGNIZERS, "auraface")
    (cached,) = fp.download_model("auraface")
    (own := tmp_path / "mine.onnx").write_bytes(b"my own weights")
    cached.unlink()
    cached.symlink_to(own)
    assert fp.download_model("auraface")[0].read_bytes() == CONTENT + b"auraface"
    assert own.read_bytes() == b"my own weights"


def test_a_cache_that_cannot_be_written_is_named(hub, tmp_path):
    hub.publish(RECOGNIZERS, "auraface")
    (tmp_path / "cache").touch()
    with pytest.raises(fp.DownloadError, match="FACEPROOF_CACHE sets, cannot hold it"):
        fp.download_model("auraface")


def test_a_proxy_is_taken_from_the_environment(hub, closed_port, monkeypatch):
    hub.publish(RECOGNIZERS, "auraface")
    for name, value in {"HF_ENDPOINT": closed_port, "http_proxy": hub.address, "no_proxy": ""}.items():
        monkeypatch.setenv(name, value)
    fp.download_model("auraface")
    assert hub.requests[0].startswith(closed_port)


def test_a_token_goes_to_the_mirror_alone(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "made-up")
    hub.manner = "redirect"
    for name in ("auraface", "mobileface"):
        downloads.downloaded_file(hub.publish(RECOGNIZERS, name))
    assert hub.tokens == ["Bearer made-up", None, None, None]


def test_the_users_folder_comes_first_and_a_wrong_file_in_it_is_named_and_kept(hub, tmp_path, monkeypatch):
    hub.publish(RECOGNIZERS, "auraface")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("FACEPROOF_MODELS", "~/mine")
    with pytest.raises(fp.ModelError, match="~/mine, which is not a folder"):
        fp.download_model("auraface")
    (own := tmp_path / "mine" / "glintr100.onnx").parent.mkdir()
    assert fp.download_model("auraface") == cached_files(tmp_path)

    own.write_bytes(CONTENT[:5000])
    with pytest.raises(fp.ModelError, match=rf"{re.escape(str(own))} is cut off.*5,000 bytes"):
        fp.Recognizer("auraface")
    with pytest.warns(fp.FaceproofWarning, match="is cut off"):
        assert not next(row for row in fp.models() if row["name"] == "auraface")["present"]
    assert own.read_bytes() == CONTENT[:5000]
    own.write_bytes(CONTENT + b"auraface")
    assert fp.download_model("auraface") == [own]
    assert len(hub.requests) == 1


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["hub", "cache/hub", "home/hub", "xdg/huggingface/hub"])
def test_a_file_that_the_hubs_client_fetched_works_offline_and_is_never_changed(folder, hub, tmp_path, monkeypatch):
    if folder.startswith(("home", "xdg")):
        for name in ("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_HOME"):
            monkeypatch.delenv(name, raising=False)
        first = folder.partition("/")[0]
        monkeypatch.setenv("HF_HOME" if first == "home" else "XDG_CACHE_HOME", str(tmp_path / first))
    hub.publish(RECOGNIZERS, "auraface")
    # Version 0.1.0 downloaded with this client.
    script = (
        "import sys, huggingface_hub as hub; print(hub.hf_hub_download('fal/AuraFace-v1', 'glintr100.onnx', "
        "cache_dir=sys.argv[1] or None, token=False))"
    )
    own_cache = str(tmp_path / folder) if folder == "cache/hub" else ""
    environment = os.environ | {"HF_HUB_DISABLE_TELEMETRY": "1"}
    fetched = Path(
        subprocess.check_output([sys.executable, "-c", script, own_cache], env=environment, text=True).strip()
    )
    assert fetched.is_relative_to(tmp_path / folder)
    hub.requests.clear()
    assert (fp.download_model("auraface"), hub.requests) == ([fetched], [])

    fetched.write_bytes(b"my own weights")
    assert fp.download_model("auraface") == cached_files(tmp_path)
    assert fetched.read_bytes() == b"my own weights"


def start_download(weights):
    script = (
        "from faceproof.runtime.downloads import Weights, downloaded_file\n"
        f"print(flush=True); print(downloaded_file({weights!r}))"
    )
    process = subprocess.Popen(
        [sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )
    process.stdout.readline()
    return process


@pytest.mark.slow
def test_two_processes_share_one_download(hub, tmp_path):
    weights, hub.manner = hub.publish(RECOGNIZERS, "auraface"), "stall"
    processes = [start_download(weights) for _ in range(2)]
    time.sleep(0.3)
    hub.may_go_on.set()
    printed = {process.communicate(timeout=20)[0].strip() for process in processes}
    assert printed == {str(path) for path in cached_files(tmp_path)}
    assert len(hub.requests) == 1


@pytest.mark.slow
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_download_leaves_nothing_behind(ending, hub, tmp_path):
    weights, hub.manner = hub.publish(RECOGNIZERS, "auraface"), "stall"
    process = start_download(weights)
    wait_for(lambda: hub.requests)
    process.send_signal(ending)
    process.communicate(timeout=20)
    assert len(cached_files(tmp_path)) == (ending == signal.SIGKILL)  # The next download removes that one.
    hub.manner = ""
    assert fp.download_model("auraface") == cached_files(tmp_path)

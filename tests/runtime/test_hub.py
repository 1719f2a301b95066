"""Named models through the real hub client, from a server on loopback that holds stand-ins for their files."""

import hashlib
import http.server
import re
import threading
from dataclasses import replace

import huggingface_hub.constants
import numpy as np
import pytest

import faceproof as fp
from faceproof.recognition.detection.registry import DETECTORS
from faceproof.runtime.catalog import RECOGNIZERS
from tests.support.models import expected, write_onnx, write_yunet
from tests.support.photos import grace


class Hub(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests.append(self.path)
        content = self.server.files.get(re.sub(r"/resolve/\w+", "", self.path).lstrip("/"))
        self.send_response(404 if content is None else 200)
        self.send_header("X-Repo-Commit", self.path.split("/")[-2].replace("main", "0" * 40))
        self.send_header("ETag", '"1234"')
        self.send_header("Content-Length", str(len(content or b"")))
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD() or b"")

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(monkeypatch, tmp_path):
    server = http.server.HTTPServer(("127.0.0.1", 0), Hub)
    server.files, server.requests = {}, []
    threading.Thread(target=server.serve_forever, daemon=True).start()
    address = f"http://127.0.0.1:{server.server_port}"
    settings = {
        "ENDPOINT": address,
        "HUGGINGFACE_CO_URL_TEMPLATE": address + "/{repo_id}/resolve/{revision}/{filename}",
        "HF_HUB_CACHE": str(tmp_path / "hub"),
        "HF_HUB_OFFLINE": False,
        "HF_HUB_DISABLE_TELEMETRY": True,
    }
    for name, value in settings.items():
        monkeypatch.setattr(huggingface_hub.constants, name, value)

    def publish(table, name, file):
        weights = getattr(table[name], "weights", table[name])  # A detector's entry holds more than its weights.
        content = server.files[weights.location] = file.read_bytes()
        weights = replace(weights, sha256=hashlib.sha256(content).hexdigest())
        monkeypatch.setitem(table, name, replace(table[name], weights=weights) if table is DETECTORS else weights)

    server.publish = publish
    yield server
    server.shutdown()
    server.server_close()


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


def test_a_broken_download_does_not_stay_in_the_cache(hub, tmp_path):
    file = write_onnx(tmp_path / "m.onnx")
    hub.publish(RECOGNIZERS, "auraface", file)
    hub.files[RECOGNIZERS["auraface"].location] = file.read_bytes()[:5000]
    with pytest.raises(fp.ModelError, match="wrong SHA-256"):
        fp.Recognizer("auraface")
    assert not [path for path in (tmp_path / "hub").rglob("*") if path.is_file() and path.stat().st_size == 5000]

    hub.publish(RECOGNIZERS, "auraface", file)
    fp.Recognizer("auraface")
    (cached,) = (tmp_path / "hub").rglob("glintr100.onnx")
    cached.write_bytes(b"damaged later")
    fp.Recognizer("auraface")
    assert cached.read_bytes() == file.read_bytes()


def test_a_download_names_a_commit(hub, tmp_path):
    hub.publish(RECOGNIZERS, "auraface", write_onnx(tmp_path / "m.onnx"))
    fp.Recognizer("auraface")
    assert set(hub.requests) == {"/fal/AuraFace-v1/resolve/af6d057c9b0ec4071d4c49c80e3539258798b609/glintr100.onnx"}


def test_a_file_that_was_fetched_without_a_revision_works_offline(hub, tmp_path):
    hub.publish(RECOGNIZERS, "auraface", write_onnx(tmp_path / "m.onnx"))
    huggingface_hub.hf_hub_download("fal/AuraFace-v1", "glintr100.onnx")
    hub.requests.clear()
    fp.Recognizer("auraface")
    assert not hub.requests


@pytest.mark.slow
@pytest.mark.parametrize("place", ["link", "linked blob", "copy"])
def test_a_users_file_in_the_hubs_cache_survives_a_wrong_checksum(place, hub, tmp_path, monkeypatch):
    monkeypatch.setenv("FACEPROOF_CACHE", str(tmp_path / "cache"))
    hub.publish(RECOGNIZERS, "auraface", write_onnx(tmp_path / "m.onnx"))
    fp.Recognizer("auraface")
    (cached,) = (tmp_path / "hub").rglob("glintr100.onnx")
    replaced = cached.resolve() if place == "linked blob" else cached
    replaced.unlink()
    own = replaced if place == "copy" else tmp_path / "mine.onnx"
    own.write_bytes(b"my own weights")
    if place != "copy":
        replaced.symlink_to(own)
    assert fp.Recognizer("auraface").embed(grace()).any()
    assert own.read_bytes() == cached.read_bytes() == b"my own weights"


def test_a_failed_download_is_named(hub):
    with pytest.raises(fp.ModelError, match=r"cannot be downloaded from huggingface\.co/fal/AuraFace-v1"):
        fp.Recognizer("auraface")


@pytest.mark.slow
@pytest.mark.parametrize("zoom", [1, 10])
def test_yunet_is_fed_bgr_and_its_faces_come_back_in_the_photos_pixels(zoom, hub, tmp_path):
    hub.publish(DETECTORS, "yunet", write_yunet(tmp_path / "yunet.onnx"))
    photo = np.zeros((160 * zoom, 320 * zoom, 3), np.uint8)
    photo[64 * zoom : 96 * zoom, 128 * zoom : 160 * zoom, 0] = 255
    face = fp.Recognizer(detector="yunet").detect(photo)[0]
    np.testing.assert_allclose(face.box / zoom, [112, 48, 176, 112], atol=0.1)
    np.testing.assert_allclose(face.landmarks[:3] / zoom, [[128, 64], [160, 64], [144, 80]], atol=0.1)

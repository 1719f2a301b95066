"""A short run of the installed package as a user, for `make test-newest` and `make test-oldest`.

It needs nothing but a plain install, and also tries each extra that is installed.
"""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import av
import numpy as np
from PIL import Image

from faceproof.media.matplotlib_files import sample_portrait

# The sample portrait, stored as a phone does: on its side, in tiles.
HEIC = Path(__file__).resolve().parent / "media" / "grace.heic"
COMMAND = shutil.which("faceproof", path=sysconfig.get_path("scripts"))


def faceproof(line, *paths, status=0):
    start = time.monotonic()
    done = subprocess.run([COMMAND, *line.split(), *paths], capture_output=True, encoding="utf-8", timeout=600)
    print(f"{time.monotonic() - start:5.1f} s  faceproof {line}", *paths, flush=True)
    assert done.returncode == status, f"It ended with status {done.returncode}.\n{done.stdout}\n{done.stderr}"
    assert "Traceback" not in done.stderr, done.stderr
    return json.loads(done.stdout) if "--json" in line else done.stdout + done.stderr


def write_clip(path, codec, image):
    with av.open(path, "w") as container:
        container.metadata["title"] = "Jxrgen"
        stream = container.add_stream(codec, rate=25, width=image.width, height=image.height, bit_rate=2_000_000)
        for _ in range(5):
            container.mux(stream.encode(av.VideoFrame.from_image(image)))
        container.mux(stream.encode(None))
    Path(path).write_bytes(Path(path).read_bytes().replace(b"Jxrgen", "Jürgen".encode("latin-1")))  # not UTF-8


def photos_and_videos():
    portrait = Image.open(sample_portrait()).reduce(2)
    portrait.save("grace.jpg")
    write_clip("clip.mp4", "libx264", portrait)
    write_clip("clip.mpg", "mpeg1video", portrait)
    assert faceproof("verify grace.jpg --engine onnxruntime --json", HEIC)["similarity"] > 0.9
    faceproof("gallery add staff.db --name Grace grace.jpg")
    for clip in ("clip.mp4", "clip.mpg"):
        found = faceproof(f"identify staff.db {clip} --draw marked-{clip} --json")
        assert [face["name"] for face in found["faces"]] == ["Grace"]
        assert len(list(Path(f"marked-{clip}").glob("*.mp4"))) == 1
    if data := os.environ.get("FACEPROOF_DATA"):
        clip = min(Path(data, "grid").glob("*.mpg"))
        assert not faceproof("verify grace.jpg --json", clip)["match"]


def audit():
    assert faceproof("generate --out faces --identities 4 --per-identity 2 --json")["images"] == 8
    assert faceproof("audit faces --condition mask/0.8 --fmr 0.1 --out report --json")["failed"] == []
    assert "<html" in Path("report/report.html").read_text(encoding="utf-8")


def help_and_errors():
    assert "--fmr" in faceproof("verify --help")
    assert "Missing argument" in faceproof("verify", status=2)


def extras():
    if find_spec("openvino"):
        assert faceproof("verify grace.jpg clip.mp4 --engine openvino --robust --json")["match"]
    if find_spec("distributed"):
        from distributed import LocalCluster

        with LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
            faceproof(f"embed grace.jpg clip.mp4 --out e.npz --cluster {cluster.scheduler_address}")
        assert len(np.load("e.npz")["embeddings"]) == 2
    if find_spec("fastapi"):
        command = [sys.executable, "-m", "faceproof", "serve", "served.db", "--port", "0", "--json"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | {"FACEPROOF_TOKEN": "t"}) as server:
            try:
                address = json.loads(server.stdout.readline())["url"]
                part = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n%s\r\n--b--\r\n'
                headers = {"Authorization": "Bearer t", "Content-Type": "multipart/form-data; boundary=b"}
                request = Request(f"{address}v1/detect", part % Path("grace.jpg").read_bytes(), headers)
                assert json.load(build_opener(ProxyHandler({})).open(request))["faces"]
            finally:
                server.terminate()
    if find_spec("torch"):
        faceproof("generate --out people --identities 12 --per-identity 4")
        settings = "--set steps=3 --set batch=8 --set input.size=32 --set network.width=0.125"
        faceproof(f"train resnet18-cpu --data people --out run {settings}")
        faceproof("embed grace.jpg --out trained.npz --model run/model.onnx")
        assert np.isfinite(np.load("trained.npz")["embeddings"]).all()


def main():
    print("Python", sys.version.split()[0], *(f"{name} {version(name)}" for name in ("av", "numpy", "pillow")))
    home = Path.cwd()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["FACEPROOF_CACHE"] = str(Path(folder, "cache"))
        os.environ["XDG_CONFIG_HOME"] = str(Path(folder, "config"))
        os.chdir(folder)
        try:
            for part in (photos_and_videos, audit, help_and_errors, extras):
                part()
        finally:
            os.chdir(home)
    print("The short run passed.")


if __name__ == "__main__":
    main()

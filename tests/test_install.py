"""The package as a user gets it: in a new environment, read-only, without PyTorch or a network.

`FACEPROOF_INSTALL=git` installs the last commit by its URL, in place of a wheel of the working tree.
"""

import json
import os
import re
import shutil
import stat
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.support.photos import grace, variant, write_clip

ROOT = Path(__file__).parents[1]
NO_NETWORK = """
import sys

def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        raise SystemExit(f"The network was used: {arguments}")

sys.addaudithook(refuse)
"""


def pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", "--quiet", *map(str, arguments)], check=True)


def set_writable(folder, writable):
    for path in (folder, *folder.rglob("*")):
        path.chmod(path.stat().st_mode & ~0o222 | stat.S_IWUSR * writable)


@pytest.fixture
def installed(here, tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    venv.create(folder / "env")
    paths = sysconfig.get_paths("venv", {"base": folder / "env", "platbase": folder / "env"})
    source = f"git+{ROOT.as_uri()}"
    if os.environ.get("FACEPROOF_INSTALL") != "git":
        pip("wheel", "--no-deps", "--wheel-dir", folder, ROOT)
        (source,) = folder.glob("*.whl")
    pip("--python", folder / "env", "install", "--no-compile", "--constraint", ROOT / "constraints.txt", source)
    Path(paths["purelib"], "sitecustomize.py").write_text(NO_NETWORK)
    package = Path(paths["purelib"], "faceproof")
    set_writable(package, False)
    # Root may write anywhere, until it gives that right up.
    is_root = sys.platform == "linux" and os.geteuid() == 0
    command = [*["setpriv", "--bounding-set=-dac_override"] * is_root, shutil.which("faceproof", path=paths["scripts"])]
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "FACEPROOF"))}
    environment |= {"XDG_CACHE_HOME": str(folder / "cache")}

    def run(line, status=0, *, with_notes=False):
        done = subprocess.run([*command, *line.split()], capture_output=True, encoding="utf-8", env=environment)
        assert done.returncode == status, done.stderr
        if with_notes:
            return done.stdout, done.stderr
        return done.stderr if status else done.stdout

    yield run
    set_writable(package, True)
    assert sys.platform == "win32" or not list(package.rglob("__pycache__"))
    shutil.rmtree(folder)


@pytest.mark.slow
def test_everything_but_training_works(installed):
    result, tour = installed("demo --out tour --json", with_notes=True)
    assert json.loads(result) == {"out": "tour", "report": str(Path("tour/report.html"))}
    assert re.findall(r"(\w+) +is taken for (\w+)", tour) == [
        *((name, name) for name in ("Ada", "Ben", "Cleo", "Dev", "Esi")),
        ("stranger", "unknown"),
    ]
    assert "synthetic" in Path("tour/report.html").read_text(encoding="utf-8")
    write_clip("clip.mp4", [variant(grace(), 2 * number) for number in range(3)])
    assert json.loads(installed("verify grace.png clip.mp4 --robust --json"))["match"]
    assert json.loads(installed("complete grace.png --out mended --json"))["faces"] == 1
    assert json.loads(installed("aggregate clip.mp4 --out face.png --json"))["faces"] == 3
    assert json.loads(installed("generate --out faces --identities 4 --per-identity 2 --json"))["images"] == 8
    assert json.loads(installed("audit faces --condition mask/0.8 --fmr 0.1 --out report --json"))["failed"] == []
    assert "exp-9" in installed("study --list")
    for line, extra in (("study exp-1 --out s", "train"), ("embed grace.png --out e.npz --cluster :1", "cluster")):
        assert f'pip install "faceproof[{extra}]"' in installed(line, status=1)

from importlib.metadata import version
from pathlib import Path

import faceproof as fp
from faceproof import diagnosis
from faceproof.runtime import engines
from faceproof.runtime.catalog import RECOGNIZERS


def test_a_sound_installation_has_no_problem(cli):
    found = cli("doctor", "--json").json
    assert (found["problems"], found["versions"]["numpy"]) == ([], version("numpy"))
    assert (found["models"]["dlib"], found["models"]["auraface"]) == (True, False)
    assert found["engines"]["onnxruntime"].startswith("onnxruntime on")


def test_each_fault_is_named_and_none_ends_the_check(here, cli, monkeypatch):
    def broken(*_):
        raise ImportError("libgomp is missing")

    Path("models").mkdir()
    damaged = Path("models", Path(RECOGNIZERS["mobileface"].location).name)
    damaged.write_text("cut off")
    monkeypatch.setenv("FACEPROOF_MODELS", "models")
    monkeypatch.setattr(engines, "_load_onnxruntime", broken)
    monkeypatch.setattr(diagnosis, "version", lambda name: "1.0" if name == "opencv-python" else version(name))
    problems = "\n".join(fp.doctor().problems)
    assert all(cause in problems for cause in (damaged.name, "libgomp is missing", "opencv-python overwrite"))
    assert "Problem: " in cli("doctor", status=1).out

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import faceproof as fp
from faceproof.runtime import engines
from tests.support.photos import eileen, grace, variant
from tests.support.processes import run_python

BOTH = pytest.mark.parametrize("engine", ["onnxruntime", "openvino"])


@pytest.mark.slow
@BOTH
def test_threads_may_share_a_recognizer_and_it_may_be_pickled(engine):
    recognizer = fp.Recognizer(engine=engine)
    photos = [variant(person, n) for person in (grace(), eileen()) for n in range(6)]
    alone = [recognizer.embed(photo) for photo in photos]
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(recognizer.embed, photos)), alone)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(recognizer)).embed(photos[0]), alone[0])
    assert recognizer.device.startswith(f"{engine} on ")


@pytest.mark.slow
@BOTH
def test_a_used_recognizer_works_after_a_fork(engine, here):
    script = """
        import multiprocessing, sys, numpy, faceproof as fp
        recognizer = fp.Recognizer(engine=sys.argv[1], threads=2, workers=2)
        large = numpy.kron(fp.read_image("grace.png"), numpy.ones((5, 5, 1), "uint8"))
        before = recognizer.embed(large)
        def similarity(_):
            return float(recognizer.embed_many([large] + ["grace.png"] * 20).embeddings[0] @ before)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(min(pool.map(similarity, range(2))))
    """
    assert float(run_python(script, engine)) > 0.999


@pytest.mark.slow
def test_inference_needs_no_pytorch_and_no_network_and_sends_nothing(here, tmp_path):
    script = """
        import os, sys
        sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and os._exit(7))
        import faceproof as fp
        engines = ("openvino", "onnxruntime")
        print([bool(fp.Recognizer(engine=name).verify("grace.png", "both.png")) for name in engines])
        print(os.environ["ORT_DISABLE_TELEMETRY"], sys.modules["openvino_telemetry"])
        print({"torch", "tensorflow", "mtcnn", "face_recognition_models", "huggingface_hub"} & set(sys.modules))
    """
    home = tmp_path / "home"
    home.mkdir()
    output = run_python(script, env={"HOME": str(home), "FACEPROOF_CACHE": "cache"})
    assert output.splitlines() == ["[True, True]", "1 None", "set()"]
    assert not list(home.iterdir())  # either engine's telemetry would leave its identifier here


def test_onnxruntime_beside_its_gpu_build_is_named(monkeypatch):
    monkeypatch.setattr(engines, "_is_installed", lambda _: True)
    monkeypatch.setattr(engines._onnxruntime(), "get_available_providers", lambda: ["CPUExecutionProvider"])
    with pytest.warns(fp.FaceproofWarning, match="hides the GPU.*pip uninstall"):
        assert not engines._has_cuda.__wrapped__()


def test_auto_takes_a_gpu_first_and_then_openvino(monkeypatch):
    assert engines.Engine().resolved == "openvino"
    monkeypatch.setattr(engines, "_has_cuda", lambda: True)
    assert engines.Engine().resolved == "onnxruntime"


def test_without_openvino_auto_goes_on_and_asking_for_it_names_the_extra(monkeypatch):
    monkeypatch.setattr(engines, "_has_openvino", lambda: False)
    assert fp.Recognizer().device == "onnxruntime on CPU"
    with pytest.raises(fp.ModelError, match=r"faceproof\[openvino\]"):
        fp.Recognizer(engine="openvino")


@pytest.mark.parametrize("option", ["threads", "workers"])
@pytest.mark.parametrize("count", [0, -1, 1025, 2**31, 10**20, 2.5, "2"])
def test_an_absurd_number_of_threads_or_workers_is_refused(option, count):
    with pytest.raises(fp.UsageError, match=f"number of {option}"):
        fp.Recognizer(**{option: count})

"""The CUDA path, on a stand-in: onnxruntime's own Python layer, over CPU sessions that claim to be on a GPU."""

import os
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import faceproof as fp
from faceproof.parallel import workers
from faceproof.runtime import engines
from tests.support.models import features, write_onnx

CUDA, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
BATCH = np.ones((1, 3, 112, 112), np.float32)


@pytest.fixture
def gpu(monkeypatch):
    runtime = engines._onnxruntime()
    gpu = SimpleNamespace(events=[], fails_at=None)

    class FailingSession:
        def __init__(self, session):
            self._session = session

        def __getattr__(self, name):
            return getattr(self._session, name)

        def run(self, *_):
            raise runtime.capi.onnxruntime_pybind11_state.EPFail("the GPU is lost")

    class Session(runtime.InferenceSession):
        def _create_inference_session(self, providers, *_):
            super()._create_inference_session([CPU], None)
            self._fallback_providers = [CPU]
            if providers[0] != CPU:
                gpu.events.append(providers[0])
                if gpu.fails_at == "start":
                    raise RuntimeError("no driver")
                self._providers = [CUDA, CPU]
                if gpu.fails_at == "run":
                    self._sess = FailingSession(self._sess)

    monkeypatch.setattr(runtime, "InferenceSession", Session)
    monkeypatch.setattr(runtime, "preload_dlls", lambda: gpu.events.append("preload") or print("a hint"), raising=False)
    monkeypatch.setattr(engines, "_has_cuda", lambda: True)
    monkeypatch.setattr(engines, "_cuda_has_failed", False)
    engines._preload_cuda.cache_clear()
    return gpu


@pytest.fixture
def network(tmp_path):
    return engines.Network("it", partial(Path, write_onnx(tmp_path / "m.onnx")), engines.Engine())


def test_cuda_starts_only_for_work_after_its_libraries_are_loaded_and_without_tf32(gpu, network, capsys):
    assert (network.device, gpu.events) == ("onnxruntime on CUDA", [])
    network(BATCH)
    first, (provider, options) = gpu.events
    assert (first, provider, options["use_tf32"]) == ("preload", CUDA, "0")
    assert (network.device, capsys.readouterr().out) == ("onnxruntime on CUDA", "")


def test_an_onnxruntime_that_cannot_preload_is_used_as_it_is(gpu, network, monkeypatch):
    monkeypatch.delattr(engines._onnxruntime(), "preload_dlls")
    network(BATCH)
    assert network.device == "onnxruntime on CUDA"


@pytest.mark.parametrize("fails_at", ["start", "run"])
def test_the_cpu_takes_over_with_a_warning_and_nothing_on_standard_output(gpu, network, fails_at, capsys):
    gpu.fails_at = fails_at
    with pytest.warns(fp.FaceproofWarning, match="so the CPU is used"):
        np.testing.assert_allclose(network(BATCH), features(BATCH), atol=1e-4)
    assert (network.device, capsys.readouterr().out) == ("onnxruntime on CPU", "")


@pytest.mark.slow
def test_automatic_workers_leave_a_job_on_the_gpu_to_this_process(gpu, network, monkeypatch):
    monkeypatch.setattr(workers, "usable_cores", lambda: 2)
    monkeypatch.setattr(workers, "_SECONDS_BEFORE_WORKERS", -1)
    monkeypatch.setattr(workers, "_SECONDS_LEFT_FOR_WORKERS", -1)

    def processes(count):
        return set(workers.map_chunks(lambda _: [network and os.getpid()], [[1]] * 4, workers=count))

    assert processes(None) == {os.getpid()}
    assert os.getpid() not in processes(2)
    monkeypatch.setattr(engines, "_cuda_has_failed", True)
    assert len(processes(None)) > 1

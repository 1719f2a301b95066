"""Run ONNX graphs on onnxruntime or OpenVINO, with their telemetry off."""

import ctypes
import hashlib
import importlib.metadata
import importlib.util
import io
import os
import platform
import secrets
import sys
import threading
import weakref
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from faceproof.errors import ModelError, UsageError, warn
from faceproof.parallel.worker_state import once_per_worker
from faceproof.parallel.workers import bounded, check_count, default_threads
from faceproof.runtime.graph_cache import cached_graph

ENGINES = ("auto", "onnxruntime", "openvino")
PRECISIONS = ("auto", "float32")
_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_CUDA_OPTIONS = {
    "cudnn_conv_algo_search": "HEURISTIC",
    "use_tf32": "0",  # Otherwise newer GPUs multiply with 10 bits of mantissa, and scores differ by machine.
}

GraphSource = Callable[[], bytes | Path]

_networks: "weakref.WeakSet[Network]" = weakref.WeakSet()
_forked_after_openvino = False
_cuda_has_failed = False
_stdout_lock = threading.Lock()  # Two threads that redirect standard output at once would not restore it.


@dataclass(frozen=True)
class Engine:
    """Which engine runs the networks, and in what precision. With `threads=None`, it uses this process's share."""

    name: str = "auto"
    threads: int | None = None
    precision: str = "auto"

    def __post_init__(self) -> None:
        if self.name not in ENGINES:
            raise UsageError(f'There is no engine "{self.name}". Choose from {", ".join(ENGINES)}.')
        if self.name == "openvino" and not _has_openvino():
            raise ModelError('OpenVINO is not installed. Install the extra: pip install "faceproof[openvino]"')
        if self.precision not in PRECISIONS:
            raise UsageError(f'There is no precision "{self.precision}". Choose from {", ".join(PRECISIONS)}.')
        check_count(self.threads, "threads")

    @property
    def uses_cuda(self) -> bool:
        return self.name != "openvino" and _has_cuda()

    @property
    def prefers_int8(self) -> bool:
        """Whether to use 8-bit integers. That is so only where they were measured to be faster and as accurate."""
        on_x86 = platform.machine().lower() in ("x86_64", "amd64")
        return self.precision == "auto" and self.resolved == "openvino" and on_x86

    @property
    def resolved(self) -> str:
        """The engine that "auto" stands for: onnxruntime with a GPU, else OpenVINO where it is installed."""
        if _forked_after_openvino:  # OpenVINO's thread pools are global, and a forked child has lost them.
            return "onnxruntime"
        if self.name != "auto":
            return self.name
        return "openvino" if _has_openvino() and not self.uses_cuda else "onnxruntime"


@dataclass(frozen=True)
class _Session:
    run: Callable[[np.ndarray], np.ndarray]
    engine: str
    is_cuda: Callable[[], bool]  # This is asked each time, as a GPU may fail later.


class Network:
    """Runs an ONNX graph on a batch and returns its first output. It may be pickled, or shared by threads.

    `graph` gives the serialised graph or its file, and is not called before the first batch. `int8_graph` replaces it
    where the engine prefers 8-bit integers. Errors call the network `name`.
    """

    def __init__(self, name: str, graph: GraphSource, engine: Engine, int8_graph: GraphSource | None = None) -> None:
        self._name, self.graph, self._engine, self._int8_graph = name, graph, engine, int8_graph
        self._lock, self._token = threading.Lock(), secrets.token_hex(8)
        self._loaded: _Session | None = None
        _networks.add(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return once_per_worker, (self._token, Network, self._name, self.graph, self._engine, self._int8_graph)

    def __call__(self, batch: np.ndarray) -> np.ndarray:
        with self._lock:
            session = self._load()
            try:
                return session.run(batch)
            except Exception as error:  # The engines' own errors share no base class.
                if session.engine == "openvino":  # After one failure, it may fail on batches that it took before.
                    self._loaded = None
                raise ModelError(f"{self._name} failed on a batch of shape {batch.shape}: {_brief(error)}") from error

    @property
    def device(self) -> str:
        """What runs the graph, such as "onnxruntime on CUDA". Asking loads nothing, as workers may do the job."""
        engine = self._loaded.engine if self._loaded else self._engine.resolved
        device = f"{engine} on {'CUDA' if self.is_cuda else 'CPU'}"
        return f"{device} in int8" if self.in_int8 else device

    @property
    def is_cuda(self) -> bool:
        """Whether the graph runs on a GPU or, before it is loaded, is expected to."""
        return self._loaded.is_cuda() if self._loaded else self._engine.uses_cuda and not _cuda_has_failed

    @property
    def in_int8(self) -> bool:
        return self._int8_graph is not None and self._engine.prefers_int8

    def _load(self) -> _Session:
        if self._loaded is None:
            graph = self._int8_graph() if self._int8_graph and self.in_int8 else self.graph()
            try:
                self._loaded = self._open_session(graph, bounded(self._engine.threads or default_threads()))
            except Exception as error:
                raise ModelError(f"{self._name} cannot be loaded: {_brief(error)}") from error
            if self._loaded.engine != self._engine.resolved:
                warn(f"OpenVINO cannot load {self._name}, so onnxruntime runs it.")
        return self._loaded

    def _open_session(self, graph: bytes | Path, threads: int) -> _Session:
        if self._engine.resolved == "openvino":
            try:
                return _load_openvino(graph, threads)
            except Exception:  # OpenVINO lacks some operators, so "auto" falls back to onnxruntime.
                if self._engine.name != "auto":
                    raise
        return _load_onnxruntime(graph, threads)

    def _forget_after_fork(self) -> None:
        # A forked child lacks the session's threads. The session is leaked, as its destructor would wait for them.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._loaded))
        self._lock, self._loaded = threading.Lock(), None


def _load_onnxruntime(graph: bytes | Path, threads: int) -> _Session:
    runtime = _onnxruntime()
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # Errors are raised anyway, and InsightFace's files would warn on every batch.
    options.enable_mem_pattern = False  # It would keep a plan for each input shape, and shapes vary.
    options.add_session_config_entry("session.force_spinning_stop", "1")  # Several networks share the cores.
    model = graph if isinstance(graph, bytes) else str(graph)
    wants_cuda = _has_cuda() and not _cuda_has_failed
    if wants_cuda:
        with _stdout_lock, redirect_stdout(sys.stderr):  # Where CUDA fails, onnxruntime prints why.
            _preload_cuda()
            session = runtime.InferenceSession(model, options, providers=[(_CUDA, _CUDA_OPTIONS), _CPU])
    else:
        session = runtime.InferenceSession(model, options, providers=[_CPU], enable_fallback=False)
    session.disable_fallback()  # It would print to standard output, so `_run_onnxruntime` falls back instead.
    if wants_cuda and _CUDA not in session.get_providers():
        _give_up_cuda("onnxruntime-gpu could not start CUDA")
    return _Session(partial(_run_onnxruntime, session), "onnxruntime", lambda: _CUDA in session.get_providers())


def _run_onnxruntime(session: Any, batch: np.ndarray) -> np.ndarray:
    outputs, inputs = [session.get_outputs()[0].name], {session.get_inputs()[0].name: batch}
    try:
        return session.run(outputs, inputs)[0]
    except _onnxruntime().capi.onnxruntime_pybind11_state.EPFail as error:
        if _CUDA not in session.get_providers():
            raise
        _give_up_cuda(f"CUDA failed ({_brief(error)})")
    session.set_providers([_CPU])
    return session.run(outputs, inputs)[0]


@cache
def _preload_cuda() -> None:
    """Find CUDA and cuDNN where pip puts them, which is on no library path. Older versions of onnxruntime cannot."""
    if hasattr(_onnxruntime(), "preload_dlls"):
        _onnxruntime().preload_dlls()


def _give_up_cuda(cause: str) -> None:
    global _cuda_has_failed
    _cuda_has_failed = True
    warn(f"{cause}, so the CPU is used. Check the driver, CUDA and cuDNN.")


def _load_openvino(graph: bytes | Path, threads: int) -> _Session:
    core = _openvino_core()
    settings = {
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",  # Otherwise it picks bf16 or f16 by processor, and scores differ.
        "ENABLE_CPU_PINNING": False,  # Otherwise every worker pins itself to the same core.
        "CPU_RUNTIME_CACHE_CAPACITY": 1000,
    }
    if isinstance(graph, bytes):
        compiled = _compiled_once(graph, settings)
    else:  # A user's model may be large and may change often, so no copy of it is kept.
        compiled = core.compile_model(core.read_model(str(graph)), "CPU", settings)
    request = compiled.create_infer_request()
    tensor = sys.modules["openvino"].Tensor

    def run(batch: np.ndarray) -> np.ndarray:
        batch = np.require(batch, requirements=["C", "W"])
        return request.infer(tensor(batch, shared_memory=True))[0]

    return _Session(run, "openvino", lambda: False)


def _compiled_once(graph: bytes, settings: dict[str, Any]) -> Any:
    """Compile a graph for OpenVINO, or load what an earlier run compiled, which takes a quarter of the time.

    OpenVINO's own cache would write its files in place, where another process may be reading them.
    """
    core = _openvino_core()
    processor = [core.get_property("CPU", key) for key in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")]
    key = hashlib.sha256(graph + repr((sys.modules["openvino"].__version__, processor)).encode()).hexdigest()[:16]

    def compile_graph() -> bytes:
        blob = io.BytesIO()
        core.compile_model(core.read_model(graph), "CPU", settings).export_model(blob)
        return blob.getvalue()

    return core.import_model(io.BytesIO(cached_graph(f"openvino-{key}", compile_graph, ".blob")), "CPU", settings)


@cache
def _onnxruntime() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # The call below comes too late for the event sent on import.
    try:
        import onnxruntime

        onnxruntime.disable_telemetry_events()
    except (ImportError, AttributeError) as error:
        raise ModelError(f"onnxruntime is broken ({error}). Reinstall it with pip's --force-reinstall.") from error
    return onnxruntime


@cache
def _openvino_core() -> Any:
    # Importing openvino sends a usage event, unless this package cannot be imported.
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    import openvino

    return openvino.Core()


def _has_openvino() -> bool:
    return "openvino" in sys.modules or importlib.util.find_spec("openvino") is not None


def _is_installed(distribution: str) -> bool:
    return any(True for _ in importlib.metadata.distributions(name=distribution))


@cache
def _has_cuda() -> bool:
    if not _is_installed("onnxruntime-gpu"):
        return False
    available = _CUDA in _onnxruntime().get_available_providers()
    if not available and _is_installed("onnxruntime"):
        warn(
            "onnxruntime is installed beside onnxruntime-gpu and hides the GPU, so the CPU is used. Run "
            "`pip uninstall -y onnxruntime onnxruntime-gpu`, then `pip install onnxruntime-gpu`."
        )
    return available


def _brief(error: Exception) -> str:
    return " ".join(str(error).split())[-400:]


def _after_fork() -> None:
    global _forked_after_openvino, _stdout_lock
    _stdout_lock = threading.Lock()
    _forked_after_openvino = _forked_after_openvino or _openvino_core.cache_info().currsize > 0
    for network in _networks:
        network._forget_after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)

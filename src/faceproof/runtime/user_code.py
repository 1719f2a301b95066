"""A user's function or PyTorch module, given as an object or named as "module:function"."""

import importlib
import inspect
import re
import secrets
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from faceproof.errors import ITEM_ERRORS, InferenceError, ModelError
from faceproof.media.sources import change_key
from faceproof.parallel.worker_state import once_per_worker
from faceproof.runtime.imported_files import imported_files
from faceproof.storage.files import file_sha256

_REFERENCE = re.compile(r"(?P<module>.+\.py|[\w.]{2,}):(?P<attribute>[^\W\d][\w.]*)")

_imported: dict[str, list[bytes]] = {}  # the modules that were first imported here, and the state of their files
_helpers: dict[str, dict[Path, bytes]] = {}  # for each of them, the state of the user's files that it imports


def is_reference(text: object) -> bool:
    return isinstance(text, str) and _REFERENCE.fullmatch(text) is not None and not Path(text).exists()


class UserCode:
    """Calls the user's code and names it in every error. One named by text is imported again in each worker."""

    def __init__(self, target: str | Callable[..., Any], folder: Path | None = None) -> None:
        self._target, self._folder, self._token = target, folder or Path.cwd(), secrets.token_hex(8)
        self._function = _import(target, self._folder) if isinstance(target, str) else target
        if isinstance(target, str):
            self.name = target
        else:
            named: Any = target if hasattr(target, "__qualname__") else type(target)
            self.name = f"{named.__module__}:{named.__qualname__}"

    def __reduce__(self) -> tuple[Any, ...]:
        if isinstance(self._target, str):
            return once_per_worker, (self._token, UserCode, self._target, self._folder)
        return UserCode, (self._target, self._folder)  # an object may change between two jobs

    @property
    def is_torch_module(self) -> bool:
        return _is_torch(type(self._function))

    def __call__(self, array: np.ndarray) -> Any:
        try:
            return _run_torch(self._function, array) if self.is_torch_module else self._function(array)
        except ITEM_ERRORS:
            raise
        except Exception as error:
            raise InferenceError(
                f"{self.name} failed on a {array.dtype} array of shape {array.shape}: {type(error).__name__}: {error}"
            ) from error

    def numbers(self, array: np.ndarray) -> np.ndarray | None:
        """Call it, and take what comes back as an array; of several outputs, the first. A list of vectors is one."""
        result = self(array)
        if (
            isinstance(result, tuple | list)
            and result
            and len(getattr(result[0], "shape", ())) >= 1 + (type(result) is list)
        ):
            result = result[0]
        if hasattr(result, "detach"):
            result = result.detach().float().cpu().numpy()
        try:
            return None if result is None else np.asarray(result, np.float32)
        except (TypeError, ValueError) as error:
            raise ModelError(f"{self.name} returned a {type(result).__name__}, not embeddings.") from error


def instantiate(reference: str, arguments: Mapping[str, Any]) -> Any:
    """Call the class or function that is named."""
    with _loading(reference):
        return _find(reference, Path.cwd())(**arguments)


def source_digest(reference: str) -> str:
    """Changes when the file is edited that holds the class or function, or one of the user's that it imports."""
    with _loading(reference):
        target, named = _find(reference, Path.cwd()), reference.rpartition(":")[0]
        modules = (inspect.getmodule(target), sys.modules.get(Path(named).stem if named.endswith(".py") else named))
        files = dict.fromkeys(file for module in modules for file in imported_files(module))
        return "".join(map(file_sha256, files))


def _import(reference: str, folder: Path) -> Callable[..., Any]:
    with _loading(reference):
        target = _find(reference, folder)
        if isinstance(target, type):
            target = target()
    if not callable(target):
        raise ModelError(f"{reference} is a {type(target).__name__}, not a function or a PyTorch module.")
    return target


@contextmanager
def _loading(reference: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise ModelError(f"{reference} cannot be loaded: {type(error).__name__}: {error}") from error


def _find(reference: str, folder: Path) -> Any:
    module, _, attribute = reference.rpartition(":")
    folders = [Path.cwd(), folder]  # a console script does not look in the current folder by itself
    if module.endswith(".py"):
        folders, module = [(base / module).parent for base in folders], Path(module).stem

    def files() -> list[bytes]:
        own = getattr(sys.modules.get(module), "__file__", None) or ""
        return [change_key(own), change_key(folders[1] / f"{module}.py") or change_key(folders[0] / f"{module}.py")]

    # A cluster's worker lives on while the file is edited, or while another user names one alike.
    if module in _imported and any(now and now != then for now, then in zip(files(), _imported[module], strict=True)):
        sys.modules.pop(module, None)
    if any(change_key(file) not in (b"", then) for file, then in _helpers.get(module, {}).items()):
        stale = set(map(str, _helpers.pop(module)))
        for name, loaded in list(sys.modules.items()):
            if name != "__main__" and isinstance(loaded, ModuleType) and vars(loaded).get("__file__") in stale:
                del sys.modules[name]
    is_new = module not in sys.modules
    for base in map(str, folders):
        if is_new or base not in sys.path:
            sys.path[:] = [base, *(other for other in sys.path if other != base)]
    if is_new:
        importlib.invalidate_caches()
        importlib.import_module(module)
        _imported[module] = files()
        _helpers[module] = {file: change_key(file) for file in imported_files(sys.modules[module])}
    return attrgetter(attribute)(sys.modules[module])


def _is_torch(kind: type) -> bool:
    torch = sys.modules.get("torch")  # whoever holds a module has imported it
    return torch is not None and issubclass(kind, torch.nn.Module)


def _run_torch(module: Any, array: np.ndarray) -> Any:
    """Run in evaluation mode on the module's own device, and leave its mode as it was."""
    import torch

    weight = next(module.parameters(), None)
    tensor = torch.from_numpy(array)
    if weight is not None:
        tensor = tensor.to(weight.device, weight.dtype if tensor.is_floating_point() else tensor.dtype)
    training = [part for part in module.modules() if getattr(part, "training", False)]
    for part in training:
        part.training = False
    try:
        with torch.no_grad():
            return module(tensor)
    finally:
        for part in training:
            part.training = True

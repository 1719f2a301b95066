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
from faceproof.media.opening import change_key
from faceproof.parallel.worker_state import once_per_worker
from faceproof.runtime.imported_files import imported_files
from faceproof.storage.files import file_sha256

_REFERENCE = re.compile(r"(?P<module>.+\.py|[\w.]{2,}):(?P<attribute>[^\W\d][\w.]*)")

# For each module that was first imported here, these hold the change keys of its own file and of the user's files that
# it imports, so that an edit is noticed.
_module_keys: dict[str, list[bytes]] = {}
_dependency_keys: dict[str, dict[Path, bytes]] = {}


def is_reference(text: object) -> bool:
    """Whether `text` has the form "module:function" or "file.py:function", and is not the name of a file."""
    return isinstance(text, str) and _REFERENCE.fullmatch(text) is not None and not Path(text).exists()


class UserCode:
    """Calls the user's code and names it in every error. Code that is named by text is imported in each worker."""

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
        return UserCode, (self._target, self._folder)  # An object may change between two jobs.

    @property
    def is_torch_module(self) -> bool:
        torch = sys.modules.get("torch")  # Whoever holds a PyTorch module has imported PyTorch already.
        return torch is not None and isinstance(self._function, torch.nn.Module)

    def __call__(self, array: np.ndarray, *more: object) -> Any:
        try:
            return _run_torch(self._function, array) if self.is_torch_module else self._function(array, *more)
        except ITEM_ERRORS:
            raise
        except Exception as error:
            raise InferenceError(
                f"{self.name} failed on a {array.dtype} array of shape {array.shape}: {type(error).__name__}: {error}"
            ) from error

    def numbers(self, array: np.ndarray) -> np.ndarray | None:
        """Call the code, and return its result as a float32 array, or None. Of several outputs, the first counts."""
        result = self(array)
        if isinstance(result, tuple | list) and result:
            # A list of vectors is one output, so only a list of batches is taken for several.
            least_dimensions = 2 if type(result) is list else 1
            if len(getattr(result[0], "shape", ())) >= least_dimensions:
                result = result[0]
        if hasattr(result, "detach"):
            result = result.detach().float().cpu().numpy()
        try:
            return None if result is None else np.asarray(result, np.float32)
        except (TypeError, ValueError) as error:
            raise ModelError(f"{self.name} returned a {type(result).__name__}, not embeddings.") from error


def instantiate(reference: str, arguments: Mapping[str, Any]) -> Any:
    """Call the class or function that "module:name" stands for, with these keyword arguments."""
    with _loading(reference):
        return _find(reference, Path.cwd())(**arguments)


def source_digest(reference: str) -> str:
    """Return a digest of the file that holds this class or function, and of the user's files that it imports."""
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
    working_folder = Path.cwd()  # A console script does not look in the current folder by itself.
    if module.endswith(".py"):
        working_folder, folder = (working_folder / module).parent, (folder / module).parent
        module = Path(module).stem

    def current_keys() -> list[bytes]:
        """Return the change keys of the file that is loaded, and of the one that an import would load."""
        loaded_file = getattr(sys.modules.get(module), "__file__", None) or ""
        named_key = change_key(folder / f"{module}.py") or change_key(working_folder / f"{module}.py")
        return [change_key(loaded_file), named_key]

    _unload_if_changed(module, current_keys())
    is_new = module not in sys.modules
    for base in map(str, (working_folder, folder)):
        if is_new or base not in sys.path:
            sys.path[:] = [base, *(other for other in sys.path if other != base)]
    if is_new:
        importlib.invalidate_caches()
        importlib.import_module(module)
        _module_keys[module] = current_keys()
        _dependency_keys[module] = {file: change_key(file) for file in imported_files(sys.modules[module])}
    return attrgetter(attribute)(sys.modules[module])


def _unload_if_changed(module: str, keys: list[bytes]) -> None:
    """A cluster's worker lives on while a file is edited, or while another user names a module alike."""
    if any(now and now != then for now, then in zip(keys, _module_keys.get(module, keys), strict=True)):
        sys.modules.pop(module, None)
    if any(change_key(file) not in (b"", then) for file, then in _dependency_keys.get(module, {}).items()):
        stale = set(map(str, _dependency_keys.pop(module)))
        for name, loaded in list(sys.modules.items()):
            if name != "__main__" and isinstance(loaded, ModuleType) and vars(loaded).get("__file__") in stale:
                del sys.modules[name]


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

"""Get other makers' weights: from the user's own folder, from the cache, or from their makers."""

import math
import os
from collections.abc import Generator
from contextlib import closing, suppress
from pathlib import Path

from faceproof.errors import DownloadError, ModelError, OutputError
from faceproof.parallel.progress import progress
from faceproof.runtime.catalog import Weights
from faceproof.storage.cache import cache_folder, cache_lock
from faceproof.storage.files import atomic_path, file_sha256

_HUB = "https://huggingface.co"
_GITHUB = "https://raw.githubusercontent.com"
_TIMEOUT_SECONDS = 15  # This bounds each silence of the server, and not the whole download.
_MAX_BYTES = 2**29  # The largest named model has half of this.


def downloaded_file(weights: Weights) -> Path:
    """Return the checked file of weights that are not built in. It is downloaded only if this machine lacks it."""
    if found := local_file(weights):
        return found
    path = _cached_path(weights)
    try:
        with cache_lock(f"download-{weights.sha256[:16]}"):
            if not _is_intact(path, weights):  # Another process may have downloaded it while this one waited.
                path.unlink(missing_ok=True)
                _download(weights, path)
    except (OSError, OutputError) as error:
        cause = getattr(error.__cause__ or error, "strerror", None) or error
        raise _failure(weights, f"{cache_folder()}, which FACEPROOF_CACHE sets, cannot hold it: {cause}") from error
    return path


def local_file(weights: Weights) -> Path | None:
    """Return the checked file if this machine has it, in FACEPROOF_MODELS or in a cache. Nothing is downloaded."""
    cached = (path for path in [_cached_path(weights), *_in_hub_caches(weights)] if _is_intact(path, weights))
    return _users_file(weights) or next(cached, None)


def download_url(weights: Weights) -> str:
    """Return the address of the makers' file at its pinned revision."""
    owner, repository, path = weights.location.split("/", 2)
    if weights.origin == "github":
        return f"{_GITHUB}/{owner}/{repository}/{weights.revision}/{path}"
    hub = os.environ.get("HF_ENDPOINT", "").strip().rstrip("/") or _HUB
    return f"{hub}/{owner}/{repository}/resolve/{weights.revision}/{path}"


def _users_file(weights: Weights) -> Path | None:
    """A wrong file in the user's folder is an error: they put it there to be used, and it is not ours to replace."""
    if not (value := os.environ.get("FACEPROOF_MODELS")):
        return None
    folder = _expanded(value)
    if not os.path.isdir(folder):  # noqa: PTH112 (never raises)
        raise ModelError(
            f"FACEPROOF_MODELS is {value}, which is not a folder. Set it to the folder that holds the models' files, "
            "or unset it."
        )
    path = folder / weights.file_name
    if not os.path.lexists(path):
        return None
    try:
        if not path.is_file():
            problem = "is not a file, or is a link that leads nowhere"
        elif (found := file_sha256(path)) == weights.sha256:
            return path
        else:
            problem = (
                f"is cut off, or is not its makers' file: its {path.stat().st_size:,} bytes have the SHA-256 "
                f"{found[:12]}, not {weights.sha256[:12]}"
            )
    except OSError as error:
        problem = f"cannot be read: {error.strerror}"
    raise ModelError(f"{path} {problem}. Replace it with {download_url(weights)}, or move it out of FACEPROOF_MODELS.")


def _cached_path(weights: Weights) -> Path:
    """The checksum is part of the path, so that no file of the user's can lie there by chance."""
    return cache_folder() / "weights" / weights.sha256[:16] / weights.file_name


def _in_hub_caches(weights: Weights) -> list[Path]:
    """List the copies that the Hugging Face client made, for version 0.1.0 or for another program."""
    if weights.origin != "hub":
        return []
    variable = os.environ.get
    home = variable("HF_HOME") or f"{variable('XDG_CACHE_HOME') or '~/.cache'}/huggingface"
    shared = _expanded(variable("HF_HUB_CACHE") or variable("HUGGINGFACE_HUB_CACHE") or f"{home}/hub")
    owner, repository, path = weights.location.split("/", 2)
    copies: list[Path] = []
    for folder in (shared, cache_folder() / "hub"):
        with suppress(OSError):
            copies += folder.glob(f"models--{owner}--{repository}/snapshots/*/{path}")
    return copies


def _expanded(folder: str) -> Path:
    return Path(os.path.expanduser(os.path.expandvars(folder))).absolute()  # noqa: PTH111 (never raises)


def _is_intact(path: Path, weights: Weights) -> bool:
    with suppress(OSError):
        return path.is_file() and file_sha256(path) == weights.sha256
    return False


def _download(weights: Weights, path: Path) -> None:
    if os.environ.get("HF_HUB_OFFLINE", "").strip().lower() in ("1", "on", "true", "yes"):
        raise _failure(weights, "HF_HUB_OFFLINE forbids it")
    with atomic_path(path, private=False) as temporary:
        with temporary.open("wb") as file, closing(_received(weights)) as blocks:
            file.writelines(blocks)
        if file_sha256(temporary) != weights.sha256:
            raise _failure(weights, f"the {temporary.stat().st_size:,} bytes that came have the wrong SHA-256")


def _received(weights: Weights) -> Generator[bytes, None, None]:
    """Yield the file in blocks. Proxies are taken from the environment, and certificates from the operating system."""
    import ssl
    from http.client import HTTPException
    from urllib.error import HTTPError
    from urllib.request import Request, urlopen

    import truststore

    try:
        request = Request(download_url(weights), headers={"User-Agent": "faceproof"})
        token = os.environ.get("HF_TOKEN", "").strip()
        if token and weights.origin == "hub" and os.environ.get("HF_ENDPOINT"):  # Only a private mirror needs it.
            request.add_unredirected_header("Authorization", f"Bearer {token}")
        certificates = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        with urlopen(request, timeout=_TIMEOUT_SECONDS, context=certificates) as response:
            announced, received = response.length or 0, 0
            blocks = iter(lambda: response.read(1000), b"")
            label, total = f"Downloading {weights.file_name}", math.ceil(announced / 1000) or None
            for block in progress(blocks, label, total=total, unit="kB"):
                received += len(block)
                if max(announced, received) > _MAX_BYTES:
                    raise _failure(weights, "the server sends far more than that file")
                yield block
            if received < announced:
                raise _failure(weights, f"the connection was cut after {received:,} of {announced:,} bytes")
    except (OSError, HTTPException, ValueError) as error:
        cause = error if isinstance(error, HTTPError) else getattr(error, "reason", error)
        raise _failure(weights, getattr(cause, "strerror", None) or cause) from error


def _failure(weights: Weights, cause: object) -> DownloadError:
    folder = os.environ.get("FACEPROOF_MODELS")
    place = (
        f"{folder}, the folder that FACEPROOF_MODELS names" if folder else "a folder that you name in FACEPROOF_MODELS"
    )
    return DownloadError(
        f"{weights.file_name} is not on this machine, and cannot be downloaded ({cause}). Get it in another way, and "
        f"put it under that name into {place}. Its address is\n  {download_url(weights)}"
    )

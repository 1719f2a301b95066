"""Get other makers' weights: from the user's own folder, from the cache, or from their makers."""

import os
from pathlib import Path

from faceproof.errors import ModelError
from faceproof.runtime.catalog import Weights
from faceproof.storage.cache import cache_folder
from faceproof.storage.files import file_sha256


def downloaded_file(weights: Weights) -> Path:
    """Return the checked file of weights that are not built in."""
    own = Path(os.environ.get("FACEPROOF_MODELS", ""), weights.location.rpartition("/")[2])
    if os.environ.get("FACEPROOF_MODELS") and own.is_file() and file_sha256(own) == weights.sha256:
        return own.absolute()
    return _hub_file(weights)


def _hub_file(weights: Weights) -> Path:
    """Return the checked file from the Hugging Face cache. It is downloaded only if it is not there."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    location, sha256, revision = weights.location, weights.sha256, weights.revision
    repository, _, name = location.rpartition("/")
    own_cache = cache_folder() / "hub"

    def cached(revision: str, folder: Path | None = None) -> Path | None:
        found = try_to_load_from_cache(repository, name, cache_dir=folder, revision=revision)
        return Path(found) if isinstance(found, str) else None

    pinned, fallback = cached(revision), cached(revision, own_cache)
    for path in (pinned, cached("main"), fallback):
        if path and file_sha256(path) == sha256:
            return path
    # A wrong file that somebody put in the hub's cache by hand, or linked there, is not ours to replace.
    is_taken = pinned is not None and not (pinned.is_symlink() and _lies_in_hub_cache(pinned))
    folder, damaged = (own_cache, fallback) if is_taken else (None, pinned)
    try:
        download = hf_hub_download(repository, name, revision=revision, cache_dir=folder, force_download=bool(damaged))
    except Exception as error:  # The hub client passes on the errors of whichever HTTP library it uses.
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise ModelError(
            f"{name} cannot be downloaded from huggingface.co/{repository} ({cause}). "
            "Check the connection, or copy the Hugging Face cache from a machine that has it."
        ) from error
    path = Path(download)
    if file_sha256(path) != sha256:
        if _lies_in_hub_cache(path):
            path.resolve().unlink(missing_ok=True)
            path.unlink(missing_ok=True)
        raise ModelError(f"The download of {location} has the wrong SHA-256, and is not used. Try again.")
    return path


def _lies_in_hub_cache(path: Path) -> bool:
    """Whether CACHE/REPOSITORY/snapshots/COMMIT/NAME, with its links followed, is still under CACHE."""
    return path.resolve().is_relative_to(path.parents[3].resolve())

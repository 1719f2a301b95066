"""Open the ONNX file of a detector, completer, spotter or aggregator that `train` made."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from faceproof.errors import ModelError

_MAX_BYTES = 2**30


@contextmanager
def trained_file(path: Path, title: str) -> Iterator[tuple[Any, dict[str, str]]]:
    """Yield the file's model and metadata. Any error in the block is reported as the file not being `title`."""
    import onnx

    try:
        if path.stat().st_size > _MAX_BYTES:
            raise ValueError("it is too large")
        model = onnx.load(path, format="protobuf", load_external_data=False)
        yield model, {entry.key: entry.value for entry in model.metadata_props}
    except ModelError:
        raise
    except Exception as error:
        raise ModelError(f"{path} is not {title} that `faceproof train` made ({error!r}).") from error

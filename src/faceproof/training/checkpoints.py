"""A run's whole state in one safetensors file, which docs/formats.md describes."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
from torch import Tensor, nn

from faceproof.errors import TrainingError, check_format
from faceproof.storage.files import write_bytes

CHECKPOINT = "checkpoint.safetensors"
CHECKPOINT_FORMAT = 1
_METADATA_KEY = "faceproof.checkpoint"
WEIGHTS, OPTIMISERS, BEST = "weights.", "optimisers.", "best."


@dataclass
class State:
    """A checkpoint without its tensors. Data order and random numbers follow from the recipe's seed and the step."""

    recipe: dict[str, Any]
    data: str  # The task's fingerprint.
    step: int = 0
    ends: list[int] = field(default_factory=list)  # Each stage's last step, which a time limit may lower.
    seconds: float = 0  # The time spent on training so far.
    log: list[dict[str, float]] = field(default_factory=list)
    unlogged: list[dict[str, float]] = field(default_factory=list)  # The steps since the log's last row.
    failed_rows: list[int] = field(default_factory=list)
    loss_scaler: dict[str, Any] = field(default_factory=dict)
    mean_crops: list[float] = field(default_factory=list)  # They show whether a user's own detector has changed.
    backbone: str = ""  # A hash of the source files of a user's own backbone.
    choices: dict[str, int] = field(default_factory=dict)  # What the task chose to fit the time on the first machine.


def save_checkpoint(path: Path, state: State, tensors: dict[str, Tensor]) -> None:
    tensors = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    for name, tensor in tensors.items():
        if not tensor.isfinite().all():
            raise diverged(f"`{name}`", state.step)
    metadata = {_METADATA_KEY: json.dumps({"format": CHECKPOINT_FORMAT} | vars(state))}
    write_bytes(path, safetensors.torch.save(tensors, metadata))


def diverged(what: str, step: int) -> TrainingError:
    return TrainingError(
        f"Training stopped at step {step}, as {what} is not finite. The last good checkpoint is kept. "
        "Lower `optimiser.rate` or set `optimiser.clip`, in a new run; `init` can start it from that checkpoint."
    )


def read_state(path: Path) -> State:
    try:
        with safetensors.safe_open(path, "pt") as file:
            stored = json.loads((file.metadata() or {})[_METADATA_KEY])
        check_format(path, stored.pop("format"), CHECKPOINT_FORMAT, TrainingError)
        return State(**stored)
    except FileNotFoundError as error:
        raise TrainingError(f"{path} does not exist.") from error
    except (safetensors.SafetensorError, OSError, KeyError, TypeError, ValueError, AttributeError) as error:
        raise TrainingError(f"{path} is not a checkpoint of faceproof, or it is damaged ({error}).") from error


def read_tensors(path: Path) -> dict[str, Tensor]:
    return safetensors.torch.load(path.read_bytes())


def with_prefix(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Return the tensors whose names start with `prefix`, under their names without it."""
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


def load_weights(module: nn.Module, tensors: dict[str, Tensor], origin: object) -> None:
    expected = module.state_dict()
    for name in sorted(expected.keys() | tensors.keys()):
        there, here = (tuple(side[name].shape) if name in side else "absent" for side in (tensors, expected))
        if there != here:
            raise TrainingError(f"{origin} holds another network: `{name}` is {there} there, and {here} here.")
    module.load_state_dict(tensors)

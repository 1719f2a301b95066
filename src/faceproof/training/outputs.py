"""The folder of one training run: whether it holds a run to resume, and what is written to it."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter

from faceproof.errors import OutputError, TrainingError, warn
from faceproof.runtime.user_code import source_digest
from faceproof.storage.files import PathLike, check_writable, claimed, write_bytes, write_csv
from faceproof.storage.settings import settings_text
from faceproof.training.checkpoints import CHECKPOINT, State, read_state, read_tensors, save_checkpoint
from faceproof.training.curves import curves_picture
from faceproof.training.recipe import LABELS, Recipe
from faceproof.training.recipe_files import as_recipe

_FILES = ("model.onnx", "recipe.toml", "log.csv", "curves.png", "failures.csv")
_MEAN_CROP_TOLERANCE = 0.1  # In grey levels. A detector on a GPU does not repeat itself exactly.


class Outputs:
    """The files of a run. Only the first process `writes`; for the others, the methods that write do nothing."""

    def __init__(self, folder: PathLike, recipe: Recipe, *, writes: bool) -> None:
        self.folder, self._recipe, self._writes = Path(folder), recipe, writes
        self.checkpoint = self.folder / CHECKPOINT
        self.model, self._recipe_file, self.table, self.curves, self.failures = map(self.folder.joinpath, _FILES)
        self.mean_crops: list[float] = []
        self._board: SummaryWriter | None = None
        if writes:
            check_writable(self.checkpoint)

    def earlier_state(self) -> State | None:
        """Return the state of the run to resume, or None. A run that never got past step 0 is started afresh."""
        if not self.checkpoint.exists():
            for file in map(self.folder.joinpath, _FILES):
                if self._writes and file.exists():
                    raise OutputError(f"{file} exists, and is no part of a run to resume. Choose another folder.")
            return None
        state = read_state(self.checkpoint)
        if not state.step:
            return None
        stored = as_recipe(state.recipe, f"The recipe in {self.checkpoint} is not valid", TrainingError)
        old, new = (recipe.model_dump(mode="json", exclude=LABELS) for recipe in (stored, self._recipe))
        if keys := list(_differences(old, new)):
            raise self._refusal(f"another recipe ({'; '.join(keys)})")
        return state

    def starting_point(self, data: str) -> tuple[State, dict[str, Tensor]]:
        """Return the state and tensors of the run to resume, or a new state. `data` is the task's fingerprint."""
        backbone = backbone_digest(self._recipe)
        if (state := self.earlier_state()) is None:
            return State(self._recipe.model_dump(mode="json"), data, mean_crops=self.mean_crops, backbone=backbone), {}
        if state.data != data:
            raise self._refusal("other data")
        if state.mean_crops and not (
            len(state.mean_crops) == len(self.mean_crops)
            and np.allclose(state.mean_crops, self.mean_crops, rtol=0, atol=_MEAN_CROP_TOLERANCE)
        ):
            raise self._refusal("other crops, as the detector has changed since")
        if state.backbone not in ("", backbone):
            warn(
                f"The backbone's code has changed since the run in {self.folder} began, and its {state.step:,} steps "
                "so far are kept. To train the new code from the start, choose another folder."
            )
        return state, read_tensors(self.checkpoint)

    def claimed(self) -> AbstractContextManager[object]:
        """Keep other runs out of the folder."""
        return claimed(self.folder) if self._writes else nullcontext()

    @contextmanager
    def logging(self, step: int) -> Iterator[None]:
        """Open the TensorBoard log, and drop what an interrupted run logged after `step`."""
        if not self._writes:
            yield
            return
        purge_step = step + 1 if step else 0
        with closing(SummaryWriter(str(self.folder / "tensorboard"), purge_step=purge_step)) as self._board:
            yield

    def log(self, row: dict[str, float]) -> None:
        for name, value in row.items():
            if self._board and name != "step":
                self._board.add_scalar(name, value, row["step"])

    def save(self, state: State, tensors: dict[str, Tensor]) -> None:
        if self._writes:
            save_checkpoint(self.checkpoint, state, tensors)
            try:
                self.write_log(state)
            except OutputError as error:  # Windows cannot replace a table that is open in a spreadsheet.
                warn(f"{error} Training goes on.")

    def write_log(self, state: State) -> None:
        """Write the files that people read: the recipe, the log and its curves."""
        if self._board:
            self._board.flush()
        comment = "The whole recipe of this run. Name this file as the `base` of another to vary it."
        write_bytes(self._recipe_file, settings_text(self._recipe, comment).encode(), private=False)
        header = list(dict.fromkeys(name for row in state.log[::-1] for name in row))
        write_csv(self.table, header, ([row.get(name, "") for name in header] for row in state.log), private=False)
        if state.step:
            write_bytes(self.curves, curves_picture(state.log), private=False)

    def _refusal(self, cause: str) -> TrainingError:
        return TrainingError(
            f"{self.folder} holds a run with {cause}. Repeat its command to resume it, or choose another folder; "
            f"there, `--set init={self.folder}` starts from its weights."
        )


def backbone_digest(recipe: Recipe) -> str:
    """Return a hash of the source files of a user's backbone, or "" if the network is built in."""
    backbone = getattr(getattr(recipe, "network", None), "backbone", None)
    return source_digest(backbone) if backbone else ""


def _differences(stored: dict[str, Any], current: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for key in stored | current:
        old, new = stored.get(key), current.get(key)
        if isinstance(old, dict) and isinstance(new, dict):
            yield from _differences(old, new, f"{prefix}{key}.")
        elif old != new and isinstance(old or new, list | dict):
            yield f"`{prefix}{key}` differs"
        elif old != new:
            was, now = ("not set" if value is None else value for value in (old, new))
            yield f"`{prefix}{key}` was {was}, and is {now}"

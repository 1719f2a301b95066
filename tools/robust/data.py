"""The folders that the shipped weights are trained and validated on, from the fixed split."""

import shutil
from pathlib import Path

from faceproof.datasets.validation_split import validation_files
from faceproof.media.discovery import find_media
from tools.robust.backgrounds import write_backgrounds
from tools.robust.portraits import heads, write_portraits


def training_files(data: Path, name: str) -> list[Path]:
    held_out = set(validation_files(data, name))
    return [path for path in map(Path, find_media(data / name)) if path not in held_out]


def write_free_data(data: Path, out: Path) -> None:
    """Write `photos` and `backgrounds`, from which weights can be made that anyone may use."""
    fairface = list(map(Path, find_media(data / "fairface/train")))
    (out / "photos").mkdir(parents=True, exist_ok=True)
    for name, paths in (("fairface", fairface), ("london", training_files(data, "london"))):
        for path in paths:
            if not (link := out / "photos" / f"{name}-{path.name}").exists():
                link.symlink_to(path.absolute())
    write_backgrounds(fairface, out / "backgrounds")


def write_data(data: Path, out: Path, *, validation_only: bool = False) -> None:
    """Write `faces` and `textures` to train on, and `validation` with the held-out UTKFace faces set into heads."""
    if (out / "done").exists():
        return
    for name in ("faces", "textures"):
        (out / name).mkdir(parents=True, exist_ok=True)
    for path in training_files(data, "textures"):
        shutil.copy(path, out / "textures")
    london = training_files(data, "london")
    for path in london:
        shutil.copy(path, out / "faces" / f"london-{path.name}")
    bank = heads(london, out / "textures")
    write_portraits(validation_files(data, "utkface"), bank, out / "validation")
    if not validation_only:
        write_portraits(training_files(data, "utkface"), bank, out / "faces")
        (out / "done").touch()

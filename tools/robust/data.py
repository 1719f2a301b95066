"""The folders that the shipped weights are trained on, from the fixed split."""

from pathlib import Path

from faceproof.datasets.validation_split import validation_files
from faceproof.media.discovery import find_media
from tools.robust.backgrounds import write_backgrounds


def training_files(data: Path, name: str) -> list[Path]:
    held_out = set(validation_files(data, name))
    return [path for path in map(Path, find_media(data / name)) if path not in held_out]


def write_data(data: Path, out: Path) -> None:
    """Write `photos` and `backgrounds`, from which weights can be made that anyone may use.

    `more-profiles` has only a tenth of FairFace, so that the London Set's side views count for more in it.
    """
    fairface, london = list(map(Path, find_media(data / "fairface/train"))), training_files(data, "london")
    for folder, stride in (("photos", 1), ("more-profiles", 10)):
        (out / folder).mkdir(parents=True, exist_ok=True)
        for name, paths in (("fairface", fairface[::stride]), ("london", london)):
            for path in paths:
                if not (link := out / folder / f"{name}-{path.name}").exists():
                    link.symlink_to(path.absolute())
    write_backgrounds(fairface, out / "backgrounds")

"""Render a data set to files."""

import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from faceproof.errors import ConfigError, OutputError, UsageError, warn
from faceproof.media.images import encode_image
from faceproof.parallel.progress import progress
from faceproof.parallel.workers import Workers, chosen_workers, chunked, map_chunks
from faceproof.report.sheets import contact_sheet
from faceproof.storage.files import PathLike, write_bytes
from faceproof.storage.records import fingerprint
from faceproof.storage.text_tables import column_name, decimal_number, read_rows
from faceproof.synth.config_files import RUN_CONFIG
from faceproof.synth.dataset import GeneratedFaces
from faceproof.synth.generated_face import GeneratedFace
from faceproof.synth.output_files import files_of, map_picture, picture_name
from faceproof.synth.run_folder import RunFolder
from faceproof.synth.scene import Scene

_CHUNK = 20
_SAMPLED_FOR_SIZE = 3
_ROW_BYTES = 1200  # A row takes about this much in the scratch file and the table together.
_SHEET_ROWS, _SHEET_COLUMNS, _SHEET_SIDE = 6, 10, 150

Task = tuple[str, Scene | int]  # A picture's name, and its scene or its index in the configuration.


@dataclass(frozen=True)
class Generated:
    """The result of `generate`.

    Attributes:
        images: The number of pictures in the run.
        identities: The number of people in the run.
        rendered: How many of the pictures this call rendered. An interrupted call had rendered the others.
        metadata: The path of `metadata.csv`, which has a row for each picture.
        contact_sheet: The path of a JPEG that shows a sample of the pictures.
    """

    images: int
    identities: int
    rendered: int
    metadata: Path
    contact_sheet: Path


@dataclass(frozen=True)
class _Plan:
    """What a run renders: the scenes that a table lists, or else the configuration's own faces."""

    faces: GeneratedFaces
    listed: list[Scene] | None

    def __len__(self) -> int:
        return len(self.listed or self.faces)

    @property
    def identities(self) -> int:
        return len({scene.ids[:2] for scene in self.listed}) if self.listed else self.faces.config.identities

    def tasks(self) -> Iterator[Task]:
        config = self.faces.config
        if self.listed:
            copies = Counter[str]()
            for scene in self.listed:
                name = picture_name(config, *scene.ids)
                copies[name] += 1
                yield picture_name(config, *scene.ids, copies[name]), scene
        else:
            for index in range(len(self)):
                yield picture_name(config, config.seed, *divmod(index, config.images_each)), index

    def deleted(self, folder: Path, done: int) -> Iterator[Task]:
        """Yield those of the first `done` tasks whose picture is no longer in the folder."""
        return ((name, scene) for name, scene in islice(self.tasks(), done) if not (folder / name).exists())

    def face(self, index: int) -> GeneratedFace:
        return self.faces.face_of(self.listed[index]) if self.listed else self.faces[index]


@dataclass(frozen=True)
class _WriteJob:
    faces: GeneratedFaces
    out: Path

    def __call__(self, tasks: list[Task]) -> list[dict[str, Any]]:
        rows = []
        for name, scene in tasks:
            face = self.faces[scene] if isinstance(scene, int) else self.faces.face_of(scene)
            for file, content in files_of(face, self.faces.config, name).items():
                write_bytes(self.out / file, content, private=False)
            rows.append({"file_name": name} | face.row)
        return rows

    def run(self, tasks: Iterable[Task], total: int, workers: Workers) -> Iterator[dict[str, Any]]:
        rows = map_chunks(self, chunked(tasks, _CHUNK), workers=workers)
        return progress(rows, "Rendering", total=total, unit="image")

    @property
    def shared_paths(self) -> list[Path]:
        """The files that a cluster's workers must see."""
        return [Path(self.faces.config.model)]

    @property
    def output_folder(self) -> Path:
        """The folder that a cluster's workers must share."""
        return self.out


def generate(
    config: PathLike | None = None,
    *,
    out: PathLike,
    rows: PathLike | None = None,
    workers: int | None = None,
    cluster: Any = None,
    announce: Callable[[str], object] | None = None,
    **settings: Any,
) -> Generated:
    """Render generated faces into a folder, with `metadata.csv` and a contact sheet.

    After an interruption, the same call goes on where the last one stopped.

    Args:
        config: A TOML file, a JSON file of the Basel generator, or an earlier run's folder. None gives the defaults.
        out: A new or empty folder, or the folder of an interrupted run with the same settings.
        rows: A CSV file with the columns of `metadata.csv`. Its rows are rendered instead of the configuration's
            faces. Without `config`, the `generator.toml` beside it is used.
        workers: The number of processes. By default, a long run uses every core.
        cluster: A Dask client, or the address of a scheduler, whose workers render instead.
        announce: Is called before the work, with a sentence that gives the number of images and their size.
        **settings: Keys of the configuration, which override those of `config`. A table is a dictionary.

    Returns:
        The counts of pictures and people, and the paths of the table and the contact sheet.

    Raises:
        UsageError: A setting is unknown or out of range, or does not go with `rows`.
        ConfigError: The file `config` or `rows` cannot be used.
        OutputError: The folder holds other files or another run, or its disk is too small.

    Example:
        >>> faceproof.generate(out="faces", identities=10, per_identity=4).images
        40
    """
    pool = chosen_workers(workers, cluster)
    if rows is not None and settings.keys() & {"seed", "identities", "per_identity"}:
        raise UsageError("The rows say who is rendered. Leave out the seed and the counts.")
    if rows is not None and config is None and Path(rows).with_name(RUN_CONFIG).exists():
        config = Path(rows).with_name(RUN_CONFIG)
    faces = GeneratedFaces(config, **settings)
    plan = _Plan(faces, None if rows is None else _read_scenes(rows, faces))
    made_with = faces.inputs_digest
    if faces.config.made_with and not faces.config.made_with.startswith(made_with):
        warn(f"{config} was run with another head model, other lights or other backgrounds, so pictures differ.")
    if plan.listed:
        made_with += "-" + fingerprint(plan.listed).hex()[:16]
    folder = RunFolder(out, faces.config.model_copy(update={"made_with": made_with}))

    done = folder.rows_done(len(plan))
    deleted = sum(1 for _ in plan.deleted(folder.path, done))
    remaining = len(plan) - done + deleted
    announcement = _check_size(plan, folder.path, remaining)
    if announce:
        announce(announcement)

    job = _WriteJob(faces, folder.path.absolute())
    sheet = folder.path / "contact-sheet.jpg"
    with folder.claimed():
        if not sheet.exists():  # The sheet comes first, so that a long run can be judged while it lasts.
            write_bytes(sheet, encode_image(_sheet(plan), sheet.suffix), private=False)
        for _ in job.run(plan.deleted(folder.path, done), deleted, pool):
            pass  # The rows of these pictures are already recorded.
        done = folder.rows_done(len(plan))  # Another run may have gone on before the folder was claimed.
        if done < len(plan):
            folder.record(chunked(job.run(islice(plan.tasks(), done, None), len(plan) - done, pool), _CHUNK))
        folder.finish(len(plan))
    return Generated(len(plan), plan.identities, remaining, folder.metadata, sheet)


def _check_size(plan: _Plan, out: Path, remaining: int) -> str:
    """Refuse a run that the disk cannot hold. Return a sentence that gives the size of the run."""
    config = plan.faces.config
    samples = [files_of(plan.face(index), config, "a.b") for index in _spread(len(plan), _SAMPLED_FOR_SIZE)]
    image_bytes = _ROW_BYTES + np.mean([sum(map(len, files.values())) for files in samples])
    people = "1 person" if plan.identities == 1 else f"{plan.identities:,} people"
    images = "1 image" if len(plan) == 1 else f"{len(plan):,} images"
    sentence = f"{images} of {people}, {config.size[0]}×{config.size[1]} px, about {_size(image_bytes * len(plan))}."
    existing = next(folder for folder in (out.absolute(), *out.absolute().parents) if folder.exists())
    free = shutil.disk_usage(existing).free
    if image_bytes * remaining > free:
        raise OutputError(f'{sentence} {out} has {_size(free)} free. Ask for fewer, or set image_format = "jpg".')
    return sentence if remaining == len(plan) else f"{sentence} {len(plan) - remaining:,} are there already."


def _size(count: float) -> str:
    if count >= 1e9:
        return f"{count / 1e9:,.1f} GB"
    return f"{count / 1e6:.0f} MB" if count >= 1e6 else f"{count / 1e3:.0f} kB"


def _spread(total: int, count: int) -> np.ndarray:
    return np.linspace(0, total - 1, count).astype(int)


def _sheet(plan: _Plan) -> np.ndarray:
    """Draw a row for each of the first people, spread over their pictures, and a row of the first picture's maps."""
    config = plan.faces.config
    if plan.listed or config.images_each < 4 or config.identities < 2:
        shown = list(chunked(_spread(len(plan), min(len(plan), _SHEET_ROWS * _SHEET_COLUMNS)), _SHEET_COLUMNS))
    else:
        columns = np.linspace(0, config.images_each - 1, min(config.images_each, _SHEET_COLUMNS)).round().astype(int)
        shown = [person * config.images_each + columns for person in range(min(config.identities, _SHEET_ROWS))]

    def tile(index: int) -> tuple[np.ndarray, str]:
        face = plan.face(index)
        angles = "yaw {yaw:.0f}°, light {light:.0f}°".format_map(face.row).replace("-0°", "0°")
        return face.image, f"{face.identity[-12:]}, {face.row['expression']}\n{angles}"

    rows = [[tile(index) for index in row] for row in shown]
    first = plan.face(0)
    if kinds := [kind for kind in config.maps if kind != "landmarks"]:
        rows.append([(map_picture(first, kind), kind) for kind in kinds])
    return contact_sheet(rows, _SHEET_SIDE)


def _read_scenes(file: PathLike, faces: GeneratedFaces) -> list[Scene]:
    lines = read_rows(file, table=True)
    _, header = next(lines, (0, []))
    titles = [column_name(title) for title in header]
    if missing := [name for name in Scene.model_fields if titles.count(name) != 1]:
        raise ConfigError(
            f"{file} needs one column `{missing[0]}`. Its first line is the header of a run's metadata.csv."
        )
    scenes = []
    for line, cells in lines:
        if [column_name(cell) for cell in cells] == titles:  # Joined files repeat the header.
            continue
        if len(cells) <= max(map(titles.index, Scene.model_fields)) or any(cells[len(titles) :]):
            raise ConfigError(f"{file}, line {line}, has {len(cells)} cells, and the header has {len(titles)}.")
        values = [cell if (number := decimal_number(cell)) is None else number for cell in cells]
        scenes.append(Scene.from_row(dict(zip(titles, values, strict=False)), f"{file}, line {line},"))
        try:
            faces.sampler.check_scene(scenes[-1])
        except ConfigError as error:
            raise ConfigError(f"{file}, line {line}: {error}") from error
    if not scenes:
        raise ConfigError(f"{file} has a header, but no rows.")
    return scenes

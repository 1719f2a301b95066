"""Render a data set to files."""

import hashlib
import shutil
import warnings
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from faceproof.errors import ConfigError, FaceproofWarning, OutputError, UsageError
from faceproof.media.images import encoded
from faceproof.parallel.progress import progress
from faceproof.parallel.workers import chosen_workers, chunked, map_chunks
from faceproof.report.sheets import contact_sheet
from faceproof.storage.files import PathLike, write_bytes
from faceproof.storage.text_tables import column_name, decimal_number, read_rows
from faceproof.synth.config_files import RUN_CONFIG
from faceproof.synth.dataset import GeneratedFaces
from faceproof.synth.generated_face import GeneratedFace
from faceproof.synth.layouts import files_of, map_picture, picture_name
from faceproof.synth.run_folder import RunFolder
from faceproof.synth.scene import Scene

_CHUNK = 20
_SAMPLED_FOR_SIZE = 3
_ROW_BYTES = 1200  # in the scratch file and in the table
_SHEET_ROWS, _SHEET_COLUMNS, _SHEET_SIDE = 6, 10, 150

Task = tuple[str, Scene | int]  # a picture's name, and its scene or its index


@dataclass(frozen=True)
class Generated:
    """What `generate` made. `rendered` is below `images` where an earlier run had made the others."""

    images: int
    identities: int
    rendered: int
    metadata: Path
    contact_sheet: Path


@dataclass(frozen=True)
class _Plan:
    """The configuration's own faces, or those of a table's rows."""

    faces: GeneratedFaces
    listed: list[Scene] | None

    def __len__(self) -> int:
        return len(self.listed or self.faces)

    @property
    def identities(self) -> int:
        return len({scene.ids[:2] for scene in self.listed}) if self.listed else self.faces.config.identities

    def tasks(self) -> Iterator[Task]:
        config, copies = self.faces.config, Counter[str]()
        for scene in self.listed or ():
            copies[name := picture_name(config, *scene.ids)] += 1
            yield picture_name(config, *scene.ids, copies[name]), scene
        for index in range(0 if self.listed else len(self)):
            yield picture_name(config, config.seed, *divmod(index, config.images_each)), index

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
    """Write the faces of `GeneratedFaces(config, **settings)`, or those that the CSV file `rows` lists.

    The same call goes on after an interruption. `announce` is told the number of images and their size beforehand.
    """
    helpers = chosen_workers(workers, cluster)
    if rows is not None and settings.keys() & {"seed", "identities", "per_identity"}:
        raise UsageError("The rows say who is rendered. Leave out the seed and the counts.")
    if rows is not None and config is None and Path(rows).with_name(RUN_CONFIG).exists():
        config = Path(rows).with_name(RUN_CONFIG)
    faces = GeneratedFaces(config, **settings)
    plan, made_with = _Plan(faces, None if rows is None else _read_scenes(rows, faces)), faces.inputs_digest
    if faces.config.made_with and not faces.config.made_with.startswith(made_with):
        message = (
            f"{config} was run with another head model, other lights or other backgrounds, so pictures will differ."
        )
        warnings.warn(message, FaceproofWarning, stacklevel=2)
    if plan.listed:
        made_with += "-" + hashlib.sha256(ascii(plan.listed).encode()).hexdigest()[:16]
    folder = RunFolder(out, faces.config.model_copy(update={"made_with": made_with}))

    def lost(done: int) -> Iterator[Task]:
        return (task for task in islice(plan.tasks(), done) if not (folder.path / task[0]).exists())

    done = folder.rows_done(len(plan))
    left = len(plan) - done + sum(1 for _ in lost(done))
    statement = _statement(plan, folder.path, left)
    if announce:
        announce(statement)

    def rendered(tasks: Iterable[Task], total: int) -> Iterator[dict[str, Any]]:
        results = map_chunks(_WriteJob(faces, folder.path.absolute()), chunked(tasks, _CHUNK), workers=helpers)
        return progress(results, "Rendering", total=total, unit="image")

    sheet = folder.path / "contact-sheet.jpg"
    with folder.claimed():
        if not sheet.exists():  # first, so that a long run can be judged while it lasts
            write_bytes(sheet, encoded(_sheet(plan), sheet.suffix), private=False)
        deque(rendered(lost(done), left - len(plan) + done), maxlen=0)
        if (done := folder.rows_done(len(plan))) < len(plan):
            folder.record(rendered(islice(plan.tasks(), done, None), len(plan) - done))
        folder.finish()
    return Generated(len(plan), plan.identities, left, folder.metadata, sheet)


def _statement(plan: _Plan, out: Path, left: int) -> str:
    """Refuses a run that the disk cannot hold."""
    config, sampled = plan.faces.config, np.linspace(0, len(plan) - 1, _SAMPLED_FOR_SIZE).astype(int)
    each = _ROW_BYTES + np.mean([sum(map(len, files_of(plan.face(at), config, "a.b").values())) for at in sampled])
    people = "1 person" if plan.identities == 1 else f"{plan.identities:,} people"
    images = f"{len(plan):,} image{'s' * (len(plan) > 1)} of {people}, {config.size[0]}×{config.size[1]} px"
    statement = f"{images}, about {_size(each * len(plan))}."
    free = shutil.disk_usage(next(place for place in (out.absolute(), *out.absolute().parents) if place.exists())).free
    if each * left > free:
        raise OutputError(f'{statement} {out} has {_size(free)} free. Ask for fewer, or set image_format = "jpg".')
    return statement if left == len(plan) else f"{statement} {len(plan) - left:,} are there already."


def _size(count: float) -> str:
    return (
        f"{count / 1e9:,.1f} GB"
        if count >= 1e9
        else f"{count / 1e6:.0f} MB"
        if count >= 1e6
        else f"{count / 1e3:.0f} kB"
    )


def _sheet(plan: _Plan) -> np.ndarray:
    """A row for each of the first people, spread over their pictures; and the first picture's maps."""
    config = plan.faces.config
    if plan.listed or config.images_each < 4 or config.identities < 2:
        shown = np.linspace(0, len(plan) - 1, min(len(plan), _SHEET_ROWS * _SHEET_COLUMNS)).astype(int)
    else:
        columns = np.linspace(0, config.images_each - 1, min(config.images_each, _SHEET_COLUMNS)).round().astype(int)
        shown = np.arange(min(config.identities, _SHEET_ROWS))[:, None] * config.images_each + columns

    def tile(index: int) -> tuple[np.ndarray, str]:
        face = plan.face(index)
        row = face.row
        angles = "yaw {yaw:.0f}°, light {light:.0f}°".format_map(row).replace("-0°", "0°")
        return face.image, f"{face.identity[-12:]}, {row['expression']}\n{angles}"

    rows = [[tile(index) for index in row] for row in (shown if shown.ndim == 2 else chunked(shown, _SHEET_COLUMNS))]
    first = plan.face(0)
    maps = [(map_picture(first, kind), kind) for kind in config.maps if kind != "landmarks"]
    return contact_sheet(rows + [maps] * bool(maps), _SHEET_SIDE)


def _read_scenes(file: PathLike, faces: GeneratedFaces) -> list[Scene]:
    lines, scenes = read_rows(file, table=True), []
    titles = [column_name(title) for title in next(lines, (0, []))[1]]
    if missing := [name for name in Scene.model_fields if titles.count(name) != 1]:
        raise ConfigError(
            f"{file} needs one column `{missing[0]}`. Its first line is the header of a run's metadata.csv."
        )
    for line, cells in lines:
        if [column_name(cell) for cell in cells] == titles:  # joined files repeat it
            continue
        if len(cells) <= max(map(titles.index, Scene.model_fields)) or any(cells[len(titles) :]):
            raise ConfigError(f"{file}, line {line}, has {len(cells)} cells, and the header has {len(titles)}.")
        values = [cell if (number := decimal_number(cell)) is None else number for cell in cells]
        scenes.append(Scene.of_row(dict(zip(titles, values, strict=False)), f"{file}, line {line},"))
        try:
            faces.director.check_scene(scenes[-1])
        except ConfigError as error:
            raise ConfigError(f"{file}, line {line}: {error}") from error
    if not scenes:
        raise ConfigError(f"{file} has a header, but no rows.")
    return scenes

"""Give groups the names of the people whom a gallery knows, and write names back beside the photos."""

import re
import unicodedata
from collections import defaultdict

import numpy as np

from faceproof.errors import Failure, MediaError, OutputError
from faceproof.gallery.grouping.record import Member, Record
from faceproof.gallery.grouping.scanning import FoundFaces
from faceproof.gallery.matcher import Matcher
from faceproof.gallery.sidecars import Region, write_regions
from faceproof.parallel.progress import progress
from faceproof.recognition.decisions import DEFAULT_FPIR
from faceproof.recognition.face_templates import FaceTemplate, with_mean

_MAX_FOLDER_BYTES = 200
_UNFIT_FOR_FOLDERS = re.compile(r'[\\/:*?"<>|]|^[.@$]|\.$')


def known_names(
    matcher: Matcher, groups: list[list[int]], found: FoundFaces, threshold: float | None
) -> list[tuple[int, str]]:
    """Search for each group's pooled faces. Return the index and name of those that match, the most similar first."""
    backend = matcher.backend()
    templates = []
    for rows in groups:
        means = found.means[rows].astype(np.float32)
        faces = (
            FaceTemplate(mean, quality=quality)
            for mean, quality in zip(means, found.qualities[rows].tolist(), strict=True)
        )
        templates.append(backend.pooling([with_mean(face, face.embedding, 1) for face in faces]))
    answers = enumerate(matcher.search(templates, 1, DEFAULT_FPIR, threshold))
    named = sorted((-answer.candidates[0].similarity, index, answer.name) for index, answer in answers if answer.name)
    return [(index, name) for _, index, name in named]


def folder_names(names: list[str]) -> dict[str, str]:
    """Return a folder's name for each person's. They differ even where a file system ignores case."""
    folders: dict[str, str] = {}
    taken = set()
    for name in sorted(names, key=lambda name: bool(_UNFIT_FOR_FOLDERS.search(name))):
        folder = fit = _UNFIT_FOR_FOLDERS.sub("_", name).encode()[:_MAX_FOLDER_BYTES].decode(errors="ignore")
        copies = 1
        while folder_key(folder) in taken:
            copies += 1
            folder = f"{fit} ({copies})"
        folders[name] = folder
        taken.add(folder_key(folder))
    return folders


def folder_key(folder: str) -> str:
    return unicodedata.normalize("NFC", folder.strip()).casefold()


def write_sidecars(record: Record, files: list[str], failed: list[Failure]) -> list[str]:
    """Bring the XMP regions of these files and of the record's in line with the groups. Return what was written."""
    by_content: dict[str, dict[str, list[Member]]] = defaultdict(lambda: defaultdict(list))
    for member in record.members:
        if member.face.x1 is not None and member.face.time is None:
            by_content[member.content][member.file].append(member)
    written: list[str] = []
    for file in progress(list(dict.fromkeys([*files, *(member.file for member in record.members)])), "Writing XMP"):
        if not (content := record.content_of(file)):
            continue
        copies = by_content.get(content, {})
        faces = [member.face for member in copies.get(file) or next(iter(copies.values()), [])]
        regions = [Region(face.group, np.array([face.x1, face.y1, face.x2, face.y2])) for face in faces]
        try:
            written += map(str, write_regions(file, regions))
        except (MediaError, OutputError) as error:
            failed.append(Failure(file, error))
    return written

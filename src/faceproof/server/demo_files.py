"""The generated people with whom `serve --demo` starts."""

from dataclasses import replace

import numpy as np

from faceproof.gallery.gallery import Gallery
from faceproof.media.images import write_image
from faceproof.parallel.progress import progress
from faceproof.recognition.recognizer import Recognizer
from faceproof.server.settings import ServerSettings
from faceproof.synth.dataset import GeneratedFaces

_NAMES = ("Ada", "Ben", "Cleo", "Dev", "Esi", "Finn")
_PEOPLE, _PHOTOS, _ENROLLED = 20, 5, 3
_ALBUM_PEOPLE = range(4, 9)  # The gallery knows the first two of them.


def with_demo_files(settings: ServerSettings, recognizer: Recognizer) -> ServerSettings:
    """Fill the gallery, and write an album, data to audit and sample photos beside it."""
    folder = settings.database.parent
    pose = {"yaw": {"uniform": (-20, 20)}, "pitch": {"uniform": (-8, 8)}}
    faces = GeneratedFaces(identities=_PEOPLE, per_identity=_PHOTOS, seed=3, size=320, pose=pose)
    photos: list[list[np.ndarray]] = [[] for _ in range(_PEOPLE)]
    for index in progress(range(len(faces)), "Generating people", unit="photo"):
        photos[index // _PHOTOS].append(faces[index].image)
    for person, images in enumerate(photos):
        for number, image in enumerate(images):
            write_image(folder / f"people/person-{person:02d}/{number}.jpg", image)
            if person in _ALBUM_PEOPLE:
                write_image(folder / f"album/photo-{number}{person}.jpg", image)
    with Gallery(settings.database, recognizer) as gallery:
        for person, name in enumerate(_NAMES):
            gallery.add(
                name, [folder / f"people/person-{person:02d}/{n}.jpg" for n in range(_ENROLLED)], keep_crops=True
            )
        gallery.add(_NAMES[1], folder / f"people/person-02/{_ENROLLED}.jpg", keep_crops=True)  # a mistake to find
    samples = {
        "first": photos[0][0],
        "same": photos[0][-1],
        "stranger": photos[-1][0],
        "team": np.hstack([photos[person][-1] for person in (0, 12, 3)]),
    }
    for name, image in samples.items():
        write_image(folder / f"{name}.jpg", image)
    files = {name: folder / f"{name}.jpg" for name in samples}
    return replace(
        settings,
        photos=settings.photos or folder / "album",
        data=settings.data or folder / "people",
        keep_crops=True,
        samples=files,
    )

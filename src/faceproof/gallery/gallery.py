"""The gallery that users hold. It is a thin front to the other modules of this package."""

import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import Self

import numpy as np

from faceproof.errors import Failure, NoFaceError, UsageError
from faceproof.gallery.corrections import erase_faces, erase_people, merge_people, move_faces, rename_person
from faceproof.gallery.doubts import find_doubts
from faceproof.gallery.enrolment import EnrolmentOptions, enrol, labelled_by_folders, labelled_by_regions
from faceproof.gallery.exchange import add_embeddings, export_gallery, import_table, read_export, unit_rows
from faceproof.gallery.matcher import Matcher
from faceproof.gallery.migration import Migrated, migrate
from faceproof.gallery.names import name_key
from faceproof.gallery.pictures import picture_of, write_doubts_sheet
from faceproof.gallery.record import read_record
from faceproof.gallery.results import Doubt, Enrolment, Identification, Identified, Person, StoredFace, join_by_name
from faceproof.gallery.store import Store
from faceproof.gallery.syncing import SyncChange, Synced, sync
from faceproof.gallery.watching import DEFAULT_WATCH_EVERY, WatchEvent, watch
from faceproof.media.discovery import Sources, expand, is_folder
from faceproof.media.inputs import Source, describe
from faceproof.media.streams import Stream
from faceproof.recognition.boxes import boxed_photo
from faceproof.recognition.checks import CheckArgument, FaceCheck
from faceproof.recognition.decisions import DEFAULT_FPIR
from faceproof.recognition.face_templates import FaceTemplate
from faceproof.recognition.jobs import DEFAULT_EVERY, Paths, ScanJob, check_every
from faceproof.recognition.recognizer import Recognizer, backend_of
from faceproof.storage.files import PathLike

DEFAULT_TOP = 3


class Gallery:
    """People's embeddings in one SQLite file, tied to the model that enrolled them. No picture is stored unless asked.

    Threads and processes may share a gallery, and each search sees all changes that were committed before it.

    Args:
        path: The gallery's file.
        recognizer: The recogniser that enrols and searches. By default it has the model, spec and detector of the first
            enrolment, and a new gallery takes the built-in one. It is loaded when it is first needed; listing,
            correcting and exporting need none. A model that is code must be given, as opening a file never runs code.
        create: Whether a missing or empty file becomes a new gallery, which only its owner may read.
        check: A function that may veto each face that is enrolled, identified or watched, as in `Recognizer.verify`.

    Raises:
        GalleryError: The file is no gallery, is missing while `create` is false, or was enrolled with another model.
            Every method raises it too if the file cannot be read or written, or if it needs the gallery's own model or
            detector and that cannot be loaded.

    Example:
        >>> with faceproof.Gallery("staff.db") as gallery:
        ...     report = gallery.add("Ada", ["ada1.jpg", "ada2.jpg"])
        ...     names = [person.name for person in gallery.identify("lobby.jpg")]
    """

    def __init__(
        self,
        path: PathLike,
        recognizer: Recognizer | None = None,
        *,
        create: bool = True,
        check: CheckArgument | None = None,
    ) -> None:
        face_check = None if check is None else FaceCheck(check)
        self._store = Store(path, create=create)
        self._matcher = Matcher(self._store, None if recognizer is None else backend_of(recognizer), face_check)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Free the faces that are held in memory. The gallery cannot be used afterwards."""
        self._store.close()

    @property
    def model(self) -> str | None:
        """The name of the model that enrolled this gallery, or None before the first face."""
        stored = self._store.model()
        return stored.name if stored else None

    @property
    def detector(self) -> str | None:
        """The name or file of the first enrolment's detector, "none" if that used none, or None if none is recorded."""
        stored = self._store.model()
        return read_record(self._store.path, stored).detector if stored else None

    def people(self, containing: str = "", *, offset: int = 0, limit: int | None = None) -> list[Person]:
        """Return those who are enrolled, sorted by name.

        Args:
            containing: A text that their names must contain, in any case.
            offset: The number of people to pass over.
            limit: The most that are returned.
        """
        return self._store.people(containing, offset, limit)

    def count_people(self, containing: str = "") -> int:
        """Return the number of people whose names contain this text, in any case."""
        return self._store.count_people(containing)

    def person(self, person: int) -> Person:
        """Return the person who has this id.

        Raises:
            GalleryError: Nobody has it.
        """
        return self._store.person_with_id(person)

    def faces(self, name: str) -> list[StoredFace]:
        """Return a person's faces, in the order of their enrolment.

        Args:
            name: The person's name.

        Raises:
            GalleryError: Nobody has that name.
        """
        return self._store.faces(name)

    def picture(self, face: int) -> np.ndarray | None:
        """Return a face's picture, from its stored crop or from its photo if that is still there and unchanged.

        Args:
            face: The face's id.

        Returns:
            An RGB uint8 array (H, W, 3), or None. It is the whole photo if the face's place was not recorded.

        Raises:
            GalleryError: No face has that id.
        """
        return picture_of(self._store, face)

    def add(
        self,
        name: str,
        sources: Sources,
        *,
        box: Sequence[float] | np.ndarray | None = None,
        strict: bool = False,
        keep_crops: bool = False,
    ) -> Enrolment:
        """Enrol the most prominent face of each photo, and the main person of each video, under one name.

        Each face is committed alone, and what is stored already is skipped. So repeating an interrupted call
        finishes it.

        Args:
            name: The person's name, of 1 to 1,000 characters.
            sources: A photo, a video or a folder of them, or a list of those.
            box: In a single photo, the (x1, y1, x2, y2) in pixels of the face to enrol, whether or not the detector
                finds it.
            strict: Refuse a face that does not match the person's others, or that matches someone else. By default it
                is enrolled with a `warning`.
            keep_crops: Store a picture of each face, from which `migrate` can embed it if its photo is gone.

        Returns:
            What became of each source. Check its `failed`, as a bad photo raises nothing.

        Raises:
            GalleryError: The name is not valid, or the gallery was enrolled with another model.
            UsageError: `box` is not valid, or is given with several photos.
            CalibrationError: `strict` is set, and the model has no calibration.
        """
        name_key(name)
        photos = expand(sources) if box is None else [boxed_photo(sources, box)]
        return enrol(
            self._matcher, [(name, photo) for photo in photos], Enrolment(), EnrolmentOptions(strict, keep_crops)
        )

    def add_folders(self, *folders: PathLike, strict: bool = False, keep_crops: bool = False) -> Enrolment:
        """Enrol each sub-folder as the person whom it is named after. `strict` and `keep_crops` are as in `add`.

        Args:
            *folders: Folders that hold one sub-folder of photos or videos for each person.

        Returns:
            What became of each file. A file that lies in no person's folder is in `failed`.

        Raises:
            MediaError: A folder does not exist.
            GalleryError: A folder has no sub-folders with photos.
        """
        report = Enrolment()
        return enrol(self._matcher, labelled_by_folders(folders, report), report, EnrolmentOptions(strict, keep_crops))

    def add_from_xmp(self, paths: Paths, *, strict: bool = False, keep_crops: bool = False) -> Enrolment:
        """Enrol the faces that a photo manager has named. `strict` and `keep_crops` are as in `add`.

        Args:
            paths: Photos, or folders of them, with MWG face regions in a sidecar file or in their own XMP.

        Returns:
            What became of each named face. Photos that name none are passed over.

        Raises:
            GalleryError: No photo names a face.
        """
        report = Enrolment()
        return enrol(self._matcher, labelled_by_regions(paths, report), report, EnrolmentOptions(strict, keep_crops))

    def add_embeddings(self, names: Sequence[str], embeddings: np.ndarray) -> int:
        """Enrol embeddings that this gallery's model gave. Either all of them are stored, or none.

        Args:
            names: A name for each embedding. Names may repeat.
            embeddings: An array (N, D). Its rows are scaled to unit length.

        Returns:
            The number of embeddings that were not stored already.

        Raises:
            UsageError: The names and embeddings differ in number, or an embedding is zero or not finite.
            GalleryError: A name is not valid, D is not the gallery's, or an embedding is stored under another name.
        """
        return add_embeddings(self._matcher, names, embeddings)

    def rename(self, old: str, new: str) -> None:
        """Give a person another name.

        Args:
            old: The name under which they are enrolled.
            new: A name that nobody else has.

        Raises:
            GalleryError: Nobody is called `old`, or someone else is called `new`.
        """
        rename_person(self._store, old, new)

    def merge(self, name: str, into: str) -> int:
        """Make two enrolled people one.

        Args:
            name: The person whose faces are moved, and whose name is then gone.
            into: The person who gets them.

        Returns:
            The number of faces that were moved.

        Raises:
            GalleryError: A name is not enrolled, or both are the same.
        """
        return merge_people(self._store, name, into)

    def move(self, faces: int | Iterable[int], name: str) -> int:
        """Put faces under another name. Someone who is left without a face is no longer enrolled.

        Args:
            faces: The id of a face, or several.
            name: The person who gets them, who may be new.

        Returns:
            The number of faces.

        Raises:
            GalleryError: An id is not in the gallery, and no face was moved.
        """
        is_several = isinstance(faces, Iterable) and not isinstance(faces, str)
        return move_faces(self._store, faces if is_several else [faces], name)  # type: ignore[arg-type, list-item]

    def remove(self, *names: str) -> int:
        """Erase people, and overwrite their data on the disk. Either all of them are removed, or none.

        If the disk is too full for the file to be rewritten, they are removed with a `FaceproofWarning`.

        Args:
            *names: The names under which they are enrolled.

        Returns:
            The number of faces that were erased.

        Raises:
            GalleryError: A name is not enrolled, and nobody was removed. Or they were removed, but another program
                still reads the old data, so that it cannot be overwritten yet. The message says which.
        """
        return erase_people(self._store, names)

    def remove_faces(self, *faces: int) -> int:
        """Erase single faces and their crops, as `remove` does. Someone who is left without a face is erased too.

        Args:
            *faces: Their ids.

        Returns:
            The number of faces that were erased.
        """
        return erase_faces(self._store, faces)

    def check(self, *, threshold: float | None = None) -> list[Doubt]:
        """Find the faces that do not match their person's other faces, or that match someone else.

        Args:
            threshold: The cosine similarity that a match needs. By default one stranger in a hundred would match.

        Returns:
            The doubtful faces, the clearest cases first.

        Raises:
            CalibrationError: The model has no calibration, and no threshold is given.
        """
        return find_doubts(self._matcher, threshold)

    def write_sheet(self, doubts: Sequence[Doubt], path: PathLike) -> int:
        """Draw a contact sheet with a row for each doubt: the face, its person's others, and whom it matches.

        Args:
            doubts: The result of `check`. The first 50 that have a picture are drawn.
            path: A `.png` or `.jpg` file.

        Returns:
            The number of rows. If it is 0, no file was written.
        """
        return write_doubts_sheet(self._store, doubts, path)

    def sync(
        self,
        folder: PathLike,
        *,
        erase: bool = False,
        dry_run: bool = False,
        strict: bool = False,
        keep_crops: bool = False,
        announce: Callable[[list[SyncChange]], None] | None = None,
    ) -> Synced:
        """Follow a folder's renamed sub-folders, and its new, moved, replaced and deleted photos.

        Faces that came from elsewhere are never erased. `strict` and `keep_crops` are as in `add`.

        Args:
            folder: It holds one sub-folder of photos or videos for each person.
            erase: Whether the faces of deleted and replaced photos are erased. All other changes are made anyway.
            dry_run: Only return the plan.
            announce: It is called with the plan, before anything is changed.

        Returns:
            The plan, and what became of it.

        Raises:
            MediaError: The folder does not exist.
            GalleryError: It has no sub-folders with photos.
        """
        options = EnrolmentOptions(strict, keep_crops)
        return sync(self._matcher, folder, options, erase=erase, dry_run=dry_run, announce=announce)

    def migrate(self, out: PathLike, recognizer: Recognizer, *, photos: Paths = ()) -> Migrated:
        """Embed everyone again with another model, into a new gallery. This one is only read.

        After an interruption, the same call goes on where the last one stopped.

        Args:
            out: A file that does not exist yet.
            recognizer: The new gallery's recogniser.
            photos: Folders in which photos that have moved are found by their content. A face whose photo is not
                found is embedded from its crop, if one was kept.

        Returns:
            The counts, and the faces and people that could not be carried over.

        Raises:
            OutputError: `out` exists, or cannot be written.
            GalleryError: No face could be carried over.
        """
        folders = [photos] if isinstance(photos, str | os.PathLike) else list(photos)
        return migrate(self._store, backend_of(recognizer), out, folders)

    def export(self, path: PathLike) -> int:
        """Write every face's name, source and embedding to a file that only its owner may read.

        Args:
            path: A `.npz` file, which `Embeddings.load` reads, or a `.csv` file.

        Returns:
            The number of faces that were written.

        Raises:
            UsageError: The path has another suffix, or is the gallery itself.
            OutputError: The file cannot be written.
        """
        return export_gallery(self._store, path)

    def import_faces(self, path: PathLike) -> int:
        """Enrol what `export` wrote. Either all faces are stored, or none.

        A new gallery without a recogniser takes the model that an `.npz` file names. A `.csv` file names none, so the
        gallery's is assumed, with a `FaceproofWarning`.

        Args:
            path: The file.

        Returns:
            The number of faces that were not stored already.

        Raises:
            DatasetError: The file is no export.
            GalleryError: It was made with another model, or has a face that is stored under another name.
        """
        return import_table(self._matcher, read_export(path), os.fspath(path))

    def identify(
        self,
        source: Source,
        *,
        top: int = DEFAULT_TOP,
        fpir: float = DEFAULT_FPIR,
        threshold: float | None = None,
        every: float = DEFAULT_EVERY,
    ) -> list[Identification]:
        """Find out who is in a photo or a video.

        Args:
            source: A photo or a video, in any form that `Recognizer.embed` takes for one.
            top: The number of candidates to list for each face.
            fpir: The false positive identification rate: at most this share of strangers gets a name, whatever the
                gallery's size.
            threshold: The cosine similarity that a match needs, in place of `fpir`.
            every: In a video, the seconds between the frames that are looked at.

        Returns:
            An answer for each face of a photo, the most prominent first, or for each person of a video, in the order
            in which they appear. The list is empty if no face is found.

        Raises:
            MediaError: The source cannot be read.
            UsageError: The source is a folder, or an option is out of its range.
            CalibrationError: The model has no calibration, and no threshold is given.
            GalleryError: The gallery was enrolled with another model.
        """
        if is_folder(source):
            raise UsageError(f"{describe(source)} is a folder. Use identify_many for it.")
        (result,) = self.identify_many([source], top=top, fpir=fpir, threshold=threshold, every=every)
        if isinstance(result, Failure) and not isinstance(result.error, NoFaceError):
            raise result.error
        return [] if isinstance(result, Failure) else result.faces

    def identify_many(
        self,
        sources: Sources,
        *,
        top: int = DEFAULT_TOP,
        fpir: float = DEFAULT_FPIR,
        threshold: float | None = None,
        every: float = DEFAULT_EVERY,
        tracks: bool = False,
        portraits: bool = False,
    ) -> Iterator[Identified | Failure]:
        """Find out who is in each of many photos or videos. The work is done while the result is iterated.

        `top`, `fpir`, `threshold` and `every` are as in `identify`, and wrong values are refused at once.

        Args:
            sources: Photos, videos and folders of them.
            tracks: Whether each person in a video gets a `track` with their box in each sampled frame.
            portraits: Whether each face gets a `portrait`.

        Returns:
            For each source in order, its `Identified`, or a `Failure` if it cannot be read or shows no face.
        """
        matcher = self._matcher
        backend = matcher.detecting_backend()
        matcher.search([], top, fpir, threshold, backend)  # refuses a wrong call before any work
        job = ScanJob(
            backend.pipeline.with_check(matcher.check),
            "all",
            check_every(every),
            tracks,
            threshold,
            keep_portraits=portraits,
        )

        def identified() -> Iterator[Identified | Failure]:
            for scan in backend.run(job, sources, "Identifying"):
                if isinstance(scan, Failure):
                    yield scan
                    continue
                faces = matcher.search(scan.people, top, fpir, threshold, backend)
                yield Identified(scan.path, join_by_name(faces, 1.5 * every) if faces[0].times else faces)

        return identified()

    def search(
        self,
        embeddings: np.ndarray,
        *,
        top: int = DEFAULT_TOP,
        fpir: float = DEFAULT_FPIR,
        threshold: float | None = None,
    ) -> list[Identification]:
        """Find out whose embeddings these are. The gallery's faces stay in memory until its file changes.

        `top`, `fpir` and `threshold` are as in `identify`.

        Args:
            embeddings: An array (N, D) or (D,) that this gallery's model gave for single faces.

        Returns:
            An answer for each embedding, in order.

        Raises:
            UsageError: An embedding is zero or not finite.
            GalleryError: D is not the gallery's, or the gallery was enrolled with another model.
        """
        return self._matcher.search([FaceTemplate(vector) for vector in unit_rows(embeddings)], top, fpir, threshold)

    def watch(
        self,
        source: Stream,
        *,
        fpir: float = DEFAULT_FPIR,
        threshold: float | None = None,
        every: float = DEFAULT_WATCH_EVERY,
    ) -> Generator[WatchEvent, None, None]:
        """Follow the faces in front of a camera, and tell at once who enters, who they are, and when they leave.

        Of a camera or a stream, only the newest frame is looked at, and a lost connection is made again with a
        `FaceproofWarning`. Closing the iterator closes the source.

        Args:
            source: A camera's number or device, an RTSP or HTTP address, a video file, or your own frames. Each of
                those is an RGB array, or a pair of its time in seconds and the array.
            fpir: At most this share of strangers' tracks gets a name, however long they last.
            threshold: The cosine similarity that a match needs, in place of `fpir`.
            every: The shortest time in seconds between the frames that are looked at. Frames without a time all are.

        Returns:
            The events, as they happen.

        Raises:
            MediaError: The source cannot be opened. The message never holds a password.
            CalibrationError: The model has no calibration, and no threshold is given.

        Example:
            >>> for event in gallery.watch("rtsp://door.local/stream"):
            ...     print(event.event, event.track, event.name)
        """
        return watch(self._matcher, source, fpir, threshold, check_every(every))


def matcher_of(gallery: Gallery) -> Matcher:
    """Return the file and the recogniser behind a gallery. This is the only way in for faceproof's other modules."""
    return gallery._matcher

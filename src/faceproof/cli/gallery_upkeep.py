"""The subcommands of `gallery` that correct a gallery, check it, and keep it up to date."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument

from faceproof.cli import output
from faceproof.cli.gallery import Database, KeepCrops, Strict, gallery_recognizer, note_enrolment, say_enrolment
from faceproof.cli.options import Check, Json, RecognizerFlags, Threshold
from faceproof.cli.output import counted, note, note_failures, say, say_json, say_result, say_table
from faceproof.errors import UsageError
from faceproof.gallery.enrolment import people_in_folder
from faceproof.gallery.exchange import import_table, model_brought_by, read_export
from faceproof.gallery.gallery import Gallery, matcher_of
from faceproof.gallery.syncing import SyncChange
from faceproof.recognition.recognizer import model_facts
from faceproof.storage.files import check_writable
from faceproof.storage.flags import Flag

_LISTED_PHOTOS = 20  # A plan lists this many new or relocated photos, and every other change.


def show(
    database: Database, name: Annotated[str, Argument(metavar="NAME", help="Show this person.")], as_json: Json = False
) -> None:
    """List a person's faces with their ids."""
    with Gallery(database, create=False) as gallery:
        faces = gallery.faces(name)
    if as_json:
        say_json({"name": faces[0].name if faces else name, "faces": [vars(face) for face in faces]})
        return
    rows = []
    for face in faces:
        box = ",".join(f"{edge:.0f}" for edge in face.box or ())
        when = "" if face.time is None else f" at {face.time:.1f} s"
        rows.append([face.id, face.path + when, box, "kept" if face.has_crop else ""])
    say_table(["Face", "Source", "Box", "Crop"], rows)


def rename(
    database: Database,
    old: Annotated[str, Argument(metavar="OLD", help="Rename this person.")],
    new: Annotated[str, Argument(metavar="NEW", help="Give them this name.")],
    as_json: Json = False,
) -> None:
    """Give a person another name."""
    with Gallery(database, create=False) as gallery:
        gallery.rename(old, new)
    say_result({"old": old, "name": new}, f'Renamed "{old}" to "{new}".', as_json)


def merge(
    database: Database,
    name: Annotated[str, Argument(metavar="FROM", help="Move all faces of this person.")],
    into: Annotated[str, Argument(metavar="INTO", help="Give them to this person.")],
    as_json: Json = False,
) -> None:
    """Make two people one."""
    with Gallery(database, create=False) as gallery:
        faces = gallery.merge(name, into)
    text = f'Merged "{name}", with {counted(faces, "face")}, into "{into}".'
    say_result({"merged": name, "name": into, "faces": faces}, text, as_json)


def move(
    database: Database,
    name: Annotated[str, Argument(metavar="NAME", help="Give the faces to this person, who may be new.")],
    face: Annotated[Sequence[int], Flag("ID", "Move the face with this id, from `show`. It may be repeated.")] = (),
    as_json: Json = False,
) -> None:
    """Put faces under another name."""
    if not face:
        raise UsageError("Name at least one face with --face ID. `gallery show` lists the ids.")
    with Gallery(database, create=False) as gallery:
        faces = gallery.move(face, name)
    say_result({"name": name, "faces": faces}, f'Moved {counted(faces, "face")} to "{name}".', as_json)


def check(
    flags: RecognizerFlags,
    database: Database,
    sheet: Annotated[
        str | None, Flag("F.png", "Draw the doubted faces beside those that they were compared with.")
    ] = None,
    threshold: Threshold = None,
    as_json: Json = False,
) -> None:
    """Find faces that may be under the wrong name.

    A face is doubted if it does not match its person's other faces, or if it matches someone else.
    """
    if sheet:
        check_writable(sheet)
        if Path(sheet).suffix.lower() not in (".png", ".jpg", ".jpeg"):
            raise UsageError(f"{sheet} must end in .png or .jpg.")
    with Gallery(database, gallery_recognizer(flags, database, may_be_new=False), create=False) as gallery:
        doubts = gallery.check(threshold=threshold)
        drawn = gallery.write_sheet(doubts, sheet) if sheet else 0
    if sheet and doubts and not drawn:
        note(f"note: {sheet} was not written, as these faces have no crops, and their photos are gone or have changed.")
    if as_json:
        say_json({"doubts": [doubt.to_dict() for doubt in doubts], "sheet": sheet if drawn else None})
        return
    for doubt in doubts:
        say(f"{doubt.reason} It is from {doubt.face.path}.")
    if not doubts:
        say("No face is doubted.")
        return
    pictures = f"{sheet} shows {drawn:,}. " if drawn else "" if sheet else "See them with --sheet doubts.png. "
    say(
        f"Doubted: {counted(len(doubts), 'face')}. {pictures}Correct them with `gallery move`, `gallery merge` or "
        "`gallery remove --face`."
    )


def sync(
    flags: RecognizerFlags,
    database: Database,
    folder: Annotated[str, Argument(metavar="FOLDER", help="Follow this folder, with a sub-folder for each person.")],
    yes: Annotated[bool, Flag("", "Also erase the faces of photos that were deleted or replaced.")] = False,
    dry_run: Annotated[bool, Flag("", "Show the plan, and change nothing.")] = False,
    strict: Strict = False,
    keep_crops: KeepCrops = False,
    check: Check = None,
    as_json: Json = False,
) -> None:
    """Follow the changes in a folder of people.

    It follows renamed folders, and new, moved, replaced and deleted photos. It shows its plan first, and erases only
    with --yes. Faces that came from elsewhere are left alone.
    """
    may_be_new = not dry_run and bool(people_in_folder(folder)[0])  # A mistyped call must not leave a gallery behind.
    recognizer = gallery_recognizer(flags, database, may_be_new=may_be_new)
    with Gallery(database, recognizer, create=may_be_new, check=check) as gallery:
        announce = None if as_json else _say_plan
        synced = gallery.sync(
            folder, erase=yes, dry_run=dry_run, strict=strict, keep_crops=keep_crops, announce=announce
        )
    note_enrolment(synced.enrolment)
    if as_json:
        say_json(synced.to_dict())
        return
    actions = Counter(change.action for change in synced.changes)
    if actions["add"] and not dry_run:
        say_enrolment(synced.enrolment)
    else:
        note_failures(synced.enrolment.failed)
    if not actions:
        say(f"{database} is up to date.")
    elif dry_run:
        say("Nothing was changed.")
    elif yes or not actions["erase"]:
        say(f"{database} is up to date; {counted(synced.erased, 'face')} erased.")
    else:
        say(f"Nothing was erased. To erase {counted(actions['erase'], 'face')}, run this again with --yes.")


def _say_plan(changes: list[SyncChange]) -> None:
    counts: Counter[str] = Counter()
    for change in changes:
        counts[change.action] += 1
        if change.action not in ("add", "relocate") or counts[change.action] <= _LISTED_PHOTOS:
            say(_PLAN_TEXTS[change.action].format_map(vars(change)))
    for action in ("relocate", "add"):
        if counts[action] > _LISTED_PHOTOS:
            say(f"{action:9} {counts[action] - _LISTED_PHOTOS:,} more; --json lists them all")


_PLAN_TEXTS = {
    "rename": 'rename    "{old_name}" to "{name}"',
    "move": 'move      face {face} from "{old_name}" to "{name}", as its photo is now {path}',
    "relocate": 'relocate  face {face} of "{name}", as its photo is now {path}',
    "erase": 'erase     face {face} of "{name}", as {path} was deleted or replaced',
    "add": 'add       {path} to "{name}"',
}


def migrate(
    flags: RecognizerFlags,
    database: Database,
    out: Annotated[str, Flag("NEW.db", "Write the new gallery to this file.")],
    photos: Annotated[Sequence[str], Flag("DIR", "Find moved photos here, by their content. It may be repeated.")] = (),
    as_json: Json = False,
) -> None:
    """Embed everyone again with another --model.

    It reads the recorded photos, or else the crops that --keep-crops stored. The old gallery is left as it is. After
    an interruption, the same command goes on from where it stopped.
    """
    if flags.model is None:
        raise UsageError("Name the new gallery's model with --model.")
    with Gallery(database, create=False) as gallery:
        recognizer = flags.build()
        output.note_model(recognizer, as_json)
        migrated = gallery.migrate(out, recognizer, photos=photos)
    if as_json:
        say_json({"out": out} | migrated.to_dict() | model_facts(recognizer))
        return
    note_failures(migrated.failed)
    crops = f", {migrated.from_crops:,} of them from stored crops" if migrated.from_crops else ""
    say(f"Carried {counted(migrated.faces, 'face')} over to {out}{crops}; {len(migrated.failed):,} failed.")
    if migrated.lost_people:
        say(f"These people are not in {out}, and must be enrolled again: {', '.join(migrated.lost_people)}.")


def import_faces(
    flags: RecognizerFlags,
    database: Database,
    file: Annotated[str, Argument(metavar="FILE", help="Read this .npz or .csv file.")],
    as_json: Json = False,
) -> None:
    """Enrol what `gallery export` wrote.

    Without --model, a new gallery takes the model that an .npz file names.
    """
    table = read_export(file)  # A mistyped call must not leave an empty gallery behind.
    flags = replace(flags, model=flags.model or model_brought_by(table, database))
    with Gallery(database, gallery_recognizer(flags, database, may_be_new=True)) as gallery:
        added = import_table(matcher_of(gallery), table, file)
    text = f"Imported {counted(added, 'face')}; {len(table) - added:,} already stored."
    say_result({"faces": added, "skipped": len(table) - added}, text, as_json)

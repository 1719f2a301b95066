"""The command `identify`, and the subcommands of `gallery` that enrol, list, erase and export."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from faceproof.cli import output
from faceproof.cli.options import Check, Draw, Every, Json, Paths, RecognizerFlags, Threshold
from faceproof.cli.output import counted, note, note_failures, say, say_json, say_result, say_table
from faceproof.errors import GalleryError, MediaError, UsageError
from faceproof.gallery.annotate import annotate
from faceproof.gallery.enrolled_recognizer import enrolled_recognizer
from faceproof.gallery.gallery import DEFAULT_TOP, Gallery
from faceproof.gallery.results import Enrolment, Identification
from faceproof.gallery.store import stored_model
from faceproof.media.output_tree import OutputTree
from faceproof.recognition.aligner import NO_DETECTOR
from faceproof.recognition.boxes import box_from_text
from faceproof.recognition.decisions import DEFAULT_FPIR
from faceproof.recognition.jobs import DEFAULT_EVERY
from faceproof.recognition.recognizer import Recognizer, model_facts
from faceproof.storage.flags import Flag

Database = Annotated[str, Argument(metavar="DB", help="Use this gallery file.")]
Strict = Annotated[bool, Flag("", "Refuse a face that does not match the person's others, or matches someone else.")]
KeepCrops = Annotated[bool, Flag("", "Store a picture of each face, so that `migrate` needs no photos.")]


def add(
    flags: RecognizerFlags,
    database: Database,
    paths: Paths,
    name: Annotated[str | None, Flag("NAME", "Enrol all under this name. By default, sub-folders are names.")] = None,
    box: Annotated[str | None, Flag("X1,Y1,X2,Y2", "Enrol the face in this box of one photo, in pixels.")] = None,
    from_xmp: Annotated[bool, Flag("", "Enrol the faces that the photos' XMP regions name.")] = False,
    strict: Strict = False,
    keep_crops: KeepCrops = False,
    check: Check = None,
    as_json: Json = False,
) -> None:
    """Enrol photos and videos.

    After an interruption, the same command goes on from where it stopped. Without --model, the model and detector of
    the gallery's first enrolment are used.
    """
    if from_xmp and (name is not None or box is not None):
        raise UsageError("--from-xmp takes the names and boxes from the files. Leave out --name and --box.")
    if box is not None and name is None:
        raise UsageError("--box needs the --name of the person in it.")
    edges = None if box is None else box_from_text(box)
    recognizer = gallery_recognizer(flags, database, may_be_new=True)
    if not any(Path(path).exists() for path in paths):  # A mistyped call must not leave an empty gallery behind.
        raise MediaError(f"{paths[0]} does not exist.")
    with Gallery(database, recognizer, check=check) as gallery:
        output.note_model(recognizer, as_json)
        if from_xmp:
            report = gallery.add_from_xmp(paths, strict=strict, keep_crops=keep_crops)
        elif name is None:
            report = gallery.add_folders(*paths, strict=strict, keep_crops=keep_crops)
        else:
            report = gallery.add(name, paths, box=edges, strict=strict, keep_crops=keep_crops)
    note_enrolment(report)
    if as_json:
        say_json(report.to_dict() | model_facts(recognizer))
    else:
        say_enrolment(report)
    if not report.added and not report.skipped:
        raise GalleryError("None of the inputs could be enrolled.")


def note_enrolment(report: Enrolment) -> None:
    doubted_first = sorted(report.added, key=lambda enrolled: not enrolled.doubted)
    shown = 5 + sum(enrolled.doubted for enrolled in report.added)
    output.note_some("note", [enrolled.warning for enrolled in doubted_first if enrolled.warning], shown)


def say_enrolment(report: Enrolment) -> None:
    note_failures(report.failed)
    for enrolled in report.added:
        if enrolled.faces_seen > 1:
            say(output.chosen_face_text(enrolled.path, enrolled.face, enrolled.faces_seen))
        if enrolled.inpainted:
            say(f"{enrolled.path}: part of the face was filled with invented pixels before it was enrolled.")
    people = counted(len({enrolled.name for enrolled in report.added}), "person", "people")
    others = f"{len(report.skipped)} already stored, {len(report.failed)} failed"
    say(f"Enrolled {counted(len(report.added), 'face')} of {people}; {others}.")


def list_people(database: Database, as_json: Json = False) -> None:
    """List the people and how many faces each has."""
    with Gallery(database, create=False) as gallery:
        people, model, detector = gallery.people(), gallery.model, gallery.detector
    if as_json:
        rows = [{"name": person.name, "faces": person.faces} for person in people]
        say_json({"model": model, "detector": detector, "people": rows})
    elif people:
        say_table(["Name", "Faces"], ([person.name, person.faces] for person in people))
        stack = model if detector in (None, NO_DETECTOR) else f"{model} and the detector {detector}"
        say(f"{counted(len(people), 'person', 'people')}, enrolled with {stack}.")
    else:
        say("Nobody is enrolled.")


def remove(
    database: Database,
    names: Annotated[Sequence[str], Argument(metavar="NAME", help="Erase these people.")] = (),
    name: Annotated[Sequence[str], Flag("NAME", "Erase this person too. It may be repeated.")] = (),
    face: Annotated[
        Sequence[int], Flag("ID", "Erase only the face with this id, from `show`. It may be repeated.")
    ] = (),
    as_json: Json = False,
) -> None:
    """Erase people or single faces, with all their data."""
    everyone = [*names, *name]
    if not everyone and not face:
        raise UsageError("Name at least one person, or a face with --face ID.")
    if everyone and face:
        raise UsageError("--face erases single faces, and a name erases all of a person's. Give only one of the two.")
    with Gallery(database, create=False) as gallery:
        faces = gallery.remove_faces(*face) if face else gallery.remove(*everyone)
    whose = f" of {', '.join(everyone)}" if everyone else ""
    say_result({"removed": everyone, "faces": faces}, f"Erased {counted(faces, 'face')}{whose}.", as_json)


def export(
    database: Database,
    out: Annotated[str, Flag("FILE", "Write to this file, which ends in .npz or .csv.")],
    as_json: Json = False,
) -> None:
    """Write every name and embedding."""
    with Gallery(database, create=False) as gallery:
        faces = gallery.export(out)
    say_result({"out": out, "faces": faces}, f"Wrote {counted(faces, 'face')} to {out}.", as_json)


def identify(
    flags: RecognizerFlags,
    database: Database,
    paths: Paths,
    top: Annotated[int, Flag("K", "List the K most similar people for each face.")] = DEFAULT_TOP,
    fpir: Annotated[float, Flag("RATE", "Let at most this fraction of strangers get a name.")] = DEFAULT_FPIR,
    threshold: Threshold = None,
    draw: Draw = None,
    every: Every = DEFAULT_EVERY,
    check: Check = None,
    as_json: Json = False,
) -> None:
    """Name the people in photos and videos.

    Strangers are reported as unknown. Without --model, the model and detector that enrolled the gallery are used.
    """
    recognizer = gallery_recognizer(flags, database, may_be_new=False)
    tree = OutputTree(paths, draw) if draw else None
    with Gallery(database, recognizer, create=False, check=check) as gallery:
        inputs = tree.inputs if tree else paths
        results = gallery.identify_many(inputs, top=top, fpir=fpir, threshold=threshold, every=every, tracks=bool(tree))
        output.note_model(recognizer, as_json)
        for index, found in enumerate(output.successes(results, as_json, faceless_is_answer=True)):
            if as_json:
                say_json({"path": found.path, "faces": [person.to_dict() for person in found.faces]})
            else:
                if index == 0:
                    rate = output.rate_text(found.faces[0].fpir, found.faces[0].extrapolated)
                    note(f"False alarm rate per stranger: {rate}.")
                say(f"{found.path}:")
                for person in found.faces:
                    say(f"  {_describe(person)}")
            if tree:
                annotate(found, tree, every)


def gallery_recognizer(flags: RecognizerFlags, database: str, *, may_be_new: bool) -> Recognizer:
    """Build the recogniser that the flags describe. Without --model, the gallery supplies what they leave open."""
    stored = stored_model(database, may_be_new=may_be_new) if flags.model is None else None
    if stored is None:
        return flags.build()

    def build(model: Any, spec: Any, detector: Any) -> Recognizer:
        detection = flags.detection if detector is None else replace(flags.detection, detector=detector)
        return replace(flags, model=model, spec=spec, detection=detection).build()

    chosen = flags.detection.options()
    needs_detector = chosen.detector is None and not chosen.aligned
    return enrolled_recognizer(
        Path(database), stored, build, spec_file=flags.spec, needs_detector=needs_detector, robust=flags.robust
    )


def _describe(person: Identification) -> str:
    if person.times:
        where = " at " + ", ".join(f"{a:.1f} s" if a == b else f"{a:.1f} to {b:.1f} s" for a, b in person.times)
    else:
        where = f" at {output.box_text(person.face)}" if person.face else ""
    if person.inpainted:
        where += ", partly filled with invented pixels"
    if person.veto:
        return f"unknown{where}; vetoed: {person.veto}"
    if not person.candidates:
        return f"unknown{where}; nobody is enrolled"
    nearest = ", ".join(f"{candidate.name} {candidate.similarity:.3f}" for candidate in person.candidates)
    return f"{person.name or 'unknown'}{where}; threshold {person.candidates[0].threshold:.3f}, nearest: {nearest}"

"""The commands `aggregate` and `group`."""

from collections.abc import Sequence
from typing import Annotated

from typer import Argument

from faceproof.cli.gallery import gallery_recognizer
from faceproof.cli.options import Every, Json, Paths, RecognizerFlags, Threshold
from faceproof.cli.output import counted, note_failures, note_model, say, say_json
from faceproof.gallery.grouping.sorting import group as group_faces
from faceproof.recognition.jobs import DEFAULT_EVERY
from faceproof.recognition.recognizer import model_facts
from faceproof.recognition.writers.aggregates import write_aggregate
from faceproof.storage.flags import Flag


def aggregate(
    flags: RecognizerFlags,
    paths: Annotated[Sequence[str], Argument(metavar="PATH", help="Read this video, or these frames of one person.")],
    out: Annotated[str, Flag("F.png", "Write the face to this file.")],
    sheet: Annotated[str | None, Flag("F.png", "Also write a contact sheet of the frames that were used.")] = None,
    as_json: Json = False,
) -> None:
    """Make one face from a video or a set of frames."""
    recognizer = flags.build_without_completion()
    result = write_aggregate(recognizer, paths[0] if len(paths) == 1 else paths, out, sheet=sheet)
    used = sum(len(frames) for _, frames in result.groups)
    if as_json:
        facts = {"out": out, "sheet": sheet, "faces": result.faces, "faces_used": used}
        say_json(facts | {"left_out": result.left_out, "failed": result.left_out})
    else:
        note_failures(result.left_out)
        say(f"Wrote {out}, from {used} of the person's {counted(result.faces, 'face')}.")


def group(
    flags: RecognizerFlags,
    paths: Paths,
    out: Annotated[str, Flag("DIR", "Write a folder of crops for each person into this folder.")],
    update: Annotated[bool, Flag("", "Add to an earlier result, and keep how you have sorted it.")] = False,
    gallery: Annotated[str | None, Flag("DB", "Name the people whom this gallery knows.")] = None,
    xmp: Annotated[bool, Flag("", "Write names and boxes into XMP sidecar files beside the photos.")] = False,
    threshold: Threshold = None,
    every: Every = DEFAULT_EVERY,
    as_json: Json = False,
) -> None:
    """Sort unlabelled photos and videos by person.

    After an interruption, the same command goes on from where it stopped. With --gallery and without --model, the
    gallery's model is used.
    """
    recognizer = flags.build() if gallery is None else gallery_recognizer(flags, gallery, may_be_new=False)
    note_model(recognizer, as_json)
    result = group_faces(
        recognizer, paths, out, threshold=threshold, every=every, update=update, gallery=gallery, xmp=xmp
    )
    if as_json:
        facts = {"out": out, "faces": len(result.faces), "groups": result.sizes, "failed": result.failed}
        say_json(facts | {"added": result.added, "sidecars": result.sidecars} | model_facts(recognizer))
        return
    note_failures(result.failed)
    groups = counted(len(result.sizes), "group")
    alone = sum(size == 1 for size in result.sizes.values())
    say(f"Sorted {counted(len(result.faces), 'face')} into {groups}, {alone:,} of them with one face.")
    if update:
        say(f"New in this run: {counted(result.added, 'face')}.")
    if xmp:
        say(f"Wrote {counted(len(result.sidecars), 'XMP sidecar')} beside the photos.")
    say(f"Rename, merge or delete the folders in {out}, and enrol them with `faceproof gallery add DB {out}`.")

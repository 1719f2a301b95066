"""`aggregate` and `group`."""

from typing import Annotated

import typer

from faceproof.cli.options import (
    Every,
    Json,
    Paths,
    Threshold,
    model_facts,
    note_device,
    recognising,
    refuse_completion,
)
from faceproof.cli.output import counted, note_failures, say, say_json
from faceproof.gallery.grouping import group as group_faces
from faceproof.recognition.jobs import DEFAULT_EVERY
from faceproof.recognition.recognizer import Recognizer
from faceproof.recognition.writers.aggregates import write_aggregate


@recognising
def aggregate(
    recognizer: Recognizer,
    paths: Annotated[
        list[str], typer.Argument(metavar="PATH...", help="A video, or frames or a folder of one person.")
    ],
    out: Annotated[str, typer.Option(metavar="F.png", help="The file for the face.")],
    sheet: Annotated[str | None, typer.Option(metavar="F.png", help="Also show the frames that went in.")] = None,
    as_json: Json = False,
) -> None:
    """Make one face from a video or a set. The built-in weights are for non-commercial research only."""
    refuse_completion(recognizer)
    made = write_aggregate(recognizer, paths[0] if len(paths) == 1 else paths, out, sheet=sheet)
    used = sum(len(frames) for _, frames in made.groups)
    if as_json:
        facts = {"out": out, "sheet": sheet, "faces": made.faces, "faces_used": used}
        say_json(facts | {"left_out": made.left_out, "failed": made.left_out})
    else:
        note_failures(made.left_out)
        say(f"Wrote {out}, from {used} of the person's {counted(made.faces, 'face')}.")


@recognising
def group(
    recognizer: Recognizer,
    paths: Paths,
    out: Annotated[str, typer.Option(metavar="DIR", help="A new folder, for a folder of crops per person.")],
    threshold: Threshold = None,
    every: Every = DEFAULT_EVERY,
    as_json: Json = False,
) -> None:
    """Sort unlabelled photos and videos by person. After an interruption, the same command goes on."""
    note_device(recognizer, as_json)
    made = group_faces(recognizer, paths, out, threshold=threshold, every=every)
    if as_json:
        facts = {"out": out, "faces": len(made.faces), "groups": made.sizes, "failed": made.failed}
        say_json(facts | model_facts(recognizer))
        return
    note_failures(made.failed)
    groups, alone = counted(len(made.sizes), "group"), sum(size == 1 for size in made.sizes.values())
    say(f"Sorted {counted(len(made.faces), 'face')} into {groups}, {alone:,} of them with one face.")
    say(f"Rename, merge or delete the folders in {out}, and enrol them with `faceproof gallery add DB {out}`.")

"""The command `watch`."""

from contextlib import closing
from typing import Annotated

from typer import Argument

from faceproof.cli.gallery import Database, gallery_recognizer
from faceproof.cli.options import Check, Json, RecognizerFlags, Threshold
from faceproof.cli.output import note_model, say_result
from faceproof.gallery.gallery import Gallery
from faceproof.gallery.watching import DEFAULT_WATCH_EVERY, WatchEvent
from faceproof.recognition.decisions import DEFAULT_FPIR
from faceproof.storage.flags import Flag

_SOURCE_HELP = "Watch this camera (such as 0 or /dev/video0), RTSP or HTTP address, or video file."


def watch(
    flags: RecognizerFlags,
    database: Database,
    stream: Annotated[str, Argument(metavar="SOURCE", help=_SOURCE_HELP)],
    fpir: Annotated[float, Flag("RATE", "Let at most this fraction of strangers' tracks get a name.")] = DEFAULT_FPIR,
    threshold: Threshold = None,
    every: Annotated[float, Flag("SECONDS", "Look at a frame at most this often.")] = DEFAULT_WATCH_EVERY,
    check: Check = None,
    as_json: Json = False,
) -> None:
    """Tell who comes and goes in front of a camera.

    It prints each event at once, drops frames rather than fall behind, and reconnects after an outage. Ctrl-C ends it.
    """
    recognizer = gallery_recognizer(flags, database, may_be_new=False)
    with (
        Gallery(database, recognizer, create=False, check=check) as gallery,
        closing(gallery.watch(stream, fpir=fpir, threshold=threshold, every=every)) as events,
    ):
        note_model(recognizer, as_json)
        for event in events:
            say_result(event.to_dict(), _describe(event), as_json)


def _describe(event: WatchEvent) -> str:
    texts = {
        "enter": "enters",
        "identified": f"is {event.name} (similarity {event.similarity or 0:.3f})",
        "leave": f"leaves: {event.name or 'unknown'}",
    }
    veto = f"; vetoed: {event.veto}" if event.veto else ""
    return f"{event.time:7.1f} s  track {event.track} {texts[event.event]}{veto}"

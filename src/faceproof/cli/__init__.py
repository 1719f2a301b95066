"""The command line. It parses arguments and prints results, and has no logic that the Python API lacks."""

import io
import sys
import warnings
from collections.abc import Callable
from typing import Annotated

import typer

from faceproof import __version__
from faceproof.cli import (
    audit,
    cache,
    complete,
    demo,
    doctor,
    faces,
    gallery,
    gallery_upkeep,
    generate,
    measure,
    models,
    serve,
    sets,
    study,
    train,
    watch,
)
from faceproof.cli.command import add_command
from faceproof.cli.output import note, say
from faceproof.errors import FaceproofError, FaceproofWarning, UsageError

_EMBEDDING_FLAGS = ("--pool", "--complete", "--completer", "--spotter", "--precision", "--flat-threshold")
_PHOTO_FLAGS = (
    *("--pool", "--complete", "--completer", "--spotter", "--min-face", "--min-score", "--aligned", "--crop-template"),
    *("--engine", "--precision", "--workers", "--cluster", "--threads"),
)
# A command accepts these flags as part of a group, but they do not act in it.
_HIDDEN_FLAGS = {
    "detect": (*_EMBEDDING_FLAGS, "--spec", "--aligned", "--crop-template"),
    "align": _EMBEDDING_FLAGS,
    "watch": ("--workers", "--cluster"),
    "serve": ("--cluster",),
    "aggregate": ("--complete", "--flat-threshold"),
    **dict.fromkeys(("embed", "calibrate", "evaluate"), ("--flat-threshold",)),
}
_COMMANDS: list[Callable[..., None]] = [
    *(demo.demo, faces.detect, faces.align, faces.embed, faces.verify, gallery.identify, watch.watch, serve.serve),
    *(
        sets.group,
        sets.aggregate,
        measure.calibrate,
        measure.evaluate,
        audit.audit,
        generate.generate,
        train.train,
        train.harden,
    ),
    *(complete.complete, study.study, models.models, cache.cache, doctor.doctor),
]

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for _command in _COMMANDS:
    add_command(app, _command, hidden=_HIDDEN_FLAGS.get(_command.__name__, ()))

_gallery_app = typer.Typer(no_args_is_help=True, rich_markup_mode=None)
add_command(_gallery_app, gallery.add)
add_command(_gallery_app, gallery.list_people, "list")
for _command in (gallery_upkeep.show, gallery_upkeep.rename, gallery_upkeep.merge, gallery_upkeep.move, gallery.remove):
    add_command(_gallery_app, _command)
add_command(_gallery_app, gallery_upkeep.check, hidden=_PHOTO_FLAGS)
add_command(_gallery_app, gallery_upkeep.sync)
add_command(_gallery_app, gallery_upkeep.migrate, hidden=("--flat-threshold",))
add_command(_gallery_app, gallery.export)
add_command(_gallery_app, gallery_upkeep.import_faces, "import", hidden=(*_PHOTO_FLAGS, "--flat-threshold"))
app.add_typer(_gallery_app, name="gallery", help="Enrol people, and manage the gallery file.")


def _print_version(asked: bool) -> None:
    if asked:
        say(f"faceproof {__version__}")
        raise typer.Exit


@app.callback(context_settings={"help_option_names": ["-h", "--help"]})
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Find where a face recogniser fails, and make it fail less."""


def main(arguments: list[str] | None = None) -> None:
    """Run a command, and exit with 0 if it ran, 1 for unusable input, 2 for a wrong call and 3 for an unmet rule."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    shown: set[str] = set()

    def show_once(message: Warning | str, *_: object, **__: object) -> None:
        if str(message) not in shown:
            shown.add(str(message))
            note(f"note: {message}")

    with warnings.catch_warnings():
        warnings.simplefilter("always", FaceproofWarning)
        warnings.showwarning = show_once
        try:
            app(arguments, prog_name="faceproof")
        except (FaceproofError, OSError) as error:
            note(f"error: {error}")
            sys.exit(2 if isinstance(error, UsageError) else 1)
        except MemoryError:
            note("error: Out of memory. Use fewer workers, or smaller photos.")
            sys.exit(1)

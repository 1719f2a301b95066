"""The command line: arguments in, text out."""

import io
import sys
import warnings
from typing import Annotated

import typer

from faceproof import __version__
from faceproof.cli import about, audit, cache, complete, faces, gallery, generate, measure, sets, study, train
from faceproof.cli.options import Command
from faceproof.cli.output import note, say
from faceproof.errors import FaceproofError, FaceproofWarning, UsageError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (about.demo, faces.detect, faces.align, faces.embed, faces.verify, gallery.identify):
    app.command(cls=Command)(command)
for command in (sets.group, sets.aggregate, measure.calibrate, measure.evaluate, audit.audit, generate.generate):
    app.command(cls=Command)(command)
for command in (train.train, train.harden, complete.complete, study.study, about.models, cache.cache):
    app.command(cls=Command)(command)
app.add_typer(gallery.app, name="gallery")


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
    """Exits with 0 if the job ran, 1 if the input could not be used, 2 for a wrong call, 3 for an unmet requirement."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    said: set[str] = set()

    def show_once(message: Warning | str, *_: object, **__: object) -> None:
        if str(message) not in said:
            said.add(str(message))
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

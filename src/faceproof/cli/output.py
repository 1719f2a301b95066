"""Print results to standard output, and all else to standard error. Control codes in users' text are escaped."""

import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from contextvars import ContextVar
from typing import TextIO, TypeVar

import typer

from faceproof.errors import Failure, NoFaceError
from faceproof.geometry.faces import Face
from faceproof.recognition.inpainting.interface import inpainting_notice
from faceproof.recognition.recognizer import Recognizer, backend_of

Result = TypeVar("Result")

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_results: ContextVar[TextIO] = ContextVar("results")


@contextmanager
def only_results_on_stdout() -> Iterator[None]:
    """Send what a user's model prints to standard error, where it cannot break JSON."""
    token = _results.set(sys.stdout)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        _results.reset(token)


def results_go_to_terminal() -> bool:
    return _results.get(sys.stdout).isatty()


def say(text: str) -> None:
    """Print a result."""
    _write(text, _results.get(sys.stdout))


def note(text: str) -> None:
    """Print to standard error."""
    _write(text, sys.stderr)


def say_json(value: object) -> None:
    say(json.dumps(value, ensure_ascii=False, allow_nan=False, default=_for_json))


def say_result(facts: object, text: str, as_json: bool) -> None:
    """Print one result: its facts as JSON, or else its text."""
    if as_json:
        say_json(facts)
    else:
        say(text)


def _for_json(value: Failure | os.PathLike[str]) -> object:
    return value.to_dict() if isinstance(value, Failure) else os.fspath(value)


def say_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.cells import cell_len

    table = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    for row in table:
        say("  ".join(cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)).rstrip())


def say_listing(key: str, header: Sequence[str], descriptions: dict[str, str], as_json: bool) -> None:
    """Print names with their descriptions, as a table or as JSON under `key`."""
    if as_json:
        say_json({key: [{"name": name, "description": text} for name, text in descriptions.items()]})
    else:
        say_table(header, descriptions.items())


def note_failures(failures: Sequence[Failure], limit: int = 20) -> None:
    note_some("failed", [failure.error for failure in failures], limit)


def note_some(kind: str, messages: Sequence[object], limit: int) -> None:
    for message in messages[:limit]:
        note(f"{kind}: {message}")
    if len(messages) > limit:
        note(f"{kind}: {len(messages) - limit} more; --json lists them all.")


def note_model(recognizer: Recognizer, as_json: bool) -> None:
    """Say which model runs and on what, unless JSON will, and warn if it sees invented pixels."""
    backend = backend_of(recognizer)
    if not as_json:
        note(f"Model {backend.label}, run by {recognizer.device}.")
    if backend.inpainter_name:
        note(f"note: {inpainting_notice(backend.inpainter_name)}")


def successes(results: Iterable[Result | Failure], as_json: bool, *, faceless_is_answer: bool) -> Iterator[Result]:
    """Report each failure in its turn and yield the other results. Exit with 1 if no input at all could be used.

    With `faceless_is_answer`, a file without a face is printed as a result and counts as used.
    """
    usable = False
    for result in results:
        if not isinstance(result, Failure):
            usable = True
            yield result
            continue
        answered = faceless_is_answer and isinstance(result.error, NoFaceError)
        usable |= answered
        if as_json:
            say_json(result.to_dict() | ({"faces": []} if answered else {}))
        elif answered:
            say(f"{result.path}: no face")
        else:
            note_failures([result])
    if not usable:
        note("error: None of the inputs could be used.")
        raise typer.Exit(1)


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {plural or noun + 's'}"


def box_text(face: Face) -> str:
    return "[" + ", ".join(f"{value:.0f}" for value in face.box) + "]"


def chosen_face_text(path: str, face: Face | None, faces_seen: int) -> str:
    where = f", at {box_text(face)}" if face else ""
    return f"{path} shows up to {faces_seen} faces; the most prominent was used{where}."


def rate_text(rate: float | None, extrapolated: bool) -> str:
    if rate is None:
        return "unknown"
    return f"{rate:.2g}" + (", extrapolated beyond the calibration data" if extrapolated else "")


def _write(text: str, stream: TextIO) -> None:
    clean = _CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
    erase_progress_bar = "\r\x1b[K" if stream.isatty() and sys.stderr.isatty() else ""
    print(erase_progress_bar + clean, file=stream, flush=True)

"""Declare a command-line flag beside the option that it sets, without importing the command line."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any


@dataclass(frozen=True)
class Flag:
    """How an option is spelt and explained on the command line, as in `Annotated[int, Flag("N", "Take N photos.")]`.

    Attributes:
        metavar: What the help calls the value. A switch, which takes no value, has "".
        help: Whole sentences that say what the flag does.
        name: The flag, if it is not the option's name with dashes.
        parsed_as: What the command line reads, if Python callers may pass more kinds of value. A `Sequence` means that
            the flag may be repeated.
    """

    metavar: str
    help: str
    name: str | None = None
    parsed_as: Any = None

    def spelling(self, option: str) -> str:
        return self.name or "--" + option.replace("_", "-")


def as_flags(options: Any, as_text: Callable[[Any], str] = str) -> list[str]:
    """Return the words that give these options on the command line. Each field of the dataclass must have a `Flag`."""
    words: list[str] = []
    for field in fields(options):
        value = getattr(options, field.name)
        name = field.type.__metadata__[0].spelling(field.name)  # type: ignore[union-attr]
        if value is True:
            words.append(name)
        elif value != field.default:
            for item in value if isinstance(value, tuple) else [value]:
                words += [name, as_text(item)]
    return words

"""The command `cache`."""

from dataclasses import asdict
from typing import Annotated

from rich.filesize import decimal

from faceproof.cli.options import Json
from faceproof.cli.output import counted, note, say, say_json, say_table
from faceproof.storage.cache_contents import CacheEntry, cache_contents, clear_cache
from faceproof.storage.flags import Flag


def cache(
    clear: Annotated[bool, Flag("", "Erase it all, except what running jobs use.")] = False, as_json: Json = False
) -> None:
    """Show or erase what the cache holds of people.

    That is crops, pictures, embeddings, and the weights that studies trained.
    """
    contents = clear_cache() if clear else cache_contents()
    if as_json:
        say_json(asdict(contents))
        return
    if contents.erased:
        say(f"Erased {_summary(contents.erased)} from {contents.folder}.")
    if contents.entries:
        rows = []
        for entry in contents.entries:
            readable = "yes" if entry.readable_by_others else "no"
            rows.append([entry.kind, entry.path.relative_to(contents.folder), decimal(entry.bytes), readable])
        say_table(["Kind", "Path", "Size", "Readable by others"], rows)
        remedy = "Running jobs use these. Clear it again when they end." if clear else "Erase them with --clear."
        say(f"{contents.folder} holds {_summary(contents.entries)}. {remedy}")
    elif not contents.erased:
        say(f"Nothing of people was found in {contents.folder}.")
    for link in contents.links:
        note(f"note: {link} is a link, which is never followed. What lies behind it is neither listed nor erased.")


def _summary(entries: list[CacheEntry]) -> str:
    return f"{counted(len(entries), 'entry', 'entries')} ({decimal(sum(entry.bytes for entry in entries))})"

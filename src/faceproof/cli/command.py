"""Turn a function into a command. Its parameters are typer's arguments, `Flag`s, and typed groups of `Flag`s.

A group is a dataclass with a `help_title`. Each of its fields is a flag or another group, and the command receives an
instance of it.
"""

import functools
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from inspect import Parameter, Signature, signature
from itertools import chain
from types import GenericAlias
from typing import Annotated, Any, get_args, get_origin

import typer
from typer.core import TyperCommand, TyperOption

from faceproof.cli.output import note, only_results_on_stdout
from faceproof.errors import MediaError
from faceproof.media.addresses import is_address, needs_watch
from faceproof.storage.flags import Flag


def add_command(app: typer.Typer, function: Callable[..., None], name: str = "", hidden: Collection[str] = ()) -> None:
    """Add a command. The flags in `hidden` do not act in it, so its help leaves them out, but they are accepted."""

    @functools.wraps(function)
    def callback(**values: Any) -> None:
        with only_results_on_stdout():
            _call(function, values)

    parameters = list(_typer_parameters(function, hidden))
    # Typer knows no groups, so it is shown a flat signature. It reads both of these attributes.
    callback.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    callback.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    app.command(name or function.__name__, cls=_Command)(callback)


def _typer_parameters(target: Any, hidden: Collection[str]) -> Iterator[Parameter]:
    """Yield the parameters of a function or a group as typer takes them, with those of its groups in their place."""
    for parameter in signature(target).parameters.values():
        if isinstance(parameter.annotation, type):  # This is a group, as all else is `Annotated`.
            yield from _typer_parameters(parameter.annotation, hidden)
            continue
        declared_type, info = get_args(parameter.annotation)
        if isinstance(info, Flag):
            declared_type = info.parsed_as or declared_type
            name, title = info.spelling(parameter.name), getattr(target, "help_title", None)
            is_hidden = name in hidden
            info = typer.Option(name, metavar=info.metavar, help=info.help, hidden=is_hidden, rich_help_panel=title)
        default = parameter.default
        if get_origin(declared_type) is Sequence:  # Typer repeats only what is a list, with None for no values.
            declared_type = GenericAlias(list, get_args(declared_type))
            default = default or None
        annotation = Annotated[declared_type, info]  # type: ignore[valid-type]
        yield Parameter(parameter.name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _call(target: Callable[..., Any], values: dict[str, Any]) -> Any:
    """Call a function or build a group with its share of the parsed values. A repeated flag gives a tuple."""
    arguments = {}
    for name, parameter in signature(target).parameters.items():
        if isinstance(parameter.annotation, type):  # This is a group, as all else is `Annotated`.
            arguments[name] = _call(parameter.annotation, values)
        elif values[name] not in (None, []):
            arguments[name] = tuple(values[name]) if isinstance(values[name], list) else values[name]
    return target(**arguments)


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Point out a repeated flag that takes one value, because only its last value counts.

        A URL in the place of a file is refused here, before any message can show its password.
        """
        values, surplus, given = self.make_parser(ctx).parse_args(list(args))
        files = [
            values.get(str(one.name)) for one in given if not isinstance(one, TyperOption) and one.name != "stream"
        ]
        for text in chain(surplus, *(file if isinstance(file, tuple | list) else [file] for file in files)):
            if isinstance(text, str) and is_address(text):
                raise MediaError(needs_watch(text))
        for option, count in Counter(given).items():
            if count > 1 and isinstance(option, TyperOption) and not (option.multiple or option.is_flag):
                note(f'note: {option.opts[0]} takes one value, so only the last is used: "{values[str(option.name)]}".')
        return super().parse_args(ctx, args)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        """List the flags under their groups' titles, which typer ignores in plain help."""
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
        for parameter in self.get_params(ctx):
            record = parameter.get_help_record(ctx)
            if record and isinstance(parameter, TyperOption):
                sections.setdefault(parameter.rich_help_panel or "Options", []).append(record)
            elif record:  # Typer would add the argument's Python type to its name.
                sections["Arguments"].append((str(parameter.metavar), record[1]))
        for title, records in sections.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records, col_max=22)

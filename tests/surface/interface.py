"""Describe the command line and the Python signatures, and say where they fall short of a recorded description."""

import inspect
import io
import json
from contextlib import redirect_stderr, redirect_stdout
from functools import cache, reduce
from pathlib import Path

import typer.main

import faceproof as fp
from faceproof.cli import app, main

RECORD = Path(__file__).parents[1] / "stored" / "released-surface.json"
_POSITIONAL = ("positional_only", "positional_or_keyword")
_BY_KEYWORD = ("positional_or_keyword", "keyword_only")


def run(*arguments):
    """Run a command, which must succeed, and return what it printed."""
    out, err, status = io.StringIO(), io.StringIO(), 0
    with redirect_stdout(out), redirect_stderr(err):
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as ended:
            status = ended.code
    assert not status, f"faceproof {' '.join(map(str, arguments))} exited with {status}: {err.getvalue()}"
    return out.getvalue()


def run_json(*arguments):
    """Run a command with --json, and return the objects that it printed."""
    return [json.loads(line) for line in run(*arguments, "--json").splitlines()]


def as_json(value):
    return json.loads(json.dumps(value))


@cache
def commands():
    """The arguments and flags of each command. Hidden ones are included, as they are still accepted."""
    return dict(_described_commands("faceproof", typer.main.get_command(app), None))


def _described_commands(name, command, parent):
    context = command.context_class(command, parent=parent, **command.context_settings)
    arguments, flags = [], {}
    for parameter in command.get_params(context):
        described = {
            "default": as_json(parameter.get_default(context)),
            "repeatable": parameter.multiple or parameter.nargs == -1,
            "required": parameter.required,
        }
        if parameter.param_type_name == "argument":
            arguments.append(described)
        else:
            spellings = [*parameter.opts, *parameter.secondary_opts]
            flags |= dict.fromkeys(spellings, described | {"takes_value": not parameter.is_flag})
    yield name, {"arguments": arguments, "flags": flags}
    if hasattr(command, "list_commands"):
        for word in command.list_commands(context):
            yield from _described_commands(f"{name} {word}", command.get_command(context, word), context)


def command_breaks(released, today):
    """A sentence for each way in which a command line written for the release would fail or mean something else."""
    old, new = (
        {f"argument {place}": one for place, one in enumerate(command["arguments"], 1)} | command["flags"]
        for command in (released, today)
    )
    breaks = [f"{name} is gone" for name in old if name not in new]
    for name, now in new.items():
        then = old.get(name)
        if now["required"] and not (then and then["required"]):
            breaks.append(f"{name} has become required")
        if then is None:
            continue
        if then["repeatable"] and not now["repeatable"]:
            breaks.append(f"{name} cannot be repeated")
        if then.get("takes_value") != now.get("takes_value"):
            breaks.append(f"{name} differs in whether it takes a value")
        if not then["required"] and then["default"] != now["default"]:
            breaks.append(f"{name} has the default {now['default']!r} instead of {then['default']!r}")
    return breaks


def public(name):
    """The object that a dotted name such as `Gallery.add` stands for."""
    return reduce(getattr, name.split("."), fp)


def parameters(function):
    """The parameters of a function, a class or a method, in their order and without `self`."""
    described = []
    for parameter in inspect.signature(function).parameters.values():
        one = {"name": parameter.name, "kind": parameter.kind.name.lower()}
        if parameter.default is not parameter.empty:
            one["default"] = json.loads(json.dumps(parameter.default, default=repr))
        if parameter.name != "self":
            described.append(one)
    return described


def signature_breaks(released, today):
    """A sentence for each way in which a call written for the release would fail or mean something else.

    A parameter that has moved into `**options` passes here. `Observer.call` checks it with a real call.
    """
    kinds = {one["kind"] for one in today}
    by_place = [one for one in today if one["kind"] in _POSITIONAL]
    by_name = {one["name"]: one for one in today if one["kind"] in _BY_KEYWORD}
    breaks, matched = [], []
    for place, then in enumerate(released):
        name, kind, receivers = then["name"], then["kind"], []
        if kind.startswith("var_") and kind not in kinds:
            breaks.append(f"the variable arguments `{name}` are gone")
        if kind in _POSITIONAL:
            if place < len(by_place):
                receivers.append(by_place[place])
                if kind in _BY_KEYWORD and by_place[place]["name"] != name:
                    breaks.append(f"`{by_place[place]['name']}` has taken the place of `{name}`")
            elif "var_positional" not in kinds:
                breaks.append(f"`{name}` cannot be passed by position")
        if kind in _BY_KEYWORD:
            if name in by_name:
                receivers.append(by_name[name])
            elif "var_keyword" not in kinds:
                breaks.append(f"`{name}` cannot be passed by keyword")
        if "default" in then and any(now.get("default", ...) != then["default"] for now in receivers):
            breaks.append(f"`{name}` has lost its default {then['default']!r}")
        matched += receivers
    added = [one for one in today if one not in matched and not one["kind"].startswith("var_")]
    return breaks + [f"`{one['name']}` is new and required" for one in added if "default" not in one]


def shipped_names():
    return {
        "models": sorted(f"{one['kind']} {one['name']}" for one in fp.models()),
        "recipes": sorted(fp.recipes()),
        "studies": sorted(fp.shipped_studies()),
    }

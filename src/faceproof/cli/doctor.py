"""The command `doctor`."""

import typer

from faceproof import diagnosis
from faceproof.cli.options import Json
from faceproof.cli.output import say_result


def doctor(as_json: Json = False) -> None:
    """Check this installation, for a bug report.

    It prints versions, engines, devices and models, and exits with 1 if it finds something wrong.
    """
    found = diagnosis.doctor()
    facts = {
        "System": found.system,
        "Versions": ", ".join(f"{name} {number}" for name, number in found.versions.items()),
        "Engines": "; ".join(found.engines.values()),
        "Default model": found.default_model,
        "Models on this machine": ", ".join(name for name, is_present in found.models.items() if is_present),
        "Models not downloaded": ", ".join(name for name, is_present in found.models.items() if not is_present),
        "Cache": found.cache,
    }
    lines = [f"{title}: {text or 'none'}" for title, text in facts.items()]
    lines += [f"Problem: {problem}" for problem in found.problems] or ["No problem was found."]
    say_result(vars(found), "\n".join(lines), as_json)
    if found.problems:
        raise typer.Exit(1)

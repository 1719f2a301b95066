"""The source files that a user's module depends on, found by reading their import statements."""

import ast
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType


def imported_files(module: ModuleType | None) -> list[Path]:
    """Return the module's file and all that it imports at any depth, except those of Python and installed packages."""
    module_file = getattr(module, "__file__", None)
    if module_file is None:
        return []
    roots = [root for root in (Path(entry).absolute() for entry in sys.path) if not _is_installed(root)]
    files = [Path(module_file)]
    for file in files:  # The list grows while it is read.
        if file.suffix == ".py" and not _is_installed(file):
            files += [found for found in dict.fromkeys(_imports(file, roots)) if found not in files]
    return files


def _imports(file: Path, roots: list[Path]) -> Iterator[Path]:
    try:
        statements = ast.walk(ast.parse(file.read_bytes()))
    except (OSError, SyntaxError, ValueError):  # Python will report the fault if the file is ever imported.
        return
    for node in statements:
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from _files_of(alias.name, roots)
        elif isinstance(node, ast.ImportFrom):
            folders = list(file.parents[node.level - 1 : node.level]) if node.level else roots
            for alias in node.names:  # Each name may be a module of its own.
                yield from _files_of(f"{node.module}.{alias.name}" if node.module else alias.name, folders)


def _files_of(name: str, roots: list[Path]) -> Iterator[Path]:
    """Importing `a.b` runs both `a` and `a.b`."""
    parts = name.split(".")
    for end in range(1, len(parts) + 1):
        bases = (root.joinpath(*parts[:end]) for root in roots)
        candidates = (file for base in bases for file in (base / "__init__.py", base.with_suffix(".py")))
        found = next(filter(Path.is_file, candidates), None)
        if found and not _is_installed(found):
            yield found


def _is_installed(path: Path) -> bool:
    if {"site-packages", "dist-packages"} & set(path.parts):
        return True
    faceproof_folder = Path(__file__).parents[1]
    return path.is_relative_to(faceproof_folder) or path.is_relative_to(sysconfig.get_path("stdlib"))

"""Paths as a record holds them: never absolute, and never spelling one out."""

import os
from pathlib import Path


def shown(path: Path, working: Path) -> str:
    """A file's path from the working folder, or only its name if it lies elsewhere."""
    if not path.is_absolute():
        return Path(os.path.normpath(path)).as_posix()
    real = path.resolve()
    inside = working != working.parent and real.is_relative_to(working) and not is_installed(real)
    return real.relative_to(working).as_posix() if inside else path.name


def route(start: Path, end: Path) -> str | None:
    """The way from one place to another, unless they share no folder that could be moved."""
    home = Path.home().resolve()
    shared = next((folder for folder in (start, *start.parents) if end.is_relative_to(folder)), None)
    if shared is None or shared == shared.parent or shared in home.parents:
        return None
    return Path(os.path.relpath(end, start)).as_posix()


def is_installed(path: Path) -> bool:
    """Whether a file is part of Python or of a package, and so not the analyst's own."""
    homes = (Path(os.__file__).resolve().parent, Path(__file__).resolve().parents[2])
    return bool({"site-packages", "dist-packages"} & set(path.parts)) or any(map(path.is_relative_to, homes))

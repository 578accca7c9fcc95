"""Files are written whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from ogive.errors import DataError

_protected: ContextVar[Path | None] = ContextVar("protected", default=None)


@contextmanager
def protecting(folder: Path) -> Iterator[None]:
    """Meanwhile the files in this folder stay as they are: a draft that would replace one is dropped."""
    token = _protected.set(folder.resolve())
    try:
        yield
    finally:
        _protected.reset(token)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A temporary path of the same name, which takes the place of `path` if the block succeeds."""
    given = Path(path).expanduser()
    try:
        target = Path(os.path.realpath(given))  # a link stays a link, to the new content
        if not target.parent.is_dir():
            raise DataError(
                f"Cannot write {given}: there is no folder {given.parent}. Create it, or choose another path."
            )
        if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
            raise DataError(f"Cannot write {given}: it is a folder, or read-only. Choose another path.")
        # Beside the target, because a move is atomic only within one file system.
        with tempfile.TemporaryDirectory(prefix=".ogive-", dir=target.parent) as folder:
            draft = Path(folder, given.name)
            yield draft
            if target.exists():
                if _protected.get() in target.parents:
                    return
                shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        raise DataError(
            f"Cannot write {given}: {error.strerror or error}. "
            "Close it if another program has it open, or choose another path."
        ) from error

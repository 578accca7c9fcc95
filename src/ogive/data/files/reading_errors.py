"""Messages that several readers share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ogive.errors import DataError


@contextmanager
def opening(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DataError(f"{error.filename or path} cannot be opened: {error.strerror or error}.") from error


def undecodable(path: Path, encoding: str | None) -> DataError:
    return DataError(
        f"{path.name} holds text that is not in the encoding {encoding or 'UTF-8'}. Name the one it was "
        f'saved in: og.read({path.name!r}, encoding="windows-1252") suits most files from Windows in western '
        'Europe and the Americas, and encoding="utf-16" suits Excel\'s "Unicode text".'
    )

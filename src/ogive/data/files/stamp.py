"""Noticing that a file has changed, so that one analysis never mixes two versions of it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ogive.errors import DataError


class Stamp:
    """A file as it was when it was opened. Check it after each read."""

    def __init__(self, path: Path) -> None:
        self.name, self.path = path.name, path.resolve()
        self._state = self._now()

    def _now(self) -> tuple[int, ...] | None:
        try:
            status = self.path.stat()
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns

    def check(self) -> None:
        if self._now() != self._state:
            raise DataError(
                f"{self.name} has changed or moved since it was opened, and what was read before may not "
                "fit what is there now. Open it again, with og.read or og.scan."
            )

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """Around a read. If the file changed, that is the cause of whatever else went wrong."""
        try:
            yield
        except Exception:
            self.check()
            raise
        self.check()

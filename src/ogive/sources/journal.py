"""What an analysis did, noted for whoever is listening: `ogive run` keeps it as a replication record."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Protocol

type Entry = tuple[str, dict[str, Any]]


class Listener(Protocol):
    """A list will do."""

    def append(self, entry: Entry, /) -> None: ...


_entries: ContextVar[Listener | None] = ContextVar("journal", default=None)


def active() -> bool:
    return _entries.get() is not None


def note(kind: str, **facts: Any) -> None:
    """Note a file read, rows dropped, a seed or a result. Without a listener it does nothing."""
    if (entries := _entries.get()) is not None:
        entries.append((kind, facts))


@contextmanager
def listening(entries: Listener | None) -> Iterator[None]:
    """Collect the notes made meanwhile; None leaves inner work unnoted."""
    token = _entries.set(entries)
    try:
        yield
    finally:
        _entries.reset(token)

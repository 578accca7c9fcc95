"""A progress bar for long work: shown in a terminal or a notebook, silent in a pipe."""

import html
import math
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import ExitStack, contextmanager

lazy from IPython.display import HTML, display
lazy from rich.console import Console
lazy from rich.progress import Progress

QUIET_SECONDS = 1.5  # work that ends sooner shows nothing, and never imports Rich
_owner = threading.Lock()  # held by the outermost loop, so that inner ones draw no bar of their own


def _in_notebook() -> bool:
    return type(sys.stderr).__module__.startswith("ipykernel")


def _watched() -> bool:
    if os.environ.get("OGIVE_PROGRESS") == "0" or threading.current_thread() is not threading.main_thread():
        return False
    return sys.stderr is not None and (_in_notebook() or sys.stderr.isatty())


def track[T](items: Iterable[T], what: str, total: int | None = None) -> Iterator[T]:
    """Yield the items, as in `for r in track(range(500), "Replicates")`. The bar leaves no trace.

    Only the outermost of nested loops is shown. `total` defaults to the items' length, if they have one.
    """
    if not _watched() or not _owner.acquire(blocking=False):
        yield from items
        return
    if total is None and isinstance(items, Sized):
        total = len(items)
    with ExitStack() as stack:
        stack.callback(_owner.release)
        start, draw = time.monotonic(), None
        for done, item in enumerate(items):
            if draw is None and time.monotonic() - start >= QUIET_SECONDS:
                draw = stack.enter_context(_bar(what, total))
            if draw is not None:
                draw(done)
            yield item


@contextmanager
def _bar(what: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """A function that shows how many items are done."""
    if not _in_notebook():
        with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(what, total=total)
            yield lambda done: bar.update(task, completed=done)
        return
    # Rich needs ipywidgets to animate in a notebook; every notebook can update a display.
    handle, drawn = display(HTML(""), display_id=True), -math.inf

    def draw(done: int) -> None:
        nonlocal drawn
        if time.monotonic() - drawn > 0.2:
            state = "" if total is None else f' value="{done}" max="{total}"'
            handle.update(HTML(f"{html.escape(what)} <progress{state}></progress>"))
            drawn = time.monotonic()

    try:
        yield draw
    finally:
        handle.update(HTML(""))

"""The `ogive` command."""

import gc
import io
import os
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

from ogive import __version__
from ogive.cli import describing, fitting, replicating
from ogive.errors import OgiveError

app = App(
    name="ogive",
    help="Statistical modelling of social survey data. Each command has its own `--help`.",
    version=__version__,
    default_parameter=Parameter(negative=()),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
app.command(describing.codebook, sort_key=1)
app.command(describing.tabulate, sort_key=2)
app.command(fitting.fit, sort_key=3)
app.command(replicating.run, sort_key=4)
app.command(replicating.verify, sort_key=5)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    if arguments is None:
        # What was imported lives as long as the process. Searching it for garbage would slow the exit.
        gc.freeze()
        arguments = sys.argv[1:]
    for stream in (sys.stdout, sys.stderr):
        # Windows gives a pipe a code page that has no rules or Greek letters.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    try:
        status = app(arguments, print_error=False, exit_on_error=False)
        sys.stdout.flush()
        return int(status or 0)
    except CycloptsError as error:
        command = " ".join(["ogive", *(error.command_chain or ())])
        return _stop(f"{error} See {command} --help.", 2)
    except OgiveError as error:
        if os.environ.get("OGIVE_TRACEBACK"):
            raise
        return _stop(str(error), 1)
    except KeyboardInterrupt:
        return _stop("Interrupted.", 130)
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python would complain as it flushes on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141


def _stop(message: str, status: int) -> int:
    print(f"ogive: {message}", file=sys.stderr)
    return status

"""Runs the analyst's script as Python would, with a Recorder listening."""

import ast
import io
import os
import runpy
import sys
import traceback
from collections.abc import Iterator
from contextlib import redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import Any, TextIO, cast

from ogive.errors import OgiveError
from ogive.sources import journal
from ogive.workflow.replication.paths import is_installed
from ogive.workflow.replication.recorder import Recorder


class ScriptError(OgiveError):
    """The analyst's script stopped before its end."""


class _Tee:
    """A stream that also keeps what is written to it."""

    def __init__(self, stream: TextIO, copy: io.StringIO) -> None:
        self._stream, self._copy = stream, copy

    def write(self, text: str) -> int:
        self._copy.write(text)
        return self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def execute(recorder: Recorder, results: Path, *, quiet: bool = False) -> str:
    """Run the recorder's script, and return what it printed."""
    script, printed = recorder.script, io.StringIO()
    out, err = (printed if quiet else cast(TextIO, _Tee(s, printed)) for s in (sys.stdout, sys.stderr))
    os.environ.setdefault("MPLBACKEND", "agg")  # so that plt.show() does not wait for anyone
    argv, search_path = sys.argv, list(sys.path)
    sys.argv = [str(script)]
    sys.path.insert(0, str(script.parent))
    try:
        with redirect_stdout(out), redirect_stderr(err), journal.listening(recorder):
            runpy.run_path(str(script), run_name="__main__")
    except SystemExit as stop:
        if stop.code:
            raise ScriptError(f"{script.name} called sys.exit({stop.code!r}).") from stop
    except Exception as error:
        raise ScriptError(_described(error, script)) from error
    finally:
        sys.argv, sys.path[:] = argv, search_path
        for path in _other_inputs(recorder):
            with suppress(OSError):
                if path.is_file() and path.resolve() != script and path.resolve().parent != results:
                    recorder.read(path)
    recorder.finish()
    return printed.getvalue()


def _other_inputs(recorder: Recorder) -> Iterator[Path]:
    """What the script may have read by itself: its own modules, and files whose names it spells out."""
    script = recorder.script
    for module in list(sys.modules.values()):
        file = getattr(module, "__dict__", {}).get("__file__")
        nearby = isinstance(file, str) and file.endswith(".py") and Path(file).is_relative_to(script.parent)
        if nearby and not is_installed(Path(str(file))):
            yield Path(str(file))
    with suppress(SyntaxError, ValueError, OSError):
        for node in ast.walk(ast.parse(script.read_bytes())):
            if isinstance(node, ast.Constant) and isinstance(node.value, str) and Path(node.value).suffix:
                yield Path(node.value) if os.path.isfile(node.value) else script.parent / node.value


def _described(error: Exception, script: Path) -> str:
    """The error, after the last line of the script that led to it."""
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == str(script)]
    line, code, message = (
        (frames[-1].lineno, frames[-1].line, str(error)) if frames else (None, None, str(error))
    )
    if isinstance(error, SyntaxError) and not frames:
        line, code, message = error.lineno, error.text, error.msg
    where = f"{script.name}, line {line}" if line else script.name
    quoted = f"\n    {code.strip()}" if code else ""
    return f"{where}:{quoted}\n{type(error).__name__}: {message}"

import io
import sys

import pytest

from ogive.sources import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(("stream", "shown"), [(Terminal, True), (io.StringIO, False)])
def test_the_outer_loop_has_a_bar_in_a_terminal_and_none_in_a_pipe(monkeypatch, stream, shown):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setattr(sys, "stderr", output := stream())
    monkeypatch.setenv("TERM", "xterm")

    pairs = [(i, j) for i in progress.track(range(2), "Outer") for j in progress.track("ab", "Inner")]

    assert pairs == [(0, "a"), (0, "b"), (1, "a"), (1, "b")]
    assert ("Outer" in output.getvalue()) == bool(output.getvalue()) == shown
    assert "Inner" not in output.getvalue()

from typing import NamedTuple

import pytest

from ogive.cli import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def ogive(capsys, tmp_path, monkeypatch):
    """Runs a command in an empty project folder."""
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.delenv("OGIVE_TRACEBACK", raising=False)
    monkeypatch.setenv("COLUMNS", "120")

    def command(*words):
        status = main([str(word) for word in words])
        return Outcome(status, *capsys.readouterr())

    return command

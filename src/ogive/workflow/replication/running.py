"""`ogive run`: a script's reports, log and record, written together."""

import os
import re
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from ogive.data.files.metadata import digest
from ogive.errors import DataError
from ogive.tables.atomic import replacing
from ogive.tables.saving import DOCUMENTS, render
from ogive.workflow.replication.record import NAME, Record, read_record, record_of, to_json
from ogive.workflow.replication.recorder import Recorder, report_name
from ogive.workflow.replication.script import execute

_REPORT = re.compile(r"report(-\d+)?\.(html|docx)")


def run(script: Path, output: Path) -> list[str]:
    """Run a script, write its results to a folder, and return their names."""
    if not script.is_file():
        raise DataError(f"There is no script {script}. Name a Python file: ogive run analysis.py")
    script, folder = script.resolve(), output.resolve()
    is_new = not folder.exists()
    try:
        # Before the run, which may be long, and may save tables of its own there.
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise DataError(
            f"Cannot write to the folder {output}: {error.strerror}. Choose another --output."
        ) from error
    try:
        recorder, sha256 = Recorder(script), digest(script)
        printed = execute(recorder, folder)
    except BaseException:
        if is_new:
            with suppress(OSError):
                folder.rmdir()
        raise
    record = record_of(recorder, sha256, folder)
    log = "\n".join(_log(record, _without_folders(printed, recorder))) + "\n"
    files = {**_rendered(recorder), "log.txt": log.encode(errors="replace")}
    files[NAME] = to_json(record).encode(errors="replace")
    _publish(files, folder)
    return list(files)


def _rendered(recorder: Recorder) -> dict[str, bytes]:
    return {
        report_name(k) + extension: render(report.document(), extension)
        for k, report in enumerate(recorder.reports, 1)
        for extension in DOCUMENTS
    }


def _publish(files: Mapping[str, bytes], folder: Path) -> None:
    """Nothing is replaced until every file is written. The record goes last."""
    earlier = []
    with suppress(DataError):
        earlier = read_record(folder)["reports"]
    with ExitStack() as drafts:
        for name in reversed(list(files)):
            drafts.enter_context(replacing(folder / name)).write_bytes(files[name])
    for name in earlier:
        if name not in files and _REPORT.fullmatch(name):
            (folder / name).unlink(missing_ok=True)


def _without_folders(text: str, recorder: Recorder) -> str:
    """Warnings quote their file's whole path."""
    folders = (recorder.working, recorder.script.parent, Path(sys.prefix), Path.home())
    starts = "|".join(re.escape(f"{folder}{os.sep}") for folder in folders)
    return re.sub(rf"(?<![\w.])(?:{starts})", "", text)


def _log(record: Record, printed: str) -> Iterator[str]:
    def at(entry: Record) -> str:
        return f"line {entry['line']}: " if entry["line"] else ""

    sections = {
        "Files": [
            f"{file['path']}  sha256 {file['sha256']}" for file in (record["script"], *record["inputs"])
        ],
        "Versions": [f"{name} {version}" for name, version in record["versions"].items()],
        "Seeds": [f"{at(seed)}{seed['step']}, seed {seed['seed']}" for seed in record["seeds"]],
        "Rows": [
            f"{at(step)}{step['step']} kept {step['after']:,} of {step['before']:,} rows"
            + f" ({step['reason']})" * (step["after"] != step["before"])
            for step in record["steps"]
        ],
        "Tables": [
            at(table)
            + (table["title"] or "untitled")
            + (f" ({table['exhibit']})" if "exhibit" in table else "")
            for table in record["tables"]
        ],
    }
    yield f"ogive run {record['script']['path']}, {record['created']}"
    for heading, lines in sections.items():
        if lines:
            yield from ["", heading, *(f"  {line}" for line in lines)]
    if printed.strip():
        yield from ["", "Output", printed.rstrip()]

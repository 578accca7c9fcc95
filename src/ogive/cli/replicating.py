"""`ogive run` and `ogive verify`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

lazy from ogive.workflow.replication import running, verifying

_MOST_SHOWN = 40


def run(script: Path, /, *, output: Annotated[Path, Parameter(alias="-o")] = Path("results")) -> None:
    """Run a Python script, and save its reports with a record that others can verify.

    Each og.Report that the script makes is saved as report.html and report.docx (a second as report-2).
    Beside them go log.txt, and record.json: the hashes of the script and its inputs, package versions,
    seeds, the rows that each step dropped, and every number in every table. A run that fails leaves
    earlier results as they were. For a full traceback, set OGIVE_TRACEBACK=1.

    Args:
        script: The analysis.
        output: The folder for the results.
    """
    names = running.run(script, output.expanduser())
    print(f"Saved in {output}: {', '.join(names)}")


def verify(
    folder: Path = Path("results"),
    /,
    *,
    script: Path | None = None,
    tolerance: float = 1e-8,
    all_: Annotated[bool, Parameter(name="--all", show_default=False)] = False,
) -> int:
    """Run a recorded analysis again, and name each file or number that differs.

    **This runs the script that the record names**, which can do whatever Python can. Verify only work
    that you trust, or have read. The record is never changed. The exit status is 0 if everything agrees.

    Args:
        folder: The folder that ogive run wrote.
        script: Where the script is, if it did not move together with the results.
        tolerance: The relative difference within which two numbers agree.
        all_: Print every difference, however many.
    """
    verdict = verifying.verify(folder.parent if folder.name == "record.json" else folder, script, tolerance)
    record, differences = verdict.record, verdict.differences
    for line in differences[: None if all_ else _MOST_SHOWN]:
        print(line)
    if len(differences) > _MOST_SHOWN and not all_:
        print(f"... and {len(differences) - _MOST_SHOWN:,} more, which --all prints.")
    if verdict.versions:
        print(f"Versions: {'; '.join(verdict.versions)}.")
    if differences:
        print(f"Not verified: {_count(len(differences), 'difference')}.")
        return 1
    files, tables = _count(len(record["inputs"]), "input file"), _count(len(record["tables"]), "table")
    print(f"Verified: {record['script']['path']}, {files} and {tables} agree with the record.")
    return 0


def _count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'s' * (n != 1)}"

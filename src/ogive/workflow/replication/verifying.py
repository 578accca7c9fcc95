"""`ogive verify`: run a recorded script again, and name what differs."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import chdir
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import zip_longest
from pathlib import Path, PurePosixPath
from typing import Any

from ogive.data.files.metadata import digest
from ogive.errors import DataError
from ogive.tables.atomic import protecting
from ogive.workflow.replication.record import Record, read_record, record_of
from ogive.workflow.replication.recorder import Recorder
from ogive.workflow.replication.script import ScriptError, execute

_ROUNDING_ERROR = 1e-4  # times the tolerance: a number as small as this may really be zero
_PLACES = ("line", "exhibit", "keys")  # these move when a script is edited, and are not results
_ABSENT = object()


@dataclass(frozen=True)
class Verdict:
    record: Record
    differences: Sequence[str]
    versions: Sequence[str]  # the packages that have changed, which is not itself a failure


def verify(folder: Path, script: Path | None, tolerance: float) -> Verdict:
    """Run the script of a folder's record, and compare the two runs."""
    if not 0 <= tolerance < 1:
        raise DataError(f"--tolerance {tolerance} is not a relative difference. Give one such as 1e-6.")
    then, folder = read_record(folder), folder.resolve()
    script, working = _located(then, folder, script)
    failure = None
    with chdir(working), protecting(folder):
        recorder, sha256 = Recorder(script), digest(script)
        try:
            execute(recorder, folder, quiet=True)
        except ScriptError as error:
            failure = f"The script stopped: {error}"
    now = record_of(recorder, sha256, folder)
    differences = list(_files(then, now, finished=failure is None))
    differences += [failure] if failure else _results(then, now, tolerance)
    versions = [
        f"{name} was {version}, and is now {now['versions'][name]}"
        for name, version in then["versions"].items()
        if now["versions"].get(name, version) != version
    ]
    return Verdict(then, differences, versions)


def _located(record: Record, folder: Path, given: Path | None) -> tuple[Path, Path]:
    """The script and its working folder: where they lay from the record, else from where we stand."""
    way, name, here = record["script"]["from_record"], record["script"]["path"], Path.cwd()
    if given is None and way and (folder / way).is_file():
        working = folder / record["working_folder"] if record["working_folder"] else here
        return (folder / way).resolve(), working if working.is_dir() else here
    if not (script := given or Path(name)).is_file():
        raise DataError(
            f"The script {script} is not there. Move it together with the results, or name it with --script."
        )
    return script.resolve(), here


def _files(then: Record, now: Record, finished: bool) -> Iterator[str]:
    if then["script"]["sha256"] != now["script"]["sha256"]:
        yield f"The script {then['script']['path']} has changed."

    def unmatched(files: Sequence[Record], others: Sequence[Record]) -> list[str]:
        # By name and content, since a file's folder may have moved.
        known = {(PurePosixPath(file["path"]).name, file["sha256"]) for file in others}
        return [f["path"] for f in files if (PurePosixPath(f["path"]).name, f["sha256"]) not in known]

    new = unmatched(now["inputs"], then["inputs"])
    for path in unmatched(then["inputs"], now["inputs"]):
        if same := [other for other in new if PurePosixPath(other).name == PurePosixPath(path).name]:
            new.remove(same[0])
            yield f"The file {path} has changed."
        elif finished:
            yield f"The file {path} was not read."
    for path in new:
        yield f"The file {path} was read, and is not in the record."


def _results(then: Record, now: Record, tolerance: float) -> list[str]:
    found = []
    for section, key in (("seeds", "step"), ("steps", "step"), ("tables", "title")):
        for old, new in _paired(then[section], now[section], key):
            entry = old or new
            name = f"{entry.get('exhibit', section[:-1].title())}, “{entry[key] or 'untitled'}”"
            name += f" (line {entry['line']})" if entry.get("line") else ""
            if old and new:
                found += [
                    f"{name}: {text}" for text in _compared(_results_of(old), _results_of(new), tolerance)
                ]
            else:
                found.append(f"{name}: {'no longer made' if old else 'not in the record'}")
    return found


def _results_of(entry: Record) -> Record:
    """An entry's figures by name, with each row of a table under the values of its keys."""
    named = {name: value for name, value in entry.items() if name not in _PLACES}
    if isinstance(parts := entry.get("parts"), dict) and all(isinstance(p, dict) for p in parts.values()):
        named["parts"] = {name: _results_of(part) for name, part in parts.items()}
    if isinstance(rows := entry.get("rows"), list) and all(isinstance(row, dict) for row in rows):
        named["rows"], seen = {}, Counter[str]()
        for row in rows:
            values = [row.get(key) for key in entry.get("keys") or ()]
            name = " ".join(
                f"{v:.6g}" if isinstance(v, float) else str(v) for v in values if v not in ("main", None)
            )
            seen[name] += 1
            named["rows"][name if name and seen[name] == 1 else f"{name or 'row'} {seen[name]}"] = row
    return named


def _paired(old: Sequence[Record], new: Sequence[Record], key: str) -> Iterator[tuple[Record, Record]]:
    """Entries side by side, so that one added or lost does not unsettle those after it."""
    matcher = SequenceMatcher(None, [entry[key] for entry in old], [entry[key] for entry in new], False)
    for _, a, b, c, d in matcher.get_opcodes():
        yield from zip_longest(old[a:b], new[c:d], fillvalue={})


def _compared(old: Any, new: Any, tolerance: float, where: Sequence[str] = ()) -> Iterator[str]:
    if isinstance(old, list) and isinstance(new, list):
        old, new = dict(enumerate(old, 1)), dict(enumerate(new, 1))
    place = ", ".join(name for name in where if name not in ("rows", "parts", "stats", "columns"))
    if isinstance(old, dict) and isinstance(new, dict):
        for name in {**old, **new}:
            yield from _compared(
                old.get(name, _ABSENT), new.get(name, _ABSENT), tolerance, [*where, str(name)]
            )
    elif old is _ABSENT or new is _ABSENT:
        yield f"{place or where[-1]} is {'not in the record' if old is _ABSENT else 'no longer there'}"
    elif not _agree(old, new, tolerance):
        yield f"{place or where[-1]} was {old!r:.80}, and is now {new!r:.80}"


def _agree(old: Any, new: Any, tolerance: float) -> bool:
    if isinstance(new, float) and isinstance(old, int | float):
        return math.isclose(old, new, rel_tol=tolerance, abs_tol=tolerance * _ROUNDING_ERROR)
    return bool(old == new)

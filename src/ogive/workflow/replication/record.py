"""record.json: what it holds, and reading it back."""

import json
import platform
import sys
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from ogive.errors import DataError
from ogive.tables.saving import DOCUMENTS
from ogive.version import __version__
from ogive.workflow.replication.paths import route, shown
from ogive.workflow.replication.recorder import Recorder, report_name

FORMAT = 1
NAME = "record.json"
Record = dict[str, Any]
_distributions = cache(metadata.packages_distributions)  # it reads every installed package's list of files

# What `verify` relies on. A list stands for any number of its one item.
_SHAPE = {
    "script": {"path": str, "sha256": str, "from_record": str | None},
    "working_folder": str | None,
    "versions": dict,
    "inputs": [{"path": str, "sha256": str}],
    "seeds": [{"step": str}],
    "steps": [{"step": str}],
    "tables": [{"title": str}],
    "reports": [str],
}


def record_of(recorder: Recorder, sha256: str, folder: Path) -> Record:
    """The record of a run, for keeping in `folder`."""
    script, reports = recorder.script, range(1, len(recorder.reports) + 1)
    return {
        "format_version": FORMAT,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "script": {
            "path": shown(script, recorder.working),
            "sha256": sha256,
            "from_record": route(folder, script),
        },
        "working_folder": route(folder, recorder.working),
        "versions": _versions(),
        "inputs": recorder.inputs,
        "seeds": recorder.seeds,
        "steps": recorder.steps,
        "reports": [report_name(k) + extension for k in reports for extension in DOCUMENTS],
        "tables": recorder.tables,
    }


def _versions() -> dict[str, str]:
    """Python's, Ogive's, and those of the packages that have been imported."""
    owners = _distributions()
    used = {owner for module in list(sys.modules) for owner in owners.get(module, ())} - {"ogive"}
    own = {"python": platform.python_version(), "ogive": __version__}
    return own | {name: metadata.version(name) for name in sorted(used, key=str.casefold)}


def to_json(record: Record) -> str:
    return json.dumps(record, indent=1, ensure_ascii=False, allow_nan=False) + "\n"


def read_record(folder: Path) -> Record:
    path = folder / NAME
    restore = "Restore it from a copy, or make a new one with ogive run."
    try:
        record = json.loads(path.read_bytes())
    except FileNotFoundError, NotADirectoryError:
        raise DataError(
            f"There is no {NAME} in {folder}. Name the folder that ogive run wrote its results to."
        ) from None
    except (OSError, ValueError, RecursionError) as error:
        raise DataError(f"{path} cannot be read: {error}. {restore}") from error
    version = record.get("format_version") if isinstance(record, dict) else None
    if isinstance(version, int) and version > FORMAT:
        raise DataError(
            f"{path} has format version {version}, from a newer Ogive; this one reads up to version "
            f"{FORMAT}. Upgrade Ogive to verify it."
        )
    if version != FORMAT or not _has_shape(record, _SHAPE):
        raise DataError(f"{path} is not a record of ogive run, or part of it is missing. {restore}")
    return dict(record)


def _has_shape(value: Any, shape: Any) -> bool:
    if isinstance(shape, dict):
        return isinstance(value, dict) and all(k in value and _has_shape(value[k], shape[k]) for k in shape)
    if isinstance(shape, list):
        return isinstance(value, list) and all(_has_shape(item, shape[0]) for item in value)
    return isinstance(value, shape)

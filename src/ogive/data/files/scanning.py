"""og.scan."""

import glob
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from ogive.data.dataset import Data
from ogive.data.files.formats import check_file
from ogive.data.files.metadata import Metadata, Opened
from ogive.data.files.options import Options
from ogive.data.files.parquet import ScannedParquet
from ogive.data.files.reading import options_of
from ogive.data.files.reading_errors import opening
from ogive.data.files.readings import typed
from ogive.data.files.scanned import ScannedFile
from ogive.data.pooling import check_labels_agree, common_type, exact_cast, pooled_order
from ogive.errors import DataError, listed
from ogive.sources import journal
from ogive.sources.parts import PartSource
from ogive.sources.source import Source
from ogive.sources.stores import wide_type, widen
from ogive.sources.streams import Cut, Origin, StreamRows, numbered
from ogive.variables.variable import Variable
lazy from ogive.data.files.scanned_text import scan_texts

type _Path = str | os.PathLike[str]
_TEXT = (".csv", ".tsv")
_NULL_FOLDER = "__HIVE_DEFAULT_PARTITION__"


def scan(files: _Path | Sequence[_Path], encoding: str | None = None, *, decimal: str | None = None) -> Data:
    """Use Parquet or CSV files without ever loading them whole: `og.scan("census/*.parquet")`.

    The files are one data set, in the order of their names, and must have the same columns. A folder called
    `year=2020` gives its files that column. Each estimate reads only the columns that it uses. Text files
    are read once now, to find each column's type from all its values.

    Args:
        files: A path, a pattern with `*` or `**`, a folder, or a list of them.
        encoding: Of text files that are not in UTF-8.
        decimal: "." or ",", for text files whose numbers, such as 1,250, could be read either way.
    """
    paths, root = _found(files)
    named = {path.absolute().relative_to(root).as_posix(): path for path in paths}
    with opening(root):
        opened, variables = _opened(named, options_of(encoding, None, decimal))
    for path in paths:
        journal.note("file", path=path)
    origin = _Files(opened, _folder_columns(paths, opened[0].schema))
    labelled = _metadata(opened).applied(Opened(StreamRows.of(origin), {**variables, **origin.variables}))
    data = Data(labelled.rows, labelled.unsettled())
    data.sources = labelled.sources
    return data


def _found(files: _Path | Sequence[_Path]) -> tuple[list[Path], Path]:
    """The files in order, and the folder that holds them all."""
    patterns = list(files) if isinstance(files, list | tuple) else [files]
    if not patterns or not all(isinstance(pattern, str | os.PathLike) for pattern in patterns):
        raise DataError('og.scan takes a path or a pattern, as in og.scan("census/*.parquet").')
    paths: dict[Path, Path] = {}
    for pattern in (Path(str(pattern)).expanduser() for pattern in patterns):
        matches = [pattern] if pattern.exists() else map(Path, glob.glob(str(pattern), recursive=True))
        found = [path for match in matches for path in _within(match)]
        if not found:
            raise DataError(
                f"No Parquet or CSV file matches {pattern}. The working folder is {Path.cwd()}; check the "
                "path, and write ** to look in folders within folders."
            )
        paths |= {path.resolve(): path for path in sorted(found)}
    folders = [os.path.abspath(path.parent) for path in paths.values()]
    return [Path(os.path.abspath(path)) for path in paths.values()], Path(os.path.commonpath(folders))


def _within(path: Path) -> list[Path]:
    """A file, or a folder's data files. Spark and others start the names of their notes with _ or a dot."""
    if not path.is_dir():
        return [] if path.name.endswith(".labels.json") or path.name == "_SUCCESS" else [path]
    return [
        item
        for item in path.rglob("*")
        if item.suffix.lower() in (".parquet", *_TEXT)
        and item.is_file()
        and not any(part.startswith(("_", ".")) for part in item.relative_to(path).parts)
    ]


def _opened(paths: dict[str, Path], options: Options) -> tuple[Sequence[ScannedFile], dict[str, Variable]]:
    kinds = {}
    for name, path in paths.items():
        if path.suffix.lower() not in (".parquet", *_TEXT):
            raise DataError(
                f"og.scan reads .parquet, .csv and .tsv files, and {name} is not one. Unpack it if it is "
                "compressed. Open a Stata, SPSS or SAS file with og.read, which loads only what is used."
            )
        kinds[path.suffix.lower() in _TEXT] = name
        check_file(path)
    if len(kinds) > 1:
        raise DataError(f"{kinds[True]} is text but {kinds[False]} is Parquet. Scan files of one format.")
    if True in kinds:
        return scan_texts(paths, options)
    return [ScannedParquet(path, name) for name, path in paths.items()], {}


def _folder_columns(paths: Sequence[Path], stored: Mapping[str, pl.DataType]) -> pl.DataFrame:
    """A row for each file, from folders such as year=2020 that every file is in."""
    keys = [dict(unquote(part).split("=", 1) for part in path.parent.parts if "=" in part) for path in paths]
    names = [name for name in keys[0] if name not in stored and all(name in own for own in keys)]
    texts = {name: [own[name].replace(_NULL_FOLDER, "") for own in keys] for name in names}
    return typed("the folders' names", pl.DataFrame(texts), Options(decimal="."))[0]


class _Files(Origin):
    def __init__(self, files: Sequence[ScannedFile], folders: pl.DataFrame) -> None:
        self._files, self._folders = files, folders
        _check_columns(files)
        self.variables: dict[str, Variable] = {}
        types = {}
        for name in dict.fromkeys(name for file in files for name in file.schema):
            own = {file.name: file.schema[name] for file in files if name in file.schema}
            way_out = "Correct that file, or scan the two apart."
            types[name] = wide_type(common_type(name, own, way_out))
            declared = {
                file: Variable.of_type(name, dtype) for file, dtype in own.items() if dtype == pl.Enum
            }
            if declared and types[name] == pl.String:
                self.variables[name] = Variable(name, "category", order=pooled_order(name, declared))
        self.schema = {**types, **folders.schema}
        self._parts = [(i, part) for i, file in enumerate(files) for part in range(len(file.heights))]
        self._starts = [0, *accumulate(height for file in files for height in file.heights)]

    @property
    def height(self) -> int:
        return self._starts[-1]

    def blocks(self, columns: Sequence[str], cut: Cut) -> Source[pl.DataFrame]:
        return PartSource(range(len(self._parts)), lambda position: cut(self._read(position, columns)))

    def _read(self, position: int, columns: Sequence[str]) -> pl.DataFrame:
        i, part = self._parts[position]
        file = self._files[i]
        height, stored = file.heights[part], [name for name in columns if name in file.schema]
        with opening(file.stamp.path), file.stamp.unchanged():
            found = dict(zip(stored, file.read(part, stored))) if stored else {}
        made = []
        for name in columns:
            if name in self._folders.columns:
                found[name] = self._folders[name].new_from_index(i, height)
            elif name not in found or found[name].null_count() == height:
                found[name] = pl.repeat(None, height, dtype=self.schema[name], eager=True)
            made.append(widen(exact_cast(found[name].alias(name), self.schema[name], file.name)))
        return numbered(made, self._starts[position], height)


def _check_columns(files: Sequence[ScannedFile]) -> None:
    """A file need not say why values are missing, but it must have every other column."""
    first, *others = ([n for n in f.schema if n not in f.metadata.reasons.values()] for f in files)
    for file, names in zip(files[1:], others):
        lacks, adds = [n for n in first if n not in names], [n for n in names if n not in first]
        if lacks or adds:
            faults = [
                f"{verb} {listed(found)}" for verb, found in (("lacks", lacks), ("adds", adds)) if found
            ]
            raise DataError(
                f"{file.name} does not have the columns of {files[0].name}: it {' and '.join(faults)}. Give "
                "the files the same columns, or read them with og.read and pool them with og.append."
            )


def _metadata(files: Sequence[ScannedFile]) -> Metadata:
    """The files' labels as one, if they agree."""
    fields: dict[str, dict[str, object]] = {}
    for name in dict.fromkeys(name for file in files for name in file.metadata.variables):
        own = {f.name: f.metadata.variable(name) for f in files if name in f.metadata.variables}
        way_out = "Read the files with og.read, make them agree with .recode(...), and write them again."
        check_labels_agree(name, own, way_out)
        check_labels_agree(
            name, {f: replace(v, value_labels=v.missing_labels) for f, v in own.items()}, way_out
        )
        fields[name] = {k: v for f in reversed(files) for k, v in f.metadata.variables.get(name, {}).items()}
        fields[name]["value_labels"] = [item for v in own.values() for item in v.value_labels.items()]
        fields[name]["missing_labels"] = dict(item for v in own.values() for item in v.missing_labels.items())
        if order := pooled_order(name, own):
            fields[name]["order"] = order
    reason_rows: dict[str, dict[str, list[int]]] = {}
    for file, start in zip(files, accumulate((sum(file.heights) for file in files), initial=0)):
        for name, positions in file.metadata.reason_rows.items():
            for code, rows in positions.items():
                reason_rows.setdefault(name, {}).setdefault(code, []).extend(start + row for row in rows)
    sources = tuple(dict.fromkeys(name for file in files for name in file.metadata.sources))
    reasons = {name: stored for file in files for name, stored in file.metadata.reasons.items()}
    return Metadata(fields, sources, reasons, reason_rows)

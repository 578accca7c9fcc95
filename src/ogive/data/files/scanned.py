"""One file among those of a scan."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path

import polars as pl

from ogive.data.files.metadata import Metadata
from ogive.data.files.stamp import Stamp


class ScannedFile(ABC):
    metadata: Metadata
    schema: Mapping[str, pl.DataType]  # Null where a column has no type of its own
    heights: Sequence[int]  # of its parts, of which there is at least one

    def __init__(self, path: Path, name: str) -> None:
        self.stamp = Stamp(path)
        self.name = self.stamp.name = name  # with as many folders as tell it from the others

    @abstractmethod
    def read(self, part: int, columns: Sequence[str]) -> list[pl.Series]: ...

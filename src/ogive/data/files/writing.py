"""Data.write."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from ogive.data.files.contents import Contents
from ogive.data.files.parquet import write_parquet
from ogive.tables.atomic import replacing

if TYPE_CHECKING:
    from ogive.data.dataset import Data


def write(data: Data, path: str | Path) -> None:
    """Write a Parquet file with its labels."""
    with replacing(path) as draft:
        write_parquet(Contents.of(data, draft.name), draft)

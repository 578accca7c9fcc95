"""Cuts that ReadStat does not notice: in Stata's value labels, or in a SAS transport file's rows."""

import io
import mmap
import re
from pathlib import Path
from typing import BinaryIO, Literal

from ogive.errors import DataError

_OLD_WIDTHS = {251: 1, 252: 2, 253: 4, 254: 4, 255: 8}  # of the numeric types; a lower code is a text's width


def _cut_short(path: Path) -> DataError:
    return DataError(f"{path.name} is cut short. Copy or download it again.")


def check_stata_end(path: Path) -> None:
    with path.open("rb") as file:
        start, size = file.read(11), file.seek(0, io.SEEK_END)
        if start == b"<stata_dta>":
            file.seek(max(size - 4096, 0))
            whole = b"</stata_dta>" in file.read()
        else:
            whole = not 111 <= start[0] <= 115 or _old_stata_end(file, start, size) == size
    if not whole:
        raise _cut_short(path)


def _old_stata_end(file: BinaryIO, start: bytes, size: int) -> int:
    """Where the last table of value labels claims to end, in formats 111 to 115 ("help dta_115")."""
    order: Literal["big", "little"] = "big" if start[1] == 1 else "little"
    columns, rows = int.from_bytes(start[4:6], order), int.from_bytes(start[6:10], order)
    file.seek(109)
    width = sum(_OLD_WIDTHS.get(code, code) for code in file.read(columns))
    # Each column's name, place in the sort order, format, name of its value labels, and label.
    file.seek(columns * (33 + 2 + (49 if start[0] >= 114 else 12) + 33 + 81) + 2, io.SEEK_CUR)
    while any(note := file.read(5)):
        file.seek(int.from_bytes(note[1:], order), io.SEEK_CUR)
    end = file.tell() + rows * width
    while end < size:
        file.seek(end)
        if not (length := int.from_bytes(file.read(4), order)):
            return size  # padding
        end += 40 + length
    return end


def check_transport_end(path: Path, row_width: int) -> None:
    """The format states no number of rows, but it has records of 80 bytes, the last padded with blanks."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        header = re.search(rb"HEADER RECORD\*{7}OBS", content)
        spare = (len(content) - header.start() - 80) % row_width if header and row_width else 0
        del header  # a match holds on to the map
        if len(content) % 80 or content[len(content) - spare :].strip(b" \0"):
            raise _cut_short(path)

"""Reading and writing .xlsx workbooks."""

import zipfile
from pathlib import Path

import polars as pl
lazy import fastexcel
lazy import xlsxwriter

from ogive.data.files import cells
from ogive.data.files.options import Options
from ogive.data.files.readings import typed
from ogive.errors import DataError, listed, suggestion
from ogive.variables.variable import Variable

_LARGEST = 2 << 30  # bytes, once unpacked
MOST_ROWS, MOST_COLUMNS = 1_048_575, 16_384  # "Excel specifications and limits", less the header


def read_workbook(path: Path, options: Options) -> tuple[pl.DataFrame, dict[str, Variable]]:
    sheet = options.sheet
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > _LARGEST:
                raise DataError(f"{path.name} unpacks to more than 2 GB. Save it as a .csv file.")
        book = fastexcel.read_excel(path.read_bytes())
        if sheet is not None and sheet not in book.sheet_names:
            raise DataError(f"{path.name} has no sheet {sheet!r}. {suggestion(sheet, book.sheet_names)}")
        sheets = [
            book.load_sheet(n, header_row=None, dtypes="string")
            for n in ([sheet] if sheet else book.sheet_names)
        ]
        filled = [item for item in sheets if item.height and (sheet or item.visible == "visible")]
        # A cover or a page of notes has one column.
        filled = [item for item in filled if item.width > 1] or filled
        if len(filled) > 1:
            raise DataError(
                f"{path.name} has several sheets with data: {listed(item.name for item in filled)}. "
                f"Choose one, as in og.read({path.name!r}, sheet={filled[0].name!r})."
            )
        if not filled:
            raise DataError(f"{path.name} is empty: it has no column names and no data.")
        grid = pl.DataFrame(filled[0])
        exact = pl.DataFrame(book.load_sheet(filled[0].name, header_row=None, dtypes="float"))
        # Cells of text are null as booleans, which tells a stored 1.125 from a typed "1.125".
        stored = pl.DataFrame(book.load_sheet(filled[0].name, header_row=None, dtypes="boolean"))
    except (fastexcel.FastExcelError, zipfile.BadZipFile) as error:
        raise DataError(
            f"{path.name} cannot be read as an Excel workbook: it is cut short, damaged or in another "
            "format. Copy it again, or open it in Excel and save it as .xlsx."
        ) from error
    header = cells.header_row(path.name, grid.head(cells.HEAD_ROWS).rows()) if options.verbatim is None else 0
    names = cells.named(path.name, grid.row(header), grid[header + 1 :])
    grid, exact, stored = (
        pl.DataFrame({new: f[old] for old, new in names.items()})[header + 1 :] for f in (grid, exact, stored)
    )
    keep = cells.data_rows(path.name, grid, options)
    grid, exact, stored = (frame.filter(keep) for frame in (grid, exact, stored))
    # With a fourth decimal, a stored number's point cannot be taken to stand between thousands.
    plain = [t.str.replace(r"(\.\d{3})$", "${1}0").zip_with(s.is_not_null(), t) for t, s in zip(grid, stored)]
    frame, variables = typed(path.name, pl.DataFrame(plain), options)
    mended = []
    for column, text, number, kind in zip(frame, grid, exact, stored):
        if column.dtype == pl.String:
            mended.append(text.zip_with(kind.is_not_null(), column))
        elif column.dtype.is_numeric():  # as text, fastexcel rounds a number to nine decimals
            number = number.zip_with(kind.is_not_null(), column.cast(pl.Float64))
            if column.dtype.is_float() or (number != number.floor()).any():
                mended.append(number)
    return frame.with_columns(mended), variables


def write_workbook(frame: pl.DataFrame, path: Path) -> None:
    options = dict.fromkeys(["strings_to_formulas", "strings_to_urls", "strings_to_numbers"], False)
    with xlsxwriter.Workbook(path, {**options, "constant_memory": True, "nan_inf_to_errors": True}) as book:
        sheet = book.add_worksheet("Data")
        # write() would still take "{=...}" for a formula.
        sheet.add_write_handler(str, lambda page, *cell: page.write_string(*cell))
        sheet.freeze_panes(1, 0)
        layouts = {pl.Date: "yyyy-mm-dd", pl.Datetime: "yyyy-mm-dd hh:mm:ss"}
        for position, column in enumerate(frame):
            layout = layouts.get(column.dtype.base_type())
            width = max(len(column.name), len(layout or ""), 8) + 2
            sheet.set_column(position, position, width, layout and book.add_format({"num_format": layout}))
        sheet.write_row(0, 0, frame.columns, book.add_format({"bold": True}))
        for position, row in enumerate(frame.iter_rows(), 1):
            sheet.write_row(position, 0, row if any(cell is not None for cell in row) else ["NA"])

import csv
import shutil
import subprocess
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import docx
import openpyxl
import polars as pl
import pytest
from docx.enum.section import WD_ORIENT
from markdown_it import MarkdownIt

import ogive as og
from ogive.tables import Table
from ogive.tables.atomic import replacing

EXTENSIONS = ["docx", "xlsx", "html", "tex", "md", "csv"]
HOSTILE = [
    "=SUM(A1)",
    "<b>",
    "50% & over",
    "a_b|c",
    "[red]x[/red]",
    "[a](b)",
    "*a* `b` ~~c~~",
    "$5 to $10",
    r"\input{x} #1 ^ ~",
    "&amp;",
    "@cmd",
    '"quoted", too',
    "# 1. x",
    "<r>x</r>",
]


@pytest.fixture
def hostile():
    """Each label as a row, a column, a title and a note."""
    frame = pl.DataFrame({"a": HOSTILE, "estimate": 0.5, "model": HOSTILE})
    parts = {text: Table(frame=pl.DataFrame(), title=text, notes=[text]) for text in HOSTILE}
    return Table(frame=frame, keys=["a", "model"], across="model", parts=parts, title=HOSTILE[0])


def texts_in_html(source):
    found = []
    parser = HTMLParser()
    parser.handle_data = found.append
    parser.feed(source)
    return found


def texts_in_word(path):
    file = docx.Document(path)
    cells = [cell.text for table in file.tables for row in table.rows for cell in row.cells]
    return cells + [paragraph.text for paragraph in file.paragraphs]


def cells_in_excel(path):
    return [cell for sheet in openpyxl.load_workbook(path) for row in sheet.iter_rows() for cell in row]


def rows_in_csv(path):
    return list(csv.reader(path.read_text("utf-8-sig").splitlines()))


READERS = {
    "html": lambda path: texts_in_html(path.read_text("utf-8")),
    "md": lambda path: texts_in_html(
        MarkdownIt("js-default", {"html": True}).render(path.read_text("utf-8"))
    ),
    "docx": texts_in_word,
    "xlsx": lambda path: [cell.value for cell in cells_in_excel(path) if cell.data_type == "s"],
    "csv": lambda path: [text.removeprefix("'") for row in rows_in_csv(path) for text in row],
}


@pytest.mark.parametrize("extension", READERS)
def test_labels_stay_text(hostile, tmp_path, extension):
    hostile.save(path := tmp_path / f"table.{extension}")
    found = [text.strip().removesuffix(".") for text in READERS[extension](path)]
    assert [text for text in HOSTILE if found.count(text) < 4] == []


def test_no_field_of_a_csv_file_starts_a_formula(hostile, tmp_path):
    hostile.save(path := tmp_path / "table.csv")
    assert [text for row in rows_in_csv(path) for text in row if text.startswith(("=", "@", "+"))] == []


def test_latex_escapes_labels(hostile, tmp_path):
    hostile.save(path := tmp_path / "table.tex")
    source = path.read_text("utf-8")
    for escaped in (r"50\% \& over", r"a\_b$|$c", r"\$5 to \$10", r"\textbackslash{}input\{x\}", "{}[red]"):
        assert escaped in source


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_latex_compiles(hostile, coefficients, multinomial, tmp_path):
    test = Table(frame=pl.DataFrame(), stats={"statistic": 3.0, "df": 1, "p_value": 0.08})
    tables = [hostile, replace(coefficients, parts={"tests": test}), og.table([multinomial] * 9)]
    for k, table in enumerate(tables):
        table.save(tmp_path / f"t{k}.tex")
    body = "".join(rf"\input{{t{k}}}" for k in range(len(tables)))
    preamble = r"\documentclass{article}\usepackage{booktabs,longtable}"
    (tmp_path / "paper.tex").write_text(rf"{preamble}\begin{{document}}{body}\end{{document}}")
    run = subprocess.run(
        ["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, input=b"", capture_output=True
    )
    assert run.returncode == 0, run.stdout[-800:]


@pytest.mark.parametrize("extension", READERS)
def test_every_format_has_labels_reference_rows_n_and_notes(coefficients, tmp_path, extension):
    coefficients.save(path := tmp_path / f"table.{extension}")
    found = {text.strip() for text in READERS[extension](path)}
    assert {"Highest education", "ref.", "N", "Robust standard errors.", coefficients.title} <= found


def test_spreadsheets_hold_each_number_unrounded_in_its_own_cell(multinomial, coefficients, tmp_path):
    multinomial.save(tmp_path / "table.xlsx")
    numbers = {
        c.value: c.number_format for c in cells_in_excel(tmp_path / "table.xlsx") if c.data_type == "n"
    }
    assert {0.3012345678, 0.12, 12345} <= numbers.keys()
    assert numbers[0.3012345678].startswith('0.000"*"')

    coefficients.save(tmp_path / "table.csv")
    school = next(row for row in rows_in_csv(tmp_path / "table.csv") if row[0] == "School")
    assert tuple(map(float, school[1:])) == coefficients.frame.row(0)[2:]


def test_word_repeats_headings_and_aligns_on_decimal_tabs(coefficients, tmp_path):
    coefficients.save(tmp_path / "table.docx")
    table = docx.Document(tmp_path / "table.docx").tables[0]
    assert table.rows[0]._tr.xpath(".//w:tblHeader")
    cells = [row.cells[1] for row in table.rows[3:8]]
    assert [cell.text for cell in cells] == ["0.301", "−1.250", "0.021", "0.0000123", "−12.500"]
    assert len({cell.paragraphs[0].paragraph_format.tab_stops[0].position for cell in cells}) == 1


@pytest.mark.parametrize(("models", "turned"), [(2, False), (4, False), (9, True), (30, True)])
def test_a_wide_table_fits_a_word_page_and_loses_no_column(coefficients, tmp_path, models, turned):
    og.table([coefficients] * models).save(tmp_path / "table.docx")
    file = docx.Document(tmp_path / "table.docx")
    page = file.sections[0]
    assert (page.orientation == WD_ORIENT.LANDSCAPE) == turned
    for table in file.tables:
        # Each width is rounded to a twentieth of a point.
        room = page.page_width - page.left_margin - page.right_margin + 635 * len(table.columns)
        assert sum(column.width for column in table.columns) <= room
    assert sum(len(table.columns) - 1 for table in file.tables) == models


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_odd_tables_can_be_saved(tmp_path, extension):
    frame = pl.DataFrame(
        {"term": ["a\x00\x0b", None], "estimate": [float("inf"), float("nan")], "x": [[1], None]}
    )
    parts = {"empty": Table(frame=frame.clear(), keys=["term"], stats={"n": 0}), "bare": Table(frame=frame)}
    Table(frame=frame, keys=["term"], parts=parts).save(path := tmp_path / f"table.{extension}")
    assert "∞" in READERS[extension](path) if extension in ("docx", "xlsx", "html") else path.stat().st_size


def test_a_failed_write_leaves_the_earlier_file_and_nothing_else(tmp_path):
    (path := tmp_path / "table.md").write_text("earlier")
    with pytest.raises(og.DataError, match=r"table\.md.*No space"), replacing(path) as draft:
        draft.write_text("half")
        raise OSError(28, "No space left on device")
    assert path.read_text() == "earlier"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(("name", "message"), [("table.pdf", r"\.docx"), ("absent/table.md", "no folder")])
def test_a_path_that_will_not_do_is_explained(coefficients, tmp_path, name, message):
    with pytest.raises(og.DataError, match=message):
        coefficients.save(tmp_path / Path(name))


def test_a_table_too_long_for_pages_is_refused(tmp_path):
    with pytest.raises(og.DataError, match="write_csv"):
        Table(frame=pl.DataFrame({"estimate": range(100_000)})).save(tmp_path / "table.docx")

import re

import docx
import pytest

import ogive as og
from ogive.sources import journal
from ogive.workflow.report import Report


@pytest.fixture
def report(coefficients, predictions):
    report = Report("Turnout <b>")
    report.add("First.\n\nSecond &c.", caption="Results").add(coefficients)
    return report.add(predictions.plot(), caption="Drawn").add(predictions, caption="Predicted")


def test_tables_and_figures_are_numbered_apart_in_word(report, tmp_path):
    report.save(tmp_path / "report.docx")
    file = docx.Document(tmp_path / "report.docx")
    assert [(p.style.name, p.text) for p in file.paragraphs if p.text and p.style.name != "Table Note"] == [
        ("Title", "Turnout <b>"),
        ("Heading 1", "Results"),
        ("Normal", "First."),
        ("Normal", "Second &c."),
        ("Caption", "Table 1. Logistic regression of voting"),
        ("Figure Caption", "Figure 1. Drawn"),
        ("Caption", "Table 2. Predicted"),
    ]
    assert (len(file.tables), len(file.inline_shapes)) == (2, 1)


def test_a_page_of_html_needs_no_other_file(report, tmp_path):
    report.save(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert re.findall(r'(?:src|href)="(.{10})', page) == ["data:image"]
    assert "<h1>Turnout &lt;b&gt;</h1>" in page


def test_only_the_pages_of_a_wide_table_are_turned(coefficients, tmp_path):
    Report().add(coefficients).add(og.table([coefficients] * 9)).add("After.").save(tmp_path / "report.docx")
    pages = docx.Document(tmp_path / "report.docx").sections
    assert [page.page_width > page.page_height for page in pages] == [False, True, False]


def test_a_run_hears_of_each_report():
    with journal.listening(entries := []):
        report = Report("Heard")
    assert entries == [("report", {"report": report})]


def test_what_a_report_cannot_do_is_explained(report, coefficients, tmp_path):
    with pytest.raises(og.DataError, match="cannot hold a DataFrame"):
        report.add(coefficients.frame)
    with pytest.raises(og.DataError, match=r"\.docx, \.html"):
        report.save(tmp_path / "report.pdf")

"""ogive run and ogive verify."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SURVEY = """name,town,income,age
Ada Quill,North,31417.5,31
Ben Rook,South,27182.5,45
Cy Thorn,North,,52
Di Vale,South,16180.5,17
Ed Wren,South,14142.5,38
"""
ANALYSIS = """import ogive as og

everyone = og.read("survey.csv")
data = everyone.filter(og.col("age") >= 18).complete("income")
means = data.frame.group_by("town", maintain_order=True).agg(estimate=og.col("income").mean())
table = og.Table(frame=means, keys=["town"], title="Mean income", stats={"n": data.height})
print(table.format(digits=1))
og.Report("Incomes").add(table)
"""


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def record():
    return json.loads(Path("results/record.json").read_text(encoding="utf-8"))


def edit(path, old, new):
    text = Path(path).read_text(encoding="utf-8")
    assert old in text
    Path(path).write_text(text.replace(old, new), encoding="utf-8")


@pytest.fixture
def analyse(ogive):
    def run(more=""):
        Path("analysis.py").write_text(ANALYSIS + more)
        return ogive("run", "analysis.py")

    Path("survey.csv").write_text(SURVEY)
    return run


def test_a_record_holds_the_hashes_the_rows_dropped_and_every_number(analyse):
    assert analyse().status == 0

    assert set(contents("results")) == {"report.html", "report.docx", "log.txt", "record.json"}
    found = record()
    assert found["format_version"] == 1
    assert found["script"]["sha256"] == hashlib.sha256(Path("analysis.py").read_bytes()).hexdigest()
    survey = hashlib.sha256(Path("survey.csv").read_bytes()).hexdigest()
    assert found["inputs"] == [{"path": "survey.csv", "sha256": survey}]
    assert {"python", "ogive", "numpy", "polars"} <= found["versions"].keys()
    assert [(s["line"], s["step"], s["before"], s["after"]) for s in found["steps"]] == [
        (4, "filter", 5, 4),
        (4, "complete", 4, 3),
    ]
    (table,) = found["tables"]  # a formatted copy is the same table
    assert (table["line"], table["exhibit"], table["stats"]) == (6, "Table 1 of report", {"n": 3})
    assert table["rows"][1] == {"town": "South", "estimate": (27182.5 + 14142.5) / 2}
    log = Path("results/log.txt").read_text(encoding="utf-8")
    assert "complete kept 3 of 4 rows (missing values in income)" in log
    assert "20,662.5" in log


def test_a_record_holds_no_respondent_and_no_absolute_path_yet_notices_one_value(analyse, ogive, tmp_path):
    more = f"""
og.Table(frame=og.read({str(Path("survey.csv").resolve())!r}).frame.drop("town"), personal=True)
print(__file__)
"""
    analyse(more)
    text = Path("results/record.json").read_text(encoding="utf-8")
    assert not any(secret in text for secret in ("Vale", "16180", tmp_path.name))
    assert tmp_path.name not in Path("results/log.txt").read_text(encoding="utf-8")

    edit("survey.csv", "16180.5", "16180.6")
    assert "income, checksum was" in ogive("verify", "results").out


def test_results_far_from_their_script_do_not_spell_out_where_it_is(analyse, ogive, tmp_path, monkeypatch):
    monkeypatch.setattr(Path, "home", lambda: tmp_path / "project")
    Path("analysis.py").write_text(ANALYSIS)
    ogive("run", "analysis.py", "--output", tmp_path / "far")

    assert "project" not in (tmp_path / "far/record.json").read_text(encoding="utf-8")
    assert ogive("verify", tmp_path / "far").status == 0


def test_a_moved_copy_verifies_from_anywhere_and_stays_as_it_was(analyse, ogive, tmp_path, monkeypatch):
    analyse('table.save("results/table.docx")\ndata.write("clean.dta")\nog.read("clean.dta")\n')
    monkeypatch.chdir(tmp_path)
    shutil.move("project", "moved")
    Path("moved/results/table.docx").write_text("edited by hand")
    before = contents("moved/results")

    outcome = ogive("verify", "moved/results")

    assert (outcome.status, outcome.err) == (0, "")
    assert contents("moved/results") == before


def test_a_changed_data_value_is_named_with_the_number_that_it_moves(analyse, ogive):
    analyse()
    before = contents("results")
    edit("survey.csv", "14142.5", "14144.5")

    outcome = ogive("verify", "results")

    assert outcome.status == 1
    assert "survey.csv has changed" in outcome.out
    assert "“Mean income” (line 6): South, estimate was 20662.5, and is now 20663.5" in outcome.out
    assert "North" not in outcome.out
    assert contents("results") == before


@pytest.mark.parametrize(
    ("file", "old", "new", "named"),
    [
        ("results/record.json", "20662.5", "20662.501", "South, estimate was 20662.501"),
        ("results/record.json", '"n": 3', '"n": 4', "n was 4, and is now 3"),
        ("results/record.json", '"after": 4', '"after": 5', "“filter” (line 4): after was 5"),
        (
            "analysis.py",
            "import ogive",
            "# A remark\nimport ogive",
            "analysis.py has changed.\nNot verified: 1 ",
        ),
        ("analysis.py", "print(", "everyone.describe()\nprint(", "“Columns” (line 7): not in the record"),
        ("survey.csv", "income", "pay", "survey.csv has changed.\nThe script stopped"),
    ],
)
def test_each_difference_is_named(analyse, ogive, file, old, new, named):
    analyse()
    edit(file, old, new)
    outcome = ogive("verify")
    assert outcome.status == 1
    assert named in outcome.out


def test_files_that_the_script_reads_by_itself_are_inputs_too(analyse):
    Path("helper_of_analysis.py").write_text("CUT = 18\n")
    Path("scores.csv").write_text("a\n1\n")
    analyse('import helper_of_analysis, polars\npolars.read_csv("scores.csv").write_csv("out.csv")\n')
    assert [file["path"] for file in record()["inputs"]] == [
        "survey.csv",
        "helper_of_analysis.py",
        "scores.csv",
    ]


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ('data.complete("incme")', "Did you mean 'income'"),
        ("tabel", "line 9:\n    tabel\nNameError"),
        ("if True print(1)", "line 9:\n    if True print(1)\nSyntaxError"),
        ("raise SystemExit(3)", "sys.exit(3)"),
    ],
)
def test_a_run_that_fails_says_where_and_leaves_earlier_results_whole(analyse, more, message):
    analyse()
    before = contents("results")
    outcome = analyse(more)
    assert outcome.status == 1
    assert message in outcome.err
    assert "Traceback" not in outcome.err
    assert contents("results") == before


def test_a_run_that_is_killed_leaves_earlier_results_whole(analyse):
    analyse()
    before = contents("results")
    Path("analysis.py").write_text(ANALYSIS + "import os\nos.kill(os.getpid(), 9)\n")
    source = str(Path(sys.modules["ogive"].__file__).parents[1])
    killed = subprocess.run(
        [
            sys.executable,
            "-m",
            "ogive",
            "run",
            Path("analysis.py").resolve(),
            "-o",
            Path("results").resolve(),
        ],
        env={**os.environ, "PYTHONPATH": source},
        capture_output=True,
    )
    assert (killed.returncode != 0, killed.stderr) == (True, b"")
    assert contents("results") == before


def test_no_file_is_replaced_unless_all_can_be(analyse):
    analyse()
    Path("results/report.html").unlink()
    Path("results/report.html").mkdir()
    before = Path("results/record.json").read_bytes()
    assert "report.html" in analyse("# changed\n").err
    assert Path("results/record.json").read_bytes() == before


def test_a_second_report_is_numbered_and_goes_when_it_is_no_longer_made(analyse):
    analyse('og.Report("Appendix").add("Text.")\n')
    assert {"report-2.html", "report-2.docx"} <= set(contents("results"))
    analyse()
    assert not any("-2" in name for name in contents("results"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"format_version": 2}', "newer Ogive"),
        ('{"format_version": 1}', "part of it is missing"),
        ('{"format_ver', "cannot be read"),
        ("[]", "not a record"),
        (None, "no record.json"),
    ],
)
def test_a_record_that_cannot_be_used_gets_one_message(ogive, text, message):
    if text:
        Path("record.json").write_text(text)
    outcome = ogive("verify", ".")
    assert outcome.status == 1
    assert message in outcome.err


def test_the_help_says_that_verify_runs_the_script(ogive):
    assert "runs the script" in ogive("verify", "--help").out


def test_a_record_keeps_seeds_and_each_call_s_result_but_not_its_working(analyse):
    analyse("""
survey = og.example("ces11")
m = og.logit("abortion ~ education", survey, vce="bootstrap", reps=20, seed=7)
m.report()
m.predict()
""")
    found = record()
    assert [seed["seed"] for seed in found["seeds"]] == [7]
    assert [table["line"] for table in found["tables"]] == [6, 12, 13]
    assert "rows" not in found["tables"][-1]

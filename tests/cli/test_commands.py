"""ogive fit, tabulate and codebook give what the library gives."""

import json
import re
import shlex
import shutil
from pathlib import Path

import docx
import pytest

import ogive as og
from ogive.cli.fitting import model_functions

ROOT = Path(__file__).parents[2]
FORMULA = "abortion ~ education + gender"
DESIGN = ["--weights", "weight", "--strata", "province"]


@pytest.fixture
def ces(ogive):
    data = og.example("ces11")
    data.write("ces11.dta")
    return data


def errors(rows):
    return [row[name] for row in rows for name in ("estimate", "std_error")]


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (
            ["logit", *DESIGN],
            lambda d: og.logit(FORMULA, d.survey(weights="weight", strata="province")).coef(),
        ),
        (
            ["logit", "--firth", "--event", "No"],
            lambda d: og.logit(FORMULA, d, firth=True, event="No").coef(),
        ),
        (["logit", "--firth=false", "--exp"], lambda d: og.logit(FORMULA, d).coef(exp=True)),
        (["glm", "--family", "binomial", "--link=probit"], lambda d: og.probit(FORMULA, d).coef()),
        (
            ["regress", "--cluster", "province", "--weights", "weight", "--show", "effects"],
            lambda d: og.regress(FORMULA, d, cluster="province", weights="weight").effects(),
        ),
        (
            ["logit", "--where", "urban = 2", "--missing", "Graduate degree", *DESIGN],
            lambda d: og.logit(
                FORMULA,
                d.survey(weights="weight", strata="province").filter(
                    og.col("urban") == 2, og.col("education") < 6
                ),
            ).coef(),
        ),
    ],
)
def test_a_command_fits_the_model_that_python_fits(ogive, ces, words, expected):
    outcome = ogive("fit", words[0], FORMULA, "ces11.dta", *words[1:], "--json")
    assert outcome.err == ""
    found = json.loads(outcome.out)
    assert errors(found["rows"]) == pytest.approx(errors(expected(ces).frame.to_dicts()), rel=1e-7)
    assert {"n", "loglik"} <= found["stats"].keys()


def test_fit_prints_labels_and_saves_the_table(ogive, ces):
    outcome = ogive("fit", "logit", FORMULA, "ces11.dta", "--output", "table.docx")
    assert "Less than high school" in outcome.out
    assert docx.Document("table.docx").tables[0].cell(2, 0).text == "Less than high school"


def test_the_help_lists_every_model(ogive):
    assert {"regress", "logit", "glm", "poisson"} <= model_functions().keys()
    assert model_functions().keys() <= set(re.findall(r"\w+", ogive("fit", "--help").out))


def test_tabulate_and_codebook_count_the_same_rows(ogive, ces):
    counts = ces["gender"].value_counts().sort("gender")["count"].to_list()
    for command in ("tabulate", "codebook"):
        rows = json.loads(ogive(command, "ces11.dta", "gender", "--json").out)["rows"]
        assert [row["n"] for row in rows] == counts


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit logti 'abortion ~ gender' ces11.dta", "Did you mean 'logit'"),
        ("fit logit 'abortion ~ gendr' ces11.dta", "Did you mean 'gender'"),
        ("fit logit 'abortion ~ gender' absent.dta", "absent.dta"),
        ("fit logit abortion '~' gender ces11.dta", "in quotes"),
        ("fit logit 'abortion ~ gender'", "FILE"),
        ("fit logit 'abortion ~ gender' ces11.dta --wieghts weight", "weights"),
        ("fit logit 'abortion ~ gender' ces11.dta --cluster", "cluster"),
        ("fit logit 'abortion ~ gender' ces11.dta --formula y", "--formula"),
        ("fit logit 'abortion ~ gender' ces11.dta --show khb", "not a table of this model"),
        ("fit logit 'abortion ~ gender' ces11.dta --output table.pdf", ".docx"),
        ("fit logit 'abortion ~ gender' ces11.dta --where 'urban ='", "--where"),
        ("tabulate ces11.dta gender --replicates w", "--replicate-method"),
        ("codebook ces11.dta sex", "sex"),
        ("run absent.py", "absent.py"),
        ("plot", "codebook"),
    ],
)
def test_a_mistake_gets_one_message(ogive, ces, command, message):
    outcome = ogive(*shlex.split(command))
    assert (outcome.status > 0, outcome.out) == (True, "")
    assert outcome.err.count("ogive: ") == 1
    assert message in outcome.err


def test_the_manual_s_commands_work(ogive, ces):
    page = (ROOT / "docs/command-line.md").read_text(encoding="utf-8")
    commands = re.findall(r"^ogive (.+)$", page, re.MULTILINE)
    assert commands
    assert [ogive(*shlex.split(command)).err for command in commands] == [""] * len(commands)


def test_the_example_writes_a_paper_s_exhibits_and_verifies_in_a_moved_copy(ogive, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", "examples")
    assert ogive("run", "examples/key_variables.py").status == 0

    paper = docx.Document("results/report.docx")
    captions = [p.text.split(".")[0] for p in paper.paragraphs if "Caption" in p.style.name]
    assert captions == [f"Table {k}" for k in range(1, 9)] + [f"Figure {k}" for k in (1, 2, 3)]
    monkeypatch.chdir(tmp_path)
    shutil.move("project", "moved")
    assert ogive("verify", "moved/results").status == 0


def test_fit_prints_what_python_prints(ogive):
    table, spec = og.example("mobility"), "[origin country][destination country]"
    table.write("mobility.parquet")
    outcome = ogive("fit", "loglinear", spec, "mobility.parquet", "--freq", "count")
    assert outcome.out == f"{og.loglinear(spec, table, freq='count')}\n"

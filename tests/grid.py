"""Every model by every tool by every kind of data. `python tests/grid.py` rewrites the manual's page."""

import re
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
from every_model import EVERY_MODEL

import ogive as og

PAGE = Path(__file__).parents[1] / "docs" / "grid.md"
KINDS = ("plain", "weighted", "clustered", "Taylor", "replicates", "imputed")


def as_kind(case, kind, frame, **more):
    """The case fitted to a frame as one kind of data."""
    grouped = "|" in case.formula  # a model with random effects takes a weight for each stage
    data = og.Data(frame.with_columns(psu_wt=1 + pl.col("psu") % 3 / 2))
    if kind == "weighted":
        return case.fit(data, weights="wt", **more)
    if kind == "clustered":
        return case.fit(data, cluster="psu", **more)
    if kind == "imputed":
        shifts = (pl.col("income") + 0.3 * (k * pl.col("age")).sin() for k in (1, 2))
        return case.fit(og.imputed([data.with_columns(income=shift) for shift in shifts]), **more)
    if kind != "plain":
        stages = (
            {"weights": ["psu_wt", "wt"], "psu": ["psu", "respondent"]}
            if grouped
            else {"weights": "wt", "psu": "psu"}
        )
        data = data.survey(strata="stratum", **stages)
    if kind == "replicates":
        data = data.replicate("bootstrap", reps=8)  # few, since only the order of the rows is at issue
    return case.fit(data.replicate("jkn") if kind == "jackknife" else data, **more)


def a_factor(model):
    return next((term.name for term in model.analysis.fit.terms if term.categories), "educ")


# Each takes the model and what its predictions need.
TOOLS = {
    "coef": lambda m, o: m.coef(),
    "standardize": lambda m, o: m.coef(standardize="x"),
    "fit_stats": lambda m, o: m.fit_stats(),
    "report": lambda m, o: m.report(**o),
    "test": lambda m, o: m.test(),
    "anova": lambda m, o: m.anova(),
    "anova, lr": lambda m, o: m.anova(method="lr"),
    "combine": lambda m, o: m.combine("b1 - b2"),
    "pairwise": lambda m, o: m.pairwise(a_factor(m)),
    "quasi_variances": lambda m, o: m.quasi_variances(a_factor(m)),
    "divide_by_four": lambda m, o: m.divide_by_four(),
    "margins": lambda m, o: m.margins("educ", **o),
    "effects": lambda m, o: m.effects("educ", "income", **o),
    "at means": lambda m, o: m.effects("educ", "income", means=True, **o),
    "enumeration": lambda m, o: m.enumeration("educ", to="Upper", **o),
    "khb": lambda m, o: m.khb("educ", mediators=["income"]),
    "khb, ape": lambda m, o: m.khb("educ", mediators=["income"], ape=True, **o),
    "predict": lambda m, o: m.predict(**o),
    "residuals": lambda m, o: m.residuals(),
    "influence": lambda m, o: m.influence(),
    "vif": lambda m, o: m.vif(),
    "diagnose": lambda m, o: m.diagnose(),
    "compare": lambda m, o: og.compare(m, m.update()),
    "joint": lambda m, o: og.joint(m, m).coef(),
    "interpret": lambda m, o: m.interpret(),
    "methods": lambda m, o: m.methods(),
}
BY_ROW = ("predict", "residuals", "influence")


def attempt(action, *arguments):
    """The result, or the statistical reason why there is none."""
    try:
        return action(*arguments)
    except og.UnsupportedError as reason:
        return reason


@cache
def _numbered(rows):
    return rows().with_row_index("respondent")


def people(case):
    return _numbered(case.rows)


def cells(case, kind, frame=None, **more):
    """Each tool's result or refusal."""
    model = attempt(lambda: as_kind(case, kind, people(case) if frame is None else frame, **more))
    refused = isinstance(model, og.UnsupportedError)
    return {name: model if refused else attempt(tool, model, case.predicting) for name, tool in TOOLS.items()}


def figures(result):
    """A result's numbers, as (rows, columns)."""
    if isinstance(result, og.UnsupportedError) or not hasattr(result, "frame"):
        return np.zeros((0, 0))
    return result.frame.select(pl.col(pl.Float64)).to_numpy()


def refusals(results):
    return [name for name, result in results.items() if isinstance(result, og.UnsupportedError)]


def documented(case, kind):
    """The tools that the manual says have no meaning here."""
    row = re.search(rf"^\| {re.escape(case.name)} \|(.*)\|$", PAGE.read_text(encoding="utf-8"), re.MULTILINE)
    always, sometimes = (cell.strip() for cell in row[1].split("|")[1:])
    named = re.findall("`([^`]+)`", always)
    for part in sometimes.split("; "):
        kinds, _, tools = part.partition(": ")
        if kind in kinds.split(", "):
            named += list(TOOLS) if tools == "all" else re.findall("`([^`]+)`", tools)
    return [name for name in TOOLS if name in named]


def reasons_by_kind(k):
    found = {kind: cells(EVERY_MODEL[k], kind) for kind in KINDS}
    return {kind: {name: str(each[name]) for name in refusals(each)} for kind, each in found.items()}


def write_page():
    lines, count, reasons = [], Counter(), {}
    for case, refused in zip(
        EVERY_MODEL, ProcessPoolExecutor().map(reasons_by_kind, range(len(EVERY_MODEL)))
    ):
        always = [name for name in TOOLS if all(name in each for each in refused.values())]
        by_tools = {}
        for kind, names in refused.items():
            count.update({"unsupported": len(names), "working": len(TOOLS) - len(names)})
            for name in names:
                reasons.setdefault(names[name], set()).add((name, case.name))
            if extra := [name for name in names if name not in always]:
                text = "all" if len(names) == len(TOOLS) else ", ".join(f"`{name}`" for name in extra)
                by_tools.setdefault(text, []).append(kind)
        sometimes = "; ".join(f"{', '.join(kinds)}: {text}" for text, kinds in by_tools.items())
        working = len(KINDS) * len(TOOLS) - sum(map(len, refused.values()))
        lines.append(
            f"| {case.name} | {working} | {', '.join(f'`{name}`' for name in always)} | {sometimes} |"
        )
    page = f"""# Every tool on every model

The tests run {len(EVERY_MODEL)} models by {len(TOOLS)} tools by {len(KINDS)} kinds of data
({", ".join(KINDS)}), and `python tests/grid.py` writes this page from the same run.
{count["working"]:,} cells work, and {count["unsupported"]:,} raise `UnsupportedError`, whose message gives the
statistical reason and what to use.

In every working cell the order of the rows changes no number, random draws aside. For every model a frequency
weight is a repeated row, the reference category changes no prediction, and linearised errors are within 10% of
the jackknife's.

The tools are {", ".join(f"`{name}`" for name in TOOLS)}.

| model | cells that work | no meaning | no meaning with some data |
| --- | --- | --- | --- |
"""
    PAGE.write_text(page + "\n".join(lines) + "\n", encoding="utf-8")
    for reason, where in reasons.items():
        print(sorted({name for name, _ in where}), sorted({name for _, name in where}), reason, sep="\n    ")


if __name__ == "__main__":
    write_page()

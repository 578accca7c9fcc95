"""Findings that are no variable's effect: variances and other parameters, a table's fit, a tree's leaves."""

from collections.abc import Iterator
from contextlib import suppress

from ogive.errors import UnsupportedError
from ogive.post.analysed import Analysed
from ogive.post.associations import association_tables
from ogive.post.coefficients import coef
from ogive.post.multilevel import icc, variance_components
from ogive.post.statistics import Statistics
from ogive.post.testing import anova
from ogive.post.trees import nodes
from ogive.post.writing.phrases import Units, rows_of
from ogive.tables.prose import figure, in_words, quoted, test_in_words
from ogive.tables.table import Table

_MOST_LISTED = 12


def of_parameters(model: Analysed, level: float) -> Iterator[str]:
    fit, units = model.analysis.fit, Units("plain", level)
    cuts = {p.equation.term for p in fit.predictors if p.equation.absorbs}
    if any(term.role == "ancillary" and term.name not in cuts for term in fit.terms):
        table = coef(model, level=level)
        rows = [r for r in rows_of(table) if r["equation"] == "ancillary" and r["term"] not in cuts]
        for row in rows[:_MOST_LISTED]:
            label = table.labels.terms[row["term"]]
            if row["estimate"] is not None:
                yield f"{': '.join(filter(None, (label.group, label.text)))} is {units.value(row)}."
    if fit.random:
        yield from _variances(model, level)
    stats = Statistics(model)
    if stats.get("r2") is not None and fit.variables:
        yield f"The model accounts for {stats['r2']:.1%} of the outcome's variance."


def _variances(model: Analysed, level: float) -> Iterator[str]:
    table, fit = variance_components(model, level=level), model.analysis.fit
    scale = ", on the scale of the coefficients" * ("sd" not in table.frame["term"])
    for group in table.frame["group"].unique(maintain_order=True):
        said = [
            f"{Units('plain', level).value(row)} for "
            + ("the intercept" if row["term"] == "sd(Intercept)" else f"the slope of {row['term'][3:-1]}")
            for row in rows_of(table)
            if row["group"] == group and row["term"].startswith("sd(")
        ]
        if said:
            between = quoted(table.labels.variables.get(group, group))
            yield f"Between groups of {between} the standard deviation is {in_words(said)}{scale}."
    with suppress(UnsupportedError):
        table = icc(model, level=level)
        for row in rows_of(table):
            within = quoted(table.labels.variables.get(row["group"], row["group"]))
            latent = " of the latent outcome" * (fit.latent_variance is not None)
            yield f"The intraclass correlation{latent} within {within} is {Units('plain', level).value(row)}."


def of_tree(model: Analysed, level: float) -> Iterator[str]:
    fit, table = model.analysis.fit, nodes(model, level=level)
    assert fit.tree is not None
    leaves, quantity = fit.tree.grown.root.leaves, fit.wording.coefficient.lower()
    units = Units("points" if quantity == "probability" else "plain", level)
    yield (
        f"The tree divides the sample into {len(leaves)} groups. It describes the data, and its splits need not be "
        "causes. The intervals take the splits as given, so they overstate how sure the differences are."
        if len(leaves) > 1
        else "No split of the sample predicts the outcome clearly better than its overall mean."
    )
    for leaf in leaves:
        rows = [row for row in rows_of(table) if row["term"] == leaf.rule()]
        said = [units.value(r) + f" for {quoted(r.get('outcome'))}" * ("outcome" in r) for r in rows]
        where = f"Where {leaf.rule(labelled=True)} ({rows[0]['share']:.0%} of the sample)"
        yield f"{where if len(leaves) > 1 else 'Overall'}, the {quantity} is {in_words(said)}."


def of_table(model: Analysed, level: float) -> Iterator[str]:
    stats = Statistics(model)
    if stats["p_value"] is None:
        yield "The model is saturated, and reproduces the table exactly."
    else:
        own = {
            name: stats[name] for name in ("statistic", "df", "df_denominator", "p_value") if name in stats
        }
        test = test_in_words({"statistic": stats["deviance"], "df": stats["df_resid"], **own})
        departs = (
            "departs from the model by more than chance"
            if own["p_value"] < 1 - level
            else "is consistent with the model"
        )
        prefers = "this model to the saturated one" if stats["bic"] < 0 else "the saturated model to this one"
        yield (
            f"The table {departs}: {test}. The model puts {stats['dissimilarity']:.1%} of the observations in "
            f"the wrong cell, and BIC ({figure(stats['bic'], 1)}) prefers {prefers}."
        )
    yield from filter(None, [" ".join(_associations(model, level))])
    for name, table in association_tables(model, level).items():
        yield " ".join(_layers(table) if name == "layers" else _scores(table))


def _associations(model: Analysed, level: float) -> Iterator[str]:
    """Of the terms that lie within no other."""
    terms = [term for term in model.analysis.fit.terms if term.role == "slope" and len(term.variables) > 1]
    highest = {t.name: t for t in terms if not any(set(t.variables) < set(o.variables) for o in terms)}
    for row in rows_of(anova(model)) if highest else ():
        if row["term"] in highest and row["p_value"] is not None:
            verdict = (
                "differs clearly from zero" if row["p_value"] < 1 - level else "cannot be told from zero"
            )
            yield f"The term {quoted(highest[row['term']].title)} {verdict}: {test_in_words(row)}."


def _layers(table: Table) -> Iterator[str]:
    units, every = Units("ratio", table.level), rows_of(table)
    for term in dict.fromkeys(row.get("equation") for row in every):
        first, *rest = (row for row in every if row.get("equation") == term)
        rest = [row for row in rest if row["estimate"] is not None]
        which = "the association"
        if len(rest) > _MOST_LISTED:
            rest, which = sorted(rest, key=lambda row: row["estimate"]), "the association at its extremes"
            rest = [rest[0], rest[-1]]
        said = [
            f"{units.change(row).replace('as high', 'as strong')} in {quoted(row['level'])}" for row in rest
        ]
        if said:
            within = f" in {term}" * bool(term)
            yield f"Compared with {quoted(first['level'])}, {which}{within} is {in_words(said)}."


def _scores(table: Table) -> Iterator[str]:
    rows = [row for row in rows_of(table) if row["estimate"] is not None]
    several = len({row["dimension"] for row in rows}) > 1
    for variable, dimension in dict.fromkeys((row["variable"], row["dimension"]) for row in rows):
        own = [row for row in rows if (row["variable"], row["dimension"]) == (variable, dimension)]
        own.sort(key=lambda row: row["estimate"])
        said = [f"{Units('plain', table.level).value(row)} for {quoted(row['level'])}" for row in own]
        title = quoted(table.labels.variables[variable]) + f" on dimension {dimension}" * several
        yield f"From lowest to highest, the scores of {title} are {in_words(said)}."
    yield "Categories with like scores have like associations with the other variable."

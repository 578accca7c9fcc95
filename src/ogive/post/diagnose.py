"""The checks that suit a model, in one table and one picture."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl
lazy from scipy import special

from ogive.errors import UnsupportedError
from ogive.numerics.arrays import Matrix, Vector, sum_by
from ogive.post import assumptions, brant, classification, hazards
from ogive.post.analysed import notes_of
from ogive.post.influence import influence_of
from ogive.post.predict import WithData
from ogive.post.residuals import Kinds, checked_seed
from ogive.post.settings import is_dummy
from ogive.post.tables import diagnose_table
from ogive.sources import journal
from ogive.sources.source import ROW
from ogive.tables.labels import Labels
from ogive.tables.panel import Panel, draw_panels
from ogive.tables.table import Table
from ogive.variables.block import Block

# Each test refuses the models that do not declare what it needs. Beside it: what a small p-value shows.
TESTS: tuple[tuple[Callable[[Any], Table], str, str], ...] = (
    (classification.hosmer_lemeshow, "Calibration", "Rates are missed: try curves or interactions."),
    (assumptions.breusch_pagan, "Constant variance", "It changes: use robust errors, or a log."),
    (brant.brant, "Parallel slopes", "They differ by cut: see brant()."),
    (hazards.proportional_hazards, "Proportional hazards", "They are not: see proportional_hazards()."),
)
_MOST_POINTS = 3_000
_MOST_VARIABLES = 6
_FINE = "No sign of trouble."
_FIELDS = {"check": pl.String, "statistic": pl.Float64, "df": pl.Float64, "df_denominator": pl.Float64}
_FIELDS |= {"p_value": pl.Float64, "finding": pl.String}


def diagnose(model: WithData, *, seed: int | None = None) -> Table:
    """Run the checks that suit the model. `.plot()` draws its residuals and influence.

    The columns are `check statistic df p_value finding`. Residuals are averaged in bins, and those of a
    discrete or censored outcome are also randomised, so that the plots can be read.

    Args:
        seed: For the randomised residuals.
    """
    fit, count = model.analysis.fit, len(model.analysis.members)
    if fit.table:
        return diagnose_table(model)
    rows = _Rows(model, Kinds(fit, checked_seed(seed, "diagnose")))
    with journal.listening(None):
        records = [
            *_tests(model),
            *_collinearity(model),
            *rows.dispersion(),
            *rows.outliers(),
            *rows.influence(),
        ]
    if not records:
        raise UnsupportedError(
            f"{fit.wording.model} has no residuals, influence or assumptions to check row by row. Compare it with "
            "other models, or its predictions with the data."
        )
    frame = pl.DataFrame(
        [{name: record.get(name) for name in _FIELDS} for record in records], _FIELDS, strict=False
    )
    notes = [
        "Tests are at the 5% level, and a large sample fails them for small faults: look at .plot() too."
    ]
    notes += [
        f"{r['check']}: {r['test']}."
        for r in records
        if r["check"].lower() not in r.get("test", r["check"]).lower()
    ]
    notes += ["Residuals and influence are those of the first imputation."] * (count > 1)
    return Table(
        frame=frame.select(
            column.name
            for column in frame
            if column.null_count() < frame.height or column.name != "df_denominator"
        ),
        keys=["check"],
        stats=fit.counts,
        title=f"Diagnostics: {fit.title}",
        labels=Labels(columns={"check": ""}),
        notes=[*notes, *notes_of(model)],
        picture=lambda _, ax=None: draw_panels(list(rows.panels()), ax),
    )


def _tests(model: WithData) -> Iterator[dict[str, Any]]:
    for test, subject, meaning in TESTS:
        with suppress(UnsupportedError):
            table = test(model)
            if (p := table.stats["p_value"]) is not None:
                finding = meaning if p < 0.05 else _FINE
                yield {
                    **table.stats,
                    "check": subject,
                    "finding": finding,
                    "test": table.title.partition(":")[0],
                }


def _collinearity(model: WithData) -> Iterator[dict[str, Any]]:
    """A variable's square or interaction is collinear with it by design, so only lone terms are judged."""
    terms = model.analysis.fit.terms
    shared = {
        t.name for t in terms for u in terms if t.name != u.name and set(t.variables) & set(u.variables)
    }
    with suppress(UnsupportedError):
        frame = assumptions.vif(model).frame.drop_nulls().filter(~pl.col("term").is_in(list(shared)))
        if frame.height:
            worst = frame.sort("gvif_adjusted").row(-1, named=True)
            wider = worst["gvif_adjusted"]
            finding = f"{worst['term']} is nearly collinear: see vif()."
            yield {
                "check": "Largest variance inflation",
                "statistic": wider**2,
                "finding": finding if wider**2 > 10 else _FINE,
            }


class _Rows:
    """Checks that hold a few figures for each row of the sample."""

    def __init__(self, model: WithData, kinds: Kinds) -> None:
        self.model, self.kinds, self.fit = model, kinds, kinds.fit

    def gather(self, values: Callable[[Block], Any]) -> Matrix:
        return np.hstack(list(self.fit.sample.blocks.each(lambda block: np.atleast_2d(values(block)))))

    def place(self, i: int | np.integer[Any]) -> int:
        """The position in the data of the sample's i-th row."""
        every = self.model.data.completed[0].rows.load([ROW]).to_series()
        return int(every.search_sorted(self.fit.sample.row_numbers()[int(i)]))

    def dispersion(self) -> Iterator[dict[str, Any]]:
        """Where the model fixes the variance, and a single yes or no could not show otherwise."""
        fit, kinds = self.fit, self.kinds
        if kinds.categories or fit.dispersion != 1 or fit.least_squares or fit.df_resid <= 0:
            return
        observed = kinds.response and kinds.response.observed
        if not observed or not fit.sample.blocks.sum(
            lambda b: np.isin(observed(b.columns), (0, 1), invert=True).sum()
        ):
            return
        if pearson := kinds.find("pearson"):
            ratio = fit.sample.mean(lambda block: pearson.values(block)[0] ** 2) * fit.sample.n / fit.df_resid
            beyond = ratio > max(1.2, 1 + 3 * np.sqrt(2 / fit.df_resid))
            finding = "Too much spread: use robust errors, or og.negbin."
            yield {"check": "Pearson dispersion", "statistic": ratio, "finding": finding if beyond else _FINE}

    def outliers(self) -> Iterator[dict[str, Any]]:
        if quantile := self.kinds.find("quantile"):
            sizes = np.nan_to_num(np.abs(self.gather(quantile.values)[0]))
            worst = np.argmax(sizes)
            # By Bonferroni's bound, were every residual standard normal.
            beyond = 2 * special.ndtr(-sizes[worst]) * self.fit.sample.n < 0.05
            finding = f"Row {self.place(worst)} is beyond chance: see residuals()." if beyond else _FINE
            yield {"check": "Largest quantile residual", "statistic": sizes[worst], "finding": finding}

    def _influence(self) -> Matrix | None:
        with suppress(UnsupportedError):
            if np.isfinite((found := self.gather(influence_of(self.fit)))[1]).any():
                return found
        return None

    def influence(self) -> Iterator[dict[str, Any]]:
        if (found := self._influence()) is not None:
            worst, k = np.nanargmax(found[1]), max(self.fit.rank, 1)
            unit = "The group of row" if self.fit.grouped_by else "Row"
            # k D is the most, in squared standard errors, that any combination of coefficients moves.
            moves = np.sqrt(k * found[1, worst])
            finding = f"{unit} {self.place(worst)} moves estimates by {moves:.1f} SE: see influence()."
            yield {
                "check": "Largest Cook's distance",
                "statistic": found[1, worst],
                "finding": finding if moves > 1 else _FINE,
            }

    def panels(self) -> Iterator[Panel]:
        yield from self._residual_panels()
        if quantile := self.kinds.find("quantile"):
            values, w = self.gather(lambda b: [np.ravel(quantile.values(b)), b.weight])
            order = np.argsort(values)[: np.isfinite(values).sum()]
            w = np.ones(len(order)) if self.fit.precision_weights else w[order]
            normal = special.ndtri((np.cumsum(w) - w / 2) / w.sum())
            kept = _spread(len(order))
            points = normal[kept], values[order][kept]
            yield Panel(
                "Distribution of residuals", "Normal quantile", "Quantile residual", points, diagonal=True
            )
        if (found := self._influence()) is not None:
            leverage, distance = found
            has_leverage, order = np.isfinite(leverage).any(), np.argsort(np.nan_to_num(distance))
            x, kept = leverage if has_leverage else np.arange(len(distance)), order[_spread(len(order))]
            named = (
                [] if self.fit.grouped_by else [(x[i], distance[i], str(self.place(i))) for i in order[-3:]]
            )
            along = "Leverage" if has_leverage else "Position in the sample"
            yield Panel("Influence", along, "Cook's distance", (x[kept], distance[kept]), named=named)
        if self.fit.risk_sets is not None and self.fit.rank:
            yield from hazards.effects_over_time(self.model)[: 2 * _MOST_VARIABLES]

    def _residual_panels(self) -> Iterator[Panel]:
        """Against the fit and against each number, where a curve in the means shows a missing term."""
        fit, kinds, response = self.fit, self.kinds, self.kinds.response
        if not (residual := kinds.find(kind := "response" if kinds.categories else kinds.default)):
            return
        heading, w = (
            "Residual" if kind == "response" else f"{kind.capitalize()} residual",
            self.gather(lambda b: b.weight)[0],
        )
        values, copies = self.gather(residual.values), self.gather(lambda block: block.copies)[0]
        along = response if response is not None and kind == "response" else fit.linear()
        fitted = self.gather(lambda block: along.values(block.columns))
        smooth = kind == "quantile" or (
            kind == "response" and len(np.unique((values + fitted)[0].round(9))) > 50
        )

        def panel(title: str, name: str, x: Vector, y: Vector) -> Panel:
            kept = np.argsort(y)[_spread(len(y))] if smooth else None
            points = None if kept is None else (x[kept], y[kept])
            return Panel(
                title,
                name,
                heading if smooth else f"Mean {heading.lower()}",
                points,
                binned(x, y, w, copies),
                0.0,
            )

        if kinds.categories:
            assert response is not None
            for name, x, y in zip(next(iter(response.keys.values())), fitted[:8], values):
                yield panel(f"Residuals: {name}", along.heading, x, y)
            return
        yield panel("Residuals against the fit", along.heading, fitted[0], values[0])
        numbers = [
            name for name in fit.variables if name in fit.covariates.numbers and not is_dummy(fit, name)
        ]
        for name in numbers[:_MOST_VARIABLES]:
            x = self.gather(lambda block, name=name: block.columns.numbers[name])[0]  # type: ignore[misc]
            yield panel("Residuals against a predictor", fit.sample.data.variable(name).title, x, values[0])


def _spread(count: int) -> Any:
    """Positions among sorted values that show their shape, with all of both tails."""
    tail = np.arange(min(count, 50))
    return np.unique(np.r_[tail, count - 1 - tail, np.linspace(0, count - 1, _MOST_POINTS).astype(int)])


def binned(x: Vector, y: Vector, w: Vector, copies: Vector) -> tuple[Vector, Vector, Vector, Vector]:
    """The weighted means of x and y in bins of x of equal size, and y's 95% limits for independent rows."""
    known = np.isfinite(x + y)
    x, y, w, copies = x[known].round(12), y[known], w[known], copies[known]
    count = int(np.clip(np.sqrt(copies.sum()) / 2, 2, 30))
    edges = (
        np.unique(x)
        if len(np.unique(x)) <= count
        else np.quantile(x, np.arange(1, count) / count, method="lower")
    )
    at = np.unique(np.searchsorted(edges, x), return_inverse=True)[1]
    share = w / sum_by(at, w, 0)[at]
    mean = sum_by(at, share * y, 0)
    reach = 1.96 * np.sqrt(sum_by(at, (share * (y - mean[at])) ** 2 / copies, 0))
    return sum_by(at, share * x, 0), mean, mean - reach, mean + reach

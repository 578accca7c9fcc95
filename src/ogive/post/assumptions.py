"""Checks of collinearity and of constant variance."""

import numpy as np
import polars as pl

from ogive.errors import UnsupportedError
from ogive.fitting.model_fit import ModelFit, Term
from ogive.inference.estimates import numbers, test_table
from ogive.inference.fit import Own, Quantity
from ogive.numerics.arrays import Matrix, Vector
from ogive.numerics.distributions import chi2_test
from ogive.numerics.row_vectors import RowVectors
from ogive.post.analysed import Analysed, notes_of
from ogive.post.ratio import orthonormal, pooled_tests
from ogive.post.testing import estimable_rows, main_slopes
from ogive.tables.labels import Labels, TermLabel
from ogive.tables.table import Table
from ogive.variables.block import Block


def vif(model: Analysed) -> Table:
    """Each term's generalised variance inflation factor (Fox and Monette 1992), from the information matrix."""
    fit = model.analysis.fit
    terms = main_slopes(fit)
    if not terms:
        raise UnsupportedError("The model has no terms whose variance others could inflate.")
    gvif = np.mean([_inflation(member.fit) for member in model.analysis.members], axis=0)
    df = np.array([len(estimable_rows(fit, [term])) for term in terms])
    keys = {"equation": [term.equation for term in terms], "term": [term.name for term in terms]}
    if len(set(keys["equation"])) == 1:
        del keys["equation"]
    columns = (
        numbers("gvif", gvif),
        pl.Series("df", df),
        numbers("gvif_adjusted", gvif ** (0.5 / np.maximum(df, 1))),
    )
    return Table(
        frame=pl.DataFrame(keys).with_columns(columns),
        keys=list(keys),
        stats=fit.counts,
        title=f"Variance inflation: {fit.title}",
        labels=Labels(
            {term.name: TermLabel(term.title) for term in terms}, {"gvif_adjusted": "GVIF^(1/2df)"}
        ),
        notes=["GVIF^(1/2df) is how many times wider collinearity makes a term's intervals."],
    )


def _inflation(fit: ModelFit) -> Vector:
    jacobian, terms = fit.coefficients().jacobian, main_slopes(fit)
    rows = {term: estimable_rows(fit, [term]) for term in terms}

    def one(term: Term) -> float:
        own = rows[term]
        rest = [i for t, at in rows.items() if t.equation == term.equation and t is not term for i in at]
        if not own:
            return np.nan
        # The variance of its coefficients, over that when the other terms' are known.
        alone, both = orthonormal(jacobian[own]), orthonormal(jacobian[rest + own])
        tail = both[len(rest) :]
        given = 2 * np.log(np.diag(np.linalg.cholesky(both @ fit.bread @ both.T))[len(rest) :]).sum()
        turned = 2 * np.linalg.slogdet(alone @ tail.T).logabsdet
        return float(np.exp(np.linalg.slogdet(alone @ fit.bread @ alone.T).logabsdet - given - turned))

    return np.array([one(term) for term in terms])


def breusch_pagan(model: Analysed) -> Table:
    """Whether the residuals' variance changes with the fitted values, after `regress`.

    With weights, clusters or a design it is a Wald test of their covariance, which assumes no normality.
    """
    analysis, title = model.analysis, "Breusch–Pagan test"
    if not analysis.fit.least_squares or not analysis.fit.df_model:
        raise UnsupportedError(
            f"The {title} is for linear models with predictors: in others the variance follows from the mean. "
            "Use diagnose()."
        )
    sample = analysis.fit.sample
    if analysis.errors.kind != "model" and (sample.design or sample.weights or analysis.errors.cluster):
        return test_table(analysis.estimate(lambda fit: _spread(fit)[0]).wald(), title, notes_of(model))
    return test_table(pooled_tests([chi2_test(_spread(m.fit)[1], 1) for m in analysis.members]), title)


def _spread(fit: ModelFit) -> tuple[Quantity, float]:
    """The covariance of squared residuals with fitted values, and the score statistic that it gives."""
    response, sample = fit.response(), fit.sample

    def pair(block: Block) -> Matrix:
        return np.array([response.residuals(block.columns)[0] ** 2, response.values(block.columns)[0]])

    means = sample.mean(pair)

    def products(block: Block) -> Matrix:
        centred = pair(block) - means[:, None]
        found: Matrix = centred * centred[1]
        return found

    covariance, variance = sample.mean(products)
    own = Own(lambda b: RowVectors.of(products(b)[:1] - covariance), np.array([[1 / sample.total_weight]]))
    quantity = Quantity({}, np.array([covariance]), np.zeros((1, len(fit.params))), own)
    return quantity, float(sample.n * covariance**2 / (2 * variance * means[0] ** 2))

"""How two columns go together: correlations of numbers, and Cohen's kappa of categories."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ogive.data.columns import Names, as_names
from ogive.data.statistics.estimating import MAX_ESTIMATES, described_numbers
from ogive.data.statistics.fits import Shares, Statistic
from ogive.data.statistics.groups import Described, check_settled, titles
from ogive.errors import DataError, check_choice, listed
from ogive.formula.needs import Needs
from ogive.inference.estimates import Estimates, numbers
from ogive.inference.fit import Quantity
from ogive.inference.sample import Sample
from ogive.numerics.arrays import Matrix, Vector
from ogive.numerics.coded import CodedMatrix
from ogive.numerics.distributions import two_sided_p
from ogive.numerics.row_vectors import Piece, RowVectors
from ogive.tables.labels import Labels
from ogive.variables.block import Block
lazy from ogive.data.dataset import Data

MAX_CORRELATED = 60


class Correlations(Statistic):
    """From the totals of the products of every two of 1 and the centred columns."""

    def __init__(self, sample: Sample, names: Sequence[str]) -> None:
        self.names, self.pairs = names, np.triu_indices(len(names), 1)
        self.centre = sample.mean(lambda block: np.array([block.columns.numbers[name] for name in names]))
        super().__init__(sample)

    def _columns(self, block: Block) -> Matrix:
        centred = (block.columns.numbers[name] - centre for name, centre in zip(self.names, self.centre))
        return np.array([np.ones(block.n), *centred])

    def vectors(self, block: Block) -> RowVectors:
        z = self._columns(block)
        starts = np.cumsum([0, *range(len(z), 0, -1)]).tolist()
        return RowVectors(starts[-1], [Piece(CodedMatrix.of(z[j:]), z[j], starts[j]) for j in range(len(z))])

    def covariances(self, totals: Vector) -> Matrix:
        moments, upper = np.zeros((len(self.names) + 1,) * 2), np.triu_indices(len(self.names) + 1)
        moments[upper] = moments.T[upper] = totals / totals[0]
        covariances = moments[1:, 1:] - np.outer(moments[0, 1:], moments[0, 1:])
        # Of a constant column only rounding is left.
        varies = np.diag(covariances) > 1e-10 * np.diag(moments)[1:]
        return np.where(varies[:, None] & varies, covariances, np.nan)

    def values(self, totals: Vector) -> Vector:
        S = self.covariances(totals)
        r = (S / np.sqrt(np.outer(np.diag(S), np.diag(S))))[self.pairs]
        return np.asarray(np.clip(r, -1, 1))

    def derivative(self) -> Matrix:
        """The columns are centred, so their means drop out."""
        (a, b), variance = self.pairs, np.diag(self.covariances(self.totals)) * self.totals[0]
        place = np.zeros((len(self.names) + 1,) * 2, np.intp)
        place[np.triu_indices(len(place))] = np.arange(len(self.totals))
        derivative, row = np.zeros((len(a), len(self.totals))), np.arange(len(a))
        derivative[row, place[a + 1, b + 1]] = 1 / np.sqrt(variance[a] * variance[b])
        for j in (a, b):
            derivative[row, place[j + 1, j + 1]] = -self.params / (2 * variance[j])
        return derivative

    def model_covariance(self) -> Matrix:
        """Pearson and Filon's (1898) for normal columns, over n - 3 so that the intervals are Fisher's."""
        R, (a, b), r = np.eye(len(self.names)), self.pairs, self.params
        R[a, b] = R[b, a] = r
        ac, ad, bc, bd = (R[np.ix_(i, j)] for i in (a, b) for j in (a, b))
        total = np.outer(r, r) * (ac**2 + ad**2 + bc**2 + bd**2) / 2 + ac * bd + ad * bc
        total -= r[:, None] * (ac * ad + bc * bd) + r * (ac * bc + ad * bd)
        return np.asarray(total / (self.sample.n - 3 if self.sample.n > 3 else np.nan))

    def model_df(self, jacobian: Matrix) -> float:
        return np.inf


def correlate(data: Data, *columns: Names, level: float = 0.95) -> Estimates:
    """Pearson's correlation of each pair of numbers, on the rows that have them all.

    The frame has `a b estimate std_error p_value` and an interval on Fisher's scale. Without a design the
    test is the exact t test; under one it is a Wald test.
    """
    names = as_names(*columns)
    if not 2 <= len(names) <= MAX_CORRELATED:
        raise DataError(
            f'correlate takes from 2 to {MAX_CORRELATED} different columns, as in data.correlate("age", '
            '"pay").'
        )
    rows = described_numbers(data, names, [])
    analysis = rows.analysis(lambda sample: Correlations(sample, names))
    fit = analysis.fit
    if constant := [name for name, v in zip(names, np.diag(fit.covariances(fit.totals))) if np.isnan(v)]:
        raise DataError(
            f"{listed(constant)} does not vary in the {rows.n:,} rows that have all these columns, so it has "
            "no correlations. Leave it out."
        )
    keys = {key: [names[j] for j in side] for key, side in zip("ab", fit.pairs)}
    found = analysis.estimate(lambda fit: fit.quantity(keys, scales=["atanh"] * len(fit.params)))
    table = Estimates.of(
        found,
        level=level,
        title="Correlations",
        stats={"n": rows.n},
        across="b" if len(names) > 2 else None,
        shown=["estimate", "std_error", "p_value", "conf_low", "conf_high"],
        notes=[analysis.errors.description] if data.design else [],
        labels=Labels(columns={"estimate": "Correlation"}, variables=titles(data, names)),
    )
    if rows.plain and rows.n > 2:
        with np.errstate(all="ignore"):
            t = found.values * np.sqrt((rows.n - 2) / (1 - found.values**2))
        exact = numbers("statistic", t), numbers("p_value", two_sided_p(t, rows.n - 2))
        table = replace(table, frame=table.frame.with_columns(exact))
    return table


def kappa(data: Data, a: str, b: str, *, weighting: str | None = None, level: float = 0.95) -> Estimates:
    """Cohen's kappa: how far two classifications agree beyond chance. Categories are matched by name.

    The error is that of Fleiss, Cohen and Everitt (1969), or the design's. The stats are `n`, and the shares
    `agreement` and `chance_agreement`.

    Args:
        a: One classification.
        b: The other.
        weighting: "linear" or "quadratic" gives part credit to near misses among ordered categories.
        level: Of the interval.
    """
    check_choice("weighting", weighting, (None, "linear", "quadratic"))
    check_settled(data, [a, b])
    rows = Described.of(data, Needs(factors=tuple(as_names(a, b))))
    first, second = rows.categories(a), rows.categories(b)
    if len(first) * len(second) > MAX_ESTIMATES:
        raise DataError(
            f"{a} and {b} make a table of {len(first) * len(second):,} cells, and kappa takes up to "
            f"{MAX_ESTIMATES:,}. Merge categories with data.recode()."
        )
    if not set(first) & set(second):
        raise DataError(
            f"{a} ({listed(first, 4)}) and {b} ({listed(second, 4)}) have no category's name in common. Give "
            "them the same labels with data.label() or data.recode()."
        )
    credit = _credit(rows, a, b, weighting)

    def tool(fit: Shares) -> Quantity:
        p = fit.params.reshape(credit.shape)
        by_row, by_column = credit @ p.sum(axis=0), p.sum(axis=1) @ credit
        observed, chance = np.sum(credit * p), by_row @ p.sum(axis=1)
        with np.errstate(all="ignore"):
            value = (observed - chance) / (1 - chance)
            slope = (credit - (1 - value) * (by_row[:, None] + by_column)) / (1 - chance)
        extras = {"agreement": np.array([observed]), "chance_agreement": np.array([chance])}
        return Quantity({}, np.array([value]), slope.reshape(1, -1), replay=True, extras=extras)

    analysis = rows.analysis(lambda sample: Shares(sample, rows.groups, [a, b]))
    found = analysis.estimate(tool)
    return Estimates.of(
        replace(found, extras={}),
        level=level,
        title="Agreement of {} with {}".format(*(data.variable(name).title for name in (a, b))),
        stats={"n": rows.n, **{name: float(share[0]) for name, share in found.extras.items()}},
        shown=["estimate", "std_error", "p_value", "conf_low", "conf_high"],
        notes=[analysis.errors.description] if data.design else [],
        labels=Labels(columns={"estimate": f"Kappa ({weighting} weights)" if weighting else "Kappa"}),
    )


def _credit(rows: Described, a: str, b: str, weighting: str | None) -> Matrix:
    first, second = rows.categories(a), rows.categories(b)
    if weighting is None:
        return np.equal.outer(first, second).astype(float)
    scale = max(first, second, key=len)
    for name, own in ((a, first), (b, second)):
        unordered = not (rows.data.variable(name).order or rows.data.rows.schema[name].is_numeric())
        if unordered or own != [category for category in scale if category in own]:
            raise DataError(
                f"weighting= needs one ordered scale, and the categories of {name} ({listed(own)}) have no "
                f"declared order or do not follow the other's. Use data.order({name!r}, [...]) or "
                "data.recode()."
            )
    gap = np.abs(np.subtract.outer(*([scale.index(c) for c in own] for own in (first, second))))
    return np.asarray(1 - (gap / max(len(scale) - 1, 1)) ** (1 if weighting == "linear" else 2))

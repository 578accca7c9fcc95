"""A model of a table, whose rows are summed into cells and whose scores map back to those rows."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
lazy from scipy.special import gammaln, kl_div, xlogy

from ogive.errors import DataError, UnsupportedError, check_choice
from ogive.families.family import Wording
from ogive.fitting.model_fit import Measures, ModelFit, Term
from ogive.fitting.nesting import Nesting
from ogive.fitting.predictors import Predictors
from ogive.fitting.residuals import Residual
from ogive.fitting.response import Response
from ogive.fitting.tables.cells import Cells
from ogive.fitting.tables.lack_of_fit import lack_of_fit
from ogive.fitting.tables.nesting import nested
from ogive.fitting.tables.search import Search
from ogive.fitting.tables.slots import looked_up
from ogive.fitting.tables.solution import Solution
from ogive.fitting.tables.structure import Structure
from ogive.formula.needs import Needs
from ogive.formula.terms import Formula
from ogive.inference.fit import Quantity
from ogive.inference.sample import Sample
from ogive.inference.standard_errors import StandardErrors
from ogive.numerics.arrays import Matrix, Vector
from ogive.numerics.linalg import gram_schmidt_in_order
from ogive.numerics.row_vectors import Piece, RowVectors
from ogive.tables.prose import quoted
from ogive.variables.block import Block, Columns


class TableFit(ModelFit):
    has_criterion = has_likelihood = tests_fit = True
    headline = ("deviance", "df_resid", "p_value", "bic", "dissimilarity")
    # They measure the gain over a table of equal counts, which no one would propose.
    without_statistics = (
        "f",
        "loglik_null",
        "lr_chi2",
        "r2_mcfadden",
        "r2_mcfadden_adjusted",
        "r2_cox_snell",
        "r2_nagelkerke",
    )
    without_effects = (
        "A model of a table describes how all its variables occur together. None is an outcome, so there is no "
        "prediction to adjust or decompose. Use fitted() or odds_ratios(), or take one variable as the outcome "
        "in og.mlogit."
    )
    predictors = Predictors(())

    def __init__(self, sample: Sample, solution: Solution) -> None:
        self.sample, self.solution, self.params = sample, solution, solution.point.params
        structure = solution.structure
        kind = "Log-multiplicative model" if structure.multiplied else "Log-linear model"
        sources = (source for part, _ in structure.parts for source in part.sources)
        self.wording = Wording(kind, "Log count", "Ratio", tuple(dict.fromkeys(sources)))
        self.outcome_title = structure.cells.title(*sorted(structure.cells.levels))
        self.unlisted = np.setdiff1d(np.arange(structure.X.width, structure.width), self._slopes()).tolist()
        self.notes = _notes(solution)

    @property
    def structure(self) -> Structure:
        return self.solution.structure

    @property
    def table(self) -> Solution:
        return self.solution

    @property
    def title(self) -> str:
        cells = self.structure.cells
        return f"{self.wording.model} of {cells.title(*cells.levels)}"

    @property
    def subject(self) -> str:
        cells = self.structure.cells
        return f"the table of {' by '.join(quoted(cells.title(name)) for name in cells.levels)}"

    @cached_property
    def bread(self) -> Matrix:  # type: ignore[override]
        return self.solution.covariance * self.sample.scale

    @property
    def null_space(self) -> Matrix:  # type: ignore[override]
        return self.solution.identification[1]

    @property
    def rank(self) -> int:
        return self.solution.rank

    @property
    def df_resid(self) -> float:
        return self.solution.df_resid

    @property
    def df_model(self) -> int:
        return self.rank - 1

    def scores(self, block: Block) -> RowVectors:
        """The multinomial's: the gradient of the row's log count, less its mean over the fitted table."""
        J, cell = self.solution.jacobian, self.structure.cells.find(block.columns)
        mean = J.transposed_dot(self.solution.point.fitted)[None] / self.sample.n
        return RowVectors(J.width, [Piece(J.for_rows(cell), 1.0), Piece(looked_up(mean, 0 * cell), -1.0)])

    def refit(self, sample: Sample) -> Self:
        search = Search(self.structure, self.structure.cells.counts(sample))
        live = self.solution.point.live & self.structure.outside_empty_margins(search.counts)
        return self._at(Solution.of(search, search.climb(search.at(self.params, live)), self.params), sample)

    def _at(self, solution: Solution, sample: Sample) -> Self:
        return self.changed(sample=sample, solution=solution, params=solution.point.params)

    # Coefficients and predictions

    @property
    def terms(self) -> Sequence[Term]:
        return self.structure.terms

    def _slopes(self) -> list[int]:
        roles = [term.role for term in self.terms for _ in term.coefficients]
        return [at for at, role in zip(self.structure.listed, roles) if role == "slope"]

    def coefficients(self) -> Quantity:
        at, names = self.structure.listed, [(t.equation, name) for t in self.terms for name in t.coefficients]
        jacobian, held = np.zeros((len(at), len(self.params))), self.structure.aliased[at]
        jacobian[np.arange(len(at)), at] = ~held
        known = ~held & (np.abs(self.null_space[at]).max(axis=1, initial=0) <= 1e-6)
        keys = {"equation": [equation for equation, _ in names], "term": [name for _, name in names]}
        return Quantity(keys, np.where(known, self.params[at], np.nan), jacobian, always_estimable=True)

    @property
    def inputs(self) -> Needs:
        return Needs(factors=tuple(self.structure.cells.levels))

    def linear(self) -> Response:
        return _CellResponse("Log expected count", self.predictors, self.params, _unused, table=self.table)

    def predicted(self, predict: str | None, **options: Any) -> Response:
        check_choice("predict", predict, (None, "count"))
        return _CellResponse(
            "Expected count", self.predictors, self.params, _unused, table=self.table, log=False
        )

    def own_residuals(self) -> Mapping[str, Residual]:
        """A row has the residuals of its cell."""
        y, fitted, cells = self.solution.counts, self.solution.point.fitted, self.structure.cells

        def by_row(values: Callable[[], Vector]) -> Residual:
            def one(block: Block) -> Matrix:
                with np.errstate(all="ignore"):
                    return values()[None, cells.find(block.columns)]

            return Residual(one)

        return {
            "response": by_row(lambda: y - fitted),
            "pearson": by_row(lambda: (y - fitted) / np.sqrt(fitted)),
            "deviance": by_row(lambda: np.sign(y - fitted) * np.sqrt(2 * np.abs(kl_div(y, fitted)))),
            "standardized": by_row(lambda: (y - fitted) / np.sqrt(self.solution.residual_variances)),
        }

    # Fit, and comparison with other models

    @property
    def criterion(self) -> float:
        return -self.solution.point.deviance / 2

    @property
    def loglik(self) -> float:
        """Of the cells as Poisson counts."""
        y = self.solution.counts
        return self.criterion + float(np.sum(xlogy(y, y) - y - gammaln(y + 1)))

    def measures(self) -> Measures:
        solution = self.solution
        return {
            ("deviance", "pearson"): lambda: (solution.point.deviance, solution.pearson),
            ("bic",): lambda: [solution.point.deviance - solution.df_resid * np.log(self.sample.n)],
            ("dissimilarity",): lambda: [solution.dissimilarity],
        }

    def lack_of_fit(self, errors: StandardErrors) -> dict[str, Any]:
        return lack_of_fit(self.solution, self.sample, errors)

    def implied(self, constraints: Matrix) -> Matrix:
        structure = self.structure
        vanishing = structure.aliased | (np.sum(_orthonormal(constraints) ** 2, axis=0) > 1 - 1e-9)
        more = [
            at.start + k for part, at in structure.parts for k in np.flatnonzero(part.implied(vanishing[at]))
        ]
        return np.vstack([constraints, np.eye(structure.width)[more]])

    def restricted(self, constraints: Matrix) -> Self:
        """Only its fitted counts and likelihood are of use."""
        structure = self.structure
        # Without its convention, a score's mean could stand in for a main effect that is constrained.
        linear = structure.conventions(np.zeros(structure.width))
        L = _orthonormal(np.vstack([constraints, linear]))
        search = Search(structure, self.solution.counts, L)
        return self._at(Solution(structure, search.counts, search.best()), self.sample)

    def comparable(self, others: Sequence[ModelFit] = ()) -> Self:
        for other in filter(None, (fit.table for fit in others)):
            place = self.structure.cells.among(other.structure.cells)
            if (
                place is not None
                and (other.structure.cells.possible[place] != self.structure.cells.possible).any()
            ):
                raise UnsupportedError(
                    "The models differ in their structural zeros, so they are not models of the same table. Give "
                    "all the same structural_zeros=, fit such cells exactly with diag(), or use og.table()."
                )
        return self

    @property
    def lineage(self) -> Hashable:
        return "table"

    def nesting(self, smaller: ModelFit) -> Nesting | None:
        if smaller is self:
            return Nesting(np.zeros((0, len(self.params))))
        return nested(self.solution, smaller.table) if smaller.table else None


def fit_table(formula: Formula, sample: Sample, cells: Cells, counts: Vector | None = None) -> TableFit:
    """Later imputations keep the first one's terms, the margins of its scores, and their signs."""
    counts, key = cells.counts(sample) if counts is None else counts, ("table", formula)
    if (
        sample.weights
        and not sample.freq
        and sample.height == np.count_nonzero(counts) > max(len(cells) / 2, 3)
    ):
        raise DataError(
            f"Each cell has one row, so {sample.weights} looks like the cells' totals, and as sampling weights it "
            f"would make them {sample.height:,} respondents. Use freq={sample.weights!r}. Weighted totals must "
            "first be scaled to the effective number of respondents and rounded; the respondents' rows are better."
        )
    structure, like = sample.learnt.get(key) or (Structure.of(formula, cells, counts), None)
    search = Search(structure, counts)
    fit = TableFit(sample, Solution.of(search, search.best(), like))
    if structure.multiplied:
        sample.learnt.setdefault(key, (structure, fit.params))
        fit.bread  # noqa: B018  # a saddle point has none, and is refused now
    return fit


def _orthonormal(rows: Matrix) -> Matrix:
    return gram_schmidt_in_order(rows.T, 1e-10 * np.linalg.norm(rows, axis=1))[0].T


def _notes(solution: Solution) -> list[str]:
    possible, notes = solution.structure.cells.possible, []
    if impossible := int((~possible).sum()):
        notes.append(f"{impossible:,} of the {len(possible):,} cells are structural zeros.")
    if empty := int((possible & ~solution.point.live).sum()):
        notes.append(
            f"Empty margins leave {empty:,} {'cell' if empty == 1 else 'cells'} with a fitted count of zero. The "
            "degrees of freedom allow for that, and parameters that it makes infinite have no estimate."
        )
    if solution.point.beaten:
        notes.append(
            "This is the best finite solution. The fit is closer still as some parameters go to infinity."
        )
    return notes


def _unused(*_: Any) -> list[Any]:
    return []


@dataclass(frozen=True, eq=False, kw_only=True)
class _CellResponse(Response):
    """The expected count of each row's cell, or its log."""

    table: Solution
    log: bool = True

    def values(self, columns: Columns) -> list[Vector]:
        return [values for values, _ in self.rows(columns)]

    def rows(self, columns: Columns, wrt: str | None = None) -> list[tuple[Vector, RowVectors]]:
        cells, J = self.table.structure.cells, self.table.jacobian
        cell = cells.find(columns)
        fitted = np.where(cells.possible, self.table.point.fitted, np.nan)[cell]
        values = np.log(np.where(fitted > 0, fitted, np.nan)) if self.log else fitted
        return [(values, RowVectors(J.width, [Piece(J.for_rows(cell), 1.0 if self.log else fitted)]))]

"""What ordered models add to a row-wise fit: cuts with slopes of their own, and separate binary fits."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Self

import numpy as np

from ogive.errors import UnsupportedError
from ogive.families.ordered import Ordered, SeparateCuts
from ogive.fitting.categories import crossed
from ogive.fitting.model_fit import ModelFit
from ogive.fitting.nesting import Nesting, nested_predictors
from ogive.fitting.predictors import Equation, Predictor, Predictors
from ogive.fitting.response import Response
from ogive.fitting.rowwise import Likelihood, RowwiseFit
from ogive.inference.sample import Sample
from ogive.numerics.arrays import Matrix
from ogive.numerics.jet import Jet
from ogive.numerics.linalg import block_diagonal
from ogive.variables.block import Block, Columns

_CROSSING = (
    "Where two cuts cross, predictions put both at their mean, so the category between has probability 0."
)


class SeparateCutsFit(RowwiseFit):
    family: SeparateCuts

    def without_empty_cells(self) -> Self:
        """Where a factor's category lacks an outcome, two cuts have the same data there, and so no variance
        between them. Its differences would swamp any test, so they are marked as not estimable.
        """
        coding, columns = self.predictors[0].coding, list[int]()
        for term in coding.terms:
            if factor := term.factor:
                empty = (crossed(self.sample, factor.name, self.outcome.name) == 0).any(axis=1)
                marked = empty[term.dummies[0].kept] | empty[factor.reference]
                columns += list(np.array(term.columns)[marked])
        each = coding.E[:, columns] / np.linalg.norm(coding.E[:, columns], axis=0)
        return self.changed(null_space=np.c_[self.null_space, block_diagonal([each] * len(self.predictors))])

    def model_covariance(self) -> Matrix:
        """The binary outcomes of one respondent are dependent, in a way that their probabilities fix."""

        def one(block: Block) -> Matrix:
            return -self.predictors.information(
                block.columns, self.family.covariance(self.eta(block)), block.weight
            )

        found: Matrix = self.bread @ self.sample.blocks.sum(one) @ self.bread / self.sample.scale
        return found


class OrderedFit(RowwiseFit):
    family: Ordered
    takes_penalty = True

    @property
    def _own(self) -> Sequence[Predictor]:
        """The equation of each cut, in a non-parallel model."""
        return self.predictors.members[1 : len(self.family.categories)] if self.family.nonparallel else []

    def solved(self) -> Self:
        fit = super().solved()
        # One factor alone has a free set of cuts for each category, and they rise.
        terms = [term for own in self._own[:1] for term in own.coding.terms if term.atoms]
        if len(terms) > 1 or (terms and not terms[0].factor):
            note = _CROSSING
            if count := fit._crossed():
                note += (
                    f" That is so for {count:,.0f} respondents: merge rare categories, or free fewer terms."
                )
            fit.notes = [*fit.notes, note]
        return fit

    def _crossed(self) -> float:
        response = self.predicted(None)
        return self.sample.blocks.sum(
            lambda b: float(b.copies @ (np.array(response.values(b.columns))[1:-1] == 0).any(axis=0))
        )

    def linear(self) -> Response:
        parts = super().linear()
        if not self._own:
            return parts

        def whole(eta: Sequence[Jet], columns: Columns) -> list[Jet]:
            common, *own = parts.function(eta, columns)
            return [common + each for each in own]

        return replace(parts, function=whole, keys={"outcome": parts.keys["outcome"][1:]})

    def nesting(self, smaller: ModelFit) -> Nesting | None:
        """A term with one coefficient is a special case of the term with one for each cut."""
        if not self._own or smaller.lineage != self.lineage or smaller.outcome_title != self.outcome_title:
            return super().nesting(smaller)
        # Each cut's whole predictor in the smaller model must lie within that cut's in this one.
        ours, theirs = (fit.predictors.members for fit in (self, smaller))
        named = {p.equation.name for p in (ours[0], *self._own)}
        rest = [Predictors([p for p in each if p.equation.name not in named]) for each in (ours, theirs)]
        others = nested_predictors(rest[0], rest[1], self.sample, smaller.sample)
        if others is None or ours[0].equation.offset != theirs[0].equation.offset:
            return None
        sample, kept = self.sample.including(smaller.sample.needs), []
        for predictor in (p for p in theirs if p.equation.name in named):
            common = predictor is theirs[0]
            within = (
                [ours[0], ours[1]]
                if common
                else [p for p in ours if p.equation.name == predictor.equation.name]
            )
            if (parts := _expressed(predictor, within, sample)) is None:
                return None
            rows = np.zeros((parts[0].shape[1], len(self.params)))
            for target, part in zip(
                [ours[0], *self._own] if common else within, [parts[0], *parts[1:] * len(ours)]
            ):
                rows[:, target.span] = part.T
            kept.append(rows)
        axes = self.axes[:, : sum(p.identified.axes.shape[1] for p in (ours[0], *self._own))]
        dual, kept_rows = axes.T @ self.predictors.metric, np.vstack(kept)
        lacking = np.linalg.qr(dual @ kept_rows.T, mode="complete")[0][:, len(kept_rows) :]
        return Nesting(np.r_[lacking.T @ dual, others])

    def separate_cuts(self) -> ModelFit:
        if self.family.scaled:
            raise UnsupportedError(
                "With scale= the slopes differ between cuts by design, so Brant's test does not apply. Fit the model "
                "with and without nonparallel=, and use og.compare()."
            )
        main, names = self.predictors[0].equation, self.family.categories
        if len(names) < 3:
            raise UnsupportedError(
                f"{self.outcome.name} has two categories, so there is one cut and nothing to test."
            )
        # The others are set against the most even cut, which is the least likely to be separated.
        shares = np.cumsum(self.sample.mean(lambda block: self.family.moments(self.y(block))))[:-1]
        family = SeparateCuts(self.family.link.name, len(shares), int(np.argmin(np.abs(shares - 0.5))))
        formula, cuts = replace(main.formula, intercept=True, elsewhere=()), [*map("|".join, pairwise(names))]
        equations = [Equation("main", formula, offset=main.offset)]
        equations += [Equation(cuts[j], formula, main=False) for j in family.others]
        fit = SeparateCutsFit(self.sample, Likelihood(family, self.outcome, equations))
        return fit.maximised(fit.start(), lenient=True).without_empty_cells()


def _expressed(small: Predictor, large: Sequence[Predictor], sample: Sample) -> list[Matrix] | None:
    """The parameters of each of several predictors whose sum gives each axis of another, if there are any."""
    every = [*large, small]

    def one(block: Block) -> Matrix:
        matrices = [p.coding.matrix(block.columns) for p in every]
        return np.block([[a.cross(b, block.weight) for b in matrices] for a in matrices])

    axes = block_diagonal([p.identified.axes for p in every])
    gram = axes.T @ sample.blocks.sum(one) @ axes / sample.total_weight
    sizes = np.cumsum([p.identified.axes.shape[1] for p in large])
    k = sizes[-1]
    weights = np.linalg.solve(gram[:k, :k], gram[:k, k:])
    if np.any(np.diag(gram[k:, k:] - gram[k:, :k] @ weights) > 1e-8):
        return None
    return [p.identified.axes @ part for p, part in zip(large, np.split(weights, sizes[:-1]))]

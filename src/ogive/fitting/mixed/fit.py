"""What all models with random effects share: the search, the variances, and comparison with other models."""

import copy
import uuid
from abc import abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ogive.errors import ConvergenceError, UnsupportedError, check_choice
from ogive.fitting.likelihood import LikelihoodFit
from ogive.fitting.mixed.modes import Conditional, Mode
from ogive.fitting.mixed.predictions import averaged_over_effects, integrated
from ogive.fitting.mixed.search import Objective, findings, on_axes
from ogive.fitting.mixed.structure import Structure
from ogive.fitting.mixed.variances import Variances
from ogive.fitting.mixed.weighting import Grouped, Weighting
from ogive.fitting.model_fit import Measures, ModelFit
from ogive.fitting.nesting import Nesting, nested_predictors
from ogive.fitting.predictors import Predictor, Predictors
from ogive.fitting.residuals import Residual
from ogive.fitting.response import Response
from ogive.fitting.rowwise import RowwiseFit
from ogive.formula.needs import Needs
from ogive.inference.sample import Sample
from ogive.numerics.arrays import Matrix, Vector
from ogive.numerics.climbing import climb
from ogive.numerics.jet import Jet, Value
from ogive.numerics.newton import Evaluation
from ogive.numerics.row_vectors import RowVectors
from ogive.tables.prose import within_sentence
from ogive.variables.block import Block


class MixedFit(LikelihoodFit):
    """The parameters are those of `predictors`, then the loadings', then any that a subclass adds."""

    response_options = ("random",)
    names_method = True
    longest_step = 4.0  # on the axis of a fixed parameter
    more: Sequence[Predictor] = ()
    curvature: Matrix  # the information, on the axes

    def __init__(
        self, plain: RowwiseFit, weighting: Weighting, groups: Sequence[int], cluster: str | None
    ) -> None:
        """`plain` is the fit without random effects. This one is not yet fitted: see `solved`."""
        self.plain, self.weighting, self.groups = plain, weighting, groups
        self.structure: Structure = weighting.structure
        self.sample, self.outcome, self.family = plain.sample, plain.outcome, plain.family
        self.predictors = self.stated = plain.predictors
        self.outcome_title, self.binary, self.log_odds = plain.outcome_title, plain.binary, plain.log_odds
        sources = (*plain.wording.sources, *["Rabe-Hesketh and Skrondal 2006"] * bool(weighting.scaling))
        name = f"Multilevel {within_sentence(plain.wording.model)}"
        self.wording = replace(plain.wording, model=name, sources=sources)
        self.grouped_by = cluster if self.structure.crossed else self.structure.levels[0].name
        self._token = uuid.uuid4()  # names its modes in the blocks' memos

    @abstractmethod
    def objective(self) -> Objective: ...

    @abstractmethod
    def row_gradients(self, rows: Grouped) -> RowVectors:
        """Whose total, weighted by the copies of each row's cell, is the criterion's gradient."""

    @property
    @abstractmethod
    def method(self) -> str: ...

    @property
    def residual_sd(self) -> float | None:
        """In a linear model, where it is the last parameter's exponential and the unit of the loadings."""
        return None

    # Parameters

    @cached_property
    def everything(self) -> Predictors:
        return Predictors([*self.predictors, *self.structure.loadings, *self.more])

    @property
    def axes(self) -> Matrix:
        """Those of the fixed parameters come first, with constraints or without."""
        return self.everything.axes if self._free is None else self._free

    @property
    def fixed_rank(self) -> int:
        return len(self.axes.T) - sum(
            len(p.identified.axes.T) for p in self.everything.members[len(self.predictors) :]
        )

    def conditional(self, rows: Grouped, params: Vector) -> Conditional:
        columns, targets = rows.block.columns, self.structure.predictors
        fixed: list[Value] = self.predictors.values(columns, params)
        fixed += [0.0] * (max(targets) + 1 - len(fixed))  # those that are nothing but random effects
        loadings = [loading.value(columns, params) for loading in self.structure.loadings]
        return Conditional(rows, self.family, self.outcome.values(columns), fixed, loadings, targets)

    def posterior(self, rows: Grouped) -> tuple[Conditional, Mode]:
        given = self.conditional(rows, self.params)
        if (mode := given.mode(self._token)) is None:
            raise self._failed()
        return given, mode

    def scores(self, block: Block) -> RowVectors:
        if self.grouped_by is None:
            raise crossed_errors(self.structure)
        rows = self.weighting.on(block)
        share = np.divide(rows.copies, block.weight, out=np.zeros(block.n), where=block.weight > 0)
        return self.row_gradients(rows).times(share / self.sample.scale)

    # The search

    def solved(self) -> Self:
        params = np.r_[self.plain.params, np.zeros(self.everything.width - self.predictors.width)]
        for term in self.structure.terms:
            params = term.with_root(params, 0.5 * np.eye(term.size))
        return self.maximised(params)

    def evaluate(self, params: Vector) -> Evaluation:
        slope, back = on_axes(self, self.objective()), self.axes.T @ self.everything.metric
        value, gradient = slope.gradient(at := back @ params)
        return value, gradient @ back, back.T @ slope.information(at, gradient, True) @ back

    def maximised(
        self, start: Vector, *, lenient: bool = False, near: bool = False, guess: Matrix | None = None
    ) -> Self:
        """`near` says that the start is a like model's maximum, and `guess` is that model's information."""
        with np.errstate(all="ignore"):
            objective, back = self.objective(), self.axes.T @ self.everything.metric
            start = self.axes @ (back @ start)
            best = climb(
                on_axes(self, objective), back @ (start if near else objective.improved(start)), guess
            )
        if best is None:
            raise self._failed()
        return self.changed(**findings(self, best, lenient)).finished(objective)

    def finished(self, objective: Objective) -> Self:
        """With whatever else it keeps of the objective."""
        return self

    def _failed(self) -> ConvergenceError:
        return ConvergenceError(
            f"The model of {self.outcome.name} did not converge. Look for extreme values and for groups whose "
            "outcome never varies, or fit fewer random effects."
        )

    def refit(self, sample: Sample) -> Self:
        moved = self.changed(sample=sample, predictors=self.predictors.on(sample))
        # From the edge of a range the likelihood is too flat to show the way back.
        singular = not all(np.diag(term.root(self.params)).all() for term in self.structure.terms)
        if self.at_edge or singular or moved.axes.shape != self.axes.shape:
            return moved.maximised(self.params, lenient=True)
        turn = self.axes.T @ self.everything.metric @ moved.axes
        return moved.maximised(self.params, lenient=True, near=True, guess=turn.T @ self.curvature @ turn)

    # Variances

    @cached_property
    def random(self) -> Variances:  # type: ignore[override]
        return Variances(self)

    @property
    def latent_variance(self) -> float | None:  # type: ignore[override]
        own = self.family.latent_variance
        return None if own is None else own + float(self.random.by_level()[0].sum())

    @property
    def notes(self) -> Sequence[str]:  # type: ignore[override]
        sizes = [f"{count:,} groups of {title}" for count, title in zip(self.groups, self.random.titles)]
        notes = [*self.plain.notes, f"There are random effects for {' and '.join(sizes)}."]
        if scaling := self.weighting.scaling:
            size = "number" if scaling == "size" else "effective number"
            notes.append(f"Within each group, the rows' weights are scaled to sum to their {size}.")
        return notes

    @property
    def counts(self) -> Mapping[str, float]:
        return {**super().counts, **({"n_groups": self.groups[0]} if len(self.groups) == 1 else {})}

    def measures(self) -> Measures:
        """Nakagawa and Schielzeth's (2013) shares of variance: of the fixed part, and with the random effects."""
        if (error := self.random.error_variance) is None:
            return {}

        def shares() -> Sequence[float]:
            fixed = self.sample.sd(lambda block: self.linear().values(block.columns)[0]) ** 2
            total = fixed + self.random.by_level()[0].sum() + error
            return fixed / total, 1 - error / total

        return {("r2_marginal", "r2_conditional"): shares}

    # Predictions

    @property
    def covariates(self) -> Needs:
        return self.everything.needs

    def trials(self, block: Block) -> Vector | float:
        return self.plain.trials(block)

    def predicted(self, predict: str | None, random: str = "integrate", **options: Any) -> Response:
        check_choice("random", random, ("integrate", "zero"))
        return integrated(self, predict, zero=random == "zero")

    # Rows. Like the default prediction, these describe a row whose groups are not known.

    def outcome_variance(self, block: Block) -> Value | None:
        y, mean = self.outcome.values(block.columns), self.plain.predicted(None).function
        if self.family.variance(y, self.predictors.values(block.columns, self.params)) is None:
            return None

        def powers(eta: Sequence[Jet]) -> list[Value]:
            value = mean(eta, block.columns)[0].value
            return [value, value * value + self.family.variance(y, [jet.value for jet in eta])]

        first, second = averaged_over_effects(self, block, powers, steepness=2)
        return second - first * first

    def outcome_cdf(self, block: Block) -> tuple[Vector, Vector] | None:
        y, family = self.outcome.values(block.columns), self.family
        if family.cdf(y, self.predictors.values(block.columns, self.params), 1.0) is None:
            return None
        ends = averaged_over_effects(
            self, block, lambda eta: family.cdf(y, [e.value for e in eta], 1.0) or (), 3
        )
        return ends[0], ends[1]

    def own_residuals(self) -> Mapping[str, Residual]:
        """The observed value less its mean given the modes of the row's groups."""
        response = self.plain.predicted(None)

        def conditional(block: Block) -> Matrix:
            assert response.observed is not None
            eta = Jet.variables(self.posterior(self.weighting.on(block))[1].eta, 0)
            means = response.function(eta, block.columns)
            return np.array([y - mean.value for y, mean in zip(response.observed(block.columns), means)])

        return {"conditional": Residual(conditional, response.keys)} if response.observed else {}

    # Comparison

    @property
    def lineage(self) -> Hashable:
        return "multilevel", self.family.lineage

    @property
    def special_cases(self) -> Mapping[Hashable, bool]:
        own = {self.family.lineage: False, **self.family.special_cases}
        return dict.fromkeys(own, True) | {("multilevel", lineage): edge for lineage, edge in own.items()}

    def nesting(self, smaller: ModelFit) -> Nesting | None:
        edge = self.special_cases.get(smaller.lineage)
        if edge is None or smaller.outcome_title != self.outcome_title:
            return None
        theirs = smaller.random.covariances() if smaller.random else {}
        ours = self.random.covariances()
        stated = smaller.stated if isinstance(smaller, MixedFit) else smaller.predictors
        its = copy.copy(smaller.sample)
        its.needs = smaller.inputs  # without any column that was made to hold its groups together
        fixed = nested_predictors(self.stated, stated, self.sample, its)
        if fixed is None or not set(theirs) <= set(ours):
            return None
        lacking = {key: row for key, row in ours.items() if key not in theirs}
        fixed = np.pad(fixed, ((0, 0), (0, len(self.params) - fixed.shape[1])))
        return Nesting(
            np.vstack([fixed, *lacking.values()]), edge or any(len(pair) == 1 for _, pair in lacking)
        )


def crossed_errors(structure: Structure) -> UnsupportedError:
    return UnsupportedError(
        f"{' and '.join(level.name for level in structure.levels)} are crossed, so no group is independent of the "
        "rest, as robust, resampled and unconditional errors need. Use the model's own (unconditional=False), or "
        "give cluster= a column whose values each hold whole groups."
    )

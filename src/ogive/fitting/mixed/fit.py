"""What all models with random effects share: the search, the variances, and comparison with other models."""

from __future__ import annotations

import uuid
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ogive.errors import ConvergenceError, DataError, SeparationError, UnsupportedError, check_choice
from ogive.fitting.likelihood import LikelihoodFit
from ogive.fitting.mixed.grouping import Grouping
from ogive.fitting.mixed.modes import Conditional, Mode
from ogive.fitting.mixed.predictions import integrated
from ogive.fitting.mixed.structure import Effects, Structure
from ogive.fitting.mixed.variances import Variances
from ogive.fitting.mixed.weighting import Grouped, Weighting
from ogive.fitting.model_fit import Measures, ModelFit
from ogive.fitting.nesting import Nesting, nested_predictors
from ogive.fitting.predictors import Predictor, Predictors
from ogive.fitting.response import Response
from ogive.fitting.rowwise import RowwiseFit
from ogive.fitting.separation import explain_separation
from ogive.formula.needs import Needs
from ogive.inference.sample import Sample
from ogive.numerics.arrays import Matrix, Vector
from ogive.numerics.climbing import Slope, Summit, climb, spectrum
from ogive.numerics.jet import Value
from ogive.numerics.newton import Evaluation
from ogive.numerics.row_vectors import RowVectors
from ogive.numerics.stacks import identity
from ogive.variables.block import Block

STEP = 2e-6  # on an axis, for differences of the gradient


class Objective(ABC):
    """A fit's criterion on its sample. It holds what is derived from the rows, so it lasts for one search."""

    @abstractmethod
    def gradient(self, params: Vector) -> tuple[float, Vector]:
        """With the value."""

    @abstractmethod
    def information(self, params: Vector, exact: bool) -> tuple[Matrix, bool] | None:
        """As far as it has a formula: for the fixed parameters, and if the flag is true for the rest too."""

    @abstractmethod
    def improved(self, params: Vector) -> Vector:
        """Better starting values."""


class MixedFit(LikelihoodFit):
    """The parameters are those of `predictors`, then the loadings', then any that a subclass adds."""

    response_options = ("random",)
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
        name = plain.wording.model
        self.wording = replace(
            plain.wording, model=f"Multilevel {name if 'Poisson' in name[:7] else name[0].lower() + name[1:]}"
        )
        self.grouped_by = cluster if self.structure.crossed else self.structure.levels[0].name
        self._token = uuid.uuid4()  # names its modes in the blocks' memos

    @abstractmethod
    def objective(self) -> Objective: ...

    @abstractmethod
    def row_gradients(self, rows: Grouped) -> RowVectors:
        """Whose total, weighted by the copies of each row's cell, is the criterion's gradient."""

    @property
    @abstractmethod
    def method(self) -> str:
        """How it was fitted, to follow "Fitted by"."""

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

    def rescaled(self, params: Vector, moments: Sequence[Matrix], least: float) -> Vector:
        """A step of Fellner and Schall's kind: the effects' squares are set against their expectation."""
        for term, (squares, expected) in zip(self.structure.terms, moments):
            size, directions = np.linalg.eigh(expected)
            half = term.root(params) @ (directions / np.sqrt(np.maximum(np.abs(size), 1e-12))) @ directions.T
            covariance = half @ squares @ half.T
            floor = least**2 + 1e-3 * np.trace(covariance)
            params = term.with_root(params, np.linalg.cholesky(covariance + floor * np.eye(term.size)))
        return params

    def moments(
        self, grouping: Grouping, effects: Sequence[Matrix], covariance: Matrix
    ) -> tuple[Matrix, ...]:
        """What `rescaled` needs for each term."""
        found = []
        for term in self.structure.terms:
            u, copies = effects[term.level][self.structure.within_level(term)], grouping.copies[term.level]
            own = grouping.groups[term.level].pick(covariance[term.span, term.span])
            found.append(np.array([(u * copies) @ u.T, (identity(term.size) - own) @ copies]))
        return tuple(found)

    def _slope(self, objective: Objective) -> Slope:
        axes, fixed = self.axes, self.fixed_rank
        is_fixed = np.arange(len(axes.T)) < fixed

        def gradient(at: Vector) -> tuple[float, Vector]:
            value, slope = objective.gradient(axes @ at)
            return value, slope @ axes

        def information(at: Vector, slope: Vector, exact: bool) -> Matrix:
            known = objective.information(axes @ at, exact)
            found = np.zeros((len(at), len(at))) if known is None else axes.T @ known[0] @ axes
            first = 0 if known is None else len(at) if known[1] else fixed
            for j in reversed(range(first, len(at))):
                step = STEP * (1.0 if j < fixed else max(abs(at[j]), 1.0))
                found[:, j] = (slope - gradient(at + step * (np.arange(len(at)) == j))[1]) / step
            found[first:, :first] = found[:first, first:].T
            return (found + found.T) / 2

        return Slope(
            gradient, information, lambda at: np.where(is_fixed, self.longest_step, 1 + 0.5 * np.abs(at))
        )

    def evaluate(self, params: Vector) -> Evaluation:
        slope, back = self._slope(self.objective()), self.axes.T @ self.everything.metric
        value, gradient = slope.gradient(at := back @ params)
        return value, gradient @ back, back.T @ slope.information(at, gradient, True) @ back

    def maximised(
        self, start: Vector, *, lenient: bool = False, near: bool = False, guess: Matrix | None = None
    ) -> Self:
        """`near` says that the start is a like model's maximum, and `guess` is that model's information."""
        with np.errstate(all="ignore"):
            objective, back = self.objective(), self.axes.T @ self.everything.metric
            start = self.axes @ (back @ start)
            best = climb(self._slope(objective), back @ (start if near else objective.improved(start)), guess)
        if best is None:
            raise self._failed()
        return self._at(best, lenient).finished(objective)

    def finished(self, objective: Objective) -> Self:
        """With whatever else it keeps of the objective."""
        return self

    def _failed(self) -> ConvergenceError:
        return ConvergenceError(
            f"The model of {self.outcome.name} did not converge. Look for extreme values and for groups whose "
            "outcome never varies, or fit fewer random effects."
        )

    def _at(self, best: Summit, lenient: bool) -> Self:
        """The fit at a summit, where the likelihood may be flat in some directions."""
        axes, fixed, information = self.axes, self.fixed_rank, best.information
        params: Vector = axes @ best.at
        edges = []
        null_space = self.everything.null_space
        curvature, directions = np.linalg.eigh(information[:fixed, :fixed])
        runaway = directions[:, curvature < 1e-5 / self.longest_step**2]
        for direction in (axes[:, :fixed] @ runaway).T:
            at_edge = [
                j
                for j, p in enumerate(self.predictors)
                if p.equation.edge and np.linalg.norm(direction[p.span]) > 0.9
            ]
            if not at_edge and not lenient:
                raise SeparationError(
                    explain_separation(self, self.outcome, direction[: self.predictors.width])
                )
            edges += at_edge
            null_space = null_space if at_edge else np.c_[null_space, direction / np.linalg.norm(direction)]
        firm = np.eye(len(information))
        if runaway.size:
            firm = np.linalg.qr(np.pad(runaway, ((0, len(firm) - fixed), (0, 0))), mode="complete")[0]
            firm = firm[:, runaway.shape[1] :]
        curvature, directions = spectrum(firm.T @ information @ firm)
        directions, curved = axes @ firm @ directions, curvature > 1e-12
        # The least change in each parameter that the likelihood can detect.
        vague = np.abs(axes) @ (
            1e-3 / np.sqrt(np.maximum(np.abs(np.diag(information)), 1e-2)) * (np.arange(len(firm)) >= fixed)
        )
        loose = self._loose(information[fixed:, fixed:], params, lenient)
        curved[:loose] = False
        for term in self.structure.terms:
            params = term.with_root(params, _tidied(term, params, float(vague[term.parameters].max())))
        # A column of L that changed its sign takes its covariances with it.
        signs = np.ones(len(params))
        for term in self.structure.terms:
            signs[term.parameters] = np.repeat(
                np.where(np.diag(term.root(params)) < 0, -1.0, 1.0), term.coding.width
            )
        directions, turn = (
            directions[:, curved] * signs[:, None],
            np.where(signs @ np.abs(axes) < 0, -1.0, 1.0),
        )
        return self.changed(
            params=params * signs,
            bread=(directions / curvature[curved]) @ directions.T * self.sample.scale,
            curvature=information * np.outer(turn, turn),
            null_space=null_space,
            at_edge=frozenset(edges),
            criterion=best.value,
        )

    def _loose(self, information: Matrix, params: Vector, lenient: bool) -> int:
        """How many directions of the variances' parameters are flat. That is harmless if they only rotate L."""
        curvature, directions = spectrum(information)
        flat = self.axes[:, self.fixed_rank :] @ directions[:, curvature < 2e-5]
        for direction in (flat / np.linalg.norm(flat, axis=0)).T if not lenient else ():
            for term in self.structure.terms:
                root, change = term.root(params), term.root(direction)
                if np.linalg.norm(root @ change.T + change @ root.T) > 0.02 * max(
                    float(np.linalg.norm(root)), 0.05
                ):
                    group = self.structure.levels[term.level].name
                    raise DataError(
                        f"The data cannot tell the variances of (... | {group}) from each other or from the rest: its "
                        "groups have too few rows, or too little variation within them. Fit fewer random effects."
                    )
        return len(flat.T)

    def refit(self, sample: Sample) -> Self:
        moved = self.changed(sample=sample, predictors=self.predictors.on(sample))
        if self.at_edge or moved.axes.shape != self.axes.shape:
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
        scaling = {"size": "their number", "effective": "their effective number"}.get(
            self.weighting.scaling or ""
        )
        sizes = " and ".join(
            f"{count:,} groups of {title}" for count, title in zip(self.groups, self.random.titles)
        )
        weights = [f"Weights of rows are scaled to sum to {scaling} within each group."] if scaling else []
        return [*self.plain.notes, f"Random effects for {sizes}, fitted by {self.method}.", *weights]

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

    # Comparison

    @property
    def lineage(self) -> Hashable:
        return "multilevel", self.family.lineage

    @property
    def special_cases(self) -> Mapping[Hashable, bool]:
        own = {self.family.lineage: False, **self.family.special_cases}
        return {
            **dict.fromkeys(own, True),
            **{("multilevel", lineage): edge for lineage, edge in own.items()},
        }

    def nesting(self, smaller: ModelFit) -> Nesting | None:
        edge = self.special_cases.get(smaller.lineage)
        if edge is None or smaller.outcome_title != self.outcome_title:
            return None
        theirs = smaller.random.covariances() if smaller.random else {}
        ours = self.random.covariances()
        stated = smaller.stated if isinstance(smaller, MixedFit) else smaller.predictors
        fixed = nested_predictors(self.stated, stated, self.sample, smaller.sample)
        if fixed is None or not set(theirs) <= set(ours):
            return None
        lacking = {key: row for key, row in ours.items() if key not in theirs}
        fixed = np.pad(fixed, ((0, 0), (0, len(self.params) - fixed.shape[1])))
        return Nesting(
            np.vstack([fixed, *lacking.values()]), edge or any(len(pair) == 1 for _, pair in lacking)
        )


def _tidied(term: Effects, params: Vector, vague: float) -> Matrix:
    """L, with what cannot be told from zero made zero if the covariance is singular."""
    root = term.root(params)
    small = np.abs(root) < vague
    return np.where(small, 0.0, root) if np.diag(small).any() else root


def crossed_errors(structure: Structure) -> UnsupportedError:
    return UnsupportedError(
        f"{' and '.join(level.name for level in structure.levels)} are crossed, so no group is independent of the "
        "rest, as robust, resampled and unconditional errors need. Use the model's own (unconditional=False), or "
        "give cluster= a column whose values each hold whole groups."
    )

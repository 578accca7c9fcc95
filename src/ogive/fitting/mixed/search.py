"""Finding the maximum of a model with random effects, and reading what was found."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from ogive.errors import DataError, SeparationError
from ogive.fitting.mixed.grouping import Grouping
from ogive.fitting.mixed.structure import Structure
from ogive.fitting.separation import explain_separation
from ogive.numerics.arrays import Matrix, Vector
from ogive.numerics.climbing import Slope, Summit, spectrum
from ogive.numerics.stacks import identity
lazy from ogive.fitting.mixed.fit import MixedFit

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


def moments(
    structure: Structure, grouping: Grouping, effects: Sequence[Matrix], covariance: Matrix
) -> tuple[Matrix, ...]:
    """For each term, the total of its modes' squares, and what that would be if its L were right."""
    found = []
    for term in structure.terms:
        u, copies = effects[term.level][structure.within_level(term)], grouping.copies[term.level]
        own = grouping.groups[term.level].pick(covariance[term.span, term.span])
        found.append(np.array([(u * copies) @ u.T, (identity(term.size) - own) @ copies]))
    return tuple(found)


def rescaled(structure: Structure, params: Vector, totals: Sequence[Matrix], least: float) -> Vector:
    """A step of Fellner and Schall's kind, which brings those `moments` together. It keeps clear of zero."""
    for term, (squares, expected) in zip(structure.terms, totals):
        size, directions = np.linalg.eigh(expected)
        half = term.root(params) @ (directions / np.sqrt(np.maximum(np.abs(size), 1e-12))) @ directions.T
        covariance = half @ squares @ half.T
        floor = least**2 + 1e-3 * np.trace(covariance)
        params = term.with_root(params, np.linalg.cholesky(covariance + floor * np.eye(term.size)))
    return params


def on_axes(fit: MixedFit, objective: Objective) -> Slope:
    """What has no formula in the information comes from differences of the gradient."""
    axes, fixed = fit.axes, fit.fixed_rank
    places = np.arange(len(axes.T))

    def gradient(at: Vector) -> tuple[float, Vector]:
        value, slope = objective.gradient(axes @ at)
        return value, slope @ axes

    def information(at: Vector, slope: Vector, exact: bool) -> Matrix:
        known = objective.information(axes @ at, exact)
        found = np.zeros((len(at), len(at))) if known is None else axes.T @ known[0] @ axes
        first = 0 if known is None else len(at) if known[1] else fixed
        for j in reversed(range(first, len(at))):
            step = STEP * (1.0 if j < fixed else max(abs(at[j]), 1.0))
            found[:, j] = (slope - gradient(at + step * (places == j))[1]) / step
        found[first:, :first] = found[:first, first:].T
        return (found + found.T) / 2

    def reach(at: Vector) -> Vector:
        return np.where(places < fixed, fit.longest_step, 1 + 0.5 * np.abs(at))

    return Slope(gradient, information, reach)


def findings(fit: MixedFit, best: Summit, lenient: bool) -> dict[str, Any]:
    """The attributes of the fit at a summit, where the likelihood may be flat in some directions."""
    params, signs = _tidied(fit, best)
    turn = np.where(signs @ np.abs(fit.axes) < 0, -1.0, 1.0)
    information, fixed = best.information * np.outer(turn, turn), fit.fixed_rank
    runaway, edges, lost = _runaway(fit, information[:fixed, :fixed], lenient)
    firm = np.linalg.qr(np.pad(runaway, ((0, len(turn) - fixed), (0, 0))), mode="complete")[0]
    firm = firm[:, len(runaway.T) :]
    curvature, directions = spectrum(firm.T @ information @ firm)
    curved = curvature > 1e-12
    curved[: _rotations(fit, information[fixed:, fixed:], params, lenient)] = False
    directions = fit.axes @ firm @ directions[:, curved]
    return {
        "params": params,
        "bread": (directions / curvature[curved]) @ directions.T * fit.sample.scale,
        "curvature": information,
        "null_space": np.column_stack([fit.everything.null_space, *lost]),
        "at_edge": frozenset(edges),
        "criterion": best.value,
    }


def _tidied(fit: MixedFit, best: Summit) -> tuple[Vector, Vector]:
    """The parameters with each L's diagonal positive or exactly zero; and the signs that were changed for that."""
    axes, fixed = fit.axes, fit.fixed_rank
    params: Vector = axes @ best.at
    signs = np.ones(len(params))
    # A thousandth of a standard error, or of 10 where the likelihood is flat.
    unseen = np.abs(axes[:, fixed:]) @ (1e-3 / np.sqrt(np.maximum(np.diag(best.information)[fixed:], 1e-2)))
    for term in fit.structure.terms:
        root = term.root(params)
        if np.diag(small := np.abs(root) < unseen[term.parameters].max()).any():
            root = np.where(small, 0.0, root)
        flips = np.where(np.diag(root) < 0, -1.0, 1.0)
        params, signs[term.parameters] = term.with_root(params, root * flips), flips.repeat(term.coding.width)
    return params, signs


def _runaway(fit: MixedFit, information: Matrix, lenient: bool) -> tuple[Matrix, list[int], list[Vector]]:
    """The flat directions of the fixed parameters; which predictors they take to an edge; and the others."""
    curvature, directions = np.linalg.eigh(information)
    runaway, edges, lost = directions[:, curvature < 1e-5 / fit.longest_step**2], [], []
    bounded = {j: p.span for j, p in enumerate(fit.predictors) if p.equation.edge}
    for direction in (fit.axes[:, : fit.fixed_rank] @ runaway).T:
        if at_edge := [j for j, span in bounded.items() if np.linalg.norm(direction[span]) > 0.9]:
            edges += at_edge
        elif lenient:
            lost.append(direction / np.linalg.norm(direction))
        else:
            raise SeparationError(explain_separation(fit, fit.outcome, direction[: fit.predictors.width]))
    return runaway, edges, lost


def _rotations(fit: MixedFit, information: Matrix, params: Vector, lenient: bool) -> int:
    """How many directions of the variances' parameters are flat. That is harmless only if they leave L L' alone."""
    curvature, directions = spectrum(information)
    flat = fit.axes[:, fit.fixed_rank :] @ directions[:, curvature < 2e-5]
    for direction in () if lenient else (flat / np.linalg.norm(flat, axis=0)).T:
        for term in fit.structure.terms:
            root = term.root(params)
            change = root @ term.root(direction).T
            if np.linalg.norm(change + change.T) > 0.02 * max(float(np.linalg.norm(root)), 0.05):
                raise DataError(
                    f"The data cannot tell the variances of (... | {fit.structure.levels[term.level].name}) from each "
                    "other or from the rest: its groups have too few rows, or too little variation within them. Fit "
                    "fewer random effects."
                )
    return len(flat.T)

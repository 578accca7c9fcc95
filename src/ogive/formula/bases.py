"""Curves: terms that turn one number into several columns, learnt from its distribution."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from ogive.errors import FormulaError
from ogive.numerics.arrays import Matrix, Vector
from ogive.numerics.splines import b_spline, natural_spline

MAX_COLUMNS = 100
_MOST_POINTS = 2_000  # that stand for a smooth's variable when its basis is learnt


@dataclass(frozen=True)
class Distribution:
    """A variable's distinct values in order, and the number of respondents with each."""

    values: Vector
    counts: Vector

    def quantiles(self, shares: Vector) -> Vector:
        """By linear interpolation between order statistics (Hyndman and Fan 1996, definition 7)."""
        ends = np.cumsum(self.counts)
        rank = shares * (ends[-1] - 1)
        low, high = (
            self.values[np.searchsorted(ends, r, side="right")] for r in (np.floor(rank), np.ceil(rank))
        )
        return np.asarray(low + (rank - np.floor(rank)) * (high - low))


@dataclass(frozen=True)
class Curve:
    parts: Sequence[str]  # what each column is, in words
    columns: Callable[[Vector, int], Matrix]  # of x, or with 1 their derivatives: (columns, n)
    penalty: Matrix | None = None  # the roughness b'Sb of a smooth
    limits: tuple[float, float] = (0.0, 1.0)  # of the values that a smooth was learnt from


@dataclass(frozen=True)
class Basis:
    options: tuple[str, ...]
    learn: Callable[[str, Callable[[], Distribution], Mapping[str, Any]], Curve]


def whole_number(text: str, option: str, value: object, least: int) -> int:
    if not isinstance(value, float) or not least <= value <= MAX_COLUMNS or not value.is_integer():
        raise FormulaError(f"{text}: {option} must be a whole number from {least} to {MAX_COLUMNS}.")
    return int(value)


def _listed_knots(text: str, knots: object) -> Vector:
    given = knots if isinstance(knots, list) else [knots]
    if not 0 < len(given) <= MAX_COLUMNS or not all(isinstance(knot, float) for knot in given):
        raise FormulaError(f"{text}: knots must be a list of up to {MAX_COLUMNS} numbers, such as [30, 50].")
    return np.unique(np.array(given, float))


def _knots(text: str, x: Distribution, options: Mapping[str, Any], without_knots: int) -> Vector:
    """The boundary and interior knots. `without_knots` is the df of the basis with no interior knot."""
    if "df" in options and "knots" in options:
        raise FormulaError(f"{text}: give df= or knots=, not both.")
    low, high = x.values[[0, -1]]
    if "knots" in options:
        inner = _listed_knots(text, options["knots"])
    else:
        count = whole_number(text, "df", options.get("df", 3.0), without_knots) - without_knots
        inner = x.quantiles(np.arange(1, count + 1) / (count + 1))
    if low == high or ("knots" in options and (inner[0] <= low or inner[-1] >= high)):
        raise FormulaError(f"{text}: the knots must lie inside the range of the values, {low:g} to {high:g}.")
    return np.unique([low, *inner, high])


def _numbered(count: int) -> list[str]:
    return [f"spline {j + 1}" for j in range(count)]


def _bs(text: str, distribution: Callable[[], Distribution], options: Mapping[str, Any]) -> Curve:
    degree = whole_number(text, "degree", options.get("degree", 3.0), 1)
    knots = _knots(text, distribution(), options, degree)
    return Curve(_numbered(len(knots) + degree - 2), lambda x, slope: b_spline(x, knots, slope, degree)[1:])


def _ns(text: str, distribution: Callable[[], Distribution], options: Mapping[str, Any]) -> Curve:
    knots = _knots(text, distribution(), options, 1)
    return Curve(_numbered(len(knots) - 1), lambda x, slope: natural_spline(x, knots, slope))


def _lspline(text: str, distribution: Callable[[], Distribution], options: Mapping[str, Any]) -> Curve:
    knots = _listed_knots(text, options.get("knots"))
    low, high = np.r_[-np.inf, knots][:, None], np.r_[knots, np.inf][:, None]
    starts: Matrix = np.r_[0, knots][:, None]

    def columns(x: Vector, slope: int) -> Matrix:
        if slope:  # at a knot, the mean of the slopes on either side
            return np.asarray((np.sign(x - low) - np.sign(x - high)) / 2)
        within: Matrix = np.clip(x, low, high)
        return within - starts

    inner = [f"{a:g} to {b:g}" for a, b in pairwise(knots)]
    return Curve([f"below {knots[0]:g}", *inner, f"above {knots[-1]:g}"], columns)


def _poly(text: str, distribution: Callable[[], Distribution], options: Mapping[str, Any]) -> Curve:
    """Orthonormal polynomials by the three-term recurrence (Kennedy and Gentle 1980, section 8.4)."""
    degree = whole_number(text, "the degree", options.get("degree"), 1)
    parts = [["linear", "quadratic", "cubic"][j] if j < 3 else f"degree {j + 1}" for j in range(degree)]
    if options.get("raw"):
        powers = np.arange(1.0, degree + 1)[:, None]
        return Curve(parts, lambda x, slope: powers * x ** (powers - 1) if slope else x**powers)
    seen = distribution()
    if len(seen.values) <= degree:
        raise FormulaError(
            f"{text}: the degree must be below the number of distinct values, {len(seen.values)}."
        )
    first = 1 / np.sqrt(seen.counts.sum())
    steps: list[tuple[float, float, float]] = []
    before, now, back = 0 * seen.values, np.full(len(seen.values), first), 0.0
    for _ in range(degree):
        centre = float(seen.counts @ (seen.values * now**2))
        raised = (seen.values - centre) * now - back * before
        length = float(np.sqrt(seen.counts @ raised**2))
        steps.append((centre, back, length))
        before, now, back = now, raised / length, length

    def columns(x: Vector, slope: int) -> Matrix:
        values, slopes = [0 * x, np.full(len(x), first)], [0 * x, 0 * x]
        for centre, back, length in steps:
            if slope:
                slopes.append((values[-1] + (x - centre) * slopes[-1] - back * slopes[-2]) / length)
            values.append(((x - centre) * values[-1] - back * values[-2]) / length)
        return np.array((slopes if slope else values)[2:])

    return Curve(parts, columns)


def _smooth(text: str, distribution: Callable[[], Distribution], options: Mapping[str, Any]) -> Curve:
    """A natural cubic spline whose penalty is its integrated squared curvature.

    The columns are uncorrelated and the penalty is diagonal (Demmler and Reinsch 1975). The first is the
    straight line, which has no penalty.
    """
    k, seen = whole_number(text, "k", options.get("k", 10.0), 3), distribution()
    if (count := len(seen.values)) < 3:
        raise FormulaError(f"{text}: a curve needs 3 distinct values, and there are {count}. Drop the s().")
    knots = np.interp(np.linspace(0, count - 1, min(k, count)), np.arange(count), seen.values)
    x, weights = seen.values, seen.counts / seen.counts.sum()
    if count > _MOST_POINTS:
        x = np.r_[seen.quantiles((np.arange(_MOST_POINTS) + 0.5) / _MOST_POINTS), knots]
        weights = np.r_[np.ones(_MOST_POINTS), np.full(len(knots), 0.01)]
        weights /= weights.sum()
    basis = natural_spline(x, knots)
    mean = basis @ weights
    whiten = np.linalg.inv(np.linalg.qr(((basis - mean[:, None]) * np.sqrt(weights)).T)[1])
    # Curvature is linear between knots, so two Gauss points in each gap integrate its square exactly.
    gaps = np.diff(knots)
    nodes = (knots[:-1] + np.outer([0.5 - 12**-0.5, 0.5 + 12**-0.5], gaps)).ravel()
    curvature = natural_spline(nodes, knots, 2) * np.sqrt(np.tile(gaps, 2) / 2)
    _, roughness, turn = np.linalg.svd(curvature.T @ whiten, full_matrices=False)
    T, penalty = turn[::-1] @ whiten.T, np.r_[0, (roughness[-2::-1] / roughness[-2]) ** 2]

    def columns(x: Vector, slope: int) -> Matrix:
        values = T @ natural_spline(x, knots, slope)
        return np.asarray(values if slope else values - (T @ mean)[:, None])

    return Curve(_numbered(len(T)), columns, np.diag(penalty), (knots[0], knots[-1]))


BASES = {
    "poly": Basis(("degree", "raw"), _poly),
    "bs": Basis(("df", "knots", "degree"), _bs),
    "ns": Basis(("df", "knots"), _ns),
    "lspline": Basis(("knots",), _lspline),
    "s": Basis(("k",), _smooth),
}

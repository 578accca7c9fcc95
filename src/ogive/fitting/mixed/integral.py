"""A block's likelihood with its random effects integrated out, and the exact gradient of that approximation.

The nodes are the mode plus R z, where R R' is the covariance of the normal curve that fits there, taken level
within level (Pinheiro and Chao 2006). Laplace's approximation is the one node z = 0. The nodes move with the
parameters; an adjoint step allows for that at the price of one more solve, so that value and gradient agree.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from ogive.fitting.mixed.modes import Conditional, Mode, second
from ogive.fitting.predictors import Predictors
from ogive.numerics.arrays import Matrix, Vector
from ogive.numerics.jet import Jet, Value
from ogive.numerics.quadrature import gauss_hermite
from ogive.numerics.stacks import cholesky, identity, times, transposed

_STEP = 2e-4  # in a predictor, for third and fourth derivatives: about eight digits in each
_CHUNK = 40_000  # nodes by rows at one time
_KEPT = 1_000_000  # up to so many nodes by rows, derivatives are kept and not computed again


@dataclass(frozen=True)
class Expected:
    """What the gradient needs of the posterior."""

    scores: dict[int, Value]  # the rows' derivatives in the family's predictors
    by_loading: list[Value]
    pull: list[Matrix]  # the value's derivatives in the mode, by level
    spread: Matrix  # and minus twice those in each cell's part of the precision


def _add(totals: dict[object, Value], more: Mapping[object, Value]) -> None:
    for key, value in more.items():
        totals[key] = totals[key] + value if key in totals else value


class Laplace:
    def __init__(self, given: Conditional, mode: Mode) -> None:
        self.given, self.mode, self.rows, self.grouping = given, mode, given.rows, given.rows.grouping

    @property
    def value(self) -> float:
        """Less the family's constant."""
        prior = sum(np.sum(u * u, axis=0) @ w for u, w in zip(self.mode.effects, self.grouping.copies))
        return float(
            self.mode.jet.value @ self.rows.weight - (prior + self.mode.precision.log_determinant) / 2
        )

    @cached_property
    def centre(self) -> Jet:
        """At the mode, with the derivatives in every predictor."""
        complete = len(self.given.random) == len(self.mode.eta)
        return self.mode.jet if complete else self.given.loglik(self.mode.eta, 2)

    @cached_property
    def sides(self) -> dict[int, list[Mapping[tuple[int, int], Value]]]:
        """The rows' Hessians a little above and below the mode, in each predictor that has effects."""

        def moved(j: int, by: float) -> Mapping[tuple[int, int], Value]:
            return self.given.loglik(
                [x + by if k == j else x for k, x in enumerate(self.mode.eta)], 2
            ).hessian

        return {j: [moved(j, _STEP), moved(j, -_STEP)] for j in self.given.random}

    def third(self, j: int, k: int, m: int) -> Value:
        above, below = self.sides[j]
        return (second(above, k, m) - second(below, k, m)) * (0.5 / _STEP)

    @cached_property
    def at_rows(self) -> Matrix:
        return self.rows.cell.spread(self.mode.cells)

    @cached_property
    def expected(self) -> Expected:
        scores = dict(self.centre.gradient)
        by_loading = [scores[j] * u for j, u in zip(self.given.targets, self.at_rows)]
        return Expected(scores, by_loading, self.mode.residual, self.mode.precision.covariance)

    @cached_property
    def adjoint(self) -> tuple[Matrix, dict[tuple[int, int], Value], dict[int, Value], Matrix]:
        """Each row's spread, in its effects and in its predictors; how the value depends on each predictor through
        the precision; and the solution that carries all such dependence through the mode."""
        given, spread = self.given, self.rows.cell.spread(self.expected.spread)
        variances: dict[tuple[int, int], Value] = {}
        for (a, j), (b, k) in product(enumerate(given.targets), repeat=2):
            _add(variances, {(j, k): spread[a, b] * (given.loadings[a] * given.loadings[b])})  # type: ignore[arg-type]
        direct = {
            m: 0.5 * sum(variance * self.third(j, k, m) for (j, k), variance in variances.items())
            for m in self.centre.gradient
        }
        pull = [a + b for a, b in zip(self.grouping.collect(given.first(direct)), self.expected.pull)]
        return spread, variances, direct, self.grouping.gather(self.mode.precision.solve_one(pull))

    def gradient(self, count: int) -> dict[int, Value]:
        """Each row's share, before its weight, in the `count` predictors that have parameters and in the loadings."""
        given, hessian, expected = self.given, self.centre.hessian, self.expected
        spread, _, direct, solved = self.adjoint
        moves = given.moves(solved)
        through = {
            m: t + sum(move * second(hessian, j, m) for j, move in moves.items()) for m, t in direct.items()
        }
        found = {m: expected.scores[m] + through[m] for m in through if m < count}
        for a, j in enumerate(given.targets):
            own = sum(
                spread[a, b] * given.loadings[b] * second(hessian, j, k) for b, k in enumerate(given.targets)
            )
            own += through[j] * self.at_rows[a] + self.rows.cell.spread(solved[a]) * self.centre.gradient[j]
            found[count + a] = expected.by_loading[a] + own
        return found

    def _totals(self, predictors: Predictors, by: Mapping[int, Value], level: int) -> Matrix:
        """Over each group, of the rows' values chained to the fixed parameters: (width, groups)."""
        index, reach = self.rows.groups[level], self.grouping.reach[level]
        weight = (
            self.rows.within if isinstance(reach, float) else self.rows.within * self.rows.cell.spread(reach)
        )
        vectors = predictors.vectors(
            self.rows.block.columns, {m: v for m, v in by.items() if m < len(predictors)}
        )
        return vectors.totals(index.codes, index.size, weight).T

    def _cross(self, predictors: Predictors, hessian: Mapping[tuple[int, int], Value]) -> list[Matrix]:
        """The second derivatives in the effects and the fixed parameters, by level."""
        effects, every = list(zip(self.given.targets, self.given.loadings)), range(len(predictors))
        return [
            np.array(
                [
                    self._totals(predictors, {m: d * second(hessian, j, m) for m in every}, level)
                    for j, d in effects[span]
                ]
            )
            for level, span in enumerate(self.grouping.spans)
        ]

    def information(self, predictors: Predictors, exact: bool) -> Matrix:
        """In the fixed parameters. It leaves out the curvature of the determinant unless `exact`, which needs one
        level, with effects in one predictor."""
        given, grouping, hessian = self.given, self.grouping, self.centre.hessian
        cross = self._cross(predictors, hessian)
        moves = self.mode.precision.solve(cross)  # of the mode, with the parameters

        def direct(hessian: Mapping[tuple[int, int], Value]) -> Matrix:
            own = {pair: value for pair, value in hessian.items() if max(pair) < len(predictors)}
            return predictors.information(self.rows.block.columns, own, self.rows.weight)

        if not exact:
            return direct(hessian) - grouping.inner(cross, moves)
        (r,), (U,), (_, variances, _, solved) = given.random, moves, self.adjoint
        (above, below), shift = self.sides[r], given.moves(solved)[r]
        whole = {
            pair: value
            + variances[r, r] * (above[pair] - 2 * value + below[pair]) * (0.5 / _STEP**2)
            + shift * self.third(r, *pair)
            for pair, value in hessian.items()
        }
        mixed = grouping.inner(self._cross(predictors, whole), moves)
        information = (
            direct(whole) - mixed - mixed.T + grouping.inner([U - times(given.second(whole), U)], moves)
        )
        # What is left is half the trace of H^-1 dH H^-1 dH.
        third = {m: self.third(r, r, m) for m in self.centre.gradient}
        changes = np.empty((len(U), len(U), *U.shape[1:]))
        for a, d in enumerate(given.loadings):
            for b, e in enumerate(given.loadings[: a + 1]):
                own = self._totals(predictors, {m: value * (d * e) for m, value in third.items()}, 0)
                own = own + sum(given.total(third[r], d, e, f) * u for f, u in zip(given.loadings, U))
                changes[a, b] = changes[b, a] = own
        left = np.einsum("abg,bcpg->acpg", self.mode.precision.covariance, changes)
        flat = [x.reshape(-1, *U.shape[1:]) for x in (left, left.swapaxes(0, 1))]
        return information - 0.5 * grouping.inner(flat[:1], flat[1:])


class Quadrature(Laplace):
    """For nested groups. Arrays over the nodes of several levels run through the innermost level's fastest."""

    def __init__(self, given: Conditional, mode: Mode, points: int) -> None:
        super().__init__(given, mode)
        self.points, self.root = points, cholesky(mode.precision.covariance)
        self.z = gauss_hermite(points, len(mode.cells))[0]
        step = max(_CHUNK // self.rows.block.n, 1)
        self.chunks = [slice(start, start + step) for start in range(0, self.z.shape[1], step)]
        self._kept: dict[int, Jet] = {}

    def _nodes(self, chunk: slice) -> Matrix:
        """(Q, nodes, cells)."""
        nodes: Matrix = self.mode.cells[:, None] + np.einsum("abc,bk->akc", self.root, self.z[:, chunk])
        return nodes

    @cached_property
    def _passed_up(self) -> tuple[float, list[Matrix]]:
        """The value; and for each level the chance of each of its nodes given those above, (above, own, groups)."""
        given, grouping, keep = self.given, self.grouping, self.z.shape[1] * self.rows.block.n <= _KEPT
        logs: Matrix = np.empty((self.z.shape[1], self.rows.cell.size))
        chances: list[Matrix] = []
        for chunk in self.chunks:
            jet = given.loglik(given.eta(self._nodes(chunk)), int(keep))
            logs[chunk] = given.total(jet.value)
            if keep:
                self._kept[chunk.start] = jet
        for level, span in reversed(list(enumerate(grouping.spans))):
            index, (own, weights) = grouping.groups[level], gauss_hermite(self.points, span.stop - span.start)
            z = gauss_hermite(self.points, span.stop)[0]
            for centre, root in zip(self.mode.effects[level], index.pick(self.root[span, : span.stop])):
                logs -= 0.5 * (centre + z.T @ root) ** 2
            logs = logs.reshape(-1, len(weights), index.size)
            logs += (np.log(weights) + 0.5 * np.sum(own * own, axis=0))[:, None]
            top = logs.max(axis=1, keepdims=True)
            chance = np.exp(logs - top)
            chance /= (total := chance.sum(axis=1, keepdims=True))
            chances.insert(0, chance)
            logs = (top + np.log(total))[:, 0] * grouping.weights[level]
            logs = grouping.parents[level].total(logs) if level else logs
        return float(logs.sum() - self.mode.precision.log_determinant / 2), chances

    @property
    def value(self) -> float:
        return self._passed_up[0]

    @cached_property
    def posterior(self) -> list[Matrix]:
        """For each level, the chance of each of its nodes together with those above: (nodes, groups)."""
        chances = self._passed_up[1]
        joint = [chances[0][0]]
        for level, parent in self.grouping.parents.items():
            joint.append((parent.spread(joint[-1])[:, None] * chances[level]).reshape(-1, len(parent.codes)))
        return joint

    def _mean(self, chunk: slice, by_node: Mapping[object, Value], totals: dict[object, Value]) -> None:
        """Add these nodes' part of the posterior means of some row values."""
        chance = self.rows.cell.spread(self.posterior[-1][chunk])
        for key, values in by_node.items():
            _add(totals, {key: np.einsum("kn,kn->n", chance, np.broadcast_to(values, chance.shape))})

    @cached_property
    def expected(self) -> Expected:
        given, grouping, posterior = self.given, self.grouping, self.posterior[-1]
        means: dict[object, Value] = {}
        pull = np.zeros(self.mode.cells.shape)
        moments: Matrix = np.zeros(self.root.shape)
        for chunk in self.chunks:
            nodes = self._nodes(chunk)
            scores = (self._kept.pop(chunk.start, None) or given.loglik(given.eta(nodes), 1)).gradient
            by_loading = {
                ("d", a): scores[j] * self.rows.cell.spread(nodes[a]) for a, j in enumerate(given.targets)
            }
            self._mean(chunk, {**scores, **by_loading}, means)  # type: ignore[dict-item]
            slopes = (given.first(scores) - grouping.shares[:, None] * nodes) * posterior[chunk]
            pull += slopes.sum(axis=1)
            moments += self.z[:, chunk] @ slopes
        # Were the rule exact, E(z d/dz) would be minus the identity, and moving the nodes would change nothing.
        moments = grouping.gather(grouping.collect(times(transposed(self.root), moments)))
        moments *= np.tri(len(pull))[:, :, None]
        moments += transposed(moments * np.tri(len(pull), k=-1)[:, :, None]) + identity(len(pull))
        return Expected(
            {key: value for key, value in means.items() if isinstance(key, int)},
            [means["d", a] for a in range(len(pull))],
            grouping.collect(pull),
            times(times(self.root, moments), transposed(self.root)),
        )

    def louis(self, everything: Predictors) -> Matrix:
        """Louis's (1982) information in all the parameters: that of the complete data, less the scores' variance."""
        given, grouping, columns, cell = self.given, self.grouping, self.rows.block.columns, self.rows.cell
        count, chances = len(everything) - len(given.targets), self._passed_up[1]
        hessian: dict[object, Value] = {}
        missing = np.zeros((everything.width, everything.width))

        def cell_scores() -> Iterator[Matrix]:
            variables = Jet.variables([*given.fixed[:count], *given.loadings])
            for chunk in self.chunks:
                eta = [*variables[:count], *(Jet(x, order=2) for x in given.fixed[count:])]
                for j, d, u in zip(given.targets, variables[count:], nodes := self._nodes(chunk)):
                    eta[j] = eta[j] + d * cell.spread(u)
                jet = given.family.loglik(given.y, eta)
                self._mean(chunk, jet.hessian, hessian)  # type: ignore[arg-type]
                scores = {j: np.broadcast_to(g, (nodes.shape[1], columns.n)) for j, g in jet.gradient.items()}
                for k in range(nodes.shape[1]):
                    vectors = everything.vectors(columns, {j: g[k] for j, g in scores.items()})
                    yield vectors.totals(cell.codes, cell.size, given.within)

        def square(scores: Matrix, weight: Vector) -> Matrix:
            scaled = scores * np.sqrt(weight)[:, None]
            found: Matrix = scaled.T @ scaled
            return found

        def mean_scores(level: int, above: int, each: Iterator[Matrix]) -> Matrix:
            """Of the level's groups, given one node of the levels above: (groups, width)."""
            chance, mean = chances[level][above], np.zeros((grouping.groups[level].size, everything.width))
            joint = self.posterior[level].reshape(chances[level].shape)[above] * grouping.copies[level]
            for k in range(len(chance)):
                if level + 1 == len(chances):
                    scores = next(each)
                else:
                    below = mean_scores(level + 1, above * len(chance) + k, each)
                    scores = grouping.parents[level + 1].total(below.T * grouping.weights[level + 1]).T
                missing[:] += square(scores, joint[k])
                mean += scores * chance[k][:, None]
            missing[:] -= square(mean, joint.sum(axis=0))
            return mean

        mean_scores(0, 0, cell_scores())
        return everything.information(columns, hessian, self.rows.weight) - missing  # type: ignore[arg-type]


def integrate(given: Conditional, mode: Mode, points: int) -> Laplace:
    return Laplace(given, mode) if points == 1 else Quadrature(given, mode, points)

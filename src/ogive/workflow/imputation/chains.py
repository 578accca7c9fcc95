"""Chained equations (van Buuren 2007): each incomplete column is drawn in turn, given all the others."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter

import numpy as np
import polars as pl

from ogive.data.dataset import Data
from ogive.errors import DataError, listed
from ogive.numerics.arrays import Codes, Mask, Matrix, Vector, sum_by
from ogive.numerics.coded import CodedMatrix, Expansion, Pack
from ogive.workflow.imputation.draws import Sampler, by_chance, by_matching, family_of
from ogive.workflow.imputation.items import Item
from ogive.workflow.imputation.regression import Estimates, Regression

MAX_PARAMETERS = 2_000  # of one equation
_MAX_CLUSTER_CELLS = 100_000_000  # clusters times their effects times parameters
_PACK_CELLS = 128
Factor = tuple[Codes, int]


@dataclass(frozen=True, eq=False)
class Sampling:
    """What the equations take from the design."""

    weight: Vector
    numbers: Sequence[Vector] = ()
    factors: Sequence[Factor] = ()
    clusters: Codes | None = None


@dataclass(frozen=True, eq=False)
class Equation:
    item: Item
    predictors: Sequence[Item]  # those that are imputed too
    weight: Vector  # 0 in the rows that it is not fitted to
    # For a column that is the same throughout a cluster: each cluster's code, or -1.
    of_clusters: Codes | None = None
    starts: dict[bool, Estimates] = field(default_factory=dict)  # by whether it is the first pass


def _packs(factors: Sequence[Factor], start: int) -> list[Pack]:
    """A dummy for every category, with small factors sharing one code."""
    bins: list[list[Factor]] = []
    for factor in factors:
        if not bins or math.prod(size for _, size in bins[-1]) * factor[1] > _PACK_CELLS:
            bins.append([])
        bins[-1].append(factor)
    packs = []
    for members in bins:
        codes, sizes = zip(*members)
        cells, width = math.prod(sizes), sum(sizes)
        columns = np.indices(sizes).reshape(len(sizes), -1) + np.cumsum((0, *sizes[:-1]))[:, None]
        expansion = Expansion(cells, np.tile(np.arange(cells), len(sizes)), columns.ravel(), width)
        packs.append(Pack(np.ravel_multi_index(codes, sizes), expansion, start + np.arange(width)))
        start += width
    return packs


def _terms(items: Sequence[Item], state: Mapping[str, Codes]) -> tuple[list[Vector], list[Factor]]:
    """Where a predictor was never asked, that is a category of its own."""
    numbers, factors = [], []
    for item in items:
        codes = state.get(item.name)
        stays = item.unasked is not None or (item.method is None and len(item.gaps) > 0)
        if codes is None:  # not yet visited in the first pass, and so a constant that explains nothing
            codes = np.full(len(item.codes), -1 if item.values is not None else 0)
        if item.values is None:
            factors.append((np.where(codes < 0, item.size, codes) if stays else codes, item.size + stays))
        else:
            numbers += [item.scores[codes], *([(codes < 0).astype(float)] if stays else [])]
    return numbers, factors


def _in_order(items: Sequence[Item]) -> list[Item]:
    """The least incomplete first, but a filter question before those that it governs."""
    ranked = {i.name: i for i in sorted(items, key=lambda i: (len(i.gaps), i.gaps.tobytes()))}
    try:
        list(TopologicalSorter({name: item.gates for name, item in ranked.items()}).static_order())
    except CycleError as error:
        raise DataError(
            f"In skip=, {listed(dict.fromkeys(error.args[1]))} each decide whether the other was asked. State "
            "the conditions on the earlier question only."
        ) from None

    def with_gates(name: str) -> list[str]:
        return [*(n for gate in ranked[name].gates if gate in ranked for n in with_gates(gate)), name]

    return [ranked[name] for name in dict.fromkeys(n for name in ranked for n in with_gates(name))]


class Chains:
    """What all the chains share: the equations, and the fits that they start from."""

    def __init__(self, data: Data, items: Sequence[Item], sampling: Sampling, chosen: Sequence[str]) -> None:
        self.data, self.sampling, self.n = data, sampling, data.height
        self.items = {item.name: item for item in items}
        fixed = [item for item in items if item.method is None]
        numbers, factors = _terms(fixed, {item.name: item.codes for item in fixed})
        self._numbers = [*numbers, *sampling.numbers]
        self._packs = _packs(sorted([*factors, *sampling.factors], key=lambda factor: factor[1]), 1)
        visited = _in_order([item for item in items if item.method])
        self.equations = [self._equation(item, visited) for item in visited]
        for equation in self.equations:
            self._check_size(equation)
        self._warm_up(chosen)

    def _equation(self, item: Item, visited: Sequence[Item]) -> Equation:
        later, governed = visited[visited.index(item) + 1 :], {item.name}
        for other in later:
            governed |= {other.name} if governed & set(other.gates) else set()
        # A later column with the very same gaps says nothing about them, and would only slow the chain: a
        # copy or a logarithm would stop it altogether. So would a question that this one governs.
        idle = governed | {other.name for other in later if np.array_equal(other.gaps, item.gaps)}
        seen, clusters, shared = item.codes >= 0, self.sampling.clusters, None
        weight = self.sampling.weight * seen
        if np.count_nonzero(weight) < 2 or len(np.unique(item.codes[weight > 0])) < 2:
            raise DataError(f"{item.name} does not vary among the rows that have some weight. Leave it out.")
        if clusters is not None and item.unasked is None:
            shared = np.full(clusters.max() + 1, -1)
            shared[clusters[seen]] = item.codes[seen]
            if seen.sum() < (shared >= 0).sum() + 20 or np.any(shared[clusters[seen]] != item.codes[seen]):
                shared = None
            else:
                weight = (sum_by(clusters, weight, len(shared)) > 0).astype(float)
        # Scaled to Kish's effective number of rows, which is what the prior and the clusters are set against.
        weight = weight * (weight.sum() / (weight @ weight))
        return Equation(item, [other for other in visited if other.name not in idle], weight, shared)

    def _check_size(self, equation: Equation) -> None:
        item, clusters = equation.item, self.sampling.clusters
        k = family_of(str(item.method), min(item.size, MAX_PARAMETERS))[1]
        size = k * self._matrix(equation, {}).width
        groups = 0 if clusters is None else int(clusters.max()) + 1
        if size > MAX_PARAMETERS or groups * k * size > _MAX_CLUSTER_CELLS:
            most = min(MAX_PARAMETERS, _MAX_CLUSTER_CELLS // max(groups * k, 1))
            raise DataError(
                f"The model that imputes {item.name} would have {size:,} parameters, and {most:,} is the most. "
                "Name fewer columns in predictors=, or merge categories with data.recode()."
            )

    def _matrix(self, equation: Equation, state: Mapping[str, Codes]) -> CodedMatrix:
        numbers, factors = _terms(equation.predictors, state)
        start = 1 + sum(len(pack.columns) for pack in self._packs)
        packs = [*self._packs, *_packs(factors, start)]
        start += sum(size for _, size in factors)
        dense = np.array([*self._numbers, *numbers]).reshape(-1, self.n)
        return CodedMatrix(self.n, start + len(dense), dense, start + np.arange(len(dense)), packs, 0)

    def _fit(self, equation: Equation, state: Mapping[str, Codes], start: Estimates | None) -> Regression:
        item, X, clusters, codes = equation.item, self._matrix(equation, state), self.sampling.clusters, None
        if (codes := equation.of_clusters) is not None and clusters is not None:
            totals = X.totals(np.ones(self.n), clusters, len(codes))
            X, clusters = CodedMatrix.of((totals / totals[:, :1]).T), None
        codes = item.codes if codes is None else codes
        y = item.scores[codes] if item.method == "pmm" else np.maximum(codes, 0).astype(float)
        family, k = family_of(str(item.method), item.size if item.method != "pmm" else 0)
        return Regression(family, k, X, y, equation.weight, clusters).fit(start, item.name)

    def _settled(self, equation: Equation, state: Mapping[str, Codes]) -> Regression:
        """Fitted from nothing, until the clusters' variance has settled."""
        fit = self._fit(equation, state, None)
        for _ in range(20 if fit.groups else 0):
            if np.allclose(1 / (moved := fit.estimates()).precisions, 1 / fit.precisions, 0.05, 1e-3):
                break
            fit = self._fit(equation, state, moved)
        return fit

    def _warm_up(self, chosen: Sequence[str]) -> None:
        """Two passes that no imputation uses, to choose the models and find starting values."""
        rng = np.random.default_rng(0)
        state: dict[str, Codes] = {}
        for first in (True, False)[: len(self.equations)]:
            for j, equation in enumerate(self.equations):
                fit, item = self._settled(equation, state), equation.item
                last = not first or len(self.equations) == 1
                if last and item.method == "mlogit" and item.variable.order and item.name not in chosen:
                    # An order is often declared only to arrange a table, so the data must bear it out.
                    ordered = replace(equation, item=replace(item, method="ologit"), starts={})
                    rival = self._settled(ordered, state)
                    if rival.loglik - rival.df > fit.loglik - fit.df:
                        self.equations[j], equation, fit = ordered, ordered, rival
                equation.starts[first] = fit.estimates()
                self._draw(equation, fit, state, rng)

    def _never_asked(self, item: Item, state: Mapping[str, Codes]) -> Mask:
        """Given the imputed answers to its filter questions."""
        assert item.skip is not None and item.unsure is not None
        frame = self.data.rows.load(item.skip.meta.root_names())
        frame = frame.with_columns(
            self.items[name].decoded(state[name]) for name in item.gates if name in state
        )
        return np.asarray(frame.select(item.skip.fill_null(True)).to_series().to_numpy() & item.unsure)

    def _draw(
        self, equation: Equation, fit: Regression, state: dict[str, Codes], rng: np.random.Generator
    ) -> None:
        item, shared = equation.item, equation.of_clusters
        known = item.codes if shared is None else shared
        sample: Sampler = (
            by_matching(fit, rng, known, item.scores[:-1]) if item.method == "pmm" else by_chance(fit, rng)
        )
        gaps = item.gaps if shared is None else np.flatnonzero(shared < 0)
        if item.gates:
            gaps = gaps[~self._never_asked(item, state)[gaps]]
        codes = known.copy()
        codes[gaps] = sample(gaps)
        state[item.name] = codes if shared is None else codes[self.sampling.clusters]
        # Someone who answered a later question must have passed this filter.
        followers = [other for other in self.items.values() if item.name in other.gates]
        for _ in range(200 if followers and shared is None else 0):
            clashes = [self._never_asked(other, state) & (other.codes >= 0) for other in followers]
            if not len(gaps := gaps[np.any(clashes, axis=0)[gaps]]):
                break
            codes[gaps] = sample(gaps)

    def run(self, seed: np.random.SeedSequence, passes: int) -> tuple[dict[str, Codes], dict[str, Matrix]]:
        """One chain: the codes that it ends with, and each pass's mean and sd of the imputed values."""
        rng = np.random.default_rng(seed)
        state: dict[str, Codes] = {}
        latest: dict[str, Estimates | None] = {}
        trace = {equation.item.name: np.full((passes, 2), np.nan) for equation in self.equations}
        for turn in range(passes):
            for equation in self.equations:
                item = equation.item
                start = latest[item.name] if turn > 1 else equation.starts.get(turn == 0)
                if start and turn == passes - 1:  # the draws that are kept get their exact covariance
                    start = replace(start, curvature=None)
                fit = self._fit(equation, state, start)
                latest[item.name] = fit.estimates()
                self._draw(equation, fit, state, rng)
                if len(drawn := (own := state[item.name][item.gaps])[own >= 0]):
                    values = drawn + 1.0 if item.values is None else item.values[drawn]
                    trace[item.name][turn] = values.mean(), values.std()
        return state, trace

    def completed(self, state: Mapping[str, Codes], targets: Sequence[str]) -> Data:
        filled = [pl.lit(self.items[name].decoded(state[name])) for name in targets if name in state]
        return self.data.with_rows(self.data.rows.with_columns(filled))

"""Categories that have no order."""

from collections.abc import Sequence
from functools import reduce
from itertools import combinations_with_replacement
from operator import add
from typing import Any, NamedTuple

import numpy as np

from ogive.families.categorical import Categorical
from ogive.families.family import Wording
from ogive.families.glm import Binomial
from ogive.numerics.arrays import Matrix, Vector
from ogive.numerics.jet import Jet, Value, compose


class _Chances(Sequence[Jet]):
    """Each probability is made when it is read: all their Hessians take the cube of the number of categories."""

    def __init__(self, log_base: Jet, log_odds: Sequence[Jet]) -> None:
        self.log_base, self.log_odds = log_base, log_odds

    def __len__(self) -> int:
        return len(self.log_odds)

    def __getitem__(self, at: Any) -> Any:
        if isinstance(at, slice):
            return _Chances(self.log_base, self.log_odds[at])
        return (self.log_base + self.log_odds[at]).exp()


class Multinomial(Categorical):
    """A predictor for each category but the base: its log odds against the base."""

    wording = Wording("Multinomial logistic regression", "Log odds", "Relative risk ratio")

    def __init__(self, categories: Sequence[str], base: int = 0) -> None:
        super().__init__(categories)
        self.base, self.others = base, [j for j in range(len(categories)) if j != base]

    @staticmethod
    def _shares(eta: Sequence[Jet]) -> tuple[Value, list[Value]]:
        """The log probability of the base, and the probabilities of the others."""
        top = reduce(np.maximum, (jet.value for jet in eta), np.zeros(()))
        odds = [np.exp(jet.value - top) for jet in eta]
        inverse = 1 / sum(odds, np.exp(-top))
        return np.log(inverse) - top, [each * inverse for each in odds]

    @staticmethod
    def _curvature(eta: Sequence[Jet], p: Sequence[Value]) -> dict[tuple[int, int], Value]:
        """The Hessian of any category's log probability."""
        pairs = combinations_with_replacement(range(len(p)), 2) if any(j.order > 1 for j in eta) else ()
        return {(j, k): p[j] * (p[j] - 1 if j == k else p[k]) for j, k in pairs}

    def loglik(self, y: Matrix, eta: Sequence[Jet]) -> Jet:
        (value, p), chosen = self._shares(eta), [(y[0] == j).astype(float) for j in self.others]
        value = sum((own * jet.value for own, jet in zip(chosen, eta)), value)
        return compose(eta, value, [own - share for own, share in zip(chosen, p)], self._curvature(eta, p))

    def probabilities(self, eta: Sequence[Jet]) -> Sequence[Jet]:
        value, p = self._shares(eta)
        log_base = compose(eta, value, [-share for share in p], self._curvature(eta, p))
        return _Chances(log_base, [*eta[: self.base], Jet(0.0), *eta[self.base :]])

    def start(self, means: Vector) -> Sequence[float]:
        logs = np.log(np.maximum(means, 1e-10))
        return list(logs[self.others] - logs[self.base])


class Split(NamedTuple):
    """The positions of the categories on either side of a fork."""

    left: tuple[int, ...]
    right: tuple[int, ...]


class Dichotomies(Categorical):
    """A tree of binary logits. Each predictor is the log odds of a right side."""

    wording = Wording("Nested logistic regression", "Log odds", "Odds ratio")

    def __init__(self, categories: Sequence[str], splits: Sequence[Split]) -> None:
        super().__init__(categories)
        self.splits, self._fork = splits, Binomial("logit")

    def loglik(self, y: Matrix, eta: Sequence[Jet]) -> Jet:
        inside, parts = self.moments(y), []
        for (left, right), jet in zip(self.splits, eta):
            # A row that does not reach a fork has no trials there.
            events = inside[list(right)].sum(axis=0)
            parts.append(
                self._fork.loglik(np.array([events, events + inside[list(left)].sum(axis=0)]), [jet])
            )
        return reduce(add, parts)

    def probabilities(self, eta: Sequence[Jet]) -> Sequence[Jet]:
        found = [Jet(1.0)] * len(self.categories)
        for split, jet in zip(self.splits, eta):
            for side, chance in zip(split, ((-jet).expit(), jet.expit())):
                for j in side:
                    found[j] = found[j] * chance
        return found

    def start(self, means: Vector) -> Sequence[float]:
        shares = np.maximum(means, 1e-10)
        return [np.log(shares[list(right)].sum() / shares[list(left)].sum()) for left, right in self.splits]

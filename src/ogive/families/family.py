"""What a likelihood declares. It sees the outcome and the linear predictors, and nothing else."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass

from ogive.numerics.arrays import Matrix, Vector
from ogive.numerics.jet import Jet, Value


@dataclass(frozen=True)
class Wording:
    """What a model and its coefficients are called."""

    model: str  # "Logistic regression"
    coefficient: str = "Coefficient"  # "Log odds"
    ratio: str = "exp(b)"  # "Odds ratio"
    sources: tuple[str, ...] = ()  # that a paper cites for it: see post/writing/references.py
    ratio_of: str = ""  # "hazard", where findings are best told as ratios of that


@dataclass(frozen=True)
class Prediction:
    """A quantity that follows from the linear predictors: one value, or one for each of `outcomes`."""

    heading: str  # "Probability"
    function: Callable[[Sequence[Jet]], Sequence[Jet]]
    outcomes: Sequence[str] | None = None
    # From y, the values of which it is the expectation, if there are any.
    observed: Callable[[Matrix], Sequence[Vector]] | None = None


class Family(ABC):
    """The distribution of an outcome y (c, n), given K linear predictors.

    Cut points, alpha and sigma are predictors too, on an unbounded scale. A predictor is a scalar, a
    vector (n,) or a stack (..., n) for replicates or quadrature points, so methods must broadcast.
    """

    wording: Wording
    least_squares = False  # errors and tests follow the conventions of linear regression
    quadratic = False  # the log likelihood's curvature in its one predictor is always -1
    estimates_dispersion = False  # `loglik` is to be divided by a dispersion
    has_likelihood = True  # false for a quasi-likelihood
    binary = False
    latent_variance: float | None = None  # of the error in the latent outcome, where that is fixed
    against_separation = ""  # a further way out, as in ", or pass firth=True"
    costly = False  # its rows take so long that a gradient is hardly quicker than the information
    held_at_first: tuple[int, ...] = ()  # the predictors that wait at each of `starts` until the rest settle

    @abstractmethod
    def loglik(self, y: Matrix, eta: Sequence[Jet]) -> Jet:
        """Each row's log likelihood, less `constant`."""

    def constant(self, y: Matrix, dispersion: float) -> Value:
        """The part that moves no estimate, but makes AIC comparable across families."""
        return 0.0

    def scores(self, y: Matrix, eta: Sequence[Value]) -> Mapping[int, Value]:
        """The gradient of `loglik`, by predictor."""
        return self.loglik(y, Jet.variables(eta, 1)).gradient

    def moments(self, y: Matrix) -> Matrix:
        """Functions of the outcome, (m, n), whose means `start` needs."""
        return y

    @abstractmethod
    def start(self, means: Vector) -> Sequence[float]:
        """A constant for each predictor, near the best."""

    def starts(self, means: Vector) -> Sequence[Sequence[float]]:
        """One from each part of the space, where the likelihood can have several peaks."""
        return [self.start(means)]

    @property
    @abstractmethod
    def predictions(self) -> Mapping[str, Prediction]:
        """The choices of `predict=`. The first is the default."""

    def variance(self, y: Matrix, eta: Sequence[Value]) -> Value | None:
        """Of the default prediction's `observed` value, before any dispersion."""
        return None

    def saturated(self, y: Matrix) -> Value | None:
        """The greatest value of `loglik` for each row, if deviance is defined."""
        return None

    def saturated_beside(self, y: Matrix, eta: Sequence[Value]) -> Value | None:
        """The same with the ancillary parameters held as they are, for deviance residuals."""
        return self.saturated(y)

    def cdf(self, y: Matrix, eta: Sequence[Value], dispersion: Value) -> tuple[Value, Value] | None:
        """P(Y < y) and P(Y <= y), for quantile residuals. A family of categories need not declare it."""
        return None

    @property
    def lineage(self) -> Hashable:
        """Equal for families that differ only in their predictors' terms."""
        return self.wording.model

    @property
    def special_cases(self) -> Mapping[Hashable, bool]:
        """The lineages that it becomes without its further equations; true if at the edge of their range."""
        return {}

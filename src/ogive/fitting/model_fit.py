"""What every fitted model declares, so that no tool needs to know which model it has."""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Protocol, Self

import numpy as np
import polars as pl

from ogive.errors import DataError, UnsupportedError, check_choice, listed
from ogive.families.family import Wording
from ogive.fitting.nesting import Nesting, nested_predictors
from ogive.fitting.predictors import Predictors
from ogive.fitting.residuals import Residual
from ogive.fitting.response import Response, linear_response
from ogive.formula.atoms import Factor, Number
from ogive.formula.needs import Needs, union
from ogive.inference.fit import Fit, Quantity
from ogive.inference.scales import SCALES
from ogive.inference.standard_errors import StandardErrors
from ogive.numerics.arrays import Matrix, Vector
from ogive.tables.labels import Labels, TermLabel
from ogive.tables.prose import quoted
from ogive.variables.block import Block
lazy from ogive.fitting.durations.partial import Partial
lazy from ogive.fitting.tables.solution import Solution
lazy from ogive.fitting.trees.fit import TreeFit

# Statistics that are computed together, and only when one of them is asked for.
type Measures = Mapping[tuple[str, ...], Callable[[], Sequence[float | None]]]


@dataclass(frozen=True, eq=False)
class Term:
    """Coefficients that are tested together."""

    equation: str
    name: str  # "race"
    title: str
    labels: Mapping[str, TermLabel]  # by coefficient, with any reference category
    role: Literal["slope", "intercept", "ancillary"] = "slope"
    main: bool = True
    variables: tuple[str, ...] = ()
    categories: Sequence[str] | None = None  # of a factor's main effect, one for each label
    smooth: bool = False  # its coefficients are penalised and mean nothing singly, so tables leave them out

    @property
    def coefficients(self) -> list[str]:
        return [name for name, label in self.labels.items() if not label.reference]


class RandomEffects(Protocol):
    """What a model with random effects declares about them: see fitting/mixed/variances.py."""

    @property
    def has_slopes(self) -> bool: ...

    def labels(self) -> Labels: ...

    def components(self) -> Quantity: ...

    def intraclass(self) -> Quantity: ...

    def effects(self) -> pl.DataFrame: ...

    def covariances(self) -> dict[tuple[Hashable, frozenset[str]], Vector]: ...


@dataclass(frozen=True, eq=False)
class Smooth:
    """A penalised curve. A term has one for each category that it is crossed with."""

    equation: str
    name: str
    title: str
    number: Number
    rows: Sequence[int]  # its places among the coefficients
    edf: float


class ModelFit(Fit):
    """The defaults suit a model whose parameters are those of its linear predictors."""

    predictors: Predictors
    wording: Wording
    outcome_title: str
    notes: Sequence[str] = ()  # for its tables
    usual_errors: str | None = None  # the `vce` when the user names none
    binary = False
    log_odds = False  # its main coefficients are log odds
    latent_variance: float | None = None
    risk_sets: Partial | None = None  # of a model that multiplies a free baseline hazard
    random: RandomEffects | None = None
    at_edge: frozenset[int] = frozenset()  # the predictors whose best value is at the end of their range

    @property
    def title(self) -> str:
        return f"{self.wording.model} of {self.outcome_title}"

    @property
    def subject(self) -> str:
        """What it is a model of, for a sentence."""
        return quoted(self.outcome_title)

    names_method = False  # beneath its tables, since it has several

    @property
    def method(self) -> str:
        """How it was fitted, to follow "by"."""
        if self.sums_squares:
            return "least squares"
        return "maximum likelihood" if self.has_likelihood else "quasi-likelihood"

    # Coefficients

    @cached_property
    def terms(self) -> Sequence[Term]:
        terms = []
        for predictor in self.predictors:
            e = predictor.equation
            if e.term:
                label = TermLabel(e.label or e.term)
                terms.append(Term(e.name, e.term, label.text, {e.term: label}, "ancillary", False))
                continue
            for t in predictor.coding.terms[e.constant != "free" :]:
                role: Literal["slope", "intercept"] = "slope" if t.atoms else "intercept"
                categories = t.factor.levels.names if t.factor else None
                terms.append(
                    Term(e.name, t.name, t.title, t.labels, role, e.main, t.variables, categories, t.smooth)
                )
        return terms

    def coefficients(self) -> Quantity:
        """The printed estimates, keyed by equation and term, in the order of `terms`."""
        values, rows, scales = [], [], []
        for j, predictor in enumerate(self.predictors):
            equation, identified = predictor.equation, predictor.identified
            jacobian = np.zeros((len(identified.kept), len(self.params)))
            jacobian[:, predictor.span] = identified.coefficients
            for absorbed in (self.predictors[k] for k in equation.absorbs):
                jacobian[0, absorbed.span] -= absorbed.identified.coefficients[0]
            scale, first = SCALES[equation.scale], int(equation.constant != "free")
            value = scale.back(np.where(identified.kept, jacobian @ self.params, np.nan))
            if j in self.at_edge:
                value, jacobian = np.round(value, 3), jacobian * np.nan
            elif equation.scale != "identity":
                jacobian /= scale.slope(value)[:, None]
            values.append(value[first:])
            rows.append(jacobian[first:])
            scales += [equation.scale] * (len(value) - first)
        names = [(term.equation, name) for term in self.terms for name in term.coefficients]
        keys = {"equation": [equation for equation, _ in names], "term": [name for _, name in names]}
        return Quantity(keys, np.concatenate(values), np.vstack(rows), scales=scales, always_estimable=True)

    @property
    def smooths(self) -> Sequence[Smooth]:
        return ()

    @property
    def tree(self) -> TreeFit | None:
        """Itself, if its predictions come from splits."""
        return None

    def working_correlation(self) -> tuple[Sequence[str], Matrix] | None:
        """The names of a group's rows, and the correlations between them that the estimator works with."""
        return None

    def tested(self, rows: Sequence[int]) -> Matrix:
        """The combinations of these coefficients that a test of their being zero looks at."""
        return np.eye(len(rows))

    @property
    def partialled(self) -> Predictors:
        """Its predictors, whose columns have lost what any effects without coefficients explain."""
        return self.predictors

    def outcome_sd(self) -> float:
        """What standardises the outcome: by default the latent outcome's standard deviation."""
        if self.latent_variance is None:
            raise UnsupportedError(
                "This model's coefficients are not on the scale of an outcome, observed or latent, with one "
                'standard deviation. Use standardize="x".'
            )
        explained = self.sample.sd(lambda block: self.response(scale="link").values(block.columns)[0])
        return float(np.sqrt(explained**2 + self.latent_variance))

    # Predictions

    @property
    def covariates(self) -> Needs:
        """The variables that have effects."""
        return self.predictors.needs

    @property
    def variables(self) -> list[str]:
        """The same, in the formula's order."""
        known = self.covariates.factors + self.covariates.numbers
        ordered = [name for term in self.terms for name in term.variables if name in known]
        return list(dict.fromkeys([*ordered, *known]))

    @property
    def inputs(self) -> Needs:
        """All that a prediction reads."""
        return union([self.covariates, *(p.offset.needs for p in self.predictors if p.offset)])

    def factor(self, name: str) -> Factor:
        """A factor among the covariates, with its reference category."""
        used = (d.factor for p in self.predictors for term in p.coding.terms for d in term.dummies)
        return next((f for f in used if f.name == name), Factor(name, self.sample.levels[name]))

    usual_change: str | None = None  # the `change` of a number's effect, where predictions have no slopes
    without_effects: str | None = None  # why setting a variable to a value means nothing, and what to use

    def check_effects(self) -> None:
        if self.without_effects:
            raise UnsupportedError(self.without_effects)

    response_options: tuple[str, ...] = ()  # that `predicted` takes
    needs_options = False  # its default prediction cannot do without one of them

    def response(self, predict: str | None = None, scale: str = "response", **options: Any) -> Response:
        check_choice("scale", scale, ("response", "link"))
        if unknown := [f"{name}=" for name in options if name not in self.response_options]:
            own = f" Its own are {listed(f'{o}=' for o in self.response_options)}." * bool(
                self.response_options
            )
            raise DataError(f"{listed(unknown)} is not an option here for this model.{own}")
        if scale == "link" and predict is not None:
            raise DataError(
                f'scale="link" is the linear predictor, so it cannot go with predict={predict!r}.'
            )
        return self.linear() if scale == "link" else self.predicted(predict, **options)

    def linear(self) -> Response:
        return linear_response(self.predictors, self.params)

    @abstractmethod
    def predicted(self, predict: str | None, **options: Any) -> Response:
        """The quantity that `predict` names, or the default one."""

    # Rows. Residuals are the default response's `observed` less its values, scaled by what follows.

    precision_weights = False  # the weights are inverse variances, and say nothing of the sampling

    def outcome_variance(self, block: Block) -> Vector | float | None:
        """Of each row's observed value, before `dispersion`. Shares of categories need not declare it."""
        return 1.0 if self.least_squares else None

    def unit_deviances(self, block: Block) -> Vector | None:
        """Each row's part of the deviance."""
        return self.response().residuals(block.columns)[0] ** 2 if self.sums_squares else None

    def outcome_cdf(self, block: Block) -> tuple[Vector, Vector] | None:
        """The fitted P(Y < y) and P(Y <= y); for a censored row, P(Y <= y) at the two ends of its range."""
        return None

    def own_residuals(self) -> Mapping[str, Residual]:
        """Kinds that add to the general ones or replace them. The first is then the default."""
        return {}

    def hat(self) -> Callable[[Block], Vector]:
        """The leverage that diagnostics report."""
        return self.leverage

    # Fit, and comparison with other models

    @property
    def counts(self) -> Mapping[str, float]:
        """The sizes that go beneath every table."""
        return {"n": round(self.sample.n)}

    @property
    def df_model(self) -> int:
        return sum(p.slopes for p in self.predictors if p.equation.main)

    def trials(self, block: Block) -> Vector | float:
        """How many events each row of a binary model could have had."""
        return 1.0

    has_criterion = False
    has_likelihood = False  # a quasi-likelihood has only the criterion
    has_pseudo_r2 = True  # given a likelihood, and unless it is fitted by least squares
    sums_squares = False  # the criterion is minus half the residual sum of squares

    @property
    def criterion(self) -> float:
        """What was maximised, with weights of mean 1. `bread / sample.scale` is its inverse information."""
        raise self._no_likelihood()

    @property
    def dispersion(self) -> float:
        """What divides the criterion to make it a log likelihood in tests."""
        return 1.0

    @property
    def likelihood_dispersion(self) -> float:
        """What divides it in `loglik`."""
        return 1.0

    @property
    def loglik(self) -> float:
        """With every constant, and weights of mean 1."""
        return self.criterion

    def measures(self) -> Measures:
        """Statistics of its own, which add to the general ones or replace them."""
        return {}

    headline: Sequence[str] = ()  # the statistics by which it is judged, if they are not the usual ones
    without_statistics: Sequence[str] = ()  # general ones that mean nothing for it
    unlisted: Sequence[int] = ()  # parameters that are no coefficients, but count as slopes do in AIC
    tests_fit = False  # it has `lack_of_fit`

    @property
    def table(self) -> Solution | None:
        """The fitted table, if it is a model of one."""
        return None

    def lack_of_fit(self, errors: StandardErrors) -> dict[str, Any]:
        """Its test against the saturated model."""
        raise NotImplementedError

    def implied(self, constraints: Matrix) -> Matrix:
        """The constraints, and one on each parameter that has no part to play under them."""
        return constraints

    def restricted(self, constraints: Matrix) -> Self:
        """The best fit for which `constraints @ params` is zero."""
        raise self._no_likelihood()

    def null_model(self) -> Self:
        """Without the slopes of the main equations."""
        slopes = [i for p in self.predictors if p.equation.main for i in range(p.start + 1, p.span.stop)]
        return self.restricted(np.eye(len(self.params))[slopes])

    def comparable(self, others: Sequence[ModelFit] = ()) -> Self:
        """A fit whose likelihood can be set against these others', or by default against any."""
        return self

    @property
    def lineage(self) -> Hashable:
        """Equal for models that differ only in their terms."""
        return self.wording.model

    @property
    def special_cases(self) -> Mapping[Hashable, bool]:
        """The lineages that it becomes without its further equations; true if at the edge of their range."""
        return {}

    @property
    def nested_by(self) -> Predictors:
        """The predictors whose columns decide what it nests in."""
        return self.predictors

    def nesting(self, smaller: ModelFit) -> Nesting | None:
        """How another model of the same outcome on the same rows is a special case of this one, if it is."""
        edge = {self.lineage: False, **self.special_cases}.get(smaller.lineage)
        if edge is None or smaller.outcome_title != self.outcome_title:
            return None
        constraints = nested_predictors(self.nested_by, smaller.nested_by, self.sample, smaller.sample)
        if constraints is None:
            return None
        return Nesting(np.pad(constraints, ((0, 0), (0, len(self.params) - constraints.shape[1]))), edge)

    @property
    def df_tested(self) -> float:
        """Its parameters, as a test against another model counts them."""
        return self.rank

    def df_over(self, smaller: ModelFit, nesting: Nesting) -> float:
        """How many more parameters it has in effect than a fit that nests in it."""
        return len(nesting.constraints)

    def separate_cuts(self) -> ModelFit:
        """A binary model at each cut of an ordered outcome. Its equations that are not main hold differences."""
        raise UnsupportedError(
            "Brant's test compares independent rows' binary models at each cut of an ordered outcome, so it "
            "follows ologit or oprobit without random effects. For dependent rows use cluster= there."
        )

    def _no_likelihood(self) -> UnsupportedError:
        return UnsupportedError(
            f"{self.wording.model} maximises no likelihood, so it has no likelihood-ratio test. Use a Wald test."
        )

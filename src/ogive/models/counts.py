"""Models of counts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np

from ogive.errors import DataError, UnsupportedError, listed
from ogive.families.family import Family
from ogive.families.glm import Poisson
from ogive.fitting.model_fit import ModelFit
from ogive.fitting.outcome import Outcome, amount, amount_needs
from ogive.fitting.predictors import Equation, ancillary
from ogive.fitting.request import MixedOptions, PanelOptions, Request
from ogive.fitting.rowwise import Likelihood, RowwiseFit
from ogive.formula.needs import formula_needs
from ogive.inference.sample import Sample
from ogive.models.estimators import Plan, fit_plan
from ogive.models.model import Model, fit_model
from ogive.numerics.arrays import Matrix
from ogive.variables.block import Block
lazy from ogive.families.negative_binomial import NegativeBinomial
lazy from ogive.families.zeros import Hurdle, Inflated, Truncated
lazy from ogive.fitting.searched import SearchedFit

_NO_EXCESS = "it has no more zeros than the count part expects. Leave inflate= out, or use hurdle=, which allows fewer."
ALPHA = replace(
    ancillary("alpha", "Overdispersion (alpha)", "log", edge=True),
    if_endless="its positive counts are more skewed than any negative binomial's. Use og.poisson with "
    'vce="robust", or band the counts with data.cut(...) and use og.ologit.',
)


@dataclass(frozen=True)
class Counts:
    """The estimator of a count family, with its ancillary parameters and what becomes of its zeros."""

    family: Family
    ancillaries: Sequence[Equation]
    exposure: str | None
    inflate: str | None
    hurdle: str | None
    truncated: bool

    def __post_init__(self) -> None:
        if not isinstance(self.truncated, bool):
            raise DataError(
                f"truncated={self.truncated!r} must be True, for counts that cannot be 0, or False."
            )
        if (self.inflate is not None) + (self.hurdle is not None) + self.truncated > 1:
            raise DataError(
                "inflate=, hurdle= and truncated= are rival accounts of the zeros. Give one of them."
            )

    @property
    def wrapped(self) -> bool:
        return self.truncated or self.inflate is not None or self.hurdle is not None

    def __call__(self, request: Request) -> ModelFit:
        if self.wrapped and request.options.get("absorb"):
            raise UnsupportedError(
                "With inflate=, hurdle= or truncated=, fixed effects cannot be conditioned out, and small groups "
                "bias the estimates. Put large groups in the formula, C(group), or use plain og.poisson."
            )
        name, text = ("inflate", self.inflate) if self.hurdle is None else ("hurdle", self.hurdle)
        zeros = (
            []
            if text is None
            else [Equation(name, request.side(name, text), main=False, if_endless=_NO_EXCESS)]
        )
        needs = amount_needs(request.outcome, request.data) | request.needs(self.exposure)
        for equation in zeros:
            needs |= formula_needs(equation.formula, request.data)

        def learn(sample: Sample) -> Likelihood:
            y, family = amount(request.outcome, sample, 0.0), self.family
            main = Equation("main", request.formula, offset=request.offset(self.exposure))
            self._check(y, sample)
            if self.wrapped:
                kinds = {f"{y.name} = 0": lambda y: y[0] == 0} if zeros else {}
                y = replace(y, kinds=kinds | {f"{y.name} above 1": lambda y: y[0] > 1})
            if self.truncated:
                family = Truncated(family)
            elif self.hurdle is not None:
                family = Hurdle(family)
                main = replace(main, bears_on=lambda columns: 1.0 * (y.values(columns)[0] > 0))
            elif self.inflate is not None:
                family = Inflated(family)
            return Likelihood(family, y, [main, *zeros, *self.ancillaries])

        return fit_plan(request, Plan(needs, learn, fit=RowwiseFit if self.inflate is None else SearchedFit))

    def _check(self, outcome: Outcome, sample: Sample) -> None:
        name, wrapped = outcome.name, self.wrapped

        def kinds(block: Block) -> tuple[Matrix, list[float]]:
            y = outcome.values(block.columns)[0]
            counts = np.array([np.count_nonzero(kind) for kind in (y == 0, y > 0, y > 1)], float)
            return counts, list(y[y != np.round(y)][:1]) if wrapped else []

        (zeros, positive, many), fractions = sample.blocks.sum(kinds)
        if not positive:
            raise DataError(f"{name} is 0 in every row used, so there is nothing to explain.")
        if not wrapped:
            return
        if fractions:
            raise DataError(
                f"{name} must hold whole counts in this model, but holds {listed((f'{v:g}' for v in fractions), 3)}. "
                "For amounts with zeros use og.twopart."
            )
        if self.truncated and zeros:
            raise DataError(
                f"truncated=True is for counts that cannot be 0, but {name} is 0 in {zeros:,.0f} rows. Use "
                f"hurdle= to model them, or leave them out: data.filter(og.col({name!r}) > 0)."
            )
        if not self.truncated and not zeros:
            raise DataError(
                f"{name} is never 0, so there are no zeros for inflate= or hurdle= to explain. Leave the option "
                "out, or pass truncated=True if zeros could not be observed."
            )
        if not many:
            raise DataError(
                f"{name} is never above 1, so the size of a count cannot be modelled. Use og.logit."
            )


def poisson(
    formula: str,
    data: Any,
    *,
    exposure: str | None = None,
    inflate: str | None = None,
    hurdle: str | None = None,
    truncated: bool = False,
    **options: Unpack[PanelOptions],
) -> Model:
    """Poisson regression, for counts and rates.

    Args:
        formula: Such as `"visits ~ educ + age"`.
        data: Data, whose design is used if it has one, or a frame.
        exposure: A column of the time or population at risk, whose log is an offset.
        inflate: A formula such as `"~ age"` for the log odds of a sure zero.
        hurdle: A formula for the log odds of a positive count. The main equation is then for those counts.
        truncated: Zeros could not be observed.
        **options: See `Options`, `MixedOptions` and `PanelOptions`.
    """
    estimator = Counts(Poisson(), [], exposure, inflate, hurdle, truncated)
    return fit_model(estimator, formula, data, options, PanelOptions)


def negbin(
    formula: str,
    data: Any,
    *,
    exposure: str | None = None,
    inflate: str | None = None,
    hurdle: str | None = None,
    truncated: bool = False,
    **options: Unpack[MixedOptions],
) -> Model:
    """Negative binomial regression, with variance mu + alpha mu². Its options are those of `poisson`.

    Counts that are not overdispersed give an alpha of 0, and the Poisson estimates.
    """
    estimator = Counts(NegativeBinomial(), [ALPHA], exposure, inflate, hurdle, truncated)
    return fit_model(estimator, formula, data, options, MixedOptions)

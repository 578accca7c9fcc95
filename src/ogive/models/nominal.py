"""Models of categories that have no order."""

from collections.abc import Callable, Sequence
from typing import Any, Unpack

import numpy as np

from ogive.errors import DataError, listed
from ogive.fitting.model_fit import ModelFit
from ogive.fitting.predictors import Equation
from ogive.fitting.request import Options, Request
from ogive.fitting.rowwise import Likelihood
from ogive.inference.sample import Sample
from ogive.models.estimators import Plan, fit_plan
from ogive.models.model import Model, fit_model
from ogive.numerics.arrays import Vector
from ogive.variables.block import Columns
from ogive.variables.levels import Levels
lazy from ogive.families.nominal import Dichotomies, Multinomial, Split
lazy from ogive.fitting.categories import categories, category_needs

MAX_CATEGORIES = 50


def _fitted(request: Request, learn: Callable[[Sample], Likelihood]) -> ModelFit:
    request.refuse_random_effects("A model of unordered categories")
    return fit_plan(request, Plan(category_needs(request.outcome, request.data) | request.needs(), learn))


def mlogit(formula: str, data: Any, *, base: object = None, **options: Unpack[Options]) -> Model:
    """Multinomial logistic regression: an equation for the log odds of each category against the base.

    Args:
        formula: Such as `"party ~ educ + age"`.
        data: Data, whose design is used if it has one, or a frame.
        base: The label or code of the category that has no equation. By default the first.
        **options: See `Options`. An offset is added to every equation.
    """

    def estimator(request: Request) -> ModelFit:
        def learn(sample: Sample) -> Likelihood:
            outcome, levels = categories(request.outcome, sample, MAX_CATEGORIES)
            chosen = base if base is not None or not request.outcome.calls("C") else _reference(request)
            family = Multinomial(levels.names, 0 if chosen is None else levels.find(chosen))
            equations = [
                Equation(levels.names[j], request.formula, offset=request.offset()) for j in family.others
            ]
            return Likelihood(
                family, outcome, equations, [f"The base outcome is {levels.names[family.base]!r}."]
            )

        return _fitted(request, learn)

    return fit_model(estimator, formula, data, options)


def _reference(request: Request) -> object:
    """The category in `C(y, ref=...)`."""
    node = request.outcome.bind("x", "ref").get("ref")
    return node and node.value


def nested_logit(formula: str, data: Any, *, splits: Sequence[Any], **options: Unpack[Options]) -> Model:
    """A tree of binary logits, each among those who reach its fork. For nests of choices see `clogit`.

    Args:
        formula: Such as `"work ~ children + age"`.
        data: Data, whose design is used if it has one, or a frame.
        splits: The categories in nested pairs, `("None", ("Part", "Full"))`. Each pair has an equation for
            the log odds of its right side.
        **options: See `Options`. An offset is added to every equation.
    """

    def estimator(request: Request) -> ModelFit:
        def learn(sample: Sample) -> Likelihood:
            outcome, levels = categories(request.outcome, sample, MAX_CATEGORIES)
            forks = _forks(splits, levels)
            equations = [
                Equation(
                    "|".join("+".join(levels.names[j] for j in side) for side in fork),
                    request.formula,
                    offset=request.offset(),
                    bears_on=_among(outcome.name, fork.left + fork.right),
                )
                for fork in forks
            ]
            note = "Each equation is for its right side against its left, among those on either."
            return Likelihood(Dichotomies(levels.names, forks), outcome, equations, [note])

        return _fitted(request, learn)

    return fit_model(estimator, formula, data, options)


def _among(name: str, positions: tuple[int, ...]) -> Callable[[Columns], Vector]:
    return lambda columns: np.isin(columns.codes[name], positions).astype(float)


def _forks(splits: object, levels: Levels) -> list[Split]:
    """The tree's forks, each before those beneath it."""
    example = 'Write nested pairs that hold each category once, such as splits=("A", ("B", "C")).'

    def walk(tree: object, depth: int) -> tuple[tuple[int, ...], list[Split]]:
        if not isinstance(tree, tuple | list):
            return (levels.find(tree),), []
        if len(tree) != 2 or depth > len(levels):
            raise DataError(f"splits= must divide {levels.variable.name} in two at every fork. {example}")
        (left, under_left), (right, under_right) = (walk(side, depth + 1) for side in tree)
        return left + right, [Split(left, right), *under_left, *under_right]

    leaves, forks = walk(splits, 0)
    if wrong := [name for j, name in enumerate(levels.names) if leaves.count(j) != 1]:
        raise DataError(
            f"splits= omits or repeats {listed(map(repr, wrong))} of {levels.variable.name}. {example}"
        )
    return forks

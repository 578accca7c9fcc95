"""Regression and classification trees."""

from typing import Any, Unpack

from ogive.errors import DataError, check_choice
from ogive.fitting.request import Options
from ogive.models.model import Model, fit_model
lazy from ogive.fitting.trees.plan import Settings, fit_tree


def tree(
    formula: str,
    data: Any,
    *,
    min_leaf: int | None = None,
    max_depth: int = 10,
    folds: int = 10,
    prune: str = "simplest",
    event: object = None,
    **options: Unpack[Options],
) -> Model:
    """A regression tree for a number, or a classification tree for categories, pruned by cross-validation.

    The folds keep clusters and PSUs whole. Printing the model shows its nodes, and `.plot()` draws them.

    Args:
        formula: The outcome and the variables that may be split on: `"voted ~ educ + region + age"`.
        data: Data, whose design is used if it has one, or a frame.
        min_leaf: The fewest respondents in a leaf. By default 10, or a thousandth of a larger sample.
        max_depth: The most splits on the way to a leaf.
        folds: Of the cross-validation.
        prune: `"simplest"` keeps the smallest tree that is within two standard errors of the best,
            `"min"` the one with the least cross-validated error, and `"none"` the whole tree.
        event: As in `logit`.
        **options: See `Options`. `seed` deals the folds.
    """
    check_choice("prune", prune, ("simplest", "min", "none"))
    limits = {"max_depth": (max_depth, 1, 30), "folds": (folds, 2, 100)}
    limits |= {} if min_leaf is None else {"min_leaf": (min_leaf, 1, 10**9)}
    for name, (value, least, most) in limits.items():
        if not isinstance(value, int) or not least <= value <= most:
            raise DataError(f"{name}={value!r} must be a whole number from {least} to {most:,}.")
    settings = Settings(min_leaf, max_depth, folds, prune, event)
    return fit_model(lambda request: fit_tree(request, settings), formula, data, options)

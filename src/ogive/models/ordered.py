"""Models of ordered categories."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Unpack

import numpy as np
import polars as pl

from ogive.errors import DataError, FormulaError, SeparationError, listed, suggestion
from ogive.fitting.model_fit import ModelFit
from ogive.fitting.predictors import Equation, ancillary
from ogive.fitting.request import MixedOptions, Request
from ogive.fitting.rowwise import Likelihood
from ogive.formula.needs import Needs, atom_needs, formula_needs
from ogive.formula.terms import Formula, Term, term_name
from ogive.inference.sample import Sample
from ogive.models.estimators import Plan, fit_plan
from ogive.models.model import Model, fit_model
from ogive.variables.levels import Levels
lazy from ogive.families.ordered import Ordered
lazy from ogive.fitting.categories import categories, category_needs, crossed
lazy from ogive.fitting.ordered import OrderedFit
lazy from ogive.fitting.scaled import ScaledFit

MAX_CATEGORIES = 101  # a scale from 0 to 100


@dataclass(frozen=True)
class Cumulative:
    """The estimator of an ordered model."""

    link: str
    nonparallel: bool | str | Sequence[str] | None
    scale: str | None

    def __call__(self, request: Request) -> ModelFit:
        whole, free = request.formula, self._free_terms(request)
        spread = None if self.scale is None else request.side("scale", self.scale, random=True)
        needs = category_needs(request.outcome, request.data) | request.needs()
        needs |= formula_needs(spread, request.data) if spread else Needs()

        def learn(sample: Sample) -> Likelihood:
            outcome, levels = categories(request.outcome, sample, MAX_CATEGORIES)
            _check_order(levels)
            cuts = [f"{low}|{high}" for low, high in pairwise(levels.names)]
            equations = [Equation("main", replace(whole, elsewhere=free), "floating", request.offset())]
            if free:
                _check_cells(sample, free, levels)
                own = Formula(None, whole.terms, elsewhere=tuple(t for t in whole.terms if t not in free))
                equations += [Equation(cut, own, "floating") for cut in cuts]
            if spread:
                equations.append(Equation("scale", spread, "zero", main=False))
            equations += [
                ancillary(f"cut[{cut}]", f"Cut: {cut.replace('|', ' | ')}", absorbs=(0, j) if free else (0,))
                for j, cut in enumerate(cuts, 1)
            ]
            family = Ordered(self.link, levels.names, nonparallel=bool(free), scaled=bool(spread))
            return Likelihood(family, outcome, equations)

        plan = Plan(needs, learn, fit=ScaledFit if spread else OrderedFit)
        return fit_plan(request, replace(plan, spread=spread.random) if spread else plan)

    def _free_terms(self, request: Request) -> tuple[Term, ...]:
        """A name is that of a term, or of a variable, which stands for its main effects."""
        terms, wanted = request.formula.terms, self.nonparallel
        if wanted is None or isinstance(wanted, bool):
            return terms if wanted else ()
        known: dict[str, list[Term]] = {}
        for term in terms:
            reads = atom_needs(term[0], request.data).names if len(term) == 1 else []
            for name in {term_name(term), ":".join(atom.text for atom in term), *reads}:
                known.setdefault(name, []).append(term)
        names = list(wanted) if isinstance(wanted, Sequence) and not isinstance(wanted, str) else [wanted]
        for name in map(str, names):
            if name not in known:
                raise FormulaError(
                    f"nonparallel= names {name}, which is not a term of the formula. {suggestion(name, known)}"
                )
        return tuple(term for term in terms if any(term in known[str(name)] for name in names))


def _check_order(levels: Levels) -> None:
    if levels.values.dtype == pl.String and levels.variable.order is None:
        name = levels.variable.name
        raise DataError(
            f"{name} holds text with no declared order, and an ordered model does not guess one. List its "
            f"categories from low to high: data.order({name!r}, [{listed(map(repr, levels.values), 12)}])."
        )


def _check_cells(sample: Sample, free: Sequence[Term], outcome: Levels) -> None:
    """An empty cell would give a finite estimate, but only by making that cell's probability negative."""
    y = outcome.variable.name
    for name in (term_name(term) for term in free if len(term) == 1):
        if name not in sample.needs.factors:
            continue
        for row, column in np.argwhere(crossed(sample, name, y) == 0):
            names = sample.levels[name].names
            raise SeparationError(
                f"{y} is never {outcome.names[column]!r} in {name}[{names[row]}], so that category cannot have cuts "
                f"of its own. Take {name} out of nonparallel=, or merge it with a neighbour, "
                f"data.recode({name!r}, {{{names[row]!r}: {names[row - 1 if row else -1]!r}}})."
            )


def ologit(
    formula: str,
    data: Any,
    *,
    nonparallel: bool | str | Sequence[str] | None = None,
    scale: str | None = None,
    **options: Unpack[MixedOptions],
) -> Model:
    """Ordered logistic regression: P(y <= j) = F(cut_j - xb), so a positive coefficient means higher categories.

    Args:
        formula: Such as `"health ~ educ + age"`. The outcome is a number, labelled codes, or text whose order
            is declared.
        data: Data, whose design is used if it has one, or a frame.
        nonparallel: Variables or terms that have a coefficient for each cut. `True` is all of them.
        scale: A formula such as `"~ sex"` for the log of the latent error's spread.
        **options: See `Options` and `MixedOptions`.
    """
    return fit_model(Cumulative("logit", nonparallel, scale), formula, data, options, MixedOptions)


def oprobit(
    formula: str,
    data: Any,
    *,
    nonparallel: bool | str | Sequence[str] | None = None,
    scale: str | None = None,
    **options: Unpack[MixedOptions],
) -> Model:
    """Ordered probit regression. Its options are those of `ologit`."""
    return fit_model(Cumulative("probit", nonparallel, scale), formula, data, options, MixedOptions)

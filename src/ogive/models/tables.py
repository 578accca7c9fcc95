"""Models of tables, of paired comparisons, and of the effects of mobility."""

from collections.abc import Mapping
from typing import Any, Unpack

import polars as pl

from ogive.data.dataset import Data, as_data
from ogive.errors import DataError, FormulaError, UnsupportedError, listed
from ogive.families.glm import generalised_linear
from ogive.fitting.model_fit import ModelFit
from ogive.fitting.predictors import Equation
from ogive.fitting.request import Options, Request
from ogive.formula.needs import Needs, number_needs, union
from ogive.formula.syntax import Node
from ogive.formula.terms import Formula, atom_name
from ogive.models.model import Model, fit_model
from ogive.models.regression import glm_plan
lazy from ogive.fitting.tables import spec as reading
lazy from ogive.fitting.tables.cells import Cells
lazy from ogive.fitting.tables.contests import contest_outcome, fit_contests
lazy from ogive.fitting.tables.diagonal import DiagonalFit
lazy from ogive.fitting.tables.table_fit import TableFit, fit_table


def loglinear(
    spec: str,
    data: Any,
    *,
    letters: Mapping[str, str] | None = None,
    structural_zeros: pl.Expr | None = None,
    **options: Unpack[Options],
) -> Model:
    """A log-linear or log-multiplicative model of the table that some variables make.

    Columns that are not named are summed over. Every variable is taken as a category.

    Args:
        spec: Bracket notation, `"[origin dest][cohort]"`, or a right-hand side, which may hold `diag(a, b)`,
            `symm(a, b)`, `uniform(a, b)`, `row_effects(a, b)`, `crossings(a, b)`, `topo(a, b, levels=)`,
            `rc(a, b, dims=, homogeneous=, layer=)` and `unidiff(a, b, layer, pattern=, trend=)`.
        data: Respondents, or with `freq=` cells and their counts. A design is used if it has one.
        letters: The column for which each letter in the brackets stands: `{"P": "parent"}`.
        structural_zeros: An expression on the variables' codes that is true in the cells to leave out.
        **options: See `Options`.
    """
    whole = as_data(data)
    formula = reading.read_spec(spec, whole.columns, letters)
    return table_model(formula, whole, structural_zeros, options)


def table_model(formula: Formula, data: Data, structural_zeros: pl.Expr | None, options: Options) -> Model:
    def estimator(request: Request) -> TableFit:
        request.refuse_random_effects("A model of a table")
        if request.options.get("offset"):
            raise UnsupportedError(
                "An offset belongs to a row, and a model of a table also has cells that hold no row. For rates "
                "use og.poisson(..., exposure=)."
            )
        formula, names = request.formula, reading.variables(request.formula)
        if formula.outcome or not formula.intercept or not names:
            raise FormulaError(
                f"{formula}: a model of a table names its variables, has no outcome, and keeps its constant."
            )
        if (freq := request.options.get("freq")) in names:
            raise FormulaError(
                f"{freq} holds the counts, so it cannot also classify them. Leave it out of the model."
            )
        for variable in request.data.variables(names):
            variable.check_codes()
        impossible = _impossible(structural_zeros, request.data, names)
        sample = request.sample(
            Needs(factors=tuple(names)), where=None if impossible is None else ~impossible
        )
        return fit_table(formula, sample, Cells.of(sample, names, reading.squares(formula), impossible))

    return fit_model(estimator, formula, data, options)


def _impossible(expression: pl.Expr | None, data: Data, names: list[str]) -> pl.Expr | None:
    if expression is None:
        return None
    example = f"structural_zeros=og.col({names[0]!r}) == og.col({names[-1]!r})"
    if not isinstance(expression, pl.Expr):
        raise DataError(
            f"structural_zeros= takes an expression that is true in the cells to leave out: {example}."
        )
    if others := [name for name in expression.meta.root_names() if name not in names]:
        raise DataError(
            f"structural_zeros= reads {listed(others)}, but can use only the table's variables: {listed(names)}. "
            "To leave out rows use data.filter()."
        )
    try:
        found = next(data.rows.blocks(names).each(lambda frame: frame.head(1).select(expression).dtypes))
    except pl.exceptions.PolarsError as error:
        raise DataError(
            f"structural_zeros= cannot be computed on the codes of {listed(names)}: {str(error).splitlines()[0]}. "
            "It compares codes and not labels; data.codebook() shows them."
        ) from None
    if found != [pl.Boolean]:
        raise DataError(f"structural_zeros= must be true or false in each cell: {example}.")
    return expression.fill_null(False)


def _pair(data: Data, **roles: object) -> tuple[str, ...]:
    """Two different columns, both to be taken as categories."""
    names = tuple(name for name in roles.values() if isinstance(name, str))
    if len(set(names)) < 2:
        raise DataError(f"{' and '.join(f'{role}=' for role in roles)} must name two different columns.")
    for variable in data.variables(names):
        variable.check_codes()
    return names


def bradley_terry(
    data: Any,
    *,
    first: str,
    second: str,
    wins: str | None = None,
    losses: str | None = None,
    advantage: bool = False,
    ref: object = None,
    firth: bool = False,
    **options: Unpack[Options],
) -> Model:
    """Abilities from paired comparisons: the log odds that the first wins are its ability less the second's.

    Args:
        data: A row for each contest, or for each pair with its counts.
        first: The column that names one side.
        second: The column that names the other. The two are matched by their categories' names.
        wins: The number of contests that the first won; without `losses`, 1 or 0. With neither, the first
            is the winner in every row.
        losses: The number that the second won.
        advantage: Fit a constant, which is the advantage of being first, or at home.
        ref: The contestant whose ability is 0. By default the first in order.
        firth: Use Firth's penalty, which gives a finite ability to one that never won or never lost.
        **options: See `Options`.
    """
    if losses and not wins:
        raise DataError(f"losses={losses!r} needs wins= beside it.")

    def estimator(request: Request) -> ModelFit:
        request.refuse_random_effects("A Bradley–Terry model")
        sides = _pair(request.data, first=first, second=second)
        counts = union(number_needs(Node.column(name), request.data) for name in filter(None, (wins, losses)))
        played = (pl.col(wins) != 0) | (pl.col(losses) != 0) if wins and losses else None
        sample = request.sample(Needs(factors=sides) | counts | request.needs(), where=played)
        equation = Equation("main", request.formula, offset=request.offset())
        return fit_contests(sample, equation, contest_outcome(sample, first, wins, losses), sides, ref, firth)

    return fit_model(estimator, Formula(intercept=bool(advantage)), data, options)


def diagonal_reference(
    formula: str,
    data: Any,
    *,
    origin: str,
    destination: str,
    family: str = "gaussian",
    link: str | None = None,
    trials: str | None = None,
    event: object = None,
    **options: Unpack[Options],
) -> Model:
    """The mobile as a weighted mean of the immobile in their class of origin and of destination (Sobel 1981).

    `diagonal[...]` is the effect of each class among the immobile, and `weight[origin]` the share of origin.

    Args:
        formula: The outcome and any controls, such as `"health ~ age + sex"`.
        data: Data, whose design is used if it has one, or a frame.
        origin: The column of the class of origin.
        destination: The column of the class of destination. The two are matched by their categories' names.
        family: As in `glm`.
        link: As in `glm`.
        trials: As in `logit`.
        event: As in `logit`.
        **options: See `Options`.
    """
    chosen = generalised_linear(family, link)

    def estimator(request: Request) -> ModelFit:
        request.refuse_random_effects("A diagonal reference model")
        sides = _pair(request.data, origin=origin, destination=destination)
        own = [
            term[0].text for term in request.formula.terms if len(term) == 1 and atom_name(term[0]) in sides
        ]
        if own or not request.formula.intercept:
            raise FormulaError(
                f"The model gives {origin} and {destination} their effects itself, measured from its constant. "
                f"Remove {listed(own) or '- 1'} from the formula."
            )
        plan = glm_plan(request, chosen, trials=trials, event=event)
        sample = request.sample(plan.needs | Needs(factors=sides))
        return DiagonalFit(sample, plan.learn(sample), origin, destination).solved()

    return fit_model(estimator, formula, data, options)

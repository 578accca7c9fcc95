"""`ogive fit`."""

from collections.abc import Callable, Collection, Sequence
from inspect import isfunction, signature
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from ogive import models
from ogive.cli.options import Design, Output, Reading, value_of
from ogive.errors import DataError, suggestion
from ogive.tables.beside import as_table
from ogive.tables.table import Table


def model_functions() -> dict[str, Callable[..., Any]]:
    """The public functions that take a formula and then data."""
    public = {name: getattr(models, name) for name in sorted(models.__all__)}
    return {
        name: function
        for name, function in public.items()
        if isfunction(function) and list(signature(function).parameters)[1:2] == ["data"]
    }


def fit(
    model: Annotated[str, Parameter(help=f"One of: {', '.join(model_functions())}.")],
    formula: str,
    file: Path,
    /,
    *options: Annotated[str, Parameter(allow_leading_hyphen=True)],
    show: str = "coef",
    exp: Annotated[bool, Parameter(show_default=False)] = False,
    design: Design | None = None,
    reading: Reading | None = None,
    output: Output | None = None,
) -> None:
    """Fit a model to a file, and print or save its table.

    Example: `ogive fit logit "voted ~ educ + age" survey.dta --weights wt --output table.docx`

    Args:
        formula: In quotes: "y ~ a + b + a:b".
        file: A .dta, .sav, .zsav, .por, .sas7bdat, .xpt, .csv, .tsv, .xlsx or .parquet file.
        options: After the file, any option that the model takes in Python: `--family gamma`,
            `--cluster school`, `--vce robust`, `--inflate "~ age"`, `--firth`. Several words make a
            list: `--absorb firm year`.
        show: The table to make: coef, report, effects, anova, fit_stats, vif, or any other method of
            the model that needs no arguments.
        exp: Show odds, rate or hazard ratios.
    """
    functions = model_functions()
    if model not in functions:
        raise DataError(f"There is no model called {model!r}. {suggestion(model, functions)}")
    if exp and show != "coef":
        raise DataError(f"--exp is for coefficients. Leave out either it or --show {show}.")
    words = _grouped(options)
    weights = {}
    if design and list(design.given()) == ["weights"] and words.keys() & {"cluster", "vce"}:
        # A design would settle the standard errors, which these options choose in another way.
        weights, design = design.given(), None
    data = (reading or Reading()).read(file, design)
    given = {name: _value(values, data.columns) for name, values in words.items()} | weights
    _check(functions[model], given)
    fitted = functions[model](formula, data, **given)
    table = (as_table(fitted) if show == "coef" and not exp else None) or _table(fitted, show, exp)
    (output or Output()).deliver(table, fitted.stats)


def _grouped(options: Sequence[str]) -> dict[str, list[str]]:
    """Each option's name, with the words that follow it."""
    words: dict[str, list[str]] = {}
    current = None
    for word in options:
        if word.startswith("--"):
            name, equals, value = word[2:].partition("=")
            current = words.setdefault(name.replace("-", "_"), [])
            current += [value] if equals else []
        elif current is None:
            raise DataError(
                f'{word!r} is one word too many. Put the formula in quotes: ogive fit MODEL "y ~ a + b" FILE'
            )
        else:
            current.append(word)
    return words


def _value(words: Sequence[str], columns: Collection[str]) -> Any:
    values = [word if word in columns else value_of(word) for word in words]
    return True if not values else values[0] if len(values) == 1 else values


def _check(function: Callable[..., Any], given: Collection[str]) -> None:
    """Refuse an unknown option, or the lack of one that the model needs."""
    first, second, *own = signature(function).parameters.values()
    if twice := {first.name, second.name} & set(given):
        raise DataError(f'--{twice.pop()} is not an option. Write: ogive fit MODEL "FORMULA" FILE')
    named = {p.name: p for p in own if p.kind != p.VAR_KEYWORD}
    for name, parameter in named.items():
        if parameter.default is parameter.empty and name not in given:
            raise DataError(f"{function.__name__} needs --{name}.")
    # A function that takes any keyword checks them itself.
    for name in given if len(named) == len(own) else ():
        if name not in named:
            raise DataError(f"{function.__name__} has no option --{name}. {suggestion(name, named)}")


def _table(fitted: Any, show: str, exp: bool) -> Table:
    def is_table(name: str) -> bool:
        method = getattr(fitted, name) if callable(getattr(type(fitted), name, None)) else None
        if method is None or name.startswith("_"):
            return False
        parameters = signature(method).parameters.values()
        ready = all(
            p.default is not p.empty or p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in parameters
        )
        return ready and any(
            kind in str(signature(method).return_annotation) for kind in ("Table", "Estimates")
        )

    name, known = show.replace("-", "_"), list(filter(is_table, dir(fitted)))
    if name not in known:
        raise DataError(f"--show {show} is not a table of this model. {suggestion(name, known)}")
    table: Table = fitted.coef(exp=True) if exp else getattr(fitted, name)()
    return table

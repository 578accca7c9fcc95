"""From a formula with {placeholders} and their choices to the list of specifications."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

from ogive.errors import DataError, FormulaError, listed, suggestion
from ogive.inference.estimates import ESTIMATE_COLUMNS

MAX_SPECIFICATIONS = 10_000
FIT_COLUMNS = ("n", "loglik", "aic", "bic")
_PLACEHOLDER = re.compile(r"`[^`]*`|\{\s*([^{}`]+?)\s*\}")
_NAME = re.compile(r"`([^`]+)`|([^\W\d][\w.]*)")
_NOTHING = "(none)"


@dataclass(frozen=True, eq=False)
class Specification:
    labels: Mapping[str, str]  # what is chosen on each dimension
    texts: Mapping[str, str]  # for each placeholder
    function: Callable[..., Any]
    formula: str
    options: Mapping[str, Any]

    @property
    def reads(self) -> set[object]:
        """What may decide its rows."""
        texts = [self.formula, *(value for value in self.options.values() if isinstance(value, str))]
        return {self.function, *names_in(" ".join(texts))}


def names_in(text: str) -> list[str]:
    return [quoted or bare for quoted, bare in _NAME.findall(text)]


def placeholders(text: object) -> list[str]:
    return [name for name in _PLACEHOLDER.findall(text) if name] if isinstance(text, str) else []


def filled(template: str, texts: Mapping[str, str]) -> str:
    """Several terms stay together in `{a} * b`, and no terms are a constant."""

    def one(found: re.Match[str]) -> str:
        if not found[1]:
            return found[0]
        text = texts[found[1]].strip()
        before, after = template[: found.start()].rstrip()[-1:], template[found.end() :].lstrip()[:1]
        bound = bool({before, after} & set("*:/^") or before == "-")
        return f"({text})" if bound and re.search(r"[-+*]", text) else text or "1"

    return _PLACEHOLDER.sub(one, template)


def _name_of(function: Callable[..., Any]) -> str:
    if isinstance(function, partial):
        return f"{_name_of(function.func)} ({listed(f'{k}={v}' for k, v in function.keywords.items())})"
    return getattr(function, "__name__", "model").replace("<lambda>", "model")


def _labelled(what: str, given: Any, label: Callable[[Any], str]) -> dict[str, Any]:
    """A list's entries under their own names, or a mapping as it is."""
    if isinstance(given, str) or not isinstance(given, Mapping | Sequence) or not given:
        raise DataError(f"{what} must be a list of alternatives, or a mapping from names to them.")
    if isinstance(given, Mapping):
        return {str(name): value for name, value in given.items()}
    names = [label(value) for value in given]
    for k, name in enumerate(names):
        if any(given[k] == given[j] for j in range(k) if names[j] == name):
            raise DataError(f"{what} has {name} twice. List each alternative once.")
    return {n if names.count(n) == 1 else f"{n} {k}": v for k, (n, v) in enumerate(zip(names, given), 1)}


def _check_size(sizes: Mapping[str, int]) -> None:
    if (count := math.prod(sizes.values())) > MAX_SPECIFICATIONS:
        raise DataError(
            f"The choices ({' × '.join(f'{size:,} for {name}' for name, size in sizes.items() if size > 1)}) "
            f"give {count:,} specifications, and {MAX_SPECIFICATIONS:,} is the most. Vary fewer things at a time."
        )


def specifications(
    model: Any, formula: str, choices: Any, weights: Any, options: Mapping[str, Any], samples: int
) -> list[Specification]:
    """Every combination within one sample, the first placeholder changing slowest."""
    if not isinstance(formula, str) or not isinstance(choices, Mapping):
        raise DataError(
            'og.sensitivity takes a formula and its choices, as in og.sensitivity(og.logit, "y ~ x + {controls}", '
            'data, choices={"controls": ["age", "age + sex"]}, focus="x").'
        )
    used = [name for text in (formula, *options.values()) for name in placeholders(text)]
    for name in used:
        if name not in choices:
            raise FormulaError(f"{{{name}}} has no entry in choices=. {suggestion(name, map(str, choices))}")
    for name in choices:
        if name not in used:
            raise FormulaError(
                f"choices= has {name!r}, but the formula has no {{{name}}}. Add it, or drop that."
            )
    varied = {} if callable(model) else {"model": model}
    varied |= {} if weights is None or isinstance(weights, str) else {"weights": weights}
    taken = {
        *varied,
        *["sample"] * bool(samples),
        "term",
        "note",
        "df",
        "fmi",
        *FIT_COLUMNS,
        *ESTIMATE_COLUMNS,
    }
    for name in taken.intersection(choices):
        raise FormulaError(f"{{{name}}} has the name of a column of the results. Call it something else.")
    sizes = {n: len(v) for n, v in {**varied, **choices}.items() if isinstance(v, Mapping | list | tuple)}
    _check_size(sizes | {"samples": max(samples, 1)})

    axes = {
        name: _labelled(f"choices[{name!r}]", own, lambda t: str(t or _NOTHING))
        for name, own in choices.items()
    }
    for name, axis in axes.items():
        if odd := [text for text in axis.values() if not isinstance(text, str | int | float | None)]:
            raise DataError(
                f'choices[{name!r}] holds {odd[0]!r}. Give pieces of a formula, such as "age + sex".'
            )
    functions = _labelled("The first argument", model, _name_of) if "model" in varied else {"": model}
    if not all(map(callable, functions.values())):
        raise DataError("The first argument is a model function, such as og.logit, or a list of them.")
    columns = (
        _labelled("weights=", weights, lambda w: str(w or _NOTHING)) if "weights" in varied else {"": weights}
    )
    found = []
    for function, column, *picks in product(functions, columns, *axes.values()):
        labels = {name: pick for name, pick in (("model", function), ("weights", column)) if name in varied}
        values = {name: axes[name][pick] for name, pick in zip(axes, picks)}
        texts = {name: "" if value is None else str(value) for name, value in values.items()}
        own = {name: _option(value, texts) for name, value in options.items()}
        own |= {} if columns[column] is None else {"weights": columns[column]}
        labels |= dict(zip(axes, picks))
        found.append(Specification(labels, texts, functions[function], filled(formula, texts), own))
    return found


def _option(value: Any, texts: Mapping[str, str]) -> Any:
    """An option that is nothing but an empty choice, as `cluster="{unit}"` may be, is not set."""
    if not (names := placeholders(value)):
        return value
    return (texts[names[0]] or None) if _PLACEHOLDER.fullmatch(value) else filled(value, texts)

"""Counterfactuals: the values to which margins and effects set variables."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from numbers import Real
from typing import Any

import numpy as np

from ogive.errors import DataError, suggestion
from ogive.fitting.model_fit import ModelFit
from ogive.formula.needs import Needs
from ogive.numerics.arrays import Codes, sum_by
from ogive.variables.block import Block, Columns

MAX_CELLS = 5_000


@dataclass(frozen=True)
class Setting:
    """Changes to every row; then perhaps a slope is taken."""

    categories: tuple[tuple[str, int], ...] = ()
    numbers: tuple[tuple[str, float], ...] = ()
    shift: tuple[str, float] | None = None
    slope: str | None = None

    def __add__(self, other: Setting) -> Setting:
        """Where both set a variable, the other's value holds."""
        categories = dict(self.categories) | dict(other.categories)
        numbers = dict(self.numbers) | dict(other.numbers)
        return replace(other, categories=tuple(categories.items()), numbers=tuple(numbers.items()))

    def applied(self, columns: Columns) -> Columns:
        for name, position in self.categories:
            columns = columns.with_category(name, position)
        for name, value in self.numbers:
            columns = columns.with_number(name, value)
        if self.shift:
            columns = columns.with_number(self.shift[0], columns.numbers[self.shift[0]] + self.shift[1])
        return columns


def check_covariate(fit: ModelFit, name: object, needs: Needs | None = None) -> None:
    known = (needs or fit.inputs).names
    if name not in known:
        raise DataError(f"{name!r} is not a variable on the right of this model. {suggestion(name, known)}")


def is_dummy(fit: ModelFit, name: str) -> bool:
    """Whether a number is 0 or 1 in every row."""

    def other(block: Block) -> int:
        x = block.columns.numbers[name]
        return int(
            np.any((x[:99] != 0) & (x[:99] != 1) & ~np.isnan(x[:99])) or np.nansum(np.abs(x * (x - 1))) > 0
        )

    if (key := ("dummy", name)) not in fit.sample.facts:
        fit.sample.facts[key] = not any(fit.sample.blocks.each(other))
    return bool(fit.sample.facts[key])


def at_category(fit: ModelFit, name: str, position: int) -> Setting:
    code = fit.sample.levels[name].values[position]
    return Setting(((name, position),), ((name, float(code)),) if name in fit.inputs.numbers else ())


def _choices(fit: ModelFit, name: str, values: Any) -> list[tuple[Any, Setting]]:
    """Each value as the table shows it, and the setting that makes it so. None is every category."""
    check_covariate(fit, name)
    if values is not None:
        values = list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
        if not values:
            raise DataError(f"at= gives no value for {name}.")
    if name in fit.inputs.coded:
        levels = fit.sample.levels[name]
        chosen = range(len(levels)) if values is None else [levels.find(value) for value in values]
        return [(levels.names[i], at_category(fit, name, i)) for i in chosen]
    if values is None:
        if not is_dummy(fit, name):
            raise DataError(f"{name} is a number, so say which values: margins(at={{{name!r}: [...]}}).")
        return [(str(value), Setting(numbers=((name, value),))) for value in (0, 1)]
    for value in values:
        if not isinstance(value, Real) or not math.isfinite(value):
            raise DataError(f"{name} is a number, and at= cannot set it to {value!r}.")
    whole = all(isinstance(value, int | np.integer) for value in values)
    return [(int(v) if whole else float(v), Setting(numbers=((name, float(v)),))) for v in values]


def grid(
    fit: ModelFit, factors: Sequence[str], at: Mapping[str, Any] | None
) -> list[tuple[dict[str, Any], Setting]]:
    """Every combination of the factors' categories and the values in `at`."""
    if at is not None and not isinstance(at, Mapping):
        raise DataError('at= takes each variable with its values: at={"age": [30, 50, 70]}.')
    for name in factors:
        check_covariate(fit, name)
    wanted = {**dict.fromkeys(factors), **(at or {})}
    choices = {name: _choices(fit, name, values) for name, values in wanted.items()}
    check_size(math.prod(map(len, choices.values())))
    return [
        (dict(zip(choices, (shown for shown, _ in cell))), sum((setting for _, setting in cell), Setting()))
        for cell in product(*choices.values())
    ]


def check_size(cells: int) -> None:
    if cells > MAX_CELLS:
        raise DataError(
            f"That is {cells:,} estimates, and the limit is {MAX_CELLS:,}. Ask for fewer at a time."
        )


@dataclass(frozen=True)
class Groups:
    """The groups within which averages are taken. With no variables there is one."""

    names: Sequence[str]
    sizes: Sequence[int]
    present: Codes  # the combinations that hold someone
    keys: Sequence[Mapping[str, str]]

    @staticmethod
    def of(fit: ModelFit, names: Sequence[str]) -> Groups:
        sample = fit.sample.including(Needs(groups=tuple(names)))
        sizes = [len(sample.levels[name]) for name in names]
        check_size(count := math.prod(sizes))
        every = Groups(names, sizes, np.arange(count), [])
        counts = sample.blocks.sum(lambda b: sum_by(every.find(b), None, count + 1))[:-1] if names else [1]
        if not len(present := np.flatnonzero(counts)):
            raise DataError(f"No row of the model's sample has a value for {', '.join(names)}.")
        cells = list(product(*(sample.levels[name].names for name in names)))
        return Groups(names, sizes, present, [dict(zip(names, cells[i])) for i in present])

    def __len__(self) -> int:
        return len(self.present)

    def find(self, block: Block) -> Codes:
        """Each row's group; or the number of groups, if it has none."""
        cell, known = np.zeros(block.n, np.intp), np.ones(block.n, bool)
        for name, size in zip(self.names, self.sizes):
            cell, known = cell * size + block.columns.codes[name], known & (block.columns.codes[name] >= 0)
        position = np.full(math.prod(self.sizes), len(self))
        position[self.present] = np.arange(len(self))
        return np.where(known, position[cell * known], len(self))

"""The columns that take part in an imputation, as positions among their observed values."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from ogive.data.columns import check_known, loaded
from ogive.data.computing import explained
from ogive.data.dataset import Data
from ogive.errors import DataError, check_choice, listed
from ogive.inference.sample import as_columns
from ogive.numerics.arrays import Codes, Mask, Vector
from ogive.variables.levels import Levels, plain
from ogive.variables.variable import Variable
from ogive.workflow.imputation.draws import METHODS

MAX_CATEGORIES = 50  # of a column that is imputed
_USUAL_CATEGORIES = 100  # of a predictor that is used without being named
_HELPING_CATEGORIES = 12  # of a predictor whose own gaps are imputed; with more, they are a category
_FEWEST = 5  # observed values
_ID = re.compile(
    r"(^|[_. ])(?i:id)($|[_. ])|[a-z]I[dD]$"
    r"|^(?i:(hh|h|p|case|resp|pers|person|subj|subject|row|fam|school|cntsch|cntstu)id|pidp|idno|seqn|serial)$"
)
_NEVER_ASKED = re.compile(
    r"not? applic|inapplic|does ?n.?t apply|(not|never) asked|(legitimate|valid) skip|not in universe"
    r"|^(iap|inap|nap|niu)\b",
    re.IGNORECASE,
)


@dataclass(frozen=True, eq=False)
class Item:
    variable: Variable
    column: pl.Series
    codes: Codes  # -1 where it is missing
    size: int
    values: Vector | None  # of a number: its distinct values, rising
    names: Sequence[str] = ()  # of a category
    method: str | None = None  # by which its gaps are filled; None if they stay
    unasked: Mask | None = None  # the rows known never to have been asked
    skip: pl.Expr | None = None  # decides the `unsure` rows, from imputed answers to the `gates`
    gates: Sequence[str] = ()
    unsure: Mask | None = None

    @staticmethod
    def of(variable: Variable, column: pl.Series) -> Item:
        if variable.is_category():
            levels = Levels.of(variable, column.unique())
            codes = levels.code(column).astype(np.intp) if len(levels) else np.full(len(column), -1)
            return Item(variable, column, codes, len(levels), None, levels.names)
        numbers = as_columns(column.to_physical().to_frame(), [column.name], {}).numbers[column.name]
        codes, seen = np.full(len(numbers), -1), ~np.isnan(numbers)
        values, codes[seen] = np.unique(numbers[seen], return_inverse=True)
        return Item(variable, column, codes, len(values), values)

    @property
    def name(self) -> str:
        return self.variable.name

    @cached_property
    def gaps(self) -> Codes:
        """The rows that may need a value."""
        return np.flatnonzero(self.codes < 0 if self.unasked is None else (self.codes < 0) & ~self.unasked)

    @cached_property
    def scores(self) -> Vector:
        """A number's distinct values, standardised, and last 0, which the code of a gap picks."""
        assert self.values is not None
        observed = self.values[self.codes[self.codes >= 0]]
        return np.append((self.values - observed.mean()) / (observed.std() or 1), 0.0)

    @cached_property
    def _examples(self) -> pl.Series:
        """The value for each code, in the column's own type, and last null."""
        rows = np.zeros(self.size + 1, np.intp)
        rows[self.codes] = np.arange(len(self.codes))
        return self.column.gather(rows[:-1]).extend_constant(None, 1)

    def decoded(self, codes: Codes) -> pl.Series:
        return self._examples.gather(np.where(codes < 0, self.size, codes))


def unfit(column: pl.Series, variable: Variable) -> str | None:
    """Why a column is no predictor unless the user names it."""
    observed = column.drop_nulls()
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary):
        return "neither a number nor a category"
    if len(observed) < _FEWEST or (count := plain(observed).n_unique()) < 2:
        return "too few values"
    whole = column.dtype.is_integer() or (column.dtype.is_float() and (observed == observed.round()).all())
    if _ID.search(column.name) and (whole or column.dtype == pl.String) and not variable.value_labels:
        return "an id"
    if whole and count == len(column) > 30:
        span = float(observed.max()) - float(observed.min())  # type: ignore[arg-type]
        if span < 1.2 * count:
            return "an id"
    if variable.kind == "category" and count > min(_USUAL_CATEGORIES, max(len(observed) // 2, 2)):
        return f"{count:,} categories"
    return None


def _method(item: Item, chosen: str | None) -> str:
    check_choice(f"methods[{item.name!r}]", chosen, (None, *METHODS))
    usual = "logit" if item.size == 2 else "pmm" if item.values is not None else "mlogit"
    if chosen == "pmm" and item.values is None:
        raise DataError(
            f'{item.name} is a category, so it has no mean to match on. Use "ologit", or make it a number with '
            f"data.numeric({item.name!r})."
        )
    if chosen == "logit" and item.size != 2:
        raise DataError(f'{item.name} has {item.size:,} values, and "logit" takes two. Use "{usual}".')
    if (chosen or usual) != "pmm" and item.size > MAX_CATEGORIES:
        raise DataError(
            f"{item.name} has {item.size:,} categories, and up to {MAX_CATEGORIES} can be imputed. Merge some "
            f"with data.recode(), or if they are amounts use data.numeric({item.name!r})."
        )
    return chosen or usual


def _with_skip(item: Item, data: Data, skip: pl.Expr, targets: Sequence[str]) -> Item:
    if not isinstance(skip, pl.Expr):
        raise DataError(
            f"skip= gives a condition for the rows that were never asked, as in "
            f'{{{item.name!r}: og.col("employed") == 0}}, and not a {type(skip).__name__}.'
        )
    check_known(data, roots := skip.meta.root_names())
    with explained(data, "skip=", [skip]):
        known = data.rows.load([item.name, *roots]).with_columns(skip.alias(item.name))[item.name]
    if known.dtype != pl.Boolean:
        raise DataError(
            f"The condition in skip= for {item.name} must be true or false. Compare it with a value."
        )
    item = replace(item, unasked=known.fill_null(False).to_numpy())
    unsure, gates = (
        known.is_null().to_numpy(),
        [name for name in roots if name in targets and name != item.name],
    )
    return replace(item, skip=skip, gates=gates, unsure=unsure) if gates and unsure.any() else item


def _with_reasons(item: Item, why: pl.Series) -> Item:
    """A missing value whose label says "Not applicable" was never asked."""
    codes = [code for code, text in item.variable.missing_labels.items() if _NEVER_ASKED.search(text)]
    codes += [code for code in why.drop_nulls().unique() if _NEVER_ASKED.search(code)]
    return replace(item, unasked=plain(why).is_in(codes).fill_null(False).to_numpy()) if codes else item


def read_items(
    data: Data,
    targets: Sequence[str],
    predictors: Sequence[str],
    skip: Mapping[str, pl.Expr],
    methods: Mapping[str, str],
) -> list[Item]:
    """Predictors' own gaps are imputed too, within the chains."""
    names, items = [*targets, *predictors], []
    for option, given in (("skip", skip), ("methods", methods)):
        if not isinstance(given, Mapping):
            raise DataError(f"{option}= is a mapping from columns, as in {option}={{{targets[0]!r}: ...}}.")
        if odd := [name for name in given if name not in names]:
            raise DataError(f"{option}= names {listed(odd)}, which is neither imputed nor a predictor.")
    frame, reasons = loaded(data, names)
    for variable, column in zip(data.variables(names), frame):
        item, name = Item.of(variable, column), variable.name
        if name in skip:
            item = _with_skip(item, data, skip[name], targets)
        elif name in reasons:
            item = _with_reasons(item, reasons[name])
        observed = int((item.codes >= 0).sum())
        if not observed or (len(item.gaps) and (observed < _FEWEST or item.size < 2)):
            raise DataError(
                f"{name} has {observed:,} observed rows and {item.size} distinct values, too few to model. If "
                "a gap stands for a known answer, fill it with data.with_columns(); otherwise leave it out."
            )
        modelled = name in targets or item.values is not None or item.size <= _HELPING_CATEGORIES
        items.append(
            replace(item, method=_method(item, methods.get(name))) if len(item.gaps) and modelled else item
        )
    return items

"""The average of a prediction under each setting and within each group, with all that its error needs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ogive.fitting.model_fit import ModelFit
from ogive.fitting.response import Response
from ogive.inference.fit import Own, Quantity
from ogive.inference.sums import Influence
from ogive.numerics.arrays import Matrix, Vector, sum_by
from ogive.numerics.coded import CodedMatrix
from ogive.numerics.row_vectors import Piece, RowVectors
from ogive.post.settings import Groups, Setting, check_size
from ogive.variables.block import Block, Columns

Rows = Callable[[Columns], Iterator[tuple[Vector, RowVectors]]]


def under(response: Response, settings: Sequence[Setting]) -> Rows:
    """Each of the response's values under each setting in turn."""
    return lambda columns: (row for s in settings for row in response.rows(s.applied(columns), s.slope))


@dataclass(frozen=True, eq=False)
class Averages:
    """In the order of the rows' values, and within each of the groups."""

    response: Response
    values: Vector
    gradients: Matrix  # (values, response.width)
    influence: Influence | None = None  # through the covariates, where they are not taken as fixed

    def combined(self, keys: Mapping[str, Sequence[Any]], L: Matrix) -> Quantity:
        """The linear combinations L of them."""
        nuisance, p = self.response.nuisance, len(self.response.params)
        unknown = np.isnan(self.values)
        values = np.where((L[:, unknown] != 0).any(axis=1), np.nan, L @ np.nan_to_num(self.values))
        gradients = L @ np.nan_to_num(self.gradients)
        jacobian = gradients[:, :p] + gradients[:, p:] @ nuisance.jacobian if nuisance else gradients
        owns = [Own(self.influence, L)] if self.influence else []
        if nuisance and (own := nuisance.own(gradients[:, p:] * ~np.isnan(values)[:, None])):
            owns.append(own)
        return Quantity(keys, values, jacobian, Own.joined(owns))


def average(fit: ModelFit, response: Response, rows: Rows, groups: Groups, unconditional: bool) -> Averages:
    """Over the estimation sample, by its weights."""
    size = len(groups)

    def totals(block: Block) -> tuple[Vector, Matrix, Matrix]:
        w = block.weight
        if not groups.names:
            parts = [([values @ w], [vectors.total(w)]) for values, vectors in rows(block.columns)]
            return (
                np.array([w.sum()]),
                np.array([v for v, _ in parts], float),
                np.array([g for _, g in parts]),
            )
        at = groups.find(block)
        found = [
            (sum_by(at, values * w, size + 1)[:-1], vectors.totals(at, size + 1, w)[:-1])
            for values, vectors in rows(block.columns)
        ]
        return sum_by(at, w, size + 1)[:-1], np.array([v for v, _ in found]), np.array([g for _, g in found])

    weight, sums, gradients = fit.sample.blocks.sum(totals)
    with np.errstate(all="ignore"):
        means, gradients = sums / weight, gradients / weight[:, None]
        per_weight, centres = np.r_[np.where(weight > 0, 1 / weight, 0), 0], np.pad(means, ((0, 0), (0, 1)))

    def influence(block: Block) -> RowVectors:
        each = (values for values, _ in rows(block.columns))
        if not groups.names:
            return RowVectors.of(np.array(list(each)) - means, per_weight[0])
        at = groups.find(block)
        member = CodedMatrix.indicators(np.minimum(at, size - 1), size)
        pieces = [Piece(member, (v - centres[k][at]) * per_weight[at], k * size) for k, v in enumerate(each)]
        return RowVectors(means.size, pieces)

    return Averages(
        response, means.ravel(), gradients.reshape(means.size, -1), influence if unconditional else None
    )


def at_means(fit: ModelFit, response: Response, rows: Rows, groups: Groups) -> Averages:
    """For one row in each group: numbers at their means, and factors at their proportions."""
    needs, size = fit.inputs, len(groups) + 1
    levels = {name: len(fit.sample.levels[name]) + 1 for name in needs.coded}

    def totals(block: Block) -> tuple[dict[str, Matrix], dict[str, Matrix]]:
        at, w, columns = groups.find(block), block.weight, block.columns
        numbers = {
            name: np.array([sum_by(at, np.nan_to_num(x) * w, size), sum_by(at, ~np.isnan(x) * w, size)])
            for name, x in columns.numbers.items()
            if name in needs.numbers
        }
        shares = {
            name: sum_by(at * count + columns.codes[name] + 1, w, size * count).reshape(size, count)[:, 1:]
            for name, count in levels.items()
        }
        return numbers, shares

    numbers, shares = fit.sample.blocks.sum(totals)
    found = []
    with np.errstate(all="ignore"):
        for g in range(len(groups)):
            means = {name: total[0, g : g + 1] / total[1, g] for name, total in numbers.items()}
            row = Columns(1, means, {}, {name: total[g] / total[g].sum() for name, total in shares.items()})
            found.append([np.r_[values, vectors.total()] for values, vectors in rows(row)])
    table = np.array(found).transpose(1, 0, 2).reshape(-1, 1 + response.width)
    return Averages(response, table[:, 0], table[:, 1:])


@dataclass(frozen=True)
class Cell:
    """One estimate for each value of the response in each group: a setting, perhaps less another."""

    keys: Mapping[str, Any]
    setting: Setting
    less: Setting | None = None


@dataclass(frozen=True, eq=False)
class Layout:
    """Cells as combinations of the averages under their distinct settings."""

    settings: Sequence[Setting]
    keys: Mapping[str, Sequence[Any]]
    L: Matrix

    @staticmethod
    def of(cells: Sequence[Cell], response: Response, groups: Groups) -> Layout:
        used = [s for cell in cells for s in (cell.setting, cell.less) if s is not None]
        settings = {setting: i for i, setting in enumerate(dict.fromkeys(used))}
        inner = [
            {**group, **{name: column[k] for name, column in response.keys.items()}}
            for k in range(response.count)
            for group in groups.keys
        ]
        check_size(max(len(cells), len(settings) // 2) * len(inner))
        signs = np.zeros((len(cells), len(settings)))
        for row, cell in zip(signs, cells):
            row[settings[cell.setting]] += 1
            if cell.less is not None:
                row[settings[cell.less]] -= 1
        named = [{**cell.keys, **more} for cell in cells for more in inner]
        keys = {name: [row[name] for row in named] for name in named[0]}
        return Layout(list(settings), keys, np.kron(signs, np.eye(len(inner))))

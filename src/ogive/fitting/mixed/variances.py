"""What a model declares about its random effects, in the units of the formula's own columns."""

from collections.abc import Hashable
from dataclasses import dataclass
from itertools import combinations, combinations_with_replacement
from typing import Any

import numpy as np
import polars as pl

from ogive.errors import UnsupportedError
from ogive.fitting.mixed.structure import Effects
from ogive.inference.fit import Quantity
from ogive.numerics.arrays import Matrix, Vector
from ogive.tables.labels import Labels, TermLabel
from ogive.variables.block import Block
lazy from ogive.fitting.mixed.fit import MixedFit


@dataclass(frozen=True, eq=False)
class Variances:
    fit: MixedFit

    @property
    def titles(self) -> list[str]:
        variable = self.fit.sample.data.variable
        return [
            ":".join(variable(name).title for name in level.columns) for level in self.fit.structure.levels
        ]

    @property
    def error_variance(self) -> float | None:
        """Of a row about its groups, on the scale of the linear predictor, if there is such a thing."""
        sd = self.fit.residual_sd
        return self.fit.family.latent_variance if sd is None else sd * sd

    def _covariance(self, term: Effects, basis: Matrix) -> tuple[Matrix, Matrix]:
        """Of `basis` times the term's effects of z, with its derivatives in the parameters: (q, q, params)."""
        fit, sd = self.fit, self.fit.residual_sd
        basis = basis * (sd or 1.0)
        root = basis @ term.root(fit.params)
        jacobian = np.zeros((term.size, term.size, len(fit.params)))
        into = basis @ term.identified.axes.T @ term.identified.gram
        jacobian[..., term.parameters] = np.einsum("ik,jb->ijbk", into, root).reshape(
            term.size, term.size, -1
        )
        if sd is not None:
            jacobian[..., -1] = root @ root.T
        return root @ root.T, jacobian + jacobian.swapaxes(0, 1)

    def covariances(self) -> dict[tuple[Hashable, frozenset[str]], Vector]:
        """The gradient of each variance and covariance, by its grouping and its one or two effects."""
        found: dict[tuple[Hashable, frozenset[str]], Vector] = {}
        for term in self.fit.structure.terms:
            # Children numbered throughout and school:child are one grouping.
            group = self.fit.structure.levels[term.level].columns[-1], self.fit.groups[term.level]
            names = term.names
            jacobian = self._covariance(term, term.to_user)[1]
            for i, j in combinations_with_replacement(range(term.size), 2):
                found[group, frozenset((names[i], names[j]))] = jacobian[i, j]
        return found

    def components(self) -> Quantity:
        """Standard deviations and correlations. One at the end of its range has no error."""
        fit, rows = self.fit, list[tuple[str, str, float, Vector, str]]()
        for term in fit.structure.terms:
            group, names = fit.structure.levels[term.level].name, term.names
            covariance, jacobian = self._covariance(term, term.to_user)
            with np.errstate(all="ignore"):
                sd = np.sqrt(np.diag(covariance))
                of_log = np.einsum("iip->ip", jacobian) / (2 * sd * sd)[:, None]
                rows += [
                    (group, f"sd({name})", sd[i], sd[i] * of_log[i], "log") for i, name in enumerate(names)
                ]
                for i, j in combinations(range(term.size), 2):
                    r = covariance[i, j] / (sd[i] * sd[j])
                    slope = jacobian[i, j] / (sd[i] * sd[j]) - r * (of_log[i] + of_log[j])
                    r, slope = (np.sign(r), slope * np.nan) if abs(r) > 1 - 1e-13 else (r, slope)
                    rows.append((group, f"cor({names[i]},{names[j]})", r, slope, "atanh"))
        if (error := fit.residual_sd) is not None:
            rows.append(("Residual", "sd", error, error * np.eye(len(fit.params))[-1], "log"))
        groups, terms, values, slopes, scales = zip(*rows)
        keys = {"group": groups, "term": terms}
        return Quantity(
            keys, np.array(values), np.array(slopes), scales=scales, replay=True, always_estimable=True
        )

    def labels(self) -> Labels:
        """For the groups, and for the terms of `components` and `effects`."""
        structure, terms = self.fit.structure, dict[str, str]()
        for term in structure.terms:
            columns = [label for t in term.coding.terms for label in t.labels.values() if not label.reference]
            titles = [f"{label.group}: {label.text}" if label.group else label.text for label in columns]
            if term.equation != "main":
                titles = [f"Log spread{f', {title}' * (title != 'Constant')}" for title in titles]
            named = dict(zip(term.names, titles))
            terms |= named | {f"sd({name})": f"SD: {title}" for name, title in named.items()}
            terms |= {
                f"cor({a},{b})": f"Correlation: {named[a]}, {named[b]}" for a, b in combinations(named, 2)
            }
        groups = {level.name: title for level, title in zip(structure.levels, self.titles)}
        return Labels(
            {name: TermLabel(text) for name, text in (terms | {"sd": "SD"}).items()}, variables=groups
        )

    def by_level(self) -> tuple[Vector, Matrix]:
        """The variance that each level adds to the main predictor, averaged over the rows; and its gradient."""
        structure = self.fit.structure
        values, jacobian = (
            np.zeros(len(structure.levels)),
            np.zeros((len(structure.levels), len(self.fit.params))),
        )
        for term in (term for term in structure.terms if term.equation == "main"):
            covariance, slopes = self._covariance(term, np.eye(term.size))
            values[term.level] += np.trace(covariance)
            jacobian[term.level] += np.trace(slopes)
        return values, jacobian

    @property
    def has_slopes(self) -> bool:
        return any(term.coding.formula.terms for term in self.fit.structure.terms)

    def intraclass(self) -> Quantity:
        """The correlation of two rows in one group, which in nested groups share every level above it too."""
        fit, structure = self.fit, self.fit.structure
        if (error := self.error_variance) is None:
            raise UnsupportedError(
                "An intraclass correlation needs an outcome, observed or latent, whose error has one variance, and "
                "this model's depends on the row. Use variance_components()."
            )
        values, jacobian = self.by_level()
        total, of_total = values.sum() + error, jacobian.sum(axis=0)
        if fit.residual_sd is not None:
            of_total[-1] += 2 * error
        if not structure.crossed:
            values, jacobian = values.cumsum(), jacobian.cumsum(axis=0)
        shares = values / total
        jacobian = np.where(shares[:, None] > 0, jacobian - np.outer(shares, of_total), np.nan) / total
        keys = {"group": [level.name for level in structure.levels]}
        return Quantity(
            keys, shares, jacobian, scales=["logit"] * len(shares), replay=True, always_estimable=True
        )

    def effects(self) -> pl.DataFrame:
        """Each group's conditional modes with their variances: group, level, term, estimate, variance."""
        fit, structure = self.fit, self.fit.structure

        def one(block: Block) -> dict[int, list[tuple[Any, ...]]]:
            rows, found = fit.weighting.on(block), {}
            mode = fit.posterior(rows)[1]
            for t, term in enumerate(structure.terms):
                root = term.to_user @ term.root(fit.params)
                own = rows.grouping.groups[term.level].pick(mode.precision.covariance[term.span, term.span])
                first, columns = rows.groups[term.level].first, structure.levels[term.level].columns
                found[t] = [
                    (
                        np.array([block.columns.codes[name][first] for name in columns]),
                        root @ mode.effects[term.level][structure.within_level(term)],
                        np.einsum("ia,abg,ib->ig", root, own, root) * (fit.residual_sd or 1.0) ** 2,
                    )
                ]
            return found

        frames = []
        for t, parts in fit.sample.blocks.sum(one).items():
            term = structure.terms[t]
            level, (codes, modes, variances) = structure.levels[term.level], map(np.hstack, zip(*parts))
            order = np.lexsort(codes[::-1])
            names = [
                pl.Series(c, fit.sample.levels[c].names).gather(at[order])
                for c, at in zip(level.columns, codes)
            ]
            label = pl.DataFrame(names).select(
                group=pl.lit(level.name), level=pl.concat_str(pl.all(), separator=":")
            )
            frames += [
                label.with_columns(term=pl.lit(name), estimate=mode[order], variance=variance[order])
                for name, mode, variance in zip(term.names, modes, variances)
            ]
        return pl.concat(frames)

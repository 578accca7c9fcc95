"""Models with smooths: a row-wise likelihood less a penalty on each curve's roughness (Wood 2017, chapter 6)."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from ogive.errors import ConvergenceError, FormulaError, SeparationError, listed
from ogive.fitting.model_fit import Measures, ModelFit, Smooth
from ogive.fitting.nesting import Nesting
from ogive.fitting.predictors import Predictor
from ogive.fitting.reml import Penalties
from ogive.fitting.rowwise import Likelihood, RowwiseFit
from ogive.formula.atoms import Number
from ogive.formula.coding import CodedTerm, Dummies
from ogive.inference.fit import Fit
from ogive.inference.replicates import Weights
from ogive.inference.sample import Sample
from ogive.numerics.arrays import Codes, Matrix, Vector
from ogive.numerics.newton import Evaluation
from ogive.variables.block import Block

_MOST_STEPS = 100


def _curves(term: CodedTerm) -> Iterator[tuple[str, Number, Codes]]:
    """A term has a curve for each category that it is crossed with: the name, the number and its columns."""
    places = [i for i, a in enumerate(term.atoms) if isinstance(a, Number) and a.curve]
    if len(places) > 1:
        raise FormulaError(
            f"{term.name} multiplies a smooth by another curve, and its penalty would miss one direction. "
            "Cross it with a factor or a plain number, or write both as ns(..., df=3)."
        )
    number = term.atoms[places[0]]
    assert isinstance(number, Number)
    columns = np.moveaxis(np.array(term.columns).reshape(term.shape), places[0], -1).reshape(-1, number.width)
    for own in columns:
        yield term.names[own[0] - term.start].replace(f"{number.name}[1]", number.name), number, own


class SmoothFit(RowwiseFit):
    method = "penalised likelihood (Wood 2017)"
    penalties: Penalties
    strengths: Vector
    spread = 1.0  # how far unequal sampling weights make the likelihood overstate the information

    def __init__(self, sample: Sample, likelihood: Likelihood) -> None:
        equations = [replace(equation, penalised=True) for equation in likelihood.equations]
        super().__init__(sample, replace(likelihood, equations=equations))
        self.against_separation = ""
        self._curves = [
            (predictor, term, *curve)
            for predictor in self.predictors
            for term in predictor.coding.terms
            if term.smooth
            for curve in _curves(term)
        ]
        titles = listed(dict.fromkeys(term.title for _, term, *_ in self._curves))
        self.notes = [*self.notes, f"The smoothness in {titles} is chosen by REML."]

    def _embedded(self, predictor: Predictor, rows: Matrix) -> Matrix:
        return np.pad(rows, ((0, 0), (predictor.start, self.predictors.width - predictor.span.stop)))

    def _penalties(self, information: Matrix) -> Penalties:
        rows, shapes, columns = [], [], []
        for predictor, _, _, number, own in self._curves:
            assert number.curve is not None and number.curve.penalty is not None
            shape = np.diag(number.curve.penalty)
            rough = (shape > 0) & predictor.identified.kept[own]
            rows.append(self._embedded(predictor, predictor.identified.coefficients[own[rough]]))
            columns.append(self._embedded(predictor, predictor.coding.E[:, own[rough]].T))
            shapes.append(shape[rough])
        ends, E = np.cumsum([0, *map(len, shapes)]).tolist(), np.vstack(columns)
        spans = [slice(start, stop) for start, stop in pairwise(ends) if stop > start]
        return Penalties(
            np.vstack(rows), np.concatenate(shapes), spans, np.abs(((E @ information) * E).sum(axis=1))
        )

    def solved(self) -> Self:
        """Each Newton step first chooses the penalties for its own quadratic approximation."""
        params, axes = self.start(), self.axes
        plain = RowwiseFit.evaluate(self, params)
        self.penalties = penalties = self._penalties(plain[2])
        strengths, P, last = penalties.information, penalties.rows @ axes, np.inf
        df, pace = float(len(axes.T)), 1.0
        for _ in range(_MOST_STEPS):
            fit = self.changed(params=params, strengths=strengths, criterion=plain[0], rank=df)
            inverse, step = fit._step(plain)
            spread = fit._spread()
            scale = max(np.nan_to_num(fit.dispersion, nan=1.0), 1e-300) * spread
            chosen, moved = penalties.best(
                strengths, P @ inverse @ P.T, penalties.rows @ (params + step), scale
            )
            pace = max(pace / 2, 0.1) if moved > max(last, 1e-3) and last < 0.5 else pace
            fit.strengths = strengths = strengths * (chosen / strengths) ** pace
            (inverse, step), last = fit._step(plain), moved
            df = len(inverse) - float(strengths @ np.diag(P @ inverse @ P.T))
            params, plain = fit._advanced(plain, step)
            if moved < 1e-4:
                fit = self.changed(strengths=strengths, spread=spread).maximised(params)
                fit._check_separation()
                return fit
        self.changed(strengths=strengths).maximised(params)._check_separation()
        raise ConvergenceError(
            f"The smoothness of the model of {self.outcome.name} did not settle. Lower k=, or use ns(..., df=4)."
        )

    def _step(self, plain: Evaluation) -> tuple[Matrix, Vector]:
        """The inverse of the penalised information on the axes, and the Newton step."""
        axes, P = self.axes, self.penalties.rows @ self.axes
        values, vectors = np.linalg.eigh(axes.T @ plain[2] @ axes)
        values = np.maximum(
            np.abs(values), 1e-9 * np.abs(values).max()
        )  # far from the maximum it may curve up
        inverse = np.linalg.inv((vectors * values) @ vectors.T + (P.T * self.strengths) @ P)
        return inverse, axes @ (inverse @ (self._penalised(plain, self.params)[1] @ axes))

    def _advanced(self, plain: Evaluation, step: Vector) -> tuple[Vector, Evaluation]:
        before = self._penalised(plain, self.params)[0]
        for share in 0.5 ** np.arange(30):
            trial = RowwiseFit.evaluate(self, params := self.params + share * step)
            finite = all(np.isfinite(part).all() for part in trial)
            if finite and self._penalised(trial, params)[0] >= before - 1e-10 * abs(before):
                return params, trial
        return self.params, plain

    def _spread(self) -> float:
        """Kish's design effect of the weights on the scores. Under precision weights it is near 1."""
        if not (self.sample.weights or self.sample.design):
            return 1.0

        def one(block: Block) -> Vector:
            scores = self.family.scores(self.y(block), self.eta(block))
            squares = block.weight * scores[min(scores)] ** 2
            return np.array([squares @ (block.weight / block.copies), squares.sum()])

        twice, once = self.sample.blocks.sum(one)
        return float(twice / once * self.sample.scale) if once > 0 else 1.0

    def _check_separation(self) -> None:
        """A curve that can part the outcomes has its penalty driven to nothing, which only just keeps it finite."""

        def misplaced(block: Block) -> int:
            response = self.response()
            (mean,), (residual,) = response.values(block.columns), response.residuals(block.columns)
            return int(np.count_nonzero(np.abs(mean + residual - np.round(mean)) > 1e-9))

        if self.binary and not self.sample.blocks.sum(misplaced):
            names = listed(dict.fromkeys(term.name for _, term, *_ in self._curves))
            raise SeparationError(
                f"With {names} the model predicts {self.outcome.name} perfectly, so the estimates are infinite. "
                "See whether the outcome was derived from that variable."
            )

    def _penalised(self, plain: Evaluation, params: Vector) -> Evaluation:
        rows = self.penalties.rows
        pull = self.strengths * (beta := rows @ params)
        return (
            plain[0] - 0.5 * float(pull @ beta),
            plain[1] - pull @ rows,
            plain[2] + (rows.T * self.strengths) @ rows,
        )

    def evaluate(self, params: Vector) -> Evaluation:
        return self._penalised(super().evaluate(params), params)

    def maximised(self, start: Vector, *, lenient: bool = False) -> Self:
        fit = super().maximised(start, lenient=lenient)
        beta = self.penalties.rows @ fit.params
        return fit.changed(criterion=fit.criterion + 0.5 * float(self.strengths @ beta**2))

    @cached_property
    def criterion(self) -> float:
        """Without the penalty."""
        return RowwiseFit.evaluate(self, self.params)[0]

    def refits(self, weights: Weights, count: int) -> list[Self | None]:
        """A replicate keeps the full sample's penalties."""
        return Fit.refits(self, weights, count)

    # Degrees of freedom

    @cached_property
    def _shrinkage(self) -> Matrix:
        """The identity less the matrix that takes unpenalised estimates to these."""
        rows = self.penalties.rows
        return np.asarray(self.bread @ (rows.T * self.strengths) @ rows) / self.sample.scale

    @cached_property
    def rank(self) -> float:  # type: ignore[override]
        return len(self.axes.T) - float(np.trace(self._shrinkage))

    @property
    def df_model(self) -> float:  # type: ignore[override]
        return super().df_model - float(np.trace(self._shrinkage))

    @property
    def bias(self) -> Matrix:
        """With it a sandwich gives intervals that cover a curve on average (Nychka 1988)."""
        found: Matrix = self._shrinkage @ self.bread * (self.dispersion * self.spread / self.sample.scale)
        return found

    def _df(self, predictor: Predictor, columns: Codes) -> tuple[float, float]:
        """The effective degrees of freedom tr(F) of some columns, and tr(2F - FF), which suits a test."""
        columns = columns[predictor.identified.kept[columns]]
        rows = self._embedded(predictor, predictor.identified.coefficients[columns]) @ self._shrinkage
        E = self._embedded(predictor, predictor.coding.E[:, columns].T)
        return len(columns) - float(np.sum(rows * E)), len(columns) - float(
            np.sum(rows @ self._shrinkage * E)
        )

    @property
    def smooths(self) -> Sequence[Smooth]:
        at = {
            key: i for i, key in enumerate((t.equation, name) for t in self.terms for name in t.coefficients)
        }
        found = []
        for predictor, term, name, number, own in self._curves:
            equation, names = predictor.equation.name, [predictor.coding.names[i] for i in own]
            categories = term.labels[names[0]].text.split(" × ")
            others = [text for text in categories if number.curve and text != number.curve.parts[0]]
            title = term.title + "".join(f": {text}" for text in others if any(map(_is_dummies, term.atoms)))
            rows = [at[equation, each] for each in names]
            found.append(Smooth(equation, name, title, number, rows, self._df(predictor, own)[0]))
        return found

    def tested(self, rows: Sequence[int]) -> Matrix:
        """A curve is tested only in the directions that the penalty leaves free to vary (Wood 2013)."""
        rows, jacobian, blocks = list(rows), self.coefficients().jacobian, []
        plain = np.ones(len(rows), bool)
        for (predictor, *_, own), smooth in zip(self._curves, self.smooths):
            if not (among := np.isin(smooth.rows, rows)).any():
                continue
            at = [rows.index(row) for row in np.array(smooth.rows)[among]]
            E, J = predictor.coding.E[:, own[among]], jacobian[np.array(rows)[at]]
            R = np.linalg.cholesky(E.T @ predictor.identified.gram @ E).T
            free = max(int(np.ceil(self._df(predictor, own[among])[1] - 0.05)), 1)
            directions = np.linalg.eigh(R @ J @ self.bread @ J.T @ R.T)[1][:, ::-1][:, :free]
            blocks.append(directions.T @ R @ np.eye(len(rows))[at])
            plain[at] = False
        return np.vstack([np.eye(len(rows))[plain], *blocks])

    def df_over(self, smaller: ModelFit, nesting: Nesting) -> float:
        """Two fits' penalties differ, so their effective degrees of freedom may differ by next to nothing."""
        if not len(nesting.constraints):
            return 0
        return max(self.df_tested - smaller.df_tested, 1.0)

    @property
    def df_tested(self) -> float:
        return len(self.axes.T) - float(np.sum(self._shrinkage * self._shrinkage.T))

    def measures(self) -> Measures:
        return {**super().measures(), ("df_resid",): lambda: [self.df_resid]}


def _is_dummies(atom: object) -> bool:
    return isinstance(atom, Dummies)

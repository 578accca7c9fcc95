"""One call of a model function on one data set: the formula, and the options that all models share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypedDict

import polars as pl

from ogive.data.dataset import Data
from ogive.errors import DataError, FormulaError
from ogive.formula.needs import Needs, formula_needs, number_needs
from ogive.formula.syntax import Node, parse
from ogive.formula.terms import Formula, parse_formula
from ogive.inference.sample import Sample


class Options(TypedDict, total=False):
    """The options of every model.

    Attributes:
        weights: A column of sampling weights, which bring robust errors.
        freq: A column that counts identical rows.
        vce: The kind of standard error: "model", "robust", "hc0" to "hc3", "bootstrap" or "jackknife".
        cluster: A column whose groups are the independent units.
        offset: A column that is added to the linear predictor.
        reps: The number of bootstrap replicates, by default 500.
        seed: For any random draws. Without one a fixed seed is used, so results always repeat.
    """

    weights: str | None
    freq: str | None
    vce: str | None
    cluster: str | None
    offset: str | None
    reps: int
    seed: int | None


class MixedOptions(Options, total=False):
    """The options of a model that takes random effects.

    Attributes:
        points: Adaptive quadrature points for each effect; 1 is Laplace's approximation.
        reml: In `regress`, use restricted maximum likelihood. It is the default without a design.
        weight_scaling: How row weights are scaled within groups: "size" or "effective".
    """

    points: int | None
    reml: bool | None
    weight_scaling: str | None


class PanelOptions(MixedOptions, total=False):
    """The options of a model that also takes fixed effects.

    Attributes:
        absorb: Columns for each of whose groups an effect is fitted but not reported.
    """

    absorb: str | Sequence[str] | None


@dataclass(frozen=True, eq=False)
class Request:
    formula: Formula
    data: Data
    options: PanelOptions  # only those that the model takes are present
    like: Sample | None = None  # whose levels and knots are to be kept

    @property
    def outcome(self) -> Node:
        assert self.formula.outcome is not None
        return self.formula.outcome

    def offset(self, exposure: str | None = None) -> Node | None:
        """The offset plus the log of any exposure."""
        parts = [self._number(text) for text in filter(None, [self.options.get("offset")])]
        if exposure:
            parts.append(Node("call", "log", (self._number(exposure),), text=f"log({exposure})"))
        if len(parts) < 2:
            return next(iter(parts), None)
        return Node("sum", ("+",), tuple(parts), text=" + ".join(part.text for part in parts))

    def _number(self, text: str) -> Node:
        if not isinstance(text, str):
            raise DataError(f"An offset or exposure is the name of a column, not a {type(text).__name__}.")
        return Node.column(text) if text in self.data or "(" not in text else parse(text)

    def needs(self, exposure: str | None = None) -> Needs:
        """What the right-hand side and the offset read."""
        offset = self.offset(exposure)
        return formula_needs(self.formula, self.data) | (
            number_needs(offset, self.data) if offset else Needs()
        )

    def side(self, option: str, text: object, *, random: bool = False) -> Formula:
        """The right-hand side that an option gives for a further equation."""
        if not isinstance(text, str) or text.partition("~")[0].strip() not in ("", text.strip()):
            raise FormulaError(
                f'{option}={text!r} must be a right-hand side, such as "~ age + sex" or "~ 1".'
            )
        formula = parse_formula(text, outcome=False)
        if formula.random and not random:
            raise FormulaError(f"{option}= takes no (... | group) terms. Put them in the main formula.")
        if self.outcome in formula.atoms:
            raise FormulaError(f"{self.outcome.text} is the outcome, so it cannot be a term of {option}=.")
        self.fetch(formula)
        return formula

    def refuse_random_effects(self, model: str) -> None:
        if self.formula.random:
            raise FormulaError(
                f"{model} takes no (... | group) terms. For dependence within groups use cluster=."
            )
        for name in self.options.keys() & (
            MixedOptions.__annotations__.keys() - Options.__annotations__.keys()
        ):
            raise DataError(f"{name}= is for random effects, and the formula has no (... | group) term.")

    def fetch(self, *formulas: Formula) -> None:
        """Ask for every column that may be needed at once, so that a wide file is read only once."""
        nodes = [self.formula.outcome, *(atom for f in (self.formula, *formulas) for atom in f.atoms)]
        names = [part.value for node in nodes if node for part in node.walk() if part.kind == "name"]
        names += [*map(str, self.options.values()), *(self.data.design.columns if self.data.design else ())]
        self.data.variables([name for name in dict.fromkeys(names) if name in self.data])

    def sample(self, needs: Needs, *, where: pl.Expr | None = None, together: Sequence[str] = ()) -> Sample:
        cluster = self.options.get("cluster")
        return Sample(
            self.data,
            needs | Needs(groups=(cluster,) if cluster else ()),
            weights=self.options.get("weights"),
            freq=self.options.get("freq"),
            where=where,
            together=together,
            like=self.like,
        )

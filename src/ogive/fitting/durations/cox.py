"""Cox's (1972) model of proportional hazards."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, reduce
from typing import Any, Self

import numpy as np

from ogive.data.statistics.groups import Groups
from ogive.errors import DataError, UnsupportedError, check_choice
from ogive.families.family import Wording
from ogive.fitting.conditional import ConditionalFit
from ogive.fitting.durations.concordance import concordance
from ogive.fitting.durations.hazards import hazard_residuals
from ogive.fitting.durations.partial import Failures, Partial
from ogive.fitting.durations.risk_sets import RiskSets
from ogive.fitting.durations.spells import STOP, chosen_times, tidied
from ogive.fitting.model_fit import Measures
from ogive.fitting.outcome import Outcome
from ogive.fitting.predictors import Equation, Predictors
from ogive.fitting.residuals import Residual
from ogive.fitting.response import Nuisance, Response
from ogive.formula.needs import Needs
from ogive.inference.sample import Sample
from ogive.inference.sums import Influence
from ogive.numerics.arrays import Matrix, Vector
from ogive.numerics.coded import CodedMatrix
from ogive.numerics.jet import Jet, compose
from ogive.numerics.newton import Evaluation, approach
from ogive.sources.memory import BLOCK_ROWS
from ogive.variables.block import Block, Columns

MAX_BASELINE_POINTS = 500


class CoxFit(ConditionalFit):
    method = "maximum partial likelihood"
    wording = Wording("Cox regression", "Log hazard ratio", "Hazard ratio", ("Cox 1972",), "hazard")
    response_options = ("time",)
    needs_options = True

    def __init__(
        self, sample: Sample, spells: Outcome, equation: Equation, ties: str, strata: Sequence[str]
    ) -> None:
        """Not yet fitted: see `solved`."""
        self.sample, self.outcome, self.outcome_title, self.ties = sample, spells, spells.title, ties
        self.predictors = Predictors.learn([equation], sample)
        self.sets = RiskSets(sample, spells, Groups.of([sample], strata))
        self._events = self.sets.tally(sample, weighted=False)[1]
        layers = " and ".join(sample.data.variable(name).title for name in strata)
        self.notes = [
            f"Ties are handled by {ties.title()}'s method."
            + f" Each stratum of {layers} has its own baseline." * bool(strata)
        ]

    @cached_property
    def _failures(self) -> Failures:
        # Efron's rule counts tied respondents and not their weights, so replicates keep the full sample's counts.
        return Failures(self.sample, self.sets, self._events if self.ties == "efron" else None)

    def _partial(self, params: Vector, risks_only: bool = False) -> Partial:
        predictor = self.predictors[0]
        return Partial(
            self._failures,
            lambda block: CodedMatrix.ones(block.n) if risks_only else predictor.coding.matrix(block.columns),
            lambda block: np.broadcast_to(predictor.value(block.columns, params), (block.n,)),
        )

    @cached_property
    def risk_sets(self) -> Partial:  # type: ignore[override]
        return self._partial(self.params)

    def evaluate(self, params: Vector) -> Evaluation:
        (value, gradient, information), scale = self._partial(params).derivatives(), self.sample.scale
        value -= self._failures.weight.sum() * np.log(
            scale
        )  # the totals within the logarithms are rescaled too
        return value * scale, gradient * scale, information * scale

    def maximised(self, start: Vector, *, lenient: bool = False) -> Self:
        # Each block has totals of its own for the slots, but where rows are read again a pass costs more still.
        rows = min(self.sample.height, BLOCK_ROWS) if self.sample.blocks.in_memory else self.sample.height
        if self._at_zero and self.sets.size * len(start) > 4 * rows > 40_000 and self.rank:
            start = self._approached(start, self._at_zero[2])
        return super().maximised(start, lenient=lenient)

    def _approached(self, start: Vector, information: Matrix) -> Vector:
        """Quasi-Newton steps. With many distinct times the information is dear, but the gradient is not."""
        axes, predictor, sets, scale = self.axes, self.predictors[0], self.sets, self.sample.scale

        def gradient(at: Vector) -> Vector:
            expected = self._partial(axes @ at, risks_only=True).expected()

            def one(block: Block) -> Vector:
                martingale = sets.places(block).event - expected(block)
                return predictor.coding.matrix(block.columns).transposed_dot(block.weight * martingale)

            result: Vector = self.sample.blocks.sum(one) @ axes * scale
            return result

        at = axes.T @ self.predictors.metric @ start
        found: Vector = axes @ approach(
            gradient, at, np.linalg.pinv(axes.T @ information @ axes, hermitian=True)
        )
        return found

    @cached_property
    def scores(self) -> Influence:
        """A property, so that the risk sets are totalled before any block is asked for its scores."""
        return self.risk_sets.scores()

    @property
    def counts(self) -> Mapping[str, float]:
        strata = {"n_strata": len(self.sets.strata)} if self.sets.strata.names else {}
        return {**super().counts, "n_events": round(self._events.sum()), **strata}

    def measures(self) -> Measures:
        return {("concordance",): lambda: [concordance(self.sample, self.sets, self.risk_sets.eta)]}

    @property
    def lineage(self) -> Hashable:
        return self.wording.model, self.ties, self.sets.strata.names

    def own_residuals(self) -> Mapping[str, Residual]:
        partial, first = self.risk_sets, self.predictors[0]
        sets, matrix, E = self.sets, partial.matrix, first.coding.E[1:, 1:]

        def schoenfeld(block: Block) -> Matrix:
            places = sets.places(block)
            found, rows = np.full((E.shape[1], block.n), np.nan), np.flatnonzero(places.event)
            found[:, rows] = E.T @ (matrix(block).dense(rows) - partial.means[places.last[rows]].T)[1:]
            return found

        kinds = hazard_residuals(self.outcome, partial.expected())
        return kinds | {"schoenfeld": Residual(schoenfeld, {"term": first.coding.names[1:]})}

    @property
    def inputs(self) -> Needs:
        return super().inputs | Needs(groups=self.sets.strata.names)

    def predicted(self, predict: str | None, time: Any = None, **options: Any) -> Response:
        check_choice("predict", predict, (None, "survival", "hazard_ratio"))
        if (predict == "hazard_ratio") != (time is None):
            raise DataError(
                'A Cox model predicts survival to given times, as in time=[12, 24]; or with predict="hazard_ratio" '
                "the hazard relative to the baseline, which takes no time=."
            )
        if time is not None:
            return self._survival(chosen_times("time", time))
        linear = self.linear()
        function = linear.function
        return replace(
            linear, heading="Hazard ratio", function=lambda eta, rows: [function(eta, rows)[0].exp()]
        )

    def _survival(self, times: Sequence[float]) -> Response:
        """exp(-H exp(eta)), where the baseline H of each stratum at each time is a nuisance value."""
        sets, partial, strata, spells = self.sets, self.risk_sets, self.sets.strata, self.outcome
        count = len(strata)
        if count * len(times) > MAX_BASELINE_POINTS:
            raise UnsupportedError(
                f"{len(times):,} times in {count:,} strata need {count * len(times):,} points of the baseline, and "
                f'{MAX_BASELINE_POINTS} is the most. Ask for fewer times, or for predict="hazard_ratio".'
            )
        end = max(self.sample.blocks.each(lambda block: spells.values(block.columns)[STOP].max(initial=0)))
        if (at := tidied(np.array(times, float))).max() > end:
            raise DataError(
                f"time={max(times):g} is beyond the longest duration, {end:g}, where a Cox model says nothing. "
                "Ask for earlier times, or extrapolate with og.survreg."
            )
        slots = sets.slot(np.repeat(at, count), np.tile(np.arange(count), len(times)))
        # If the model is true, the steps of the baseline are uncorrelated (Tsiatis 1981).
        variances, own = sets.cumulative(partial.second[0])[slots], np.arange(len(slots)) % count
        nuisance = Nuisance(
            sets.cumulative(partial.hazard)[slots],
            -sets.cumulative(partial.hazard_slopes)[slots],
            partial.hazard_influence(slots),
            np.minimum.outer(variances, variances) * (own[:, None] == own) / self.sample.scale,
        )

        def function(inputs: Sequence[Jet], columns: Columns) -> list[Jet]:
            shares = _memberships(strata, columns)
            starts = range(1, len(inputs), count)
            return [_survival(inputs[0], inputs[start : start + count], shares) for start in starts]

        return Response(
            "Probability of survival", self.predictors, self.params, function, {"time": times}, None, nuisance
        )


def _memberships(strata: Groups, columns: Columns) -> list[Any]:
    """Each row's share in each stratum. It is unknown for a combination that the sample lacks."""
    if not strata.names:
        return [1.0]
    shares = [
        reduce(
            np.multiply,
            (
                columns.look_up(n, 1.0 * (np.arange(k) == c))
                for n, k, c in zip(strata.names, strata.sizes, codes)
            ),
        )
        for codes in zip(*np.unravel_index(strata.present, strata.sizes))
    ]
    total = sum(shares)
    return [share / np.where(total > 0, total, np.nan) for share in shares]


def _survival(eta: Jet, baselines: Sequence[Jet], shares: Sequence[Any]) -> Jet:
    """Second derivatives among the baselines are left out: they are many, and no slope needs them."""
    risk = np.exp(eta.value)
    hazard = risk * sum(baseline.value * share for baseline, share in zip(baselines, shares))
    value = np.exp(-hazard)
    first = [-value * hazard, *(-value * risk * share for share in shares if eta.order)]
    second = {(0, j): slope * (1 - hazard) for j, slope in enumerate(first) if eta.order > 1}
    return compose([eta, *baselines], value, first, second)

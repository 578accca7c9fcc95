"""A parametric model of durations: a row-wise likelihood whose predictions may take a time."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ogive.data.statistics.groups import Groups
from ogive.errors import DataError, check_choice
from ogive.families.durations import Duration
from ogive.fitting.durations.concordance import concordance
from ogive.fitting.durations.hazards import hazard_residuals
from ogive.fitting.durations.risk_sets import RiskSets
from ogive.fitting.durations.spells import EVENT, chosen_times
from ogive.fitting.model_fit import Measures
from ogive.fitting.residuals import Residual
from ogive.fitting.response import Response
from ogive.fitting.rowwise import RowwiseFit
from ogive.inference.fit import Quantity
from ogive.numerics.jet import Jet
from ogive.variables.block import Columns


class ParametricFit(RowwiseFit):
    family: Duration
    response_options = ("time",)

    def coefficients(self) -> Quantity:
        found = super().coefficients()
        by = np.r_[np.ones(len(found.values) - 1), 1 / self.family.ancillary_unit]
        return replace(found, values=found.values * by, jacobian=found.jacobian * by[:, None])

    @cached_property
    def counts(self) -> Mapping[str, float]:
        events = self.sample.blocks.sum(lambda block: self.y(block)[EVENT] @ block.copies)
        return {**super().counts, "n_events": round(events)}

    def measures(self) -> Measures:
        def harrell() -> list[float]:
            sets, sign = (
                RiskSets(self.sample, self.outcome, Groups.of([self.sample], ())),
                self.family.direction,
            )
            return [
                concordance(self.sample, sets, lambda block: sign * self.eta(block)[0] * np.ones(block.n))
            ]

        return {("concordance",): harrell}

    def own_residuals(self) -> Mapping[str, Residual]:
        return hazard_residuals(
            self.outcome, lambda b: self.family.exposure(self.y(b), Jet.variables(self.eta(b), 0)).value
        )

    def predicted(self, predict: str | None, time: Any = None, **options: Any) -> Response:
        family = self.family
        check_choice("predict", predict, (None, *family.predictions, "survival", "hazard"))
        if time is None and predict in (None, *family.predictions):
            return super().predicted(predict)
        if time is None or predict in family.predictions:
            raise DataError(
                f"predict={predict!r} {'needs' if time is None else 'takes no'} time=. Survival and the hazard are "
                "at given times, as in time=[12, 24]."
            )
        times = chosen_times("time", time)
        if predict == "hazard" and not min(times):
            raise DataError('predict="hazard" needs times above 0.')

        def function(eta: Sequence[Jet], _: Columns) -> list[Jet]:
            if predict == "hazard":
                return [family.log_hazard(float(t), eta).exp() / t for t in times]
            return [(-family.cumulative_hazard(float(t), eta)).exp() for t in times]

        heading = "Hazard" if predict == "hazard" else "Probability of survival"
        return Response(heading, self.predictors, self.params, function, {"time": times})

"""The smooths of a model: how much each bends, whether it matters, and its shape."""

from typing import Any

import numpy as np
import polars as pl

from ogive.errors import UnsupportedError
from ogive.fitting.model_fit import ModelFit
from ogive.inference.estimates import Estimates
from ogive.inference.fit import Quantity
from ogive.post.analysed import Analysed, estimates, notes_of
from ogive.post.testing import wald
from ogive.tables.labels import Labels, TermLabel
from ogive.tables.table import Table
lazy from ogive.tables.plots.curves import curves

_POINTS = 100


def smooths(model: Analysed, *, level: float = 0.95) -> Table:
    """Each smooth's effective degrees of freedom (1 is a straight line), and the test that it is flat.

    `.plot()` draws the curves on the scale of the linear predictor, each centred on zero.

    Args:
        level: Of the bands in the plot.
    """
    fit = model.analysis.fit
    if not (found := fit.smooths):
        raise UnsupportedError("This model has no smooths. Write s(x) in a formula for one.")
    known = np.isfinite(fit.coefficients().values)
    edf = np.mean(
        [[smooth.edf for smooth in member.fit.smooths] for member in model.analysis.members], axis=0
    )
    records = [
        {"equation": s.equation, "term": s.name, "edf": own, **wald(model, [i for i in s.rows if known[i]])}
        for s, own in zip(found, edf)
    ]
    frame = pl.DataFrame(records, infer_schema_length=None)
    frame = frame if frame["equation"].n_unique() > 1 else frame.drop("equation")

    def picture(_: Table, *, ax: Any = None) -> Any:
        return curves(_shapes(model, level), [s.number.title for s in found], ax)

    return Table(
        frame=frame,
        keys=[key for key in ("equation", "term") if key in frame],
        stats=fit.counts,
        level=level,
        title=f"Smooths: {fit.title}",
        labels=Labels(
            {s.name: TermLabel(s.title) for s in found},
            {"statistic": "F" if "df_denominator" in frame else "χ²"},
        ),
        notes=["The tests take the smoothness as known, so they are approximate.", *notes_of(model)],
        picture=picture,
    )


def _shapes(model: Analysed, level: float) -> list[Estimates]:
    """Each curve along the range of its number."""

    def shape(k: int) -> Estimates:
        smooth = model.analysis.fit.smooths[k]
        curve = smooth.number.curve
        assert curve is not None
        x = np.linspace(*curve.limits, _POINTS)
        basis = curve.columns(x, 0).T

        def tool(fit: ModelFit) -> Quantity:
            quantity, rows = fit.coefficients(), list(smooth.rows)
            values = basis @ np.nan_to_num(quantity.values[rows])
            return Quantity({"x": x.tolist()}, values, basis @ quantity.jacobian[rows], always_estimable=True)

        fit = model.analysis.fit
        title = smooth.title if smooth.equation == "main" else f"{smooth.title} ({smooth.equation})"
        heading = f"{fit.outcome_title}: {fit.wording.coefficient.lower()}".removesuffix(": coefficient")
        inferred, stats = model.analysis.estimate(tool), {"edf": smooth.edf}
        return estimates(model, inferred, title, level=level, headings={"estimate": heading}, stats=stats)

    return [shape(k) for k in range(len(model.analysis.fit.smooths))]

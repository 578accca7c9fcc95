"""Statistics of fit that several kinds of model share."""

from collections.abc import Callable, Sequence

import numpy as np

from ogive.fitting.model_fit import Measures, ModelFit


def sums_of_squares(fit: ModelFit, squares: Callable[[], tuple[float, float]]) -> Measures:
    """`squares` gives the residual and the total sum of squares, under weights of mean 1."""

    def compute() -> Sequence[float | None]:
        (residual, total), df = squares(), fit.df_resid
        r2 = 1 - residual / total if total > 0 else np.nan
        adjusted = 1 - (1 - r2) * (df + fit.df_model) / df if df > 0 else None
        return r2, adjusted, np.sqrt(residual / df) if df > 0 else None, total - residual, residual

    return {("r2", "r2_adjusted", "rmse", "ss_model", "ss_residual"): compute}

"""Several models with one covariance."""

from dataclasses import dataclass

from ogive.errors import DataError
from ogive.fitting.model_fit import ModelFit
from ogive.inference.stacking import Stacked
from ogive.models.model import Model
from ogive.models.shared_rows import check_same_source
from ogive.post import coefficients, margins


@dataclass(frozen=True, eq=False, repr=False)
class Joint:
    """Models whose estimates can be tested against each other. Its tables have the column `model`."""

    analysis: Stacked[ModelFit]

    coef = coefficients.coef
    combine = coefficients.combine
    effects = margins.effects
    margins = margins.margins

    def __repr__(self) -> str:
        return repr(self.coef())

    def _repr_html_(self) -> str:
        return self.coef()._repr_html_()


def joint(*models: Model) -> Joint:
    """Give several models of the same respondents one covariance, so that their effects can be compared.

    `og.joint(m1, m2).effects("educ").pairwise(within="term")` tests whether an effect changes between them.
    """
    if len(models) < 2 or not all(isinstance(model, Model) for model in models):
        raise DataError("og.joint takes two or more fitted models: og.joint(m1, m2).")
    check_same_source(models)
    return Joint(Stacked([model.analysis for model in models]))

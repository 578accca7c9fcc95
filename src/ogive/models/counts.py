"""Models of counts."""

from __future__ import annotations

from typing import Any, Unpack

from ogive.families.glm import Poisson
from ogive.fitting.request import PanelOptions
from ogive.models.estimators import fit_plan
from ogive.models.model import Model, fit_model
from ogive.models.regression import glm_plan


def poisson(
    formula: str, data: Any, *, exposure: str | None = None, **options: Unpack[PanelOptions]
) -> Model:
    """Poisson regression."""
    return fit_model(
        lambda r: fit_plan(r, glm_plan(r, Poisson(), exposure=exposure)), formula, data, options, PanelOptions
    )

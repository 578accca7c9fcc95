"""Residuals that follow from each row's event and cumulative hazard, in any model of durations."""

from collections.abc import Callable

import numpy as np
lazy from scipy.special import xlogy

from ogive.fitting.durations.spells import EVENT
from ogive.fitting.outcome import Outcome
from ogive.fitting.residuals import Residual
from ogive.numerics.arrays import Vector
from ogive.variables.block import Block


def hazard_residuals(spells: Outcome, hazard: Callable[[Block], Vector]) -> dict[str, Residual]:
    def martingale(block: Block) -> Vector:
        return np.asarray(spells.values(block.columns)[EVENT] - hazard(block))

    def deviance(block: Block) -> Vector:
        event, expected = spells.values(block.columns)[EVENT], hazard(block)
        squared = -2 * (event - expected + xlogy(event, expected))
        return np.asarray(np.sign(event - expected) * np.sqrt(np.maximum(squared, 0)))

    return {"martingale": Residual(martingale), "deviance": Residual(deviance), "cox_snell": Residual(hazard)}

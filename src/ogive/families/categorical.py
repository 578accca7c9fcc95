"""What the families of an outcome with several categories share. y[0] is the category's position."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence

import numpy as np

from ogive.families.family import Family, Prediction
from ogive.numerics.arrays import Matrix
from ogive.numerics.jet import Jet, Value


class Categorical(Family):
    def __init__(self, categories: Sequence[str]) -> None:
        self.categories = categories

    @abstractmethod
    def probabilities(self, eta: Sequence[Jet]) -> Sequence[Jet]:
        """Of each category."""

    def moments(self, y: Matrix) -> Matrix:
        """An indicator for each category."""
        found: Matrix = (y[0] == np.arange(len(self.categories))[:, None]).astype(float)
        return found

    def saturated(self, y: Matrix) -> Value:
        return 0.0

    @property
    def predictions(self) -> Mapping[str, Prediction]:
        chances = Prediction("Probability", self.probabilities, self.categories, lambda y: [*self.moments(y)])
        return {"probability": chances}

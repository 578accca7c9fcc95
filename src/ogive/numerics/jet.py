"""Values that carry their first and second derivatives, so that a likelihood is written as a formula.

Derivatives are kept sparsely, by the number of the variable: an absent entry is zero. Every entry is
an array or a scalar, and they broadcast.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
lazy from scipy import special

type Value = Any  # a float or an array of any shape
LOG_ROOT_2PI = 0.5 * np.log(2 * np.pi)


def _times(a: Value, b: Value) -> Value:
    """Multiply, without a pass over the rows when one side is the scalar 1."""
    if isinstance(a, float) and a == 1.0:
        return b
    return a if isinstance(b, float) and b == 1.0 else a * b


def _accumulate(totals: dict[Any, Value], key: Any, value: Value) -> None:
    totals[key] = totals[key] + value if key in totals else value


@dataclass(frozen=True, slots=True)
class Jet:
    """A value, its gradient {j: d/dj} and its Hessian {(j, k): d2/dj dk} for j <= k."""

    value: Value
    gradient: Mapping[int, Value] = field(default_factory=dict)
    hessian: Mapping[tuple[int, int], Value] = field(default_factory=dict)
    order: int = 0  # the highest derivative that is wanted

    __array_ufunc__ = None  # makes `array * jet` call the jet's method

    @staticmethod
    def variables(values: Sequence[Value], order: int = 2) -> list[Jet]:
        """The independent variables 0, 1, ... at these values."""
        return [Jet(value, {j: 1.0} if order else {}, {}, order) for j, value in enumerate(values)]

    def apply(self, value: Value, first: Value, second: Value = None) -> Jet:
        """A function of this jet, given that function's value and derivatives (None is zero)."""
        return compose([self], value, [first], {} if second is None else {(0, 0): second})

    def __add__(self, other: Jet | Value) -> Jet:
        if isinstance(other, Jet):
            return compose([self, other], self.value + other.value, [1.0, 1.0], {})
        return Jet(self.value + other, self.gradient, self.hessian, self.order)

    def __mul__(self, other: Jet | Value) -> Jet:
        if isinstance(other, Jet):
            return compose([self, other], self.value * other.value, [other.value, self.value], {(0, 1): 1.0})
        return self.apply(self.value * other, other)

    def __neg__(self) -> Jet:
        return self * -1.0

    def __sub__(self, other: Jet | Value) -> Jet:
        return self.__add__(-other)

    def __rsub__(self, other: Value) -> Jet:
        return (-self).__add__(other)

    def __truediv__(self, other: Jet | Value) -> Jet:
        return self.__mul__(other**-1.0)

    def __rtruediv__(self, other: Value) -> Jet:
        return (self**-1.0).__mul__(other)

    def __pow__(self, power: Jet | Value) -> Jet:
        if isinstance(power, Jet) and power.gradient:
            # 0 ** c is 0 for every c near a positive one, though its logarithm is not finite.
            zero = (self.value == 0) & (power.value > 0)
            return where(zero, Jet(0.0), (power * where(zero, Jet(1.0), self).log()).exp())
        x, c = np.asarray(self.value, float), power.value if isinstance(power, Jet) else power
        first = c * x ** (c - 1) if self.gradient else None
        second = c * (c - 1) * x ** (c - 2) if self.order > 1 and np.any(c != 1) else None
        return self.apply(x**c, first, second)

    __radd__ = __add__
    __rmul__ = __mul__

    def exp(self) -> Jet:
        value = np.exp(self.value)
        return self.apply(value, value, value)

    def log(self) -> Jet:
        inverse = np.divide(1.0, self.value)
        return self.apply(np.log(self.value), inverse, -inverse * inverse)

    def log1mexp(self) -> Jet:
        """log(1 - exp(x)) for x < 0: the log probability of the complement."""
        x = self.value
        odds = 1 / np.expm1(-x)
        value = np.where(x > -0.7, np.log(-np.expm1(x)), np.log1p(-np.exp(x)))
        return self.apply(value, -odds, -odds * (1 + odds))

    def expit(self) -> Jet:
        p = 1 / (1 + np.exp(-np.maximum(self.value, -700.0)))
        density = p * (1 - p)
        return self.apply(p, density, density * (1 - 2 * p) if self.order > 1 else None)

    def softplus(self) -> Jet:
        """log(1 + exp(x)), which is -log(expit(-x))."""
        x = np.maximum(self.value, -700.0)
        tail = np.exp(-np.abs(x))
        inverse = 1 / (1 + tail)
        value = np.maximum(x, 0) + np.log1p(tail)
        return self.apply(value, np.where(x > 0, 1.0, tail) * inverse, tail * inverse * inverse)

    def ndtr(self) -> Jet:
        """The standard normal distribution function."""
        density = np.exp(-0.5 * self.value**2 - LOG_ROOT_2PI)
        return self.apply(special.ndtr(self.value), density, -self.value * density)

    def log_ndtr(self) -> Jet:
        value = special.log_ndtr(self.value)
        mills = np.exp(-0.5 * self.value**2 - LOG_ROOT_2PI - value)
        return self.apply(value, mills, -mills * (self.value + mills))


def compose(
    inputs: Sequence[Jet], value: Value, gradient: Sequence[Value], hessian: Mapping[tuple[int, int], Value]
) -> Jet:
    """The chain rule: a function of several jets, given its derivatives in them (a <= b in `hessian`)."""
    order = max(jet.order for jet in inputs)
    first: dict[int, Value] = {}
    second: dict[tuple[int, int], Value] = {}
    for jet, slope in zip(inputs, gradient):
        for j, entry in jet.gradient.items():
            _accumulate(first, j, _times(slope, entry))
        for pair, entry in jet.hessian.items():
            _accumulate(second, pair, _times(slope, entry))
    for (a, b), curvature in hessian.items() if order > 1 else ():
        for j, left in inputs[a].gradient.items():
            scaled = _times(curvature, left)
            for k, right in inputs[b].gradient.items():
                if a != b or j <= k:
                    term = _times(scaled, right)
                    _accumulate(second, (min(j, k), max(j, k)), 2 * term if a != b and j == k else term)
    return Jet(value, first, second, order)


def where(condition: Value, yes: Jet, no: Jet) -> Jet:
    """Choose row by row. What is not chosen may be infinite or NaN."""

    def merged(a: Mapping[Any, Value], b: Mapping[Any, Value]) -> dict[Any, Value]:
        return {key: np.where(condition, a.get(key, 0.0), b.get(key, 0.0)) for key in {**a, **b}}

    value = np.where(condition, yes.value, no.value)
    order = max(yes.order, no.order)
    return Jet(value, merged(yes.gradient, no.gradient), merged(yes.hessian, no.hessian), order)

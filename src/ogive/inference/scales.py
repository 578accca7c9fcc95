"""Scales on which a bounded quantity is unbounded, so that its interval stays within its range."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
lazy from scipy import special


class Scale(NamedTuple):
    forward: Callable[[Any], Any]
    slope: Callable[[Any], Any]  # of forward
    back: Callable[[Any], Any]


SCALES = {
    "identity": Scale(lambda x: x, np.ones_like, lambda x: x),
    "log": Scale(np.log, np.reciprocal, np.exp),
    "logit": Scale(lambda p: special.logit(p), lambda p: 1 / (p * (1 - p)), lambda x: special.expit(x)),
    "atanh": Scale(np.arctanh, lambda r: 1 / (1 - r * r), np.tanh),
}

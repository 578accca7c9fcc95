"""Rules for expectations over standard normal variables."""

from functools import cache, reduce

import numpy as np

from ogive.numerics.arrays import Matrix, Vector


def product_rule(rules: list[tuple[Vector, Vector]]) -> tuple[Matrix, Vector]:
    """Nodes (variables, K) and weights (K) for independent variables. The last varies fastest."""
    nodes = np.array(np.meshgrid(*(z for z, _ in rules), indexing="ij")).reshape(len(rules), -1)
    return nodes, reduce(np.kron, [weights for _, weights in rules])


@cache
def gauss_hermite(points: int, variables: int = 1) -> tuple[Matrix, Vector]:
    """Exact for polynomials of degree below twice `points` in each variable."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(points)
    return product_rule([(nodes, weights / weights.sum())] * variables)


def even_rule(sd: float) -> tuple[Vector, Vector]:
    """A rule for f(a + sd z), where f is an inverse link: good to about eight digits whatever the sd.

    Hermite's nodes spread out as they multiply, and so resolve a steep f slowly. Even steps converge
    geometrically (Trefethen and Weideman 2014). The range allows for an exponential, which shifts the mass.
    """
    sd = float(np.clip(np.nan_to_num(sd), 0.0, 30.0))
    step = 0.9 / np.sqrt(1 + sd * sd)
    half = np.ceil((5.6 + sd) / step)
    nodes = step * np.arange(-half, half + 1)
    weights = np.exp(-0.5 * nodes * nodes)
    return nodes, weights / weights.sum()

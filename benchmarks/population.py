"""A made-up survey with an outcome of every kind, for timing."""

import numpy as np
import polars as pl

FACTORS = {"sex": 2, "edu": 5, "status": 4, "region": 16, "origin": 7, "year": 12, "job": 120}


def make(n, seed=7):
    random = np.random.default_rng(seed)
    codes = {name: random.choice(k, n, p=random.dirichlet(np.full(k, 12.0))) for name, k in FACTORS.items()}
    z = random.normal(size=(30, n)).round(3)
    age, pay = random.integers(16, 86, n), random.normal(size=n).round(3)
    eta = 0.012 * (age - 50) + 0.35 * pay + 0.1 * z[0] - 0.1 * z[1]
    eta += sum(random.normal(0, 0.15, k)[codes[name]] for name, k in FACTORS.items())
    sizes = {"household": n // 3, "firm": max(n // 25, 10), "town": max(n // 500, 10)}
    groups = {name: random.integers(0, k, n) for name, k in sizes.items()}
    groups["household"].sort()
    shared = sum(random.normal(0, 0.4, k)[groups[name]] for name, k in sizes.items())
    psu = random.integers(0, max(n // 240, 10) * 2, n)
    wait, end = 50 * random.exponential(np.exp(-eta)), random.uniform(1, 150, n)
    score = eta + shared + random.normal(size=n)
    moved = np.clip(codes["origin"] + random.integers(-2, 3, n), 0, 6)
    codes["destination"] = np.where(
        random.random(n) < 0.3 + codes["year"] / 40, moved, random.integers(0, 7, n)
    )
    columns = {
        **{name: pl.Series(code).cast(pl.String).str.zfill(3) + "k" for name, code in codes.items()},
        **{f"z{j}": column for j, column in enumerate(z)},
        **groups,
        "age": age,
        "pay": pay,
        "gappy": np.where(random.random(n) < 0.2, np.nan, z[2]),
        "score": score,
        "floored": np.maximum(score, 0),
        "low": np.floor(score),
        "high": np.floor(score) + 1,
        "cost": random.gamma(2, np.exp(eta / 2)),
        "agree": (eta + shared + random.logistic(size=n) > 0).astype(int),
        "rare": (eta + random.logistic(size=n) > 4).astype(int),
        "asked": (score - eta + z[3] + 1.5 * random.normal(size=n) > 0).astype(int),
        "grade": np.digitize(eta + random.logistic(size=n), [-2, -1, 0, 0.7, 1.4, 2.3]),
        "choice": (np.outer(eta, [0, 1, -1, 0.5, -0.3]) + random.gumbel(size=(n, 5))).argmax(axis=1),
        "trips": random.poisson(np.exp(0.5 + eta) * random.gamma(3, 1 / 3, n)) * (random.random(n) < 0.8),
        "time": np.minimum(wait, end).round(3) + 0.001,
        "failed": (wait < end).astype(int),
        "weight": random.lognormal(0, 0.5, n).round(4),
        "stratum": psu // 2,
        "psu": psu,
    }
    return pl.DataFrame(columns, nan_to_null=True)

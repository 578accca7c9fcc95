"""How often 95% intervals cover the truth when values are missing at random, with and without imputation.

usage: python benchmarks/imputation_coverage.py [SAMPLES [sample|survey]]
"""

import sys
from collections.abc import Callable

import numpy as np
import polars as pl
from scipy.special import expit

import ogive as og

Intervals = dict[str, tuple[float, float, float]]


def interval(table: og.Table, term: str | None = None) -> tuple[float, float, float]:
    frame = table.frame if term is None else table.frame.filter(pl.col("term") == term)
    return frame.select("estimate", "conf_low", "conf_high").row(-1)


def holed(frame: pl.DataFrame, rng: np.random.Generator, **log_odds: np.ndarray) -> pl.DataFrame:
    gone = {name: pl.Series(rng.random(frame.height) < expit(eta)) for name, eta in log_odds.items()}
    return frame.with_columns(pl.when(~mask).then(pl.col(name)).alias(name) for name, mask in gone.items())


def sample(rng: np.random.Generator, n: int = 500) -> tuple[og.Data, og.Data]:
    """A skewed number, a binary and a nominal predictor, each missing more often at one end of the outcome."""
    age = rng.normal(size=n)
    pay = 0.4 * age + rng.gamma(6, 6**-0.5, n)
    owner = (rng.random(n) < expit(0.5 * age)).astype(int)
    party = (np.outer(age, [0, 0.4, -0.4]) + rng.gumbel(size=(n, 3))).argmax(axis=1)
    y = 0.3 * age + 0.5 * pay + 0.6 * owner + np.array([0, 0.6, -0.3])[party] + rng.normal(size=n) - 1.6
    frame = pl.DataFrame({"y": y, "age": age, "pay": pay, "owner": owner, "party": np.array([*"abc"])[party]})
    return og.Data(frame), og.Data(
        holed(frame, rng, pay=0.8 * y - 1.1, owner=0.8 * y - 1.5, party=0.6 * y - 1.7)
    )


def of_sample(data: og.Data) -> Intervals:
    slopes = og.regress("y ~ age + pay + owner + party", data).coef()
    found = {f"slope of {term}": interval(slopes, term) for term in ("pay", "owner", "party[b]")}
    return found | {f"mean of {name}": interval(data.mean(name)) for name in ("pay", "owner")}


def survey(rng: np.random.Generator, n: int = 900) -> tuple[og.Data, og.Data]:
    """Ten strata and PSUs of 15. The heavily weighted differ in level and slope, and answer less."""
    psu = np.arange(n) // 15
    stratum, rich = psu % 10, rng.random(n) < 0.3
    x = rng.normal(size=n) + rng.normal(0, 0.4, n // 15)[psu]
    shared = 0.1 * stratum + rng.normal(0, 0.5, n // 15)[psu]
    y = shared + 0.6 * rich + (0.5 + 0.3 * rich) * x + rng.normal(size=n)
    vote = (shared - 0.8 + 0.6 * rich + 0.6 * x + rng.logistic(size=n) > 0).astype(int)
    frame = pl.DataFrame({"y": y, "vote": vote, "x": x, "w": 1.0 + 2 * rich, "stratum": stratum, "psu": psu})
    gaps = holed(frame, rng, y=0.8 * x + 0.6 * rich - 1.1, vote=0.8 * x + 0.6 * rich - 1.3)
    whole, part = (og.Data(each).survey(weights="w", strata="stratum", psu="psu") for each in (frame, gaps))
    return whole, part


def of_survey(data: og.Data) -> Intervals:
    return {
        "mean of y": interval(data.mean("y")),
        "share voting": interval(data.mean("vote")),
        "slope of y on x": interval(og.regress("y ~ x", data).coef(), "x"),
    }


def study(name: str, draw: Callable, analyse: Callable, gaps: list[str], samples: int) -> None:
    rng = np.random.default_rng(2027)
    truth = {key: found[0] for key, found in analyse(draw(rng, 1_500_000)[0]).items()}
    runs = []
    for k in range(samples):
        whole, part = draw(rng)
        each = (whole, part.complete(gaps), og.impute(part, gaps, m=10, seed=k))
        runs.append([list(analyse(data).values()) for data in each])
    estimate, low, high = np.moveaxis(np.array(runs), -1, 0)
    true = np.array(list(truth.values()))
    covered, bias = ((low < true) & (true < high)).mean(axis=0), estimate.mean(axis=0) - true
    print(
        f"\n{name}, {samples} samples: coverage (bias)\n{'':20}{'no gaps':>18}{'complete cases':>18}{'imputed':>18}"
    )
    for j, key in enumerate(truth):
        print(f"{key:20}" + "".join(f"{c:>9.1%} ({b:+.3f})" for c, b in zip(covered[:, j], bias[:, j])))


if __name__ == "__main__":
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    if "survey" not in sys.argv:
        study("Simple random sample", sample, of_sample, ["pay", "owner", "party"], count)
    if "sample" not in sys.argv:
        study("Stratified cluster sample", survey, of_survey, ["y", "vote"], count)

"""How often 95% intervals cover the population's value, over stratified, clustered, unequally weighted samples.

usage: python benchmarks/coverage.py [--samples 2000] [--psus 60 30 12]
"""

import argparse
from collections import defaultdict

import numpy as np
import polars as pl

import ogive as og

STRATA, CLUSTERS, SIZE = 6, 400, 60  # strata, PSUs in each, and people in each PSU
X = "educ + sex + age + income"


def population(random):
    psu = np.arange(STRATA * CLUSTERS).repeat(SIZE)
    n, stratum = len(psu), psu // CLUSTERS
    area, wealth = random.normal(0, 0.4, (2, STRATA * CLUSTERS))[:, psu]
    educ = np.digitize(wealth + 0.1 * stratum + random.normal(size=n), [-0.3, 0.8])
    female, age = random.integers(0, 2, n), random.uniform(20, 80, n)
    income = 0.5 * educ + wealth + random.normal(size=n)
    eta = 0.4 * educ - 0.4 * female + 0.03 * (age - 50) + 0.6 * income + area - 1
    voted = eta + random.logistic(size=n) > 0
    columns = {
        "stratum": stratum,
        "psu": psu,
        "educ": np.array(["Basic", "Middle", "Upper"])[educ],
        "sex": np.array(["Male", "Female"])[female],
        "age": age,
        "income": income,
        "voted": voted.astype(int),
        "score": eta + random.normal(size=n),
        # Selection depends on the outcome, so unweighted estimates are biased.
        "chance": 0.25 * (1 + 0.6 * voted) * (1 + 0.5 * (educ == 0)),
    }
    return pl.DataFrame(columns)


def draw(people, psus, random):
    each = psus // STRATA
    chosen = np.concatenate(
        [h * CLUSTERS + random.choice(CLUSTERS, each, replace=False) for h in range(STRATA)]
    )
    rows = people[(chosen[:, None] * SIZE + np.arange(SIZE)).ravel()]
    rows = rows.filter(random.random(rows.height) < rows["chance"].to_numpy())
    weighted = rows.with_columns(weight=CLUSTERS / each / pl.col("chance"))
    return og.Data(weighted).survey(weights="weight", strata="stratum", psu="psu")


def estimates(data):
    m = og.logit(f"voted ~ {X}", data)
    paths = m.khb("educ", mediators=["income"])
    enumerated = m.enumeration("educ", to="Upper").frame.filter(pl.col("level") != "Upper")
    return {
        "means": data.mean("score", by="sex").frame,
        "proportions": data.proportion("educ").frame,
        "linear coefficients": og.regress(f"score ~ {X}", data).coef().frame,
        "logit coefficients": m.coef().frame,
        "margins": m.margins("educ").frame,
        "effects": m.effects().frame,
        "enumeration": enumerated,
        "KHB effects": paths.frame,
        "KHB percentage": paths.summary.frame,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=2000)
    parser.add_argument("--psus", type=int, nargs="+", default=[60, 30, 12])
    args = parser.parse_args()
    random = np.random.default_rng(1)
    people = population(random)
    truth = {name: frame["estimate"] for name, frame in estimates(og.Data(people)).items()}
    cells = defaultdict(list)
    for psus in args.psus:
        hits = defaultdict(list)
        for _ in range(args.samples):
            for name, frame in estimates(draw(people, psus, random)).items():
                hits[name].append((frame["conf_low"] <= truth[name]) & (truth[name] <= frame["conf_high"]))
        for name, found in hits.items():
            rates = 100 * np.mean([hit.fill_null(False).to_numpy() for hit in found], axis=0)
            cells[name].append(f"{rates.mean():.1f} ({rates.min():.1f} to {rates.max():.1f})")
    print("| estimates |", " | ".join(f"{psus} PSUs" for psus in args.psus), "|")
    print("| --- |" + " --- |" * len(args.psus))
    for name, row in cells.items():
        print(f"| {name} |", " | ".join(row), "|")


if __name__ == "__main__":
    main()

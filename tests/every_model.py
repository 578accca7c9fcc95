"""One seeded survey, and one case of each model on it. Properties and the grid run on every case."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import polars as pl

import ogive as og

X = "educ + sex + age + income"


@cache
def survey(n=1200, seed=1):
    """Respondents in 10 strata of 6 PSUs. Add outcomes at the end, so that the others' draws stay."""
    random = np.random.default_rng(seed)
    psu = np.arange(n) * 60 // n
    educ, female = random.integers(0, 3, n), random.integers(0, 2, n)
    age = random.uniform(20, 70, n).round()
    income = random.normal(0.4 * educ, 1)
    eta = 0.3 * educ - 0.3 * female + 0.01 * (age - 45) + 0.4 * income - 0.4 + random.normal(0, 0.4, 60)[psu]
    latent = eta + random.logistic(size=n)
    columns = {
        "stratum": psu // 6,
        "psu": psu,
        "wt": random.uniform(0.5, 2, n),
        "educ": np.array(["Basic", "Middle", "Upper"])[educ],
        "sex": np.array(["Male", "Female"])[female],
        "age": age,
        "income": income,
        "score": 10 + eta + random.normal(size=n),
        "voted": (latent > 0).astype(int),
        "rating": np.digitize(latent, [-1, 0.3, 1.5]),
        "party": np.array(["Centre", "Left", "Right"])[
            np.argmax(np.c_[0 * eta, eta, -eta] + random.gumbel(size=(n, 3)), 1)
        ],
        "visits": random.poisson(np.exp(0.5 + 0.5 * eta) * random.gamma(2, 0.5, n)),
        "spending": random.gamma(3, np.exp(0.5 * eta) / 3),
        "months": np.ceil(20 * random.exponential(np.exp(-0.5 * eta))),
        "ended": (random.random(n) < 0.75).astype(int),
    }
    return pl.DataFrame(columns)


@cache
def choices():
    """The survey as sets of four rows, which share a weight. One of each is chosen."""
    frame, row = survey(), pl.int_range(pl.len())
    taste = pl.Series(np.random.default_rng(3).gumbel(size=frame.height))
    utility = pl.col("score") + taste
    frame = frame.with_columns(household=row // 4, option=row % 4, utility=utility)
    best = pl.col("utility") == pl.col("utility").max().over("household")
    return frame.with_columns(wt=pl.col("wt").first().over("household"), chosen=best.cast(int)).drop(
        "utility"
    )


@cache
def with_parents():
    """The survey, with a class of origin that bears on the score."""
    frame, origin = survey(), np.random.default_rng(5).integers(0, 3, survey().height)
    parent = pl.Series(np.array(["Basic", "Middle", "Upper"])[origin])
    return frame.with_columns(parent=parent, score=frame["score"] + 0.4 * origin)


@dataclass(frozen=True)
class Case:
    name: str
    function: str  # in ogive
    formula: str
    options: dict = field(default_factory=dict)
    predicting: dict = field(default_factory=dict)  # what its margins need, such as time=
    rows: Callable = survey  # the frame that it is fitted to, and that its designs must be declared on

    def fit(self, data=None, formula=None, **more):
        data = self.rows() if data is None else data
        return getattr(og, self.function)(formula or self.formula, data, **self.options, **more)

    def __str__(self):
        return self.name


# Families whose rows are independent.
ROWWISE = [
    Case("regress", "regress", f"score ~ {X}"),
    Case("logit", "logit", f"voted ~ {X}"),
    Case("probit", "probit", f"voted ~ {X}"),
    Case("cloglog", "cloglog", f"voted ~ {X}"),
    Case("firth", "logit", f"voted ~ {X}", {"firth": True}),
    Case("gamma", "glm", f"spending ~ {X}", {"family": "gamma", "link": "log"}),
    Case("inverse-gaussian", "glm", f"spending ~ {X}", {"family": "inverse_gaussian", "link": "log"}),
    Case("quasipoisson", "glm", f"visits ~ {X}", {"family": "quasipoisson"}),
    Case("poisson", "poisson", f"visits ~ {X}"),
    Case("negbin", "negbin", f"visits ~ {X}"),
    Case("ologit", "ologit", f"rating ~ {X}"),
    Case("oprobit", "oprobit", f"rating ~ {X}"),
    Case("mlogit", "mlogit", f"party ~ {X}"),
    Case("nested-logit", "nested_logit", f"party ~ {X}", {"splits": ("Centre", ("Left", "Right"))}),
    Case("nonparallel", "ologit", f"rating ~ {X}", {"nonparallel": ["sex"]}),
    Case("scaled", "oprobit", f"rating ~ {X}", {"scale": "~ sex + educ"}),
    Case("inflated", "poisson", f"visits ~ {X}", {"inflate": "~ income"}),
    Case("hurdle", "negbin", f"visits ~ {X}", {"hurdle": "~ sex + income"}),
    Case("truncated", "poisson", f"I(visits + 1) ~ {X}", {"truncated": True}),
    Case("tobit", "tobit", f"score ~ {X}", {"left": 9, "right": 12}),
    Case("truncreg", "truncreg", f"spending ~ {X}", {"left": 0}),
    Case("intreg", "intreg", f"Interval(score, I(score + spending)) ~ {X}"),
    Case("twopart", "twopart", f"I(spending * voted) ~ {X}"),
    Case("heckman", "heckman", f"score ~ {X}", {"select": f"voted ~ {X} + months"}),
]

SPELL = f"Surv(months, ended) ~ {X}"
NESTS = {"alternative": "option", "nests": {"near": [0, 1], "far": [2, 3]}}
DURATIONS_AND_CHOICES = [
    Case("cox", "cox", SPELL, predicting={"time": 12}),
    Case(
        "cox-strata",
        "cox",
        f"Surv(months / 4, months, ended) ~ {X}",
        {"strata": "party", "ties": "breslow"},
        {"time": 12},
    ),
    Case("weibull", "survreg", SPELL),
    Case("lognormal", "survreg", SPELL, {"dist": "lognormal"}),
    Case("gompertz", "survreg", SPELL, {"dist": "gompertz"}),
    Case("clogit", "clogit", f"voted ~ {X}", {"group": "household"}, rows=choices),
    Case("nested-choice", "clogit", f"chosen ~ {X}", {"group": "household", **NESTS}, rows=choices),
]

# Under one overall weight a model with random effects must be told how to scale it.
SCALED = {"weight_scaling": "size"}
MIXED = [
    Case("mixed-linear", "regress", f"score ~ {X} + (1 | psu)", SCALED),
    Case("mixed-slopes", "regress", f"score ~ {X} + (1 + income | psu)", {"reml": False, **SCALED}),
    Case("mixed-logit", "logit", f"voted ~ {X} + (1 | psu)", SCALED),
    Case("mixed-negbin", "negbin", f"visits ~ {X} + (1 | psu)", {"points": 1, **SCALED}),
    Case("mixed-ordered", "ologit", f"rating ~ {X} + (1 | psu)", {"points": 3, **SCALED}),
]

PANELS_AND_CURVES = [
    Case("absorb", "regress", f"score ~ {X}", {"absorb": "psu"}),
    Case("absorb-poisson", "poisson", f"visits ~ {X}", {"absorb": ["stratum", "party"]}),
    Case("gee", "gee", f"voted ~ {X}", {"group": "psu", "family": "binomial"}),
    Case("smooth", "logit", "voted ~ educ + sex + s(age) + income"),
    Case(
        "nls",
        "nls",
        "score ~ exp(a + b * (educ == 'Middle') + c * (educ == 'Upper') + d * (sex == 'Male') + e * age + f * income)",
        {"start": {"a": 2, "b": 0, "c": 0, "d": 0, "e": 0, "f": 0}},
    ),
    Case("tree", "tree", f"score ~ {X}"),
]

MOBILITY = {"origin": "parent", "destination": "educ"}
TABLES = [
    Case("loglinear", "loglinear", "educ*sex + educ*party + sex*party"),
    Case("rc", "loglinear", "educ + rating + rc(educ, rating)"),
    Case("unidiff", "loglinear", "sex*educ + sex*rating + unidiff(educ, rating, sex)"),
    Case(
        "diagonal-reference", "diagonal_reference", "score ~ sex + age + income", MOBILITY, rows=with_parents
    ),
]

EVERY_MODEL = ROWWISE + DURATIONS_AND_CHOICES + MIXED + PANELS_AND_CURVES + TABLES

import numpy as np
import polars as pl
import pytest
from pytest import approx
from scipy import special, stats

import ogive as og
from ogive.numerics.quadrature import even_rule

GRID = np.linspace(-7, 7, 81)
MASS = stats.norm.pdf(GRID) / stats.norm.pdf(GRID).sum()


def values(table, column="estimate"):
    return table.frame[column].to_numpy()


@pytest.mark.parametrize("sd", [0.0, 0.5, 3.0, 10.0])
def test_the_even_rule_has_the_closed_forms_of_probit_and_log_links(sd):
    nodes, weights = even_rule(sd)
    assert special.ndtr(0.7 + sd * nodes) @ weights == approx(special.ndtr(0.7 / np.hypot(1, sd)), rel=1e-7)
    assert np.exp(sd * nodes) @ weights == approx(np.exp(sd * sd / 2), rel=1e-7)


def test_three_points_match_lme4s_three(classic):
    model = og.logit("incidence ~ C(period) + (1 | herd)", classic("cbpp"), trials="size", points=3)
    assert values(model.coef()) == approx([-1.39804946, -0.99235645, -1.12879244, -1.58064993], rel=1e-5)
    assert values(model.coef(), "std_error") == approx(
        [0.23274802, 0.30674568, 0.32675124, 0.42757491], rel=1e-4
    )
    assert values(model.variance_components()) == approx([0.64398472], rel=1e-5)


def test_laplace_matches_glmmtmb_in_a_nested_negative_binomial(classic):
    model = og.negbin("TICKS ~ C(YEAR) + HEIGHT + (1 | LOCATION/BROOD)", classic("grouseticks"), points=1)
    # With the height centred and in hundreds there, which its numerical Hessian needs.
    assert model.stats["loglik"] == approx(-888.9084259, abs=1e-5)
    assert values(model.coef(), "std_error")[:4] == approx(
        [1.6311708, 0.23289435, 0.25710525, 0.003508446], rel=1e-4
    )
    assert values(model.variance_components()) == approx([0.59336431, 0.69796754], rel=1e-3)


def test_laplace_matches_glmmtmb_with_persons_crossed_with_items(classic):
    frame = classic("VerbAgg").with_columns(agrees=pl.col("r2") == "Y")
    model = og.logit("agrees ~ Anger + Gender + btype + (1 | id) + (1 | item)", frame)
    assert model.stats["loglik"] == approx(-4084.3007268, abs=1e-4)
    assert values(model.coef(), "std_error")[:3] == approx([0.43571428, 0.01684556, 0.19200268], rel=1e-4)
    assert values(model.variance_components()) == approx([0.72716333, 1.34027679], rel=1e-4)


def test_nested_quadrature_gives_the_double_integral(pupils):
    model = og.logit("yes ~ x + (1 | school/pupil)", pupils, points=11)
    (a, b), (outer, inner), frame = (
        values(model.coef()),
        values(model.variance_components()),
        pupils.sort("row"),
    )
    eta = (a + b * frame["x"].to_numpy())[:, None, None] + outer * GRID[:, None] + inner * GRID
    rows = special.expit((2 * frame["yes"].to_numpy() - 1)[:, None, None] * eta).reshape(20, 6, 4, 81, 81)
    assert model.stats["loglik"] == approx(
        np.log((rows.prod(axis=2) @ MASS).prod(axis=1) @ MASS).sum(), abs=1e-5
    )


def test_own_thresholds_give_the_double_integral_and_recover_their_spread():
    random, person = np.random.default_rng(1), np.arange(1200) // 12
    x, u, v = random.normal(1, 1, 1200), random.normal(0, 0.6, 100), random.normal(0, 0.4, 100)
    cuts = np.exp(v[person, None]) * (np.array([-1, 0.3, 1, 2.2]) - u[person, None])
    y = ((0.8 * x + random.logistic(size=1200))[:, None] > cuts).sum(axis=1)
    frame = pl.DataFrame({"y": y, "x": x, "person": person})
    model = og.ologit("y ~ x + (1 | person)", frame, scale="~ (1 | person)", points=9)
    (b, *found), table = values(model.coef()), model.variance_components()
    assert np.all((values(table, "conf_low") < [0.6, 0.4]) & (values(table, "conf_high") > [0.6, 0.4]))
    shift, spread = values(table)
    ends = np.exp(spread * GRID[:, None]) * (np.r_[-np.inf, found, np.inf][:, None, None] - shift * GRID)
    rows = np.subtract(*(special.expit(ends[at] - b * x[:, None, None]) for at in (y + 1, y)))
    assert model.stats["loglik"] == approx(
        np.log(rows.reshape(100, 12, 81, 81).prod(1) @ MASS @ MASS).sum(), abs=0.02
    )
    assert values(model.margins(at={"x": 2})) == approx(
        np.diff(special.expit(ends - 2 * b) @ MASS @ MASS), rel=1e-6
    )
    assert og.compare(og.ologit("y ~ x + (1 | person)", frame), model).tests.frame["df"][1] == 1


@pytest.mark.parametrize(
    ("fit", "formula", "points"),
    [
        (og.logit, "yes ~ x + (1 + x | school) + (1 | school:pupil)", 2),
        (og.negbin, "count ~ x + kind + (1 + x | school)", 1),
        (og.oprobit, "grade ~ x + kind + (1 | person)", 1),
        (og.poisson, "count ~ x + (1 + x | school) + (1 | item)", 1),
        (og.ologit, "grade ~ x + kind + (1 | person)", 7),
    ],
)
def test_gradient_and_information_are_derivatives_of_the_approximation(pupils, fit, formula, points):
    found = fit(formula, pupils, points=points).analysis.fit
    gradient, axes, h = found.objective().gradient, found.axes.T, 1e-4
    away = found.params + np.random.default_rng(0).normal(0, 0.05, len(axes)) @ axes
    slopes = [(gradient(away + h * a)[0] - gradient(away - h * a)[0]) / (2 * h) for a in axes]
    assert axes @ gradient(away)[1] == approx(slopes, rel=1e-4, abs=1e-5)
    curves = [
        axes @ (gradient(found.params - h * a)[1] - gradient(found.params + h * a)[1]) / (2 * h) for a in axes
    ]
    assert found.curvature == approx(np.array(curves), rel=1e-3, abs=1e-2)


def test_probit_effects_follow_a_random_slope_into_the_variance(pupils):
    model = og.probit("yes ~ x + (1 + x | school)", pupils, points=3)
    (a, b), (s, t, r) = values(model.coef()), values(model.variance_components())

    def mean(x):
        return special.ndtr((a + b * x) / np.sqrt(1 + s * s + 2 * r * s * t * x + (t * x) ** 2))

    x = pupils["x"].to_numpy()
    assert values(model.predict()) == approx(mean(x), rel=1e-6)
    assert values(model.effects()) == approx([np.mean(mean(x + 1e-5) - mean(x - 1e-5)) / 2e-5], rel=1e-6)
    assert values(model.predict(random="zero")) == approx(special.ndtr(a + b * x))


def test_the_error_of_a_mean_count_includes_that_of_the_sd(pupils):
    model = og.poisson("count ~ (1 | school)", pupils)
    (a, sd), V = model.analysis.fit.params, model.analysis.members[0].covariance
    mean, slope = np.exp(a + sd * sd / 2), np.array([1, sd])
    assert model.margins().frame.row(0)[:2] == approx((mean, mean * np.sqrt(slope @ V @ slope)), rel=1e-6)
    variance = mean + mean**2 * np.expm1(sd * sd)
    assert values(model.residuals("pearson")) == approx(
        (pupils["count"].to_numpy() - mean) / np.sqrt(variance)
    )


def test_the_default_takes_more_points_where_seven_are_too_few():
    random, person = np.random.default_rng(2), np.arange(1200) // 4
    x = random.normal(size=1200)
    frame = pl.DataFrame(
        {"y": x + random.normal(0, 4, 300)[person] + random.logistic(size=1200) > 1, "x": x, "g": person}
    )
    few, usual, many = (
        values(og.logit("y ~ x + (1 | g)", frame, points=k).variance_components()) for k in (7, None, 80)
    )
    assert usual == approx(many, rel=3e-3)
    assert few != approx(many, rel=1e-2)


def test_an_alpha_that_the_groups_explain_away_is_zero():
    random, group = np.random.default_rng(4), np.arange(400) // 10
    frame = pl.DataFrame(
        {"y": random.binomial(8, special.expit(random.normal(-1, 1.5, 40))[group]), "g": group}
    )
    model, poisson = og.negbin("y ~ (1 | g)", frame), og.poisson("y ~ (1 | g)", frame)
    assert values(model.coef()) == approx([*values(poisson.coef()), 0], abs=1e-5)
    assert values(model.coef(), "std_error")[0] == approx(values(poisson.coef(), "std_error")[0], rel=1e-3)

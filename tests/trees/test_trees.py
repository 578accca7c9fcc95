"""Trees against rpart 4.1.27, and on planted structure."""

from itertools import combinations

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import ogive as og

RIGHT = "age + region + sex + income"


def planted(n=2000, seed=1):
    """The outcome is raised for those over 45 in regions b and d."""
    random = np.random.default_rng(seed)
    age, region = random.integers(18, 80, n), random.choice(list("abcde"), n)
    raised = (age > 45) & np.isin(region, ["b", "d"])
    return pl.DataFrame(
        {
            "age": age,
            "region": region,
            "sex": random.choice(["F", "M"], n),
            "income": random.normal(size=n),
            "raised": raised,
            "wt": random.uniform(0.5, 2, n),
            "psu": np.arange(n) % 40,
            "amount": 1.5 * raised + random.normal(size=n),
            "event": (random.random(n) < 0.2 + 0.55 * raised).astype(int),
            "party": np.where(raised & (random.random(n) < 0.7), "Green", random.choice(["Left", "Right", "Green"], n)),
            "noise": random.normal(size=n),
            "coin": random.choice(["No", "Yes"], n),
        }
    )  # fmt: skip


@pytest.mark.parametrize("outcome", ["amount", "event", "party"])
def test_a_planted_interaction_of_a_number_and_a_factor_is_recovered(outcome):
    data = planted()
    model = og.tree(f"{outcome} ~ {RIGHT}", data)
    assert model.stats["n_leaves"] == 3
    top = model.coef().frame.sort("estimate")["term"][-1]
    assert set(top.split(" & ")) == {"region: b, d", "age ≥ 45.5"}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("outcome", ["noise", "coin"])
def test_noise_is_pruned_to_the_root(outcome, seed):
    assert og.tree(f"{outcome} ~ {RIGHT}", planted(600, seed)).stats["n_leaves"] == 1


def test_the_splits_are_rparts():
    formula = "hours ~ education + age + experience + other_income"
    model = og.tree(formula, og.example("mroz"), max_depth=3, prune="none")
    expected = [200.525, 216.40556, 489.86792, 751.9441, 905.66667, 1207.7951, 1240.5882, 1810.2609]
    assert sorted(model.coef().frame["estimate"]) == pytest.approx(expected, rel=1e-7)


def test_a_factor_is_divided_in_the_best_of_all_ways():
    data = planted(300, 2)

    def impurity(chosen):
        sides = data.group_by(pl.col("region").is_in(chosen), "party").len()
        return sides.select(
            (pl.col("len") * (1 - pl.col("len") / pl.col("len").sum().over("region"))).sum()
        ).item()

    best = min(impurity(list(chosen)) for k in (1, 2) for chosen in combinations("abcde", k))
    rule = og.tree("party ~ region", data, max_depth=1, prune="none").coef().frame["term"][0]
    assert impurity(rule.removeprefix("region: ").split(", ")) == pytest.approx(best)


def test_folds_that_keep_clusters_whole_are_not_fooled_by_what_clusters_share():
    random = np.random.default_rng(1)
    school = np.arange(1500) // 30
    size, effect = random.normal(size=(2, 50))[:, school]
    data = pl.DataFrame({"school": school, "size": size, "y": effect + random.normal(size=1500)})
    assert og.tree("y ~ size", data).stats["n_leaves"] > 5
    assert og.tree("y ~ size", data, cluster="school").stats["n_leaves"] == 1
    assert og.tree("y ~ size", og.Data(data).survey(psu="school")).stats["n_leaves"] == 1


@pytest.mark.parametrize("replicated", [False, True])
def test_nodes_are_the_designs_domain_means(replicated):
    data = og.Data(planted()).survey(weights="wt", psu="psu")
    data = data.replicate("jk1") if replicated else data
    nodes = og.tree(f"amount ~ {RIGHT}", data).nodes().frame.select("estimate", "std_error")
    assert nodes.row(0) == pytest.approx(data.mean("amount").frame[nodes.columns].row(0))
    assert nodes.row(-1) == pytest.approx(data.mean("amount", by="raised").frame[nodes.columns].row(1))


def test_a_frequency_is_a_repeated_row():
    counted = planted(300).with_columns(copies=1 + pl.int_range(300) % 3)
    repeated = counted[np.repeat(np.arange(300), counted["copies"])]
    formula, options = f"amount ~ {RIGHT}", {"max_depth": 3, "prune": "none"}
    found = og.tree(formula, counted, freq="copies", **options).nodes().frame
    assert_frame_equal(found, og.tree(formula, repeated, **options).nodes().frame)


def test_a_table_of_counts_is_cross_validated_by_respondent():
    cells = planted().group_by("raised", "sex", "event", maintain_order=True).len()
    assert og.tree("event ~ raised + sex", cells, freq="len").stats["n_leaves"] == 2


def test_margins_effects_and_predictions_follow_the_leaves():
    data = planted()
    model = og.tree(f"amount ~ {RIGHT}", data)
    raised = data.filter("raised")["amount"].mean()
    assert model.margins(at={"age": 60, "region": "b"}).frame["estimate"][0] == pytest.approx(raised)
    assert model.margins().frame["estimate"][0] == pytest.approx(data["amount"].mean())
    new = data[:2].with_columns(age=pl.Series([60, None]), region=pl.lit("d"))
    assert model.predict(new).frame["estimate"].to_list() == [pytest.approx(raised), None]
    older = model.predict(data.with_columns(pl.col("age") + 10)).frame["estimate"].mean()
    assert model.effects("age", change=10).frame["estimate"][0] == pytest.approx(
        older - data["amount"].mean()
    )
    # With one number fixed, sharing out the factors is averaging over them.
    at_means, averaged = (model.margins(at={"age": 60}, means=means).frame for means in (True, False))
    assert_frame_equal(at_means, averaged)


def test_an_effect_that_the_tree_leaves_out_has_no_error():
    row = og.tree(f"amount ~ {RIGHT}", planted()).effects("sex").frame.row(0, named=True)
    assert (row["estimate"], row["std_error"]) == (0, None)


@pytest.mark.parametrize("outcome", ["amount", "party", "noise"])
def test_a_tree_is_printed_and_drawn(outcome):
    model = og.tree(f"{outcome} ~ {RIGHT}", planted(800))
    texts = [text.get_text() for text in model.plot().texts]
    assert sum("(n = " in text for text in texts) == model.stats["n_leaves"]
    assert repr(model).count("└─") == model.stats["n_leaves"] - 1
    assert model.pruning().frame.filter("chosen")["leaves"].to_list() == [model.stats["n_leaves"]]
    assert model.pruning().plot().get_xlabel() == "Leaves"


def test_what_a_tree_cannot_use_is_refused():
    data = planted(100)
    with pytest.raises(og.FormulaError, match="plain variable"):
        og.tree("amount ~ s(age)", data)
    with pytest.raises(og.DataError, match="min_leaf"):
        og.tree("amount ~ age", data, min_leaf=0)
    with pytest.raises(og.UnsupportedError, match="effects"):
        og.tree("amount ~ age", data).test("age")


@pytest.mark.parametrize("outcome", ["amount", "party"])
def test_a_tree_does_not_depend_on_how_many_nodes_and_folds_are_grown_together(outcome, monkeypatch):
    def grown():
        return og.tree(f"{outcome} ~ {RIGHT}", planted(400), weights="wt", folds=3, prune="none")

    together = grown()
    monkeypatch.setattr("ogive.fitting.trees.growing._MOST_CELLS", 1)
    monkeypatch.setattr("ogive.fitting.trees.pruning._MOST_TOGETHER", 1)
    apart = grown()
    assert_frame_equal(apart.coef().frame, together.coef().frame)
    assert_frame_equal(apart.pruning().frame, together.pruning().frame)


def test_rounding_in_a_parents_totals_does_not_split_a_node_whose_outcome_is_constant():
    data = planted(600).with_columns(y=(pl.col("age") // 20 - 2).clip(-1, 1) * 0.1)
    mirrored = data.with_columns(age=99 - pl.col("age"), y=-pl.col("y"))  # so the middle band is at the mean
    model = og.tree(f"y ~ {RIGHT}", pl.concat([data, mirrored]), weights="wt", prune="none")
    assert model.stats["n_leaves"] == 3

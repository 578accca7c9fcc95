"""Memory, scanned files and Dask add the same sums in another order, so only rounding separates them."""

import os
import pickle
import subprocess
import sys

import dask
import dask.dataframe as dd
import every_model
import polars as pl
import psutil
import pytest
from polars.testing import assert_frame_equal

import ogive as og
from ogive.data.files import parquet
from ogive.sources import cluster as on_dask


def designed(data):
    return data.survey(weights="weight", strata="stratum", psu="psu")


def logit(data):
    model = og.logit("voted ~ educ + region + pay", designed(data))
    return [model.coef(), model.effects()]


def assert_agree(ours, theirs):
    for table, expected in zip(ours, theirs, strict=True):
        assert_frame_equal(table.frame, expected.frame, rel_tol=1e-8, abs_tol=1e-12)


@pytest.fixture
def in_place():
    """Dask without a client. Functions are pickled all the same."""
    with dask.config.set(scheduler="synchronous"):
        yield


def test_a_late_category_and_split_psus_give_the_same_logit(streamed, survey):
    assert_agree(logit(streamed), logit(og.Data(survey)))


@pytest.mark.parametrize("case", every_model.ROWWISE, ids=str)
def test_a_family_does_not_depend_on_where_the_rows_live(case, tmp_path, small_parts, in_place):
    def results(data):
        model = case.fit(data.survey(weights="wt", strata="stratum", psu="psu"))
        return [model.coef(), model.margins("sex", **case.predicting)]

    frame = every_model.survey().sort("educ")
    frame.write_parquet(tmp_path / "all.parquet")
    expected = results(og.Data(frame))

    assert_agree(results(og.scan(tmp_path)), expected)
    assert_agree(results(og.Data(dd.from_pandas(frame.to_pandas(), npartitions=2))), expected)


def test_descriptions_of_a_subpopulation_that_whole_parts_lack(survey, tmp_path, small_parts, in_place):
    def results(data):
        east = designed(data).filter(og.col("region") == "East")
        raked = data.survey(weights="weight", psu="stratum").replicate("jk1").rake({"voted": {0: 30, 1: 70}})
        return [
            east.mean("pay", by="educ"),
            east.total("visits"),
            east.quantile("pay", 0.5),
            east.tabulate("educ", "trust"),
            east.summarize("pay"),
            east.missing_patterns("pay", "age"),
            raked.proportion("educ"),
        ]

    survey.write_parquet(tmp_path / "all.parquet")
    expected = results(og.Data(survey))

    assert_agree(results(og.scan(tmp_path)), expected)
    assert_agree(results(og.Data(dd.from_pandas(survey.to_pandas(), npartitions=2))), expected)


def test_a_pilot_is_spread_over_the_parts(survey, tmp_path, monkeypatch, in_place):
    monkeypatch.setattr(parquet, "PART_ROWS", 150)
    survey.with_row_index().write_parquet(tmp_path / "all.parquet")
    frame = dd.from_pandas(survey.with_row_index().to_pandas(), npartitions=20)

    for data in (og.scan(tmp_path), og.Data(frame)):
        starts = data.rows.blocks(["index"]).pilot().each(lambda block: block["index"][0])
        assert [start * 4 // survey.height for start in starts] == [0, 1, 2, 3]


def test_what_travels_does_not_grow_with_the_rows(survey, monkeypatch, in_place):
    run, sizes = on_dask._run, []

    def measured(job, position, part):
        result = run(job, position, part)
        sizes.append((len(job), len(pickle.dumps(result))))
        return result

    monkeypatch.setattr(on_dask, "_run", measured)
    rows = pl.concat([survey] * 40)

    logit(og.Data(dd.from_pandas(rows.to_pandas(), npartitions=1)))

    assert max(map(max, sizes)) < rows.height  # less than a byte a row


def test_killing_a_worker_during_a_fit_changes_no_number(cluster, survey, monkeypatch):
    data = og.Data(dd.from_pandas(survey.to_pandas(), npartitions=4))
    undisturbed = logit(data)
    gather, passes, killed = cluster.gather, [], []

    def gather_then_kill(futures):
        results = gather(futures)
        passes.append(len(futures))
        if len(passes) == 8:  # among Newton's steps, when the workers hold the coded blocks
            address = max(held := cluster.has_what(), key=lambda worker: len(held[worker]))
            nanny = next(w for w in cluster.cluster.workers.values() if w.worker_address == address)
            psutil.Process(nanny.pid).kill()
            killed.append(address)
        return results

    monkeypatch.setattr(cluster, "gather", gather_then_kill)

    for table, expected in zip(logit(data), undisturbed):
        assert_frame_equal(table.frame, expected.frame, check_exact=True)
    assert killed and killed[0] not in cluster.has_what()


def test_the_number_of_threads_changes_no_digit(survey, tmp_path):
    pl.concat([survey] * 90).write_parquet(tmp_path / "all.parquet")
    script = """if True:
        import ogive as og
        for data in og.read("all.parquet"), og.scan("all.parquet"):
            data = data.survey(weights="weight", strata="stratum", psu="psu")
            print(og.logit("voted ~ educ + pay", data).effects().frame.rows(), data.mean("pay").frame.rows())
    """
    package = os.path.dirname(os.path.dirname(og.__file__))

    def printed(threads):
        limits = dict.fromkeys(["POLARS_MAX_THREADS", "OMP_NUM_THREADS"], str(threads))
        environment = {**os.environ, **limits, "PYTHONPATH": package}
        return subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment)

    assert printed(1) == printed(5)

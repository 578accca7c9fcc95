import cloudpickle
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import ogive as og
from ogive.sources.source import ROW


def test_partitions_with_their_own_categories_share_one_order():
    orders = (["Low", "High"], ["Low", "Medium", "High"])
    parts = [pd.DataFrame({"educ": pd.Categorical(order[::-1], order)}) for order in orders]
    frame = dd.from_map(lambda i: parts[i], [0, 1], meta=parts[0].iloc[:0]).clear_divisions()
    frame["educ"] = frame["educ"].cat.as_unknown()

    data = og.Data(frame)

    assert data["educ"].to_list() == ["High", "Low", "High", "Medium", "Low"]
    assert data.variable("educ").order == ("Low", "Medium", "High")


def test_a_partition_that_belies_its_declared_type_is_named():
    parts = [pd.DataFrame({"pay": [1, 2]}), pd.DataFrame({"pay": [2.5]})]
    data = og.Data(dd.from_map(lambda i: parts[i], [0, 1], meta=parts[0].iloc[:0], enforce_metadata=False))

    with pytest.raises(og.DataError, match=r"pay .* partition 1"):
        data["pay"]


def test_blocks_are_the_same_whichever_columns_are_read(survey, tmp_path):
    for i, part in enumerate(survey.iter_slices(300)):
        part.write_parquet(tmp_path / f"{i}.parquet")
    rows = og.Data(dd.read_parquet(tmp_path)).rows

    for columns in ([], ["age"], survey.columns):
        assert list(rows.blocks(columns).each(lambda block: block[ROW][0])) == list(range(0, 3000, 300))


def test_a_function_that_captures_the_data_carries_no_rows():
    data = og.Data(dd.from_pandas(pd.DataFrame({"x": np.arange(100_000)}), npartitions=2))
    blocks = data.rows.blocks(["x"])

    assert len(cloudpickle.dumps(lambda: (data, blocks))) < 10_000


def test_kept_blocks_outlive_their_client(client, survey):
    with client.as_current():
        blocks = og.Data(dd.from_pandas(survey.to_pandas(), npartitions=3)).rows.blocks(["age"]).keep()
        assert blocks.kept

    assert blocks.map(lambda block: block["age"]).sum(lambda age: age.sum()) == survey["age"].sum()

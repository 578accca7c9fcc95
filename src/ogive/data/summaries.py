"""From a panel to one row for each group: the level and the trend of an outcome."""

import polars as pl

from ogive.data.columns import check_in_memory, check_known
from ogive.data.pooling import Column, columns_of, rebuilt
from ogive.errors import DataError, DesignError, listed
from ogive.sources.source import HIDDEN
from ogive.variables.variable import Variable
lazy from ogive.data.dataset import Data


def derived_summaries[D: Data](data: D, y: str, *, group: str, time: str) -> D:
    """One row for each group, with `n`, `mean` and `trend` of `y`, and the columns that are constant within groups.

    `trend` is the least-squares slope on `time`, and is null with fewer than two times. A column that is
    missing in some of a group's rows is constant if the rest agree. A design is kept if each group has one
    weight and one PSU.
    """
    check_known(data, [y, group, time])
    if len({y, group, time}) < 3:
        raise DataError(
            f"The outcome, group= and time= must differ, and here are {listed([y, group, time])}."
        )
    check_in_memory(data, "derived_summaries")
    columns = columns_of(data, data.columns)
    ids = columns[group].values
    rows = pl.DataFrame({"group": ids, "y": _numbers(data, y), "time": _numbers(data, time)}).with_row_index(
        "row"
    )
    rows = rows.filter(ids.is_not_null())
    observed = pl.col("y").is_not_null() & pl.col("time").is_not_null()
    t, value = pl.col("time").filter(observed), pl.col("y").filter(observed)
    slope = ((t - t.mean()) * (value - value.mean())).sum() / ((t - t.mean()) ** 2).sum()
    made = rows.group_by("group").agg(
        pl.col("row").first(),
        n=pl.col("y").count().cast(pl.Int64),
        mean=pl.col("y").mean(),
        trend=pl.when(t.max() > t.min()).then(slope),
    )
    made = made.sort("group")
    kept = {group: columns[group].at(made["row"])}
    title = columns[y].variable.title
    labels = {
        "n": "rows observed",
        "mean": "mean",
        "trend": f"change per unit of {columns[time].variable.title}",
    }
    kept |= {
        name: Column(Variable(name, label=f"{title}, {text}"), made[name]) for name, text in labels.items()
    }
    for name, column in columns.items():
        if name not in (y, group, time) and (at := _constant_at(rows, column.values)) is not None:
            if name in kept:
                raise DataError(
                    f"{name} is the name of a summary. Rename that column first, with data.rename."
                )
            kept[name] = column.at(at)
    _check_design(data, group, list(kept))
    return rebuilt(data, kept)


def _numbers(data: Data, name: str) -> pl.Series:
    variable, values = data.variable(name), data[name]
    if values.dtype != pl.Boolean and (variable.is_category() or not values.dtype.is_numeric()):
        way = f"og.col({name!r}).dt.year()" if values.dtype.is_temporal() else f"data.numeric({name!r})"
        raise DataError(f"{name} is not a number, so it gives no mean or trend. Make one with {way}.")
    return values.cast(pl.Float64).fill_nan(None)


def _constant_at(rows: pl.DataFrame, values: pl.Series) -> pl.Series | None:
    """For each group in order, a row that has its one value; or None if some group has two."""
    known = pl.col(HIDDEN).is_not_null()
    found = (
        rows.select("group", "row", values.gather(rows["row"]).alias(HIDDEN))
        .group_by("group")
        .agg(
            at=pl.coalesce(pl.col("row").filter(known).first(), pl.col("row").first()),
            varies=pl.col(HIDDEN).drop_nulls().n_unique() > 1,
        )
    )
    return None if found["varies"].any() else found.sort("group")["at"]


def _check_design(data: Data, group: str, kept: list[str]) -> None:
    if (design := data.design) is None:
        return
    varying = [name for name in design.columns if name not in kept]
    by_rows = not (design.psu or (design.replicates and design.replicates.columns))
    if varying or by_rows or design.calibration:
        cause = (
            f"{listed(varying)} varies within {group}" if varying else "it was set up for the panel's rows"
        )
        raise DesignError(
            f"The design does not carry over to one row for each {group}: {cause}. Take the summaries before "
            ".survey(), and then declare a design with one weight for each group."
        )

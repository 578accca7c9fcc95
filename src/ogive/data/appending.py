"""og.append."""

from collections.abc import Mapping
from typing import Any, Literal

import polars as pl

from ogive.data.columns import check_free, check_in_memory
from ogive.data.dataset import Data, as_data
from ogive.data.pooling import Column, absent, columns_of, pooled, rebuilt
from ogive.errors import DataError, DesignError, check_choice, listed
from ogive.inference.design import Design
from ogive.variables.variable import Variable, as_text
lazy from ogive.data.imputations import over_sets  # which imports this module


def append(
    sources: Mapping[Any, Any], into: str = "wave", strata: Literal["separate", "shared"] = "separate"
) -> Data:
    """Pool data sets, end to end: `og.append({"2010": first, "2020": second}, into="year")`.

    Columns match by name, and are null where a source lacks them. Labels are pooled; sources that give one
    code two labels, or one label different codes, are refused. Weights stay as they are.

    Args:
        sources: Each source's name, and its data or frame.
        into: The new column that names each row's source. Its categories run in the order given.
        strata: Stratum 1 of one source is not stratum 1 of another, whether the design is declared before
            or after, unless this is "shared". Then PSUs are shared too.
    """
    if not isinstance(sources, Mapping) or not sources:
        raise DataError('og.append takes named data sets, as in og.append({"2010": first, "2020": second}).')
    check_choice("strata", strata, ["separate", "shared"])
    parts = {as_text(name): as_data(source) for name, source in sources.items()}
    if len(parts) < len(sources):
        raise DataError(f"Two of the sources have the same name: {listed(sources)}. Give each its own.")
    for part in parts.values():
        check_free(part, [into])
        check_in_memory(
            part, "og.append", "Files with the same columns are pooled by og.scan([first, second])."
        )
    if any(len(part.completed) > 1 for part in parts.values()):
        return over_sets(lambda *each: append(dict(zip(parts, each)), into, strata), *parts.values())
    design = _pooled_design(parts, into, strata == "shared")
    held = {name: columns_of(part, part.columns) for name, part in parts.items()}
    heights = {name: part.height for name, part in parts.items()}
    columns = {
        name: pooled(name, {source: own.get(name) or absent(heights[source]) for source, own in held.items()})
        for name in dict.fromkeys(name for own in held.values() for name in own)
    }
    names = pl.Enum(list(parts))
    which = pl.concat([pl.repeat(name, height, dtype=names, eager=True) for name, height in heights.items()])
    columns[into] = Column(Variable.of_type(into, names), which)
    data = rebuilt(Data(pl.DataFrame()), columns).with_design(design)
    earlier = dict.fromkeys(name for part in parts.values() for name in part.sources)
    data.sources = (*earlier, *([] if strata == "shared" else [into]))
    data.appended = True
    return data


def _pooled_design(parts: Mapping[str, Data], into: str, shared: bool) -> Design | None:
    designs = {name: part.design for name, part in parts.items() if part.design is not None}
    if not designs:
        return None
    if without := [name for name in parts if name not in designs]:
        raise DesignError(
            f"There is a survey design on {listed(designs)} but none on {listed(without)}. Declare one on "
            "each with .survey(...), or on none, and declare it after appending."
        )
    return Design.append(designs, into, shared)

"""Whether groups lie within clusters or PSUs, as they must where a score belongs to a whole group."""

from collections.abc import Callable

import numpy as np

from ogive.errors import DesignError
from ogive.inference.sample import Sample
from ogive.numerics.arrays import Codes
from ogive.variables.block import Block


def straddler(sample: Sample, group: str, unit: Callable[[Block], Codes]) -> int | None:
    """The position of a group that has rows in two units, if there is one."""
    home = np.full(len(sample.levels[group]), -1)
    for groups, units in sample.blocks.each(lambda block: (block.columns.codes[group], unit(block))):
        before = home[groups]
        home[groups] = units
        if len(apart := np.flatnonzero((home[groups] != units) | ((before != units) & (before >= 0)))):
            return int(groups[apart[0]])
    return None


def check_groups_nest(sample: Sample, group: str, cluster: str | None) -> None:
    design, levels = sample.design, sample.levels[group]
    if cluster and (at := straddler(sample, group, lambda block: block.columns.codes[cluster])) is not None:
        raise DesignError(
            f"{group} {levels.names[at]} has rows in more than one {cluster}, so the clusters are not independent. "
            f"Cluster on a column that holds whole groups; or, if ids repeat across clusters, make {group} unique."
        )
    if design is None or (design.replicates and design.replicates.columns):
        return
    if not design.psu:
        raise DesignError(
            f"The design takes each row as drawn alone, but the model's rows come in groups of {group}. "
            f"Declare those, or the units that hold them: .survey(..., psu={group!r})."
        )
    units = design.units
    starts = units.stages[0].starts
    if (
        at := straddler(sample, group, lambda b: np.searchsorted(starts, units.find(b), side="right"))
    ) is not None:
        raise DesignError(
            f"{group} {levels.names[at]} has rows in more than one PSU ({design.psu[0]}), so the PSUs are not "
            f"independent. Give each group the PSU in which it was drawn; or, if ids repeat across PSUs, make "
            f"{group} unique."
        )

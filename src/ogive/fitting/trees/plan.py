"""From a formula and a sample to a pruned tree. Splits do not add over blocks, so the columns are loaded."""

from dataclasses import dataclass

import numpy as np

from ogive.errors import DataError, FormulaError, UnsupportedError
from ogive.fitting import outcome
from ogive.fitting.request import Request
from ogive.fitting.trees.fit import Grown, Target, TreeFit
from ogive.fitting.trees.growing import Feature, Grower
from ogive.fitting.trees.pruning import Folds, cross_validate, thresholds
from ogive.fitting.trees.shape import shape_of
from ogive.formula.atoms import Factor, Number, learn_atom
from ogive.formula.bases import BASES
from ogive.formula.needs import atom_needs
from ogive.formula.terms import atom_name
from ogive.inference.sample import Sample
from ogive.inference.standard_errors import DEFAULT_SEED
from ogive.numerics.arrays import Codes
from ogive.sources import journal
from ogive.sources.source import ROW
from ogive.sources.streams import MOST_LOADED
from ogive.variables.block import Block

MOST_CLASSES = 50
MOST_PARAMETERS = 5_000


@dataclass(frozen=True)
class Settings:
    min_leaf: int | None
    max_depth: int
    folds: int
    prune: str
    event: object


def fit_tree(request: Request, settings: Settings) -> TreeFit:
    request.refuse_random_effects("A tree")
    if request.options.get("offset"):
        raise UnsupportedError(
            "A tree has no linear predictor to add offset= to. Subtract it from the outcome."
        )
    for atom in request.formula.atoms:
        if atom.calls(*BASES):
            raise FormulaError(
                f"{atom.text} is a curve, and a tree finds its own steps. Give the plain variable."
            )
    node, data = request.outcome, request.data
    left = (
        atom_needs(node, data) if settings.event is None else outcome.event_needs(node, data, settings.event)
    )
    sample = request.sample(left | request.needs())
    target = _target(request, sample, settings.event)
    if "tree" not in sample.learnt:
        sample.learnt["tree"] = _grow(request, sample, target, settings)
    return TreeFit(sample, target, sample.learnt["tree"]).refit(sample)


def _target(request: Request, sample: Sample, event: object) -> Target:
    node = request.outcome
    if event is None and not outcome.is_factor(node, sample.data):
        y = outcome.amount(node, sample)
        other = sample.blocks.sum(lambda b: int(not np.isin(y.values(b.columns), (0, 1)).all()))
        return Target(y.title, y.values, binary=not other)
    levels = sample.levels[name := atom_name(node)]
    if len(levels) <= 2 or event is not None:
        y = outcome.event(node, sample, event)
        return Target(y.title, y.values, binary=True)
    if len(levels) > MOST_CLASSES:
        raise DataError(
            f"{name} has {len(levels):,} categories, and a tree's limit is {MOST_CLASSES}. Merge some with "
            f"data.recode({name!r}, ...), or if it is a number write N({name})."
        )
    every = np.arange(len(levels))[:, None]
    return Target(levels.variable.title, lambda c: (c.codes[name] == every).astype(float), levels.names)


def _grow(request: Request, sample: Sample, target: Target, settings: Settings) -> Grown:
    atoms = [learn_atom(node, sample) for node in request.formula.atoms]
    if sample.height * (len(atoms) + 4) > MOST_LOADED:
        raise UnsupportedError(
            f"A tree holds its columns in memory, and {sample.height:,} rows of these are past the limit of "
            f"{MOST_LOADED:,} values. Grow it on a subset: data.filter(...)."
        )
    cluster, design = request.options.get("cluster"), sample.design

    def arrays(block: Block) -> list[np.ndarray]:
        columns, y = block.columns, target.values(block.columns)
        unit = (
            design.units.find(block) if design and design.psu else columns.codes.get(cluster or "", y[0, :0])
        )
        x = [columns.codes[a.name] if isinstance(a, Factor) else a.values(columns) for a in atoms]
        own = y.argmax(axis=0) if target.categories else y[0]
        return [block.frame[ROW].to_numpy(), own, block.weight, block.copies, unit, *x]

    _, y, weight, copies, unit, *x = map(np.concatenate, zip(*sample.blocks.each(arrays)))
    features = [_feature(atom, values) for atom, values in zip(atoms, x)]
    classes = len(target.categories or ())
    grower = Grower(
        features,
        y if classes else y - y @ weight / weight.sum(),
        classes,
        settings.min_leaf or max(10, int(sample.n) // 1000),
        settings.max_depth,
    )
    units, strata, whole = _units(sample, cluster, unit)
    available = sample.n if units is None else int(units.max()) + 1
    if available < 2:
        raise DataError(f"Cross-validation needs at least two {whole or 'rows'}, and there is one.")
    seed = DEFAULT_SEED if (seed := request.options.get("seed")) is None else seed
    journal.note("seed", step="tree", seed=seed)
    folds = Folds(int(min(settings.folds, available)), copies, units, strata, seed)
    tree = grower.grow(weight[None], copies[None])
    path = cross_validate(grower, tree, weight, folds, settings.prune)
    if path.leaves[path.chosen] * max(classes, 1) > MOST_PARAMETERS:
        raise DataError(
            f"The tree has {path.leaves[path.chosen]:,} leaves, which takes it past the limit of "
            f"{MOST_PARAMETERS:,} estimates. Lower max_depth= or raise min_leaf=."
        )
    how = f"{folds.count}-fold cross-validation" + f" that keeps {whole} whole" * bool(whole)
    note = "The tree is not pruned." if settings.prune == "none" else f"The tree is pruned by {how}."
    return Grown(shape_of(tree, thresholds(tree) > path.costs[path.chosen], atoms), atoms, path, note)


def _feature(atom: Factor | Number, values: np.ndarray) -> Feature:
    return Feature(values, len(atom.levels)) if isinstance(atom, Factor) else Feature.of_number(values)


def _units(sample: Sample, cluster: str | None, unit: Codes) -> tuple[Codes | None, Codes | None, str]:
    """Each row's PSU or cluster, each of those's stratum, and what they are called."""
    if (design := sample.design) and design.psu:
        stage = design.units.stages[0]
        present, units = np.unique(np.searchsorted(stage.starts, unit, side="right") - 1, return_inverse=True)
        return units, stage.parent[present], "PSUs"
    if cluster:
        return (
            np.unique(unit, return_inverse=True)[1],
            None,
            f"clusters of {sample.data.variable(cluster).title}",
        )
    return None, None, ""

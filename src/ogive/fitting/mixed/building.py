"""From a formula with random terms to its fit."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise

import polars as pl

from ogive.errors import DataError, DesignError, UnsupportedError
from ogive.fitting.mixed import checks
from ogive.fitting.mixed.fit import MixedFit, crossed_errors
from ogive.fitting.mixed.generalised import GeneralisedMixedFit
from ogive.fitting.mixed.linear import LinearMixedFit
from ogive.fitting.mixed.spread import with_own_thresholds
from ogive.fitting.mixed.structure import Level, Placed, Structure
from ogive.fitting.mixed.weighting import Weighting
from ogive.fitting.predictors import Predictors
from ogive.fitting.request import Request
from ogive.fitting.rowwise import Likelihood, RowwiseFit
from ogive.formula.needs import Needs
from ogive.formula.terms import RandomTerm
from ogive.inference.grouping import check_groups_nest
from ogive.inference.sample import Sample, observed_rows
from ogive.variables.levels import plain as as_text
from ogive.variables.lookup import merge_distinct

_WHOLE = "(all rows)"  # a column that keeps crossed groups in one block


def fit_mixed(
    request: Request,
    needs: Needs,
    learn: Callable[[Sample], Likelihood],
    where: pl.Expr | None,
    spread: Sequence[RandomTerm],
    precision: bool,
) -> MixedFit:
    """`spread` has the random terms of an ordered model's scale. With `precision` the weights are analytic."""
    options, cluster = request.options, request.options.get("cluster")
    if options.get("absorb"):
        raise UnsupportedError(
            "absorb= cannot go with random effects, whose likelihood needs every other effect as a parameter. "
            "Write C(group) in the formula, or make that group random too."
        )
    request.data.variables(needs.names)  # refuses a grouping that is no column
    levels, crossed = _arranged(request, needs, [*request.formula.random, *spread])
    outer = levels if crossed else levels[:1]  # those that lie within no other
    sample = _sample(request, needs, outer, where)
    stated = learn(sample)
    _check_family(stated, request)
    plain = RowwiseFit(sample, with_own_thresholds(stated) if spread else stated)
    plain.against_separation = ""  # Firth's penalty is no way out here
    # A person's effects go with their spread, inside it; the two follow the family's own predictors.
    count, persons = len(stated.equations), [set(term.group) for term in spread]
    placed = [Placed(term, count if set(term.group) in persons else 0) for term in request.formula.random]
    placed += [Placed(term, count + 1, "scale") for term in spread]
    structure = Structure.learn(placed, levels, crossed, sample, plain.predictors.width)
    groups = checks.count_groups(plain, structure)
    for level in outer:
        check_groups_nest(sample, level.name, cluster)
    if crossed and not cluster and options.get("vce", "model") != "model":
        raise crossed_errors(structure)
    weighting = Weighting.learn(sample, structure, options.get("weight_scaling"), precision)
    checks.check_replicates(sample, weighting)
    if crossed and sample.design and sample.design.psu:
        cluster = sample.design.psu[0]
    fit: MixedFit
    if plain.family.quadratic:
        fit = LinearMixedFit(plain.solved(), weighting, groups, cluster, _reml(request, weighting))
    else:
        fit = GeneralisedMixedFit(plain.solved(), weighting, groups, cluster, options.get("points"))
    if spread:
        fit.stated = Predictors.learn(stated.equations, sample)
    return fit.solved()


def _arranged(request: Request, needs: Needs, terms: Sequence[RandomTerm]) -> tuple[list[Level], bool]:
    """The levels in the order of a Grouping, and whether they are crossed. The data decide, not the syntax."""
    levels = sorted(
        {frozenset(t.group): Level(t.group) for t in terms[::-1]}.values(), key=lambda k: len(k.columns)
    )
    if all(set(outer.columns) < set(inner.columns) for outer, inner in pairwise(levels)):
        return levels, False
    names = list(dict.fromkeys(name for term in terms for name in term.group))

    def combinations(frame: pl.DataFrame) -> pl.DataFrame:
        frame = observed_rows(frame, needs.required)
        return pl.DataFrame([as_text(frame[name]) for name in names]).unique()

    cells = merge_distinct(request.data.rows.blocks(needs.required).each(combinations))

    def count(*among: Level) -> int:
        return cells.n_unique(list({name for level in among for name in level.columns}))

    sizes = {level: count(level) for level in levels}
    levels.sort(key=lambda level: (sizes[level], len(level.columns), names.index(level.columns[-1])))
    return levels, any(count(outer, inner) > sizes[inner] for outer, inner in pairwise(levels))


def _sample(request: Request, needs: Needs, outer: Sequence[Level], where: pl.Expr | None) -> Sample:
    """With whole groups in each block. Errors cluster on a column, so a grouping by several is given one."""
    made = {k.name: pl.concat_str(k.columns, separator=":") for k in outer if len(k.columns) > 1}
    made |= {_WHOLE: pl.lit(False)} if len(outer) > 1 else {}
    data, needs = request.data, needs | Needs(groups=tuple(level.name for level in outer))
    if made:
        data = data.with_rows(data.rows.with_columns([column.alias(name) for name, column in made.items()]))
    together = _WHOLE if len(outer) > 1 else outer[0].name
    return replace(request, data=data).sample(needs, where=where, together=[together])


def _check_family(likelihood: Likelihood, request: Request) -> None:
    family, options = likelihood.family, request.options
    if family.estimates_dispersion and not family.quadratic:
        raise UnsupportedError(
            f"{family.wording.model} takes its dispersion from the residuals, and so has no full likelihood to "
            "integrate over random effects. Use og.gee or cluster=; og.negbin for counts; or og.regress of log(y)."
        )
    if family.quadratic and "points" in options:
        raise DataError(
            "points= is for models that need quadrature, and a linear one is exact. Leave it out."
        )
    if not family.quadratic and options.get("reml"):
        raise DataError(
            "reml=True is for linear models. This one is fitted by maximum likelihood: leave it out."
        )


def _reml(request: Request, weighting: Weighting) -> bool:
    reml, sampled = request.options.get("reml"), bool(request.data.design or weighting.scaling)
    if reml not in (None, True, False):
        raise DataError(f"reml={reml!r} must be True or False.")
    if reml and sampled:
        raise DesignError(
            "reml=True cannot go with sampling weights or a design: the restricted likelihood is not a total over "
            "groups, which could be weighted. Leave it out."
        )
    return not sampled if reml is None else reml

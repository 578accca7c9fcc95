"""A paper's methods paragraph."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np

from ogive.data.dataset import Data
from ogive.data.imputations import Imputed
from ogive.fitting.model_fit import ModelFit, Term
from ogive.inference.design import Design
from ogive.inference.sample import Sample
from ogive.post.analysed import Analysed
from ogive.post.coefficients import coefficients
from ogive.post.writing.references import cited_in, citing
from ogive.tables.prose import Text, in_words, quoted, with_article, within_sentence
from ogive.version import __version__

_COUNTED = {"n_events": "events", "n_groups": "groups", "n_strata": "strata"}
_EQUATIONS = {
    "inflate": "The chance of a sure zero",
    "hurdle": "The chance of a value above zero",
    "select": "Selection",
    "scale": "The scale of the latent outcome",
}
_LONELY = {
    "adjust": "is measured from the overall mean",
    "average": "contributes the average variance of the others",
    "certainty": "contributes no variance",
}


class OnData(Analysed, Protocol):
    @property
    def data(self) -> Data: ...


def methods(model: OnData, references: bool = True) -> Text:
    """A paragraph for a paper: the model, the sample, the design, the errors and any imputation.

    Args:
        references: List the works that it cites beneath it.
    """
    parts = (*_model(model.analysis.fit), *_sample(model), *_errors(model), *_imputation(model))
    text = " ".join([*filter(None, parts), f"The analysis uses Ogive {__version__}."])
    return Text("\n\n".join([text, *(cited_in(text) if references else ())]))


def _title(sample: Sample, name: str) -> str:
    return quoted(sample.data.variable(name).title)


def _terms(fit: ModelFit, terms: Sequence[Term]) -> list[str]:
    """Each variable with the form that it takes, and then the interactions."""
    words = []
    for name in dict.fromkeys(name for term in terms for name in term.variables):
        own = list({term.name: term for term in terms if term.variables == (name,)}.values())
        if own and own[0].categories is not None:
            base = [f"against {quoted(label.text)}" for label in own[0].labels.values() if label.reference]
            form = [f"{len(own[0].categories)} categories", *base]
        else:
            written = [term.name for term in own]
            form = [f"as {in_words(written)}"] * any(text.strip("`") != name for text in written)
        words.append(_title(fit.sample, name) + f" ({', '.join(form)})" * bool(form))
    crossed = (term.variables for term in terms if len(term.variables) > 1 and term.categories is None)
    return [*words, *dict.fromkeys(" × ".join(_title(fit.sample, n) for n in names) for names in crossed)]


def _model(fit: ModelFit) -> Iterator[str]:
    slopes = [term for term in fit.terms if term.role == "slope"]
    main = [term for term in slopes if term.main]
    name = with_article(within_sentence(fit.wording.model))
    weighted = " with sampling weights" if _is_weighted(fit) else ""
    yield f"We fit {name} of {fit.subject}{citing(*fit.wording.sources)}, by {fit.method}{weighted}."
    if fit.table:
        parts = [part for part, _ in fit.table.structure.parts]
        linear = [quoted(term.title) for term in main if not any(term in part.terms for part in parts)]
        yield f"Its terms are {in_words([*linear, *(part.site.name for part in parts)])}." * bool(main)
    elif words := _terms(fit, main) or [_title(fit.sample, name) for name in fit.variables if not slopes]:
        yield f"The {'predictors are' if len(words) > 1 else 'predictor is'} {in_words(words)}."
    elif words := [_title(fit.sample, name) for name in fit.variables if main]:
        yield f"It depends on {in_words(words)}."
    for equation in dict.fromkeys(term.equation for term in slopes if not term.main):
        own = in_words(_terms(fit, [term for term in slopes if term.equation == equation]))
        yield f"{_EQUATIONS.get(equation, f'The {equation} equation')} depends on {own}."
    if offsets := dict.fromkeys(p.offset.name for p in fit.predictors if p.offset):
        yield f"The offset is {in_words(list(offsets))}."
    yield from fit.notes
    if fit.random:
        varying = (term[3:-1] for term in fit.random.components().keys["term"] if term.startswith("sd("))
        if random := [term for term in dict.fromkeys(varying) if term != "Intercept"]:
            yield f"They include slopes for {in_words(random)}."


def _is_weighted(fit: ModelFit) -> bool:
    design = fit.sample.design
    return (
        bool(design.weights or design.units.fpc)
        if design
        else bool(fit.sample.weights) > fit.precision_weights
    )


def _sample(model: OnData) -> Iterator[str]:
    fit, members = model.analysis.fit, model.analysis.members
    sample, n = fit.sample, round(np.mean([member.fit.sample.n for member in members]))
    more = [f"{fit.counts[key]:,.0f} {word}" for key, word in _COUNTED.items() if key in fit.counts]
    yield (
        f"The sample has {n:,} observations"
        + f", with {in_words(more)}" * bool(more and not fit.random)
        + "."
    )
    if sample.freq:
        yield f"They are held as {sample.height:,} rows with their frequencies."
    given = model.data.completed[0].rows.blocks([]).sum(len)
    if lost := given - sample.height:
        yield (
            f"It leaves out {lost:,} of {given:,} rows ({lost / given:.1%}) that lack a value or a weight, or that "
            "the model cannot use."
        )
    if sample.weights:
        yield f"The {'precision' if fit.precision_weights else 'sampling'} weight is {_title(sample, sample.weights)}."
    if sample.design:
        yield from _design(sample.design, sample, given)


def _design(design: Design, sample: Sample, rows: int) -> Iterator[str]:
    units, first = design.units, design.units.stages[0]
    has = [f"weights ({in_words([_title(sample, name) for name in design.weights])})"] * bool(design.weights)
    has += [f"{len(first.first):,} strata"] * bool(units.strata)
    has += [f"{first.sampled.sum():,.0f} primary sampling units"] * bool(design.psu)
    has += [f"{len(units.stages)} stages of sampling"] * (len(units.stages) > 1)
    has += ["a finite population correction"] * bool(units.fpc)
    if has:
        yield f"The survey design has {in_words(has)}."
    if design.calibration:
        margins = design.calibration.cells.margins
        step = "raked to the population's totals of" if len(margins) > 1 else "post-stratified by"
        yield f"The weights are {step} {in_words([quoted(margin.title) for margin in margins])}."
    if rows < units.rows:
        yield "The sample is a subpopulation, and the rest of the survey still counts in the variance."
    if design.lonely in _LONELY and ((first.sampled == 1) & (first.fraction < 1)).any():
        yield f"A stratum with one primary sampling unit {_LONELY[design.lonely]}."


def _errors(model: OnData) -> Iterator[str]:
    errors, fit = model.analysis.errors, model.analysis.fit
    clustered = f", clustered on {_title(fit.sample, errors.cluster)}" if errors.cluster else ""
    if errors.replicates:
        how = f"come from {len(errors.replicates.scales):,} {errors.replicates.name} replicates{clustered}"
    elif errors.kind == "design":
        how = f"are by Taylor linearisation{citing('Binder 1983')}"
    elif errors.kind == "model":
        how = "are model-based"
    else:
        how = f"are robust ({'sandwich' if errors.kind == 'robust' else errors.kind.upper()}){clustered}"
    if np.isinf(errors.df) and np.isfinite(model.analysis.estimate(coefficients).df).any():
        reference = "t on Satterthwaite's degrees of freedom"
    else:
        reference = (
            f"t on {errors.df:,.0f} degrees of freedom"
            if np.isfinite(errors.df)
            else "the normal distribution"
        )
    pooled = len(model.analysis.members) > 1
    yield f"Standard errors {how}" + f", and intervals use {reference}" * (not pooled) + "."
    if fit.tests_fit and errors.kind != "model":
        yield f"Tests of fit are corrected for the sampling{citing('Rao and Scott 1984')}."


def _imputation(model: OnData) -> Iterator[str]:
    if (m := len(model.analysis.members)) == 1:
        return
    if isinstance(model.data, Imputed) and model.data.origin:
        yield model.data.origin.methods
    small = f", with small-sample degrees of freedom{citing('Barnard and Rubin 1999')}"
    yield (
        f"Estimates and their variances are pooled over the {m} completed data sets by Rubin's rules"
        f"{citing('Rubin 1987')}{small * bool(np.isfinite(model.analysis.errors.df))}."
    )

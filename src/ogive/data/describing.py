"""The methods of Data that declare a design and describe the rows under it."""

from ogive.data import calibrating, designing
from ogive.data.statistics import agreement, estimating, plotting, quantiles, summaries, tabulating


class Describing:
    appended: bool = False  # several sources went into the rows

    survey = designing.survey
    replicate = calibrating.replicate
    poststratify = calibrating.poststratify
    rake = calibrating.rake

    mean = estimating.mean
    total = estimating.total
    ratio = estimating.ratio
    proportion = estimating.proportion
    quantile = quantiles.quantile
    tabulate = tabulating.tabulate
    summarize = summaries.summarize
    table_one = summaries.table_one
    missing_patterns = summaries.missing_patterns
    correlate = agreement.correlate
    kappa = agreement.kappa
    plot = plotting.plot

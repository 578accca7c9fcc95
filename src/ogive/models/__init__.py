"""The Model that users hold, and the functions that make one."""

from ogive.fitting.request import MixedOptions, Options, PanelOptions
from ogive.models.choices import clogit
from ogive.models.counts import negbin, poisson
from ogive.models.curves import nls
from ogive.models.durations import cox, survreg
from ogive.models.hierarchies import loglinear_models
from ogive.models.joint import joint
from ogive.models.kaplan_meier import kaplan_meier
from ogive.models.limited import heckman, intreg, tobit, truncreg, twopart
from ogive.models.model import Model
from ogive.models.nominal import mlogit, nested_logit
from ogive.models.ordered import ologit, oprobit
from ogive.models.panels import gee
from ogive.models.regression import cloglog, glm, logit, probit, regress
from ogive.models.tables import bradley_terry, diagonal_reference, loglinear
from ogive.models.trees import tree
from ogive.post.coefficients import odds_table

__all__ = [
    "MixedOptions",
    "Model",
    "Options",
    "PanelOptions",
    "bradley_terry",
    "clogit",
    "cloglog",
    "cox",
    "diagonal_reference",
    "gee",
    "glm",
    "heckman",
    "intreg",
    "joint",
    "kaplan_meier",
    "logit",
    "loglinear",
    "loglinear_models",
    "mlogit",
    "negbin",
    "nested_logit",
    "nls",
    "odds_table",
    "ologit",
    "oprobit",
    "poisson",
    "probit",
    "regress",
    "survreg",
    "tobit",
    "tree",
    "truncreg",
    "twopart",
]

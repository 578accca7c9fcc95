"""The works that a methods paragraph may cite, by the words that cite them."""

_JASA, _JRSS = "Journal of the American Statistical Association", "Journal of the Royal Statistical Society"
WORKS = {
    "Barnard and Rubin 1999": "Barnard, J. and Rubin, D. B. (1999). Small-sample degrees of freedom with multiple "
    "imputation. Biometrika, 86, 948–955.",
    "Binder 1983": "Binder, D. A. (1983). On the variances of asymptotically normal estimators from complex "
    "surveys. International Statistical Review, 51, 279–292.",
    "Bradley and Terry 1952": "Bradley, R. A. and Terry, M. E. (1952). Rank analysis of incomplete block designs: "
    "I. The method of paired comparisons. Biometrika, 39, 324–345.",
    "Breiman et al. 1984": "Breiman, L., Friedman, J. H., Olshen, R. A. and Stone, C. J. (1984). Classification and "
    "Regression Trees. Wadsworth.",
    "Chamberlain 1980": "Chamberlain, G. (1980). Analysis of covariance with qualitative data. Review of Economic "
    "Studies, 47, 225–238.",
    "Cox 1972": f"Cox, D. R. (1972). Regression models and life-tables. {_JRSS}, Series B, 34, 187–220.",
    "Cragg 1971": "Cragg, J. G. (1971). Some statistical models for limited dependent variables with application to "
    "the demand for durable goods. Econometrica, 39, 829–844.",
    "Erikson and Goldthorpe 1992": "Erikson, R. and Goldthorpe, J. H. (1992). The Constant Flux: A Study of Class "
    "Mobility in Industrial Societies. Clarendon Press.",
    "Firth 1993": "Firth, D. (1993). Bias reduction of maximum likelihood estimates. Biometrika, 80, 27–38.",
    "Goodman 1979": "Goodman, L. A. (1979). Simple models for the analysis of association in cross-classifications "
    f"having ordered categories. {_JASA}, 74, 537–552.",
    "Heckman 1979": "Heckman, J. J. (1979). Sample selection bias as a specification error. Econometrica, 47, "
    "153–161.",
    "Lambert 1992": "Lambert, D. (1992). Zero-inflated Poisson regression, with an application to defects in "
    "manufacturing. Technometrics, 34, 1–14.",
    "Liang and Zeger 1986": "Liang, K.-Y. and Zeger, S. L. (1986). Longitudinal data analysis using generalized "
    "linear models. Biometrika, 73, 13–22.",
    "McCullagh 1980": f"McCullagh, P. (1980). Regression models for ordinal data. {_JRSS}, Series B, 42, 109–142.",
    "McCullagh and Nelder 1989": "McCullagh, P. and Nelder, J. A. (1989). Generalized Linear Models, 2nd edition. "
    "Chapman and Hall.",
    "Mullahy 1986": "Mullahy, J. (1986). Specification and testing of some modified count data models. Journal of "
    "Econometrics, 33, 341–365.",
    "Rabe-Hesketh and Skrondal 2006": "Rabe-Hesketh, S. and Skrondal, A. (2006). Multilevel modelling of complex "
    f"survey data. {_JRSS}, Series A, 169, 805–827.",
    "Rao and Scott 1984": "Rao, J. N. K. and Scott, A. J. (1984). On chi-squared tests for multiway contingency "
    "tables with cell proportions estimated from survey data. Annals of Statistics, 12, 46–60.",
    "Rubin 1987": "Rubin, D. B. (1987). Multiple Imputation for Nonresponse in Surveys. Wiley.",
    "Sobel 1981": "Sobel, M. E. (1981). Diagonal mobility models: a substantively motivated class of designs for the "
    "analysis of mobility effects. American Sociological Review, 46, 893–906.",
    "Tobin 1958": "Tobin, J. (1958). Estimation of relationships for limited dependent variables. Econometrica, 26, "
    "24–36.",
    "van Buuren 2007": "van Buuren, S. (2007). Multiple imputation of discrete and continuous data by fully "
    "conditional specification. Statistical Methods in Medical Research, 16, 219–242.",
    "Wood 2017": "Wood, S. N. (2017). Generalized Additive Models: An Introduction with R, 2nd edition. Chapman and "
    "Hall/CRC.",
    "Xie 1992": "Xie, Y. (1992). The log-multiplicative layer effect model for comparing mobility tables. American "
    "Sociological Review, 57, 380–395.",
}


def cited_in(text: str) -> list[str]:
    return [work for citation, work in WORKS.items() if citation in text]


def citing(*citations: str) -> str:
    """To follow a word: " (Cox 1972)"."""
    return f" ({'; '.join(citations)})" if citations else ""

"""The usual heading of each column and statistic."""

HEADINGS = {
    # What names a row
    "term": "",
    "variable": "",
    "stat": "",
    "a": "",
    "b": "",
    "level": "Category",
    # Estimates
    "std_error": "SE",
    "p_value": "p",
    "quasi_se": "Quasi SE",
    "comparison_low": "Comparison interval",
    "df": "df",
    "df_denominator": "Denominator df",
    "fmi": "FMI",
    "deff": "Design effect",
    "worst_error_low": "Worst error in a contrast's SE, below",
    "worst_error_high": "Worst error in a contrast's SE, above",
    # Fit
    "n": "N",
    "n_clusters": "Clusters",
    "n_groups": "Groups",
    "n_leaves": "Leaves",
    "n_events": "Events",
    "n_at_risk": "At risk",
    "n_censored": "Censored",
    "n_strata": "Strata",
    "n_psu": "PSUs",
    "df_model": "Model df",
    "df_resid": "Residual df",
    "df_absorbed": "Absorbed effects",
    "df_design": "Design df",
    "loglik": "Log likelihood",
    "loglik_null": "Null log likelihood",
    "aic": "AIC",
    "bic": "BIC",
    "lr_chi2": "Likelihood-ratio χ²",
    "r2": "R²",
    "r2_adjusted": "Adjusted R²",
    "r2_marginal": "R² of the fixed terms",
    "r2_conditional": "R² with the random effects",
    "r2_cross_validated": "Cross-validated R²",
    "r2_within": "Within R²",
    "rmse": "Root MSE",
    "f": "F",
    "ss": "Sum of squares",
    "ss_model": "Model sum of squares",
    "ss_residual": "Residual sum of squares",
    "r2_mcfadden": "McFadden's R²",
    "r2_mcfadden_adjusted": "McFadden's adjusted R²",
    "r2_cox_snell": "Cox–Snell R²",
    "r2_nagelkerke": "Nagelkerke's R²",
    "r2_mckelvey_zavoina": "McKelvey–Zavoina R²",
    "r2_efron": "Efron's R²",
    "r2_tjur": "Tjur's R²",
    "r2_count": "Count R²",
    "r2_count_adjusted": "Adjusted count R²",
    "auc": "Area under the ROC curve",
    "icc": "Intraclass correlation",
    "edf": "Effective df",
    "gvif": "GVIF",
    "cooks_distance": "Cook's distance",
    "rescale_factor": "Rescaling factor",
    # Description and tables of counts
    "sd": "SD",
    "min": "Minimum",
    "max": "Maximum",
    "pearson": "Pearson χ²",
    "g2": "G²",
    "cramers_v": "Cramér's V",
    "tau_b": "Kendall's tau-b",
    "dissimilarity": "Index of dissimilarity",
}

# The keys whose values are Ogive's own words, not the user's.
KEYS_IN_OUR_WORDS = ("effect", "stat")

EQUATIONS = {
    "main": "Main equation",
    "ancillary": "Other parameters",
    "inflate": "Inflation (logit of a sure zero)",
    "hurdle": "Hurdle (logit of a positive value)",
    "scale": "Scale",
    "select": "Selection",
}


def usual_heading(name: str) -> str:
    words = name.replace("_", " ")
    return HEADINGS.get(name, words[:1].upper() + words[1:])

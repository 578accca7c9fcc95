"""Education and support for a ban on abortion in Canada: a paper's exhibits, under the survey's design.

Run it with:  ogive run examples/key_variables.py
"""

import ogive as og

data = og.example("ces11").survey(weights="weight", strata="province", fpc="population")

m1 = og.logit("abortion ~ education + gender", data)
m2 = m1.update("+ urban")
m3 = m2.update("+ importance")
linear = og.regress("abortion ~ education + gender + urban + importance", data)

five_ways = {
    "Log odds": m3,
    "Odds ratio": m3.coef(exp=True),
    "Log odds ÷ 4": m3.divide_by_four(),
    "Marginal effect": m3.effects(means=True),
    "Prediction": [m3.margins(x, means=True) for x in ("education", "gender", "urban", "importance")],
}
paths = m3.khb("education", mediators=["urban", "importance"])
khb = og.table({"Model 2": m2.khb("education", mediators=["urban"]), "Model 3": paths})

exhibits = {
    "Linear and logistic models of support for a ban": og.table({"Linear": linear, "Logistic": m3}),
    "The logistic model, presented in five ways": og.table(five_ways),
    "Log odds, odds and probabilities": og.odds_table(),
    "Sample enumeration of support for a ban": m3.enumeration("education", to="Graduate degree"),
    "The logistic model, with quasi errors and marginal effects": m3.report(effects="means"),
    "Nested logistic models of support for a ban (log odds)": og.compare(m1, m2, m3),
    "KHB decomposition of the effect of education (log odds)": khb.format(parts=[]),
    "Confounding and rescaling in the KHB decomposition": khb.summary.format(across=False),
    "Conventional and comparison intervals for education": m3.quasi_variances("education").plot(),
    "The total effect of education in Model 3 (log odds)": paths.plot(model="reduced"),
    "Direct and indirect effects of education in Model 3 (log odds)": paths.plot(model="full"),
}
report = og.Report("Education and support for a ban on abortion in Canada")
report.add("Source: Canadian Election Study 2011. Estimates allow for its weights and its strata.")
for caption, exhibit in exhibits.items():
    report.add(exhibit, caption)

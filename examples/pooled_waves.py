"""Pool two waves of the General Social Survey, recode them, declare the design and describe the sample.

Run it with `python pooled_waves.py`, or with `ogive run pooled_waves.py` to keep a replication record.
"""

import ogive as og

# Each wave usually comes as a file of its own: og.read("gss2006.dta").
gss = og.example("gss")
waves = {year: gss.filter(og.col("year") == year).drop("year") for year in (2006, 2016)}

pooled = (
    og.append(waves, into="wave")
    .label("wave", "Year of the survey")
    .cut("age", [18, 35, 55, 90], labels=["18 to 34", "35 to 54", "55 or more"], into="band")
    .label("band", "Age group")
    .recode("native", {"No": "Abroad", "Yes": "United States"}, into="birthplace")
    .label("birthplace", "Place of birth")
)

# This extract has no weights or PSUs, so the design is a random sample within each wave. On the full
# files write .survey(weights="wtssps", strata="vstrat", psu="vpsu"): each wave's strata stay apart.
survey = pooled.survey()
print(survey.design)

sample = survey.table_one("vocabulary", "education", "band", "gender", "birthplace", by="wave")
print(sample)

# The sample grew older. Giving both waves one age distribution takes that out of the comparison.
known = survey.complete("band")
ages = dict(known.tabulate("band").frame.select("band", "n").iter_rows())
totals = {(str(wave), band): n for wave in waves for band, n in ages.items()}
means = known.poststratify(["wave", "band"], totals).mean("vocabulary", by="wave")

report = og.Report("Vocabulary in the United States, 2006 and 2016")
report.add(sample.format(digits=1), caption="The sample, by wave")
report.add(means, caption="Words known, at one age distribution")
report.add(means.pairwise(), caption="Change in words known, at one age distribution")
report.add(survey.plot("vocabulary", by="wave"), caption="Words known, by wave")
report.save("pooled_waves.html")
report.save("pooled_waves.docx")

"""Is the link between fathers' and sons' class equally strong in three countries?

Yamaguchi's (1987) tables go through independence, constant fluidity and UNIDIFF to a report. Run it with
`python mobility.py`, or with `ogive run mobility.py` to keep a replication record.
"""

import ogive as og

# A row for each cell. With a row for each respondent, leave out freq=.
cells = og.example("mobility")

# Every model fits each country's own class structure, and differs only in the association.
margins = "country*origin + country*destination"
independence = og.loglinear(margins, cells, freq="count")
constant = og.loglinear(f"{margins} + origin:destination", cells, freq="count")
unidiff = og.loglinear(f"{margins} + unidiff(origin, destination, country)", cells, freq="count")

# Inheritance may differ between countries for reasons of its own, so the last model asks only about movers.
movers = unidiff.update("+ diag(origin, destination):country")

models = {
    "Independence": independence,
    "Constant fluidity": constant,
    "UNIDIFF": unidiff,
    "Own diagonals": movers,
}
tests = og.compare(models).tests
print(tests)

strength = unidiff.layers()
print(strength.quasi_variances())

report = og.Report("Class mobility in the United States, Britain and Japan")
report.add(tests, caption="Four models, each tested against the one before")
report.add(constant.fitted().plot(), caption="Where constant fluidity fails: adjusted residuals")
report.add(strength.quasi_variances(), caption="Strength of the association, relative to the United States")
report.add(strength.plot(), caption="UNIDIFF multipliers, with intervals that compare any two countries")
report.add(movers.layers().quasi_variances(), caption="The same among men who left their father's class")
report.save("mobility.html")
report.save("mobility.docx")

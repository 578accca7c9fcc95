"""Random text for each parser. `python tests/fuzzing.py 50000` is the long run."""

import random
import sys
import traceback
import warnings
from collections import Counter
from functools import cache
from pathlib import Path

from every_model import survey

import ogive as og

NUMBERS = ["0", "1", "2", "3", "-1", "0.5", "1e308", "1e-300", "40", "999999999999"]
NOISE = [
    *"()[]~+-*/:^|,=<>.`'\" \\\n\0{}#%é",
    "**",
    "==",
    "None",
    "True",
    "nan",
    "inf",
    "by=",
    "df=",
    *NUMBERS,
]


def expression(draw, names, calls, depth=0):
    """Text that mostly follows the grammar, so that it gets past the parser."""
    kind = draw.random() * (1 if depth < 3 else 0.45)

    def inner():
        return expression(draw, names, calls, depth + 1)

    if kind < 0.45:
        return draw.choice(names if kind < 0.4 else NUMBERS)
    if kind < 0.7:
        return draw.choice(calls).format(
            *(draw.choice([inner(), draw.choice(names)]) for _ in range(3)), *draw.choices(NUMBERS, k=2)
        )
    if kind < 0.78:
        return f"({inner()})"
    return (
        inner() + draw.choice([" + "] * 6 + [" * ", ":", " - ", " / ", "**", " == ", " > ", " = "]) + inner()
    )


def damaged(draw, text):
    for _ in range(draw.choice([0, 0, 0, 1, 1, 3])):
        at = draw.randrange(len(text) + 1)
        text = text[:at] + draw.choice(["", *NOISE]) + text[at + draw.randrange(3) :]
    return text


@cache
def data():
    return og.Data(survey(120))


def formula(draw):
    names = ["age", "income", "educ", "sex", "visits", "party", "stratum"]
    calls = [
        "I({0})",
        "log({0})",
        "exp({0})",
        "sqrt({0})",
        "C({0})",
        "C({0}, ref={3})",
        "N({0})",
        "scale({0})",
    ]
    calls += ["N({0}, scores=[{3}, {4}, 1])", "center({0}, by={1})", "mean({0}, by={1})", "poly({0}, {3})"]
    calls += [
        "bs({0}, df={3})",
        "ns({0}, knots=[{3}, {4}])",
        "lspline({0}, knots=[{3}])",
        "s({0}, k={3})",
        "({0} | {1})",
    ]
    left = "score" if draw.random() < 0.8 else expression(draw, names, calls, 2)
    text = damaged(draw, f"{left} ~ {expression(draw, names, calls)}")
    return text, lambda: (model := og.regress(text, data())).coef() and model.margins()


@cache
def fitted():
    return og.logit("voted ~ educ + age + I(age**2)", data())


def hypothesis(draw):
    names = ["age", "`I(age**2)`", "`educ[Upper]`", "educ[Middle]", "educ", "Intercept", "b2", "b9"]
    text = damaged(draw, expression(draw, names, ["exp({0})", "log({0})", "sqrt({0})", "abs({0})", "-{0}"]))
    return text, lambda: (fitted().test if draw.random() < 0.6 else fitted().combine)(text)


def brackets(draw):
    names = ["educ", "sex", "party", "rating", "voted"]
    calls = [
        "diag({0}, {1})",
        "symm({0}, {1})",
        "uniform({0}, {1})",
        "row_effects({0}, {1})",
        "crossings({0}, {1})",
    ]
    calls += ["rc({0}, {1}, dims={3})", "unidiff({0}, {1}, {2})", "topo({0}, {1}, levels=[[{3}, {4}]])"]
    groups = ("[" + " ".join(draw.sample(names, draw.randint(1, 3))) + "]" for _ in range(draw.randint(1, 3)))
    text = damaged(draw, "".join(groups) if draw.random() < 0.5 else expression(draw, names, calls))
    return text, lambda: og.loglinear(text, data()).coef()


TARGETS = {"formula": formula, "hypothesis": hypothesis, "brackets": brackets}


def fuzz(target, count, draw):
    """How many texts gave a result or a refusal, and an example of each other kind of failure."""
    counts, faults = Counter(), {}
    for _ in range(count):
        text, run = TARGETS[target](draw)
        try:
            with warnings.catch_warnings(action="error", category=RuntimeWarning):
                run()
            counts["result"] += 1
        except og.OgiveError:
            counts["refusal"] += 1
        except Exception as error:
            counts["fault"] += 1
            ours = [f for f in traceback.extract_tb(error.__traceback__) if "ogive" in Path(f.filename).parts]
            place = f"{Path(ours[-1].filename).name}:{ours[-1].lineno}" if ours else ""
            faults.setdefault(place, f"{error!r:.90} from {text!r}")
    return counts, faults


if __name__ == "__main__":
    for name in sys.argv[2:] or TARGETS:
        counts, faults = fuzz(name, int(sys.argv[1]), random.Random(2))
        print(f"{name}: {dict(counts)}", *(f"{place} {fault}" for place, fault in faults.items()), sep="\n  ")

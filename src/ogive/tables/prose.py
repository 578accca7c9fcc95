"""Results that are sentences."""

import html
import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

_NAMES = ("Bradley", "Cox", "Gompertz", "Heckman", "Poisson", "Weibull")


class Text(str):
    """Paragraphs, separated by blank lines. It is a string, which a terminal or a notebook shows wrapped."""

    def __repr__(self) -> str:
        return "\n\n".join(textwrap.fill(paragraph, 100) for paragraph in self.split("\n\n"))

    def _repr_html_(self) -> str:
        return "".join(f"<p>{html.escape(paragraph)}</p>" for paragraph in self.split("\n\n"))


def in_words(items: Sequence[str], word: str = "and") -> str:
    """As in "a, b and c"; with semicolons where the items hold commas."""
    if len(items) < 3:
        return f" {word} ".join(items)
    if any(", " in item for item in items):
        return f"{'; '.join(items[:-1])}; {word} {items[-1]}"
    return f"{', '.join(items[:-1])} {word} {items[-1]}"


def within_sentence(heading: str) -> str:
    """One of our own headings without its capital, unless it starts with a name or initials."""
    return (
        heading if heading.startswith(_NAMES) or heading[:2].isupper() else heading[0].lower() + heading[1:]
    )


def with_article(phrase: str) -> str:
    return f"{'an' if phrase[0] in 'aeiou' else 'a'} {phrase}"


def quoted(label: object) -> str:
    """A user's label, marked off from the sentence around it."""
    return f"“{' '.join(str(label).split())}”"


def decimals_for(width: float) -> int:
    """Enough to show two digits of an interval's width."""
    return max(1 - math.floor(math.log10(width)), 0) if 0 < width < math.inf else 2


def figure(value: float, decimals: int) -> str:
    return f"{value:z,.{decimals}f}".replace("-", "−")


def test_in_words(stats: Mapping[str, Any]) -> str:
    """As in "F(2, 30) = 4.10, p = 0.027"."""
    df = ", ".join(f"{round(stats[name], 1):.10g}" for name in ("df", "df_denominator") if name in stats)
    symbol = "F" if "df_denominator" in stats else "χ²"
    return f"{symbol}({df}) = {stats['statistic']:,.2f}, {p_in_words(stats['p_value'])}"


def p_in_words(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"

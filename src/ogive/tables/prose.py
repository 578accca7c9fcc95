"""Results that are sentences."""

from collections.abc import Sequence


def in_words(items: Sequence[str], word: str = "and") -> str:
    """As in "a, b and c"; with semicolons where the items hold commas."""
    if len(items) < 3:
        return f" {word} ".join(items)
    if any("," in item for item in items):
        return f"{'; '.join(items[:-1])}; {word} {items[-1]}"
    return f"{', '.join(items[:-1])} {word} {items[-1]}"

"""The algebra of a formula: from syntax to a list of terms."""

from collections.abc import Iterable
from dataclasses import dataclass

from ogive.errors import FormulaError
from ogive.formula.syntax import Node, parse

MAX_TERMS = 2_000
type Term = tuple[Node, ...]  # the atoms that are multiplied; () is the intercept
_NONE = (Node("number", 0.0),)


def atom_name(node: Node) -> str:
    """As a coefficient's name shows it: a factor by its column, a transform as written."""
    if node.calls("C") and (inner := node.bind("x", "ref")["x"]).kind in ("name", "text"):
        return str(inner.value)
    return str(node.value) if node.kind == "name" else node.text


def term_name(term: Term) -> str:
    return ":".join(map(atom_name, term)) or "Intercept"


@dataclass(frozen=True)
class RandomTerm:
    """(effects | group). The inner group of a/b is the pair (a, b)."""

    effects: Formula
    group: tuple[str, ...]


@dataclass(frozen=True)
class Formula:
    outcome: Node | None = None
    terms: tuple[Term, ...] = ()  # main effects first, then by degree
    intercept: bool = True
    random: tuple[RandomTerm, ...] = ()
    # Those of its terms that another equation holds. They get no columns, but decide how the rest are coded.
    elsewhere: tuple[Term, ...] = ()

    @property
    def atoms(self) -> list[Node]:
        return list(dict.fromkeys(atom for term in self.terms for atom in term))

    def __str__(self) -> str:
        left = f"{self.outcome.text} " if self.outcome else ""
        return f"{left}~ {self._right_side()}"

    def _right_side(self) -> str:
        terms = [":".join(atom.text for atom in term) for term in self.terms]
        terms += [
            f"({r.effects._right_side()} | {':'.join(f'`{name}`' for name in r.group)})" for r in self.random
        ]
        return (" + ".join(terms) or "1") + ("" if self.intercept else " - 1")

    def updated(self, change: str) -> Formula:
        """Add or remove terms ("+ a - b"), or take a whole formula in which "." is the old side."""
        left, tilde, right = change.partition("~") if "~" in change else ("", "", change)
        node = parse(right)
        if not tilde and not any(part == Node("name", ".") for part in node.walk()):
            node = parse(f". {right}" if right.lstrip()[0] in "+-" else f". + {right}")
        outcome = self.outcome if left.strip() in ("", ".") else parse(left)
        return _build(outcome, node, self)


def parse_formula(text: str, *, outcome: bool = True) -> Formula:
    """Read "y ~ a + b", or with outcome=False "~ a + b"."""
    if not outcome:
        return _build(None, parse(text.lstrip().removeprefix("~") if isinstance(text, str) else text))
    node = parse(text)
    if node.kind != "tilde" or len(node.args) != 2:
        raise FormulaError(f'{text!r} needs one ~ between the outcome and the predictors: "y ~ a + b".')
    return _build(*node.args)


def _build(outcome: Node | None, right: Node, old: Formula | None = None) -> Formula:
    terms = _Expansion(old).expand(right)
    bars = [term[0] for term in terms if any(atom.kind == "bar" for atom in term) and len(term) == 1]
    fixed = [term for term in terms if term not in ((), _NONE) and term[0] not in bars]
    for term in fixed:
        if outcome in term:
            raise FormulaError(
                f"{term_name(term)} is on both sides of the formula. Remove it from the right."
            )
        if any(atom.kind in ("bar", "number") for atom in term):
            raise FormulaError(f"{term_name(term)}: only variables and transforms can be in an interaction.")
    random = tuple(dict.fromkeys(term for bar in bars for term in _random_terms(bar)))
    return Formula(outcome, tuple(sorted(fixed, key=len)), _NONE not in terms, random)


def _random_terms(bar: Node) -> list[RandomTerm]:
    groups = _Expansion(None).expand(bar.args[-1])
    effects = _build(None, bar.args[0])
    if len(bar.args) != 2 or effects.random or not all(g and {a.kind for a in g} == {"name"} for g in groups):
        raise FormulaError(f"({bar.text}) should read (1 + x | group) or (1 | school/classroom).")
    return [RandomTerm(effects, tuple(atom.value for atom in group)) for group in groups]


def _key(term: Term) -> frozenset[Node]:
    return frozenset(atom.args[0] if atom.calls("C") and atom.args else atom for atom in term)


def _distinct(terms: Iterable[Term]) -> list[Term]:
    found: dict[frozenset[Node], Term] = {}
    for term in terms:
        found.setdefault(frozenset(term), term)
        if len(found) > MAX_TERMS:
            raise FormulaError(f"The formula expands to more than the limit of {MAX_TERMS:,} terms.")
    return list(found.values())


def _crossed(left: list[Term], right: list[Term]) -> list[Term]:
    if len(left) * len(right) > 10 * MAX_TERMS:
        raise FormulaError(f"The formula expands to more than the limit of {MAX_TERMS:,} terms.")
    return _distinct(tuple(dict.fromkeys(a + b)) for a in left for b in right)


@dataclass(frozen=True)
class _Expansion:
    old: Formula | None  # what "." stands for

    def expand(self, node: Node) -> list[Term]:
        if node == Node("name", ".") and self.old:
            return _Expansion(None).expand(parse(self.old._right_side()))
        if node.kind in ("name", "call", "bar"):
            return [(node,)]
        if node.kind == "number" and node.value in (0, 1):
            return [() if node.value else _NONE]
        if node.kind == "negate":
            return self._removed([], node.args[0])
        if node.kind not in ("sum", "product", "colon"):
            hint = (
                "Powers and other arithmetic go inside I()"
                if node.kind == "power"
                else "Arithmetic goes inside I()"
            )
            raise FormulaError(f"{node.text} is not a term. {hint}: write I({node.text}).")
        terms = self.expand(node.args[0])
        for sign, operand in zip(node.value, node.args[1:]):
            if sign == "-":
                terms = self._removed(terms, operand)
                continue
            right = self.expand(operand)
            if sign == "+":
                terms = [term for term in terms if term != _NONE or () not in right] + right
            elif sign == "/":
                terms = terms + _crossed([tuple(dict.fromkeys(a for term in terms for a in term))], right)
            else:
                terms = (terms + right if sign == "*" else []) + _crossed(terms, right)
            if sign != "+" or len(terms) > 2 * MAX_TERMS:
                terms = _distinct(terms)
        return _distinct(terms)

    def _removed(self, terms: list[Term], operand: Node) -> list[Term]:
        unwanted = {_key(term): term for term in self.expand(operand)}
        present = {_key(term) for term in terms}
        for key, term in unwanted.items():
            if term and key not in present:
                raise FormulaError(
                    f"{term_name(term)} cannot be removed, as it is not among the terms before it. "
                    "For a difference write I(a - b)."
                )
        return [term for term in terms if _key(term) not in unwanted] + [_NONE] * (frozenset() in unwanted)

"""Reading a model of a table: bracket notation, and the variables and special terms of a formula."""

import re
from collections.abc import Collection, Mapping
from itertools import combinations

from ogive.errors import FormulaError, listed, suggestion
from ogive.formula.needs import column_name
from ogive.formula.syntax import Node
from ogive.formula.terms import MAX_TERMS, Formula, parse_formula

# Each function's arguments, and how many of them it must have.
SIGNATURES: Mapping[str, tuple[tuple[str, ...], int]] = {
    "C": (("a", "ref"), 1),
    "N": (("a", "scores"), 1),
    "diag": (("a", "b", "common"), 2),
    "symm": (("a", "b"), 2),
    "uniform": (("a", "b", "scores"), 2),
    "row_effects": (("a", "b", "scores"), 2),
    "crossings": (("a", "b"), 2),
    "topo": (("a", "b", "levels"), 3),
    "rc": (("a", "b", "dims", "homogeneous", "layer"), 2),
    "unidiff": (("a", "b", "layer", "pattern", "trend"), 3),
}
MULTIPLICATIVE = ("rc", "unidiff")


def read_spec(spec: object, columns: Collection[str], letters: Mapping[str, str] | None = None) -> Formula:
    """Bracket notation or a right-hand side, as a formula."""
    if not isinstance(spec, str) or not spec.strip():
        raise FormulaError('A model of a table is text, such as "[origin dest][cohort]" or "origin + dest".')
    if spec.lstrip().startswith("["):
        return hierarchical(_margins(spec, columns, letters))
    if letters:
        raise FormulaError(
            'letters= is for bracket notation, such as "[PO][C]". A formula names its columns.'
        )
    if re.match(r"[^~`'\"]*[^~\s][^~`'\"]*~", spec):
        raise FormulaError(
            f"{spec!r} has an outcome, and a model of a table has none. Give only the right-hand side, and name "
            "a column of counts with freq=."
        )
    return parse_formula(spec, outcome=False)


def hierarchical(margins: Collection[Collection[str]]) -> Formula:
    """The terms that fit these margins: each one, and all that lie within it."""
    terms: dict[frozenset[str], tuple[Node, ...]] = {}
    for margin in margins:
        for size in range(1, len(margin) + 1):
            for names in combinations(margin, size):
                terms.setdefault(frozenset(names), tuple(map(Node.column, names)))
                if len(terms) > MAX_TERMS:
                    raise FormulaError(f"The model has more than the limit of {MAX_TERMS:,} terms.")
    return Formula(terms=tuple(sorted(terms.values(), key=len)))


def _margins(spec: str, columns: Collection[str], letters: Mapping[str, str] | None) -> list[list[str]]:
    if letters is not None and not isinstance(letters, Mapping):
        raise FormulaError('letters= gives each letter its column: letters={"P": "parent", "O": "own"}.')
    bracket = r"\[((?:`[^`]+`|[^\[\]`])*)\]"
    if rest := re.sub(bracket, "", spec).strip(" ,\t\n"):
        raise FormulaError(
            f"{rest[:60]!r} stands outside the brackets. Write [a b][c], or for special terms a whole formula, "
            'such as "a*c + b*c + diag(a, b)".'
        )
    margins = []
    for inside in re.findall(bracket, spec):
        words = [word.strip("`") for word in re.findall(r"`[^`]+`|[^\s,*:]+", inside)]
        names = [name for word in words for name in _spelt(word, columns, letters or {})]
        if not names or len(set(names)) < len(names):
            raise FormulaError(f"[{inside}] must name one or more variables, each once.")
        margins.append(names)
    return margins


def _spelt(word: str, columns: Collection[str], letters: Mapping[str, str]) -> list[str]:
    """The columns for which one word in brackets stands."""
    if word in letters or all(letter in letters for letter in word):
        return [letters[word]] if word in letters else [letters[letter] for letter in word]
    if word in columns or all(letter in columns for letter in word):
        return [word] if word in columns else list(word)
    if letters:
        unknown = next(letter for letter in word if letter not in letters)
        known = listed(f"{letter} = {name}" for letter, name in letters.items())
        raise FormulaError(
            f"{unknown!r} in [{word}] names no variable. Add it to letters=, which has {known}."
        )
    raise FormulaError(
        f"[{word}] names no variable. {suggestion(word, columns)} To use initials, say what each stands for: "
        f"letters={{{word[0]!r}: ...}}."
    )


def arguments(atom: Node) -> dict[str, Node]:
    """Of a term's function. A bare name is C(name)."""
    if atom.kind == "name":
        return {"a": atom}
    if not atom.calls(*SIGNATURES):
        raise FormulaError(f"{atom.text} is not a term for tables. {suggestion(atom.value, SIGNATURES)}")
    names, required = SIGNATURES[atom.value]
    return {k: v for k, v in atom.bind(*names, required=required).items() if v != Node("name", "None")}


def classified(atom: Node) -> list[str]:
    """The variable of a factor or a score, or the two of a special term."""
    bound = arguments(atom)
    if "a" not in bound or ("b" not in bound and not is_single(atom)):
        raise FormulaError(f"{atom.text} must name its variables.")
    names = [column_name(bound[key], atom) for key in ("a", "b") if key in bound]
    if len(set(names)) < len(names):
        raise FormulaError(f"{atom.text} needs two different variables.")
    return names


def is_factor(atom: Node) -> bool:
    return atom.kind == "name" or atom.calls("C")


def is_single(atom: Node) -> bool:
    return is_factor(atom) or atom.calls("N")


def layer_variables(atom: Node) -> list[str]:
    """A layer is one variable, or several as `country:sex`."""
    if (layer := arguments(atom).get("layer")) is None:
        return []
    names = [column_name(part, atom) for part in (layer.args if layer.kind in ("colon", "list") else [layer])]
    if len({*names, *classified(atom)}) < len(names) + 2:
        raise FormulaError(f"{atom.text}: the layer must be another variable than the row and the column.")
    return names


def pattern(atom: Node) -> Formula:
    """What UNIDIFF multiplies."""
    a, b = classified(atom)
    if (given := arguments(atom).get("pattern")) is None:
        return Formula(terms=((Node.column(a), Node.column(b)),))
    found = parse_formula(given.value if given.kind == "text" else given.text, outcome=False)
    if not found.terms or any(part.calls(*MULTIPLICATIVE) for part in found.atoms):
        raise FormulaError(
            f"{atom.text}: pattern= takes log-linear terms. For scores use rc({a}, {b}, layer=...)."
        )
    if not set(variables(found)) <= {a, b}:
        raise FormulaError(f"{atom.text}: the pattern must be made of {a} and {b} alone.")
    return found


def flag(atom: Node, name: str) -> bool:
    given = arguments(atom).get(name)
    if (value := given.literal() if given else False) not in (True, False):
        raise FormulaError(f"{atom.text}: {name}= is True or False.")
    return bool(value)


def variables(formula: Formula) -> list[str]:
    """The variables that make the table."""
    return list(dict.fromkeys(n for atom in formula.atoms for n in classified(atom) + layer_variables(atom)))


def squares(formula: Formula) -> list[tuple[str, str]]:
    """The pairs of variables that must have the same categories."""
    found = []
    for atom in formula.atoms:
        if atom.calls("unidiff"):
            found += squares(pattern(atom))
        elif atom.calls("symm", "crossings") or (atom.calls("rc") and flag(atom, "homogeneous")):
            a, b = classified(atom)
            found.append((a, b))
    return found

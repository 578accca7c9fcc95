"""One small grammar for formulas, arithmetic and hypotheses. Text is parsed, and never run."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple, NoReturn

from ogive.errors import FormulaError

MAX_LENGTH = 100_000
MAX_DEPTH = 30

_TOKEN = re.compile(
    r"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)
    | (?P<name>[^\W\d][\w.]*(?:\[[^\[\]]+\])?) | `(?P<quoted>[^`]+)`
    | '(?P<text>[^']*)' | "(?P<text2>[^"]*)"
    | (?P<sign>\*\*|[<>=!]=|[-+*/:^~|()\[\],=<>.])""",
    re.VERBOSE,
)
_CONSTANTS = {"True": True, "TRUE": True, "False": False, "FALSE": False, "None": None}
# From the loosest binding to the tightest.
_CHAINS = (
    ("tilde", ("~",)),
    ("bar", ("|",)),
    ("compare", ("=", "==", "!=", "<", "<=", ">", ">=")),
    ("sum", ("+", "-")),
    ("product", ("*", "/")),
    ("colon", (":",)),
)


@dataclass(frozen=True)
class Node:
    """A piece of syntax. Two nodes are equal if they differ only in spacing and brackets.

    `value` is a name, a literal, a function's name, or for a chain the signs between its `args`.
    """

    kind: str  # name number text list call negate power, or one of the chains
    value: Any = None
    args: tuple[Node, ...] = ()
    keywords: tuple[tuple[str, Node], ...] = ()
    text: str = field(default="", compare=False)  # as written

    @staticmethod
    def column(name: str) -> Node:
        return Node("name", name, text=f"`{name}`")

    def calls(self, *functions: str) -> bool:
        return self.kind == "call" and self.value in functions

    def walk(self) -> Iterator[Node]:
        yield self
        for child in (*self.args, *(node for _, node in self.keywords)):
            yield from child.walk()

    def literal(self) -> Any:
        """The number, text, truth value or list that this spells out."""
        if self.kind in ("number", "text"):
            return self.value
        if self.kind == "list":
            return [item.literal() for item in self.args]
        if self.kind == "negate" and self.args[0].kind == "number":
            return -self.args[0].value
        if self.kind == "name" and self.value in _CONSTANTS:
            return _CONSTANTS[self.value]
        raise FormulaError(f"{self.text} must be a number, a list, or text in quotes, such as '{self.text}'.")

    def bind(self, *names: str, required: int = 1) -> dict[str, Node]:
        """A call's arguments by name, given the names in order."""
        bound = dict(zip(names, self.args))
        keywords = dict(self.keywords)
        if (
            len(self.args) > len(names)
            or len(keywords) < len(self.keywords)
            or any(name not in names or name in bound for name in keywords)
            or any(name not in bound and name not in keywords for name in names[:required])
        ):
            usage = ", ".join([*names[:required], *(f"{name}=" for name in names[required:])])
            raise FormulaError(f"{self.text} has the wrong arguments. Write {self.value}({usage}).")
        return bound | keywords


class _Token(NamedTuple):
    kind: str
    value: str
    start: int
    stop: int


class _Parser:
    def __init__(self, source: str) -> None:
        self.source, self.at, self.depth = source, 0, 0
        self.tokens: list[_Token] = []
        position = 0
        while position < len(source):
            if source[position].isspace():
                position += 1
            elif (match := _TOKEN.match(source, position)) and match.lastgroup:
                self.tokens.append(_Token(match.lastgroup, match[match.lastgroup], position, match.end()))
                position = match.end()
            elif source[position] in "`'\"":
                self.fail(position, "this quote is never closed")
            else:
                way = (
                    "Write an interaction as a*b or a:b"
                    if source[position] == "#"
                    else "Put odd names in backticks"
                )
                self.fail(position, f"{source[position]!r} has no meaning here. {way}")
        self.tokens.append(_Token("end", "", position, position))

    def fail(self, position: int, cause: str) -> NoReturn:
        start = max(position - 60, 0)
        excerpt = re.sub(r"\s", " ", self.source[start : position + 30])
        raise FormulaError(f"Cannot read this: {cause}.\n  {excerpt}\n  {' ' * (position - start)}^")

    def accept(self, *signs: str) -> str | None:
        token = self.tokens[self.at]
        if token.kind != "sign" or token.value not in signs:
            return None
        self.at += 1
        return token.value

    def expect(self, closer: str) -> None:
        token = self.tokens[self.at]
        if not (self.accept(closer) if closer else token.kind == "end"):
            if token.kind == "end":
                self.fail(token.start, f"a closing {closer} is missing")
            hint = (
                ""
                if token.kind == "sign"
                else ". Join terms with +, as in y ~ a + b, and put names with spaces in backticks"
            )
            self.fail(token.start, f"{token.value!r} was not expected{hint}")

    def node(self, first: int, kind: str, value: Any = None, *args: Node, **more: Any) -> Node:
        text = self.source[self.tokens[first].start : self.tokens[self.at - 1].stop]
        return Node(kind, value, args, text=text, **more)

    def nested(self, read: Callable[[], Node]) -> Node:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            self.fail(self.tokens[self.at].start, f"it nests more than the limit of {MAX_DEPTH} deep")
        node = read()
        self.depth -= 1
        return node

    def chain(self, level: int = 0) -> Node:
        if level == len(_CHAINS):
            return self.signed()
        first, (kind, allowed) = self.at, _CHAINS[level]
        args, signs = [self.chain(level + 1)], []
        while sign := self.accept(*allowed):
            signs.append(sign)
            args.append(self.chain(level + 1))
        return self.node(first, kind, tuple(signs), *args) if signs else args[0]

    def signed(self) -> Node:
        first = self.at
        if sign := self.accept("-", "+"):
            operand = self.nested(self.signed)
            return self.node(first, "negate", None, operand) if sign == "-" else operand
        base = self.primary()
        return (
            self.node(first, "power", None, base, self.nested(self.signed))
            if self.accept("**", "^")
            else base
        )

    def primary(self) -> Node:
        first, token = self.at, self.tokens[self.at]
        if self.accept("("):
            inner = self.nested(self.chain)
            self.expect(")")
            return inner
        if self.accept("["):
            return self.items(first, "list", None, "]")
        if token.kind in ("sign", "end") and token.value != ".":
            self.fail(token.start, "a name or a number is missing here")
        self.at += 1
        if token.kind == "number":
            return self.node(first, "number", float(token.value))
        if token.kind == "name" and self.accept("("):
            return self.items(first, "call", token.value, ")")
        return self.node(first, "text" if token.kind.startswith("text") else "name", token.value)

    def items(self, first: int, kind: str, name: str | None, closer: str) -> Node:
        args, keywords = [], []
        while not self.accept(closer):
            token = self.tokens[self.at]
            if name and token.kind == "name" and self.tokens[self.at + 1][:2] == ("sign", "="):
                self.at += 2
                keywords.append((token.value, self.nested(self.chain)))
            else:
                args.append(self.nested(self.chain))
            if not self.accept(","):
                self.expect(closer)
                break
        return self.node(first, kind, name, *args, keywords=tuple(keywords))


def parse(source: str) -> Node:
    if not isinstance(source, str):
        raise FormulaError(f'A formula is text, such as "y ~ a + b", not {type(source).__name__}.')
    if len(source) > MAX_LENGTH:
        raise FormulaError(f"The formula has {len(source):,} characters. The limit is {MAX_LENGTH:,}.")
    return _parse(source)


@lru_cache(maxsize=64)
def _parse(source: str) -> Node:
    parser = _Parser(source)
    node = parser.chain()
    parser.expect("")
    return node

"""Builds expressions and commands during the parse. builder.py has the rest of the grammar."""

import builtins
import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any, TypeVar

from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.wdl.syntax import (
    Apply,
    Expression,
    Literal,
    Member,
    Name,
    Placeholder,
    Struct,
    Text,
    children,
)

MAX_NESTING = 500  # of expressions; each operator of `a + b + c` is a level

Items = list[Any]
T = TypeVar("T")

_LEVELS = ("||", "&&", "== != <= >= < >", "+ -", "* / %", "**")
_PRECEDENCE = {symbol: level for level, symbols in enumerate(_LEVELS) for symbol in symbols.split()}
_ESCAPE = lazy_re(r"\\([0-7]{3}|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U000[0-9a-fA-F]{5}|.)", re.S)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\", "'": "'", '"': '"', "~": "~", "$": "$", ">": ">"}


class MalformedError(Exception):
    """Text that the grammar takes and WDL does not. Arguments: the message and the offset."""


def _unescape(text: str) -> str:
    def character(match: re.Match[str]) -> str:
        code = match[1]
        if len(code) == 1:
            return _ESCAPED.get(code, match[0])  # `\.` and its like are meant for a regular expression
        number = int(code, 8) if code[0].isdigit() else int(code[1:], 16)
        return match[0] if 0xD800 <= number <= 0xDFFF else chr(number)

    return _ESCAPE.sub(character, text) if "\\" in text else text


def nodes(items: Items) -> Items:
    """Returns the items that are not tokens."""
    return [item for item in items if not isinstance(item, str)]


def bounded(node: T, inside: Callable[[T], Iterable[T]], most: int, what: str, at: int) -> T:
    level = [node]
    for _ in range(most):
        if not (level := [child for parent in level for child in inside(parent)]):
            return node
    raise MalformedError(f"{what} is nested more than {most} deep", at)


def shallow(expression: Expression) -> Expression:
    if expression.end_pos - expression.start_pos <= MAX_NESTING:
        return expression
    return bounded(expression, children, MAX_NESTING, "an expression", expression.start_pos)


def indent_of(parts: Iterable[str | Placeholder]) -> int:
    lines = "".join(part if isinstance(part, str) else "~" for part in parts).split("\n")
    return min((len(line) - len(line.lstrip(" \t")) for line in lines[1:] if line.strip()), default=0)


@lru_cache(maxsize=8192)
def dedent(text: str, indent: int) -> str:
    return re.sub(rf"\n[ \t]{{1,{indent}}}", "\n", text) if indent and "\n" in text else text


def command_text(part: str, indent: int) -> str:
    """Returns a part of a command as bash gets it."""
    return dedent(part, indent).replace("\\>>>", ">>>")


def parts_of(items: Items) -> list[str | Placeholder]:
    """Returns the text and placeholders between a string's or a command's delimiters."""
    parts: list[str | Placeholder] = []
    for index, item in enumerate(items):
        if not isinstance(item, str):
            expression, options = item if type(item) is tuple else (item, {})
            parts.append(Placeholder(items[index - 1].start_pos, items[index + 1].end_pos, expression, options))
        elif item.type.endswith("FRAGMENT"):  # type: ignore[attr-defined]
            parts.append(str(item))
    return parts


def _operator(symbol: str) -> Callable[[Any, Items], Apply]:
    return lambda _, items: Apply(items[0].start_pos, items[-1].end_pos, symbol, tuple(nodes(items)))


def _constant(read: Callable[[str], Any]) -> Callable[[Any, Items], Literal]:
    def build(_: Any, items: Items) -> Literal:
        if len(items[0]) > 400:
            raise MalformedError("a number is too long", items[0].start_pos)
        return Literal(items[0].start_pos, items[0].end_pos, read(items[0]))

    return build


class ExpressionBuilder:
    """One method for each rule of expressions."""

    negate, at, array, pair, ifthenelse = map(_operator, ("!", "[]", "[,]", "(,)", "if"))
    boolean_true, boolean_false = _constant(lambda _: True), _constant(lambda _: False)
    null, int, float = _constant(lambda _: None), _constant(int), _constant(float)

    hexadecimal = _constant(lambda digits: builtins.int(digits, 16))

    def expr(self, items: Items) -> Any:
        """Joins operands with an operator between each two. Those of equal precedence apply from the left."""
        held = [items[0]]
        for following, operand in (*zip(items[1::2], items[2::2], strict=True), ("", None)):
            while len(held) > 1 and _PRECEDENCE[held[-2]] >= _PRECEDENCE.get(following, -1):
                left, symbol, right = held[-3:]
                held[-3:] = [Apply(left.start_pos, right.end_pos, str(symbol), (left, right))]
            held += following, operand
        return held[0]

    def expr_core(self, items: Items) -> Any:
        return items[1]

    def signed(self, items: Items) -> Apply:
        sign, operand = items
        return Apply(sign.start_pos, operand.end_pos, str(sign), (Literal(sign.start_pos, sign.end_pos, 0), operand))

    def left_name(self, items: Items) -> Name:
        return Name(items[0].start_pos, items[0].end_pos, str(items[0]))

    def get_name(self, items: Items) -> Member:
        return Member(items[0].start_pos, items[2].end_pos, items[0], str(items[2]))

    def apply(self, items: Items) -> Apply:
        return Apply(items[0].start_pos, items[-1].end_pos, str(items[0]), tuple(nodes(items)))

    def map_kv(self, items: Items) -> Items:
        return nodes(items)

    def map(self, items: Items) -> Apply:
        return Apply(items[0].start_pos, items[-1].end_pos, "{:}", tuple(x for pair in nodes(items) for x in pair))

    def object_kv(self, items: Items) -> tuple[str, Any]:
        return str(items[0].value if isinstance(items[0], Literal) else items[0]), items[-1]

    def obj(self, items: Items) -> Struct:
        name = "" if items[0] == "object" else str(items[0])
        return Struct(items[0].start_pos, items[-1].end_pos, dict(nodes(items)), name)

    def string_literal(self, items: Items) -> Literal:
        return Literal(items[0].start_pos, items[0].end_pos, _unescape(items[0][1:-1]))

    def string(self, items: Items) -> Literal | Text:
        parts = parts_of(items)
        if items[0] == "<<<":
            parts = [re.sub(r"(?<!\\)\\\n[ \t]*", "", part) if isinstance(part, str) else part for part in parts]
            indent = indent_of(parts)
            parts = [dedent(part, indent) if isinstance(part, str) else part for part in parts]
            for index, edge in ((0, r"\A[ \t]*\n?"), (-1, r"\n?[ \t]*\Z")):
                if parts and isinstance(part := parts[index], str):
                    parts[index] = re.sub(edge, "", part, count=1)
        parts = [_unescape(part) if isinstance(part, str) else part for part in parts]
        if len(parts) > 1 or (parts and isinstance(parts[0], Placeholder)):
            return Text(items[0].start_pos, items[-1].end_pos, tuple(parts))
        return Literal(items[0].start_pos, items[-1].end_pos, parts[0] if parts else "")

    def bare_word(self, items: Items) -> Literal:
        """Cromwell reads `default=false` as `default="false"`, and in draft-2 does so for any word."""
        return Literal(items[0].start_pos, items[0].end_pos, str(items[0]))

    def placeholder_option(self, items: Items) -> tuple[str, str]:
        return str(items[0]), str(items[2].value)

    def placeholder(self, items: Items) -> tuple[Any, dict[str, str]]:
        return shallow(items[-1]), dict(items[:-1])

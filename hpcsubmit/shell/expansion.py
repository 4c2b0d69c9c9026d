"""A word as the shell expands it: quotes, variables and arithmetic. What is not known stays as it is written."""

import ast
import math
import operator
import re
from collections.abc import Callable, Mapping

from hpcsubmit.model.regexes import lazy_re

_VARIABLE = lazy_re(r"\$(?:\{(\w+(?:\[[@*]\])?|[@*])(?::?[-=][^{}]*)?\}|([A-Za-z_]\w*|[\d@*]))")
# The parts of a word: in single quotes, in double quotes, after a backslash, and bare.
_PARTS = lazy_re(r"""'([^']*)'|"((?:[^"\\]|\\.)*)"|\\(.)|([^'"\\]+)""", re.S)
_IN_DOUBLE_QUOTES = lazy_re(rf'\\([$`"\\])|\\\n|({_VARIABLE.pattern})')
_WORD = lazy_re(r"""(?:'[^']*'|"(?:[^"\\]|\\.)*"|\\[^\n]|[^\s'"\\])+""", re.S)
_PLAIN = lazy_re(r"""[^'"\\$`]*""")
_ARITHMETIC = lazy_re(r"\$\(\(((?:[^()]|\([^()]*\))*)\)\)|\$\( ?expr ([^()]*)\)|`expr ([^`]*)`")
_OPERATORS: dict[type, Callable[[int, int], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Mod: math.fmod,
}


def variables_in(word: str) -> list[str]:
    """Returns the names of the variables that it reads."""
    names = [(match[1] or match[2]).partition("[")[0] for match in _VARIABLE.finditer(word)]
    return names + [
        name for match in _ARITHMETIC.finditer(word) for name in re.findall(r"[A-Za-z_]\w*", match[1] or "")
    ]


def split(text: str, values: Mapping[str, str]) -> list[str]:
    return [field for word in _WORD.findall(text) for field in fields(word, values)]


def fields(word: str, values: Mapping[str, str]) -> list[str]:
    """An unquoted variable may hold several words, and so may "$@" and an array."""
    if _PLAIN.fullmatch(word):
        return [word]
    if (whole := _VARIABLE.fullmatch(word.strip('"'))) and (name := whole[1] or whole[2])[-1] in "@*]":
        name = name.replace("*", "@")
        if name in values:
            return split(values[name], {})
    text = unquoted(word, values)
    return text.split() if _VARIABLE.fullmatch(word) else [text]


def unquoted(word: str, values: Mapping[str, str]) -> str:
    def part(match: re.Match[str]) -> str:
        single, double, escaped, bare = match.groups()
        if double or bare:
            return expanded(double or bare, values)
        return single or (escaped or "").strip("\n")

    if _PLAIN.fullmatch(word):
        return word
    return _PARTS.sub(part, word if word.startswith("'") else _ARITHMETIC.sub(lambda m: _computed(m, values), word))


def expanded(text: str, values: Mapping[str, str]) -> str:
    """Expands a word as between double quotes."""

    def value(match: re.Match[str]) -> str:
        if not match[2]:
            return match[1] or ""
        found = values.get(match[3] or match[4], match[2])
        return (found or re.sub(r"^\$\{\w+:[-=](.*)\}$|.*", r"\1", match[2], count=1))[:1000]

    return _IN_DOUBLE_QUOTES.sub(value, text)


def _computed(match: re.Match[str], values: Mapping[str, str]) -> str:
    text = expanded(match[1] or match[2] or match[3] or "", values)
    text = re.sub(r"(?<![\w$])[A-Za-z_]\w*", lambda name: values.get(name[0], name[0]), re.sub(r"[\\\"']", "", text))
    if not re.fullmatch(r"[-+*/%()\d\s]{1,200}", text):
        return match[0]
    try:
        return str(_number(ast.parse(text.strip(), mode="eval").body))
    except (SyntaxError, ValueError, ArithmeticError):
        return match[0]


def _number(node: ast.expr) -> int:
    match node:
        case ast.Constant(value=int(number)):
            return number
        case ast.UnaryOp(op=ast.USub()):
            return -_number(node.operand)
        case ast.BinOp() if type(node.op) in _OPERATORS:
            return int(_OPERATORS[type(node.op)](_number(node.left), _number(node.right)))
    raise ValueError

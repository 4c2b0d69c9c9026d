"""Which branches of a script run, where the text of its tests settles that. None stands for "it cannot be told"."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.model.words import UNKNOWN
from hpcsubmit.shell.syntax import MOST_DEPTH, lineage

if TYPE_CHECKING:
    from tree_sitter import Node

_OPEN = lazy_re(f"[$`{UNKNOWN}]")
_TESTS = lazy_re(rb"(^|&&|\|)\s*([!\[$_]|\(\(|(test|command|which|type|hash|[ez]?grep|cmp|ls)\s)|/dev/null")
_OF_TEXTS = {"=": operator.eq, "==": operator.eq, "!=": operator.ne}
_OF_NUMBERS = {f"-{name}": getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}


def _all(truths: Iterable[bool | None]) -> bool | None:
    seen = set(truths)
    if False in seen:
        return False
    return None if None in seen else True


def _not(truth: bool | None) -> bool | None:
    return None if truth is None else not truth


def _any(truths: Iterable[bool | None]) -> bool | None:
    return _not(_all(map(_not, truths)))


def _test(words: list[str]) -> bool | None:
    """Judges the words between `[` and `]`, or between `[[` and `]]`."""
    for joiner, combine in (("||", _any), ("-o", _any), ("&&", _all), ("-a", _all)):
        if joiner in words[1:-1]:
            at = words.index(joiner, 1)
            return combine([_test(words[:at]), _test(words[at + 1 :])])
    if any(map(_OPEN.search, words)):
        return None
    match words:
        case [] | [_]:
            return any(words)
        case [left, sign, right] if sign in _OF_TEXTS and not re.search(r"[*?\[]", right):
            return bool(_OF_TEXTS[sign](left, right))
        case [left, sign, right] if sign in _OF_NUMBERS and left.isdecimal() and right.isdecimal():
            return bool(_OF_NUMBERS[sign](int(left[:100]), int(right[:100])))
        case ["!", *rest]:
            return _not(_test(rest))
        case ["-n" | "-z" as sign, text]:
            return bool(text) == (sign == "-n")
    return None


class Branches:
    """The branches of one script. `split` gives the words of a node, with the variables as they are at that time."""

    def __init__(self, split: Callable[[Node], list[str]]) -> None:
        self._split = split
        self.called: set[int] = set()  # the functions that are known to run
        self._settled: dict[int, bool | None] = {}

    def runs(self, node: Node) -> bool | None:
        """Ask in the order of the script, so that each test is judged before its branch changes a variable."""
        steps = lineage(node)
        return _all(self._entered(*step) for step in steps) if len(steps) < MOST_DEPTH else None

    def _entered(self, parent: Node, child: Node) -> bool | None:
        match parent.type:
            case "list" if child != parent.children[0]:
                before = self._holds(parent.children[0])
                if parent.children[1].type == "||":
                    return _not(before)
                # In `cd out && sort`, the first is a step that is meant to succeed, not a test.
                return True if before is None and not _TESTS.search(parent.children[0].text or b"") else before
            case "if_statement" | "elif_clause":
                return self._after_test(parent, child)
            case "case_statement" if child.type == "case_item":
                earlier = [
                    item for item in parent.children if item.type == "case_item" and item.end_byte < child.end_byte
                ]
                return _all([*(_not(self._holds(item)) for item in earlier), self._holds(child)])
            case "while_statement" | "function_definition" if parent.id not in self.called:
                return None
        return True

    def _after_test(self, clause: Node, child: Node) -> bool | None:
        then = next((part for part in clause.children if part.type == "then"), None)
        if not then or child.start_byte < then.start_byte:
            return True
        if child.type not in ("elif_clause", "else_clause"):
            return self._holds(clause)
        earlier = [part for part in clause.children if part.type == "elif_clause" and part.end_byte < child.end_byte]
        return _not(_any(map(self._holds, [clause, *earlier])))

    def _holds(self, node: Node) -> bool | None:
        if node.id not in self._settled:
            self._settled[node.id] = self._judge(node)
        return self._settled[node.id]

    def _judge(self, node: Node) -> bool | None:
        match node.type:
            case "if_statement" | "elif_clause":
                test = next((part.prev_named_sibling for part in node.children if part.type == "then"), None)
                return self._holds(test) if test else None
            case "list":
                combine = _all if node.children[1].type == "&&" else _any
                return combine([self._holds(node.children[0]), self._holds(node.children[-1])])
            case "negated_command":
                return _not(self._holds(node.children[-1]))
            case "case_item" if node.parent and (value := node.parent.child_by_field_name("value")):
                text = " ".join(self._split(value))
                patterns = [" ".join(self._split(each)) for each in node.children_by_field_name("value")]
                return None if _OPEN.search("".join([text, *patterns])) else any(fnmatchcase(text, p) for p in patterns)
            case "test_command" | "command":
                return self._command(self._split(node))
        return None

    @staticmethod
    def _command(words: list[str]) -> bool | None:
        match words:
            case ["true" | "false" as name]:
                return name == "true"
            case ["[[", "-n" | "-z" as sign, "]]"]:  # an empty variable, which needs no quotes here
                return sign == "-z"
            case ["[" | "[[", *inner, "]" | "]]"] | ["test", *inner]:
                return _test(inner)
        return None

"""A script's syntax tree. Valid bash that derails tree-sitter's grammar is first rewritten, at the same length."""

from __future__ import annotations

import re
from functools import cache
from typing import TYPE_CHECKING

from hpcsubmit.model.regexes import lazy_re

if TYPE_CHECKING:
    from tree_sitter import Node, Parser, Query

MOST_DEPTH = 40
LOOPS = ("for_statement", "while_statement")

# Words are read from the script itself, by their offsets, so a rewrite changes no word.
_ALWAYS = (
    (r"[^\x01-\x7f]", "_"),  # one byte for each character keeps the parser's offsets equal to ours
    (r"\$(?=[/|)\\\s])", "_"),  # a dollar that starts nothing
    (r"\\(?<!\\\\)(?=\n[ \t]*(\n|\Z)|\Z)", " "),  # a continuation that nothing follows, as empty placeholders leave
    (r"\\(?<=\n\\)(?=\n)", " "),
)
_LINE_END = lazy_re(r"(?:[ \t]|\\\n)*(#.*|\n)")
_MOST_TRIES = 30
_unread: dict[str, int] = {}
_AFTER_AN_ERROR: tuple[tuple[str, str], ...] = (
    (r"(?<=[ \t])in(?=[ \t]*[;\n]\s*do\b)", "  "),  # a loop over nothing
    (r"(?:(?<=\bfi)|(?<=\bdone)|(?<=\besac)) (?=\s*[})])", ";"),
    (r"(?<=\[\[ ).+?(?= \]\])|(?<=(?<!\[)\[ )[^\n;]+?(?= \])|(?<=\$\{)[^{}\n]+(?=\})|(?<=\$\(\()[^()\n]*(?=\)\))", "_"),
    (r"(?<=[^\\]\n)[ \t]*(?:\\\n[ \t]*)+|\A[ \t]*(?:\\\n[ \t]*)+", " "),
)


@cache
def _bash() -> tuple[Parser, Query]:
    import tree_sitter_bash
    from tree_sitter import Language, Parser, Query

    language = Language(tree_sitter_bash.language())
    kinds = " ".join(f"({kind})" for kind in ("command", "variable_assignment", "function_definition", *LOOPS))
    return Parser(language), Query(language, f"[{kinds}] @node (file_redirect) @redirect")


def nodes_of(script: str) -> list[Node]:
    """Returns its commands, assignments, functions and loops, in order."""
    from tree_sitter import QueryCursor

    parser, query = _bash()
    text, rewrites = _with_subshells_apart(_rewritten(script, _ALWAYS)), _AFTER_AN_ERROR
    for _ in range(_MOST_TRIES):
        root = parser.parse(text.encode()).root_node
        found = QueryCursor(query).captures(root)
        ends = [
            span for node in (*found.get("node", ()), *found.get("redirect", ())) if (span := _lost_end(node, text))
        ]
        if root.has_error and rewrites:
            text, rewrites = _rewritten(text, rewrites), ()
        elif ends:
            for start, end in ends:
                text = text[:start] + ";".ljust(end - start) + text[end:]
        else:
            break
    nodes = sorted(found.get("node", []), key=lambda node: node.start_byte)
    if (unread := min(ends)[0] if ends else _first_error(root)) is not None:
        _unread[script] = unread
    return nodes


def unread_part(script: str) -> int | None:
    """Says where the parser lost its way, in a script that it has been given. It parses nothing itself."""
    return _unread.get(script)


def lineage(node: Node) -> list[tuple[Node, Node]]:
    """Returns each parent with its child, from this node outwards. It is bounded, since parents are slow to find."""
    found: list[tuple[Node, Node]] = []
    while len(found) < MOST_DEPTH and (parent := node.parent):
        found.append((parent, node))
        node = parent
    return found


def _lost_end(node: Node, text: str) -> tuple[int, int] | None:
    """After a pipe of three, the grammar may take the next lines for more arguments, and report no error."""
    if node.type in ("command", "file_redirect") and text.find("\n", node.start_byte, node.end_byte) >= 0:
        for before in node.children[:-1]:
            if end := _LINE_END.match(text, before.end_byte):
                return end.span(1)
    return None


def _rewritten(text: str, rewrites: tuple[tuple[str, str], ...]) -> str:
    for pattern, filler in rewrites:
        text = re.sub(pattern, lambda match: filler[0] * len(match[0]), text)  # noqa: B023
    return text


def _with_subshells_apart(text: str) -> str:
    """`((a) && b)` opens two subshells and no arithmetic. The inner pair of parentheses is removed."""
    for opening in re.finditer(r"\(\(", text) if "((" in text else ():
        first, depth = opening.start() + 1, 0
        for sign in re.finditer("[()]", text[first : first + 2000]):
            depth += 1 if sign[0] == "(" else -1
            if not depth:
                last = first + sign.start()
                if text[last + 1 : last + 2] != ")":
                    text = f"{text[:first]} {text[first + 1 : last]} {text[last + 1 :]}"
                break
    return text


def _first_error(node: Node) -> int | None:
    if not node.has_error:
        return None
    while not node.is_error and (child := next((each for each in node.children if each.has_error), None)):
        node = child
    return node.start_byte

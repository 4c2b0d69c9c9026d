"""What the syntax around a command says of it: its pipe, its redirections, and whether it may fail."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.model.request import THREAD_VARIABLES
from hpcsubmit.shell.expansion import expanded
from hpcsubmit.shell.syntax import lineage

if TYPE_CHECKING:
    from tree_sitter import Node

_BRANCHES = ("if_statement", "case_item", "while_statement", "function_definition")
_GIVES_UP = lazy_re(rb"\bexit +[1-9]")


def is_exported(assignment: Node, script: str) -> bool:
    parent, name = assignment.parent, script[assignment.start_byte : assignment.end_byte].partition("=")[0]
    if name in THREAD_VARIABLES:
        return True
    if parent and (parent.type == "command" or parent.children[0].type == "export"):
        return True
    return any(name in names.split() for names in re.findall(r"export ([\w ]+)(?![^\n;])", script))


def position(node: Node) -> tuple[bool, int | None, bool]:
    """Says whether it is captured, the pipe that it is in, and whether its failure is tolerated."""
    captured = tolerated = False
    pipe = None
    for parent, child in lineage(node):
        kind = parent.type
        after = child.next_sibling
        following = after.type if after else ""
        captured |= kind == "command_substitution"
        gives_up = following == "||" and _GIVES_UP.search(parent.children[-1].text or b"")
        tolerated |= (following in ("&", "||") and not gives_up) or kind == "negated_command"
        if kind in ("if_statement", "elif_clause", "while_statement"):
            tolerated |= child in parent.children_by_field_name("condition") or following == "then"
        if kind == "pipeline" and not captured:
            pipe = parent.start_byte
        elif kind not in ("redirected_statement", "pipeline") and pipe is None:
            pipe = -1  # in a group or a loop, whose commands take turns
    return captured, pipe if pipe != -1 else None, tolerated


def streams(node: Node, script: str, values: Mapping[str, str]) -> tuple[bool, str, tuple[int, int], list[Node]]:
    """Says whether its output is diverted, its here-document with its span, and the files of its redirections."""
    diverted, document, span = False, "", (0, 0)
    files: list[Node] = []
    while (parent := node.parent) and parent.type in ("pipeline", "redirected_statement", "list"):
        last = node == parent.children[-1]
        if parent.type == "list" and not last:
            break
        diverted |= parent.type == "pipeline" and not last
        for redirect in parent.children_by_field_name("redirect"):
            text = script[redirect.start_byte : redirect.end_byte]
            diverted |= bool(re.match(r"[1&]?>|<<.*(\||(?<!2)>)", text))
            if target := redirect.child_by_field_name("destination"):
                files.append(target)
            for body in (part for part in redirect.children if part.type == "heredoc_body"):
                document, span = script[body.start_byte : body.end_byte], body.byte_range
                document = document if re.match(r"<<-?\s*['\"\\]", text) else expanded(document, values)
        node = parent
    return diverted, document, span, files


def context(node: Node) -> tuple[bool, bool]:
    """Says whether it is in a branch or has a fallback, and whether it is captured."""
    optional = captured = False
    for parent, child in lineage(node):
        kind = parent.type
        if kind == "list" and parent.child_count > 1:
            optional = optional or parent.children[1].type == "||" or parent.children[0] != child
        optional = optional or kind in _BRANCHES
        captured = captured or kind == "command_substitution"
    return optional, captured

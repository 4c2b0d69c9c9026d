"""The forms of draft-2 and WDL 1.0 that are read here, and that Cromwell's parsers refuse.

Each was tried with `womtool validate` of releases 79 and 89. The tree drops most of them, so the file is parsed again.
"""

import re
from itertools import pairwise
from typing import Any

from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.wdl.builder import Builder
from hpcsubmit.wdl.expression_builder import Items
from hpcsubmit.wdl.inference import Problem
from hpcsubmit.wdl.loader import Module
from hpcsubmit.wdl.parser import parser_with
from hpcsubmit.wdl.syntax import (
    Apply,
    CallStatement,
    Declaration,
    Definition,
    Document,
    Import,
    Literal,
    Struct,
    Text,
    Type,
)
from hpcsubmit.wdl.values import Fields

# fmt: off
_KEYWORDS = frozenset({
    "as", "call", "else", "if", "import", "input", "meta", "output", "parameter_meta", "runtime", "scatter", "task",
    "then", "workflow",
})
_LATER_FUNCTIONS = frozenset({
    "as_map", "as_pairs", "chunk", "collect_by_key", "contains", "contains_key", "find", "join_paths", "keys",
    "matches", "max", "min", "quote", "sep", "squote", "suffix", "unzip", "values",
})
# fmt: on
_KEYWORDS_SINCE_1_0 = frozenset({"alias", "struct"})
# After any even number of backslashes, one that starts no escape of draft-2.
_UNKNOWN_ESCAPE = lazy_re(r"""(?<!\\)(?:\\\\)*(\\[^\\"'nrbtfav?0-7xuU])""")
_LATER = "it came with WDL 1.1"


def syntax_refusals(module: Module) -> list[Problem]:
    builder = _NotingBuilder(module.document.version == "draft-2")
    parser_with(builder, module.document.version, module.cache).parse(module.source.text + "\n")
    return builder.problems


class _NotingBuilder(Builder):
    """Builds the same tree, and notes each such form on the way."""

    def __init__(self, draft: bool) -> None:
        super().__init__(draft)
        self.problems: list[Problem] = []
        self._last_meta_object: Items = []
        self._sections: list[Any] = []  # the first words of those in the current task or workflow

    def _note(self, node: Any, message: str, help: str) -> None:
        self.problems.append(Problem(node.start_pos, node.end_pos, message, help))

    def _no_commas(self, items: Items, section: str) -> None:
        for comma in [item for item in items if item == ","][:1]:
            self._note(comma, f"it takes no commas in `{section}`", "put each entry on a line of its own")

    # Expressions

    def null(self, items: Items) -> Literal:
        if items[0] == "None":
            self._note(items[0], "it has no `None`", f"{_LATER}; leave an optional input unset")
        return Literal(items[0].start_pos, items[0].end_pos, None)

    def float(self, items: Items) -> Literal:
        if not re.fullmatch(r"[-+]?[0-9]+\.[0-9]+", items[0]):
            self._note(items[0], "a Float must be digits, a point and digits", "write it as 0.5 or 1000.0")
        return Builder.float(self, items)

    def apply(self, items: Items) -> Apply:
        if items[0] in _LATER_FUNCTIONS:
            self._note(items[0], f"it has no function `{items[0]}`", "that came with a later version of WDL")
        return super().apply(items)

    def obj(self, items: Items) -> Struct:
        if items[0] != "object":
            self._note(items[0], "it has no struct literals", "write `object` in place of the struct's name")
        return super().obj(items)

    def object_kv(self, items: Items) -> tuple[str, Any]:
        if isinstance(items[0], Literal):
            self._note(items[0], "it takes no quotes around a member's name", "remove them")
        return super().object_kv(items)

    def string(self, items: Items) -> Literal | Text:
        self._escapes(items)
        return super().string(items)

    def string_literal(self, items: Items) -> Literal:
        self._escapes(items)
        return super().string_literal(items)

    def _escapes(self, items: Items) -> None:
        for item in items:
            if isinstance(item, str) and "\n" in item:
                self._note(item, "a string cannot go on in the next line", "close it, or write \\n")
            elif isinstance(item, str) and self._draft and (escape := _UNKNOWN_ESCAPE.search(item)):
                self._note(item, f"it has no escape `{escape[1]}`", "write the backslash twice")

    # Statements

    def type(self, items: Items) -> Type:
        if items[0] == "Directory":
            self._note(items[0], "it has no type `Directory`", "use a String, or an archive")
        return super().type(items)

    def decl(self, items: Items) -> Declaration:
        if items[1] in _KEYWORDS or (items[1] in _KEYWORDS_SINCE_1_0 and not self._draft):
            self._note(items[1], f"`{items[1]}` is one of its keywords", "choose another name")
        return super().decl(items)

    def call_input(self, items: Items) -> tuple[str, Any]:
        if len(items) == 1:
            self._note(items[0], "an argument needs a value", f"write `{items[0]} = {items[0]}`")
        return super().call_input(items)

    def call(self, items: Items) -> CallStatement:
        call = super().call(items)
        if call.after:
            self._note(call, "it has no `after`", f"{_LATER}; pass an output of the other call to this one")
        return call

    call_as = call

    def call_inputs(self, items: Items) -> dict[str, Any]:
        if items and type(items[0]) is tuple:
            self._note(items[0][1], "a call's arguments need `input:` before them", "add it after the brace")
        elif self._draft and not any(type(item) is tuple for item in items):
            self._note(items[0], "it takes no `input:` with no arguments", "remove it")
        return super().call_inputs(items)

    # Sections

    def runtime_section(self, items: Items) -> tuple[str, Items]:
        self._no_commas(items, "runtime")
        self._sections.append(items[0])
        return Builder.runtime_section(self, items)

    def input_decls(self, items: Items) -> tuple[str, Items]:
        if self._draft:
            self._note(items[0], "draft-2 has no `input` section", "make `version 1.0` the file's first line")
        self._sections.append(items[0])
        return Builder.input_decls(self, items)

    def output_decls(self, items: Items) -> tuple[str, Items]:
        self._sections += [] if self._draft else [items[0]]
        return Builder.output_decls(self, items)

    def meta_kv(self, items: Items) -> tuple[str, Any]:
        key, value = super().meta_kv(items)
        if isinstance(value, Fields):
            self._commas_between(self._last_meta_object)
        if self._draft and not isinstance(value, str):
            self._note(items[0], "in draft-2 the value of a meta key must be a string", "put it in quotes")
        return key, value

    def _commas_between(self, items: Items) -> None:
        if any(type(one) is tuple and type(other) is tuple for one, other in pairwise(items)):
            self._note(items[0], "the members of an object in `meta` need commas between them", "add them")

    def meta_object(self, items: Items) -> Any:
        self._last_meta_object = items
        return super().meta_object(items)

    def meta_section(self, items: Items) -> tuple[str, Any]:
        self._no_commas(self._last_meta_object, items[0])
        return super().meta_section(items)

    def task(self, items: Items) -> Definition:
        for index, word in enumerate(self._sections):
            if word in self._sections[:index]:
                self._note(word, f"it takes only one `{word}` section", "join them")
        self._sections.clear()
        after_command = False
        for item in items:
            after_command |= isinstance(item, Text)
            if isinstance(item, Declaration) and self._draft and after_command:
                self._note(item, "in draft-2 a declaration must come before the command", "move it up")
            elif isinstance(item, Declaration) and not self._draft and not item.expression:
                self._note(item, f"`{item.name}` has no value, and is no input", "move it into `input`")
        return super().task(items)

    workflow = task

    def document(self, items: Items) -> Document:
        document = super().document(items)
        first = min((each.start_pos for each in document.definitions()), default=None)
        for item in items:
            if isinstance(item, Import) and first is not None and item.start_pos > first:
                self._note(item, "an import must come before the tasks and the workflow", "move it up")
        return document

"""The names and types of a whole file, checked as leniently as the most lenient engine checks them."""

from __future__ import annotations

from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from hpcsubmit.model.words import listing, suggestion
from hpcsubmit.wdl.inference import Inference, Names, Problem
from hpcsubmit.wdl.loader import Module
from hpcsubmit.wdl.signatures import CONDITION, ITEMS
from hpcsubmit.wdl.syntax import Body, CallStatement, Declaration, Definition, Placeholder, Section, Statement, Type
from hpcsubmit.wdl.task_value import EARLY_TYPE, TASK_TYPE
from hpcsubmit.wdl.types import ANY, BUILT_IN, as_array, is_simple, item_of

Notes = dict[tuple[int, int], Type]


def checked(module: Module) -> tuple[list[Problem], Notes]:
    """Returns a file's problems, and by position the types that the evaluator needs."""
    if module.checked is None:
        module.checked = module.cache.kept(lambda: _problems_and_notes(module), "types", module.typing_digest)
    return module.checked  # type: ignore[no-any-return]


def _problems_and_notes(module: Module) -> tuple[list[Problem], Notes]:
    checker = TypeChecker(module)
    return sorted(set(checker.problems)), checker.notes


class TypeChecker(Inference):
    """Checks a whole file when it is made, and keeps its `problems`."""

    def __init__(self, module: Module) -> None:
        super().__init__(module)
        self._waits: dict[int, list[Statement]] = {}
        self._statements: dict[int, Statement] = {}
        document = module.document
        for member in document.members:
            self._written_type(member, member.type)
        for definition in document.definitions():
            self._waits.clear()
            self._definition(definition)
            self._cycles()

    def _definition(self, definition: Definition) -> None:
        module, since = self.module, self.module.document.since
        names = Names(module, definition.body)
        self._body(names, None)
        early = late = names
        if definition.command and since("1.2") and "task" not in definition.body.names:
            late = Names(module, Body((), {}), names).with_name("task", TASK_TYPE)
            if since("1.3"):
                early = Names(module, Body((), {}), names).with_name("task", EARLY_TYPE)
        self._body(Names(module, definition.outputs, late), None)
        self.asker, self.used = None, []
        for key, entry in definition.runtime.items():
            if definition.command or not key.startswith("hints."):
                self.type_of(entry.expression, early)
        for part in definition.command.parts if definition.command else ():
            if isinstance(part, Placeholder):
                self._placeholder(part, self.placeholder_type(part, late))

    def _placeholder(self, part: Placeholder, kind: Type) -> None:
        if kind.name == "Array" and "sep" not in part.options and not kind.optional:
            self.report(part, "an array needs a separator to be put into a command", 'write `sep=" "` before it')
        elif ("true" in part.options) != ("false" in part.options) and self.module.document.since("1.0"):
            self.report(part, "`true` and `false` must both be given", 'write `false=""` or `true=""` for nothing')
        elif "sep" in part.options and kind.name == "Map":
            self.report(part, f"`sep` needs an array, and this is of type {kind}")
        elif "true" in part.options and not is_simple(kind) and not kind.optional:  # it may never be given
            self.report(part, f"`true` and `false` need a Boolean, and this is of type {kind}")

    def _body(self, names: Names, around: Section | None) -> None:
        for name, statements in names.body.repeated.items():
            self._repeated(name, statements)
        for statement in names.body.statements:
            self.asker = self._statements[statement.start_pos] = statement
            self.used = self._waits[statement.start_pos] = [around] if around else []
            if isinstance(statement, Declaration):
                self._declaration(statement, names)
            elif isinstance(statement, CallStatement):
                self._call_statement(statement, names)
            else:
                self._section(statement, names)

    def _repeated(self, name: str, statements: list[Statement]) -> None:
        """Cromwell lets WDL 1.0 declare a name twice."""
        for first, second in pairwise(statements):
            if isinstance(first, Section) and isinstance(second, Section) and second.is_else_of(first):
                continue
            while isinstance(second, Section):
                second = second.body.names[name]
            if isinstance(second, CallStatement):
                self.report(second, f"the name `{second.name}` is used twice", "give this call another name with `as`")
            elif self.module.document.since("1.1"):
                self.report(second, f"`{name}` is declared twice")

    def _declaration(self, declaration: Declaration, names: Names) -> None:
        if declaration.name.endswith(".*"):  # all the outputs of a call, in draft-2
            return
        wanted = self.module.types.resolve(declaration.type)
        # An output of draft-2 that is only a name has no written type.
        if wanted.parameters or (wanted.name == "Any" and self.module.document.version != "draft-2"):
            self._written_type(declaration, declaration.type)
        if declaration.expression:
            self.expect(declaration.expression, names, wanted, declaration.name)

    def _written_type(self, declaration: Declaration, written: Type) -> None:
        if written.name not in BUILT_IN:
            self.named_type(declaration, written.name)
        elif BUILT_IN.get(written.name, 0) != len(written.parameters):
            self.report(declaration, f"{written} is not a type", "write Array[X], Map[X, Y] or Pair[X, Y]")
        for parameter in written.parameters:
            self._written_type(declaration, parameter)

    def _call_statement(self, call: CallStatement, names: Names) -> None:
        home, callee = self.module.callee(call) or (None, None)
        for name, argument in call.arguments.items():
            declared = callee and callee.inputs.get(name)
            self.expect(argument, names, home.types.resolve(declared.type) if home and declared else ANY, name)
            if callee and not declared:
                private = name in callee.body.names
                help = "it is declared outside the `input` section" if private else suggestion(name, callee.inputs)
                start = self.module.source.text.rfind(name, call.end_pos, argument.start_pos)
                start = argument.start_pos if argument[-1] == name and start < 0 else start
                self.problems.append(Problem(start, start + len(name), f"{callee.name} has no input `{name}`", help))
        for name in call.after:
            found = names.find(name, call)
            if found and isinstance(found[1], CallStatement):
                self.used.append(found[1])
            else:
                self.report(call, f"there is no call `{name}` to wait for", suggestion(name, names.visible()))

    def _section(self, section: Section, names: Names) -> None:
        kind = self.type_of(section.expression, names)
        inside = Names(self.module, section.body, names)
        if section.variable:
            self.require(section.expression, kind, ITEMS, "a scatter")
            inside.with_name(section.variable, item_of(as_array(kind)))
        else:
            self.require(section.expression, kind, CONDITION, "`if`")
        self._body(inside, section)

    def _cycles(self) -> None:
        if all(used.start_pos < position for position, waits in self._waits.items() for used in waits):
            return
        try:
            TopologicalSorter({at: [used.start_pos for used in waits] for at, waits in self._waits.items()}).prepare()
        except CycleError as error:
            cycle = [self._statements[position] for position in sorted(set(error.args[1]))]
            named = [each for each in cycle if not isinstance(each, Section)]
            names = listing(f"`{each.name}`" for each in named)
            self.report(named[0], f"{names} {'depend on each other' if named[1:] else 'depends on itself'}")

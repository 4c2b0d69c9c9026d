"""Names and their values: in a task, a workflow, a scatter's shard or a conditional. Each is worked out on use.

A `Frame` is one use of a task or a workflow. It has a `Scope` for its body, and one more for each shard and branch in
that. A name that a scope does not have is looked up in its parent. Nothing is run, so a value may be `Unknown`. One
that rests on an input's default names that input in `default_input`, since the user may yet give another.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from hpcsubmit.model.reasons import needs
from hpcsubmit.model.source import Origin, Place
from hpcsubmit.wdl.coercion import as_it_is, coerce, without_absent
from hpcsubmit.wdl.differences import Difference
from hpcsubmit.wdl.disk import Disk
from hpcsubmit.wdl.expressions import bind, evaluate, not_a_condition, placed
from hpcsubmit.wdl.inputs import Given
from hpcsubmit.wdl.loader import Module
from hpcsubmit.wdl.syntax import (
    Apply,
    Body,
    CallStatement,
    Declaration,
    Definition,
    Expression,
    Literal,
    Name,
    Section,
    Statement,
    names_in,
)
from hpcsubmit.wdl.values import (
    NOT_CALLED,
    Items,
    Record,
    Unknown,
    Value,
    as_items,
    depending,
    failure,
    needs_input,
    without_partial_text,
)


@dataclass
class Frame:
    """One use of a task or a workflow. With no caller, it is at the top."""

    path: str
    module: Module
    definition: Definition
    given: Given
    caller: tuple[CallStatement, Scope] | None = None
    # Shared by all the frames of a workflow.
    differences: dict[Place, Difference] = field(default_factory=dict)


class Scope:
    """The names of one body, and their values as far as they have been asked for."""

    def __init__(self, frame: Frame, body: Body, disk: Disk, parent: Scope | None = None) -> None:
        self.frame = frame
        self.source = frame.module.source
        self.body = body
        self.disk = disk
        self.parent = parent
        self.values: dict[str, Value] = {}
        self._pending: tuple[str, ...] = ()  # the names that are being worked out now

    # Most scopes need none of these, and a wide scatter has many scopes.

    @cached_property
    def _callees(self) -> dict[int, Scope | None]:
        return {}

    @cached_property
    def _inner(self) -> dict[tuple[int, int], Scope]:
        return {}

    @cached_property
    def _subjects(self) -> dict[int, Value]:
        return {}

    def forget(self) -> None:
        """Frees its values and its shards, once no name of it will be looked up again."""
        self.values.clear()
        self._inner.clear()

    def lookup(self, name: str) -> Value:
        if name in self.values:
            return self.values[name]
        statement = self.body.names.get(name)
        if statement is None or name in self._pending:
            if self.parent:
                return self.parent.lookup(name)
            return failure(f"`{name}` is defined in terms of itself" if statement else f"`{name}` is not defined")
        self._pending += (name,)
        try:
            if isinstance(statement, Declaration):
                value = self._declared(statement)
            elif isinstance(statement, CallStatement):
                value = self._outputs_of(statement)
            else:
                value = self._from_sections(name)
        finally:
            self._pending = self._pending[:-1]
        self.values[name] = value
        return value

    # Declarations

    def _declared(self, declaration: Declaration) -> Value:
        """Works out a declaration: from what is passed to it or else from its default, converted to its type."""
        frame, name = self.frame, declaration.name
        is_input = frame.definition.inputs.get(name) is declaration
        full_name = f"{frame.path}.{name}"
        passed = self._passed(name, full_name) if is_input else None
        if not passed:
            # The user may still give an input of the outermost workflow or task, unless the inputs are complete.
            can_be_given = is_input and not frame.caller and not frame.given.exact
            value = self._default(declaration, is_input, full_name if can_be_given else "")
        elif passed.data is not None or self._keeps_null(declaration, full_name):
            value = passed
        else:
            value = self._default(declaration, is_input, passed.default_input)

        # A relative path is read where it is written.
        if value is frame.given.values.get(full_name):
            locate: Callable[..., Any] = as_it_is
        elif frame.caller and value is passed:
            locate = frame.caller[1].disk.locate
        else:
            locate = self.disk.locate
        kind = frame.module.types.resolve(declaration.type)
        value = coerce(value, kind, locate)
        if self.disk.is_of_outputs:
            value = without_absent(value, kind, locate)

        # If what was passed does not fit, the fault is in the call.
        if type(value.data) is Unknown and value.data.fault and passed and frame.caller:
            call, caller = frame.caller
            return placed(value, call.arguments.get(name, call), caller)
        return placed(value, declaration, self)

    def _keeps_null(self, declaration: Declaration, full_name: str) -> bool:
        """Says whether an input that is passed null is null, and does not fall back on its default."""
        if declaration.expression:
            return null_beats_default(self.frame.module, declaration)
        return declaration.type.optional or (self.frame.given.exact and full_name not in self.frame.given.values)

    def _default(self, declaration: Declaration, is_input: bool, default_input: str) -> Value:
        name = declaration.name
        if declaration.expression:
            value = bind(declaration.expression, self, "default of" if is_input else "value of", name)
            return depending(value, default_input)
        origin = Origin(self.source, declaration.start_pos, declaration.end_pos, "unset input", name)
        data = None if declaration.type.optional else needs_input(default_input or f"{self.frame.path}.{name}")
        return Value(data, origin, default_input)

    def _passed(self, name: str, full_name: str) -> Value | None:
        """Returns what the user gives an input, or else what the call does."""
        frame = self.frame
        if full_name in frame.given.values:
            return frame.given.values[full_name]
        if frame.caller and (argument := frame.caller[0].arguments.get(name)):
            return bind(argument, frame.caller[1], "argument", name)
        return None

    # Calls

    def callee(self, call: CallStatement) -> Scope | None:
        if call.start_pos not in self._callees:
            self._callees[call.start_pos] = self.new_callee(call)
        return self._callees[call.start_pos]

    def new_callee(self, call: CallStatement) -> Scope | None:
        """Makes the scope of what a statement calls, and does not keep it. It is None if an import is missing."""
        caller = self.frame
        if not (found := caller.module.callee(call)):
            return None
        frame = Frame(f"{caller.path}.{call.name}", *found, caller.given, (call, self), caller.differences)
        return Scope(frame, frame.definition.body, self.disk.for_module(frame.module))

    def output_scope(self, disk: Disk) -> Scope:
        return Scope(self.frame, self.frame.module.outputs(self.frame.definition), disk.for_outputs(), self)

    def outputs(self, disk: Disk) -> Record:
        scope = self.output_scope(disk)
        return Record("struct", scope.body.names, scope.lookup)

    def _outputs_of(self, call: CallStatement) -> Value:
        """Returns a call's outputs, as far as they can be known before it has run."""
        callee, path = self.callee(call), f"{self.frame.path}.{call.name}"
        if not callee or call.may_fail or not callee.frame.definition.outputs.names:
            return Value(Unknown(needs("output", path)))
        if not callee.frame.definition.command:
            return Value(callee.outputs(callee.disk))
        disk = callee.disk.pending(path)
        outputs = callee.outputs(disk)
        return Value(Record("struct", outputs.keys, lambda name: disk.awaited(outputs.at(name))))

    # Scatters and conditionals

    def subject(self, section: Section) -> Value:
        """Returns the condition or the collection of a section, and keeps it."""
        if section.start_pos not in self._subjects:
            self._subjects[section.start_pos] = evaluate_subject(section, self)
        return self._subjects[section.start_pos]

    def inside(self, section: Section, index: int = 0) -> Scope:
        """Returns the scope of a conditional's body, or of one shard of a scatter, and keeps it."""
        key = (section.start_pos, index)
        if key not in self._inner:
            self._inner[key] = self.shard(section, index) if section.variable else self._branch(section)
        return self._inner[key]

    def shard(self, section: Section, index: int, unknown: Unknown | None = None) -> ShardScope:
        return ShardScope(self, section, index, unknown)

    def _branch(self, section: Section) -> Scope:
        condition, outside = self.subject(section), self
        if condition.data is not True:
            outside = AssumedTrueScope(self, dict(self._implied(section.expression, set())), condition)
        return Scope(self.frame, section.body, self.disk, outside)

    def declaration(self, name: str) -> Declaration | None:
        """Returns what a name stands for here, if that is a declaration and not a scatter's
        variable or a gathered value.
        """
        statement = self.body.names.get(name)
        if isinstance(statement, Declaration):
            return statement
        return self.parent.declaration(name) if self.parent and not statement else None

    def _implied(self, condition: Expression, followed: set[str]) -> Iterator[tuple[str, Value]]:
        """Yields the names that the defaults leave open, each with the value that makes the condition true.

        Inside `if (defined(bam))`, for example, `bam` is not null. `followed` has the declarations seen so far.
        """
        if isinstance(condition, Apply) and condition.function == "&&":
            for side in condition.arguments:
                yield from self._implied(side, followed)
            return
        outcome = evaluate(condition, self).data
        if outcome is True:
            return
        for name in names_in(condition):
            value = self.lookup(name)
            if isinstance(value.data, Unknown):
                unknown = value.data
            elif value.default_input:
                unknown = needs_input(value.default_input)
            else:
                continue  # no input can change it
            match condition:
                case Name():
                    yield from self._implied_by_declaration(name, followed)
                    yield name, Value(True, value.origin)
                case Apply(function="!", arguments=(Name(),)):
                    yield name, Value(False, value.origin)
                case Apply(function="==", arguments=(Name(), Literal(value=data)) | (Literal(value=data), Name())):
                    yield name, Value(data, value.origin)
                case Apply(function="defined", arguments=(Name(),)):
                    yield name, Value(unknown._replace(optional=False), value.origin)
                case _ if outcome is False and not isinstance(value.data, Record):
                    # The default makes the condition false, so the name has some other value.
                    yield name, Value(unknown._replace(optional=True), value.origin)

    def _implied_by_declaration(self, name: str, followed: set[str]) -> Iterator[tuple[str, Value]]:
        """Follows a Boolean such as `has_bam = defined(bam)`. An input is not followed, since it may be given."""
        declared = self.declaration(name)
        if declared and declared.expression and name not in followed and name not in self.frame.definition.inputs:
            followed.add(name)
            yield from self._implied(declared.expression, followed)

    def _from_sections(self, name: str) -> Value:
        """Returns a name of a section, seen from outside it.

        Of an `if` and its `else`, it is that of the one that runs.
        """
        default_input = ""
        for section in self.body.binders(name):
            if isinstance(section, Section):
                value = depending(self._gathered(section, name), default_input)
                if value.data is not None and value.data is not NOT_CALLED:
                    break
                default_input = value.default_input
        return value

    def _gathered(self, section: Section, name: str) -> Value:
        """Returns a name as seen from outside its section: an array for a scatter, and maybe null for an `if`."""
        subject = self.subject(section)
        is_scatter = bool(section.variable)
        if isinstance(subject.data, Unknown):
            return Value(without_partial_text(subject.data, optional=not is_scatter))
        if is_scatter:
            gathered = Items(subject.data.length, lambda index: self.inside(section, index).lookup(name))
            return Value(gathered, None, subject.default_input)
        if subject.data:
            return depending(self.inside(section).lookup(name), subject.default_input)
        # The condition is false. A declaration is then null, and so is each output of a call.
        statement: Statement = section
        while isinstance(statement, Section):
            statement = statement.body.names[name]
        return Value(NOT_CALLED if isinstance(statement, CallStatement) else None, None, subject.default_input)


def null_beats_default(module: Module, declaration: Declaration) -> bool:
    """Before WDL 1.1 an input that is given null gets its default, as it does under Cromwell."""
    return declaration.type.optional and module.document.since("1.1")


def evaluate_subject(section: Section, scope: Scope) -> Value:
    """Evaluates the condition or the collection of a section."""
    value = evaluate(section.expression, scope)
    value = Value(as_items(value.data), value.origin, value.default_input)
    if isinstance(value.data, (Unknown, Items if section.variable else bool)):
        return value
    if not section.variable:
        return placed(not_a_condition(value), section.expression, scope)
    return placed(failure("a scatter needs an array", value.default_input), section.expression, scope)


class AssumedTrueScope(Scope):
    """What is outside a conditional, as it would be if the condition held."""

    parent: Scope

    def __init__(self, parent: Scope, implied: dict[str, Value], condition: Value) -> None:
        super().__init__(parent.frame, Body((), {}), parent.disk, parent)
        self.values.update(implied)
        self._implied_names = implied.keys()
        self._changed = condition.default_input  # the input that cannot be at its default

    def declaration(self, name: str) -> Declaration | None:
        return None if name in self._implied_names else super().declaration(name)

    def lookup(self, name: str) -> Value:
        if name not in self.values:
            # Meanwhile, a declaration that is defined in terms of itself gets the value from outside.
            outside = self.values[name] = self.parent.lookup(name)
            if outside.default_input or isinstance(outside.data, Unknown):
                self.values[name] = self._reconsidered(name, outside)
        return self.values[name]

    def _reconsidered(self, name: str, outside: Value) -> Value:
        """Works a value out again that is unknown or rests on a default, since the assumption may change it."""
        declaration = self.declaration(name)
        value = self._declared(declaration) if declaration else outside
        rests_on_changed_input = value.default_input and value.default_input == self._changed
        if rests_on_changed_input and not isinstance(value.data, Record | Unknown):
            return Value(needs_input(value.default_input)._replace(optional=True), value.origin)
        return value


class ShardScope(Scope):
    """One shard of a scatter. If its variable was never `touched`, what was evaluated holds for every shard."""

    def __init__(self, parent: Scope, section: Section, index: int, unknown: Unknown | None) -> None:
        super().__init__(parent.frame, section.body, parent.disk, parent)
        self._variable = section.variable
        self._collection = parent.subject(section)
        self._index = index
        self._unknown = unknown
        self.touched = False

    def declaration(self, name: str) -> Declaration | None:
        return None if name == self._variable else super().declaration(name)

    def lookup(self, name: str) -> Value:
        if name != self._variable:
            return super().lookup(name)
        self.touched = True
        collection = self._collection
        if self._unknown:
            return Value(without_partial_text(self._unknown), collection.origin)
        item: Value = collection.data.at(self._index)
        return Value(item.data, item.origin or collection.origin, item.default_input or collection.default_input)

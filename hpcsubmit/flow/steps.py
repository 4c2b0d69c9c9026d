"""Running a workflow's statements: each starts once the names that it uses have values. There are no threads."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol

from hpcsubmit.model.errors import HpcsubmitError
from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.wdl.expansion import subject_of
from hpcsubmit.wdl.expressions import guarded
from hpcsubmit.wdl.scopes import Scope
from hpcsubmit.wdl.syntax import Body, CallStatement, Declaration, Section, Statement, names_used_by
from hpcsubmit.wdl.values import Items, Record, Unknown, Value

# A scatter's item that is fit to stand in the name of a folder.
_PLAIN_NAME = lazy_re(r"[A-Za-z][\w.]{0,31}", re.A)


class Spot(NamedTuple):
    """Where in a row a statement runs."""

    folder: str = ""  # of the call, or of the sub-workflow that it is in, from the row's
    shard: str = ""  # the numbers of the shards within that sub-workflow, as in "-07-liver-2"
    scattered: bool = False

    def of_call(self, name: str) -> Spot:
        return Spot(f"{self.folder}/call-{name}{self.shard}", "", self.scattered)


class Walker(Protocol):
    """What takes a workflow through its statements."""

    def later(self, name: str, action: Callable[[], None]) -> None:
        """Does something soon, unless the workflow has stopped. A failure is put down to what has this name."""

    def call_task(self, scope: Scope, spot: Spot, on_outputs: Callable[[Value], None]) -> None:
        """Gets the outputs of a task, whose inputs all have values."""

    def note_workflow(self, scope: Scope, spot: Spot, outputs: dict[str, Value]) -> None:
        """Hears that a workflow or a sub-workflow has its outputs."""


def run_workflow(scope: Scope, spot: Spot, walker: Walker, on_outputs: Callable[[dict[str, Value]], None]) -> None:
    """Begins a workflow whose inputs all have values."""

    def give_outputs() -> None:
        outputs = scope.output_scope(scope.disk)
        declarations = (each for each in outputs.body.names.values() if isinstance(each, Declaration))
        values = {each.name: _evaluated(outputs, each) for each in declarations}
        walker.note_workflow(scope, spot, values)
        scope.forget()
        outputs.forget()
        on_outputs(values)

    BodySteps(scope, spot, walker, partial(walker.later, scope.frame.path, give_outputs)).begin()


class BodySteps:
    """The statements of one body: a workflow's, one shard's, or those of a conditional that holds."""

    __slots__ = ("_on_end", "_parent", "_pending", "_scope", "_spot", "_unended", "_variable", "_waiting", "_walker")

    def __init__(self, scope: Scope, spot: Spot, walker: Walker, on_end: Callable[[], None]) -> None:
        self._scope, self._spot, self._walker, self._on_end = scope, spot, walker, on_end
        self._parent: BodySteps | None = None
        self._variable: str | None = None
        # For each name with no value yet, the number of statements and shards that have still to give theirs.
        self._pending = {name: len(_givers(scope.body, name)) for name in scope.body.names}
        self._waiting: dict[str, list[tuple[BodySteps, Statement]]] = {}
        self._unended = len(scope.body.statements) + 1

    def begin(self) -> None:
        for statement in reversed(self._scope.body.statements):
            self._try_soon(statement)
        self._one_has_ended()

    def _try_soon(self, statement: Statement) -> None:
        path = self._scope.frame.path
        name = f"{path}.{statement.name}" if isinstance(statement, CallStatement) else path
        self._walker.later(name, partial(self._try, statement))

    def _try(self, statement: Statement) -> None:
        for name in names_used_by(statement):
            if (home := self._home_of(name, statement)) and name in home._pending:
                home._waiting.setdefault(name, []).append((self, statement))
                return
        if isinstance(statement, Section):
            self._open(statement)
        elif isinstance(statement, CallStatement):
            self._call(statement)
        else:
            _evaluated(self._scope, statement)
            self._has_given(statement, [statement.name])

    def _home_of(self, name: str, user: Statement) -> BodySteps | None:
        """Gives the body in which a name gets its value. A statement's own name means one from further out."""
        if name == self._variable:
            return None
        if self._scope.body.names.get(name, user) is not user:
            return self
        return self._parent._home_of(name, user) if self._parent else None

    def _call(self, statement: CallStatement) -> None:
        callee, spot = self._scope.new_callee(statement), self._spot.of_call(statement.name)
        assert callee

        def take(outputs: Value) -> None:
            self._scope.values[statement.bound_name] = outputs
            self._has_given(statement, [statement.bound_name])

        if callee.frame.definition.command:
            self._walker.call_task(callee, spot, take)
        else:
            run_workflow(callee, spot, self._walker, lambda outputs: take(Value(Record.of("struct", outputs))))

    def _open(self, section: Section) -> None:
        subject = subject_of(self._scope, section).data
        if isinstance(subject, Unknown):
            raise _failure(self._scope, section, subject, "")
        width = subject.length if isinstance(subject, Items) else int(subject)
        for name in section.body.names:
            if self._is_gathered(name):
                self._pending[name] += width
        self._unended += width
        if width:
            self._begin_inside(section, 0, width)
        self._has_given(section, list(section.body.names))

    def _begin_inside(self, section: Section, index: int, width: int) -> None:
        """Each shard is made only when its turn comes, since a scatter may be very wide."""
        if index + 1 < width:
            self._walker.later(self._scope.frame.path, partial(self._begin_inside, section, index + 1, width))
        scope, spot = self._scope.inside(section, index), self._spot
        if section.variable:
            spot = Spot(spot.folder, spot.shard + _shard_name(index, width, scope.lookup(section.variable).data), True)
        inside = BodySteps(scope, spot, self._walker, self._one_has_ended)
        inside._parent, inside._variable = self, section.variable
        inside.begin()

    def _is_gathered(self, name: str) -> bool:
        return isinstance(self._scope.body.names[name], Section)

    def _has_given(self, statement: Statement, names: list[str]) -> None:
        for name in names:
            if any(giver is statement for giver in _givers(self._scope.body, name)):
                self._count_down(name)
        self._one_has_ended()

    def _count_down(self, name: str) -> None:
        self._pending[name] -= 1
        if self._pending[name]:
            return
        del self._pending[name]
        for body, statement in reversed(self._waiting.pop(name, [])):
            body._try_soon(statement)
        if self._parent and self._parent._is_gathered(name):
            self._parent._count_down(name)

    def _one_has_ended(self) -> None:
        self._unended -= 1
        if not self._unended:
            self._on_end()


def _givers(body: Body, name: str) -> list[Statement]:
    """Several sections may give one name, as an `if` and its `else` do. Of other statements, only the first counts."""
    first = body.names[name]
    return [each for each in body.binders(name) if isinstance(each, Section)] if isinstance(first, Section) else [first]


def _shard_name(index: int, width: int, item: Any) -> str:
    number = f"-{index:0{len(str(width - 1))}}"
    return f"{number}-{item}" if type(item) is str and _PLAIN_NAME.fullmatch(item) else number


def _evaluated(scope: Scope, declaration: Declaration) -> Value:
    """Raises HpcsubmitError if any part of the value fails."""
    data = guarded(scope.lookup, declaration.name).data
    if isinstance(data, Unknown):
        raise _failure(scope, declaration, data, f"`{declaration.name}`: ")
    return scope.lookup(declaration.name)


def _failure(scope: Scope, statement: Statement, unknown: Unknown, subject: str) -> HpcsubmitError:
    fault = unknown.fault
    place = (fault and fault.place) or scope.source.place(statement.start_pos, statement.end_pos)
    return HpcsubmitError(subject + (fault.message if fault else f"this {unknown.reason}"), place)

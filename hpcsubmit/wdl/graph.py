"""What waits for what. A step stands for all the equal shards of one statement."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from hpcsubmit.wdl.calls import Call
from hpcsubmit.wdl.expansion import Block, Group
from hpcsubmit.wdl.syntax import CallStatement, Declaration, Section, Statement, names_in


@dataclass(eq=False)
class Step:
    """A call, or with no call a point that only passes dependencies on."""

    count: int
    call: Call | None = None
    # Each step waited for, with the number of shards that the two go through side by side: 1 for "all of it".
    after: dict[Step, int] = field(default_factory=dict)


class Doubt(NamedTuple):
    kind: str  # "width" or "condition"
    calls: tuple[str, ...]
    reason: str


@dataclass(eq=False)
class _Instance:
    block: Block
    count: int
    gate: Step  # what the whole body waits for
    gate_shared: int
    parent: _Instance | None
    variable: str | None = None
    starts: dict[int, Step] = field(default_factory=dict)
    ends: dict[int, Step] = field(default_factory=dict)
    inner: dict[int, list[_Instance]] = field(default_factory=dict)


class Graph:
    """As in Cromwell and miniwdl, a sub-workflow starts when all its inputs are there, and ends as a whole."""

    def __init__(self, block: Block, width_of: Callable[[str], int | None]) -> None:
        """`width_of(call)` may give the width of the scatter around a call; it is asked where that is unknown."""
        self.steps: list[Step] = []
        self.doubts: list[Doubt] = []
        self._width_of = width_of
        self._instances: list[_Instance] = []
        self._add(_Instance(block, 1, self._step(1), 1, None))
        for instance in self._instances:
            self._link(instance)

    def _step(self, count: int, call: Call | None = None) -> Step:
        self.steps.append(Step(count, call))
        return self.steps[-1]

    def _add(self, instance: _Instance) -> _Instance:
        self._instances.append(instance)
        count, parts = instance.count, instance.block.parts
        statements = {statement.start_pos: statement for statement in instance.block.body.statements}
        for position in statements | parts:
            part, statement = parts.get(position), statements.get(position)
            start = self._step(count, part if isinstance(part, Call) else None)
            start.after[instance.gate] = instance.gate_shared
            instance.starts[position] = instance.ends[position] = start
            if isinstance(part, Block):
                first = len(self.steps) - 1
                self._add(_Instance(part, count, start, count, None))
                inside = dict.fromkeys(self.steps[first:], count)
                instance.ends[position] = self._step(count)
                instance.ends[position].after = inside
            elif isinstance(statement, Section):
                # A section that holds no call still passes dependencies on through its declarations.
                groups = part if isinstance(part, list) else [Group(Block(statement.body), 1)]
                instance.inner[position] = [
                    self._add(_Instance(group.block, count * width, start, count, instance, statement.variable))
                    for group in groups
                    if (width := self._width(group))
                ]
        return instance

    def _width(self, group: Group) -> int:
        if group.width is not None and not group.doubt:
            return group.width
        # A width names the innermost scatter of unknown width around its call.
        counted = list(group.block.counted_calls())
        if group.width is None:
            for call, count, _ in counted:
                if count is not None and (width := self._width_of(call.name)) is not None:
                    return width
        if counted:
            names = sorted(counted, key=lambda each: each[1] is None)
            calls = tuple(dict.fromkeys(call.name for call, _, _ in names))
            self.doubts.append(Doubt("width" if group.width is None else "condition", calls, group.doubt))
        return 1

    def _link(self, instance: _Instance) -> None:
        for statement in instance.block.body.statements:
            step = instance.starts[statement.start_pos]
            for name in _names_used(statement):
                home: _Instance | None = instance
                while home and name != home.variable and name not in home.block.body.names:
                    home = home.parent
                if home and name != home.variable:
                    step.after |= {source: home.count for source in _sources(home, name) if source is not step}


def _sources(instance: _Instance, name: str) -> Iterator[Step]:
    position = instance.block.body.names[name].start_pos
    yield instance.ends[position]
    for inner in instance.inner.get(position, ()):
        yield from _sources(inner, name)


def _names_used(statement: Statement) -> list[str]:
    if isinstance(statement, CallStatement):
        return [*names_in(*statement.arguments.values()), *statement.after]
    if isinstance(statement, Declaration) and not statement.expression:
        return []
    assert statement.expression
    return names_in(statement.expression)

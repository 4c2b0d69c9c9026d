"""What is certain to fail: in a file whatever its inputs, or in a workflow with the inputs that it was given."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from hpcsubmit.model.errors import HpcsubmitError, InputError
from hpcsubmit.model.source import Place
from hpcsubmit.model.words import listing
from hpcsubmit.request.keys import IGNORED
from hpcsubmit.wdl.analysis import Analysis, top_scope
from hpcsubmit.wdl.calls import Call
from hpcsubmit.wdl.expansion import Block
from hpcsubmit.wdl.expressions import evaluate, fill, guarded
from hpcsubmit.wdl.inputs import Given
from hpcsubmit.wdl.loader import Module
from hpcsubmit.wdl.scopes import Scope
from hpcsubmit.wdl.syntax import (
    Apply,
    Body,
    Declaration,
    Definition,
    Expression,
    Literal,
    Name,
    Placeholder,
    Section,
    Statement,
    children,
)
from hpcsubmit.wdl.typecheck import checked
from hpcsubmit.wdl.values import Items, Unknown, Value

# An array's items, and the shards of a scatter that calls nothing, are looked at up to this number.
MOST_ITEMS = 1000

Fault = tuple[str, Place, str]  # the message, where, and help


def faults_of_file(module: Module) -> list[Fault]:
    """Finds wrong names and types, and constants that cannot be evaluated."""
    found = [(message, module.source.place(start, end), help) for start, end, message, help in checked(module)[0]]
    return found + [fault for each in module.document.definitions() for fault in _failing_constants(module, each)]


def refuse_faults(module: Module) -> None:
    """Raises HpcsubmitError for the first wrong name or type in the file's workflow and all that it calls."""
    workflow = module.document.workflow
    for error in _wrong_names(module, [workflow] if workflow else list(module.document.tasks.values())):
        raise HpcsubmitError(error.message, error.place, error.help)


def _wrong_names(module: Module, roots: list[Definition]) -> Iterator[InputError]:
    for home, definition in _reached(module, roots):
        for start, end, message, help in checked(home)[0]:
            if home.document.definition_at(start) in (definition, None):
                yield InputError(message, home.source.place(start, end), help)


def _reached(module: Module, roots: list[Definition]) -> list[tuple[Module, Definition]]:
    found, seen = [(module, root) for root in roots], set()
    for home, definition in found:
        for _, inner, callee in () if definition.command else home.callees:
            if id(callee) not in seen:
                seen.add(id(callee))
                found.append((inner, callee))
    return found


def stops(place: Place, module: Module, calls: Sequence[Call]) -> bool:
    """Says whether a fault there stops these calls. As under Cromwell, one in a task that does not run does not."""
    home = next((each for each in module.closure if each.source.path == place.file), None)
    definition = home and home.definition_at(place)
    if not definition:
        return True
    return any(call.task is definition if definition.command else call.top is not call.task for call in calls)


def _failing_constants(module: Module, definition: Definition) -> Iterator[Fault]:
    constants: set[str] = set()

    def is_constant(expression: Expression) -> bool:
        if isinstance(expression, Name):
            return expression.name in constants
        if isinstance(expression, Apply) and expression.function.startswith(("read_", "size", "std", "glob")):
            return False
        return all(map(is_constant, children(expression)))

    scope, wrong = None, [problem.start for problem in checked(module)[0]]
    for each in definition.body.statements:
        if isinstance(each, Declaration) and each.expression and is_constant(each.expression):
            if any(each.start_pos <= at < each.expression.end_pos for at in wrong):
                continue
            if each.name not in definition.inputs:
                constants.add(each.name)
            if not (isinstance(each.expression, Literal) and type(each.expression.value) is _PLAIN.get(each.type.name)):
                scope = scope or top_scope(module, definition, Given(exact=True))
                yield from _fault(scope, each, partial(scope.lookup, each.name))


_PLAIN = {"Int": int, "Float": float, "Boolean": bool, "String": str, "File": str}


def failing_expressions(analysis: Analysis) -> Iterator[Fault]:
    """Finds the expressions that fail with complete inputs.

    What may not run is left out, and so is what `faults_of_file` finds.
    """
    if analysis.options.exact and not any(_wrong_names(analysis.module, analysis.roots)):
        found = [fault for block in analysis.blocks for fault in _in_block(block, whole=not analysis.only)]
        known = {fault[:2] for module in analysis.module.closure if found for fault in faults_of_file(module)}
        yield from (fault for fault in found if fault[:2] not in known)


def _in_block(block: Block, whole: bool) -> Iterator[Fault]:
    """Without `whole`, only the calls that were chosen matter."""
    scope = block.scope
    if scope and whole:
        yield from _in_declarations(scope)
        if scope.body is scope.frame.definition.body:
            yield from _in_declarations(scope.output_scope(scope.disk))
    for part in block.parts.values():
        if isinstance(part, Call):
            yield from _in_task(part)
        elif isinstance(part, Block):
            yield from _in_block(part, whole)
        else:
            running = (group for group in part if group.is_taken_to_run)
            yield from (fault for group in running for fault in _in_block(group.block, whole))


def _in_task(call: Call) -> Iterator[Fault]:
    scope = call.scope
    yield from _in_declarations(scope)
    # A resource that no input can fix has a rule of its own.
    settled = {*IGNORED, *call.from_inputs, *call.from_command_line}
    settled.update(key for key, attribute in call.attributes.items() if attribute.broken)
    for key, entry in call.task.runtime.items():
        if key not in settled and not key.startswith("hints."):
            yield from _fault(scope, entry.expression, partial(evaluate, entry.expression, scope))
    for part in command.parts if (command := scope.frame.definition.command) else ():
        if isinstance(part, Placeholder):
            yield from _fault(scope, part, partial(fill, part, scope))
    yield from _in_declarations(scope.output_scope(scope.disk.pending(scope.frame.path)))


def _in_declarations(scope: Scope) -> Iterator[Fault]:
    for statement in scope.body.statements:
        if isinstance(statement, Declaration):
            yield from _fault(scope, statement, partial(scope.lookup, statement.name))
        elif isinstance(statement, Section):
            yield from _fault(scope, statement, partial(_subject, scope, statement))
            if not next(statement.body.calls(), None):
                subject = guarded(_subject, scope, statement).data
                for index in range(0 if isinstance(subject, Unknown) else min(subject, MOST_ITEMS)):
                    yield from _in_declarations(scope.inside(statement, index))


def _subject(scope: Scope, section: Section) -> Value:
    """Says how often its body runs."""
    data = scope.subject(section).data
    return Value(data.length if isinstance(data, Items) else data)


def sampled(compute: Callable[[], Value]) -> Value:
    """Evaluates a value as `guarded` does, but only the first items of a long array."""

    def bounded() -> Value:
        data = compute().data
        if isinstance(data, Items) and data.length > MOST_ITEMS:
            return Value(data.derived("first items", lambda: Items(MOST_ITEMS, data.at)))
        return Value(data)

    return guarded(bounded)


def _fault(scope: Scope, node: Statement | Placeholder | Expression, compute: Callable[[], Value]) -> Iterator[Fault]:
    data = sampled(compute).data
    if isinstance(data, Unknown) and data.fault:
        help = f"give the {data.kind} {data.subject}" if data.kind == "input" else ""
        yield data.fault.message, data.fault.place or scope.source.place(node.start_pos, node.end_pos), help


def missing_inputs(analysis: Analysis) -> Iterator[Fault]:
    """Finds required inputs of calls that neither the call nor the inputs give. No engine starts such a workflow."""
    given = analysis.given
    for root in () if analysis.only else analysis.roots:
        for name in _required(root):
            if (value := given.values.get(f"{root.name}.{name}")) and value.data is None and value.origin:
                yield f"`{name}` is required, so it cannot be null", value.origin.place, ""
        yield from _missing(analysis.module, root.body, root.name, given)


def _missing(module: Module, body: Body, path: str, given: Given) -> Iterator[Fault]:
    for call in body.calls():
        if found := module.callee(call):
            home, callee = found
            inner = f"{path}.{call.name}"
            left_open = [name for name in _required(callee) if name not in call.arguments]
            if names := [name for name in left_open if given.data.get(f"{inner}.{name}") is None]:
                message = f"nothing gives {listing(f'`{name}`' for name in names)}, which {callee.name} needs"
                yield message, module.place(call), f"set it in this call, or give the input {inner}.{names[0]}"
            yield from _missing(home, callee.body, inner, given)


def _required(definition: Definition) -> list[str]:
    return [name for name, each in definition.inputs.items() if not each.expression and not each.type.optional]

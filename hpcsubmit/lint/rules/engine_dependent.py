"""An expression gives one result under Cromwell and another under hpcsubmit and miniwdl.

It fires only where the results really differ: a small Float such as 5e-8, which the specification writes as
`0.000000`; a `sub()` that Java's regular expressions read differently; and `/` or `%` on a negative Int. `size()` in
GB, which Cromwell takes for GiB, is a note. The manual's page on WDL has the table.
"""

from collections.abc import Container
from functools import lru_cache, partial

from hpcsubmit.lint.rules import Results, note, warning
from hpcsubmit.lint.subject import Subject
from hpcsubmit.wdl.analysis import Analysis
from hpcsubmit.wdl.calls import Call
from hpcsubmit.wdl.differences import OF_FUNCTION
from hpcsubmit.wdl.expansion import Block
from hpcsubmit.wdl.faults import sampled
from hpcsubmit.wdl.loader import Module
from hpcsubmit.wdl.scopes import Frame, Scope
from hpcsubmit.wdl.syntax import Apply, Declaration, Expression, Literal, Name, Text, children, names_in

NEEDS = "WDL"


def check(subject: Subject) -> Results:
    if subject.call:
        _evaluate_outputs(subject.call.scope)
        yield from _noticed(subject.call.scope.frame)


def check_analysis(analysis: Analysis) -> Results:
    for block in analysis.blocks:
        if block.scope:
            if not analysis.only:
                _evaluate_workflows(block)
            yield from _noticed(block.scope.frame)


def _evaluate_workflows(block: Block) -> None:
    if block.scope and block.scope.body is block.scope.frame.definition.body:
        _evaluate_outputs(block.scope)
    for part in block.parts.values():
        if isinstance(part, Block):
            _evaluate_workflows(part)
        elif not isinstance(part, Call):
            for group in part:
                _evaluate_workflows(group.block)


def _evaluate_outputs(scope: Scope) -> None:
    """No request and no command needs the outputs, so the evaluator has not seen them yet."""
    frame = scope.frame
    if names := _doubtful_outputs(frame.module, frame.definition.name if frame.definition.command else ""):
        outputs = scope.output_scope(scope.disk.pending(frame.path) if frame.definition.command else scope.disk)
        for name in names:
            sampled(partial(outputs.lookup, name))


@lru_cache(maxsize=4096)
def _doubtful_outputs(module: Module, task: str) -> list[str]:
    """Names the outputs that may differ, and the declarations behind them that may. "" stands for the workflow."""
    definition = module.document.tasks[task] if task else module.document.workflow
    if not definition or module.document.since("1.2"):
        return []
    statements = {**definition.body.names, **definition.outputs.names}
    declared = (each for each in statements.values() if isinstance(each, Declaration))
    plain = {each.name for each in declared if each.type.name in ("String", "File", "Int")}
    reached, doubtful = list(definition.outputs.names), []
    for name in reached:
        if isinstance(each := statements.get(name), Declaration) and each.expression:
            reached += [used for used in dict.fromkeys(names_in(each.expression)) if used not in reached]
            doubtful += [name] if _may_differ(each.expression, plain) else []
    return doubtful


def _may_differ(expression: Expression, plain: Container[str]) -> bool:
    """Says whether engines may differ on it. Joined text differs only by a Float, which no name in `plain` holds."""
    parts = children(expression)
    if _joins(expression):
        is_doubtful = not all(_is_no_float(part, plain) for part in parts)
    else:
        is_doubtful = isinstance(expression, Apply) and expression.function in OF_FUNCTION
    return is_doubtful or any(_may_differ(part, plain) for part in parts)


def _joins(expression: Expression) -> bool:
    return isinstance(expression, Text) or (isinstance(expression, Apply) and expression.function == "+")


def _is_no_float(expression: Expression, plain: Container[str]) -> bool:
    """A part that is itself joined is judged by its own parts."""
    if isinstance(expression, Literal):
        return not isinstance(expression.value, float)
    return expression.name in plain if isinstance(expression, Name) else _joins(expression)


def _noticed(frame: Frame) -> Results:
    """The evaluator notes them as it goes, and each is reported once."""
    while frame.differences:
        place, difference = frame.differences.popitem()
        # A pipeline is written for one engine, so the places that have one remedy are one finding.
        yield (note if difference.slight else warning)(
            difference.message, place, difference.help, cause=difference.help
        )

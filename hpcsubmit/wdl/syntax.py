"""The syntax tree: plain tuples, quick to build and to cache. Positions are offsets, named as in Lark's tokens."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple


class Type(NamedTuple):
    name: str
    parameters: tuple[Type, ...] = ()
    optional: bool = False

    def __str__(self) -> str:
        inner = f"[{', '.join(map(str, self.parameters))}]" if self.parameters else ""
        return f"{self.name}{inner}{'?' * self.optional}"

    def names(self) -> set[str]:
        return {self.name}.union(*map(Type.names, self.parameters))

    def renamed(self, aliases: dict[str, str]) -> Type:
        if not aliases:
            return self
        return Type(
            aliases.get(self.name, self.name), tuple(p.renamed(aliases) for p in self.parameters), self.optional
        )


class Literal(NamedTuple):
    start_pos: int
    end_pos: int
    value: Any


class Name(NamedTuple):
    start_pos: int
    end_pos: int
    name: str


class Member(NamedTuple):
    start_pos: int
    end_pos: int
    base: Expression
    name: str


class Apply(NamedTuple):
    """A function or an operator. `if`, indexing, and array, pair and map literals are operators too."""

    start_pos: int
    end_pos: int
    function: str
    arguments: tuple[Expression, ...]


class Struct(NamedTuple):
    start_pos: int
    end_pos: int
    members: dict[str, Expression]


class Placeholder(NamedTuple):
    start_pos: int
    end_pos: int
    expression: Expression
    options: dict[str, str]


class Text(NamedTuple):
    """A string with placeholders, or a command. A command's parts are as written, with `indent` still in them."""

    start_pos: int
    end_pos: int
    parts: tuple[str | Placeholder, ...]
    indent: int = 0


Expression = Literal | Name | Member | Apply | Struct | Text


class Declaration(NamedTuple):
    start_pos: int  # of the name
    end_pos: int
    name: str
    type: Type
    expression: Expression | None
    exported: bool = False  # WDL 1.2's `env`


class CallStatement(NamedTuple):
    start_pos: int
    end_pos: int
    name: str
    callee: tuple[str, ...]
    arguments: dict[str, Expression]
    after: tuple[str, ...]


class Section(NamedTuple):
    """A scatter, or with no variable a conditional."""

    start_pos: int
    end_pos: int
    variable: str | None
    expression: Expression
    body: Body


Statement = Declaration | CallStatement | Section


class Body(NamedTuple):
    statements: tuple[Statement, ...]
    # Each name, with the statement that binds it or the section that holds that statement.
    names: dict[str, Statement]

    def calls(self) -> Iterator[CallStatement]:
        for statement in self.statements:
            if isinstance(statement, CallStatement):
                yield statement
            elif isinstance(statement, Section):
                yield from statement.body.calls()


class RuntimeEntry(NamedTuple):
    start_pos: int  # of the key
    end_pos: int
    expression: Expression


class Definition(NamedTuple):
    """A task, or with no command a workflow."""

    start_pos: int  # of the name
    end_pos: int
    name: str
    inputs: dict[str, Declaration]
    body: Body
    outputs: Body
    meta: dict[str, Any]
    command: Text | None
    runtime: dict[str, RuntimeEntry]  # with `requirements`; the keys of `hints` start with "hints."


class Import(NamedTuple):
    start_pos: int
    end_pos: int
    uri: str
    namespace: str
    aliases: dict[str, str]


class Document(NamedTuple):
    version: str
    imports: tuple[Import, ...]
    structs: dict[str, dict[str, Type]]
    tasks: dict[str, Definition]
    workflow: Definition | None


def children(expression: Expression) -> tuple[Expression, ...]:
    match expression:
        case Apply():
            return expression.arguments
        case Member():
            return (expression.base,)
        case Struct():
            return tuple(expression.members.values())
        case Text():
            return tuple(part.expression for part in expression.parts if isinstance(part, Placeholder))
    return ()


def names_in(*expressions: Expression) -> list[str]:
    nodes = list(expressions)
    for node in nodes:
        nodes.extend(children(node))
    return list(dict.fromkeys(node.name for node in nodes if isinstance(node, Name)))

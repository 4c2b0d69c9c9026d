"""Where a task's inputs go: to which runtime keys, and to its command. This follows names, and evaluates nothing."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property, lru_cache

from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.request.keys import KEYS
from hpcsubmit.shell.names import resource_of, words_of
from hpcsubmit.shell.options import Feed
from hpcsubmit.wdl.calls import Call
from hpcsubmit.wdl.loader import Module
from hpcsubmit.wdl.syntax import (
    Apply,
    Declaration,
    Definition,
    Expression,
    Literal,
    Member,
    Name,
    Placeholder,
    Text,
    children,
    names_in,
)

# The setting of a request for each resource that a name can stand for.
SETTINGS = {
    "threads": "cpu",
    "memory": "memory_mib",
    "gpus": "gpus",
    "gpu_type": "gpu_type",
    "disk": "disk_mib",
    "time": "time_minutes",
    "image": "container",
}
NUMBERS = ("Int", "Float")
_UNIT = lazy_re(r" ?[KMGT]i?B? ?")


@lru_cache(maxsize=1024)
def setting_of(key: str) -> str:
    """Returns what a runtime key gives, or by its name is meant to give."""
    return KEYS[key].setting if key in KEYS else SETTINGS.get(resource_of(key) or key, "")


def stands_for(declaration: Declaration) -> str:
    """Returns the resource that an input gives, by its name and its type."""
    kind = declaration.type.name
    resource = resource_of(declaration.name) if kind in (*NUMBERS, "String") else ""
    if kind == "String" and words_of(declaration.name)[-1:] == ["accelerator"]:  # a kind of device, not a number
        return ""
    return resource if resource in SETTINGS and (kind == "String" or resource not in ("image", "gpu_type")) else ""


class Wiring:
    """The ways of one task's declarations."""

    def __init__(self, task: Definition) -> None:
        self.task = task
        self.declarations = {each.name: each for each in task.body.statements if isinstance(each, Declaration)}
        self._behind: dict[str, set[str]] = {}
        self._choices: dict[str, bool] = {}

    def behind(self, *expressions: Expression | None) -> set[str]:
        """Returns the declarations that these read, directly or through others."""
        found: set[str] = set()
        names = names_in(*filter(None, expressions))
        for name in names:
            if name not in found and (declaration := self.declarations.get(name)):
                found.add(name)
                names += names_in(declaration.expression) if declaration.expression else ()
        return found

    def expressions_of(self, setting: str) -> list[Expression]:
        return [entry.expression for key, entry in self.task.runtime.items() if setting_of(key) == setting]

    def behind_setting(self, setting: str) -> set[str]:
        if setting not in self._behind:
            self._behind[setting] = self.behind(*self.expressions_of(setting))
        return self._behind[setting]

    @cached_property
    def in_command(self) -> set[str]:
        exported = [Name(0, 0, name) for name, each in self.declarations.items() if each.exported]
        return self.behind(self.task.command, *exported)

    @cached_property
    def used(self) -> set[str]:
        """Returns the declarations that the command, the runtime section or an output uses."""
        outputs = [each.expression for each in self.task.outputs.statements if isinstance(each, Declaration)]
        return self.in_command | self.behind(*outputs, *(entry.expression for entry in self.task.runtime.values()))

    @cached_property
    def stray_inputs(self) -> list[tuple[Declaration, str]]:
        """Returns the inputs that stand for a resource and do not reach its runtime key, each with that resource."""
        named = ((each, stands_for(each)) for each in self.task.inputs.values())
        return [(each, kind) for each, kind in named if kind and each.name not in self.behind_setting(SETTINGS[kind])]

    @cached_property
    def fed(self) -> list[str]:
        """Returns the names that the command takes a value from and that stand for a resource, such as `n_cpu`."""
        return list(dict.fromkeys(feed.name for feed in self.feeds(self.task.command))) if self.task.command else []

    @cached_property
    def fed_resources(self) -> set[str]:
        return set(map(resource_of, self.fed))

    def feeds(self, expression: Expression, scaled: bool = False, depth: int = 0) -> Iterator[Feed]:
        """Yields the nearest names that a value is made from and that stand for a resource."""
        match expression:
            case Name() | Member() if resource_of(expression.name):
                yield Feed(expression.name, scaled=scaled)
            case Name() if depth < 3 and (declared := self.declarations.get(expression.name)) and declared.expression:
                yield from self.feeds(declared.expression, scaled, depth + 1)
            case Apply(function="defined" | "length" | "size") | Member():
                pass
            case _:
                function = expression.function if isinstance(expression, Apply) else ""
                for child in children(expression)[1 if function == "if" else 0 :]:
                    yield from self.feeds(child, scaled or function in ("*", "/"), depth)

    def nodes(self, expression: Expression) -> list[Expression]:
        """Returns all parts of an expression, and of the declarations behind it."""
        nodes = [expression, *filter(None, (self.declarations[name].expression for name in self.behind(expression)))]
        for node in nodes:
            nodes.extend(children(node))
        return nodes

    def texts(self, expression: Expression) -> list[str]:
        """Lists the fixed text in an expression, and in the declarations behind it."""
        nodes = self.nodes(expression)
        parts = [node.value for node in nodes if isinstance(node, Literal)]
        parts += [part for node in nodes if isinstance(node, Text) for part in node.parts]
        return [part for part in parts if isinstance(part, str)]

    def has_choice(self, setting: str) -> bool:
        """Says whether an `if` has a say in it."""
        if setting not in self._choices:
            nodes = (node for expression in self.expressions_of(setting) for node in self.nodes(expression))
            self._choices[setting] = any(isinstance(node, Apply) and node.function == "if" for node in nodes)
        return self._choices[setting]

    def memory_unit_of(self, name: str) -> str:
        """Returns the unit in which the request is written, if the two have one source and neither is scaled."""
        own, requests = Name(0, 0, name), self.expressions_of("memory_mib")
        if not self.behind(own) & self.behind_setting("memory_mib"):
            return ""
        nodes = [*self.nodes(own), *self.nodes(requests[0])]
        if any(isinstance(node, Apply) and node.function in ("*", "/", "size") for node in nodes):
            return ""
        return next(
            (text.strip() for text in (*self.texts(own), *self.texts(requests[0])) if _UNIT.fullmatch(text)), ""
        )

    def is_number(self, expression: Expression, depth: int = 0) -> bool:
        """Says whether it gives a number with no unit, even if it is declared as a String."""
        match expression:
            case Literal():
                return type(expression.value) in (int, float)
            case Name() if depth < 10 and (declared := self.declarations.get(expression.name)):
                inner = declared.expression
                return declared.type.name in NUMBERS or bool(inner and self.is_number(inner, depth + 1))
            case Text(parts=(Placeholder() as only,)):
                return self.is_number(only.expression, depth)
            case Apply(function="ceil" | "floor" | "round" | "size" | "min" | "max" | "*" | "/" | "-"):
                return True
            case Apply(function="+" | "if" | "select_first" | "[,]"):
                parts = expression.arguments[1 if expression.function == "if" else 0 :]
                return all(self.is_number(part, depth) for part in parts)
        return False

    def counts_bytes(self, expression: Expression) -> bool:
        """Says whether a number may well be one of bytes: by a name, a large factor, or a size() with no unit."""
        return any(
            (isinstance(node, Name) and "byte" in node.name.lower())
            or (isinstance(node, Literal) and isinstance(node.value, int | float) and node.value >= 1000)
            or (isinstance(node, Apply) and node.function == "size" and len(node.arguments) == 1)
            for node in self.nodes(expression)
        )


def wiring_of(call: Call) -> Wiring:
    return _wiring(call.module, call.task.name)


@lru_cache(maxsize=4096)
def _wiring(module: Module, task: str) -> Wiring:
    return Wiring(module.document.tasks[task])


def siblings(call: Call) -> list[Definition]:
    """Returns the other tasks of its file, or if there are none, of its workflow."""
    for modules in ([call.module], call.top_module.closure):
        if tasks := [task for each in modules for task in each.document.tasks.values() if task is not call.task]:
            return tasks
    return []

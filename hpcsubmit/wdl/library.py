"""Calls into miniwdl's standard library, on known values. miniwdl is imported only if one is needed."""

import io
import json
from collections.abc import Callable
from functools import cache
from typing import IO, Any

from hpcsubmit.wdl.disk import Disk
from hpcsubmit.wdl.values import Fields, FilePath, Unknown, as_json, as_text, joined


def call_library(name: str, arguments: list[Any], disk: Disk) -> Any:
    """Plain data in, plain data or Unknown out. Raises ValueError."""
    if name in ("stdout", "stderr", "glob"):
        return disk.special(name, *arguments)
    content = ""
    if name.startswith("read_"):
        found = disk.read(arguments[0])
        if isinstance(found, Unknown):
            return found
        content = found
    if name == "read_json":
        return json.loads(content)
    if name == "write_lines" and isinstance(arguments[0], list):  # too common to pay for importing miniwdl
        return disk.write(joined("\n", [*arguments[0], ""]), ".txt")
    if name == "write_json":
        return disk.write(json.dumps(as_json(arguments[0])), ".json")
    if name in ("write_object", "write_objects"):  # miniwdl lacks these two
        objects = arguments[0] if name == "write_objects" else arguments
        rows = [list(objects[0]), *(list(map(as_text, each.values())) for each in objects)] if objects else []
        name, arguments = "write_tsv", [rows]
    if name.startswith("write_") and arguments == [[]]:  # an empty array has no type for miniwdl to check
        return disk.write("", ".txt")
    return _call(name, arguments, content, disk)


def _call(name: str, arguments: list[Any], content: str, disk: Disk) -> Any:
    from WDL import Env, Error, Expr

    library = _library()
    if not hasattr(library, name):
        return Unknown(f"needs {name}(), which hpcsubmit does not know")
    library.content, library.disk = content, disk
    position = Error.SourcePosition("", "", 0, 0, 0, 0)
    types: Any = Env.Bindings()
    values: Any = Env.Bindings()
    try:
        for index, argument in enumerate(arguments):
            value = _to_wdl(argument)
            types, values = types.bind(f"a{index}", value.type), values.bind(f"a{index}", value)
        call = Expr.Apply(position, name, [Expr.Ident(position, f"a{index}") for index in range(len(arguments))])
        return _from_wdl(call.infer_type(types, library, check_quant=False).eval(values, library))
    except (Error.ValidationError, Error.MultipleValidationErrors, Error.RuntimeError, AssertionError) as error:
        raise ValueError(str(error) or "wrong arguments") from None


@cache
def _library() -> Any:
    from WDL import StdLib, Value

    class InMemory(StdLib.Base):
        content: str
        disk: Disk

        def _read(self, parse: Callable[[str], Value.Base]) -> Callable[[Value.File], Value.Base]:
            return lambda _: parse(self.content)

        def _write(self, serialize: Callable[[Value.Base, IO[bytes]], None]) -> Callable[[Value.Base], Value.File]:
            def write(value: Value.Base) -> Value.File:
                serialize(value, buffer := io.BytesIO())
                return Value.File(self.disk.write(buffer.getvalue().decode(), ".txt"))

            return write

        def _resolve_source_relative_path(self, filename: str) -> str:
            return filename

        def _join_paths_default_directory(self) -> str:
            return str(self.disk.folder)

    return InMemory("1.2", "/")


def _to_wdl(data: Any) -> Any:
    from WDL import Type, Value

    def common(values: list[Any]) -> Any:
        return Type.unify([value.type for value in values], check_quant=False) if values else Type.Any()

    if isinstance(data, list):
        items = [_to_wdl(item) for item in data]
        return Value.Array(common(items), items)
    if isinstance(data, tuple):
        left, right = map(_to_wdl, data)
        return Value.Pair(left.type, right.type, (left, right))
    if isinstance(data, Fields):
        members = {key: _to_wdl(member) for key, member in data.items()}
        kind = Type.StructInstance("Fields")
        kind.members = {key: member.type for key, member in members.items()}
        return Value.Struct(kind, members)
    if isinstance(data, dict):
        keys, values = [_to_wdl(key) for key in data], [_to_wdl(value) for value in data.values()]
        return Value.Map((common(keys), common(values)), list(zip(keys, values, strict=True)))
    scalars = {bool: Value.Boolean, int: Value.Int, float: Value.Float, str: Value.String, FilePath: Value.File}
    return Value.Null() if data is None else scalars[type(data)](data)


def _from_wdl(value: Any) -> Any:
    from WDL import Value

    match value:
        case Value.Array():
            return [_from_wdl(item) for item in value.value]
        case Value.Pair():
            return tuple(_from_wdl(side) for side in value.value)
        case Value.Map():
            return {_from_wdl(key): _from_wdl(item) for key, item in value.value}
        case Value.Struct():
            return Fields({key: _from_wdl(member) for key, member in value.value.items()})
        case Value.File() | Value.Directory():
            return FilePath(value.value)
    return value.value

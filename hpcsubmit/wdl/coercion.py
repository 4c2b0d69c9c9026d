"""Values made to fit a declared type. What neither Cromwell nor miniwdl would convert becomes a failure."""

import json
from collections.abc import Callable
from typing import Any

from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.model.words import listing
from hpcsubmit.wdl.syntax import Type
from hpcsubmit.wdl.types import ANY, PATH_TYPES, required
from hpcsubmit.wdl.values import (
    NULL,
    FilePath,
    Items,
    LongList,
    Record,
    Unknown,
    Value,
    as_items,
    as_json,
    as_text,
    failure,
    is_long,
    null_failure,
    plain,
)

# Where a file named in the WDL or the inputs is; None for an optional one that is not there.
Locate = Callable[[str, Type], str | Unknown | None]

_INTEGER = lazy_re(r"\s*[-+]?[0-9]{1,19}\s*")
_SCALARS = {"Int": int, "Float": float, "Boolean": bool, "String": str, "File": FilePath, "Directory": FilePath}


def coerce(value: Value, kind: Type, locate: Locate) -> Value:
    """Converts a value to a type.

    `kind` is a resolved type. The items of a container are converted when they are used.
    """
    data = value.data
    if type(data) is _SCALARS.get(kind.name):
        return value
    if isinstance(data, Unknown):
        return value if kind.optional or not data.optional else _with(value, data._replace(optional=False))
    if kind.name in ("Any", "None") or (data is None and kind.optional):
        return value
    if data is None:
        # miniwdl makes a String of it.
        return _with(value, "") if kind.name == "String" else null_failure(f"null is not of type {kind}", value)
    try:
        if is_long(data) and not (isinstance(data, Items) and (data.of_type,) == kind.parameters):
            return _with(value, data.derived((repr(kind), locate), lambda: _converted(value, kind, locate)))
        return _with(value, _converted(value, kind, locate))
    except ValueError:
        return _with(value, failure(f"{_described(data)} is not of type {required(kind)}", value.default_input).data)


def without_absent(value: Value, kind: Type, locate: Locate) -> Value:
    """Makes null of each optional file that is not there. `coerce` does not look again for one that was located."""
    data = value.data
    if type(data) is FilePath:
        return _with(value, None) if kind.optional and locate(data, kind) is None else value
    if not isinstance(data, Items | Record) or not _has_optional_file(kind):
        return value
    if isinstance(data, Items):
        return _with(value, Items(data.length, lambda at: without_absent(data.at(at), kind.parameters[0], locate)))

    def member(key: Any) -> Value:
        of = kind.members[key] if kind.members else kind.parameters[kind.name == "Map" or key == "right"]
        return without_absent(data.at(key), of, locate)

    return _with(value, Record(data.kind, data.keys, member))


def _has_optional_file(kind: Type) -> bool:
    parts = kind.members.values() if kind.members else kind.parameters
    return kind.optional if kind.name in PATH_TYPES else any(map(_has_optional_file, parts))


def as_it_is(path: str, _: Type) -> FilePath:
    """Locates a path that has been located before."""
    return FilePath(path)


def as_number(text: str) -> int | float:
    """Reads a number. Raises ValueError."""
    if _INTEGER.fullmatch(text):
        return int(text)
    if "_" in text:
        raise ValueError(text)
    return float(text)


def _with(value: Value, data: Any) -> Value:
    return Value(data, value.origin, value.default_input)


def _described(data: Any) -> str:
    if isinstance(data, Items):
        return "an array" if data.length else "an empty array"
    return f"a {data.kind}" if isinstance(data, Record) else abridged(data)


def abridged(data: Any) -> str:
    text = json.dumps(data, ensure_ascii=False)
    return text if len(text) <= 60 else f"{text[:60]}..."


def _converted(value: Value, kind: Type, locate: Locate) -> Any:
    data = value.data
    if kind.name == "Array":
        return _array(value, kind, locate)
    if isinstance(data, Record):
        return _record(data, kind, locate)
    if isinstance(data, Items) and kind.name == "String":
        whole = plain(value).data
        return whole if isinstance(whole, Unknown) else json.dumps(as_json(whole))
    if isinstance(data, Items):
        raise ValueError
    if kind.choices is not None and data not in kind.choices:
        choices = listing(kind.choices, joiner="or")
        return failure(f"{abridged(data)} is no choice of {kind.name}, which has {choices}", value.default_input).data
    return data if kind.choices is not None else _scalar(data, kind, locate)


def _array(value: Value, kind: Type, locate: Locate) -> Items:
    (of,) = kind.parameters
    data = as_items(value.data) if of.name == "Pair" else value.data
    items = data if isinstance(data, Items) else Items.of([value])
    if kind.nonempty and not items.length:
        raise ValueError
    if items.of_type == of:
        return items
    converted = Items(items.length, lambda index: coerce(items.at(index), of, locate))
    converted.of_type = of
    return converted


def _scalar(data: Any, kind: Type, locate: Locate) -> Any:
    name = kind.name
    if name == "String":
        return data if type(data) is LongList else str(as_text(data))
    if name in PATH_TYPES and isinstance(data, str):
        return locate(data, kind)
    if name == "Boolean" and data in ("true", "false"):
        return data == "true"
    if name in ("Int", "Float") and not isinstance(data, bool):
        number = as_number(data) if isinstance(data, str) else data
        if name == "Float":
            return float(number)
        if isinstance(number, int) or (isinstance(data, float) and data.is_integer()):  # JSON has one kind of number
            return int(number)
    raise ValueError


def _record(record: Record, kind: Type, locate: Locate) -> Record | Unknown:
    def member(key: Any, of: Type) -> Value:
        if key in record.keys:
            return coerce(record.at(key), of, locate)
        return NULL if of.optional else failure(f"{kind.name} needs a value for `{key}`")

    if kind.name == "Pair":
        return Record("pair", ("left", "right"), lambda key: member(key, kind.parameters[key == "right"]))
    if record.kind == "pair":
        raise ValueError
    if (members := kind.members) is not None and kind.name != "Object":
        return Record("struct", members, lambda key: member(key, members[key]))
    if kind.name == "Object":
        return Record("struct", record.keys, lambda key: member(key, ANY))
    if kind.name != "Map":
        raise ValueError
    keys = {coerce(Value(key), required(kind.parameters[0]), locate).data: key for key in record.keys}
    if unknown := next((key for key in keys if isinstance(key, Unknown)), None):
        return unknown
    return Record("map", keys, lambda key: member(keys[key], kind.parameters[1]))

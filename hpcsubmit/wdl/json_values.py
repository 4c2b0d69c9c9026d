"""Users' values, from JSON, YAML or text, read strictly by the type of their input."""

from __future__ import annotations

import json
import math
import re
from typing import Any

from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.model.units import as_number
from hpcsubmit.model.words import suggestion
from hpcsubmit.wdl.coercion import Locate, abridged
from hpcsubmit.wdl.syntax import Type
from hpcsubmit.wdl.types import PATH_TYPES, TEXT_TYPES
from hpcsubmit.wdl.values import Fields

_WORDS = {"true": True, "false": False}
_YAML_WORDS = _WORDS | {"yes": True, "no": False, "on": True, "off": False}
_DECIMAL_COMMA = {"Float": re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?"), "Int": re.compile(r"[-+]?\d+,00?")}
_GROUPED = lazy_re(r"[-+]?[1-9]\d{0,2}\.\d{3}")
_SPREADSHEET_ERROR = lazy_re(r"#(REF|VALUE|DIV/0|NUM|NULL|SPILL|CALC|FORMULA)!|#NAME\?|Err:5\d\d")


class Unquoted(str):
    """A word of YAML with no quotes around it, which may stand for a number or a Boolean."""


class Cell(str):
    """A cell of a table, which is read by the type that it is given for."""

    _may_group_digits: tuple[str, ...] = ("Int",)  # the types for which 4.000 may be four thousand

    @staticmethod
    def between(delimiter: str) -> type[Cell]:
        return _CellWithDecimalComma if delimiter == ";" else Cell

    def has_no_value_for(self, kind: Type) -> bool:
        """R, pandas and spreadsheets each have a word for a missing value. Where text is required, it may be a name."""
        if kind.name in ("Int", "Float", "Boolean"):
            return self.upper() in ("NA", "N/A", "#N/A", "NAN", "NULL")
        return kind.optional and self in ("NA", "#N/A")

    def read(self, kind: Type) -> Any:
        """Gives JSON data. Raises ValueError."""
        if self.has_no_value_for(kind):
            return None
        if _SPREADSHEET_ERROR.fullmatch(self):
            raise ValueError(f"{self} is a formula with no result; correct it, and save the sheet from a spreadsheet")
        if kind.name in self._may_group_digits and _GROUPED.fullmatch(self):
            raise ValueError(
                f"the point in {self} may mark decimals or thousands; write it with fewer decimals, or with none"
            )
        if kind.name == "Array" and kind.parameters[0].name in TEXT_TYPES and re.match(r"[^\[][^?]*[,;\n]", self):
            items = json.dumps([item.strip() for item in re.split(r"[,;\n]", self)])
            raise ValueError(f"{abridged(str(self))} may be one item or several; write it as JSON, such as {items}")
        return from_text(str(self), kind)


class _CellWithDecimalComma(Cell):
    """Where commas mark decimals, spreadsheets separate cells with semicolons. `1,000` is never taken for the Int 1."""

    _may_group_digits = ("Int", "Float")

    def read(self, kind: Type) -> Any:
        pattern = _DECIMAL_COMMA.get(kind.name)
        return from_text(self.replace(",", "."), kind) if pattern and pattern.fullmatch(self) else super().read(kind)


class _WrongTypeError(Exception):
    pass


def from_text(text: str, kind: Type) -> Any:
    """Returns text from the command line or a sheet, as JSON would have it. One item will do for an array."""
    if kind.name in TEXT_TYPES or kind.choices is not None:
        return text
    if kind.name == "Array" and not text.lstrip().startswith("["):
        return [from_text(text, kind.parameters[0])]
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def from_json(data: Any, kind: Type, locate: Locate) -> Any:
    """Returns plain data of the resolved type. Raises ValueError."""
    if isinstance(data, Cell):
        data = data.read(kind)
    if data is None and kind.optional:
        return None
    if isinstance(data, str) and ("\0" in data or any("\ud800" <= c < "\udc80" for c in data if not data.isascii())):
        raise ValueError("holds a character that no shell or file name can")
    read = _choice if kind.choices is not None else _READERS.get(kind.name, _struct)
    try:
        return read(data, kind, locate)
    except _WrongTypeError:
        raise ValueError(f"{abridged(data)} is not of type {kind}") from None


def untyped(data: Any) -> Any:
    """Converts JSON or YAML data whose type nothing declares."""
    if isinstance(data, dict):
        return Fields({key: untyped(member) for key, member in data.items()})
    if isinstance(data, list):
        return [untyped(item) for item in data]
    if isinstance(data, Unquoted):
        if (number := as_number(data)) is None:
            return _WORDS.get(data.lower(), str(data))
        return int(number) if data.lstrip("+-").isdigit() else float(number)
    return data


def _check(holds: object) -> None:
    if not holds:
        raise _WrongTypeError


def _part(data: Any, kind: Type, locate: Locate, label: str) -> Any:
    try:
        return from_json(data, kind, locate)
    except ValueError as error:
        raise ValueError(f"{label}: {error}") from None


def _string(data: Any, kind: Type, locate: Locate) -> str:
    _check(isinstance(data, str | int | float))
    return str(data) if isinstance(data, str) else json.dumps(data)


def _path(data: Any, kind: Type, locate: Locate) -> Any:
    _check(isinstance(data, str) and (data or kind.optional))
    return locate(data, kind) if data else None


def _boolean(data: Any, kind: Type, locate: Locate) -> bool:
    word, words = str(data).strip().lower(), _YAML_WORDS if isinstance(data, Unquoted) else _WORDS
    _check(word in words)
    return words[word]


def _number(data: Any, kind: Type, locate: Locate) -> int | float:
    if kind.name == "Float" and isinstance(data, float) and math.isfinite(data):
        return data
    number = data if type(data) is int and abs(data) < 1e30 else as_number(data)
    if number is None or (kind.name == "Int" and number.denominator != 1):
        raise _WrongTypeError
    return int(number) if kind.name == "Int" else float(number)


def _choice(data: Any, kind: Type, locate: Locate) -> str:
    _check(isinstance(data, str))
    if (name := data.removeprefix(f"{kind.name}.")) not in (choices := kind.choices or {}):
        raise ValueError(f"{kind.name} has no choice `{data}`; {suggestion(data, choices)}")
    return str(name)


def _array(data: Any, kind: Type, locate: Locate) -> list[Any]:
    _check(isinstance(data, list) and (data or not kind.nonempty))
    return [_part(item, kind.parameters[0], locate, f"item {index + 1}") for index, item in enumerate(data)]


def _map(data: Any, kind: Type, locate: Locate) -> dict[Any, Any]:
    _check(isinstance(data, dict))
    of_keys, of_items = kind.parameters
    return {_part(key, of_keys, locate, "a key"): _part(item, of_items, locate, key) for key, item in data.items()}


def _pair(data: Any, kind: Type, locate: Locate) -> tuple[Any, ...]:
    _check(isinstance(data, dict) and sorted(map(str.lower, data)) == ["left", "right"])
    sides = sorted((key.lower(), side) for key, side in data.items())
    return tuple(_part(side, of, locate, key) for (key, side), of in zip(sides, kind.parameters, strict=True))


def _struct(data: Any, kind: Type, locate: Locate) -> Any:
    _check(isinstance(data, dict))
    if (members := kind.members) is None:
        return untyped(data)
    if extra := next((key for key in data if key not in members and not key.startswith("#")), None):
        raise ValueError(f"{kind.name} has no member `{extra}`; {suggestion(extra, members)}")
    return Fields({key: _part(data.get(key), of, locate, key) for key, of in members.items()})


_READERS = {
    "String": _string,
    "Boolean": _boolean,
    "Int": _number,
    "Float": _number,
    "Array": _array,
    "Map": _map,
    "Pair": _pair,
    "Any": lambda data, *_: untyped(data),  # a struct of an import that is missing
} | dict.fromkeys(PATH_TYPES, _path)

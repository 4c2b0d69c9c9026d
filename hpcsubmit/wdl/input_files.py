"""Inputs files: JSON or YAML, with one set of inputs or a list of them."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from hpcsubmit.fetch.given import folder_of, given_source
from hpcsubmit.model.errors import InputError
from hpcsubmit.model.source import Origin, Place, Source
from hpcsubmit.wdl.inputs import Entry

_NO_OBJECT = 'should hold an object, such as {"name": "value"}'


class InputsFile(NamedTuple):
    """The sets of inputs in one file, and where it stops being strict JSON."""

    sets: list[list[Entry]]
    not_json: InputError | None


def read_inputs(path: str | Path) -> InputsFile:
    return inputs_in(given_source(path), folder_of(path))


def inputs_in(source: Source, folder: Path) -> InputsFile:
    if not source.text.strip():
        raise InputError("is empty", Place(source.path), "for no values, write {}")
    (data, not_json), at, sets = _data(source), 0, []
    for values in data if isinstance(data, list) and data else [data]:
        if not isinstance(values, dict):
            raise InputError(_NO_OBJECT, source.place(at))
        entries = []
        for name, value in values.items():
            start, at = _find_key(source.text, name, at)
            if not name.startswith(("#", "//")):  # comments, by custom
                entries.append(Entry(name, value, Origin(source, start, at, "input", name), folders=(folder,)))
        sets.append(entries)
    return InputsFile(sets, not_json)


def _find_key(text: str, name: str, after: int) -> tuple[int, int]:
    start = after
    while (start := text.find(name, start)) >= 0 and name:
        if colon := re.compile(r"""(["']?)\s*:""").match(text, start + len(name)):
            return max(0, start - len(colon[1])), colon.end(1)
        start += 1
    return after, after


def _data(source: Source) -> tuple[Any, InputError | None]:
    """miniwdl reads every inputs file as YAML, which also takes JSON with comments or a last comma."""
    try:
        return _json(source), None
    except _NotJsonError as json_error:
        from hpcsubmit.wdl.yaml_data import CommentError, read_yaml

        try:
            return read_yaml(source), json_error
        except InputError as error:
            if source.text.lstrip().startswith(("{", "[")) and not isinstance(error, CommentError):
                raise json_error from None
            raise


class _NotJsonError(InputError):
    pass


def parse_json(source: Source, start: int = 0, end: int | None = None) -> dict[str, Any]:
    """Reads one JSON object."""
    if not isinstance(data := _json(source, start, end), dict):
        raise InputError(_NO_OBJECT, source.place(start))
    return data


def _json(source: Source, start: int = 0, end: int | None = None) -> Any:
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        members: dict[str, Any] = {}
        for key, value in pairs:
            if key in members and members[key] != value and not key.startswith("#"):
                at = source.text.rfind(json.dumps(key), start, end)
                raise InputError(f"`{key}` is given twice, with different values", source.place(at))
            members[key] = value
        return members

    try:
        return json.loads(source.text[start:end], object_pairs_hook=unique)
    except json.JSONDecodeError as error:
        at = min(start + error.pos, len(source.text.rstrip()) - 1)
        raise _NotJsonError(f"is not valid JSON: {error.msg}", source.place(at, at + 1)) from None
    except (RecursionError, ValueError):
        raise InputError("holds a value that is too deep or too large", Place(source.path)) from None

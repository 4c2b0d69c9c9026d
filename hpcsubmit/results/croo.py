"""The definition file of croo, with which ENCODE's pipelines say which files of their calls are the results."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, Any

from hpcsubmit.flow.outputs import Outputs
from hpcsubmit.model.errors import InputError
from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.model.source import Source
from hpcsubmit.results.patterns import OutputFile, checked_path
from hpcsubmit.wdl.loader import Module
from hpcsubmit.wdl.syntax import Definition

if TYPE_CHECKING:
    from jinja2.environment import TemplateExpression

_NOT_CALLS = ("inputs", "task_graph_template")
_EXPRESSION = lazy_re(r"\$\{(.*?)\}")
# These are the numbers of a call's shards, the outermost first.
_SHARD_NAMES = "ijklmno"
_FUNCTIONS = {"str": str, "int": int, "len": len}


def named_definition(module: Module, workflow: Definition) -> str:
    """Gives the path or the URL that a workflow names. Early pipelines have it in a comment."""
    in_comment = re.search(r"^[ \t]*#[ \t]*CROO[ \t]+out_def[ \t]+(\S+)", module.source.text, re.M)
    return str(workflow.meta.get("croo_out_def") or (in_comment[1] if in_comment else ""))


class CrooPattern:
    """A path from a sample's folder. croo runs its expressions as Python; here they can only compute a name."""

    def __init__(self, text: str) -> None:
        """Reads a pattern. Raises ValueError, with the end of a sentence about the pattern."""
        pieces = _EXPRESSION.split(text)
        checked_path("x".join(pieces[::2]))
        self._parts = [_compiled(piece) if number % 2 else piece for number, piece in enumerate(pieces)]

    def __call__(self, file: OutputFile) -> str:
        """Returns a file's path. Raises ValueError if it gives no path for this file."""
        shards = tuple(number for numbers in file.shards for number in numbers or [-1])
        numbers = (None if number < 0 else number for number in shards)
        names = dict.fromkeys(_SHARD_NAMES) | dict(zip(_SHARD_NAMES, numbers, strict=False)) | _FUNCTIONS
        names |= {"basename": file.name, "dirname": os.path.dirname(file.path), "full_path": file.path}
        try:
            texts = [part if isinstance(part, str) else str(part(shard_idx=shards, **names)) for part in self._parts]
        except Exception as error:  # an expression can raise whatever Python's operators do
            raise ValueError(f"cannot be worked out: {error}") from None
        return checked_path("".join(texts))


@cache
def _compiled(expression: str) -> TemplateExpression:
    """Jinja's expressions are Python's, as far as names of files go, and it has a sandbox."""
    from jinja2 import StrictUndefined, TemplateError
    from jinja2.sandbox import SandboxedEnvironment

    try:
        return SandboxedEnvironment(undefined=StrictUndefined).compile_expression(expression, undefined_to_none=False)
    except TemplateError as error:
        raise ValueError(f"has an expression that cannot be read: {error}") from None


def read_definition(source: Source) -> dict[str, dict[str, CrooPattern]]:
    """Gives the patterns by the full name of their call, and then by their output. Raises InputError."""
    try:
        data = json.loads(source.text)
    except json.JSONDecodeError as error:
        raise InputError(f"is not valid JSON: {error.msg}", source.place(error.pos, error.pos + 1)) from None
    patterns: dict[str, dict[str, CrooPattern]] = {}
    for call, outputs in _entries(data, source):
        for output, entry in _entries(outputs, source, call):
            if isinstance(entry, dict) and entry.get("path") is None:
                continue
            place = source.place_of(call, output)
            if not isinstance(entry, dict) or not isinstance(entry["path"], str):
                raise InputError(f'`{call}.{output}` needs an object such as {{"path": "qc/${{basename}}"}}', place)
            try:
                patterns.setdefault(call, {})[output] = CrooPattern(entry["path"])
            except ValueError as error:
                raise InputError(f"the path of `{call}.{output}` {error}", place) from None
    return patterns


def _entries(data: Any, source: Source, *keys: str) -> list[tuple[str, Any]]:
    if not isinstance(data, dict):
        raise InputError("is no definition of croo's, which has an object for each call", source.place_of(*keys))
    return [(name, entry) for name, entry in data.items() if keys or name not in _NOT_CALLS]


def files_by_name(outputs: Outputs) -> Iterator[tuple[str, str]]:
    """Yields each file of a call under croo's name for it, which goes on through structs, maps and pairs."""
    for output, paths in outputs.paths.items():
        files = set(paths)
        yield from ((name, text) for name, text in _texts_in(outputs.data[output], output) if text in files)


def _texts_in(data: Any, name: str) -> Iterator[tuple[str, str]]:
    if isinstance(data, str):
        yield name, data
    elif isinstance(data, list):
        for item in data:
            yield from _texts_in(item, name)
    elif isinstance(data, dict):
        for key, member in data.items():
            yield from _texts_in(member, f"{name}.{key}")

"""What a row keeps of each of its calls, so that its results can be laid out and described without a second walk."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from hpcsubmit.flow.outputs import Outputs
from hpcsubmit.flow.stored import StoredResult
from hpcsubmit.model.json_data import to_json
from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.model.secrets import is_secret_name
from hpcsubmit.wdl.disk import WRITTEN
from hpcsubmit.wdl.expressions import guarded
from hpcsubmit.wdl.loader import Module
from hpcsubmit.wdl.scopes import Scope
from hpcsubmit.wdl.syntax import Body, CallStatement, Declaration, Section
from hpcsubmit.wdl.values import FilePath, Unknown, as_json, as_text

# Each shard of a scatter may be given all the values of another. Of a longer array, a shard notes only the length.
_MOST_VALUES = 100
_SHARD_NUMBER = lazy_re(r"-(\d+)(?=-|$)")
_NAMING_MEMBER = lazy_re(r"(.*_)?(name|id|sample)", re.I)
# A record has this for its call's folder, which most of its paths begin with. JSON has no such character of its own.
_OWN_FOLDER = "\t"


class CallRecord(NamedTuple):
    """One call of a task or of a sub-workflow, or the row's own workflow."""

    call: str
    spot: str  # its folder, from the row's
    items: list[dict[str, str]]  # of the scatters around it, as `item_names` gives them
    inputs: dict[str, Any]
    outputs: Outputs | None = None  # None if it has failed
    folder: str = ""  # of the attempt that gave its result
    stamps: Mapping[str, str] = {}  # of its outputs' paths
    image: str = ""
    is_reused: bool = False
    is_workflow: bool = False

    @property
    def shards(self) -> list[list[int]]:
        """Gives the numbers of its shards in each workflow on the way to it."""
        return [list(map(int, _SHARD_NUMBER.findall(step))) for step in self.spot.split("/")[1:]]

    @classmethod
    def begun(cls, scope: Scope, spot: str, written_folder: str) -> CallRecord:
        """Takes the scope of a task or of a workflow, whose inputs all have values."""
        definition, inputs = scope.frame.definition, {}
        items = items_around(scope)
        for name, statement in definition.body.names.items():
            if name in definition.inputs or (isinstance(statement, Declaration) and is_secret_name(name)):
                data = guarded(scope.lookup, name).data
                if items and isinstance(data, list | dict) and len(data) > _MOST_VALUES:
                    inputs[name] = f"({len(data):,} values)"
                elif isinstance(data, FilePath):
                    inputs[name] = data.replace(WRITTEN, f"{written_folder}/")
                elif not isinstance(data, Unknown):
                    inputs[name] = as_json(data)
        return cls(scope.frame.path, spot, items, inputs, is_workflow=not definition.command)

    def as_line(self) -> str:
        folder = to_json(self.folder)[1:-1]
        return folder + _OWN_FOLDER + (to_json(self).replace(folder, _OWN_FOLDER) if folder else to_json(self))

    @classmethod
    def of_line(cls, line: str) -> CallRecord:
        folder, _, rest = line.partition(_OWN_FOLDER)
        fields = json.loads(rest.replace(_OWN_FOLDER, folder))
        fields[4] = fields[4] and Outputs(*fields[4])
        return cls(*fields)


def record_lines(result: StoredResult) -> list[str]:
    """Gives the records of a row. A result of format 1 has only the name and the folder of each call."""
    if result.records:
        return result.records
    no_outputs = Outputs({}, {})
    return [CallRecord(call, spot_of(folder), [], {}, no_outputs, folder).as_line() for call, folder in result.calls]


def spot_of(folder: str) -> str:
    """Gives the part of a call's folder that says where in its row the call is."""
    return "".join(re.findall(r"/call-[^/]+", folder.rpartition("miniwdl/")[2]))


def items_around(scope: Scope) -> list[dict[str, str]]:
    """Gives the item of each scatter that a call is in, the outermost first."""
    if not scope.frame.caller:
        return []
    statement, caller = scope.frame.caller
    scatters = scatters_around(caller.frame.module)[statement.start_pos]
    own = [item_names(guarded(caller.lookup, each.variable).data) for each in scatters]
    return [*items_around(caller), *own]


def item_names(item: Any) -> dict[str, str]:
    """Gives the names by which a scatter's item may stand in a path: its own under "", and those of its members."""
    if isinstance(item, tuple):
        item = {"left": item[0], "right": item[1]}
    if isinstance(item, dict):
        members = {as_text(key): item_names(member)[""] for key, member in item.items()}
        naming = (name for key, name in members.items() if _NAMING_MEMBER.fullmatch(key))
        return members | {"": next(filter(None, [*naming, *members.values()]), "")}
    if isinstance(item, list):
        return item_names(item[0] if item else None)
    return {"": os.path.basename(item) if isinstance(item, FilePath) else as_text(item)[:200]}


@lru_cache(maxsize=256)
def scatters_around(module: Module) -> dict[int, tuple[Section, ...]]:
    """Gives the scatters around each call of a file's workflow, the outermost first, by the call's position."""
    assert module.document.workflow
    return dict(_scatters_in(module.document.workflow.body, ()))


def _scatters_in(body: Body, outside: tuple[Section, ...]) -> Iterator[tuple[int, tuple[Section, ...]]]:
    for statement in body.statements:
        if isinstance(statement, CallStatement):
            yield statement.start_pos, outside
        elif isinstance(statement, Section):
            yield from _scatters_in(statement.body, (*outside, statement) if statement.variable else outside)

"""One call of a task: its runtime attributes, and on demand its command, its files and its outputs."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from hpcsubmit.model.copies import copy_without
from hpcsubmit.model.errors import HpcsubmitError
from hpcsubmit.model.reasons import Reason
from hpcsubmit.model.request import Attribute
from hpcsubmit.model.source import Origin, Place
from hpcsubmit.request.keys import KEYS
from hpcsubmit.shell.quoting import quote
from hpcsubmit.wdl.disk import WRITTEN, FinishedOutputs
from hpcsubmit.wdl.expressions import bind, fill, guarded
from hpcsubmit.wdl.file_lists import FileList, file_lists, fingerprint
from hpcsubmit.wdl.loader import Module
from hpcsubmit.wdl.scopes import Frame, Scope
from hpcsubmit.wdl.sketch import Sketch, pieces_of, shared_sketch
from hpcsubmit.wdl.syntax import CallStatement, Declaration, Definition, Expression, Literal, Placeholder, Text
from hpcsubmit.wdl.task_value import task_value, to_the_byte, uses_task
from hpcsubmit.wdl.values import LongList, Unknown, Value, sketch_of, with_files

_TIMES_WITHOUT_UNIT = [name for name, key in KEYS.items() if key.setting == "time_minutes" and not key.bare]


class InputFile(NamedTuple):
    """A file or a folder that a task is given."""

    name: str  # of the declaration
    path: str
    origin: Origin | None


class InputList(NamedTuple):
    """Some of the files of one declaration. Shards that are given the same long array have the same `files`."""

    name: str
    files: FileList
    origin: Origin | None

    def as_files(self, paths: Iterable[str]) -> Iterator[InputFile]:
        return (InputFile(self.name, path, self.origin) for path in paths)


class TaskCommand(NamedTuple):
    """A task's command, ready to be written."""

    text: str
    written: dict[str, str]  # the files of write_lines() and similar, by name
    missing: tuple[str, ...]


class Call:
    """One call of a task, or a task by itself. `previous` is what its earlier attempt got, if this is a retry."""

    def __init__(
        self,
        scope: Scope,
        keys: Container[str],
        attempt: int = 0,
        previous: dict[str, Any] | None = None,
        instance: str = "",
    ) -> None:
        """`instance` tells it from the other shards of a running workflow."""
        frame = scope.frame
        self.scope = scope
        self.name = frame.path
        self.task = frame.definition
        self.module = frame.module
        self.attempt = attempt
        self._keys, self._instance = keys, instance
        # Set by whoever places the job: `task.cpu` and similar, as far as they are known.
        self.granted: Callable[[], dict[str, Any]] = dict
        self._ended: dict[str, int] = {}
        if "task" not in self.task.body.names and self.module.document.since("1.2"):
            scope.values["task"] = task_value(self.task, instance or self.name, attempt, previous or {}, self._later)
        constants = _constant_attributes(self.module, self.task.name)
        self.attributes = {key: constants.get(key) or self._attribute(key) for key in self.task.runtime if key in keys}
        self.from_inputs = frame.given.runtime.get(self.name, {})
        self.from_command_line = frame.given.command_line.get(self.name, {})
        self.told_apart_by: tuple[str, ...] = ()
        # Set when the whole workflow has been expanded.
        self.shards: int | None = 1
        self.shards_unknown = ""

    def _later(self) -> dict[str, Any]:
        asked = self.attributes.get("memory")
        return to_the_byte(self.granted(), asked and asked.value) | self._ended

    @property
    def may_differ_on_retry(self) -> bool:
        if not self.module.document.since("1.2"):
            return False
        parts = (*self.task.runtime.values(), *self.task.body.statements, *self.task.outputs.statements)
        expressions = (part.expression for part in parts if not isinstance(part, CallStatement) and part.expression)
        return uses_task(self._template, *expressions)

    def retry(self) -> Call | None:
        """Returns its next attempt, if that may differ from this one."""
        if not self.may_differ_on_retry:
            return None
        scope = Scope(self.scope.frame, self.scope.body, self.scope.disk)
        return Call(scope, self._keys, self.attempt + 1, self._later(), self._instance)

    def within(self, scope: Scope) -> Call:
        """Gives the same call with the same request, whose declarations are evaluated again in another scope."""
        other = copy_without(self, "_filled", "sketch", "file_lists")
        other.scope = scope
        if "task" in self.scope.values:
            scope.values["task"] = self.scope.values["task"]
        return other

    def forget(self) -> None:
        """Cuts the circles of references that it is in, so that its memory is free as soon as its last user is gone."""
        self.forget_job()
        self.scope.values.clear()

    def forget_job(self) -> None:
        """Lets go of the job that it was placed as, and with that of the job's request."""
        self.granted = dict

    def supposing(self, values: dict[str, Any], size: int | None = None) -> Call:
        """Returns the same call, if these declarations had these values, and each file that is not
        here had this size.
        """
        disk = replace(self.scope.disk, assumed_size=size) if size else self.scope.disk
        scope = Scope(replace(self.scope.frame, differences={}), self.scope.body, disk)
        scope.values.update({name: Value(data) for name, data in values.items()})
        return Call(scope, self._keys)

    def _attribute(self, key: str) -> Attribute:
        expression = self.task.runtime[key].expression
        value = guarded(bind, expression, self.scope, "runtime key", key)
        origin = value.origin or Origin(
            self.module.source, expression.start_pos, expression.end_pos, "runtime key", key
        )
        if isinstance(value.data, Unknown):
            fault = value.data.fault
            return Attribute(None, origin, value.data.reason, value.data.broken, fault.place if fault else None)
        attribute = Attribute(value.data, origin)
        if _is_constant(expression):
            _constant_attributes(self.module, self.task.name)[key] = attribute
        return attribute

    def attribute(self, key: str) -> Attribute | None:
        """Returns any runtime key, as the inputs file and the task give it."""
        if key in self.from_inputs or key in self.attributes:
            return self.from_inputs.get(key) or self.attributes[key]
        return self._attribute(key) if key in self.task.runtime else None

    def _frames(self) -> list[Frame]:
        frames = [self.scope.frame]
        while caller := frames[-1].caller:
            frames.append(caller[1].frame)
        return frames

    @property
    def top(self) -> Definition:
        """Returns the workflow that everything started from, or the task if it stands alone."""
        return self._frames()[-1].definition

    @property
    def top_module(self) -> Module:
        """Returns the file that everything started from."""
        return self._frames()[-1].module

    @property
    def statements(self) -> list[tuple[str, int]]:
        """Returns the file and position of each call statement that leads here."""
        return [(f.caller[1].frame.module.location, f.caller[0].start_pos) for f in self._frames() if f.caller]

    @property
    def stated(self) -> list[dict[str, Attribute]]:
        return [self.from_inputs, self.attributes]

    @property
    def signature(self) -> tuple[object, ...]:
        """Returns a value that is equal for shards that ask for the same."""
        values = [repr(attribute.value) for attribute in self.attributes.values()]
        # The names that a bare time comes through may give it its unit.
        times = filter(None, map(self.attributes.get, _TIMES_WITHOUT_UNIT))
        names = [step.name for time in times for step in time.origin.trail()]
        return (self.name, *values, *names, *self.told_apart_by)

    @property
    def place(self) -> Place:
        """Returns the place of the task's name."""
        return self.module.place(self.task)

    def key_place(self, key: str) -> Place:
        entry = self.task.runtime[key]
        return self.module.source.place(entry.start_pos, entry.end_pos)

    def value(self, name: str) -> Value:
        return guarded(self.scope.lookup, name)

    def is_passed(self, name: str) -> bool:
        """Says whether an input has its value from the caller or from the user, and not from its default."""
        frame = self.scope.frame
        return f"{frame.path}.{name}" in frame.given.values or bool(frame.caller and name in frame.caller[0].arguments)

    def fingerprint(self, name: str) -> Any:
        """Gives short data that is equal for equal values of a declaration."""
        data = self.value(name).data
        return data if isinstance(data, Unknown) else fingerprint(self.scope.lookup(name))

    # The command

    @property
    def _template(self) -> Text:
        assert self.task.command
        return self.task.command

    @property
    def placeholders(self) -> list[str]:
        """Returns the text of each placeholder of the command, in order."""
        return [sketch_of(value) for _, value in self._filled]

    @cached_property
    def _filled(self) -> list[tuple[Placeholder, Value]]:
        parts, scope = self._template.parts, self.scope
        return [(part, guarded(fill, part, scope)) for part in parts if not isinstance(part, str)]

    @cached_property
    def sketch(self) -> Sketch:
        texts = (text.abridged if isinstance(text, LongList) else text for text in self.placeholders)
        return shared_sketch(self.module, self.task.name, tuple(texts))

    @property
    def partial_command(self) -> str:
        """Returns the command as far as it is known and with long lists cut short, for reading rather than running."""
        return self.sketch.text

    def command(self, written_folder: Path | str) -> TaskCommand:
        """Returns the command that is to run.

        What is unknown stays as its placeholder, and is listed as missing. What no input can fix is an error.
        """
        declared = [(each, self.value(each.name)) for each in self.declarations]
        missing = self._missing([*declared, *self._filled])
        exports = {each.name: sketch_of(value) for each, value in declared if each.exported}
        body, folder = self._body(), f"{written_folder}/"
        lines = [f"export {name}={quote(text.replace(WRITTEN, folder))}" for name, text in exports.items()]
        text = "\n".join([*lines, body.strip().replace(WRITTEN, folder)]) + "\n"
        written = self.scope.disk.written_for(body + "".join(exports.values()), written_folder)
        return TaskCommand(text, written, missing)

    def _body(self) -> str:
        """Gives the whole command. A placeholder whose value is unknown stays as the WDL has it."""
        source = self.module.source.text
        texts = (
            source[part.start_pos : part.end_pos] if isinstance(value.data, Unknown) else sketch_of(value)
            for part, value in self._filled
        )
        return "".join(text for _, text in pieces_of(self._template, texts))

    def _missing(self, values: list[tuple[Declaration | Placeholder, Value]]) -> tuple[str, ...]:
        """Gives what must still be given for the task's inputs, its exports and its command.

        Raises HpcsubmitError for a value that no input can fix.
        """
        needed = []
        for node, value in values:
            if not isinstance(data := value.data, Unknown):
                continue
            if data.broken:
                place = data.fault and data.fault.place
                raise HpcsubmitError(f"{self.name}: {data.reason}", place or self.module.place(node))
            if isinstance(node, Placeholder) or node.exported or node.name in self.task.inputs:
                needed.append(Reason.of(data.reason).needed)
        return tuple(dict.fromkeys(needed))

    # Files

    @property
    def declarations(self) -> list[Declaration]:
        return _declarations(self.module, self.task.name)

    @cached_property
    def file_lists(self) -> list[InputList]:
        """Returns the known input files, local and remote."""
        found = []
        for name in self.module.file_declarations[self.task.name]:
            if not isinstance((value := self.value(name)).data, Unknown):
                found += [InputList(name, files, value.origin) for files in file_lists(self.scope.lookup(name))]
        return found

    @property
    def files(self) -> list[InputFile]:
        """Returns the same files, one by one. For the shards of a call, `files_of` is quicker."""
        return [file for each in self.file_lists for file in each.as_files(each.files.paths)]

    @property
    def remote_files(self) -> list[InputFile]:
        return [file for each in self.file_lists for file in each.as_files(each.files.remote)]

    def outputs(self, disk: FinishedOutputs, return_code: int | None) -> dict[str, Any]:
        """Reads the outputs of a job that has ended, as plain data. Raises HpcsubmitError for one that it lacks."""
        if return_code is not None:
            self._ended["return_code"] = return_code
        record, results = self.scope.outputs(disk), {}
        for name in record.keys:
            data = guarded(record.at, name).data
            if isinstance(data, Unknown):
                place = self.module.place(self.task.outputs.names[name])
                raise HpcsubmitError(f"output `{name}`: {data.fault.message if data.fault else data.reason}", place)
            results[name] = with_files(data, disk.moved)
        return results


@lru_cache(maxsize=4096)
def _declarations(module: Module, task: str) -> list[Declaration]:
    return [each for each in module.document.tasks[task].body.statements if isinstance(each, Declaration)]


@lru_cache(maxsize=4096)
def _constant_attributes(module: Module, task: str) -> dict[str, Attribute]:
    """Gives the attributes that are the same for all calls of a task. The first call fills them in."""
    return {}


def _is_constant(expression: Expression) -> bool:
    is_plain_text = isinstance(expression, Text) and all(isinstance(part, str) for part in expression.parts)
    return is_plain_text or isinstance(expression, Literal)


def files_of(calls: Iterable[Call]) -> Iterator[tuple[Call, InputFile]]:
    """Yields the files of several calls. A list that shards of one call share comes only with the first of them."""
    seen = set()
    for call in calls:
        for each in call.file_lists:
            if (kind := (call.name, each.name, each.files.key)) not in seen:
                seen.add(kind)
                yield from ((call, file) for file in each.as_files(each.files.paths))

"""Cromwell's ConfigBackend: declared attributes and a submit command, which are draft-2 WDL. Caper uses it too."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

from hpcsubmit.engines.base import Engine, Objection, Prediction, SentFlags
from hpcsubmit.engines.commands_as_wdl import PROVIDED, command_faults, declaration_faults, parse_command
from hpcsubmit.engines.places import Places
from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.model.request import Attribute
from hpcsubmit.model.source import Origin
from hpcsubmit.model.units import as_number, parse_size, unit_bytes
from hpcsubmit.model.words import UNKNOWN
from hpcsubmit.request.keys import KEYS
from hpcsubmit.request.parsers import image_reference
from hpcsubmit.schedulers.submit_command import SubmitCommand, read_submit_commands
from hpcsubmit.system.cache import Cache
from hpcsubmit.wdl.analysis import Options, unfold
from hpcsubmit.wdl.calls import Call
from hpcsubmit.wdl.inputs import Given
from hpcsubmit.wdl.syntax import Declaration, Type
from hpcsubmit.wdl.values import Unknown, Value, as_json, as_text

_MEMORY = lazy_re(r"memory(?:_([kmgt]i?b?))?", re.I)
_CROMWELL_SIZE = lazy_re(r"[0-9]{1,20}(\.[0-9]{1,20})?\s*([KMGT]i?B?|B)")
_ARITHMETIC = lazy_re(r"\$\(expr (\d{1,20}) (\\?[-+*/]) (\d{1,20})\)|\$\(\( ?(\d{1,20}) ?([-+*/]) ?(\d{1,20}) ?\)\)")
_FLOAT = lazy_re(r"\d+\.\d{6}(?!\d)")


def is_ours(submit: str) -> bool:
    return bool(re.search(r"hpcsubmit\S* hook submit", submit))


class BackendTemplate:
    """One submit command, with the attributes that it is given. Raises MalformedError if they are not WDL."""

    script: str | None = None  # the word after the flags, where that is known

    def __init__(
        self,
        engine: Engine,
        key: str,
        submit: str,
        attributes: str,
        defaults: Mapping[str, Any],
        places: Places,
        cache: Cache,
    ) -> None:
        self.engine, self.key, self.defaults, self.places = engine, key, defaults, places
        self.is_ours = is_ours(submit)
        self._submit = submit
        self._module = parse_command(key, submit, attributes, places, cache)
        task = self._written = self._module.document.tasks["submit"]
        self.declared = {name: each for name, each in task.inputs.items() if name not in PROVIDED["submit"]}
        provided = {name: Declaration(-1, -1, name, Type("String"), None) for name in PROVIDED["submit-docker"]}
        inputs = task.inputs | provided
        self._task = task._replace(inputs=inputs, body=task.body._replace(names=dict(inputs)))
        self._texts: dict[str, str] = {}
        self._commands: dict[str, list[SubmitCommand]] = {}
        self.keys = {_key(name) for name in self.declared}
        self._code = re.sub(r""""[^"]*"|'[^']*'""", "_", " ".join(re.findall(r"\$\{[^}]*", submit)))
        sent = {_key(name) for name in re.findall(r"\w+", self._code) if name in self.declared}
        self.reads = {KEYS[key].setting: key for key in reversed(KEYS) if key in sent}

    @property
    def faults(self) -> Iterator[Objection]:
        title = self.engine.title
        yield from command_faults(self.key, self._written, self.places, title)
        yield from declaration_faults(self._written, self.places, title)
        # Cromwell makes an Int memory attribute a Long, which has no operators.
        for name, declaration in self.declared.items():
            operation = rf"[-+*/] *{name}\b|\b{name} *[-+*/]"
            if _key(name) == "memory" and declaration.type.name == "Int" and re.search(operation, self._code):
                message = f"{title} fails every job here: it cannot join or calculate with the Int `{name}`"
                help = f"write `${{{name}}}` by itself, and calculate in shell"
                yield Objection(message, help, self.places.of(operation))
        if re.search(r"^[^#\n]*(?<!\\)\\[ \t]+\n\s*\S", self._submit, re.M):
            message = "there is a space after this backslash, so the shell ends the command here"
            yield Objection(message, "remove the space", self.places.of(r"(\\)[ \t]+$"), "backend-fault")

    def predict(self, call: Call) -> Prediction:
        objections: list[Objection] = []
        values: dict[str, Any] = {}
        for name, declaration in self.declared.items():
            attribute = call.attribute(key := _key(name))
            try:
                values[name] = self._value(declaration, attribute, self.defaults.get(key))
            except ValueError as error:
                values[name] = Unknown("is refused")
                cause, fix = error.args
                place = attribute.origin.place if attribute else call.place
                objections.append(
                    Objection(f"{self.engine.title} {cause}", f"{fix}, or {self.engine.use_hpcsubmit_advice}", place)
                )
        if self.is_ours:
            return Prediction(objections=objections, defaults=self._default_attributes, keys=self.keys)
        text = self._filled(values)
        prediction = self._read(text)
        prediction.objections, prediction.keys = objections, self.keys
        if prediction.submission:
            self._point_to_defaults(prediction.submission, [name for name, value in values.items() if value is None])
        return prediction

    def sent_with(self, values: Mapping[str, Any]) -> Prediction:
        """Says what is sent if some attributes have these values, and the others their defaults."""
        return self._read(self._filled(dict.fromkeys(self.declared) | dict(values)))

    def has_default(self, key: str) -> bool:
        return key in self.declared and bool(self.declared[key].expression or self.defaults.get(key))

    def _point_to_defaults(self, sent: SentFlags, unset: list[str]) -> None:
        """A value that no task gave is written in its declaration: `Int minutes = 600`."""
        for name in (name for name in unset if self.declared[name].expression):
            place = self.places.in_value("runtime-attributes").of(rf'\b{name} *= *"?([^"\s]+)')
            for index, word in enumerate(sent.words if place.line else ()):
                if word.rpartition("=")[2] == place.marked and sent.places[index].marked != word:
                    sent.places[index] = place

    @cached_property
    def _default_attributes(self) -> dict[str, Attribute]:
        """Returns all default attributes but the queue, which the hook takes only for jobs that fit there."""
        source = self.engine.source
        return {
            key: Attribute(value, Origin(source, *source.find(key), "engine default", key))
            for key, value in self.defaults.items()
            if key in self.keys and key != "slurm_partition"
        }

    def _value(self, declaration: Declaration, attribute: Attribute | None, default: Any) -> Any:
        """Returns the value that Cromwell gives an attribute. Raises ValueError(cause, fix)."""
        key, kind = _key(declaration.name), declaration.type
        if attribute and attribute.unknown:
            return Unknown(attribute.unknown, optional=False)
        if attribute and attribute.value is not None:
            return _as_declared(attribute.value, declaration)
        if attribute and kind.name == "String":
            return ""
        if attribute and kind.name == "Int":
            raise ValueError(f"refuses a null `{key}`", "give it a value with select_first()")
        if default is not None:
            return _as_declared(default, declaration)
        # Cromwell overlooks the `?` of a memory attribute.
        if not declaration.expression and (key == "memory" or not kind.optional):
            raise ValueError(f"refuses a task with no `{key}`", f"add `{key}` to the task")
        return None

    def _filled(self, values: dict[str, Any]) -> str:
        """Returns the submit command for these values. Most calls share theirs with another."""
        key = repr([UNKNOWN if isinstance(value, Unknown) else value for value in values.values()])
        if key not in self._texts:
            values = {name: f"/{name}" for name in PROVIDED["submit-docker"]} | {"job_name": "job"} | values
            given = Given(True, {f"submit.{name}": Value(data) for name, data in values.items() if data is not None})
            (submit,) = unfold(self._module, self._task, given, Options(())).parts.values()
            assert isinstance(submit, Call)
            # Cromwell prints 2.0 where miniwdl prints 2.000000.
            text = _FLOAT.sub(lambda match: str(float(match[0])), submit.partial_command)
            self._texts[key] = _ARITHMETIC.sub(_calculated, text)
        return self._texts[key]

    def _read(self, text: str) -> Prediction:
        if text not in self._commands:
            every = read_submit_commands(text, self.engine.site.scheduler)
            # A further job may only watch the first.
            own = [each for each in every if _runs_script(each)]
            self._commands[text] = own or every
        if not (found := self._commands[text]):
            return Prediction(unchecked="the submit command runs no sbatch, qsub or bsub that could be found")
        if len({_requests(each) for each in found}) > 1:
            return Prediction(unchecked="the submit command chooses between different requests when it runs")
        command = found[0]
        if len({(bool(each.container), each.gpu_passed) for each in found}) > 1:
            command = next((each for each in found if each.container), command)._replace(gpu_passed=None)
        return Prediction(self.engine.submission(command, self.script, self.places), command=command, code=text)


def _runs_script(command: SubmitCommand) -> bool:
    words = [*command.words, *(word.text for each in command.job for word in each.words)]
    return any(re.search(r"/(docker_)?script\b", word) for word in words)


def _requests(command: SubmitCommand) -> tuple[object, ...]:
    flags = command.flags()
    return command.scheduler, flags.cpu, flags.memory_mib, flags.time_minutes, flags.gpus, flags.queue, flags.account


def _key(name: str) -> str:
    """Returns the runtime key that fills a declared attribute."""
    return "memory" if _MEMORY.fullmatch(name) else name


def _calculated(match: re.Match[str]) -> str:
    left, sign, right = (group for group in match.groups() if group is not None)
    a, b = int(left), int(right)
    return str({"+": a + b, "-": a - b, "*": a * b, "/": a // b if b else UNKNOWN}[sign[-1]])


def _as_declared(value: Any, declaration: Declaration) -> Any:
    """Converts a value to the type that the backend declares, as Cromwell does. Raises ValueError(cause, fix)."""
    key, kind = _key(declaration.name), declaration.type.name
    refuses = f"refuses `{key}: {json.dumps(as_json(value))}`"
    if unit := _MEMORY.fullmatch(declaration.name):
        return _as_memory(value, unit[1] or "B", kind, refuses)
    number = as_number(value)
    whole = None
    if number is not None and number.denominator == 1 and not isinstance(value, float):
        whole = int(number)
    if key == "cpu" and (whole is None or whole <= 0):
        raise ValueError(f"{refuses}: it takes only a positive whole number", "round it up with ceil()")
    if kind == "String" and (key in ("container", "docker") or not isinstance(value, list)):
        return str(value) if isinstance(value, float) else as_text(value)
    if kind == "Boolean" and isinstance(value, bool):
        return value
    if kind == "Float" and number is not None:
        return float(number)
    if kind == "Int" and whole is not None:
        return whole
    raise ValueError(f"{refuses}: the backend declares it as {kind}", f"write a value of type {kind}")


def _as_memory(value: Any, unit: str, kind: str, refuses: str) -> Any:
    """Converts a size to the unit in an attribute's name, such as `memory_mb`. Raises ValueError(cause, fix)."""
    is_size = _CROMWELL_SIZE.fullmatch(value) if isinstance(value, str) else as_number(value) is not None
    if not is_size:
        raise ValueError(f"{refuses}: it is no size", 'write a size such as "4 GB", with these capitals')
    size = parse_size(value) / unit_bytes(unit)
    if kind == "Int":
        return int(size)
    return str(size) if kind == "String" else size


def image_of(call: Call, *keys: str) -> str | None:
    """Returns the image under the first of these keys that has one."""
    for attribute in filter(None, map(call.attribute, keys)):
        value = attribute.value[0] if isinstance(attribute.value, list) and attribute.value else attribute.value
        if attribute.unknown or (value and isinstance(value, str)):
            return UNKNOWN if attribute.unknown else image_reference(value)
    return None

"""Cromwell's ConfigBackend: declared attributes and a submit command, which are draft-2 WDL. Caper uses it too."""

from __future__ import annotations

import re
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from hpcsubmit.engines.base import Engine, Objection, Prediction
from hpcsubmit.model.errors import InputError
from hpcsubmit.model.request import Attribute
from hpcsubmit.model.source import Source
from hpcsubmit.model.units import as_number, parse_size
from hpcsubmit.request.commands import invocations
from hpcsubmit.request.readers import image_reference
from hpcsubmit.system.cache import Cache
from hpcsubmit.wdl.analysis import Options, unfold
from hpcsubmit.wdl.calls import Call
from hpcsubmit.wdl.inputs import Given
from hpcsubmit.wdl.loader import Module
from hpcsubmit.wdl.parser import parse
from hpcsubmit.wdl.syntax import Declaration, Type
from hpcsubmit.wdl.values import HOLE, Unknown, Value, as_text

_PROVIDED = ("job_name", "cwd", "out", "err", "script", "job_shell")
_PROVIDED_WITH_DOCKER = ("docker_cwd", "docker_script", "docker_out", "docker_err", "docker_cid")
_MEMORY = re.compile(r"memory_([kmgt]i?b)")
_CROMWELL_SIZE = re.compile(r"\s*\d+(\.\d+)?\s*([KMGT]i?B?|B)\s*")
_ARITHMETIC = re.compile(r"\$\(expr (\d+) (\\?[-+*/]) (\d+)\)|\$\(\( ?(\d+) ?([-+*/]) ?(\d+) ?\)\)")
_PREFIXES = {"sbatch": "#SBATCH", "qsub": r"#PBS|#\$", "bsub": "#BSUB"}
_GPU_TRUE = "`gpu: true` fails before submission on every cluster backend of Cromwell 92 and later"


class BackendTemplate:
    def __init__(self, engine: Engine, attributes: str, submit: str, defaults: Mapping[str, Any], cache: Cache) -> None:
        self.engine = engine
        self.defaults = defaults
        self.is_ours = bool(re.search(r"hpcsubmit\S* hook submit", submit))
        source = Source("the submit command", f"task submit {{\n{attributes}\ncommand <<<\n{submit}\n>>>\n}}")
        try:
            self._module = Module(source.path, source, parse(source, cache))
        except InputError as error:
            line = error.place.text.strip() if error.place else ""
            place = engine.source.place(engine.source.text.find(line[:30]) if line else -1)
            raise InputError(f"the submit command or its attributes are not WDL: {error.message}", place) from None
        task = self._module.document.tasks["submit"]
        self.declared = {name: each for name, each in task.inputs.items() if name not in _PROVIDED}
        provided = {
            name: Declaration(-1, -1, name, Type("String"), None) for name in (*_PROVIDED, *_PROVIDED_WITH_DOCKER)
        }
        inputs = task.inputs | provided
        self._task = task._replace(inputs=inputs, body=task.body._replace(names=dict(inputs)))

    def predict(self, call: Call) -> tuple[Prediction, str]:
        """With the whole text of the submit command."""
        objections: list[Objection] = []
        values = {name: Value(f"/{name}") for name in (*_PROVIDED, *_PROVIDED_WITH_DOCKER)}
        values["job_name"] = Value(f"cromwell_0_{call.name.rpartition('.')[2]}")
        for name, declaration in self.declared.items():
            key = "memory" if _MEMORY.fullmatch(name) else name
            attribute = call.attribute(key)
            try:
                if (data := self._value(declaration, attribute, self.defaults.get(key))) is not None:
                    values[name] = Value(data)
            except ValueError as error:
                values[name] = Value(Unknown("is refused"))
                place = attribute.origin.place if attribute else call.place
                objections.append(
                    Objection(f"{self.engine.title} refuses `{key}`: {error.args[0]}", error.args[1], place)
                )
        gpu = call.attribute("gpu")
        if self.engine.name == "cromwell" and gpu and gpu.value is True:
            objections[:0] = [Objection(_GPU_TRUE, "write `gpuCount: 1` in its place", gpu.origin.place)]
        if self.is_ours:
            return Prediction(objections=objections), ""
        given = Given(True, {f"submit.{name}": value for name, value in values.items()})
        (submit,) = unfold(self._module, self._task, given, Options(())).parts.values()
        assert isinstance(submit, Call)
        text = _ARITHMETIC.sub(_calculated, submit.sketch)
        prediction = self._read(text)
        prediction.objections = objections
        return prediction, text

    def _value(self, declaration: Declaration, attribute: Attribute | None, default: Any) -> Any:
        """The value that Cromwell gives an attribute. Raises ValueError(cause, cure)."""
        if attribute and attribute.unknown:
            return Unknown(attribute.unknown, optional=False)
        value = attribute.value if attribute and attribute.value is not None else default
        name, kind = declaration.name, declaration.type
        unit = _MEMORY.fullmatch(name)
        if value is None:
            if not kind.optional and not declaration.expression:
                raise ValueError("the backend requires it, and the task has none", "state it, or give it a default")
            return None
        if unit:
            if isinstance(value, str) and not _CROMWELL_SIZE.fullmatch(value):
                raise ValueError(f"it cannot read {value!r}", 'write a size such as "4 GB", with these capitals')
            try:
                size = parse_size(value) / parse_size(f"1{unit[1]}")
            except ValueError as error:
                raise ValueError(str(error), "") from None
            return int(size) if kind.name == "Int" else f"{size}" if kind.name == "String" else size
        number = as_number(value)
        if name == "cpu" and (number is None or number.denominator != 1 or number < 1):
            raise ValueError(f"{value!r} is not a positive whole number", "round it up with ceil()")
        if kind.name == "String":
            return as_text(value)
        if kind.name == "Boolean" and str(value).lower() in ("true", "false"):
            return str(value).lower() == "true"
        if number is not None and (kind.name == "Float" or (kind.name == "Int" and number.denominator == 1)):
            return float(number) if kind.name == "Float" else int(number)
        cure = f"write a value of type {kind.name}, or {self.engine.adopt}"
        raise ValueError(f"the backend declares it as {kind.name}, and the task gives {as_text(value)!r}", cure)

    def _read(self, text: str) -> Prediction:
        found = {each.line: each for each in invocations(text) if each.program in _PREFIXES}
        if len(found) != 1:
            cause = "chooses between several submissions in shell" if found else "runs no sbatch, qsub or bsub itself"
            return Prediction(unchecked=f"the submit command {cause}")
        (invocation,) = found.values()
        # Directives that the command writes into a script count too, below those on the command line.
        lines = re.findall(rf"^\s*(?:{_PREFIXES[invocation.program]})\s+(-.*)", text, re.M)
        words = [word.text for line in lines for each in invocations(f"x {line}")[:1] for word in each.words[1:]]
        words += [word.text for word in invocation.words[1:]]
        words = [HOLE if word.startswith(("$", "`")) else re.sub(r"[$`].*", HOLE, word, flags=re.S) for word in words]
        submission = self.engine.submission(words, self._dialect(invocation.program, " ".join(words)))
        pairs = pairwise(["", *submission.words])
        if any(word == HOLE and not re.fullmatch(r"-[\w-]+", before) for before, word in pairs):
            # A variable in a flag's place could ask for anything.
            asked = submission.flags.where.keys()
            submission.flags.unknown |= {"cpu", "memory_mib", "time_minutes", "gpus", "queue", "account"} - asked
        return Prediction(submission)

    def _dialect(self, program: str, line: str) -> str:
        if program != "qsub":
            return {"sbatch": "slurm", "bsub": "lsf"}[program]
        if self.engine.scheduler in ("pbs", "torque", "sge"):
            return self.engine.scheduler
        return "sge" if re.search(r"-terse|-pe |-wd |h_rt=", line) else "pbs" if "select=" in line else "torque"


def _calculated(match: re.Match[str]) -> str:
    left, sign, right = (group for group in match.groups() if group is not None)
    a, b = int(left), int(right)
    return str({"+": a + b, "-": a - b, "*": a * b, "/": a // b if b else HOLE}[sign[-1]])


def image_of(call: Call, *keys: str) -> str | None:
    """The image under the first of these keys that has one."""
    for attribute in filter(None, map(call.attribute, keys)):
        value = attribute.value[0] if isinstance(attribute.value, list) and attribute.value else attribute.value
        if attribute.unknown or (value and isinstance(value, str)):
            return HOLE if attribute.unknown else image_reference(value)
    return None

"""An input for memory, threads, GPUs, disk, time or the image never reaches the runtime section.

Whoever sets the input expects the job to change, and its request stays as it was. The input is known by its name. The
inputs for one resource are one finding.

It is a warning if only the command reads the input, for more than printing it, while the request is missing or is a
fixed number that leaves no room; one thread beside a fixed `cpu` is a note. An input that nothing reads is a note. It
is a warning if no other input sets the request, and it is for a GPU, or is a task's own and is for memory or is given a
value.

    input { Int threads }
    command <<< bwa mem -t ~{threads} ... >>>
    runtime { memory: "8 GiB" }    # add cpu: threads
"""

from collections.abc import Callable, Iterator

from hpcsubmit.lint.amounts import threads_of
from hpcsubmit.lint.messages import NOUNS
from hpcsubmit.lint.rules import Results, note, warning
from hpcsubmit.lint.subject import Subject
from hpcsubmit.lint.wiring import SETTINGS, stands_for, wiring_of
from hpcsubmit.model.finding import Finding
from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.model.source import Place
from hpcsubmit.shell.names import resource_of, words_of
from hpcsubmit.shell.shown import is_only_shown
from hpcsubmit.wdl.calls import Call
from hpcsubmit.wdl.loader import Module
from hpcsubmit.wdl.syntax import Body, CallStatement, Expression, names_in

NEEDS = "WDL"

_KEYS = {"threads": "cpu", "memory": "memory", "gpus": "gpuCount", "gpu_type": "gpuType", "disk": "disks"}
_KEYS |= {"time": "time_minutes", "image": "docker"}
_OF_GPUS = ("gpus", "gpu_type")
# The words of an input that is the job's whole memory, not one program's share of it.
_WHOLE_MEMORY = lazy_re(r"((machine|job|total|task|in|size|mem|memory|ram|[mg]b?) ?)+")


def check(subject: Subject) -> Results:
    if not (call := subject.call):
        return
    wiring = wiring_of(call)
    for declaration, resource in wiring.stray_inputs:
        name, key, setting = declaration.name, _KEYS[resource], SETTINGS[resource]
        place = call.module.source.place(declaration.start_pos, declaration.end_pos)
        written = wiring.expressions_of(setting)
        # In draft-2 every declaration is an input, also a step of a calculation that nobody is meant to set.
        if call.module.document.version == "draft-2" and wiring.behind(declaration.expression):
            continue
        if name not in wiring.used:
            help = f"use it under `{key}` in the runtime section, or remove it"
            yield _unread(warning if _would_be_missed(subject, call, name, resource) else note, name, place, help)
        elif name in wiring.in_command and _is_left_behind(subject, call, name, resource):
            if _is_only_shown(call, name):
                continue
            state = "is fixed" if written else "is missing"
            message = f"the input `{name}` reaches the command, and the request for {NOUNS[setting]} {state}"
            is_single = written and resource == "threads" and call.value(name).data == 1
            help = f"use it under `{key}` in the runtime section too"
            yield (note if is_single else warning)(message, place, help, cause=f"{key} {state}")


def _would_be_missed(subject: Subject, call: Call, name: str, resource: str) -> bool:
    """Says whether the loss of this input matters, and no other one sets the resource."""
    if wiring_of(call).behind_setting(SETTINGS[resource]) & call.task.inputs.keys():
        return False
    if resource in (*_OF_GPUS, "memory"):
        return True
    has_no_effect_anyway = resource == "disk" and _KEYS[resource] not in subject.setup.keys
    is_reported = resource == "threads" and _has_too_many_threads(subject)
    return call.is_passed(name) and not has_no_effect_anyway and not is_reported


def _unread(finding: Callable[..., Finding], name: str, place: Place, help: str) -> Finding:
    message = f"nothing reads the input `{name}`, so setting it changes nothing"
    return finding(message, place, help, cause="left over" if finding is note else resource_of(name))


def _is_left_behind(subject: Subject, call: Call, name: str, resource: str) -> bool:
    """Says whether the command follows an input that the request does not."""
    wiring, setting = wiring_of(call), SETTINGS[resource]
    request, value = getattr(subject.request, setting), call.value(name).data
    has_key = bool(wiring.expressions_of(setting))
    if wiring.behind_setting(setting) & call.task.inputs.keys() or (request.stated and not has_key):
        return False
    if resource == "memory":
        return not has_key or bool(_WHOLE_MEMORY.fullmatch(" ".join(words_of(name))))
    if resource not in ("threads", "gpus") or (value is None and (has_key or resource == "gpus")):
        return False
    if isinstance(value, int) and value < max(1, request.value or 0):
        return False
    return resource == "gpus" or not _has_too_many_threads(subject)


def _has_too_many_threads(subject: Subject) -> bool:
    """More threads than cores are another rule's finding."""
    return any(each.number > (subject.cores or 1) for each in threads_of(subject))


def _is_only_shown(call: Call, name: str) -> bool:
    """Says whether the command has this input only in comments and in text for its log."""
    wiring, script = wiring_of(call), call.sketch.text
    places = [start for each, start, _ in call.sketch.spans if name in wiring.behind(each.expression)]
    return bool(places) and all(is_only_shown(script, place) for place in places)


def _expressions(body: Body) -> Iterator[Expression]:
    for statement in body.nested():
        if isinstance(statement, CallStatement):
            yield from statement.arguments.values()
        elif statement.expression:
            yield statement.expression


def check_module(module: Module) -> Results:
    if not (workflow := module.document.workflow):
        return
    if inputs := [each for each in workflow.inputs.values() if stands_for(each) not in ("", "image")]:
        used = set(names_in(*_expressions(workflow.body), *_expressions(workflow.outputs)))
        for each in inputs:
            if each.name not in used:
                finding = warning if stands_for(each) in _OF_GPUS else note
                place = module.source.place(each.start_pos, each.end_pos)
                yield _unread(finding, each.name, place, "pass it to the call that it is for, or remove it")

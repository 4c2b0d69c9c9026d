"""The engine would send nothing for something that the task asks for.

An error for a GPU, else a warning. Each engine reads its own spellings and ignores the rest in silence: Caper reads
`gpu` and `time`, miniwdl-slurm reads `gpuCount` and `time_minutes`, and Cromwell reads what its backend declares. Under
Caper, `--fix` adds `gpu: N` beside the task's own key; other engines refuse that.
"""

from hpcsubmit.lint.rules import Results, error, warning
from hpcsubmit.lint.subject import CallSubject, Subject
from hpcsubmit.model.finding import Edit, Unchecked
from hpcsubmit.model.units import (
    ceil_div,
    exact_mib,
)

NEEDS = "engine"

LOSSES = {
    "gpus": "asks for no GPU",
    "cpu": "asks for no cores",
    "memory_mib": "asks for no memory",
    "time_minutes": "asks for no time",
    "queue": "names no queue",
    "container": "runs the task outside its image",
}


def _line_for(setting: str, key: str, subject: CallSubject) -> str:
    """The runtime entry that the engine would read."""
    stated = getattr(subject.stated, setting)
    if setting == "time_minutes":
        return f"{key}: {ceil_div(stated.value, 60) if key == 'time' else stated.value}"
    if setting == "gpus":
        return f"{key}: {stated.value}"
    return f'{key}: "{exact_mib(stated.value) if setting == "memory_mib" else stated.value}"'


def _caper_edit(subject: CallSubject) -> Edit | None:
    """Any value of `gpu` turns on --nv under Caper, so the count must be a constant."""
    call, gpus = subject.call, subject.stated.gpus
    if (
        "gpu" in call.task.runtime
        or gpus.key not in call.task.runtime
        or not gpus.origin
        or gpus.key.startswith("hints")
    ):
        return None
    if call.module.document.version not in ("draft-2", "1.0") or gpus.origin.kind != "runtime key":
        return None
    place = call.key_place(gpus.key)
    before = place.text[: place.column - 1]
    count = gpus.origin.text if not gpus.origin.earlier or gpus.origin.earlier.kind == "default of" else None
    separator = " " if before.strip() else f"\n{before}"
    return Edit(place, f"gpu: {count}{separator}{place.marked}") if count and "\n" not in count else None


def check(subject: Subject) -> Results:
    engine, sent = subject.engine, subject.submission
    if subject.prediction.unchecked and engine:
        yield Unchecked(f"what {engine.title} sends", subject.prediction.unchecked)
    if not isinstance(subject, CallSubject) or not engine or not sent:
        return
    refused = any(problem.kind == "invalid" for problem in sent.flags.problems)
    for setting, loss in LOSSES.items():
        stated, key = getattr(subject.stated, setting), engine.reads.get(setting)
        got = sent.image if setting == "container" else getattr(sent.flags, setting)
        asked = stated.value > (setting == "cpu") if isinstance(stated.value, int) else stated.value
        # A count that is not known may be 0; any other unknown value is lost whatever it is.
        if got or setting in sent.flags.unknown or not (asked or (stated.unknown and setting != "gpus")):
            continue
        if key and key != stated.key:
            message = f"{engine.title} {loss}: it reads `{key}`, not `{stated.key}`"
            help = f"add `{_line_for(setting, key, subject) if stated.value else key}` to the task, or {engine.adopt}"
        elif refused:
            continue  # it is sent, in a form that invalid-flag reports
        else:
            message, help = f"{engine.title} {loss}: its submit command does not use `{stated.key}`", engine.adopt
        edit = _caper_edit(subject) if setting == "gpus" and engine.name == "caper" else None
        yield (error if setting == "gpus" else warning)(message, stated.origin.place, help, edit=edit, cause=message)

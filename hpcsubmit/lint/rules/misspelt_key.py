"""A runtime key is close to one that matters.

A warning: nothing reads the key, so its request is lost. Cloud-only keys are silent. `--fix` renames the key when the
task does not have the right one already. If the spelling is deliberate, give it a meaning under `[keys]` in
hpcsubmit.toml.

    time_minute: 30    # write time_minutes
"""

from functools import cache

from hpcsubmit.lint.rules import Results, warning
from hpcsubmit.lint.subject import Subject
from hpcsubmit.model.finding import Edit
from hpcsubmit.request.keys import IGNORED, KEYS

NEEDS = "WDL"


def _folded(key: str) -> str:
    return key.lower().replace("_", "")


def _one_slip_apart(typed: str, known: str) -> bool:
    """One letter is added, left out or swapped with the next; in a long key, also replaced."""
    at = next((i for i, (a, b) in enumerate(zip(typed, known, strict=False)) if a != b), min(len(typed), len(known)))
    rest, other = typed[at:], known[at:]
    swapped = rest[1::-1] == other[:2] and rest[2:] == other[2:]
    return rest[1:] == other or rest == other[1:] or swapped or (len(known) > 4 and rest[1:] == other[1:])


@cache
def _meant(key: str) -> list[str]:
    same = [known for known in KEYS if _folded(known) == _folded(key)]
    return same or [known for known in KEYS if len(key) > 2 and _one_slip_apart(_folded(key), _folded(known))]


def check(subject: Subject) -> Results:
    if not (call := subject.call):
        return
    known = subject.setup.project.dialect.keys
    for key in (*call.task.runtime, *call.from_inputs, *call.from_command_line):
        if key in known or key in IGNORED or key.startswith("hints.") or not (meant := _meant(key)):
            continue
        message, help = f"nothing reads the key `{key}`", f"write `{meant[0]}`"
        if given := call.from_command_line.get(key) or call.from_inputs.get(key):
            yield warning(message, given.origin.place, help)
        elif meant[0] in call.task.runtime:
            yield warning(message, call.key_place(key), f"remove it: the task has `{meant[0]}`")
        else:
            alone = sum(meant[0] in _meant(other) for other in call.task.runtime if other not in known) == 1
            certain = alone and len({KEYS[name].setting for name in meant}) == 1
            place = call.key_place(key)
            yield warning(message, place, help, edit=Edit(place, meant[0]) if certain else None)

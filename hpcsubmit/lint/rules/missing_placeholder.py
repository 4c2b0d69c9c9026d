"""An input's name is written without its placeholder.

A warning. The program gets the name itself, or for `$name` an empty variable, where the input's value was meant. In a
command between `<<<` and `>>>`, `${name}` belongs to the shell.

    fastq-dl --cpus cpu        # write --cpus ~{cpu}
    java -Xmx${memory}g ...    # between <<< and >>>; write ~{memory}
    docker: "image"            # write docker: image
"""

import re
from collections.abc import Iterator
from functools import lru_cache

from hpcsubmit.lint.rules import Results, warning
from hpcsubmit.lint.subject import Subject
from hpcsubmit.lint.wiring import Wiring, setting_of, wiring_of
from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.shell.names import resource_of
from hpcsubmit.shell.options import Command, GivenValue, commands
from hpcsubmit.shell.table import rows_for
from hpcsubmit.wdl.syntax import Literal

NEEDS = "WDL"

_MARKED = lazy_re(r"(?<!\\)(?:\$\{?(\w+)|[$~]\((\w+)\)|(?<![$~])\{(\w+)\})")
_AFTER_AN_OPTION = lazy_re(r"""-(?<![\w-]-)[\w@-]+[ =]+["']?(\w+)(?![\w./=-])""")
_SETS = lazy_re(r"\b\w+(?=(?:\[.*\])?\+?=)|\b(?:for|read|local|declare|mapfile|readarray|getopts|printf -v)\b[^\n;]*")


@lru_cache(maxsize=4096)
def _marked(text: str) -> set[str]:
    return {"".join(groups) for groups in _MARKED.findall(text)}


@lru_cache(maxsize=4096)
def _suspects(wiring: Wiring) -> list[str]:
    """Returns the declarations whose names stand in the command's text, and that the command gives
    no value of its own.
    """
    command = wiring.task.command
    text = "\0".join(part for part in command.parts if isinstance(part, str)) if command else ""
    names = _marked(text).union(_AFTER_AN_OPTION.findall(text)).intersection(wiring.declarations)
    own = re.findall(r"\w+", " ".join(_SETS.findall(text))) if names else ()
    return [name for name in sorted(names) if not wiring.declarations[name].exported and name not in own]


def _takes_a_number(command: Command, given: GivenValue) -> bool:
    rows = (row for resource in ("threads", "memory") for _, row in rows_for(resource, command.words))
    return resource_of(given.name) in ("threads", "memory") or any(given.name in row.options for row in rows)


def _forgotten(wiring: Wiring, script: str, command: Command, given: GivenValue) -> Iterator[str]:
    text, written = given.word.text, script[given.source.start : given.source.end]
    for name in _suspects(wiring):
        if text == name and given.name.startswith("-"):
            unused = name not in wiring.used and name in wiring.task.inputs
            if _takes_a_number(command, given) or (unused and name not in ("cpu", "gpu")):
                yield name
        # Braces alone are also the templates of xargs, parallel and Python.
        elif "'" not in written and ("$" in text or resource_of(name) or (name not in wiring.used and " " not in text)):
            yield from [name] if name in _marked(text) & _marked(written) else ()


def check(subject: Subject) -> Results:
    if not (call := subject.call):
        return
    wiring = wiring_of(call)
    for command in commands(subject.text) if _suspects(wiring) else ():
        for given in command.given:
            for name in _forgotten(wiring, subject.text, command, given):
                message = f"`{command.program}` does not get the value of `{name}` here"
                yield warning(message, subject.locate(given.source), f"write `~{{{name}}}`", cause=subject.name)
    for key, entry in call.task.runtime.items():
        value = entry.expression.value if isinstance(entry.expression, Literal) else None
        if isinstance(value, str) and value in call.task.inputs and value not in wiring.used and setting_of(key):
            message = f"`{key}` is the text `{value}`, not the value of that input"
            yield warning(message, call.key_place(key), f"write `{key}: {value}`, with no quotes")

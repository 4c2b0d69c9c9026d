"""A budget is taken from the whole node, not from the job's share.

A warning. On a cloud machine the two are the same. On a cluster `free`, `lscpu`, /proc/meminfo and /proc/cpuinfo
describe a node that other jobs use too, so the program takes more than was granted and is killed. Plain `nproc` is
fine: it counts the cores that the job may use. Some programs of the table, such as `plink2` and `cellranger`, do the
same unless an option tells them their share. A value that no program gets, as one that is only printed, is no
finding. Nor is a fallback for `$MEM_SIZE`, which hpcsubmit's jobs have and those of an engine's own backend lack.

    heap=$(free -g | awk '/Mem/ { print $2 }')    # use the task's memory input
"""

import re

from hpcsubmit.lint.rules import Results, warning
from hpcsubmit.lint.subject import Subject
from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.shell.parser import Invocation, Word, reached
from hpcsubmit.shell.programs import whole_node_defaults
from hpcsubmit.shell.shown import leads_nowhere

NEEDS = "WDL"

_MENTIONS = lazy_re(r"free\b|/proc/(mem|cpu)info|nproc --all|_NPROCESSORS|lscpu|cpu_count|detectCores|_PHYS_PAGES")
_FUNCTION = lazy_re(r"\b(\w+) *\(\) *\{")
_COUNTS_CORES = lazy_re(r"processor|model name[^|]*\| *wc -l|-c .model name|lscpu +-[pe]|CPU.?\(s|\^CPU|[Cc]ore")
SOURCES = {
    r"free( |$)": "memory",
    r".*/proc/meminfo": "memory",
    r".*/proc/cpuinfo": "cores",
    r"lscpu": "cores",
    r"nproc --all|getconf _NPROCESSORS": "cores",
    r"(python[\d.]*|Rscript) .*\b(cpu_count|detectCores)\(": "cores",
    r"getconf _PHYS_PAGES": "memory",
}


def _is_only_printed(script: str, word: Word) -> bool:
    line = script[script.rfind("\n", 0, word.start) + 1 : word.start]
    return line.lstrip().startswith(("echo ", "printf "))


def _is_captured(script: str, invocation: Invocation) -> bool:
    """Says whether `$(...)` captures the output, around the command or around a call of the function that holds it."""
    functions = _FUNCTION.findall(script, 0, invocation.words[0].start) if invocation.optional else ()
    return invocation.captured or any(f"$({name}" in script for name in functions[-1:])


def check(subject: Subject) -> Results:
    script = subject.text
    for program, word, resource, option in whole_node_defaults(script):
        what = "uses every core" if resource == "threads" else "sizes itself from the memory"
        help = f"give it the job's share with `{option}`"
        message = f"with no `{option}`, `{program}` {what} of the whole node"
        yield warning(message, subject.locate(word), help, cause=f"{program} {resource}")
    if not _MENTIONS.search(script):
        return
    is_ours = not subject.submission and not subject.prediction.unchecked
    is_told_its_memory = is_ours and re.search(r"(?m)^[^#\n]*\$\{?MEM_SIZE\b", script)
    for invocation in reached(script):
        if not _is_captured(script, invocation) or _is_only_printed(script, invocation.words[0]):
            continue
        for pattern, what in SOURCES.items():
            # /proc/cpuinfo and lscpu are also read for the processor's model and features.
            line = script[invocation.words[0].start :].partition("\n")[0]
            is_count = ("cpuinfo" not in pattern and pattern != "lscpu") or _COUNTS_CORES.search(line)
            if re.match(pattern, invocation.line) and is_count and not (what == "memory" and is_told_its_memory):
                word = next((word for word in invocation.words if "/proc/" in word.text), invocation.words[0])
                if leads_nowhere(script, word.start):
                    continue
                help = "use `nproc`" if what == "cores" else "work it out from the value that the job asks for"
                message = f"this reads the {what} of the whole node, not of the job"
                yield warning(message, subject.locate(word), help, cause=what)

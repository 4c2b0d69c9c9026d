"""A task names no image, where most of the tasks beside it do.

The task then runs on the node itself, with whatever is installed there. A warning if its command starts a program that
a node may well lack, else a note, as for Python code with only the standard library. The tasks beside it are those of
its file, or if it has a file to itself, those of its workflow. A conda environment or a module counts as an image, also
where the command itself loads it.
"""

import re

from hpcsubmit.lint.rules import Results, note, warning
from hpcsubmit.lint.subject import Subject
from hpcsubmit.lint.wiring import setting_of, siblings
from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.shell.needed import missing_on_a_node
from hpcsubmit.wdl.syntax import Definition

NEEDS = "WDL"

_ENVIRONMENTS = ("container", "conda", "modules")
_LOADS = lazy_re(r"^\s*((module|spack) (load|add)|ml|(conda|mamba|micromamba|source) activate) +[^\s=]", re.M)


def _has_environment(task: Definition) -> bool:
    return any(setting_of(key) in _ENVIRONMENTS for key in task.runtime)


def check(subject: Subject) -> Results:
    call = subject.call
    if not call or _has_environment(call.task) or subject.site.container.runtime == "none":
        return
    if not all(getattr(subject.request, setting).absent for setting in _ENVIRONMENTS):
        return
    others = siblings(call)
    if 2 * sum(map(_has_environment, others)) <= len(others) or _LOADS.search(subject.text):
        return
    lacks = "names no image" if call.task.runtime else "has no runtime section, and so no image"
    help = "add the image that has its programs, under `docker` in the runtime section"
    if programs := missing_on_a_node(subject.text):
        yield warning(f"the task {lacks}, unlike those beside it, and runs `{programs[0]}`", subject.place, help)
    else:
        yield note(f"the task {lacks}, unlike those beside it", subject.place, help, cause=lacks)

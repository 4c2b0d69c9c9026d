"""The workflow is written for Caper, and no engine is being checked.

A note. With no engine, lint checks the jobs that hpcsubmit would write, which is not what Caper would send. Add
`--engine caper`, or set `engine = "caper"` in hpcsubmit.toml.
"""

from hpcsubmit.lint.rules import Results, note
from hpcsubmit.lint.subject import Subject

NEEDS = "engine"


def check(subject: Subject) -> Results:
    call = subject.call
    if call and not subject.engine and call.top is call.module.document.workflow:
        for key in call.top.meta:
            if key.startswith("caper_") or key in ("default_singularity", "default_conda"):
                message = "the workflow's meta names Caper, and what Caper would send was not checked"
                yield note(message, call.module.source.place_of("meta", key), "add --engine caper")
                return

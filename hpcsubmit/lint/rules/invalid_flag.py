"""The scheduler would refuse a flag.

An error, in what an engine would send and in a hand-written script: a fraction in `--mem`, a time such as `4h`, `--mem`
with `--mem-per-cpu`, a GPU request in another scheduler's form.
"""

from hpcsubmit.lint.flags import flag_problems
from hpcsubmit.lint.rules import Results
from hpcsubmit.lint.subject import Subject

NEEDS = "engine"


def check(subject: Subject) -> Results:
    return flag_problems(subject, "invalid", "error")

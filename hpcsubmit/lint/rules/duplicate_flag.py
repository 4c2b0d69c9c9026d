"""A flag is given twice, and one value is dropped in silence.

A warning. Most schedulers keep the last, so a fixed `--time` at the end of an engine's flags replaces every task's own.
PBS Pro keeps the first.
"""

from hpcsubmit.lint.flags import flag_problems
from hpcsubmit.lint.rules import Results
from hpcsubmit.lint.subject import Subject

NEEDS = "engine"


def check(subject: Subject) -> Results:
    return flag_problems(subject, "duplicate", "warning")

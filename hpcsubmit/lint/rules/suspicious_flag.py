"""The scheduler takes a flag, but not as it was probably meant.

A warning: to Slurm `--time=1:30` is 90 seconds and `--mem=0` is the whole node, to Grid Engine `h_rt=90` is 90 seconds,
and Torque accepts `select` and ignores it.
"""

from hpcsubmit.lint.flags import flag_problems
from hpcsubmit.lint.rules import Results
from hpcsubmit.lint.subject import Subject

NEEDS = "script"


def check(subject: Subject) -> Results:
    return flag_problems(subject, "suspicious", "warning")

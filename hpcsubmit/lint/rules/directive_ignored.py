"""The scheduler will not read a directive, or will read a line that is not meant as one.

A warning. Slurm and PBS stop reading at the first command; Grid Engine reads `#$` lines anywhere; sbatch also obeys
`#PBS` lines; and no scheduler expands shell variables in a directive. `##SBATCH` is taken as switched off on purpose.
"""

from hpcsubmit.lint.rules import Results, warning
from hpcsubmit.lint.subject import Subject

NEEDS = "script"


def check(subject: Subject) -> Results:
    for place, reason in subject.script.unread if subject.script else ():
        yield warning(
            reason, place, "put each directive at the start of a line, above the first command, with no variables"
        )

"""The engine would refuse the task, or its own configuration.

An error, before any job is submitted. miniwdl refuses a `gpu` that is not a Boolean. Cromwell refuses a value that does
not fit the type that its backend declares, and from release 92 refuses `gpu: true` on every cluster backend. It also
refuses a task with no `memory` unless the backend has a default, and Caper's backends have none.
"""

from hpcsubmit.engines.base import Engine
from hpcsubmit.lint.rules import Results, error
from hpcsubmit.lint.subject import Subject

NEEDS = "engine"


def check(subject: Subject) -> Results:
    for message, help, place in subject.prediction.objections:
        yield error(message, place, help, cause=message)


def check_engine(engine: Engine) -> Results:
    for message, help, place in engine.faults:
        yield error(message, place, help)

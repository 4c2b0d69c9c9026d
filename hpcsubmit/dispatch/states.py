"""Where an attempt stands, and why it ended. The values are stored in journals, and printed as JSON."""

from enum import StrEnum
from typing import NamedTuple


class State(StrEnum):
    """The state of a task or of a whole run, in the order in which they are listed."""

    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"
    RUNNING = "running"
    QUEUED = "queued"
    WAITING = "waiting"  # not submitted yet
    UNKNOWN = "unknown"


class Cause(StrEnum):
    """Why an attempt ended."""

    OK = "ok"
    EXIT = "exit"
    OUTPUT = "output"
    MEMORY = "memory"
    TIME = "time"
    NODE = "node"
    PREEMPTED = "preempted"
    CANCELLED = "cancelled"
    REFUSED = "refused"
    LOST = "lost"
    UNSTARTED = "unstarted"


_WORDS = {
    Cause.OK: "done",
    Cause.OUTPUT: "its outputs cannot be read",
    Cause.MEMORY: "out of memory",
    Cause.TIME: "out of time",
    Cause.NODE: "lost its node",
    Cause.LOST: "ended with no exit code",
    Cause.UNSTARTED: "not started",
}
_STATES = {Cause.OK: State.DONE, Cause.UNSTARTED: State.WAITING, Cause.CANCELLED: State.CANCELLED}


class Ending(NamedTuple):
    """The end of an attempt. The journal stores it as a list, so new fields go last."""

    cause: Cause
    exit_code: int | None = None
    detail: str = ""
    suspect: str | None = None  # set if the fault may be its node's: to the node's name, or to "" if that is not known

    @property
    def state(self) -> State:
        return _STATES.get(self.cause, State.FAILED)

    def __str__(self) -> str:
        words = f"exit {self.exit_code}" if self.cause == Cause.EXIT else _WORDS.get(self.cause, self.cause)
        return f"{words}: {self.detail}" if self.detail else words


# A success has this ending from when it is found outdated until its task is sent again. Journals hold its words.
SUPERSEDED = Ending(Cause.CANCELLED, None, "it is to be computed again")

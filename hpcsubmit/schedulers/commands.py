"""What each scheduler's `commands` module provides: commands built, and their output parsed. `Client` runs them."""

from __future__ import annotations

import re
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from hpcsubmit.model.errors import HpcsubmitError
from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.schedulers.arrays import Array
from hpcsubmit.schedulers.values import ranges
from hpcsubmit.system.files import user_name
from hpcsubmit.system.process import Result

# A "stuck" job will never run as it is. Of an "unknown" one, the scheduler has lost touch with the node.
QueueState = Literal["queued", "running", "stuck", "unknown"]
Outcome = Literal["ok", "failed", "memory", "time", "cancelled", "node", "preempted", "running"]

# No scheduler's array is larger; a larger range is garbage, and must not fill the memory.
_MOST_ELEMENTS = 4_000_001
_UNREACHABLE = lazy_re(
    r"timed out|timeout (expired|on|while)|unable to (contact|send|connect)|(cannot|could not|can't|failed to) connect"
    r"|connection (refused|reset)"
    r"|resource temporarily unavailable|temporarily (unable|disabled)|unexpected message received|insane message"
    r"|not responding|is down|zero bytes were|commlib|failed receiving|premature end of message"
    r"|end of file|communication fail|transport endpoint|in standby mode",
    re.I,
)
_MONTHS = "JanFebMarAprMayJunJulAugSepOctNovDec"


class SchedulerError(HpcsubmitError):
    """A command of the scheduler failed. If `transient`, there was no clear answer, and asking again may help."""

    def __init__(self, message: str, transient: bool = False, help: str = "") -> None:
        super().__init__(message, help=help)
        self.args = (message, transient, help)
        self.transient = transient


class QueueEntry(NamedTuple):
    """An unfinished job, or some elements of an array."""

    id: str
    name: str
    state: QueueState
    indexes: frozenset[int] | None = None
    reason: str = ""  # why it waits, in the scheduler's words
    start: float | None = None  # the scheduler's estimate
    node_fault: bool = False  # it is stuck because a node failed it, so a new job may well run


class UseAtKill(NamedTuple):
    """What a job had used when it was killed, where the scheduler does not say which limit that was for, if any."""

    seconds: float
    resident_mib: float
    address_space_mib: float
    at_limit: bool = False  # the scheduler itself killed it

    def limit_reached(self, minutes: float | None, memory_mib: float | None, limits_address_space: bool) -> Outcome:
        """Judges the kill by what the job had asked for. The last sample of memory may be below the limit."""
        if minutes and self.seconds >= 60 * minutes - 1:
            return "time"
        used_mib = self.address_space_mib if limits_address_space or self.at_limit else self.resident_mib
        if memory_mib and used_mib >= 0.9 * memory_mib:
            return "memory"
        return "time" if self.at_limit else "failed"


@dataclass(frozen=True)
class AccountingRecord:
    """What accounting knows of a job or an element. "running" is any that has not finished."""

    id: str
    index: int | None
    outcome: Outcome
    exit_status: int | None = None
    peak_memory_mib: float | None = None
    cpu_seconds: float | None = None
    submitted: float | None = None
    started: float | None = None
    ended: float | None = None
    detail: str = ""
    ended_well: bool = False  # it and all its steps; that can be known before `outcome` is
    node: str = ""  # the first, of a job that had several
    unexplained_kill: UseAtKill | None = None


class Ask(Protocol):
    """A function that runs one of the scheduler's commands."""

    def __call__(self, *argv: str, stdin: str = "") -> Result: ...


class Commands(ABC):
    """The commands of one scheduler."""

    # The names of variables that would change a job, or what its submission prints.
    harmful = ""
    # Variables that put the commands' output into the form that is parsed; None removes one.
    query_variables: Mapping[str, str | None] = {}
    # Before a script's name, this judges the job without queueing it.
    dry_run_command: tuple[str, ...] = ()
    # The scheduler's own last word on a submission that failed. What stands before it may be a site's plug-in's.
    verdict = "(?!)"

    def __init__(self, ask: Ask) -> None:
        self.ask = ask
        self.user = user_name()

    def drops(self, variable: str, script: str) -> bool:
        """Says whether this script is to be submitted without that variable."""
        return bool(re.fullmatch(self.harmful, variable))

    @abstractmethod
    def submit(self, script: Path, text: str, cwd: Path, array: Array | None) -> str: ...

    @abstractmethod
    def queue(self, ids: Sequence[str], everything: bool) -> Iterator[QueueEntry]: ...

    @abstractmethod
    def accounting(self, ids: Sequence[str]) -> Iterator[AccountingRecord]: ...

    @abstractmethod
    def finished(self, name: str, script: str) -> list[str]:
        """Returns the ids of this user's recent jobs of that name, oldest first.

        `script` is their text, if it is known.
        """

    @abstractmethod
    def cancel(self, ids: Sequence[str]) -> None: ...

    def explain(self, waiting: Sequence[QueueEntry]) -> Iterator[QueueEntry]:
        """Yields those of these waiting jobs of which a further question tells why they wait, or
        that they are stuck.
        """
        return iter(())

    def dry_run(self, script: Path) -> tuple[bool | None, str]:
        return None, "this scheduler has no dry run"

    def has_account(self, name: str) -> bool | None:
        return None

    def answered(self, result: Result) -> Result:
        """Returns a result that is the scheduler's own judgement of a job, for better or worse."""
        said = result.stderr or result.stdout
        last_word = (re.findall(self.verdict, said) or [said])[-1]
        if result.status is None or result.status < 0 or (not result.ok and _UNREACHABLE.search(last_word)):
            raise failure(result, transient=True)
        if result.status == 127:
            raise failure(result, transient=False)
        return result

    def submitted_id(self, result: Result, pattern: str) -> str:
        """Sites' wrappers print lines of their own around the id."""
        if not self.answered(result).ok:
            raise SchedulerError(_from(result.program, whole_complaint(result)))
        for text in (result.stdout, result.stderr):
            if found := re.findall(pattern, text, re.M):
                return str(found[-1])
        raise unreadable(result.program, result.stdout + result.stderr)


def whole_complaint(result: Result) -> str:
    """A site's refusal may have many lines, and any of them may hold the reason."""
    said = "\n".join(text.strip() for text in (result.stdout, result.stderr) if text.strip())
    return said[:8000] or result.complaint


def _from(program: str, said: str) -> str:
    return said if said.startswith(program) else f"{program}: {said}"


def failure(result: Result, transient: bool) -> SchedulerError:
    return SchedulerError(_from(result.program, result.complaint), transient)


def unreadable(program: str, text: str) -> SchedulerError:
    return SchedulerError(f"{program} gave an answer of an unknown shape: {text.strip()[:200]!r}", transient=True)


def answer(result: Result, harmless: str = "(?!)") -> str:
    """Returns what a command printed. It may have failed only if each line of its complaint matches `harmless`."""
    lines = [line for line in (result.stderr.strip() or result.stdout).splitlines() if line.strip()]
    ended = result.status is not None and result.status >= 0
    if result.ok or (ended and lines and all(re.search(harmless, line, re.I) for line in lines)):
        return result.stdout
    raise failure(result, transient=result.status != 127)


def batches(ids: Sequence[str], size: int = 5000) -> Iterator[Sequence[str]]:
    """Splits ids into groups that are sure to fit a command line."""
    return (ids[start : start + size] for start in range(0, len(ids), size))


def indexes(text: str) -> frozenset[int] | None:
    spans = ranges(text)
    if spans is None or sum(map(len, spans)) > _MOST_ELEMENTS:
        return None
    return frozenset(index for span in spans for index in span)


def number(text: str | None) -> float | None:
    """Returns the number that the text starts with."""
    match = re.match(r"-?[0-9]{1,18}(\.[0-9]+)?", text or "")
    return float(match[0]) if match else None


def mib(text: str | None, bare: str = "b") -> float | None:
    """Reads a measured size, such as `218556kb`, `4.50M` or `1.2 Gbytes`. Zero means that none was sampled.

    Slurm prints a size that it does not know as `16?` or `0?`.
    """
    if not (match := re.match(r"([0-9]{1,18}(?:\.[0-9]+)?)(?![0-9.?]) ?([kmgtpb]?)", (text or "").lower())):
        return None
    return float(match[1]) * 2.0 ** (10 * ("bkmgtp".index(match[2] or bare) - 2)) or None


def seconds(text: str | None) -> float | None:
    """Reads a time of the form `[D-][[H:]M:]S`."""
    if not (match := re.fullmatch(r"(?:([0-9]{1,9})-)?((?:[0-9]{1,12}:){0,2}[0-9]{1,12}(?:\.[0-9]+)?)", text or "")):
        return None
    parts = reversed(match[2].split(":"))
    return int(match[1] or 0) * 86400 + sum(float(part) * 60.0**power for power, part in enumerate(parts))


def moment(text: str | None) -> float | None:
    """Returns seconds since 1970, from that number or from a local time such as `Fri Dec 25
    11:02:53 2026` or `2026-12-25 11:02:53`.
    """
    text = text or ""
    clock = r"[ T]+(\d\d):(\d\d):(\d\d)"
    if re.fullmatch("[0-9]{9,11}", text):
        return float(text)
    if match := re.search(rf"(\d{{4}})-(\d\d)-(\d\d){clock}", text):
        month, years = int(match[2]), [int(match[1])]
        day, rest = int(match[3]), match.groups()[3:]
    elif match := re.search(rf"(\d\d)/(\d\d)/(\d{{4}}){clock}", text):
        month, years = int(match[1]), [int(match[3])]
        day, rest = int(match[2]), match.groups()[3:]
    elif (match := re.search(rf"([A-Z][a-z]{{2}}) +(\d\d?){clock}(?: (\d{{4}}))?", text)) and match[1] in _MONTHS:
        now = time.localtime().tm_year
        month, years = _MONTHS.index(match[1]) // 3 + 1, [int(match[6])] if match[6] else [now, now - 1]
        day, rest = int(match[2]), match.groups()[2:5]
    else:
        return None
    hour, minute, second = map(int, rest)
    times = [time.mktime((year, month, day, hour, minute, second, 0, 0, -1)) for year in years if year > 1970]
    return next((when for when in times if len(times) == 1 or when < time.time() + 86400), None)

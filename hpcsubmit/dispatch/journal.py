"""A run folder, and the journal of its jobs. Each event is on disk before what it announces happens."""

from __future__ import annotations

import json
import os
import random
import socket
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from functools import cached_property, lru_cache
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from hpcsubmit import __version__, schedulers
from hpcsubmit.dispatch.run_info import FORMAT, JOURNAL, RunInfo
from hpcsubmit.dispatch.states import SUPERSEDED, Cause, Ending, State
from hpcsubmit.history.work import Version
from hpcsubmit.jobs import task_folder
from hpcsubmit.model.errors import InputError
from hpcsubmit.model.request import Placement
from hpcsubmit.model.source import Place
from hpcsubmit.model.units import ceil_div
from hpcsubmit.sites.setup import Setup
from hpcsubmit.system.files import RUN_FILE, append_lines, shown
from hpcsubmit.system.locks import Claim, Lock, take_lock

# Making a Path takes longer than a look at the files in it, and each job's folder is asked for many times.
_path = lru_cache(maxsize=4096)(Path)

LOCK_FILE = ".lock"


@dataclass(eq=False)
class SubmittedBatch:
    """One call of the scheduler's submit command: a job or an array."""

    name: str
    call: str
    tasks: list[str]
    asked: Placement  # by each task
    job: Placement  # by each job, for its chunk of tasks
    chunk: int = 1
    workers: int = 1
    running: int | None = None
    return_codes: tuple[int, ...] = (0,)
    time: float = 0
    id: str | None = None
    samples: list[str] = field(default_factory=list)  # of the tasks, if they come from a sheet
    input_bytes: list[int | None] = field(default_factory=list)  # of the tasks
    stated: Sequence[int | None] = ()  # the most memory and time that its tasks state, if they were learned
    version: Version = Version()  # noqa: RUF009
    subfolders: list[str] = field(default_factory=list)  # of the tasks, if each attempt has one of its own

    @property
    def size(self) -> int:
        return ceil_div(len(self.tasks), self.chunk)

    def folder_at(self, position: int) -> str:
        """Gives the folder of a task's job files, from the run's."""
        return os.path.join(self.tasks[position], *self.subfolders[position : position + 1])

    def tasks_of(self, index: int | None) -> list[str]:
        """Returns the tasks that one job runs."""
        start = ((index or 1) - 1) * self.chunk
        return self.tasks[start : start + self.chunk]


@dataclass(eq=False, slots=True)
class Attempt:
    """One try of one task."""

    task: str  # its folder, from the run's
    batch: SubmittedBatch
    index: int | None  # in the array
    number: int
    sample: str = ""
    ending: Ending | None = None
    state: State = State.QUEUED  # until it ends
    adopted: float = 0  # when a later start of the workflow took it over
    input_bytes: int | None = None
    subfolder: str = ""  # of the task's folder, with the files of this attempt's job


class CachedCall(NamedTuple):
    """A call that got the result of an earlier job."""

    call: str
    folder: str  # of the call that computed it, in this run or another
    sample: str


class Failure(NamedTuple):
    """An error that stopped a workflow, or one row of it, outside any job: in an expression, or in a request."""

    call: str
    message: str
    place: Place
    sample: str


@dataclass
class Run:
    """A run folder, with all that its journal has told so far."""

    folder: Path
    info: RunInfo
    batches: dict[str, SubmittedBatch] = field(default_factory=dict)
    attempts: dict[str, list[Attempt]] = field(default_factory=dict)
    open: dict[Attempt, None] = field(default_factory=dict)  # those with no ending
    provisional: dict[Attempt, float] = field(default_factory=dict)  # successes that accounting has yet to confirm
    cancelled: bool = False
    withdrawn: set[Attempt] = field(default_factory=set)  # those that were open when the run was cancelled
    # Of a workflow's last start.
    cached: list[CachedCall] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    final_files: set[str] = field(default_factory=set)  # its outputs, by the paths that their calls gave them
    rows_once_cached: set[str] = field(default_factory=set)  # that have reused a result, in any start
    freed: list[tuple[str, float, int]] = field(default_factory=list)  # by `clean`: the task, the moment and the bytes
    _superseded: dict[Attempt, Ending | None] = field(default_factory=dict)  # with the endings that their jobs had
    _read_to: int = 0

    @classmethod
    def planned(cls, folder: Path, setup: Setup, **info: Any) -> Run:
        """Makes a run that is not on disk yet."""
        record = RunInfo(format=FORMAT, version=__version__, created=time.time(), setup=setup.snapshot(), **info)
        return cls(Path(os.path.abspath(folder)), record)

    @classmethod
    def create(cls, folder: Path, setup: Setup, **info: Any) -> Run:
        run = cls.planned(folder, setup, **info)
        run.make_folder()
        return run

    def make_folder(self) -> None:
        """Of several that try at once, one gets the folder. A journal whose record was lost is taken up."""
        (self.folder / "jobs").mkdir(parents=True, exist_ok=True)
        with self.locked(patience=10):
            if (self.folder / RUN_FILE).exists():
                raise InputError("holds a run already", Place(shown(self.folder)), "choose another --dir")
            self.info.write(self.folder)

    @classmethod
    def load(cls, folder: Path) -> Run:
        folder = Path(os.path.abspath(folder))
        run = cls(folder, RunInfo.read(folder))
        run.catch_up()
        return run

    def update_info(self, **changes: Any) -> None:
        self.info = self.info.upgraded().model_copy(update=changes)
        self.info.write(self.folder)

    def show_life(self) -> None:
        """Touches the lock file, by which other hosts tell that the run is still driven. Raises OSError."""
        os.utime(self.folder / LOCK_FILE)

    def record_owner(self) -> None:
        """Say that this process runs the workflow from now on."""
        import psutil

        started = psutil.Process().create_time()
        self.update_info(
            started=time.time(), outcome=None, host=socket.gethostname(), pid=os.getpid(), pid_started=started
        )

    @cached_property
    def setup(self) -> Setup:
        return Setup.restore(self.info.setup)

    def latest(self) -> list[Attempt]:
        """Returns each task's last attempt.

        Of a workflow's earlier starts, only those count that were adopted or still run.
        """
        last = (attempts[-1] for attempts in self.attempts.values())
        return [each for each in last if not each.ending or max(each.batch.time, each.adopted) >= self.info.started]

    def open_ids(self) -> list[str]:
        """Returns the scheduler's ids of the jobs that may still be there."""
        return list(dict.fromkeys(attempt.batch.id for attempt in self.open if attempt.batch.id))

    @contextmanager
    def locked(self, patience: float = 1) -> Iterator[None]:
        """Only one process at a time submits a run's jobs. `status` holds the lock too, for a moment."""
        deadline = time.monotonic() + patience
        with open(self.folder / LOCK_FILE, "a") as lock, Claim(self.folder) as claim:
            while take_lock(lock, wait=False) == Lock.BUSY or not claim.take():
                if time.monotonic() >= deadline:
                    raise InputError("another hpcsubmit is driving this run", Place(shown(self.folder)), claim.advice)
                time.sleep(random.uniform(0.1, 0.3))
            self.catch_up()
            yield

    def record(self, event: str, **details: Any) -> None:
        """Adds an event to the journal. Raises InputError unless the whole event is on disk."""
        line = json.dumps({"event": event, "time": time.time(), **details}, default=asdict)
        append_lines(self.folder / JOURNAL, [line])
        self.catch_up()

    def catch_up(self) -> None:
        """Reads the events that were added since the last look, also by other processes."""
        with suppress(FileNotFoundError), open(self.folder / JOURNAL, "rb") as file:
            file.seek(self._read_to)
            while (line := file.readline()).endswith(b"\n"):
                self._read_to += len(line)
                with suppress(ValueError, KeyError, TypeError):
                    self._apply(json.loads(line))

    def _apply(self, event: dict[str, Any]) -> None:
        match event.pop("event"):
            case "submitting":
                self._add_batch(event)
            case "submitted":
                self.batches[event["name"]].id = event["id"]
            case "unsent":
                for task in self.batches.pop(event["name"]).tasks:
                    self.open.pop(self.attempts[task].pop(), None)
                    if not self.attempts[task]:
                        del self.attempts[task]
                    elif (last := self.attempts[task][-1]) in self._superseded:
                        last.ending = SUPERSEDED
            case "ended":
                since = event["time"] if event.get("provisional") else None
                for task, (cause, *rest) in event["tasks"].items():
                    self.end(self.attempts[task][-1], Ending(Cause(cause), *rest), since)
            case "adopted":
                for task in event["tasks"]:
                    self.attempts[task][-1].adopted = event["time"]
            case "progress":
                self.cached += (CachedCall(*each) for each in event["cached"])
                self.rows_once_cached.update(sample for *_, sample in event["cached"])
                self.failures += (Failure(call, text, Place(*at), name) for call, text, at, name in event["failures"])
                self.final_files.update(event["final_files"])
            case "freed":
                self.freed += ((task, event["time"], size) for task, size in event["tasks"].items())
            case "cancelled":
                self.cancelled = True
                self.withdrawn.update(self.open)
            case "resumed":
                self.cancelled, self.cached, self.failures = False, [], []

    def _add_batch(self, event: dict[str, Any]) -> None:
        for key in ("asked", "job"):
            event[key] = Placement(**event[key] | {"changes": ()})
        event["return_codes"] = tuple(event["return_codes"])
        event["version"] = Version(*event.get("version", ()))
        batch = self.batches[event["name"]] = SubmittedBatch(**event)
        members = zip_longest(batch.tasks, batch.samples, batch.input_bytes, map(sys.intern, batch.subfolders))
        for position, (task, sample, size, subfolder) in enumerate(members):
            earlier = self.attempts.setdefault(task, [])
            if earlier:
                self.provisional.pop(earlier[-1], None)
                earlier[-1].ending = self._superseded.get(earlier[-1], earlier[-1].ending)
            index = position // batch.chunk + 1 if batch.size > 1 else None
            attempt = Attempt(task, batch, index, len(earlier) + 1, sample or "", input_bytes=size)
            attempt.subfolder = subfolder or ""
            earlier.append(attempt)
            self.open[attempt] = None

    def end(self, attempt: Attempt, ending: Ending, provisional_since: float | None = None) -> None:
        if ending == SUPERSEDED:
            self._superseded.setdefault(attempt, attempt.ending)
        attempt.ending = ending
        self.open.pop(attempt, None)
        if provisional_since:
            self.provisional[attempt] = provisional_since
        else:
            self.provisional.pop(attempt, None)

    def folder_of(self, attempt: Attempt) -> Path:
        """Gives the folder of its job's files. A task with no subfolders has its folder moved aside for a retry."""
        if attempt.subfolder:
            return _path(f"{self.folder}/{attempt.task}/{attempt.subfolder}")
        aside = task_folder.attempt_folder(self.folder / attempt.task, attempt.number)
        following = self.attempts[attempt.task][attempt.number : attempt.number + 1]
        was_moved = any(not each.subfolder for each in following) or aside.exists()
        return aside if was_moved else self.folder / attempt.task

    def manifest_of(self, name: str) -> Path:
        return self.folder / "jobs" / f"{name}.tasks"

    def script_of(self, name: str) -> Path:
        return self.folder / "jobs" / f"{name}.sh"

    def log_of(self, attempt: Attempt) -> Path:
        batch, scheduler = attempt.batch, schedulers.get(self.info.setup["site"]["scheduler"])
        # After a semicolon, Slurm names the job's cluster.
        return self.folder / scheduler.log_file(f"jobs/{batch.name}", (batch.id or "").partition(";")[0], attempt.index)

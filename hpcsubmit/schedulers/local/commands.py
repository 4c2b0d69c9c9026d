"""Jobs on this machine. Each has a runner process, and a journal in the user's state folder that the runner writes."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from hpcsubmit.schedulers.arrays import Array
from hpcsubmit.schedulers.commands import AccountingRecord, Commands, Outcome, QueueEntry, SchedulerError
from hpcsubmit.schedulers.local import SCHEDULER
from hpcsubmit.sites.machine import Machine, allocation, machine_in
from hpcsubmit.system.cache import cache_home, digest, state_home
from hpcsubmit.system.files import reason
from hpcsubmit.system.locks import Lock, take_lock

_KEPT_SECONDS = 30 * 86400
# This is set in a job that holds room. Jobs that it starts itself must not wait for that room.
_INSIDE = "HPCSUBMIT_INSIDE_JOB"


class _Journal(NamedTuple):
    id: str
    alive: bool
    job: dict[str, Any]
    elements: dict[int | None, dict[str, Any]]  # those that have started

    @property
    def indexes(self) -> Sequence[int | None]:
        return range(1, self.job["size"] + 1) if self.job.get("size") else [None]

    def outcome(self, index: int | None) -> Outcome:
        element = self.elements.get(index, {})
        if element.get("status") == 0:
            return "ok"
        if element.get("ended"):
            return "cancelled" if element.get("cancelled") else "failed"
        if self.alive:
            return "running"
        return "cancelled" if self.job.get("cancelled") else "node"


class LocalCommands(Commands):
    """What stands in for a scheduler's commands on this machine."""

    def submit(self, script: Path, text: str, cwd: Path, array: Array | None) -> str:
        stated = dict(reversed(re.findall(r"^# job-(name|log|cpus|memory|gpus|machine): (\S+)$", text, re.M)))
        name = stated.get("name", script.stem)
        job = f"{time.time_ns() // 1_000_000}{int.from_bytes(os.urandom(2)) % 1000:03}"
        # The runner puts each index where the NUL is.
        log = SCHEDULER.element_log if array else SCHEDULER.job_log
        machine = machine_in(stated["machine"]) if "machine" in stated else Machine()
        # A leader or a probe states no share. It takes no room, since others may be waiting for it.
        share = [int(stated.get(name, 0)) for name in ("cpus", "memory", "gpus")]
        pool = _pool(machine, share)
        specification = {
            "script": str(script),
            "log": log.format(log=stated.get("log", name), id=job, index="\0"),
            "size": array and array.size,
            "running": (array and array.running) or (None if any(share) else machine.cpus),
            "pool": pool,
            "variables": {SCHEDULER.job_id_variable: job, "PWD": str(cwd), **({_INSIDE: job} if any(share) else {})},
            "devices_variable": machine.devices_variable,
            "index_variable": SCHEDULER.index_variable,
        }
        header = {"name": name, "size": specification["size"], "submitted": time.time(), "host": os.uname().nodename}
        try:
            _folder().mkdir(parents=True, exist_ok=True)
            with open(_folder() / job, "ab", buffering=0) as journal:
                take_lock(journal)
                journal.write(json.dumps(header).encode() + b"\n")
                runner = [sys.executable, "-I", "-S", str(Path(__file__).with_name("runner.py"))]
                quiet = subprocess.DEVNULL
                subprocess.run(
                    [*runner, str(journal.fileno()), json.dumps(specification)],
                    stdin=quiet, stdout=quiet, stderr=quiet, cwd=cwd, pass_fds=[journal.fileno()],
                    start_new_session=True, check=True,
                )  # fmt: skip
        except (OSError, subprocess.CalledProcessError) as error:
            with suppress(OSError):
                (_folder() / job).unlink()
            place = f"{error.filename}: " if isinstance(error, OSError) and error.filename else ""
            raise SchedulerError(f"cannot start the job: {place}{reason(error)}") from None
        return job

    def queue(self, ids: Sequence[str], everything: bool) -> Iterator[QueueEntry]:
        for journal in _journals(_all_ids() if everything else ids, only_alive=True):
            name, started = journal.job.get("name", ""), journal.elements
            running = [index for index, element in started.items() if "ended" not in element]
            waiting = [index for index in journal.indexes if index not in started]
            if running:
                yield QueueEntry(journal.id, name, "running", frozenset(filter(None, running)) or None)
            if waiting:
                yield QueueEntry(journal.id, name, "queued", frozenset(filter(None, waiting)) or None)

    def accounting(self, ids: Sequence[str]) -> Iterator[AccountingRecord]:
        for journal in _journals(ids):
            for index in journal.indexes:
                value = journal.elements.get(index, {}).get
                outcome = journal.outcome(index)
                yield AccountingRecord(
                    journal.id,
                    index,
                    outcome,
                    exit_status=value("status"),
                    peak_memory_mib=value("peak_mib"),
                    cpu_seconds=value("cpu"),
                    submitted=journal.job.get("submitted"),
                    started=value("started"),
                    ended=value("ended"),
                    detail=value("detail", "the process that ran it is gone" if outcome == "node" else ""),
                )

    def finished(self, name: str, script: str) -> list[str]:
        return [journal.id for journal in _journals(_all_ids()) if journal.job.get("name") == name]

    def cancel(self, ids: Sequence[str]) -> None:
        for journal in _journals(ids, only_alive=True):
            if (host := journal.job.get("host")) != os.uname().nodename:
                raise SchedulerError(f"job {journal.id} runs on {host}", help="cancel it from there")
            with suppress(ProcessLookupError, KeyError):
                os.kill(journal.job["pid"], signal.SIGTERM)


def _pool(machine: Machine, share: list[int]) -> dict[str, Any]:
    """Gives the runner's pool. All of a user's runs share one, if they have the same room on the same host."""
    cards = machine.cards or []
    room = [machine.cpus, machine.memory_mib, len(cards)]
    name = digest(_folder(), os.uname().nodename, allocation(), os.environ.get(_INSIDE), room, cards)
    path = cache_home() / "local-pools" / name
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(0o600)
    except OSError:  # no job may depend on the cache
        path = _folder() / f"pool-{name}"
    return {"path": str(path), "room": room, "cards": cards, "each": share}


def _folder() -> Path:
    return state_home() / "local-jobs"


def _all_ids() -> list[str]:
    return sorted(path.name for path in _folder().glob("[0-9]*"))


def _journals(ids: Sequence[str], only_alive: bool = False) -> Iterator[_Journal]:
    folder = _folder()
    for job in filter(str.isdigit, ids):
        try:
            with open(folder / job, "rb") as file:
                alive = take_lock(file, wait=False, shared=True) == Lock.BUSY
                if not alive and os.fstat(file.fileno()).st_mtime < time.time() - _KEPT_SECONDS:
                    (folder / job).unlink()
                lines = file.readlines() if alive or not only_alive else []
        except FileNotFoundError:
            continue
        except OSError as error:
            raise SchedulerError(f"cannot read {folder / job}: {reason(error)}", transient=True) from None
        journal = _Journal(job, alive, {}, {})
        for line in lines:
            with suppress(ValueError):  # the last line may be half written
                event = json.loads(line)
                (journal.elements.setdefault(event["index"], {}) if "index" in event else journal.job).update(event)
        if lines:
            yield journal


COMMANDS = LocalCommands

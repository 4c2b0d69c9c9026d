"""`status` and `cancel`."""

import os
import signal
import socket
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

from hpcsubmit.jobs.journal import Run
from hpcsubmit.jobs.tracker import STATES, Tracker, state_of, tally, tally_text
from hpcsubmit.model.words import count, printable
from hpcsubmit.runs.folders import LEADER_ID, RESULTS_FILE
from hpcsubmit.schedulers.client import Client, SchedulerError
from hpcsubmit.system.files import read_ends, shown
from hpcsubmit.system.terminal import table

MOST_FAILURES = 10


class Status:
    def __init__(self, folder: Path) -> None:
        self.run = run = Run.load(folder)
        self.tracker = Tracker(run, Client(run.setup.site))
        self.problem = self.tracker.glance()
        self.counts = tally(run, run.info.get("tasks", 0))
        self.last = [attempts[-1] for attempts in run.attempts.values()]
        if run.info["kind"] == "workflow":
            self.state = self._workflow_state()
            # A second start has new folders, so the failures of the first are history.
            self.last = [attempt for attempt in self.last if attempt.batch.time >= run.info.get("started", 0)]
            self.counts = Counter(map(state_of, self.last))
        else:
            order = ("running", "queued", "unknown", "cancelled", "failed", "waiting", "done")
            self.state = next((state for state in order if self.counts[state]), "waiting")

    def _workflow_state(self) -> str:
        info = self.run.info
        if outcome := info.get("outcome"):
            return str(outcome)
        for name, outcome in (("outputs.json", "done"), ("error.json", "failed")):  # as plain miniwdl leaves them
            if (self.run.folder / name).exists():
                return outcome
        if self.run.cancelled:
            return "cancelled"
        if leader := _leader(self.run):
            try:
                return next((job.state for job in self.tracker.client.queue([leader]) if job.id == leader), "failed")
            except SchedulerError:
                return "unknown"
        if info.get("host") != socket.gethostname():
            return "unknown"
        return "running" if _driver(self.run) else "failed"

    def gather_results(self) -> Path | None:
        """The results file of a task's run, once its last job has ended. Raises HpcsubmitError if it cannot be made."""
        if self.run.info["kind"] != "task" or self.run.open or self.counts["waiting"]:
            return None
        if not (path := self.run.folder / RESULTS_FILE).exists():
            from hpcsubmit.runs.results import gather_later

            with self.run.driving():
                gather_later(self.run)
        return path

    @property
    def failed(self) -> bool:
        return self.state in ("failed", "cancelled") or (self.run.info["kind"] == "task" and self.counts["failed"] > 0)

    def data(self) -> dict[str, Any]:
        tasks = [
            {
                "call": attempt.batch.call,
                "folder": str(self.run.folder_of(attempt)),
                "state": state_of(attempt),
                "cause": attempt.ending and attempt.ending.cause,
                "exit_code": attempt.ending and attempt.ending.exit_code,
                "job": attempt.batch.id,
                "index": attempt.index,
                "attempt": attempt.number,
            }
            for attempt in self.last
        ]
        counts = {state: self.counts[state] for state in STATES}
        return {"name": self.run.info["name"], "state": self.state, "counts": counts, "tasks": tasks}

    def text(self) -> str:
        verb = "has" if self.state == "failed" else "is"
        lines = [f"{self.run.info['name']} {verb} {self.state}: {tally_text(self.counts)}"]
        by_call: dict[str, Counter[str]] = {}
        for attempt in self.last:
            by_call.setdefault(attempt.batch.call, Counter())[state_of(attempt)] += 1
        if len(by_call) > 1:
            rows = [[call, *(counts[state] or None for state in STATES)] for call, counts in by_call.items()]
            lines += ["", table(["call", *STATES], rows, STATES)]
        failures = [attempt for attempt in self.last if state_of(attempt) == "failed"]
        lines += [printable(f"  {shown(self.run.folder_of(each))}: {each.ending}") for each in failures[:MOST_FAILURES]]
        if len(failures) > MOST_FAILURES:
            lines.append(f"  and {len(failures) - MOST_FAILURES:,} more")
        if failures:
            lines.append(printable(f"`hpcsubmit diagnose {shown(self.run.folder)}` says why."))
        return "\n".join(lines)


def _leader(run: Run) -> str:
    return read_ends(run.folder / LEADER_ID, 200).strip()


def _driver(run: Run) -> int | None:
    """The process that runs a workflow, if it is alive on this machine."""
    import psutil

    info = run.info
    with suppress(psutil.Error):
        if info.get("host") == socket.gethostname() and not info.get("outcome"):
            process = psutil.Process(info["pid"])
            if abs(process.create_time() - info["pid_started"]) < 2 and process.status() != psutil.STATUS_ZOMBIE:
                return int(process.pid)
    return None


def cancel(folder: Path) -> str:
    run = Run.load(folder)
    tracker = Tracker(run, Client(run.setup.site))
    tracker.glance()
    cancelled = tracker.cancel()
    if (leader := _leader(run)) and not run.info.get("outcome"):
        tracker.client.cancel([leader])
        cancelled += 1
    elif pid := _driver(run):
        os.kill(pid, signal.SIGTERM)
    return f"cancelled {count(cancelled, 'job or array', 'jobs or arrays')}" if cancelled else "no job was in the queue"

"""One start of a workflow's run: its rows are stepped and its jobs followed, until all has ended or it is stopped."""

from __future__ import annotations

import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from hpcsubmit.dispatch.dispatcher import AUDIT_EVERY, Dispatcher
from hpcsubmit.dispatch.journal import Run
from hpcsubmit.dispatch.owner import HEARTBEAT_SECONDS
from hpcsubmit.dispatch.states import State
from hpcsubmit.dispatch.tally import tally, tally_text
from hpcsubmit.flow.reuse import Reuse
from hpcsubmit.flow.workflow import Flow, WorkflowRow
from hpcsubmit.history.model import FEWEST_SAMPLES
from hpcsubmit.model.errors import HpcsubmitError
from hpcsubmit.model.words import count
from hpcsubmit.results.layout import Layout
from hpcsubmit.results.metadata import MetadataWriter
from hpcsubmit.runs.checks import ImageCheck
from hpcsubmit.runs.courier import Courier
from hpcsubmit.runs.delivery import Destination
from hpcsubmit.runs.intake import Intake, begun_first
from hpcsubmit.runs.pilot import PilotGate, largest_first
from hpcsubmit.runs.signals import Stopped, stopped_by_signals
from hpcsubmit.runs.sweeper import Sweeper
from hpcsubmit.system.terminal import progress, say
from hpcsubmit.wdl.loader import Module
from hpcsubmit.wdl.syntax import Definition

# While a row's results wait for the scheduler's word on its jobs, accounting is asked this often.
_AUDIT_SECONDS = 60
# If other rows wait for that row's place, it is asked at each chance.
_HURRIED_AUDIT_SECONDS = 2
# The workflow is evaluated for this long at a time, and then the jobs get their turn.
_TURN_SECONDS = 2


class OutOfTime(Stopped):
    """The leader must hand the run over."""


@dataclass
class Driver:
    """The loop of `run`."""

    run: Run
    module: Module
    root: Definition
    rows: Sequence[WorkflowRow]
    reuse: Reuse
    destination: Destination
    layout: Layout
    metadata: MetadataWriter
    images: ImageCheck
    save_results: Callable[[], object]
    keep_going: bool = False
    fail_fast: bool = False
    deadline: float = math.inf
    pilot: int | None = None
    clean: bool = False
    max_rows: int | None = None

    def drive(self) -> None:
        """Raises Stopped if the jobs are to go on without it, and KeyboardInterrupt if they are to be cancelled."""
        self.dispatcher = dispatcher = Dispatcher(self.run, tell=tell)
        dispatcher.sender.pulled = self.images.pulled
        dispatcher.resume()
        self.run.record_owner()
        with stopped_by_signals(), ThreadPoolExecutor(2) as pool, progress(log=True) as show:
            self.courier = Courier(self.destination, self.layout, self.metadata, pool)
            parts = self.reuse, self.courier, self.images.before, self.keep_going
            self.flow = Flow(self.module, self.root, dispatcher, *parts)
            self.sweeper = (
                Sweeper(self.run, self.reuse, self.rows, partial(tell, label="warning")) if self.clean else None
            )
            try:
                self._start()
                self._repeat(show)
            finally:
                pool.shutdown(cancel_futures=True)
                self._note_progress()
            self._conclude()

    def _start(self) -> None:
        rows = self.rows
        if self.pilot:
            number = max(self.pilot, FEWEST_SAMPLES)
            if number > self.pilot:
                tell(f"it takes {number} pilots to learn from, so there are that many", "note")
            calls, rows = self.flow.calls, largest_first(rows, number)
            calls.holding.gate = PilotGate(self.run, number, calls.running, tell)
        self.intake = Intake(self.flow, begun_first(rows, self.run) if self.max_rows else rows, self.max_rows)
        self.intake.admit()

    def _repeat(self, show: Callable[[str, int, int], None]) -> None:
        next_note = next_heartbeat = 0.0
        is_busy = True
        while is_busy and not (self.fail_fast and any(row.error for row in self.rows)):
            is_busy = self._turn()
            if self.run.cancelled:
                raise KeyboardInterrupt
            if (now := time.monotonic()) > self.deadline:
                raise OutOfTime
            if now > next_note or not is_busy:
                self._note_progress()
                with suppress(OSError):
                    show(*self._progress())
                next_note = now + max(1, 50 * (time.monotonic() - now))
            if now > next_heartbeat:
                self.run.show_life()
                self.save_results()
                next_heartbeat = now + HEARTBEAT_SECONDS
            if is_busy:
                self._wait()

    def _turn(self) -> bool:
        """Takes what has ended, and begins what can begin. Returns whether anything is left to do."""
        flow, calls, dispatcher = self.flow, self.flow.calls, self.dispatcher
        soon = _HURRIED_AUDIT_SECONDS if self.intake.waiting else _AUDIT_SECONDS
        dispatcher.audit_every = soon if flow.unconfirmed else AUDIT_EVERY
        calls.finish(dispatcher.step())
        flow.advance(_TURN_SECONDS)
        self.reuse.stored.flush()  # what a job is for is on disk before the job is sent
        nothing_else_can_arrive = len(calls.holding) == len(calls.running)
        if not flow.can_advance and calls.holding.release(everything=nothing_else_can_arrive):
            calls.finish(dispatcher.step(poll=False))
        is_over = not flow.is_waiting and not flow.can_advance
        if is_over:
            dispatcher.confirm()
        flow.hand_over(even_unconfirmed=is_over)
        self._collect()
        self.intake.admit(is_idle=is_over and not flow.can_advance and not self.courier.under_way)
        return bool(flow.is_waiting or flow.can_advance or self.courier.under_way)

    def _collect(self) -> None:
        """Takes the rows that are delivered. What they keep is in the journal before any of their files is freed."""
        handed_over = list(self.courier.under_way.values()) if self.sweeper else []
        self.flow.failures += self.courier.collect()
        if self.sweeper and (delivered := [row for row in handed_over if row.outputs is not None]):
            self._note_progress()
            self.sweeper.free(delivered)

    def _wait(self) -> None:
        if not self.flow.can_advance:
            pause = self.dispatcher.pause
            (time.sleep if self.flow.is_waiting else self.courier.wait)(pause)

    def _conclude(self) -> None:
        for row in self.rows if not self.fail_fast else ():
            if row.outputs is None and not row.error:
                row.error = HpcsubmitError("some of its statements wait for each other")
        if all(row.outputs is not None for row in self.rows) and (left := list(self.run.open)):
            tell(f"cancelling {count(len(left), 'job')} of an earlier start, which the workflow no longer needs")
            self.dispatcher.abandon(left, "the workflow no longer needs it")
        if self.sweeper:
            self.sweeper.free_the_rest()

    def _note_progress(self) -> None:
        """Records and tells all that has happened since the last time."""
        run, flow, calls = self.run, self.flow, self.flow.calls
        self.reuse.stored.flush()
        for (call, why), number in calls.dropped.items():
            tell(f"{call}: {count(number, 'earlier result')} not used, since {why}", "note")
        for warning in self.courier.warnings():
            tell(warning, "warning")
        for note in self.courier.notes():
            tell(note, "note")
        if calls.adopted:
            run.record("adopted", tasks=calls.adopted)
            tell(f"adopted {count(len(calls.adopted), 'job')} of an earlier start")
        if flow.cached or flow.failures or self.courier.final_files:
            run.record("progress", cached=flow.cached, failures=flow.failures, final_files=self.courier.final_files)
        if self.sweeper:
            self.sweeper.keep(self.courier.final_files)
        if calls.unreadable:
            run.record("ended", tasks=calls.unreadable)
        calls.dropped, calls.adopted, calls.unreadable = Counter(), [], {}
        flow.cached, flow.failures, self.courier.final_files = [], [], []

    def _progress(self) -> tuple[str, int, int]:
        counts, cached = tally(self.run), len(self.run.cached)
        text = tally_text(counts, cached)
        if len(self.rows) == 1:
            return text, counts[State.DONE] + cached, counts.total() + cached
        ended = sum(row.outputs is not None or row.error is not None for row in self.rows)
        return f"{ended:,} of {len(self.rows):,} rows; calls: {text}", ended, len(self.rows)


def tell(message: str, label: str = "") -> None:
    """The terminal may be gone."""
    with suppress(OSError):
        say(message, label)

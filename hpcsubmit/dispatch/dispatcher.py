"""Seeing tasks to their end: sending them, following their jobs, and trying again those that were killed."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Container, Iterator, Sequence
from contextlib import contextmanager, suppress

from hpcsubmit.dispatch import sender
from hpcsubmit.dispatch.absent_jobs import GRACE
from hpcsubmit.dispatch.bad_nodes import BadNodes
from hpcsubmit.dispatch.batches import Task, batches_of
from hpcsubmit.dispatch.journal import Attempt, Run
from hpcsubmit.dispatch.lost_submissions import UNKNOWN_ID, settle_submission, unconfirmed
from hpcsubmit.dispatch.pacing import Pacing
from hpcsubmit.dispatch.packing import Packing
from hpcsubmit.dispatch.retries import Retries
from hpcsubmit.dispatch.states import Cause, Ending
from hpcsubmit.dispatch.tracker import Tracker
from hpcsubmit.jobs import task_folder
from hpcsubmit.schedulers.client import Client, SchedulerError

# Seconds: between two looks at the jobs' files; that cancelled jobs are given to go; between two audits of successes.
LONGEST_PAUSE, LEAVING_SECONDS, AUDIT_EVERY = 4, 60, 300


class Dispatcher:
    """The one writer of a run's jobs. Its caller repeats `step`, with a `pause` between."""

    def __init__(
        self,
        run: Run,
        packing: Packing | None = None,
        tell: Callable[[str], None] = lambda message: None,
        client: Client | None = None,
    ) -> None:
        self.run, self.setup, self.tell = run, run.setup, tell
        self.packing = packing or Packing()
        self.client = client or Client(self.setup.site)
        self.tasks: dict[str, Task] = {}  # those that may yet have to be sent, or sent again
        self.tracker = Tracker(self.run, self.client)
        self._bad_nodes = BadNodes(self.run, self.client, self.tell)
        self.sender = sender.Sender(self.tracker, self._bad_nodes, self.tell)
        self.retries = Retries(self.run, self._bad_nodes, self.tell)
        self.overruled: list[Attempt] = []  # they seemed to end well, and accounting has shown a kill
        self.audit_every: float = AUDIT_EVERY
        self._pacing = Pacing(self.setup.site)
        self._finished: list[tuple[Task, Ending]] = []
        self._silent_since: float | None = None
        self._pause = self._audited = 0.0

    def add(self, tasks: Sequence[Task], packing: Packing | None = None) -> None:
        self.sender.waiting += list(batches_of(tasks, self.setup, packing or self.packing, self.tell))
        self.tasks |= {task.key: task for task in tasks}

    def adopt(self, tasks: Sequence[Task]) -> None:
        """Follows tasks whose jobs another process has submitted."""
        self.tasks |= {task.key: task for task in tasks}
        last = (self.run.attempts[task.key][-1] for task in tasks)
        self._follow_up([attempt for attempt in last if attempt.ending])

    def withdraw(self, keys: Container[str]) -> list[Task]:
        """Take back those of these tasks that are not submitted yet."""
        return [self.tasks.pop(task.key) for task in self.sender.withdraw(keys)]

    def abandon(self, attempts: Collection[Attempt], why: str) -> None:
        """Gives up jobs whose results are not needed. An array is cancelled once none of its jobs is needed."""
        self.tracker.stuck.update(attempt.batch.id for attempt in attempts if attempt.batch.id)
        self._record(dict.fromkeys(attempts, Ending(Cause.CANCELLED, None, why)))

    @property
    def busy(self) -> bool:
        """Says whether anything is still to be submitted."""
        return bool(self.sender.waiting or unconfirmed(self.run))

    @property
    def pause(self) -> float:
        """Returns the seconds until the next step.

        It grows while nothing happens, and with the number of files to look at.
        """
        if self.client.scheduler.is_local:
            return 0.2
        self._pause = max(self._pause, 0.25)
        return self._pause + len(self.run.open) / 1000

    def step(self, poll: bool = True) -> list[tuple[Task, Ending]]:
        """Looks at the jobs and submits what may go. Returns the tasks that have ended, and will not be tried again.

        A task that was returned as a success comes again if the scheduler turns out to have recorded a kill.
        """
        run = self.run
        run.catch_up()
        before = len(run.batches), len(run.open)
        if poll:
            self._record(self.tracker.look())
        try:
            if self._is_due(poll):
                self._ask()
            if not self._silent_since:
                for task, ending in self.sender.send(self.packing.max_running):
                    self._finished.append((self.tasks.pop(task.key), ending))
        except SchedulerError as error:
            self._note_silence(error)
        moving = before != (len(run.batches), len(run.open)) or self.tracker.wants_answer or not run.open
        self._pause = 0 if moving else min(LONGEST_PAUSE, self._pause * 1.1)
        finished, self._finished = self._finished, []
        return finished

    def send_all(self) -> list[tuple[Task, Ending]]:
        """Steps until nothing is left to submit. Returns the tasks that the scheduler refused."""
        finished = self.step(poll=bool(unconfirmed(self.run)))
        while self.busy and not self.run.cancelled:
            time.sleep(self.pause)
            finished += self.step()
        return [(task, ending) for task, ending in finished if ending.cause == Cause.REFUSED]

    def confirm(self) -> list[tuple[Task, Ending]]:
        """Waits for the scheduler's word on the successes so far. Returns what `step` would."""
        pause, deadline = 0.25, time.monotonic() + self.setup.site.file_wait + GRACE
        while self.run.provisional and not self.busy and time.monotonic() < deadline:
            with self._in_turn():
                self._record(self.tracker.audit(), final=True)
            time.sleep(pause if self.run.provisional else 0)
            pause = min(15, pause * 2)
        finished, self._finished = self._finished, []
        return finished

    def resume(self) -> None:
        """Brings a run up to date that another process has left. Cancelled jobs are given a while to go."""
        deadline = time.monotonic() + LEAVING_SECONDS
        while True:
            try:
                with self._in_turn():
                    self._find_lost_submissions()
                    self._record(self.tracker.survey())
            except SchedulerError as error:
                self._note_silence(error)
            else:
                self._silent_since = None
            if not (self.run.cancelled and self.run.open) or time.monotonic() > deadline:
                break
            time.sleep(max(1.0, self.setup.site.poll_interval))
        self.run.record("resumed")

    @contextmanager
    def _in_turn(self) -> Iterator[None]:
        """Holds a question outside the budget to the site's `poll_interval`. The lock file shows life meanwhile."""
        while not self.client.scheduler.is_local and (seconds := self._pacing.seconds_to_wait):
            time.sleep(min(seconds, LONGEST_PAUSE))
            with suppress(OSError):
                self.run.show_life()
        questions = self.client.questions
        try:
            yield
        finally:
            if self.client.questions > questions:
                self._pacing.note_question()

    def _is_due(self, poll: bool) -> bool:
        tracker = self.tracker
        if self.setup.site.max_jobs and self.sender.waiting and not self.client.questions:
            return True  # the user's other jobs count too
        if not poll or not (self.run.open or self.sender.waiting or tracker.stuck or self._silent_since):
            return False
        urgent = self._silent_since or tracker.wants_answer or self.sender.wants_answer or unconfirmed(self.run)
        return self.client.scheduler.is_local or self._pacing.is_due(bool(urgent))

    def _ask(self) -> None:
        run, tracker = self.run, self.tracker
        questions, before = self.client.questions, (len(run.open), len(tracker.live))
        try:
            self._find_lost_submissions()
            self._record(tracker.poll())
            oldest = next(iter(run.provisional.values()), time.time())
            if time.time() - max(oldest, self._audited) > self.audit_every:
                self._audited = time.time()
                self._record(tracker.audit(), final=True)
        finally:
            self._pacing.asked(self.client.questions - questions, helped=before != (len(run.open), len(tracker.live)))
        if self._silent_since:
            self._silent_since = None
            self.tell("the scheduler answers again")

    def _note_silence(self, error: SchedulerError) -> None:
        if not error.transient:
            raise error
        if not self._silent_since:
            self._silent_since = time.monotonic()
            self.tell(f"the scheduler did not answer, and will be asked again: {error.message}")
        if time.monotonic() - self._silent_since > sender.PATIENCE and not self.run.open_ids():
            raise error

    def _find_lost_submissions(self) -> None:
        for batch in unconfirmed(self.run):
            settle_submission(self.run, self.client, batch)
            if not batch.id:
                self.add([self.tasks[key] for key in batch.tasks if key in self.tasks])

    def _record(self, ended: dict[Attempt, Ending], final: bool = False) -> None:
        """Unless `final`, a success is provisional: the scheduler may yet record a kill."""
        successes = {each.task: ending for each, ending in ended.items() if ending.cause == Cause.OK}
        if failures := {each.task: ending for each, ending in ended.items() if ending.cause != Cause.OK}:
            for attempt in ended:
                if attempt.task in failures:
                    self._mark_kill(attempt, failures[attempt.task])
            self.run.record("ended", tasks=failures)
        if successes:
            self.run.record("ended", tasks=successes, **({} if final else {"provisional": True}))
        self._bad_nodes.note(list(ended))
        for key in successes if final else ():
            self.tasks.pop(key, None)
        self._follow_up([attempt for attempt in ended if not final or attempt.task in failures])
        if unwanted := self.tracker.stuck.difference(self.run.open_ids()):
            with suppress(SchedulerError):  # then they stay, for the next time
                self.client.cancel(sorted(unwanted - {UNKNOWN_ID}))
                self.tracker.stuck -= unwanted

    def _mark_kill(self, attempt: Attempt, ending: Ending) -> None:
        """A success that is overruled must not pass for one in the task's own folder either."""
        if attempt in self.run.provisional:
            self.overruled.append(attempt)
            with suppress(OSError), open(self.run.folder_of(attempt) / task_folder.KILLED, "x") as file:
                print("memory" if ending.cause == Cause.MEMORY else "signal", file=file)

    def _follow_up(self, attempts: list[Attempt]) -> None:
        unstarted, retried = [], []
        for attempt in attempts:
            task, ending = self.tasks.get(attempt.task), attempt.ending
            if not task or not ending:
                continue
            if ending.cause == Cause.UNSTARTED and not self.run.cancelled:
                unstarted.append(task)
            elif task.retries is not None and (again := self.retries.next_attempt(task, attempt)):
                retried.append(again)
            else:
                self._finished.append((task if attempt in self.run.provisional else self.tasks.pop(task.key), ending))
        self.add(unstarted)
        self.add(retried, Packing())

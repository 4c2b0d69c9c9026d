"""Sending batches to the scheduler, within the site's limits. No job is sent twice, and none is forgotten."""

import os
import time
from collections import Counter
from collections.abc import Callable, Container, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from hpcsubmit.dispatch.bad_nodes import BadNodes
from hpcsubmit.dispatch.batches import Batch, Task
from hpcsubmit.dispatch.job_cap import JobCap
from hpcsubmit.dispatch.lost_submissions import find_job
from hpcsubmit.dispatch.states import Cause, Ending, State
from hpcsubmit.dispatch.tracker import JobKey, Tracker
from hpcsubmit.failures import signature_in
from hpcsubmit.images.reference import is_path
from hpcsubmit.images.store import cached_sif, pull
from hpcsubmit.jobs import task_folder
from hpcsubmit.model.errors import HpcsubmitError, InputError
from hpcsubmit.model.source import Place
from hpcsubmit.schedulers.client import SchedulerError
from hpcsubmit.schedulers.directives import job_name
from hpcsubmit.schedulers.submit_folder import submit_folder
from hpcsubmit.shell.quoting import quote
from hpcsubmit.sites.schema import Site
from hpcsubmit.system.files import reason, shown, write_once
from hpcsubmit.system.many_files import add_folder, side_by_side, write_file

# Seconds after which tasks are given up, if the scheduler is silent or full and has no job of ours.
PATIENCE = 15 * 60
# Each local submission is a process, so only this many at a time wait for their turn.
MOST_LOCAL_WAITING = 16


class Sender:
    """The batches that wait to be submitted."""

    def __init__(self, tracker: Tracker, bad_nodes: BadNodes, tell: Callable[[str], None]) -> None:
        self.waiting: list[Batch] = []
        self._tracker, self._run, self._client, self._tell = tracker, tracker.run, tracker.client, tell
        self._bad_nodes = bad_nodes
        self._site = self._run.setup.site
        self._cap = JobCap(self._site.max_jobs)
        self.pulled: set[str] = set()  # the images that a pull has been tried for
        self._told_of_cap = False
        self._last_submission = 0.0

    def send(self, max_running: int | None) -> Iterator[tuple[Task, Ending]]:
        """Submit what may go now. Yields the tasks that are refused; raises SchedulerError if there is no answer."""
        while self.waiting and not self._run.cancelled and (batch := self._next_batch(max_running)):
            if ending := self._submit(batch):
                self._run.record("ended", tasks={task.key: ending for task in batch.tasks})
                yield from ((task, ending) for task in batch.tasks)

    def withdraw(self, keys: Container[str]) -> list[Task]:
        """Take back those of these tasks that are not submitted yet."""
        taken = [task for batch in self.waiting for task in batch.tasks if task.key in keys]
        left = (each._replace(tasks=[task for task in each.tasks if task.key not in keys]) for each in self.waiting)
        self.waiting = [batch for batch in left if batch.tasks]
        return taken

    @property
    def wants_answer(self) -> bool:
        """Says whether there is room under the cap, once the scheduler says that the jobs that have ended are gone."""
        if not self.waiting:
            return False
        size, room = self.waiting[0].size, self._cap.room
        return not room(size, self._in_queue(), self._tracker.other_jobs) and room(size, len(self._open_jobs()), 0) > 0

    def pull(self, image: str | None) -> None:
        if image and image not in self.pulled:
            self.pulled.add(image)
            pull_ahead(image, self._site, self._tell)

    def _open_jobs(self) -> set[JobKey]:
        return {(attempt.batch.id, attempt.index) for attempt in self._run.open}

    def _in_queue(self) -> int:
        """A job is still in the queue for a moment after its last task has ended."""
        return len(self._open_jobs() | self._tracker.live)

    def _next_batch(self, max_running: int | None) -> Batch | None:
        """Returns as much of the first waiting batch as the caps allow now."""
        if self._client.scheduler.is_local:
            queued = {each.batch for each in self._run.open if each.state == State.QUEUED}
            if len(queued) >= MOST_LOCAL_WAITING:
                return None
        first = self.waiting[0]
        if not (room := self._cap.room(first.size, self._in_queue(), self._tracker.other_jobs)):
            return None
        batch = first._replace(tasks=first.tasks[: room * first.chunk])
        # Each array has its own throttle, so the arrays share the limit out between them.
        if limit := max_running:
            left = Counter(each for each, _ in {(attempt.batch, attempt.index) for attempt in self._run.open})
            free = limit - sum(min(size, each.running or size) for each, size in left.items())
            if free <= 0:
                return None
            batch = batch._replace(running=min(batch.size, max(1, free // len(self.waiting))))
        rest = first.tasks[len(batch.tasks) :]
        self.waiting[:1] = [first._replace(tasks=rest)] if rest else []
        return batch

    def _submit(self, batch: Batch) -> Ending | None:
        """Submits a batch. If it is refused, the ending of its tasks is returned."""
        run, ours = self._run, self._in_queue()
        name = self._announce(batch)
        try:
            job_id = self._client.submit(run.script_of(name), submit_folder(run.folder), batch.array)
        except SchedulerError as error:
            if error.transient:
                raise
            known = signature_in(error.message)
            if known and known.rule == "too-many-jobs" and self._waits_for_room(batch, ours, known.transient):
                run.record("unsent", name=name)
                run.manifest_of(name).unlink()
                run.script_of(name).unlink()
                return None
            # A failure in unknown words may have come after the job was queued.
            if known or not (found := find_job(run, self._client, run.batches[name])):
                run.manifest_of(name).unlink()
                return Ending(Cause.REFUSED, None, error.message)
            job_id = found
        run.record("submitted", name=name, id=job_id)
        indexes = range(1, batch.size + 1) if batch.array else [None]
        self._tracker.live.update((job_id, index) for index in indexes)
        self._cap.taken(is_last=not self.waiting)
        self._tell(f"submitted {job_id}: {batch}")
        if run.cancelled:  # by another process, while this one was submitting
            self._client.cancel([job_id])
        return None

    def _waits_for_room(self, batch: Batch, ours: int, is_cap: bool) -> bool:
        """Puts a batch back that was too many jobs. Returns False if fewer, or later, would not help."""
        long_full = time.monotonic() - (self._cap.full_since or time.monotonic()) > PATIENCE
        if batch.size == 1 and (not is_cap or (long_full and not self._client.queue((), everything=True))):
            return False
        self._cap.refused(batch.size, ours, for_its_size=not is_cap)
        # What was cut off this batch for the cap's sake joins it again.
        same = self.waiting and self.waiting[0].is_like(batch)
        self.waiting[: bool(same)] = [batch._replace(tasks=batch.tasks + (self.waiting[0].tasks if same else []))]
        if not self._told_of_cap:
            self._told_of_cap = True
            self._tell("the scheduler takes no more jobs for now, so fewer are sent at a time")
        return True

    def _announce(self, batch: Batch) -> str:
        """Writes a batch's files, and then its unique name into the journal. Returns that name."""
        run, first = self._run, batch.tasks[0]
        stem = job_name(first.call)[-40:].lstrip("0123456789._-") or "job"
        name = f"{stem}-{os.urandom(4).hex()}"
        self.pull(first.environment.image)
        side_by_side(partial(self._make_folder, shares_job=batch.chunk > 1), batch.tasks)
        for task in batch.tasks:  # these files may be those of several tasks
            write_once(task.files)
            if task.prepare:
                task.prepare()
        manifest = run.manifest_of(name)
        lines = (" ".join(map(quote, [self._folder_of(task), *task.binds])) + "\n" for task in batch.tasks)
        manifest.parent.mkdir(exist_ok=True)  # it may have been deleted for its logs
        _write(manifest, "".join(lines))
        avoided = self._bad_nodes.to_avoid((task.key for task in batch.tasks), batch.job)
        _write(run.script_of(name), batch.script(run.setup, name, manifest, avoided))
        time.sleep(max(0.0, self._last_submission + self._site.submit_interval - time.time()))
        keys, codes = [task.key for task in batch.tasks], first.environment.return_codes
        run.record("submitting", name=name, call=first.call, tasks=keys, return_codes=codes, **self._details(batch))
        self._last_submission = time.time()
        return name

    @staticmethod
    def _details(batch: Batch) -> dict[str, Any]:
        """Returns what the journal keeps of a batch's requests and tasks. What no task has is left out."""
        details = {key: getattr(batch, key) for key in ("asked", "job", "chunk", "workers", "running")}
        if any(task.sample for task in batch.tasks):
            details["samples"] = [task.sample for task in batch.tasks]
        if any(task.subfolder for task in batch.tasks):
            details["subfolders"] = [task.subfolder for task in batch.tasks]
        details["input_bytes"] = [task.input_bytes for task in batch.tasks]
        details["version"] = batch.tasks[0].version()
        if stated := [task.request.stated for task in batch.tasks if task.request.stated]:
            most_memory = max(request.memory_mib.value or 0 for request in stated)
            most_time = max(request.time_minutes.value or 0 for request in stated)
            details["stated"] = [most_memory or None, most_time or None]
        return details

    def _make_folder(self, task: Task, *, shares_job: bool) -> None:
        """A job makes a work folder that is missing. That takes a process, which only counts if it has many tasks."""
        folder = self._folder_of(task)
        if not task.subfolder and (earlier := len(self._run.attempts.get(task.key, ()))):
            aside = task_folder.attempt_folder(Path(folder), earlier)
            if os.path.exists(folder) and not aside.exists():
                os.rename(folder, aside)
        try:
            if task.subfolder:
                add_folder(folder.rpartition("/")[0])
            add_folder(folder)
            if shares_job and task.environment.work_name:
                add_folder(f"{folder}/{task.environment.work}")
        except OSError as error:
            raise InputError(f"cannot be made: {reason(error)}", Place(shown(folder))) from None
        _write(f"{folder}/command", task.command)

    def _folder_of(self, task: Task) -> str:
        return f"{self._run.folder}/{task.key}/{task.subfolder}".rstrip("/")


def pull_ahead(image: str, site: Site, tell: Callable[[str], None]) -> None:
    """There is more often a network here than on the nodes. If the pull fails, the first job tries."""
    if not is_path(image) and not cached_sif(image, site).exists():
        from hpcsubmit.images.catalog import Catalog

        tell(f"pulling {image}")
        try:
            pull(image, site)
            Catalog(site, None).record(image)  # notes its digest, before the tag can move on
        except HpcsubmitError as error:
            tell(f"{error.message}; the first job will try again")


def _write(path: Path | str, text: str) -> None:
    try:
        write_file(path, text.encode(errors="surrogateescape"))
    except OSError as error:
        raise InputError(f"cannot be written: {reason(error)}", Place(shown(path))) from None

"""`submit`: one task, once or for each row of a sheet."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from hpcsubmit.dispatch.batches import Task, batches_of
from hpcsubmit.dispatch.dispatcher import Dispatcher
from hpcsubmit.dispatch.journal import Attempt, Run
from hpcsubmit.dispatch.packing import Packing
from hpcsubmit.dispatch.states import SUPERSEDED, Cause, State
from hpcsubmit.dispatch.tally import state_of, tally, tally_text
from hpcsubmit.failures import signature_in
from hpcsubmit.flow.attempts import Attempts, Workbench
from hpcsubmit.jobs.differences import differences
from hpcsubmit.jobs.job import Job
from hpcsubmit.jobs.standalone import missing_from
from hpcsubmit.model.errors import HpcsubmitError, InputError
from hpcsubmit.model.source import Place
from hpcsubmit.model.words import count, listing
from hpcsubmit.runs.checks import ImageCheck, check_paths, lint_first, need_scheduler, same_scheduler
from hpcsubmit.runs.folders import RESULTS_FILE, holds_run, latest_folder, new_folder, reopened
from hpcsubmit.runs.one_task import ROWS_FILE, OneTask, row_record
from hpcsubmit.runs.results import write_lines
from hpcsubmit.runs.resume import LeftToDo
from hpcsubmit.runs.rows import InputRow
from hpcsubmit.runs.submitted import Submitted
from hpcsubmit.sites.placement import PlacementError
from hpcsubmit.system.terminal import progress, say
from hpcsubmit.wdl.analysis import Analysis

_ROWS_TOGETHER = 16


@dataclass
class Submit:
    """The command `submit`, with its options."""

    submitted: Submitted
    sheet: str | None = None
    folder: Path | None = None
    resume: bool = False
    force: bool = False
    retries: int | None = None
    packing: Packing = Packing()  # noqa: RUF009
    _tasks: list[Task] = field(default_factory=list)  # that are to be sent
    _records: list[dict[str, Any]] = field(default_factory=list)  # of all rows
    _unrecorded: dict[InputRow, tuple[Attempts, Job, Task]] = field(default_factory=dict)
    _unplaced: HpcsubmitError | None = None

    def prepare(self) -> None:
        """Everything that can be wrong is found here, before anything is written."""
        setup = self.submitted.selection.setup
        self.task = task = OneTask(self.submitted.selection, self.sheet)
        if self.resume and not self.folder:
            self.folder = latest_folder(task.name)
        info = {"kind": "task", "name": task.name, "wdl": task.rows.analysis.module.location}
        self.is_resumed = bool(self.resume and self.folder and holds_run(self.folder))
        if self.folder and self.is_resumed:
            self.run = reopened(self.folder, setup, **info)
            same_scheduler(self.run, setup)
        else:
            self.run = Run.planned(new_folder(self.folder, task.name), setup, **info)
        self.run.setup = setup  # a resumed run takes today's site and project files
        self._prepare_rows()
        task.rows.tell_of_sheet(task.name)
        jobs = list(task.rows.jobs.values())
        lint_first(jobs, task.rows.analysis, self.force, complete=not self.sheet)
        if self._unplaced:
            raise self._unplaced
        for note in dict.fromkeys(note for job in jobs for note in differences(job.setup, job.request, job.placement)):
            say(f"{task.name}: {note}", "note")

    def _prepare_rows(self) -> None:
        self._tasks, self._records = [], []
        self._bench = Workbench(self.run, self.retries, retries_failures=False)
        with self._bench.watch.looks.before_any_job():
            self.task.rows.check(self._make_task, self._record_work, together=_ROWS_TOGETHER)
        self.task.rows.refuse_bad_rows(help="correct the sheet")

    def _make_task(self, row: InputRow, analysis: Analysis) -> None:
        job, attempts = self.task.job_of(row, analysis), self.task.attempts(self._bench, row)
        try:
            task = attempts.task(first=job)
        except HpcsubmitError as error:
            if missing := missing_from(job, job.call.command("")):
                place, help = (
                    row.place or Place(job.call.module.source.path),
                    "give each as NAME=VALUE, in -i or as a column",
                )
                raise InputError(f"{job.name} needs {listing(missing)}", place, help) from None
            if not isinstance(error, PlacementError) and not job.request.invalid:
                raise
            self._unplaced = self._unplaced or error  # lint says more of that
            return
        if self.is_resumed:
            attempts.forget()
        else:
            self._tasks.append(task)
            self._unrecorded[row] = attempts, job, task

    def _record_work(self, row: InputRow, _: Analysis) -> None:
        """Notes what a row's task is computed from, and frees what was evaluated for it."""
        if row in self._unrecorded:
            attempts, job, task = self._unrecorded.pop(row)
            self._records.append(row_record(row, attempts, job, attempts.work(task)))
            attempts.forget()

    def dry_run(self) -> Iterator[str]:
        """Yields the scripts that would be sent."""
        for line in self.task.rows.downloads.forecast():
            say(line)
        if self.is_resumed:
            dispatcher = Dispatcher(self.run, self.packing, say)
            dispatcher.tracker.refresh_in_memory()
            self._find_what_is_left(dispatcher)
        for number, batch in enumerate(batches_of(self._tasks, self.run.setup, self.packing, say), 1):
            batch = batch._replace(running=self.packing.max_running)
            say(f"would submit {batch}")
            name = f"job-{number}"
            yield batch.script(self.run.setup, name, self.run.manifest_of(name))
            lines = [f"The command of {batch.tasks[0].key}:", *batch.tasks[0].command.splitlines()]
            yield "".join(f"# {line}\n" for line in lines)

    def submit(self, wait: bool) -> Run:
        run, rows = self.run, self.task.rows
        need_scheduler(run.setup.site)
        images = ImageCheck(list(rows.jobs.values()), rows.analysis, self.force)
        check_paths(run.setup, run.folder, list(rows.jobs.values()), self.force)
        if rows.downloads.fetch():  # the tasks were made with no files behind their URLs
            self._prepare_rows()
        if not self.is_resumed:
            list(
                batches_of(self._tasks, run.setup, self.packing, lambda _: None)
            )  # a chunk that fits no queue leaves no folder
            images.before_first_job()
            run.make_folder()
        with run.locked():
            dispatcher = Dispatcher(run, self.packing, say)
            dispatcher.sender.pulled = images.pulled
            if self.is_resumed:
                dispatcher.resume()
                outdated = self._find_what_is_left(dispatcher)
                if self._tasks:
                    images.before_first_job()
                dispatcher.abandon(outdated, "its inputs have changed")
                say(f"{count(len(self._tasks), 'task')} of {len(rows.all):,} left to submit")
            self._write_inputs()
            dispatcher.packing = self.packing
            dispatcher.add(self._tasks)
            self._drive(dispatcher, wait)
        return run

    def _find_what_is_left(self, dispatcher: Dispatcher) -> list[Attempt]:
        """Returns the jobs in the queue whose results are not wanted any more."""
        left = LeftToDo(self.task, self._bench, dispatcher)
        self._tasks, self._records = left.tasks, left.records
        if left.durations and self.packing.measured_seconds is None:
            self.packing = replace(self.packing, measured_seconds=max(left.durations))
        return left.outdated

    def _write_inputs(self) -> None:
        """A row that is sent again does not count as done from here on, since its record is now that of the new job."""
        run, sent = self.run, {task.key: task for task in self._tasks}
        done = (key for key in sent if key in run.attempts and state_of(run.attempts[key][-1]) == State.DONE)
        if superseded := dict.fromkeys(done, SUPERSEDED):
            run.record("ended", tasks=superseded)
        for record in (record for record in self._records if record["task"] in sent):
            record["work"]["facts"] = self._bench.facts(sent[record["task"]].request)  # its image is pulled by now
        if sent:
            (run.folder / RESULTS_FILE).unlink(missing_ok=True)
        self.submitted.write(run.folder)
        write_lines(run.folder / ROWS_FILE, self._records)
        run.update_info(tasks=len(self._records), setup=run.setup.snapshot(), source={"cwd": self.submitted.cwd})

    def _drive(self, dispatcher: Dispatcher, wait: bool) -> None:
        run, total, told = dispatcher.run, len(self._records), False
        finished = dispatcher.step(poll=False)
        with progress(log=wait) as update:
            while not (refused := [ending for _, ending in finished if ending.cause == Cause.REFUSED]) or wait:
                if wait and not run.open and not run.cancelled:
                    dispatcher.confirm()
                counts = tally(run, total)
                update(tally_text(counts), counts[State.DONE] + counts[State.FAILED], total)
                if not (dispatcher.busy and not run.cancelled) and not (wait and run.open):
                    break
                if dispatcher.sender.waiting and not wait and not told:
                    told = True
                    say("the rest goes out as jobs end; it is safe to stop this, and go on later with --resume", "note")
                time.sleep(dispatcher.pause)
                finished = dispatcher.step()
        if refused and not wait:
            known = signature_in(refused[0].detail)
            fix = known.help if known else "correct the request"
            raise HpcsubmitError(refused[0].detail, help=f"{fix}; then go on with --resume")

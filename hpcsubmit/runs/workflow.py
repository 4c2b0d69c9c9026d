"""`run`: a whole workflow, once or for each row of a sheet."""

from __future__ import annotations

import json
import os
import shlex
import time
from concurrent.futures import Executor
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from hpcsubmit.dispatch.dispatcher import Dispatcher
from hpcsubmit.dispatch.journal import Run
from hpcsubmit.dispatch.owner import leader_state
from hpcsubmit.dispatch.states import State
from hpcsubmit.dispatch.tracker import Tracker
from hpcsubmit.fetch.given import full_name
from hpcsubmit.flow.dependents import with_dependents
from hpcsubmit.flow.forecast import UnwrittenResults
from hpcsubmit.flow.reuse import Reuse, is_volatile
from hpcsubmit.flow.row_key import tasks_called
from hpcsubmit.flow.stored import StoredResults
from hpcsubmit.flow.workflow import Flow, WorkflowRow
from hpcsubmit.jobs.selection import Selection
from hpcsubmit.model.errors import HpcsubmitError, InputError
from hpcsubmit.model.source import Place
from hpcsubmit.model.words import count, listing, suggestion
from hpcsubmit.results.collisions import Collisions
from hpcsubmit.results.layout import Layout
from hpcsubmit.results.metadata import MetadataWriter
from hpcsubmit.results.provenance import pipeline_of
from hpcsubmit.runs import dry_run, leader
from hpcsubmit.runs.checks import ImageCheck, check_paths, lint_first, need_scheduler, same_scheduler
from hpcsubmit.runs.courier import Courier, sample_of
from hpcsubmit.runs.delivery import Destination, RowFolder
from hpcsubmit.runs.driver import Driver, OutOfTime, tell
from hpcsubmit.runs.folders import (
    RESULTS_FILE,
    folder_to_go_on_with,
    holds_run,
    new_folder,
    refuse_another_kind,
    reopened,
)
from hpcsubmit.runs.notice import end_told
from hpcsubmit.runs.results import read_lines, write_lines
from hpcsubmit.runs.row_names import NamedRow, foresee_names, settle_names
from hpcsubmit.runs.rows import InputRow, Rows
from hpcsubmit.runs.signals import Stopped
from hpcsubmit.runs.submitted import Submitted
from hpcsubmit.runs.unfinished import describe_unfinished
from hpcsubmit.schedulers.client import Client
from hpcsubmit.system.cache import digest
from hpcsubmit.system.files import RUN_FILE, make_folder, shown, write_atomically
from hpcsubmit.wdl.analysis import Analysis
from hpcsubmit.wdl.faults import failing_expressions, missing_inputs, refuse_faults
from hpcsubmit.wdl.values import as_json, files_in

_RESULTS, _OUTPUTS = "results.json", "outputs"
_STARTS = "miniwdl"  # in a run's folder, with a folder for each start


@dataclass
class WorkflowRun:
    """The command `run`, with its options."""

    submitted: Submitted
    folder: Path | None = None
    rerun: tuple[str, ...] = ()
    # A run's record has the options from here on.
    sheet: str | None = None
    outdir: Path | str | None = None
    layout: str | None = None
    force: bool = False
    retries: int | None = None
    keep_going: bool = False
    fail_fast: bool = False
    reuse: bool = False
    pilot: int | None = None
    clean: bool = False
    max_rows: int | None = None

    @property
    def selection(self) -> Selection:
        return self.submitted.selection

    def prepare(self, for_leader: bool) -> Run:
        """Checks everything and fetches the inputs, and then makes the run's folder or opens it again."""
        folder = self._check(for_leader)
        self.rows.downloads.fetch(for_leader=for_leader)
        return self._open(folder)

    def dry_run(self, for_leader: bool) -> list[str]:
        """Makes the same checks, and says what would follow them."""
        folder, setup = self._check(for_leader), self.selection.setup
        run = Run.load(folder) if (folder / RUN_FILE).exists() else Run.planned(folder, setup, **self._info)
        refuse_another_kind(run, **self._info)
        same_scheduler(run, setup)
        run.setup = setup
        if run.open or run.provisional:
            Tracker(run, Client(setup.site)).refresh_in_memory()
        if self.sheet:
            foresee_names(self.rows.all, *self._known_names(run))
        for row, own in self._workflow_rows.items():
            own.sample = row.sample
        stored, module = UnwrittenResults(folder, self._to_rerun), self.analysis.module
        self._set_aside(stored)
        courier = Courier(self._destination(run), self._layout, MetadataWriter(run, module, self.root), Executor())
        flow = Flow(module, self.root, Dispatcher(run), Reuse(run, self.reuse, stored), courier, lambda *_: None, True)
        calls = list(dry_run.calls(flow, stored, self.rows, self._workflow_rows))
        return [*self.rows.downloads.forecast(for_leader=for_leader), *dry_run.pulls(self.rows.jobs.values()), *calls]

    def _check(self, for_leader: bool) -> Path:
        """Gives the run's folder, and writes nothing."""
        options = self.selection.setup.options
        self.outdir = self.outdir or (options.outdir and os.path.expanduser(options.outdir))
        self.keep_going = self.keep_going or (options.keep_going and not self.fail_fast)
        self.analysis = analysis = _workflow_of(self.selection)
        self.root = analysis.roots[0]
        self._to_rerun = self._calls_to_rerun()
        self._layout = Layout.of(analysis.module, self.root, self.selection.setup.project, self.layout)
        self.rows = Rows(analysis, self.selection.setup, self.sheet)
        self._workflow_rows: dict[InputRow, WorkflowRow] = {}  # of the rows that can run
        self.rows.check(self._check_row)
        self.rows.tell_of_sheet(self.root.name)
        if jobs := list(self.rows.jobs.values()):
            lint_first(jobs, analysis, self.force, complete=not self.sheet)
        refuse_faults(analysis.module)
        self.rows.refuse_bad_rows(help="correct the sheet, or run the other rows with --force", go_on=self.force)
        self._check_layout()
        need_scheduler(self.selection.setup.site)
        self.images = ImageCheck(jobs, analysis, self.force)
        return self._choose_folder(for_leader)

    def _calls_to_rerun(self) -> list[str]:
        module, names = self.analysis.module, tasks_called(self.analysis.module, self.root)
        for pattern in self.rerun:
            if not with_dependents(module, self.root, [pattern]):
                short = [name.rpartition(".")[2] for name in names]
                raise InputError(f"--rerun {pattern} matches no call", help=suggestion(pattern, short))
        return with_dependents(module, self.root, self.rerun) if self.rerun else []

    def _check_row(self, row: InputRow, analysis: Analysis) -> None:
        root, given = self.root, analysis.given
        required = (name for name, each in root.inputs.items() if not each.expression and not each.type.optional)
        if missing := [f"{root.name}.{name}" for name in required if given.data.get(f"{root.name}.{name}") is None]:
            ways = "NAME=VALUE, in -i FILE or as a column" if self.sheet else "NAME=VALUE, or in -i FILE"
            raise InputError(f"{root.name} needs {listing(missing)}", row.place, f"give each as {ways}")
        # With no sheet, lint says these things.
        for message, place, help in (
            chain(missing_inputs(analysis), failing_expressions(analysis)) if self.sheet else ()
        ):
            raise InputError(f"{message} ({place})", row.place, help)
        self._workflow_rows[row] = WorkflowRow(given)

    def _check_layout(self) -> None:
        """The user did not write a definition that the workflow names, so a collision in that stops no run."""
        rules = [self._layout.own, self._layout.croos if self.layout else {}]
        collisions = Collisions(self.analysis.module, self.root, rules)
        for row, own in self._workflow_rows.items() if any(rules) else ():
            collisions.check(own.given, row.sample, row.sample or sample_of(own.given, self.root.name))

    def _choose_folder(self, for_leader: bool) -> Path:
        setup, name, location = self.selection.setup, self.root.name, self.analysis.module.location
        if self.sheet:
            shared = [(entry.name, entry.value) for entry in self.analysis.options.entries]
            work = digest(location, (os.path.abspath(self.sheet), shared))
            cohort = digest(location, os.path.abspath(self.sheet), self.outdir and os.path.abspath(self.outdir))
        else:
            given = self.analysis.given.data
            values = {key: as_json(data) for key, data in given.items() if key.startswith(f"{name}.")}
            work, cohort = digest(location, values), ""
        self._info = {"kind": "workflow", "name": name, "wdl": location, "work": work, "cohort": cohort}
        folder = self.folder or folder_to_go_on_with(name, work, cohort, self.outdir)
        if not folder or not holds_run(folder):
            folder = new_folder(folder, name)
        if not leader.is_leader():  # the command that submitted it has checked
            check_paths(setup, folder, list(self.rows.jobs.values()), self.force, leader=for_leader)
        return folder

    def _open(self, folder: Path) -> Run:
        setup = self.selection.setup
        if not holds_run(folder):
            return Run.create(folder, setup, **self._info)
        run = reopened(folder, setup, **self._info)
        same_scheduler(run, setup)
        if not leader.is_leader() and not run.info.outcome and (state := leader_state(run)):
            help = "wait for it, or stop it with `hpcsubmit cancel`"
            raise InputError(f"has a leader already, which is {state}", Place(shown(folder)), help)
        if not self.folder:
            tell(f"going on with {shown(folder)}; another --dir starts afresh")
        return run

    def submit_leader(self, run: Run) -> None:
        """Images are pulled first, since nodes may have no network."""
        self.images.before_first_job()
        with run.locked():
            self._record(run, is_led=True)
            run.update_info(started=time.time(), pid=None)
        leader.submit_leader(run)

    def execute(self, run: Run) -> dict[str, Any] | list[dict[str, Any]]:
        """Gives the outputs, or with a sheet each row's result. Raises HpcsubmitError if the only row fails."""
        deadline = leader.deadline()
        # A successor may start while the leader before it still holds the run.
        with end_told(run) as self._notice, run.locked(patience=600 if leader.is_leader() else 1):
            reuse = self._record(run, leader.is_leader())
            leader.forget_variables()
            self._notice.is_driven = True
            rows = self._placed_rows(run)
            tell(f"running {run.info.name} in {shown(run.folder)}")
            module, destination = self.analysis.module, self._destination(run)
            if self.outdir:
                make_folder(destination.root)
            metadata = MetadataWriter(run, module, self.root)
            for row in (row for row in self.rows.all if row not in self._workflow_rows):
                RowFolder(destination, row.sample, row="").retire()
            driver = Driver(
                *(run, module, self.root, rows, reuse, destination, self._layout, metadata, self.images),
                save_results=lambda: self._save_results(run),
                keep_going=self.keep_going,
                fail_fast=self.fail_fast,
                deadline=deadline,
                pilot=self.pilot,
                clean=self.clean,
                max_rows=self.max_rows,
            )
            try:
                driver.drive()
            except KeyboardInterrupt as stop:
                self._leave(Run.load(run.folder), stop)
                raise
            failed = len(rows) < len(self.rows.all) or any(row.outputs is None for row in rows)
            if failed and self.fail_fast and run.open:
                Tracker(run, Client(run.setup.site)).cancel()
            results = self._save_results(run, over=True)
            if not self.sheet and not failed:
                answer = {"dir": str(run.folder / rows[0].folder), "outputs": rows[0].outputs}
                write_atomically(run.folder / _RESULTS, json.dumps(answer, indent=2) + "\n")
            self._end(run, State.FAILED if failed else State.DONE, results)
        if self.sheet:
            return results
        if failed:
            error = rows[0].error or HpcsubmitError("a call was stopped")
            raise HpcsubmitError(f"the workflow failed: {error.message}", error.place, error.help)
        return answer

    def _end(self, run: Run, outcome: State, results: list[dict[str, Any]]) -> None:
        rows = list(self._workflow_rows.values())
        metadata = MetadataWriter(run, self.analysis.module, self.root)
        describe_unfinished(run, rows, metadata)
        identities = {image: identity for row in rows for image, identity in row.images.items() if image}
        images = {image: metadata.calls.images(image, identity) for image, identity in identities.items()}
        run.update_info(outcome=outcome, images=images)
        self._notice.state, self._notice.rows = outcome, results if self.sheet else ()
        self._notice.cause = "" if self.sheet or not rows[0].error else rows[0].error.message

    def _record(self, run: Run, is_led: bool) -> Reuse:
        """Writes down what the run is now. It goes on with today's site and project files."""
        run.setup = self.selection.setup
        self.submitted.write(run.folder)
        if self.sheet:
            settle_names(self.rows.all, *self._known_names(run))
        command = shlex.join(["hpcsubmit", "run", str(run.folder), *["--leader"] * is_led])
        details = {"retries": self.retries, "command": command, "rows": len(self.rows.all) if self.sheet else 0}
        pipeline = pipeline_of(self.analysis.module, self.root)
        run.update_info(setup=run.setup.snapshot(), outcome=None, pipeline=pipeline, **details, **self._info)
        for name in (_RESULTS, RESULTS_FILE):
            (run.folder / name).unlink(missing_ok=True)
        reuse = Reuse(run, self.reuse)
        if not leader.is_leader():  # a leader goes on with the command that has submitted it
            self._set_aside(reuse.stored)
        return reuse

    def _known_names(self, run: Run) -> tuple[str, Path, dict[str, NamedRow]]:
        """Gives the sheet, the folder of results, and the rows that the run has had."""
        results = [row for row in read_lines(run.folder / RESULTS_FILE) if row.get("sample")]
        sheet = full_name(self.sheet or "")
        return sheet, self._results_folder(run), {row["sample"]: NamedRow(sheet, row["inputs"]) for row in results}

    def _set_aside(self, stored: StoredResults) -> None:
        tasks = tasks_called(self.analysis.module, self.root)
        volatile = [name for name, task in tasks.items() if is_volatile(task)]
        stored.set_aside(results={*volatile, *self._to_rerun}, jobs=self._to_rerun)

    def _results_folder(self, run: Run) -> Path:
        return Path(os.path.abspath(self.outdir or run.folder / _OUTPUTS))

    def _destination(self, run: Run) -> Destination:
        root, rows = self._results_folder(run), self._workflow_rows.values()
        given = {id(data): data for row in rows for data in row.given.data.values()}  # rows share most of theirs
        inputs = {path for data in given.values() for path in files_in(data) if path.startswith(f"{root}/")}
        mark, outputs = digest(run.info.created, run.info.name)[:8], self.analysis.module.outputs(self.root).names
        return Destination(root, mark, self.root.name, outputs, bool(self.outdir), inputs)

    def _placed_rows(self, run: Run) -> list[WorkflowRow]:
        """Each start has a folder of its own, so that what an earlier one made stays where it is."""
        stem = f"{_STARTS}/{time.strftime('%Y%m%d_%H%M%S')}_{run.info.name}"
        names = (f"{stem}_{number}" if number else stem for number in range(1_000_000))
        start = next(name for name in names if not (run.folder / name).exists())
        make_folder(run.folder / start)
        for row, own in self._workflow_rows.items():
            own.sample, own.folder = row.sample, f"{start}/row-{row.sample}" if self.sheet else start
        return list(self._workflow_rows.values())

    def _leave(self, run: Run, stop: KeyboardInterrupt) -> None:
        """The run is read anew, since the signal may have come while it was being changed."""
        if run.cancelled or not isinstance(stop, Stopped):
            tell("stopping, and cancelling the run's jobs")
            Tracker(run, Client(run.setup.site)).cancel()
            self._end(run, State.CANCELLED, self._save_results(run, over=True))
            return
        if isinstance(stop, OutOfTime):
            leader.submit_leader(run)
        else:
            tell(f"stopping; {count(len(run.open), 'job')} go on, and the same command adopts them")
        self._save_results(run)

    def _save_results(self, run: Run, over: bool = False) -> list[dict[str, Any]]:
        """Gives each row of the sheet, as far as it has come."""
        results = []
        for number, row in enumerate(self.rows.all, 1):
            own = self._workflow_rows.get(row)
            outputs, error = (own.outputs, own.error) if own else (None, row.problem)
            state = State.CANCELLED if over else State.RUNNING
            if error or outputs is not None:
                state = State.FAILED if error else State.DONE
            folder = own and f"{run.folder}/{own.folder}"
            code = 0 if state == State.DONE else own and own.exit_code
            said = None if state == State.DONE else (error.message if error else state)
            result = {"row": number, "sample": row.sample, "inputs": row.inputs, "folder": folder, "state": state}
            results.append(result | {"exit_code": code, "error": said, "outputs": outputs})
        if self.sheet:
            write_lines(run.folder / RESULTS_FILE, results)
        return results


def _workflow_of(selection: Selection) -> Analysis:
    """Analyses a file's workflow, or its only task. Raises HpcsubmitError if it has neither, or lacks an import."""
    analysis = selection.analyse(exact=True)
    if not analysis.roots or (not analysis.workflow and len(analysis.roots) > 1):
        place = Place(analysis.module.source.path)
        raise InputError("has no workflow", place, "`hpcsubmit submit --call NAME` runs one of its tasks")
    analysis.roots = analysis.roots[:1]
    for error in analysis.module.gap_errors():
        raise error
    analysis.binder.refuse_outside(analysis.roots[0].name, analysis.options.entries)
    return analysis

"""The sets of inputs of `submit` and of `run`: one, or one for each row of a sheet. All are checked before any runs."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, NamedTuple

from hpcsubmit.flow.attempts import request_signature
from hpcsubmit.jobs.job import Job
from hpcsubmit.model.errors import HpcsubmitError, InputError
from hpcsubmit.model.source import Place
from hpcsubmit.model.urls import data_without_secrets, is_remote
from hpcsubmit.model.words import count
from hpcsubmit.runs.derived_files import DerivedFiles
from hpcsubmit.runs.downloads import Downloads
from hpcsubmit.sheets.samples import sample_names
from hpcsubmit.sheets.sheet import MOST_PROBLEMS, Sheet
from hpcsubmit.sites.setup import Setup
from hpcsubmit.system.terminal import complain, tracked
from hpcsubmit.wdl import remote
from hpcsubmit.wdl.analysis import Analysis
from hpcsubmit.wdl.calls import Call, files_of
from hpcsubmit.wdl.expansion import Block, Group
from hpcsubmit.wdl.expressions import guarded
from hpcsubmit.wdl.inputs import Entry
from hpcsubmit.wdl.scopes import Scope
from hpcsubmit.wdl.values import files_in


@dataclass(eq=False)
class InputRow:
    """One set of inputs. With no sheet there is one, which has no name and no entries of its own."""

    place: Place | None = None
    sample: str = ""
    entries: Sequence[Entry] = ()
    cells: dict[str, Any] = field(default_factory=dict)  # also those that are no inputs
    problem: HpcsubmitError | None = None

    @property
    def inputs(self) -> dict[str, Any]:
        """Returns the row's inputs as the sheet has them, but for the secrets of URLs."""
        return {entry.name: data_without_secrets(entry.value) for entry in self.entries}


class _EvaluatedRow(NamedTuple):
    row: InputRow
    analysis: Analysis
    new_calls: dict[tuple[object, ...], Call]  # by their requests, which the rows of earlier groups have not made


class Rows:
    """The rows of a command, and one job for each different request that they make."""

    def __init__(self, analysis: Analysis, setup: Setup, sheet_path: str | None) -> None:
        self.analysis, self.setup = analysis, setup
        shared = analysis.options.entries
        self.sheet = sheet = Sheet(sheet_path, analysis.binder.names(), shared) if sheet_path else None
        self.downloads = Downloads()
        data_without_secrets([entry.value for entry in shared])  # which notes them, so that the run is kept private
        self.jobs: dict[tuple[object, ...], Job] = {}
        self.all = [InputRow()]
        self._present: set[str] = set()
        self._derived = DerivedFiles(self._present)
        self._settled: dict[int, Any] = {}  # the values that rows share and whose files are all there, by their ids
        if sheet:
            rows = sheet.rows()
            named = zip(rows, sample_names([row.cells for row in rows]), strict=True)
            self.all = [
                InputRow(sheet.place(row.line), name, row.entries, row.cells, row.problem) for row, name in named
            ]
        else:
            analysis.binder.bind(
                [entry for entry in shared if entry.refers_to_columns], exact=True
            )  # which refuses them

    def analysis_of(self, row: InputRow) -> Analysis:
        return self.analysis.with_entries(row.entries)

    def check(self, *more_steps: Callable[[InputRow, Analysis], None], together: int = 1) -> None:
        """Gives each row that cannot run its `problem`. With no sheet, that is raised.

        Each step is done for `together` rows before the next begins. That holds more in memory, and saves a quarter of
        the time of small rows, since the processor still has the step's code in its caches.
        """
        self._ask_about_urls()
        unchecked = tracked("checking rows", [row for row in self.all if not row.problem])
        while rows := list(islice(unchecked, together)):
            group = list(filter(None, map(self._evaluated, rows)))
            group = [each for each in group if self._passes(each.row, self._check_files, each)]
            for step in more_steps:
                group = [each for each in group if self._passes(each.row, step, each.row, each.analysis)]
            for each in group:
                self._keep_new_jobs(each)

    def _evaluated(self, row: InputRow) -> _EvaluatedRow | None:
        try:
            analysis = self.analysis_of(row) if self.sheet else self.analysis
            new = {kind: call for call in analysis.calls if (kind := request_signature(call)) not in self.jobs}
        except HpcsubmitError as error:
            self._refuse(row, error)
            return None
        return _EvaluatedRow(row, analysis, new)

    def _passes(self, row: InputRow, step: Callable[..., None], *arguments: object) -> bool:
        try:
            step(*arguments)
        except HpcsubmitError as error:
            self._refuse(row, error)
        return not row.problem

    def _refuse(self, row: InputRow, error: HpcsubmitError) -> None:
        if not self.sheet:
            raise error
        is_placed = error.place and row.place and error.place.file == row.place.file
        row.problem = error if is_placed else InputError(error.message, row.place, error.help)

    def _keep_new_jobs(self, evaluated: _EvaluatedRow) -> None:
        """Keeps a job for each request that no earlier row has made. A row that has none is freed."""
        new = {kind: call for kind, call in evaluated.new_calls.items() if kind not in self.jobs}
        self.jobs |= {kind: Job(call, self.setup) for kind, call in new.items()}
        if self.sheet and not new:
            for call in evaluated.analysis.calls:
                call.forget()

    def _check_files(self, evaluated: _EvaluatedRow) -> None:
        row, analysis, new_calls = evaluated
        self._check_given_files(analysis, row, new_calls.values())
        self._derived.check(analysis, new_calls.values())

    def _ask_about_urls(self) -> None:
        """Servers are asked about several at a time, and not row by row."""
        urls = set(filter(is_remote, files_in(list(self.analysis.given.data.values()))))
        for row in (row for row in self.all if any("://" in str(entry.value) for entry in row.entries)):
            with suppress(HpcsubmitError):
                own = self.analysis.binder.bind(row.entries, exact=True)
                urls.update(filter(is_remote, files_in(list(own.data.values()))))
        if urls:
            remote.current().copies.look_at_all(sorted(urls))

    def _check_given_files(self, analysis: Analysis, row: InputRow, new_calls: Iterable[Call]) -> None:
        """A given file must exist if any shard of any call is passed it, or it is an output. URLs are noted."""
        absent, downloads = self._absent_among_given(analysis), self.downloads
        if not absent and not downloads.given and not self._passes_urls(new_calls):
            return
        every_shard = analysis.with_entries(())
        every_shard.options = replace(analysis.options, by_files=True)
        calls = dict(each for block in every_shard.blocks for each in _calls_in(block))
        for call, file in files_of(sorted(calls, key=lambda call: not calls[call])):
            is_url = is_remote(file.path)
            is_needed = file.path in absent or (is_url and (calls[call] or file.path in downloads.given))
            if is_needed and (cause := remote.fault(file.path)):
                raise InputError(f"`{file.name}` of {call.name}: {file.path} {cause}", row.place)
            if is_url:
                (downloads.needed if is_needed else downloads.possible)[file.path] = downloads.tables[file.path] = None
        if absent and not analysis.only and (workflow := analysis.blocks[0].scope):
            never_written = {path for path in absent if not any(path in call.partial_command for call in calls)}
            _refuse_as_outputs(never_written, workflow, row)

    def _absent_among_given(self, analysis: Analysis) -> set[str]:
        absent: set[str] = set()
        for name, data in analysis.given.data.items():
            if id(data) not in self._settled:
                paths: dict[str, None] = dict.fromkeys(path for path in files_in(data) if path not in self._present)
                self.downloads.given |= dict.fromkeys(filter(is_remote, paths))
                self.downloads.tables |= paths
                missing = {path for path in paths if not is_remote(path) and not os.path.exists(path)}
                self._present |= paths.keys() - missing
                absent |= missing
                if not missing and data is self.analysis.given.data.get(name):
                    self._settled[id(data)] = data
        return absent

    def _passes_urls(self, new_calls: Iterable[Call]) -> bool:
        """Says whether the WDL itself, or a list that it reads, has given a URL to a call of any row so far."""
        return bool(self.downloads.needed or self.downloads.possible) or any(call.remote_files for call in new_calls)

    def tell_of_sheet(self, name: str) -> None:
        if self.sheet:
            self.sheet.tell(name)

    def refuse_bad_rows(self, *, help: str, go_on: bool = False) -> None:
        problems = [row.problem for row in self.all if row.problem]
        for problem in problems[:MOST_PROBLEMS]:
            complain(problem)
        if problems and not go_on:
            message = f"{len(problems):,} of {count(len(self.all), 'row')} cannot run, so nothing was submitted"
            raise InputError(message, help=help)


def _refuse_as_outputs(absent: set[str], workflow: Scope, row: InputRow) -> None:
    """A workflow may pass a given file on to its results."""
    outputs = workflow.outputs(workflow.disk)
    for name in outputs.keys:
        if path := next((path for path in files_in(guarded(outputs.at, name).data) if path in absent), None):
            raise InputError(f"the output `{name}` of {workflow.frame.path}: {path} does not exist", row.place)


def _calls_in(block: Block, is_certain: bool = True) -> Iterator[tuple[Call, bool]]:
    """Yields each call, and whether it is sure to run."""
    for part in block.parts.values():
        if isinstance(part, Call):
            yield part, is_certain
        else:
            for group in part if isinstance(part, list) else [Group(part, 1)]:
                yield from _calls_in(group.block, is_certain and not group.doubt)

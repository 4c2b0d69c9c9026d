"""Running the rules over WDL files and scripts, for one site.

The rules and what they look at are imported on use: when every result is in the cache, that would be much of the time.
"""

from __future__ import annotations

import copy
import os
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

from hpcsubmit.engines.base import Engine
from hpcsubmit.images.catalog import Catalog
from hpcsubmit.jobs.job import Job
from hpcsubmit.jobs.selection import InputSet
from hpcsubmit.lint.call_results import CallResults, KeptCalls, Result
from hpcsubmit.lint.found.doubt import resting_on
from hpcsubmit.lint.found.inputs import FoundInputs
from hpcsubmit.lint.hooks import Hook
from hpcsubmit.lint.rules import rules
from hpcsubmit.lint.unreadable import unreadable
from hpcsubmit.model.errors import InputError
from hpcsubmit.model.finding import Finding, Unchecked
from hpcsubmit.model.source import Place, Source
from hpcsubmit.model.words import UNKNOWN, listing
from hpcsubmit.sites.setup import Setup
from hpcsubmit.system.cache import Cache, digest
from hpcsubmit.system.files import Stamp, shown, stamp, watching
from hpcsubmit.system.terminal import tracked
from hpcsubmit.wdl.analysis import Analysis, Options
from hpcsubmit.wdl.calls import Call
from hpcsubmit.wdl.exports import exports_digest
from hpcsubmit.wdl.loader import LocalCopy, Module

# The rules that compare a task's values with each other, and so hold of its defaults on any site and for any caller.
_OF_DEFAULTS = (
    "gpu-not-requested",
    "heap-exceeds-memory",
    "invalid-memory-option",
    "invalid-resource",
    "suspicious-memory",
    "threads-exceed-cpus",
)
# With one of these, an inputs file that was found is a broken example.
_OF_BROKEN_INPUTS = ("call-input-missing", "expression-fails", "unreadable-wdl")


@dataclass
class FileResults:
    """The results of one file's workflow and tasks, with one set of inputs."""

    results: list[Result] = field(default_factory=list)
    calls: set[tuple[str, str]] = field(default_factory=set)  # the file that each starts from, and its name
    reached: set[tuple[str, int]] = field(default_factory=set)  # the call statements that can run
    files: dict[str, Stamp] = field(default_factory=dict)
    kept: KeptCalls = field(default_factory=dict)
    inputs_files: set[str] = field(default_factory=set)  # those that were found, and used


def with_copies(copies: Iterable[LocalCopy]) -> str:
    paths = dict.fromkeys(shown(each.path) for each in copies)
    return f"with {listing(paths)} in place of the revision that is imported"


def run_checks(hook: Hook, target: object, call: str = "", task: str = "") -> Iterator[Result]:
    calls = (call,) if call else ()
    for name, check in _checks(hook):
        for result in check(target):
            if isinstance(result, Finding):
                yield replace(result, rule=name, calls=calls or result.calls, task=task)
            else:
                yield result._replace(calls=calls)


@cache
def _checks(hook: Hook) -> list[tuple[str, Callable[[Any], Iterator[Result]]]]:
    return [(rule.name, rule.checks[hook]) for rule in rules().values() if hook in rule.checks]


def module_results(module: Module) -> list[Result]:
    """Returns what holds of a file whatever the site and the inputs."""
    gaps = [(gap.kind, gap.error.message, gap.error.place, gap.error.help) for gap in module.gaps]
    key = ("module", module.typing_digest, module.source.path, gaps)
    return module.cache.kept(lambda: list(run_checks(Hook.MODULE, module)), *key)


def _replaced_defaults(modules: Iterable[Module]) -> dict[int, set[str]]:
    """Returns the inputs with a default that every call gives, for each task or workflow that is called, by its id."""
    replaced: dict[int, set[str]] = {}
    for module in modules:
        for call, _, callee in module.callees:
            if call.start_pos in module.doubtful_calls:
                continue
            defaults = {name for name, each in callee.inputs.items() if each.expression and name in call.arguments}
            replaced[id(callee)] = replaced.get(id(callee), defaults) & defaults
    return replaced


def _checked_through_callers(module: Module, called: Collection[int], reached: set[tuple[str, int]]) -> set[str]:
    """Names the tasks of a file that are called, and with "" its workflow if its callers reach all its calls."""
    names = {task.name for task in module.document.tasks.values() if id(task) in called}
    statements = {(module.location, call.start_pos) for call, _, _ in module.callees}
    workflow = module.document.workflow
    if workflow and id(workflow) in called and statements <= reached:
        names.add("")
    return names


def _of_defaults(finding: Finding) -> Finding:
    """No call here has this fault, so it is no error."""
    severity = "warning" if finding.severity == "error" else finding.severity
    return replace(finding, severity=severity, message=f"with the task's own defaults, {finding.message}", override=())


def _through_copies(call: Call, results: list[Result], doubtful: dict[tuple[str, int], LocalCopy]) -> list[Result]:
    """`doubtful` has the call statements that lead into a copy of another revision."""
    copies = [doubtful[each] for each in call.statements if each in doubtful] if doubtful else []
    if not copies:
        return results
    return [resting_on(each, with_copies(copies[:1])) if isinstance(each, Finding) else each for each in results]


@dataclass
class Checker:
    """Runs the rules for one site and engine, and keeps their results in the cache."""

    setup: Setup
    catalog: Catalog
    engine: Engine | None = None
    cache: Cache = field(default_factory=lambda: Cache(False))
    assumed_size: int | None = None
    # With no site and no job about to be sent, the pipeline may well be run by something with other defaults.
    defaults_are_guesses: bool = False

    def __post_init__(self) -> None:
        self._exports = cache(exports_digest)

    def for_file(self, file: str) -> Checker:
        """Returns a checker that reads the lock which is nearest to that file."""
        checker = copy.copy(self)
        checker.catalog = self.catalog.for_file(file)
        return checker

    def job(self, job: Job) -> Iterator[Result]:
        from hpcsubmit.lint.subject import CallSubject

        subject = CallSubject(job, self.catalog, self.engine)
        subject.defaults_are_guesses = self.defaults_are_guesses
        module, task = job.call.module, job.call.task
        for result in run_checks(Hook.JOB, subject, job.name, task.name):
            if isinstance(result, Finding) and UNKNOWN in result.message:
                result = replace(result, message=result.message.replace(f"`{UNKNOWN}`", "the program"))
            # An override acts only where hpcsubmit writes the job.
            if isinstance(result, Finding) and subject.submission:
                result = replace(result, override=())
            # Repositories hold copies of a task, and one correction serves for all of them.
            if isinstance(result, Finding) and not result.cause and module.definition_at(result.place) is task:
                result = replace(result, cause=f"{task.name} {result.message}")
            if isinstance(result, Finding) and (file := subject.backend_behind(result)):
                result = resting_on(result, f"with the keys as {file} reads them")
            yield result
        yield from subject.unread((job.name,))

    def engine_itself(self) -> Iterator[Result]:
        if self.engine:
            from hpcsubmit.lint.engine_checks import leader_findings

            yield from run_checks(Hook.ENGINE, self.engine)
            yield from leader_findings(self.engine, self.setup, self.catalog, partial(run_checks, Hook.JOB))

    def script(self, source: Source, scheduler: str | None) -> Iterator[Result]:
        from hpcsubmit.lint.subject import ScriptSubject
        from hpcsubmit.schedulers.script_reader import read_script

        if not (script := read_script(source, self.setup.site, scheduler)):
            return
        subject = ScriptSubject(source, script, self.setup, self.catalog)
        for result in run_checks(Hook.JOB, subject):
            yield replace(result, override=()) if isinstance(result, Finding) else result
        yield from subject.unread()

    def modules(
        self, modules: dict[Module, bool], inputs_for: Callable[[Module], list[InputSet]], found_inputs: FoundInputs
    ) -> Iterator[FileResults]:
        """Checks each file. A workflow or task that another file calls gets its real values from its callers.

        It is checked by itself too if its file was named (True in `modules`) or has inputs, or if its callers switch
        some of it off. Defaults of a task that all its callers replace are checked last, for what is new in them.
        A file that was not named and has no inputs is checked again with each inputs file that was found for it.
        """
        called = _replaced_defaults(modules)
        found: set[tuple[str, Place]] = set()
        reached: set[tuple[str, int]] = set()
        # A file has a larger closure than any that it imports, so callers come first.
        for module in tracked("checking", sorted(modules, key=lambda module: -len(module.closure))):
            checker, all_inputs = self.for_file(module.source.path), inputs_for(module)
            is_incidental = not modules[module] and not all_inputs
            skipped = _checked_through_callers(module, called, reached) if is_incidental else set()
            for inputs in all_inputs or [InputSet()]:
                outcome = checker._cached(module, sorted(skipped), inputs)
                reached |= outcome.reached
                found.update((each.rule, each.place) for each in outcome.results if isinstance(each, Finding))
                if is_incidental:
                    outcome = checker._with_found_inputs(module, outcome, found_inputs)
                yield outcome
            tasks = module.document.tasks
            if with_unused_defaults := {name for name in skipped if name and called[id(tasks[name])]}:
                yield checker._faults_of_defaults(module, with_unused_defaults, found)

    def _faults_of_defaults(self, module: Module, tasks: set[str], known: set[tuple[str, Place]]) -> FileResults:
        """Checks these tasks with their own defaults, and keeps the faults of those that are not `known` yet."""
        others = set(module.document.tasks) - tasks
        if module.document.workflow:
            others.add("")
        results = self._cached(module, sorted(others), InputSet()).results
        faults = (each for each in results if isinstance(each, Finding) and each.rule in _OF_DEFAULTS)
        return FileResults([_of_defaults(each) for each in faults if (each.rule, each.place) not in known])

    def _with_found_inputs(self, module: Module, plain: FileResults, found_inputs: FoundInputs) -> FileResults:
        """Adds what each file shows that is new, and drops the gaps that a file closes."""
        findings = [each for each in plain.results if isinstance(each, Finding)]
        seen: set[tuple[object, ...]] = set()
        gaps = {(gap.subject, gap.calls): gap for gap in plain.results if isinstance(gap, Unchecked)}
        closed: set[tuple[str, tuple[str, ...]]] = set()
        files = set()
        for file, inputs in found_inputs.sets_for(module):
            if not (outcome := self._of_example(module, inputs)):
                continue
            files.add(file)
            for each in outcome.results:
                # An example's files are wherever its author had them.
                if isinstance(each, Finding) and each.rule != "remote-input":
                    marks = {(each.rule, each.place), (each.rule, each.task, each.message)}
                    findings += [resting_on(each, f"with {file}")] if marks.isdisjoint(seen) else []
                    seen |= marks
            left = {(gap.subject, gap.calls): gap for gap in outcome.results if isinstance(gap, Unchecked)}
            checked = {(name,) for _, name in outcome.calls}
            closed |= {key for key in gaps if key[1] in checked and key not in left}
            gaps = left | gaps
        if not files:
            return plain
        return replace(
            plain, results=[*findings, *(gaps[key] for key in gaps if key not in closed)], inputs_files=files
        )

    def _of_example(self, module: Module, inputs: InputSet) -> FileResults | None:
        """Checks only what the inputs are for. Returns None if no engine would take them."""
        document, named = module.document, {entry.name.partition(".")[0] for entry in inputs.entries}
        try:
            outcome = self._cached(
                module, sorted(document.tasks if document.workflow else document.tasks.keys() - named), inputs
            )
        except InputError:
            return None
        is_broken = any(isinstance(each, Finding) and each.rule in _OF_BROKEN_INPUTS for each in outcome.results)
        return None if is_broken else outcome

    def _cached(self, module: Module, skipped: list[str], inputs: InputSet) -> FileResults:
        # A file that holds only structs has no calls, yet an engine may refuse it.
        if len(skipped) == len(module.document.tasks) + bool(module.document.workflow) and (skipped or not self.engine):
            return FileResults()
        if inputs.sheet:
            return self._cohort(module, inputs, inputs.sheet)
        if self.catalog.online:
            return self._module(module, skipped, inputs, {})
        context = digest(
            [(each.source.path, each.location, each.local_copies) for each in module.closure],
            self.catalog.recipes and self.catalog.recipes.paths,
            skipped,
            [(entry.name, entry.value, entry.origin.place, entry.folders) for entry in inputs.entries],
            (inputs.exact, self.assumed_size, os.getcwd(), self.catalog.lock_path, self.setup.fingerprint),
            self.engine and self.engine.fingerprint,
        )
        key = ("lint", context, [each.digest for each in module.closure])
        if outcome := self._stored(key):
            return outcome
        # After an edit to one task, the calls of the others are mostly as they were.
        wider_key = ("calls", context, [self._exports(each) for each in module.closure])
        before = self._stored(wider_key) or FileResults()
        with watching() as files:
            outcome = self._module(module, skipped, inputs, before.kept)
        outcome.files = before.files | files
        self.cache.put(FileResults(files=outcome.files, kept=outcome.kept), *wider_key)
        self.cache.put(replace(outcome, kept={}), *key)
        return outcome

    def _stored(self, key: tuple[object, ...]) -> FileResults | None:
        outcome: FileResults | None = self.cache.get(*key)
        return outcome if outcome and all(stamp(path) == seen for path, seen in outcome.files.items()) else None

    def _cohort(self, module: Module, inputs: InputSet, sheet: str) -> FileResults:
        from hpcsubmit.lint.engine_checks import Workflow
        from hpcsubmit.lint.rows import of_rows
        from hpcsubmit.sheets.cohort import Cohort

        learns = self.setup.history is not None
        cohort = Cohort(
            module, Options(self.setup.keys, inputs.entries, True, self.assumed_size, learns, True), None, sheet
        )
        cohort.tell_of_sheet()
        outcome = FileResults([unreadable(problem, sheet) for problem in cohort.problems])
        found = []
        for call in cohort.calls:
            found += [(result, cohort.members_by_call[call.signature]) for result in self.job(Job(call, self.setup))]
            outcome.calls.add((module.location, call.name))
        for analysis, member in zip(cohort.by_row(), cohort.members, strict=True):
            results = [*run_checks(Hook.ANALYSIS, analysis), *run_checks(Hook.START, analysis)]
            if self.engine:
                results += run_checks(Hook.WORKFLOW, Workflow(analysis, self.setup, self.engine))
            found += [(result, [member]) for result in results]
        outcome.results += of_rows(cohort, found)
        return outcome

    def _module(self, module: Module, skipped: list[str], inputs: InputSet, earlier: KeptCalls) -> FileResults:
        """Checks one file. `skipped` names tasks, and with "" the workflow."""
        learns = self.setup.history is not None
        analysis = Analysis(
            module, Options(self.setup.keys, inputs.entries, inputs.exact, self.assumed_size, by_files=learns)
        )
        analysis.roots = [root for root in analysis.roots if (root.name if root.command else "") not in skipped]
        by_call = CallResults(module, earlier, lambda call: self.job(Job(call, self.setup)))
        outcome = FileResults(kept=by_call.kept)
        try:
            calls = analysis.calls
        except InputError as error:
            return FileResults([unreadable(error, module.source.path)])
        doubtful = {(each.location, at): used for each in module.closure for at, used in each.doubtful_calls.items()}
        for call in calls:
            outcome.results += _through_copies(call, by_call.of(call), doubtful)
            outcome.calls.add((module.location, call.name))
            outcome.reached.update(call.statements)
            call.forget_job()
        outcome.results += run_checks(Hook.ANALYSIS, analysis)
        if self.engine:
            from hpcsubmit.lint.engine_checks import Workflow

            outcome.results += run_checks(Hook.WORKFLOW, Workflow(analysis, self.setup, self.engine))
        return outcome

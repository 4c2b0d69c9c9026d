"""`lint` from paths to a verdict."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from hpcsubmit.engines.choice import choose_engine
from hpcsubmit.fetch.given import shown_name
from hpcsubmit.jobs.selection import InputFiles, InputSet, catalog_for, copies_for, loader_for, read_options
from hpcsubmit.lint.call_results import Result
from hpcsubmit.lint.checker import Checker, module_results, run_checks, with_copies
from hpcsubmit.lint.discovery import files_by_project, files_in, is_excluded
from hpcsubmit.lint.found.backends import FoundBackend, backends_in, dialect_with
from hpcsubmit.lint.found.doubt import resting_on, without_repeats
from hpcsubmit.lint.found.repository import Repository
from hpcsubmit.lint.found.unused import Unused
from hpcsubmit.lint.hooks import Hook
from hpcsubmit.lint.merging import finished
from hpcsubmit.lint.policy import RulePolicy
from hpcsubmit.lint.unreadable import unreadable
from hpcsubmit.model.errors import InputError
from hpcsubmit.model.finding import Finding, Unchecked, Verdict
from hpcsubmit.model.source import Place, Source
from hpcsubmit.model.words import count, listing
from hpcsubmit.request.project import PROJECT_FILE
from hpcsubmit.sites.catalog import named_sites
from hpcsubmit.sites.setup import Setup
from hpcsubmit.system.cache import Cache
from hpcsubmit.system.files import read_source, shown
from hpcsubmit.system.terminal import tracked
from hpcsubmit.wdl import remote
from hpcsubmit.wdl.loader import Module
from hpcsubmit.wdl.parser import looks_like_wdl

_MAY_REST_ON_IMPORTS = ("invalid-wdl", "unreadable-wdl")


@dataclass(frozen=True)
class Lint:
    """The options of `lint`, and the way from them to a verdict."""

    paths: Sequence[str] = (".",)
    assignments: Sequence[str] = ()
    inputs: str | None = None
    sites: Sequence[str] = ()
    scheduler: str | None = None
    config: str | None = None
    assumed_size: int | None = None
    engine: str | None = None
    engine_config: str | None = None
    engine_backend: str | None = None
    cromwell: str | None = None
    online: bool = False
    cache: bool = True
    baseline: str | None = None
    write_baseline: bool = False
    strict: bool = False
    each: str | None = None
    engine_options: str | None = None

    def run(self) -> Verdict:
        return finished(self._verdict())

    def findings_by_call(self) -> list[Finding]:
        """Returns the findings before they are merged, so that each keeps its edit. No baseline is written."""
        reading = replace(self, write_baseline=False, baseline=None) if self.write_baseline else self
        return reading._verdict().findings

    def _verdict(self) -> Verdict:
        listings = {path: list(files_in(path)) for path in self.paths if os.path.isdir(path)}
        groups = files_by_project(self.paths, listings, together=bool(self.config))
        projects = [_LintedProject(self, files, listings) for files in groups]
        filled = [project for project in projects if project.wdl_files or project.scripts]
        if not filled:
            excluded = any(each.excluded for each in projects)
            help = f"`lint.exclude` in {PROJECT_FILE} leaves some out" if excluded else ""
            raise InputError(f"there is no WDL file or job script in {listing(self.paths)}", help=help)
        self._refuse_misfit_options(filled)
        verdict = Verdict(strict=any(project.is_strict for project in filled))
        for project in projects:
            with project.with_urls():
                verdict.add(project.check())
        verdict.checked = " ".join(project.summary for project in filled)
        if not any(project.calls or project.scripts for project in filled):
            verdict.no_findings = "No call could be checked."
        return verdict

    def _refuse_misfit_options(self, projects: Sequence[_LintedProject]) -> None:
        """Raises InputError for an option that makes no sense with the files that were found."""
        if self.write_baseline and self.baseline and len(projects) > 1:
            message = f"a baseline belongs to one project, and these files are in {len(projects)}"
            raise InputError(message, help=f"leave out --baseline to write one beside each {PROJECT_FILE}")
        if self.assignments and sum(project.wdl_files for project in projects) != 1:
            raise InputError("NAME=VALUE needs exactly one WDL file")
        if self.each and sum(project.wdl_files for project in projects) != 1:
            raise InputError("--each needs exactly one WDL file")
        if self.inputs and not any(project.may_use_inputs for project in projects):
            raise InputError("is for none of the workflows or tasks that were checked", Place(shown_name(self.inputs)))


class _LintedProject:
    """The files that share a project file. `files` says of each whether it was named, or found in a folder."""

    def __init__(self, options: Lint, files: dict[str, bool], listings: Mapping[str, Sequence[str]]) -> None:
        self.options = options
        self.cache = Cache(options.cache)
        self.folder = Path(os.path.commonpath([os.path.abspath(Path(file).parent) for file in files]))
        engine_options = read_options(options.engine_options)
        setups = Setup.load_all(self.folder, options.config, options.sites, options.scheduler)
        self.setups = [setup.with_options(engine_options) for setup in setups]
        self.project = project = self.setups[0].project
        self.policy = RulePolicy(project, options.baseline, options.write_baseline)
        self.inputs = InputFiles(project, options.inputs, options.assignments, options.each)

        patterns, root = project.file.lint.exclude, project.resolve(".")
        self.excluded = {file for file, named in files.items() if not named and is_excluded(file, root, patterns)}
        self.repository = Repository(listings, lambda file: is_excluded(file, root, patterns))
        self.is_strict = options.strict or project.file.lint.strict
        self.modules: dict[Module, bool] = {}
        self.scripts: list[Source] = []
        self.unreadable: list[Finding] = []
        self.others: list[Unchecked] = []
        self._load({file: named for file, named in files.items() if file not in self.excluded})
        self.wdl_files = len(self.modules) + len(self.unreadable)
        with_inputs = {module: is_named or bool(self._inputs_for(module)) for module, is_named in self.modules.items()}
        self.unused = Unused(with_inputs, listings)
        # What `check` has met, for the summary.
        self.calls: set[tuple[str, str]] = set()
        self.engine = ""
        self.found_inputs = self.repository.inputs(list(self.modules))
        self.inputs_used: set[str] = set()

    def _load(self, files: dict[str, bool]) -> None:
        loader = loader_for(self.project, self.cache, self.options.online)
        loader.copy_of, loader.misplaced = self.repository.copy_of, self.repository.misplaced
        for file, named in tracked("reading", files.items()):
            if file.lower().endswith(".wdl") or looks_like_wdl(source := read_source(file)):
                try:
                    module = loader.load(file)
                    self.modules[module] = named or self.modules.get(module, False)
                except InputError as error:
                    self.unreadable.append(unreadable(error, file))
            elif _is_job_script(source):
                self.scripts.append(source)
            else:
                self.others.append(Unchecked(file, "it is not WDL, and has no scheduler's directives"))

    def with_urls(self) -> AbstractContextManager[None]:
        """Offline, results are cached, and so must not depend on which copies are here."""
        return (
            remote.using(lambda: copies_for(self.setups[0]), remote.Reach.ASKS)
            if self.options.online
            else nullcontext()
        )

    def check(self) -> Sequence[Result]:
        if not (self.wdl_files or self.scripts):
            return self.others
        results: list[Result] = [*self.unreadable, *self.others]
        modules = list(dict.fromkeys(each for root in self.modules for each in root.closure))
        for module in modules:
            results += self._of_module(module)
        setups = self.setups
        if backends := self._found_backends(modules):
            setups = [setup.with_dialect(dialect_with(backends, setup)) for setup in setups]
            results += run_checks(Hook.BACKENDS, (backends, setups[0].project))
        results += _across_sites({_title(setup): list(self._on_site(setup)) for setup in setups})
        if self.project.file.override:
            tasks = {name for module in modules for name in module.document.tasks}
            results += run_checks(Hook.OVERRIDES, (self.project, {name for _, name in self.calls}, tasks))
        distinct = without_repeats(results)
        # A baseline also serves for a file that is named, whose warnings are not quieted.
        return self.policy.apply(distinct if self.options.write_baseline else self.unused.quieted(distinct))

    def _of_module(self, module: Module) -> Iterator[Result]:
        doubtful = [copy for copy in module.local_copies.values() if not copy.is_current]
        for result in module_results(module):
            if doubtful and isinstance(result, Finding) and result.rule in _MAY_REST_ON_IMPORTS:
                result = resting_on(result, with_copies(doubtful))
            yield result
        if module.local_copies:
            yield from run_checks(Hook.IMPORTS, module)
        if module.gaps and self.is_strict:
            yield from run_checks(Hook.STRICTLY, module)

    def _found_backends(self, modules: Sequence[Module]) -> list[FoundBackend]:
        """Returns the backend files that were found. They count unless the user has said what sends the jobs."""
        options, project = self.options, self.project.file
        engine = options.engine or project.engine
        if options.engine_config or project.engine_config or engine not in (None, "cromwell"):
            return []
        used = {key for module in modules for task in module.document.tasks.values() for key in task.runtime}
        return list(backends_in(self.repository.backend_files(), used, self.setups[0], self.cache))

    @property
    def summary(self) -> str:
        things = [f"{count(len(self.calls), 'call')} in {count(self.wdl_files, 'file')}"] if self.wdl_files else []
        things += [count(len(self.scripts), "script")] if self.scripts else []
        sites = listing(f"{_title(setup)} ({setup.site.scheduler})" for setup in self.setups if setup.site_file.name)
        where = f"on {sites}" if sites else "with no site file, so against no limits"
        found = (
            f" Lint also used {count(len(self.inputs_used), 'inputs file')} that it found." if self.inputs_used else ""
        )
        return f"Checked {listing(things)} {where}{self.engine}.{found}{self.policy.summary}"

    @property
    def may_use_inputs(self) -> bool:
        """Says whether --inputs is empty, is for one of these files, or could be for one that is unreadable."""
        return bool(self.unreadable) or not any(self.inputs.sets) or any(map(self._inputs_for, self.modules))

    def _inputs_for(self, module: Module) -> list[InputSet]:
        return self.inputs.sets_for(module, self.wdl_files == 1 and self.modules[module])

    def _on_site(self, setup: Setup) -> Iterator[Result]:
        options = self.options
        chosen = choose_engine(
            setup, options.engine, options.engine_config, self.cache, options.engine_backend, options.cromwell
        )
        if chosen.problem:
            yield Unchecked(chosen.description, chosen.problem)
        elif chosen.engine:
            self.engine = f", as sent by {chosen.description}"
            yield from run_checks(Hook.INPUTS, (chosen.engine, self.inputs.files))
        catalog = catalog_for(setup, self.folder, options.online)
        catalog.recipes = self.repository.recipes()
        checker = Checker(setup, catalog, chosen.engine, self.cache, options.assumed_size or self.project.assumed_size)
        checker.defaults_are_guesses = not setup.site_file.name
        yield from checker.engine_itself()
        if self.project.file.override:
            yield from run_checks(Hook.OVERRIDES_ON_SITE, setup)
        for outcome in checker.modules(self.modules, self._inputs_for, self.found_inputs):
            self.calls |= outcome.calls
            self.inputs_used |= outcome.inputs_files
            for result in outcome.results:
                if not (chosen.problem and isinstance(result, Finding) and result.rule == "engine-not-set"):
                    yield result
        for source in self.scripts:
            yield from checker.for_file(source.path).script(source, options.scheduler)


def _is_job_script(source: Source) -> bool:
    from hpcsubmit.schedulers.script_reader import read_script

    return bool(read_script(source))


def _title(setup: Setup) -> str:
    """Returns a site's name, or its file where that is what the user gave."""
    file = setup.site_file
    is_named = (path := named_sites().get(file.name)) and shown(path) == file.source.path
    return file.name if is_named else file.source.path


def _across_sites(by_site: dict[str, list[Result]]) -> Iterator[Result]:
    """What holds on every site is said once. The rest names its site."""
    everywhere = set.intersection(*map(set, by_site.values())) if len(by_site) > 1 else None
    for site, results in by_site.items():
        for result in results:
            if isinstance(result, Unchecked) or everywhere is None or result in everywhere:
                yield result
            else:
                yield replace(
                    result, message=f"on {site}: {result.message}", cause=result.cause and site + result.cause
                )

"""`lint` from paths to a verdict."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from hpcsubmit.engines.choice import choose_engine
from hpcsubmit.jobs.job import Job, catalog_for
from hpcsubmit.lint.checker import Checker, Inputs, Result, run_checks
from hpcsubmit.lint.discovery import is_excluded, wdl_files
from hpcsubmit.lint.policy import Policy
from hpcsubmit.model.errors import InputError
from hpcsubmit.model.finding import Finding, Unchecked, Verdict
from hpcsubmit.model.source import Place, Source
from hpcsubmit.model.words import count, listing
from hpcsubmit.request.project import PROJECT_FILE, Project, matches, override_text
from hpcsubmit.schedulers.scripts import read_script
from hpcsubmit.sites.catalog import named_sites
from hpcsubmit.sites.setup import Setup
from hpcsubmit.system.cache import Cache
from hpcsubmit.system.files import find_upwards, read_source, shown
from hpcsubmit.system.terminal import progress
from hpcsubmit.wdl.inputs import is_for, read_assignments, read_inputs
from hpcsubmit.wdl.loader import Loader, Module
from hpcsubmit.wdl.parser import looks_like_wdl


@dataclass(frozen=True)
class Lint:
    paths: Sequence[str] = (".",)
    assignments: Sequence[str] = ()
    inputs: str | None = None
    sites: Sequence[str] = ()
    scheduler: str | None = None
    config: str | None = None
    assumed_size: int | None = None
    engine: str | None = None
    engine_config: str | None = None
    online: bool = False
    cache: bool = True
    baseline: str | None = None
    write_baseline: bool = False

    def run(self) -> Verdict:
        return finished(self._verdict())

    def findings_by_call(self) -> list[Finding]:
        """Not merged, so that each keeps its edit. No baseline is written."""
        return (
            replace(self, write_baseline=False, baseline=None if self.write_baseline else self.baseline)
            ._verdict()
            .findings
        )

    def _verdict(self) -> Verdict:
        verdict, projects = Verdict(), self._by_project()
        if self.write_baseline and self.baseline and len(projects) > 1:
            message = f"a baseline belongs to one project, and these files are in {len(projects)}"
            raise InputError(message, help=f"leave out --baseline to write one beside each {PROJECT_FILE}")
        summaries = [_Project(self, files).check(verdict) for files in projects.values()]
        if not any(summaries):
            raise InputError(f"there is no WDL file or job script in {listing(self.paths)}")
        verdict.checked = " ".join(filter(None, summaries))
        return verdict

    def _by_project(self) -> dict[Path | None, dict[str, bool]]:
        """The files under each project file, with whether each was named."""
        projects: dict[Path | None, dict[str, bool]] = {}
        nearest: dict[str, Path | None] = {}
        for path in self.paths:
            if not os.path.exists(path):
                raise InputError("cannot be read: No such file or directory", Place(path))
            named = not os.path.isdir(path)
            for file in [os.path.normpath(path)] if named else wdl_files(path):
                if (folder := os.path.dirname(file)) not in nearest:
                    nearest[folder] = None if self.config else find_upwards(Path(folder), PROJECT_FILE)
                files = projects.setdefault(nearest[folder], {})
                files[file] = named or files.get(file, False)
        return projects


def finished(verdict: Verdict) -> Verdict:
    """One finding per cause, with its override spelt out for the calls that it affects."""
    verdict.merge()
    for index, finding in enumerate(verdict.findings):
        if finding.override and finding.calls:
            entry = override_text(finding.calls, finding.override)
            verdict.findings[index] = replace(finding, help=f"{finding.help}; or add to {PROJECT_FILE}:\n{entry}")
    return verdict


def lint_jobs(jobs: Sequence[Job], module: Module, online: bool = False) -> Verdict:
    """The checks that come before a submission."""
    setup, verdict = jobs[0].setup, Verdict()
    checker = Checker(setup, catalog_for(setup, Path(module.location).parent, online))
    results = [result for each in module.closure for result in run_checks("check_module", each)]
    results += [result for job in jobs for result in checker.job(job)]
    policy = Policy(setup.project)
    verdict.add(result for result in policy.apply(results) if getattr(result, "severity", "") != "note")
    return finished(verdict)


@dataclass
class _Project:
    """The files that share a project file."""

    options: Lint
    files: dict[str, bool]
    modules: dict[Module, bool] = field(default_factory=dict)
    scripts: list[Source] = field(default_factory=list)
    calls: set[str] = field(default_factory=set)

    def check(self, verdict: Verdict) -> str:
        """Adds to the verdict, and says what was checked."""
        options, self.cache = self.options, Cache(self.options.cache)
        self.folder = Path(os.path.commonpath([os.path.abspath(Path(file).parent) for file in self.files]))
        setups = Setup.load_all(Path(next(iter(self.files))).parent, options.config, options.sites, options.scheduler)
        self.project = setups[0].project
        policy = Policy(self.project, options.baseline, options.write_baseline)
        results = list(self._load(self.project))
        unreadable = sum(isinstance(result, Finding) for result in results)
        if not (self.modules or self.scripts or unreadable):
            verdict.add(results)
            return "Checked nothing: every file is excluded." * all(self.files.values()) * (not results)
        for module in dict.fromkeys(each for root in self.modules for each in root.closure):
            results += run_checks("check_module", module)
        self._read_inputs()
        self.engine = ""
        results += _across_sites({_title(setup): list(self._on_site(setup)) for setup in setups})
        results += self._unused_overrides()
        verdict.add(policy.apply(results))
        verdict.strict = verdict.strict or self.project.file.lint.strict
        sites = listing(f"{_title(setup)} ({setup.site.scheduler})" for setup in setups if setup.site_file.name)
        things = [
            f"{count(len(self.calls), 'call')} in {count(len(self.modules) + unreadable, 'file')}"
            * bool(self.modules or unreadable),
            count(len(self.scripts), "script") * bool(self.scripts),
        ]
        where = f"on {sites}" if sites else "with no site file, so against no limits"
        return f"Checked {listing(filter(None, things))} {where}{self.engine}.{policy.summary}"

    def _load(self, project: Project) -> Iterator[Result]:
        loader, patterns = Loader(self.cache, self.options.online), project.file.lint.exclude
        with progress() as update:
            for done, (file, named) in enumerate(self.files.items()):
                update("reading", done, len(self.files))
                if patterns and not named and is_excluded(file, project.resolve("."), patterns):
                    continue
                if not file.lower().endswith(".wdl") and not looks_like_wdl(source := read_source(file)):
                    if read_script(source):
                        self.scripts.append(source)
                    else:
                        yield Unchecked(file, "it is not WDL, and has no scheduler's directives")
                    continue
                try:
                    module = loader.load(file)
                    self.modules[module] = named or self.modules.get(module, False)
                except InputError as error:
                    yield Finding("unreadable-wdl", "error", error.message, error.place or Place(file), error.help)

    def _read_inputs(self) -> None:
        options, project = self.options, self.project
        names = [options.inputs] if options.inputs else [project.resolve(name) for name in project.file.inputs]
        self._files = [read_inputs(name) for name in names]
        self._assignments = read_assignments(options.assignments, project.dialect.keys)
        if self._assignments and len(self.modules) != 1:
            raise InputError("NAME=VALUE needs exactly one WDL file")
        if options.inputs and self._files[0] and not any(map(self._inputs_for, self.modules)):
            raise InputError("is for none of the workflows or tasks that were checked", Place(options.inputs))

    def _inputs_for(self, module: Module) -> list[Inputs]:
        only = bool(self.options.inputs) and len(self.modules) == 1
        found = [Inputs([*each, *self._assignments], True) for each in self._files if only or is_for(each, module)]
        return found or ([Inputs(self._assignments)] if self._assignments else [])

    def _on_site(self, setup: Setup) -> Iterator[Result]:
        options = self.options
        chosen = choose_engine(setup, options.engine, options.engine_config, self.cache)
        if chosen.problem:
            yield Unchecked(chosen.description, chosen.problem)
        elif chosen.engine:
            self.engine = f", as sent by {chosen.description}"
            yield from run_checks("check_engine", chosen.engine)
        catalog = catalog_for(setup, self.folder, options.online)
        checker = Checker(setup, catalog, chosen.engine, self.cache, options.assumed_size or self.project.assumed_size)
        with progress() as update:
            modules, named = list(self.modules), [module for module, named in self.modules.items() if named]
            for outcome in checker.modules(
                modules, named, self._inputs_for, lambda n: update("checking", n, len(modules))
            ):
                self.calls |= outcome.calls
                # An engine that was named but cannot be read is said once, above.
                yield from (
                    r for r in outcome.results if not chosen.problem or getattr(r, "rule", "") != "engine-not-set"
                )
        for source in self.scripts:
            if script := read_script(source, setup.site, options.scheduler):
                yield from checker.script(source, script)

    def _unused_overrides(self) -> Iterator[Result]:
        for entry in self.project.file.override if self.calls else ():
            for pattern in entry.call:
                if pattern != "leader" and not any(matches(call, [pattern]) for call in self.calls):
                    place = self.project.source.place_of("[[override]]", pattern)
                    help = "`hpcsubmit show` lists the names"
                    yield Finding(
                        "unused-override", "note", f"`{pattern}` matches no call that was checked", place, help
                    )


def _title(setup: Setup) -> str:
    """A site's name, or its file where that is what the user gave."""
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

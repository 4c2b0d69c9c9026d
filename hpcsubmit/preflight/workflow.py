"""`preflight`: a workflow's requests and environments, each tried once."""

import os
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from hpcsubmit.engines.base import Engine
from hpcsubmit.images.reference import is_path
from hpcsubmit.images.store import pull
from hpcsubmit.jobs.job import Job
from hpcsubmit.jobs.script import Environment
from hpcsubmit.jobs.selection import Selection, catalog_for
from hpcsubmit.jobs.standalone import first_shards
from hpcsubmit.lint.before_jobs import lint_jobs
from hpcsubmit.model.errors import HpcsubmitError
from hpcsubmit.model.finding import Finding
from hpcsubmit.model.request import Placement
from hpcsubmit.model.words import count, listing
from hpcsubmit.preflight.backend_probe import BackendProbe
from hpcsubmit.preflight.checklist import Check, Checklist, Checks, failed, for_calls, passed, unchecked
from hpcsubmit.preflight.inputs import Inputs
from hpcsubmit.preflight.path_checks import PathChecks, nearest_existing
from hpcsubmit.preflight.paths import engine_root, needed_paths
from hpcsubmit.preflight.probe import Probe
from hpcsubmit.preflight.probe_runner import HERE, ProbeRunner, scratch
from hpcsubmit.preflight.scheduler_checks import SchedulerChecks
from hpcsubmit.request.targets import Target
from hpcsubmit.shell.programs import needs_nvcc_on_path, nvcc_use
from hpcsubmit.system.files import RUNS_FOLDER
from hpcsubmit.system.terminal import progress
from hpcsubmit.wdl.analysis import Analysis

WORKFLOW = "The workflow"
_ENVIRONMENT = ("container", "conda", "modules")
# A site may limit each of these.
_AMOUNTS: tuple[Callable[[Placement], int], ...] = (
    lambda job: job.memory_mib or 0,
    lambda job: job.time_minutes or 0,
    lambda job: (job.memory_mib or 0) * (job.time_minutes or 0),
)


@dataclass
class Preflight:
    """The checks of one workflow on one site."""

    selection: Selection
    folder: Path | None
    on_node: bool
    timeout: float
    max_wait: float
    engine: Engine | None = None  # Cromwell or Caper, with the person's own configuration

    def run(self) -> Checklist:
        """Checks the inputs and paths, then the requests against the scheduler, then each environment, then the WDL."""
        selection, setup = self.selection, self.selection.setup
        analysis = selection.analyse()
        if selection.each or selection.online:  # the files of every row and shard are looked for
            analysis.options = replace(analysis.options, by_files=True)
        first_shards(selection, analysis)  # raises if no task runs
        all_jobs = selection.jobs(analysis)
        self.checklist = checklist = Checklist({WORKFLOW: []})
        inputs, jobs = Inputs(analysis, all_jobs), self._placed(all_jobs)
        checklist.add(WORKFLOW, [*inputs.check(), *_beyond_reach(jobs)])
        work = self.folder or Path(RUNS_FOLDER)
        roots = [engine_root(self.engine)] if self.engine else []
        paths = PathChecks(setup.site, [*needed_paths(setup.site, work, jobs, leader=True, disks=True), *roots])
        checklist.add(WORKFLOW, paths.here())
        with ExitStack() as stack:
            folder, writable = _scratch(stack, work)
            cluster = SchedulerChecks(setup, folder, self.timeout)
            if not cluster.client.scheduler.is_local:
                self._ask_scheduler(cluster, jobs)
            on_node = self.on_node and cluster.answers and writable
            if self.on_node and not on_node:
                checklist.add(HERE, [unchecked("the nodes", "no job could be sent, so this machine was checked")])
            runner = ProbeRunner(cluster, catalog_for(setup, Path(selection.file).parent))
            groups = self._probes(jobs, inputs, on_node)
            if on_node:
                for heading, checks in runner.on_nodes(groups, paths, self.max_wait):
                    checklist.add(heading, checks)
                if self.engine:
                    self._try_backend(self.engine, Path(roots[0].path), cluster, jobs, stack)
            else:
                checklist.add(HERE, runner.here([probe for group in groups for probe in group]))
                if gpu_calls := [job.name for job in jobs if job.placement.gpus and not self.on_node]:
                    checklist.add(HERE, for_calls(gpu_calls, [unchecked("GPU", "--on-node checks it in a job")]))
        # Lint runs last, to leave out what the cluster has shown, but it is listed first.
        of_wdl = [*self._lint(all_jobs, analysis), *self._miniwdl(analysis)]
        checklist.sections[WORKFLOW] = of_wdl + checklist.sections[WORKFLOW]
        return checklist

    def _ask_scheduler(self, cluster: SchedulerChecks, jobs: Sequence[Job]) -> None:
        self.checklist.add(cluster.title, cluster.check(_requests(jobs)))
        # A cause that stops every job, such as a missing account, is told once.
        if not self.checklist.verdict.fails or self.selection.setup.overrides(Target("leader"), exactly=True):
            self.checklist.add(cluster.title, cluster.check_leader())

    def _try_backend(
        self, engine: Engine, root: Path, cluster: SchedulerChecks, jobs: Sequence[Job], stack: ExitStack
    ) -> None:
        """Sends jobs through the engine's own submit command, if a folder can be made in the engine's `root`."""
        folder, writable = _scratch(stack, root)
        if writable:
            backend = BackendProbe(engine, cluster.client, folder, self.timeout, self.max_wait)
            self.checklist.add(f"Through {engine.title}'s backend", backend.checks(jobs, self.selection.online))

    def _placed(self, jobs: Sequence[Job]) -> list[Job]:
        placed = []
        for job in jobs:
            try:
                if job.placement:
                    placed.append(job)
            except HpcsubmitError:
                gap = unchecked("some calls", "their requests are invalid or fit no queue, so they have no job script")
                self.checklist.add(WORKFLOW, for_calls([job.name], [gap]))
        return placed

    def _probes(self, jobs: Sequence[Job], inputs: Inputs, on_node: bool) -> list[list[Probe]]:
        """Returns one probe for each environment, grouped by the kind of node that it runs on."""
        groups: dict[Hashable, dict[Environment, Probe]] = {}
        for job in jobs:
            placed = job.placement
            environment = Environment.of(job.request, job.call.partial_command, job.setup)
            environment = replace(environment, return_codes=(0,), sets_threads=False)
            if environment.scheduler_image:
                gap = unchecked("images", "the scheduler starts them, so no probe runs inside")
                self.checklist.add(WORKFLOW, for_calls([job.name], [gap]))
            if job.request.unknowns(_ENVIRONMENT) or environment.scheduler_image:
                environment = Environment()  # what the site gives every job can still be tried
            node = (placed.queue, placed.gpus > 0, placed.gpu_type, placed.constraint, placed.account)
            group = groups.setdefault(node if on_node or placed.gpus else None, {})
            group.setdefault(environment, Probe(job.setup, environment, placed, on_node)).jobs.append(job)
        probes = [probe for group in groups.values() for probe in group.values()]
        for probe in probes:
            probe.inputs = inputs.sample(probe.jobs)
            probe.named = inputs.named_by(probe.jobs)
        unpulled = self._pull(probes) if self.selection.online else set()
        kept = [[p for p in group.values() if p.environment.image not in unpulled] for group in groups.values()]
        return [group for group in kept if group]

    def _pull(self, probes: Sequence[Probe]) -> set[str]:
        """Gives the images that could not be pulled."""
        users: dict[str, list[Job]] = {}
        for probe in probes:
            if (image := probe.environment.image) and not is_path(image):
                users.setdefault(image, []).extend(probe.jobs)
        unpulled = set()
        with progress() as update:
            for done, (image, jobs) in enumerate(users.items()):
                update(f"pulling {image}", done, len(users))
                try:
                    pull(image, self.selection.setup.site)
                except HpcsubmitError as error:
                    unpulled.add(image)
                    origin = jobs[0].request.container.origin
                    check = failed(image, "image-pull-failed", error.message, error.help, origin and origin.root.place)
                    self.checklist.add(HERE, for_calls((job.name for job in jobs), [check]))
        return unpulled

    def _miniwdl(self, analysis: Analysis) -> Checks:
        """`hpcsubmit run` has its own reader, so this is only for a project that runs miniwdl itself."""
        if not (self.selection.setup.project.file.engine or "").startswith("miniwdl"):
            return
        from hpcsubmit.wdl.miniwdl_refusals import MiniwdlReader

        reader = MiniwdlReader()
        errors = [error for module in analysis.module.closure for error in reader.refusals(module)]
        yield from (failed("WDL", "engine-rejects", error.message, error.help, error.place) for error in errors)
        if not errors and not analysis.module.gap_errors():
            yield passed("WDL", "miniwdl loads it")

    def _lint(self, jobs: Sequence[Job], analysis: Analysis) -> Checks:
        """Yields lint's errors, less those that the cluster has shown at first hand."""
        shown_live = {(finding.rule, call) for finding in self.checklist.verdict.findings for call in finding.calls}
        findings: list[Finding] = lint_jobs(jobs, analysis.module, analysis).findings
        errors = [finding for finding in findings if finding.severity == "error"]
        for finding in errors:
            known = finding.calls and all((finding.rule, call) in shown_live for call in finding.calls)
            if not known:
                yield Check("lint", finding.rule, finding)
        if not errors:
            warnings = f"no error; `hpcsubmit lint` shows {count(len(findings), 'warning')}"
            yield passed("lint", warnings if findings else "")


def _requests(jobs: Sequence[Job]) -> dict[Placement, list[str]]:
    """Return the requests to try, with their calls. Of shards that differ only in memory or time, the extremes do."""
    alike: dict[tuple[str, Placement], list[Placement]] = {}
    for job in jobs:
        placement = replace(job.placement, changes=())
        alike.setdefault((job.name, replace(placement, memory_mib=None, time_minutes=None)), []).append(placement)
    requests: dict[Placement, list[str]] = {}
    for (call, _), placements in alike.items():
        for extreme in dict.fromkeys(pick(placements, key=amount) for amount in _AMOUNTS for pick in (min, max)):
            requests.setdefault(extreme, []).append(call)
    return requests


def _scratch(stack: ExitStack, work: Path) -> tuple[Path, bool]:
    """Makes a folder where runs will go, and says whether that worked. If not, the folder is a temporary one."""
    try:
        folder = stack.enter_context(scratch(Path(nearest_existing(os.path.abspath(work)))))
        (folder / "written").write_text("A full disk may still take an empty folder.")
        return folder, True
    except OSError:
        return stack.enter_context(scratch()), False


def _beyond_reach(jobs: Sequence[Job]) -> Checks:
    """Yields what no probe can try."""
    for setting in (*_ENVIRONMENT, "cpu", "memory_mib", "time_minutes", "gpus", "queue"):
        if reasons := {job.name: why for job in jobs if (why := getattr(job.request, setting).unknown)}:
            usual = Counter(reasons.values()).most_common(1)[0][0]
            gap = unchecked(setting.partition("_")[0], f"unknown for {count(len(reasons), 'call')} ({usual})")
            yield from for_calls(reasons, [gap])
    compiling = [job for job in jobs if nvcc_use(job.call.partial_command)]
    if own := [job.name for job in compiling if not needs_nvcc_on_path(job.call.partial_command)]:
        yield from for_calls(own, [unchecked("nvcc", f"the command of {listing(own, 3)} finds it by its own means")])

"""The one way from a call to a task of the dispatcher's, and from the job that has run it to the call's outputs."""

from __future__ import annotations

import os
import re
from collections import ChainMap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from hpcsubmit.dispatch.batches import Task
from hpcsubmit.dispatch.journal import Attempt, Run
from hpcsubmit.dispatch.retries import failure_retries_for, retries_for
from hpcsubmit.dispatch.states import Cause
from hpcsubmit.flow.outputs import WRITTEN_FOLDER, Outputs, saved_outputs
from hpcsubmit.flow.watch import InputWatch
from hpcsubmit.history.work import Version, template_digest
from hpcsubmit.jobs import task_folder
from hpcsubmit.jobs.binds import paths_named_by, task_binds
from hpcsubmit.jobs.environment_facts import environment_facts
from hpcsubmit.jobs.identity import Work
from hpcsubmit.jobs.job import Job, template_of
from hpcsubmit.jobs.script import Environment
from hpcsubmit.jobs.shared_links import SHARED_FOLDER, Sharing
from hpcsubmit.jobs.staging import INPUTS, SHARES_LINKS, Share, Stage, StagedCall
from hpcsubmit.jobs.standalone import missing_from_request
from hpcsubmit.model.errors import HpcsubmitError
from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.model.request import Placement, Request
from hpcsubmit.model.words import listing
from hpcsubmit.system.files import expand, read_ends, shown
from hpcsubmit.wdl import remote
from hpcsubmit.wdl.calls import Call, InputFile
from hpcsubmit.wdl.disk import WRITTEN, FinishedOutputs, is_remote
from hpcsubmit.wdl.loader import Module
from hpcsubmit.wdl.syntax import Definition
from hpcsubmit.wdl.values import Unknown

# What a program says when a container refuses it a change to an input.
_BLOCKED = lazy_re(r"^.*(?:Read-only file system|Device or resource busy|Invalid cross-device link).*$", re.M | re.I)
# In the work folder of a job that a run of format 1 has submitted, these hold the links to its inputs.
_OLD_HOMES = ("_miniwdl_inputs", INPUTS)
_MOST_REQUESTS = 10_000


class Workbench:
    """What the calls of one run share: its folder, its limits on retries, and what has been worked out before."""

    def __init__(self, run: Run, retries: int | None, *, retries_failures: bool) -> None:
        """`retries` is from the command line. With `retries_failures`, a task may ask for its command to be retried."""
        self.run, self.retries, self.retries_failures = run, retries, retries_failures
        self.watch = InputWatch()
        self.sharing = Sharing(run.folder, run.setup.site)
        # In a run that `submit` began in format 1, a task works among the files of its job.
        self.is_flat = run.info.kind == "task" and run.info.upgraded().began_in_format_1
        self._placed: dict[tuple[object, ...], tuple[Request, Placement]] = {}
        self._facts: dict[tuple[object, ...], dict[str, str]] = {}

    def placed(self, job: Job) -> tuple[Request, Placement]:
        """Gives the request that `show` prints, and its placement. Raises HpcsubmitError if the site cannot take it."""
        signature = request_signature(job.call)
        if known := self._placed.get(signature):
            return known
        if unknown := missing_from_request(job):
            _refuse_absent(job.call, job.call.files)  # the request may need the size of one
            raise HpcsubmitError(f"{job.name} needs {listing(unknown)}", job.call.place)
        placed = job.request, job.placement
        depends_on_more = job.setup.history or job.request.cuts or job.request.not_cut
        if not depends_on_more and len(self._placed) < _MOST_REQUESTS:
            self._placed[signature] = placed
        return placed

    def facts(self, request: Request) -> dict[str, str]:
        """Gives the facts of a request's environment. An image that is not there is looked for again the next time."""
        kind = request.container.value, request.conda.value, request.modules.value, request.wants_gpu
        facts = self._facts.get(kind)
        if not facts or (facts["image"] and not facts["image file"]):
            facts = self._facts[kind] = environment_facts(request, self.run.setup)
        return facts


def request_signature(call: Call) -> tuple[object, ...]:
    """Gives a value that is equal for calls that make the same request."""
    given = [repr(each.value) for each in (*call.from_inputs.values(), *call.from_command_line.values())]
    return (*call.signature, *call.from_inputs, *given)


@dataclass(slots=True)
class Attempts:
    """The attempts of one call. All that it knows of the earlier ones is in the journal, so any process can go on."""

    bench: Workbench
    key: str  # the call's folder, from the run's
    first_job: Callable[[], Job]  # gives the job of its first attempt
    sample: str = ""
    _staged: StagedCall | None = None  # of the attempt that was made last

    # Before the job

    def task(self, request: Request | None = None, first: Job | None = None) -> Task:
        """Makes the next attempt, from the `first` job if that is at hand. Raises HpcsubmitError if it cannot run."""
        bench, earlier = self.bench, self._earlier
        job = self._job_after(earlier, first)
        if request:
            placement = job.setup.placement_for(request, job.name)
        else:
            request, placement = bench.placed(job)
        subfolder = "" if bench.is_flat else task_folder.job_subfolder(len(earlier) + 1)
        job_folder = f"{bench.run.folder}/{self.key}/{subfolder}".rstrip("/")
        share = partial(bench.sharing.offer, job.name, self.key)
        offer = None if bench.is_flat else share
        staged = self._staged = self._stage(job, request, placement, job_folder, earlier, offer)
        _check(staged)
        command, files, shared = staged.command, staged.files, staged.shared
        environment = Environment.of(
            request, command.text, job.setup, "." if bench.is_flat else f"../{task_folder.WORK}"
        )
        written = {f"{staged.written_folder}/{name}": text for name, text in command.written.items()}
        task = Task(self.key, job.name, request, environment, staged.text, subfolder=subfolder, files=written)
        if environment.image:
            outside = [path for path in written if not path.startswith(job_folder)]
            folder = Path(job_folder) if bench.is_flat else Path(job_folder).parent
            if shared:
                task.binds = shared.binds(staged.all_text, files, outside, folder)
            else:
                task.binds = task_binds(staged.all_text, [*files, *outside], folder, site=job.setup.site)
        task.retries = retries_for(request, bench.retries)
        task.failure_retries = failure_retries_for(request) if bench.retries_failures else 0
        task.sample, task.maker, task.wdl_task = self.sample, self, job.call.task.name
        own = (path for path in files if not (shared and path in shared.links.places))
        task.input_bytes = sum(bench.watch.looks.glance(path).size for path in own) + (shared.size if shared else 0)
        task.prepare = shared.make if shared else None
        task.version = partial(_version, job.call.module, job.call.task, command.text, request.container.value)
        return task

    def work(self, task: Task) -> Work:
        """Says what the attempt that was just made can see, as it is now."""
        assert self._staged
        work = self.bench.watch.before(self._staged, f"{self.bench.run.folder}/{WRITTEN_FOLDER}")
        work.facts = self.bench.facts(task.request)
        return work

    def forget(self) -> None:
        """Frees what was evaluated. It is evaluated again when it is needed."""
        self._staged = None

    def next_request(self, request: Request) -> Request:
        """Evaluates the task's requirements again, if they depend on the attempt."""
        job = self._job_after(self._earlier)
        if not job.call.attempt:
            return request
        first, following = (self.bench.placed(each)[0] for each in (self.first_job(), job))
        return request if following == first else following

    @property
    def _earlier(self) -> list[Attempt]:
        return self.bench.run.attempts.get(self.key, [])

    def _job_after(self, earlier: Sequence[Attempt], first: Job | None = None) -> Job:
        job = first or self.first_job()
        for attempt in earlier:
            if not attempt.ending or attempt.ending.cause != Cause.UNSTARTED:
                job = job.retry(attempt.batch.asked) or job
        return job

    def _stage(
        self,
        job: Job,
        request: Request,
        placement: Placement,
        job_folder: str,
        earlier: Sequence[Attempt],
        share: Share | None,
    ) -> StagedCall:
        run = self.bench.run
        job.call.granted = partial(job.granted_by, placement)
        in_image = bool(request.container.value and Environment.of(request, "", job.setup).image)
        blocked = "\n".join(filter(None, map(self._complaints_of, earlier))) if in_image else ""
        stage = Stage(job_folder, in_image, f"{run.folder}/{WRITTEN_FOLDER}", blocked=blocked, share=share)
        return StagedCall(job.call, stage)

    # After the job

    def _staged_for(self, attempt: Attempt) -> StagedCall:
        job_folder = str(self.bench.run.folder_of(attempt))
        if self._staged and self._staged.stage.job_folder == job_folder:
            return self._staged
        earlier = self._earlier[: attempt.number - 1]
        share = self.bench.sharing.of if self._has_shared(attempt) else None
        job = self._job_after(earlier)
        return self._stage(job, self.bench.placed(job)[0], attempt.batch.asked, job_folder, earlier, share)

    def _has_shared(self, attempt: Attempt) -> bool:
        """Says whether an attempt was given the links that its call's shards share."""
        folder = self.bench.run.folder_of(attempt)
        if self._staged and self._staged.stage.job_folder == str(folder):
            return bool(self._staged.shared)
        is_possible = os.path.exists(f"{self.bench.run.folder}/{SHARED_FOLDER}")
        return is_possible and read_ends(f"{folder}/command", 1024).startswith(SHARES_LINKS)

    def _complaints_of(self, attempt: Attempt) -> str:
        errors = read_ends(f"{self.bench.run.folder_of(attempt)}/stderr", 1 << 16)
        return "\n".join(_BLOCKED.findall(errors)) if errors else ""

    def was_blocked(self, attempt: Attempt) -> bool:
        """A command may go on after such an error, and end well with a wrong result. So successes are read too."""
        if not attempt.ending or attempt.ending.cause not in (Cause.OK, Cause.EXIT, Cause.OUTPUT):
            return False
        if self._has_shared(attempt) and (staged := self._staged_for(attempt)).shared:
            has_failed = attempt.ending.cause != Cause.OK
            if staged.shared.is_spoilt(staged.links.places.values(), look_everywhere=has_failed):
                return True
        known = self._staged
        if known and not (known.stage.in_image and (known.files or known.shared or known.command.written)):
            return False
        complaints = self._complaints_of(attempt)
        return bool(complaints) and self._staged_for(attempt).lacks_a_copy(complaints)

    def outputs(self, attempt: Attempt, work: Work | None) -> Outputs:
        """Reads the outputs of a job that has ended well. Raises HpcsubmitError if they are not its true result."""
        run, staged = self.bench.run, self._staged_for(attempt)
        job_folder = run.folder_of(attempt)
        if work and (changed := self.bench.watch.changed_by_job(staged, work, job_folder)):
            raise HpcsubmitError(f"its input {shown(changed)} was changed while it ran, by the task or by someone else")
        is_flat = self.bench.is_flat
        folder = job_folder if is_flat else job_folder.with_name(task_folder.WORK)
        disk = FinishedOutputs(folder, written=ChainMap({}, staged.disk.written), job_folder=job_folder)
        disk.own = frozenset({*_OLD_HOMES, *(task_folder.OWN_FILES if is_flat else ())})
        disk.moved = partial(self._now_at, staged, attempt, folder)
        data = staged.call.outputs(disk, attempt.ending.exit_code if attempt.ending else None)
        return saved_outputs(data, disk, run.folder)

    def _now_at(self, staged: StagedCall, attempt: Attempt, work: Path, path: str) -> str:
        """Gives the file that an output's path stands for on this host. It is empty if that is only in the image."""
        if path.startswith(WRITTEN):
            name = path.removeprefix(WRITTEN)
            own = f"{staged.written_folder}/{name}"
            return own if name in staged.command.written and os.path.exists(own) else path
        if not attempt.subfolder and f"/{INPUTS}/" in path and (found := _made_beside_old_links(path, work)):
            return found
        is_shared = staged.shared and staged.shared.links.place_of(path)
        if is_shared or is_remote(path) or path.startswith(f"{self.bench.run.folder}/") or not staged.stage.in_image:
            return staged.now_at(path, work)
        return path if self._is_bound(staged, path) else ""

    def _is_bound(self, staged: StagedCall, path: str) -> bool:
        """Says whether a path in a task's container is the host's own."""
        binds = (str(expand(bind.partition(":")[0])) for bind in self.bench.run.setup.site.container.binds)
        named = map(os.path.expanduser, paths_named_by(staged.all_text, staged.files))
        shared = (each if os.path.isdir(each) else os.path.dirname(each) for each in (*staged.files, *named, *binds))
        return any(Path(path).is_relative_to(folder) for folder in shared)


def _made_beside_old_links(path: str, work: Path) -> str | None:
    """Gives the file of this name that a job of format 1 has made among the links to its inputs."""
    folders = (folder for home in _OLD_HOMES for folder in work.glob(f"{home}/*"))
    made = (folder / os.path.basename(path) for folder in folders)
    return next((str(each) for each in made if each.exists() and not each.is_symlink()), None)


def _check(staged: StagedCall) -> None:
    """Raises HpcsubmitError if a value of the call is not known, or a file that it is passed is not there."""
    call = staged.call
    for declaration in call.declarations:
        data = call.value(declaration.name).data
        if isinstance(data, Unknown) and data.fault:
            place = data.fault.place or call.module.place(declaration)
            raise HpcsubmitError(f"{call.name}: `{declaration.name}`: {data.fault.message}", place)
    if staged.command.missing:
        raise HpcsubmitError(f"{call.name} needs {listing(staged.command.missing)}", call.place)
    _refuse_absent(call, (*staged.passed, *call.remote_files))


def _refuse_absent(call: Call, files: Iterable[InputFile]) -> None:
    for file in files:
        if cause := remote.fault(file.path):
            raise HpcsubmitError(f"`{file.name}` of {call.name}: {file.path} {cause}", call.place)


def _version(module: Module, task: Definition, command: str, image: str | None) -> Version:
    return Version.of(template_digest(template_of(module, task)), command, image)

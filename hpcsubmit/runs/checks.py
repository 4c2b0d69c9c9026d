"""What comes before any submission."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from hpcsubmit.dispatch.journal import Run
from hpcsubmit.dispatch.sender import pull_ahead
from hpcsubmit.images.reference import is_path
from hpcsubmit.jobs.job import Job
from hpcsubmit.jobs.script import Environment
from hpcsubmit.lint.before_jobs import lint_jobs
from hpcsubmit.lint.output.text import tell
from hpcsubmit.model.errors import HpcsubmitError, InputError
from hpcsubmit.model.request import Request
from hpcsubmit.model.source import Place
from hpcsubmit.preflight.path_checks import faults_of_paths
from hpcsubmit.schedulers.client import Client
from hpcsubmit.sites.machine import lack_of_room
from hpcsubmit.sites.schema import Site
from hpcsubmit.sites.setup import Setup
from hpcsubmit.system.files import shown
from hpcsubmit.system.terminal import say
from hpcsubmit.wdl.analysis import Analysis

# hpcsubmit keeps to the cap itself.
_NOT_OUR_PROBLEM = ("too-many-jobs",)
# The rules that can say more once an image is on disk.
_OF_IMAGES = ("gpu-image-without-cuda", "nvcc-missing", "cuda-driver-too-old", "image-unusable", "program-missing")


def lint_first(jobs: Sequence[Job], analysis: Analysis, force: bool, *, complete: bool) -> None:
    """Lints the calls before anything is submitted.

    `complete` says that no sheet adds to the inputs of the analysis.
    """
    verdict = lint_jobs(jobs, analysis.module, analysis if complete else None)
    verdict.findings = [finding for finding in verdict.findings if finding.rule not in _NOT_OUR_PROBLEM]
    for finding in verdict.findings:
        tell(finding)
    if verdict.fails and not force:
        raise HpcsubmitError("lint found errors, so nothing was submitted", help="fix them, or go on with --force")


def check_paths(setup: Setup, folder: Path, jobs: Sequence[Job], force: bool, *, leader: bool = False) -> None:
    """Makes the cheap checks of the paths that a run in this folder stands on."""
    verdict = faults_of_paths(setup.site, folder, jobs, leader=leader)
    for finding in verdict.findings:
        tell(finding)
    if verdict.fails and not force:
        message = "a folder that the run needs cannot be used, so nothing was submitted"
        raise HpcsubmitError(message, help="fix it, or go on with --force")


class ImageCheck:
    """Pulls the images of a run's jobs, and checks the GPU jobs again with what the images' files show.

    It also refuses a job whose image file is not there, and a local one that the machine has no room for.
    """

    def __init__(self, known: Sequence[Job], analysis: Analysis, force: bool) -> None:
        """`known` are the jobs that can be told before the run."""
        self._known, self._analysis, self._force = list(known), analysis, force
        self.pulled: set[str] = set()
        self._refusals: dict[tuple[str, str | None], HpcsubmitError | None] = {}  # by each call and its image
        self._of_known: HpcsubmitError | None = None

    def before_first_job(self) -> None:
        """Raises HpcsubmitError if a known job would fail. A run that has nothing to compute need not call this."""
        known, self._known = self._known, []
        if self._analysis.roots[0].command and not self._force:  # a single task, whose jobs are all due at once
            for job in known:
                _need_image_file(job, job.request)
        self._of_known = self._of_known or self._too_large(job for job in known if job.call.shards)
        self._of_known = self._of_known or self._refusal(known, "nothing was submitted")
        if self._of_known:
            raise self._of_known
        self._refusals |= dict.fromkeys(
            (job.name, job.request.container.value) for job in known if job.request.wants_gpu
        )

    def before(self, job: Job, request: Request) -> None:
        """Raises HpcsubmitError if this job, whose image may have become known only now, would fail."""
        self.before_first_job()
        if too_large := self._too_large([job], request):
            raise too_large
        if not self._force:
            _need_image_file(job, request)
        kind = job.name, request.container.value
        if request.wants_gpu and kind not in self._refusals:
            self._refusals[kind] = self._refusal([job], f"{job.name} was not submitted")
        if refusal := request.wants_gpu and self._refusals[kind]:
            raise refusal

    def _too_large(self, jobs: Iterable[Job], request: Request | None = None) -> HpcsubmitError | None:
        """No scheduler is there to refuse a local job that can never start."""
        local = (job for job in jobs if job.setup.machine and not self._force)
        return next(
            filter(None, (lack_of_room(request or job.request, job.setup.site, job.name) for job in local)), None
        )

    def _refusal(self, jobs: Sequence[Job], outcome: str) -> HpcsubmitError | None:
        gpu_jobs = []
        for job in jobs:
            image = Environment.of(job.request, "", job.setup).image
            if image and image not in self.pulled:
                self.pulled.add(image)
                pull_ahead(image, job.setup.site, say)
            gpu_jobs += [job] if image and job.request.wants_gpu else []
        if not gpu_jobs or self._force:
            return None
        verdict = lint_jobs(gpu_jobs, self._analysis.module)
        errors = [finding for finding in verdict.findings if finding.severity == "error" and finding.rule in _OF_IMAGES]
        for finding in errors:
            tell(finding)
        help = "choose another image, or go on with --force"
        return HpcsubmitError(f"an image does not suit its GPU job, so {outcome}", help=help) if errors else None


def _need_image_file(job: Job, request: Request) -> None:
    """This is asked only when the job is due, since an earlier call may make the file.

    A folder that this machine lacks altogether may be one that only the nodes have.
    """
    image = request.container.value
    if not image or not is_path(image) or not job.setup.site.container.has_program:
        return
    if not os.path.exists(image) and os.path.isdir(os.path.dirname(image) or "."):
        help = "correct its path; if only the nodes have it, go on with --force"
        raise HpcsubmitError(f"the image {image} does not exist [image-missing]", job.call.place, help)


def same_scheduler(run: Run, setup: Setup) -> None:
    """Only the scheduler that has a run's jobs can say what became of them."""
    before, now = run.setup.site.scheduler, setup.site.scheduler
    if before != now and (run.open or run.info.kind == "task"):
        raise InputError(
            f"is a run on {before}, not on {now}", Place(shown(run.folder)), "give the same --site or --scheduler"
        )


def need_scheduler(site: Site) -> None:
    client = Client(site)
    if missing := client.missing_programs():
        help = "is this the right --site? `--scheduler local` runs jobs on this machine"
        raise HpcsubmitError(f"{client.scheduler.title}'s `{missing[0]}` is not on the PATH", help=help)

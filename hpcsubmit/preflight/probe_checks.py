"""What a probe saw, as checks."""

import os
from collections.abc import Callable
from dataclasses import dataclass

from hpcsubmit.failures import signature_in, signature_of
from hpcsubmit.images.catalog import Catalog
from hpcsubmit.images.reference import is_path
from hpcsubmit.images.store import cached_sif
from hpcsubmit.model.finding import Severity
from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.model.source import Place
from hpcsubmit.model.words import listing
from hpcsubmit.preflight.checklist import Check, Checks, failed, for_calls, passed, unchecked
from hpcsubmit.preflight.cuda_checks import CudaChecks
from hpcsubmit.preflight.probe import Probe, ProbeOutput
from hpcsubmit.sites.modules import nearest_modules
from hpcsubmit.system.files import shown
from hpcsubmit.system.process import Result

_UNPACKED = lazy_re(r"/rootfs-\d+|Convert(ing)? SIF file to (temporary )?sandbox")


@dataclass
class ProbeChecks:
    """The checks that follow from one probe's output."""

    probe: Probe
    seen: ProbeOutput
    catalog: Catalog
    timeout: float

    def checks(self) -> Checks:
        return for_calls((job.name for job in self.probe.jobs), self._checks())

    def _checks(self) -> Checks:
        seen, cuda = self.seen, CudaChecks(self.probe, self.seen, self.catalog)
        readers: dict[str, Callable[[], Checks]] = {
            "container runtime": self._runtime,
            "image": self._image,
            "conda": self._image,
            "work folder": self._folder,
            "inputs": self._inputs,
            "programs": self._programs,
            "GPU guard": lambda: iter(()),  # it passes what it cannot check; the later step "GPU" does not
            "GPU": cuda.gpu,
            "AMD GPU": self._amd_gpu,
            "nvcc": cuda.nvcc,
            "kernel": cuda.kernel,
        }
        finished = "finished" in seen.values
        for step in seen.steps if finished else seen.steps[:-1]:
            yield from readers[step]() if step in readers else [passed(self._subject(step))]
        if not finished:
            yield from self._stop(seen.steps[-1] if seen.steps else "")

    def _subject(self, step: str) -> str:
        if step in ("", "image", "conda"):
            return self.probe.label or "job script"
        return {"modules": "module system", "GPU guard": "GPU", "nvcc": self.probe.within("nvcc")}.get(step, step)

    def _runtime(self) -> Checks:
        yield passed("container runtime", self.seen.values.get("runtime", ""))

    def _image(self) -> Checks:
        yield passed(self._subject("image"), f"starts, with bash {self.seen.values.get('bash', '')}")
        # The runtime names the folder that it has unpacked into as the container, even when it is told to be silent.
        if self.probe.environment.image and _UNPACKED.search(self.seen.values.get("root", "") + self.seen.stderr):
            where = "the node" if self.probe.on_node else "this machine"
            message = f"on {where}, the runtime cannot mount an image, so each job unpacks the whole of it first"
            help = "use the site's own Apptainer, or install squashfuse; an image that is a folder needs no unpacking"
            yield failed("container start", "image-unpacked", message, help, None, "warning")

    def _folder(self) -> Checks:
        yield from () if self.probe.label else self._image()
        if not self.seen.worked("write"):
            message = f"the command cannot write to its work folder: {self.seen.values.get('write', '')}"
            yield failed(self.probe.within("work folder"), "folder-not-writable", message, "choose another with --dir")

    def _inputs(self) -> Checks:
        probe = self.probe
        numbers = self.seen.values.get("hidden", "").split()
        where = probe.label or ("the node" if probe.on_node else "the job")
        hidden = [path for n, path in enumerate([*probe.inputs, *probe.named]) if str(n) in numbers]
        if not hidden and (probe.label or probe.on_node):
            yield passed(probe.within("inputs"), "visible")
        if probe.on_node:
            help = "move them to a file system that the nodes mount"
        else:
            help = "look at `binds` and `options` under [container] in the site file"
        if files := [path for path in hidden if path in probe.inputs]:
            message = f"{where} does not see {listing(map(shown, files), 3)}"
            yield failed(probe.within("inputs"), "input-not-visible", message, help)
        # A command may name a path that it never opens.
        if named := [path for path in hidden if path not in probe.inputs]:
            message = f"{where} does not see {listing(map(shown, named), 3)}, which the task names"
            yield failed(probe.within("named paths"), "input-not-visible", message, help, None, "warning")

    def _programs(self) -> Checks:
        probe = self.probe
        if not (absent := self.seen.values.get("absent", "").split()):
            return
        starters = listing((call for name in absent for call in probe.programs.get(name, ())), 3)
        where = probe.label or ("the node" if probe.on_node else "this machine")
        message = f"{where} has no {listing(f'`{name}`' for name in absent)}, for {starters}"
        help = "use an image that has it" if probe.environment.image else "load its module, or give the task an image"
        # A compute node may have what a login node has not.
        severity: Severity = "error" if probe.environment.image or probe.on_node else "warning"
        yield failed(probe.within("programs"), "command-not-found", message, help, None, severity)

    def _amd_gpu(self) -> Checks:
        subject, values = self.probe.within("GPU"), self.seen.values
        cards = [name.strip() for name in values.get("cards", "").split(";") if name.strip()]
        devices = f", ROCR_VISIBLE_DEVICES={values['devices']}" if values.get("devices") else ""
        if cards and self.seen.worked("cards"):
            yield passed(subject, f"{listing(cards)}{devices}")
        elif self.seen.worked("kfd"):
            yield passed(subject, f"ROCm's driver can be opened{devices}")
        elif "kfd" in values:
            help = "ask the site whether your account is in the group of /dev/kfd"
            yield failed(subject, "no-gpu", f"ROCm's driver cannot be opened: {values['kfd']}", help)
        elif self.probe.environment.image and values.get("host-rocminfo"):
            message = f"the node's GPU does not show in {self.probe.label}: it has no /dev/kfd"
            yield failed(subject, "gpu-not-passed", message, "see whether --rocm works with this runtime")
        else:
            yield unchecked("GPU", "the node has neither rocminfo nor /dev/kfd")

    def _stop(self, step: str) -> Checks:
        """Says why the probe got no further than this step."""
        subject, ending, place = self._subject(step), self.seen.ending, self._place(step)
        if ending.status is None:
            yield unchecked(subject, "the job that checks it ended first")
        elif ending.hung:
            help = "if it is only slow, raise --timeout"
            yield failed(subject, "no-answer", f"{subject} gave no answer in {self.timeout:g} s", help, place)
        elif failure := self.seen.failure:
            yield self._given_up(step, *failure)
        elif '"bash": executable file not found' in self.seen.stderr:
            message = f"{self.probe.label} has no bash, which runs every WDL command"
            yield failed(subject, "command-not-found", message, "use an image that has it", place)
        else:
            said = Result("the job script", ending.status, ending.log, self.seen.stderr).complaint
            known = signature_in(said)
            rule, help = (known.rule, known.help) if known else ("cannot-start", "")
            yield failed(subject, rule, f"jobs stop at {subject}: {said}", help, place)
        if self.probe.label and subject != self.probe.label and "work folder" not in self.seen.steps:
            yield unchecked(self.probe.label, "the job script stops before it")

    def _given_up(self, step: str, message: str, rule: str) -> Check:
        probe, subject, place = self.probe, self._subject(step), self._place(step)
        image, site = probe.environment.image, probe.setup.site
        if rule == "image-missing" and image and not is_path(image):
            if not os.path.exists(sif := cached_sif(image, site)):
                return unchecked(subject, "it is not in the cache; run `hpcsubmit images pull`, or add --online")
            message = f"the node does not see {sif}, so jobs will pull {image} again"
            help = "set `cache` under [container] to a folder that the nodes share"
            return failed(subject, rule, message, help, place, "warning")
        help = signature_of(rule).help if rule == "disk-full" else ""
        if rule == "image-missing":
            help = "correct its path, or put it where the nodes can see it"
        if rule == "module-missing":
            help = nearest_modules(step.removeprefix("module "), site.modules, self.timeout)
        return failed(subject, rule, message, help, place)

    def _place(self, step: str) -> Place | None:
        """Returns the line that asks for the step."""
        request = self.probe.jobs[0].request if self.probe.jobs else None
        name = step.removeprefix("module ")
        if request:
            modules = request.modules if name in (request.modules.value or ()) else None
            setting = {"image": request.container, "conda": request.conda}.get(step, modules)
            if setting and setting.origin:
                return setting.origin.root.place
        keys = {"modules": "init", "prologue": "prologue", "scratch": "scratch", "container runtime": "runtime"}
        place = self.probe.setup.site_file.source.place_of(keys.get(step, f'"{name}"'))
        return place if place.line else None

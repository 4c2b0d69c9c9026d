"""The room that local jobs share: that of this machine, of the site file's node, or of the allocation around us."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from hpcsubmit.model.errors import HpcsubmitError
from hpcsubmit.model.request import Placement, Request
from hpcsubmit.model.units import MIB, ceil_div, format_mib
from hpcsubmit.model.words import count
from hpcsubmit.monitor import cgroup
from hpcsubmit.sites.cutting import cut_to_fit
from hpcsubmit.sites.gpu_types import gpu_vendor
from hpcsubmit.sites.schema import Node, Queue, Site
from hpcsubmit.system import process

# Each scheduler's variable for the job that we run in, and those for its cores on this node.
_ALLOCATIONS = {
    "SLURM_JOB_ID": ("SLURM_CPUS_ON_NODE",),
    "PBS_JOBID": ("NCPUS", "PBS_NUM_PPN"),
    "LSB_JOBID": ("LSB_DJOB_NUMPROC",),
    "JOB_ID": ("NSLOTS",),
}
_GPU_DRIVERS = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")


class Machine(NamedTuple):
    """This machine, with what its site file says of it. What that leaves out is found by looking."""

    stated_cpus: int | None = None
    stated_memory_mib: int | None = None
    stated_gpus: int | None = None
    gpu_vendor: str = "nvidia"

    @classmethod
    def of(cls, site: Site) -> Machine:
        nodes = [node for queue in site.queue for node in queue.nodes]
        amounts = ([getattr(node, name) for node in nodes] for name in ("cpus", "memory", "gpus"))
        cpus, memory, gpus = (max((each for each in stated if each is not None), default=None) for stated in amounts)
        gpu_queue = next((queue.name for queue in site.queue if queue.has_gpu), None)
        gpu_type = next((node.gpu_type for node in nodes if node.gpu_type), None)
        return cls(cpus, memory, gpus, gpu_vendor(Placement(gpus=1, gpu_type=gpu_type, queue=gpu_queue), site))

    @property
    def devices_variable(self) -> str:
        return "ROCR_VISIBLE_DEVICES" if self.gpu_vendor == "amd" else "CUDA_VISIBLE_DEVICES"

    @property
    def cpus(self) -> int:
        return min(filter(None, (self.stated_cpus, _allocated_cpus())), default=0) or _own_cpus()

    @property
    def memory_mib(self) -> int:
        installed = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // MIB
        allocated = _number("SLURM_MEM_PER_NODE") or _number("SLURM_MEM_PER_CPU") * _allocated_cpus()
        limits = (self.stated_memory_mib or installed, allocated if allocation() else 0, _memory_limit_mib())
        return min(filter(None, limits))

    @property
    def cards(self) -> list[str] | None:
        """Gives the names by which a job is shown its GPUs, or None if they cannot be told."""
        if (granted := os.environ.get(self.devices_variable)) is not None:
            return [name for name in granted.split(",") if name not in ("", "-1", "NoDevFiles")][: self.stated_gpus]
        if _number("SLURM_CPUS_ON_NODE"):  # the node's cards are other jobs'
            return []
        number = _counted_cards() if self.stated_gpus is None else self.stated_gpus
        return None if number is None else [str(index) for index in range(number)]

    def holds(self, request: Request) -> bool:
        return (request.cpu.value or 0) <= self.cpus and (request.memory_mib.value or 0) <= self.memory_mib

    def cut(self, request: Request, command: Callable[[], str]) -> Request:
        """Cuts a request's cores and memory down to the machine's, as `cut_to_fit` does for a queue's."""
        node = Node.model_construct(cpus=self.cpus, memory=self.memory_mib)
        site = Site.model_construct(scheduler="local", queue=(Queue.model_construct(name="here", nodes=(node,)),))
        size = Request(cpu=request.cpu, memory_mib=request.memory_mib)
        cut = cut_to_fit(size, site, command)
        notes = tuple(
            (name, note.replace("which fits nowhere", f"more than {_title()} has")) for name, note in cut.cuts
        )
        least = request.least_memory_mib if cut.memory_mib == request.memory_mib else None
        changed = replace(request, cpu=cut.cpu, memory_mib=cut.memory_mib, least_memory_mib=least)
        return replace(changed, cuts=request.cuts + notes, not_cut=cut.not_cut)


def with_shares(site: Site) -> Site:
    """Gives a local site the directives that tell its runner what a job takes, and of which machine."""
    machine = ",".join("" if value is None else str(value) for value in Machine.of(site))
    lines = {
        "cpu": f"# job-cpus: {{{{ cpu }}}}\n# job-machine: {machine}",
        "memory": "# job-memory: {{ memory_mib }}",
        "gpu": "# job-gpus: {{ gpus }}",
    }
    return site.model_copy(update={"directives": site.directives.model_copy(update=lines)})


def machine_in(directive: str) -> Machine:
    """Reads what `with_shares` has written."""
    *amounts, vendor = directive.split(",")
    cpus, memory, gpus = (int(amount) if amount else None for amount in amounts)
    return Machine(cpus, memory, gpus, vendor)


def lack_of_room(request: Request, site: Site, call: str) -> HpcsubmitError | None:
    """Gives the error of a local job that is larger than the machine."""
    machine = Machine.of(site)
    cpus, memory, gpus = request.cpu.value or 0, request.memory_mib.value or 0, request.gpus.value or 0
    if gpus and site.gpu.guard and (cards := machine.cards) is not None and gpus > len(cards):
        asked, has, setting = count(gpus, "GPU"), str(len(cards) or "none"), request.gpus
    elif memory > machine.memory_mib:
        asked, has, setting = format_mib(memory), format_mib(machine.memory_mib), request.memory_mib
    elif cpus > machine.cpus:
        asked, has, setting = count(cpus, "cpu"), str(machine.cpus), request.cpu
    else:
        return None
    message = f"{call}: the job asks for {asked}, and {_title()} has {has}"
    if request.not_cut:
        message += f"; it is not cut down, since {request.not_cut}"
    return HpcsubmitError(message, setting.place, "ask for less, or run it all the same with --force")


def need_room(request: Request, site: Site, call: str) -> None:
    """Refuses a local job of another engine's that is larger than the machine. Such an engine has no --force."""
    if error := lack_of_room(request, site, call):
        error.help = "ask for less, or use a cluster"
        raise error


def allocation() -> str:
    """Gives the id of the cluster's job that this process runs in, if there is one."""
    return next((os.environ.get(job, "") for job, cores in _ALLOCATIONS.items() if any(map(_number, cores))), "")


def _title() -> str:
    return "this allocation" if allocation() else "this machine"


def _number(variable: str) -> int:
    return int(value) if (value := os.environ.get(variable, "")).isdecimal() else 0


def _allocated_cpus() -> int:
    cores = (_number(name) for job, names in _ALLOCATIONS.items() if job in os.environ for name in names)
    return next(filter(None, cores), 0)


@cache
def _own_cpus() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = (text.split() for text in _cgroup_files("", "cpu.max"))
    return min([usable, *(ceil_div(int(quota), int(period)) for quota, period in quotas if quota.isdecimal())])


@cache
def _memory_limit_mib() -> int:
    texts = (*_cgroup_files("", "memory.max"), *_cgroup_files("memory", "memory.limit_in_bytes"))
    return min((int(text) // MIB for text in texts if text.isdecimal()), default=0)


def _cgroup_files(controller: str, name: str) -> Iterator[str]:
    """Yields the text of a file in our cgroup and in each above it. Version 2 names no controller."""
    with suppress(OSError, KeyError):
        groups = dict(line.split(":", 2)[1:] for line in cgroup.MEMBERSHIP.read_text().splitlines())
        own = Path(groups[controller].lstrip("/"))
        for folder in (own, *own.parents):
            with suppress(OSError):
                yield (cgroup.MOUNT / controller / folder / name).read_text().strip()


def _counted_cards() -> int | None:
    if program := shutil.which("nvidia-smi"):
        return _listed_by(program)
    return None if any(map(os.path.exists, _GPU_DRIVERS)) else 0


@cache
def _listed_by(nvidia_smi: str) -> int | None:
    return len(re.findall(r"^GPU \d+:", process.run([nvidia_smi, "-L"], timeout=20).stdout, re.M)) or None

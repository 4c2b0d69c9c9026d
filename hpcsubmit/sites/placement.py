"""Choosing a queue, and with it a GPU type, an account and a QOS, for a request."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from hpcsubmit.model.errors import HpcsubmitError
from hpcsubmit.model.gpus import is_mig_slice, short_name
from hpcsubmit.model.request import Placement, Request
from hpcsubmit.model.units import format_minutes
from hpcsubmit.model.words import listing, suggestion
from hpcsubmit.sites.gpu_types import gpu_vendor, matching_gpu_types, site_gpu_types
from hpcsubmit.sites.limits import (
    ANY_NODE,
    ANY_QUEUE,
    FAR,
    Excess,
    distance,
    excesses,
    longest_time,
    nodes_for,
    of_gpu_type,
)
from hpcsubmit.sites.schema import Node, Queue, Site
from hpcsubmit.sites.shaping import shaped_for

__all__ = [
    "PlacementError",
    "choose_placement",
    "fits",
    "gpu_vendor",
    "nodes_for",
    "smallest_like",
    "trials",
    "unknown_queue",
]


class QueueTrial(NamedTuple):
    """A job as one kind of node of one queue would take it, and the limits that it breaks there."""

    job: Placement
    queue: Queue
    node: Node
    broken: list[Excess]


class PlacementError(HpcsubmitError):
    """A request that the site cannot take. `rule` is the lint rule that reports it."""

    def __init__(
        self,
        rule: str,
        message: str,
        setting: str,
        request: Request,
        help: str,
        queue: str = "",
        fix: tuple[tuple[str, str | int], ...] = (),
    ) -> None:
        super().__init__(message, getattr(request, setting).place, help)
        self.rule = rule
        self.setting = setting
        self.queue = queue
        self.fix = fix


def choose_placement(request: Request, site: Site) -> Placement:
    """Returns the first queue that fits; with no time, the one with the longest limit. Unknown values fit anywhere."""
    misses = []
    for trial in trials(request, site):
        if not trial.broken:
            _check_account(trial.job, request, site)
            return trial.job
        # Errors speak of the memory as it was asked for, not of its smaller reading.
        if trial.job.memory_mib == request.memory_mib.value:
            misses.append(trial)
    raise _no_fit(request, misses)


def trials(request: Request, site: Site) -> Iterator[QueueTrial]:
    """Yields every way to place the request, in the order of preference. Those over a limit on a GPU type come last."""
    last = []
    for trial in _in_queue_order(request, site):
        excess = of_gpu_type(trial.job, trial.node)
        if excess is None or trial.broken:
            yield trial
        elif request.gpu_type.value:  # its type is not left out in order to get past the limit
            yield trial._replace(broken=[excess])
        else:
            note = f"queue {trial.queue.name} has {excess.allowed}, which holds only for jobs that name the type"
            last.append(trial._replace(job=replace(trial.job, changes=(*trial.job.changes, ("gpus", note)))))
    yield from last


def _in_queue_order(request: Request, site: Site) -> Iterator[QueueTrial]:
    wanted, smaller = _wanted(request, site), list[Placement]()
    if not site.queue:
        yield QueueTrial(shaped_for(wanted[0], request, ANY_QUEUE, ANY_NODE, site), ANY_QUEUE, ANY_NODE, [])
        return
    if (least := request.least_memory_mib) and least != request.memory_mib.value:
        written = request.memory_mib.written
        note = f"{written} fits only in the WDL specification's decimal units, so it gets {least} MiB"
        smaller = [replace(job, memory_mib=least, changes=(*job.changes, ("memory_mib", note))) for job in wanted]
    for group in _ranked_queues(request, wanted[0], site):
        for job, queue in product((*wanted, *smaller), group):
            yield from _on_nodes(job, request, queue, site)
        # A longer limit does a job no harm, but the site would rather have it in another queue.
        for job, queue in product((*wanted, *smaller), group):
            if job.time_minutes and queue.min_time and job.time_minutes < queue.min_time:
                note = f"queue {queue.name} takes no shorter jobs, so it gets {format_minutes(queue.min_time)}"
                longer = replace(job, time_minutes=queue.min_time, changes=(*job.changes, ("time_minutes", note)))
                yield from _on_nodes(longer, request, queue, site)


def _on_nodes(job: Placement, request: Request, queue: Queue, site: Site) -> Iterator[QueueTrial]:
    for node in queue.nodes or (ANY_NODE,):
        shaped = shaped_for(job, request, queue, node, site)
        broken = [each for each in excesses(shaped, queue, node, site) if not getattr(request, each.setting).unknown]
        if job.gpus and not job.gpu_type and node.gpu_type and is_mig_slice(node.gpu_type) and not site.gpu.allow_mig:
            broken.append(Excess("gpus", "a whole GPU", "only MIG slices", FAR, (("gpu_type", node.gpu_type),)))
        yield QueueTrial(shaped, queue, node, broken)


def fits(request: Request, site: Site) -> bool:
    return any(not trial.broken for trial in trials(request, site))


def smallest_like(request: Request, site: Site) -> Request:
    """Returns a small request, raised to the minimums of the one queue that it names."""
    entries = [queue for queue in site.queue if queue.name == request.queue.value]
    for queue in entries:
        minimums = {"cpu": queue.min_cpus, "memory_mib": queue.min_memory}
        raised = {
            name: replace(getattr(request, name), value=least)
            for name, least in minimums.items()
            if least and (getattr(request, name).value or 0) < least
        }
        if fits(larger := replace(request, **raised), site):
            return larger
    return request


def unknown_queue(name: str, request: Request, site: Site) -> PlacementError:
    help = suggestion(name, dict.fromkeys(queue.name for queue in site.queue))
    return PlacementError("unknown-queue", f"the site has no queue `{name}`", "queue", request, help)


def _no_fit(request: Request, misses: list[QueueTrial]) -> PlacementError:
    """Names the queue that comes nearest, and the limits that stand in the way there."""
    _, queue, _, broken = min(misses, key=lambda miss: distance(miss.broken))
    asked, allowed = listing(e.asked for e in broken), listing(e.allowed for e in broken)
    if len({miss.queue.name for miss in misses}) == 1:
        message = f"the job asks for {asked}, and queue `{queue.name}` has {allowed}"
    else:
        message = f"no queue fits: the job asks for {asked}, and the nearest, `{queue.name}`, has {allowed}"
    fix = tuple(pair for excess in broken for pair in excess.fix)
    help = f"ask for {listing(f'{key} {value}' for key, value in fix)}" if fix else "choose another queue or site"
    if request.not_cut:
        message += f"; it is not cut down, since {request.not_cut}"
        help, fix = "lower that in the command, or choose another site", ()
    return PlacementError("no-queue-fits", message, broken[0].setting, request, help, queue.name, fix)


def _allowed_queues(request: Request, site: Site) -> list[Queue]:
    """Gives the entries of the queues that the request names, in its order, or else all."""
    if not request.queue.value:
        return list(site.queue)
    names = request.queue.value.split(",")
    for name in names:
        if not site.queue_named(name):
            raise unknown_queue(name, request, site)
    return [queue for name in names for queue in site.queue if queue.name == name]


def _ranked_queues(request: Request, job: Placement, site: Site) -> list[list[Queue]]:
    """Gives the queues for this kind of job, then the others, then the same of those whose budget is spent.

    Each list has the scarce and the preemptible last.
    """
    queues = _allowed_queues(request, site)
    if job.time_minutes is None and not request.time_minutes.unknown:
        queues.sort(key=lambda queue: -(longest_time(job, queue) or float("inf")))
    queues.sort(key=lambda queue: 2 if queue.preemptible else queue.scarce)
    if job.qos:  # the entry that is written for this QOS has its limits
        own = {queue.name for queue in queues if queue.qos == job.qos}
        queues = [queue for queue in queues if queue.name not in own or queue.qos == job.qos]
    if job.gpu_type:  # a queue whose cards are not named may not have this one
        queues.sort(key=lambda queue: all(node.gpu_type != job.gpu_type for node in queue.nodes))
    groups: dict[tuple[bool, bool], list[Queue]] = {}
    for queue in queues:
        suits = queue.has_gpu if job.gpus else not queue.for_gpu_jobs
        groups.setdefault((queue.spent, not suits), []).append(queue)
    return [groups[rank] for rank in sorted(groups)]


def _wanted(request: Request, site: Site) -> list[Placement]:
    """Returns the request before any queue's rules: once for each of the site's names for its GPU."""
    gpu_types, changes = list[str](), request.cuts
    if request.wants_gpu and (model := request.gpu_type.value) and not (gpu_types := matching_gpu_types(request, site)):
        offered = site_gpu_types(site)
        cause = f"the site has {listing(offered)}" if offered else "no GPU types are known for this site"
        changes += (("gpu_type", f"it asks for the {short_name(model)}, but {cause}, so it gets any GPU"),)
    return [
        Placement(
            cpu=request.cpu.value,
            memory_mib=request.memory_mib.value,
            time_minutes=request.time_minutes.value,
            gpus=request.gpus.value or 0,
            gpu_type=gpu_type,
            queue=request.queue.value,
            account=request.account.value,
            constraint=request.constraint.value,
            disk_mib=request.disk_mib.value,
            changes=changes,
            qos=request.qos.value,
        )
        for gpu_type in gpu_types or (None,)
    ]


def _check_account(job: Placement, request: Request, site: Site) -> None:
    if job.account and "$" in job.account:
        message = f"the account is `{site.account}`, and that variable is not set"
        raise PlacementError("missing-account", message, "account", request, "set it, or write the account's name")
    if not job.account and site.require_account:
        help = 'add account = "NAME" to hpcsubmit.toml or to the site file'
        raise PlacementError("missing-account", "the site needs an account, and none is set", "account", request, help)

"""Queues and nodes as a scheduler reports them, and as a site file states them."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from statistics import median_low
from typing import Any, NamedTuple

from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.model.units import exact_mib, format_minutes
from hpcsubmit.schedulers.costs import CostLimit

# Names by which sites mark queues that are not meant for a pipeline's everyday jobs.
_SPECIAL = lazy_re(r"debug|devel|\b(dev|test|viz|vis)\b|interact|transfer|xfer|datamove|copy|login|build", re.I)
_LARGE = lazy_re(r"(hi|high|big|large|huge|super)[_-]?mem|\bfat", re.I)
_PREEMPTIBLE = lazy_re(r"scavenge|preempt|requeue|killable", re.I)
# A queue is scarce if its nodes have this many times the usual memory, or if a user may have so few jobs in it.
_MORE_MEMORY, _FEW_JOBS = 1.9, 4


class NodeShape(NamedTuple):
    """A node. 0 is not known, or for GPUs, none."""

    cpus: int = 0
    memory_mib: int = 0
    gpus: int = 0
    gpu_type: str = ""
    features: tuple[str, ...] | None = None
    max_typed_gpus: int | None = None


@dataclass(kw_only=True)
class DetectedQueue:
    """A queue, with the limits that hold for this user. Times are in seconds, and 0 is no limit."""

    name: str
    closed: str = ""  # why no job of ours can run in it
    remarks: list[str] = field(default_factory=list)
    is_default: bool = False
    shapes: list[NodeShape] = field(default_factory=list)
    shapes_up: set[NodeShape] | None = None  # before any limit; None unless some nodes are down
    usual_memory_mib: int = 0  # of its nodes, before any limit
    has_gpus: bool = False  # for a queue whose nodes are hidden
    max_time: float | None = None
    default_time: float | None = None
    require_time: bool = False
    min_time: float | None = None
    max_cpu_time: float | None = None
    cpu_step: int = 1
    max_gpu_time: float | None = None
    max_memory_per_cpu: int = 0
    min_cpus: int = 0
    min_memory_mib: int = 0
    min_gpus: int = 0
    max_jobs: int = 0
    whole_node: bool = False
    routes_to: str = ""
    accounts: Sequence[str] = ()
    qos: Sequence[str] = ()
    other_account: bool = False  # it needs another than the user's default one
    other_qos: bool = False
    scarce: bool = False
    preemption: int = 0  # 1: a job may be stopped and run again; 2: it may be cancelled
    directives: dict[str, str] = field(default_factory=dict)
    cost_limits: tuple[CostLimit, ...] = ()
    spent: bool = False  # nothing is left of a budget that every job draws on

    def set_cost_limits(self, limits: Iterable[CostLimit]) -> None:
        self.cost_limits = tuple(limits)
        for limit in self.cost_limits:
            if not limit.is_budget:
                self.remarks.append(f"its limit on {limit.unit} is checked by `preflight`, not by `lint`")
            elif limit.most == 0:
                self.remarks.append(f"your budget of {limit.unit} is spent")
                self.spent = self.spent or not limit.resource.startswith(("gres/", "license/"))

    def set_nodes(
        self,
        shapes: Sequence[NodeShape],
        cpus: float | None = None,
        memory_mib: float | None = None,
        gpus: float | None = None,
    ) -> None:
        """Sets what a job can get of these nodes under those limits. With no nodes, the limits stand for them."""
        if cpus == 0 or memory_mib == 0:
            self.closed = self.closed or "its limits allow no cores or no memory"
        self.usual_memory_mib = median_low([shape.memory_mib for shape in shapes] or [0])
        if not shapes:
            self.has_gpus = gpus != 0 and bool(self.has_gpus or self.min_gpus or "gpu" in self.name.lower())
            shapes = [NodeShape(gpus=int(gpus or 0))] if cpus or memory_mib or gpus else []
        for shape in shapes:
            cards = shape.gpus if gpus is None else min(shape.gpus, int(gpus))
            size = least(shape.cpus, cpus), least(shape.memory_mib, memory_mib)
            typed = shape.max_typed_gpus if (shape.max_typed_gpus or 0) < cards else None
            self.shapes.append(NodeShape(*size, cards, shape.gpu_type if cards else "", shape.features, typed))


class DetectedCluster(NamedTuple):
    """What a scheduler's `cluster.describe` finds: the keys of a site file, and the queues."""

    settings: dict[str, Any]
    queues: list[DetectedQueue]
    rewrites_jobs: bool = False  # a plugin of the site's may choose what a job leaves open


def least(*limits: float | None) -> int:
    """Returns the lowest of the limits that are set, else 0."""
    return int(min((limit for limit in limits if limit and limit > 0), default=0))


def in_order(queues: Iterable[DetectedQueue]) -> list[DetectedQueue]:
    """Returns the open queues, in the order in which a job should try them.

    Marks the scarce and the preemptible ones.
    """
    queues = list(queues)
    for queue in queues:
        queue.closed = queue.closed or _contradiction(queue)
    usable = [queue for queue in queues if not queue.closed]
    sizes = [(not queue.is_default, queue.usual_memory_mib) for queue in usable if queue.usual_memory_mib]
    usual = min(sizes)[1] if sizes else 0
    for queue in usable:
        if queue.is_default:  # the site means jobs to go there
            queue.scarce, queue.preemption = queue.other_account, 0
        else:
            queue.scarce = queue.scarce or _is_scarce(queue, usual)
            queue.preemption = queue.preemption or int(bool(_PREEMPTIBLE.search(queue.name)))

    def rank(queue: DetectedQueue) -> tuple[float, ...]:
        size = round(math.log2(queue.usual_memory_mib / usual)) if queue.usual_memory_mib else 0
        detours = queue.preemption, queue.other_account, queue.scarce, queue.other_qos, not queue.is_default
        return queue.spent, *detours, bool(_SPECIAL.search(queue.name)), max(size, 0), queue.max_time or math.inf

    return sorted(usable, key=rank)


def queue_table(queue: DetectedQueue) -> dict[str, Any]:
    """Returns a [[queue]] of a site file."""
    return _stated(
        name=queue.name,
        routes_to=queue.routes_to,
        allowed_accounts=list(queue.accounts),
        allowed_qos=list(queue.qos),
        scarce=queue.scarce and not queue.preemption,
        preemptible=bool(queue.preemption),
        spent=queue.spent,
        max_time=_time(queue.max_time),
        default_time=queue.default_time != queue.max_time and _time(queue.default_time),
        require_time=queue.require_time,
        min_time=(queue.min_time or 0) > 60 and _time((queue.min_time or 0) + 59),
        max_cpu_time=_time(queue.max_cpu_time),
        cpu_step=queue.max_cpu_time and queue.cpu_step > 1 and queue.cpu_step,
        max_gpu_time=_time(queue.max_gpu_time),
        max_memory_per_cpu=queue.max_memory_per_cpu and exact_mib(queue.max_memory_per_cpu),
        min_cpus=queue.min_cpus > 1 and queue.min_cpus,
        min_memory=queue.min_memory_mib and exact_mib(queue.min_memory_mib),
        min_gpus=queue.min_gpus,
        whole_node=queue.whole_node,
        gpu=queue.has_gpus,
        nodes=_nodes(queue.shapes),
        directives=queue.directives,
    )


def _is_scarce(queue: DetectedQueue, usual_mib: int) -> bool:
    if queue.other_account or queue.whole_node or 0 < queue.max_jobs <= _FEW_JOBS or _SPECIAL.search(queue.name):
        return True
    if queue.has_gpus or any(shape.gpus for shape in queue.shapes):  # CPU jobs avoid it anyway
        return False
    return bool(_LARGE.search(queue.name)) or queue.usual_memory_mib > _MORE_MEMORY * usual_mib


def _contradiction(queue: DetectedQueue) -> str:
    """Says why no job on one node keeps both the queue's minimums and its maximums."""

    def holds(shape: NodeShape) -> bool:
        memory = least(shape.memory_mib, queue.max_memory_per_cpu * shape.cpus) or math.inf
        has_gpus = shape.gpus >= queue.min_gpus or (queue.has_gpus and not shape.gpus)
        return (shape.cpus or math.inf) >= queue.min_cpus and memory >= queue.min_memory_mib and has_gpus

    if queue.shapes and not any(map(holds, queue.shapes)):
        return "its smallest job is larger than what you can get of one node"
    queue.shapes = list(filter(holds, queue.shapes))
    return "its shortest time is above its longest" if (queue.min_time or 0) > (queue.max_time or math.inf) else ""


def _nodes(shapes: list[NodeShape]) -> list[dict[str, Any]]:
    # Nodes of one kind differ by a few MiB, so of those that differ only in memory the largest is kept.
    largest = {shape._replace(memory_mib=0): shape for shape in sorted(set(shapes), key=lambda shape: shape[:4])}
    ordered = sorted(largest.values(), key=lambda shape: (*shape[:4], shape.features or ()))
    return [
        _stated(cpus=cpus, memory=memory and exact_mib(memory), gpus=gpus, gpu_type=gpu_type)
        | ({} if typed is None else {"max_typed_gpus": typed})
        | ({} if features is None else {"features": list(features)})
        for cpus, memory, gpus, gpu_type, features, typed in ordered
    ]


def _time(seconds: float | None) -> str | None:
    return format_minutes(seconds // 60) if seconds and seconds >= 60 else None


def _stated(**values: object) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value}

"""Core-hours, GPU-hours and memory-hours: what jobs kept from other users, and what they used of it."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from hpcsubmit.report.curves import Bound, bound
from hpcsubmit.report.measurements import Measurement, by_job

_HOUR = 3600


class Hours(NamedTuple):
    """The hours of one resource. `reserved` is None if no request is known, and `used` if no task was measured."""

    reserved: float | None
    used: float | None
    used_bound: Bound


def hours_of(tasks: Sequence[Measurement]) -> dict[str, Hours]:
    """Returns the hours by their names in JSON. Every attempt that ran counts, also one that failed."""
    ran = [task for task in tasks if task.seconds is not None]
    jobs = [(batch.job, _held_seconds(together)) for (batch, _), together in by_job(ran).items()]
    gpu_seconds = [_gpu_seconds(task) for task in ran if task.asked.gpus]
    only_peaks = any(task.peak_memory_mib and not task.memory for task in ran)
    gib_seconds = [job.memory_mib / 1024 * held for job, held in jobs if job.memory_mib]
    return {
        "core_hours": _hours(sum((job.cpu or 1) * held for job, held in jobs), [task.cpu_seconds for task in ran]),
        "gpu_hours": _hours(sum(job.gpus * held for job, held in jobs), gpu_seconds),
        "memory_gib_hours": _hours(
            sum(gib_seconds) if gib_seconds or not jobs else None, list(map(_gib_seconds, ran)), only_peaks
        ),
    }


def _hours(reserved: float | None, used: Sequence[float | None], may_be_high: bool = False) -> Hours:
    """Converts seconds to hours. `used` has an entry for each task."""
    known = [seconds for seconds in used if seconds is not None]
    total = sum(known) / _HOUR if known or not used else None
    return Hours(None if reserved is None else reserved / _HOUR, total, bound(len(known) < len(used), may_be_high))


def _held_seconds(tasks: Sequence[Measurement]) -> float:
    """Returns the seconds that were held by the tasks of one job.

    Accounting also knows the time before the first, as for a pull.
    """
    span = max(task.ended or 0 for task in tasks) - min(task.started or 0 for task in tasks)
    return max(span, tasks[0].job_seconds or 0, 0)


def _gpu_seconds(task: Measurement) -> float | None:
    return None if task.gpu_percent is None else task.gpu_percent / 100 * task.asked.gpus * (task.seconds or 0)


def _gib_seconds(task: Measurement) -> float | None:
    """A task with a peak and no samples is taken to hold it throughout."""
    if task.peak_memory_mib is None:
        return None
    seconds = task.seconds or 0
    curve = [*(task.memory or [(0, task.peak_memory_mib)]), (seconds, 0)]
    return sum(mib * max(0, min(end, seconds) - start) for (start, mib), (end, _) in pairwise(curve)) / 1024

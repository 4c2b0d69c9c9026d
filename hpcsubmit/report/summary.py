"""Asked against used, for each call and for the whole run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean, median

from hpcsubmit.dispatch.opening import open_run
from hpcsubmit.dispatch.states import State
from hpcsubmit.report.curves import Bound, Point, block, bound, peak, total
from hpcsubmit.report.disk import DiskUse
from hpcsubmit.report.formulas import Formulas
from hpcsubmit.report.measurements import Measurement, by_call, by_job, latest, measure


@dataclass
class Figures:
    """The values of one attempt, or the largest of a call's. Shares and the wait are typical ones."""

    asked_cpu: int | None
    asked_memory_mib: int | None
    asked_time_minutes: int | None
    asked_gpus: int
    peak_memory_mib: float | None
    seconds: float | None
    cpu_efficiency: float | None  # the share of the cores asked for that was busy
    gpu_percent: float | None
    peak_gpu_memory_mib: float | None
    wait_seconds: float | None
    lower_bound: bool  # the memory and time are those of a task that did not finish

    @classmethod
    def of(cls, tasks: Sequence[Measurement]) -> Figures:
        busy = [task.gpu_percent for task in tasks if task.gpu_percent is not None]
        waits = [task.wait_seconds for task in tasks if task.wait_seconds is not None]
        return cls(
            asked_cpu=_most_asked(task.asked.cpu for task in tasks),
            asked_memory_mib=_most_asked(task.asked.memory_mib for task in tasks),
            asked_time_minutes=_most_asked(task.asked.time_minutes for task in tasks),
            asked_gpus=max(task.asked.gpus for task in tasks),
            peak_memory_mib=_largest(task.peak_memory_mib for task in tasks),
            seconds=_largest(task.seconds for task in tasks),
            cpu_efficiency=_cpu_efficiency(tasks),
            gpu_percent=fmean(busy) if busy else None,
            peak_gpu_memory_mib=_largest(task.peak_gpu_memory_mib for task in tasks),
            wait_seconds=median(waits) if waits else None,
            lower_bound=any(task.cut_short and task.started for task in tasks),
        )


def _most_asked(amounts: Iterable[int | None]) -> int | None:
    return max(filter(None, amounts), default=None)


def _cpu_efficiency(tasks: Sequence[Measurement]) -> float | None:
    """Returns the core seconds that were used as a share of those that were held, over the tasks that tell both."""
    used, held = [], []
    for task in tasks:
        if task.seconds and task.cpu_seconds is not None:
            used.append(task.cpu_seconds)
            held.append(task.seconds * (task.asked.cpu or 1))
    return sum(used) / sum(held) if held else None


def _largest(values: Iterable[float | None]) -> float | None:
    return max((value for value in values if value is not None), default=None)


class RunSummary:
    """The measurements of a run, by call and over time."""

    def __init__(self, folder: Path, wdl: str | None = None) -> None:
        self.run = run = open_run(folder)
        self.formulas = Formulas(run, wdl)  # It says which requests grow with their inputs, so that no constant fits.
        self.name = run.info.name
        self.wdl = wdl or run.info.wdl
        # The reused calls whose jobs were those of another run.
        self.cached = sum(not call.folder.startswith(f"{run.folder}/") for call in run.cached)
        self.has_rows = run.info.kind == "task"  # so that a sample says all that a shard's number does
        self.attempts = measure(run)
        self.calls = by_call(self.attempts)
        self.states = Counter(task.state for task in latest(self.attempts))
        if self.has_rows:
            self.states[State.WAITING] += max(0, run.info.tasks - self.states.total())
        self.began = min((task.submitted for task in self.attempts), default=0)
        # Each attempt that ran, with its start and end in seconds since the run began.
        self.spans = {
            task: (task.started - self.began, task.started + task.seconds - self.began)
            for task in self.attempts
            if task.started is not None and task.seconds is not None
        }
        self.elapsed = max((end for _, end in self.spans.values()), default=0)

    def figures_of(self, call: str) -> Figures:
        """Returns the figures of a call. An attempt that was tried again does not count."""
        return Figures.of(latest(self.calls[call]))

    def short(self, call: str) -> str:
        return call.removeprefix(f"{self.name}.")

    @cached_property
    def used(self) -> list[Point]:
        """Returns the MiB of memory that all tasks together used, over the seconds of the run."""
        return total(
            [(start + seconds, mib) for seconds, mib in task.memory if start + seconds < end] + [(end, 0)]
            if task.memory
            else block(start, end, task.peak_memory_mib or 0)
            for task, (start, end) in self.spans.items()
        )

    @cached_property
    def asked(self) -> list[Point]:
        """Returns the MiB of memory that the running jobs had asked for, over the seconds of the run."""
        jobs = ((batch.job, [self.spans[task] for task in tasks]) for (batch, _), tasks in by_job(self.spans).items())
        return total(block(min(spans)[0], max(end for _, end in spans), job.memory_mib or 0) for job, spans in jobs)

    @property
    def peak_asked_mib(self) -> float | None:
        """Returns None if jobs ran, and none of them is known to have asked for memory."""
        return peak(self.asked) if not self.spans or any(task.batch.job.memory_mib for task in self.spans) else None

    @cached_property
    def disk(self) -> DiskUse:
        return DiskUse(self.run)

    @cached_property
    def unmeasured(self) -> int:
        return sum(task.peak_memory_mib is None for task in self.attempts if task.started)

    @property
    def peak_memory_mib(self) -> float | None:
        """Returns the peak of all tasks together. One task's own peak may fall between two samples."""
        alone = _largest(task.peak_memory_mib for task in self.attempts)
        return None if alone is None else max(alone, peak(self.used))

    @property
    def peak_bound(self) -> Bound:
        """A task with a peak and no samples is taken to hold it throughout."""
        flat = any(task.source == "accounting" and task.peak_memory_mib and not task.memory for task in self.spans)
        return bound(self.unmeasured > 0, flat and len(self.spans) > 1)

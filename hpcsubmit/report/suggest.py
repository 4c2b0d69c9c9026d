"""Overrides that fit what a run used, with headroom."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from hpcsubmit.history.learned import memory_floor
from hpcsubmit.history.work import Shard
from hpcsubmit.model.units import MIB, exact_mib, format_mib, format_minutes
from hpcsubmit.model.words import printable
from hpcsubmit.report.measurements import Measurement, latest
from hpcsubmit.report.next_requests import CallsOfRun, command_of
from hpcsubmit.report.summary import RunSummary
from hpcsubmit.request.project import override_text

# Time varies more than memory between inputs and nodes, and asking for more of it costs less.
MEMORY_HEADROOM, TIME_HEADROOM, CPU_HEADROOM, AFTER_A_KILL = 1.25, 1.5, 1.25, 2
LEAST_MIB, LEAST_MINUTES = 256, 10
# A request is lowered only to this share of itself or less.
WORTH_LOWERING = 0.75
# In less time than this, a task's use of its cores is mostly that of starting up.
STEADY_SECONDS = 60
# What a task used on less input than this says nothing about real data.
TOY_BYTES = 1 << 30


class SuggestedSetting(NamedTuple):
    """One setting of a suggested override."""

    key: str
    value: str | int
    reason: str
    objection: str = ""  # why this constant must not replace the request


def suggestions(summary: RunSummary) -> dict[str, list[SuggestedSetting]]:
    """Returns a suggestion for each call that asks for too little, or for far too much."""
    found: dict[str, list[SuggestedSetting]] = {}
    calls = CallsOfRun(summary.run, summary.formulas.named)
    for call, tasks in summary.calls.items():
        proposed = {"cpu": _cpu(tasks), "memory_mib": _memory(tasks, calls), "time_minutes": _time(tasks)}
        for setting, changes in proposed.items():
            for change in changes:
                objection = change.objection or summary.formulas.objection(setting, tasks)
                found.setdefault(call, []).append(change._replace(objection=objection))
        if left_gpus_idle(tasks):
            objection = "readings can miss brief use, so set `gpus = 0` yourself if it needs none"
            found.setdefault(call, []).append(SuggestedSetting("gpus", 0, "never seen to use a GPU", objection))
    return found


def left_gpus_idle(tasks: Sequence[Measurement]) -> bool:
    """Says whether every shard asked for a GPU, and finished with no reading that shows work or memory on it."""
    return all(
        task.asked.gpus and not task.cut_short and task.gpu_percent == task.peak_gpu_memory_mib == 0
        for task in latest(tasks)
    )


def safe(changes: Iterable[SuggestedSetting]) -> list[SuggestedSetting]:
    return [change for change in changes if not change.objection]


def as_toml(suggested: dict[str, list[SuggestedSetting]]) -> str:
    """A change with an objection becomes a comment."""
    entries = []
    for call, changes in suggested.items():
        lines = []
        if made := safe(changes):
            lines = override_text([call], ((change.key, change.value) for change in made)).split("\n")
            lines[2:] = [f"{line}  # {change.reason}" for line, change in zip(lines[2:], made, strict=True)]
        name = " ".join(call.splitlines())
        lines += [f"# {name} keeps its {c.key} ({c.reason}): {c.objection}." for c in changes if c.objection]
        entries.append("\n".join(lines))
    return printable("\n\n".join(entries))


def _memory(tasks: Sequence[Measurement], calls: CallsOfRun) -> Iterator[SuggestedSetting]:
    used = [(task, task.peak_memory_mib, task.asked.memory_mib) for task in tasks]
    if need := _need(used, "memory", MEMORY_HEADROOM):
        step = max(64, 1 << max(0, int(need.wanted).bit_length() - 4))
        mib = max(LEAST_MIB, math.ceil(need.wanted / step) * step)
        if not need.calls_for(mib):
            return
        change = SuggestedSetting("memory", exact_mib(mib), need.reason(format_mib))
        yield _within_its_heap(change, mib, need, tasks, calls) if need.is_lowered_by(mib) else change


def _within_its_heap(
    change: SuggestedSetting, mib: int, need: _MeasuredNeed, tasks: Sequence[Measurement], calls: CallsOfRun
) -> SuggestedSetting:
    """Lowers memory no further than the history would, for the commands that the shards ran."""
    shard = calls.shard(tasks[0].call) or Shard(tasks[0].call, None)
    floors = {task: memory_floor(mib, need.asked, shard, command_of(task)) for task in latest(tasks)}
    task, floor = max(floors.items(), key=lambda each: each[1].mib or math.inf)
    toy = _if_a_toy(tasks)
    advice = calls.heap_advice(task, mib) if floor.cause and not toy else ""
    cause = "; ".join(filter(None, [floor.cause, advice]))
    if floor.mib is None:
        return change._replace(objection=cause)
    return SuggestedSetting("memory", exact_mib(floor.mib), "; ".join(filter(None, [change.reason, cause])), toy)


def _if_a_toy(tasks: Sequence[Measurement]) -> str:
    """Gives the objection to a limit that was measured on small files. A task with no input file has none."""
    largest = max(task.input_bytes or 0 for task in tasks)
    if not 0 < largest < TOY_BYTES:
        return ""
    size = format_mib(largest / MIB) if largest >= MIB else "under 1 MiB"
    return f"its largest input was {size}, and real ones may be far larger"


def _time(tasks: Sequence[Measurement]) -> Iterator[SuggestedSetting]:
    used = [(task, task.seconds and task.seconds / 60, task.asked.time_minutes) for task in tasks]
    if need := _need(used, "time", TIME_HEADROOM):
        step = 5 if need.wanted < 120 else 60
        minutes = max(LEAST_MINUTES, math.ceil(need.wanted / step) * step)
        if need.calls_for(minutes):
            objection = _if_a_toy(tasks) if need.is_lowered_by(minutes) else ""
            yield SuggestedSetting("time", format_minutes(minutes), need.reason(format_minutes), objection)


def _cpu(tasks: Sequence[Measurement]) -> Iterator[SuggestedSetting]:
    last = latest(tasks)
    busy = [t.cpu_seconds / t.seconds for t in last if t.cpu_seconds is not None and t.seconds]
    steady = any((task.seconds or 0) >= STEADY_SECONDS for task in last)
    if busy and steady and not any(task.cut_short for task in last):
        cores, asked = math.ceil(max(busy) * CPU_HEADROOM) or 1, max(task.asked.cpu or 1 for task in last)
        if cores <= asked / 2:
            yield SuggestedSetting("cpu", cores, f"kept {max(busy):.1f} of {asked} cores busy", _if_a_toy(tasks))


class _MeasuredNeed(NamedTuple):
    used: float
    wanted: float
    asked: int | None  # at first
    killed_at: float | None
    complete: bool  # every shard has finished, so that `used` is more than a lower bound
    used_at_last: float | None  # the most of any shard's last attempt

    def calls_for(self, amount: int) -> bool:
        asked = self.asked or math.inf
        return bool(self.killed_at) or self.wanted > asked or (self.complete and amount <= WORTH_LOWERING * asked)

    def is_lowered_by(self, amount: int) -> bool:
        return not self.killed_at and amount < (self.asked or math.inf)

    def reason(self, text: Callable[[float], str]) -> str:
        if self.killed_at:
            after = "then succeeded" if self.used_at_last is None else f"then used {text(self.used_at_last)}"
            return f"killed at {text(self.killed_at)}, {after if self.complete else 'so its need is not known'}"
        share = f"{text(self.used)} of {text(self.asked)}" if self.asked else text(self.used)
        return f"used {share}" if self.complete else f"used at least {share}"


def _need(
    used: Sequence[tuple[Measurement, float | None, int | None]], cause: str, headroom: float
) -> _MeasuredNeed | None:
    """Works out what a call needs of one resource. `used` has each attempt, with what it used and asked for."""
    last = set(latest([task for task, _, _ in used]))
    amounts, first_requests, needs, killed_at = [], [], [], []
    for task, amount, asked in used:
        if amount is not None:
            amounts.append(amount)
            needs.append(amount * headroom)
        if asked and task.attempt == 1:
            first_requests.append(asked)
        if task.cause == cause:
            # An attempt that was killed for this resource needed more than it used, and more than it asked for.
            reached = max(amount or 0, asked or 0)
            needs.append(reached * (AFTER_A_KILL if task in last else headroom))
            killed_at.append(asked or reached)
    if not amounts and not any(killed_at):
        return None
    is_complete = not any(task.cut_short for task in last)
    return _MeasuredNeed(
        max(amounts, default=0) or 0,
        max(needs),
        max(first_requests, default=None),
        max(killed_at, default=None),
        is_complete,
        max((amount for task, amount, _ in used if task in last and amount is not None), default=None),
    )

"""Where one input sets both a command's heap and its task's memory, the value of that input that would be enough."""

from __future__ import annotations

from bisect import bisect_left
from typing import Any, NamedTuple

from hpcsubmit.history.work import input_bytes
from hpcsubmit.jobs.job import Job
from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.model.units import MIB, format_mib
from hpcsubmit.shell.budgets import memory_budgets
from hpcsubmit.sites.setup import Setup
from hpcsubmit.wdl.calls import Call
from hpcsubmit.wdl.syntax import names_in

# A number, or a text such as "24G".
_AMOUNT = lazy_re(r"([0-9]{1,9})(?:\.[0-9]+)?( ?[A-Za-z]{0,3})")
_MOST = 1 << 24


class Sizes(NamedTuple):
    """The largest heap or other budget of a command, and the memory that its task states."""

    heap_mib: int
    memory_mib: int


def heap_mib(command: str) -> int:
    return max((budget.size or 0 for budget in memory_budgets(command)), default=0) // MIB


def heap_note(job: Job) -> str:
    """Gives the advice for a job whose heap keeps its request above what the history calls for."""
    history, request, call = job.setup.history, job.request, job.call
    if not history or not heap_mib(call.partial_command):
        return ""
    shard = job.shard._replace(input_bytes=input_bytes(file.path for file in call.files))
    need = history.memory_need(request, shard, lambda: call.partial_command)
    return heap_advice(call, job.setup, need) if need and need < (request.memory_mib.value or 0) else ""


def heap_advice(call: Call, setup: Setup, need_mib: int, had: Sizes | None = None) -> str:
    """Names the smallest value that leaves a heap of `need_mib`, and room around it. It is empty if there is none.

    `had` is what a job of the call was given, if the call's own inputs may not be those of that job.
    """
    had = had or _sizes(call, setup)
    if not had.heap_mib:
        return ""
    for name in _inputs_of_memory(call):
        dial = _Dial(call, setup, name)
        now = dial.least_for(had)
        if now is None or dial.sizes(now) != had:
            continue
        # The program keeps a quarter above its heap, or else as much as it had.
        above = min(need_mib // 4, had.memory_mib - had.heap_mib)
        enough = dial.least_for(Sizes(need_mib, need_mib + above))
        if enough and all(less < more for less, more in zip(dial.sizes(enough), had, strict=True)):
            heap, memory = map(format_mib, dial.sizes(enough))
            fit = f"{dial.value(enough)} would fit: a heap of {heap} in {memory}"
            return f"its input `{name}` sets heap and memory, and {fit}"
    return ""


class _Dial:
    """A call, with one of its inputs turned to any whole number."""

    def __init__(self, call: Call, setup: Setup, name: str) -> None:
        self._call, self._setup, self._name = call, setup, name
        self._own = call.value(name).data

    def value(self, number: int) -> Any:
        if isinstance(self._own, str) and (amount := _AMOUNT.fullmatch(self._own)):
            return f"{number}{amount[2]}"
        return float(number) if isinstance(self._own, float) else number

    def sizes(self, number: int) -> Sizes:
        return _sizes(self._call.supposing({self._name: self.value(number)}), self._setup)

    def least_for(self, wanted: Sizes) -> int | None:
        def is_enough(number: int) -> bool:
            return all(has >= needs for has, needs in zip(self.sizes(number), wanted, strict=True))

        high = 1
        while not is_enough(high):
            if high > _MOST:
                return None
            high *= 2
        return bisect_left(range(high + 1), True, lo=high // 2 + 1, key=is_enough)


def _sizes(call: Call, setup: Setup) -> Sizes:
    request = setup.request(call.name, call.stated, task=call.task.name)
    return Sizes(heap_mib(call.partial_command), request.memory_mib.value or 0)


def _inputs_of_memory(call: Call) -> list[str]:
    """Gives the inputs that the task's runtime section uses, also through declarations, the nearest last."""
    declarations = {each.name: each for each in call.declarations}
    names = list(names_in(*(entry.expression for entry in call.task.runtime.values())))
    for name in names:
        if name in declarations and (expression := declarations[name].expression):
            names += [each for each in names_in(expression) if each not in names]
    return [name for name in dict.fromkeys(reversed(names)) if name in call.task.inputs]

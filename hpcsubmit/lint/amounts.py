"""The threads and the memory that a job's command takes, for the rules that compare them with its request."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from hpcsubmit.jobs.job import Job
from hpcsubmit.lint.subject import Subject
from hpcsubmit.lint.wiring import NUMBERS, Wiring, wiring_of
from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.model.source import Place
from hpcsubmit.model.units import GIB
from hpcsubmit.model.words import UNKNOWN
from hpcsubmit.shell.budgets import Budget, may_have_budgets, memory_budgets
from hpcsubmit.shell.options import Feed, Feeds
from hpcsubmit.shell.threads import Threads, may_have_threads, thread_counts
from hpcsubmit.wdl.calls import Call
from hpcsubmit.wdl.sketch import Sketch
from hpcsubmit.wdl.values import Unknown

T = TypeVar("T", Budget, Threads)
V = TypeVar("V")

LEAST_MIB = 32  # A request below this is a mistake in itself.

_RESOURCES = {"cpu": "threads", "memory_mib": "memory"}
# A number of megabytes has to be larger, or what a command takes off it would leave less than nothing.
_SMALL, _SMALL_MIB = 8, 4096
_LARGE = {"cpu": 1000, "memory_mib": 100_003}
_LARGE_FILE = 1000 * GIB
_MOST_UNKNOWNS = 4
_FIXED_NUMBER = lazy_re(r"(^|\s)-[\w@-]+[ =]\d")


@dataclass(frozen=True)
class _InputFinder:
    """Gives the inputs behind a stretch of a command. Calls with equal ones share their results."""

    wiring: Wiring
    sketch: Sketch
    values: tuple[tuple[str, str], ...]  # of the names in `wiring.fed`

    def __call__(self, start: int, end: int) -> list[Feed]:
        wiring, sketch, values = self.wiring, self.sketch, dict(self.values)
        found = []
        for each in sketch.placeholders(start, end):
            fed = [
                feed._replace(value=values.get(feed.name, ""), unit=wiring.memory_unit_of(feed.name))
                for feed in wiring.feeds(each.expression)
            ]
            # A placeholder such as ~{"-t " + threads + " -k 31"} holds other numbers too.
            if fed and any(map(_FIXED_NUMBER.search, wiring.texts(each.expression))):
                fed = [feed for feed in fed if feed.value in re.findall(r"\d+", sketch.text[start:end])]
            found += fed
        return found


def _feeds(call: Call | None, resource: str) -> Feeds | None:
    if not call or resource not in (wiring := wiring_of(call)).fed_resources:
        return None
    known = ((name, call.value(name).data) for name in wiring.fed if name in wiring.declarations)
    return _InputFinder(
        wiring, call.sketch, tuple((name, str(data)) for name, data in known if isinstance(data, int | str))
    )


def _is_unconditional(call: Call | None, setting: str) -> bool:
    """Says whether the request would be the same if an input switched another branch of the command on."""
    return bool(call and not wiring_of(call).has_choice(setting))


def threads_of(job: Subject | Call) -> list[Threads]:
    call, text = (job, job.partial_command) if isinstance(job, Call) else (job.call, job.text)
    if not (feeds := _feeds(call, "threads")) and not may_have_threads(text):
        return []
    return thread_counts(text, feeds, dormant=_is_unconditional(call, "cpu"))


def budgets_of(job: Subject | Call) -> list[Budget]:
    call, text = (job, job.partial_command) if isinstance(job, Call) else (job.call, job.text)
    if not (feeds := _feeds(call, "memory")) and not may_have_budgets(text):
        return []
    return memory_budgets(text, feeds, dormant=_is_unconditional(call, "memory_mib"))


def pipes(amounts: Iterable[T]) -> Iterator[list[T]]:
    """Returns the amounts that are taken at the same time, where there are several."""
    found: dict[int, list[T]] = {}
    for amount in amounts:
        if amount.pipe is not None:
            found.setdefault(amount.pipe, []).append(amount)
    return (together for together in found.values() if len(together) > 1)


def whatever_the_request(
    subject: Subject, setting: str, excesses: Callable[[Call, int], dict[Place, V]]
) -> dict[Place, list[V]]:
    """Returns the places that exceed an unknown request in every trial, with what `excesses` says of each in each."""
    found: dict[Place, list[V]] = {}
    for index, call in enumerate(_trials(subject, setting)):
        now = excesses(call, asked) if (asked := _asked(subject, call, setting)) else {}
        found = {place: [*found.get(place, ()), what] for place, what in now.items() if not index or place in found}
        if not found:
            break
    return found


def _asked(subject: Subject, call: Call, setting: str) -> int:
    return getattr(Job(call, subject.setup).request, setting).value or 0


def _trials(subject: Subject, setting: str) -> Iterator[Call]:
    """Yields the call with trial values for the unknown numbers and file sizes that its request is made from.

    All are small in the first trial, and one is large in each of the others.
    """
    if not (call := subject.call):
        return
    wiring = wiring_of(call)
    behind = wiring.behind_setting(setting)
    is_fed = _RESOURCES[setting] in wiring.fed_resources or f"-Xmx{UNKNOWN}" in subject.text
    if not is_fed or not behind & wiring.in_command:
        return
    small: dict[str, int] = {}
    first = call.supposing(small, GIB)
    for name, declaration in wiring.declarations.items():
        if name in behind and declaration.type.name in NUMBERS and isinstance(first.value(name).data, Unknown):
            small[name] = _SMALL
            if len(small) > _MOST_UNKNOWNS:
                return
            first = call.supposing(small, GIB)
    if small and setting == "memory_mib" and _asked(subject, first, setting) < 256:
        small = dict.fromkeys(small, _SMALL_MIB)
        first = call.supposing(small, GIB)
    yield first
    yield call.supposing(small, _LARGE_FILE)
    for name in small:
        yield call.supposing(small | {name: _LARGE[setting]}, GIB)

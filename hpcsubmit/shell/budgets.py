"""The amounts of memory that a script tells its programs to use: by an option's name, its input, or the table."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.model.units import parse_size
from hpcsubmit.model.words import UNKNOWN
from hpcsubmit.shell.heaps import heaps
from hpcsubmit.shell.names import resource_of, unit_of, words_of
from hpcsubmit.shell.options import Command, Feed, Feeds, GivenValue, commands, feeds_of
from hpcsubmit.shell.parser import Word
from hpcsubmit.shell.table import OptionRow, mentions_row, rows_for

_MENTIONS = lazy_re(r"(?:mem|ram(?<![acg]ram)|heap|xmx|buffer|cache)[\w.-]*[ =]+[\"']?[\d$\ufffd]")
_SIZE = lazy_re(r"([0-9]{1,15}(?:\.[0-9]+)?(?:e[0-9]{1,2})?) ?([kmgt]i?b?|b)?", re.I)
_BUFFER = lazy_re(r"(buffer|cache)[-_]?size [0-9.]+[GT]", re.I)
_SCRIPT = lazy_re(r"\.(py|sh|pl|R)$")
_ELSEWHERE = lazy_re(r"remote|cluster|^SLURM", re.I)


class Budget(NamedTuple):
    """An amount of memory that a program is told to use."""

    what: str  # A message calls it this.
    word: Word
    size: int | None  # in bytes; None if the shell works it out
    # A "heap" or a "buffer" grows to its size, and a "limit" may never be reached. The table, programs.toml, says which
    # an option is. The kind is empty where only the option's shape is known.
    kind: str = ""
    pipe: int | None = None  # The commands of one pipe, which run at the same time, share this number.

    @property
    def filled(self) -> bool:
        """Says whether it grows to its size."""
        return self.kind in ("heap", "buffer")


@lru_cache(maxsize=1024)
def may_have_budgets(script: str) -> bool:
    """Says, without parsing the script, whether it is worth searching."""
    return "-Xm" in script or bool(_MENTIONS.search(script.lower())) or mentions_row("memory", script)


@lru_cache(maxsize=1024)
def memory_budgets(script: str, feeds: Feeds | None = None, *, dormant: bool = False) -> list[Budget]:
    """Returns the amounts of memory that the script gives its programs.

    One whose value depends on an input that is not known yet is left out.
    `feeds` says which inputs are behind a stretch of the script.
    With `dormant`, the branches that do not run are read too, and their amounts count as limits.
    """
    if not (feeds or may_have_budgets(script)):
        return []
    return [
        budget._replace(
            kind="limit" if command.invocation.dormant else budget.kind,
            pipe=None if command.invocation.assigns else command.invocation.pipe,
        )
        for command in commands(script, dormant)
        for budget in (*_heap(command), *_options(command, script, feeds))
    ]


def _is_worked_out(value: str) -> bool:
    return bool(re.search("[$`]", value)) and UNKNOWN not in value


def _heap(command: Command) -> Iterator[Budget]:
    """The last -Xmx counts, and with none the heap is at least its -Xms."""
    for heap in sorted((each for each in heaps(command) if not each.instead), key=lambda each: not each.initial)[-1:]:
        if heap.size or _is_worked_out(heap.value):
            kind = "initial heap" if heap.initial else "heap"
            yield Budget(f"the {kind} of `{heap.word.text}`", heap.word, heap.size, "heap")


def _options(command: Command, script: str, feeds: Feeds | None) -> Iterator[Budget]:
    listed: set[str] = set()
    for name, row in rows_for("memory", command.words):
        listed.update(row.options)
        yield from _by_row(command, name, row)
    for given in command.given:
        if given.word.text[:1] in "0123456789$`" and given.name not in listed and not _is_elsewhere(given.name, script):
            yield from _by_shape(given, command, script, feeds)


def _is_elsewhere(option: str, script: str) -> bool:
    """Spark's executors are on this node only if no cluster is named."""
    return bool(_ELSEWHERE.search(option) or ("executor" in option and re.search("master|dataproc|yarn", script)))


def _by_row(command: Command, name: str, row: OptionRow) -> Iterator[Budget]:
    given, threads = command.last(row.options), command.last(row.per_thread)
    times = max(1, int(threads.word.text)) if threads and re.fullmatch("[0-9]{1,4}", threads.word.text) else 1
    if given:
        word, value, kind = given.word, given.word.text, row.kind
    elif threads and row.default:
        word, value, kind = threads.word, row.default, f"default {row.kind}"
    else:
        return
    what = f"the {kind} of `{name}`" + (f" ({value} for each of {times} threads)" if times > 1 else "")
    if _SIZE.fullmatch(value):
        yield Budget(what, word, parse_size(value, bare=row.unit) * times, kind)
    elif _is_worked_out(value):
        yield Budget(what, word, None)


def _by_shape(given: GivenValue, command: Command, script: str, feeds: Feeds | None) -> Iterator[Budget]:
    """Takes a value for a budget of memory if its own name says so, or the name of an input that feeds it."""
    named = "memory" if _BUFFER.search(f"{given.name} {given.word.text}") else resource_of(given.name)
    is_variable = command.invocation.assigns
    what = f"`{given.name}`" if is_variable else f"`{given.name}` of `{command.program}`"
    if not (size := _SIZE.fullmatch(given.word.text)):
        if named == "memory" and not is_variable and _is_worked_out(given.word.text):
            yield Budget(what, given.word, None)
        return
    has_unit = bool(size[2])
    fed = [feed for feed in feeds_of(given, command, script, feeds) if resource_of(feed.name) == "memory"]
    unscaled = [feed for feed in fed if not feed.scaled]
    if is_variable:
        is_budget = named == "memory" and has_unit
    elif named:
        is_budget = named == "memory"
    else:
        is_budget = bool(fed if has_unit else unscaled)
    if not is_budget:
        return
    amount = _bytes_of(given, command, float(size[1]), unscaled)
    what = what if given.name else f"the memory given to `{command.program}`"
    # A pipeline's own script is often told the whole request, and takes its share.
    yield Budget(what, given.word, amount, "limit" if _SCRIPT.search(command.program) and not has_unit else "")


def _bytes_of(given: GivenValue, command: Command, number: float, feeds: Sequence[Feed]) -> int:
    """Returns a budget's size for all threads together. A bare number has the unit that the nearest name tells."""
    units = [unit_of(given.name), *(unit_of(feed.name) or feed.unit for feed in feeds), _likely_unit(number)]
    amount = parse_size(given.word.text, bare=next(filter(None, units)))
    if "per" in words_of(given.name):
        counts = (each.word.text for each in command.given if resource_of(each.name) == "threads")
        amount *= next((int(text) for text in counts if re.fullmatch("[1-9][0-9]{0,3}", text)), 1)
    return amount


def _likely_unit(number: float) -> str:
    """Returns the smallest unit in which anybody would write such a budget."""
    if number < 100:
        return "GB"
    return "MB" if number < 2_000_000 else "B"

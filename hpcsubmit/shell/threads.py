"""The numbers of threads that a script gives its programs: by an option's name, its input, or the table."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.shell.names import resource_of
from hpcsubmit.shell.options import Command, Feeds, GivenValue, commands, feeds_of
from hpcsubmit.shell.parser import Word
from hpcsubmit.shell.table import mentions_row, rows_for

_MENTIONS = lazy_re(r"thread|cpu|core|-@|--parallel|nth\b|proc(s|ess[eo]|\b(?!/))|jobs|workers|local\[")
_COUNT = lazy_re(r"([0-9]{1,7})|local\[([0-9]{1,4})\]")
# In a pipe these mostly wait for the program that does the work.
_HELPERS = ("bcftools", "bgzip", "pigz", "sambamba", "samtools", "unpigz", "xz", "zstd")
# Those of Spark's executors are on other machines, and those of a cloud's tools wait for the network.
_ELSEWHERE = lazy_re(r"executor|remote|cluster|^(GSUTIL|SLURM|CLOUDSDK)", re.I)
_SUBMITS = lazy_re(r"(snakemake|toil\S*) .*--(profile|cluster|slurm|executor|batchSystem)")


class Threads(NamedTuple):
    """A number of threads that a program is given."""

    program: str  # or the variable that every program sees
    word: Word
    number: int
    pipe: int | None = None
    waits: bool = False  # they collect garbage or read files, and are idle most of the time

    @property
    def helps(self) -> bool:
        return self.program in _HELPERS


@lru_cache(maxsize=1024)
def may_have_threads(script: str) -> bool:
    return bool(_MENTIONS.search(script.lower())) or mentions_row("threads", script)


@lru_cache(maxsize=1024)
def thread_counts(script: str, feeds: Feeds | None = None, *, dormant: bool = False) -> list[Threads]:
    """Returns the largest number of threads that each command is given.

    `feeds` says which inputs are behind a stretch of the script.

    With `dormant`, the branches that do not run are read too.
    """
    if not (feeds or may_have_threads(script)):
        return []
    found = (max(_counts(each, script, feeds), key=_load, default=None) for each in commands(script, dormant))
    return [threads for threads in found if threads]


def _load(threads: Threads) -> float:
    return threads.number / 2 if threads.waits else threads.number


def _counts(command: Command, script: str, feeds: Feeds | None) -> Iterator[Threads]:
    if _SUBMITS.match(command.invocation.line):
        return
    listed = [option for _, row in rows_for("threads", command.words) for option in row.options]
    for given in command.given:
        count = _COUNT.fullmatch(given.word.text)
        if not count or (given.name and given is not command.last([given.name])) or _ELSEWHERE.search(given.name):
            continue
        if count[2] or given.name in (*listed, "-@", "--parallel") or _has_shape(given, command, script, feeds):
            waits = "GC" in given.name or "reader" in given.name
            pipe = None if command.invocation.assigns or waits else command.invocation.pipe
            yield Threads(command.program, given.word, int(count[1] or count[2]), pipe, waits)


def _has_shape(given: GivenValue, command: Command, script: str, feeds: Feeds | None) -> bool:
    if resource := resource_of(given.name):
        if command.invocation.assigns:
            return resource == "threads" and given.name.isupper() and "THREAD" in given.name
        return resource in ("threads", "workers")
    if command.invocation.assigns:
        return False
    fed = feeds_of(given, command, script, feeds)
    kinds = {resource_of(feed.name) for feed in fed}
    return "threads" in kinds and "memory" not in kinds and not any(feed.scaled for feed in fed)

"""A command's options with their values, and the inputs and variables that each value is fed from."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.model.words import UNKNOWN
from hpcsubmit.shell.parser import Invocation, Word, every_command
from hpcsubmit.shell.table import tool_words

# Their words are text, or describe other machines than this job's.
# fmt: off
_NOT_RUN_HERE = frozenset({
    ":", "[", "aria2c", "awk", "aws", "az", "azcopy", "bsub", "cat", "curl", "cut", "docker", "dsub", "dx", "echo",
    "exit", "expr", "gcloud", "git", "grep", "gsutil", "hailctl", "head", "jq", "kubectl", "let", "printf", "qsub",
    "rclone", "s5cmd", "salloc", "sbatch", "sed", "seq", "sleep", "split", "srun", "ssh", "tail", "test", "wget",
})
# fmt: on
_JOINED = lazy_re(rf"(-{{0,2}}[\w.:@-]+)=(.*)|(-[A-Za-z@])([\d${UNKNOWN}].*)", re.S)
_COMPARES = lazy_re(r"[0-9]\"? +(-(gt|ge|lt|le|eq|ne)|[=!]=?) +\"?[0-9]")
_HOLDS_OPTIONS = lazy_re("opt|arg|flag", re.I)


class Feed(NamedTuple):
    """An input or a variable that a value is made from."""

    name: str
    value: str = ""  # its own, where that is known
    scaled: bool = False  # it is multiplied or divided on the way
    unit: str = ""  # of memory, where the request that it is also used in shows that


# The inputs behind a stretch of the script.
Feeds = Callable[[int, int], Sequence[Feed]]


class GivenValue(NamedTuple):
    """A value on a command line, or in an exported variable."""

    name: str  # of the option or the variable; empty for a value that stands alone
    word: Word  # its text is the value, and its span starts at the option
    source: Word  # the word that holds the value


class Command(NamedTuple):
    """A command that may run in the job, with the values that it is given."""

    invocation: Invocation
    words: Sequence[Word]  # from the real program on
    given: Sequence[GivenValue]

    @property
    def program(self) -> str:
        text = self.words[0].text
        if self.invocation.assigns:
            return self.invocation.program
        return re.sub(r"^\$\(which (.*)\)$", r"\1", text).rpartition("/")[2]

    def last(self, options: Sequence[str]) -> GivenValue | None:
        return next((each for each in reversed(self.given) if each.name in options), None)


def commands(script: str, dormant: bool = False) -> list[Command]:
    """Returns the commands that may run.

    With `dormant`, those of the branches that do not run too, unless a number may have decided that.
    """
    dormant = dormant and not _COMPARES.search(script)
    return [each for each in _all_commands(script) if dormant or not each.invocation.dormant]


@lru_cache(maxsize=256)
def _all_commands(script: str) -> tuple[Command, ...]:
    return tuple(_commands(script))


def _commands(script: str) -> Iterator[Command]:
    functions = re.findall(r"([\w-]+) *\(\) *\{", script) if "()" in script else ()
    invocations = every_command(script)
    if "subprocess" in script:
        from hpcsubmit.shell.python_lists import listed_commands

        invocations += tuple(inner for each in invocations for inner in listed_commands(each, script))
    for invocation in invocations:
        if invocation.wrapper and invocation.wrapper[0].text not in _NOT_RUN_HERE:
            yield Command(invocation, invocation.wrapper, list(_given(invocation.wrapper[1:])))
        if invocation.assigns:
            yield Command(invocation, invocation.words, list(_given(invocation.words)) if invocation.exported else [])
        elif invocation.program not in _NOT_RUN_HERE and invocation.program not in functions:
            words = tool_words(invocation)
            yield Command(invocation, words, list(_given(words[1:])))


def _given(words: Sequence[Word]) -> Iterator[GivenValue]:
    for before, word in pairwise([Word("", 0, 0), *words]):
        if joined := _JOINED.fullmatch(word.text):
            given = GivenValue(joined[1] or joined[3], word._replace(text=joined[2] or joined[4] or ""), word)
        elif before.text.startswith("-") and not _JOINED.fullmatch(before.text):
            given = GivenValue(before.text, word._replace(start=min(before.start, word.start)), word)
        else:
            given = GivenValue("", word, word)
        yield given
        if " " in given.word.text and _HOLDS_OPTIONS.search(given.name):
            yield from _given([word._replace(text=text) for text in given.word.text.split()])


def feeds_of(given: GivenValue, command: Command, script: str, feeds: Feeds | None) -> list[Feed]:
    """Where one placeholder or variable holds several numbers, an input feeds only the one that equals it."""
    source = given.source
    found = [Feed(each.name, scaled=bool(re.search(r"[*/]", script[each.start : each.end]))) for each in source.via]
    for start, end in [(source.start, source.end), *((each.start, each.end) for each in source.via)] if feeds else ():
        in_arithmetic = bool(re.search(r"\(\(.*[*/]", script[start:end]))
        found += [feed._replace(scaled=feed.scaled or in_arithmetic) for feed in feeds(start, end)] if feeds else ()
    if not found:
        return []
    numbers = [each for each in command.given if each.source[1:3] == source[1:3] and each.word.text[:1].isdigit()]
    if len(numbers) > 1:
        return [feed for feed in found if feed.value and re.fullmatch(rf"{re.escape(feed.value)}\D*", given.word.text)]
    return found

"""Regular expressions, which are POSIX's, with a time limit: a pattern can take for ever."""

import math
import re
from collections.abc import Callable
from typing import Any

from hpcsubmit.model.reasons import needs
from hpcsubmit.wdl.values import MAX_TEXT, TooLargeError, as_text

REGEX_SECONDS = 1
MAX_REPEATS = 100_000


class _TooManyRepeatsError(TooLargeError):
    reason = needs("value", f"a regular expression past the limit of {MAX_REPEATS:,} repetitions")


def _with_regex(use: Callable[..., Any], posix: bool = True) -> Callable[..., Any]:
    def call(text: Any, pattern: str, *rest: Any) -> Any:
        import regex

        if _repeats(pattern) > MAX_REPEATS:
            raise _TooManyRepeatsError
        try:
            return use(regex.compile(pattern, regex.POSIX if posix else 0), as_text(text), *map(as_text, rest))
        except regex.error as error:
            raise ValueError(f"bad pattern: {error}") from None

    return call


def _repeats(pattern: str) -> int:
    """Says at most how often compiling writes one part out: the counts of groups multiply."""
    counts = [(close, int(count) or 1) for close, count in re.findall(r"(\)?)\{(\d+)", pattern)]
    of_groups = math.prod(count for close, count in counts if close)
    return of_groups * max((count for close, count in counts if not close), default=1)


def _found(pattern: Any, text: str) -> str | None:
    match = pattern.search(text, timeout=REGEX_SECONDS)
    return match[0] if match else None


def _substituted(pattern: Any, text: str, replacement: str) -> Any:
    if len(text) * len(replacement) > MAX_TEXT * 4:
        raise TooLargeError
    return pattern.sub(replacement, text, timeout=REGEX_SECONDS)


def _split(pattern: Any, text: str) -> list[str]:
    return list(pattern.split(text, timeout=REGEX_SECONDS)[:: pattern.groups + 1])


def _substituted_by_java(pattern: Any, text: str, replacement: str) -> Any:
    def filled(match: Any) -> str:
        return re.sub(r"\\(.)|\$(\d)", lambda part: part[1] or match[int(part[2])] or "", replacement)

    return pattern.sub(filled, text, timeout=REGEX_SECONDS)


def sub_in_cromwell(text: Any, pattern: str, replacement: Any) -> str:
    """Java takes the first alternative that fits, writes a group as $1, and takes `[:digit:]` for its letters."""
    letters = re.sub(r"\[:(\w+):\]", r"\\:\1", pattern)
    return str(_with_regex(_substituted_by_java, posix=False)(text, letters, replacement))


PATTERN_FUNCTIONS = {
    "sub": _with_regex(_substituted),
    "find": _with_regex(_found),
    "matches": _with_regex(lambda pattern, text: _found(pattern, text) is not None),
    "split": _with_regex(_split),
}

"""The parts of a script that change nothing: comments, what is only printed, and variables that lead nowhere."""

import re
from functools import lru_cache

from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.shell.parser import Invocation, every_command

_CALCULATORS = ("awk", "bc", "echo", "expr", "printf")
_COMMENT = lazy_re(r"^[ \t]*#.*", re.M)
# These catch what a whole group of commands prints, which its commands do not show.
_CATCHES_OUTPUT = lazy_re(r"(\bdone|\bfi|^\s*[})]|; *\}) *[|>]|\bexec +1?>|\(\) *\{", re.M)


def _printed_span(command: Invocation) -> tuple[int, int]:
    if command.captured or command.diverted:
        return 0, 0
    if command.program == "cat":
        return command.document_span
    prints = command.program in ("echo", "printf") and not command.option("-v")
    return (command.words[0].start, command.words[-1].end) if prints else (0, 0)


@lru_cache(maxsize=256)
def _shown_spans(script: str) -> list[tuple[int, int]]:
    printed = [] if _CATCHES_OUTPUT.search(script) else map(_printed_span, every_command(script))
    return [*printed, *(comment.span() for comment in _COMMENT.finditer(script))]


def _reaches_a_program(script: str, offset: int) -> bool:
    """Says whether this place is among the words of a program inside `$(...)`, which runs wherever its output goes."""
    captured = (each for each in every_command(script) if each.captured and each.program not in _CALCULATORS)
    return any(each.words[0].start <= offset < each.words[-1].end for each in captured)


def is_only_shown(script: str, offset: int) -> bool:
    """Says whether the text at this place is in a comment, or goes straight to the job's log."""
    is_shown = any(start <= offset < end for start, end in _shown_spans(script))
    return is_shown and not _reaches_a_program(script, offset)


def leads_nowhere(script: str, offset: int) -> bool:
    """Says whether the text at this place is only shown, also by way of any number of variables."""
    assignments = [each for each in every_command(script) if each.assigns and not each.exported]
    places, followed = [offset], set()
    for place in places:
        if is_only_shown(script, place):
            continue
        holder = next((each for each in assignments if each.words[0].start <= place < each.words[0].end), None)
        if not holder or (place != offset and _reaches_a_program(script, place)):
            return False
        if (name := holder.program.removesuffix("+")) not in followed:
            followed.add(name)
            places += [mention.start() for mention in re.finditer(rf"\b{re.escape(name)}\b", script)]
    return True

"""The pieces of bash that a job script is joined from. Each function gives lines, with no newlines at their ends."""

import re
from collections.abc import Iterable, Sequence
from functools import cache

from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.shell.quoting import quote
from hpcsubmit.system.files import shipped

Lines = Sequence[str]

# A list is written on one line if that leaves room to indent it within 120 columns.
_WIDTH = 112
# PBS refuses a script that holds a carriage return.
_UNFIT_FOR_A_SCRIPT = lazy_re(r"[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff]")


@cache
def part(name: str) -> Lines:
    """Returns the lines of a file in templates/job, exactly as they stand."""
    return tuple((shipped("templates") / "job" / f"{name}.sh").read_text().splitlines())


def paragraphs(*each: Lines) -> Lines:
    """Joins the parts that are not empty, with a blank line between two."""
    return [line for lines in each if lines for line in ("", *lines)][1:]


def block(opening: str, body: Lines, closing: str) -> Lines:
    return [opening, *(f"    {line}" if line else "" for line in body), closing]


def function(name: str, body: Lines) -> Lines:
    return block(f"{name}() {{", body, "}")


def array(name: str, quoted_words: Iterable[str]) -> Lines:
    """Returns the assignment of a list. A long one of three words or more has a line for each."""
    words = list(quoted_words)
    line = f"{name}=({' '.join(words)})"
    return [line] if len(line) <= _WIDTH or len(words) <= 2 else block(f"{name}=(", words, ")")


def exported_to_container(*assignments: str) -> str:
    """Returns the line that gives a container these variables, under either name of the runtime."""
    joined = assignments[0] if len(assignments) == 1 else f"{{{','.join(assignments)}}}"
    return f"export {{APPTAINER,SINGULARITY}}ENV_{joined}"


def file_writer(name: str, text: str, misread: re.Pattern[str]) -> Lines:
    """Returns the lines that write a file.

    They show its text as it is, unless that has a line which would be `misread`.
    """
    if not text.endswith("\n") or _UNFIT_FOR_A_SCRIPT.search(text):
        return [f"printf %s {quote(text)} >./{quote(name)} || exit"]
    lines = text[:-1].split("\n")
    if misread.search(text):
        reason = "# The margin keeps a line of this text from being read as a directive."
        return [reason, f"cut -b2- >./{quote(name)} <<'END' || exit", *(f"|{line}" for line in lines), "END"]
    end, taken = "END", set(lines)
    while end in taken:
        end += "_"
    return [f"cat >./{quote(name)} <<'{end}' || exit", *lines, end]

"""Reading other programs' logs: their lines without colour codes, and how serious each line sounds."""

import re
from collections.abc import Iterator
from enum import IntEnum
from functools import lru_cache
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.model.source import Place
from hpcsubmit.system import lsf_report
from hpcsubmit.system.files import shown

BLOCK = 4 << 20
# Of a longer log, this much is read from each end.
MOST_BYTES = 16 << 20
MOST_LAST_LINES, LONGEST_LINE = 1000, 2000

_COLOUR = lazy_re(rb"\x1b(?:\[[0-9;?]*[A-Za-z]|\(B)")
_LEVEL = lazy_re(
    r"""(?x) (?<![\w/.-]) (?:
      (?P<HARMLESS> INFO|DEBUG|NOTICE|NOTE|VERBOSE | (?i:info|debug|note)(?=[]:|]) | I(?=\d{4}\ |\ tensorflow) )
    | (?P<WARNING> WARN | (?i:warn)(?=[]:|]) | \w*(?i:warning) | W(?=\d{4}\ |\ tensorflow|::) )
    | (?P<ERROR> ERROR?|EXCEPTION|FAILURE(?=:)|FATAL|CRITICAL|SEVERE|EXITING\ because | E(?=::)
        | [\w.$]*(?:Error|Exception)(?!\ rate) | panicked | (?i:assertion).{0,80}\ failed | ^\(\S+\.wdl\ Ln
        | (?i:error|fatal|panic|critical)(?=[]:|,!]|\ ==|\ while|\ (?:in|at)\ |\ writing) )
    ) (?![A-Za-z/-]|[._]\w)"""
)
# With no word for its level: `tool: cannot ...`, or an exception by its full name, such as `a.b.NoLuck: ...`.
_COMPLAINT = lazy_re(
    r"^(?:\[[\w: ]+\]:?|[\w./+-]+(?: [\w-]+)?:) (?i:failed to|fail to|cannot|can't|could not|couldn't|unable to) "
    r"|^[a-z_]\w*(?:\.\w+)*\.[A-Z][a-z]\w+: "
)
_GOES_ON = lazy_re(
    r"^\++ |fall(s|ing)? ?back|(us(e|ing)|on|to) (the )?cpus?\b|instead|ignor(ed|ing)|skipping(?!:)|continuing"
    r"|disabling|retrying|will retry"
    r"|[,;] (so |now )?(building|creating|generating|sorting|indexing|using (the )?defaults?)\b",
    re.I,
)
# Stack frames, rules and other lines that say nothing by themselves.
_FILLER = lazy_re(
    r'^\s+(at \S|File "|\.\.\. \d+ (more|common))|^Traceback \(most|^\+* ?(sync|exit \d+)$|^[\W\d_]*$|^Picked up _?JAVA'
    r"|^ERROR: ld\.so: .*: ignored\.$"
    r"|^ln: failed to access '[^']*\*"  # Cromwell's glob, after any failure
    r"|^STACK[: ]|^Calls: |^Backtrace:|^ *\d+[.:] +(?:[│├└]|0x[0-9a-f]{6}|\S+::)|^ *\[Exception type: "  # Perl, R, Rust
    r"|\) ?\[0x[0-9a-f]+\]$|^ +\d+ +\[0x[0-9a-f]+\] |^HDF5-DIAG: |^  #\d{3}: \S+ line \d|^    m(?:aj|in)or: "
    r"|^(?:Please (?:report|provide us|send|contact)|Thank you for using|In case you have troubles|or report an issue) "
    # PyTorch's and JAX's standing advice, and the summary that torchrun prints below its workers' errors.
    r"|^(?:Search for `cuda|CUDA kernel errors might|For debugging consider|Compile with `TORCH_|Set TORCHDYNAMO_)"
    r"|^For simplicity, JAX |^\S+\.py FAILED$|^(?:Failures|Root Cause \(.*\)):$|^  <NO_OTHER_FAILURES>"
    r"|^  (?:time|host|rank|exitcode|error_file|traceback) *: "
)
# What shells and wrappers add after any failure.
_ECHO = lazy_re(
    r"exit(ed)? (with )?(exit |return )?(status|code|value)|execution halted|^\W*exiting\W*$|program will exit"
    r"|could not create the java virtual machine|cromwell failed\. returncode|\| check stdout in "
    r"|encountered internal \w+( 2)? exception|fatal error, exiting$|did not run to completion|pipeline aborted$"
    r"|exiting with failure status|program halted|^g?make(\[\d+\])?: \*\*\* \[|^error in rule |^ruleexception:$"
    r"|because a job execution failed|^died at |(analysis|pipeline|run) failed\W*$"
    r"|^tar\b.*: (error is not recoverable|child returned status)"
    r"|assertion .(0|false). failed|ChildFailedError|failed \(exitcode: ",
    re.I,
)
# A usage text has a banner, such a heading, mostly indented lines and options, and then closing remarks.
_USAGE = lazy_re(
    r"\W*usage\s*(:|$)|Usage [\w./-]+ [\[<-]|\s*(synopsis\W*|(\w+ )?options:|(optional|positional) arguments:)\s*$",
    re.I,
)
_BANNER = lazy_re(r"\s*(Program|Version|Contact|About|Tool|Summary|Description|Author)s?\s*:")
_USAGE_BODY = lazy_re(r"\s+\S|--?\w|\w+=\S*\s\s")
_LONGEST_PROSE, _LONGEST_CLOSING = 50, 25
# The last of the closing remarks ends a sentence, or says what must be.
_REMARK = lazy_re(r"[^.]\.$|\b(must|should)\b|https?://")
# A message says what went wrong, or starts with its program's name.
_MESSAGE = lazy_re(
    r"^[\w./+-]+(?: [a-z][\w-]*)?: (?<!Note: )(?<!Example: )(?<!Important: )|^\W*\d|"
    r"(?i:^(?!.*\b(if|unless|when)\b).*(\b(unknown|unrecogni\w+|invalid|illegal|unexpected|missing|failed|unable|no|error|empty)\b"
    r"|(could|does|did|is|was|can) ?n[o']t\b|not found|out of memory))"
)
# A figure with its label, in any order: "12 reads removed", "Removed 12 reads" or "Reads removed: 12 (3%)".
_FIGURE = lazy_re(r"(^|: )\W*\d[\d,]* [\w+]|^\W*[A-Z]\w+(ed|nd) \d[\d,]* |:\s+\d[\d,.]*%?( \(.*\))?\s*$")
# Each worker of a distributed PyTorch job starts its lines like this, and so do wrappers that quote a program.
_SPEAKER = lazy_re(r"^(\[rank\d+\]: |STD(ERR|OUT)=)")
# An engine speaks for itself in these lines, unless they pass on what a task wrote.
_ENGINE = lazy_re(
    r'cromwell-system-akka|WorkflowManagerActor|\|caper\.\w+\||miniwdl-run |^\s*"message": "|^Error\(s\): '
)
_QUOTES_A_TASK = lazy_re(r"bytes\]|stderr", re.I)
_CROMWELL_FRAME = lazy_re(r"\s+at (cromwell|wom|wdl|wdl4s)\.")
_OPTION = lazy_re(r"\s+--?[A-Za-z]")
_CRASH = lazy_re(r"(^|\d )(Killed|Aborted|Segmentation fault|Bus error|Terminated)\b")


class Level(IntEnum):
    """How serious a line sounds."""

    HARMLESS = 0
    WARNING = 1
    PLAIN = 2
    ERROR = 3


class Line(NamedTuple):
    """One line of a log."""

    place: Place
    in_usage: bool = False  # it is part of a program's usage text, which may hold any words
    frame: str = ""  # the innermost frame of the Python traceback that ends in it
    thrown_by_cromwell: bool = False  # the Java stack trace below it goes through Cromwell's code

    @property
    def level(self) -> Level:
        return Level.HARMLESS if self.in_usage else level_of(self.place.text)

    @property
    def is_complaint(self) -> bool:
        """Says whether it tells of a failure, with or without a word for its level."""
        return self.level == Level.ERROR or (self.level == Level.PLAIN and bool(_COMPLAINT.search(self.place.text)))

    @property
    def is_an_engines(self) -> bool:
        """Says whether a workflow engine speaks in it of its own work."""
        return bool(self.thrown_by_cromwell or _ENGINE.search(self.text)) and not _QUOTES_A_TASK.search(self.text)

    @property
    def is_routine(self) -> bool:
        """Says whether it only reports a count or describes an option, as healthy runs do too."""
        text = self.place.text
        return not (self.is_complaint or self.is_crash) and bool(_FIGURE.search(text) or _OPTION.match(text))

    @property
    def text(self) -> str:
        return self.place.text.strip()

    @property
    def is_echo(self) -> bool:
        """Says whether it only says that something before it failed."""
        return bool(_ECHO.search(self.place.text)) or self.is_crash

    @property
    def is_crash(self) -> bool:
        """Says whether it is a shell's word for a program that a signal ended."""
        return bool(_CRASH.search(self.place.text))


@lru_cache(maxsize=4096)
def level_of(text: str) -> Level:
    """Returns a line's level, by the first word that names one.

    A line that says that the program goes on is no error.
    """
    named = _LEVEL.search(text[:300])
    level = Level[named.lastgroup] if named and named.lastgroup else Level.PLAIN
    if text.startswith("+") or (level != Level.ERROR and _GOES_ON.search(text)):
        return Level.HARMLESS
    return level


def is_filler(text: str) -> bool:
    """Says whether a line tells nothing by itself, as a stack frame or a program's standing advice does."""
    return bool(_FILLER.search(_SPEAKER.sub("", text)))


def blocks(log: Path) -> Iterator[tuple[int, bytes]]:
    """Yield whole lines of the job's own, with the number of the first. In a huge log, the middle is only counted."""
    try:
        if not log.is_file():
            return
        size, line = log.stat().st_size, 1
        with log.open("rb") as file:
            while file.tell() < size and (block := file.read(BLOCK) + file.readline(1 << 16)):
                if size - file.tell() < lsf_report.LONGEST:  # a report at the end is not to be cut in two
                    block += file.read(lsf_report.LONGEST)
                if not MOST_BYTES + BLOCK < file.tell() < size - MOST_BYTES:
                    yield line, lsf_report.without_reports(without_colour(block))
                line += block.count(b"\n")
    except OSError:
        return


def without_colour(text: bytes) -> bytes:
    return _COLOUR.sub(b"", text) if b"\x1b" in text else text


def last_lines(log: Path) -> list[Line]:
    """Returns the lines that say something, among the last thousand. Of a progress bar, that is its last state."""
    raw: list[tuple[int, bytes]] = []
    for first, block in blocks(log):
        parts = block.removesuffix(b"\n").rsplit(b"\n", MOST_LAST_LINES)[-MOST_LAST_LINES:]
        start = first + block.removesuffix(b"\n").count(b"\n") - len(parts) + 1
        raw = [*raw, *enumerate(parts, start)][-MOST_LAST_LINES:]
    saying: list[tuple[int, str]] = []
    frames, frame, of_cromwell = {}, "", set()
    for number, data in raw:
        text = data.rstrip().rpartition(b"\r")[2].lstrip(b"\0")[:LONGEST_LINE].decode(errors="replace")
        own_words = _SPEAKER.sub("", text)
        # Python shows a line of source under each frame.
        if own_words.lstrip().startswith('File "'):
            frame = text
        elif not own_words.startswith("    "):
            frames[number], frame = frame, ""
        if not frame and not _FILLER.search(own_words):
            saying.append((number, text))
        elif saying and _CROMWELL_FRAME.match(text):
            of_cromwell.add(saying[-1][0])
    name = shown(log)
    places = (Place(name, n, len(text) - len(text.lstrip()) + 1, len(text.strip()), text) for n, text in saying)
    usage = _usage_texts([text for _, text in saying])
    return [
        Line(place, index in usage, frames.get(place.line, ""), place.line in of_cromwell)
        for index, place in enumerate(places)
    ]


def _usage_texts(texts: list[str]) -> set[int]:
    """Return the indexes of the lines that belong to a usage text."""
    found: set[int] = set()
    for heading in (index for index, text in enumerate(texts) if _USAGE.match(text) and index not in found):
        last = heading
        for index in range(heading + 1, len(texts)):
            text = texts[index]
            if _USAGE_BODY.match(text):
                last = index
            elif index - last > _LONGEST_PROSE or _speaks_up(text):
                break
        closing = list(takewhile(_is_prose, texts[last + 1 : last + 2 + _LONGEST_CLOSING]))
        # What goes on for longer is the output of the next program.
        if len(closing) <= _LONGEST_CLOSING:
            last += max((count for count, text in enumerate(closing, 1) if _REMARK.search(text)), default=0)
        found.update(range(_start_of_banner(texts, heading), last + 1))
    return found


def _start_of_banner(texts: list[str], heading: int) -> int:
    """Returns the index of the first line of the banner above a heading. A field of it may have several lines."""
    first = heading
    for index in reversed(range(max(0, heading - _LONGEST_PROSE), heading)):
        if _BANNER.match(texts[index]):
            first = index
        elif _speaks_up(texts[index]) or not (texts[index][0].isspace() or _is_prose(texts[index])):
            break
    return first


def _is_prose(text: str) -> bool:
    return not (_speaks_up(text) or _MESSAGE.search(text) or _CRASH.search(text))


def _speaks_up(text: str) -> bool:
    """Says whether a line after a usage text is a program's message, and no more of the text."""
    return level_of(text[:40]) == Level.ERROR or bool(_COMPLAINT.search(text) or re.match(r"\[|\S+: line \d", text))

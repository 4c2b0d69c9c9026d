"""Finding the cause of a failure in its logs, from the table in failures.toml."""

import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cache, lru_cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.model.source import Place
from hpcsubmit.system import lsf_report
from hpcsubmit.system.files import shown
from hpcsubmit.system.log_lines import Level, Line, blocks, is_filler, last_lines, level_of

KILL_BYTES = lsf_report.LONGEST
# How many lines may follow a line that is still taken for the cause.
REACH = {Level.WARNING: 10, Level.PLAIN: 30, Level.ERROR: 200}
# A vague line gives way to a specific one that stands at most this far above it.
SPECIFIC_LEAD = 15
# A loose wording counts only if at most this many lines follow it.
LOOSE_REACH = 5
# So many lines after an error may go on with its message.
_ERROR_LINES = 2
# How often a fragment is tried in each block of a log. Some entries have common nouns, such as "index".
_MOST_PLACES, _MOST_PLACES_OF_A_NOUN = 1000, 30
_DIGITS = b"0123456789"
# Python prints the innermost error of a chain first.
_CHAINED = "The above exception was the direct cause"
# After these, what the program had written so far reaches the next one cut short.
_CUT_OFF = lazy_re(r"\b(Killed(?! PID)|Segmentation fault|Bus error|Terminated|Broken pipe|command not found)\b")
# A line that says no more than this only passes on the reason above it.
_NOT_OPENED = lazy_re(r"(error|fail\w*|not|n't|unable)\W+(\w+ )?(open|load)", re.I)
_WHY_NOT_OPENED = ("file-missing", "permission-denied")
_TAKES_THE_CPU = lazy_re(r"fall(s|ing)? ?back (on ?)?to (the )?cpu", re.I)
_BUG = lazy_re(r"(Key|Index|Type|Value|Attribute|Assertion|ZeroDivision|UnboundLocal|Syntax)Error\b")
_FAULT_OF_A_FILE = lazy_re(
    r"\b(?:(?P<absent>missing|not exist|not found|failed to open(?=.*, or ))|(?P<damaged>empty|corrupt\w*|truncated)"
    r"|(?P<other>not (?:an?|in)|(?:wrong|invalid|unknown) (?:file )?format|format is incorrect))\b",
    re.I,
)
_OR = lazy_re(r"\bor\b")
# The name of a key, of a folder, of a data file, or of the subcommand that speaks, as in `samtools index: ...`.
_NAME = lazy_re(
    r"(?<=keyerror: ')(?!chr)[a-z]\w+|(?<=/)[\w.-]+(?=/)"
    r"|(?<![\w-])[\w-]+(?=\.(f(ast)?[aq]|[sb]am|cram|[vb]cf|bed|g[tf]f3?|[ct]sv)\b)"
    r"|(?:^|(?<=tools )|(?<=\w-))(index|sort)(?=: )|(?<=^\[)\w*index\w*(?=\] )|(?<=::)index(?=::)"
)
_ADVICE = lazy_re(
    r"(?<=[.!]) +(\(|(please )?(make sure|ensure|check|verify|see https?|perhaps|maybe|are you sure)\b).*"
)
_HALTS = ("FATAL ERROR, exiting", "Execution halted")
# Commands end in these, to gather what their programs have written.
COLLECTS = lazy_re(r"(cp|mv|ls|cat|unzip|gzip|tar): ")
_UTILITIES = ("mkdir: ", "ln: ")
_REQUEUED = lazy_re(rb"cancelled at (\S+) due to (?:preemption|job requeue|node failure)")


class Signature(NamedTuple):
    """One cause of failure, and the lines that show it. failures.toml says what the fields mean."""

    rule: str
    message: str
    help: str
    text: Sequence[str] = ()
    also: str = ""
    unless: str = ""
    container: bool = False
    gpu: bool = False
    kill: bool = False
    transient: bool = False
    vague: bool = False
    survivable: bool = False
    alone: bool = False
    logs_only: bool = False
    then: str = ""
    after: str = ""
    not_after: str = ""
    node: bool = False
    of_input: bool = False
    symptom: bool = False
    loose: bool = False
    last_resort: bool = False

    @property
    def is_a_tools(self) -> bool:
        """Says whether it has the words in which a task's programs refuse their data or their arguments."""
        return self.of_input or self.rule == "option-unknown" or (self.loose and self.rule == "wrong-arguments")


class LogMatch(NamedTuple):
    """A signature, and the last line of a log that shows it."""

    signature: Signature
    place: Place
    distance: int = 0  # the lines after it that say something
    likely: bool = True  # False: the job seems to have gone on, and failed for another reason
    innermost: bool = False  # the errors after it only pass it on

    @property
    def is_warning(self) -> bool:
        return _level(self.place.text) == Level.WARNING


@cache
def signatures() -> list[Signature]:
    return [
        Signature(**entry)
        for entry in tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))["signature"]
    ]


def signature_of(rule: str) -> Signature:
    return next(signature for signature in signatures() if signature.rule == rule)


def general_signature(rule: str) -> Signature:
    """Returns the entry of a rule whose message fits all of its cases: its last one."""
    return next(each for each in reversed(signatures()) if each.rule == rule)


def signature_in(text: str) -> Signature | None:
    """Returns the first signature of the table that a message shows."""
    lower = text.lower().encode(errors="replace")
    return next((each for each in signatures() if not (each.logs_only or each.then) and any(_spans(each, lower))), None)


def kill_in(log: Path, since: float = 0) -> str:
    """Returns the rule of a kill that the scheduler itself wrote in a job's log, or "".

    A requeued job may add to its old log. `since` is when the task last started: what is older does not count.
    """
    try:
        status = log.stat()
        if status.st_mtime < since or not status.st_size:
            return ""
        with log.open("rb") as file:
            # LSF's report stands above the job's output, and the other schedulers write below it.
            head = file.read(KILL_BYTES)
            file.seek(max(file.tell(), status.st_size - KILL_BYTES))
            tail = file.read(KILL_BYTES)
    except OSError:
        return ""
    text = lsf_report.without_reports(lsf_report.since_last_start(head + tail)).lower()
    text = _after_last_requeue(text, since)
    for signature in signatures():
        if signature.kill and any(_spans(signature, text)):
            return signature.rule
    return ""


def _after_last_requeue(lower: bytes, since: float) -> bytes:
    """Returns what follows the last line in which Slurm stopped a start that was before `since`."""
    for stop in reversed(list(_REQUEUED.finditer(lower))):
        with suppress(ValueError):
            if datetime.fromisoformat(stop[1].decode()).timestamp() + 1 < since:
                return lower[stop.end() :]
    return lower


def best_match(logs: Iterable[Path], in_container: bool = False) -> LogMatch | None:
    """Returns the likeliest cause of a job's failure."""
    found = matches({log: last_lines(log) for log in logs}, in_container)
    return next((match for match in found if match.likely), None)


def matches(ends: Mapping[Path, Sequence[Line]], in_container: bool = False) -> list[LogMatch]:
    """Returns what one job's logs show, the likeliest cause first: a kill, or else what stands nearest to the end.

    `ends` has the last lines of each log.
    """
    candidates = [signature for signature in signatures() if in_container or not signature.container]
    errors = [line.place for lines in ends.values() for line in lines[-REACH[Level.WARNING] :] if _is_error(line)]
    found = []
    for log, lines in ends.items():
        places = _last_places(log, lines, candidates)
        # A last resort may follow from a line above it, so it overrules only warnings and loose wordings.
        resorts = {place.line for signature, place in places if signature.last_resort and not Line(place).is_crash}
        without_resorts = [line for line in lines if line.place.line not in resorts]
        for signature, place in places:
            is_weak = signature.loose or _level(place.text) == Level.WARNING
            found.append(_weighed(signature, place, lines if is_weak else without_resorts, errors))
    # Among equals, the order of the table decides.
    return sorted(found, key=lambda match: (_doubts_about(match), candidates.index(match.signature)))


def _doubts_about(match: LogMatch) -> tuple[int, ...]:
    """Returns what speaks against a match as the cause, the weightiest first. The match with the least is the best."""
    signature, distance = match.signature, match.distance
    if signature.kill:
        distance = 0
    elif signature.vague or signature.loose:
        distance += SPECIFIC_LEAD + 1
    return not match.likely, not signature.kill, signature.last_resort, signature.symptom, not match.innermost, distance


def _level(text: str) -> Level:
    """Returns a line's level. Newer Cromwells mark even the reason for a workflow's failure as INFO."""
    return Level.ERROR if " failed (during " in text else level_of(text)


def _is_error(line: Line) -> bool:
    return not line.in_usage and _level(line.place.text) == Level.ERROR and not line.is_echo


def _weighed(signature: Signature, place: Place, lines: Sequence[Line], errors: Sequence[Place]) -> LogMatch:
    """Judges whether the line at `place` is what the job failed of.

    `lines` are the last of its log, and `errors` those at the ends of all the job's logs.
    """
    after = [line for line in lines if line.place.line > place.line and not (line.is_echo or line.in_usage)]
    distance = sum(line.level != Level.HARMLESS for line in after)
    # Some programs write each error to both of their streams.
    said_here = {line.place.text for line in lines}
    other_errors = [
        error
        for error in errors
        if (error.line != place.line if error.file == place.file else error.text not in said_here)
    ]
    if signature.kill:
        likely = True
    elif _is_doubtful(signature, place, lines):
        likely = False
    elif signature.then:
        likely = any(re.search(signature.then, line.text.lower()) for line in after[-REACH[Level.PLAIN] :])
    elif signature.alone and other_errors:
        likely = False
    else:
        is_advice = signature.loose and _is_advice(place, lines)
        likely = not is_advice and _is_near_the_end(signature, place, after, distance, other_errors)
    innermost = bool(after) and after[0].text.startswith(_CHAINED)
    return LogMatch(signature, place, distance, likely, innermost)


def _is_doubtful(signature: Signature, place: Place, lines: Sequence[Line]) -> bool:
    """Says whether a line may follow from an earlier failure, is a program's guess, or did not end the script."""
    if signature.loose and _was_survived(place, lines):
        return True
    if signature.gpu and any(_TAKES_THE_CPU.search(line.text) for line in lines if line.place.line > place.line):
        return True
    if signature.rule == "file-missing" and follows_another_programs_error(place, lines):
        return True
    return signature.symptom and (
        _tells_of_a_cut(lines)
        or _follows_a_halt(signature, place, lines)
        or follows_an_exception(place, lines)
        or _offers_several_causes(place.text)
    )


def _offers_several_causes(text: str) -> bool:
    """Says whether a program only guesses, as in "missing, empty or not FASTA". Then the inputs must tell."""
    faults = list(_FAULT_OF_A_FILE.finditer(text))
    return any(a.lastgroup != b.lastgroup and _OR.search(text, a.end(), b.start()) for a, b in pairwise(faults))


def _was_survived(place: Place, lines: Sequence[Line]) -> bool:
    """Says whether the script went on after `mkdir` or `ln` failed. Under `set -e`, only wrappers speak after that."""
    later = (line for line in lines if line.place.line > place.line)
    return place.text.startswith(_UTILITIES) and any(
        line.is_crash or not (line.is_echo or line.level == Level.HARMLESS or line.text.startswith(_UTILITIES))
        for line in later
    )


def _is_advice(place: Place, lines: Sequence[Line]) -> bool:
    """Says whether a line with no level stands too far below an error to be part of it, as general advice does."""
    above = [line for line in lines if line.place.line < place.line][-REACH[Level.WARNING] :]
    is_part_of_it = any(map(_is_error, above[-_ERROR_LINES:]))
    is_plain = _level(place.text) == Level.PLAIN and not Line(place).is_crash
    return is_plain and any(map(_is_error, above)) and not is_part_of_it


def _tells_of_a_cut(lines: Sequence[Line]) -> bool:
    """Says whether a program was cut off near the end of this log, so that the next one got half its input."""
    return any(_CUT_OFF.search(line.text) for line in lines[-REACH[Level.PLAIN] :])


def _follows_a_halt(signature: Signature, place: Place, lines: Sequence[Line]) -> bool:
    """Says whether a program gave up shortly above this line, which is then another's, that reads its output."""
    above = _just_above(place, lines)
    # A program that has printed its usage may itself go on to name a missing file, but it has read no input.
    return any(line.text.endswith(_HALTS) or (line.in_usage and signature.of_input) for line in above)


def follows_another_programs_error(place: Place, lines: Sequence[Line]) -> bool:
    """Says whether a script or a utility misses a file just after a program has failed, which was to write it."""
    if not (COLLECTS.match(place.text.strip()) or _ends_a_traceback(place, lines)):
        return False
    above = (line for line in reversed(lines) if line.place.line < place.line)
    last = next((line for line in above if not (line.is_echo or COLLECTS.match(line.text))), None)
    return bool(last and _is_error(last) and not last.frame and not _NOT_OPENED.search(last.text))


def follows_an_exception(place: Place, lines: Sequence[Line]) -> bool:
    """Says whether a Python script died shortly before another program's complaint, which may be of its output."""
    if _ends_a_traceback(place, lines):
        return False
    return any(line.frame and _BUG.match(line.text) for line in _just_above(place, lines))


def _just_above(place: Place, lines: Sequence[Line]) -> list[Line]:
    return [line for line in lines if line.place.line < place.line][-LOOSE_REACH:]


def _ends_a_traceback(place: Place, lines: Sequence[Line]) -> bool:
    return any(line.frame for line in lines if line.place.line == place.line)


def _is_near_the_end(
    signature: Signature, place: Place, after: Sequence[Line], distance: int, other_errors: Sequence[Place]
) -> bool:
    """Says whether so little follows a line that it can be the cause. The graver the line, the more may follow."""
    level = _level(place.text)
    if signature.survivable and level == Level.PLAIN:
        level = Level.WARNING
    is_passed_on = signature.rule in _WHY_NOT_OPENED and len(after) == 1 and _NOT_OPENED.search(after[0].text)
    has_later_error = any(map(_is_error, after)) and not is_passed_on
    has_error_in_another_log = any(error.file != place.file for error in other_errors)
    is_overruled = has_later_error or has_error_in_another_log
    if signature.loose:
        # The errors that come right after an error only pass it on.
        return not is_overruled or (level == Level.ERROR and not has_error_in_another_log)
    if level == Level.WARNING:
        return len(after) <= REACH[level] and not is_overruled
    if distance <= REACH[level]:
        return True
    # Far from the end, a specific line still counts if nothing else explains the failure.
    return not is_overruled and not signature.vague


def _last_places(log: Path, lines: Sequence[Line], candidates: Sequence[Signature]) -> list[tuple[Signature, Place]]:
    """Finds, for each signature, the last line that shows it and does not sound harmless."""
    exact = {rank: each for rank, each in enumerate(candidates) if not each.loose}
    places: dict[int, Place] = {}
    in_usage = {line.place.line for line in lines if line.in_usage}
    for block in blocks(log):
        places |= _places_in_block(log, *block, exact, in_usage)
    for place in _last_words(lines):
        possible = _loose_signatures(_without_own_numbers(place.text.lower()))
        places |= {candidates.index(each): span for each in possible if (span := _loose_span(each, place))}
    places = {rank: place for rank, place in places.items() if _fits_what_is_above(candidates[rank], place, lines)}
    # Engines have the same words for an array's index, a struct's field or a function's arguments.
    of_a_tool = {place.line for rank, place in places.items() if candidates[rank].is_a_tools}
    mistaken = {line.place.line for line in lines if line.place.line in of_a_tool and line.is_an_engines}
    places = {r: place for r, place in places.items() if not (place.line in mistaken and candidates[r].is_a_tools)}
    # A line that shows several signatures counts only for the first in the table, which is put in last here.
    by_line = {places[rank].line: rank for rank in sorted(places, reverse=True)}
    return [(candidates[rank], places[rank]) for rank in by_line.values()]


def _fits_what_is_above(signature: Signature, place: Place, lines: Sequence[Line]) -> bool:
    """Says whether a line and those above it are as the signature's `after` and `not_after` demand."""
    if not (signature.after or signature.not_after):
        return True
    above = [line for line in lines if line.place.line <= place.line and not line.in_usage][-REACH[Level.PLAIN] :]
    text = "\n".join(f"{line.frame}\n{line.text}" for line in above).lower()
    return bool(re.search(signature.after, text)) and not (signature.not_after and re.search(signature.not_after, text))


def _last_words(lines: Sequence[Line]) -> list[Place]:
    """Returns the lines that are near enough to the end, and grave enough, to show a loose signature."""
    words: list[Place] = []
    distance = 0
    for line in reversed(lines):
        if distance > LOOSE_REACH:
            break
        distance += line.level != Level.HARMLESS and not line.is_echo
        if line.level >= Level.PLAIN and not line.is_routine:
            words.insert(0, line.place)
    return words


@lru_cache(maxsize=4096)
def _loose_signatures(lower: str) -> list[Signature]:
    return [each for each in signatures() if each.loose and re.search(each.also, lower)]


def _without_own_numbers(text: str) -> str:
    """Makes the lines of a call's shards equal, by replacing each number that no loose wording spells out."""
    return re.sub(r"\d+", lambda number: number[0] if number[0] in _spelled_numbers() else "7", text)


@cache
def _spelled_numbers() -> set[str]:
    patterns = " ".join(each.also for each in signatures() if each.loose)
    return set(re.findall(r"\d+", re.sub(r"\{[\d,]+\}", "", patterns)))


def _without_advice(lower: str) -> str:
    """Cuts a line off where its program stops telling what happened, and starts to guess."""
    return _ADVICE.sub("", lower)


def without_names(lower: str) -> str:
    """Blanks out names, which may hold any word. What is left keeps its place in the line."""
    return _NAME.sub(lambda name: "x" * len(name[0]), lower)


def _loose_span(signature: Signature, place: Place) -> Place | None:
    """Returns the part of a line that has a loose signature's wording."""
    lower = _without_advice(place.text.lower())
    found = re.search(signature.also, without_names(lower))
    if not found or (signature.unless and re.search(signature.unless, lower)):
        return None
    return place._replace(column=found.start() + 1, width=len(found[0]))


def _places_in_block(
    log: Path, first_line: int, block: bytes, candidates: dict[int, Signature], in_usage: set[int]
) -> dict[int, Place]:
    """Returns the last place of each signature in one block of a log, by the signature's rank."""
    places = {}
    lower = block.lower()
    # Long logs repeat a few lines with other numbers, so a search of their distinct lines rules out most entries.
    gist = b"\n".join(set(lower.translate(None, _DIGITS).split(b"\n")))
    for rank, signature in candidates.items():
        if not any(map(gist.__contains__, _without_digits(tuple(signature.text)))):
            continue
        for at, width in sorted(_spans(signature, lower), reverse=True):
            start, line = _line_around(block, at)
            text = line.decode(errors="replace")
            if signature.kill or _may_be_a_cause(text):
                number = first_line + block.count(b"\n", 0, at)
                if number in in_usage and not signature.kill:
                    continue
                column = len(block[start:at].decode(errors="replace")) + 1
                places[rank] = Place(shown(log), number, column, width, text)
                break
    return places


def _may_be_a_cause(text: str) -> bool:
    """A frame of a Python traceback says little to a reader, but its path shows where the code came from."""
    return _level(text) != Level.HARMLESS and ('File "' in text or not is_filler(text))


@cache
def _without_digits(fragments: tuple[str, ...]) -> list[bytes]:
    return [fragment.encode().translate(None, _DIGITS) for fragment in fragments]


def _spans(signature: Signature, lower: bytes) -> Iterator[tuple[int, int]]:
    """Yield the start and width of the last places of each fragment, where its line fits the signature."""
    # A search forwards is much faster, and most fragments are absent.
    for fragment in filter(lower.__contains__, map(str.encode, signature.text)):
        at = len(lower)
        for _ in range(_MOST_PLACES_OF_A_NOUN if signature.of_input else _MOST_PLACES):
            if (at := lower.rfind(fragment, 0, at)) < 0:
                break
            line = _line_around(lower, at)[1].decode(errors="replace")
            line = _without_advice(line) if signature.of_input else line
            words = without_names(line) if signature.of_input else line
            if re.search(signature.also, words) and not (signature.unless and re.search(signature.unless, line)):
                yield at, len(fragment)


def _line_around(block: bytes, at: int) -> tuple[int, bytes]:
    earliest = max(0, at - 600)
    start = max(block.rfind(b"\n", earliest, at) + 1, block.rfind(b"\r", earliest, at) + 1, earliest)
    return start, block[start : at + 1000].partition(b"\n")[0].rstrip(b"\r")

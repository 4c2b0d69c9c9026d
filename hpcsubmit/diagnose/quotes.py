"""The words of a failed job that are always shown: a refusal, the runtime's FATAL line and the engine's message."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice, takewhile
from pathlib import Path

from hpcsubmit.diagnose.failed import Evidence
from hpcsubmit.dispatch.states import Cause
from hpcsubmit.model.finding import Related
from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.model.source import Place
from hpcsubmit.system.files import shown
from hpcsubmit.system.log_lines import Level, Line, last_lines, without_colour

REFUSAL = lazy_re(
    r"^(sbatch|qsub|bsub): (?!warning|.*: warning)|Job not submitted|^Unable to run job|Request aborted by esub"
    r"|^srun: error: Unable to allocate resources"
)
ENGINE_FAILURE = lazy_re(
    r"Workflow \S+ failed \(during \w+\)|\|caper\.\w+\|ERROR\| (?!Check stdout in)|miniwdl-run ERROR "
)
_FATAL = lazy_re(r"FATAL:  |^ERROR  : ")
_EMPTY_PIPE = lazy_re(r'header from "-"|Failed to (read from|open) (standard input|-:)')
MOST_REFUSAL_LINES, MOST_LAST_LINES, MOST_ENGINE_LINES = 20, 5, 6
# A longer line is cut where it is shown with a marker.
_MARKED_WIDTH = 150


class Quotes:
    """The ends of a job's logs, and what is worth repeating of them."""

    def __init__(self, job: Evidence) -> None:
        self.job = job
        self.ends = {log: lines for log in job.logs if (lines := last_lines(log))}

    @cached_property
    def refusal(self) -> list[Line]:
        """Returns all that the submit command said, if it was refused. A site's own rules may write several lines."""
        if self.job.queued:
            return []
        for log, lines in self.ends.items():
            if log in self.job.submit_logs and self.job.cause == Cause.REFUSED:
                return _distinct(lines)[-MOST_REFUSAL_LINES:]
            if refused := [line for line in lines[-MOST_REFUSAL_LINES:] if REFUSAL.search(line.text)]:
                is_last = all(line.is_echo for line in lines[lines.index(refused[-1]) + 1 :])
                return _distinct(refused) if is_last or log in self.job.submit_logs else []
        return []

    @property
    def engine_message(self) -> str:
        """Cromwell goes on to repeat the task's stderr, and to list its own stack."""
        text = without_colour("\n".join(self.job.engine.messages).encode(errors="replace")).decode(errors="replace")
        text = re.split(r" See 'continueOnReturnCode'|\nCheck the content of stderr|\n\tat ", text)[0]
        return "\n".join(line[:500] for line in text.strip().splitlines()[:MOST_ENGINE_LINES])

    def notes(self, marked: Place, with_last_lines: bool, said: str = "") -> Iterator[Related]:
        """Returns what else to quote. `marked` is the line that the finding shows, and `said` its message."""
        shown_already = {(marked.file, marked.line)} if len(marked.text) <= _MARKED_WIDTH else set()

        def note(title: str, lines: Sequence[Line]) -> Iterator[Related]:
            keys = {line.place[:2] for line in lines}
            if keys - shown_already and not all(line.text in said for line in lines):
                shown_already.update(keys)
                yield _quoted(title, lines)

        yield from note("the submit command said", self.refusal)
        yield from note("the container runtime said", self._last_of(_FATAL, 2))
        if self.engine_message and self.engine_message not in said:
            yield Related(Place(shown(self.job.engine.file or "")), f"the engine said: {self.engine_message}")
        yield from note("the engine said", self._last_of(ENGINE_FAILURE, 1))
        if with_last_lines:
            yield from note("its last lines are", self.last_words)
        elif self.job.cause in (Cause.EXIT, Cause.LOST):
            yield from note("it then said", self._errors_after(marked))

    @cached_property
    def last_words(self) -> list[Line]:
        """Quotes the first log that complains, or else the first that says anything. Its last error is among them."""
        ends = list(self.ends.values())
        complaining = (lines for lines in ends if any(line.level == Level.ERROR for line in lines[-50:]))
        lines = next(complaining, ends[0] if ends else [])
        if lines is not next(iter(ends), None) and ends and ends[0][-1].level >= Level.PLAIN:
            lines = [*lines, *ends[0][-2:]]
        recent = [line for line in lines if not line.in_usage][-100:] or lines[:1]
        last = _distinct([line for line in recent if line.level != Level.HARMLESS] or recent)[-MOST_LAST_LINES:]
        error = next((line for line in reversed(lines) if line.level == Level.ERROR and not line.is_echo), None)
        return [error, *last[1:]] if error and error.text not in (line.text for line in last) else last

    @cached_property
    def usage(self) -> list[Line]:
        """If a log ends in a usage text, this is the line above it, if there is one, and the text's heading."""
        for lines in self.ends.values():
            closing = takewhile(_adds_nothing, reversed(lines))
            if last := next((line for line in islice(closing, MOST_LAST_LINES) if line.in_usage), None):
                text = list(takewhile(lambda line: line.in_usage, lines[lines.index(last) :: -1]))
                above = lines[: lines.index(text[-1])][-1:]
                # A list of options with no such heading may be the settings of a healthy run.
                heading = [line for line in reversed(text) if re.match(r"\W*(usage|synopsis)", line.text, re.I)][:1]
                return [*above, *heading] if heading else []
        return []

    def _last_of(self, pattern: re.Pattern[str], most: int) -> list[Line]:
        found = ([line for line in lines if pattern.search(line.text)] for lines in self.ends.values())
        return _distinct(next(filter(None, found), []))[-most:]

    def _errors_after(self, marked: Place) -> list[Line]:
        """Returns the last errors after the cause, in case that is not the whole story."""
        lines = self.ends.get(next((log for log in self.ends if shown(log) == marked.file), Path()), [])
        later = (line for line in lines if line.place.line > marked.line)
        return [line for line in later if line.level == Level.ERROR and not line.is_echo][-1:]


def _adds_nothing(line: Line) -> bool:
    """A program that fails leaves the next one in its pipe with nothing to read."""
    return line.level == Level.HARMLESS or line.is_echo or bool(_EMPTY_PIPE.search(line.text))


def _distinct(lines: Sequence[Line]) -> list[Line]:
    """Returns the last of each text."""
    return list({line.text: line for line in reversed(lines)}.values())[::-1]


def _quoted(title: str, lines: Sequence[Line]) -> Related:
    texts = [line.text[:500] for line in lines]
    if len(lines) == 1:
        title = title.replace("lines are", "line is")
    return Related(Place(lines[-1].place.file), f"{title}:{' ' if len(texts) == 1 else chr(10)}" + "\n".join(texts))

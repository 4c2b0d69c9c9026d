"""From what one failed job left behind to its cause."""

import re
from dataclasses import replace

from hpcsubmit.diagnose.command_words import FailedCommand
from hpcsubmit.diagnose.failed import Evidence
from hpcsubmit.diagnose.faulty_inputs import RunFiles, with_faulty_input
from hpcsubmit.diagnose.own_limit import with_own_limit
from hpcsubmit.diagnose.quotes import Quotes
from hpcsubmit.diagnose.slips import with_slip
from hpcsubmit.diagnose.unseen_files import absent_file, unseen_file
from hpcsubmit.dispatch.endings import CAUSES
from hpcsubmit.dispatch.states import Cause, State
from hpcsubmit.failures import LogMatch, Signature, general_signature, matches, signature_in, signature_of
from hpcsubmit.model.finding import Finding, Related, Severity, Unchecked
from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.model.source import Place
from hpcsubmit.model.units import exact_mib, format_minutes

_RULES: dict[Cause | None, str] = {cause: rule for rule, cause in CAUSES.items()}
# Only these show that a job with no exit code is over, rather than complaining as it runs.
_FINAL = lazy_re(r"slurmstepd|job killed|TERM_[A-Z]+|^hpcsubmit: |^(sbatch|qsub|bsub): |FATAL:  ", re.I)
# A program that could not open a file may go on to complain of the argument, or of what it has not read.
_FOLLOW_AN_ABSENT_FILE = ("wrong-arguments", "input-corrupt", "input-format", "too-little-data")
_VANISHED, _NOT_FOUND = 79, 127
_GAVE_UP = lazy_re(rf"return code {_VANISHED}\b|aborted from outside|ExternalKillException|was not found alive")
_EXIT_HINTS = {
    _VANISHED: "Cromwell gives 79 to a job that left the queue with no exit code, so the scheduler killed it",
    126: "126 means that a program is not executable",
    _NOT_FOUND: "127 means that a program was not found",
    134: "134 means that a program aborted itself",
    137: "137 is a kill signal, most often for memory; check the scheduler's accounting",
    139: "139 is a segmentation fault",
    140: "140 is the signal with which LSF and Grid Engine warn of a limit, most often that on time",
    141: "141 is a broken pipe: under `set -o pipefail`, a reader such as `head` that stops early causes it",
    253: "`sbatch --wait` gives 253 for a job that was killed, most often for memory",
}


def judge(job: Evidence, run_files: RunFiles | None = None) -> Finding | Unchecked:
    """Finds out why a job has not succeeded. With the files of its run, its inputs are looked at too."""
    if not job.cause and job.state in (State.QUEUED, State.RUNNING):
        return Unchecked("jobs that have not ended", f"the scheduler has them as {job.state}", _calls(job))
    quotes = Quotes(job)
    if job.cause == Cause.OUTPUT:
        return _output_unread(job, quotes)
    if finding := _engine_gave_up(job, quotes):
        return finding
    # A refusal that a later try got past is no cause.
    ends = {log: quotes.ends.get(log, []) for log in job.logs}
    found = [each for each in matches(ends, job.in_container) if not (job.queued and each.signature.transient)]
    seen = next((each for each in found if each.likely), None)
    if not job.cause and not (seen and _shows_an_end(seen)):
        return _unended(job, seen)
    command = FailedCommand(job.folder, quotes.ends.values()) if job.folder else None
    seen = _best_explanation(job, seen, found, quotes, command)
    if seen and command and command.follows_a_failed_step(seen):
        found = [each for each in found if not each.signature.symptom]
        # The errors after that step only follow from it, so they do not overrule its line.
        seen = next((each for each in found if each.likely or each.signature.rule == "command-not-found"), None)
    finding = _known(job, seen, quotes) if seen else _unknown(job, found, quotes)
    if command and job.cause == Cause.EXIT:
        finding = with_slip(finding, command)
    if command and run_files:
        finding = with_faulty_input(finding, job, command, quotes, run_files)
    severity: Severity = "warning" if job.disputed else "error"
    finding = replace(finding, severity=severity, calls=_calls(job), override=_override(job, finding.rule))
    return with_own_limit(finding, job, command) if command and not (seen and seen.signature.kill) else finding


def _output_unread(job: Evidence, quotes: Quotes) -> Finding:
    """The command ended well, so its logs only mislead, unless they show that a glob's files were not linked."""
    for seen in matches(quotes.ends):
        if seen.signature.rule == "hard-link-refused" and "glob-" in seen.place.text:
            return replace(_known(job, seen, quotes), calls=_calls(job))
    message, help = job.detail or quotes.engine_message, general_signature("output-missing").help
    if "was changed while it ran" in message:
        help = "check that file, and restore it; if the command edits it, let it work on a copy, or run it in an image"
    return Finding("output-missing", "error", message, job.place, help, _calls(job), cause=_kind_of(message))


def _best_explanation(
    job: Evidence, seen: LogMatch | None, found: list[LogMatch], quotes: Quotes, command: FailedCommand | None
) -> LogMatch | None:
    """Prefers a known kill to the likeliest line of the logs, and a file that the job lacked to a vague line."""
    if job.cause in _RULES:
        seen = _of_kill(job, found)
    elif not seen or _may_hide_an_unseen_file(seen.signature):
        seen = unseen_file(quotes.ends.values(), job.in_container) or seen
    if not seen and job.exit_code == _NOT_FOUND:
        # The other programs of a pipe go on talking after the shell has missed one.
        seen = next((each for each in found if each.signature.rule == "command-not-found"), None)
    if seen and seen.signature.rule == "file-missing" and (option := _unknown_option_above(seen, found)):
        return option
    if command and (not seen or (seen.signature.loose and seen.signature.rule in _FOLLOW_AN_ABSENT_FILE)):
        return absent_file(quotes.ends.values(), command.folder, command.text) or seen
    return seen


def _unknown_option_above(seen: LogMatch, found: list[LogMatch]) -> LogMatch | None:
    """A program that goes on after an option that it does not know takes the option's value for a file."""
    above = seen.place.file, seen.place.line - 1
    return next((each for each in found if each.signature.rule == "option-unknown" and each.place[:2] == above), None)


def _shows_an_end(seen: LogMatch) -> bool:
    """Says whether this line of a log shows by itself that the job is over."""
    return seen.signature.kill or (seen.distance < 3 and bool(_FINAL.search(seen.place.text)))


def _may_hide_an_unseen_file(signature: Signature) -> bool:
    return (signature.vague or signature.loose) and signature.rule != "container-start-failed"


def _calls(job: Evidence) -> tuple[str, ...]:
    return (job.call,) if job.call else ()


def _kind_of(text: str) -> str:
    """Returns the message without what differs between the shards of a call."""
    return re.sub(r"/\S+|[0-9]+", "", text)


def _engine_gave_up(job: Evidence, quotes: Quotes) -> Finding | None:
    """Cromwell fails a job that it thinks has vanished. The job's `rc` or accounting may show that it had not."""
    gave_up = job.exit_code == _VANISHED or _GAVE_UP.search(quotes.engine_message)
    outcome = job.record.outcome if job.record else None
    if not gave_up or job.cause in _RULES:
        return None
    if job.exit_code == 0:
        truth = "its rc file says that it ended with 0"
    elif outcome in ("ok", "running"):
        truth = f"the scheduler has it as {'completed' if outcome == 'ok' else 'still there'}"
    else:
        return None
    message = f"Cromwell gave the job up as vanished, but {truth}"
    help = (
        "check-alive failed while the job was alive, as when the scheduler is busy, or the rc file was seen late;"
        " make check-alive succeed unless the job is certainly gone, and raise exit-code-timeout-seconds"
    )
    return Finding("engine-gave-up", "error", message, job.place, help, _calls(job), cause=message)


def _unended(job: Evidence, seen: LogMatch | None) -> Unchecked:
    if not job.call:
        return Unchecked("logs with no exit code", "their last lines show no failure", (job.place.file,))
    reason = "it may be running, or the scheduler killed it"
    if seen:
        reason += f"; its log says: {seen.place.text.strip()}"
    return Unchecked("jobs with no exit code", reason, _calls(job))


def _of_kill(job: Evidence, found: list[LogMatch]) -> LogMatch:
    """The cause is known already. A line that shows it is better than the folder."""
    rule = _RULES[job.cause]
    shows_it = (each for each in found if each.signature.rule == rule and (each.likely or each.signature.alone))
    return next(shows_it, LogMatch(signature_of(rule), job.place))


def _known(job: Evidence, seen: LogMatch, quotes: Quotes) -> Finding:
    rule, message, help = seen.signature.rule, seen.signature.message, seen.signature.help
    if seen.signature.gpu and job.gpus == 0:
        rule, message = "gpu-not-requested", "the program needs a GPU, and the job was submitted without one"
        help = "ask for one in the spelling that the engine reads; `hpcsubmit lint --engine` shows which"
    elif seen.signature.gpu and job.gpu_passed is False:
        rule, message = "gpu-not-passed", "the job has a GPU, and its container was started without --nv"
        help = "add --nv where the engine starts the container"
    elif rule in ("out-of-memory", "time-limit") and job.asked:
        message += f" ({job.asked})"
    notes = list(quotes.notes(seen.place, with_last_lines=False))
    if job.cause == Cause.REFUSED and job.detail:
        notes.insert(0, Related(Place(""), job.detail))
    if job.exit_code == 0 and job.cause in _RULES:
        notes.insert(0, Related(Place(""), "the command still exited with 0, so its outputs may be cut short"))
    # The line often names the thing that is missing.
    specific = (
        rule.endswith(("-missing", "-not-found", "-denied", "-failed", "-unknown")) and not seen.signature.of_input
    )
    cause = f"{message} {re.sub(r'^/[^:]+:|[0-9]+', '', seen.place.text.strip())[-80:] if specific else ''}"
    quote = seen.place.text.strip()
    return Finding(rule, "error", message, seen.place, help, related=tuple(notes), cause=cause, quote=quote)


def _unknown(job: Evidence, found: list[LogMatch], quotes: Quotes) -> Finding:
    """No line shows a known cause, so the finding is what was said."""
    rule, place, help = "unknown-failure", job.place, ""
    if job.cause == Cause.REFUSED or quotes.refusal:
        rule, message = "submission-refused", job.detail or "\n".join(line.text for line in quotes.refusal)
        place = Place(quotes.refusal[-1].place.file) if quotes.refusal and not job.detail else place
    elif job.detail or (quotes.engine_message and not job.exit_code):
        message = job.detail or quotes.engine_message
    elif quotes.usage:
        return _usage_printed(job, quotes)
    else:
        return _unexplained_exit(job, found, quotes)
    if known := signature_in(message):
        rule, help = known.rule, known.help
    notes = tuple(quotes.notes(Place(""), with_last_lines=job.cause != Cause.REFUSED, said=message))
    return Finding(rule, "error", message, place, help, related=notes, cause=_kind_of(message))


def _usage_printed(job: Evidence, quotes: Quotes) -> Finding:
    first, *heading = quotes.usage
    message = "a program refused its arguments, and printed its usage"
    help = "compare the command with it: an input may be empty, or the program may be of another version"
    notes = tuple(Related(Place(line.place.file), f"it then said: {line.text}") for line in heading)
    cause = f"{job.call} {_kind_of(first.text)}"
    return Finding("wrong-arguments", "error", message, first.place, help, related=notes, cause=cause, quote=first.text)


def _unexplained_exit(job: Evidence, found: list[LogMatch], quotes: Quotes) -> Finding:
    code, words = job.exit_code, quotes.last_words
    if code is not None:
        what, help = f"exited with {code}", _EXIT_HINTS.get(code, "read the task's stderr")
    elif job.cause == Cause.LOST:
        what, help = "ended with no exit code", "the scheduler may have killed it"
    else:
        what, help = "failed", ""
    if job.may_accept and code and code not in _EXIT_HINTS:
        help += f"; if its continueOnReturnCode allows {code}, it has not failed"
    notes = list(quotes.notes(Place(""), with_last_lines=True))
    for earlier in found[:1]:
        if earlier.place.text.strip() not in (line.text for line in words):
            notes.append(Related(Place(earlier.place.file), f"earlier, it went on after: {earlier.place.text.strip()}"))
    place = Place(words[-1].place.file) if words else job.place
    cause = f"{job.call} {code} {_kind_of(words[-1].text) if words else ''}"
    message = f"the job {what}; the cause is not known"
    return Finding("unknown-failure", "error", message, place, help, related=tuple(notes), cause=cause)


def _override(job: Evidence, rule: str) -> tuple[tuple[str, str | int], ...]:
    if not job.asked:
        return ()
    if rule == "out-of-memory" and job.asked.memory_mib:
        return (("memory", exact_mib(2 * job.asked.memory_mib)),)
    if rule == "time-limit" and job.asked.time_minutes:
        return (("time", format_minutes(2 * job.asked.time_minutes)),)
    return (("gpus", 1),) if rule == "gpu-not-requested" else ()

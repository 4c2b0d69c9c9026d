"""Whether the parts of a Cromwell backend fit together: its submit command, the job's id, and its folder."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any, Literal

from hpcsubmit import schedulers
from hpcsubmit.engines.base import Objection
from hpcsubmit.engines.hocon import text_at
from hpcsubmit.engines.places import Places
from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.model.words import UNKNOWN
from hpcsubmit.schedulers.submit_command import SubmitCommand
from hpcsubmit.shell.parser import reached

FAULT = "backend-fault"
_OF_ONE_MACHINE = lazy_re(r"(/tmp|/var/tmp|/dev/shm)(/|$)")
OPEN = lazy_re(f"[$`{UNKNOWN}]")


def job_id_faults(config: Mapping[str, Any], command: SubmitCommand, code: str, places: Places) -> Iterator[Objection]:
    """Checks `job-id-regex`. Cromwell takes the first match in what the command prints, and needs exactly one group."""
    import regex

    pattern, place = text_at(config, "job-id-regex"), places.of_key("job-id-regex")
    lost = "Cromwell fails each call after its job is queued"
    answer = _answer_to(command)
    help = _pattern_advice(answer)
    if not pattern:
        yield Objection(f"{lost}: there is no `job-id-regex`", help, places.of_key("submit"), FAULT)
        return
    if UNKNOWN in pattern or "\\Q" in pattern:
        return
    try:
        compiled = regex.compile(pattern)
    except regex.error as error:
        yield Objection(f"{lost}: `job-id-regex` is no regular expression: {error}", help, place, FAULT)
        return
    if compiled.groups != 1:
        yield Objection(f"{lost}: `job-id-regex` needs one group, and has {compiled.groups}", help, place, FAULT)
        return
    printed = _echoed_by(code)
    if not printed and _hides_the_answer(command, code):
        yield Objection(f"{lost}: the submit command prints no id", "let the scheduler's answer through", place, FAULT)
    may_echo_the_id = any(OPEN.search(line) or compiled.search(line) for line in printed)
    if not answer or not command.answer_is_output or may_echo_the_id:
        return
    example, outcome = answer.format(id=12345), _tried_on(answer, compiled)
    if outcome == "no match":
        yield Objection(f"{lost}: `job-id-regex` does not match `{example}`", help, place, FAULT)
    elif outcome == "wrong part":
        message = f"`job-id-regex` does not take the id from `{example}`, so jobs can be neither watched nor cancelled"
        yield Objection(message, help, place, FAULT, "error" if "exit-code-timeout-seconds" in config else "warning")


def _answer_to(command: SubmitCommand) -> str:
    """Returns what the scheduler prints for this command, with `{id}` for the job's id. It is empty if unknown."""
    answer = schedulers.get(command.scheduler).answer
    return "{id}" if answer.bare_flag and answer.bare_flag in command.words else answer.form


def _pattern_advice(answer: str) -> str:
    if not answer:
        return ""
    fixed_start = re.split("[.]| [(i]", answer)[0]
    pattern = fixed_start.format(id="(\\\\d+)")
    return f'write job-id-regex = "{pattern}"'


def _echoed_by(code: str) -> list[str]:
    return [each.line for each in reached(code) if each.program in ("echo", "printf") and not each.diverted]


def _hides_the_answer(command: SubmitCommand, code: str) -> bool:
    """Says whether the code is one command, which is told to be quiet or whose output is thrown away."""
    is_quiet = any(flag in command.words for flag in schedulers.get(command.scheduler).answer.quiet_flags)
    is_discarded = bool(re.search(r"(?<!2)> */dev/null( 2>&1)?\s*\Z", code))
    return (is_quiet or is_discarded) and len(reached(code)) == 1


def _tried_on(answer: str, pattern: Any) -> Literal["fits", "no match", "wrong part"]:
    """Tries a compiled pattern on the scheduler's answer, with ids of four to nine digits."""
    ids = ["123456789"[:digits] for digits in range(4, 10)]
    # The pattern may go on with the name of the site's own server, which is not known here.
    if answer.endswith(".server") and any(pattern.match(f"{job_id}.", partial=True) for job_id in ids):
        return "fits"
    found = {job_id: match for job_id in ids if (match := pattern.search(answer.format(id=job_id)))}
    if not found:
        return "no match"
    for job_id, match in found.items():
        taken = (match[1] or "").strip()
        if taken.partition(".")[0] == job_id:
            return "fits"
    return "wrong part"


def root_faults(config: Mapping[str, Any], places: Places) -> Iterator[Objection]:
    if _OF_ONE_MACHINE.match(root := text_at(config, "root")):
        message = f"Cromwell writes the jobs' scripts into {root}, which is another folder on each node"
        yield Objection(message, "put `root` on a shared file system", places.of_key("root"), FAULT, "warning")


def command_line_faults(command: SubmitCommand, code: str, places: Places) -> Iterator[Objection]:
    strays = [each.words[0].text for each in reached(code) if re.match(r"--?\w", each.words[0].text)]
    if strays and not re.search(r"\\[ \t]+\n", code):  # that has a finding of its own
        flag = strays[0].partition("=")[0]
        message = f"the shell takes `{flag}` for a new command, since the one before it has ended"
        help = "end the line before with a backslash, and put no comment or empty line between them"
        yield Objection(message, help, places.of(rf"^\s*({re.escape(flag)})"), FAULT)
    elif "script" not in " ".join([code, *command.words, *(each.line for each in command.job)]):
        message = "the job never runs the task: the submit command does not use `${script}`"
        yield Objection(message, "submit ${script}, or run it in the job", places.of(r"\bsubmit[\w-]*"), FAULT)

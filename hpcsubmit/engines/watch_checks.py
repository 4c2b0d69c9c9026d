"""Whether a Cromwell backend can tell when a job has died, and can cancel one."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from hpcsubmit import schedulers
from hpcsubmit.engines.base import Objection
from hpcsubmit.engines.hocon import text_at
from hpcsubmit.engines.places import Places
from hpcsubmit.engines.provider_checks import FAULT
from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.schedulers.submit_command import SubmitCommand
from hpcsubmit.shell.parser import Invocation, reached

AWAITED = "dead-job-awaited"
WAITS = lazy_re(r"(?:^| )(--wait|-K|-sync y(?:es)?|(?:-W ?)?block=true)(?: |$)")
# Commands whose exit status says nothing of a job.
_ALWAYS_TRUE = frozenset({":", "cat", "cut", "echo", "head", "sacct", "sed", "tail", "true", "wc", "bhist"})
# With one of these, a check may tell a question that failed from a job that is gone.
_MAY_TELL_APART = lazy_re(r"2>&1|\|&|\|\||^\s*!|\b(for|while|until|if|case)\b")
# Cromwell has this many threads for submit commands on a machine with two cores.
_FEWEST_THREADS = 8


def _commands(config: Mapping[str, Any], key: str) -> tuple[Invocation, ...]:
    return reached(text_at(config, key).replace("${job_id}", "1"))


def _of_another_scheduler(
    config: Mapping[str, Any], key: str, command: SubmitCommand, places: Places
) -> Iterator[Objection]:
    own, programs = schedulers.get(command.scheduler), {each.program for each in _commands(config, key)}
    foreign = [name for other in schedulers.with_queues() for name in other.programs if name in programs]
    if foreign and programs.isdisjoint(own.programs):
        message = f"`{key}` runs {foreign[0]}, and the jobs are submitted to {own.title}"
        yield Objection(message, f"use {own.title}'s command", places.in_value(key).of_key(foreign[0]), FAULT)


def kill_faults(config: Mapping[str, Any], command: SubmitCommand, docker: bool, places: Places) -> Iterator[Objection]:
    key, title = "kill-docker" if docker else "kill", schedulers.get(command.scheduler).title
    yield from _of_another_scheduler(config, key, command, places)
    if not text_at(config, key):
        message = f"there is no `{key}`, so jobs go on running after their workflow is aborted"
        help = "give it the same value as `kill`" if docker else f"add it, with {title}'s command and ${{job_id}}"
        place = places.of_key("submit-docker" if docker else "submit")
        yield Objection(message, help, place, FAULT, "note" if docker else "warning")


def watch_faults(config: Mapping[str, Any], command: SubmitCommand, places: Places) -> Iterator[Objection]:
    wrong = [*_of_another_scheduler(config, "check-alive", command, places), *_wrong_qstat(config, command, places)]
    yield from wrong
    if waits := WAITS.search(" ".join(command.words)):
        yield from _held_threads(config, waits[1], places)
    elif not wrong:
        yield from _misjudged_jobs(config, schedulers.get(command.scheduler).check_alive, places)


def _wrong_qstat(config: Mapping[str, Any], command: SubmitCommand, places: Places) -> Iterator[Objection]:
    """Grid Engine's `qstat` takes a job's id only after `-j`, and that of PBS and Torque has no such option."""
    scheduler = schedulers.get(command.scheduler)
    needs_flag = scheduler.qstat_id_flag == "-j"
    # A qsub with no telling flag is only guessed to be Torque's.
    refuses_flag = scheduler.qstat_id_flag == "" and re.search("(nodes|select|walltime)=", " ".join(command.words))
    for each in _commands(config, "check-alive"):
        words = [word.text for word in each.words]
        if each.program == "qstat" and "1" in words and (refuses_flag if "-j" in words else needs_flag):
            title = scheduler.title
            message = f"{title} refuses `{each.line.replace(' 1', ' ID')}`, so Cromwell takes a running job for dead"
            help = f'write check-alive = "{scheduler.check_alive}"'
            yield Objection(message, help, places.in_value("check-alive").of_key("qstat"), FAULT, "warning")


def _held_threads(config: Mapping[str, Any], flag: str, places: Places) -> Iterator[Objection]:
    limit = str(config.get("concurrent-job-limit", ""))
    if not (limit.isdecimal() and int(limit) <= _FEWEST_THREADS):
        message = (
            f"with `{flag}` each job holds one of Cromwell's threads until it ends, "
            f"so as few as {_FEWEST_THREADS} jobs are submitted at a time"
        )
        help = "leave it out, and have `check-alive` and `exit-code-timeout-seconds` watch the jobs"
        yield Objection(message, help, places.of_key(flag), FAULT, "warning")


def _misjudged_jobs(config: Mapping[str, Any], advised: str, places: Places) -> Iterator[Objection]:
    check, waits = text_at(config, "check-alive"), "Cromwell waits for ever for a job that the scheduler has killed"
    place = places.of_key("check-alive" if check else "submit")
    commands = [each for each in _commands(config, "check-alive") if not each.captured]
    write = f'write check-alive = "{advised}"'
    queries = {name for each in schedulers.with_queues() for name in each.programs}
    if not check:
        help = f"{write}, and add `exit-code-timeout-seconds` if there is none"
        yield Objection(f"{waits}: there is no `check-alive`", help, place, AWAITED, "warning")
    elif "exit-code-timeout-seconds" not in config:
        message = f"{waits}: with no `exit-code-timeout-seconds`, `check-alive` runs only after a restart"
        yield Objection(message, "add exit-code-timeout-seconds = 120", place, AWAITED, "warning")
    elif commands and commands[-1].program in _ALWAYS_TRUE and not re.search(r"\b(exit|set|if)\b|\[|&&", check):
        message = f"{waits}: `check-alive` ends with {commands[-1].program}, which succeeds whatever the job's state"
        yield Objection(message, write, place, AWAITED, "warning")
    elif commands and commands[0].program in queries and not _MAY_TELL_APART.search(check):
        message = (
            f"`check-alive` takes one failed {commands[0].program} for a dead job, so a busy scheduler fails calls"
        )
        yield Objection(message, write, place, FAULT, "note")

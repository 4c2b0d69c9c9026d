"""How an attempt ended, from the task's files, the scheduler's log and its accounting."""

from collections.abc import Iterable
from pathlib import Path

from hpcsubmit.dispatch.journal import Attempt, Run
from hpcsubmit.dispatch.states import Cause, Ending
from hpcsubmit.failures import LogMatch, best_match, kill_in
from hpcsubmit.jobs import task_folder
from hpcsubmit.schedulers.client import AccountingRecord
from hpcsubmit.shell.limits import address_limit_mib
from hpcsubmit.system.files import read_ends

# By the rule of a log's signature.
CAUSES = {
    "out-of-memory": Cause.MEMORY,
    "time-limit": Cause.TIME,
    "node-failure": Cause.NODE,
    "preempted": Cause.PREEMPTED,
    "cancelled": Cause.CANCELLED,
}
# By the job script's own note.
_NOTED = {"memory": Cause.MEMORY, "signal": Cause.CANCELLED}


def from_files(run: Run, attempt: Attempt, code: int) -> Ending | None:
    """Returns the ending that the task's own files show.

    It is None if the scheduler may know better: the job may have been killed, or be in the queue again.
    """
    folder, alone = run.folder_of(attempt), attempt.batch.chunk == 1
    if seen := task_folder.kill_seen(folder):
        return Ending(Cause.MEMORY, code) if seen == "memory" else None
    if _accepts(folder, attempt, code) and (code <= 128 or attempt.batch.return_codes):
        return None if alone and kill_in_log(run, attempt) else Ending(Cause.OK, code)
    return None if alone or code > 128 else judged(run, attempt, code, None)


def judged(run: Run, attempt: Attempt, code: int | None, record: AccountingRecord | None) -> Ending:
    """Works out how an attempt that is over has ended, from its exit code, its logs and accounting."""
    folder = run.folder_of(attempt)
    signalled = task_folder.kill_seen(folder) == "signal"
    was_cut_short = code is None or code > 128 or signalled
    # In a chunk, the job's end is that of the task which it cut short.
    shares_end = was_cut_short or attempt.batch.chunk == 1
    seen = best_match([run.log_of(attempt), folder / "stderr"] if shares_end else [folder / "stderr"])
    cause = CAUSES.get(seen.signature.rule) if seen else None
    if seen and cause == Cause.MEMORY and not seen.signature.kill and _limits_its_own_memory(folder, attempt):
        cause = None
    if shares_end:
        logged = kill_in_log(run, attempt)
        recorded = kill_in_record(record) or _limit_reached(run, attempt, record)
        cause = _most_exact(logged, recorded, cause)
    if was_cut_short and attempt in run.withdrawn:
        cause = Cause.CANCELLED
    if code is None and cause != Cause.CANCELLED and _was_never_reached(run, attempt):
        return Ending(Cause.UNSTARTED)
    node = node_of(folder, record)
    if cause:
        return Ending(cause, code, suspect=node if cause == Cause.NODE else None)
    if signalled:
        return Ending(Cause.CANCELLED, code, "its job was sent a signal")
    if code is not None and _accepts(folder, attempt, code):
        return Ending(Cause.OK, code)
    suspect = node if _may_be_the_nodes_fault(run, attempt, record, seen) else None
    return Ending(Cause.LOST if code is None else Cause.EXIT, code, suspect=suspect)


def _limits_its_own_memory(folder: Path, attempt: Attempt) -> bool:
    """Says whether more memory could not help the command. A limit near the job's memory may be worked out from it."""
    return 2 * address_limit_mib(read_ends(folder / "command", 1 << 20)) < (attempt.batch.asked.memory_mib or 0)


def _was_never_reached(run: Run, attempt: Attempt) -> bool:
    """Says whether the job began its tasks, and ended before it came to this one."""
    return not task_folder.has_started(run.folder_of(attempt)) and job_started(run, attempt)


def _may_be_the_nodes_fault(run: Run, attempt: Attempt, record: AccountingRecord | None, seen: LogMatch | None) -> bool:
    """Says whether another node might run an attempt that has failed, and that nothing has killed."""
    # Unless the host's toolkit is bound into it, an image lacks nvcc on every node alike.
    if seen and "inside the image [nvcc-missing]" in seen.place.text and not run.setup.site.container.cuda:
        return False
    return bool(seen and seen.signature.node) or _fell_short(run, attempt, record)


def node_of(folder: Path, record: AccountingRecord | None) -> str:
    """Return the node that a task was given. The scheduler's name for it may differ from the node's own."""
    return (record.node if record else "") or task_folder.node(folder)


def failed_to_launch(run: Run, attempt: Attempt) -> bool:
    """Say whether the scheduler has written into the job's log that it could not start the script."""
    seen = best_match([run.log_of(attempt)])
    return bool(seen and seen.signature.rule == "cannot-start")


def _fell_short(run: Run, attempt: Attempt, record: AccountingRecord | None) -> bool:
    """Say whether a node had the job, and never got as far as the command. A job may also be deleted as it waits."""
    folder = run.folder_of(attempt)
    if task_folder.has_started(folder):
        return False
    return task_folder.script_failed(folder) or bool(record and record.outcome == "failed" and record.node)


def _limit_reached(run: Run, attempt: Attempt, record: AccountingRecord | None) -> Cause | None:
    """Judges a kill that accounting does not explain by what the job had asked for."""
    if not record or not record.unexplained_kill:
        return None
    job, by_address = attempt.batch.job, any("vmem" in name for name in run.setup.site.memory.resource)
    outcome = record.unexplained_kill.limit_reached(job.time_minutes, job.memory_mib, by_address)
    return Cause(outcome) if outcome != "failed" else None


def overruled(run: Run, attempt: Attempt, record: AccountingRecord | None) -> Cause | None:
    """Returns the kill that the scheduler has recorded for a task that seemed to end well."""
    cause = _most_exact(kill_in_log(run, attempt), kill_in_record(record))
    chunk = attempt.batch.tasks_of(attempt.index)
    if len(chunk) == 1:
        return cause
    # A time limit or a cancel harms no task that had ended. A memory kill that no task shows may have hit any.
    siblings = (each for task in chunk for each in run.attempts[task] if each.batch is attempt.batch)
    explained = any(each.ending and each.ending.cause == Cause.MEMORY for each in siblings)
    return cause if cause == Cause.MEMORY and not explained else None


def kill_of(folder: Path, logs: Iterable[Path], record: AccountingRecord | None) -> Cause | None:
    """Returns what certainly hit a task. `logs` and `record` are those of its job, if it had that job to itself."""
    noted, since = _NOTED.get(task_folder.kill_seen(folder)), task_folder.times(folder)[0] or 0
    return _most_exact(noted, *(CAUSES.get(kill_in(log, since)) for log in logs), kill_in_record(record))


def kill_in_log(run: Run, attempt: Attempt) -> Cause | None:
    started, _ = task_folder.times(run.folder_of(attempt))
    return CAUSES.get(kill_in(run.log_of(attempt), started or 0))


def kill_in_record(record: AccountingRecord | None) -> Cause | None:
    return Cause(record.outcome) if record and record.outcome in CAUSES.values() else None


def job_started(run: Run, attempt: Attempt) -> bool:
    """Says whether the first task of its job has been reached."""
    first = run.folder / attempt.batch.folder_at(((attempt.index or 1) - 1) * attempt.batch.chunk)
    return task_folder.has_started(first) or task_folder.exit_code(first) is not None


def _most_exact(*causes: Cause | None) -> Cause | None:
    """Schedulers say "cancelled" of any job that they end."""
    known = [cause for cause in causes if cause]
    return next((cause for cause in known if cause != Cause.CANCELLED), known[0] if known else None)


def _accepts(folder: Path, attempt: Attempt, code: int) -> bool:
    codes = attempt.batch.return_codes
    return (code in codes or not codes) and not (code and task_folder.script_failed(folder))

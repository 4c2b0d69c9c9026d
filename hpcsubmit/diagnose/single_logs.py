"""Logs that stand alone, as a leader's does. They have no exit code, so their last lines must show the failure."""

import re
import shutil
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path

from hpcsubmit.diagnose.failed import Evidence, read_report
from hpcsubmit.diagnose.quotes import ENGINE_FAILURE, REFUSAL
from hpcsubmit.dispatch.endings import kill_of
from hpcsubmit.dispatch.states import Cause, State
from hpcsubmit.failures import REACH, best_match
from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.model.source import Place
from hpcsubmit.schedulers.client import AccountingRecord, Client
from hpcsubmit.sites.catalog import plain_site
from hpcsubmit.system.files import shown
from hpcsubmit.system.log_lines import Level, Line, last_lines, level_of

_SLURM_LOG = lazy_re(r"slurm-(\d+)(?:_(\d+))?\.(?:out|err)")
_SUCCESS = lazy_re(r"workflow finished with status 'Succeeded'|^Successfully completed\.|Cromwell finished success")
_QUOTES_A_FAILURE = lazy_re(
    r"(PID|SHARD_IDX)=.*, RC=-?[1-9]|^STDERR_CONTENTS=|^Execution halted$|exited with return code -?[1-9]"
    r"|evaluation failed for|\bfailed \(during |returned non-zero exit status|died with signal \d"
)
_LAST_WORDS = 3


def single_logs(logs: Sequence[Path]) -> Iterator[Evidence]:
    """The two streams of one job count as one."""
    jobs: dict[Path, list[Path]] = {}
    for log in sorted(logs, key=lambda log: not re.search(r"\.(err|e\d[\d.-]*|ER)$", log.name)):
        jobs.setdefault(log.with_name(re.sub(r"\.(out|err|OU|ER|[oe](?=\d[\d.-]*$))", ".", log.name)), []).append(log)
    records = _records(logs)
    for same in jobs.values():
        record = records.get(same[0])
        evidence = Evidence(call="", place=Place(shown(same[0])), logs=same, record=record)
        if record and record.outcome == "running":
            evidence.state = State.RUNNING
        else:
            evidence.exit_code = record.exit_status if record and record.outcome == "failed" else None
            read_report(evidence)
            evidence.cause = kill_of(same[0], same, record) or evidence.cause or _cause(same, record)
        yield evidence


def _cause(logs: Sequence[Path], record: AccountingRecord | None) -> Cause | None:
    """Returns how the job of these logs ended, by the surest sign that there is, or None if there is no sign."""
    if record and record.outcome == "failed":
        return Cause.EXIT
    ends = [last_lines(log) for log in logs]
    if verdict := _engine_verdict(ends):
        return verdict
    last = [line for end in ends for line in end[-1 if record else -_LAST_WORDS :]]
    if any(line.level == Level.ERROR or line.is_crash or REFUSAL.search(line.text) for line in last):
        return Cause.EXIT
    if record:
        return Cause.OK
    if any(_ends_in_a_complaint(end) for end in ends if end) or _ends_in_a_known_cause(logs):
        return Cause.EXIT
    return None


def _ends_in_a_complaint(lines: Sequence[Line]) -> bool:
    """Says whether a log ends in a program's complaint, or in what an exception or an engine quotes of a failed one."""
    if lines[-1].is_complaint:
        return True
    last = [line for line in lines if not line.in_usage][-REACH[Level.WARNING] :]
    # A program that logs its progress again has gone on after the failure.
    since_progress = takewhile(lambda line: line.level != Level.HARMLESS, reversed(last))
    return any(_QUOTES_A_FAILURE.search(line.text) for line in (last[-1:] + list(since_progress)))


def _engine_verdict(ends: Sequence[Sequence[Line]]) -> Cause | None:
    """Returns an engine's last word on its workflow. It goes on to shut down, and a log may hold several starts."""
    verdicts = [line for end in ends for line in end if ENGINE_FAILURE.search(line.text) or _SUCCESS.search(line.text)]
    if not verdicts:
        return None
    return Cause.OK if _SUCCESS.search(verdicts[-1].text) else Cause.EXIT


def _ends_in_a_known_cause(logs: Sequence[Path]) -> bool:
    seen = best_match(logs)
    if not seen or seen.is_warning:
        return False
    # Programs remark on their inputs and options, and go on.
    is_remark = seen.signature.logs_only and level_of(seen.place.text) != Level.ERROR
    return seen.distance <= (0 if is_remark else REACH[Level.WARNING])


def _records(logs: Sequence[Path]) -> dict[Path, AccountingRecord]:
    """Only Slurm's logs say by their name which scheduler to ask."""
    named = {log: found for log in logs if (found := _SLURM_LOG.fullmatch(log.name))}
    if not named or not shutil.which("sacct"):
        return {}
    client = Client(plain_site("slurm").site, timeout=15)
    known = {(each.id, each.index): each for each in client.accounting(sorted({each[1] for each in named.values()}))}
    records = {}
    for log, found in named.items():
        record, written = known.get((found[1], int(found[2]) if found[2] else None)), log.stat().st_mtime
        # Ids come round again, and a log may come from another cluster.
        if record and record.started and record.started - 60 <= written <= (record.ended or written) + 60:
            records[log] = record
    return records

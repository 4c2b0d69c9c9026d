"""bsub, bjobs and bkill, with only the options that IBM's LSF and openlava share."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.schedulers import commands
from hpcsubmit.schedulers.arrays import Array
from hpcsubmit.schedulers.commands import AccountingRecord, Commands, Outcome, QueueEntry, QueueState, answer

_NONE = r"No (unfinished |matching )?job found|is not found"
_ROW = lazy_re(r"^([0-9]+) +\S+ +([A-Z]+) +\S+ +\S+ (.*)", re.M)
_REASONS: dict[str, Outcome] = {
    "MEMLIMIT": "memory", "SWAP": "memory", "RUNLIMIT": "time", "CPULIMIT": "time", "DEADLINE": "time",
    "OWNER": "cancelled", "FORCE_OWNER": "cancelled", "ADMIN": "cancelled", "FORCE_ADMIN": "cancelled",
    "PREEMPT": "preempted", "ZOMBIE": "node", "HOST": "node", "PRE_EXEC_FAIL": "node", "CWD_NOTEXIST": "node",
    "RC_RECLAIM": "preempted", "WINDOW": "preempted", "LOAD": "preempted",
}  # fmt: skip
# LSF has lost touch with the host of an UNKWN job, which may still end well. A ZOMBI job it has written off.
_STATES: dict[str, QueueState] = {
    "PEND": "queued", "PSUSP": "queued", "WAIT": "queued", "PROV": "queued", "UNKWN": "unknown", "ZOMBI": "stuck",
}  # fmt: skip
_OUT_OF_TIME = 140  # 128 + SIGUSR2, which is all that openlava tells


class LsfCommands(Commands):
    """LSF's commands."""

    harmful = "BSUB_(QUIET2?|BLOCK|CHK_RESREQ)"
    verdict = "Request aborted by esub.*"

    def submit(self, script: Path, text: str, cwd: Path, array: Array | None) -> str:
        # Given the script's name, bsub would not read its directives.
        return self.submitted_id(self.ask("bsub", stdin=text), r"Job <([0-9]+)> is submitted")

    def queue(self, ids: Sequence[str], everything: bool) -> Iterator[QueueEntry]:
        for job, word, name, index in self._table():
            if word not in ("DONE", "EXIT"):
                elements = None if index is None else frozenset([index])
                reason = "" if word in ("PEND", "RUN") else word
                yield QueueEntry(job, name, _STATES.get(word, "running"), elements, reason, node_fault=word == "ZOMBI")

    def explain(self, waiting: Sequence[QueueEntry]) -> Iterator[QueueEntry]:
        ids = list(dict.fromkeys(entry.id for entry in waiting))
        histories = {job: history for job, _, status, history in self._long(ids) if status == "PEND"}
        for entry in waiting:
            history = histories.get(entry.id, "")
            if found := re.search(r"PENDING REASONS:\n((?: *\S.*\n)+)", history):
                reason = " ".join(found[1].split()).rstrip(";")
                never = "never satisfied" in reason or self._fits_no_host(history, reason)
                start = re.search(r"ESTIMATION:\n(.*): Estimated", history)
                state: QueueState = "stuck" if never else "queued"
                yield entry._replace(state=state, reason=reason, start=commands.moment(start and start[1]))

    def _fits_no_host(self, history: str, reason: str) -> bool:
        """LSF gives the same reason whether memory is in use or no host has that much."""
        asked = re.search(r"rusage\[[^]]*\bmem=([0-9.]+[A-Za-z]?)", history)
        if not asked or "(mem)" not in reason:
            return False
        hosts = [row.split() for row in self.ask("lshosts", "-w").stdout.splitlines()[1:]]
        sizes = [commands.mib(row[5], bare="m") for row in hosts if len(row) > 7 and row[7] != "No"]
        # A bare number is in MB, or in a larger unit. A host that is down shows no size, and may be the one.
        needed = commands.mib(asked[1], bare="m") or 0
        return bool(sizes) and all(size and size < needed for size in sizes)

    def finished(self, name: str, script: str) -> list[str]:
        return sorted((job for job, _, own, _ in self._table("-a") if own == name), key=lambda job: (len(job), job))

    def _table(self, *options: str) -> Iterator[tuple[str, str, str, int | None]]:
        result = self.ask("bjobs", "-w", "-u", self.user, *options)
        text = answer(result, _NONE)
        rows = _ROW.findall(text)
        # Some releases exit with 0 after giving up on the daemon.
        if not rows and not re.search(_NONE, text + result.stderr):
            raise commands.unreadable("bjobs", text + result.stderr)
        for job, word, rest in rows:
            # The hosts, which a waiting job may lack; the name; and a time of three words, or four with the year.
            words = rest.split()
            words = words[: -4 if words[-1:] and words[-1].isdigit() else -3]
            name = " ".join(words[len(words) > 1 :])
            element = re.fullmatch(r"(.*)\[([0-9]{1,18})\]", name)
            yield job, word, element[1] if element else name, int(element[2]) if element else None

    def accounting(self, ids: Sequence[str]) -> Iterator[AccountingRecord]:
        return (_record(*parts) for parts in self._long(ids))

    def _long(self, ids: Sequence[str]) -> Iterator[tuple[str, int | None, str, str]]:
        """Yields each job's id, index, status and history."""
        text = answer(self.ask("bjobs", "-a", "-l", *ids), _NONE)
        # Lines are wrapped in mid-word, and a space at the fold may be lost.
        for part in re.split(r"^(?=Job (?:Id )?<)", re.sub(r"\n {21}", "", text), flags=re.M):
            if match := re.match(r"Job (?:Id )?<([0-9]+)(?:\[([0-9]{1,18})\])?>.*?Status ?<(\w+)>.*", part):
                yield match[1], int(match[2]) if match[2] else None, match[3], part[match.end() :]

    def cancel(self, ids: Sequence[str]) -> None:
        answer(self.ask("bkill", *ids), "already finished|No matching job|is being terminated|in progress")


def _record(job: str, index: int | None, status: str, history: str) -> AccountingRecord:
    def find(pattern: str) -> str | None:
        match = re.search(pattern.replace(" ", r"\s*"), history, re.M)
        return match and match[1]

    def when(event: str) -> float | None:
        return commands.moment(find(rf"^(\w{{3}}\s[\w\s:]{{15,20}}): (?:\[\d+\] )?(?:{event})"))

    code, signal = find(r"Exited with exit code (\d{1,3})"), find(r"Exited by (?:LSF )?signal (\d{1,2})")
    exit_status = 0 if status == "DONE" else None
    if status != "DONE" and (code or signal):
        exit_status = int(code) if code else 128 + int(signal or 0)
    reason = find("TERM_([A-Z_]+)")
    outcome: Outcome = "ok" if status == "DONE" else "running"
    if status == "ZOMBI":
        outcome = "node"
    elif status == "EXIT":
        late = exit_status == _OUT_OF_TIME and "RUNLIMIT" in history
        outcome = _REASONS.get(reason or "", "time" if late else "failed")
    return AccountingRecord(
        job,
        index,
        outcome,
        exit_status=exit_status,
        peak_memory_mib=commands.mib(find(r"MAX MEM: ([\d.]+ \w)")),
        cpu_seconds=commands.number(find(r"CPU time used is ([\d.]+)")),
        submitted=when("Submitted"),
        started=when("[Ss]tarted"),
        ended=when("Done|Exited|Completed"),
        detail=f"{status} TERM_{reason}" if reason else status,
        node=find(r"(?:[Ss]tarted|[Dd]ispatched)[^<\n]*<(?:\d+\*)?([\w.-]+)>") or "",
    )


COMMANDS = LsfCommands

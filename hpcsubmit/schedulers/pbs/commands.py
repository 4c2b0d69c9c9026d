"""PBS Pro's qsub, qstat, qselect and qdel. Torque's differ only in what `torque.commands` overrides."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.schedulers import commands
from hpcsubmit.schedulers.arrays import Array
from hpcsubmit.schedulers.commands import AccountingRecord, Commands, Outcome, QueueEntry, QueueState, answer
from hpcsubmit.schedulers.pbs import listing

_ID = lazy_re(r"([0-9]+)(?:\[([0-9]{0,18})\])?(.*)")
_GONE = "Unknown Job Id|nonexistent job|Job has finished|invalid state for job|Request invalid for state"
_NEVER = lazy_re("Can Never Run", re.I)
# PBS holds a job that its nodes have failed to start 21 times.
_UNLAUNCHED = lazy_re("too many failed attempts", re.I)
_DELETED = 271  # 256 + SIGTERM


class PbsCommands(Commands):
    """PBS Pro's commands."""

    harmful = "PBS_DPREFIX"
    # Without this, qstat and qselect leave out finished jobs.
    history: tuple[str, ...] = ("-x",)
    outcomes: Mapping[int, Outcome] = {
        -26: "memory", -27: "memory", -28: "time", -29: "time", -11: "node", -14: "node", -20: "node",
        _DELETED: "cancelled",
    }  # fmt: skip

    def submit(self, script: Path, text: str, cwd: Path, array: Array | None) -> str:
        return self.submitted_id(self.ask("qsub", str(script)), r"^([0-9]+(?:\[\])?(?:\.\S+)?)\s*$")

    def queue(self, ids: Sequence[str], everything: bool) -> Iterator[QueueEntry]:
        wanted = list(dict.fromkeys([*ids, *(self._select() if everything else ())]))
        for job, index, attributes in self._jobs(wanted):
            letter, comment = attributes.get("job_state", ""), attributes.get("comment", "")
            if letter not in ("C", "F", "X"):
                elements = None if index is None else frozenset([index])
                name = self.own_name(attributes.get("Job_Name", ""), index)
                if letter in "BERSU":
                    yield QueueEntry(job, name, "running", elements)
                elif _UNLAUNCHED.search(comment):
                    yield QueueEntry(job, name, "stuck", elements, comment, node_fault=True)
                else:
                    state: QueueState = "stuck" if _NEVER.search(comment) else "queued"
                    start = commands.moment(attributes.get("estimated.start_time"))
                    yield QueueEntry(job, name, state, elements, comment, start)

    def accounting(self, ids: Sequence[str]) -> Iterator[AccountingRecord]:
        for job, index, attributes in self._jobs(ids, *self.history):
            value = attributes.get
            code = commands.number(value("Exit_status", value("exit_status")))
            status = None if code is None else int(code)
            outcome: Outcome
            if value("job_state") not in ("C", "F", "X"):
                outcome, status = "running", None
            elif status is None or (value("substate") == "91" and status not in self.outcomes):
                outcome, status = "cancelled", status or None  # a deleted job can show 0
            else:
                outcome = self.outcomes.get(status, "failed" if status else "ok")
            ended = commands.moment(value("obittime", value("comp_time", value("mtime"))))
            yield AccountingRecord(
                job,
                index,
                outcome,
                exit_status=None if status is None or status < 0 else status - 128 * (status > 256),
                peak_memory_mib=commands.mib(value("resources_used.mem")),
                cpu_seconds=commands.seconds(value("resources_used.cput")),
                submitted=commands.moment(value("ctime")),
                started=commands.moment(value("stime", value("start_time"))),
                ended=None if outcome == "running" else ended,
                detail="; ".join(filter(None, (value("comment"), f"exit status {status}" if status else ""))),
                node=value("exec_host", "").partition("/")[0],
            )

    def finished(self, name: str, script: str) -> list[str]:
        return self._select(*self.history, "-N", name)

    def cancel(self, ids: Sequence[str]) -> None:
        # Given an array and an id that it does not know, OpenPBS's qdel can exit with 0 and delete nothing.
        if unfinished := list(dict.fromkeys(job.id for job in self.queue(ids, everything=False))):
            answer(self.ask("qdel", *unfinished), _GONE)

    def own_name(self, name: str, index: int | None) -> str:
        """Returns the name that the job was given."""
        return name

    def _select(self, *options: str) -> list[str]:
        text = answer(self.ask("qselect", "-u", self.user, *options), "not configured to maintain job history")
        if not all(map(_ID.fullmatch, text.split())):
            raise commands.unreadable("qselect", text)
        return list(dict.fromkeys(re.sub(r"\[[0-9]+\]", "[]", word) for word in text.split()))

    def _jobs(self, ids: Sequence[str], *options: str) -> Iterator[tuple[str, int | None, dict[str, str]]]:
        """Yields each job and element. An array is itself listed only if none of its elements is."""
        # The server's name is not always spelt as qsub spelt it.
        spelt = {match[1]: job for job in reversed(ids) if (match := _ID.fullmatch(job))}
        for batch in commands.batches(ids):
            jobs = listing.parse(answer(self.ask("qstat", "-f", "-t", *options, *batch), _GONE), "Job Id: ")
            found = [(match, attributes) for job, attributes in jobs.items() if (match := _ID.fullmatch(job))]
            arrays = {match[1] for match, _ in found if match[2]}
            for match, attributes in found:
                if match[1] in spelt and (match[2] or match[1] not in arrays):
                    yield spelt[match[1]], int(match[2]) if match[2] else None, attributes


COMMANDS = PbsCommands

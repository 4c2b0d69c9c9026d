"""sbatch, squeue, sacct and scancel. A job on a cluster that was chosen with --clusters has the id `ID;CLUSTER`."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.schedulers import commands
from hpcsubmit.schedulers.arrays import Array
from hpcsubmit.schedulers.commands import AccountingRecord, Commands, Outcome, QueueEntry, QueueState, answer
from hpcsubmit.schedulers.slurm import hopeless

# Each SBATCH_ variable beats the directives that start like this.
_OVERRIDES = {
    "ACCOUNT": "--account|-A", "CONSTRAINT": "--constraint|-C", "CPUS_PER_GPU": "--cpus-per|-c", "ERROR": "--output|-o",
    "GPUS": "--gres|--gpus|-G", "GPUS_PER_NODE": "--gres|--gpus|-G", "GPUS_PER_TASK": "--gres|--gpus|-G",
    "GRES": "--gres", "JOB_NAME": "--job-name|-J", "MEM_PER_CPU": "--mem", "MEM_PER_GPU": "--mem",
    "MEM_PER_NODE": "--mem", "OUTPUT": "--output|-o", "PARTITION": "--partition|-p", "QOS": "--qos|-q",
    "TIMELIMIT": "--time|-t", "ARRAY_INX": "", "WAIT": "",
}  # fmt: skip
# These say how to reach the cluster. Every other SLURM_ variable describes the job that we are running in.
_KEPT = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT", "SLURM_SACK_SOCKET")
_SCANCEL_FILTERS = ("ACCOUNT", "BATCH", "INTERACTIVE", "NAME", "PARTITION", "QOS", "STATE", "USER", "WCKEY")
# With these reasons, a job will never start in the partition and the QOS that Slurm looked at last.
_UNSUITED = lazy_re(
    r"Partition(TimeLimit|NodeLimit|Config)|BadConstraints|Max\w*Per(Job|Node|Limit)|^QOSMin"
    r"|(Account|QOS)NotAllowed|not.permitted.to.use.this.partition"
)
# Slurm holds a job after a node has failed to launch it, as when its Prolog fails.
_UNLAUNCHED = lazy_re("requeued.held|MaxRequeue")
_WAITING = ("PENDING", "REQUEUED", "REQUEUE_HOLD", "REQUEUE_FED", "RESV_DEL_HOLD", "SPECIAL_EXIT")
_OUTCOMES: dict[str, Outcome] = {
    "COMPLETED": "ok", "FAILED": "failed", "OUT_OF_MEMORY": "memory", "TIMEOUT": "time", "DEADLINE": "time",
    "CANCELLED": "cancelled", "NODE_FAIL": "node", "BOOT_FAIL": "node", "PREEMPTED": "preempted",
}  # fmt: skip
_FIELDS = "JobID,State,ExitCode,MaxRSS,TotalCPU,Submit,Start,End,ReqMem,Partition,NodeList"
# The same columns from squeue, as far as it has them.
_QUEUE_FIELDS = "%i|%T|0:0|||%V|%S|%e||%P|%N"
_QUEUE_FORMAT = "%F|%K|%T|%r|%S|in %P %q|%j"
_QUEUE_ROW = lazy_re(
    r"^([0-9]+)\|([^|\n]*)\|([A-Z_]+)\|([^|\n]*)\|(?:([0-9]{9,}|N/A|Unknown)\|)?(?:in ([^|\n]*)\|)?(.*)", re.M
)
_CLUSTER_FLAG = lazy_re(r"^#SBATCH\b.*\s(?:--clusters?[= ]|-M ?)([\w,.-]+)", re.M)


class SlurmCommands(Commands):
    """Slurm's commands."""

    # A check of the environment reports these variables. `drops` decides which ones a submission goes without.
    harmful = (
        rf"SBATCH_({'|'.join(_OVERRIDES)})"
        r"|SLURM_((MEM|CPUS|TRES|NTASKS)_PER_\w+|(CPU|MEM)_BIND\w*|GPUS\w*|ARRAY_TASK_ID|NTASKS|HINT|EXPORT_ENV)"
    )
    dry_run_command = ("sbatch", "--test-only")
    verdict = "(?:Batch job submission failed|allocation failure): .*"
    query_variables = {  # noqa: RUF012
        "SLURM_BITSTR_LEN": "0",  # or long lists of indexes are cut short
        "SLURM_TIME_FORMAT": "%s",
        **dict.fromkeys(f"SCANCEL_{name}" for name in _SCANCEL_FILTERS),
    }

    def drops(self, variable: str, script: str) -> bool:
        """Says whether to submit without a variable: it would beat a directive, or describes the job around us."""
        if not variable.startswith("SBATCH_"):
            return variable.startswith("SLURM_") and variable not in _KEPT
        name = variable.removeprefix("SBATCH_")
        if name == "CLUSTERS":
            return bool(_CLUSTER_FLAG.search(script))
        flags = _OVERRIDES.get(name, re.escape(f"--{name.lower().replace('_', '-')}"))
        return not flags or bool(re.search(rf"^#SBATCH\b.*\s({flags})", script, re.M))

    def submit(self, script: Path, text: str, cwd: Path, array: Array | None) -> str:
        result = self.ask("sbatch", "--parsable", str(script))
        job = self.submitted_id(result, r"^(?:Submitted batch job )?([0-9]+(?:;\S+| on cluster \S+)?)\s*$")
        job = job.replace(" on cluster ", ";")
        return job if _chosen_clusters(text) else job.partition(";")[0]

    def dry_run(self, script: Path) -> tuple[bool | None, str]:
        """Returns whether Slurm would take the job, and what it said. The answer is None if it is only busy now."""
        result = self.answered(self.ask(*self.dry_run_command, str(script)))
        busy = not result.ok and re.search("are busy|down, drained|MaxSubmit", result.stderr)
        return None if busy else result.ok, result.complaint if result.ok else commands.whole_complaint(result)

    def queue(self, ids: Sequence[str], everything: bool) -> Iterator[QueueEntry]:
        """Yields all of this user's unfinished jobs, even without `everything`. The ids only choose the clusters."""
        for cluster in _by_cluster(ids) or _chosen_clusters("") or [""]:
            rows = self._rows("--all", *_flag(cluster))
            # In a federation, a job is REVOKED at home while a sibling has it. With --all, the sibling's row is hidden.
            if revoked := {job for job, _, word, *_ in rows if word == "REVOKED"}:
                siblings = {row[0]: row for row in self._rows("--federation") if row[0] in revoked}
                rows = [siblings.get(row[0], row) for row in rows]
            yield from (_entry(_joined(job, cluster), *rest) for job, *rest in rows if rest[1] not in _OUTCOMES)

    def _rows(self, *options: str) -> list[tuple[str, ...]]:
        result = self.ask("squeue", "--noheader", *options, f"--user={self.user}", f"--format={_QUEUE_FORMAT}")
        text = re.sub(r"^CLUSTER: .*", "", answer(result), flags=re.M)
        rows = _QUEUE_ROW.findall(text)
        if text.strip() and not rows:
            raise commands.unreadable("squeue", text)
        return rows

    def explain(self, waiting: Sequence[QueueEntry]) -> Iterator[QueueEntry]:
        proofs = cache(lambda cluster: hopeless.hopeless_jobs(self.ask, _flag(cluster)))
        for entry in waiting:
            job, _, cluster = entry.id.partition(";")
            is_suspect = hopeless.SHARED_LIMITS.match(entry.reason) or _UNSUITED.search(entry.reason)
            if is_suspect and (proof := proofs(cluster).get(job)):
                yield entry._replace(state="stuck", reason=f"{entry.reason}: {proof}")

    def accounting(self, ids: Sequence[str]) -> Iterator[AccountingRecord]:
        for cluster, numbers in _by_cluster(ids).items():
            options = ("--noheader", "--parsable2", f"--jobs={','.join(numbers)}", f"--format={_FIELDS}")
            result = self.ask("sacct", *options, *(_flag(cluster) or ["--federation"]))
            if "accounting storage is disabled" in result.stderr:
                yield from self._lately_ended(cluster)
            else:
                yield from _records(answer(result), cluster)

    def _lately_ended(self, cluster: str) -> Iterator[AccountingRecord]:
        """Asks the controller, which remembers for some minutes how a job has ended.

        Failed jobs are left out, since squeue's format has no exit code.
        """
        states = ",".join(state for state in _OUTCOMES if state != "FAILED")
        mine = ("--noheader", "--all", f"--user={self.user}", *_flag(cluster))
        return _records(answer(self.ask("squeue", *mine, f"--states={states}", f"--format={_QUEUE_FIELDS}")), cluster)

    def finished(self, name: str, script: str) -> list[str]:
        """Returns the ids of this user's recent jobs of that name, on the clusters that the script may go to."""
        found = []
        for cluster in _chosen_clusters(script) or [""]:
            # The controller knows a job at once, and for some minutes; accounting knows it later, if at all.
            mine = ("--noheader", f"--user={self.user}", f"--name={name}", *_flag(cluster))
            text = answer(self.ask("squeue", *mine, "--all", "--states=all", "--format=%F|%j"))
            recent = ("--allocations", "--parsable2", "--starttime=now-7days", "--format=JobID,JobName")
            text += self.ask("sacct", *mine, *recent, *(() if cluster else ["--federation"])).stdout
            numbers = re.findall(rf"^([0-9]{{1,18}})[^|\n]*\|{re.escape(name)}$", text, re.M)
            found += [_joined(job, cluster) for job in sorted(numbers, key=int)]
        return found

    def cancel(self, ids: Sequence[str]) -> None:
        for cluster, numbers in _by_cluster(ids).items():
            answer(self.ask("scancel", *_flag(cluster), *numbers), "Invalid job id specified|already complet")

    def has_account(self, name: str) -> bool | None:
        accounts = answer(self.ask("sacctmgr", "-nP", "show", "assoc", f"user={self.user}", "format=account"))
        if name.lower() in accounts.lower().split():
            return True
        config = answer(self.ask("scontrol", "show", "config"))
        enforced = re.search(r"^AccountingStorageEnforce *=.*(associations|limits|qos|safe)", config, re.M)
        return False if enforced else None


def _chosen_clusters(script: str) -> list[str]:
    """Returns the clusters that a script may be sent to, if it or the environment says."""
    names = (_CLUSTER_FLAG.findall(script) or [os.environ.get("SBATCH_CLUSTERS") or os.environ.get("SLURM_CLUSTERS")])[
        -1
    ]
    return str(names).split(",") if names else []


def _by_cluster(ids: Sequence[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for job, _, cluster in (each.partition(";") for each in ids):
        groups.setdefault(cluster, []).append(job)
    return groups


def _flag(cluster: str) -> tuple[str, ...]:
    return (f"--clusters={cluster}",) if cluster else ()


def _joined(job: str, cluster: str) -> str:
    return f"{job};{cluster}" if cluster else job


def _entry(job: str, elements: str, word: str, reason: str, start: str, choices: str, name: str) -> QueueEntry:
    """`choices` are the job's partitions and QOSes."""
    indexes, reason = commands.indexes(elements), "" if reason == "None" else reason
    if word not in _WAITING:
        return QueueEntry(job, name, "running", indexes, reason)
    if _UNLAUNCHED.search(reason):
        return QueueEntry(job, name, "stuck", indexes, reason, node_fault=True)
    never = "NeverSatisfied" in reason or (_UNSUITED.search(reason) and "," not in choices)
    state: QueueState = "stuck" if never else "queued"
    return QueueEntry(job, name, state, indexes, reason, commands.moment(start))


def _records(text: str, cluster: str) -> Iterator[AccountingRecord]:
    jobs: dict[str, list[list[str]]] = {}
    for row in (line.split("|") for line in text.splitlines()):
        if len(row) >= _FIELDS.count(",") and row[1] != "REVOKED":
            jobs.setdefault(row[0].partition(".")[0], []).append(row)
    # An element's own row comes after, and so replaces, a row for a range that still includes it.
    for label, rows in sorted(jobs.items(), key=lambda job: "[" not in job[0]):
        job, _, elements = label.partition("_")
        record = _record(_joined(job, cluster), rows)
        for index in sorted(commands.indexes(elements.strip("[]")) or ()) if elements else [None]:
            yield replace(record, index=index)


def _record(job: str, rows: list[list[str]]) -> AccountingRecord:
    """The job's own row comes first. Memory is only on the rows of its steps."""
    _, state, codes, _, cpu, submitted, started, ended, asked, queue, *nodes = rows[0]
    # Two messages fill the row, in either order, and each sets the state. One brings the queue, the request and an
    # element's index; the other the end and the exit code, after the steps' figures.
    complete = queue and commands.moment(ended)
    outcome = _OUTCOMES.get(state.partition(" ")[0], "running") if complete else "running"
    peak = max((commands.mib(row[3]) or 0 for row in rows), default=0) or None
    status = _exit_status(codes, outcome)
    # Without cgroups, Slurm kills a job that it finds over its limit, and records only the signal.
    over = status == 137 and peak and peak > (commands.mib(asked) or peak) and not asked.endswith("c")
    if outcome in ("ok", "failed") and (over or any(row[1] == "OUT_OF_MEMORY" for row in rows)):
        outcome = "memory"
    return AccountingRecord(
        job,
        None,
        outcome,
        exit_status=status,
        peak_memory_mib=peak,
        cpu_seconds=commands.seconds(cpu),
        submitted=commands.moment(submitted),
        started=commands.moment(started),
        ended=commands.moment(ended),
        detail=f"{state} {codes}",
        ended_well=bool(commands.moment(ended)) and all(row[1:3] == ["COMPLETED", "0:0"] for row in rows),
        node=nodes[0] if nodes and re.fullmatch(r"[\w.-]+", nodes[0]) else "",
    )


def _exit_status(codes: str, outcome: Outcome) -> int | None:
    code, signal = (int(commands.number(part) or 0) for part in codes.partition(":")[::2])
    # Above 32 it is no signal, but an error code of Slurm's own.
    if not code and 0 < signal < 32:
        return 128 + signal
    return code if code or outcome == "ok" else None


COMMANDS = SlurmCommands

"""Proof that a waiting job can never start, where the reason that Slurm shows is not enough.

A limit on all jobs together stops a job for good only if the job is over it by itself. A job with several partitions or
QOSes shows the reason of any one of them, and may start in another.
"""

import re
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.schedulers.commands import Ask, number, seconds
from hpcsubmit.schedulers.inquiry import Inquiry
from hpcsubmit.schedulers.slurm.nodes import fields
from hpcsubmit.schedulers.slurm.policy import Limits, Policy, Qos, amounts_in, lowest, read_policy

SHARED_LIMITS = lazy_re(r"(QOS)?Max\w+Per(User|Account)|(QOS|Assoc)Grp|AssocMaxJobs")
# Each row has the columns of some limits, whether they count minutes too, and whom they are for.
_MAXIMA = (
    (("MaxTRESPU", "MaxTRESPA", "GrpTRES"), False, "all jobs together"),
    (("GrpTRESRunMins", "MaxTRESRunMinsPU", "MaxTRESRunMinsPA"), True, "all jobs together"),
    (("MaxTRES", "MaxTRESPerNode"), False, "one job"),
)
_RUNNING = ("MaxJobs", "MaxJobsPU", "MaxJobsPA", "GrpJobs")
# For a job that waits, tres-alloc is what it asks for. The widths keep long values whole, and apart.
_COLUMNS = "ArrayJobID:30,Partition:2000,Account:200,QOS:200,TimeLimit:30,tres-alloc:500"

Partition = dict[str, str]


class _Asked(NamedTuple):
    account: str
    amounts: dict[str, float]
    minutes: int


def hopeless_jobs(ask: Ask, cluster: Sequence[str]) -> dict[str, str]:
    """Return the user's waiting jobs that none of their partitions will ever start, by id, each with the proof."""
    inquiry = Inquiry(ask)
    config = inquiry.about("settings", "scontrol", *cluster, "show", "config") or ""
    policy = Policy([], "", {})
    if re.search(r"^AccountingStorageEnforce *=.*(limits|safe|qos)", config, re.M):
        policy = read_policy(inquiry, "".join(re.findall(r"^ClusterName *= *(\S+)", config, re.M)), cluster)
    limited = bool(re.search(r"^AccountingStorageEnforce *=.*(limits|safe)", config, re.M))
    listing = inquiry.about("partitions", "scontrol", *cluster, "--all", "--oneliner", "show", "partition") or ""
    if inquiry.gaps:  # a limit that is not known may replace those that are
        return {}
    partitions = {each.get("PartitionName", ""): each for each in map(fields, listing.splitlines())}
    options = ("--noheader", "--all", f"--user={inquiry.user}", "--states=pending", f"--Format={_COLUMNS}")
    rows = map(str.split, inquiry.maybe("squeue", *options, *cluster).splitlines())
    found = {}
    for job, names, account, qoses, time, amounts in (row for row in rows if len(row) == 6):
        chosen = [partitions.get(name, {}) for name in names.split(",")]
        # A job that states no time is shown with that of one of its partitions.
        borrowed = len(chosen) > 1 and any(time in (each.get("MaxTime"), each.get("DefaultTime")) for each in chosen)
        asked = _Asked(account, amounts_in(amounts), 0 if borrowed else int(seconds(time) or 0) // 60)
        ways = list(product(chosen, qoses.lower().split(",")))
        obstacles = [_obstacle(asked, partition, qos, policy, limited) for partition, qos in ways]
        if all(obstacles):
            labelled = (f"in {way[0]['PartitionName']} {text}" for way, text in zip(ways, obstacles, strict=True))
            found[job] = obstacles[0] if len(ways) == 1 else "; ".join(labelled)
    return found


def _obstacle(asked: _Asked, partition: Partition, qos: str, policy: Policy, limited: bool) -> str:
    """Return what keeps a job out of one partition for good, or nothing if it may start there."""
    if not partition:
        return ""
    lifted = policy.qos.get(qos, Qos({})).flags
    longest = seconds(partition.get("MaxTime"))
    if longest and asked.minutes * 60 > longest and "partitiontimelimit" not in lifted:
        return f"it asks for {asked.minutes} minutes, and one job may have {longest // 60:.0f}"
    fewest = number(partition.get("MinNodes")) or 0
    if fewest > asked.amounts.get("node", fewest) and "partitionminnodes" not in lifted:
        return f"a job takes {fewest:.0f} nodes or more"
    if not limited:
        return ""
    association = policy.associations_in(partition["PartitionName"]).get(asked.account)
    return _outside(policy.limits(association, qos, partition.get("QoS", "").lower()), asked)


def _outside(limits: Limits, asked: _Asked) -> str:
    if lowest(limits, _RUNNING) == 0:
        return "the limit on running jobs is 0"
    for (name, amount), (columns, timed, whom) in product(asked.amounts.items(), _MAXIMA):
        wanted = amount * asked.minutes if timed else amount
        if (most := lowest(limits, columns, name)) is not None and wanted > most:
            unit = (" MiB" if name == "mem" else "") + (" minutes" if timed else "")
            return f"it asks for {name}={wanted:.0f}{unit}, and {whom} may have {most:.0f}{unit}"
    if (longest := lowest(limits, ["MaxWall"])) and asked.minutes > longest:
        return f"it asks for {asked.minutes} minutes, and one job may have {longest:.0f}"
    if limits.get(("MinTRES", "gres/gpu")) and not any(name.startswith("gres/gpu") for name in asked.amounts):
        return "a job must ask for a GPU"
    return ""

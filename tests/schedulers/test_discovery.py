"""What `site detect` makes of each scheduler's listings: recorded ones, and others written in their shape."""

import grp
import os
import socket
from pathlib import Path
from unittest import mock

import pytest

from hpcsubmit.model.request import Placement, Request, Setting
from hpcsubmit.schedulers.commands import SchedulerError
from hpcsubmit.schedulers.detect import detect_scheduler, discover
from hpcsubmit.schedulers.directives import directives
from hpcsubmit.schedulers.queue_tables import DetectedQueue, in_order, queue_table
from hpcsubmit.schedulers.slurm.policy import Policy, Qos
from hpcsubmit.sites.placement import PlacementError, choose_placement
from hpcsubmit.sites.schema import Site
from hpcsubmit.system import process
from hpcsubmit.system.files import user_name

ME, GROUP, HOST = user_name(), grp.getgrgid(os.getgid()).gr_name, socket.gethostname()


def recorded(name):
    return (Path(__file__).with_name("recorded") / f"{name}.txt").read_text()


def answering(answers):
    """Commands print the answer whose key they start with, and all others are refused."""

    def run(argv, **options):
        found = next((answer for start, answer in answers.items() if " ".join(argv).startswith(start)), None)
        return process.Result(argv[0], 1, "", "denied") if found is None else process.Result(argv[0], 0, found)

    return mock.patch.object(process, "run", side_effect=run)


def found_by(scheduler, answers):
    with answering(answers):
        return discover(scheduler)


def goes(found, cpu=1, gib=1, minutes=30, gpus=0):
    try:
        return str(choose_placement(Request(*map(Setting, (cpu, gib * 1024, minutes, gpus))), found.site))
    except PlacementError:
        return None


def pbs_cluster(folder):
    files = {"qstat -B": "qstat-server", "qstat -Q": "qstat-queues", "pbsnodes": "pbsnodes"}
    return {command: recorded(f"{folder}/{name}") for command, name in files.items()}


def openlava_cluster():
    files = {"lsid": "lsid", "bparams": "bparams-l", "bqueues": "bqueues-l", "lshosts": "lshosts"}
    files |= {"bhosts -s": "bhosts-s", "bhosts": "bhosts"}
    return {command: recorded(f"openlava/{name}") for command, name in files.items()}


def test_discover_openpbs():
    with answering(pbs_cluster("openpbs")):
        assert detect_scheduler() == "pbs"
        found = discover("pbs").data
    gpu_node = {"cpus": 32, "memory": "128 GiB", "gpus": 4, "gpu_type": "a100"}
    assert found == {
        "scheduler": "pbs",
        "max_array": 10000,
        "queue": [
            {"name": "workq", "max_time": "1d", "default_time": "1h", "nodes": [{"cpus": 16, "memory": "32 GiB"}]},
            {"name": "gpu", "max_time": "2d", "min_gpus": 1, "nodes": [gpu_node]},
        ],
    }


def test_discover_a_routing_queue():
    answers = pbs_cluster("openpbs")
    answers["qstat -Q"] = answers["qstat -Q"].replace("    enabled", "    from_route_only = True\n    enabled")
    answers["qstat -Q"] += "Queue: main\n    route_destinations = workq,gpu,main\n    enabled = True\n"
    found = found_by("pbs", answers)
    assert [(queue.name, queue.routes_to) for queue in found.site.queue] == [("main", "workq"), ("main", "gpu")]
    assert [goes(found, minutes=2000, gpus=gpus) for gpus in (0, 1)] == [None, "1 cpu, 1 GiB, 1d 9h 20m, 1 GPU on main"]


def test_discover_torque():
    with answering(pbs_cluster("torque")):
        assert detect_scheduler() == "torque"
        queues = discover("torque").data["queue"]
    assert [(queue["name"], queue["max_time"]) for queue in queues] == [("batch", "1d"), ("gpu", "2d")]
    assert queues[1]["nodes"] == [{"cpus": 32, "memory": "24102 MiB", "gpus": 4, "gpu_type": "a100"}]


def test_discover_openlava():
    with answering(openlava_cluster()):
        assert detect_scheduler() == "lsf"
        found = discover("lsf").data
    assert found["queue"] == [
        {"name": "normal", "max_time": "1d", "nodes": [{"cpus": 16, "memory": "24102 MiB", "gpus": 4}]},
        {"name": "gpu", "max_time": "2d", "nodes": [{"cpus": 16, "memory": "24102 MiB", "gpus": 4}]},
    ]
    lines = directives(Placement(8, 512, gpus=2), Site.model_validate(found), "job", log="job")
    assert lines[-2:] == ['#BSUB -R "span[hosts=1] rusage[mem=512:ngpus=2]"', "#BSUB -M 524288"]


@pytest.mark.parametrize(
    ("name", "cap"), [("pbs", "max_queued = [u:PBS_GENERIC={}]"), ("torque", "max_user_queuable = {}")]
)
def test_discover_the_default_queues_cap_on_jobs(name, cap):
    queues = (f"Queue: {q}\n    enabled = True\n    {cap.format(n)}\n\n" for q, n in (("work", 5), ("debug", 1)))
    answers = {
        "qstat -B": f"Server: s\n    default_queue = work\n    {cap.format(90)}\n",
        "qstat -Q": "".join(queues),
        "pbsnodes": "",
    }
    with answering(answers):
        assert discover(name).data["max_jobs"] == 5


def test_discover_slurm_limits():
    answers = {
        "scontrol show config": "MaxArraySize            = 501\nMaxMemPerCPU            = 3968\n",
        "sinfo": "a|8|16000|gpu:a100:2(S:0-1),gpu:1g.10gb:7(S:0)\nb|8|1000|(null)\nb|8|1024|tmp:9\noff|8|9|(null)\n",
        "scontrol --all --oneliner show partition": "PartitionName=a MaxTime=UNLIMITED "
        "DefaultTime=02:00:00 MaxCPUsPerNode=4 State=UP\n"
        "PartitionName=b MaxTime=01:00:00 State=UP\nPartitionName=off State=DOWN\n",
        "sacctmgr -nP show assoc user": "lab|normal||||||200",
        "sacctmgr": "",
    }
    with answering(answers):
        found = discover("slurm").data
    assert (found["max_array"], found["max_jobs"], found["memory"]) == (500, 200, {"max_per_cpu": "3968 MiB"})
    short, endless = found["queue"]
    assert short == {"name": "b", "max_time": "1h", "nodes": [{"cpus": 8, "memory": "1 GiB"}]}
    assert [(node["cpus"], node["gpu_type"]) for node in endless["nodes"]] == [(4, "a100"), (4, "1g.10gb")]


def test_no_scheduler():
    with answering({}):
        assert detect_scheduler() is None


def slurm_cluster(*partitions, config="", nodes="c|8|16000|(null)", **more):
    lines = (f"PartitionName={partition} State=UP\n" for partition in partitions)
    return {
        "scontrol show config": config.replace("=", " = ").replace(";", "\n"),
        "scontrol --all --oneliner show partition": "".join(lines),
        "sinfo": nodes,
    } | more


def test_each_refused_query_is_named_and_the_others_still_count():
    answers = slurm_cluster("a MaxTime=02:00:00", "cards TRES=cpu=8,gres/gpu=2", "own AllowAccounts=lab", sinfo=None)
    found = found_by("slurm", answers)
    assert list(found.gaps) == ["nodes", "your accounts", "the limits of QOSes"]
    expected = [{"name": "a", "max_time": "2h"}, {"name": "cards", "gpu": True}, {"name": "own", "scarce": True}]
    assert found.data["queue"] == expected
    assert found.remarks[2] == ["it is only for the account lab, and yours is not known"]
    assert [queue.name for queue in found_by("slurm", {"sinfo": "c|8|16000|(null)"}).site.queue] == ["c"]
    with pytest.raises(SchedulerError, match="scontrol: denied"):
        found_by("slurm", {})


def test_scarce_queues_come_after_those_with_longer_limits():
    sizes = {"short": 64, "debug": 64, "roomy": 1024, "long": 64, "requeue": 64}
    times = ["01:00:00 Default=YES", "03:00:00", "2-00:00:00", "7-00:00:00", "30-00:00:00"]
    nodes = "".join(f"{name}|16|{gib * 1024}|(null)\n" for name, gib in sizes.items())
    partitions = (f"{name} MaxTime={time}" for name, time in zip(sizes, times, strict=True))
    found = found_by("slurm", slurm_cluster(*partitions, nodes=nodes, config="AccountingStorageType=none"))
    assert [queue.name for queue in found.site.queue] == ["short", "long", "roomy", "debug", "requeue"]
    assert [goes(found, minutes=minutes).split()[-1] for minutes in (120, None, 20000)] == ["long", "long", "requeue"]


def test_nodes_of_unknown_memory_get_no_memory_flag():
    found = found_by("slurm", slurm_cluster("c", nodes="c|8|1|(null)", config="AccountingStorageType=none"))
    assert "--mem" not in " ".join(directives(Placement(1, 2048, queue="c"), found.site, "job", log="job"))


@pytest.mark.parametrize(("version", "is_open"), [("22.05.8", False), ("23.02.1", True)])
def test_a_list_of_accounts_covers_those_below_since_slurm_23(version, is_open):
    answers = slurm_cluster("c", "own AllowAccounts=faculty", config=f"SLURM_VERSION={version}")
    answers |= {"sacctmgr -nP show assoc user": "lab|normal", "sacctmgr -nP show assoc account=lab": "lab|||||faculty"}
    assert ("own" not in found_by("slurm", answers | {"sacctmgr": ""}).closed) is is_open


def pbs_queues(server="", **queues):
    def listed(heading, text):
        return heading + "".join(f"\n    {pair.replace('=', ' = ', 1)}" for pair in text.split()) + "\n\n"

    return {
        "qstat -B": listed("Server: s", f"default_queue=work {server}"),
        "qstat -Q": "".join(listed(f"Queue: {name}", f"{text} enabled=True") for name, text in queues.items()),
        "pbsnodes": listed("n1", "resources_available.ncpus=32 resources_available.mem=128gb np=32"),
    }


@pytest.mark.parametrize("scheduler", ["pbs", "torque"])
@pytest.mark.parametrize(
    ("attributes", "reason"),
    [
        ("started=False", "it is stopped: it takes jobs, and starts none"),
        ("enabled=False", "it is disabled"),
        ("resources_min.nodect=10", "its jobs take 10 nodes or more"),
        ("resources_min.ncpus=33", "its smallest job is larger than what you can get of one node"),
        ("acl_user_enable=True acl_users=ann@login,bo", "it is only for the user ann@login or bo"),
        (f"acl_user_enable=True acl_users=+,-{ME}", "its list of users bars you"),
        ("acl_user_enable=True acl_users=+,-ann", None),
        (f"acl_user_enable=True acl_users=ann,{ME}@*", None),
        (f"acl_user_enable=True acl_users={ME}@{HOST}", None),
        ("acl_user_enable=False acl_users=ann", None),
        ("acl_group_enable=True acl_groups=chemistry", "it is only for the group chemistry"),
        (f"acl_group_enable=True acl_groups=chemistry,{GROUP}", None),
        (f"acl_group_enable=True acl_groups={GROUP} acl_user_enable=True acl_users=bo", "it is only for the user bo"),
        (f"acl_group_enable=True acl_groups={GROUP} acl_user_enable=True acl_users=bo acl_logic_or=True", None),
    ],
)
def test_closed_queues_of_pbs_and_torque(scheduler, attributes, reason):
    assert found_by(scheduler, pbs_queues(work="", other=attributes)).closed.get("other") == reason


def test_minimums_and_limits_for_one_user_on_pbs():
    answers = pbs_queues(
        f"max_run_res.ncpus=[u:PBS_GENERIC=4] max_run_res.ncpus=[u:{ME}=24]",
        work="resources_max.walltime=01:00:00 resources_max.ncpus=8",
        week="resources_min.walltime=24:00:01 resources_max.walltime=168:00:00",
        R47="",
        bare="default_chunk.Qlist=gone",
    )
    found = found_by("pbs", answers)
    assert found.closed == {"R47": "it is a reservation", "bare": "no node belongs to it"}
    assert [goes(found), goes(found, cpu=25)] == ["1 cpu, 1 GiB, 30m on work", None]
    assert goes(found, cpu=24) == "24 cpus, 1 GiB, 1d 1m on week"


def lsf_cluster(*queues, **more):
    text = "QUEUE: {}\n  -- x\n\n 30 0 {} - - - -\n\n{}\n\nUSERS: {}\nHOSTS:  {}\n\n"
    usual = ("q", "Open:Active", "", "all", "all")
    return more | {
        "lsid": "IBM Spectrum LSF Standard 10.1.0.14",
        "bparams": "",
        "bmgroup": "GROUP_NAME HOSTS\ncpus c1 c2\nbig b1",
        "bugroup": f"GROUP_NAME USERS\nours ann {ME}\ntheirs bo",
        "bhosts -w -X": "HOST_NAME STATUS JL/U MAX\nc1 ok - 16\nc2 ok - 24\nb1 ok - 64",
        "bhosts -w": "HOST_NAME STATUS JL/U MAX\ncpus ok - 40\nb1 ok - 64",
        "lshosts -w": "HOST_NAME\nc1 t m 1 16 62.5G\nc2 t m 1 24 62.5G\nb1 t m 1 64 1T",
        "bqueues -l": "".join(text.format(*queue, *usual[len(queue) :]) for queue in queues),
    }


@pytest.mark.parametrize(
    ("hosts", "cpus"),
    [("all ~b1", [16, 24]), ("all ~cpus/", [64]), ("cpus/+1 others", [16, 24, 64]), ("c2+2 big/", [24, 64])],
)
def test_the_hosts_of_a_queue_on_lsf(hosts, cpus):
    [queue] = found_by("lsf", lsf_cluster(("q", "Open:Active", "", "all", hosts))).site.queue
    assert [node.cpus for node in queue.nodes] == cpus


@pytest.mark.parametrize(
    ("queue", "reason"),
    [
        (["Closed:Active"], "it is closed"),
        (["Open:Inact_Adm"], "it is inactive: it takes jobs, and starts none"),
        (["Open:Inact_Win"], None),
        (["Open:Active", "", "theirs/ bo"], "it is only for theirs or bo"),
        (["Open:Active", "", "theirs/ ours/"], None),
        (["Open:Active", "", f"{GROUP}/"], None),
        (["Open:Active", "", "all ~ours/"], "its list of users bars you"),
        (["Open:Active", "", "all", "none"], "it has no hosts"),
        (["Open:Active", " TASKLIMIT\n 128 128 512"], "its smallest job is larger than what you can get of one node"),
    ],
)
def test_closed_queues_of_lsf(queue, reason):
    assert found_by("lsf", lsf_cluster(["q"], ["other", *queue])).closed.get("other") == reason


def test_lsf_has_the_last_word_on_who_may_use_a_queue():
    answers = lsf_cluster(["q"], ["r", "Open:Active", "", "outside/"], **{"bqueues -w -u": "QUEUE_NAME PRIO\nr 30"})
    assert list(found_by("lsf", answers).closed) == ["q"]


@pytest.mark.parametrize(
    ("written", "unit", "mib"), [("GB", "GB", 62 * 1024), ('"M"', "MB", 64000), ("KB", None, 64000)]
)
def test_the_memory_unit_of_lsf(monkeypatch, written, unit, mib):
    Path("lsf.conf").write_text(f"#LSF_UNIT_FOR_LIMITS=GB\nLSF_UNIT_FOR_LIMITS={written}\n")
    monkeypatch.setenv("LSF_ENVDIR", os.getcwd())
    site = found_by("lsf", lsf_cluster(["q"])).site
    assert (site.memory.unit, site.queue[0].nodes[0].memory) == (unit, mib)


@pytest.mark.parametrize(
    ("factor", "flags", "minutes"),
    [
        (0.5, [], 100),
        (0.5, ["usagefactorsafe"], 200),
        (2, ["usagefactorsafe"], 50),
        (0, ["usagefactorsafe"], None),
        (0.5, ["usagefactorsafe", "denyonlimit"], 100),
    ],
)
def test_a_safe_usage_factor_changes_slurms_limits_on_time(factor, flags, minutes):
    qos = Qos({("MaxWall", ""): 100, ("MaxTRES", "cpu"): 4}, frozenset(flags), usage=factor)
    limits = Policy([], "", {"normal": qos}).limits(None, "normal", "")
    assert (limits.get(("MaxWall", "")), limits["MaxTRES", "cpu"]) == (minutes, 4)


def test_slurm_26_05_has_whole_node_partitions():
    files = {"show config": "config", "--all --oneliner show partition": "partitions"}
    files["--all --oneliner show node"] = "nodes"
    answers = {f"scontrol {words}": recorded(f"slurm-26.05/{name}") for words, name in files.items()}
    queues = found_by("slurm", answers).site.queue
    assert {each.name: each.whole_node for each in queues} == {
        "batch": False,
        "tiny": False,
        "peruser": False,
        "whole": True,
    }


def test_a_queue_whose_budget_is_spent_is_marked_and_written_last():
    queues = in_order([DetectedQueue(name="usual", is_default=True, spent=True), DetectedQueue(name="scavenge")])
    assert list(map(queue_table, queues)) == [
        {"name": "scavenge", "preemptible": True},
        {"name": "usual", "spent": True},
    ]

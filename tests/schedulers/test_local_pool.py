"""Local jobs share the cores, memory and GPUs of the machine, of the site's node, or of an allocation."""

import os
import signal
from itertools import accumulate
from pathlib import Path

import pytest
from drive import COMMAND, finish, gate, job_ids, lines, shell, start, submissions, task, until, wdl, write

from hpcsubmit.monitor import cgroup
from hpcsubmit.sites import machine
from hpcsubmit.sites.machine import Machine

LOCAL = ("--scheduler", "local")


def node(size, top=""):
    write("site.toml", f'scheduler = "local"\n{top}\n[[queue]]\nname = "here"\nnodes = [{{ {size} }}]')
    write("hpcsubmit.toml", 'site = "site.toml"\nmonitor = false')


def holding(amount, together=1):
    """A command that notes what it takes and gives back. It stays until that many jobs have begun."""
    log = f"'{Path.cwd()}/log'"
    wait = f"until [ $(grep -c + {log}) -ge {together} ] || [ $SECONDS -gt 60 ]; do sleep 0.1; done"
    return f"echo +{amount} >>{log}; {wait}; sleep 0.5; echo -{amount} >>{log}"


def most_held():
    return max(accumulate(map(int, Path("log").read_text().split())))


def scattered(*tasks, width=3):
    calls = " ".join(f"call {text.split()[1]} {{ input: n = n }}" for text in tasks)
    return wdl(f"workflow w {{ scatter (n in range({width})) {{ {calls} }} }}", *tasks)


def test_calls_of_different_sizes_share_the_memory():
    node('cpus = 8, memory = "3 GiB"')
    large, small = task(holding(2, 2), 'memory: "2 GiB"', name="a"), task(holding(1, 2), 'memory: "1 GiB"', name="b")
    finish("run", scattered(large, small), "--dir", "run")
    assert most_held() == 3


def test_two_runs_share_the_cores():
    node('cpus = 4, memory = "8 GiB"')
    file = scattered(task(holding(3), "cpu: 3"), width=2)
    runs = [start("run", file, "--dir", name) for name in ("one", "two")]
    assert [(each.communicate(), each.returncode)[1] for each in runs] == [0, 0]
    assert most_held() == 3


def test_each_job_has_its_own_cards(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,GPU-ab,7")
    node("cpus = 8, gpus = 3", "gpu = { guard = false }")
    claim = 'for card in $(tr , " " <<<$CUDA_VISIBLE_DEVICES); do {} ' + f"'{Path.cwd()}'/$card; done"
    command = f"set -e; echo $CUDA_VISIBLE_DEVICES; {claim.format('mkdir')}; sleep 0.5; {claim.format('rmdir')}"
    finish(
        "run", scattered(task(command, "gpuCount: 2", name="a"), task(command, "gpuCount: 1", name="b")), "--dir=run"
    )
    for name, number in (("a", 2), ("b", 1)):
        given = [set(path.read_text().strip().split(",")) for path in Path("run").glob(f"*/*/call-{name}*/job/stdout")]
        assert [len(cards & {"4", "GPU-ab", "7"}) for cards in given] == [number] * 3


def test_a_job_that_is_larger_than_the_machine_is_cut(hpcsubmit):
    file = wdl(task("echo $OMP_NUM_THREADS", 'cpu: 9999 memory: "9999 GiB"', outputs="Int n = read_int(stdout())"))
    done = hpcsubmit("run", file, *LOCAL, "--dir", "run")
    assert "more than this machine has, so it is cut" in done.err and done.json["outputs"]["t.n"] == Machine().cpus
    assert submissions("run")[0]["asked"]["memory_mib"] == Machine().memory_mib


@pytest.mark.parametrize(
    ("project", "command", "runtime", "message"),
    [
        ("cut_to_fit = false", "true", "cpu: 9999", "asks for 9,999 cpus, and this machine has"),
        ("", "java -Xmx9000g -jar x.jar", 'memory: "9999 GiB"', "not cut down, since the heap"),
        ("", "true", "gpuCount: 2", "asks for 2 GPUs, and this machine has 1"),
    ],
)
def test_a_job_that_cannot_be_cut_is_refused(hpcsubmit, monkeypatch, project, command, runtime, message):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    write("hpcsubmit.toml", project)
    file = wdl(task(command, runtime))
    for name in ("run", "submit"):
        assert message in hpcsubmit(name, file, *LOCAL, "--dir", name, expect=1).err and not job_ids(name)


def test_a_killed_runner_holds_nothing_and_a_waiting_job_can_be_cancelled(hpcsubmit):
    node("cpus = 1")
    hpcsubmit("submit", wdl(task(f"touch {Path.cwd()}/begun; {gate()}")), "--dir", "first")
    until(Path("begun").exists)
    for name in ("second", "third"):
        hpcsubmit("submit", wdl(task(f"touch {Path.cwd()}/{name}.ran")), "--dir", name)
    assert "1 queued" in hpcsubmit("status", "third", expect=None).out
    hpcsubmit("cancel", "second")
    journal = next(Path.home().rglob(f"local-jobs/{job_ids('first')[0]}"))
    os.kill(next(event["pid"] for event in lines(journal) if "pid" in event), signal.SIGKILL)
    until(Path("third.ran").exists)
    write("go", "")
    assert not Path("second.ran").exists()


def test_a_local_leader_takes_no_room(hpcsubmit):
    node('cpus = 1, memory = "4 GiB"')
    hpcsubmit("run", wdl(task("true")), "--leader", "--dir", "run")
    until(Path("run/results.json").exists)


@pytest.mark.parametrize(
    ("variables", "stated", "room"),
    [
        ("SLURM_JOB_ID=1 SLURM_CPUS_ON_NODE=24 SLURM_MEM_PER_NODE=500", Machine(), (24, 500)),
        ("SLURM_JOB_ID=1 SLURM_CPUS_ON_NODE=3 SLURM_MEM_PER_CPU=100", Machine(8, 900), (3, 300)),
        ("SLURM_JOB_ID=1 SLURM_MEM_PER_NODE=500", Machine(8, 900), (8, 900)),  # salloc's shell is not on the node
        ("PBS_JOBID=1.x NCPUS=5", Machine(None, 900), (5, 900)),
        ("NCPUS=5", Machine(8, 900), (8, 900)),
        ("JOB_ID=1 NSLOTS=6", Machine(4, 900), (4, 900)),
        ("LSB_JOBID=1 LSB_DJOB_NUMPROC=7", Machine(None, 900), (7, 900)),
    ],
)
def test_an_allocation_bounds_the_room(monkeypatch, variables, stated, room):
    for each in variables.split():
        monkeypatch.setenv(*each.split("="))
    assert (stated.cpus, stated.memory_mib) == room


@pytest.mark.parametrize(
    ("member", "file"), [("0::", "job/memory.max"), ("4:memory:", "memory/job/memory.limit_in_bytes")]
)
def test_the_limit_of_a_cgroup_above_ours_counts(monkeypatch, member, file):
    monkeypatch.setattr(cgroup, "MEMBERSHIP", write("membership", f"{member}/job/step\n"))
    monkeypatch.setattr(cgroup, "MOUNT", Path("groups").absolute())
    write("groups/job/step/memory.max", "max\n")
    write(f"groups/{file}", f"{700 << 20}\n")
    assert machine._memory_limit_mib.__wrapped__() == 700


def test_an_allocation_with_no_gpu_has_none_of_its_nodes(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert Machine(stated_gpus=2).cards == ["0", "1"]
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "4")
    assert Machine(stated_gpus=2).cards == []


def test_a_workflow_inside_one_sbatch(slurm):
    write("hpcsubmit.toml", "monitor = false")
    command = " ".join([*COMMAND, "run", str(scattered(task(holding(1, 2)), width=5)), *LOCAL, "--dir", "run"])
    shell("sbatch", "-c", 3, "--mem", "700M", "-t", 5, "--wrap", command)
    until(Path("run/results.json").exists, 240)
    assert most_held() == 2


def test_local_jobs_follow_what_a_cluster_says_of_tasks_and_name_what_they_leave_out(hpcsubmit, monkeypatch):
    site = f"""scheduler = "slurm"
        prologue = "export FROM_SITE=yes"
        epilogue = "touch '{Path.cwd()}/cleared'"
        scratch = "/proc/none"
        tmp = "$SITE_TMP"
        container = {{ runtime = "scheduler", launcher = "shifter" }}
        override = [{{ task = "*", memory = "512 MiB", queue = "long" }}]
        queue = [{{ name = "long" }}]"""
    monkeypatch.setenv("SITE_TMP", "/var/tmp")
    file = wdl(
        task(command='echo "$FROM_SITE ${TMPDIR%/job.*} $MEM_SIZE"', outputs="String said = read_string(stdout())")
    )
    result = hpcsubmit("run", file, "--site", write("site.toml", site), *LOCAL)
    assert "yes /var/tmp 0.5" in result.out
    assert "local jobs leave out `epilogue`, `scratch` and `container.runtime` of site.toml" in result.err
    assert not Path("cleared").exists()


def test_a_folder_for_the_jobs_that_cannot_be_made_is_named(hpcsubmit, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(Path("state").absolute()))
    write("state/hpcsubmit/local-jobs", "")
    assert "local-jobs: File exists" in hpcsubmit("submit", wdl(task("true")), *LOCAL, expect=1).err

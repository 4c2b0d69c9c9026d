"""Jobs that a node fails are sent again without it: on a real Slurm, on Grid Engine, and on the LSF stand-in."""

import os
import re
from pathlib import Path

import lsf_stand_in
import pytest
from drive import TESTBED, finish, gate, job_ids, noted, noting, start, submissions, task, until, wdl, wrap, write
from stand_ins import on_path, program

RUN = ("--dir", "run")
NODES = "NodeName=n1 CPUs=8 RealMemory=64000\nNodeName=n2 CPUs=8 RealMemory=64000\n"
ACCOUNTS = "add account lab\nadd user student account=lab"
BUSY = "echo 'CUDA error: all CUDA-capable devices are busy or unavailable' >&2; exit 1"


def site(scheduler, top=""):
    write("site.toml", f'scheduler = "{scheduler}"\npoll_interval = 0.5\nfile_wait = 5\n{top}')
    write("hpcsubmit.toml", 'site = "site.toml"\nmonitor = false')


def scatter(shards, command, runtime=""):
    calls = f"scatter (n in range({shards})) {{ call t {{ input: n = n }} }}"
    flow = f"workflow w {{ {calls} output {{ Array[Int] all = t.out }} }}"
    return wdl(flow, task(f"{command}\necho ~{{n}}", runtime, outputs="Int out = read_int(stdout())"))


def scripts():
    return [Path(f"run/jobs/{each['name']}.sh").read_text() for each in submissions("run")]


def test_fifty_shards_end_well_although_a_node_fails_every_job(start_university):
    """The node's own TaskProlog fails, so no job gets as far as its script there. No setting is changed."""
    prolog = write("prolog.sh", "#!/bin/bash\n[[ $SLURMD_NODENAME != n1 ]]\n")
    prolog.chmod(0o755)
    university = start_university(f"TaskProlog={prolog}\n{NODES}PartitionName=a Nodes=n1,n2 Default=YES", ACCOUNTS)
    done = university.hpcsubmit("run", scatter(50, "true"), "--scheduler", "slurm", *RUN, timeout=900)
    assert done.json["outputs"] == {"w.all": list(range(50))}
    assert done.err.count("the node n1 has failed") == 1 and "the node n2" not in done.err
    assert "--exclude=n1\n" in scripts()[-1]


def test_the_last_node_is_tried_again_and_a_failure_on_every_node_is_final(start_university):
    partitions = "PartitionName=a Nodes=n1,n2 Default=YES\nPartitionName=one Nodes=n1"
    university = start_university(NODES + partitions, ACCOUNTS)
    site("slurm")
    once = f"if mkdir {Path.cwd()}/once; then {BUSY}; fi"
    university.hpcsubmit("run", wdl(task(once, 'queue: "one"')), *RUN)
    assert len(scripts()) == 2 and "--exclude" not in scripts()[1]

    os.rename("run", "first")
    said = university.hpcsubmit("run", wdl(task(f"{noting('$SLURMD_NODENAME')}; {BUSY}")), *RUN, expect=1).err
    assert len(noted()) == 3 and set(noted()) == {"n1", "n2"}
    assert "error[gpu-busy]" in said and "Tell the site" not in said


def test_a_node_that_is_drained_does_not_count_as_another(start_university):
    university = start_university(f"{NODES}PartitionName=a Nodes=n1,n2 Default=YES", ACCOUNTS)
    university.control("update node=n2 state=drain reason=repair")
    site("slurm")
    university.hpcsubmit("run", wdl(task(f"if mkdir {Path.cwd()}/once; then {BUSY}; fi")), *RUN, timeout=120)
    assert len(scripts()) == 2 and "--exclude" not in scripts()[1]


def test_a_node_that_lacks_the_container_runtime(start_university, images):
    """The site's own list of nodes to avoid is kept."""
    nodes = f"{NODES}NodeName=n3 CPUs=8 RealMemory=64000\nPartitionName=a Nodes=n1,n2,n3 Default=YES"
    university = start_university(nodes, ACCOUNTS)
    prologue = f"[[ $SLURMD_NODENAME == n1 ]] || PATH={TESTBED}/modules/apptainer/bin:$PATH"
    site("slurm", f'prologue = ["{prologue}"]\ndirectives.extra = "--exclude=n3"')
    university.hpcsubmit("run", wdl(task("true", f'container: "{images}/plain/root"')), *RUN, "--retries", "0")
    assert re.findall(r"--exclude=(.*)", "".join(scripts())) in (["n3", "n3,n1"], ["n3", "n1,n3"])


def test_an_image_without_nvcc_is_no_fault_of_a_node(slurm, apptainer, images):
    site("slurm")
    flow = wdl(task("nvcc --version", f'container: "{images}/plain.sif"'))
    _, said = finish("run", flow, *RUN, "--force", expect=1)
    assert len(scripts()) == 1 and "does not run inside the image" in said


def test_a_job_that_slurm_holds_after_a_failed_prolog(start_university):
    prolog = write("prolog.sh", "#!/bin/bash\n[[ $SLURMD_NODENAME != n1 ]]\n")
    prolog.chmod(0o755)
    university = start_university(f"Prolog={prolog}\n{NODES}PartitionName=a Nodes=n1,n2 Default=YES", ACCOUNTS)
    site("slurm")
    said = university.hpcsubmit("run", wdl(task("true")), *RUN).err
    assert "requeued held" in said and len(job_ids("run")) == 2
    until(lambda: not university.run("squeue", "-h").out)


def test_a_job_that_grid_engine_parks_in_its_error_state(sge, monkeypatch):
    """The first job cannot open its log. There is one host, so the second must be allowed onto it."""
    site("sge", f'[directives]\nlog = "-j y -o {Path.cwd()}/logs/$JOB_ID.log"')
    wrap(monkeypatch, "qsub", f"((call == 1)) || mkdir -p {Path.cwd()}/logs")
    _, said = finish("run", wdl(task("true")), *RUN)
    assert "Eqw" in said and len(scripts()) == 2 and "-l h=" not in scripts()[1]


def test_lsf_avoids_a_host_once_another_has_run_such_a_job(monkeypatch):
    lsf = lsf_stand_in.install(monkeypatch, hosts="n1 n2")
    site("lsf")
    _, said = finish("run", scatter(4, f"[ $HOSTNAME = n2 ] || {{ {BUSY}; }}"), *RUN)
    assert said.count("the node n1 has failed") == 1 and "hname!='n1'" in scripts()[-1]
    assert {job["host"] for job in lsf_stand_in.jobs(lsf) if job["state"] == "DONE"} == {"n2"}


def test_a_failure_on_three_hosts_is_no_hosts_fault(monkeypatch):
    lsf_stand_in.install(monkeypatch, hosts="n1 n2 n3")
    site("lsf", '[modules]\ninit = "/absent/modules.sh"\nload = ["tool"]')
    _, said = finish("run", scatter(6, "true"), *RUN, "--force", expect=1)
    assert "no-module-system" in said and "Tell the site" not in said
    assert sum(len(each["tasks"]) for each in submissions("run")) <= 6 + 4


def test_a_host_that_lsf_has_lost(hpcsubmit, monkeypatch):
    lsf = lsf_stand_in.install(monkeypatch)
    site("lsf")
    driver = start("run", wdl(task(f"if mkdir {Path.cwd()}/once; then {noting(1)}; {gate()}; fi")), *RUN)
    try:
        until(noted)
        (lsf / "lost-n1").touch()
        assert "1 unknown" in hpcsubmit("status", "run", expect=None).out
        (lsf / "hosts").write_text("n2")
        (lsf / "100.zombie").touch()
        said = driver.communicate(timeout=120)[1]
    finally:
        write("go", "")
        driver.terminate()
    assert driver.returncode == 0 and "lost its node" in said


@pytest.mark.parametrize(("retries", "tries"), [("2", 3), ("0", 1)])
def test_a_command_that_has_begun_runs_again_only_if_retries_are_allowed(retries, tries):
    finish("run", wdl(task(f"{noting(1)}; {BUSY}")), "--scheduler", "local", "--retries", retries, *RUN, expect=1)
    assert len(noted()) == tries


def test_open_cluster_scheduler_kills_at_a_limit_without_saying_which(monkeypatch):
    site("sge", '[memory]\nresource = "h_vmem"')
    record = "jobnumber $4\\ntaskid undefined\\nfailed 100\\nexit_status 137\\nru_wallclock 9\\nmaxvmem 320000000\\n"
    program("qsub", "echo >>sent; wc -l <sent")
    program("qstat", "echo '<job_info></job_info>'")
    program("qacct", f'printf "{record}"')
    program("qdel", "")
    on_path(monkeypatch)
    finish("run", wdl(task("true")), *RUN, expect=1)
    assert [each["asked"]["memory_mib"] for each in submissions("run")] == [300, 600]

"""`run`, and the backend under plain miniwdl, on the real schedulers."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from drive import (
    CONTACTS_JOBS,
    ODD,
    SCHEDULERS,
    accounted,
    contacts_project,
    finish,
    hungry,
    in_slurm_queue,
    job_ids,
    shell,
    start,
    submissions,
    task,
    until,
    wdl,
    wrap,
    write,
)

LOCAL = ("--scheduler", "local", "--dir", "run")


def outputs(*words):
    return json.loads(finish("run", *words)[0])["outputs"]


def sleepers():
    return wdl("workflow w { scatter (n in range(2)) { call t { input: n = n } } }", task("sleep 200"))


@pytest.mark.parametrize("scheduler", SCHEDULERS)
def test_the_faulty_example_runs_unedited(hpcsubmit, examples, testbed_site, registry, scheduler, monkeypatch):
    if scheduler == "local":  # like the testbed's clusters, it is said to have a card
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    contacts_project(examples, testbed_site(scheduler), registry)
    results = outputs("faulty.wdl", "-i", "inputs.json", "--dir", "run")
    assert "release 12.2" in results["contacts.compiler"]
    assert Path(results["contacts.loops"]).read_text() == "liver\nlung\n"
    assert hpcsubmit("status", "run").out.startswith("contacts is done: 4 done")
    assert "call_loops" in hpcsubmit("report", "run").out
    assert hpcsubmit("diagnose", "run", "--format", "json").json["findings"] == []
    if scheduler == "slurm":
        assert accounted("run") == CONTACTS_JOBS


def test_a_wide_scatter_takes_few_submissions(testbed_site, monkeypatch):
    write("hpcsubmit.toml", "monitor = false")
    body = "scatter (n in range(200)) { call t { input: n = n } } output { Array[Int] all = t.out }"
    file = wdl(f"workflow w {{ {body} }}", task("echo ~{n}", outputs="Int out = read_int(stdout())"))
    site = testbed_site("slurm")
    site.write_text(site.read_text().partition("[modules]")[0])
    submitted = wrap(monkeypatch, "sbatch", "")
    assert outputs(file, "--site", site) == {"w.all": list(range(200))}
    assert 1 <= submitted() <= 10


def test_a_second_run_does_only_what_is_left(hpcsubmit):
    here = Path.cwd()
    first = task(f"echo first >>{here}/ran", outputs="Int n_out = 1", name="first")
    second = task(f"echo second >>{here}/ran; test -e {here}/fixed || sometool", name="second")
    file = wdl("workflow w { call first call second { input: n = first.n_out } }", first, second)
    _, said = finish("run", file, *LOCAL, expect=1)
    assert "error[command-not-found]" in said and "call: w.second" in said
    assert "w has failed: 1 done, 1 failed" in hpcsubmit("status", "run", expect=1).out
    write("fixed", "")
    outputs(file, *LOCAL)
    assert Path("ran").read_text().split() == ["first", "second", "second"]
    assert hpcsubmit("status", "run").out.startswith("w is done: 1 cached, 1 done")


def test_a_changed_image_is_not_answered_from_the_cache(testbed_site, images):
    file = wdl("workflow w { call t }", task("echo $APPTAINER_CONTAINER", outputs="String s = read_string(stdout())"))
    for name in ("plain", "cuda"):
        write("hpcsubmit.toml", f'[[override]]\ncall = "t"\ncontainer = "{images}/{name}.sif"')
        assert outputs(file, "--site", testbed_site("local")) == {"w.t.s": f"{images}/{name}.sif"}


def test_keys_hints_inputs_and_overrides_reach_calls_in_sub_workflows(testbed_site):
    hinted = 'task hinted { command <<< true >>> requirements { memory: "1 GiB" } hints { gpu: 2 } }'
    write("inner.wdl", f"version 1.2\nworkflow inner {{ call hinted }}\n{hinted}")
    spelt = 'task spelt { command <<< true >>> runtime { hpcMemory: 3 timeout: "2" gpu: "v100:1" } }'
    body = "call lib.inner as sub call spelt call t as given call t as overridden"
    file = wdl('import "inner.wdl" as lib', f"workflow w {{ {body} }}", spelt, task("true"), version="1.2")
    write("inputs.json", '{"w.given.runtime.memory": "700 MiB"}')
    write("hpcsubmit.toml", '[[override]]\ncall = "overridden"\nqueue = "himem"')
    outputs(file, "-i", "inputs.json", "--site", testbed_site("slurm"), "--dir", "run")
    assert accounted("run") == [
        ("w.given", "short", 0, "700M", "00:05:00"),
        ("w.overridden", "himem", 0, "300M", "00:05:00"),
        ("w.spelt", "gpu", 1, "3G", "02:00:00"),
        ("w.sub.hinted", "gpu", 2, "1G", "01:00:00"),
    ]


def test_files_pass_through_folders_with_odd_names(testbed_site, images):
    inputs, produced = "File f", "File same = f File link = 'link' String text = read_string('link')"
    command = "read -r f <<'END'\n~{f}\nEND\nln -s \"$f\" link; cat link"
    file = wdl(task(command, f'singularity: "{images}/plain.sif"', inputs, produced))
    data = write(f"{ODD}/data", "x\n")
    results = outputs(file, f"f={data}", "--site", testbed_site("slurm"), "--dir", f"{ODD}/run")
    assert Path(results["t.same"]).read_text() == Path(results["t.link"]).read_text() == "x\n"
    assert not list(Path().rglob("pwned"))


def test_a_directory_input_is_a_real_folder():
    write("refs/a", "x")
    command = "find '~{d}' -type f | wc -l; cp -r '~{d}' copy; touch copy/scratch"
    made = 'Int files = read_int(stdout()) Directory same = d File inside = "~{d}/a"'
    results = outputs(wdl(task(command, "", "Directory d", made), version="1.2"), "d=refs", *LOCAL)
    assert results["t.files"] == 1 and Path(results["t.inside"]).read_text() == "x"
    assert os.listdir("refs") == os.listdir(results["t.same"]) == ["a"]


def test_a_requeued_call_starts_in_a_clean_folder():
    outputs(wdl(task("echo line >>out")), *LOCAL)
    (call,) = Path("run/miniwdl").glob("2*")
    write(call / "job/rc", "143\n")
    shell("bash", next(Path("run/jobs").glob("*.sh")))
    assert (call / "work/out").read_text() == "line\n"


def test_a_run_has_one_leader_at_a_time(hpcsubmit, slurm):
    write("site.toml", 'scheduler = "slurm"\n[directives]\nextra = "--hold"')
    words = ("run", sleepers(), "--leader", "--site", "site.toml", "--dir", "run")
    for _ in range(2):
        hpcsubmit(*words)
        assert hpcsubmit("status", "run").out.startswith("w is queued")
        assert "has a leader already" in hpcsubmit(*words, expect=2).err
        hpcsubmit("cancel", "run")
        assert hpcsubmit("status", "run", expect=1).out.startswith("w is cancelled")


def test_with_no_container_runtime_it_runs_on_the_host_and_keeps_to_the_cap_on_jobs():
    write("site.toml", 'scheduler = "local"\nmax_jobs = 1\n[container]\nruntime = "none"')
    alone = task(f"mkdir {Path.cwd()}/alone || exit; sleep 0.3; rmdir {Path.cwd()}/alone", 'docker: "lab/tool:1"')
    outputs(
        wdl("workflow w { scatter (n in range(3)) { call t { input: n = n } } }", alone),
        "--site=site.toml",
        "--dir=run",
    )
    assert [len(each["tasks"]) for each in submissions("run")] == [1, 1, 1]


def test_a_memory_kill_is_retried_with_more(testbed_site):
    file = wdl("workflow w { call t }", task(hungry(330), 'memory: "256 MiB"'))
    outputs(file, "--site", testbed_site("slurm"), "--dir", "run")
    assert [each["asked"]["memory_mib"] for each in submissions("run")] == [256, 512]


@pytest.mark.parametrize("how", ["interrupt", "cancel", "scancel"])
def test_stopping_leaves_nothing_in_the_queue(hpcsubmit, testbed_site, how):
    process = start("run", sleepers(), "--fail-fast", "--site", testbed_site("slurm"), "--dir", "run")
    until(lambda: len(list(Path("run").rglob(".started"))) == 2)
    assert hpcsubmit("status", "run").out.startswith("w is running")
    if how == "interrupt":
        process.send_signal(signal.SIGINT)
    elif how == "cancel":
        hpcsubmit("cancel", "run")
    else:
        array = len(job_ids("run")) == 1
        shell("scancel", job_ids("run")[0] + "_1" * array)
    said = process.communicate(timeout=90)[1]
    assert process.returncode == (1 if how == "scancel" else 130), said
    assert ("error[cancelled]" in said) == (how == "scancel")
    until(lambda: not in_slurm_queue(job_ids("run")), 30)
    hpcsubmit("status", "run", expect=1)


def test_a_request_that_fits_no_queue_fails_its_call_at_once(testbed_site):
    size = task("echo 9000", outputs="Int gib = read_int(stdout())", name="size")
    file = wdl("workflow w { call size call t { input: n = size.gib } }", size, task("true", 'memory: "~{n} GiB"'))
    _, said = finish("run", file, "--site", testbed_site("slurm"), "--dir", "run", expect=1)
    assert "the workflow failed: w.t: no queue fits: the job asks for 9000 GiB" in said
    assert len(submissions("run")) == 1


@pytest.mark.parametrize("scheduler", ["slurm", "sge"])
def test_a_leader_job_runs_the_workflow_and_keeps_its_variables_to_itself(hpcsubmit, testbed_site, scheduler):
    command = 'echo "${SLURM_MEM_PER_NODE:-300} ${HPCSUBMIT_IS_LEADER:-}"'
    file = wdl("workflow w { call t }", task(command, outputs="String s = read_string(stdout())"))
    assert hpcsubmit("run", file, "--leader", "--site", testbed_site(scheduler), "--dir", "run").out == "run\n"
    until(lambda: hpcsubmit("status", "run", "--format", "json").json["state"] == "done")
    assert json.loads(Path("run/results.json").read_text())["outputs"] == {"w.t.s": "300 "}


def test_plain_miniwdl_uses_the_backend_with_the_written_settings(hpcsubmit, testbed_site):
    file = wdl("workflow w { call t }", task("true", "gpuCount: 1"))
    site = testbed_site("slurm").rename("100% a site.toml")
    hpcsubmit("engine", "miniwdl", "--site", site, "-o", "miniwdl.cfg")
    argv = [sys.executable, "-m", "WDL", "run", file, "--cfg", "miniwdl.cfg", "--dir", "run/."]
    subprocess.run(argv, check=True, timeout=120)
    assert accounted("run") == [("w.t", "gpu", 1, "300M", "00:05:00")]
    assert hpcsubmit("status", "run").out.startswith("w is done: 1 done")


def test_plain_miniwdl_refuses_a_local_job_that_lacks_a_gpu(hpcsubmit, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    file = wdl("workflow w { call t }", task("touch ran", "gpuCount: 1"))
    hpcsubmit("engine", "miniwdl", "--scheduler", "local", "-o", "miniwdl.cfg")
    argv = [sys.executable, "-m", "WDL", "run", file, "--cfg", "miniwdl.cfg", "--dir", "run/."]
    done = subprocess.run(argv, capture_output=True, text=True, timeout=120)
    assert done.returncode and "w.t: the job asks for 1 GPU, and this machine has none" in done.stderr
    assert "--force" not in done.stderr and not list(Path("run").rglob("ran"))


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        (["workflow w { input { Int n } }"], "w needs w.n"),
        ([task("true", name="a"), task("true", name="b")], "has no workflow"),
        (['import "absent.wdl"', "workflow w { }"], "absent.wdl"),
    ],
)
def test_what_cannot_run_is_refused_before_a_folder_is_made(hpcsubmit, parts, message):
    assert message in hpcsubmit("run", wdl(*parts), *LOCAL, expect=2).err
    assert not Path("run").exists()


def test_a_type_error_is_shown_with_its_place():
    _, said = finish("run", wdl("workflow w {\n  Int n = [1]\n}"), *LOCAL, expect=1)
    assert "t.wdl:3:" in said and "Traceback" not in said

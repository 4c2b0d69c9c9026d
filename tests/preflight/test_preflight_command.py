"""`preflight` on real schedulers, modules and containers. The GPU and its driver are stand-ins."""

import json
import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from stand_ins import amend, nvidia_smi, on_path, program, recorded_h100, task

from hpcsubmit.schedulers.client import Client
from hpcsubmit.sites.catalog import load_site

RECORDED = Path(__file__).parent.parent / "schedulers/recorded"


@pytest.fixture
def preflight(hpcsubmit, monkeypatch):
    on_path(monkeypatch)

    def run(wdl, *options, expect=0):
        outcome = hpcsubmit("preflight", wdl, "--site=site.toml", *options, expect=expect)
        assert not list(Path().glob("**/.preflight-*"))
        return outcome

    return run


def findings(outcome):
    return [(finding["severity"], finding["rule"]) for finding in outcome.json["findings"]]


def lines(outcome):
    """The checklist, with single spaces."""
    return [" ".join(line.split()) for line in outcome.out.splitlines()]


def has(outcome, *starts):
    missing = [start for start in starts if not any(line.startswith(start) for line in lines(outcome))]
    assert not missing, outcome.out


def local_site(text=""):
    Path("site.toml").write_text(f'scheduler = "local"\n{text}')


JSON = "--format=json"


def test_nvcc_must_be_in_the_image_or_bound_into_it(preflight, testbed_site, images):
    site = amend(testbed_site("slurm"), "modules", 'gpu = ["cuda/12.2"]')
    plain = task("nvcc kernel.cu", "plain", gpuCount=1, container=images / "plain.sif")
    [finding] = [f for f in preflight(plain, JSON, expect=1).json["findings"] if f["rule"] == "nvcc-missing"]
    assert (finding["file"], finding["line"], finding["calls"]) == ("plain.wdl", 5, ["plain"])
    assert "cuda-12.2/bin/nvcc, but a module does not reach into a container" in finding["message"]
    assert "`devel` image" in finding["help"]
    assert 'cuda = "$CUDA_HOME"' in finding["help"]

    outcome = preflight(task("nvcc kernel.cu", gpuCount=1, container=images / "cuda.sif"))
    has(outcome, "ok nvcc in cuda.sif release 12.2", "ok queue gpu accepts", "unchecked GPU --on-node")
    amend(site, "container", 'cuda = "$CUDA_HOME"')
    has(preflight(plain), "ok nvcc in plain.sif release 12.2")


@pytest.mark.parametrize(
    ("node", "expected"),
    [
        ('{ gpu_type = "a100", driver = "535.104.05" }', []),
        ('{ gpu_type = "a100", driver = "470.42.01" }', [("error", "cuda-driver-too-old")]),
        ('{ gpu_type = "a100", driver = "525.60.13" }', [("warning", "cuda-driver-too-old")]),
        ('{ gpu_type = "k80" }', [("error", "gpu-unsupported")]),
        ('{ gpu_type = "k80" }, { gpu_type = "a100" }', [("warning", "gpu-unsupported")]),
    ],
)
def test_nvcc_against_the_site_file(preflight, node, expected):
    program("nvcc", "echo 'Cuda compilation tools, release 12.2, V12.2.0'")
    local_site(f'[[queue]]\nname = "gpu"\nnodes = [{node}]')
    assert findings(preflight(task("nvcc a.cu", gpuCount=1), JSON, expect=None)) == expected


def test_what_cannot_be_told_is_unchecked(preflight):
    program("nvcc", "echo a compiler")
    local_site()
    has(preflight(task("nvcc a.cu")), "unchecked nvcc it gave an answer of an unknown shape: a compiler")
    has(preflight(task("module load cuda; nvcc a.cu")), "unchecked nvcc the command of t finds it by its own means")
    has(preflight(task(inputs="Int n", memory="~{n} GiB")), "unchecked memory unknown for 1 call")
    task(inputs="String image", docker="~{image}")
    has(
        preflight("t.wdl"),
        "unchecked container unknown for 1 call (needs",
        "unchecked inputs image must still be given",
    )


@pytest.mark.parametrize("system", ["lmod", "envmodules"])
def test_a_missing_module_gets_the_nearest_names(preflight, images, system):
    local_site(f'[modules]\ninit = "{images.parent}/modules/{system}.sh"\nload = ["apptainer", "cuda/12.3"]')
    outcome = preflight(task(), expect=1)
    has(
        outcome, "ok module apptainer", "error module cuda/12.3 module-missing", "site.toml:4:22: error[module-missing]"
    )
    has(outcome, "help: did you mean `cuda/12.2`")
    local_site(f'[modules]\ninit = "{images.parent}/modules/{system}.sh"')
    [finding] = preflight(task(modules="aptainer"), JSON, expect=1).json["findings"]
    assert (finding["file"], finding["help"]) == ("t.wdl", "did you mean `apptainer/1.4`?")


def test_a_shells_own_module_function_does_not_count(preflight, monkeypatch):
    monkeypatch.setenv("BASH_FUNC_module%%", "() { true; }")
    monkeypatch.delenv("BASH_ENV", raising=False)
    local_site('modules = { init = "/dev/null", load = ["a"] }')
    assert findings(preflight(task(), JSON, expect=1)) == [("error", "no-module-system")]


@pytest.mark.parametrize(
    ("site", "subject"),
    [
        ('modules = { init = "init.sh", load = ["slow"] }', "module slow"),
        ('container.runtime = "hangs"', "a.sif"),
    ],
)
def test_what_hangs_is_named_and_stopped(preflight, site, subject):
    hang = f"echo $$ >{Path.cwd()}/pid; exec sleep 600"
    Path("init.sh").write_text("module() { hangs; }")
    program("hangs", f'[ "$1" = --version ] && exit; {hang}')
    Path("a.sif").touch()
    local_site(site)
    outcome = preflight(task(container="./a.sif"), JSON, "--timeout=2s", expect=1)
    assert [f["message"] for f in outcome.json["findings"]] == [f"{subject} gave no answer in 2 s"]
    assert is_gone(Path("pid").read_text())


def is_gone(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid.strip()], capture_output=True, text=True).stdout
    return state.strip()[:1] in ("", "Z")


def test_a_hung_scheduler_is_asked_once(preflight):
    for name in ("sbatch", "squeue", "scancel"):
        program(name, f"echo {name} >>{Path.cwd()}/calls; exec sleep 600")
    Path("site.toml").write_text('scheduler = "slurm"')
    outcome = preflight(task(), "--timeout=1s", "--on-node", expect=1)
    has(outcome, "error[no-answer]: sbatch gave no answer in 1 s", "unchecked the nodes no job could be sent")
    assert Path("calls").read_text() == "sbatch\n"


def test_images(preflight, testbed_site, images, registry):
    testbed_site("local")
    wdl = task(docker=f"{registry}/testbed/plain:1")
    has(preflight(wdl), "ok container runtime apptainer version", "unchecked testbed/plain:1 it is not in the cache")
    assert not Path("image-cache").exists()
    has(preflight(wdl, "--online"), "ok testbed/plain:1 starts, with bash 5")
    absent = task(docker=f"{registry}/testbed/absent:1")
    assert findings(preflight(absent, JSON, "--online", expect=1)) == [("error", "image-pull-failed")]
    assert findings(preflight(task(container="./no.sif"), JSON, expect=1)) == [("error", "image-missing")]
    Path("cut.sif").write_bytes((images / "plain.sif").read_bytes()[:100])
    has(preflight(task(container="./cut.sif"), expect=1), "error cut.sif")
    shutil.copytree(images / "plain/root", "no-bash", symlinks=True, ignore=shutil.ignore_patterns("bash"))
    [finding] = preflight(task(container="./no-bash"), JSON, expect=1).json["findings"]
    assert finding["message"] == "no-bash has no bash, which runs every WDL command"
    local_site('container.runtime = "absent"')
    assert findings(preflight(wdl, JSON, expect=1)) == [("error", "no-container-runtime")]


SCATTER = """version 1.0
import "t.wdl"
workflow w {
  input { Array[File] all }
  scatter (one in all) { call t.t { input: one = one } }
}
"""


def test_the_inputs_of_every_shard(preflight, testbed_site, images):
    site = testbed_site("local")
    task(inputs="File one", container=images / "plain.sif")
    Path("w.wdl").write_text(SCATTER)
    names = ["data/a", "odd '$(x)\n#$ é/b", "covered/c"]
    Path("inputs.json").write_text(json.dumps({"w.all": [*names, "gs://bucket/d"]}))
    for name in names[:2]:
        Path(name).parent.mkdir()
        Path(name).touch()
    outcome = preflight("w.wdl", "-i", "inputs.json", expect=1)
    has(outcome, "inputs.json:1:2: error[input-missing]: there is no file covered/c", "ok inputs 2 files can be read")
    has(outcome, "unchecked input w.all --online checks gs://bucket/d", "ok inputs in plain.sif visible")

    for folder in ("covered", "empty"):
        Path(folder).mkdir()
    Path("covered/c").touch()
    amend(site, "container", f'binds = ["empty:{Path.cwd()}/covered"]')
    outcome = preflight("w.wdl", "all=data/a", "all=covered/c", expect=1)
    has(outcome, "error[input-not-visible]: plain.sif does not see covered/c")


def test_the_paths_that_a_task_names(preflight, testbed_site, images):
    site = testbed_site("local")
    for folder in ("refs", "empty", Path.home() / "refs"):
        Path(folder).mkdir()
    for folder in ("refs", Path.home() / "refs"):
        Path(folder, "x.fa").touch()
    wdl = task("cat ~{ref} ~/refs/x.fa", inputs="String ref", container=images / "plain.sif")
    has(preflight(wdl, f"ref={Path.cwd()}/refs/x.fa"), "ok inputs in plain.sif visible")
    amend(site, "container", f'binds = ["empty:{Path.cwd()}/refs"]')
    outcome = preflight(wdl, f"ref={Path.cwd()}/refs/x.fa")
    has(outcome, "warning[input-not-visible]: plain.sif does not see refs/x.fa, which the task names")


def test_the_sites_scratch(preflight):
    local_site(f'scratch = "{Path.cwd()}/node"')
    Path("node").touch()
    assert findings(preflight(task(), JSON, expect=1)) == [("error", "folder-not-writable")]
    Path("node").unlink()
    has(preflight(task()), "ok scratch")


def test_an_amd_gpu(preflight):
    local_site('gpu.vendor = "amd"')
    wdl = task(gpuCount=1)
    has(preflight(wdl, "--on-node"), "unchecked GPU the node has neither rocminfo nor /dev/kfd")
    agent = "echo '  Marketing Name:   {}'; echo '  Device Type:      {}'\n"
    program("rocminfo", agent.format("AMD EPYC 7A53", "CPU") + agent.format("AMD Instinct MI250X", "GPU"))
    has(preflight(wdl, "--on-node"), "ok GPU AMD Instinct MI250X")
    program("rocminfo", agent.format("AMD EPYC 7A53", "CPU"))
    assert findings(preflight(wdl, JSON, "--on-node", expect=1)) == [("error", "no-gpu")]


def test_a_conda_environment(preflight):
    local_site()
    program("conda", '[ "$4" = tools ] || { echo "EnvironmentLocationNotFound: $4" >&2; exit 1; }; shift 4; exec "$@"')
    has(preflight(task(conda="tools")), "ok conda environment tools starts")
    [finding] = preflight(task(conda="tool"), JSON, expect=1).json["findings"]
    assert finding["message"] == "jobs stop at conda environment tool: EnvironmentLocationNotFound: tool"


def test_the_work_folder(preflight):
    local_site()
    Path("file").touch()
    assert findings(preflight(task(), JSON, "--dir=file/runs", expect=1)) == [("error", "folder-not-writable")]
    has(preflight(task(), "--dir=new/runs"), "ok work folder new/runs")
    assert not Path("new").exists()


def test_lints_errors_count(preflight):
    local_site('[[queue]]\nname = "small"\nnodes = [{ cpus = 1 }]')
    outcome = preflight(task(cpu=2), JSON, expect=1)
    assert (findings(outcome), outcome.json["unchecked"][0]["calls"]) == ([("error", "no-queue-fits")], ["t"])


@pytest.mark.parametrize(
    ("scheduler", "site", "runtime", "rule", "words"),
    [
        ("slurm", "", {"queue": "shrot"}, "unknown-queue", "did you mean `short`?"),
        ("slurm", "", {"memory": "2 TiB"}, "no-queue-fits", "Slurm refuses"),
        ("slurm", 'directives.extra = "--nonsense"', {}, "request-refused", "--nonsense"),
        ("sge", "", {"queue": "al.q"}, "unknown-queue", "did you mean `all.q`?"),
        ("sge", 'account = "nobody"', {}, "missing-account", "no account `nobody`"),
    ],
)
def test_the_schedulers_verdict(preflight, request, scheduler, site, runtime, rule, words):
    request.getfixturevalue(scheduler)
    Path("site.toml").write_text(f'scheduler = "{scheduler}"\n{site}')
    found = preflight(task(**runtime), JSON, expect=1).json["findings"]
    assert [f["calls"] for f in found if f["rule"] == rule and words in f["message"] + f["help"]] == [["t"]], found


def test_a_scheduler_that_is_not_here(preflight):
    Path("site.toml").write_text('scheduler = "lsf"')
    has(preflight(task(), expect=1), "error commands command-not-found", "ok job script starts")


def test_inherited_variables(preflight, slurm, monkeypatch):
    Path("site.toml").write_text('scheduler = "slurm"')
    assert findings(preflight(task(), JSON)) == []
    monkeypatch.setenv("SBATCH_TIMELIMIT", "28-0")
    # A leader states no time on a site with no queues, so it would get that one.
    finding, leader = preflight(task(), JSON).json["findings"]
    assert leader["message"].startswith("`run --leader` would fail")
    assert (finding["rule"], finding["help"][-22:]) == ("inherited-variables", "unset SBATCH_TIMELIMIT")


def test_a_scheduler_with_no_dry_run(preflight):
    Path("site.toml").write_text('scheduler = "pbs"\naccount = "lab"')
    for name in ("qsub", "qdel", "qstat", "qselect"):
        program(name, "echo another scheduler >&2; exit 1")
    assert findings(preflight(task(), JSON, expect=1)) == [("error", "no-answer")]
    program("qselect", "true")
    folder = RECORDED / "openpbs"
    program("qstat", f"case $1 in -B) cat {folder}/qstat-server.txt ;; *) cat {folder}/qstat-queues.txt ;; esac")
    program("pbsnodes", f"cat {folder}/pbsnodes.txt")
    outcome = preflight(task(queue="workq"))
    has(outcome, "unchecked queue workq this scheduler has no dry run; the request is within", "unchecked account lab")
    assert findings(preflight(task(queue="workq", cpu=17), JSON)) == [("warning", "no-queue-fits")]
    assert findings(preflight(task(queue="work"), JSON, expect=1)) == [("error", "unknown-queue")]


TWO_QUEUES = """version 1.0
import "t.wdl"
import "u.wdl"
import "v.wdl"
workflow w { call t.t  call u.u  call v.v }
"""


@pytest.mark.parametrize("scheduler", ["slurm", "sge"])
def test_on_node(preflight, testbed_site, images, scheduler):
    testbed_site(scheduler, f"prologue = 'PATH={nvidia_smi().parent}:$PATH'")
    task(cpu=8, container=images / "plain.sif")
    task(name="u", modules="cuda/11.8")
    task("nvcc a.cu", "v", gpuCount=2, container=images / "cuda.sif")
    Path("w.wdl").write_text(TWO_QUEUES)
    outcome = preflight("w.wdl", "--on-node")
    jobs = re.findall(r"^In a job of 1 cpu, 1 GiB, \dm(, 1 GPU)? on \S+ \(job \d+ on ", outcome.out, re.M)
    assert jobs == ["", ", 1 GPU"]
    has(outcome, "ok plain.sif starts", "ok module cuda/11.8", "ok submitting from the node")
    has(outcome, "ok GPU in cuda.sif NVIDIA H200, driver 580.178.04", "ok CUDA 12.2 on the GPU suits")
    has(outcome, "unchecked kernel in cuda.sif nvcc exited with 0, but built no program")


@pytest.mark.parametrize("scheduler", ["slurm", "sge"])
def test_on_node_in_a_folder_whose_name_the_scheduler_would_expand(preflight, testbed_site, scheduler, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", os.path.abspath("cache"))
    testbed_site(scheduler)
    (folder := Path("%j $HOME")).mkdir()
    has(preflight(task(), "--on-node", "--dir", folder), "ok submitting from the node")
    assert os.listdir("cache/hpcsubmit/runs") == []


def test_checks_on_this_machine_need_no_cache_in_such_a_folder(preflight, monkeypatch):
    local_site()
    monkeypatch.setenv("XDG_CACHE_HOME", os.path.abspath("site.toml"))
    (folder := Path("%j $HOME")).mkdir()
    assert findings(preflight(task(), JSON, "--dir", folder)) == []


def compiler(kernel):
    """An nvcc whose programs run this shell code."""
    build = f"printf '#!/bin/sh\\n{kernel}' >kernel; chmod +x kernel"
    program("nvcc", f'case $1 in --version) echo "release 12.2, V12" ;; -arch=sm_90) {build} ;; *) exit 1 ;; esac')


@pytest.mark.parametrize(
    ("kernel", "expected"),
    [
        ("echo the kernel answered 42", []),
        ("true", [("error", "kernel-failed")]),
        ("echo no kernel image is available for execution on the device; exit 1", [("error", "gpu-unsupported")]),
        ("echo no CUDA-capable device is detected; exit 1", [("error", "no-gpu")]),
    ],
)
def test_a_kernels_fate(preflight, kernel, expected):
    nvidia_smi()
    compiler(kernel)
    local_site()
    outcome = preflight(task("nvcc a.cu", gpuCount=1), JSON, "--on-node", expect=len(expected))
    assert (findings(outcome), [gap["subject"] for gap in outcome.json["unchecked"]]) == (expected, [])


def test_the_answers_of_a_real_h100(preflight):
    recorded_h100()
    local_site()
    outcome = preflight(task("nvcc a.cu", gpuCount=1), "--on-node", expect=1)  # the replay builds no kernel
    card = "NVIDIA H100 80GB HBM3"
    has(outcome, f"ok GPU {card}, driver 580.178.04", "ok nvcc release 13.0", "error kernel")
    has(outcome, f"ok CUDA 13.0 on the GPU suits the {card} with driver 580.178.04")


def test_a_node_without_a_usable_gpu(preflight, testbed_site, images, monkeypatch):
    site = testbed_site("local")
    wdl = task(gpuCount=1, container=images / "cuda.sif")
    nvidia_smi(driver="470.42.01")
    assert findings(preflight(wdl, JSON, "--on-node", expect=1)) == [("error", "cuda-driver-too-old")]
    without_nv = program("no-nv", 'for word; do shift; [ "$word" = --nv ] || set -- "$@" "$word"; done; apptainer "$@"')
    amend(site, "container", f'runtime = "{without_nv}"')
    assert findings(preflight(wdl, JSON, "--on-node", expect=1)) == [("error", "gpu-not-passed")]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert findings(preflight(wdl, JSON, "--on-node", expect=1)) == [("error", "no-gpu")]
    assert findings(preflight(wdl, JSON)) == []


@pytest.fixture
def real_nvcc(monkeypatch):
    if not os.access("/usr/local/cuda/bin/nvcc", os.X_OK) or shutil.which("nvidia-smi"):
        pytest.skip("needs a CUDA toolkit in /usr/local/cuda, on a machine with no GPU")
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:/usr/local/cuda/bin")


def test_the_real_nvcc_builds_the_kernel(preflight, real_nvcc):
    local_site()
    nvidia_smi()
    [finding] = preflight(task("nvcc a.cu", gpuCount=1), JSON, "--on-node", expect=1).json["findings"]
    # It was built, it ran, and CUDA's own runtime found that there is no driver.
    assert finding["message"].startswith("a one-kernel program fails: CUDA driver version is insufficient")
    nvidia_smi("Tesla K20", capability="3.5")
    found = preflight(task("nvcc a.cu", gpuCount=1), JSON, "--on-node", expect=1).json["findings"]
    assert [f["message"].partition(" does ")[2] for f in found] == ["not know the Tesla K20 (sm_35)"]


def test_nodes_that_may_not_submit(preflight, slurm):
    refusal = 'echo "sbatch: error: Batch job submission failed: Access/permission denied" >&2; exit 1'
    program("sbatch", f'[ -z "$SLURM_JOB_ID" ] && exec {shutil.which("sbatch")} "$@"; {refusal}')
    Path("site.toml").write_text('scheduler = "slurm"\npoll_interval = 0.2')
    assert findings(preflight(task(), JSON, "--on-node")) == [("warning", "cannot-submit")]


def test_a_job_that_leaves_nothing(preflight, slurm):
    Path("site.toml").write_text('scheduler = "slurm"\npoll_interval = 0.2\ndirectives.log = "--output=no/such/log"')
    [finding] = preflight(task(), JSON, "--on-node", expect=1).json["findings"]
    assert (finding["rule"], "--dir" in finding["help"]) == ("cannot-start", True)


@pytest.fixture
def held(slurm):
    """A site whose jobs never start. Gives a function that lists those sent from this folder."""
    Path("site.toml").write_text('scheduler = "slurm"\npoll_interval = 0.2\ndirectives.extra = "--hold"')

    def queued():
        rows = subprocess.run(["squeue", "-h", "-t", "PD", "-o", "%i %Z"], capture_output=True, text=True).stdout
        return [row.split()[0] for row in rows.splitlines() if f" {Path.cwd()}/" in row]

    yield queued
    Client(load_site(Path("site.toml")).site).cancel(queued())


def test_a_job_that_waits_too_long_is_cancelled(preflight, held):
    has(preflight(task(), "--on-node", "--max-wait=1s"), "unchecked job it did not start in 1s (JobHeldUser)")
    assert not held()


def test_ctrl_c_cancels_the_jobs(held):
    argv = ["hpcsubmit", "preflight", task(), "--site=site.toml", "--on-node"]
    with subprocess.Popen(argv) as command:
        while not held():
            assert command.poll() is None
            time.sleep(0.1)
        command.send_signal(signal.SIGINT)
    assert (command.returncode, held(), list(Path().glob(".preflight-*"))) == (130, [], [])


def test_bad_usage(preflight):
    local_site()
    assert "not above zero" in preflight(task(), "--timeout=0", expect=2).err
    assert "cannot be read" in preflight("absent.wdl", expect=2).err


def test_an_image_that_the_scheduler_starts_is_not_looked_for_on_the_host(preflight, slurm):
    directive = 'directives.image = "--comment={{ image }}"'
    Path("site.toml").write_text(f'scheduler = "slurm"\n{directive}\ncontainer.runtime = "scheduler"')
    outcome = preflight(task("absent-tool", container="lab/tool:1"), JSON)
    assert findings(outcome) == [] and "images" in [gap["subject"] for gap in outcome.json["unchecked"]]


def test_only_the_extremes_of_many_shards_are_tried(preflight, slurm):
    Path("site.toml").write_text('scheduler = "slurm"')
    text = Path(task(inputs="Int n", memory="~{100 + n * 1000} MiB")).read_text()
    Path("w.wdl").write_text(text + "workflow w { scatter (n in range(50)) { call t { input: n = n } } }")
    has(preflight("w.wdl"), "ok default queue accepts 2 requests")
    Path("w.wdl").write_text(text + "workflow w { scatter (n in range(70)) { call t { input: n = n } } }")
    assert "no-queue-fits" in preflight("w.wdl", expect=1).out

"""The hook by itself, called as Cromwell calls it, on the real Slurm."""

import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import pytest
from drive import COMMAND, accounted, in_slurm_queue, submissions, task, until, wdl, wrap, write

from hpcsubmit.schedulers.client import Client
from hpcsubmit.sites.schema import Site

SHARED = Path("w/.hpcsubmit")


def fields(command="true", call="t", **values):
    """The script ends as Cromwell's do."""
    execution = Path(f"w/call-{call}/execution").absolute()
    script = write(
        execution / "script", f"({command})\necho $? > {execution}/rc.tmp\nmv {execution}/rc.tmp {execution}/rc\n"
    )
    return "".join(f"{name}={value}\n" for name, value in {"cwd": execution.parent, "script": script, **values}.items())


@pytest.fixture
def submit(hpcsubmit, testbed_site):
    site = testbed_site("slurm")
    site.write_text(re.sub(r"file_wait = \d+", "file_wait = 60", site.read_text()))
    return lambda *words, **values: hpcsubmit(
        "hook", "submit", "--site", "site.toml", stdin=fields(*words, **values)
    ).out.strip()


@pytest.fixture
def alive(hpcsubmit):
    """Asks as if the time between two questions to the scheduler were over."""

    def ask(handle):
        (SHARED / "next-question").unlink(missing_ok=True)
        return hpcsubmit("hook", "alive", handle, expect=None).code == 0

    return ask


def has_left(*handles):
    return not in_slurm_queue([handle.partition("@")[0] for handle in handles])


def code_for_cromwell(call="t"):
    return int(Path(f"w/call-{call}/execution/rc").read_text())


def imported_by(*words, stdin=""):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], *words],
        input=stdin,
        capture_output=True,
        text=True,
        check=True,
    )
    return done.stdout.strip(), {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}


def test_it_submits_watches_and_kills_and_loads_little(hpcsubmit, testbed_site, alive):
    handle, imported = imported_by("hook", "submit", "--site", testbed_site("slurm"), stdin=fields("sleep 200"))
    assert "jinja2" in imported and not imported & {"WDL", "lark"}
    assert alive(handle)
    os.utime(SHARED / "next-question", (time.time() + 1000,) * 2)
    assert not imported_by("hook", "alive", handle)[1] & {"click", "pydantic", "subprocess"}
    hpcsubmit("hook", "kill", handle)
    until(lambda: not alive(handle))
    assert has_left(handle) and code_for_cromwell() == 79


def test_a_busy_controller_neither_doubles_a_job_nor_makes_it_dead(hpcsubmit, submit, alive, monkeypatch):
    busy = 'echo "Socket timed out on send/recv operation" >&2; exit 1'
    submitted = wrap(monkeypatch, "sbatch", f'"$real" "$@" >/dev/null; {busy}')
    handle = submit("sleep 200")
    assert submitted() == 1 and not has_left(handle)
    wrap(monkeypatch, "squeue", f"((call > 2)) && exit 0; {busy}")
    wrap(monkeypatch, "sacct", "exit 0")
    assert alive(handle) and alive(handle) and alive(handle)
    hpcsubmit("hook", "kill", handle)


@pytest.mark.parametrize("code", [0, 3])
def test_cromwell_gets_the_tasks_own_code_once_the_scheduler_agrees(submit, alive, code):
    handle = submit(f"exit {code}")
    until(lambda: has_left(handle))
    assert not Path("w/call-t/execution/rc").exists()
    until(lambda: not alive(handle))
    assert code_for_cromwell() == code and not Path("w/call-t/execution/stderr").exists()


@pytest.mark.parametrize("scheduler", ["sge", "local"])
def test_the_code_arrives_under_other_schedulers_too(hpcsubmit, testbed_site, alive, scheduler):
    handle = hpcsubmit("hook", "submit", "--site", testbed_site(scheduler), stdin=fields("exit 3")).out.strip()
    until(lambda: not alive(handle))
    assert code_for_cromwell() == 3


@pytest.mark.parametrize("witness", ["cgroup", "log", "accounting"])
def test_exit_0_after_a_kill_is_that_kill_and_the_retry_gets_more(submit, alive, monkeypatch, witness):
    handle = submit("echo memory >.killed" if witness == "cgroup" else "true", memory_mb=300)
    until(lambda: has_left(handle))
    if witness == "log":
        with next(Path("w/call-t/hpcsubmit/jobs").glob("*.log")).open("a") as log:
            print(
                f"slurmstepd: error: Detected 1 oom-kill event(s) in StepId={handle.partition('@')[0]}.batch.", file=log
            )
    elif witness == "accounting":
        wrap(monkeypatch, "sacct", '"$real" "$@" | sed s/COMPLETED/OUT_OF_MEMORY/; exit')
    until(lambda: not alive(handle))
    assert code_for_cromwell() == 79 and "out of memory" in Path("w/call-t/execution/stderr").read_text()
    submit(call="t/attempt-2", memory_mb=300)
    assert submissions("w/call-t/attempt-2/hpcsubmit")[0]["asked"]["memory_mib"] == 600


@pytest.mark.parametrize(("kills", "code"), [(1, 0), (2, 79)])
def test_a_kill_under_a_learned_request_is_retried_before_cromwell_hears_of_it(hpcsubmit, submit, alive, kills, code):
    wdl(task("true"))
    write("used.csv", "task,input_bytes,peak_memory_mib,seconds\n" + "t,0,100,60\n" * 5)
    hpcsubmit("learn", "used.csv")
    made, count = Path("w/call-t/execution/made").absolute(), Path("count").absolute()
    handle = submit(
        f"mkdir {made} && echo >>{count} && if (($(wc -l <{count}) <= {kills})); then echo memory >.killed; fi",
        memory_mb=900,
    )
    until(lambda: not alive(handle))
    learned, stated = (each["asked"]["memory_mib"] for each in submissions("w/call-t/hpcsubmit"))
    assert learned < stated == 900 and code_for_cromwell() == code


def test_an_exit_code_that_is_not_visible_yet_is_no_failure(submit, alive):
    handle, own = submit(), Path("w/call-t/hpcsubmit/job/rc")
    until(lambda: has_left(handle))
    hidden = own.rename("hidden")
    until(lambda: "COMPLETED" in subprocess.check_output(["sacct", "-X", "-j", handle.partition("@")[0]], text=True))
    assert alive(handle) and alive(handle) and alive(handle)
    hidden.rename(own)
    until(lambda: not alive(handle))
    assert code_for_cromwell() == 0


def test_one_round_of_questions_serves_every_job(hpcsubmit, submit, alive, monkeypatch):
    handles = [submit(call=f"t/shard-{n}") for n in range(4)]
    running = submit("sleep 200", call="long")
    client, ids = Client(Site(scheduler="slurm")), [handle.partition("@")[0] for handle in handles]
    until(lambda: has_left(*handles) and [record.outcome for record in client.accounting(ids)] == ["ok"] * 4)
    asked = wrap(monkeypatch, "squeue", ""), wrap(monkeypatch, "sacct", "")
    began = time.time()
    assert alive(running)
    assert [code_for_cromwell(f"t/shard-{n}") for n in range(4)] == [0] * 4 and [each() for each in asked] == [1, 1]
    assert (SHARED / "next-question").stat().st_mtime >= began + 30
    os.utime(SHARED / "next-question", (time.time() + 1000,) * 2)
    assert [hpcsubmit("hook", "alive", each, expect=None).code for each in (*handles, running)] == [1, 1, 1, 1, 0]
    assert [each() for each in asked] == [1, 1]
    hpcsubmit("hook", "kill", running)


def test_hooks_that_run_side_by_side_keep_the_interval_and_share_the_count_of_jobs(testbed_site, monkeypatch):
    site = testbed_site("slurm", "submit_interval = 1.5\nmax_jobs = 5000")
    site.write_text(site.read_text().replace("poll_interval = 0.5", "poll_interval = 600"))
    wrap(monkeypatch, "sbatch", f"date +%s.%N >>{Path.cwd()}/times")
    asked = wrap(monkeypatch, "squeue", "")

    def submit(number):
        argv = [*COMMAND, "hook", "submit", "--site", site]
        subprocess.run(argv, input=fields(call=f"t/shard-{number}"), text=True, check=True, capture_output=True)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(submit, range(3)))
    gaps = [float(later) - float(earlier) for earlier, later in pairwise(Path("times").read_text().split())]
    assert len(gaps) == 2 and min(gaps) >= 1.5 and asked() == 1


@pytest.mark.parametrize(
    ("values", "queue"),
    [
        ({"usual_queue": "long"}, "long"),
        ({"usual_queue": "long", "gpuCount": 1}, "gpu"),
        ({"usual_queue": "gpu"}, "short"),
        ({"usual_queue": "long", "queue": "himem"}, "himem"),
    ],
)
def test_capers_one_queue_is_used_where_it_suits_the_job(submit, values, queue):
    submit(**values)
    assert accounted("w")[0][1] == queue


def test_an_images_digest_keeps_its_tag_and_changes_only_with_what_its_calls_run_in(hpcsubmit, testbed_site):
    testbed_site("local")
    options = "--site", "site.toml", "--config", "hpcsubmit.toml", "--images", "images"

    def digests():
        lines = [
            hpcsubmit("hook", "digest", *options, name).out for name in ("lab/a:1.2", "lab/b:1", "lab/c@sha256:ab")
        ]
        return {repository: digest for repository, _, digest in map(str.split, lines)}

    write("hpcsubmit.toml", '[[override]]\ncall = "t"\ncontainer = "./a.sif"')
    write("a.sif", "first")
    before = digests()
    hpcsubmit("hook", "submit", *options, stdin=fields(docker=f"lab/a@{before['lab/a']}"))
    assert before["lab/a"].startswith("1.2:") and digests() == before
    write("a.sif", "rebuilt")
    after = digests()
    assert [name for name in after if after[name] != before[name]] == ["lab/a"] and digests() == after


def test_a_linked_input_that_the_command_writes_to_becomes_a_copy(submit, alive):
    original, link = write("data/a.txt", "mine\n"), Path("w/call-t/inputs/1/a.txt").absolute()
    link.parent.mkdir(parents=True)
    link.symlink_to(original)
    handle = submit(f"echo more >>{link}")
    until(lambda: not alive(handle))
    assert (link.read_text(), original.read_text(), code_for_cromwell()) == ("mine\nmore\n", "mine\n", 0)


def test_a_local_job_that_lacks_a_gpu_is_refused(hpcsubmit, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    refused = hpcsubmit("hook", "submit", "--scheduler", "local", stdin=fields(gpuCount=1), expect=None)
    assert refused.code and "the job asks for 1 GPU, and this machine has none" in refused.err

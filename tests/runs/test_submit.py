"""`submit`, `status` and `cancel` on the real schedulers."""

import gzip
import os
import re
from pathlib import Path

import pytest
from drive import (
    ODD,
    SCHEDULERS,
    finish,
    gate,
    hungry,
    job_ids,
    lines,
    sheet,
    shell,
    submissions,
    task,
    until,
    wdl,
    wrap,
    write,
)

LOCAL = ("--scheduler", "local", "--dir", "run")
SQUARE = "Int square = read_int(stdout())"


def counting(command="", runtime=""):
    """A task that squares n, and leaves a line for each time that it starts."""
    return wdl(task(f"echo ~{{n}} >>'{Path.cwd()}/ran'\n{command}\necho ~{{n * n}}", runtime, "Int n", SQUARE))


def ran():
    return sorted(map(int, Path("ran").read_text().split())) if Path("ran").exists() else []


def state(hpcsubmit):
    return hpcsubmit("status", "run", "--format", "json", expect=None).json


@pytest.mark.parametrize("scheduler", SCHEDULERS)
def test_one_task_prints_its_outputs_from_a_folder_with_an_odd_name(hpcsubmit, testbed_site, images, scheduler):
    data, outputs = write(f"{ODD}/data", "x\n"), 'File copy = "copy" Array[File] all = glob("c*")'
    command = "read -r f <<'END'\n~{f}\nEND\ncat \"$f\" >copy"
    file = wdl(task(command, f'memory: "2 GiB" singularity: "{images}/plain.sif"', "File f", outputs))
    run = Path(f"run {ODD}").absolute()
    printed = hpcsubmit("submit", file, f"f={data}", "--site", testbed_site(scheduler), "--dir", run, "--wait").json
    assert printed == {"t.copy": f"{run}/task/work/copy", "t.all": [f"{run}/task/work/copy"]}
    assert (run / "task/work/copy").read_text() == "x\n"
    assert not list(Path().rglob("pwned"))


@pytest.mark.parametrize("scheduler", SCHEDULERS)
@pytest.mark.parametrize(("options", "sizes"), [((), [3, 3, 1]), (("--chunk", 2, "--workers", 2), [6, 1])])
def test_rows_go_out_as_arrays_and_one_failure_stops_nothing(hpcsubmit, testbed_site, scheduler, options, sizes):
    site, file = testbed_site(scheduler, "max_array = 3"), counting("[ ~{n} != 3 ] || exit 9")
    done = hpcsubmit("submit", file, "--each", sheet(7), "--site", site, "--dir", "run", "--wait", *options, expect=1)
    assert ran() == [1, 2, 3, 4, 5, 6, 7]
    assert [len(each["tasks"]) for each in submissions("run")] == sizes
    assert done.json == lines("run/results.jsonl")
    assert [row["outputs"] and row["outputs"]["t.square"] for row in done.json] == [1, 4, None, 16, 25, 36, 49]
    assert (done.json[2]["state"], done.json[2]["exit_code"]) == ("failed", 9)
    assert "1 of 7 failed; the first, run/rows/3: exit 9" in done.err
    assert "run/rows/3/job: exit 9" in hpcsubmit("status", "run", expect=1).out


def test_rows_are_grouped_by_request_and_share_what_is_written(hpcsubmit):
    runtime = 'memory: "~{300 + n % 2} MiB"'
    file = wdl(task("cat ~{write_lines(names)}", runtime, 'Int n Array[String] names = ["a", "b"]'))
    hpcsubmit("submit", file, "--each", sheet(4), *LOCAL, "--wait")
    groups = {each["asked"]["memory_mib"]: each["tasks"] for each in submissions("run")}
    assert groups == {301: ["rows/1", "rows/3"], 300: ["rows/2", "rows/4"]}
    assert [path.read_text() for path in Path("run/written").iterdir()] == ["a\nb\n"]
    assert Path("run/rows/4/job/stdout").read_text() == "a\nb\n"


def test_an_image_is_pulled_once_for_all_rows(hpcsubmit, testbed_site, registry, apptainer):
    file = wdl(task('echo "$APPTAINER_CONTAINER"', f'docker: "{registry}/testbed/plain:1"'))
    done = hpcsubmit("submit", file, "--each", sheet(3), "--site", testbed_site("local"), "--dir", "run", "--wait")
    (image,) = Path("image-cache").absolute().glob("*.sif")
    assert done.err.count("pulling") == 1
    assert {path.read_text() for path in Path("run/rows").glob("*/job/stdout")} == {f"{image}\n"}


def test_workers_run_side_by_side_each_with_its_own_gpu(hpcsubmit, testbed_site):
    meet = f"touch {Path.cwd()}/~{{n}}\n{gate('1')}\n{gate('2')}\ntest -e {Path.cwd()}/~{{3 - n}}"
    file = wdl(task(f"echo $CUDA_VISIBLE_DEVICES\n{meet}", "gpuCount: 1"))
    site = testbed_site("slurm")
    hpcsubmit("submit", file, "--each", sheet(2), "--workers", 2, "--site", site, "--dir", "run", "--wait")
    (job,) = (each["job"] for each in submissions("run"))
    assert (job["cpu"], job["memory_mib"], job["gpus"], job["time_minutes"]) == (2, 600, 2, 5)
    cards = {path.read_text().strip() for path in Path("run/rows").glob("*/job/stdout")}
    assert len(cards) == 2 and all(card.isdigit() for card in cards)


@pytest.mark.parametrize("limit", ["max_jobs", "max-running"])
def test_no_more_jobs_run_than_are_allowed(hpcsubmit, limit):
    write("site.toml", 'scheduler = "local"\nmax_array = 2\n' + "max_jobs = 1\n" * (limit == "max_jobs"))
    file = counting(f"mkdir {Path.cwd()}/alone || exit; sleep 0.3; rmdir {Path.cwd()}/alone")
    options = ["--max-running", 1] * (limit == "max-running")
    hpcsubmit("submit", file, "--each", sheet(4), "--site", "site.toml", "--dir", "run", "--wait", *options)
    assert ran() == [1, 2, 3, 4]


@pytest.mark.parametrize("scheduler", SCHEDULERS)
def test_cancel_then_resume(hpcsubmit, testbed_site, scheduler):
    file = counting(f"[ ~{{n}} = 1 ] || {gate()}")
    words = ("submit", file, "--each", sheet(2), "--site", testbed_site(scheduler), "--dir", "run")
    assert hpcsubmit(*words).out == "run\n"
    until(lambda: ran() == [1, 2] and [each["state"] for each in state(hpcsubmit)["tasks"]] == ["done", "running"])
    assert "0 tasks of 2 left" in hpcsubmit(*words, "--resume").err
    assert "cancelled 1 job or array" in hpcsubmit("cancel", "run").err
    until(lambda: state(hpcsubmit)["state"] == "cancelled")
    assert hpcsubmit("diagnose", "run", "--format", "json").json["findings"] == []
    write("go", "")
    assert [row["outputs"]["t.square"] for row in hpcsubmit(*words, "--resume", "--wait").json] == [1, 4]
    assert ran() == [1, 2, 2]
    assert Path("run/rows/2/job/command").exists() and Path("run/rows/2/attempt-2/job/rc").read_text() == "0\n"


def test_status_asks_once_and_notices_a_job_that_left_no_exit_code(hpcsubmit, testbed_site, monkeypatch):
    site = testbed_site("slurm", "max_array = 2")
    hpcsubmit("submit", counting(gate()), "--each", sheet(4), "--site", site, "--dir", "run")
    until(lambda: len(ran()) == 4)
    asked = wrap(monkeypatch, "squeue", "")
    assert (state(hpcsubmit)["counts"]["running"], asked()) == (4, 1)
    shell("scancel", *job_ids("run"))
    until(lambda: state(hpcsubmit)["counts"]["cancelled"] == 4)


def test_status_gathers_the_results_that_nobody_waited_for(hpcsubmit, monkeypatch):
    counting()
    hpcsubmit("submit", "t.wdl", "--each", sheet(2).name, *LOCAL)
    run = Path("run").absolute()
    monkeypatch.chdir(run)
    until(lambda: "The results are in" in hpcsubmit("status", run).out)
    assert [row["outputs"] for row in lines("results.jsonl")] == [{"t.square": 1}, {"t.square": 4}]
    run = run.rename(run.with_name("moved"))
    hpcsubmit("status", run)
    assert lines("results.jsonl")[0]["folder"] == f"{run}/rows/1"
    os.unlink("results.jsonl")
    write("../rows.csv", "n\n5\n6\n")
    hpcsubmit("status", run)
    assert [row["outputs"] for row in lines("results.jsonl")] == [{"t.square": 1}, {"t.square": 4}]
    os.unlink("results.jsonl")
    write("../t.wdl", Path("../t.wdl").read_text().replace("n * n", "n + n"))
    assert "have changed since they were submitted" in hpcsubmit("status", run).err
    assert not Path("results.jsonl").exists()


@pytest.mark.parametrize("scheduler", ["slurm", "sge"])
def test_a_task_killed_for_memory_succeeds_on_its_retry(hpcsubmit, testbed_site, scheduler):
    file = wdl(task(hungry(330), 'memory: "256 MiB"'))
    done = hpcsubmit("submit", file, "--site", testbed_site(scheduler), "--dir", "run", "--wait")
    assert [each["asked"]["memory_mib"] for each in submissions("run")] == [256, 512]
    assert "ran out of memory; it is tried again with 1 cpu, 512 MiB" in done.err


def test_resume_gives_a_killed_task_more_up_to_the_sites_limit(hpcsubmit, slurm):
    write("site.toml", 'scheduler = "slurm"\n[[queue]]\nname = "short"\nnodes = [{ memory = "450 MiB" }]\n')
    words = ("submit", wdl(task(hungry(330), 'memory: "256 MiB"')), "--site", "site.toml", "--dir", "run", "--wait")
    words += ("--retries", 0)
    assert "error[out-of-memory]" in hpcsubmit(*words, expect=1).err
    (finding,) = hpcsubmit("diagnose", "run", "--format", "json", expect=1).json["findings"]
    assert (finding["rule"], finding["calls"]) == ("out-of-memory", ["t"])
    assert 'memory = "512 MiB"' in finding["help"]
    hpcsubmit(*words, "--resume")
    assert [each["asked"]["memory_mib"] for each in submissions("run")] == [256, 450]
    assert hpcsubmit("diagnose", "run", "--format", "json").json["findings"] == []


@pytest.mark.parametrize(("chunk", "minutes"), [(1, 10), (3, 5)])
def test_a_time_kill_gets_more_unless_the_job_was_shared_and_no_row_is_lost(
    hpcsubmit, testbed_site, monkeypatch, chunk, minutes
):
    # Grid Engine counts in seconds, so the first job gets enough to reach row 2 on a busy machine.
    site = testbed_site("sge")
    wrap(monkeypatch, "qsub", '[[ $call == 1 ]] && set -- -l h_rt=15 "$@"')
    file = counting(f"[ ~{{n}} != 2 ] || ! mkdir {Path.cwd()}/once || sleep 100")
    write("hpcsubmit.toml", "monitor = false")
    hpcsubmit(
        "submit", file, "--each", sheet(3), "--chunk", chunk, "--retries", 1, "--site", site, "--dir", "run", "--wait"
    )
    assert sorted(ran()) == [1, 2, 2, 3]
    assert {each["asked"]["time_minutes"] for each in submissions("run")[1:]} == {minutes}


def test_an_ordinary_failure_is_not_retried_and_accepted_codes_are_successes(hpcsubmit):
    file = wdl(task("exit ~{n}", "maxRetries: 2 continueOnReturnCode: [1]"))
    done = hpcsubmit("submit", file, "--each", write("rows.csv", "n\n0\n1\n2\n"), *LOCAL, "--wait", expect=1)
    assert [(row["state"], row["exit_code"]) for row in done.json] == [("failed", 0), ("done", 1), ("failed", 2)]
    assert len(submissions("run")) == 1


def test_a_missing_output_fails_its_row_everywhere(hpcsubmit):
    words = ("submit", wdl(task(f"cp {Path.cwd()}/source made || true", outputs='File f = "made"')), *LOCAL)
    hpcsubmit(*words)
    until(lambda: state(hpcsubmit)["state"] == "failed")
    assert "error[output-missing]: output `f`" in hpcsubmit("diagnose", "run", expect=1).out
    write("source", "")
    assert hpcsubmit(*words, "--resume", "--wait").json == {"t.f": f"{Path.cwd()}/run/task/attempt-2/work/made"}


def test_rows_take_the_place_of_a_scatter(hpcsubmit):
    flow = "workflow w { input { Array[Int] all } scatter (n in all) { call t as each { input: n = n } } }"
    file = wdl(flow, task("echo ~{n * n}", "", "Int n", SQUARE))
    done = hpcsubmit("submit", file, "--call", "t", "--each", sheet(2), *LOCAL, "--wait")
    assert [row["outputs"] for row in done.json] == [{"t.square": 1}, {"t.square": 4}]


def test_many_similar_requests_share_arrays(hpcsubmit):
    file = wdl(task("true", 'memory: "~{4096 + n} MiB"'))
    done = hpcsubmit("submit", file, "--each", sheet(600), "--dry-run")
    assert "600 different requests" in done.err
    assert re.findall(r"--array=1-(\d+)", done.out) == ["511", "89"]
    assert re.findall(r"--mem=(\d+)M", done.out) == ["4607", "4696"]


@pytest.mark.parametrize(
    "command",
    [
        "mv ~{f} in.gz; gunzip -c in.gz",
        'file=\'~{f}\'\nmv "$file" "$file.tbi" .; gunzip -c a.txt.gz',
        "gunzip ~{f}; cat ~{sub(f, '.gz$', '')}",
        "gunzip -c ~{f}; rm -f ~{f} ~{f}.tbi",
        'f=~{f}; gunzip -c "$f"; rm -f "$f"',
        'f=~{f}; gunzip "$f"; cat "${f%.gz}"',
        "gunzip -c ~{f}; xargs rm <~{write_lines([f])}",
        "gunzip -c ~{f}; find $(dirname ~{f}) -name 'a.*' -delete",
        "gunzip -c ~{f}; perl -e 'unlink q(~{f})'",
        "mkdir sub; cd sub; gunzip -c ~{f}; for each in ~{f}*; do unlink $each; done",
    ],
)
@pytest.mark.parametrize("how", ["submit", "render"])
def test_a_command_does_not_destroy_the_users_inputs(hpcsubmit, command, how):
    write("raw/a.txt.gz.tbi", "")
    Path("raw/a.txt.gz").write_bytes(gzip.compress(b"reads\n"))
    words = (how, wdl(task(f"set -e\n{command}", inputs="File f")), "f=raw/a.txt.gz", *LOCAL)
    if how == "submit":
        hpcsubmit(*words, "--wait")
    else:
        shell("bash", write("job.sh", hpcsubmit(*words).out))
    assert [path.read_text() for path in Path("run").rglob("stdout")] == ["reads\n"]
    assert sorted(os.listdir("raw")) == ["a.txt.gz", "a.txt.gz.tbi"]


def test_a_string_keeps_its_path_and_a_folder_with_a_space_breaks_no_command(hpcsubmit):
    data = write("raw/a.bam", "reads\n")
    file = wdl(task("cp ~{f} ~{out}; cp ~{f} ~{f}2", inputs="File f String out"))
    hpcsubmit("submit", file, f"f={data}", f"out={data.parent}/a.sorted.bam", *LOCAL[:3], "my run", "--wait")
    assert sorted(os.listdir("raw")) == ["a.bam", "a.sorted.bam"]


def test_an_index_that_is_made_beside_an_input_is_an_output_and_stays_out_of_the_users_folder(hpcsubmit):
    file = wdl(task("echo index >~{f}.bai", inputs="File f", outputs='File index = f + ".bai"'))
    index = hpcsubmit("submit", file, f"f={write('raw/a.bam', '')}", *LOCAL, "--wait").json["t.index"]
    assert Path(index).read_text() == "index\n" and os.listdir("raw") == ["a.bam"]


def test_a_retry_is_evaluated_again_where_the_task_asks_for_that(hpcsubmit, testbed_site):
    text = f"""task t {{
      command <<< [ ~{{task.attempt}} != 0 ] || {hungry(330)} >>>
      requirements {{ memory: "~{{256 + task.attempt * 444}} MiB" }}
    }}"""
    hpcsubmit("submit", wdl(text, version="1.3"), "--site", testbed_site("slurm"), "--dir", "run", "--wait")
    assert [each["asked"]["memory_mib"] for each in submissions("run")] == [256, 700]


def test_a_job_that_runs_again_skips_what_has_ended_and_restarts_the_rest_afresh(hpcsubmit):
    """As after a requeue, which Slurm itself would hold back for two minutes."""
    file = counting("echo line >>out")
    hpcsubmit("submit", file, "--each", sheet(2), "--chunk", 2, *LOCAL, "--wait")
    write("run/rows/2/job/rc", "143\n")
    shell("bash", next(Path("run/jobs").glob("*.sh")))
    assert ran() == [1, 2, 2]
    assert [Path("run/rows/2", name).read_text() for name in ("work/out", "job/rc")] == ["line\n", "0\n"]


def test_lint_errors_stop_it_unless_forced(hpcsubmit):
    file = wdl(task("[ -e x.jar ] && java -Xmx8g -jar x.jar; true"))
    assert "heap-exceeds-memory" in hpcsubmit("submit", file, *LOCAL, expect=1).err
    assert not Path("run").exists()
    assert hpcsubmit("submit", file, *LOCAL, "--force", "--wait").json == {}


def test_the_job_cap_never_stops_what_keeps_to_it(hpcsubmit):
    file = wdl(task("true"), "workflow w { scatter (n in range(2)) { call t { input: n = n } } }")
    write("site.toml", 'scheduler = "local"\nmax_jobs = 1')
    write("hpcsubmit.toml", 'site = "site.toml"\nlint.severity.too-many-jobs = "error"')
    assert "error[too-many-jobs]" in hpcsubmit("lint", file, expect=1).out
    _, said = finish("run", file, "--dir", "run")
    assert "too-many-jobs" not in said


@pytest.mark.parametrize(
    ("scheduler", "directive"),
    [("slurm", "--array=1-5%2"), ("pbs", "-J 1-5"), ("torque", "-t 1-5%2"), ("sge", "-tc 2"), ("lsf", "[1-5]%2")],
)
def test_a_dry_run_prints_clean_scripts_and_writes_nothing(hpcsubmit, scheduler, directive):
    file = counting(runtime='gpuCount: 1 docker: "lab/cuda:1"')
    options = ("--chunk", 2, "--workers", 2, "--max-running", 2, "--dir", "run", "--dry-run")
    done = hpcsubmit("submit", file, "--each", sheet(10), "--scheduler", scheduler, *options)
    assert directive in done.out and "an array of 5 jobs" in done.err
    assert shell("shellcheck", write("job.sh", done.out)) == ""
    assert not Path("run").exists()


def test_a_run_folder_is_never_overwritten(hpcsubmit):
    words = ("submit", counting(), "--each", "rows.csv", *LOCAL, "--wait")
    write("run/notes.txt", "mine")
    sheet(2)
    assert "is not an empty folder" in hpcsubmit(*words, expect=2).err
    os.unlink("run/notes.txt")
    hpcsubmit(*words)
    assert "holds a run already" in hpcsubmit(*words, expect=2).err
    write("rows.csv", "n\n1\n5\n")
    assert "rows.csv:3:1: this row is done with other values" in hpcsubmit(*words, "--resume", expect=2).err
    sheet(1)
    assert "has 1 task that this sheet has not" in hpcsubmit(*words, "--resume", expect=2).err
    sheet(3)
    hpcsubmit(*words, "--resume")
    assert ran() == [1, 2, 3]


def test_resume_never_passes_an_old_result_off_as_a_new_one(hpcsubmit):
    hpcsubmit("submit", counting(), "n=1", *LOCAL, "--wait")
    assert "done with another command" in hpcsubmit("submit", "t.wdl", "n=2", *LOCAL, "--resume", expect=2).err
    words = ("submit", "t.wdl", "--each", sheet(1), "--scheduler", "local", "--dir", "rows", "--wait", "--resume")
    hpcsubmit(*words)
    counting("echo mended >&2")
    assert "1 earlier result not used, since the task" in hpcsubmit(*words).err
    assert "0 tasks of 1 left" in hpcsubmit(*words).err and ran() == [1, 1, 1]
    tries = hpcsubmit("report", "rows", "--format", "json").json["tasks"]
    assert [(each["state"], each["lower_bound"]) for each in tries] == [("done", False)] * 2


def test_missing_inputs_and_a_missing_scheduler_are_refused(hpcsubmit, monkeypatch):
    assert "t needs input t.n" in hpcsubmit("submit", counting(), *LOCAL, expect=2).err
    monkeypatch.setenv("PATH", "/nowhere")
    assert "`bsub` is not on the PATH" in hpcsubmit("submit", "t.wdl", "n=1", "--scheduler", "lsf", expect=1).err
    assert not Path("run").exists() and not Path("hpcsubmit-runs").exists()


def test_outputs_see_what_the_job_got(hpcsubmit):
    file = wdl(task("true", outputs="Int memory = task.memory  Int attempt = task.attempt"), version="1.2")
    hpcsubmit("submit", file, "--scheduler", "local", "--dir", "run", "--wait")
    os.unlink("run/results.jsonl")
    hpcsubmit("status", "run")
    assert lines("run/results.jsonl")[0]["outputs"] == {"t.memory": 300 << 20, "t.attempt": 0}


def test_a_long_sheet_shows_its_progress_in_a_log(hpcsubmit, monkeypatch):
    monkeypatch.setattr("hpcsubmit.system.terminal._ITEMS_PER_LINE", 4)
    said = hpcsubmit("submit", wdl(task("true")), "--each", sheet(6), "--dry-run").err
    assert "checking rows: 0 of 6\nchecking rows: 4 of 6\n" in said
    assert "checking" not in hpcsubmit("submit", "t.wdl", "--each", sheet(4), "--dry-run").err


def test_a_row_that_is_done_runs_again_when_a_shared_input_changes(hpcsubmit):
    file = wdl(task("touch ~{k}.txt", inputs="Int n Int k", outputs='Int used = k File made = "~{k}.txt"'))
    for rows, k in ((1, 31), (2, 51)):
        words = ("--each", sheet(rows), "--scheduler", "local", "--dir", "run", "--wait", "--resume")
        results = hpcsubmit("submit", file, f"k={k}", *words).json
    assert [row["outputs"]["t.used"] for row in results] == [51, 51] and all(
        map(os.path.exists, (row["outputs"]["t.made"] for row in results))
    )


def test_bad_rows_are_named_in_order_whichever_check_finds_them(hpcsubmit):
    write("a.txt", "a")
    bad = {3: "3,gone.txt", 4: ",a.txt", 5: "x,a.txt", 40: "y,a.txt"}
    rows = {line: f"{line},a.txt" for line in range(2, 42)} | bad
    write("rows.csv", "n,file\n" + "\n".join(rows.values()))
    write("t.wdl", "version 1.0\ntask t { input { Int n  File file } command <<< head -n ~{n} ~{file} >>> }")
    said = hpcsubmit("submit", "t.wdl", "--each", "rows.csv", "--scheduler", "local", "--dir", "run", expect=2).err
    assert re.findall(r"^error: rows.csv:(\d+)", said, re.M) == ["3", "4", "5", "40"] and not Path("run").exists()

"""Which line `diagnose` takes for the cause, and which lines it quotes."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from drive import hungry, in_slurm_queue, shell, until, write
from left_folders import cromwell_job

PROGRESS = "".join(f"chromosome {n} is done\n" for n in range(300))
KEY_ERROR = "Traceback (most recent call last):\n  File \"a.py\", line 1\n    sizes[name]\nKeyError: 'chr1'\n"
IN_IMAGE = "sbatch --mem=1G --wrap 'apptainer exec a.sif bash script'"


@pytest.fixture
def finding(hpcsubmit):
    def only(path="run"):
        (found,) = hpcsubmit("diagnose", path, "--format", "json", expect=1).json["findings"]
        return found

    return only


@pytest.mark.parametrize(
    ("stderr", "rule"),
    [
        ("INFO: CUDA is not available, using the CPU\n", "unknown-failure"),
        (f"CUDA is not available\n{KEY_ERROR}", "unknown-failure"),
        ("CUDA is not available\ntool: a.c:3: Assertion `n > 0' failed.\n", "unknown-failure"),
        ("bash: nvidia-smi: command not found\nthread 'main' panicked at src/main.rs:4\n", "unknown-failure"),
        (f"WARNING: Could not find any nv files on this host!\n{KEY_ERROR}", "unknown-failure"),
        (
            f"W tensorflow/dso_loader.cc:64] libcuda.so.1: cannot open shared object file\n{KEY_ERROR}",
            "unknown-failure",
        ),
        (f"script: line 2: tput: command not found\n{KEY_ERROR}", "unknown-failure"),
        (f"bash: module: command not found\n{KEY_ERROR}", "unknown-failure"),
        (f"ln: failed to create hard link 'a'\n{PROGRESS}", "unknown-failure"),
        (f"{KEY_ERROR}slurmstepd: error: Exceeded job memory limit at some point.\n", "unknown-failure"),
        (f"{KEY_ERROR}Cgroup mem limit exceeded: \n", "unknown-failure"),
        ("+ grep 'No space left on device' log\n", "unknown-failure"),
        (f"gzip: No space left on device\n{PROGRESS}{KEY_ERROR}", "unknown-failure"),
        (f"gzip: No space left on device\n{PROGRESS}", "disk-full"),
        ("gzip: No space left on device\nError: the file is cut short\n", "disk-full"),
        ("bash: module: command not found\ngzip: No space left on device\n", "disk-full"),
        ("bash: module: command not found\nbash: bwa: command not found\n", "no-module-system"),
        ("bash: bwa: command not found\n[main_samview] fail to read the header\n", "command-not-found"),
        ("RuntimeError: CUDA is not available\n", "gpu-not-requested"),
        ("line 9: 77 Killed bwa\nslurmstepd: error: Exceeded job memory limit at some point.\n", "out-of-memory"),
        ("java.lang.OutOfMemoryError: Java heap space\n" + "\tat a.B.c(B.java:1)\n" * 500, "heap-too-small"),
        (f"slurmstepd: error: Detected 1 oom_kill event in StepId=5.0\n{PROGRESS}{KEY_ERROR}", "out-of-memory"),
    ],
    ids=lambda value: value[:40],
)
def test_a_line_is_weighed_by_its_level_and_by_what_follows(finding, stderr, rule):
    cromwell_job(stderr=stderr, script_submit=IN_IMAGE)
    assert finding()["rule"] == rule


WORDINGS = {
    "bind-missing": ["FATAL:   container creation failed: mount /a->/a error: mount source /a doesn't exist"],
    "container-start-failed": [
        "FATAL:   container creation failed: failed to find loop device: no loop devices available",
        "FATAL:   container creation failed: open /etc/resolv.conf: no such file or directory",
        "FATAL:   Couldn't determine user account information: user: unknown userid 1234",
        "\x1b[91mERROR  : Failed to create user namespace: user namespace disabled\x1b[0m",
        "ERROR  : Failed to create container process: No space left on device",
    ],
    "image-pull-failed": ["FATAL:   Unable to handle docker://a/b:1 uri: reading manifest 1 in a/b: manifest unknown"],
    "disk-full": ["FATAL:   While making image from oci registry: write /home/a/blob: disk quota exceeded"],
    "wrong-architecture": ["FATAL:   could not open image a: architecture (arm64) could not run on the host's"],
    "thread-limit": [
        "java.lang.OutOfMemoryError: unable to create native thread: possibly out of memory",
        "libgomp: Thread creation failed: Resource temporarily unavailable",
        "bash: fork: retry: Resource temporarily unavailable",
    ],
    "gpu-out-of-memory": ["torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB"],
    "out-of-memory": ["Error: cannot allocate vector of size 3.1 Gb", "memory allocation of 4096 bytes failed"],
    "needs-root": ["PermissionError: [Errno 13] Permission denied: '/root/.cache'"],
    "permission-denied": ["mkdir: cannot create directory '/data/root': Permission denied"],
    "host-packages-leak": ["ImportError: /home/a/.local/lib/python3.9/site-packages/a.so: undefined symbol: b"],
    "package-missing": ["Error in library(a) : there is no package called 'a'"],
    "library-missing": ["bwa: error while loading shared libraries: libz.so.1: cannot open shared object file"],
    "glibc-too-old": ["bwa: /lib64/libc.so.6: version `GLIBC_2.29' not found (required by bwa)"],
    "no-network": ["curl: (6) Could not resolve host: example.org"],
    "read-only-file-system": ["RuntimeError: cannot cache function 'f': no locator available for file '/opt/a.py'"],
    "command-not-found": ["bash: /opt/run.py: /usr/bin/python: bad interpreter: No such file or directory"],
    "file-system-fault": ["OSError: [Errno 116] Stale file handle"],
    "no-container-runtime": ["script.submit: line 6: docker: command not found"],
    "invalid-flag": ['Unable to run job: unknown resource "gpu"', "qsub: Unknown resource: gpu_model"],
    "too-many-jobs": ["Job array index too large. Job not submitted."],
}  # fmt: skip


@pytest.mark.parametrize(("line", "rule"), [(line, rule) for rule, lines in WORDINGS.items() for line in lines])
def test_wordings_from_public_reports(finding, line, rule):
    cromwell_job(stderr=f"starting\n{line}\n", script_submit=IN_IMAGE)
    found = finding()
    assert (found["rule"], found["line"]) == (rule, 2) and found["quote"] in line and "\x1b" not in found["quote"]


def fail_for_real(command):
    with open("said", "w") as log:
        done = subprocess.run(["bash", "-c", command], stderr=log, stdout=log, timeout=120)
    cromwell_job(rc=done.returncode or 1, stderr=Path("said").read_text())


@pytest.mark.parametrize(
    ("command", "rule"),
    [
        ("ulimit -f 1; head -c 9999 /dev/zero >big; exit", "file-too-large"),
        ("echo a >/dev/full", "disk-full"),
        ("TMPDIR=/absent mktemp", "tmpdir-missing"),
        ("printf 'true\\n\\r\\n' | bash", "unrunnable-script"),
        ("env absent-tool", "command-not-found"),
        ("sh -c absent-tool", "command-not-found"),
        ("perl -MAbsent -e1", "package-missing"),
        ("python -c 'import absent'", "package-missing"),
        ("ulimit -v 400000; python -c 'bytearray(1 << 30)'", "out-of-memory"),
        ("ulimit -n 20; python -c '[open(\"said\") for _ in range(99)]'", "too-many-files"),
        ("printf '\\177ELF\\0' >tool; chmod +x tool; ./tool", "wrong-architecture"),
    ],
)
def test_wordings_of_real_programs(finding, command, rule):
    fail_for_real(command)
    assert finding()["rule"] == rule


@pytest.mark.parametrize(
    ("arguments", "rule"),
    [
        ("--bind /absent IMAGE true", "bind-missing"),
        ("IMAGE absent-tool", "command-not-found"),
        ("absent.sif true", "image-missing"),
        ("cut.sif true", "image-missing"),
        ("--pwd /absent IMAGE true", "path-not-visible"),
        ("--contain --no-mount cwd,tmp IMAGE cat $PWD/cut.sif", "path-not-visible"),
        ("IMAGE touch /usr/a", "read-only-file-system"),
    ],
)
def test_wordings_of_real_apptainer(finding, apptainer, images, arguments, rule):
    Path("cut.sif").write_bytes((images / "plain.sif").read_bytes()[:50_000])
    fail_for_real(f"apptainer exec {arguments.replace('IMAGE', str(images / 'plain.sif'))}")
    assert finding()["rule"] == rule


def test_with_no_known_cause_the_last_lines_are_shown(finding):
    frames = "\tat a.B.c(B.java:1)\n" * 40
    cromwell_job(
        stderr=f"ln: Read-only file system\n{PROGRESS}a.BadThing: \x1b[1mno luck\x1b[0m\n{frames}\n----\n10%\r99%\n"
    )
    last, earlier = (note["message"] for note in finding()["related"])
    assert last.endswith("chromosome 299 is done\na.BadThing: no luck") and "Read-only" in earlier


def test_a_refusal_is_shown_whole(finding):
    banner = [
        "REASON: GPU jobs need --constraint",
        "See the user guide.",
        "Batch job submission failed: Unspecified error",
    ]
    cromwell_job(rc=None, stderr_submit="".join(f"sbatch: error: {line}\n" for line in banner))
    found = finding()
    assert found["rule"] == "submission-refused" and all(line in found["message"] for line in banner)


def test_a_refusal_under_miniwdl_slurm(finding):
    write("run/task.log", "Slurm invocation: srun --mem 1M singularity exec a.sif bash command")
    write("run/error.json", '{"error": "CommandFailed", "exit_status": 1}')
    write("run/slurm_singularity.log.txt", "srun: error: Unable to allocate resources: Name a project\n")
    found = finding()
    assert found["rule"] == "submission-refused" and "Name a project" in found["message"]


def test_a_refusal_that_a_later_try_got_past_is_no_cause(finding):
    busy = "sbatch: error: Batch job submission failed: Socket timed out on send/recv operation\n"
    cromwell_job(stderr="oops\n", stderr_submit=busy, stdout_submit="Submitted batch job 99999999\n")
    found = finding()
    assert found["rule"] == "unknown-failure" and "oops" in found["related"][0]["message"]


def test_the_runtime_and_the_engine_are_quoted_beside_a_known_cause(hpcsubmit):
    fatal = f"FATAL:   while running {'/long' * 40}: it stopped"
    cromwell_job(stderr=f"{fatal}\ngzip: No space left on device\n")
    failures = [{"message": "Workflow failed", "causedBy": [{"message": "the engine's words", "causedBy": []}]}]
    call = {"callRoot": "/moved/run/call-t", "executionStatus": "Failed", "failures": failures}
    write("run/metadata.json", json.dumps({"calls": {"w.t": [call]}}))
    text = hpcsubmit("diagnose", "run", expect=1).out
    assert "[disk-full]" in text and fatal in text and "the engine's words" in text


def test_a_file_that_only_the_real_home_has(finding, hpcsubmit):
    cromwell_job(stderr="FileNotFoundError: [Errno 2] No such file or directory: '/job-home/.config/tool.ini'\n")
    assert finding()["rule"] == "file-missing"
    write(Path.home() / ".config/tool.ini", "")
    os.utime("run/call-t/execution/stderr")
    found = finding()
    assert found["rule"] == "private-home" and "container.private = false" in found["help"]


def test_the_script_that_complains_is_not_the_missing_file(finding):
    cromwell_job(stderr=f"{write('script', '')}: line 3: /absent/a: No such file or directory\n")
    assert finding()["rule"] == "file-missing"


def test_single_logs(hpcsubmit, finding):
    write(
        "logs/slurm-7.out",
        "slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2026-01-01T00:00:00 DUE TO TIME LIMIT ***\n",
    )
    write("logs/slurm-8.out", f"WARNING: Could not find any nv files on this host!\n{PROGRESS}")
    write("logs/align.o9", PROGRESS)
    write("logs/align.e9", KEY_ERROR)
    write("logs/notes.txt", "MemoryError")
    result = hpcsubmit("diagnose", "logs", "--format", "json", expect=1).json
    assert [(each["rule"], each["file"]) for each in result["findings"]] == [
        ("unknown-failure", "logs/align.e9"),
        ("time-limit", "logs/slurm-7.out"),
    ]
    assert result["unchecked"][0]["calls"] == ["logs/slurm-8.out"]
    assert finding("logs/notes.txt")["rule"] == "out-of-memory"
    assert "is not a folder or a log" in hpcsubmit("diagnose", "absent", expect=2).err


def test_an_engines_own_log(hpcsubmit, finding):
    failed = (
        "[info] WorkflowManagerActor: Workflow 1a failed (during MaterializingState): Required input 'w.a' is absent"
    )
    write("cromwell.out", f"{failed}\n" + "[\x1b[32minfo\x1b[0m] Shutting down an actor\n" * 60)
    assert "Required input 'w.a'" in json.dumps(finding("cromwell.out"))
    write(
        "cromwell.out",
        "[error] a try failed\n[info] SingleWorkflowRunnerActor workflow finished with status 'Succeeded'.\n",
    )
    assert "1 succeeded" in hpcsubmit("diagnose", "cromwell.out").out


def test_capers_closing_errors_do_not_hide_the_cause_above_them(finding):
    closing = ["caper.nb_subproc_thread|ERROR| Cromwell failed. returncode=1", "caper.cli|ERROR| Check stdout in a.out"]
    write(
        "leader.out", "script: line 26: bwa: command not found\n" + "".join(f"2026-01-01|{each}\n" for each in closing)
    )
    assert finding("leader.out")["rule"] == "command-not-found"


def test_accounting_tells_how_the_jobs_of_silent_logs_ended(hpcsubmit, slurm):
    jobs = [
        shell("sbatch", "--parsable", "--mem=200M", "--wrap", each).strip() for each in ("true", "exit 3", hungry(330))
    ]
    until(lambda: not in_slurm_queue(jobs))

    def diagnosed():
        result = hpcsubmit("diagnose", ".", "--format", "json", expect=None).json
        return not result["unchecked"] and result

    result = until(diagnosed)
    assert result["checked"] == "Read 3 jobs: 1 succeeded, 2 failed."
    assert sorted(each["rule"] for each in result["findings"]) == ["out-of-memory", "unknown-failure"]


PULL = "FATAL:   Unable to handle docker://lab/tool:1 uri: while building SIF from layers: "


@pytest.mark.parametrize(
    ("stderr", "rule", "word"),
    [
        (
            f'{PULL}while searching for mksquashfs: exec: "mksquashfs": executable file not found',
            "mksquashfs-missing",
            "",
        ),
        (f"{PULL}while creating squashfs: create command failed: signal: killed: ", "pull-out-of-memory", "--job"),
        (f"{PULL}conveyor failed to get: dial tcp 192.0.2.1:443: i/o timeout", "image-pull-failed", "offline"),
        (f"{PULL}conveyor failed to get: toomanyrequests", "image-pull-failed", "log in"),
        (f"{PULL}packer failed to pack: mkdir /a: read-only file system", "read-only-file-system", ""),
        (f"{PULL}something new", "image-pull-failed", "the end of the runtime's line"),
        (
            "OSError: [Errno 28] No space left on device\n\nThe above exception was the direct cause of the following "
            "exception:\n\nTraceback (most recent call last):\nRuntimeError: failed to allocate a buffer",
            "disk-full",
            "",
        ),
    ],
    ids=lambda value: value[-30:],
)
def test_the_innermost_error_of_a_chain_is_the_cause(finding, stderr, rule, word):
    cromwell_job(stderr=stderr)
    found = finding()
    assert found["rule"] == rule and word in found["help"] and ("offline" in found["help"]) == (word == "offline")


@pytest.mark.parametrize(
    "line", ["taskset: failed to read a mask", "toil.batchSystems.InsufficientResources: no disk", "PID=1, RC=2"]
)
def test_a_single_log_that_ends_in_a_complaint_has_failed(finding, line):
    assert line in finding(write("job.log", f"starting\n{line}\n"))["related"][0]["message"]


@pytest.mark.parametrize(("rc", "rule"), [(0, "engine-gave-up"), (79, "unknown-failure")])
def test_the_engines_verdict_is_compared_with_rc(finding, rc, rule):
    cromwell_job(rc=rc)
    failures = [{"message": "Job w.t:NA:1 exited with return code 79 which has not been declared", "causedBy": []}]
    call = {"callRoot": "/moved/run/call-t", "executionStatus": "Failed", "failures": failures}
    write("run/metadata.json", json.dumps({"calls": {"w.t": [call]}}))
    assert finding()["rule"] == rule


def test_the_engines_verdict_is_compared_with_accounting(hpcsubmit, finding, slurm):
    job = shell("sbatch", "--parsable", "--mem=200M", "-o/dev/null", "--wrap=true").strip()
    cromwell_job(rc=79, script_submit="sbatch --mem=200M script\n", stdout_submit=f"Submitted batch job {job}\n")
    until(lambda: "the scheduler has it as completed" in finding()["message"])


@pytest.mark.parametrize(
    ("shards", "named"),
    [
        ("a0 a0 b1 b1 c0", ["b"]),
        ("a0 a0 b1 c0", []),  # one failure
        ("a0 b0 b1 b1", []),  # a success there
        ("a1 a1 b1 b1", []),  # no success anywhere
        ("a0 a1 a1 a1 b1 b1", []),  # they fail on every node
    ],
)
def test_failed_shards_are_compared_with_good_ones_by_node(hpcsubmit, shards, named):
    for number, (node, rc) in enumerate(shards.split()):
        cromwell_job(f"call-t/shard-{number}", int(rc), "no luck", _started=f"{number}\n{node}\n")
    found = hpcsubmit("diagnose", "run", "--format", "json", expect=1).json["findings"]
    warnings = [each["message"] for each in found if each["rule"] == "bad-node"]
    assert [message.partition("the node ")[2][0] for message in warnings] == named


@pytest.mark.parametrize(
    "text",
    [
        "",
        "working\n",
        "\0\1\2",
        "PID=1, RC=0\nSTDERR=merging from 2 files\nSTDOUT=a.bam\n",
        "the step exited with return code 0\n",
        "chr1\t5\t.\tA\tC\t.\t.\tDP=9;RC=4\n",
        "the first try exited with return code 1\nINFO the second try went well\n",
    ],
)
def test_a_log_that_cannot_be_judged_is_not_called_sound(hpcsubmit, text):
    assert hpcsubmit("diagnose", write("job.log", text)).out.endswith("but 1 could not be judged.\n")

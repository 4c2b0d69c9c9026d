"""The monitor, on real processes. nvidia-smi and the cgroup files are stand-ins."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from drive import until
from stand_ins import on_path, recorded_h100

from hpcsubmit.monitor import cgroup, process_tree
from hpcsubmit.monitor.command import monitor_command
from hpcsubmit.monitor.usage import read_log

MONITOR = [sys.executable, "-c", "from hpcsubmit.cli.monitor import command; command()"]
LOG = Path("usage.jsonl")
# Stays until the monitor has written two more samples, however busy the machine is.
LINGER = """
def linger():
    lines = lambda: open("usage.jsonl").read().count("\\n")
    first, end = lines(), time.time() + 30
    while lines() < first + 2 and time.time() < end:
        time.sleep(0.02)
"""


def python(code):
    return [sys.executable, "-c", f"import os, sys, time\n{LINGER}\n{code}"]


def monitor(*arguments, **options):
    return subprocess.run([*MONITOR, *arguments], capture_output=True, text=True, timeout=60, **options)


@pytest.fixture(scope="module")
def interpreter_mib():
    return int(subprocess.check_output(python("print(open('/proc/self/statm').read().split()[1])"))) * (
        os.sysconf("SC_PAGE_SIZE") / 2**20
    )


@pytest.mark.parametrize("workers", [0, 4])
def test_a_known_allocation_is_measured_within_five_percent(workers, interpreter_mib):
    code = f"""
data = b"x" * (400 << 20)
gate, key = os.pipe()
for _ in range({workers}):
    if not os.fork():
        os.read(gate, 1)
        os._exit(0)
linger()
os.write(key, b"open")
for _ in range({workers}):
    os.wait()
"""
    summary = monitor_command(python(code), log=LOG, interval=0.1)
    samples = read_log(LOG).samples
    assert summary.peak_memory_mib == pytest.approx(400 + interpreter_mib, rel=0.05)
    assert max(sample.memory_mib for sample in samples) == pytest.approx(400 + interpreter_mib, rel=0.05)
    assert max(sample.processes for sample in samples) == 1 + workers


@pytest.mark.parametrize(
    "code",
    [
        "os.system(f'head -c 300M /dev/zero >{file}'); linger(); os.remove(file)",
        "os.system(f'head -c 300M /dev/zero >{file}')",
        # Two processes map it, and then none.
        """
import mmap
with open(file, "w+b") as handle:
    handle.truncate(300 << 20)
    mapped = mmap.mmap(handle.fileno(), 0)
child = os.fork()
for at in range(0, len(mapped), 4096):
    mapped[at] = 1
linger()
child or os._exit(0)
os.wait(), mapped.close(), linger()
""",
    ],
    ids=["held", "left behind", "mapped"],
)
def test_shared_memory_is_counted_once(code, interpreter_mib):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        summary = monitor_command(python(f"file = '{folder}/x'\n{code}"), log=LOG, interval=0.1)
    assert summary.peak_memory_mib == pytest.approx(300 + interpreter_mib, rel=0.05)


def test_another_commands_shared_memory_is_not_counted():
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as file, ThreadPoolExecutor() as pool:
        Path("usage.jsonl").touch()
        waits = python("while not os.path.exists('written'): time.sleep(0.02)\nlinger()")
        job = pool.submit(monitor, "--log", LOG, "--", *waits)
        until(LOG.read_text)
        file.write(bytes(100 << 20))
        Path("written").touch()
        assert job.result().returncode == 0
    assert read_log(LOG).peak_memory_mib < 30


def test_a_peak_between_samples_is_caught():
    code = "b'x' * (150 << 20); os._exit(0)"
    monitor("--log", LOG, "--", "bash", "-c", '"$@"; true', "bash", *python(code))
    assert 150 < read_log(LOG).peak_memory_mib < 175


def test_the_callers_own_memory_is_not_the_commands():
    ballast = b"x" * (100 << 20)
    assert monitor_command(["true"]).peak_memory_mib < 10 < len(ballast)


ORPHAN = """
if not os.fork():
    if not os.fork():
        os.setsid()
        os.execve(sys.executable, [sys.executable, "-c", sys.argv[1]], {environment})
    os._exit(0)
os.wait()
while not os.path.exists("done"):
    time.sleep(0.02)
"""
WORK = """
data = b"x" * (100 << 20)
while time.process_time() < 1: pass
with open("spent", "w") as file: print(time.process_time(), file=file)
linger(); open("done", "w")
"""


def counted_once(cpu_seconds):
    """Against the worker's own clock, since filling its memory may take any time."""
    return 0.9 < cpu_seconds / float(Path("spent").read_text()) < 1.8


def test_orphans_count_off_the_main_thread_and_other_commands_do_not():
    with ThreadPoolExecutor() as pool:
        argv = [*python(ORPHAN.format(environment="os.environ")), python(WORK)[-1]]
        busy = pool.submit(monitor_command, argv, log=LOG, interval=0.1)
        idle = pool.submit(monitor_command, ["sh", "-c", "until [ -e done ]; do sleep 0.1; done"], interval=0.1)
    assert busy.result().peak_memory_mib > 100 > 20 > idle.result().peak_memory_mib
    assert counted_once(busy.result().cpu_seconds)


def test_the_command_line_also_finds_orphans_that_cleared_their_environment():
    monitor("--log", LOG, "--interval", "0.1", "--", *python(ORPHAN.format(environment="{}")), python(WORK)[-1])
    summary = read_log(LOG).summary
    assert summary.peak_memory_mib > 100
    assert counted_once(summary.cpu_seconds)


def test_streams_and_status_pass_through():
    result = monitor("--log", LOG, "sh", "-c", "cat; echo err >&2; exit 3", input="in\n")
    assert (result.returncode, result.stdout, result.stderr) == (3, "in\n", "err\n")
    result = monitor("--", "sh", "-c", "kill -SEGV $$")
    assert result.returncode == 139
    assert result.stderr.count("\n") == 1 and "peak memory" in result.stderr


@pytest.mark.parametrize(("program", "status"), [("no-such-program", 127), ("/", 126)])
def test_a_command_that_cannot_start(program, status, capsys):
    assert monitor_command([program], log=LOG).exit_status == status == read_log(LOG).summary.exit_status
    assert program in capsys.readouterr().err


@pytest.mark.parametrize("name", ["TERM", "INT", "USR1"])
def test_signals_are_passed_on(name):
    script = f"trap 'exit 42' {name}; echo ready; while :; do sleep 0.05; done"
    with subprocess.Popen(
        [*MONITOR, "--log", LOG, "sh", "-c", script],
        stdout=subprocess.PIPE,
        start_new_session=True,
    ) as job:
        job.stdout.readline()
        job.send_signal(signal.Signals[f"SIG{name}"])
        assert job.wait(30) == 42 == read_log(LOG).summary.exit_status


def test_past_the_limit_the_whole_tree_ends():
    script = 'setsid sleep 100 & echo $! >pid; "$@"; echo survived'
    hog = python("data = b'x' * (200 << 20); time.sleep(100)")
    result = monitor("--log", LOG, "--max-memory", "100MiB", "--", "bash", "-c", script, "bash", *hog)
    assert (result.returncode, result.stdout) == (137, "")
    assert "exceeded --max-memory" in result.stderr
    assert "exceeded --max-memory" in read_log(LOG).summary.killed
    state = Path(f"/proc/{Path('pid').read_text().strip()}/stat")
    assert not state.exists() or ") Z " in state.read_text()


@pytest.mark.parametrize("option", ["--max-memory=100", "--max-memory=lots", "--interval=0", "--interval=nan"])
def test_bad_options_run_nothing(option):
    assert monitor(option, "touch", "ran").returncode == 2
    assert not Path("ran").exists()


@pytest.mark.parametrize("fault", ["no folder", "full disk", "subscriber", "psutil"])
def test_its_own_failure_never_fails_the_job(fault, monkeypatch, capsys):
    def fail(*_):
        raise RuntimeError("broken")

    if fault == "psutil":
        monkeypatch.setattr(psutil, "pids", fail)
    log = {"no folder": Path("no/log"), "full disk": Path("/dev/full")}.get(fault)
    summary = monitor_command(["sleep", "0.4"], log=log, on_sample=fail if fault == "subscriber" else None)
    assert summary.exit_status == 0
    assert capsys.readouterr().err.count("the monitor could not") == 1


def test_an_interrupted_caller_leaves_nothing_running():
    with pytest.raises(SystemExit):
        monitor_command(["sleep", "100"], log=LOG, on_sample=sys.exit)
    assert read_log(LOG).summary.killed == "the monitor was interrupted"


def test_the_log_reads_back_even_when_cut():
    seen, before = [], time.time()
    summary = monitor_command(python("linger()"), log=LOG, on_sample=seen.append)
    lines = [json.loads(line) for line in LOG.read_text().splitlines()]
    assert lines[0] == {"type": "start", "format": 1, "start": summary.start}
    assert list(lines[1]) == ["type", "seconds", "memory_mib", "cpu", "processes", "gpu_percent", "gpu_memory_mib"]
    usage = read_log(LOG)
    assert (usage.samples, usage.summary) == (tuple(seen), summary)
    assert before - 0.001 <= usage.start <= time.time()
    LOG.write_text('[]\n{"type": "sample", "seconds": "x"}\n' + LOG.read_text()[:-20])
    assert (read_log(LOG).samples, read_log(LOG).summary) == (tuple(seen), None)
    LOG.write_text(json.dumps(lines[0] | {"format": 2}))
    assert read_log(LOG) is read_log(Path("missing")) is None


NVIDIA_SMI = """#!/bin/sh
until [ -e started ]; do sleep 0.01; done
case "$*" in
    *compute-apps*) echo "1, 9000, GPU-other"; [ ! -s pid ] || echo "$(cat pid), 2566, GPU-ours" ;;
    *--id=GPU-ours*) echo "80, 2575" ;;
    *--id=1*) echo "0, 0" ;;
    *) printf '80, 2575\\n100, 9009\\n' ;;
esac
"""


@pytest.mark.parametrize(
    ("devices", "uses_gpu", "expected"),
    [
        ("1", True, (80, 2566)),
        (None, True, (80, 2566)),
        ("1", False, (0, 0)),
        (None, False, (None, None)),
        ("", True, (None, None)),
    ],
)
def test_only_this_jobs_gpus_count(devices, uses_gpu, expected, monkeypatch, tmp_path):
    Path("nvidia-smi").write_text(NVIDIA_SMI)
    Path("nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if devices is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", devices)
    script = f'{"echo $$ >pid; " * uses_gpu}: >started; exec "$@"'
    summary = monitor_command(["sh", "-c", script, "sh", *python("linger()")], log=LOG)
    assert (summary.mean_gpu_percent, summary.peak_gpu_memory_mib) == expected


def test_the_answers_of_a_real_h100(monkeypatch):
    recorded_h100()
    on_path(monkeypatch)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    command = python("import time; time.sleep(0.6); linger()")
    summary = monitor_command(["sh", "-c", 'echo $$ >pid; exec "$@"', "sh", *command], log=LOG)
    assert (summary.mean_gpu_percent, summary.peak_gpu_memory_mib) == (0, 80872)


@pytest.mark.parametrize(
    ("membership", "folder", "figures"),
    [
        ("0::/job", "job", "anon {}\nfile 9{}\nfile_mapped 0"),
        ("4:memory:/job\n0::/", "memory/job", "total_rss {}\ntotal_cache 9{}\ntotal_mapped_file 0"),
    ],
)
@pytest.mark.parametrize("shared", [False, True])
def test_a_cgroup_counts_only_if_it_holds_no_other_command(membership, folder, figures, shared, tmp_path, monkeypatch):
    monkeypatch.setattr(cgroup, "MOUNT", tmp_path)
    monkeypatch.setattr(cgroup, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(process_tree, "LARGE_BYTES", 0)
    Path("membership").write_text(membership)
    Path(folder).mkdir(parents=True)
    Path(folder, "memory.stat").write_text(figures.format(3 << 30, 3 << 30))
    script = f'echo $$ {"99999999" * shared} >{folder}/cgroup.procs; exec "$@"'
    peak = monitor_command(["sh", "-c", script, "sh", *python("linger()")], log=LOG).peak_memory_mib
    assert peak < 50 if shared else peak == 3072


def test_it_starts_without_the_heavy_libraries():
    code = "import sys, hpcsubmit.cli.monitor; print(*{'pydantic', 'rich', 'WDL', 'jinja2'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code]).split() == []

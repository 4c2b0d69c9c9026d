"""Run a command and measure it. This wraps every job, so it loads little, and its own faults never reach the job."""

import os
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from hpcsubmit.model.units import MIB, format_mib
from hpcsubmit.monitor.child import Child, become_subreaper
from hpcsubmit.monitor.gpu_meter import GpuMeter
from hpcsubmit.monitor.process_tree import ProcessTree
from hpcsubmit.monitor.usage import Sample, Summary, iso_time, log_line, start_line

_FIRST_PAUSE = 0.02
_EARLY_PAUSE = 0.1
_KILLED = 128 + signal.SIGKILL


def monitor_command(
    argv: Sequence[str],
    *,
    log: Path | None = None,
    interval: float = 5.0,
    max_memory_mib: int | None = None,
    on_sample: Callable[[Sample], None] | None = None,
    adopt_orphans: bool = False,
    ignore_later_signals: bool = False,
) -> Summary:
    """Run `argv` to its end, sampling its process tree often at first and then every `interval` seconds.

    `on_sample` is called in this thread. In the main thread, signals are passed on to the command.
    Orphans are known by a variable in their environment. `adopt_orphans` also finds those that cleared it,
    but takes every new child of this process for the command's: it is for a process that does nothing else.
    `ignore_later_signals` is for a process that then exits with the command's status, which no signal may replace.
    """
    if not argv or isinstance(argv, str) or not interval > 0:
        raise ValueError("monitor_command needs a list of arguments, and an interval above zero")
    tree = ProcessTree(adopt_orphans and become_subreaper())
    child = Child()
    with child.receiving_signals(ignore_later_signals):
        watch = _Watch(tree, child, log, max_memory_mib, on_sample)
        try:
            child.start(argv, tree.environment())
        except OSError as error:
            missing = isinstance(error, FileNotFoundError)
            _say(argv[0], "command not found" if missing else error, "error")
            child.status = 127 if missing else 126
        else:
            tree.plant(child.pid)
            watch.follow(interval)
        return watch.finish()


def _say(what: str, why: str | Exception, label: str) -> None:
    """Most jobs give it nothing to say, so the code for messages is loaded only here."""
    with suppress(OSError, ValueError, ImportError):
        from hpcsubmit.system.files import reason
        from hpcsubmit.system.terminal import say

        say(f"{what}: {why if isinstance(why, str) else reason(why) or type(why).__name__}", label)


class _Watch:
    """The running totals of one command. Samples are not kept: a job may run for weeks."""

    def __init__(
        self,
        tree: ProcessTree,
        child: Child,
        log: Path | None,
        limit: int | None,
        on_sample: Callable[[Sample], None] | None,
    ) -> None:
        self._tree, self._child, self._limit, self._on_sample = tree, child, limit, on_sample
        self._gpu = GpuMeter()
        self._start, self._began = time.time(), time.monotonic()
        self._failed: set[str] = set()
        self._killed: str | None = None
        self._seconds = self._cpu_seconds = self._peak_cpu = self._peak_mib = 0.0
        self._peak_gpu_mib: float | None = None
        self._gpu_seconds = self._gpu_percent_seconds = 0.0
        self._log: BinaryIO | None = None
        if log:
            with self._guard(f"write {log}"):
                self._log = open(log, "wb", buffering=0)  # noqa: SIM115 (closed by finish)
        self._write(start_line(iso_time(self._start)))

    def follow(self, interval: float) -> None:
        pause = _FIRST_PAUSE
        try:
            while not self._child.ended.wait(min(pause, interval)):
                with self._guard("take a sample"):
                    self._sample()
                pause = min(max(_EARLY_PAUSE, (time.monotonic() - self._began) / 4), 3600)
        except BaseException:
            # The caller is being unwound, by its subscriber or by a signal handler of its own.
            self._kill("the monitor was interrupted")
            self._child.ended.wait(5)
            self.finish()
            raise

    def _sample(self) -> None:
        tree = self._tree
        tree.refresh()
        seconds, cpu_seconds = time.monotonic() - self._began, max(self._cpu_seconds, tree.cpu_seconds())
        size, processes = tree.memory()
        if self._limit is not None and size > self._limit * MIB:
            size, processes = tree.memory(exact=True)
            if size > self._limit * MIB:
                self._kill(f"exceeded --max-memory: used {format_mib(size / MIB)} of {format_mib(self._limit)}")
        if not processes:
            return
        span = seconds - self._seconds
        cpu = min((cpu_seconds - self._cpu_seconds) / span, os.cpu_count() or float("inf"))
        self._seconds, self._cpu_seconds = seconds, cpu_seconds
        self._peak_mib = max(self._peak_mib, size / MIB)
        # CPU time comes in ticks of 10 ms, which a shorter span would magnify.
        self._peak_cpu = max(self._peak_cpu, cpu if span >= _EARLY_PAUSE else 0)
        gpu = self._gpu.read(tree.members.keys(), seconds)
        if gpu.memory_mib is not None:
            self._peak_gpu_mib = max(self._peak_gpu_mib or 0, gpu.memory_mib)
        if gpu.percent is not None:
            self._gpu_seconds += span
            self._gpu_percent_seconds += span * gpu.percent
        sample = Sample(round(seconds, 3), round(size / MIB, 1), round(cpu, 2), processes, *gpu)
        self._write(log_line(sample))
        if self._on_sample:
            with self._guard("call on_sample"):
                self._on_sample(sample)

    def _kill(self, why: str) -> None:
        if self._killed is None:
            _say("the command was killed", why, "error")
        self._killed = self._killed or why
        with self._guard("end every process"):
            self._tree.kill()
        self._child.send(signal.SIGKILL)

    def finish(self) -> Summary:
        child, tree = self._child, self._tree
        seconds = max((child.ended_at or time.monotonic()) - self._began, self._seconds, 0.001)
        if child.pid:
            with self._guard("take a sample"):
                tree.refresh()
                tree.cpu_seconds()
                # What it has left in a tmpfs may be newer than the last sample.
                self._peak_mib = max(self._peak_mib, tree.memory()[0] / MIB)
        cpu_seconds = max(self._cpu_seconds, child.cpu_seconds + tree.orphan_seconds)
        summary = Summary(
            start=iso_time(self._start),
            end=iso_time(self._start + seconds),
            seconds=round(seconds, 3),
            peak_memory_mib=round(max(self._peak_mib, tree.largest / MIB, child.peak_bytes / MIB), 1),
            peak_cpu=round(max(self._peak_cpu, cpu_seconds / seconds), 2),
            mean_cpu=round(cpu_seconds / seconds, 2),
            cpu_seconds=round(cpu_seconds, 2),
            peak_gpu_memory_mib=self._peak_gpu_mib,
            mean_gpu_percent=round(self._gpu_percent_seconds / self._gpu_seconds, 1) if self._gpu_seconds else None,
            exit_status=_KILLED if self._killed else child.status,
            killed=self._killed,
        )
        self._write(log_line(summary))
        if self._log:
            with self._guard("write its log"):
                self._log.close()
        return summary

    def _write(self, line: str) -> None:
        if self._log:
            with self._guard("write its log"):
                self._log.write(line.encode())

    @contextmanager
    def _guard(self, action: str) -> Iterator[None]:
        """A failure is said once, and the command goes on."""
        try:
            yield
        except Exception as error:
            if action not in self._failed:
                _say(f"the monitor could not {action}", error, "warning")
            self._failed.add(action)

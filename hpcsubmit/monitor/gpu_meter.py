"""GPU use, from nvidia-smi. It shows every GPU of the node, so this job's have to be picked out."""

import os
import shutil
from collections.abc import Set
from typing import NamedTuple

from hpcsubmit.model.regexes import lazy_re

_DEVICE_VARIABLES = ("CUDA_VISIBLE_DEVICES", "SGE_GPU")
_DEVICES = lazy_re(r"(?:[0-9]+|(?:GPU|MIG)-[\w/-]+)(?:,(?:[0-9]+|(?:GPU|MIG)-[\w/-]+))*")
_NUMBER = lazy_re(r"[0-9]+(?:\.[0-9]+)?")
# A call takes about 30 ms, which is too much for every sample of a long job.
_LONGEST_PAUSE = 15.0
_TIMEOUT = 3.0
_MOST_FAILURES = 3


class GpuUse(NamedTuple):
    """One reading of a job's GPUs."""

    percent: float | None = None  # the mean of the job's GPUs
    memory_mib: float | None = None


class GpuMeter:
    """A source of readings of one job's GPUs."""

    def __init__(self) -> None:
        granted = next((os.environ[name] for name in _DEVICE_VARIABLES if name in os.environ), None)
        self._granted = granted and granted.replace(" ", "")
        # Set to anything else ("", "-1", "NoDevFiles"), the variable hides every GPU.
        usable = self._granted is None or _DEVICES.fullmatch(self._granted)
        self._tries = _MOST_FAILURES if usable and shutil.which("nvidia-smi") else 0
        self._due = 0.0
        self._last = GpuUse()

    def read(self, pids: Set[int], seconds: float) -> GpuUse:
        """Returns the latest reading, `seconds` into the job."""
        if self._tries and seconds >= self._due:
            self._due = seconds + min(_LONGEST_PAUSE, max(0.5, seconds / 4))
            self._last = self._measure(pids)
        return self._last

    def _measure(self, pids: Set[int]) -> GpuUse:
        apps = self._ask("--query-compute-apps=pid,used_memory,gpu_uuid")
        if apps is None:
            self._tries -= 1
            return GpuUse()
        self._tries = _MOST_FAILURES
        ours = [row for row in apps if row[0] in map(str, pids)]
        if not ours and not self._granted:
            return GpuUse()
        # CUDA and nvidia-smi may number the cards differently, but agree on their UUIDs.
        used = ",".join(sorted({row[2] for row in ours if len(row) > 2}))
        devices = used or self._granted
        cards = self._ask("--query-gpu=utilization.gpu,memory.used", *([f"--id={devices}"] if devices else [])) or []
        busy = _column(cards, 0) if devices or len(cards) == 1 else []
        # From inside a PID namespace, the listed processes are nobody that we can see.
        hidden = apps and not any(os.path.exists(f"/proc/{row[0]}") for row in apps)
        memory = _column(cards if hidden and not ours else ours, 1)
        return GpuUse(round(sum(busy) / len(busy), 1) if busy else None, sum(memory) if memory or not ours else None)

    def _ask(self, *query: str) -> list[list[str]] | None:
        from hpcsubmit.system import process

        result = process.run(["nvidia-smi", *query, "--format=csv,noheader,nounits"], timeout=_TIMEOUT)
        rows = [[cell.strip() for cell in line.split(",")] for line in result.stdout.splitlines()]
        return [row for row in rows if len(row) > 1] if result.ok else None


def _column(rows: list[list[str]], index: int) -> list[float]:
    """Returns the numbers in a column, which says "[N/A]" for what a card cannot tell."""
    return [float(row[index]) for row in rows if _NUMBER.fullmatch(row[index])]

"""What metadata.json says of a call's attempts, from the journal and from the files of their jobs."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from hpcsubmit.dispatch.journal import Attempt, Run, SubmittedBatch
from hpcsubmit.dispatch.states import State
from hpcsubmit.dispatch.tally import state_of
from hpcsubmit.flow.records import CallRecord
from hpcsubmit.images.reference import parse
from hpcsubmit.jobs import task_folder
from hpcsubmit.model.errors import HpcsubmitError
from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.monitor.usage import iso_time
from hpcsubmit.results.provenance import ImageDigests

_STATUSES = {State.DONE: "Done", State.FAILED: "Failed", State.CANCELLED: "Aborted"}
_MOST_COMMAND_BYTES = 1 << 20
# The lines with which a job's command gets its inputs are not the task's own.
_STAGING = lazy_re(r"\A# The command gets links to its inputs\.\n(?:(?:mkdir -p|ln -sf|cp -\w+) .* \|\| exit\n)+")
_ATTEMPT_FOLDER = lazy_re(r"/attempt-\d+$")


class CallDescriber:
    """Describes the calls of one run's rows. A reused call may have had its job in another run."""

    def __init__(self, run: Run) -> None:
        self.images = ImageDigests(run.setup.site)
        self._runs: dict[str, Run | None] = {str(run.folder): run}
        self._requests: dict[tuple[SubmittedBatch, str], dict[str, str]] = {}

    def entries(self, record: CallRecord, image_identity: str) -> Iterator[dict[str, Any]]:
        """Yields an entry for each attempt, as Cromwell has. The last has the call's outputs."""
        run, attempts = self._attempts_of(record.folder)
        shared = {"inputs": record.inputs, "callCaching": {"hit": record.is_reused}}
        if record.image:
            shared |= self._image(record.image, image_identity)
        for attempt in attempts[:-1] if run else ():
            assert run
            yield self._of_attempt(run, attempt, record) | shared | {"executionStatus": "RetryableFailure"}
        last = self._of_attempt(run, attempts[-1], record) if run and attempts else _of_job(f"{record.folder}/job")
        if record.outputs is not None:
            last |= {"executionStatus": "Done", "outputs": record.outputs.data}
        yield {"executionStatus": "Failed", "attempt": 1} | last | shared

    def _attempts_of(self, folder: str) -> tuple[Run | None, list[Attempt]]:
        home, starts, task = _ATTEMPT_FOLDER.sub("", folder).rpartition("/miniwdl/")
        if home not in self._runs:
            self._runs[home] = None
            with suppress(HpcsubmitError, OSError):
                self._runs[home] = Run.load(Path(home)) if home else None
        run, key = self._runs[home], starts[1:] + task
        return run, (run.attempts.get(key) or run.attempts.get(f"{key}/job") or []) if run else []

    def _of_attempt(self, run: Run, attempt: Attempt, record: CallRecord) -> dict[str, Any]:
        """Each moment is that of a file, so an attempt that was killed has no end."""
        batch, ending = attempt.batch, attempt.ending
        folder = f"{run.folder}/{attempt.task}/{attempt.subfolder}" if attempt.subfolder else run.folder_of(attempt)
        entry = _of_job(str(folder))
        entry["executionStatus"] = _STATUSES.get(state_of(attempt), "Aborted" if run.cancelled else "Running")
        entry["attempt"], entry["backend"] = attempt.number, run.info.setup["site"]["scheduler"]
        entry["runtimeAttributes"] = self._request(batch, record.image)
        if batch.id:
            entry["jobId"] = f"{batch.id}_{attempt.index}" if attempt.index else batch.id
        if ending and ending.exit_code is not None:
            entry["returnCode"] = ending.exit_code
        if ending and ending.state == State.FAILED:
            entry["failures"] = failures(str(ending))
        return entry

    def _request(self, batch: SubmittedBatch, image: str) -> dict[str, str]:
        """Cromwell gives each as text, and its GB is 1024 MiB."""
        if (batch, image) not in self._requests:
            asked = batch.asked
            values = {
                "cpu": asked.cpu,
                "memory": asked.memory_mib and f"{asked.memory_mib / 1024} GB".replace(".0 ", " "),
                "time_minutes": asked.time_minutes,
                "gpuCount": asked.gpus,
                "gpuType": asked.gpu_type,
                "queue": asked.queue,
                "docker": image.removeprefix("docker://"),
            }
            self._requests[batch, image] = {key: str(value) for key, value in values.items() if value}
        return self._requests[batch, image]

    def _image(self, image: str, identity: str) -> dict[str, Any]:
        digests = self.images(image, identity)
        used = image.removeprefix("docker://")
        if digests["digest"] and (reference := parse(image)):
            used = f"{reference.registry}/{reference.repository}@{digests['digest']}"
        return {"dockerImageUsed": used, "image": {"name": image, **digests}}


def failures(message: str) -> list[dict[str, Any]]:
    return [{"message": message, "causedBy": []}]


def _of_job(folder: str) -> dict[str, Any]:
    """Gives what the files of a job say."""
    entry: dict[str, Any] = {}
    with suppress(OSError):
        command = _read(f"{folder}/command", _MOST_COMMAND_BYTES)
        entry["commandLine"] = _STAGING.sub("", command).removesuffix("\n")
        entry |= {"callRoot": folder.rpartition("/")[0], "stdout": f"{folder}/stdout", "stderr": f"{folder}/stderr"}
        started = f"{folder}/{task_folder.STARTED}"
        entry["start"], entry["node"] = (
            iso_time(os.stat(started).st_mtime),
            _read(started, 600).partition("\n")[2].strip(),
        )
        entry["end"] = iso_time(os.stat(f"{folder}/rc").st_mtime)
    return entry


def _read(path: str, most: int) -> str:
    """This takes a quarter of the time of `open`, and is done twice for each call."""
    handle = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        data = os.read(handle, min(most, 1 << 14))
        return (data + os.read(handle, most) if len(data) == 1 << 14 else data).decode(errors="replace")
    finally:
        os.close(handle)

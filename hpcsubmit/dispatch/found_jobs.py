"""What a folder holds: runs of ours, and the jobs that Cromwell, Caper, miniwdl or a rendered script left."""

from __future__ import annotations

import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from hpcsubmit.dispatch.cromwell_folder import HOOK_FOLDER, call_key, call_name, workflow_folder
from hpcsubmit.dispatch.cromwell_metadata import METADATA_FILE, EngineStatus, Metadata
from hpcsubmit.dispatch.run_info import JOURNAL
from hpcsubmit.dispatch.states import State
from hpcsubmit.jobs import task_folder
from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.system.files import RUN_FILE, read_ends

if TYPE_CHECKING:
    from hpcsubmit.schedulers.flags import Flags
    from hpcsubmit.schedulers.submit_command import SubmitCommand

_HEAD = 1 << 18
# In a workflow's folder, these hold data and no further calls.
_DATA = lazy_re(r"inputs|out|work(\d*|\.attempt-\d+)|write_|download")
_JOB_ID = lazy_re(r"(?:^|Submitted batch job |^Your job |^Job <)(\d+(?:\.[A-Za-z][\w.-]*)?)(?:$|;| on | \(|>)", re.M)
_RENDERED = lazy_re(r"-[0-9a-f]{6}$")  # how the name of a rendered script's folder ends
_OUTPUT_FAILURE = lazy_re(r"(process|evaluate job|[Bb]ad) outputs?\b")
# The names that schedulers and Caper give to logs. The group is the job's id.
LOOSE_LOG = lazy_re(r"(?:slurm|lsf)[-.](\d+)[\w.]*\.(?:out|err)|.+\.[oe](\d+)(?:[.-]\d+)?|.+\.(?:OU|ER)|cromwell\.out")


@dataclass(eq=False)
class FoundJob:
    """One attempt of a call that has no journal of ours, or only the hook's."""

    engine: Literal["cromwell", "miniwdl", "script"]
    call: str
    folder: Path
    workflow: Path  # the folder of the whole run
    stderr: Path
    stdout: Path
    job_logs: list[Path]  # those that the scheduler may write to
    exit_code: int | None
    status: EngineStatus = field(default_factory=EngineStatus)
    outputs_failed: bool = False
    submit_logs: list[Path] = field(default_factory=list)  # what the submit command complained of
    submit_text: str = ""
    job_id: str = ""
    number: int = 1
    superseded: bool = False  # by a later attempt

    @cached_property
    def _common_text(self) -> str:
        """Shards differ only in their folders, so one reading serves for all."""
        return re.sub(r"/(?:shard|attempt)-\d+|-(?<=\w-)\d+(?=/)", "", self.submit_text)

    @property
    def submission(self) -> SubmitCommand | None:
        return _submission(self._common_text)

    @property
    def flags(self) -> Flags | None:
        return _flags(self._common_text)

    @cached_property
    def hook_folder(self) -> Path | None:
        folder = os.path.join(os.path.dirname(self.folder), HOOK_FOLDER)
        return Path(folder) if self.engine == "cromwell" and os.path.exists(f"{folder}/{RUN_FILE}") else None


@lru_cache(maxsize=256)
def _submission(text: str) -> SubmitCommand | None:
    from hpcsubmit.schedulers.submit_command import read_submit_commands  # a run of ours needs no shell parser

    return next(iter(read_submit_commands(text)), None) if text else None


@lru_cache(maxsize=256)
def _flags(text: str) -> Flags | None:
    return command.flags() if (command := _submission(text)) else None


class FolderContents:
    """Everything under a folder that tells of jobs. A metadata file stands for the folder of its workflow."""

    def __init__(self, top: Path) -> None:
        self.top = top = Path(os.path.abspath(top))
        self.runs: list[Path] = []
        self.jobs: list[FoundJob] = []
        self.workflows: dict[Path, EngineStatus] = {}  # whole ones, by their folders
        self.loose_logs: list[Path] = []
        self._metadata = Metadata()
        self._cromwell_calls: list[Path] = []
        if top.is_dir():
            self._walk(top)
        else:
            self._metadata.read(top)
        self._add_cromwell_jobs()
        self.unreadable = self._metadata.unreadable

    def _walk(self, top: Path) -> None:
        for name, folders, files in os.walk(top):
            folder = Path(name)
            if self._add_job(folder, folders, files):
                folders[:] = [each for each in folders if re.fullmatch(r"attempt-\d+|cacheCopy", each)]
                continue
            is_miniwdl = "workflow.log" in files
            if is_miniwdl and not self.workflows.keys() & set(folder.parents):
                self.workflows[folder] = miniwdl_status(folder)
            for file in sorted(files):
                if re.fullmatch(r".*metadata.*\.json", file):
                    self._metadata.read(folder / file)
                elif LOOSE_LOG.fullmatch(file):
                    self.loose_logs.append(folder / file)
            ignored = [each for each in folders if is_miniwdl and _DATA.fullmatch(each)]
            folders[:] = sorted(
                each
                for each in folders
                if not re.match(r"\.|cached-inputs$|.*\.attempt-", each) and each not in ignored
            )

    def _add_job(self, folder: Path, folders: list[str], files: list[str]) -> bool:
        if RUN_FILE in files or (JOURNAL in files and "jobs" in folders):
            self.runs.append(folder)
        elif "execution" in folders:
            self._cromwell_calls.append(folder)
        elif folder == self.top and folder.name == "execution":
            self._cromwell_calls.append(folder.parent)
        elif "task.log" in files or ("stderr.txt" in files and "workflow.log" not in files):
            self.jobs.append(miniwdl_job(folder))
        elif {"job", "work"} <= set(folders) and _RENDERED.search(folder.name) and (folder / "job/command").exists():
            self.jobs.append(script_job(folder / "job"))
        elif "command" in files and {"rc", "stderr", task_folder.STARTED}.intersection(files):
            self.jobs.append(script_job(folder))
        else:
            return False
        return True

    def _add_cromwell_jobs(self) -> None:
        metadata, folders = self._metadata, {call_key(str(folder)): folder for folder in self._cromwell_calls}
        # A file in the folder also speaks of calls that are elsewhere, or gone. One above it may be of another run.
        folders = {key: Path(status.folder) for key, status in metadata.calls.items()} | folders
        homes = {workflow_folder(str(folder)).name: workflow_folder(str(folder)) for folder in folders.values()}
        self.workflows |= {
            homes.get(name) or Path(str(status.file)): status for name, status in metadata.workflows.items()
        }
        if folders.keys() - metadata.calls.keys():
            for parent in self.top.parents:
                metadata.read(parent / METADATA_FILE)
        for name, home in homes.items():
            if home.is_relative_to(self.top):
                self.workflows[home] = metadata.workflows.get(name, EngineStatus())
        shards: dict[str, list[FoundJob]] = {}
        for key, folder in folders.items():
            job = _cromwell_job(folder, metadata.calls.get(key, EngineStatus()))
            shards.setdefault(re.sub(r"/attempt-\d+$", "", key), []).append(job)
        for attempts in shards.values():
            attempts.sort(key=lambda job: job.number)
            for job in attempts[:-1]:
                job.superseded = True
            self.jobs += attempts


def _cromwell_job(call: Path, status: EngineStatus) -> FoundJob:
    folder = call / "execution"
    answers = "\n".join(read_ends(f"{folder}/stdout.{kind}", 4000) for kind in ("submit", "background"))
    submit_text = "\n".join(read_ends(f"{folder}/script.{kind}", _HEAD) for kind in ("submit", "caper")).strip()
    number = re.fullmatch(r"attempt-(\d+)", call.name)
    stderr, stdout = folder / "stderr", folder / "stdout"
    return FoundJob(
        engine="cromwell",
        call=call_name(str(call)),
        folder=folder,
        workflow=workflow_folder(str(call)),
        stderr=stderr,
        stdout=stdout,
        job_logs=[stderr, stdout],
        exit_code=task_folder.exit_code(folder),
        status=status,
        outputs_failed=any(map(_OUTPUT_FAILURE.search, status.messages)),
        submit_logs=[folder / "stderr.submit", folder / "stderr.background"],
        submit_text=submit_text,
        job_id="".join(_JOB_ID.findall(answers)[:1]),
        number=int(number[1]) if number else 1,
    )


def first_cause(error: dict[str, Any]) -> dict[str, Any]:
    """miniwdl wraps an error once for each call that it passes through."""
    while isinstance(error.get("cause"), dict):
        error = error["cause"]
    return error


def _miniwdl_error(folder: Path) -> dict[str, Any]:
    with suppress(ValueError, AttributeError):
        return first_cause(json.loads(read_ends(folder / "error.json", _HEAD)))
    return {}


def miniwdl_status(folder: Path) -> EngineStatus:
    """Reads the status of a call's folder, or of a workflow's."""
    if (folder / "outputs.json").exists():
        return EngineStatus(State.DONE)
    if not (error := _miniwdl_error(folder)):
        return EngineStatus()
    state = State.CANCELLED if error.get("error") == "Terminated" else State.FAILED
    # Of a command that failed, miniwdl says no more than its exit code does.
    said = "" if isinstance(error.get("exit_status"), int) else str(error.get("message") or error.get("error") or "")
    return EngineStatus(state, (said.removeprefix("hpcsubmit: "),) if said else (), str(folder), folder / "error.json")


def miniwdl_job(folder: Path) -> FoundJob:
    """Describes the last attempt of a call."""

    def last(pattern: str) -> list[Path]:
        return sorted(folder.glob(pattern), key=lambda path: (len(path.name), path.name))[-1:]

    workflow = next((each for each in reversed(folder.parents) if (each / "workflow.log").exists()), folder)
    calls = re.findall(r"/call-(\w+)", str(folder)) or [re.sub(r"^\d+_\d+_", "", folder.name)]
    error, status = _miniwdl_error(folder), miniwdl_status(folder)
    code = error["exit_status"] if isinstance(error.get("exit_status"), int) else None
    runtime_log = last("*singularity*.log.txt")
    job_id = re.match(r"(?:srun: job )?(\d+)[;\s]", "".join(read_ends(log, 200) for log in runtime_log))
    return FoundJob(
        engine="miniwdl",
        call=".".join(calls),
        folder=folder,
        workflow=workflow,
        # With our backend, they are in the folder of the call's job.
        stderr=next(iter(last("stderr*.txt") or last("job/stderr")), folder / "stderr.txt"),
        stdout=next(iter(last("stdout*.txt") or last("job/stdout")), folder / "stdout.txt"),
        job_logs=[*runtime_log, *last("slurm-*.out")],
        exit_code=0 if status.state == State.DONE else code,
        status=status,
        outputs_failed=error.get("error") == "OutputError",
        # What stopped a call before its command, such as a pull, is only in the call's own log.
        submit_logs=runtime_log if runtime_log or code is not None else [folder / "task.log"],
        submit_text="".join(re.findall(r"Slurm invocation: (.*)", read_ends(folder / "task.log", _HEAD))[-1:]),
        job_id=job_id[1] if job_id else "",
    )


def script_job(folder: Path) -> FoundJob:
    """Reads the job's files of a rendered script. Its scheduler's log is in the folder that it was submitted from."""
    from hpcsubmit.schedulers.directives import job_name

    home = folder.parent if folder.name == "job" else folder
    call, job_id = _RENDERED.sub("", home.name), task_folder.job_id(folder)
    named = (log for parent in home.parents[:2] for log in parent.glob(f"{job_name(call)}.*"))
    logs = [log for log in named if job_id and job_id in log.name]
    return FoundJob(
        engine="script",
        call=call,
        folder=folder,
        workflow=home,
        stderr=folder / "stderr",
        stdout=folder / "stdout",
        job_logs=logs,
        exit_code=task_folder.exit_code(folder),
        status=EngineStatus(State.DONE if (folder / task_folder.ACCEPTED).exists() else None),
    )

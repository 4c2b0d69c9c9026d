"""What Cromwell and Caper call for each job: submit, check-alive and kill. It never loads WDL or miniwdl."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote as escape
from urllib.parse import unquote

from hpcsubmit.jobs.dispatch import Dispatcher, Task
from hpcsubmit.jobs.journal import Run
from hpcsubmit.jobs.script import Environment, binds_for, departures
from hpcsubmit.jobs.tracker import Tracker
from hpcsubmit.model.errors import HpcsubmitError, InputError
from hpcsubmit.model.request import Attribute
from hpcsubmit.model.shell import quote
from hpcsubmit.model.source import Origin, Source
from hpcsubmit.schedulers.client import Client
from hpcsubmit.sites.setup import Setup
from hpcsubmit.system.files import RUN_FILE, write_atomically

# Cromwell refuses a task with no memory unless the attribute has a default. This one, in MB, stands for "none".
NO_MEMORY = 0.125
# The exit code that Cromwell gives a job that has vanished.
VANISHED = 79
# Caper's own attributes, and the keys that they stand for.
CAPER_KEYS = {"sge_queue": "queue", "pbs_queue": "queue", "lsf_queue": "queue"}

_FOLDER = "hpcsubmit"
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"


def read_fields(text: str) -> dict[str, str]:
    """One `name=value` on each line. A line that is none belongs to the value before it."""
    parts = re.split(r"^[ \t]*(\w+)=", text, flags=re.M)
    return {name: value.strip() for name, value in zip(parts[1::2], parts[2::2], strict=True) if value.strip()}


def call_name(folder: str) -> str:
    """`ROOT/flow/UUID/call-inner/shard-2/inner/UUID/call-sort` is flow.inner.sort."""
    found = re.search(rf"/([^/]+)/{_UUID}(/call-.*)", folder)
    names = [found[1]] if found else []
    return ".".join([*names, *re.findall(r"/call-([^/]+)", found[2] if found else folder)]) or "job"


def submit(fields: dict[str, str], setup: Setup, tell: Callable[[str], None]) -> str:
    """Returns the handle that `is_alive` and `kill` take: the job's id and its folder."""
    if not fields.keys() >= {"cwd", "script"}:
        raise InputError("the hook reads cwd=... and script=... from its input", help="see `hpcsubmit engine cromwell`")
    folder, script = Path(fields["cwd"]), Path(fields["script"])
    call, setup = call_name(fields["cwd"]), _with_caper_settings(setup, fields)
    request = setup.request(call, [_attributes(fields)])
    for note in departures(setup, request, setup.place(request, call)):
        tell(f"{call}: {note}")
    if inside := fields.get("docker_cwd"):
        _use_host_paths(script, inside, str(folder))
    environment = Environment.of(request, script.read_text(errors="replace"), setup)
    inputs = [
        os.path.join(top, name) for top, folders, files in os.walk(folder / "inputs") for name in (*folders, *files)
    ]
    extra = [Path(path) for path in fields.get("singularity_bindpath", "").split(",") if path.startswith("/")]
    binds = binds_for(filter(os.path.islink, inputs), folder, *extra) if environment.image else []
    # Cromwell's script writes the task's own rc, and Cromwell judges it.
    task = Task("job", call, request, environment, f"exec bash {quote(script)}\n", binds)
    existing = (folder / _FOLDER / RUN_FILE).exists()
    run = (
        Run.load(folder / _FOLDER)
        if existing
        else Run.create(folder / _FOLDER, setup, kind="cromwell", name=call, script=str(script))
    )
    dispatcher = Dispatcher(run, tell=tell)
    _learn_from_last_attempt(dispatcher, task, folder)
    if run.open:  # Cromwell is asking again for a job that may exist
        dispatcher.tasks[task.key] = task
    else:
        dispatcher.add([task])
    finished = dispatcher.step(poll=bool(run.open))
    while dispatcher.busy:
        time.sleep(dispatcher.pause)
        finished += dispatcher.step()
    for _, ending in finished:
        if ending.cause == "refused":
            raise HpcsubmitError(f"{call}: {ending.detail}")
    return f"{run.attempts[task.key][-1].batch.id}@{escape(os.fsencode(run.folder))}"


def _attributes(fields: dict[str, str]) -> dict[str, Attribute]:
    values = {CAPER_KEYS.get(name, name): value for name, value in fields.items()}
    if (megabytes := float(values.pop("memory_mb", NO_MEMORY))) != NO_MEMORY:
        # Cromwell has read GB as GiB. Whole GB are given back as such, so that the smaller reading is still open.
        values["memory"] = f"{megabytes / 1024:.0f} GB" if megabytes % 1024 == 0 else f"{megabytes:.6f} MiB"
    unwanted = {"conda": ("docker", "singularity", "container"), "docker": ("singularity",)}
    for name in unwanted.get(values.get("environment", ""), ()):
        values.pop(name, None)
    return {name: Attribute(value, Origin(Source(""), -1, -1, "runtime key", name)) for name, value in values.items()}


def _with_caper_settings(setup: Setup, fields: dict[str, str]) -> Setup:
    site = setup.site
    changes: dict[str, object] = {}
    if extra := " ".join(value for name, value in fields.items() if name.endswith("_extra_param")):
        text = f"{site.directives.extra or ''}\n{{% raw %}}{extra}{{% endraw %}}"
        changes["directives"] = site.directives.model_copy(update={"extra": text})
    if environment := fields.get("sge_pe"):
        changes["parallel_environment"] = environment
    setup.site = site.model_copy(update=changes)
    return setup


def _use_host_paths(script: Path, inside: str, outside: str) -> None:
    """For a task with `docker`, Cromwell writes paths as they would be in its own container."""
    pattern = re.compile(b"|".join(re.escape(os.fsencode(path)) for path in (outside, inside)))
    for file in (script, *script.parent.glob("write_*")):
        write_atomically(file, pattern.sub(lambda _: os.fsencode(outside), file.read_bytes()))


def _learn_from_last_attempt(dispatcher: Dispatcher, task: Task, folder: Path) -> None:
    """Cromwell retries with the same request. After a memory or time kill, that would only be killed again."""
    if not (match := re.fullmatch(r"attempt-(\d+)", folder.name)):
        return
    number = int(match[1]) - 1
    earlier = (folder.parent if number == 1 else folder.with_name(f"attempt-{number}")) / _FOLDER
    if (earlier / RUN_FILE).exists():
        run = Run.load(earlier)
        Tracker(run, dispatcher.client).glance()
        for attempt in run.attempts.get("job", [])[-1:]:
            if attempt.ending:
                dispatcher.enlarge(task, attempt.batch.asked, attempt.ending)


def _open(handle: str) -> Tracker:
    run = Run.load(Path(unquote(handle.rpartition("@")[2], errors="surrogateescape")))
    return Tracker(run, Client(run.setup.site))


def is_alive(handle: str) -> bool:
    """A scheduler that does not answer is no proof of death. For a dead job, Cromwell is left the cause and an rc."""
    tracker = _open(handle)
    run = tracker.run
    tracker.glance()
    attempt = run.attempts["job"][-1]
    if not attempt.ending:
        return True
    if tracker.stuck:
        tracker.client.cancel(sorted(tracker.stuck))
    execution = Path(run.info["script"]).parent
    if attempt.ending.cause != "ok" and not (execution / "rc").exists():
        said = (
            (run.folder / "job" / "stderr").read_text(errors="replace")[-2000:]
            if attempt.ending.cause == "exit"
            else ""
        )
        with open(execution / "stderr", "a") as stderr:
            stderr.write(f"{said}hpcsubmit: job {attempt.batch.id}: {attempt.ending}\n")
        (execution / "stdout").touch()
        write_atomically(execution / "rc", f"{VANISHED}\n")
    return False


def kill(handle: str) -> None:
    _open(handle).cancel()

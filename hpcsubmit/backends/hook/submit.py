"""Cromwell calls `hpcsubmit hook submit` and `hook kill` for each job, and this module does their work.

Each job is a run of one task, whose records are kept inside Cromwell's folder for the call.
"""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path

from hpcsubmit.backends.hook import free_retry, images
from hpcsubmit.backends.hook.alive import folder_of, handle_of
from hpcsubmit.backends.hook.job import TASK, Tell, runtime_keys, task_for, turn_to_submit, with_caper_settings
from hpcsubmit.backends.hook.rounds import CountingClient, Rounds
from hpcsubmit.backends.hook.script import append_to_stderr
from hpcsubmit.dispatch.batches import Task
from hpcsubmit.dispatch.cromwell_folder import HOOK_FOLDER
from hpcsubmit.dispatch.dispatcher import Dispatcher
from hpcsubmit.dispatch.journal import Run
from hpcsubmit.dispatch.tracker import Tracker
from hpcsubmit.model.errors import HpcsubmitError, InputError
from hpcsubmit.schedulers.client import Client
from hpcsubmit.sites.setup import Setup
from hpcsubmit.system.files import RUN_FILE


def read_fields(text: str) -> dict[str, str]:
    """Reads one `name=value` from each line. A line that is none belongs to the value before it."""
    parts = re.split(r"^[ \t]*(\w+)=", text, flags=re.M)
    return {name: value.strip() for name, value in zip(parts[1::2], parts[2::2], strict=True) if value.strip()}


def submit(fields: dict[str, str], setup: Setup, tell: Tell, image_store: Path | None = None) -> str:
    """Submits the job that `fields` describes, and returns the handle that Cromwell takes for the job's id.

    `image_store` is the folder of the digests that we give Cromwell. The job's use of its image is noted there.
    """
    if not fields.keys() >= {"cwd", "script"}:
        raise InputError("the hook reads cwd=... and script=... from its input", help="see `hpcsubmit engine cromwell`")
    # Cromwell names an image by the digest that we gave it, and the job needs the name that the task wrote.
    named = images.with_tags(fields)
    try:
        run = _submit(named, with_caper_settings(setup, named), tell)
    except HpcsubmitError as error:
        # Cromwell names stderr.submit, but Caper shows only the task's own stderr.
        with suppress(OSError):
            append_to_stderr(Path(fields["script"]).parent, f"hpcsubmit: {error}")
        raise
    if image_store:
        images.note_use(image_store, fields, run.info.name, runtime_keys(named), setup)
    return handle_of(run.attempts[TASK][-1].batch.id or "", run.folder)


def _submit(fields: dict[str, str], setup: Setup, tell: Tell) -> Run:
    task, folder = task_for(fields, setup, tell), Path(fields["cwd"]) / HOOK_FOLDER
    if setup.machine:
        from hpcsubmit.sites.machine import need_room

        need_room(task.request, setup.site, task.call)
    if (folder / RUN_FILE).exists():
        run = Run.load(folder)
    else:
        run = Run.create(folder, setup, kind="cromwell", name=task.call, script=fields["script"])
    rounds = Rounds(run.folder, setup.site)
    dispatcher = Dispatcher(run, tell=tell, client=CountingClient(rounds))
    _learn_from_last_attempt(dispatcher, task, folder.parent)
    if run.open:  # Cromwell is asking again for a job that may exist
        dispatcher.tasks[task.key] = task
    else:
        # If a limit that the history chose kills the job, it is sent again from what is saved here.
        free_retry.prepare(run, task, fields)
        dispatcher.add([task])
    with turn_to_submit(rounds.shared, setup.site.submit_interval):
        refused = dispatcher.send_all()
    for _, ending in refused:
        raise HpcsubmitError(f"{task.call}: {ending.detail}")
    rounds.watch(run)
    return run


def _learn_from_last_attempt(dispatcher: Dispatcher, task: Task, folder: Path) -> None:
    """Cromwell retries with the same request. After a memory or time kill, that would only be killed again."""
    if not (match := re.fullmatch(r"attempt-(\d+)", folder.name)):
        return
    number = int(match[1]) - 1
    earlier = (folder.parent if number == 1 else folder.with_name(f"attempt-{number}")) / HOOK_FOLDER
    if (earlier / RUN_FILE).exists():
        for attempt in Run.load(earlier).attempts.get(TASK, [])[-1:]:
            if attempt.ending:
                dispatcher.retries.enlarge(task, attempt.batch.asked, attempt.ending)


def kill(handle: str) -> None:
    """Cancels the job for which `submit` returned this handle."""
    run = Run.load(folder_of(handle))
    Tracker(run, Client(run.setup.site)).cancel()

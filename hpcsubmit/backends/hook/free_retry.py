"""A job that was killed for what the history chose, and not the user, is sent again before Cromwell learns of it."""

import json
from pathlib import Path

from hpcsubmit.backends.hook.alive import has_exit_code, shared_folder
from hpcsubmit.backends.hook.job import TASK, task_for, turn_to_submit, with_caper_settings
from hpcsubmit.dispatch.batches import Task
from hpcsubmit.dispatch.dispatcher import Dispatcher
from hpcsubmit.dispatch.journal import Run
from hpcsubmit.dispatch.retries import is_free_retry
from hpcsubmit.dispatch.states import Cause, Ending
from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.system.files import write_atomically
from hpcsubmit.system.terminal import say

_FILE = "free-retry.json"
# What Cromwell itself adds to the execution folder after it has called the hook.
_CROMWELLS = lazy_re(r"(script|stdout|stderr)\.(submit|check|kill)")


def prepare(run: Run, task: Task, fields: dict[str, str]) -> None:
    """Call this before the first job is submitted."""
    if causes := [cause for cause in Cause if is_free_retry(task.request, Ending(cause))]:
        files = [path.name for path in Path(run.info.script).parent.iterdir()]
        write_atomically(run.folder / _FILE, json.dumps({"causes": causes, "fields": fields, "files": files}))


def send_again(run: Run) -> bool:
    """Submits the job again with the request that the task states. Returns False if its end is for Cromwell to hear."""
    first, *later = run.attempts[TASK]
    if later or not first.ending or run.cancelled or has_exit_code(run.folder) or not (run.folder / _FILE).exists():
        return False
    saved = json.loads((run.folder / _FILE).read_text())
    if first.ending.cause not in saved["causes"]:
        return False
    task = task_for(saved["fields"], with_caper_settings(run.setup, saved["fields"]), say, learn=False)
    dispatcher = Dispatcher(run, tell=say)
    if not dispatcher.retries.enlarge(task, first.batch.asked, first.ending):
        return False
    # The task must find its folder as it was the first time.
    (aside := run.folder / "execution.attempt-1").mkdir(exist_ok=True)
    for path in Path(run.info.script).parent.iterdir():
        if path.name not in saved["files"] and not _CROMWELLS.fullmatch(path.name):
            path.rename(aside / path.name)
    dispatcher.add([task])
    with turn_to_submit(shared_folder(run.folder), run.setup.site.submit_interval):
        return not dispatcher.send_all()

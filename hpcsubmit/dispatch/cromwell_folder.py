"""The names in the folders of Cromwell and Caper: `ROOT/WORKFLOW/UUID/call-NAME/shard-N/attempt-N/execution`."""

import re
from pathlib import Path

from hpcsubmit.model.regexes import lazy_re

HOOK_FOLDER = "hpcsubmit"  # a run folder of one task, in the call's
_WORKFLOW = lazy_re(r"/([^/]+)/[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}(?=/call-)")


def call_name(folder: str) -> str:
    """Returns a call's name from its folder.

    `ROOT/flow/UUID/call-inner/shard-2/inner/UUID/call-sort` is flow.inner.sort.
    """
    found = _WORKFLOW.search(folder)
    names = [found[1]] if found else []
    return ".".join([*names, *re.findall(r"/call-([^/]+)", folder[found.end() if found else 0 :])]) or "job"


def workflow_folder(folder: str) -> Path:
    """Returns the folder of the outermost workflow that a call belongs to."""
    found = _WORKFLOW.search(folder)
    return Path(folder[: found.end()] if found else folder.partition("/call-")[0])


def call_key(folder: str) -> str:
    """Returns a call's path from the workflow's id on, which survives a move."""
    workflow = workflow_folder(folder)
    return workflow.name + folder.removeprefix(str(workflow)).removesuffix("/cacheCopy")


def task_command(script: str) -> str:
    """Returns the task's own part of the script that Cromwell wrote. It is empty if the script is not of that form."""
    found = re.search(r'^tee .*>&2 &\n\(\ncd .*\n((?s:.*))^\) .*> "\$out', script, re.M)
    return found[1].strip() if found else ""

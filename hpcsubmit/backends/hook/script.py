"""The script that Cromwell writes for a call, and the `rc` file by which it learns of the end.

Cromwell takes that file for the last word, although a task can exit with 0 after part of it was killed. So the script
leaves its code in another file, and the hook writes `rc` once the scheduler has agreed.
"""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from hpcsubmit.dispatch.journal import Attempt, Run
from hpcsubmit.dispatch.states import Cause
from hpcsubmit.jobs import task_folder
from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.shell.quoting import quote
from hpcsubmit.system.files import read_ends, write_atomically

# The exit code that Cromwell gives a job that has vanished. It would take 137 or 143 for an abort, and not retry.
VANISHED = 79
_OWN_CODE = "rc.task"
_LAST_LINE = lazy_re(rb"^mv (.*)/rc\.tmp \1/rc\s*\Z", re.M)


def use_host_paths(script: Path, inside: str, outside: str) -> None:
    """For a task with `docker`, Cromwell writes paths as they would be in its own container."""
    pattern = re.compile(b"|".join(re.escape(os.fsencode(path)) for path in (outside, inside)))
    for file in (script, *script.parent.glob("write_*")):
        write_atomically(file, pattern.sub(lambda _: os.fsencode(outside), file.read_bytes()))


def copies_for(command: str, inputs: Iterable[str]) -> str:
    """Gives the lines that turn a link to an input into a copy, where the command shows that it writes to that."""
    if not (links := [path for path in inputs if os.path.islink(path)]):
        return ""
    from hpcsubmit.shell.changes import changes_in  # the hook's other commands need no shell parser

    edited = set(changes_in(command).edited)
    pairs = ((quote(link), quote(f"{link}.copy")) for link in links if link in edited)
    return "".join(f"cp -pL {link} {copy} && chmod u+w {copy} && mv {copy} {link} || exit\n" for link, copy in pairs)


def command_for(script: Path) -> str:
    """Returns the job's command.

    Cromwell's script always succeeds, and only the task's own code shows a kill in accounting.
    """
    text = _LAST_LINE.sub(rb"mv \1/rc.tmp \1/%b\n" % _OWN_CODE.encode(), script.read_bytes())
    write_atomically(script, text)
    code_file = script.with_name(_OWN_CODE if text.endswith(f"/{_OWN_CODE}\n".encode()) else "rc")
    return f'bash {quote(script)} && read -r code <{quote(code_file)} && exit "$code"\n'


def report_end(run: Run, attempt: Attempt) -> None:
    """Leave Cromwell the exit code of an attempt that has ended, and the cause if that is not the task's own."""
    execution, folder, ending = Path(run.info.script).parent, run.folder_of(attempt), attempt.ending
    if not ending or (execution / "rc").exists():
        return
    code = ending.exit_code
    ran_to_end = code == 0 or read_ends(execution / _OWN_CODE, 64).strip() == str(code)
    if not ran_to_end or ending.cause not in (Cause.OK, Cause.EXIT):
        said = read_ends(folder / "stderr", 1000) if ending.cause == Cause.EXIT else ""
        append_to_stderr(execution, f"{said}hpcsubmit: job {attempt.batch.id}: {ending}")
        (execution / "stdout").touch()
        # A task may accept a small code that came with a complaint about memory, if nothing was killed.
        if not (ran_to_end and 0 < (code or 0) <= 128) or task_folder.kill_seen(folder):
            code = VANISHED
    write_atomically(execution / "rc", f"{code}\n")


def append_to_stderr(execution: Path, line: str) -> None:
    with open(execution / "stderr", "a", errors="replace") as file:
        print(line, file=file)

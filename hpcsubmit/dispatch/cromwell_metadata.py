"""The metadata.json that Caper leaves in a workflow's folder, and Cromwell writes with -m."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from hpcsubmit.dispatch.cromwell_folder import call_key
from hpcsubmit.dispatch.states import State
from hpcsubmit.model.errors import InputError
from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.system.files import read_bytes, read_ends

METADATA_FILE = "metadata.json"
OWN_START = '{"hpcsubmit":'  # of a file that `run` has written
_JSON_START = lazy_re(r"\ufeff?[\s\[]*\{")
_MARKS = lazy_re('"(workflowName|workflowRoot|submittedFiles|callRoot)"')
_STATES = {
    "Done": State.DONE,
    "Succeeded": State.DONE,
    "Failed": State.FAILED,
    "RetryableFailure": State.FAILED,
    "Aborted": State.CANCELLED,
}


class EngineStatus(NamedTuple):
    """What an engine says of a call or a workflow. With no state, it has not ended as far as is known."""

    state: State | None = None
    messages: tuple[str, ...] = ()
    folder: str = ""  # as the engine knew it
    file: Path | None = None  # that says so


class Metadata:
    """All that some metadata files say."""

    def __init__(self) -> None:
        self.calls: dict[str, EngineStatus] = {}  # by `call_key`
        self.workflows: dict[str, EngineStatus] = {}  # by id, which is the name of the folder
        self.unreadable: list[Path] = []

    def read(self, file: Path) -> None:
        """A file that is not Cromwell's is ignored."""

        def reduce(entry: dict[str, Any]) -> EngineStatus:
            """Inner objects come first, and each leaves only its innermost messages. The file may be huge."""
            inner = entry.get("failures") or entry.get("causedBy")
            causes = [each for each in inner if isinstance(each, EngineStatus)] if isinstance(inner, list) else []
            messages = tuple(message for cause in causes for message in cause.messages)
            messages = messages or tuple(filter(None, [str(entry.get("message") or "").strip()]))
            if isinstance(root := entry.get("callRoot"), str) and "executionStatus" in entry:
                state = _STATES.get(str(entry["executionStatus"]))
                self.calls[call_key(root)] = EngineStatus(state, messages, root, file)
            elif "status" in entry and ("workflowName" in entry or "submittedFiles" in entry):
                name = str(entry.get("id") or file.parent.name)
                return EngineStatus(_STATES.get(str(entry["status"])), messages, name, file)
            return EngineStatus(None, messages)

        ends = read_ends(file, 1 << 16)
        # A log may quote a part of the metadata.
        if ends.startswith(OWN_START) or not _JSON_START.match(ends) or not _MARKS.search(ends):
            return
        try:
            whole = json.loads(read_bytes(file), object_hook=reduce)
        except (InputError, ValueError, RecursionError):
            self.unreadable.append(file)
            return
        if isinstance(whole, EngineStatus) and whole.file:
            self.workflows[whole.folder] = whole

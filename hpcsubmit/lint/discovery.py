"""The WDL files in a folder."""

import os
from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from pathlib import Path

from hpcsubmit.system import process
from hpcsubmit.system.files import RUN_FILE, RUNS_FOLDER

_SKIPPED = frozenset({RUNS_FOLDER, "cromwell-executions", "node_modules"})
# Files that mark our run folders, miniwdl's, and virtual environments.
_MARKERS = frozenset({RUN_FILE, "workflow.log", "task.log", "pyvenv.cfg"})


def wdl_files(folder: str) -> Iterator[str]:
    """Sorted, and none that is hidden, ignored by git, or in a run folder."""
    ignored = _ignored_by_git(folder)
    for top, folders, files in os.walk(folder):
        if top != folder and _MARKERS.intersection(files):
            folders.clear()
            continue

        def kept(name: str, top: str = top) -> bool:
            return not name.startswith(".") and os.path.normpath(os.path.join(top, name)) not in ignored

        folders[:] = sorted(name for name in folders if name not in _SKIPPED and kept(name))
        for name in sorted(files):
            if name.lower().endswith(".wdl") and kept(name):
                yield os.path.normpath(os.path.join(top, name))


def _ignored_by_git(folder: str) -> set[str]:
    if not any(os.path.exists(parent / ".git") for parent in Path(os.path.abspath(folder), "x").parents):
        return set()
    argv = [
        "git",
        "-c",
        "core.fsmonitor=",
        "ls-files",
        "-z",
        "--others",
        "--ignored",
        "--exclude-standard",
        "--directory",
    ]
    listed = process.run(argv, cwd=Path(folder), timeout=20).stdout
    return {os.path.normpath(os.path.join(folder, name)) for name in listed.split("\0") if name}


def is_excluded(path: str, root: Path, patterns: Sequence[str]) -> bool:
    """A pattern matches the path from the project's folder, one of its folders, or one name in it."""
    relative = Path(os.path.relpath(path, root))
    names = [str(relative), *map(str, relative.parents), *relative.parts]
    return any(
        fnmatch(name, pattern.removeprefix("./").rstrip("/")) for pattern in patterns for name in names if name != "."
    )

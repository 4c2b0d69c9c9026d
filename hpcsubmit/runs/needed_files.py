"""The files in a run's folder that `clean` must leave: inputs, final outputs, and what other runs use."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from hpcsubmit.dispatch.cromwell_metadata import OWN_START
from hpcsubmit.dispatch.journal import Run
from hpcsubmit.flow.outputs import WRITTEN_FOLDER
from hpcsubmit.model.errors import InputError
from hpcsubmit.model.json_data import texts_in
from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.model.source import Place
from hpcsubmit.runs.folders import RESULTS_FILE
from hpcsubmit.runs.one_task import ROWS_FILE
from hpcsubmit.runs.results import read_lines
from hpcsubmit.runs.submitted import Submitted
from hpcsubmit.system.files import RUN_FILE, RUNS_FOLDER, read_ends, shown
from hpcsubmit.system.terminal import tracked

_MOST_BYTES = 32 << 20
# Whole where quotes or a line's ends hold it, since it may have spaces.
_PATHS = [
    re.compile(each, re.M)
    for each in (r"""(/[^\s'"`;|&<>(),]+)""", r"'(/[^'\n]+)'", r'"(/[^"\n]+)"', r"(?:^|\t)(/[^\t\n]+)")
]
_BETWEEN_VALUES = lazy_re(r"""[\n\t,;"'\[\]]|: |- """)
_IN_A_RUN = lazy_re(r"/(miniwdl|rows|task|written)/")


class NeededFiles:
    """Real paths. With a folder, all that it holds is needed, and all that its links lead to."""

    def __init__(self, run: Run) -> None:
        self._home = os.path.realpath(run.folder)
        self._run = run
        self._paths: set[str] = set()
        self._unread: list[str] = []
        self.keep([*_named_by(run), *map(str, run.folder.glob("outputs"))])
        self.keep_for_other_runs()

    def keep(self, paths: Iterable[str]) -> None:
        """Adds these, the files that they list by their paths, and in turn what those list."""
        run = self._run
        self._add(twin for path in paths for twin in (path, *_after_a_move(path, run)))
        while unread := self._unread:
            self._unread = []
            listed = (path for top in unread for file in _files_in(top) for path in _paths_in_list(file))
            self._add([twin for path in listed for twin in (path, *_after_a_move(path, run)) if os.path.isfile(twin)])

    def keep_values(self, values: Any) -> None:
        """Adds each text in JSON data that could be a path."""
        self.keep(_paths_among(values))

    def keep_for_other_runs(self) -> None:
        for other in tracked("reading the other runs", _neighbours(self._run)):
            self._add(_used_by(Run.load(other)))
        self._unread = []

    def __contains__(self, real_path: str) -> bool:
        while len(real_path) >= len(self._home):
            if real_path in self._paths:
                return True
            real_path = os.path.dirname(real_path)
        return False

    def _add(self, paths: Iterable[str]) -> None:
        for real in map(os.path.realpath, {path for path in paths if "\0" not in path}):
            if real not in self._paths and Path(real).is_relative_to(self._home):
                self._paths.add(real)
                self._unread.append(real)
                self._add(_links_in(real))


def _files_in(path: str) -> Iterator[str]:
    yield path
    yield from (os.path.join(parent, name) for parent, _, names in os.walk(path) for name in names)


def _paths_in_list(file: str) -> set[str]:
    """A list of files is text, and names one near its start. Most other files are not read further than that."""
    start = read_ends(file, 1 << 16)
    if "\0" in start or start.startswith(OWN_START) or not _IN_A_RUN.search(start):
        return set()
    return {path for path in _paths_in(read_ends(file, _MOST_BYTES)) if _IN_A_RUN.search(path)}


def _paths_in(text: str) -> Iterator[str]:
    return (path for pattern in _PATHS for path in pattern.findall(text) if len(path) < 4096)


def _links_in(folder: str) -> Iterator[str]:
    for parent, folders, files in os.walk(folder):
        yield from filter(os.path.islink, (os.path.join(parent, name) for name in (*folders, *files)))


def _named_by(run: Run) -> Iterator[str]:
    """Yields each text among a run's inputs and results that could be a path."""
    rows = [row for name in (RESULTS_FILE, ROWS_FILE) for row in read_lines(run.folder / name)]
    values: list[Any] = [[row.get("inputs"), row.get("outputs")] for row in rows]
    for name in ("inputs.json", "outputs.json", "results.json"):
        if text := read_ends(run.folder / name, 1 << 30):
            data = _parsed(text, run.folder / name)
            values.append(data.get("outputs") if name == "results.json" else data)
    yield from run.final_files
    yield from _paths_among(values)
    yield from _given_to(run)


def _given_to(run: Run) -> Iterator[str]:
    """Yields the paths in a run's last command and in its inputs file, also those that no call has had yet."""
    if not (submitted := Submitted.of(run.folder)):
        return
    texts = [each.partition("=")[2] for each in submitted.selection.assignments]
    texts += [data.decode(errors="replace") for data in submitted.files.values()]
    starts = {submitted.cwd, *map(os.path.dirname, submitted.files)}
    for text in texts:
        words = [text, *_paths_in(text), *map(str.strip, _BETWEEN_VALUES.split(text))]
        with suppress(ValueError):
            words += texts_in(json.loads(text), with_keys=True)
        yield from (os.path.join(start, word) for word in words if "/" in word and len(word) < 4096 for start in starts)


def _paths_among(values: Any) -> Iterator[str]:
    return (os.path.abspath(text) for text in texts_in(values, with_keys=True) if "/" in text and len(text) < 4096)


def _parsed(text: str, path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(text))
    except (ValueError, TypeError):
        raise InputError("is damaged, so what may be removed is not known", Place(shown(path))) from None


def _after_a_move(path: str, run: Run) -> Iterator[str]:
    """The records of a run that was moved or copied have its old paths."""
    for found in re.finditer(r"/(?=miniwdl/|rows/|out/|call-|work/)", path):
        yield str(run.folder / path[found.end() :])


def _neighbours(run: Run) -> list[Path]:
    """Gives the runs beside it and those of this folder. Their times say nothing, since clocks differ."""
    homes = {home.resolve() for home in (run.folder.parent, Path(), Path(RUNS_FOLDER))}
    folders = {record.parent.resolve() for home in homes for record in home.glob(f"*/{RUN_FILE}")}
    return sorted(folders - {run.folder.resolve()})


def _used_by(other: Run) -> Iterator[str]:
    """Its commands name its inputs, or links to them."""
    yield from _named_by(other)
    yield from (call.folder for call in other.cached)
    yield from _links_in(str(other.folder / "outputs"))
    commands = [other.folder_of(tries[-1]) / "command" for tries in other.attempts.values()]
    for file in (*commands, *(other.folder / WRITTEN_FOLDER).glob("*")):
        yield from _paths_in(read_ends(file, _MOST_BYTES))
    for task in (task for task, tries in other.attempts.items() if not tries[-1].subfolder):
        yield from _links_in(str((other.folder / task).with_name("work") / "_miniwdl_inputs"))

"""The evaluator's view of files. It reads and measures, and never writes."""

from __future__ import annotations

import os
import re
import shlex
import stat
from collections.abc import Callable, Hashable, MutableMapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Self

from hpcsubmit.model.errors import InputError
from hpcsubmit.model.reasons import Reason, needs
from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.model.units import unit_bytes
from hpcsubmit.model.urls import is_remote as is_remote
from hpcsubmit.model.urls import public_url
from hpcsubmit.system.cache import digest
from hpcsubmit.system.files import read_source, shown, stamp
from hpcsubmit.wdl import remote
from hpcsubmit.wdl.loader import Module, is_url
from hpcsubmit.wdl.syntax import Type
from hpcsubmit.wdl.values import (
    MAX_ITEMS,
    FilePath,
    Items,
    LongList,
    Record,
    TooLargeError,
    Unknown,
    Value,
    depending,
    failure,
)

MAX_READ_BYTES = 64 << 20
# Where the files of write_lines() and similar seem to be, until a job gives them a real folder.
WRITTEN = "/hpcsubmit-written-7f3a/"
_WRITTEN_PATH = lazy_re(rf"{WRITTEN}[0-9a-f]{{16}}\.(?:txt|json)")


def locate(name: str, *folders: Path) -> FilePath:
    """A relative name starts from the current folder, as under engines, unless it exists only in one of `folders`."""
    name = name.removeprefix("file://")
    if not name or is_remote(name):
        return FilePath(name and public_url(name))
    if name.startswith("/"):
        return FilePath(os.path.normpath(name))
    here = os.path.abspath(name)
    elsewhere = (os.path.abspath(os.path.join(folder, name)) for folder in folders)
    return FilePath(here if stamp(here) else next(filter(stamp, elsewhere), here))


@lru_cache(maxsize=4096)
def _folder_of(location: str) -> Path:
    return Path() if is_url(location) else Path(location).parent


@dataclass
class Disk:
    """The files that expressions see, other than those of a task's outputs."""

    folder: Path  # of the WDL file
    assumed_size: int | None = None  # A file that cannot be measured counts as this many bytes.
    # This holds the text of each file from write_lines() and similar, by its path under WRITTEN.
    written: MutableMapping[str, str] = field(default_factory=dict)
    # From WDL 1.2 on, a relative path starts from `folder`, and an optional file that is not there is null.
    since_1_2: bool = False
    folder_sizes: dict[str, int] = field(default_factory=dict, kw_only=True)  # a folder is walked once
    is_of_outputs: bool = field(default=False, kw_only=True)  # of a task or a workflow that has really run

    @classmethod
    def of(cls, module: Module, assumed_size: int | None) -> Self:
        return cls(_folder_of(module.location), assumed_size, since_1_2=module.document.since("1.2"))

    def for_module(self, module: Module) -> Self:
        """Returns the disk as the expressions of that file see it."""
        folder = _folder_of(module.location)
        since_1_2 = module.document.since("1.2")
        same = folder is self.folder and since_1_2 == self.since_1_2
        return self if same else replace(self, folder=folder, since_1_2=since_1_2)

    def pending(self, call: str) -> PendingOutputs:
        return PendingOutputs(self.folder, self.assumed_size, self.written, call=call)

    def for_outputs(self) -> Self:
        """Returns the disk as the declarations of an `output` section see it."""
        return self

    def locate(self, name: str, kind: Type) -> FilePath | Unknown | None:
        if not self.since_1_2 or not name or is_remote(name) or name in self.written:
            return locate(name, self.folder)
        path = locate(os.path.join(self.folder, name))
        if stamp(path) or stamp(path := locate(name)):
            return path
        return None if kind.optional else locate(os.path.join(self.folder, name))

    def on_host(self, path: str) -> str:
        """Returns where a located file is read."""
        return path

    def read(self, name: str) -> str | Unknown:
        """Returns a file's text, or the reason why that is not known."""
        path = name if isinstance(name, FilePath) else self.locate(name, Type("File"))
        if not isinstance(path, str):
            return path or Unknown(needs("contents", name))
        if path in self.written:
            return self.written[path]
        # `to_read` turns a URL into its local copy. That is done both before and after `on_host` maps the path.
        found = stamp(source := remote.to_read(self.on_host(remote.to_read(path))))
        if not found or not stat.S_ISREG(found[2]):
            return Unknown(needs("contents", name))
        try:
            return read_source(source, MAX_READ_BYTES).text
        except InputError as error:
            return Unknown(str(error))

    def write(self, content: str, suffix: str) -> FilePath:
        path = FilePath(f"{WRITTEN}{digest(content)[:16]}{suffix}")
        self.written[path] = content
        return path

    def written_for(self, text: str, folder: Path | str) -> dict[str, str]:
        """Gives the written files that a text leads to, directly or through another, by their names in `folder`."""
        paths, files = _WRITTEN_PATH.findall(text), dict[str, str]()
        for path in paths:
            if (name := path.removeprefix(WRITTEN)) not in files and path in self.written:
                files[name] = self.written[path].replace(WRITTEN, f"{folder}/")
                paths += _WRITTEN_PATH.findall(self.written[path])
        return files

    def special(self, function: str, *arguments: str) -> FilePath | list[FilePath] | Unknown:
        """Evaluates stdout(), stderr() and glob()."""
        raise ValueError("it works only in a task's outputs")

    def size(self, files: Value, unit: Value | None = None) -> Value:
        """Evaluates size() for a file, or for all the files in a container.

        If a measured file depends on an input that was left at its default, the result's `default_input` names that.
        """
        if unit and isinstance(unit.data, Unknown):
            return unit
        total = self._bytes_in(files)
        if isinstance(total.data, Unknown):
            return Value(total.data, files.origin)
        amount = total.data / unit_bytes(str(unit.data) if unit else "B", decimal=True)
        return Value(amount, files.origin, total.default_input)

    def _bytes_in(self, files: Value) -> Value:
        items = files.data
        if not isinstance(items, Items):
            return self._sum([files])
        return depending(items.derived(self._measurer, lambda: self._sum(list(items))), files.default_input)

    @property
    def _measurer(self) -> Hashable:
        """Disks that have the same value here share the sizes of arrays."""
        return type(self).__name__, self.assumed_size

    def _sum(self, parts: list[Value]) -> Value:
        total, default_input = 0, ""
        for part in parts:
            if len(parts) > MAX_ITEMS:
                raise TooLargeError
            if isinstance(record := part.data, Record):
                parts.extend(member for key in record.keys if not _is_plain_scalar(member := record.at(key)))
                size = Value(0, None, part.default_input)
            else:
                size = self._bytes_in(part) if isinstance(part.data, Items) else self._bytes_of(part)
            if isinstance(size.data, Unknown):
                return size
            total, default_input = total + size.data, default_input or size.default_input
        return Value(total, None, default_input)

    def _bytes_of(self, file: Value) -> Value:
        data = file.data
        if isinstance(data, Unknown) and data.fault:
            return file
        size = self._size_of(data) if isinstance(data, str) else None
        if size is None:
            size = 0 if data is None else self.assumed_size
        if size is None:
            return Value(Unknown(needs("size", _file_named(data)), optional=False))
        return Value(size, None, file.default_input)

    def _size_of(self, name: str) -> int | None:
        path = name if isinstance(name, FilePath) else self.locate(name, Type("File"))
        if not isinstance(path, str):
            return None
        if path in self.written:
            return len(self.written[path].encode(errors="surrogateescape"))
        found = stamp(source := self.on_host(remote.existing(path)))
        if not found or not stat.S_ISDIR(found[2]):
            return found[0] if found else remote.size(source)
        if source not in self.folder_sizes:
            inside = (os.path.join(top, name) for top, _, names in os.walk(source) if stamp(top) for name in names)
            self.folder_sizes[source] = sum(entry[0] for entry in map(stamp, inside) if entry)
        return self.folder_sizes[source]


def _file_named(data: object) -> str:
    if not isinstance(data, Unknown):
        return shown_path(data)
    return data.subject if data.kind in ("input", "size") else Reason.of(data.reason).needed


def _is_plain_scalar(value: Value) -> bool:
    return type(value.data) in (str, LongList, int, float, bool)


def shown_path(path: object) -> str:
    return str(path) if is_remote(str(path)) else shown(str(path))


@dataclass
class PendingOutputs(Disk):
    """The disk for the outputs of a call that has not run."""

    call: str = ""

    def locate(self, name: str, kind: Type) -> Unknown:
        return Unknown(needs("output", self.call), kind.optional)

    def special(self, function: str, *arguments: str) -> Unknown:
        return Unknown(needs("output", self.call), optional=False)

    def awaited(self, output: Value) -> Value:
        """No input is the reason why an output is unknown: the call has to run first."""
        if not isinstance(output.data, Unknown):
            return output
        return Value(Unknown(needs("output", self.call), output.data.optional), output.origin)


@dataclass
class RunningDisk(Disk):
    """The disk of a workflow or a task that really runs. It tells `note_read` of each path that it looks at."""

    note_read: Callable[[str], object] = str

    def for_outputs(self) -> Self:
        return replace(self, is_of_outputs=True)

    @property
    def _measurer(self) -> Hashable:
        return self.note_read

    def on_host(self, path: str) -> str:
        self.note_read(path)
        return path

    def locate(self, name: str, kind: Type) -> FilePath | Unknown | None:
        """From WDL 1.2 on, a file must exist where it is declared. An optional output is null in every version."""
        path = super().locate(name, kind)
        if path is None:
            self.note_read(locate(os.path.join(self.folder, name)))
        elif self.since_1_2 and isinstance(path, str) and not self._is_there(path):
            missing: Unknown = failure(f"{name} does not exist").data
            return missing
        elif self.is_of_outputs and kind.optional and isinstance(path, str) and not self._is_there(path):
            self.note_read(path)
            return None
        return path

    def _is_there(self, path: str) -> bool:
        return is_remote(path) or path in self.written or os.path.exists(path)


@dataclass
class FinishedOutputs(Disk):
    """The disk for the outputs of a job that has worked in `folder`."""

    job_folder: Path = Path()  # which has its stdout and stderr
    own: frozenset[str] = frozenset()  # the names in `folder` that are not the task's
    moved: Callable[[str], str] = str  # from a path as the task saw it, to the file that this is now
    is_of_outputs: bool = field(default=True, kw_only=True)

    def on_host(self, path: str) -> str:
        return self.moved(path)

    def locate(self, name: str, kind: Type) -> FilePath | Unknown | None:
        path = FilePath(public_url(name) if is_remote(name) else os.path.normpath(os.path.join(self.folder, name)))
        exists = os.path.isdir if kind.name == "Directory" else os.path.exists
        if name and (is_remote(name) or path in self.written or exists(self.on_host(path))):
            return path
        missing: Unknown = failure(f"the task did not write {'the folder ' if os.path.exists(path) else ''}{name}").data
        return None if kind.optional else missing

    def special(self, function: str, *arguments: str) -> FilePath | list[FilePath]:
        if function != "glob":
            return FilePath(self.job_folder / function)
        names = [name for name in bash_glob(arguments[0], self.folder) if name.partition("/")[0] not in self.own]
        return [FilePath(os.path.normpath(self.folder / name)) for name in names]


def bash_glob(pattern: str, folder: Path) -> list[str]:
    """Returns the files that bash finds for the pattern, in the order of their bytes. Nothing in the pattern is run."""
    from hpcsubmit.system import process

    word = re.sub(
        r"\\?([^\w*?\[\]{},.^!:/\\-])|\\(.?)", lambda match: shlex.quote(match[1] or match[2]), pattern, flags=re.S
    )
    script = f'shopt -s nullglob; for f in {word}; do [[ ! -f $f ]] || printf "%s\\0" "$f"; done'
    listed = process.run(["bash", "-p", "-c", script], cwd=folder, timeout=600)
    if not listed.ok:
        raise ValueError(listed.complaint)
    return sorted({os.path.normpath(name) for name in listed.stdout.split("\0") if name})

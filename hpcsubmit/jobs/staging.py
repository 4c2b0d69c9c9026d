"""A call's command, with the task's own paths in the values of its inputs, so that it cannot harm the user's files.

Pipelines move, unpack and edit their inputs freely, since in the cloud those are copies.
"""

from __future__ import annotations

import os
import re
from collections import ChainMap
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import filter as matching
from functools import cached_property
from itertools import filterfalse
from pathlib import Path
from typing import Any, NamedTuple

from hpcsubmit.jobs import task_folder
from hpcsubmit.jobs.links import PACKED, Links
from hpcsubmit.jobs.shared_links import SharedLinks
from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.shell.changes import Changes, changes_in
from hpcsubmit.shell.quoting import quote
from hpcsubmit.wdl import remote
from hpcsubmit.wdl.calls import Call, TaskCommand
from hpcsubmit.wdl.disk import WRITTEN, Disk, RunningDisk, is_remote
from hpcsubmit.wdl.file_lists import FileList, file_lists, is_wrapper
from hpcsubmit.wdl.scopes import Scope
from hpcsubmit.wdl.sketch import shared_sketch
from hpcsubmit.wdl.syntax import Declaration, Type
from hpcsubmit.wdl.values import (
    FilePath,
    Items,
    Record,
    Unknown,
    Value,
    files_in,
    is_bulky,
    keys_of,
    lazy,
    plain,
    with_files,
)

INPUTS = ".inputs"
# The first line of a command whose long arrays are in a folder that its shards share.
SHARES_LINKS = "# The links to its long arrays of files are in "
_SHELL_CODE = lazy_re(r"[^\S ]|[;|&<>()$`]")
_SHORT_COMMAND = 1 << 14
_STAND_IN = lazy_re(r"_placeholder(\d+)_")

# What gives a call the links for its long arrays, unless it is to have its own.
Share = Callable[[Sequence[FileList]], SharedLinks | None]


class Stage(NamedTuple):
    """Where and how a call is staged."""

    job_folder: str
    in_image: bool
    shared_written: str = ""  # the folder in which a run keeps the files of `write_lines`, each once
    is_draft: bool = False  # its files need not exist yet
    blocked: str = ""  # the errors of earlier attempts that could not write to an input
    share: Share | None = None


class StagedCall:
    """A call as its task sees it.

    `call` has the task's own paths in its values. `text` is its command, after the lines that make the links.
    """

    def __init__(self, original: Call, stage: Stage) -> None:
        self.stage = stage
        self._original = original
        self._lists = [each for each in original.file_lists if original.is_passed(each.name)]
        self.shared = self._shared_links()
        self._nests = not stage.blocked
        self._evaluate(copies=())
        if self._needs_a_link_for_each_input():
            self.shared, self._nests = None, False
            self._evaluate(copies=())
        if copies := self._inputs_to_copy():
            self._evaluate(copies)
        self.written_folder = self._folder_for_written()
        self.command: TaskCommand = self.call.command(self.written_folder)
        walked = {path for path in self.links.folders if self._reaches(self.changes.walked, path)}
        heading = [SHARES_LINKS + self.shared.home] if self.shared else []
        self.text = "\n".join([*heading, *self.links.lines(walked), self.command.text])

    @property
    def files(self) -> list[str]:
        """Returns the real paths of its inputs, without those that it has only in the shared arrays."""
        return list(self.links.places)

    @cached_property
    def all_text(self) -> str:
        """Returns its command and its written files: all the text in which it can name a path,
        other than a shared link.
        """
        texts = self.command.text, *self.command.written.values()
        if not self.shared:
            return "\n".join(texts)
        # Nor does it name the written files, which would be read again as tables of those links.
        return "\n".join(map(self.shared.without_links, texts)).replace(f"{self.written_folder}/", "")

    def watched(self) -> list[str]:
        """Gives its inputs, and those files beside them that it may well read."""
        links = self.links
        companions = (path for path in links.sources.values() if path not in links.places)
        used = (path for path in companions if not links.is_bystander(path) or os.path.basename(path) in self.all_text)
        return [*links.places, *used, *self._shared_files_named()]

    def exposed(self) -> list[str]:
        """Gives those of the watched files that it could change, since it has only links to them and no container."""
        return [] if self.stage.in_image else list(filterfalse(self.links.is_copied, self.watched()))

    def _shared_files_named(self) -> Iterator[str]:
        """Yields the files that a short command names among the shared links. Some may be small copies."""
        if self.shared and len(self.command.text) < _SHORT_COMMAND:
            places = re.findall(rf"{re.escape(self.shared.home)}/[^\s'\"`;|&<>()]+", self.command.text)
            yield from filter(None, map(self.shared.links.sources.get, places))

    def lacks_a_copy(self, errors: str) -> bool:
        """Says whether these lines of its log are about an input that it has only a link to."""
        is_shared = self.written_folder == self.stage.shared_written
        if is_shared and any(name in errors for name in self.command.written):
            return True
        if self.shared and self.shared.home in errors:
            return True
        return not all(map(self.links.is_copied, self._named_in(errors)))

    def _shared_links(self) -> SharedLinks | None:
        stage, long = self.stage, [each.files for each in self._lists if each.files.is_long]
        shared = stage.share(long) if long and stage.share and not stage.blocked else None
        if not shared or quote(shared.home) != shared.home:
            return None
        others = (path for each in self._lists if not each.files.is_long for path in each.files.paths)
        return None if any(map(shared.parts_from, others)) else shared

    def _needs_a_link_for_each_input(self) -> bool:
        """Says whether the command may change an input that is among shared links, or in a folder of inputs."""
        if not self.shared and not self.links.nested:
            return False
        changes, shared = self.changes, self.shared
        # A file that is given another name matters only if the command may edit that name.
        renamed = (word for word, target in changes.aliases if self._may_edit(word, target))
        words = [*changes.edited, *changes.replaced, *changes.indexed, *renamed]
        starts = (*self.links.nested, *([shared.home] if shared else ()))
        if any(word.startswith(starts) for word in words):
            return True
        has_packed = any(place.endswith(PACKED) for place in self.links.nested) or (shared and shared.has_packed_files)
        return bool(has_packed and changes.unpacks_unknown_files)

    def _evaluate(self, copies: Collection[str]) -> None:
        original, plain_disk = self._original, self._original.scope.disk
        shared = self.shared
        own = (each for each in self._lists if not (shared and each.files.is_long))
        self.passed = [file for each in own for file in each.as_files(each.files.paths)]
        self.links = Links(self._home(), self.stage.in_image, copies, shared.links if shared else None, self._nests)
        self.links.add(filterfalse(is_remote, (remote.for_a_job(file.path) for file in self.passed)))
        written = ChainMap({}, plain_disk.written)
        self.disk = _StagingDisk(plain_disk.folder, None, written, plain_disk.since_1_2, links=self.links)
        self.disk.shared, self.disk.folder_sizes = shared, plain_disk.folder_sizes
        self.disk.is_draft, self.disk.assumed_size = self.stage.is_draft, plain_disk.assumed_size
        self.call = original.within(_StagedScope(original.scope.frame, original.scope.body, self.disk))
        for declaration in self.call.declarations:
            self.call.value(declaration.name)
        self._changes: Changes | None = None

    @property
    def changes(self) -> Changes:
        """Returns what its command shows that it will change. A call with no files is seldom asked."""
        self._changes = self._changes or _changes_by(self.call)
        return self._changes

    def _home(self) -> str:
        """Commands seldom quote a path. So one that would need quotes is given from the work folder, if possible."""
        home = f"{self.stage.job_folder}/{INPUTS}"
        if quote(home) == home or re.search(r"\b(cd|pushd|ln)\s", self._original.partial_command):
            return home
        return INPUTS

    def _inputs_to_copy(self) -> set[str]:
        if not self.links.places:
            return set()
        links, changes = self.links, self.changes
        edited = self._sources_named(changes.edited) | self._edited_under_another_name()
        copies = edited | {path for path in links.places if changes.unpacks_unknown_files and path.endswith(PACKED)}
        copies |= (blocked := self._named_in(self.stage.blocked))
        for path in self._sources_named(changes.indexed) | blocked:
            copies.update(links.indexes_of(path))
        for folder in links.folders:
            changed = (*changes.edited, *changes.indexed, *(changes.replaced if self.stage.in_image else ()))
            if self._reaches(changed, folder):
                copies.add(folder)
        return copies

    def _named_in(self, errors: str) -> set[str]:
        """Gives the inputs that lines of a log complain of. A line that names no path may be about any of them."""
        paths = {*self.links.places, *self.links.sources.values()} if errors else set()
        if any("/" not in line for line in errors.splitlines()):
            return paths
        return {path for path in paths if os.path.basename(path) in errors}

    def _sources_named(self, words: Iterable[str]) -> set[str]:
        sources, found = self.links.sources, set[str]()
        for word in words:
            places = matching(sources, word) if re.search(r"[*?]", word) and "/" in word else [word]
            found.update(sources[place] for place in places if place in sources)
        return found

    def _edited_under_another_name(self) -> set[str]:
        """Gives the inputs whose link is moved or linked again, as by `ln -s INPUT .`, and then edited."""
        aliases = ((path, target) for word, target in self.changes.aliases for path in self._sources_named([word]))
        return {path for path, target in aliases if self._may_edit(path, target)}

    def _may_edit(self, path: str, target: str) -> bool:
        """Says whether the command edits a file that it has moved or linked to `target`."""
        names = [os.path.normpath(target), os.path.normpath(os.path.join(target, os.path.basename(path)))]
        return any(matching(names, os.path.normpath(word)) for word in self.changes.edited)

    def _reaches(self, words: Iterable[str], folder: str) -> bool:
        place = self.links.places[folder]
        return any(f"{word}/".startswith(f"{place}/") for word in words)

    def _folder_for_written(self) -> str:
        """A task has its own written files if it may change them, or if they name its links."""
        stage, changed = self.stage, list[str]()
        if any(WRITTEN in text for text in self.call.placeholders):
            changed = [*self.changes.edited, *self.changes.replaced, *self.changes.indexed]
        is_changed = bool(stage.blocked) or any(word.startswith(WRITTEN) for word in changed)
        own_texts = self.disk.written.maps[0].values() if isinstance(self.disk.written, ChainMap) else ()
        if is_changed or not stage.shared_written or any(self.links.home in text for text in own_texts):
            return f"{stage.job_folder}/{task_folder.WRITTEN}"
        return stage.shared_written

    def now_at(self, path: str, work: Path) -> str:
        """Gives the file that a path of the task's is after the job: the original, if that is still only linked."""
        place = os.path.relpath(path, work) if self.links.home == INPUTS and path.startswith(f"{work}/") else path
        if self.shared and self.shared.links.is_place(path):
            return self.links.original_of(path) or path
        if not place.startswith(f"{self.links.home}/"):
            return path
        full = os.path.join(work, place)
        if os.path.exists(full) and not os.path.islink(full):
            return full
        original = self.links.original_of(place)
        return original if original and (place in self.links.sources or not os.path.lexists(full)) else full


@dataclass
class _StagingDisk(RunningDisk):
    """The disk of a task before it runs. Each file that a declaration names becomes one of its inputs."""

    links: Links = field(default_factory=lambda: Links("", False))
    is_draft: bool = False
    shared: SharedLinks | None = None
    looked_at: dict[str, None] = field(default_factory=dict)  # by its expressions, with their real paths

    def __post_init__(self) -> None:
        self.note_read = self.looked_at.setdefault

    @property
    def _measurer(self) -> Hashable:
        """Shared files are watched as a whole, so not every shard has to look at them."""
        return self.shared or self.note_read

    def locate(self, name: str, kind: Type) -> FilePath | Unknown | None:
        is_place = self.links.is_place(name)
        original = self.links.original_of(os.path.normpath(name)) if is_place else None
        path = (Disk.locate if self.is_draft else RunningDisk.locate)(self, original or name, kind)
        if not isinstance(path, str) or path in self.written:
            return path
        if is_remote(path):
            self.links.add(filterfalse(is_remote, [remote.for_a_job(path)]))
            return path
        if not os.path.exists(path):  # it may be in the image, or the command may write it
            return FilePath(name)
        if is_place and self._is_in_a_folder_of_inputs(path):
            return FilePath(os.path.normpath(name))
        if not self._is_in_a_folder_of_inputs(path) or not self.links.in_image:
            self.links.add([path])
        return path

    def _is_in_a_folder_of_inputs(self, path: str) -> bool:
        return any(path.startswith(f"{folder}/") for folder in self.links.folders)

    def on_host(self, path: str) -> str:
        return super().on_host(self.links.original_of(path) or path)


class _StagedScope(Scope):
    """The names of a task, in whose values each input file has its place."""

    disk: _StagingDisk

    def _declared(self, declaration: Declaration) -> Value:
        value = super()._declared(declaration)
        if declaration.name not in self.frame.module.file_declarations[self.frame.definition.name]:
            return value
        return value if isinstance(plain(value).data, Unknown) else Value(self._placed(value.data), value.origin)

    def _placed(self, data: Any) -> Any:
        """The shards that share links also share the arrays of their places."""
        shared = self.disk.shared
        if not shared or not is_bulky(data):
            return _with_places(data, self.disk.links.places)
        if is_wrapper(data) and not any(isinstance(key, FilePath) for key in keys_of(data)):
            members = {key: Value(self._placed(data.at(key).data)) for key in keys_of(data)}
            return Record.of(data.kind, members) if isinstance(data, Record) else Items.of([*members.values()])
        if all(each.key in shared.keys for each in file_lists(Value(data))):
            return data.derived(shared, lambda: _with_places(data, shared.links.places))
        if data.derived((shared, "has its places"), lambda: all(map(shared.links.is_place, _files_of(data)))):
            return data
        return _with_places(data, ChainMap(self.disk.links.places, shared.links.places))


def _files_of(data: Any) -> Iterator[str]:
    return files_in(plain(Value(data)).data)


def _with_places(data: Any, places: Mapping[str, str]) -> Any:
    if not any(remote.for_a_job(path) in places for path in _files_of(data)):
        return data
    placed = lazy(with_files(plain(Value(data)).data, lambda path: places.get(remote.for_a_job(path), path))).data
    if isinstance(data, Items):
        placed.of_type = data.of_type
    return placed


def _is_only_words(text: str) -> bool:
    """Says whether a placeholder is one word or a list of paths, with no shell code."""
    words = text.split(" ")
    return bool(text) and not _SHELL_CODE.search(text) and (len(words) == 1 or all("/" in word for word in words))


def _changes_by(call: Call) -> Changes:
    """The shards of a call differ in their words, so a stand-in for each lets them share one reading of the script."""
    texts = call.placeholders
    stand_ins = (f"_placeholder{n}_" if _is_only_words(text) else text for n, text in enumerate(texts))
    general = changes_in(shared_sketch(call.module, call.task.name, tuple(stand_ins)).text)

    def filled(words: Iterable[str]) -> Iterator[str]:
        for word in words:
            yield from _STAND_IN.sub(lambda found: texts[int(found[1])], word).split(" ")

    aliases = [(one, " ".join(filled([target]))) for word, target in general.aliases for one in filled([word])]
    return general._replace(
        edited=tuple(filled(general.edited)),
        replaced=tuple(filled(general.replaced)),
        indexed=tuple(filled(general.indexed)),
        walked=tuple(filled(general.walked)),
        aliases=tuple(aliases),
    )

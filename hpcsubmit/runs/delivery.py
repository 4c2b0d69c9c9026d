"""Putting a row's results into a folder where they last without the run. Nothing is destroyed."""

from __future__ import annotations

import json
import os
import shutil
import stat
import threading
import time
from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from hpcsubmit.dispatch.cromwell_metadata import METADATA_FILE
from hpcsubmit.jobs.stamps import look_at
from hpcsubmit.model.errors import InputError
from hpcsubmit.model.json_data import json_parts
from hpcsubmit.results.indexes import families, is_index
from hpcsubmit.results.parcels import Parcel
from hpcsubmit.system.cache import digest
from hpcsubmit.system.files import is_under, shown
from hpcsubmit.system.many_files import add_folder, replacing

SUPERSEDED = ".superseded"
# In a row's folder, this lists the files that were put anywhere for that row. Nothing else is ever moved.
_LIST = ".hpcsubmit-outputs.json"
# Where the user has changed a result, its successor gets this before its name.
_NEWER = "new."
# This begins the `output` of a row's metadata.
_METADATA = "metadata-"
# Rows are delivered side by side. Of two that want the same paths, one must get them all.
_CLAIMING = threading.Lock()


@dataclass
class Destination:
    """The folder that one start of a run delivers to, and what there is to tell of it."""

    root: Path
    run: str  # tells this run's files from those of others
    workflow: str
    outputs: Container[str]  # the names of the workflow's
    copies: bool  # whether a file that can have no hard link is copied, or gets a symbolic link
    inputs: Container[str] = ()  # the files that the run was given, which stay where they are
    began: str = field(default_factory=lambda: f"{time.strftime('%Y%m%d_%H%M%S')}_{os.urandom(2).hex()}")
    owners: dict[str, str] = field(default_factory=dict)  # the row that has each path outside its own folder
    moved: list[Path] = field(default_factory=list)
    kept: list[Path] = field(default_factory=list)  # stale results that the user has changed
    of_others: list[Path] = field(default_factory=list)  # results of other runs, which stand among the new ones

    @property
    def aside(self) -> Path:
        return self.root / SUPERSEDED / self.began


@dataclass(slots=True)
class _Delivered:
    """One file that was delivered. The list stores it as an array, so new fields go last."""

    output: str = ""  # a digest of the parcel that it is, or is a part of
    stamp: str = ""  # its size and time when it was put there, if that is known
    run: str = ""
    row: str = ""  # a digest of the inputs that it was computed from
    aside: str = ""  # where it is now, if it was moved aside
    workflow: str = ""


_as_array = attrgetter(*_Delivered.__slots__)


class _File(NamedTuple):
    """One file that is to be delivered."""

    source: str
    output: str
    is_made: bool  # by the run, and so not the user's own


class RowFolder:
    """The results of one row. With no sheet their folder is the whole destination, which other inputs may share.

    Names are paths from the destination's root, since a layout may put a file outside its row's folder.
    """

    def __init__(self, destination: Destination, sample: str, row: str) -> None:
        """`row` is a digest of the row's inputs."""
        self._to, self._sample, self._row = destination, sample, row
        self._root, self._own = f"{destination.root}/", f"{sample}/" if sample else ""
        self._listed: dict[str, _Delivered] = {}
        self._wanted: dict[str, _File] = {}
        self._staying: set[str] = set()
        self._linked_indexes: set[str] = set()
        with suppress(OSError, ValueError, TypeError), open(self._root + self._own + _LIST, "rb") as file:
            data = json.load(file)
            entries = data if isinstance(data, dict) else dict.fromkeys(data, ())  # format 1 has only the names
            names = {os.path.normpath(os.path.join(sample, name)): entry for name, entry in entries.items()}
            self._listed = {name: _Delivered(*entry) for name, entry in names.items() if _is_inside(name)}
        self._saved = dict(self._listed)

    def lacking(self, parcels: Sequence[Parcel]) -> list[Parcel]:
        """Gives those of which not all files are here."""
        here = self._outputs_here()
        return [parcel for parcel in parcels if self._digest(parcel) not in here]

    def has_copy_of(self, metadata: str) -> bool:
        """Says whether this very file was delivered as the row's metadata."""
        stamps = [entry.stamp for entry in self._listed.values() if entry.output.startswith(_METADATA)]
        return bool(stamps) and look_at(metadata).stamp in stamps

    @property
    def is_changing(self) -> bool:
        """Says whether `make_room` has found anything for `fill` to put."""
        return bool(self._wanted)

    def relative(self, name: str) -> str:
        """Gives a name as a path from the row's folder."""
        return name.removeprefix(self._own) if name.startswith(self._own) else f"../{name}"

    def retire(self) -> None:
        """Moves aside what is known not to be the row's result, so that it does not pass for that meanwhile."""

        def is_stale(name: str, entry: _Delivered) -> bool:
            has_other_inputs = bool(self._sample) and entry.row not in ("", self._row)
            return entry.run == self._to.run or (has_other_inputs and self._is_of_this_workflow(name, entry))

        if [name for name, entry in self._listed.items() if is_stale(name, entry) and self._move_aside(name)]:
            self._save()

    def make_room(self, parcels: Sequence[Parcel], metadata: str, homes: Collection[str]) -> dict[Parcel, str]:
        """Gives the name that each parcel will have after `fill`. Raises InputError if one can have none.

        `metadata` is the file that will describe them, and `homes` are the folders of the row's calls.
        """
        outputs = {parcel: self._digest(parcel) for parcel in parcels}
        of_metadata = _METADATA + digest(*sorted(homes), *outputs.values(), self._row)[:16]
        here = self._outputs_here().intersection([*outputs.values(), of_metadata])
        self._staying = {name for name, entry in self._listed.items() if entry.output in here}
        files = self._files_of((pair for pair in outputs.items() if pair[1] not in here), homes)
        names = {self._listed[name].output: name for name in self._staying}
        self._wanted = self._placed(files, _names_of(outputs, names)) if self._listed and files else files
        self._clear_the_rest(parcels, of_metadata)
        self._check_room(parcels)
        if of_metadata not in here:
            self._make_room_for_metadata(_File(metadata, of_metadata, is_made=True))
        return _names_of(outputs, names | {file.output: name for name, file in self._wanted.items()})

    def fill(self) -> None:
        """Puts the files where `make_room` has said. A file is never here without being listed."""
        to, lacking = self._to, {name: file for name, file in self._wanted.items() if not self._is_in_place(name, file)}
        for name, file in self._wanted.items():
            if name in lacking:
                stamp = look_at(file.source).stamp
            else:
                stamp = (self._listed[name].stamp if name in self._listed else "") or self._stamp(name)
            self._listed[name] = _Delivered(file.output, stamp, to.run, self._row, "", to.workflow)
        if self._listed != self._saved:
            self._save()
        copied = [name for name, file in lacking.items() if not self._put(file, name)]
        # Another file system may keep times less exactly.
        if changed := {name: stamp for name in copied if (stamp := self._stamp(name)) != self._listed[name].stamp}:
            for name, stamp in changed.items():
                self._listed[name].stamp = stamp
            self._save()

    def _put(self, file: _File, name: str) -> bool:
        """Returns whether it has made a hard link.

        Among the user's results a file gets only one, so that a change to one result changes no other. The two places
        of an index are one result.
        """
        status, target = os.stat(file.source), self._root + name
        if stat.S_ISDIR(status.st_mode):
            os.makedirs(target, exist_ok=True)
            return False
        add_folder(target.rpartition("/")[0])
        if file.is_made and (not self._to.copies or status.st_nlink == 1 or file.source in self._linked_indexes):
            with suppress(OSError):
                os.link(file.source, target)
                self._linked_indexes.update([file.source] * is_index(file.source))
                return True
        draft = Path(target).with_name(f".{os.path.basename(target)[:100]}.part")
        draft.unlink(missing_ok=True)
        (shutil.copy2 if self._to.copies or file.output.startswith(_METADATA) else os.symlink)(file.source, draft)
        draft.replace(target)
        return False

    def _digest(self, parcel: Parcel) -> str:
        return digest(parcel.source, parcel.stamp, self.relative(parcel.name))[:16]

    def _outputs_here(self) -> set[str]:
        here, lacking = set[str](), set[str]()
        for name, entry in self._listed.items():
            is_here = entry.stamp and not entry.aside and os.path.exists(self._root + name)
            (here if is_here else lacking).add(entry.output)
        return here - lacking

    def _files_of(self, outputs: Iterable[tuple[Parcel, str]], homes: Collection[str]) -> dict[str, _File]:
        files: dict[str, _File] = {}
        real_homes: set[str] = set()
        for parcel, output in outputs:
            for source, name in _files_under(parcel.source, parcel.name):
                if name in files or name in self._staying:
                    raise InputError(f"{shown(self._root + name)} is the path of two results", help="change the layout")
                files[name] = _File(source, output, is_made=True)
                if not _is_directly_under(source, homes):
                    real = os.path.realpath(source)
                    real_homes = real_homes or set(map(os.path.realpath, homes))
                    files[name] = _File(real, output, is_made=is_under(real, real_homes))
        return files

    def _placed(self, files: Mapping[str, _File], staying: Mapping[Parcel, str]) -> dict[str, _File]:
        """Makes room for files. If what is in the place of one must stay, it goes beside that.

        A file and its indexes get the same start of their names, which is that of any of them that is here already.
        """
        levels = {parcel.name: (len(name) - len(parcel.name)) // len(_NEWER) for parcel, name in staying.items()}
        placed: dict[str, _File] = {}
        for family in families({**levels, **files}):
            level = next((levels[name] for name in family if name in levels), 0)
            places = {_newer(name, level): files[name] for name in family if name in files}
            while not all(self._frees(name, file) for name, file in places.items()):
                places = {_newer(name): file for name, file in places.items()}
            placed |= places
        return placed

    def _frees(self, name: str, file: _File) -> bool:
        """Moves an earlier result out of a file's way. Returns False if that must stay."""
        if not (entry := self._listed.get(name)) or entry.output == file.output:
            return True
        return _is_same(file.source, self._root + name) or self._move_aside(name)

    def _clear_the_rest(self, parcels: Sequence[Parcel], of_metadata: str) -> None:
        """Other workflows' results stay, as with no sheet do those of other inputs, unless they are in the way."""
        rest = [(name, entry) for name, entry in self._listed.items() if name not in self._wanted]
        if not rest:
            return
        tops = {f"/{parcel.name}" for parcel in parcels}
        needed = {*tops, *(str(parent) for top in tops for parent in Path(top).parents)}
        for name, entry in (pair for pair in rest if pair[0] not in self._staying and pair[1].output != of_metadata):
            if self._is_replaced(name, entry) or is_under(f"/{name}", tops) or f"/{name}" in needed:
                if self._move_aside(name):
                    del self._listed[name]
            elif self._is_among_outputs(name, entry) and os.path.lexists(self._root + name):
                self._to.of_others.append(self._to.root / name)

    def _is_replaced(self, name: str, entry: _Delivered) -> bool:
        is_same_row = bool(self._sample) or entry.row == self._row
        return entry.run == self._to.run or (is_same_row and self._is_of_this_workflow(name, entry))

    def _is_of_this_workflow(self, name: str, entry: _Delivered) -> bool:
        """An entry of format 1 does not name its workflow."""
        return entry.workflow == self._to.workflow if entry.workflow else self._is_in_an_output(name)

    def _is_in_an_output(self, name: str) -> bool:
        return name.removeprefix(self._own).partition("/")[0] in self._to.outputs

    def _is_among_outputs(self, name: str, entry: _Delivered) -> bool:
        return not entry.aside and self._is_in_an_output(name)

    def _check_room(self, parcels: Sequence[Parcel]) -> None:
        for name, file in self._wanted.items():
            is_free = not os.path.lexists(target := self._root + name) or _is_same(file.source, target)
            if not is_free and name not in self._listed:
                self._refuse(name)
        outside = [parcel.name for parcel in parcels if not parcel.name.startswith(self._own)]
        with _CLAIMING:
            for name in (name for name in outside if self._to.owners.get(name, self._sample) != self._sample):
                self._refuse(name)
            self._to.owners |= dict.fromkeys(outside, self._sample)

    def _refuse(self, name: str) -> None:
        if self._listed:
            self._save()
        message, help = "is in the way of an output", "move it, or choose another --outdir"
        if (owner := self._to.owners.get(name, self._sample)) != self._sample:
            message, help = f"is a result of {owner} already", "tell the rows apart by {sample} under [outputs]"
        raise InputError(f"{shown(self._root + name)} {message}", help=help)

    def _make_room_for_metadata(self, file: _File) -> None:
        """It gives way to any other file. That of results which stay gets a name of its own."""
        name = self._own + METADATA_FILE
        if (earlier := self._listed.get(name)) and earlier.output != file.output and self._describes_others(name):
            lasting = f"{self._own}metadata.{earlier.workflow}.{earlier.row[:8]}.json"
            if not os.path.lexists(self._root + lasting):
                self._listed[lasting] = earlier
                self._save()
                os.rename(self._root + name, self._root + lasting)
                del self._listed[name]
        while not self._gives_way(name, file):
            name = _newer(name)
        self._wanted[name] = file

    def _gives_way(self, name: str, file: _File) -> bool:
        if name in self._wanted or name in self._staying:
            return False
        if not (entry := self._listed.get(name)):
            return not os.path.lexists(self._root + name)
        return entry.output == file.output or (entry.output.startswith(_METADATA) and self._move_aside(name))

    def _describes_others(self, name: str) -> bool:
        entry = self._listed[name]
        if not entry.output.startswith(_METADATA) or entry.aside or self._stamp(name) != entry.stamp:
            return False
        others = (each for key, each in self._listed.items() if key not in self._wanted and key != name)
        has_results = any(
            not each.aside and (each.workflow, each.row) == (entry.workflow, entry.row) for each in others
        )
        return has_results or entry.workflow != self._to.workflow

    def _is_in_place(self, name: str, file: _File) -> bool:
        """A file that was moved aside while its row ran, and is still its result, comes back."""
        target, entry = self._root + name, self._listed.get(name)
        if entry and entry.aside and entry.output == file.output and not os.path.lexists(target):
            with suppress(OSError):
                os.renames(self._root + entry.aside, target)
        return os.path.lexists(target)

    def _move_aside(self, name: str) -> bool:
        """Returns whether its place is free now. A file that the user has changed, or has given as an input, stays."""
        entry, path = self._listed[name], self._to.root / name
        if not os.path.lexists(path):
            return True
        if entry.aside or (entry.stamp and self._stamp(name) not in (entry.stamp, "")) or str(path) in self._to.inputs:
            self._to.kept.append(path)
            return False
        aside = self._to.aside / name
        while os.path.lexists(aside):
            aside = aside.with_name(f"older.{aside.name}")
        aside.parent.mkdir(parents=True, exist_ok=True)
        path.rename(aside)
        entry.aside = os.path.relpath(aside, self._to.root)
        self._to.moved.append(aside)
        for parent in Path(name).parents[:-1]:
            with suppress(OSError):
                (self._to.root / parent).rmdir()
        return True

    def _stamp(self, name: str) -> str:
        return look_at(self._root + name).stamp

    def _save(self) -> None:
        path = self._root + self._own + _LIST
        entries = {self.relative(name): _as_array(entry) for name, entry in self._listed.items()}
        add_folder(self._root + self._own)
        with replacing(path) as draft:
            draft.writelines(map(str.encode, json_parts(entries, len(entries))))
        self._saved = dict(self._listed)


def _is_inside(name: str) -> bool:
    return name.partition("/")[0] not in ("", ".", "..")


def _is_directly_under(path: str, folders: Container[str]) -> bool:
    """Says whether a path lies in one of the folders, with no link on the way from there."""
    while path and path not in folders:
        if os.path.islink(path):
            return False
        path = path.rpartition("/")[0]
    return bool(path)


def _files_under(path: str, name: str) -> Iterator[tuple[str, str]]:
    """Yields a file, or the files and the empty folders in a folder, each with its place."""
    if os.path.isdir(path) and (inside := os.listdir(path)):
        for each in inside:
            if os.path.exists(f"{path}/{each}"):
                yield from _files_under(f"{path}/{each}", f"{name}/{each}")
    else:
        yield path, name


def _is_same(source: str, target: str) -> bool:
    with suppress(OSError):
        return os.path.samefile(source, target) or (os.path.isdir(source) and os.path.isdir(target))
    return False


def _names_of(outputs: Mapping[Parcel, str], names: Mapping[str, str]) -> dict[Parcel, str]:
    """Gives the place of each parcel that has one. `names` has one file of each, by the parcel's digest."""
    found = ((parcel, names[output]) for parcel, output in outputs.items() if output in names)
    return {parcel: parcel.name if name.startswith(f"{parcel.name}/") else name for parcel, name in found}


def _newer(name: str, times: int = 1) -> str:
    folder, slash, last = name.rpartition("/")
    return folder + slash + _NEWER * times + last

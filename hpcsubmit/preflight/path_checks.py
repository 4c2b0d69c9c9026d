"""Whether each path that a run depends on exists, can be shared with the nodes, and has room."""

import os
import re
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from hpcsubmit import schedulers
from hpcsubmit.jobs.job import Job
from hpcsubmit.model.finding import Finding, Severity, Verdict
from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.model.units import MIB, format_mib
from hpcsubmit.model.words import count, listing
from hpcsubmit.preflight.checklist import Check, Checks, failed, passed
from hpcsubmit.preflight.paths import NeededPath, needed_paths
from hpcsubmit.preflight.probe import ExitLog
from hpcsubmit.shell.quoting import quote, quote_path
from hpcsubmit.sites.schema import Site
from hpcsubmit.system.files import expand, read_ends, reason, shown

_SHARED = lazy_re(
    r"(fuse\.)?(nfs4?|lustre|gpfs|beegfs|ceph(-fuse)?|panfs|wekafs|glusterfs|cifs|smb3|dvs|pvfs2|quobyte|gfs2|ocfs2)"
)
_LOCAL = lazy_re(r"ext[234]|xfs|btrfs|zfs|tmpfs|ramfs|overlay")
# With less than this, not even a job's own files can be written.
_LEAST_MIB, _LEAST_FILES = 4, 20
_MOST_ASKED = 200


class Room(NamedTuple):
    """What is free on a file system. Some do not count their inodes."""

    mib: int
    files: int | None

    @classmethod
    def of(cls, blocks: int, block_bytes: int, free_files: int, all_files: int) -> "Room":
        return cls(blocks * block_bytes // MIB, free_files if all_files else None)


def faults_of_paths(site: Site, folder: Path, jobs: Sequence[Job], leader: bool = False) -> Verdict:
    """Makes the checks that are cheap enough for every `run` and `submit`."""
    verdict = Verdict()
    checks = PathChecks(site, needed_paths(site, folder, jobs, leader=leader, disks=False)).here()
    verdict.add(check.result for check in checks if isinstance(check.result, Finding))
    verdict.merge()
    return verdict


class PathChecks:
    """The checks of a list of paths, from this machine and from a node."""

    def __init__(self, site: Site, needed: Sequence[NeededPath]) -> None:
        self._is_local = schedulers.get(site.scheduler).is_local
        self._needed = needed
        # A node is asked about one file of each folder that a table names.
        present = (each for each in needed if not each.place or os.path.exists(each.path))
        self._asked = list({(each.role, os.path.dirname(each.path)): each for each in present}.values())[:_MOST_ASKED]

    def here(self) -> Checks:
        """Check what this machine can tell. On the local scheduler, it is the node too."""
        named, sound = 0, True
        for needed in (each for each in self._needed if self._is_local or not each.on_node):
            path = str(expand(needed.path)) if needed.on_node else needed.path
            if needed.on_node and "$" in path:
                continue  # the site's prologue may set it
            base = nearest_existing(path) if needed.made else path
            fault = _unusable(needed, path, base) or self._unshared(needed, path, base)
            if needed.place:
                named, sound = named + 1, sound and not fault
                yield from [fault] if fault else []
            elif fault:
                yield fault
            elif needed.written or needed.made:
                status = os.statvfs(base)
                room = Room.of(status.f_bavail, status.f_frsize, status.f_favail, status.f_files)
                yield _of_room(needed, shown(path) or ".", room if status.f_blocks else None)
        if named and sound:
            yield passed("files in tables", f"{count(named, 'path')} can be read")

    @property
    def words(self) -> list[str]:
        """Returns the paths for probe_job.sh to look at, as shell words. A `+` marks one that need not exist yet."""
        return [("+" if each.made else "") + (quote_path if each.on_node else quote)(each.path) for each in self._asked]

    def on_node(self, said: ExitLog) -> Checks:
        """Check what probe_job.sh has printed: for each path a line of its access, its room, and the path found."""
        lines = [line for line in said.log.splitlines() if line.count("|") >= 2]
        if said.hung and len(lines) < len(self._asked):
            stuck = self._asked[len(lines)]
            message = f"the node gave no answer about {stuck.path}: its file system may hang there"
            yield failed(stuck.role, "no-answer", message, "tell the site", stuck.place)
        for needed, line in zip(self._asked, lines, strict=False):
            access, numbers, found = line.split("|", 2)
            severity: Severity = "error" if needed.is_vital else "warning"
            # A node may have a folder above it of its own, such as /scratch.
            if "r" not in access or not (needed.on_node or found.startswith(nearest_existing(needed.path))):
                message = f"the node does not see {found if needed.on_node else shown(needed.path)}"
                yield failed(needed.role, "path-not-visible", message, needed.advice, needed.place, severity)
            elif needed.written and "w" not in access and (needed.is_vital or needed.on_node):
                message = f"the node may not write to {found}"
                yield failed(needed.role, "folder-not-writable", message, needed.advice, None, severity)
            elif needed.on_node and re.fullmatch(r"\d+ \d+ \d+ \d+", numbers):
                yield _of_room(needed, found, Room.of(*map(int, numbers.split())))
            elif not needed.on_node:
                yield passed(needed.role, "visible")

    def _unshared(self, needed: NeededPath, path: str, base: str) -> Check | None:
        """A machine that mounts no shared file system may be the whole cluster, or its file server."""
        shared = [point for point, kind in self._mounts.items() if _SHARED.fullmatch(kind)]
        if self._is_local or not shared:
            return None
        real = Path(os.path.realpath(base))
        folders = [str(each) for each in (real, *real.parents)]
        point = next(filter(self._mounts.__contains__, folders), "/")
        if not _LOCAL.fullmatch(kind := self._mounts.get(point, "")) or self._exported.intersection(folders):
            return None
        message = f"{shown(path) or '.'} is on this machine's own disk ({kind} at {point}), which nodes do not see"
        help = f"{needed.advice}. Shared here: {listing(shared, 4)}. `preflight --on-node` settles it"
        return _grouped(needed, failed(needed.role, "path-not-shared", message, help, needed.place, "warning"))

    @cached_property
    def _mounts(self) -> Mapping[str, str]:
        import psutil

        return {each.mountpoint: each.fstype for each in psutil.disk_partitions(all=True)}

    @cached_property
    def _exported(self) -> set[str]:
        return set(re.findall(r"^/\S*", read_ends("/var/lib/nfs/etab", 1 << 20), re.M))


def nearest_existing(path: str) -> str:
    """Return the path, or the nearest folder above it that exists."""
    return next(str(each) for each in (Path(path), *Path(os.path.abspath(path)).parents) if os.path.exists(each))


def _unusable(needed: NeededPath, path: str, base: str) -> Check | None:
    """A small file is written for real, since only that shows a quota that is used up."""
    severity: Severity = "error" if needed.is_vital else "warning"
    if not os.access(base, os.R_OK if needed.place else os.F_OK):
        message = f"{shown(path)} {'may not be read' if os.path.exists(path) else 'does not exist'}"
        return _grouped(needed, failed(needed.role, "path-missing", message, needed.advice, needed.place, severity))
    try:
        if needed.written:
            with tempfile.NamedTemporaryFile(dir=base, prefix=".hpcsubmit-") as file:
                file.write(b"0" * 8192)
    except OSError as error:
        rule = "disk-full" if re.search("space|quota", reason(error), re.I) else "folder-not-writable"
        message = f"{shown(path) or '.'} cannot be written: {reason(error)}"
        return failed(needed.role, rule, message, needed.advice, None, severity)
    return None


def _grouped(needed: NeededPath, check: Check) -> Check:
    """All such faults of one table make one finding."""
    if needed.place and isinstance(check.result, Finding):
        return check._replace(result=replace(check.result, cause=needed.place.file))
    return check


def _of_room(needed: NeededPath, name: str, room: Room | None) -> Check:
    if not room:
        return passed(needed.role, f"{name} can be written")
    files = _LEAST_FILES + needed.files if room.files is None else room.files
    if room.mib < _LEAST_MIB or files < _LEAST_FILES:
        message = f"the file system of {name} has no {'space' if room.mib < _LEAST_MIB else 'inodes'} left"
        is_fatal = needed.is_vital and not needed.on_node
        return failed(needed.role, "disk-full", message, needed.advice, None, "error" if is_fatal else "warning")
    if room.mib < needed.mib:
        message = f"{name} has {format_mib(room.mib)} of free space, and {needed.taker} {format_mib(needed.mib)}"
    elif files < needed.files:
        message = f"{name} has {files:,} free inodes, and the run makes about {needed.files:,} files of its own"
    else:
        return passed(needed.role, f"{name} can be written, and has {format_mib(room.mib)} free")
    return failed(needed.role, "disk-short", message, f"make room, or {needed.advice}", None, "warning")

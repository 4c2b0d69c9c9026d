"""The one list of the paths that a run depends on."""

import glob
import os
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from hpcsubmit.engines.base import Engine
from hpcsubmit.images.reference import is_path
from hpcsubmit.images.store import cache_folder, cached_sif
from hpcsubmit.jobs.job import Job
from hpcsubmit.jobs.named_paths import is_system
from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.model.request import Placement
from hpcsubmit.model.source import Place
from hpcsubmit.request.layers import read_request
from hpcsubmit.schedulers.directives import directives
from hpcsubmit.sites.schema import Site
from hpcsubmit.system.files import expand, read_ends, shown
from hpcsubmit.wdl.calls import files_of

# What hpcsubmit itself writes for one task, and what a small image takes.
_FILES_PER_TASK, _IMAGE_MIB = 12, 500
_TABLE = lazy_re(r"\.(tsv|csv|tab|txt|list|fofn|json|ya?ml)$", re.I)
_MOST_TABLE_BYTES = 256 << 10
# A cell of a table, or a value of JSON or YAML, that starts like a path of at least two parts.
_CELL = lazy_re(r"""(?:^|[\t,"'=]|: |^\s*- |^\S+ +)(/[\w.+-]+/[^\t,"'\r]+)""")
_LOG_FLAG = lazy_re(r"""\s(?:--output[= ]|--error[= ]|-[oe]o? ?)["']?(/[^\s"'%$^]*)/""")


class NeededPath(NamedTuple):
    """A path that a run depends on, and what it needs of it."""

    role: str
    path: str  # as the site file has it, if it is `on_node`
    advice: str  # how to choose another
    on_node: bool = False  # each node has its own, so only a job can look at it
    written: bool = False
    made: bool = False  # it need not exist yet
    mib: int = 0
    taker: str = "a task states"  # the words before that amount
    files: int = 0
    place: Place | None = None  # that names it
    is_vital: bool = True  # no job runs without it


def needed_paths(site: Site, folder: Path, jobs: Sequence[Job], *, leader: bool, disks: bool) -> list[NeededPath]:
    """Lists the paths that a run in `folder` needs.

    With `disks`, the largest `disks` of a task must fit where it works.
    """
    largest_mib = max(map(_stated_disk_mib, jobs), default=0) if disks else 0
    files = _FILES_PER_TASK * sum(job.call.shards or 1 for job in jobs)
    work = NeededPath("work folder", os.path.abspath(folder), "name another with --dir", written=True, made=True)
    needed = [work._replace(mib=0 if site.scratch else largest_mib, files=files), *_log_folders(site)]
    tmp = NeededPath("tmp", site.tmp or "${TMPDIR:-/tmp}", "set `tmp` in the site file", on_node=True, written=True)
    needed.append(tmp._replace(is_vital=False))
    if site.scratch:
        advice = "set `scratch` in the site file"
        needed.append(NeededPath("scratch", site.scratch, advice, on_node=True, made=True, mib=largest_mib))
    needed += _image_cache(site, jobs)
    if leader:
        advice = "`run --leader` needs it: install hpcsubmit where the nodes see it"
        folders = dict.fromkeys([sys.prefix, sys.base_prefix, str(Path(__file__).parents[1])])
        own = [each for each in folders if not is_system(each) and not each.startswith(f"{sys.prefix}/")]
        needed += [NeededPath("hpcsubmit's Python", each, advice, is_vital=False) for each in own]
    inputs = dict.fromkeys(file.path for _, file in files_of(job.call for job in jobs))
    for table in filter(_TABLE.search, inputs):
        needed += _named_in(table)
    return needed


def engine_root(engine: Engine) -> NeededPath:
    """Describes the folder in which Cromwell or Caper makes its calls' folders."""
    from hpcsubmit.engines.caper import read_conf

    setting, path = "root", str(engine.config.get("root", "cromwell-executions"))
    if engine.name == "caper" and "root" not in engine.config:
        settings = read_conf(engine.source) if engine.source.text else {}
        setting, path = "local-out-dir", settings.get("local_out_dir") or settings.get("out_dir") or "."
    where = os.path.abspath(os.path.expanduser(path))
    return NeededPath("engine's root", where, f"set `{setting}` for the engine", written=True, made=True)


def _stated_disk_mib(job: Job) -> int:
    """A job's own request has no disk unless the site can ask for one."""
    project = job.setup.project
    keys = (name for name, key in project.dialect.keys.items() if key.setting == "disk_mib")
    stated = {name: attribute for name in keys if (attribute := job.call.attribute(name))}
    return read_request([*project.overrides(job.name), stated], project.dialect).disk_mib.value or 0


def _log_folders(site: Site) -> Iterator[NeededPath]:
    """Logs go into the work folder, unless the site's own directives send them elsewhere."""
    if site.directives.log or site.directives.extra:
        lines = directives(Placement(1, 1024, 1), site, "job", log="job")
        advice = "make it, since only a newer Slurm does, or change `directives` in the site file"
        for folder in dict.fromkeys(found for line in lines for found in _LOG_FLAG.findall(line) if found != "/dev"):
            yield NeededPath("log folder", folder, advice, written=True, is_vital=False)


def _image_cache(site: Site, jobs: Sequence[Job]) -> Iterator[NeededPath]:
    images = {image for job in jobs if (image := job.request.container.value) and not is_path(image)}
    folder = str(expand(cache_folder(site)))
    if not images or not site.container.has_program or "$" in folder:
        return
    folder = os.path.abspath(folder)
    sifs = [sif for image in images if (sif := cached_sif(image, site)).is_relative_to(folder)]
    unpulled = sum(not os.path.exists(sif) for sif in sifs)
    if sifs:
        advice = "set `cache` under [container] in the site file"
        cache = NeededPath("image cache", folder, advice, written=bool(unpulled), made=True, is_vital=False)
        taker = "the images that are still to be pulled are likely to take more than"
        yield cache._replace(mib=unpulled * _IMAGE_MIB, taker=taker, files=3 * unpulled)


def _named_in(table: str) -> Iterator[NeededPath]:
    """Yield the files that a small table names. An image may have its own under the system's folders."""
    if not os.path.isfile(table) or os.path.getsize(table) > _MOST_TABLE_BYTES:
        return
    advice = "correct the table; if the file is only in the task's image, or is never read, nothing is wrong"
    for number, line in enumerate(read_ends(table, _MOST_TABLE_BYTES).split("\n"), 1):
        for cell in () if line.startswith(("#", "@")) else _CELL.finditer(line):
            path = _meant_by(cell[1].strip())
            if not is_system(path) and not path.startswith(("/opt/", "/usr/")):
                place = Place(shown(table), number, cell.start(1) + 1, len(cell[1].strip()), line)
                yield NeededPath("files in tables", path, advice, place=place, is_vital=False)


def _meant_by(cell: str) -> str:
    """Return a file that the cell stands for. It may go on with other words, or be a pattern or an index's prefix."""
    if "\0" in cell or os.path.exists(cell):
        return cell.partition("\0")[0]
    first = re.split("[ ;:]", cell)[0]
    patterns = (glob.escape(first), first, f"{glob.escape(first)}[._]*")
    return next((found for pattern in patterns for found in glob.iglob(pattern)), cell)

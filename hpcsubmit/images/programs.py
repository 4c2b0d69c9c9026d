"""Whether an image on disk has a program."""

import os
import re
from contextlib import suppress
from pathlib import Path

from hpcsubmit.images.facts import Unreadable
from hpcsubmit.images.reference import is_path
from hpcsubmit.images.store import cached_sif
from hpcsubmit.sites.schema import Site
from hpcsubmit.system.cache import Cache
from hpcsubmit.system.files import read_ends, stamp

_USUAL_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def file_names(image: str, site: Site) -> frozenset[str]:
    """Lists the files that may be programs: all of a SIF, and those on a sandbox's PATH.

    It is empty if they cannot be listed.
    """
    path = Path(image) if is_path(image) else cached_sif(image, site)
    if (status := stamp(path)) is None:
        return frozenset()
    if path.is_dir():
        return _on_path(path)
    return Cache().kept(lambda: _listed(path), "file names", str(path), status)


def _on_path(root: Path) -> frozenset[str]:
    folders, names = _USUAL_PATH.split(":"), set[str]()
    for script in sorted(root.glob(".singularity.d/env/*.sh")):
        folders += re.findall(r"/[^:\s\"'}]+", " ".join(re.findall(r"PATH=.*", read_ends(script, 1 << 16))))
    for folder in (f"{root}{folder}" for folder in folders):
        with suppress(OSError):
            names.update(os.listdir(folder) if stamp(folder) else ())
    return frozenset(names if {"sh", "ls"} <= names else ())


def _listed(path: Path) -> frozenset[str]:
    from hpcsubmit.images import sif, squashfs

    try:
        if not path.is_file():
            return frozenset()
        with path.open("rb") as file:
            contents = sif.read_contents(file)
            if contents.squashfs is None or contents.overlay:
                return frozenset()
            return frozenset(each.rpartition("/")[2] for each in squashfs.list_paths(file, contents.squashfs))
    except (OSError, ValueError, Unreadable):
        return frozenset()

"""What differs between the releases of Cromwell, and how to tell which one is used."""

from __future__ import annotations

import os
import re
import shutil
from pathlib import Path
from typing import NamedTuple

from hpcsubmit.model.errors import InputError
from hpcsubmit.model.source import Place
from hpcsubmit.system.cache import Cache
from hpcsubmit.system.files import reason, shown, stamp


class Release(NamedTuple):
    """How Cromwell behaves from release `first` until the next row."""

    first: int
    java: int
    wdl: tuple[str, ...]  # the versions that it reads
    links_inputs: bool  # it can give a task with `docker` a symbolic link, where a hard link fails
    needs_digest: bool  # a task with `docker` fails unless its digest was looked up
    # It deletes these keys from tasks before WDL 1.1. In later ones it takes only a Boolean `gpu`, and refuses `true`.
    reserved_keys: tuple[str, ...]


_WDL = ("draft-2", "1.0", "development")
_LATER = (*_WDL, "development-1.1")
RELEASES = (
    Release(79, java=11, wdl=_WDL, links_inputs=False, needs_digest=False, reserved_keys=()),
    Release(88, java=17, wdl=_LATER, links_inputs=True, needs_digest=False, reserved_keys=()),
    Release(
        92, java=17, wdl=(*_LATER, "1.1"), links_inputs=True, needs_digest=True, reserved_keys=("gpu", "container")
    ),
)
CAPERS_DEFAULT = 82


class CromwellVersion(NamedTuple):
    """The Cromwell in use, and what says so."""

    number: int
    source: str = ""  # empty if the user gave the number

    @property
    def release(self) -> Release:
        return next((each for each in reversed(RELEASES) if each.first <= self.number), RELEASES[0])

    def __str__(self) -> str:
        return f"Cromwell {self.number} ({self.source})" if self.source else f"Cromwell {self.number}"


def version_of(given: str, cache: Cache) -> CromwellVersion:
    """Reads a version from a number, or from a jar's path or URL. Raises InputError."""
    if re.fullmatch(r"[0-9]{2,3}", given):
        return CromwellVersion(int(given))
    path = os.path.expanduser(given)
    if named := re.search(r"cromwell-([0-9]{2,3})(?:[-.][^/]*)?\.jar$", os.path.realpath(path)):
        return CromwellVersion(int(named[1]), given.rpartition("/")[2])
    # Listing a jar of this size takes most of a second.
    key = "cromwell version", os.path.abspath(path), stamp(path)
    number = cache.kept(lambda: _read_jar(path), *key, lasting=True)
    return CromwellVersion(number, shown(path))


def _read_jar(path: str) -> int:
    import zipfile

    help = "give the number of Cromwell's release, such as 89, or its jar"
    try:
        with zipfile.ZipFile(path) as jar:
            if found := re.search(rb"version\W+([0-9]{2,3})", jar.read("cromwell-version.conf")):
                return int(found[1])
    except OSError as error:
        raise InputError(f"cannot be read: {reason(error)}", Place(shown(path)), help) from None
    except (zipfile.BadZipFile, KeyError):
        pass
    raise InputError("is not Cromwell's jar", Place(shown(path)), help)


def installed_version(cache: Cache) -> CromwellVersion | None:
    """Returns the version of the jar that a module's variable names, of the only one in this
    folder, or of conda's `cromwell`.
    """
    here = [str(path) for path in Path().glob("cromwell*.jar")]
    jars = [os.environ.get(name, "") for name in ("CROMWELL_JAR", "CROMWELL")] + (here if len(here) == 1 else [])
    if wrapper := shutil.which("cromwell"):
        folder = Path(wrapper).resolve().parent
        jars += [str(folder / "cromwell.jar"), str(folder.parent / "share/cromwell/cromwell.jar")]
    for jar in jars:
        if jar.endswith(".jar") and os.path.isfile(jar):
            try:
                return version_of(jar, cache)
            except InputError:
                continue
    return None


def java_release(printed: str) -> int | None:
    """Reads the release from the output of `java -version`. Java 8 calls itself 1.8."""
    found = re.search(r'version "(?:1\.)?([0-9]{1,3})', printed)
    return int(found[1]) if found else None

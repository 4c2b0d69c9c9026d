"""The site's folder of pulled images. Job scripts use the same names and the same lock."""

import fcntl
import os
import re
from contextlib import suppress
from pathlib import Path

from hpcsubmit.images.facts import Unreadable
from hpcsubmit.images.reference import canonical, is_loopback, is_path, parse
from hpcsubmit.model.errors import HpcsubmitError, InputError
from hpcsubmit.sites.schema import Site
from hpcsubmit.system.cache import digest
from hpcsubmit.system.files import expand, read_ends, reason, shown, write_atomically

DEFAULT_CACHE = "${XDG_CACHE_HOME:-$HOME/.cache}/hpcsubmit/images"


def cache_folder(site: Site) -> str:
    """Unexpanded, for a script to expand on the node."""
    return site.container.cache or DEFAULT_CACHE


def sif_name(image: str) -> str:
    name = canonical(image)
    readable = re.sub(r"[^A-Za-z0-9.]+", "-", name.rpartition("/")[2].removesuffix(".sif"))[:60].strip("-.")
    return f"{readable or 'image'}-{digest(name)[:12]}.sif"


def cached_sif(image: str, site: Site) -> Path:
    """Where the image is once it has been pulled."""
    return Path(os.path.abspath(expand(cache_folder(site)) / sif_name(image)))


def pull_options(image: str) -> list[str]:
    return ["--no-https"] if is_loopback(image) else []


def pull_name(image: str) -> str:
    """The image as the runtime takes it: some versions refuse a tag together with a digest."""
    reference = parse(image)
    return canonical(image) if reference and reference.tag and reference.digest else image


def pull(image: str, site: Site) -> Path:
    """The image on disk, fetched if nobody has fetched it yet. A path is its own image."""
    if is_path(image):
        if not os.path.exists(image):
            raise HpcsubmitError(f"the image {shown(image)} does not exist")
        return Path(image)
    sif = cached_sif(image, site)
    try:
        if not _is_pulled(sif):
            sif.parent.mkdir(parents=True, exist_ok=True)
            with open(_open_lock(f"{sif}.lock"), "rb") as lock:
                alone = _take(lock.fileno())
                if not _is_pulled(sif):
                    _fetch(image, sif, site, alone)
    except OSError as error:
        help = "set `cache` under [container] in the site file to a folder that you can write to"
        raise HpcsubmitError(f"cannot pull {image} into {sif.parent}: {reason(error)}", help=help) from None
    except (Unreadable, ValueError) as error:
        raise HpcsubmitError(f"cannot pull {image}: {error}") from None
    return sif


def note_digest(sif: Path, image_digest: str) -> None:
    """A SIF does not say which digest it was made from, and its tag may move on."""
    with suppress(OSError, InputError):
        write_atomically(Path(f"{sif}.digest"), f"{image_digest} {_identity(sif)}\n")


def noted_digest(sif: Path) -> str | None:
    """None if there is no note, or it is about an earlier pull."""
    image_digest, _, identity = read_ends(Path(f"{sif}.digest"), 1000).strip().partition(" ")
    with suppress(OSError):
        return image_digest if identity == _identity(sif) else None
    return None


def _identity(sif: Path) -> str:
    status = sif.stat()
    return f"{status.st_size} {status.st_mtime_ns}"


def _is_pulled(sif: Path) -> bool:
    return sif.is_file() and sif.stat().st_size > 0


def _open_lock(path: str) -> int:
    """NFS only locks a file that is open for writing; in a shared cache it may be a colleague's, and read-only."""
    try:
        return os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    except PermissionError:
        if not os.path.exists(path):
            raise
        return os.open(path, os.O_RDONLY)


def _take(lock: int) -> bool:
    """False on a file system without locks, where the rename still keeps concurrent pulls apart."""
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
    except OSError:
        return False
    return True


def _fetch(image: str, sif: Path, site: Site, alone: bool) -> None:
    from hpcsubmit.images import runtime
    from hpcsubmit.images.sif import read_contents

    for stale in sif.parent.glob(f"{sif.name}.*.part") if alone else ():
        with suppress(OSError):
            stale.unlink()
    part = sif.with_name(f"{sif.name}.{os.urandom(4).hex()}.part")
    try:
        result = runtime.pull(pull_name(image), part, site, pull_options(image))
        if not result.ok or not part.is_file():
            raise Unreadable(result.complaint)
        with part.open("rb") as file:
            try:
                read_contents(file)
            except Unreadable as error:
                raise Unreadable(f"what arrived {error}") from None
        part.replace(sif)
    finally:
        part.unlink(missing_ok=True)

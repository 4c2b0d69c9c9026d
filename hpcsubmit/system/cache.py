"""A per-user cache that can only make things faster: whatever is wrong with an entry, it is a miss."""

import os
import pickle
import random
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import blake2b
from importlib.util import find_spec
from io import BytesIO
from pathlib import Path
from typing import Any, TypeVar

from hpcsubmit import __version__

MAX_BYTES = 256 << 20
MAX_ENTRIES = 20_000
_LIBRARIES = ("WDL", "jinja2", "lark", "tree_sitter_bash")

T = TypeVar("T")


def digest(*parts: object) -> str:
    hasher = blake2b(digest_size=16)
    for part in parts:
        data = part if isinstance(part, bytes) else str(part).encode(errors="backslashreplace")
        hasher.update(b"%d:%b" % (len(data), data))
    return hasher.hexdigest()


def cache_home() -> Path:
    from platformdirs import user_cache_path

    return user_cache_path("hpcsubmit")


def state_home() -> Path:
    from platformdirs import user_state_path

    return user_state_path("hpcsubmit")


@cache
def _code_version() -> str:
    """Returns a text that changes with our code, and with the libraries whose work is cached."""
    files = [
        os.path.join(folder, name)
        for folder, _, names in os.walk(Path(__file__).parent.parent)
        for name in names
        if not folder.endswith("__pycache__")  # another process may be writing there
    ]
    files += [spec.origin for name in _LIBRARIES if (spec := find_spec(name)) and spec.origin]
    return digest(__version__, sys.version, [(s.st_size, s.st_mtime_ns) for s in map(os.stat, sorted(files))])


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        """Syntax trees are named tuples, whose own way to be pickled takes a third longer."""
        return (tuple.__new__, (type(value), value[:])) if isinstance(value, tuple) else NotImplemented


class Cache:
    """An entry is for this version of the code alone, unless it is `lasting`."""

    def __init__(self, enabled: bool = True) -> None:
        self._folder = cache_home() / "results" if enabled else None

    def kept(self, work_out: Callable[[], T], *key: object, lasting: bool = False) -> T:
        """Returns the stored value. If there is none, it is worked out and stored."""
        value: T | None = self.get(*key, lasting=lasting)
        if value is None:
            value = work_out()
            self.put(value, *key, lasting=lasting)
        return value

    def get(self, *key: object, lasting: bool = False) -> Any:
        """Returns the stored value, or None."""
        if self._folder is None:
            return None
        name = digest(lasting or _code_version(), *key)
        try:
            with open(os.path.join(self._folder, name), "rb") as file:
                # Loading a pickle runs code, so it must be the user's own.
                data = file.read() if os.fstat(file.fileno()).st_uid == os.getuid() else b""
            if lasting:
                with suppress(OSError):
                    os.utime(file.name)  # the oldest entries are dropped first
            return pickle.loads(data[4:]) if data[:4] == _checksum(name, data[4:]) else None
        except Exception:
            return None

    def put(self, value: object, *key: object, lasting: bool = False) -> None:
        if self._folder is None:
            return
        name = digest(lasting or _code_version(), *key)
        with suppress(OSError, RecursionError):
            _Pickler(stream := BytesIO(), pickle.HIGHEST_PROTOCOL).dump(value)
            data = stream.getvalue()
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            (self._folder / name).write_bytes(_checksum(name, data) + data)  # the checksum shows if it is cut short
            # Listing the folder is slow on a network, so it is done about once for each twentieth of the bounds.
            if random.random() < 20 * (len(data) / MAX_BYTES + 1 / MAX_ENTRIES):
                _sweep(self._folder)


def _checksum(name: str, data: bytes) -> bytes:
    return zlib.crc32(data, zlib.crc32(name.encode())).to_bytes(4)


def _sweep(folder: Path) -> None:
    """Drops the oldest entries beyond the bounds."""
    total = 0
    for index, entry in enumerate(sorted(os.scandir(folder), key=lambda entry: -entry.stat().st_mtime)):
        total += entry.stat().st_size
        if total > MAX_BYTES or index >= MAX_ENTRIES:
            os.unlink(entry.path)

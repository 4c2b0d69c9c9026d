"""Making the folders and files that each row or call has. There may be very many, so each system call counts."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import BinaryIO, TypeVar

T = TypeVar("T")
# On a machine with few cores, more threads only wait for each other.
_THREADS = 4 if (os.cpu_count() or 1) >= 4 else 2
_ITEMS_AT_A_TIME = 64


def side_by_side(action: Callable[[T], None], items: Sequence[T]) -> None:
    """Does something for each item. Threads share a long list, since most of the time is the file system's."""

    def do_some(start: int) -> None:
        for item in items[start : start + _ITEMS_AT_A_TIME]:
            action(item)

    if len(items) <= _ITEMS_AT_A_TIME:
        do_some(0)
        return
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(_THREADS) as pool:
        list(pool.map(do_some, range(0, len(items), _ITEMS_AT_A_TIME)))


def add_folder(path: str) -> None:
    """Makes a folder and its parents, unless they are there. Raises OSError."""
    try:
        os.mkdir(path)
    except FileExistsError:
        pass
    except FileNotFoundError:
        os.makedirs(path, exist_ok=True)


def write_file(path: str | os.PathLike[str], data: bytes) -> None:
    """Writes a file with three system calls, where `open` makes five. Raises OSError."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o666)
    try:
        while data:
            data = data[os.write(descriptor, data) :]
    finally:
        os.close(descriptor)


@contextmanager
def replacing(path: str) -> Iterator[BinaryIO]:
    """Opens a draft that takes a file's place once it is whole. Raises OSError, and then leaves the earlier file."""
    folder, slash, name = path.rpartition("/")
    draft = f"{folder}{slash}.{name[:100]}.{os.urandom(4).hex()}.tmp"
    try:
        with open(draft, "wb", buffering=1 << 15) as file:
            yield file
        os.replace(draft, path)
    except OSError as error:
        with suppress(OSError):
            os.unlink(draft)
        raise OSError(error.errno, error.strerror, path) from None
